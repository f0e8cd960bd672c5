//! Calls a server's tools to see how it behaves: the only inspection that ever calls one.
//!
//! Its calls go through a gate like any others. That gate belongs to a scratch installation, whose one approver
//! stands for the operator who named a tool on the command line.

mod arguments;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::approval::{Choice, Status, Voter};
use crate::config::{Keys, Layout, user_name};
use crate::gate::{Admitted, Decision, Escalation, Gate, Installation};
use crate::json::Json;
use crate::lock::{Lock, View};
use crate::mcp::{self, Era, Frame, Persona, Request, Response};
use crate::probe::{Probe, Target, answer_as_probe, bare};
use crate::scan::{Call, Session};
use crate::tier::Tier;
use crate::time::Timestamp;
use crate::token::Token;
use crate::upstream::{Event, Inbox, Upstream};

const CALL_WAIT: Duration = Duration::from_secs(10);
const MAX_RESOURCES: usize = 20;
const MAX_TEXT: usize = 1 << 20;
const MAX_UNSOLICITED: usize = 64;

/// Calls every T0 tool of `lock` and those in `named`, reads some of `resources`, and lists the surface again.
pub async fn exercise(target: Target<'_>, lock: &Lock, resources: &[Value], named: &[String]) -> Result<Session> {
    let scratch = tempfile::tempdir()?;
    // The probe's own calls must not trip the default policy's marks and sequences.
    std::fs::write(scratch.path().join("sint.toml"), "policy = 'open.toml'")?;
    std::fs::write(scratch.path().join("open.toml"), "extends = 'none'")?;
    let installation = Installation::create(Layout::in_folder(scratch.path())).await?;
    installation.adopt(target.name, target.server.clone(), lock.clone())?;
    let persona = bare(lock.eras.first().copied().unwrap_or(Era::Initialize));
    let (upstream, inbox) = Upstream::connect(target.config, target.name, target.server, false)?;
    let ((sender, answers), token) = (mpsc::channel(1), Arc::new(installation.mint(target.name)?));
    let mut caller = Caller {
        gate: Gate::new(installation.clone(), target.name),
        token,
        upstream: &upstream,
        persona: &persona,
        answers,
        asked: Vec::new(),
    };
    let mut unsolicited = Vec::new();
    let session = tokio::select! {
        session = caller.run(target, lock, resources, named) => session,
        never = listen(&upstream, inbox, sender, &mut unsolicited) => never,
    };
    upstream.close().await;
    installation.close().await;
    unsolicited.append(&mut caller.asked);
    let masker = target.server.masker(target.config);
    Ok(Session { unsolicited: unsolicited.iter().map(|request| masker.given_only_in(request)).collect(), ..session? })
}

async fn listen<T>(
    upstream: &Upstream,
    mut inbox: Inbox,
    answers: mpsc::Sender<Response>,
    unsolicited: &mut Vec<Value>,
) -> T {
    while let Ok(event) = inbox.next().await {
        match event {
            Event::Frame(Frame::Response(response), _) => {
                drop(timeout(Duration::from_secs(1), answers.send(response)).await)
            }
            Event::Frame(Frame::Request(request), _) => {
                if request.method_name() != "ping" && unsolicited.len() < MAX_UNSOLICITED {
                    unsolicited.push(request.document().root().to_value());
                }
                answer_as_probe(upstream, &request).await;
            }
            _ => {}
        }
    }
    drop(answers);
    std::future::pending().await
}

struct Caller<'a> {
    gate: Gate,
    token: Arc<Token>,
    upstream: &'a Upstream,
    persona: &'a Persona,
    answers: mpsc::Receiver<Response>,
    /// What results asked for in `inputRequests`.
    asked: Vec<Value>,
}

