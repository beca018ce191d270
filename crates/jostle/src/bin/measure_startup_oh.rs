//! See [`jostle::small::measure_startup_oh`].

fn main() -> std::process::ExitCode {
    jostle::small::measure_startup_oh::main()
}
