//! `sint health`

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::Args;

use super::{Place, print};
use crate::outbound::{describe, http_client};

#[derive(Args)]
#[command(after_help = "For a health check in an image that has no curl.\n\nExample:\n  sint health")]
pub struct Health {}

impl Health {
    pub async fn run(self, place: &Place) -> Result<()> {
        let settings = place.config()?.settings;
        let (mcp, mut address) = (&settings.mcp, settings.mcp_address());
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let url = format!("{}://{address}/readyz", if mcp.tls_cert.is_some() { "https" } else { "http" }).parse()?;
        // The certificate is for a name that clients use, and this request carries nothing to protect.
        let client = http_client(&url)
            .no_proxy()
            .tls_danger_accept_invalid_certs(true)
            .timeout(Duration::from_secs(5))
            .build()?;
        let response = client
            .get(url)
            .send()
            .await
            .map_err(|error| anyhow!("`sint serve` does not answer on {address}: {}", describe(error)))?;
        let (status, said) = (response.status(), crate::text::brief(response.text().await?.trim(), 200));
        ensure!(status.is_success(), "not ready: {said}");
        print::out(said);
        Ok(())
    }
}
