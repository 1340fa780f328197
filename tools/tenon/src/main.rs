//! The `tenon` command, with the built-in plugins.

fn main() -> std::process::ExitCode {
    tenon::main(tenon::BUILT_IN)
}
