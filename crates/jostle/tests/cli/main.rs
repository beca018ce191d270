//! Tests that drive the real binaries, and need no GPU.

mod binaries;
mod claims;
mod clocks;
mod commands;
mod comparisons;
mod cpu_runs;
mod drivers;
mod emphasis;
mod faults;
mod figures;
mod harness;
mod made;
mod partitions;
mod preload;
mod programs;
mod properties;
mod readiness;
mod recordings;
mod reports;
mod scenarios;
mod scripts;
mod service_reports;
mod services;
mod shared;
mod sharing;
mod soundness;
#[path = "../support/mod.rs"]
mod support;
mod sweeps;
mod traces;
mod tuner;
mod verdicts;
mod worst;

use std::os::unix::fs::symlink;

use support::Lab;

const CUDA: &str = "libcuda.so";
const NVML: &str = "libnvidia-ml.so.1";

/// A lab in which the stand-in is found first, under each of these names.
fn lab_with(libraries: &[&str]) -> Lab {
    let lab = Lab::new();
    let standin = std::env::current_exe().unwrap().with_file_name("libjostle_standin.so");
    assert!(standin.exists(), "{} was not built", standin.display());
    std::fs::create_dir(lab.path("lib")).unwrap();
    libraries.iter().for_each(|name| symlink(&standin, lab.path("lib").join(name)).unwrap());
    let folder = lab.path("lib");
    lab.env("LD_LIBRARY_PATH", folder.to_str().unwrap()).env("CUDA_VISIBLE_DEVICES", "0,1")
}

/// Both stand-ins, with a fault or with `""`.
fn standin(fault: &str) -> Lab {
    lab_with(&[CUDA, NVML]).env("STANDIN_FAULT", fault)
}

/// No GPU, whether or not this machine has a driver.
fn no_gpu() -> Lab {
    Lab::new().env("CUDA_VISIBLE_DEVICES", "")
}
