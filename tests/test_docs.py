"""The manual's snippets, run in order as a reader would. Those marked `text` are not run."""

import importlib
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ctsel.extension.registry import registry
from ctsel.store import schema
from tests.commands import ctsel, ctsel_json, sql, write_phantom

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.M | re.S)


@pytest.fixture
def reader(workdir, cohort, install):
    """The files that the manual's examples speak of."""
    for file in cohort.glob("*/0[01]*.nii"):
        Path("cohort", file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, Path("cohort", file.parent.name))
    lines = ["scan,first_slice,last_slice"]
    for seed in range(2):
        (lesion,) = write_phantom(f"scans/{seed}.nii", seed, lesions="nodule").lesions
        lines.append(f"{seed},{lesion.slices[0]},{lesion.slices[-1]}")
        write_phantom(f"new-scans/n{seed}.nii", 90 + seed, lesions=("none", "diffuse")[seed])
    Path("lesions.csv").write_text("\n".join(lines))
    Path("labels.csv").write_text("scan,label\nn0,normal\nn1,ill\n")
    Path("reads.csv").write_text("scan,read\nn0,negative\n")


def follow(page):
    """Run a page's blocks, and return the variables that its Python left."""
    variables = {}
    for language, title, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            Path(title).parent.mkdir(exist_ok=True)
            Path(title).write_text(code)
        elif language == "python":
            exec(code, variables)
        elif language == "sql":
            assert ctsel_json("runs", "sql", code), code
        elif language == "sh":
            for line in code.splitlines():
                shell(*shlex.split(line, comments=True))
        else:
            assert language == "text", f"{page.name} has a block of {language} that is not run"
    return variables


def shell(program, *arguments):
    if program == "pip":  # into the folder that the `install` fixture put on the path
        subprocess.run(
            [sys.executable, "-m", "pip", *arguments, "--quiet", "--target", "site"], check=True
        )
        importlib.invalidate_caches()
        registry.cache_clear()
    elif program == "ctsel":
        ctsel(*arguments)
    else:
        pytest.fail(f"The manual runs {program}, which this test does not know.")


def test_the_workflow_and_then_the_python_and_database_pages(reader):
    follow(DOCS / "workflow.md")
    assert Path("worklist.csv").exists()
    assert sql("select answer from reads") == [("negative",)]
    assert follow(DOCS / "python.md")["item"]["image"].shape == (1, 96, 96, 8)
    Path("scans/cut.nii").write_bytes(Path("scans/0.nii").read_bytes()[:9000])
    ctsel("compress", "scans", "--method", "ess", code=1)
    follow(DOCS / "database.md")


def test_the_tutorial_takes_under_30_lines_to_a_measured_plugin(reader):
    follow(DOCS / "plugins.md")
    assert (
        sum(len(file.read_text().splitlines()) for file in Path("ctsel-dense").glob("*.[pt]*")) < 30
    )
    assert sql("select distinct versions ->> 'ctsel-dense' from runs where method = 'dense'") == [
        ("0.1",)
    ]


def test_the_readme_and_fetch(reader):
    follow(ROOT / "README.md")
    assert sql("select count(*) from decisions group by run_id") == [(2,), (2,)]
    assert "Ready: classifier resnet34-transformer" in ctsel("fetch").stdout


def test_the_exports_page(reader):
    follow(DOCS / "exports.md")
    assert len(list(Path().glob("exports*/*/findings.nii.gz"))) == 4


def test_the_command_reference_is_current():
    expected = runpy.run_path(str(DOCS / "cli.py"))["reference"]()
    assert (DOCS / "cli.md").read_text(encoding="utf-8").strip() == expected


def test_every_column_is_documented():
    lines = (DOCS / "database.md").read_text(encoding="utf-8").splitlines()
    for name, table in schema.metadata.tables.items():
        (line,) = [line for line in lines if line.startswith(f"| `{name}` |")]
        assert {c.name for c in table.columns} - {"run_id", "scan_id"} <= set(
            re.findall(r"`(\w+)`", line)
        )


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
