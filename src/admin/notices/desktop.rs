//! Shows a notice through the system's own program. Other people's text is never part of a script, nor an option.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::notice::{Notice, escape_markup};
use crate::text::brief;

/// The time between notifications. It doubles for as long as a flood lasts.
const GAP: Duration = Duration::from_secs(2);
const LONGEST_GAP: Duration = Duration::from_secs(60);
/// A program that has not failed by now is taken to have shown its notice.
const SETTLE: Duration = Duration::from_millis(if cfg!(any(windows, target_os = "macos")) { 2500 } else { 500 });
const CLICKABLE: Duration = Duration::from_secs(15 * 60);

const APPLESCRIPT: &str = "on run argv
display notification (item 2 of argv) with title \"sint\" subtitle (item 1 of argv)
end run";

const POWERSHELL: &str = "$ErrorActionPreference = 'Stop'; \
    $manager = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime]; \
    $xml = $manager::GetTemplateContent('ToastText02'); \
    $lines = $xml.GetElementsByTagName('text'); \
    $lines.Item(0).InnerText = $env:NOTICE_TITLE; \
    $lines.Item(1).InnerText = $env:NOTICE_TEXT; \
    $xml.DocumentElement.SetAttribute('activationType', 'protocol'); \
    $xml.DocumentElement.SetAttribute('launch', $env:NOTICE_LINK); \
    $app = '{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\\WindowsPowerShell\\v1.0\\powershell.exe'; \
    $manager::CreateToastNotifier($app).Show([Windows.UI.Notifications.ToastNotification]::new($xml))";

/// Shows the first notice at once, and all that come during the gap after it as one.
pub async fn show_all(mut queue: mpsc::Receiver<Notice>, ending: CancellationToken) {
    let (mut gap, mut has_warned) = (GAP, false);
    while let Some(notice) = queue.recv().await {
        let others = std::iter::from_fn(|| queue.try_recv().ok()).count();
        if let Err(why) = show(&notice.and(others)).await
            && !std::mem::replace(&mut has_warned, true)
        {
            tracing::warn!("no desktop notice was shown: {why}");
        }
        ending.run_until_cancelled(tokio::time::sleep(gap)).await;
        gap = if queue.is_empty() { GAP } else { LONGEST_GAP.min(gap * 2) };
    }
}

pub async fn show(notice: &Notice) -> Result<(), String> {
    let (shown, remedy) = if cfg!(windows) {
        (run(powershell(notice), notice).await, "allow notifications from Windows PowerShell")
    } else if cfg!(target_os = "macos") {
        (run(osascript(notice), notice).await, "allow notifications from Script Editor")
    } else {
        let shown = match run(notify_send(notice, &["--action=default=Open"]), notice).await {
            // Older versions know no actions.
            Err(_) => run(notify_send(notice, &[]), notice).await,
            shown => shown,
        };
        (shown, "install notify-send (libnotify-bin or libnotify) and log in to a desktop")
    };
    shown.map_err(|why| format!("{why}; {remedy}, or set `desktop = false` under [notices]"))
}

async fn run(mut command: Command, notice: &Notice) -> Result<(), String> {
    let program = command.as_std().get_program().display().to_string();
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let child = command.spawn().map_err(|error| format!("cannot run {program}: {error}"))?;
    let link = notice.link.clone();
    let ended = tokio::spawn(timeout(CLICKABLE, async move {
        let output = child.wait_with_output().await.ok()?;
        if output.stdout.trim_ascii() == b"default" {
            open(&link);
        }
        (!output.status.success()).then(|| brief(String::from_utf8_lossy(&output.stderr).trim(), 200))
    }));
    match timeout(SETTLE, ended).await {
        Ok(Ok(Ok(Some(complaint)))) => Err(format!("{program} failed: {complaint}")),
        _ => Ok(()),
    }
}

fn open(link: &str) {
    open::commands(link).into_iter().map(Command::from).any(|mut opener| {
        join_session(&mut opener);
        opener.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_ok()
    });
}

fn notify_send(notice: &Notice, options: &[&str]) -> Command {
    let mut command = Command::new(which::which("notify-send").unwrap_or_else(|_| "/usr/bin/notify-send".into()));
    // It expands backslash escapes in the body, through which `\074` would become markup.
    let body = escape_markup(&format!("{}\n{}", notice.text, notice.link)).replace('\\', "\\\\");
    command.arg("--app-name=sint").args(options).args(["--", &notice.title, &body]);
    join_session(&mut command);
    command
}

/// A client may have started sint without the variable that leads to the desktop's bus.
fn join_session(_command: &mut Command) {
    #[cfg(target_os = "linux")]
    if std::env::var_os("DBUS_SESSION_BUS_ADDRESS").is_none() {
        let usual = || format!("/run/user/{}", rustix::process::getuid().as_raw());
        let folder = std::env::var("XDG_RUNTIME_DIR").unwrap_or_else(|_| usual());
        if Path::new(&folder).join("bus").exists() {
            _command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={folder}/bus")).env("XDG_RUNTIME_DIR", folder);
        }
    }
}

fn osascript(notice: &Notice) -> Command {
    let mut command = Command::new("/usr/bin/osascript");
    command.args(["-e", APPLESCRIPT, "--", &notice.title, &format!("{}\n{}", notice.text, notice.link)]);
    command
}

fn powershell(notice: &Notice) -> Command {
    let root = std::env::var_os("SYSTEMROOT").map_or_else(|| PathBuf::from(r"C:\Windows"), PathBuf::from);
    let mut command = Command::new(root.join(Path::new(r"System32\WindowsPowerShell\v1.0\powershell.exe")));
    command.args(["-NoProfile", "-NonInteractive", "-Command", POWERSHELL]);
    command.envs([("NOTICE_TITLE", &notice.title), ("NOTICE_TEXT", &notice.text), ("NOTICE_LINK", &notice.link)]);
    #[cfg(windows)]
    command.creation_flags(0x0800_0000); // CREATE_NO_WINDOW
    command
}
