//! Drivers and machines that are missing, old or unusual, played by the stand-ins.

use model::Nanos;
use model::facts::DeviceId;
use model::rows::{BlockRow, JobRow};
use standin::{CHIPS, MIG_UUID};

use crate::harness::QUICK;
use crate::support::Lab;
use crate::{CUDA, lab_with, no_gpu, standin};

const ONE_JOB: &str = "task = [{ name = 'a', kind = 'spin', iterations = 1000, jobs = 1 }]";
const MONITOR: &str = "duration = '50ms'\ntask = [{ name = 'm', kind = 'monitor' }]";
const GPU_PROGRAMS: [&str; 4] = [
    "jostle run timeslice",
    "constant_cycles_kernel 1",
    "copy_contender 1 1 to",
    "preemption_logger 1",
];

#[test]
fn no_driver_gets_one_line_with_the_cause_and_the_next_step() {
    let lab = no_gpu();
    for program in GPU_PROGRAMS {
        assert_eq!(
            lab.call(program).expect_error(1, &["NVIDIA driver", "use the device `cpu`"]).stdout,
            ""
        );
    }
}

#[test]
fn a_toolkit_stub_is_named_as_one() {
    let lab = standin("stub");
    for program in GPU_PROGRAMS {
        lab.call(program).expect_error(1, &["toolkit's stub", "LD_LIBRARY_PATH"]);
    }
}

#[test]
fn ptx_that_is_too_new_names_both_versions() {
    standin("old-ptx")
        .start(ONE_JOB, "")
        .wait()
        .expect_error(1, &["PTX 6.3", "CUDA 12.2", "error 222"]);
}

#[test]
fn a_status_newer_than_the_bindings_is_reported_by_its_number() {
    for (status, message) in [
        (36, "CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER (error 36)"),
        (917, "CUDA_ERROR_STREAM_DETACHED (error 917)"),
        (54321, "CUDA error (error 54321)"),
    ] {
        let mut lab = standin(&format!("launch-status={status}"));
        lab.start(ONE_JOB, "").wait().expect_error(1, &[message, "cuLaunchKernel"]);
    }
}

#[test]
fn a_cubin_with_too_few_arguments_is_never_launched_whether_or_not_the_driver_describes_it() {
    for (fault, status, cause) in
        [("", 2, "takes arguments of [8] bytes"), ("old-driver", 1, "(error 1)")]
    {
        let mut lab = standin(fault);
        std::fs::write(lab.path("k.cubin"), b"\x7fELF\xff").unwrap();
        let line = format!("bench k.cubin entry=wait_for --skip-batched {QUICK}");
        let rows = lab.harness(&format!("{line} --arg u64=5000")).expect(0).bench().rows;
        assert_eq!(rows[0].alone.as_ref().unwrap().net_ns, Some(Nanos(5000)));
        let refused = lab.harness(&line).expect(status);
        assert!(format!("{}{}", refused.stdout, refused.stderr).contains(cause), "{fault}");
    }
}

#[test]
fn a_driver_without_batched_copies_lacks_only_those() {
    let text = "task = [{ name = 'c', kind = 'copy', size = '4KiB', jobs = 2 }]\nsweep = { 'c.batch' = [1, 8] }";
    let mut lab = standin("old-driver");
    let run = lab.start(text, "").wait().expect_error(1, &["task `c`", "CUDA 12.8", "CUDA 12.2"]);
    assert_eq!(run.figure("0/tasks/c/jobs"), 2.0);
}

#[test]
fn a_measurement_succeeds_whatever_nvml_lacks_and_the_reason_is_kept() {
    let nvml = |mut lab: Lab| lab.run(ONE_JOB, "").record().devices.remove(0).nvml;
    // There is only a `libnvidia-ml.so.1`, and it supports all but one query.
    let partial = nvml(standin(""));
    assert_eq!((partial.driver.as_deref(), partial.power_limit_mw), (Some("535.0"), None));
    assert!(partial.unavailable["power_limit_mw"].contains("NotSupported"));

    let absent = nvml(lab_with(&[CUDA]));
    assert!(absent.driver.is_none() && absent.unavailable["all"].contains("NVML"));
}

#[test]
fn telemetry_follows_the_gpu_that_cuda_uses() {
    let second_chip = Some(CHIPS[1].max_clock_mhz);
    let mut lab = standin("").env("CUDA_VISIBLE_DEVICES", "1,0");
    for device in ["0", "GPU-bbbbbbbb-bbbb-bbbb-bbbb-bbbbbbbbbbbb", MIG_UUID] {
        let gpu = lab.run(ONE_JOB, &format!("--set device={device}")).record().devices.remove(0);
        assert_eq!(gpu.nvml.max_sm_clock_mhz, second_chip, "{device}");
        assert_eq!(matches!(gpu.id, DeviceId::Mig(_)), device == MIG_UUID);
    }
    lab.call(&format!("constant_cycles_kernel 1 --device {MIG_UUID}")).expect(0);
    lab.call("constant_cycles_kernel 1 --device 2")
        .expect_error(1, &["there is no GPU 2", "0 (GPU-bbbbbbbb"]);
}

