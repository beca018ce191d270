//! See [`instruments::measure_startup_oh`].

fn main() -> std::process::ExitCode {
    instruments::measure_startup_oh::main()
}
