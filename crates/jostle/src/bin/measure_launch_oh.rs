//! See [`jostle::small::measure_launch_oh`].

fn main() -> std::process::ExitCode {
    jostle::small::measure_launch_oh::main()
}
