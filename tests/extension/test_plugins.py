import random
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

import ctsel as api
from ctsel.testing import check_classifier, check_compressor
from tests.commands import ctsel, ctsel_json, refusal, sql, write_phantom

EXAMPLES = Path(__file__).parents[2] / "plugins"
SCAN = api.from_array(np.zeros((20, 4, 4), np.int16))
MIDDLE = """
    import ctsel

    def middle(scan, m, context, *, offset: int = 0):
        start = (len(scan) - m) // 2 + offset + {shift}
        return ctsel.Selection(range(start, start + m))

    @ctsel.hookimpl
    def ctsel_register_compressors(register):
        register("{name}", middle)
"""


def kept(*options):
    return ctsel_json("compress", "a.nii", "-m", 2, "--format", "none", *options)["scans"][0][
        "indices"
    ]


def test_a_plugin_works_by_name_and_is_recorded_with_its_version(workdir, install):
    write_phantom("a.nii", 0, n_slices=20)
    install("acme", MIDDLE.format(name="middle", shift=0), "2.5")
    assert kept("--method", "middle", "-O", "offset=3") == [12, 13]
    assert sql("select versions ->> 'acme', options ->> '$.options.offset' from runs") == [
        ("2.5", 3)
    ]
    assert "offset=0" in ctsel("plugins").stdout


def test_a_new_version_of_a_plugin_gets_no_cached_result(workdir, install):
    write_phantom("a.nii", 0, n_slices=20)
    source = MIDDLE.format(name="middle", shift="int(open('shift').read())")
    for version, shift, expected in ("1", 0, [9, 10]), ("1", 5, [9, 10]), ("2", 5, [14, 15]):
        Path("shift").write_text(str(shift))
        install("acme", source, version)
        assert kept("--method", "middle") == expected


def test_broken_plugins_are_named_and_the_others_work(workdir, install):
    write_phantom("a.nii", 0, n_slices=20)
    install("cracked", "import no_such_module")
    install("thief", MIDDLE.format(name="ess", shift=0))
    install(
        "misspelt", "import ctsel\n@ctsel.hookimpl\ndef ctsel_register_compresors(register): pass"
    )
    install(
        "lazy",
        (
            "import ctsel\n@ctsel.hookimpl\ndef ctsel_register_compressors(register): "
            "register('gone', 'nowhere:f')"
        ),
    )
    install("acme", MIDDLE.format(name="middle", shift=0))
    problems = refusal("plugins", code=1)
    assert all(name in problems for name in ("cracked", "thief", "misspelt", "lazy"))
    assert kept("--method", "ess") == [5, 15]
    assert kept("--method", "middle") == [9, 10]


def test_nonsense_is_reported_by_package(workdir, install):
    write_phantom("a.nii", 0, n_slices=20)
    install("acme", MIDDLE.format(name="middle", shift=100))
    (failure,) = ctsel_json("compress", "a.nii", "--method", "middle", code=1)["failed"]
    assert "package acme broke its contract" in failure["reason"]


@pytest.mark.parametrize(
    ("result", "breach"),
    [
        ([1, 2], "not a Selection"),
        (api.Selection([1]), "1 slices where 2"),
        (api.Selection([1, 1]), "twice"),
        (api.Selection([-1, 3]), "run from -1"),
        (api.Selection([0.5, 3]), "not integers"),
        (api.Selection([1, 2], ["why"]), "one for each"),
        (api.Resampled(np.zeros((2, 3, 3)), [0, 1]), "shape"),
        (api.Resampled(np.zeros((2, 4, 4)), [5, 1]), "ascending"),
        (api.Resampled(np.full((2, 4, 4), np.nan), [0, 1]), "finite"),
    ],
)
def test_the_host_validates_what_comes_back(result, breach):
    with pytest.raises(api.PluginError, match=breach):
        api.compress(SCAN, lambda scan, m, context: result, 2)


def test_the_host_sorts_indices_with_their_reasons():
    compressed = api.compress(
        SCAN, lambda scan, m, context: api.Selection([7, 2], ["seven", "two"]), 2
    )
    assert (compressed.indices, compressed.reasons) == ([2, 7], ["two", "seven"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "nope"], "Known: css, focus, ess"),
        (["--method", "css", "-O", "nope=1"], "Its options: k, alpha"),
        (["--method", "css", "-O", "k=many"], "of type int"),
        (["--method", "css", "-O", "k=0"], "k ≥ 1"),
        (["-O", "k"], "KEY=VALUE"),
        (["--method", "pi", "-O", "projection=min"], "one of max, mean"),
        (["--encoder", "nope"], "Known: resnet18"),
        (["--weights", "nowhere.pt"], "no weights file"),
    ],
)
def test_wrong_usage_names_the_remedy(workdir, options, message):
    write_phantom("a.nii", 0, n_slices=30)
    assert message in refusal("compress", "a.nii", *options)


def test_the_check_finds_randomness_outside_the_seed():
    dice = random.Random(0)
    with pytest.raises(api.PluginError, match="two results for one seed"):
        check_compressor(lambda scan, m, context: api.Selection(dice.sample(range(len(scan)), m)))


def test_the_check_finds_a_classifier_that_ignores_padding():
    class Careless(torch.nn.Linear):
        def __init__(self, n_classes, width):
            super().__init__(width, n_classes)

        def forward(self, slices, z, padding):
            return super().forward(slices.mean(dim=1))

    with pytest.raises(api.PluginError, match="padding"):
        check_classifier(Careless, input="features")


@pytest.mark.parametrize("name", ["resnet34-transformer", "frozen-attention"])
def test_built_in_classifiers_pass_the_check(name):
    assert check_classifier(name) is None


def test_the_examples_pass_the_checks_and_work_by_name(workdir, install, monkeypatch, cohort):
    for project in EXAMPLES.iterdir():
        monkeypatch.syspath_prepend(project)
        entries = tomllib.loads((project / "pyproject.toml").read_text())["project"]["entry-points"]
        for name, module in entries["ctsel"].items():
            install(name, f"from {module} import *")
    check_compressor("facility")
    check_classifier("maxpool")
    result = ctsel_json(
        "train", cohort, "--method", "facility", "-m", 4, "--classifier", "maxpool", "--folds", 2
    )
    assert result["metrics"]["auc"] > 0.8
