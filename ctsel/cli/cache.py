from collections import Counter
from typing import Annotated

from typer import Option

from ctsel.cli import options
from ctsel.cli.output import print_json, print_tables
from ctsel.errors import UsageError
from ctsel.reports.tables import Table
from ctsel.running.session import Session


def info(cache: options.CacheFolder = None, as_json: options.Json = False) -> None:
    """Show where the cache is and what it holds."""
    store = Session(cache_folder=cache).cache
    entries, sizes = Counter[str](), Counter[str]()
    for kind, _, status in store.files():
        entries[kind] += 1
        sizes[kind] += status.st_size
    if as_json:
        print_json({"folder": store.folder, "entries": entries, "bytes": sizes})
    else:
        rows = [[kind, entries[kind], f"{sizes[kind] / 1e6:.1f}"] for kind in sorted(entries)]
        print_tables([Table(str(store.folder), ["kind", "entries", "MB"], rows)])


def prune(
    older_than: Annotated[
        float | None, Option(min=0, metavar="DAYS", help="Delete entries older than this.")
    ] = None,
    max_gb: Annotated[
        float | None, Option(min=0, help="Delete the oldest entries beyond this size.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Delete every entry.")] = False,
    cache: options.CacheFolder = None,
) -> None:
    """Delete cache entries. They are computed again when needed."""
    if older_than is None and max_gb is None and not everything:
        raise UsageError("Say what to delete: --older-than DAYS, --max-gb SIZE or --all.")
    max_bytes = -1 if everything else max_gb and max_gb * 1e9
    deleted = Session(cache_folder=cache).cache.prune(
        older_than_days=older_than, max_bytes=max_bytes
    )
    print(f"Deleted {deleted} entries.")
