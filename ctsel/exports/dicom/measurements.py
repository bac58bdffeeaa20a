"""The decision and the findings' measures, as a DICOM measurement report (TID 1500)."""

from collections.abc import Iterator
from importlib.metadata import version

from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ctsel.exports.dicom.images import Image, Images
from ctsel.exports.dicom.segmentation import type_of
from ctsel.exports.dicom.source_header import made_by_ctsel, uid_of
from ctsel.exports.screened import RESEARCH, Screened, middle, stated
from ctsel.store.rows import Finding

SERIES_NUMBER = 9903
OWN = "99CTSEL"  # for what the standard has no code
DECISION, REASON = Code("decision", OWN, "Triage decision"), Code("reason", OWN, "Reason")
OPACITY, KIND = Code("opacity", OWN, "Opaque share of the lungs"), Code("kind", OWN, "Kind")
DECISIONS = {
    "negative": codes.SCT.Negative,
    "review": Code("review", OWN, "Review"),
    "positive": codes.SCT.Positive,
}
SIDES = {"right": codes.SCT.Right, "left": codes.SCT.Left}
MM, ML = Code("mm", "UCUM", "mm"), Code("ml", "UCUM", "ml")
HU, PERCENT = Code("[hnsf'U]", "UCUM", "Hounsfield unit"), Code("%", "UCUM", "%")
RATIO = Code("1", "UCUM", "no units")
APART = "The model does not use ctsel's detector, so its decision does not rest on these findings."


def measurement_report(
    screened: Screened, images: Images, header: Dataset, outlines: Dataset | None
) -> Dataset:
    shown = [images[plane] for plane in images.planes_at(map(middle, screened.findings.values()))]
    evidence = [header, *(image.header for image in shown), *([outlines] if outlines else [])]
    model = f"model {screened.verdict.model[:12]}"
    device = sr.DeviceObserverIdentifyingAttributes(
        uid_of("device"), name="ctsel (research software)", model_name=model
    )
    observer = sr.ObserverContext(codes.DCM.Device, device)
    content = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=observer),
        codes.LN.CTUnspecifiedBodyRegion,
        [_whole_scan(screened, images[0])],
    )
    report = sr.ComprehensiveSR(
        evidence,
        content[0],
        is_complete=True,
        coding_schemes=[CodingSchemeIdentificationItem(OWN, name="ctsel")],
        **made_by_ctsel(f"report: {screened.verdict.decision}", SERIES_NUMBER, screened.id),
    )
    if outlines:  # added last, since highdicom copies and searches what it is given several times
        for (number, finding), image in zip(screened.findings.items(), shown, strict=True):
            report.ContentSequence[-1].ContentSequence.extend(
                _finding(number, finding, image, outlines)
            )
    return report


def _whole_scan(screened: Screened, image: Image) -> sr.MeasurementsAndQualitativeEvaluations:
    header, verdict = image.header, screened.verdict
    group = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(uid_of(f"scan {screened.id}"), "Whole scan"),
        algorithm_id=sr.AlgorithmIdentification("ctsel", version("ctsel")),
        measurements=[
            sr.Measurement(codes.DCM.Probability, screened.probability, RATIO),
            sr.Measurement(OPACITY, round(100 * screened.found.opacity, 1), PERCENT),
        ],
        qualitative_evaluations=[sr.QualitativeEvaluation(DECISION, DECISIONS[verdict.decision])],
        source_images=[
            sr.SourceImageForMeasurementGroup(header.SOPClassUID, header.SOPInstanceUID)
        ],
    )
    comments = [RESEARCH, verdict.note, None if verdict.used_detector else APART]
    group[0].ContentSequence.extend(
        [*_texts(REASON, verdict.reason), *_texts(codes.DCM.Comment, *comments)]
    )
    return group


def _finding(
    number: int, finding: Finding, image: Image, outlines: Dataset
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    (header, frame), segment = image, outlines.SegmentSequence[number - 1]
    shown_in = sr.SourceImageForMeasurement(
        header.SOPClassUID, header.SOPInstanceUID, [frame] if frame else None
    )
    diameter_mm, volume_ml, mean_hu = stated(finding)
    group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(segment.TrackingUID, segment.TrackingID),
        referenced_segment=sr.ReferencedSegment(
            outlines.SOPClassUID,
            outlines.SOPInstanceUID,
            number,
            source_series=sr.SourceSeriesForSegmentation(header.SeriesInstanceUID),
        ),
        finding_type=type_of(finding),
        finding_sites=[sr.FindingSite(codes.SCT.Lung, SIDES[finding["side"]])],
        measurements=[
            sr.Measurement(codes.SCT.LongAxis, diameter_mm, MM, referenced_images=[shown_in]),
            sr.Measurement(codes.SCT.Volume, volume_ml, ML),
            sr.Measurement(codes.DCM.MeanAttenuationCoefficient, mean_hu, HU),
            sr.Measurement(
                codes.DCM.CertaintyOfFinding, round(100 * finding["probability"]), PERCENT
            ),
        ],
    )
    group[0].ContentSequence.extend(_texts(KIND, finding["kind"]))
    return group


def _texts(name: Code, *texts: str | None) -> Iterator[sr.TextContentItem]:
    return (sr.TextContentItem(name, text, "CONTAINS") for text in texts if text)
