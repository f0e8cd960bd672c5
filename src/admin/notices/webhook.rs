//! Posts a notice, signed as Standard Webhooks has it. No error quotes the address, which may be a secret.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::StatusCode;

use super::notice::Notice;
use crate::config::{Config, Webhook, WebhookFormat};
use crate::outbound::{describe, http_client};
use crate::time::Timestamp;

/// The seconds between attempts. They end before a request would expire by default.
pub const PAUSES: [u64; 5] = [1, 4, 15, 60, 240];
const TIMEOUT: Duration = Duration::from_secs(10);
const MIN_KEY: usize = 24;

pub fn named(config: &Config) -> impl Iterator<Item = (&Webhook, String)> {
    config.settings.notices.webhook.iter().zip((1..).map(|at| format!("webhook {at}")))
}

pub async fn deliver(config: &Config, hook: &Webhook, notice: &Notice, pauses: &[u64]) -> Result<(), String> {
    let url = hook.address(config).map_err(|why| format!("{why}; mend its `url`, or what that names"))?;
    let key = hook.secret.as_ref().map(|secret| key(&secret.read(config)?)).transpose();
    let key = key.map_err(|why| format!("{why}; give its `secret` the output of `openssl rand -base64 32`"))?;
    // Loading the system's certificates is slow, and this thread may be relaying calls.
    let builder = http_client(&url).timeout(TIMEOUT);
    let client = tokio::task::spawn_blocking(|| builder.build()).await.map_err(|error| error.to_string())?;
    let client = client.map_err(|error| format!("{}; install the system's CA certificates", describe(error)))?;
    let body = if hook.format == WebhookFormat::Slack { notice.to_slack() } else { notice.to_json() }.to_string();
    let (id, mut pauses) = (format!("msg_{}", hex::encode(crate::digest::random::<16>())), pauses.iter());
    loop {
        let now = Timestamp::now().seconds();
        let mut request = client.post(url.clone()).header("content-type", "application/json");
        request = request.header("webhook-id", &id).header("webhook-timestamp", now);
        if let Some(key) = &key {
            request = request.header("webhook-signature", signature(key, &id, now, &body));
        }
        let (why, may_pass) = match request.body(body.clone()).send().await.map(|response| response.status()) {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(status) => (format!("it answered {status}; {}", remedy(status)), is_passing(status)),
            Err(error) => (format!("{}; check its `url`, and that the receiver is up", describe(error)), true),
        };
        let pause = pauses.next().filter(|_| may_pass).ok_or(why)?;
        tokio::time::sleep(Duration::from_secs(*pause)).await;
    }
}

fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
}

fn remedy(status: StatusCode) -> &'static str {
    match status {
        _ if status.is_redirection() => "sint follows no redirect, so set `url` to the final address",
        _ if is_passing(status) => "look at the receiver's log",
        _ => "check its `url` and `format`, and that the receiver has the same `secret`",
    }
}

fn key(secret: &str) -> Result<hmac::Key, String> {
    let bytes = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
    let key = bytes.filter(|bytes| bytes.len() >= MIN_KEY).map(|bytes| hmac::Key::new(hmac::HMAC_SHA256, &bytes));
    key.ok_or_else(|| format!("the secret is not the base64 of {MIN_KEY} bytes or more"))
}

fn signature(key: &hmac::Key, id: &str, seconds: i64, body: &str) -> String {
    format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, format!("{id}.{seconds}.{body}").as_bytes())))
}
