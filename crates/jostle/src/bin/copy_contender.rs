//! See [`instruments::copy_contender`].

fn main() -> std::process::ExitCode {
    instruments::copy_contender::main()
}
