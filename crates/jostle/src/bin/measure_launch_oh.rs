//! See [`instruments::measure_launch_oh`].

fn main() -> std::process::ExitCode {
    instruments::measure_launch_oh::main()
}