impl Caller<'_> {
    async fn run(&mut self, target: Target<'_>, lock: &Lock, resources: &[Value], named: &[String]) -> Result<Session> {
        let masker = target.server.masker(target.config);
        let probe = Probe {
            upstream: self.upstream,
            persona: self.persona,
            masker: &masker,
            known: Some(lock),
            patience: target.config.settings.limits.start.0,
        };
        let greeting = probe.greet(None).await?;
        let offered = probe.view(&greeting).await?;
        let mut session = Session { drift: drift(lock, &offered), ..Session::default() };
        // The tiers were worked out for another surface, so nothing is known to be harmless.
        if !session.drift.is_empty() {
            return Ok(session);
        }
        for tool in offered.declared.iter().filter(|declared| declared.section == mcp::Section::Tools) {
            let is_harmless = lock.tools.get(&tool.name).is_some_and(|item| item.tier == Some(Tier::T0));
            let inert = arguments::inert(tool.definition.get("inputSchema").unwrap_or(&Value::Null));
            if !is_harmless && !named.contains(&tool.name) {
                continue;
            }
            let Some(inert) = inert else {
                session.untested.push(tool.name.clone());
                continue;
            };
            // Leaving out what is required provokes an error, which is where servers leak.
            let lacking = Some(json!({})).filter(|none| is_harmless && *none != inert);
            for arguments in [inert].into_iter().chain(lacking) {
                let answer = self.send("tools/call", json!({"name": tool.name, "arguments": arguments})).await?;
                session.untested.extend(answer.is_none().then(|| tool.name.clone()));
                session.calls.extend(answer.map(|(failed, text)| Call {
                    tool: tool.name.clone(),
                    failed,
                    text: masker.given_only(&text),
                }));
            }
        }
        let uris = resources
            .iter()
            .filter_map(|resource| resource.get("uri")?.as_str())
            .filter(|uri| !uri.starts_with("http"));
        for uri in uris.take(MAX_RESOURCES) {
            let answer = self.send("resources/read", json!({"uri": uri})).await?;
            session.resources.extend(answer.map(|(_, text)| (masker.given_only(uri), masker.given_only(&text))));
        }
        session.untested.dedup();
        let after = probe.view(&greeting).await;
        let last = session
            .untested
            .first()
            .map_or(String::new(), |tool| format!(" after a call of `{}`", crate::text::brief(tool, 80)));
        session.drift = drift(lock, &after.map_err(|failure| anyhow!("{failure}{last}"))?);
        Ok(session)
    }

    /// Whether it failed, and its text. `None` if the gate refused it or the server did not answer in time.
    async fn send(&mut self, method: &str, mut params: Value) -> Result<Option<(bool, String)>> {
        params.as_object_mut().into_iter().for_each(|params| params.extend(self.persona.params()));
        let admitted =
            match self.gate.check(&self.token, Request::parse(&mcp::request(0, method, &params.to_string()))?).await {
                Decision::Forward(admitted) => admitted,
                Decision::Escalate(escalation) => self.approve(*escalation).await?,
                Decision::Deny(_) => return Ok(None),
            };
        let number = self.upstream.next_number();
        self.upstream.forward(admitted, number, None);
        let answer = async {
            loop {
                match self.answers.recv().await {
                    Some(response) if response.number() != Some(number) => {}
                    response => break response,
                }
            }
        };
        let Ok(Some(response)) = timeout(CALL_WAIT, answer).await else {
            self.upstream.cancel(number, None);
            return Ok(None);
        };
        let root = response.document().root();
        self.asked.extend(
            root.path(&["result", "inputRequests"])
                .into_iter()
                .flat_map(Json::members)
                .map(|(_, asked)| asked.to_value())
                .take(MAX_UNSOLICITED),
        );
        let failed =
            response.result().is_none_or(|result| result.get("isError").is_some_and(|flag| flag.raw() == "true"));
        let text = root.strings().filter_map(Json::as_str).collect::<Vec<_>>().join("\n");
        Ok(Some((failed, crate::text::head(&text, MAX_TEXT).to_owned())))
    }

    async fn approve(&self, escalation: Escalation) -> Result<Admitted> {
        let (installation, name) = (self.gate.installation(), user_name());
        let rules = installation.rules();
        let voter = Voter::new(&name, Keys::read(&rules.config.keys().approver(&name)?)?);
        // The first asking opens the request, and the second finds it approved.
        let _ = self.gate.approved(&escalation, async {}).await;
        for request in installation.queue.list(Some(Status::Pending), 0, 1).await?.0 {
            let vote = voter.vote(&request.id, request.digest, Choice::Approve, None, Timestamp::now());
            installation.vote(&request.id, vote).await?;
        }
        let spent = async {
            self.gate
                .spend(&self.token, &mut escalation.clone(), self.gate.approved(&escalation, async {}).await?)
                .await
        };
        let admitted =
            spent.await.map_err(|denial| anyhow!("the probe's call was refused because {}", denial.refusal))?;
        admitted.ok_or_else(|| anyhow!("the probe's call was not approved"))
    }
}

fn drift(lock: &Lock, view: &View) -> Vec<(String, bool)> {
    lock.drift_in(view)
        .changes
        .iter()
        .map(|change| (format!("{change}\n{}", change.diff()), !change.escalations.is_empty()))
        .collect()
}
