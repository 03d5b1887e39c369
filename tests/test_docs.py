"""The docs' examples run, and the reference keeps up with the code."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pandas as pd
import pytest
from click.testing import CliRunner

import btc_dask
from btc_dask.cli.commands import cli as commands
from tests.samples import photo, shop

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


@pytest.mark.parametrize("page", ["guide.md", "search.md", "duplicates.md", "operations.md"])
def test_the_commands_of_a_page_run(home, page):
    """In this process, which saves a second each; tests/cli starts real ones."""
    lines = re.findall(r"^    btc-dask ((?!.*s3://).*)", (ROOT / "docs" / page).read_text(), re.MULTILINE)
    assert len(lines) > 1
    if page != "guide.md":
        btc_dask.build_index("photos", "idx")
        home.put({"new.jpg": photo(60)})
    for line in lines:
        assert CliRunner().invoke(commands, shlex.split(line), catch_exceptions=False).exit_code == 0, line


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
    assert Path("demo-output/gallery.html").read_text().count("<img") == 18
    (table,) = Path("demo-output/index").glob("snapshots/*/items.parquet")
    assert len(pd.read_parquet(table)) == (31 if photos else 144)
    assert photos or re.search(r"1  shoes/red-\d.jpg", finished.stdout)


def test_the_notebook(cluster, monkeypatch):
    monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", cluster.scheduler_address)
    notebook = nbclient.execute(
        nbformat.read(ROOT / "examples/tour.ipynb", 4), cwd=ROOT / "examples", kernel_name="python3"
    )
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("persisted\n  96 items" in one.get("text/plain", "") for one in shown)
    assert [one["text/html"].count("<img") for one in shown if "btc-gallery" in one.get("text/html", "")] == [
        6,
        6,
        6,
    ]
