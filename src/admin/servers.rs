//! The state of each configured server.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::auth::Admin;
use super::{Problem, Shared};
use crate::gate::Installation;
use crate::store::StoreError;
use crate::time::Timestamp;

#[derive(Serialize, ToSchema)]
pub struct ServerView {
    pub name: String,
    /// `ready`, `stopped` or `refused`.
    pub state: &'static str,
    pub launch: String,
    /// How many tools are T0, T1, T2 and T3.
    pub tiers: [usize; 4],
    /// The confinement in force.
    pub protection: String,
    /// Why it was last refused, with the differences.
    pub refusal: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Servers {
    pub servers: Vec<ServerView>,
}

impl Servers {
    pub async fn read(installation: &Installation) -> Result<Self, StoreError> {
        let (config, stops) = (&installation.rules().config, installation.store.stops(Timestamp::now()).await?);
        let mut servers = Vec::new();
        for (name, server) in &config.settings.servers {
            let (sealed, protection) = (installation.sealed(name), crate::upstream::protection(config, name, server));
            let recorded = installation.store.refusals(name).await?.into_iter().next().map(|refused| refused.cause);
            let refusal = sealed
                .as_ref()
                .err()
                .map(|unfit| unfit.report())
                .or(protection.as_ref().err().map(ToString::to_string))
                .or(recorded);
            let is_stopped = stops.iter().any(|stop| stop.target.caller.is_none() && stop.target.covers(name, ""));
            let count = |tier| {
                sealed
                    .iter()
                    .flat_map(|sealed| sealed.lock.tools.keys().filter_map(|tool| sealed.assessment(tool)))
                    .filter(|one| one.tier == tier)
                    .count()
            };
            servers.push(ServerView {
                name: name.clone(),
                state: if refusal.is_some() {
                    "refused"
                } else if is_stopped {
                    "stopped"
                } else {
                    "ready"
                },
                launch: server.launch().to_string(),
                tiers: crate::tier::Tier::ALL.map(count),
                protection: protection.unwrap_or_default(),
                refusal,
            });
        }
        Ok(Self { servers })
    }
}

/// List the configured servers
#[utoipa::path(get, path = "/v1/servers", responses((status = 200, description = "All of them", body = Servers), Problem))]
pub(super) async fn servers(State(installation): Shared, _: Admin) -> Result<Json<Servers>, Problem> {
    Ok(Json(Servers::read(&installation).await?))
}
