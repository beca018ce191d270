"""The manual's shell and Python examples, run as they stand. A stand-in plays the GPU.

The Rust tests check its experiment files, and run its CUDA kernel on a real GPU.
"""

import os
import re
import subprocess

import pytest
from conftest import PROGRAM, ROOT, blocks

SWEEP = 'device = "cpu"\ntask = [{ name = "a", kind = "spin", time = "1ms" }]\nsweep = { a.jobs = [1, 2] }\n'
SCENARIO = """{"name": "one", "max_iterations": 1, "max_time": 0, "cuda_device": 0, "benchmarks": [
    {"filename": "./bin/timer_spin.so", "thread_count": 1, "block_count": 1, "data_size": 0, "additional_info": 1000}]}"""
# The examples that need more than a stand-in, by how they start, and what runs them.
ELSEWHERE = {
    "make run": ".ci/run",
    "cargo install": ".ci/install",
    "sbatch": "tests/test_slurm.py",
    "scripts/rtss17": "make figures, and crates/jostle/tests/cli/scripts.rs",
    "jostle bench scale.cu": "crates/jostle/tests/gpu/harness.rs",
    "jostle bench matmul": "crates/jostle/tests/gpu/harness.rs",
    "cargo run --release --example harness": "crates/jostle/tests/cli/harness.rs",
    "jostle worst": "crates/jostle/tests/gpu/experiments.rs",
}
SCRIPTS = [(page, text) for page, text in blocks("sh") if not text.startswith(tuple(ELSEWHERE))]


@pytest.mark.parametrize(("page", "script"), SCRIPTS, ids=[page for page, _ in SCRIPTS])
def test_a_shell_example_succeeds(page, script, tmp_path):
    for name in ("libcuda.so", "libcuda.so.1"):
        (tmp_path / name).symlink_to(PROGRAM.parent / "deps/libjostle_standin.so")
    (tmp_path / "sweep.toml").write_text(SWEEP)
    (tmp_path / "scenario.json").write_text(SCENARIO)
    variables = {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", "LD_LIBRARY_PATH": tmp_path, "HOME": tmp_path}
    variables["STANDIN_GPU"] = "h100"
    ended = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=variables, capture_output=True, check=False)
    assert ended.returncode == 0, f"{page}: {ended.stderr}"


def test_the_python_example_reads_a_run(recording, monkeypatch):
    monkeypatch.chdir(recording("deadline"))
    [(_, example)] = blocks("python")
    names = {}
    exec(example, names)  # noqa: S102
    assert names["jobs"].num_rows == 50


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / (path or page.name)).read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, f"{page.name}: {path}#{anchor}"


def test_completions_offer_commands_and_options_and_no_helper(jostle):
    def offers(program, *words):
        script = jostle("completions", "bash", program).stdout.decode()
        script += f'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _{program} "$1" "${{@: -1}}" "${{@: -2:1}}"'
        script += '; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script, "bash", program, *words], text=True).split()

    assert offers("jostle", "wor") == ["worst"]
    assert offers("jostle", "run", "--res") == ["--resume"]
    assert offers("preemption_logger", "--dur") == ["--duration"]


def test_every_program_has_a_man_page_that_renders(jostle, tmp_path):
    jostle("man", "pages")
    for name in [source.stem for source in ROOT.glob("crates/jostle/src/bin/*.rs")] + ["jostle-run"]:
        page = subprocess.run(
            ["groff", "-man", "-Tascii", "-P-cbou", f"pages/{name}.1"], cwd=tmp_path, capture_output=True, check=True
        )
        assert b"--help" in page.stdout and not page.stderr
