//! Misuse of the library's safe functions, which must fail cleanly.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use testbench::{Args, Buffer, Context, CopyBatch, Device, Geometry, Location, Pinned, Stream};

use crate::standin;

/// The stand-in is found only by a process that starts with it on its path, so this starts itself again.
#[test]
fn misuse_is_refused() {
    const IN_CHILD: &str = "JOSTLE_TEST_IN_CHILD";
    if std::env::var_os(IN_CHILD).is_some() {
        let context = Context::new(Device::all().unwrap()[0]).unwrap();
        wrong_arguments_are_refused(&context);
        return memory_is_read_only_within_bounds(&context);
    }
    let lab = standin("");
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "soundness::misuse_is_refused"])
        .env_clear()
        .env("LD_LIBRARY_PATH", lab.path("lib"))
        .env(IN_CHILD, "1")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&child.stdout);
    assert!(child.status.success() && said.contains("1 passed"), "{said}");
}

fn wrong_arguments_are_refused(context: &Context) {
    let kernel = context.kernel(kernels::PLAIN, "wait_for").unwrap();
    let stream = Stream::new(context, 0).unwrap();
    let launch = |args: Args| stream.launch(&kernel, &Geometry::ONE_THREAD, &args);
    launch(Args::default().with(1u64)).unwrap();
    for args in [Args::default(), Args::default().with(1u32), Args::default().with(1u64).with(1u64)]
    {
        assert!(launch(args).unwrap_err().to_string().contains("takes arguments of [8] bytes"));
    }
}

fn memory_is_read_only_within_bounds(context: &Context) {
    let out_of_bounds = |misuse: &dyn Fn()| {
        let panic = catch_unwind(AssertUnwindSafe(misuse)).unwrap_err();
        assert!(panic.downcast_ref::<&str>().unwrap().contains("out of bounds"));
    };
    let buffer = Buffer::unfilled(context, Location::Pageable, 16).unwrap();
    assert_eq!(buffer.read::<u64>(8).unwrap(), 0);
    for offset in [9, usize::MAX - 3] {
        out_of_bounds(&|| drop(buffer.read::<u64>(offset)));
        out_of_bounds(&|| drop(CopyBatch::new(&buffer, &buffer, 8, &[offset])));
    }
    let wraps_to_eight_bytes = usize::MAX / 8 + 2;
    assert!(Pinned::<u64>::new(context, wraps_to_eight_bytes).is_err());
}
