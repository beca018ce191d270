//! Contexts, and the SMs that each one's kernels run on.

use std::cell::Cell;
use std::sync::Arc;

use crate::profile::profile;
use crate::{export, give};

pub(crate) type SmIds = Arc<[u32]>;

/// Never freed, so that a stale handle is harmless.
pub struct Context {
    pub(crate) sm_ids: SmIds,
}

impl Context {
    pub(crate) fn on(sm_ids: SmIds) -> &'static Self {
        Box::leak(Box::new(Self { sm_ids }))
    }
}

thread_local! {
    static CURRENT: Cell<Option<&'static Context>> = const { Cell::new(None) };
}

pub(crate) fn all_sms() -> SmIds {
    (0..profile().sms).collect()
}

/// The SMs of the calling thread's context.
pub(crate) fn current_sms() -> SmIds {
    CURRENT.get().map_or_else(all_sms, |context| context.sm_ids.clone())
}

export! {
    fn cuDevicePrimaryCtxRetain(out: *mut &'static Context, _device: i32) { give(out, Context::on(all_sms())) }
    fn cuDevicePrimaryCtxRelease_v2(_device: i32) { 0 }
    fn cuCtxCreate_v2(out: *mut &'static Context, _flags: u32, device: i32) { cuDevicePrimaryCtxRetain(out, device) }
    fn cuCtxDestroy_v2(_context: &Context) { 0 }
    fn cuCtxSetCurrent(context: Option<&'static Context>) { CURRENT.set(context); 0 }
    fn cuCtxGetStreamPriorityRange(lowest: *mut i32, highest: *mut i32) { give(lowest, 0) + give(highest, -5) }
}
