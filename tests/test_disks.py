"""A disk that fills up, and one that cannot be written: real mounts, in a namespace of their own."""

import json
import subprocess

import pytest
from conftest import PROGRAM

# The second point writes 1 MB a second, and would for a minute.
FILLER = """
device = "cpu"
task = [{ name = "tick", kind = "spin", iterations = 10, period = "100us" }]
sweep = { duration = ["20ms", "60s"] }
"""


@pytest.fixture
def mounted(tmp_path):
    """Runs `jostle WORDS` with `disk` mounted as `how` says, and copies what is then on it to `kept`."""

    def run(how, *words):
        (tmp_path / "disk").mkdir(exist_ok=True)
        (tmp_path / "filler.toml").write_text(FILLER)
        script = f'mount {how} disk || exit 99; "$@"; status=$?; cp -rT disk kept; exit $status'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", PROGRAM, *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=30, check=False)

    return run


def test_a_full_disk_fails_the_run_by_name_and_keeps_what_was_measured(mounted, jostle, tmp_path):
    ended = mounted("-t tmpfs -o size=1m tmpfs", "run", "filler.toml", "--out", "disk/run")
    assert ended.returncode == 1
    assert "cannot write disk/run/" in ended.stderr and "No space left" in ended.stderr
    assert not list(tmp_path.glob("kept/run/.*"))
    jostle("report", "kept/run")
    summary = json.loads((tmp_path / "kept/run/summary.json").read_text())
    assert summary["status"] == "failed" and "No space left" in summary["error"]
    first, second = (point["tasks"]["tick"]["jobs"] for point in summary["points"])
    assert first == 200 and second > 1000


def test_a_read_only_folder_is_refused_by_name_and_a_run_in_it_can_be_read(mounted, jostle, tmp_path):
    jostle("run", "cpu-timeslice", "--set", "duration=50ms", "--out", "disk/old")
    how = "--bind -o ro disk"
    ended = mounted(how, "run", "filler.toml", "--out", "disk/new")
    assert ended.returncode == 2 and "cannot create disk/new: Read-only file system" in ended.stderr
    shown = mounted(how, "report", "disk/old")
    assert shown.returncode == 1 and "Read-only file system" in shown.stderr and "monitor" in shown.stdout
    drawn = mounted(how, "report", "disk/old", "--figures", "paper")
    assert drawn.returncode == 0 and "Read-only file system" in drawn.stderr
    assert (tmp_path / "paper/point-0-timeline.pdf").stat().st_size > 0
    assert mounted(how, "export", "disk/old", "--csv", "tables").returncode == 0
    assert mounted(how, "compare", "disk/old", "disk/old").returncode == 0
    assert (tmp_path / "tables/intervals.csv").stat().st_size > 0
