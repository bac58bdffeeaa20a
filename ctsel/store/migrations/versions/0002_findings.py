"""The detector's findings, and whose scan it is by every source."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ADDED: dict[str, dict[str, Any]] = {
    "results": {
        "patient_id": sa.Text,
        "person": sa.Integer,
        "series_uid": sa.Text,
        "opacity": sa.Float,
        "worst_slices": sa.JSON,
    },
    "lesions": {"found_at": sa.Float, "found_diameter_mm": sa.Float},
    "coverage": {"false_findings": sa.JSON},
}


def upgrade() -> None:
    for table, columns in ADDED.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    op.create_table(
        "findings",
        sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("scan_id", sa.Integer, sa.ForeignKey("scans.id"), nullable=False),
        sa.Column("probability", sa.Float),
        sa.Column("kind", sa.Text),
        sa.Column("slice_index", sa.Integer),
        sa.Column("image", sa.Integer),
        sa.Column("row", sa.Float),
        sa.Column("column", sa.Float),
        sa.Column("position_mm", sa.JSON),
        sa.Column("diameter_mm", sa.Float),
        sa.Column("volume_ml", sa.Float),
        sa.Column("mean_hu", sa.Float),
        sa.Column("side", sa.Text),
        sa.Column("outline", sa.JSON),
    )
    op.create_index("ix_findings_run_scan", "findings", ["run_id", "scan_id"])
