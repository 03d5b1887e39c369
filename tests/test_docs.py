"""The docs' examples run, and the reference keeps up with the code."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from btc_dask.cli.main import cli as commands
from tests.samples import cli, photo, shop

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def python_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.fixture
def home(disk, tmp_path, monkeypatch):
    """A folder with all that the examples name."""
    disk.put(shop(30) | {"shoes/42.jpg": photo(44)}).put(shop(6), "more-photos")
    disk.put(dict.fromkeys(["shoe.jpg", "a.jpg", "b.jpg"], photo(50)), ".")
    monkeypatch.chdir(tmp_path)
    return disk


@pytest.mark.parametrize("page", [page for page in PAGES if python_of(page)], ids=lambda page: page.name)
def test_python_examples_run(home, cluster, page):
    home.index = "idx"
    home.build()
    script = python_of(page).replace("tcp://127.0.0.1:8786", cluster.scheduler_address)
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr


def test_the_commands_of_the_guide_and_of_operations_run(home):
    guide, operations = (
        re.findall(r"^    btc-dask ((?!.*s3://).*)", (ROOT / "docs" / name).read_text(), re.MULTILINE)
        for name in ("guide.md", "operations.md")
    )
    assert min(len(guide), len(operations)) > 4
    for line in guide + operations:
        if line == operations[0]:
            home.put({"new.jpg": photo(60)})
        finished = cli(*shlex.split(line))
        assert finished.returncode == 0, (line, finished.stderr)


def test_the_reference_names_every_flag_and_no_other():
    flags = {flag for command in commands.commands.values() for one in command.params for flag in one.opts}
    named = set(re.findall(r"`(--[\w-]+)`", (ROOT / "docs/reference.md").read_text()))
    assert named == {flag for flag in flags if flag.startswith("--")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', '.')}$", target.read_text()), anchor


@pytest.mark.parametrize("photos", [[], ["photos"]], ids=["drawn", "own"])
def test_the_demo(home, photos):
    call = [sys.executable, ROOT / "examples/demo.py", *photos]
    finished = subprocess.run(call, capture_output=True, text=True, check=True)
    assert Image.open("demo-output/results.png").height == 680
    (table,) = Path("demo-output/index").glob("snapshots/*/items.parquet")
    assert len(pd.read_parquet(table)) == (31 if photos else 144)
    assert photos or re.search(r"1  shoes/red-\d.jpg", finished.stdout)
