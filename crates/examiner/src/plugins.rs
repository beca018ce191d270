//! The stock plugins, each as a kind of task.

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::scenario::{Benchmark, Dimensions, read};
use crate::steps::{copy, delay, kernel, sequence};
use crate::table::{TableBuilder, bytes, nanos, words};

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

/// One kernel of the plugin `multikernel`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MultikernelEntry {
    kernel_label: Option<String>,
    duration: f64,
    block_count: Dimensions,
    thread_count: Dimensions,
    #[serde(default)]
    delay: f64,
    #[serde(default)]
    shared_memory_size: u32,
    #[serde(default)]
    copy_in_count: u32,
    #[serde(default)]
    copy_out_count: u32,
}

impl MultikernelEntry {
    /// The kernel and its copies. Its delay counts from the end of the kernel before it.
    fn steps(self) -> impl Iterator<Item = TableBuilder> {
        let spin = kernel("spin", Some(&self.block_count), Some(&self.thread_count))
            .with("time", nanos(self.duration))
            .with_optional("shared", words(self.shared_memory_size))
            .with_optional("label", self.kernel_label);
        let steps = [
            delay(self.delay).map(|_| TableBuilder::of_kind("sync")),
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
pub(crate) fn work(plugin: &str, benchmark: &Benchmark) -> Result<TableBuilder> {
    let Benchmark { additional_info: info, data_size, .. } = benchmark;
    let (blocks, threads) = (benchmark.block_count.as_ref(), benchmark.thread_count.as_ref());
    let number = |default: f64| {
        read::<Option<f64>>(info).map(|given| given.unwrap_or(default)).context("additional_info")
    };
    let spin = kernel("spin", blocks, threads);
    let pattern = if plugin.contains("random") { "chase" } else { "sequential" };
    let walk = |keys: TableBuilder, accesses: f64| {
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
            spin.with("time", nanos(duration)).with_optional("shared", words(shared_memory_size))
        }
        "multikernel" => {
            let kernels: Vec<MultikernelEntry> = read(info).context("additional_info")?;
            sequence(kernels.into_iter().flat_map(MultikernelEntry::steps))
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
            let walkers =
                [blocks, threads].map(|dimensions| dimensions.map_or(1, Dimensions::count) as f64);
            walk(kernel("memory", blocks, threads), number(1e3)? * walkers[0] * walkers[1])
                .with("tile", 1)
        }
        "cpu_random_walk" | "cpu_inorder_walk" => walk(TableBuilder::of_kind("memory"), 1e6),
        _ => bail!(
            "{} is not one of the examiner's own plugins, and Jostle loads none. Run its kernel as \
             a task of kind `kernel`, or a whole program as one of kind `command`",
            benchmark.filename
        ),
    })
}
