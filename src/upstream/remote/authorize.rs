//! Sends requests with the server's login, if it has one.

use reqwest::{RequestBuilder, Response, StatusCode};

use super::Remote;
use crate::login::LoginError;
use crate::outbound::describe;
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

pub(super) async fn send_with(request: RequestBuilder, token: Option<&str>) -> Result<Response, Failure> {
    let request = token.into_iter().fold(request, RequestBuilder::bearer_auth);
    request.send().await.map_err(|error| Failure(format!("the server cannot be reached: {}", describe(error))))
}

impl Remote {
    /// A request that got 401 did not run, so it may go once more with another token.
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let Some(bearer) = &self.bearer else { return send_with(request, None).await };
        // The copy shares the body's bytes.
        let (token, copy) = (bearer.current().await?, request.try_clone());
        let response = send_with(request, token.as_deref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some((copy, fresh)) = copy.zip(bearer.replace(token).await?)
        {
            return send_with(copy, Some(&fresh)).await;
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
