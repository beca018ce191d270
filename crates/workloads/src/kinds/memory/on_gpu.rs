//! The host's side of `kernels/memory.cu`.

use anyhow::{Result, ensure};
use kernels::abi::{RUN_LENGTH, Walk};
use rand::RngExt;
use testbench::{Args, Buffer, Context, Location, Stream};

use super::traffic::{Layout, Memory, Op, Pattern, Place};
use crate::gpu::{BLOCK, GpuWork, Shape, StampedKernel, spot_checks};
use crate::setup::Setup;
use crate::timing::generator;

/// The memory that is read or copied is filled with this.
const FILL_BYTE: u8 = 0xA5;
/// The default geometry: the bytes that a thread accesses, and the fewest blocks for each SM.
const SHORT_BLOCKS: (u64, u64) = (256, 32);
/// A plain read or write gets through short blocks faster than they can be stamped.
const LONG_BLOCKS: (u64, u64) = (1024, 8);
const HOT_PLACES: u64 = 256;
const HOT_ALIGNMENT: u64 = 4096;

pub(super) fn build(
    memory: &Memory,
    setup: &mut Setup,
    context: &Context,
) -> Result<Box<dyn GpuWork>> {
    let &Memory { pattern, op, item, tile, ref shape, .. } = memory;
    let layout @ Layout { slots, slot_bytes, visits } =
        memory.layout(|| Ok(context.facts()?.l2_bytes))?;
    // The harm of a hotspot depends on which of the L2's slices it falls in, so each repeat moves it.
    let place = match pattern {
        Pattern::Hotspot => generator(setup.trial.seed).random_range(0..HOT_PLACES) * HOT_ALIGNMENT,
        _ => 0,
    };
    let shift = place + if memory.aligned { 0 } else { item };
    let location =
        if memory.location == Place::Pinned { Location::Pinned } else { Location::Device };
    let buffer = |_| Buffer::new(context, location, (slots * slot_bytes + shift) as usize);
    let mut buffers: Vec<_> =
        (0..if op == Op::Copy { 2 } else { 1 }).map(buffer).collect::<Result<_, _>>()?;
    let [from, to] = [0, buffers.len() - 1].map(|which| buffers[which].address() + shift);
    let walk = Walk {
        from,
        to,
        slots,
        slot_bytes,
        visits,
        tile: tile as u32,
        random: (pattern != Pattern::Sequential).into(),
    };
    match (pattern, op) {
        (Pattern::Chase, _) => link(context, walk, item)?,
        (_, Op::Read | Op::Copy) => buffers[0].fill(FILL_BYTE)?,
        _ => {}
    }
    setup.facts.numa_node = buffers[0].numa_node();
    setup.facts.bytes_per_job = (!memory.endless).then(|| memory.bytes_per_job(&layout));

    let entry =
        if pattern == Pattern::Chase { format!("chase_{item}") } else { format!("{op}_{item}") };
    // Enough work for each block to outweigh its stamps, unless that would leave SMs idle.
    let (thread_bytes, per_sm) = match (pattern, op) {
        (Pattern::Sequential, Op::Read | Op::Write) => LONG_BLOCKS,
        _ => SHORT_BLOCKS,
    };
    let blocks = |threads: u64, sms: u64| {
        let of_one_run = visits.div_ceil(threads / tile * RUN_LENGTH);
        of_one_run.div_ceil(thread_bytes / RUN_LENGTH / item).max(of_one_run.min(per_sm * sms))
    };
    let kernel =
        context.kernel(kernels::MEMORY, &if memory.l1 { format!("l1_{entry}") } else { entry })?;
    let geometry = shape.resolve(context, &kernel, BLOCK, blocks)?;
    let kernel = StampedKernel::new(setup, context, kernel, geometry, shape)?.with(walk);
    if memory.endless {
        context.admit_kernel(setup.trial.horizon)?;
        return Ok(Box::new(kernel.with_buffers(buffers)));
    }
    Ok(Box::new(kernel.with_checked_buffers(buffers, move |report, buffers| {
        ensure!(
            report.work == visits * tile,
            "the GPU made {} of {} accesses",
            report.work,
            visits * tile
        );
        // Only in these patterns is it known what each slot should now hold.
        for slot in spot_checks(visits.min(slots) as usize).map(|slot| slot as u64) {
            let last_item = shift + slot * slot_bytes + (tile - 1) * item;
            let found = u64::from(buffers[buffers.len() - 1].read::<u32>(last_item as usize)?);
            let right = match (pattern, op) {
                (Pattern::Chase, _) => found < slots && (found != slot || slots == 1),
                (Pattern::Sequential, Op::Write) => found == 1,
                (_, Op::Cas) => found == 0,
                (Pattern::Sequential, Op::Add) => {
                    found == (visits - slot).div_ceil(slots) % (1 << 32)
                }
                (Pattern::Sequential, Op::Copy) => {
                    found == u64::from(u32::from_ne_bytes([FILL_BYTE; 4]))
                }
                _ => true,
            };
            ensure!(right, "after a job, slot {slot} wrongly holds {found}");
        }
        Ok(())
    })))
}

fn link(context: &Context, walk: Walk, item: u64) -> Result<()> {
    let (kernel, stream) = (context.kernel(kernels::MEMORY, "link")?, Stream::null(context)?);
    let args = Args::default().with(walk).with(item).with(walk.slots.next_power_of_two() - 1);
    stream.launch(&kernel, &Shape::default().covering(context, &kernel, walk.slots)?, &args)?;
    Ok(stream.synchronize()?)
}
