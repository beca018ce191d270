//! See [`jostle::commands`].

fn main() -> std::process::ExitCode {
    jostle::commands::main()
}
