//! Sends requests with the server's login, if it has one.

use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HeaderValue};

use super::{Remote, Request, Response};
use crate::login::LoginError;
use crate::upstream::Failure;

const ANSWERED: [&str; 2] = ["the server answered 401", "the server answered 403"];

impl From<LoginError> for Failure {
    fn from(error: LoginError) -> Self {
        Self(error.to_string())
    }
}

impl Failure {
    /// Whether the server turned sint away, which says nothing of what it speaks.
    pub fn is_refusal(&self) -> bool {
        ANSWERED.iter().any(|start| self.0.starts_with(start))
    }
}

impl Remote {
    pub(super) async fn send_with(&self, mut request: Request, token: Option<&str>) -> Result<Response, Failure> {
        if let Some(token) = token {
            let value = HeaderValue::try_from(format!("Bearer {token}"));
            let mut value = value.map_err(|_| Failure("its access token cannot be sent in a header".into()))?;
            value.set_sensitive(true);
            request.headers_mut().append(AUTHORIZATION, value);
        }
        self.wire.send(request).await
    }

    /// A request that got 401 did not run, so it may go once more with another token.
    pub(super) async fn send(&self, request: Request) -> Result<Response, Failure> {
        let Some(bearer) = &self.bearer else { return self.wire.send(request).await };
        let token = bearer.current().await?;
        // The copy shares the body's bytes.
        let response = self.send_with(request.clone(), token.as_deref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(fresh) = Box::pin(bearer.replace(token)).await?
        {
            return Box::pin(self.send_with(request, Some(&fresh))).await;
        }
        Ok(response)
    }

    /// For a 401 or a 403.
    pub(super) async fn refusal(&self, response: Response) -> Failure {
        let (status, headers) = (response.status(), response.headers());
        let advice = match &self.bearer {
            Some(bearer) => bearer.advise(status, headers).await.unwrap_or_else(|error| error.to_string()),
            None => "check the credentials in its `headers`".to_owned(),
        };
        Failure(format!("the server answered {status}; {advice}"))
    }

    pub(super) fn without_tokens(&self, message: Vec<u8>) -> Vec<u8> {
        self.bearer.iter().fold(message, |message, bearer| bearer.hide(message))
    }
}
