"""Tests that read Jostle's output with other people's readers, and with a browser. `.ci/run` runs them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture
def jostle(tmp_path):
    """Runs the built program in a scratch folder."""
    program = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/jostle"
    return lambda *words: subprocess.run([program, *words], cwd=tmp_path, check=True, capture_output=True)


@pytest.fixture
def recording(tmp_path):
    """Copies a real GPU run into the scratch folder."""
    return lambda name: shutil.copytree(ROOT / "crates/jostle/tests/fixtures" / name, tmp_path / name)
