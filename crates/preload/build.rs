//! Builds `library/` as a shared object, for this crate to embed. Cargo cannot depend on one.

use std::env::var_os;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=library");
    let out = PathBuf::from(var_os("OUT_DIR").expect("Cargo sets it"));
    std::fs::write(out.join("probe.ptx"), [kernels::CLOCK.ptx.as_bytes(), b"\0"].concat())
        .expect("the build folder is writable");

    let mut rustc = Command::new(var_os("RUSTC").expect("Cargo sets it"));
    rustc.args(["library/lib.rs", "--edition=2024", "--crate-type=cdylib", "--crate-name=preload"]);
    rustc.args(["-Copt-level=s", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.arg("--target").arg(var_os("TARGET").expect("Cargo sets it"));
    rustc.args(std::env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = rustc.arg("-o").arg(out.join("preload.so")).status().expect("rustc starts");
    assert!(status.success(), "the preloaded library did not build");
}
