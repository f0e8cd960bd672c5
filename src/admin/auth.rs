//! What handlers take from a request. Each failure is a [`Problem`].

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use serde::de::DeserializeOwned;

use super::Problem;
use crate::approval::{Certificate, CredentialError, Power, Presented, Voter};
use crate::gate::Installation;
use crate::json::Document;
use crate::time::Timestamp;

/// An approver whose bearer may at least read.
pub struct Admin {
    certificate: Certificate,
    /// A browser has none: it signs for itself.
    voter: Option<Voter>,
}

impl Admin {
    pub async fn authenticate(parts: &Parts, installation: &Installation, least: Power) -> Result<Self, Problem> {
        let missing = "send `Authorization: Bearer TOKEN`, with a token from `sint approver token`";
        let text = crate::listener::bearer(parts.headers.get(header::AUTHORIZATION));
        let bearer = text.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, missing))?;
        let presented: Presented = bearer.parse()?;
        let roster = installation.roster(presented.warrant.id_token().as_slice()).await?;
        let (certificate, voter) = presented.verify(&roster, Timestamp::now())?;
        if certificate.power < least {
            return Err(CredentialError::TooWeak.into());
        }
        Ok(Self { certificate, voter })
    }

    /// The approver's name, if the bearer may change things in it.
    pub fn acting(&self) -> Result<&str, Problem> {
        if self.certificate.power == Power::Vote {
            Ok(&self.certificate.approver)
        } else {
            Err(CredentialError::TooWeak.into())
        }
    }

    pub fn voter(&self) -> Result<&Voter, Problem> {
        self.acting()?;
        self.voter
            .as_ref()
            .ok_or_else(|| Problem::bad_request("this bearer carries no key, so send the vote as a signed `statement`"))
    }
}

impl FromRequestParts<Arc<Installation>> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, installation: &Arc<Installation>) -> Result<Self, Problem> {
        Self::authenticate(parts, installation, Power::Read).await
    }
}

pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Query::try_from_uri(&parts.uri).map(|Query(params)| Self(params)).map_err(Problem::bad_request)
    }
}

/// JSON, whatever the content type says, since `curl -d` claims a form. No body is `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let bytes = Bytes::from_request(request, state).await.map_err(|error| Problem::new(error.status(), error))?;
        let bytes = if bytes.trim_ascii().is_empty() { b"{}".to_vec() } else { bytes.into() };
        let document = Document::read(bytes).map_err(|(error, _)| Problem::bad_request(error))?;
        document.root().deserialize().map(Self).map_err(Problem::bad_request)
    }
}
