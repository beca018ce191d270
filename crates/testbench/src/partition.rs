//! Dividing a GPU's SMs among green contexts.
//!
//! The GPU is split once into the smallest groups that the driver allows, and each partition is
//! some of those groups. Partitions from separate splits could overlap.

mod allotment;

use std::ops::Range;
use std::ptr;

use model::Nanos;

use crate::context::Origin;
use crate::sys::{self, CUdevResource, Handle};
use crate::time::now;
use crate::{Args, Context, Device, Error, Geometry, Pinned, Result, Stream, driver, safe};
pub use allotment::Size;
use allotment::{allot, running_totals};

pub struct Partition {
    pub context: Context,
    /// The SMs on which a probe's blocks ran.
    pub sm_ids: Vec<u32>,
}

fn sms_in(resource: &CUdevResource) -> u32 {
    // SAFETY: every resource here is of SMs.
    unsafe { resource.__bindgen_anon_1.sm.smCount }
}

/// The smallest groups, and last of all whatever SMs fit in none.
fn groups(device: Device) -> Result<Vec<CUdevResource>> {
    let split = || -> Result<Vec<CUdevResource>> {
        driver::require("cuGreenCtxStreamCreate", "`green`", driver::Version(12, 5))?;
        // SAFETY: all zeroes is a valid resource, and the array holds `count` of them.
        unsafe {
            let [mut all, mut left_over]: [CUdevResource; 2] = std::mem::zeroed();
            safe!(sys::cuDeviceGetDevResource(
                device.raw,
                &mut all,
                sys::CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM
            ))?;
            let mut count = 0;
            safe!(sys::cuDevSmResourceSplitByCount(
                ptr::null_mut(),
                &mut count,
                &all,
                ptr::null_mut(),
                0,
                1
            ))?;
            let mut groups = vec![left_over; count as usize];
            safe!(sys::cuDevSmResourceSplitByCount(
                groups.as_mut_ptr(),
                &mut count,
                &all,
                &mut left_over,
                0,
                1
            ))?;
            groups.truncate(count as usize);
            groups.extend(Some(left_over).filter(|rest| sms_in(rest) > 0));
            Ok(groups)
        }
    };
    split().map_err(|error| Error::NoSuchSharing(error.to_string()))
}

/// The SMs in each group. It needs no context.
pub fn group_sizes(device: Device) -> Result<Vec<u32>> {
    Ok(groups(device)?.iter().map(sms_in).collect())
}

/// The sizes that a partition can have.
pub fn legal_sizes(device: Device) -> Result<Vec<u32>> {
    Ok(running_totals(&group_sizes(device)?))
}

/// The SMs that [`split`] gives each request, counted in the order of the groups.
pub fn sm_ranges(group_sizes: &[u32], requests: &[Option<Size>]) -> Result<Vec<Range<u32>>> {
    let sms_before = |group: usize| group_sizes[..group].iter().sum();
    let in_sms = |own: Range<usize>| sms_before(own.start)..sms_before(own.end);
    Ok(allot(group_sizes, requests)?.into_iter().map(in_sms).collect())
}

/// A green context for each request, checked by running blocks in it.
pub fn split(
    whole: &Context,
    requests: &[Option<impl Into<Size> + Copy>],
) -> Result<Vec<Partition>> {
    let requests: Vec<_> = requests.iter().map(|request| request.map(Into::into)).collect();
    let mut groups = groups(whole.device())?;
    let allotted = allot(&groups.iter().map(sms_in).collect::<Vec<_>>(), &requests)?;
    let mut partitions: Vec<Partition> = Vec::new();
    // Under MPS, each context numbers its SMs afresh.
    let has_physical_ids = whole.device().mps_enabled() != Some(true);
    for range in &allotted {
        let context = green_context(whole, &mut groups[range.clone()])?;
        let (sms, sm_ids) = (context.sms()?, probe_sm_ids(&context)?);
        let mut others = partitions.iter().zip(&allotted).filter(|(_, theirs)| *theirs != range);
        let overlaps = has_physical_ids
            && others.any(|(other, _)| other.sm_ids.iter().any(|id| sm_ids.contains(id)));
        if overlaps || sm_ids.len() != sms as usize {
            let whose = if overlaps { ", some of them another partition's" } else { "" };
            return Err(Error::Unavailable(format!(
                "a partition did not take effect: it was granted {sms} SMs, and its blocks ran on {}{whose}",
                sm_ids.len()
            )));
        }
        partitions.push(Partition { context, sm_ids });
    }
    Ok(partitions)
}

fn green_context(whole: &Context, groups: &mut [CUdevResource]) -> Result<Context> {
    let (mut description, mut green, mut raw) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    let (device, required) =
        (whole.device(), sys::CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM as u32);
    // SAFETY: each pointer is to a live handle, and the array's length is the one given.
    unsafe {
        safe!(sys::cuDevResourceGenerateDesc(
            &mut description,
            groups.as_mut_ptr(),
            groups.len() as u32
        ))?;
        safe!(sys::cuGreenCtxCreate(&mut green, description, device.raw, required))?;
        safe!(sys::cuCtxFromGreenCtx(&mut raw, green))?;
    }
    let sms = groups.iter().map(sms_in).sum();
    Context::adopt(raw, device, Origin::Green { raw: Handle(green), whole: whole.clone(), sms })
}

/// The SMs on which the blocks of a probe kernel run.
fn probe_sm_ids(context: &Context) -> Result<Vec<u32>> {
    const MOST_SMS: u32 = 1024;
    let marks = Pinned::<u32>::new(context, MOST_SMS as usize)?;
    // Enough large blocks to fill the whole GPU twice, if the partition did not hold them in.
    let geometry =
        Geometry { blocks: [4 * context.facts()?.sms, 1, 1], threads: [1024, 1, 1], shared: 0 };
    let (kernel, stream) = (context.kernel(kernels::CLOCK, "mark_sm")?, Stream::new(context, 0)?);
    let marked = || (0..MOST_SMS).filter(|&sm| marks.read(sm as usize) != 0);
    // Under MPS, a program that is warming up in the partition can keep the blocks off some of its SMs.
    let deadline = now() + Nanos::millis(500);
    loop {
        stream.launch(&kernel, &geometry, &Args::default().with(marks.address()).with(MOST_SMS))?;
        stream.synchronize()?;
        if marked().count() >= context.sms()? as usize || now() > deadline {
            return Ok(marked().collect());
        }
    }
}
