//! `network = false`: no socket can be opened. That includes local ones, behind which are proxies and resolvers.

use std::path::Path;

use anyhow::Result;
use nix::libc;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// x86-64 has each call a second time, under its number with this bit set.
const X32: i64 = 0x4000_0000;

pub fn can_be_denied() -> bool {
    filter().is_ok() && Path::new("/proc/sys/kernel/seccomp").exists()
}

pub fn deny() -> Result<()> {
    Ok(seccompiler::apply_filter(&filter()?)?)
}

fn filter() -> Result<BpfProgram> {
    // A ring can open sockets without the call.
    let calls = [libc::SYS_socket, libc::SYS_io_uring_setup].map(Into::<i64>::into);
    let rules = calls.into_iter().flat_map(|call| [(call, Vec::new()), (call | X32, Vec::new())]).collect();
    let refuse = SeccompAction::Errno(libc::EPERM.unsigned_abs());
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?.try_into()?)
}
