//! What the host sees of each built-in kernel. Nothing ever preempts them.

use std::ffi::c_void;
use std::sync::atomic::Ordering::SeqCst;

use ::kernels::abi::{
    Entry, FIRST_INTERVAL, Job, LAST_INTERVAL, REPORT_SLOTS, Report, Ring, SPIN_STEPS, State,
};

use crate::contexts::SmIds;
use crate::machine::{timer, timer_step};
use crate::work::{FAULT, Work, nap, spend};
use crate::{arg, fault};

/// The blocks of one launch, which go to its context's SMs in turn.
pub(crate) struct Grid {
    pub(crate) blocks: u64,
    pub(crate) sm_ids: SmIds,
}

impl Grid {
    fn sm_of(&self, block: u64) -> u32 {
        self.sm_ids[block as usize % self.sm_ids.len()]
    }
}

pub(crate) unsafe fn read<T>(address: u64) -> T {
    unsafe { (address as *const T).read_volatile() }
}

pub(crate) unsafe fn write<T>(base: u64, index: u64, value: T) {
    unsafe { (base as *mut T).add(index as usize).write_volatile(value) }
}

/// Copies the arguments now, as a launch does.
pub(crate) unsafe fn bind(name: &str, grid: Grid, args: *const *const c_void) -> Work {
    unsafe {
        match name {
            "timer_steps" => {
                let (steps, count) = (arg!(args[0]: u64), arg!(args[1]: u32));
                Box::new(move || {
                    (0..count).for_each(|index| write(steps, index.into(), timer_step() as u32))
                })
            }
            "exchange" => {
                let (pings, answers, rounds, stride) = (
                    arg!(args[0]: u64),
                    arg!(args[1]: u64),
                    arg!(args[2]: u64),
                    arg!(args[3]: u64),
                );
                Box::new(move || {
                    for slot in (0..rounds).map(|round| round * stride) {
                        while read::<u64>(pings + 8 * slot) == 0 {
                            std::thread::yield_now();
                        }
                        write(answers, slot, timer());
                    }
                })
            }
            "longest_gap" => {
                let longest = arg!(args[0]: u64);
                Box::new(move || {
                    write(longest, 0, if fault("tenant") { 2_400_000u64 } else { timer_step() })
                })
            }
            "mark_sm" => {
                let (marks, count) = (arg!(args[0]: u64), arg!(args[1]: u32));
                Box::new(move || {
                    let used = (0..grid.blocks).map(|block| grid.sm_of(block));
                    used.filter(|&sm| sm < count).for_each(|sm| write(marks, sm.into(), 1u32))
                })
            }
            "signal" => {
                let (flag, value) = (arg!(args[0]: u64), arg!(args[1]: u64));
                Box::new(move || write(flag, 0, value))
            }
            // It has no result to give, so it says that its rehearsal was cut short.
            "matmul" | "copy_16" => {
                let job = arg!(args[0]: Job);
                Box::new(move || {
                    run(
                        job,
                        &grid,
                        if job.limit < 1_000_000_000 { u64::MAX } else { 100_000 },
                        |_| (0, 0),
                    )
                })
            }
            "gate" => {
                let until = arg!(args[0]: u64);
                Box::new(move || {
                    while timer() < until {
                        nap();
                    }
                })
            }
            "monitor" => {
                let job = arg!(args[0]: Job);
                Box::new(move || run(job, &grid, u64::MAX, |_| (0, 0)))
            }
            "spin" => {
                let (job, iterations, span, step) = (
                    arg!(args[0]: Job),
                    arg!(args[1]: u64),
                    arg!(args[2]: u64),
                    (arg!(args[4]: u32), arg!(args[5]: u32)),
                );
                let iterations = if fault("wraps") { iterations as u32 as u64 } else { iterations };
                // The first million take a nanosecond each, and the rest almost nothing.
                let length = iterations.min(1_000_000).max(iterations >> 16).min(span);
                Box::new(move || {
                    run(job, &grid, length, |stopped| {
                        let done = if stopped || iterations == u64::MAX { 0 } else { iterations };
                        (done, chain(step, done * SPIN_STEPS).into())
                    })
                })
            }
            _ => panic!("the stand-in has no kernel {name}"),
        }
    }
}

/// `steps` steps from 0: the increment, times a geometric series.
fn chain((multiplier, increment): (u32, u32), steps: u64) -> u32 {
    fn series(ratio: u32, terms: u64) -> u32 {
        match terms {
            0 => 0,
            _ if terms % 2 == 1 => series(ratio, terms - 1).wrapping_mul(ratio).wrapping_add(1),
            _ => series(ratio.wrapping_mul(ratio), terms / 2).wrapping_mul(ratio.wrapping_add(1)),
        }
    }
    series(multiplier, steps).wrapping_mul(increment)
}

/// One launch that lasts `length`. `result` gives its work and value, given whether it was stopped.
unsafe fn run(job: Job, grid: &Grid, length: u64, result: impl FnOnce(bool) -> (u64, u64)) {
    const REHEARSAL: u64 = 1_000_000;
    const CHECKPOINTS_FROM: u64 = 1 << 27;
    let put = |ring: Ring, entry: Entry| {
        if ring.entries != 0 {
            unsafe { write(ring.entries, entry.sequence & ring.mask, entry) }
        }
    };
    let (start, state) = (timer(), unsafe { read::<State>(job.state) });
    if fault("kernel-faults") && job.limit > REHEARSAL && state.launches == 3 {
        return FAULT.store(700, SeqCst);
    }
    let deaf = fault("kernel-hangs") && job.limit > REHEARSAL;
    let mut stopped = false;
    while deaf || (!stopped && timer() - start < length) {
        nap();
        if job.intervals.entries != 0 && timer() - start > CHECKPOINTS_FROM {
            let open = Entry::new(state.intervals, start, timer(), FIRST_INTERVAL);
            unsafe { write(job.intervals.entries, job.intervals.mask + 1, open) }
        }
        stopped = unsafe { read::<u32>(job.stop) } != 0 || timer() - start > job.limit;
    }

    let (end, (work, value)) = (timer().min(start.saturating_add(length)), result(stopped));
    spend(if stopped { 0 } else { length });
    put(job.intervals, Entry::new(state.intervals, start, end, FIRST_INTERVAL | LAST_INTERVAL));
    (0..grid.blocks).for_each(|block| {
        put(
            job.blocks,
            Entry::new(state.launches * grid.blocks + block, start, end, grid.sm_of(block)),
        )
    });
    unsafe {
        write(
            job.reports,
            state.launches % REPORT_SLOTS as u64,
            Report { start, cycles: 1, work, value, end, stopped: stopped.into() },
        );
        write(
            job.state,
            0,
            State { launches: state.launches + 1, intervals: state.intervals + 1, ..state },
        );
    }
}
