//! See [`jostle::small::copy_contender`].

fn main() -> std::process::ExitCode {
    jostle::small::copy_contender::main()
}
