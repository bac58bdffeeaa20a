"""The tables, as docs/database.md describes them. A change here needs a migration."""

from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    TypeDecorator,
    types,
)

REVISION = "0001"
APPLICATION_ID = 0x6374736C  # "ctsl"


class Text(TypeDecorator[str]):
    """Also takes paths, and file names whose bytes are not UTF-8."""

    impl = types.Text
    cache_ok = True

    def process_bind_param(self, value: object, dialect: object) -> str | None:
        return None if value is None else str(value).encode(errors="backslashreplace").decode()


metadata = MetaData()
Json = JSON(none_as_null=True)


def _columns(**kinds: Any) -> list[Column[Any]]:
    return [Column(name, kind) for name, kind in kinds.items()]


def _of_run(name: str, /, **kinds: Any) -> Table:
    run_id = Column("run_id", Integer, ForeignKey("runs.id"), nullable=False, index=True)
    return Table(name, metadata, run_id, *_columns(**kinds))


def _of_scan(name: str, /, **kinds: Any) -> Table:
    return Table(
        name,
        metadata,
        Column("run_id", Integer, ForeignKey("runs.id"), nullable=False),
        Column("scan_id", Integer, ForeignKey("scans.id"), nullable=name == "timings"),
        *_columns(**kinds),
        Index(f"ix_{name}_run_scan", "run_id", "scan_id"),
    )


runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("parent_id", Integer, ForeignKey("runs.id")),
    Column("source_id", Integer, ForeignKey("runs.id")),
    *_columns(command=Text, status=Text, started_at=Text, finished_at=Text, error=Text),
    *_columns(method=Text, m=Integer, seed=Integer, range=Text, encoder=Text, classifier=Text),
    *_columns(device=Text, weights_hash=Text, options=Json, versions=Json, details=Json),
    *_columns(signature=Text, process=Json),
)
scans = Table(
    "scans",
    metadata,
    Column("id", Integer, primary_key=True),
    *_columns(key=Text, name=Text, path=Text, format=Text, scanner=Text),
    *_columns(n_slices=Integer, n_rows=Integer, n_columns=Integer),
    Index("ix_scans_name_path", "name", "path"),
)
skipped = _of_run("skipped", path=Text, reason=Text)
metrics = _of_run("metrics", fold=Integer, name=Text, value=Float)
epochs = _of_run(
    "epochs", fold=Integer, epoch=Integer, loss=Float, validation_loss=Float, seconds=Float
)
results = _of_scan(
    "results",
    status=Text,
    reason=Text,
    patient=Text,
    label=Text,
    fingerprint=Text,
    likeness=Text,
    kind=Text,
    range_start=Integer,
    range_stop=Integer,
    lungs_found=Boolean,
    findings=Json,
    output=Text,
)
slices = _of_scan(
    "slices", slice_index=Integer, position_mm=Float, place=Float, reason=Text, mark=Json
)
timings = _of_scan("timings", stage=Text, seconds=Float)
predictions = _of_scan(
    "predictions",
    fold=Integer,
    label=Text,
    probability=Float,
    predicted=Text,
    key_slices=Json,
    doubt=Text,
    left_out=Text,
)
decisions = _of_scan("decisions", rank=Integer, decision=Text, reason=Text)
reads = _of_scan("reads", answer=Text)
lesions = _of_scan(
    "lesions", lesion=Text, kind=Text, diameter_mm=Float, kept=Float, centred=Float, contrast=Float
)
coverage = _of_scan("coverage", all_kept=Float, outside_lungs=Float)

PER_SCAN = [name for name, table in metadata.tables.items() if "scan_id" in table.c]
