//! Tests that need an NVIDIA GPU to themselves, and fail without one. `make bundle` packs them.

mod binaries;
mod confinement;
mod experiments;
mod faults;
mod harness;
mod rules;
mod sharing;
#[path = "../support/mod.rs"]
mod support;
mod workloads;
