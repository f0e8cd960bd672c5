//! A process that a test started, which never outlives that test.

use std::fs;
use std::process::{Child, Command, Stdio};

use tempfile::NamedTempFile;

use super::wait_for;

pub struct Process {
    pub child: Child,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Ended {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        Self { child: command.stderr(stderr.reopen().unwrap()).spawn().unwrap(), stderr }
    }

    /// Runs `command` to its end, with no terminal and no input.
    #[track_caller]
    pub fn run(mut command: Command) -> Ended {
        let stdout = NamedTempFile::new().unwrap();
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap());
        let ended = Self::start(command).wait();
        Ended { stdout: fs::read_to_string(stdout).unwrap(), ..ended }
    }

    #[track_caller]
    pub fn wait(&mut self) -> Ended {
        let status = wait_for("sint to end", || self.child.try_wait().unwrap());
        Ended { code: status.code(), stdout: String::new(), stderr: self.stderr() }
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub fn kill(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- stderr of process {}:\n{}", self.child.id(), self.stderr());
        }
    }
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        assert!(self.code.is_some_and(|code| code != 0 && code != 101), "{self:#?}");
        self
    }

    /// All that it wrote, to either stream.
    pub fn said(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}
