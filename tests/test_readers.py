import csv
import json
from collections import Counter, defaultdict
from itertools import pairwise

import pyarrow as pa
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent


def rows(run, name):
    return pa.ipc.open_stream(run / f"records/{name}.arrows").read_all().to_pylist()


def read_trace(path):
    """The slices under each track's path of names, and the counters' values."""
    trace = Trace.FromString(path.read_bytes())
    names, begun, slices, counters = {}, {}, defaultdict(list), defaultdict(list)
    for packet in trace.packet:
        event = packet.track_event
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            names[track.uuid] = (*names.get(track.parent_uuid, ()), track.name)
        elif event.type == TrackEvent.TYPE_SLICE_BEGIN:
            assert event.track_uuid not in begun
            begun[event.track_uuid] = (packet.timestamp, event.name)
        elif event.type == TrackEvent.TYPE_SLICE_END:
            start, name = begun.pop(event.track_uuid)
            slices[names[event.track_uuid]].append((start, packet.timestamp, name, event.track_uuid))
        else:
            assert event.type == TrackEvent.TYPE_COUNTER
            counters[names[event.track_uuid][-1]].append(event.double_counter_value)
    assert not begun
    return slices, counters


def test_the_csv_holds_the_arrow_records_on_the_hosts_clock(jostle, recording, tmp_path):
    run = recording("deadline")
    jostle("export", run, "--csv", "tables")
    start = json.loads((run / "run.json").read_text())["trials"][0]["start"]
    with (tmp_path / "tables/jobs.csv").open() as file:
        lines = [line for line in csv.DictReader(file) if (line["trial"], line["task"]) == ("0", "control")]
    jobs = rows(run, "0/0.jobs")
    assert len(lines) == len(jobs) == 50
    for line, job in zip(lines, jobs):
        times = [int(line[f"{name}_ns"]) for name in ["release", "issue", "device_start", "device_end", "done"]]
        assert times == sorted(times)
        assert (times[0], times[-1]) == (job["release_ns"] - start, job["done_ns"] - start)
        assert abs(times[3] - times[2] - (job["device_end_raw"] - job["device_start_raw"])) < 100
    with (tmp_path / "tables/summary.csv").open() as file:
        control = next(csv.DictReader(file))
    assert int(control["response_ns.max"]) == max(job["done_ns"] - job["release_ns"] for job in jobs)


def test_the_trace_has_every_job_and_interval(jostle, recording, tmp_path):
    run = recording("deadline")
    jostle("export", run, "--perfetto", "trace")
    slices, _ = read_trace(tmp_path / "trace")
    jobs = rows(run, "0/0.jobs") + rows(run, "1/0.jobs")
    assert [own[:2] for own in slices["control", "jobs"]] == [(job["release_ns"], job["done_ns"]) for job in jobs]
    missed = sum(job["done_ns"] - job["release_ns"] > 1_000_000 for job in jobs)
    assert Counter(own[2] for own in slices["control", "jobs"])["missed job"] == missed > 0
    assert len(slices["hog", "activity"]) == len(rows(run, "0/1.intervals"))
    turns = sorted(slices["hog", "activity"] + slices["control", "activity"])
    assert all(before[1] <= after[0] for before, after in pairwise(turns))


def test_the_trace_has_a_track_for_each_sm_on_which_no_slices_cross(jostle, recording, tmp_path):
    run = recording("blocks")
    jostle("export", run, "--perfetto", "trace")
    slices, counters = read_trace(tmp_path / "trace")
    blocks = [
        block
        for path in run.glob("records/*/*.blocks.arrows")
        for block in rows(run, f"{path.parent.name}/{path.stem}")
    ]
    on_sms = {int(track[1][3:]): own for track, own in slices.items() if track[-1].startswith("SM ")}
    assert {sm: len(own) for sm, own in on_sms.items()} == Counter(block["sm"] for block in blocks)
    lanes = sorted((lane, start, end) for own in on_sms.values() for start, end, _, lane in own)
    assert all(a[0] != b[0] or a[2] < b[1] for a, b in pairwise(lanes))
    samples = [rows(run, f"{path.parent.name}/{path.stem}") for path in sorted(run.glob("records/*/0.telemetry.*"))]
    assert counters["SM clock (MHz)"] == [row["sm_clock_mhz"] for own in samples for row in own]
