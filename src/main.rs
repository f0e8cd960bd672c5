use std::process::ExitCode;

/// What Linux and macOS give the main thread, and what the limits on nesting assume. Windows gives it 1 MiB.
const STACK: usize = 8 * 1024 * 1024;

fn main() -> ExitCode {
    let run = || sint::cli::main(std::env::args_os());
    if cfg!(windows)
        && let Ok(thread) = std::thread::Builder::new().stack_size(STACK).spawn(run)
    {
        return thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }
    run()
}
