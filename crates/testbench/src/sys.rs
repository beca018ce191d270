//! The driver's entry points, with statuses as integers.
//!
//! cudarc's own functions return a Rust enum. A newer driver can return a status that the enum
//! lacks, and that is undefined behaviour. So only cudarc's types and its loader are used.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the signatures are the driver's")]

use std::ffi::{c_char, c_void};

pub(crate) use cudarc::driver::sys::{
    CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT,
    CU_LAUNCH_PARAM_END_AS_INT, CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CUcontext,
    CUdevResource, CUdevResourceDesc, CUdevResourceType, CUdevice, CUdevice_attribute, CUdeviceptr,
    CUevent, CUevent_flags, CUfunction, CUfunction_attribute, CUgraph, CUgraphExec, CUgreenCtx,
    CUgreenCtxCreate_flags, CUjit_option, CUmemLocation, CUmemLocationType, CUmemcpyAttributes,
    CUmemcpySrcAccessOrder, CUmodule, CUresult, CUstream, CUstream_flags, CUstreamCaptureMode,
    CUuuid, culib, is_culib_present,
};

/// A driver object's handle.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Handle<T>(pub(crate) T);

// SAFETY: the driver's objects may be used from any thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above; the driver does its own locking.
unsafe impl<T> Sync for Handle<T> {}

/// What a driver call returns.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Status(pub(crate) u32);

impl Status {
    #[inline]
    pub(crate) fn is(self, known: CUresult) -> bool {
        self.0 == known as u32
    }
}

/// Defines a function that calls the symbol of its name in `$library`, which it looks up on first
/// use. It panics if the library lacks the symbol.
macro_rules! entry_point {
    ($library:expr, $visibility:vis fn $name:ident($($arg:ident: $type:ty),*) -> $status:ty) => {
        #[inline]
        #[allow(non_snake_case, reason = "it has the symbol's name")]
        $visibility unsafe fn $name($($arg: $type),*) -> $status {
            static ADDRESS: std::sync::OnceLock<unsafe extern "C" fn($($type),*) -> $status> =
                std::sync::OnceLock::new();
            // SAFETY: the symbol has this signature, its library is never unloaded, and the caller
            // keeps the call's own contract.
            unsafe {
                let look_up = || {
                    *$library.get(stringify!($name).as_bytes()).expect(concat!("no symbol ", stringify!($name)))
                };
                ADDRESS.get_or_init(look_up)($($arg),*)
            }
        }
    };
}
pub(crate) use entry_point;

/// Defines the driver's entry points. The compiler checks each one's parameters against cudarc's.
macro_rules! driver_calls {
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?);)*) => {$(
        const _: unsafe fn($($type),*) -> CUresult = cudarc::driver::sys::$name;
        entry_point!(culib(), pub(crate) fn $name($($arg: $type),*) -> Status);
    )*};
}

// These two also take a status, so their parameters differ from cudarc's.
entry_point!(culib(), pub(crate) fn cuGetErrorName(status: Status, text: *mut *const c_char) -> Status);
entry_point!(culib(), pub(crate) fn cuGetErrorString(status: Status, text: *mut *const c_char) -> Status);

