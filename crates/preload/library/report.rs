//! Telling the worker that started the program what became of each process.

use std::fs::File;
use std::io::Write;
use std::ptr::{null, null_mut};

use crate::driver::{Address, Handle, require};
use crate::interface::REPORT_VARIABLE;

const PROBE_PTX: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe.ptx"));
const MOST_SMS: u32 = 1024;

/// A process that cannot report is one that the worker cannot vouch for, and the worker says so.
fn open() -> Option<File> {
    File::options().append(true).open(std::env::var_os(REPORT_VARIABLE)?).ok()
}

fn append(mut file: &File, probed_sms: Option<usize>) {
    let range = crate::range().map_or("-".into(), |range| range.to_string());
    let probed = probed_sms.map(|count| format!(" {count}")).unwrap_or_default();
    // In one write, so that the lines of two processes do not mix.
    let _ = file.write_all(format!("{} {range}{probed}\n", std::process::id()).as_bytes());
}

/// Reports that the process has reached `cuInit`, and waits until it may go on.
pub(crate) fn initialising() {
    let Some(file) = open() else { return };
    append(&file, None);
    while file.lock_shared().is_err_and(|error| error.kind() == std::io::ErrorKind::Interrupted) {}
}

/// Reports on how many SMs blocks run in `context`, on a GPU of `whole_sms`.
pub(crate) fn confined(context: Handle, whole_sms: u32) {
    open().inspect(|file| append(file, Some(probe(context, whole_sms))));
}

fn probe(context: Handle, whole_sms: u32) -> usize {
    let (mut module, mut kernel, mut popped): (Handle, Handle, Handle) = (0, 0, 0);
    let (mut marks, mut count, none) = (null_mut::<u32>(), MOST_SMS, null::<Address>());
    // SAFETY: the types are the driver's and the kernel's. The marks are read once it has ended.
    unsafe {
        require!(cuCtxPushCurrent_v2(context));
        require!(cuModuleLoadDataEx(&raw mut module, PROBE_PTX.as_ptr(), 0u32, none, none));
        require!(cuModuleGetFunction(&raw mut kernel, module, c"mark_sm".as_ptr()));
        require!(cuMemHostAlloc(&raw mut marks, size_of::<u32>() * MOST_SMS as usize, 0u32));
        marks.write_bytes(0, MOST_SMS as usize);
        let args: [Address; 2] = [(&raw mut marks).cast(), (&raw mut count).cast()];
        // Enough large blocks to fill the whole GPU twice, on the stream that a program uses by default.
        let (blocks, threads, stream, args) = (4 * whole_sms, 1024u32, 0usize, args.as_ptr());
        require!(cuLaunchKernel(
            kernel, blocks, 1u32, 1u32, threads, 1u32, 1u32, 0u32, stream, args, none
        ));
        require!(cuStreamSynchronize(stream));
        let marked = |&sm: &u32| marks.add(sm as usize).read_volatile() != 0;
        let probed_sms = (0..MOST_SMS).filter(marked).count();
        require!(cuMemFreeHost(marks));
        require!(cuModuleUnload(module));
        require!(cuCtxPopCurrent_v2(&raw mut popped));
        probed_sms
    }
}
