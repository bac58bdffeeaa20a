import json

import numpy as np

from ctsel.detection.detector import detect
from ctsel.detection.weights import SHIPPED, Network, load_weights
from ctsel.synthetic.phantom import phantom
from training import disease, variation
from training.hosts import phantom_host
from training.rebuild import CALIBRATION, CLOSE_LOOK, SURVEY
from training.scenes import Scene
from training.train_close_look import mistakes, train_close_look
from training.train_survey import train_survey


def test_a_few_steps_on_a_scene_give_weights_that_the_detector_runs(tmp_path):
    canvas = variation.varied(phantom_host(1), np.random.default_rng(0))
    for diameter_mm in (15, 20, 45):
        disease.add_drawn(canvas, diameter_mm)
    (scene := Scene(tmp_path / "scene")).save(canvas)
    assert all(scene.focal.patch(row[:3], np.ones(3), (1, 1, 1)) > 128 for row in scene.lesions)

    train_survey([scene], 2, tmp_path / SURVEY, None)
    false = mistakes(scene, Network(SHIPPED / SURVEY))
    train_close_look([scene], [false], 2, tmp_path / CLOSE_LOOK, None)
    (tmp_path / CALIBRATION).write_text(
        json.dumps({"focal": [0, 0, 0, -9], "regional": [0, 0, -9]})
    )
    scan = phantom(0, lesions="nodule").scan
    found = detect(scan, weights=load_weights(tmp_path))
    assert (found.findings, len(found.lung_ml)) == ((), len(scan))
