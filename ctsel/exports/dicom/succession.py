"""Marking a report as the new version of others."""

from collections.abc import Sequence
from pathlib import Path

from pydicom import Dataset, dcmread

from ctsel.scans.formats.dicom.tolerant import quietly


def name_predecessors(report: Path, earlier: Sequence[Path]) -> None:
    """In its Predecessor Documents Sequence (PS3.3, C.17.2)."""
    with quietly():
        dataset = dcmread(report)
        dataset.PredecessorDocumentsSequence = [_reference(dcmread(path)) for path in earlier]
        dataset.save_as(report)


def _reference(report: Dataset) -> Dataset:
    study, series, instance = Dataset(), Dataset(), Dataset()
    instance.ReferencedSOPClassUID = report.SOPClassUID
    instance.ReferencedSOPInstanceUID = report.SOPInstanceUID
    series.SeriesInstanceUID, series.ReferencedSOPSequence = report.SeriesInstanceUID, [instance]
    study.StudyInstanceUID, study.ReferencedSeriesSequence = report.StudyInstanceUID, [series]
    return study
