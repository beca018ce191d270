//! Work that is captured once and launched as a whole.

use std::ptr;
use std::sync::atomic::Ordering;

use crate::sys::{self, CUstreamCaptureMode, Handle};
use crate::{Context, Error, Result, Stream, safe};

/// Captured work. It faults if it is launched after a buffer that it uses has been freed.
pub struct Graph {
    raw: Handle<sys::CUgraphExec>,
    _context: Context,
}

impl Graph {
    /// Captures what `enqueue` puts on `stream`, without running it, and uploads it to the device.
    pub fn capture<E: From<Error>>(
        stream: &Stream,
        enqueue: impl FnOnce() -> Result<(), E>,
    ) -> Result<Self, E> {
        let (mut template, mut raw, mode) = (
            ptr::null_mut(),
            ptr::null_mut(),
            CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
        );
        // SAFETY: each pointer is to a live handle, and the capture is ended whatever happens in it.
        unsafe {
            safe!(sys::cuStreamBeginCapture_v2(stream.raw.0, mode))?;
            stream.capturing.store(true, Ordering::Relaxed);
            let (enqueued, ended) =
                (enqueue(), safe!(sys::cuStreamEndCapture(stream.raw.0, &mut template)));
            stream.capturing.store(false, Ordering::Relaxed);
            enqueued?;
            ended?;
            let made = safe!(sys::cuGraphInstantiateWithFlags(&mut raw, template, 0));
            sys::cuGraphDestroy(template);
            let graph =
                made.map(|()| Self { raw: Handle(raw), _context: stream.context.clone() })?;
            safe!(sys::cuGraphUpload(raw, stream.raw.0))?;
            stream.synchronize()?;
            Ok(graph)
        }
    }

    #[inline]
    pub fn launch(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { safe!(sys::cuGraphLaunch(self.raw.0, stream.raw.0)) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the graph is ours. If it is running, the driver frees it afterwards.
        unsafe { sys::cuGraphExecDestroy(self.raw.0) };
    }
}
