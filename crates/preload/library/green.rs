//! The green contexts that stand in for the program's own.

use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard};

use crate::driver::{Device, Handle, SUCCESS, Status, call, require};
use crate::interface::SmRange;
use crate::{fail, range, report};

const RESOURCE_TYPE_SM: u32 = 1;
const GREEN_CTX_DEFAULT_STREAM: u32 = 1;

/// `CUdevResource`, of which only the count of SMs is read.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
struct Resource {
    _private: [u32; 24],
    sm_count: u32,
    _reserved: [u32; 11],
}

struct Green {
    raw: Handle,
    /// The same, as a `CUcontext`.
    context: Handle,
    device: Device,
    /// The primary context that it replaces, or `None` if the program created it.
    primary: Option<Handle>,
}

fn greens() -> MutexGuard<'static, Vec<Green>> {
    static GREENS: Mutex<Vec<Green>> = Mutex::new(Vec::new());
    GREENS.lock().expect("a panic aborts")
}

/// The device's smallest groups of SMs, and last those in no group. Every process of a run splits in
/// this one way, which is what keeps their ranges apart.
fn groups(device: Device) -> Vec<Resource> {
    let (mut all, mut rest, mut count) = (Resource::default(), Resource::default(), 0u32);
    let nowhere = null_mut::<Resource>();
    // SAFETY: the types are the driver's, and the array holds `count` resources.
    let mut groups = unsafe {
        require!(cuDeviceGetDevResource(device, &raw mut all, RESOURCE_TYPE_SM));
        let all = &raw const all;
        require!(cuDevSmResourceSplitByCount(nowhere, &raw mut count, all, nowhere, 0u32, 1u32));
        let mut groups = vec![rest; count as usize];
        let (first, rest) = (groups.as_mut_ptr(), &raw mut rest);
        require!(cuDevSmResourceSplitByCount(first, &raw mut count, all, rest, 0u32, 1u32));
        groups
    };
    groups.truncate(count as usize);
    groups.extend((rest.sm_count > 0).then_some(rest));
    groups
}

fn create(device: Device, range: SmRange, primary: Option<Handle>) -> Green {
    let mut groups = groups(device);
    let sms_before = |group: usize| groups[..group].iter().map(|own| own.sm_count).sum::<u32>();
    let bounds: Vec<u32> = (0..=groups.len()).map(sms_before).collect();
    let [Ok(first), Ok(end)] = [range.first, range.end].map(|sm| bounds.binary_search(&sm)) else {
        fail(format_args!("this GPU has no SMs {range}: each end must be one of {bounds:?}"))
    };
    let (own, mut description, mut raw, mut context) = (&mut groups[first..end], 0usize, 0, 0);
    // SAFETY: the types are the driver's, and the array's length is the one given.
    unsafe {
        let (first, count) = (own.as_mut_ptr(), own.len() as u32);
        require!(cuDevResourceGenerateDesc(&raw mut description, first, count));
        require!(cuGreenCtxCreate(&raw mut raw, description, device, GREEN_CTX_DEFAULT_STREAM));
        require!(cuCtxFromGreenCtx(&raw mut context, raw));
    }
    report::confined(context, bounds[groups.len()]);
    Green { raw, context, device, primary }
}

/// The context to bind where the program binds `context`.
pub(crate) fn instead_of(context: Handle) -> Result<Handle, Status> {
    let Some(range) = range().filter(|_| context != 0) else { return Ok(context) };
    let stands_for = |green: &&Green| green.context == context || green.primary == Some(context);
    if let Some(green) = greens().iter().find(stands_for) {
        return Ok(green.context);
    }
    let (mut device, mut popped): (Device, Handle) = (0, 0);
    // SAFETY: the types are the driver's, which checks the handle.
    unsafe {
        match call!(cuCtxPushCurrent_v2(context)) {
            SUCCESS => require!(cuCtxGetDevice(&raw mut device)),
            status => return Err(status),
        }
        require!(cuCtxPopCurrent_v2(&raw mut popped));
    }
    // Not under the lock: the driver takes the loader's, whose holder may be binding a context.
    let new = create(device, range, Some(context));
    let mut greens = greens();
    let Some(first) = greens.iter().find(stands_for).map(|green| green.context) else {
        return Ok(greens.push_mut(new).context);
    };
    drop(greens);
    // SAFETY: another thread made one first, so nothing has used this one.
    unsafe { call!(cuGreenCtxDestroy(new.raw)) };
    Ok(first)
}

/// Creates a context and pushes it, as `cuCtxCreate` does.
pub(crate) fn create_and_push(device: Device, range: SmRange) -> Handle {
    let new = create(device, range, None);
    let context = greens().push_mut(new).context;
    // SAFETY: the context was just made.
    unsafe { require!(cuCtxPushCurrent_v2(context)) };
    context
}

/// Destroys the green contexts that match, and says whether there were any.
fn destroy(matches: impl Fn(&Green) -> bool) -> bool {
    let doomed: Vec<Green> = greens().extract_if(.., |green| matches(green)).collect();
    for green in &doomed {
        let mut current: Handle = 0;
        // SAFETY: the types are the driver's. While the process exits, these calls fail harmlessly.
        unsafe {
            if call!(cuCtxGetCurrent(&raw mut current)) == SUCCESS && current == green.context {
                call!(cuCtxPopCurrent_v2(&raw mut current));
            }
            call!(cuGreenCtxDestroy(green.raw));
        }
    }
    !doomed.is_empty()
}

/// Destroys `context` if it came from [`create_and_push`], and says whether it did.
pub(crate) fn destroy_created(context: Handle) -> bool {
    destroy(|green| green.context == context && green.primary.is_none())
}

/// Before a device's primary context is reset.
pub(crate) fn destroy_for_primary(device: Device) {
    destroy(|green| green.device == device && green.primary.is_some());
}
