//! Checks for a server that is honest, and powerful: what it would let a misled model or a stranger do.

mod code_execution;
mod config_tampering;
mod credential_in_schema;
mod excessive_permissions;
mod exfiltration_flow;
#[cfg(test)]
pub(super) mod fixture;
mod http_exposure;
mod reading;
mod remote_access;
mod risky_schema;
mod supply_chain;
mod unbounded_use;
mod webhook_persistence;

use super::Check;

pub(super) const CHECKS: &[Check] = &[
    credential_in_schema::CHECK,
    code_execution::CHECK,
    remote_access::CHECK,
    excessive_permissions::CHECK,
    risky_schema::CHECK,
    supply_chain::CHECK,
    config_tampering::CHECK,
    webhook_persistence::CHECK,
    unbounded_use::CHECK,
    exfiltration_flow::CHECK,
    http_exposure::CHECK,
];
