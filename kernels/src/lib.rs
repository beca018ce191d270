//! Jostle's GPU kernels as PTX, and the layout of their arguments.
//!
//! `make kernels` regenerates the PTX from the CUDA C++ beside this crate.

pub mod abi;

/// One family of kernels, which the driver loads as one module.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    pub name: &'static str,
    pub ptx: &'static str,
}

macro_rules! family {
    ($name:literal) => {
        Family { name: $name, ptx: include_str!(concat!("../ptx/", $name, ".ptx")) }
    };
}

/// `watch_pages`.
pub const ARRIVALS: Family = family!("arrivals");
/// `UNIT_ILP`, for each unit but the tensor cores.
pub const COMPUTE: Family = family!("compute");
/// `hold`, `empty` and `digest`.
pub const HARNESS: Family = family!("harness");
/// `wait_for` and `move_ITEM`.
pub const PLAIN: Family = family!("plain");
/// `mandelbrot`.
pub const MANDELBROT: Family = family!("mandelbrot");
/// `matmul`.
pub const MATMUL: Family = family!("matmul");
/// `OP_ITEM`, `chase_ITEM`, the reads again with `l1_` in front, and `link`.
pub const MEMORY: Family = family!("memory");
/// `tensor_ILP`.
pub const TENSOR: Family = family!("tensor");
/// `timer_steps`, `exchange`, `gate`, `longest_gap`, `mark_sm` and `signal`.
pub const CLOCK: Family = family!("clock");
/// `monitor`.
pub const MONITOR: Family = family!("monitor");
/// `coarse_monitor` and `stalling_monitor`, which test the monitor's loop.
pub const PROBES: Family = family!("probes");
/// `spin`.
pub const SPIN: Family = family!("spin");
