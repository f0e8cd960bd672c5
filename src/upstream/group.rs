//! A server's whole process tree, which never outlives its relay, even one that is killed outright.

pub use platform::*;

#[cfg(unix)]
mod platform {
    use std::io;
    use std::process::{ExitStatus, Stdio};
    use std::time::Duration;

    use rustix::process::{Pid, Signal, kill_current_process_group, kill_process_group};
    use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
    use tokio::signal::unix::{SignalKind, signal};

    /// The argument with which sint's own program becomes a keeper.
    pub const KEEPER: &str = "keep-process-group";

    /// A process group led by a keeper: a copy of this program that holds a pipe from the relay, and kills the
    /// group when that closes. As leader it also keeps the group's id from being reused.
    pub struct Group {
        keeper: Child,
        server: Child,
    }

    impl Group {
        pub fn spawn(mut command: Command) -> io::Result<Self> {
            // This path still works after an upgrade has replaced the file.
            let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
            let mut keeper = Command::new(program);
            keeper.arg0("sint").arg(KEEPER).env_clear().process_group(0);
            let keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            let leader = keeper.id().and_then(|id| i32::try_from(id).ok()).ok_or(io::ErrorKind::NotFound)?;
            Ok(Self { server: command.process_group(leader).spawn()?, keeper })
        }

        pub fn streams(&mut self) -> Option<(ChildStdin, ChildStdout, ChildStderr)> {
            Some((self.server.stdin.take()?, self.server.stdout.take()?, self.server.stderr.take()?))
        }

        pub async fn wait(&mut self) -> io::Result<ExitStatus> {
            self.server.wait().await
        }

        pub fn terminate(&mut self) {
            self.signal(Signal::TERM);
        }

        pub async fn kill(&mut self) {
            self.signal(Signal::KILL);
            // The server may have left the group.
            let _ = (self.server.start_kill(), self.keeper.wait().await);
        }

        fn signal(&self, signal: Signal) {
            let leader = self.keeper.id().and_then(|id| Pid::from_raw(i32::try_from(id).ok()?));
            let _ = leader.map(|leader| kill_process_group(leader, signal));
        }
    }

    /// The keeper's whole life.
    pub fn keep() -> io::Result<()> {
        const GRACE: Duration = Duration::from_millis(300);
        // Run by hand, it would kill its shell's group.
        if rustix::process::getpgrp() != rustix::process::getpid() {
            return Err(io::Error::other("a keeper is started by sint only"));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let _survives_term = runtime.block_on(async { signal(SignalKind::terminate()) })?;
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        for signal in [Signal::TERM, Signal::KILL] {
            std::thread::sleep(GRACE);
            kill_current_process_group(signal)?;
        }
        Ok(())
    }
}

#[cfg(windows)]
mod platform {
    use std::io;
    use std::process::ExitStatus;

    use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
    use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

    const CREATE_NO_WINDOW: u32 = 0x0800_0000;

    /// A Job Object, which Windows ends when the relay's handle to it closes.
    pub struct Group(Box<dyn ChildWrapper>);

    impl Group {
        pub fn spawn(command: Command) -> io::Result<Self> {
            // Under a desktop client each server would open a console. In a terminal it would get the relay's Ctrl-C.
            CommandWrap::from(command)
                .wrap(CreationFlags(CREATE_NO_WINDOW))
                .wrap(KillOnDrop)
                .wrap(JobObject)
                .spawn()
                .map(Self)
        }

        pub fn streams(&mut self) -> Option<(ChildStdin, ChildStdout, ChildStderr)> {
            Some((self.0.stdin().take()?, self.0.stdout().take()?, self.0.stderr().take()?))
        }

        pub async fn wait(&mut self) -> io::Result<ExitStatus> {
            self.0.inner_mut().wait().await
        }

        /// Windows has no gentler way.
        pub fn terminate(&mut self) {
            let _ = self.0.start_kill();
        }

        pub async fn kill(&mut self) {
            self.terminate();
            let _ = self.0.wait().await;
        }
    }
}
