//! See [`jostle::small::constant_cycles_kernel`].

fn main() -> std::process::ExitCode {
    jostle::small::constant_cycles_kernel::main()
}
