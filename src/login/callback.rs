//! The loopback address to which the browser comes back.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::get;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{LoginError, Result, fail};
use crate::digest::Digest;
use crate::text::brief;

const USER_WAIT: Duration = Duration::from_secs(10 * 60);
const PAGE_WAIT: Duration = Duration::from_secs(1);

pub struct Callback {
    listener: TcpListener,
    pub url: Url,
}

/// What ties an answer to the link that was given out.
pub struct Expected {
    pub state: String,
    pub issuer: String,
    pub issuer_names_itself: bool,
}

#[derive(Deserialize)]
struct Answer {
    state: String,
    iss: Option<String>,
    code: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

impl Callback {
    pub async fn bind(port: Option<u16>) -> Result<Self> {
        let port = port.unwrap_or(0);
        let busy = |error| LoginError(format!("port {port} cannot be used ({error}); give another --callback-port"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(busy)?;
        let url = format!("http://{}/callback", listener.local_addr().map_err(busy)?).parse();
        Ok(Self { listener, url: url.map_err(|error: url::ParseError| LoginError(error.to_string()))? })
    }

    /// Waits for the code. The pages are fixed, plain text: nothing that was sent is shown in them.
    pub async fn code(self, expected: Expected) -> Result<String> {
        let (expected, (sender, mut outcomes), done) = (Arc::new(expected), mpsc::channel(1), CancellationToken::new());
        let page = move |Query(answer): Query<Answer>| async move {
            // Any web page can call this address, and must not be able to end the login.
            if Digest::of(&answer.state) != Digest::of(&expected.state) {
                return (StatusCode::BAD_REQUEST, "This is not the login that sint is waiting for.\n");
            }
            let outcome = expected.judge(answer);
            let page = match outcome {
                Ok(_) => (StatusCode::OK, "sint has what it needs. You can close this tab.\n"),
                Err(_) => (StatusCode::BAD_REQUEST, "The login failed. The terminal says why.\n"),
            };
            let _ = sender.try_send(outcome);
            page
        };
        let server = axum::serve(self.listener, Router::new().route("/callback", get(page)));
        let serving = tokio::spawn(server.with_graceful_shutdown(done.clone().cancelled_owned()).into_future());
        let outcome = timeout(USER_WAIT, outcomes.recv()).await.ok().flatten();
        done.cancel();
        let _ = timeout(PAGE_WAIT, serving).await;
        outcome.unwrap_or_else(|| fail("the browser did not come back within ten minutes; run the command again"))
    }
}

impl Expected {
    /// RFC 9207: the issuer is compared as text, and before anything else in the answer is believed.
    fn judge(&self, answer: Answer) -> Result<String> {
        if answer.iss.map_or(self.issuer_names_itself, |named| named != self.issuer) {
            let issuer = brief(&self.issuer, 200);
            return fail(format!(
                "the answer does not name {issuer} as its issuer, so it was not used; tell whoever runs it"
            ));
        }
        match (answer.code, answer.error) {
            (Some(code), None) => Ok(code),
            (_, error) => {
                let said = [error, answer.error_description].into_iter().flatten().collect::<Vec<_>>().join(": ");
                fail(format!("the login was not granted ({}); run the command to try again", brief(&said, 300)))
            }
        }
    }
}
