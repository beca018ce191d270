//! cuda_scheduling_examiner's scenarios, and its logs.

use serde_json::{Value, json};

use crate::standin;
use crate::support::{Ended, Lab};

fn scenario(benchmarks: Value) -> Value {
    json!({ "name": "A \"test\"", "max_iterations": 1, "max_time": 0, "cuda_device": 0, "benchmarks": benchmarks })
}

fn benchmark(plugin: &str, info: Value) -> Value {
    json!({ "filename": format!("./bin/{plugin}.so"), "thread_count": 32, "block_count": 2, "data_size": 0, "additional_info": info })
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn import(scenario: &Value) -> Ended {
    let lab = Lab::new();
    lab.write("a.json", &scenario.to_string());
    lab.call("jostle import a.json")
}

fn imported(scenario: &Value) -> Value {
    settings::Node::parse(&import(scenario).expect(0).stdout).unwrap().value.to_json()
}

fn of_each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[test]
fn hosts_become_processes_and_percentages_become_caps() {
    let spin = benchmark("timer_spin", json!(5_000_000));
    let late = with(spin.clone(), json!({ "release_time": 0.25, "stream_priority": -1 }));
    let host =
        with(benchmark("task_host", scenario(json!([spin, late]))), json!({ "release_time": 1 }));
    let capped = with(spin.clone(), json!({ "mps_thread_percentage": 25.0 }));
    let file = imported(&with(scenario(json!([host, capped])), json!({ "use_processes": true })));
    assert_eq!((&file["sharing"], &file["description"]), (&json!("mps"), &json!("A \"test\"")));
    for (key, values) in [
        ("name", json!(["timer_spin", "timer_spin (2)", "timer_spin (3)"])),
        ("process", json!(["host 1", "host 1", null])),
        ("release", json!(["1s", "1250ms", null])),
        ("stream", json!([null, "independent", null])),
        ("sms", json!([null, null, "25%"])),
    ] {
        assert_eq!(of_each(&file["task"], key), values);
    }
    // The examiner ignores a percentage among threads.
    let file = imported(&with(
        scenario(json!([spin, capped])),
        json!({ "max_iterations": 0, "max_time": 2.5 }),
    ));
    assert_eq!(
        (&file["sharing"], &file["task"][1]["until"]),
        (&json!("streams"), &json!("2500ms"))
    );
}

#[test]
fn a_streams_actions_keep_their_order_and_their_blocking() {
    let actions = json!({ "actions": [
        { "type": "free", "parameters": { "host": true } },
        { "type": "malloc", "parameters": { "size": 2048 } },
        { "type": "malloc", "parameters": { "size": 8 } },
        { "type": "malloc", "parameters": { "size": 1, "host": true } },
        { "type": "free", "delay": 0.001 },
        { "type": "memcpy", "parameters": { "size": 4, "direction": "deviceToHost", "async": false } },
        { "type": "synchronize", "parameters": { "device": true } }] });
    assert_eq!(
        imported(&scenario(json!([benchmark("stream_action", actions)])))["task"][0]["steps"],
        json!([
            { "kind": "free", "pinned": true, "spare": true },
            { "kind": "alloc", "size": "2KiB", "keep": true },
            { "kind": "alloc", "size": "8B" },
            { "kind": "alloc", "size": "1B", "pinned": true, "keep": true },
            { "kind": "delay", "time": "1ms" },
            { "kind": "free" },
            { "kind": "copy", "size": "4B", "direction": "from", "stream": "null" },
            { "kind": "sync", "stream": "null" },
            { "kind": "sync", "scope": "device" }])
    );
}

#[test]
fn what_cannot_be_imported_is_named() {
    let spin = benchmark("timer_spin", Value::Null);
    for (second, words) in [
        (
            benchmark("mine", Value::Null),
            ["benchmarks[1]: ./bin/mine.so", "kind `kernel`", "kind `command`"],
        ),
        (with(spin.clone(), json!({ "sm_mask": "0x1" })), ["a.json", "`sm_mask`", "`sms`"]),
        (
            with(spin.clone(), json!({ "relase_time": 1 })),
            ["benchmarks[1]", "relase_time", "release_time"],
        ),
        (
            benchmark("multikernel", json!([{ "duration": "long" }])),
            ["additional_info", "[0].duration", "long"],
        ),
        (
            with(spin.clone(), json!({ "thread_count": 2048 })),
            ["(as imported)", "1024 threads", "2048"],
        ),
    ] {
        import(&scenario(json!([spin, second]))).expect_error(2, &words);
    }
}

#[test]
fn a_key_given_twice_is_refused_with_its_line() {
    let lab = Lab::new();
    let text = scenario(json!([benchmark("timer_spin", json!(10))])).to_string();
    lab.write(
        "a.json",
        &text.replace("\"additional_info\"", "\"additional_info\": 5,\n\"additional_info\""),
    );
    lab.call("jostle import a.json")
        .expect_error(2, &["`additional_info` is given twice", "line 2"]);
}

#[test]
fn a_scenario_with_repeated_comments_runs_and_gives_the_examiners_logs() {
    let kernels = json!([
        { "kernel_label": "K1", "duration": 1_000_000, "block_count": 3, "thread_count": 64, "shared_memory_size": 4096 },
        { "kernel_label": "K2", "duration": 1_000_000, "block_count": 1, "thread_count": 32, "delay": 0.002 }]);
    let several = with(
        benchmark("multikernel", kernels),
        json!({ "label": "../x", "thread_count": 0, "release_time": 0.01 }),
    );
    let file = scenario(json!([benchmark("counter_spin", json!(10)), several]));
    let file = with(file, json!({ "max_iterations": 2, "sync_every_iteration": true }));
    let lab = standin("");
    lab.write("a.json", &file.to_string().replace('{', r#"{"comment": "a", "comment": 2, "#));
    lab.call("jostle run a.json --out run").expect(0);
    lab.call("jostle export run --examiner logs").expect(0);

    let log: Value =
        serde_json::from_slice(&std::fs::read(lab.path("logs/0-1.json")).unwrap()).unwrap();
    assert_eq!(
        (&log["label"], &log["release_time"], &log["times"][0]),
        (&json!("../x"), &json!(0.01), &json!({}))
    );
    assert_eq!(
        of_each(&log["times"], "kernel_name"),
        json!([null, null, "K1", "K2", null, "K1", "K2"])
    );
    let first = &log["times"][2];
    assert_eq!(
        ["block_count", "thread_count", "shared_memory"].map(|key| &first[key]),
        [3, 64, 16_384]
    );
    let time =
        |kernel: usize, key: &str, at: usize| log["times"][kernel][key][at].as_f64().unwrap();
    assert!(time(3, "cuda_launch_times", 0) >= time(2, "block_times", 1) + 0.00199, "{log}");
    let times: Vec<f64> = serde_json::from_value(first["block_times"].clone()).unwrap();
    assert!(
        times.len() == 6 && times.chunks(2).all(|block| block[1] - block[0] > 0.9e-3),
        "{times:?}"
    );
}
