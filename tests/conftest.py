"""Tests that need other people's programs: readers, a browser and Slurm. `.ci/run` runs them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PROGRAM = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/jostle"


@pytest.fixture
def jostle(tmp_path):
    """Runs the built program in a scratch folder."""
    return lambda *words: subprocess.run([PROGRAM, *words], cwd=tmp_path, check=True, capture_output=True)


@pytest.fixture
def recording(tmp_path):
    """Copies a real GPU run into the scratch folder."""
    return lambda name: shutil.copytree(ROOT / "crates/jostle/tests/fixtures" / name, tmp_path / name)
