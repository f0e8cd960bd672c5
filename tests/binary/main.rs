//! Tests of the built `sint`, in front of the scripted server in `tests/mock`.
//!
//! | Promise | Module |
//! |---|---|
//! | 1. Nothing reaches a server unchecked | `checked`, `tokens` |
//! | 2. The model sees only sealed definitions | `sealed`, `refused` |
//! | 3. An approval permits one execution of one exact call | `approvals`, `rounds`, `quorum`, `shared_queue` |
//! | 4. The agent cannot approve | `separation`, `confinement` |
//! | 5. The record comes first | `ledger` |
//! | 6. An allowed message arrives unchanged | `unchanged`, `conversation` |
//! | 7. Every request gets one answer, and no process outlives its relay | `lifetime` |
//! | 8. Secrets stay put | `secrets` |

mod approvals;
mod bad_input;
mod checked;
#[cfg(target_os = "linux")]
mod confinement;
mod console;
mod conversation;
mod daemon;
mod edges;
mod formats;
mod http_front;
mod install;
mod ledger;
mod lifetime;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "macos")]
mod macos;
mod notices;
mod passphrases;
mod policy;
mod quirks;
mod quorum;
mod refused;
mod remote;
mod rounds;
mod scanning;
mod sealed;
mod secrets;
mod separation;
mod setup;
mod shared_queue;
mod support;
mod tasks;
mod tokens;
mod unchanged;
#[cfg(windows)]
mod windows;
