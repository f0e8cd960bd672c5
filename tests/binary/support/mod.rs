//! What every test stands on: an installation of its own, a scripted server, and a client.

mod client;
mod daemon;
mod mock;
mod process;
mod site;

use std::time::{Duration, Instant};

pub use client::{Client, LATEST, STATELESS, assert_ran, decision, names, notice, refusal, request, tool_call};
pub use daemon::{Answer, Caller, Daemon};
pub use mock::{Mock, tool};
pub use process::{Ended, Process};
#[cfg(target_os = "linux")]
pub use site::free_address;
pub use site::{Site, json_of, owner};

/// Only a test that is failing ever waits this long.
pub const DEADLINE: Duration = Duration::from_secs(30);

/// The variable that names the user's home.
pub const HOME: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };

/// Polls until `check` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in: {text}");
}

#[track_caller]
pub fn assert_lacks(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(!text.contains(part), "`{part}` is in: {text}");
}
