fn main() -> std::process::ExitCode {
    sint::cli::main(std::env::args_os())
}
