"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TYPES = {"text": sa.Text, "int": sa.Integer, "real": sa.Float, "bool": sa.Boolean, "json": sa.JSON}
RUNS = (
    "command status started_at finished_at error method m:int seed:int range encoder classifier "
    "device weights_hash options:json versions:json details:json signature process:json"
)
SCANS = "key name path format scanner n_slices:int n_rows:int n_columns:int"
OF_RUN = {
    "skipped": "path reason",
    "metrics": "fold:int name value:real",
    "epochs": "fold:int epoch:int loss:real validation_loss:real seconds:real",
}
OF_SCAN = {
    "results": "status reason patient label fingerprint likeness kind range_start:int "
    "range_stop:int lungs_found:bool findings:json output",
    "slices": "slice_index:int position_mm:real place:real reason mark:json",
    "timings": "stage seconds:real",
    "predictions": "fold:int label probability:real predicted key_slices:json doubt left_out",
    "decisions": "rank:int decision reason",
    "reads": "answer",
    "lesions": "lesion kind diameter_mm:real kept:real centred:real contrast:real",
    "coverage": "all_kept:real outside_lungs:real",
}


def upgrade() -> None:
    links = [_link(name, "runs", nullable=True) for name in ("parent_id", "source_id")]
    _create("runs", RUNS, sa.Column("id", sa.Integer, primary_key=True), *links)
    _create("scans", SCANS, sa.Column("id", sa.Integer, primary_key=True))
    op.create_index("ix_scans_name_path", "scans", ["name", "path"])
    for table, columns in OF_RUN.items():
        _create(table, columns, _link("run_id", "runs"))
        op.create_index(f"ix_{table}_run_id", table, ["run_id"])
    for table, columns in OF_SCAN.items():
        scan = _link("scan_id", "scans", nullable=table == "timings")
        _create(table, columns, _link("run_id", "runs"), scan)
        op.create_index(f"ix_{table}_run_scan", table, ["run_id", "scan_id"])


def _link(name: str, table: str, *, nullable: bool = False) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, sa.ForeignKey(f"{table}.id"), nullable=nullable)


def _create(table: str, columns: str, *keys: sa.Column[int]) -> None:
    pairs = (column.partition(":") for column in columns.split())
    op.create_table(
        table, *keys, *(sa.Column(name, TYPES[kind or "text"]) for name, _, kind in pairs)
    )