driver_calls! {
    fn cuCtxCreate_v2(context: *mut CUcontext, flags: u32, device: CUdevice);
    fn cuCtxDestroy_v2(context: CUcontext);
    fn cuCtxEnablePeerAccess(peer: CUcontext, flags: u32);
    fn cuCtxFromGreenCtx(context: *mut CUcontext, green: CUgreenCtx);
    fn cuCtxGetStreamPriorityRange(lowest: *mut i32, highest: *mut i32);
    fn cuCtxSetCurrent(context: CUcontext);
    fn cuCtxSynchronize();
    fn cuDevResourceGenerateDesc(
        description: *mut CUdevResourceDesc, resources: *mut CUdevResource, count: u32,
    );
    fn cuDevSmResourceSplitByCount(
        result: *mut CUdevResource, count: *mut u32, input: *const CUdevResource,
        remaining: *mut CUdevResource, flags: u32, least: u32,
    );
    fn cuDeviceCanAccessPeer(possible: *mut i32, device: CUdevice, peer: CUdevice);
    fn cuDeviceGet(device: *mut CUdevice, ordinal: i32);
    fn cuDeviceGetAttribute(value: *mut i32, attribute: CUdevice_attribute, device: CUdevice);
    fn cuDeviceGetCount(count: *mut i32);
    fn cuDeviceGetDevResource(device: CUdevice, resource: *mut CUdevResource, kind: CUdevResourceType);
    fn cuDeviceGetName(name: *mut c_char, len: i32, device: CUdevice);
    fn cuDeviceGetUuid(uuid: *mut CUuuid, device: CUdevice);
    fn cuDeviceGetUuid_v2(uuid: *mut CUuuid, device: CUdevice);
    fn cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    fn cuDriverGetVersion(version: *mut i32);
    fn cuEventCreate(event: *mut CUevent, flags: u32);
    fn cuEventDestroy_v2(event: CUevent);
    fn cuEventElapsedTime(millis: *mut f32, start: CUevent, end: CUevent);
    fn cuEventQuery(event: CUevent);
    fn cuEventRecord(event: CUevent, stream: CUstream);
    fn cuEventSynchronize(event: CUevent);
    fn cuFuncGetAttribute(value: *mut i32, attribute: CUfunction_attribute, function: CUfunction);
    fn cuFuncGetName(name: *mut *const c_char, function: CUfunction);
    fn cuFuncGetParamInfo(function: CUfunction, index: usize, offset: *mut usize, size: *mut usize);
    fn cuFuncSetAttribute(function: CUfunction, attribute: CUfunction_attribute, value: i32);
    fn cuGraphDestroy(graph: CUgraph);
    fn cuGraphExecDestroy(executable: CUgraphExec);
    fn cuGraphInstantiateWithFlags(executable: *mut CUgraphExec, graph: CUgraph, flags: u64);
    fn cuGraphLaunch(executable: CUgraphExec, stream: CUstream);
    fn cuGraphUpload(executable: CUgraphExec, stream: CUstream);
    fn cuGreenCtxCreate(green: *mut CUgreenCtx, description: CUdevResourceDesc, device: CUdevice, flags: u32);
    fn cuGreenCtxDestroy(green: CUgreenCtx);
    fn cuGreenCtxStreamCreate(stream: *mut CUstream, green: CUgreenCtx, flags: u32, priority: i32);
    fn cuInit(flags: u32);
    fn cuLaunchKernel(
        function: CUfunction, bx: u32, by: u32, bz: u32, tx: u32, ty: u32, tz: u32, shared: u32,
        stream: CUstream, args: *mut *mut c_void, extra: *mut *mut c_void,
    );
    fn cuMemAlloc_v2(address: *mut CUdeviceptr, size: usize);
    fn cuMemFreeHost(memory: *mut c_void);
    fn cuMemFree_v2(address: CUdeviceptr);
    fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    fn cuMemHostAlloc(memory: *mut *mut c_void, size: usize, flags: u32);
    fn cuMemcpy(to: CUdeviceptr, from: CUdeviceptr, size: usize);
    fn cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, size: usize, stream: CUstream);
    fn cuMemcpyBatchAsync(
        to: *mut CUdeviceptr, from: *mut CUdeviceptr, sizes: *mut usize, count: usize,
        attributes: *mut CUmemcpyAttributes, starts: *mut usize, attribute_count: usize, failed: *mut usize,
        stream: CUstream,
    );
    fn cuMemsetD8Async(to: CUdeviceptr, byte: u8, size: usize, stream: CUstream);
    fn cuMemsetD8_v2(to: CUdeviceptr, byte: u8, size: usize);
    fn cuModuleEnumerateFunctions(functions: *mut CUfunction, count: u32, module: CUmodule);
    fn cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    fn cuModuleGetFunctionCount(count: *mut u32, module: CUmodule);
    fn cuModuleLoadDataEx(
        module: *mut CUmodule, image: *const c_void, count: u32, options: *mut CUjit_option,
        values: *mut *mut c_void,
    );
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: *mut i32, function: CUfunction, threads: i32, shared: usize,
    );
    fn cuStreamBeginCapture_v2(stream: CUstream, mode: CUstreamCaptureMode);
    fn cuStreamCreate(stream: *mut CUstream, flags: u32);
    fn cuStreamCreateWithPriority(stream: *mut CUstream, flags: u32, priority: i32);
    fn cuStreamDestroy_v2(stream: CUstream);
    fn cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph);
    fn cuStreamGetPriority(stream: CUstream, priority: *mut i32);
    fn cuStreamSynchronize(stream: CUstream);
}
