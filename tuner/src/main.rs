//! The `tune` command.

fn main() -> std::process::ExitCode {
    tuner::main()
}
