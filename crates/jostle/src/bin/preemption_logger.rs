//! See [`jostle::small::preemption_logger`].

fn main() -> std::process::ExitCode {
    jostle::small::preemption_logger::main()
}
