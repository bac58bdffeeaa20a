import json

import numpy as np
import torch

from ctsel.detection.detector import detect
from ctsel.detection.unet import inputs, maps_of
from ctsel.detection.weights import SHIPPED, Steps, load_weights
from ctsel.synthetic.phantom import phantom
from ctsel.synthetic.transplant import read_nodules
from training import disease, evaluation, variation
from training.hosts import phantom_host, read_host
from training.networks import Survey
from training.rebuild import CALIBRATION, CLOSE_LOOK
from training.scenes import Scene
from training.train_close_look import mistakes, train_close_look
from training.train_survey import export_survey, train_survey


def test_a_few_steps_on_a_scene_give_weights_that_the_detector_runs(tmp_path):
    canvas = variation.varied(phantom_host(1), np.random.default_rng(0))
    for diameter_mm in (15, 20, 45):
        disease.add_drawn(canvas, diameter_mm)
    (scene := Scene(tmp_path / "scene")).save(canvas)
    assert all(scene.focal.patch(row[:3], np.ones(3), (1, 1, 1)) > 128 for row in scene.lesions)

    train_survey([scene], 2, tmp_path, None)
    false = mistakes(scene, Steps.at(SHIPPED))
    train_close_look([scene], [false], 2, tmp_path / CLOSE_LOOK, None)
    (tmp_path / CALIBRATION).write_text(
        json.dumps({"focal": [0, 0, 0, -9], "regional": [0, 0, -9]})
    )
    scan = phantom(0, lesions="nodule").scan
    found = detect(scan, weights=load_weights(tmp_path))
    assert (found.findings, len(found.lung_ml)) == ((), len(scan))


def test_the_evaluation_scores_a_hosts_own_lesion_and_its_transplants(data, monkeypatch):
    for name, count in {"COPIES": 1, "CHANGED_COPIES": 0, "PAIRS": 1, "DIFFUSE_COPIES": 1}.items():
        monkeypatch.setattr(evaluation, name, count)
    host, results = read_host(data, "annotated/LIDC-IDRI-0001.nii.gz"), evaluation.Results()
    nodules = [n for n in read_nodules(data / "findings/nodules.zip") if 8 < n.diameter_mm < 20]
    evaluation.evaluate(data, host, nodules, load_weights(), results)
    assert np.mean(np.greater(results.tallies[evaluation.PLAIN].hits(), 0.5)) > 0.7
    assert "real, 1 from 0 mm: 100.0" in evaluation.report([results])


def test_the_exported_steps_give_what_torch_gives(tmp_path):
    torch.manual_seed(0)
    export_survey(network := Survey().eval(), tmp_path)
    shades = np.random.default_rng(0).integers(0, 256, (24, 48, 32), np.uint8)
    with torch.no_grad():
        expected = network(*(torch.tensor(one[None]) for one in inputs(shades)))[0]
    np.testing.assert_allclose(maps_of(Steps.at(tmp_path), shades), expected, atol=1e-3)
