//! Which geometries give the right output.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use testbench::{Buffer, Geometry, Location};

use super::Tunable;
use crate::digest::Digest;
use crate::measure::Meter;
use crate::work::launch_once;

/// A hash of each buffer, and the kernel's count of accesses if it keeps one.
pub(super) type Output = Vec<u64>;

/// Runs work from the same initial buffers each time, and hashes what it leaves in them.
pub(super) struct OutputChecker {
    digest: Digest,
    originals: Vec<Buffer>,
    /// The output of a launch that does nothing.
    pub(super) untouched: Output,
}

impl OutputChecker {
    pub(super) fn new(meter: &Meter, work: &dyn Tunable) -> Result<Self> {
        let (context, digest) = (&meter.gpu_timer.context, Digest::new(&meter.gpu_timer.context)?);
        let keep = |buffer: &Buffer| -> Result<Buffer> {
            ensure!(
                buffer.location() != Location::Pageable,
                "a kernel cannot reach pageable memory"
            );
            let original = Buffer::unfilled(context, Location::Device, buffer.size())?;
            meter.stream.copy(&original, buffer)?;
            Ok(original)
        };
        let originals: Vec<_> = work.buffers().into_iter().map(keep).try_collect()?;
        let untouched =
            originals.iter().map(|buffer| digest.of(buffer, &meter.stream)).try_collect()?;
        Ok(Self { digest, originals, untouched })
    }

    /// Runs `work` on its buffers as they first were.
    pub(super) fn output(&self, meter: &mut Meter, work: &mut dyn Tunable) -> Result<Output> {
        meter.with_timeout(1, |_, stream| {
            work.rewind()?;
            work.buffers()
                .iter()
                .zip(&self.originals)
                .try_for_each(|(buffer, original)| stream.copy(buffer, original))?;
            launch_once(work, stream, |issue| issue())?;
            stream.synchronize()?;
            let hashes = work.buffers().into_iter().map(|buffer| self.digest.of(buffer, stream));
            hashes.chain(work.account()?.accesses.map(Ok)).collect()
        })
    }
}

/// The first of the geometries whose output is taken to be right.
///
/// A kernel with a thread for each element gives an output of its own for each count of threads that
/// is too small. So the right one is that which the most geometries give, with more than one count.
pub(super) fn majority_output(
    outputs: &[(Geometry, &Output)],
    untouched: &Output,
) -> Result<Geometry> {
    let changed = outputs.iter().filter(|(_, output)| *output != untouched);
    let groups = changed.map(|&(geometry, output)| (output, geometry)).into_group_map();
    ensure!(
        !groups.is_empty(),
        "the launch leaves its buffers as they were, so no geometry can be checked: give its inputs \
         `fill=random` or `fill=random_f32`, or pass --skip-check"
    );
    let threads = |geometry: &Geometry| geometry.block_count() * geometry.threads_per_block();
    let credible =
        groups.values().filter(|group| groups.len() == 1 || !group.iter().map(threads).all_equal());
    match credible.max_set_by_key(|group| group.len())[..] {
        [group] => Ok(group[0]),
        _ => bail!(
            "the geometries give {} different outputs, and none stands out as the right one: \
             give `blocks=` and `threads=` that you know to be right, or pass --skip-check",
            groups.len()
        ),
    }
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;

    use super::*;

    fn reference(output: impl Fn(u64, u64) -> u64) -> Result<(u32, u32)> {
        let all = iproduct!([8, 4, 2, 1], [256, 128, 1024]).map(|(blocks, threads)| {
            (Geometry::new(blocks, threads), vec![output(blocks.into(), threads.into())])
        });
        let all = all.collect_vec();
        let found = majority_output(
            &all.iter().map(|(geometry, output)| (*geometry, output)).collect_vec(),
            &vec![0],
        )?;
        Ok((found.blocks[0], found.threads[0]))
    }

    #[test]
    fn the_right_output_is_found_or_else_asked_for() {
        assert_eq!(reference(|_, _| 7).unwrap(), (8, 256));
        assert_eq!(reference(|blocks, threads| (blocks * threads).min(4096)).unwrap(), (8, 1024));
        assert_eq!(reference(|_, threads| if threads == 256 { 1 } else { 2 }).unwrap(), (8, 128));
        assert_eq!(reference(|_, threads| u64::from(threads == 128)).unwrap(), (8, 128));
        let refused = |output: fn(u64, u64) -> u64| reference(output).unwrap_err().to_string();
        assert!(refused(|blocks, threads| blocks * threads).contains("none stands out"));
        assert!(refused(|_, threads| threads).contains("3 different outputs"));
        assert!(refused(|_, _| 0).contains("fill=random"));
    }
}
