//! See [`instruments::preemption_logger`].

fn main() -> std::process::ExitCode {
    instruments::preemption_logger::main()
}