#[test]
fn a_gate_is_refused_beside_a_context_that_names_its_gpu_another_way() {
    let text = "duration = '50ms'\ntask = [{ name = 'a', kind = 'spin', launch = 'gated' },
        { name = 'b', kind = 'spin', device = 1, env = { CUDA_VISIBLE_DEVICES = '1,0' } }]";
    standin("").start(text, "").wait().expect_error(1, &["task `a`", "cannot time-slice with `b`"]);
}

#[test]
fn lazy_loading_cannot_hold_a_first_launch_behind_a_running_kernel() {
    let text = "sharing = 'streams'\nduration = '1s'
        task = [{ name = 'watch', kind = 'monitor' },
                { name = 'late', kind = 'spin', iterations = 1, release = '50ms', jobs = 1, launch = 'gated' }]";
    let mut lab = standin("").env("CUDA_MODULE_LOADING", "LAZY");
    let run = lab.run(text, "");
    let job = run.rows::<JobRow>(0, 1)[0];
    assert!(job.finished && job.done > job.release - Nanos::millis(1));
    assert!(
        run.summary()["points"][0]["tasks"]["late"].get("release_error_ns").is_none(),
        "it was gated"
    );
}

#[test]
fn blocking_launches_are_refused_by_name_only_where_they_matter() {
    let mut lab = standin("").env("CUDA_LAUNCH_BLOCKING", "1");
    lab.start(MONITOR, "").wait().expect_error(1, &["CUDA_LAUNCH_BLOCKING=1"]);
    lab.call("preemption_logger 1").expect_error(1, &["CUDA_LAUNCH_BLOCKING=1"]);
    lab.call("constant_cycles_kernel 1").expect(0);
    lab.run(MONITOR, "--set m.env.CUDA_LAUNCH_BLOCKING=0");
}

#[test]
fn a_long_kernel_is_refused_before_launch_under_a_watchdog() {
    let mut lab = standin("watchdog").env("STANDIN_LOG", "launches");
    lab.start(MONITOR, "--set duration=10s").wait().expect_error(1, &["watchdog", "10.0 s"]);
    for program in
        ["constant_cycles_kernel -1", "constant_cycles_kernel 1000", "preemption_logger 5"]
    {
        lab.call(program).expect_error(1, &["watchdog"]);
    }
    let launches = std::fs::read_to_string(lab.path("launches")).unwrap();
    assert!(!launches.contains("spin") && !launches.contains("monitor"), "{launches}");
    lab.run(MONITOR, "");
    lab.call("constant_cycles_kernel 1").expect(0);
}

#[test]
fn a_coarse_timer_is_reported_and_no_threshold_may_take_its_steps_for_gaps() {
    let mut lab = standin("coarse-timer");
    assert!(lab.call("jostle info").expect(0).stdout.contains("timer step 1.02 us"));
    let run = lab.run(MONITOR, "");
    assert_eq!(run.record().devices[0].timer_step_ns, Nanos(1024));
    assert_eq!(run.figure("0/tasks/m/threshold_ns"), 2048.0);
    assert!(run.figure("0/clock_error_ns") > 1024.0);
    lab.start(MONITOR, "--set m.threshold=1us").wait().expect_error(1, &["timer steps of 1.02 us"]);
}

#[test]
fn what_a_device_cannot_grant_fails_the_run_by_name() {
    let mut lab = standin("");
    let cases = [
        ("--set a.priority=-9", "no stream priority -9; the nearest is -5"),
        ("--set a.threads=[1,1,65]", "65 threads along z is more than the 64"),
        ("--set a.shared=1MiB", "1048576 bytes of shared memory"),
    ];
    for (option, cause) in cases {
        lab.start(ONE_JOB, option).wait().expect_error(1, &["task `a`", cause]);
    }
    let copy = "task = [{ name = 'c', kind = 'copy', size = '2GiB', jobs = 1 }]";
    lab.start(copy, "")
        .wait()
        .expect_error(1, &["task `c`", "no room for 2147483648 bytes of pinned memory"]);
}

#[test]
fn warm_up_and_calibration_leave_no_blocks_in_the_records() {
    let text = "task = [{ name = 'a', kind = 'spin', work = '100us', jobs = 3, blocks = '2x', record_blocks = true }]";
    let mut lab = standin("");
    let blocks = lab.run(text, "").rows::<BlockRow>(0, 0);
    assert!(
        blocks
            .iter()
            .map(|block| (block.job, block.block))
            .eq((0..3).flat_map(|job| (0..8).map(move |block| (job, block))))
    );
}
