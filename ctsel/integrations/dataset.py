"""A recorded run as a PyTorch dataset."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from ctsel.pipeline.cache import Cache
from ctsel.pipeline.compress import apply
from ctsel.pipeline.recipe import Recipe, arguments_in
from ctsel.pipeline.workspace import Workspace
from ctsel.running.revisiting import recorded_scans
from ctsel.running.session import Session

Item = dict[str, Any]


class RunDataset(torch.utils.data.Dataset[Item]):
    """The slices that a run kept, read from the original files when an item is asked for.

    An item has `id`, `image` (slices, rows, columns) and `places`; also `label`, as an index into
    `classes`, if the run has labels for all its scans.
    """

    def __init__(
        self,
        run: int | None = None,
        db: Path | str = "ctsel.db",
        transform: Callable[[Item], Item] | None = None,
    ) -> None:
        with closing(Session(Path(db), worker_count=0)) as session:
            source = session.earlier_run(run, lambda run: run.select("slices"), "kept slices")
            self._scans, row = list(recorded_scans(session, source)), source.row
        self._recipe = arguments_in(row["options"])
        labelled = all(scan.row["label"] for scan in self._scans)
        self.classes: list[str] = row["details"].get("classes", []) if labelled else []
        self.transform = transform

    def __len__(self) -> int:
        return len(self._scans)

    def __getitem__(self, index: int) -> Item:
        recorded = self._scans[index]
        scan, places = recorded.scan(untouched=True), [row["place"] for row in recorded.slices]
        if (
            recorded.slices[0]["slice_index"] is None
        ):  # an interpolation's pixels are not in the record
            pixels = apply(Recipe.of(**self._recipe), Workspace(scan, Cache())).pixels()
        else:
            pixels = scan.pixels(map(int, places))
        item: Item = {"id": scan.id, "image": torch.tensor(pixels), "places": torch.tensor(places)}
        if self.classes:
            item["label"] = self.classes.index(str(recorded.row["label"]))
        return self.transform(item) if self.transform else item
