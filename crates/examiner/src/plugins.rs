//! The stock plugins, each as a kind of task.

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::keys::{Keys, bytes, nanos, seconds, words};
use crate::scenario::{Benchmark, Sides, read};

/// A kernel that records its blocks. A count of 0 stands for one that the plugin does not use.
pub(crate) fn kernel(kind: &str, blocks: Option<&Sides>, threads: Option<&Sides>) -> Keys {
    let given = |sides: Option<&Sides>| sides.filter(|sides| sides.count() > 0).cloned();
    Keys::of_kind(kind)
        .maybe("blocks", given(blocks))
        .maybe("threads", given(threads))
        .with("record_blocks", true)
}

pub(crate) fn copy(size: String, direction: &str) -> Keys {
    Keys::of_kind("copy").with("size", size).with("direction", direction)
}

pub(crate) fn delay(time: f64) -> Option<Keys> {
    seconds(time).map(|time| Keys::of_kind("delay").with("time", time))
}

pub(crate) fn sequence(steps: impl IntoIterator<Item = Keys>) -> Keys {
    Keys::of_kind("sequence").with("steps", Vec::from_iter(steps))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SharedSpin {
    duration: f64,
    shared_memory_size: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Matrices {
    matrix_width: u16,
    #[serde(default)]
    skip_copy: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OneOfSeveral {
    kernel_label: Option<String>,
    duration: f64,
    block_count: Sides,
    thread_count: Sides,
    #[serde(default)]
    delay: f64,
    #[serde(default)]
    shared_memory_size: u32,
    #[serde(default)]
    copy_in_count: u32,
    #[serde(default)]
    copy_out_count: u32,
}

impl OneOfSeveral {
    /// Its delay counts from the end of what came before it.
    fn steps(self) -> impl Iterator<Item = Keys> {
        let spin = kernel("spin", Some(&self.block_count), Some(&self.thread_count))
            .with("time", nanos(self.duration))
            .maybe("shared", words(self.shared_memory_size))
            .maybe("label", self.kernel_label);
        let steps = [
            delay(self.delay).map(|_| Keys::of_kind("sync")),
            delay(self.delay),
            words(self.copy_in_count).map(|size| copy(size, "to")),
            Some(spin),
            words(self.copy_out_count).map(|size| copy(size, "from")),
        ];
        steps.into_iter().flatten()
    }
}

pub(crate) fn is_on_cpu(plugin: &str) -> bool {
    plugin.starts_with("cpu_")
}

/// The `kind` that does the work of `plugin`, with its keys.
pub(crate) fn work(plugin: &str, benchmark: &Benchmark) -> Result<Keys> {
    let Benchmark { additional_info: info, data_size, .. } = benchmark;
    let (blocks, threads) = (benchmark.block_count.as_ref(), benchmark.thread_count.as_ref());
    let number = |default: f64| {
        read::<Option<f64>>(info).map(|given| given.unwrap_or(default)).context("additional_info")
    };
    let spin = kernel("spin", blocks, threads);
    let pattern = if plugin.contains("random") { "chase" } else { "sequential" };
    let walk = |keys: Keys, accesses: f64| {
        let keys = keys.with("pattern", pattern).with("size", bytes(*data_size));
        keys.with("item", 8).with("accesses", accesses as i64)
    };
    Ok(match plugin {
        "timer_spin" => spin.with("time", nanos(number(1e7)?)),
        "timer_spin_default_stream" => {
            spin.with("time", nanos(number(1e7)?)).with("stream", "null")
        }
        "counter_spin" => spin.with("iterations", number(1e6)? as i64),
        "sharedmem_timer_spin" => {
            let SharedSpin { duration, shared_memory_size } =
                read(info).context("additional_info")?;
            spin.with("time", nanos(duration)).maybe("shared", words(shared_memory_size))
        }
        "multikernel" => {
            let kernels: Vec<OneOfSeveral> = read(info).context("additional_info")?;
            sequence(kernels.into_iter().flat_map(OneOfSeveral::steps))
        }
        "stream_action" => crate::actions::work(benchmark).context("additional_info")?,
        "mandelbrot" => kernel("mandelbrot", None, threads)
            .with("width", data_size.isqrt() as i64)
            .with("iterations", number(1e3)? as i64),
        "matrix_multiply" => {
            let Matrices { matrix_width, skip_copy } = read(info).context("additional_info")?;
            let product = kernel("matmul", None, threads).with("width", u32::from(matrix_width));
            let copy = |direction| copy(bytes(4 * u64::from(matrix_width).pow(2)), direction);
            if skip_copy {
                product
            } else {
                sequence([copy("to"), copy("to"), product, copy("from")])
            }
        }
        "random_walk" | "inorder_walk" => {
            let walkers = [blocks, threads].map(|sides| sides.map_or(1, Sides::count) as f64);
            walk(kernel("memory", blocks, threads), number(1e3)? * walkers[0] * walkers[1])
                .with("tile", 1)
        }
        "cpu_random_walk" | "cpu_inorder_walk" => walk(Keys::of_kind("memory"), 1e6),
        _ => bail!(
            "{} is not one of the examiner's own plugins, and Jostle loads none. Run its kernel as \
             a task of kind `kernel`, or a whole program as one of kind `command`",
            benchmark.filename
        ),
    })
}
