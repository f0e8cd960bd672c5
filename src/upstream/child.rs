//! A server that sint starts, and talks to over its standard streams.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdout};
use tokio::time::timeout;

use super::group::Group;
use super::{Environment, Failure, Life, Outbox, confine};
use crate::config::{Config, LogFormat, Server, files};
use crate::mcp::{Lines, Packet};
use crate::secret::Masker;
use crate::text::{visible, visible_lines};

/// How long a server has to end, after its input closes and again after TERM.
const GRACE: Duration = Duration::from_millis(1000);
const TAIL_BYTES: usize = 600;
const STDERR_LINE: usize = 64 * 1024;

pub(super) struct Output {
    stdout: Option<ChildStdout>,
    lines: Lines,
    life: Life,
}

pub(super) fn spawn(
    config: &Config,
    name: &str,
    server: &Server,
    echo: bool,
    life: Life,
) -> Result<(Outbox, Output), Failure> {
    let typed = server.command.as_deref().unwrap_or_default();
    let environment = Environment::of(config, name, server);
    let not_started = |why: String| Failure(format!("`{}` did not start: {why}", visible(typed)));
    if let Some(cwd) = environment.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
        return Err(not_started(format!("its working folder {} is gone; set its `cwd` in the config", cwd.display())));
    }
    let program = environment.find(typed).ok_or_else(|| not_started("no such program is in its PATH".into()))?;
    for folder in &environment.folders {
        files::make_private_folder(folder).map_err(|error| not_started(format!("{}: {error}", folder.display())))?;
    }
    let mut command = confine::command(config, name, server, &environment, &program)?;
    command.args(&server.args).env_clear().envs(&environment.variables);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if let Some(cwd) = &environment.cwd {
        command.current_dir(cwd);
    }
    let mut group = Group::spawn(command).map_err(|error| not_started(error.to_string()))?;
    let (stdin, stdout, stderr) = group.streams().ok_or_else(|| not_started("it has no standard streams".into()))?;

    let mut unset = String::new();
    if !environment.missing.is_empty() {
        unset = format!(". Not set in sint's environment, and so not passed on: {}", environment.missing.join(", "));
        tracing::warn!("`{name}` is starting{unset}");
    }
    let (outbox, drain) = Outbox::new();
    let writer = tokio::spawn(drain.write_lines(stdin));
    let tail = Arc::<Mutex<String>>::default();
    let logger = tokio::spawn(follow_stderr(
        stderr,
        server.masker(config),
        echo.then(|| (name.to_owned(), config.settings.log.format)),
        tail.clone(),
    ));
    let (input, owner) = (outbox.clone(), life.clone());
    tokio::spawn(async move {
        let status = supervise(&mut group, &input, &owner).await;
        writer.abort();
        let _ = timeout(Duration::from_millis(200), logger).await;
        let tail = Some(tail.lock().trim().to_owned()).filter(|tail| !tail.is_empty());
        let said = tail.map_or_else(String::new, |tail| format!("; its stderr ended with: {}", visible(&tail)));
        owner.end(Failure(format!("the server ended ({status}){said}{unset}")));
    });
    Ok((outbox, Output { stdout: Some(stdout), lines: Lines::new(config.settings.limits.message()), life }))
}

/// Close, then TERM, then KILL.
async fn supervise(group: &mut Group, input: &Outbox, life: &Life) -> String {
    tokio::select! {
        _ = group.wait() => {}
        () = async { tokio::select! { () = life.closing.cancelled() => {}, () = input.closed() => {} } } => {
            input.finish();
            if timeout(GRACE, group.wait()).await.is_err() {
                group.terminate();
                let _ = timeout(GRACE, group.wait()).await;
            }
        }
    }
    group.kill().await;
    group.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string())
}

/// Passes the server's log on with its secrets masked, and keeps the end of it for error messages.
async fn follow_stderr(
    mut stderr: ChildStderr,
    masker: Masker,
    echo: Option<(String, LogFormat)>,
    tail: Arc<Mutex<String>>,
) {
    let (mut pending, mut ours, mut open) = (Vec::new(), tokio::io::stderr(), true);
    while open {
        pending.reserve(4096);
        open = stderr.read_buf(&mut pending).await.is_ok_and(|count| count > 0);
        // Whole lines only, so that no secret is split between two maskings.
        let whole = memchr::memrchr(b'\n', &pending).map_or(0, |at| at + 1);
        let ready = if open && pending.len() - whole < STDERR_LINE { whole } else { pending.len() };
        let text = String::from_utf8_lossy(pending.drain(..ready).as_slice()).replace("\r\n", "\n");
        let text = masker.text(&text);
        {
            let mut tail = tail.lock();
            tail.push_str(&text);
            let excess = tail.ceil_char_boundary(tail.len().saturating_sub(TAIL_BYTES));
            tail.drain(..excess);
        }
        match &echo {
            Some((server, LogFormat::Json)) => {
                text.lines().for_each(|line| tracing::info!(server, "{}", visible(line)))
            }
            Some(_) => drop((ours.write_all(visible_lines(&text).as_bytes()).await, ours.flush().await)),
            None => {}
        }
    }
}

impl Output {
    /// `None` once the server has ended and all that it wrote has been read.
    pub(super) async fn next(&mut self) -> Option<Packet> {
        loop {
            if let Some(packet) = self.lines.pop() {
                return Some(packet);
            }
            let stdout = self.stdout.as_mut()?;
            // A process that left the group could hold the pipe open for ever.
            let count = tokio::select! {
                biased;
                read = stdout.read_buf(self.lines.space()) => read.unwrap_or(0),
                () = self.life.over.cancelled() => 0,
            };
            if count == 0 {
                self.stdout = None;
                self.lines.end();
            }
        }
    }
}
