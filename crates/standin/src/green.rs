//! Splitting a GPU's SMs, and making green contexts of the parts.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::contexts::{Context, SmIds, all_sms};
use crate::machine::visible;
use crate::profile::profile;
use crate::streams::Stream;
use crate::{INVALID_VALUE, export, fault, give};

const INVALID_DEVICE: u32 = 101;
const INVALID_RESOURCE_TYPE: u32 = 914;
const INVALID_RESOURCE_CONFIGURATION: u32 = 915;

const RESOURCE_TYPE_SM: u32 = 1;
const GREEN_CTX_DEFAULT_STREAM: u32 = 1;
const STREAM_NON_BLOCKING: u32 = 1;

/// `CUdevResource`. The fields between `kind` and `sm_count` are the driver's own.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Resource {
    kind: u32,
    /// The number of the split that made it, or 0 if it is a whole device's or context's.
    split: u32,
    /// Its place in `SM_SETS`.
    set: u32,
    _private: [u32; 21],
    sm_count: u32,
    _reserved: [u32; 11],
}

static SM_SETS: Mutex<Vec<SmIds>> = Mutex::new(Vec::new());
static NEXT_SPLIT: AtomicU32 = AtomicU32::new(1);

impl Resource {
    /// With no SMs, it has the invalid type.
    fn new(sm_ids: &[u32], split: u32) -> Self {
        if sm_ids.is_empty() {
            return Self::default();
        }
        let mut sets = SM_SETS.lock().unwrap();
        sets.push(sm_ids.into());
        let (set, sm_count) = (sets.len() as u32 - 1, sm_ids.len() as u32);
        Self { kind: RESOURCE_TYPE_SM, split, set, sm_count, ..Self::default() }
    }

    fn sm_ids(&self) -> SmIds {
        SM_SETS.lock().unwrap()[self.set as usize].clone()
    }
}

unsafe fn give_resource(out: *mut Resource, kind: u32, sm_ids: &[u32]) -> u32 {
    match kind {
        RESOURCE_TYPE_SM => unsafe { give(out, Resource::new(sm_ids, 0)) },
        _ => INVALID_RESOURCE_TYPE,
    }
}

fn exists(device: i32) -> bool {
    (0..visible().len() as i32).contains(&device)
}

export! {
    fn cuDeviceGetDevResource(device: i32, out: *mut Resource, kind: u32) {
        if exists(device) { give_resource(out, kind, &all_sms()) } else { INVALID_DEVICE }
    }
    fn cuCtxGetDevResource(context: &Context, out: *mut Resource, kind: u32) { give_resource(out, kind, &context.sm_ids) }
    fn cuGreenCtxGetDevResource(green: &Context, out: *mut Resource, kind: u32) { cuCtxGetDevResource(green, out, kind) }

    fn cuDevSmResourceSplitByCount(
        groups: *mut Resource, count: &mut u32, input: *const Resource, remainder: *mut Resource, _flags: u32, least: u32,
    ) {
        let input = input.read();
        if input.kind != RESOURCE_TYPE_SM {
            return INVALID_RESOURCE_TYPE;
        }
        // A split's output can be split again only by way of a green context.
        if input.split != 0 || least > input.sm_count {
            return INVALID_RESOURCE_CONFIGURATION;
        }
        let (sm_ids, size) = (input.sm_ids(), profile().group_size(least) as usize);
        let groupable = sm_ids.iter().filter(|&&id| id < profile().sms - profile().ungrouped_sms).count();
        let possible = (groupable / size) as u32;
        // With nowhere to put the groups, it only counts them.
        if groups.is_null() {
            return give(count, possible);
        }
        *count = possible.min(*count);
        let (grouped, rest) = sm_ids.split_at(*count as usize * size);
        let split = NEXT_SPLIT.fetch_add(1, Relaxed);
        for (place, group) in grouped.chunks(size).enumerate() {
            groups.add(place).write(Resource::new(group, split));
        }
        if remainder.is_null() { 0 } else { give(remainder, Resource::new(rest, split)) }
    }
    fn cuDevResourceGenerateDesc(out: *mut &'static SmIds, resources: *const Resource, count: u32) {
        if count == 0 {
            return INVALID_VALUE;
        }
        let resources = std::slice::from_raw_parts(resources, count as usize);
        if resources.iter().any(|resource| resource.kind != RESOURCE_TYPE_SM) {
            return INVALID_RESOURCE_TYPE;
        }
        // Several resources must all come from one split.
        if resources[1..].iter().any(|other| other.split == 0 || other.split != resources[0].split) {
            return INVALID_RESOURCE_CONFIGURATION;
        }
        let mut sm_ids: Vec<_> = resources.iter().flat_map(|resource| resource.sm_ids().to_vec()).collect();
        sm_ids.sort();
        give(out, Box::leak(Box::new(sm_ids.into())))
    }

    fn cuGreenCtxCreate(out: *mut &'static Context, description: &SmIds, device: i32, flags: u32) {
        if !exists(device) {
            return INVALID_DEVICE;
        }
        if flags != GREEN_CTX_DEFAULT_STREAM {
            return INVALID_VALUE;
        }
        let sm_ids = if fault("partitions-overlap") { (0..description.len() as u32).collect() } else { description.clone() };
        give(out, Context::on(sm_ids))
    }
    fn cuGreenCtxDestroy(_green: &Context) { 0 }
    fn cuCtxFromGreenCtx(out: *mut &'static Context, green: &'static Context) { give(out, green) }
    fn cuGreenCtxStreamCreate(out: *mut *mut Stream, green: &Context, flags: u32, priority: i32) {
        if flags == STREAM_NON_BLOCKING { give(out, Stream::create(priority, green.sm_ids.clone())) } else { INVALID_VALUE }
    }
}
