//! `sint scan`, under the name that scripts already use. It runs the `sint` that is installed beside it.

use std::env;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let sint = env::current_exe()
        .and_then(dunce::canonicalize)
        .map(|own| own.with_file_name(format!("sint{}", env::consts::EXE_SUFFIX)));
    match sint.and_then(|sint| Command::new(sint).arg("scan").args(env::args_os().skip(1)).status()) {
        Ok(status) => status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1).into(),
        Err(error) => {
            eprintln!("error: cannot run the `sint` beside `sint-scan`: {error}; install the two in one folder");
            ExitCode::FAILURE
        }
    }
}
