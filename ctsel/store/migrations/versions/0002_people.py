"""Whose scan it is, by every source."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name, kind in ("patient_id", sa.Text), ("person", sa.Integer), ("series_uid", sa.Text):
        op.add_column("results", sa.Column(name, kind))
