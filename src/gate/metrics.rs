//! What Prometheus is told. No label holds a name that a peer chose.

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{Gate, Installation};
use crate::store::StoreError;
use crate::tier::Tier;
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Outcome {
    server: String,
    outcome: String,
    tier: &'static str,
}

#[derive(Default)]
pub struct Metrics {
    decisions: Family<Outcome, Counter>,
    sessions: Gauge,
    children: Gauge,
}

impl Metrics {
    pub fn set_seats(&self, sessions: usize, children: usize) {
        self.sessions.set(sessions.try_into().unwrap_or(i64::MAX));
        self.children.set(children.try_into().unwrap_or(i64::MAX));
    }
}

impl Gate {
    /// With no `outcome`, it was forwarded.
    pub(super) fn count(&self, outcome: Option<&str>, tier: Tier) {
        let counter = || {
            let outcome = outcome.unwrap_or("forwarded").to_owned();
            let labels = Outcome { server: self.server.clone(), outcome, tier: tier.as_str() };
            self.installation.metrics.decisions.get_or_create(&labels).clone()
        };
        match self.forwarded.get(tier as usize).filter(|_| outcome.is_none()) {
            Some(kept) => kept.get_or_init(counter).inc(),
            None => counter().inc(),
        };
    }
}

impl Installation {
    /// In the OpenMetrics text format.
    pub async fn report_metrics(&self) -> Result<String, StoreError> {
        let gauge = |value: i64| {
            let gauge = Gauge::<i64>::default();
            gauge.set(value);
            gauge
        };
        let refused = Family::<[(&str, String); 1], Gauge>::default();
        for name in self.rules().config.settings.servers.keys() {
            let is_refused = self.sealed(name).is_err() || !self.store.refusals(name).await?.is_empty();
            refused.get_or_create(&[("server", name.clone())]).set(is_refused.into());
        }
        let mut registry = Registry::with_prefix("sint");
        registry.register("decisions", "Requests that this process judged", self.metrics.decisions.clone());
        registry.register("sessions", "Open sessions and stateless callers", self.metrics.sessions.clone());
        registry.register("children", "Conversations that have a server process", self.metrics.children.clone());
        registry.register(
            "pending_approvals",
            "Requests waiting for people",
            gauge(self.store.pending_total(Timestamp::now()).await?),
        );
        registry.register("server_refused", "Whether a server was refused when it was last tried", refused);
        registry.register(
            "config_broken",
            "Whether the last edit of the config failed to load",
            gauge(self.problem().is_some().into()),
        );
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        Ok(text)
    }
}
