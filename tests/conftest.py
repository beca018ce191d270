"""Tests that need other people's programs: readers, a validator, a browser, mounts and Slurm. `.ci/run` runs them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PROGRAM = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/jostle"


def blocks(language):
    """The manual's examples in one language, each with its page's name."""
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [(page.name, block) for page in pages for block in pattern.findall(page.read_text())]


@pytest.fixture
def jostle(tmp_path):
    """Runs the built program in a scratch folder."""
    return lambda *words: subprocess.run([PROGRAM, *words], cwd=tmp_path, check=True, capture_output=True)


@pytest.fixture
def recording(tmp_path):
    """Copies a real GPU run into the scratch folder."""
    return lambda name: shutil.copytree(ROOT / "crates/jostle/tests/fixtures" / name, tmp_path / name)
