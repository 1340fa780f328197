//! `tenon-run`: the subcommands of `tenon` that need no compiler.

fn main() -> std::process::ExitCode {
    tenon_run::Tool::new().main(std::env::args_os())
}
