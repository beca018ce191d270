//! See [`instruments::copy_monitor`].

fn main() -> std::process::ExitCode {
    instruments::copy_monitor::main()
}
