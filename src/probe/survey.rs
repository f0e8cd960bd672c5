//! Starts a server as often as it takes to see what every kind of client would be shown.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Probe;
use crate::config::{Config, Server};
use crate::lock::{Lock, View};
use crate::mcp::{self, Era, Frame, Persona, Request, RpcError, Section, code};
use crate::upstream::{Event, Failure, Upstream};

/// A server to look at.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub config: &'a Config,
    pub name: &'a str,
    pub server: &'a Server,
}

#[derive(Default)]
pub struct Survey {
    pub views: Vec<View>,
    /// Data, and so not sealed.
    pub resources: Vec<Value>,
    /// The real clients that were shown something that sint's own two were not.
    pub clients: Vec<Persona>,
}

pub fn bare(era: Era) -> Persona {
    let version = if era == Era::Stateless { mcp::STATELESS } else { mcp::WITH_INITIALIZE[0] };
    let client = json!({"name": "sint", "version": env!("CARGO_PKG_VERSION")});
    Persona { era, version: version.to_owned(), capabilities: json!({}), client }
}

fn capable(era: Era) -> Persona {
    let capabilities = json!({
        "roots": {"listChanged": true},
        "sampling": {"context": {}, "tools": {}},
        "elicitation": {"form": {}, "url": {}},
        "tasks": {"list": {}, "cancel": {}, "requests": {"sampling": {"createMessage": {}}, "elicitation": {"create": {}}}},
        "extensions": {
            "io.modelcontextprotocol/tasks": {},
            "io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]},
        },
    });
    Persona { capabilities, ..bare(era) }
}

/// How a visit failed.
enum Miss {
    /// It did not greet this client, so it may simply lack the era.
    Greeting(Failure),
    Listing(Failure),
}

impl Target<'_> {
    /// A lock of what the server offers now, asked in every way that `old` was and as `clients` too.
    pub async fn seal(
        self,
        old: Option<&Lock>,
        clients: &[Persona],
        varying: &[String],
    ) -> Result<(Lock, Survey), Failure> {
        let mut all = old.map(|old| old.clients.clone()).unwrap_or_default();
        all.extend(clients.iter().filter(|client| old.is_none_or(|old| !old.clients.contains(client))).cloned());
        let survey = self.survey(old, &all).await?;
        let is_varying = |section: Section, name: &str| {
            let marked = varying
                .iter()
                .any(|marked| marked == name || section == Section::Instructions && marked == "instructions");
            marked || old.and_then(|old| old.item(section, name)).is_some_and(|item| item.varying)
        };
        let mut lock =
            Lock::seal(old.map_or(self.name, |old| &old.server), self.server.launch(), &survey.views, is_varying);
        lock.clients.clone_from(&survey.clients);
        Ok((lock.given(self.server.given(self.config)), survey))
    }

    /// `known` is the lock to compare with, if any, and `clients` are asked for besides sint's own two.
    async fn survey(self, known: Option<&Lock>, clients: &[Persona]) -> Result<Survey, Failure> {
        let patience = self.config.settings.limits.start.0;
        let (mut survey, mut first_failure, mut guess_wait) = (Survey::default(), None, patience);
        for era in [Era::Initialize, Era::Stateless] {
            // A server that lacks `server/discover` may just stay silent. How long it took to start bounds the wait.
            let expected = known.is_some_and(|lock| lock.eras.contains(&era));
            let started = Instant::now();
            match self.visit(&bare(era), if expected { patience } else { guess_wait }, known, &mut survey).await {
                Ok(view) => survey.views.push(view),
                Err(Miss::Listing(failure)) => return Err(failure),
                Err(Miss::Greeting(failure)) => {
                    guess_wait = patience.min(Duration::from_secs(10));
                    // That a login is needed says more than that the other era is not spoken.
                    first_failure = first_failure.filter(|_| !failure.is_refusal()).or(Some(failure));
                    continue;
                }
            }
            guess_wait = patience.min(Duration::from_secs(2) + started.elapsed() * 2);
            let view = self.visit(&capable(era), patience, known, &mut survey).await;
            survey.views.push(view.map_err(|(Miss::Greeting(failure) | Miss::Listing(failure))| failure)?);
        }
        if let Some(failure) = first_failure.filter(|_| survey.views.is_empty()) {
            return Err(failure);
        }
        for client in clients {
            let so_far = Lock::seal(self.name, self.server.launch(), &survey.views, |_, _| false);
            match self.visit(client, patience, known, &mut survey).await {
                Ok(view) if so_far.drift_in(&view).grade().is_none() => {}
                Ok(view) => {
                    survey.views.push(view);
                    survey.clients.push(client.clone());
                }
                Err(Miss::Greeting(_)) => {}
                Err(Miss::Listing(failure)) => return Err(failure),
            }
        }
        Ok(survey)
    }

    /// A fresh start for each client: some servers refuse `initialize` once they have seen `server/discover`.
    async fn visit(
        self,
        persona: &Persona,
        greeting_wait: Duration,
        known: Option<&Lock>,
        survey: &mut Survey,
    ) -> Result<View, Miss> {
        let (upstream, mut inbox) =
            Upstream::connect(self.config, self.name, self.server, false).map_err(Miss::Listing)?;
        let masker = self.server.masker(self.config);
        let probe = Probe {
            upstream: &upstream,
            persona,
            masker: &masker,
            known,
            patience: self.config.settings.limits.start.0,
        };
        let asking = async {
            let greeting = Probe { patience: greeting_wait, ..probe }.greet(None).await.map_err(Miss::Greeting)?;
            // A server that answers every method with `{}` does not thereby speak this era.
            let greeted = greeting.result().is_some_and(|result| {
                persona.era == Era::Initialize
                    || result
                        .get("supportedVersions")
                        .is_some_and(|all| all.items().any(|one| one.is(&persona.version)))
            });
            if !greeted && greeting.result().is_some() {
                return Err(Miss::Greeting(Failure(format!("it does not speak {}", persona.version))));
            }
            let view = probe.view(&greeting).await.map_err(if greeted { Miss::Listing } else { Miss::Greeting })?;
            if survey.views.is_empty() {
                survey.resources = probe.resources(&greeting).await;
            }
            Ok(view)
        };
        let answering = async {
            while let Ok(event) = inbox.next().await {
                if let Event::Frame(Frame::Request(request), _) = event {
                    answer_as_probe(&upstream, &request).await;
                }
            }
            std::future::pending().await
        };
        let outcome = tokio::select! { outcome = asking => outcome, never = answering => never };
        upstream.close().await;
        outcome
    }
}

/// Answers a server's request as a client with nothing to give.
pub async fn answer_as_probe(upstream: &Upstream, request: &Request) {
    let answer = match request.method_name().as_ref() {
        "roots/list" => Ok(json!({"roots": []})),
        "ping" => Ok(json!({})),
        _ => Err(RpcError::new(code::METHOD_NOT_FOUND, "sint is only inspecting this server")),
    };
    upstream.answer(request.id(), answer);
    upstream.room().await;
}
