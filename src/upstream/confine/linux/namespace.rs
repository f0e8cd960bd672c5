//! Covers sint's files with mounts that only the server sees, and leaves the rest of the tree as it is.

use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::mount::MsFlags;
use nix::sched::{CloneFlags, unshare};
use rustix::fs::{Mode, OFlags};
use rustix::process::{getegid, geteuid};

use crate::upstream::confine::plan::{Plan, Reach};

const NULL: &str = "/dev/null";

/// Takes each kind of step that [`enter`] does.
pub fn try_out() -> Result<()> {
    descend()?;
    cover(Path::new("/dev"))?;
    descend()
}

pub fn enter(plan: &Plan) -> Result<()> {
    let cwd = std::env::current_dir();
    descend()?;
    let home = plan.home.as_ref().map(|path| hold(path).map(|held| (path, held))).transpose()?;
    let present = plan.guarded.iter().filter(|(path, _)| path.exists());
    let guarded: Vec<_> = present.map(|(path, reach)| (path, *reach, path.is_dir())).collect();
    if let Some((hidden, ..)) = guarded.iter().find(|(_, reach, is_folder)| *reach == Reach::Nothing && *is_folder) {
        pin(plan, hidden)?;
    }
    for &(path, reach, is_folder) in &guarded {
        match reach {
            Reach::Nothing if is_folder => cover(path)?,
            Reach::Nothing => bind(Path::new(NULL), path)?,
            _ => bind(path, path)?,
        }
    }
    if let Some((path, held)) = home {
        fs::create_dir_all(path)?;
        bind(&path_of(&held), path)?;
    }
    // A remount may not drop a flag that the system set, so it has them all.
    let sealed = MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    for (path, ..) in guarded {
        mount(None, path, None, MsFlags::MS_REMOUNT | MsFlags::MS_BIND | sealed)?;
    }
    // The old working folder may lie underneath a cover.
    cwd.and_then(std::env::set_current_dir).or_else(|_| std::env::set_current_dir("/"))?;
    // Mounts that a namespace inherits are locked, even against its root.
    descend()
}

/// Enters new namespaces as the same user. From there the kernel also refuses ptrace and /proc of those outside.
fn descend() -> Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    Ok(fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?)
}

/// What is a mount point anywhere in a namespace cannot be renamed or removed. So the pins are mounted in a second
/// view of the tree, at a folder that is about to be covered. In the first, they would stop moves between folders.
fn pin(plan: &Plan, view: &Path) -> Result<()> {
    bind(Path::new("/"), view)?;
    for path in plan.pinned.iter().rev() {
        let path = view.join(path.strip_prefix("/")?);
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => cover(&path)?,
            Ok(found) if found.is_symlink() => bind(Path::new(NULL), &path_of(&hold(&path)?))?,
            _ => {}
        }
    }
    Ok(())
}

/// A handle on the very thing at `path`, even a link.
pub fn hold(path: &Path) -> Result<OwnedFd> {
    let held = rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    held.with_context(|| path.display().to_string())
}

fn path_of(held: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", held.as_raw_fd()).into()
}

fn cover(folder: &Path) -> Result<()> {
    mount(Some(Path::new("sint")), folder, Some("tmpfs"), MsFlags::empty())
}

fn bind(source: &Path, target: &Path) -> Result<()> {
    mount(Some(source), target, None, MsFlags::MS_BIND | MsFlags::MS_REC)
}

fn mount(source: Option<&Path>, target: &Path, kind: Option<&str>, flags: MsFlags) -> Result<()> {
    nix::mount::mount(source, target, kind, flags, None::<&str>).with_context(|| target.display().to_string())
}
