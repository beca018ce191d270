//! See [`instruments::constant_cycles_kernel`].

fn main() -> std::process::ExitCode {
    instruments::constant_cycles_kernel::main()
}
