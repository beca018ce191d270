"""The JSON Schema, held against `jostle check` by an independent validator."""

import json
import subprocess
import tomllib

import pytest
from conftest import PROGRAM, ROOT, blocks
from jsonschema import Draft7Validator

SCHEMA = json.loads(subprocess.check_output([PROGRAM, "schema"]))
VALIDATOR = Draft7Validator(SCHEMA)
SAMPLES = [True, -1, 0, 1, 4, 100, 70_000, 1.5, "word", "1.5 ms", "64MiB", "2x", "25%", "auto", [2, 2], ["a"], {"A": 1}]
NEEDS = {
    "copy": {"size": "1MiB"},
    "kernel": {"file": "e.toml", "entry": "e"},
    "sequence": {"steps": [{"kind": "sync"}]},
    "command": {"argv": ["true"]},
}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


def keys():
    """Each key of the schema, with a function that makes a file in which it has a value."""
    task = SCHEMA["properties"]["task"]["items"]
    spin = {"name": "a", "kind": "spin", "time": "1ms", "period": "5ms"}

    def with_task(base, key):
        return lambda value: {"duration": "1s", "task": [base | {key: value}]}

    for key, own in SCHEMA["properties"].items():
        if own.get("type") not in ("array", "object"):
            yield key, own, lambda value, key=key: {"duration": "1s", "task": [spin], key: value}
    for key, own in task["properties"].items():
        yield key, own, with_task(spin, key)
    for branch in task["allOf"]:
        kind = branch["if"]["properties"]["kind"]["const"]
        for key, own in branch["then"]["properties"].items():
            yield key, own, with_task({"name": "a", "kind": kind} | NEEDS.get(kind, {}), key)


def test_it_accepts_every_shipped_and_documented_experiment():
    Draft7Validator.check_schema(SCHEMA)
    files = [*ROOT.glob("experiments/*.toml"), *ROOT.glob("examples/*/*.toml")]
    texts = [file.read_text() for file in files] + [text for _, text in blocks("toml")]
    experiments = [file for file in map(tomllib.loads, texts) if "task" in file]
    assert len(experiments) > 30
    for experiment in experiments:
        VALIDATOR.validate(experiment)


@pytest.mark.parametrize("period", ["5e-05s", "1E+3 us", "5 milliseconds", "1min 30s", "30Hz", "1.2 kHz"])
def test_it_accepts_each_way_to_write_a_period(period):
    VALIDATOR.validate({"task": [{"name": "a", "kind": "spin", "period": period}]})


@pytest.mark.parametrize("column", ["t", 1])
def test_it_accepts_a_trace_with_every_key(column):
    arrivals = {"file": "t.csv", "column": column, "unit": "ms", "gaps": True, "speed": 0.5}
    VALIDATOR.validate({"task": [{"name": "a", "kind": "spin", "arrivals": arrivals}]})


@pytest.mark.parametrize(
    "task",
    [
        {"kind": "spin", "peroid": "1ms"},
        {"kind": "spin", "period": 5},
        {"kind": "spin", "deadline": "30Hz"},
        {"kind": "spinner"},
        {"kind": "spin", "arrivals": {"column": "t"}},
        {"kind": "spin", "arrivals": {"file": "t.csv", "colum": "t"}},
        {"kind": "spin", "arrivals": {"file": "t.csv", "speed": 0}},
        {"kind": "kernel", "args": [{"u33": 1}]},
        {"kind": "sequence", "steps": [{"kind": "sync", "scope": "all"}]},
    ],
)
def test_it_refuses_mistakes(task):
    assert not VALIDATOR.is_valid({"task": [{"name": "a"} | task]})


def test_it_gives_each_key_the_type_that_the_key_is_read_as(tmp_path):
    for key, own, make in keys():
        verdicts = set()
        for value in SAMPLES + own.get("enum", []):
            file = make(value)
            (tmp_path / "e.toml").write_text("".join(f"{name} = {toml(item)}\n" for name, item in file.items()))
            checked = subprocess.run([PROGRAM, "check", "e.toml"], cwd=tmp_path, capture_output=True, check=False)
            error, valid = checked.stderr.decode(), VALIDATOR.is_valid(file)
            assert valid or checked.returncode == 2, file
            # `arrivals` takes any text, as the name of a file.
            assert not valid or key == "arrivals" or f"`{key}`: expected" not in error, (file, error)
            verdicts.add(valid)
        assert False in verdicts, key
