//! See [`jostle::small::copy_monitor`].

fn main() -> std::process::ExitCode {
    jostle::small::copy_monitor::main()
}
