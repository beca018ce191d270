//! Contexts, and the SMs that each one's kernels run on.

use std::cell::RefCell;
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
    /// The last is the current one.
    static STACK: RefCell<Vec<&'static Context>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn all_sms() -> SmIds {
    (0..profile().sms).collect()
}

fn current() -> Option<&'static Context> {
    STACK.with_borrow(|stack| stack.last().copied())
}

fn push(context: &'static Context) -> u32 {
    STACK.with_borrow_mut(|stack| stack.push(context));
    0
}

/// The SMs of the calling thread's context.
pub(crate) fn current_sms() -> SmIds {
    current().map_or_else(all_sms, |context| context.sm_ids.clone())
}

export! {
    fn cuDevicePrimaryCtxRetain(out: *mut &'static Context, _device: i32) { give(out, Context::on(all_sms())) }
    fn cuDevicePrimaryCtxRelease_v2(_device: i32) { 0 }
    fn cuCtxCreate_v2(out: *mut &'static Context, _flags: u32, _device: i32) { give(out, Context::on(all_sms())) + push(*out) }
    fn cuCtxDestroy_v2(_context: &Context) { 0 }
    fn cuCtxSetCurrent(context: Option<&'static Context>) { STACK.with_borrow_mut(Vec::pop); context.map_or(0, push) }
    fn cuCtxGetCurrent(out: *mut Option<&'static Context>) { give(out, current()) }
    fn cuCtxPushCurrent_v2(context: &'static Context) { push(context) }
    fn cuCtxPopCurrent_v2(out: *mut Option<&'static Context>) { give(out, STACK.with_borrow_mut(Vec::pop)) }
    fn cuCtxGetDevice(out: *mut i32) { give(out, 0) }
    fn cuDevicePrimaryCtxSetFlags_v2(_device: i32, _flags: u32) { 0 }
    fn cuCtxGetStreamPriorityRange(lowest: *mut i32, highest: *mut i32) { give(lowest, 0) + give(highest, -5) }
}
