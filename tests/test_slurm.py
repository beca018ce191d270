"""The job-array script, on a real one-node Slurm that listens on loopback and lasts for this test."""

import getpass
import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from conftest import PROGRAM, ROOT

SWEEP = """
device = "cpu"
task = [
  { name = "victim", kind = "spin", iterations = 1000, period = "5ms", victim = true },
  { name = "hog", kind = "spin" },
]
sweep = { "victim.jobs" = [4, 6, 8], "hog.count" = [0, 1] }
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def slurm():
    """The variables that reach it. Its one GPU is a count with no device, since the tasks use the CPU."""
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder:
        home, host, user = Path(folder), socket.gethostname().split(".")[0], getpass.getuser()
        (home / "key").write_bytes(os.urandom(128))
        (home / "key").chmod(0o600)
        (home / "gres.conf").write_text("Name=gpu File=/dev/null\n")
        (home / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=1 Gres=gpu:1
PartitionName=all Nodes=ALL Default=YES
""")
        env = {**os.environ, "SLURM_CONF": str(home / "slurm.conf"), "JOSTLE": str(PROGRAM)}
        files = [f"--{name}-file={home / name}" for name in ("key", "pid", "seed")]
        daemons = [subprocess.Popen(["/usr/sbin/munged", "--foreground", "--force", f"--socket={home}/munge", *files])]
        try:
            wait_for((home / "munge").exists)
            daemons += [subprocess.Popen([f"/usr/sbin/{name}", "-D"], env=env) for name in ("slurmctld", "slurmd")]
            wait_for(
                lambda: (
                    b"idle\n" in subprocess.run(["sinfo", "-ho%T"], env=env, capture_output=True, check=False).stdout
                )
            )
            yield env
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


def points(folder):
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["status"] == "complete"
    victims = [(point, point["tasks"]["victim"]) for point in summary["points"]]
    return [(point["params"], list(point["tasks"]), own["jobs"], own["alone"]["jobs"]) for point, own in victims]


def test_a_sweep_run_as_an_array_and_merged_has_the_points_of_one_run_whole(slurm, jostle, tmp_path):
    def submit(array, **more):
        words = ["sbatch", "--wait", f"--array={array}", ROOT / "scripts/slurm/sweep.sh", "a sweep.toml", "the shards"]
        return subprocess.run(words, cwd=tmp_path, env={**slurm, **more}, timeout=120, check=False).returncode

    (tmp_path / "a sweep.toml").write_text(SWEEP)
    assert submit("1", SHARDS="4") == 0
    before = (tmp_path / "the shards/shard-1/records/0/0.jobs.arrows").read_bytes()
    assert submit("0-3") == 0, [log.read_text() for log in tmp_path.glob("slurm-*.out")]
    assert (tmp_path / "the shards/shard-1/records/0/0.jobs.arrows").read_bytes() == before
    assert submit("2") == 2

    jostle("merge", *tmp_path.glob("the shards/shard-*"), "--out", "merged")
    jostle("run", "a sweep.toml", "--out", "whole")
    assert points(tmp_path / "merged") == points(tmp_path / "whole")
    assert len(points(tmp_path / "whole")) == 6
