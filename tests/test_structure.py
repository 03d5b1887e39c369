"""What lets a newcomer find things, where import-linter does not reach."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = sorted(ROOT.glob("btc_dask/**/*.py"))


def test_no_two_classes_share_a_name():
    nodes = (node for path in MODULES for node in ast.walk(ast.parse(path.read_text())))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_every_file_that_the_architecture_names_exists():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 30
    assert [
        one for one in named if not (ROOT / "btc_dask" / one).exists() and not (ROOT / one).exists()
    ] == []


def test_the_recipes_are_listed_without_loading_their_kernels():
    script = "import sys, btc_dask.cli.commands; print(sorted({'numpy', 'numba', 'dask'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
