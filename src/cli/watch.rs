//! `sint pending --watch`: one waiting call at a time, one key a decision.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::Result;
use console::Key;

use super::desk::{Access, Desk};
use super::keyboard::Keyboard;
use super::print::{self, BOLD, DIM, paint};
use super::{Place, pending, usage, vote};
use crate::admin::ApprovalView;
use crate::approval::{Choice, Status, Voter};
use crate::text::visible;

const POLL: Duration = Duration::from_millis(250);
/// A card takes a key only once the keyboard has been still for this long, so that no key meant for something else,
/// and no key that is held down, can answer it.
const STILL: Duration = Duration::from_millis(750);

pub async fn run(place: &Place, access: &Access) -> Result<()> {
    if !(std::io::stdin().is_terminal() && std::io::stdout().is_terminal()) {
        return Err(usage("--watch needs a terminal; in a script, use `sint pending --json` and `sint approve ID`"));
    }
    let config = place.config()?;
    let (name, voter) = (access.who.resolve(&config)?, access.who.voter(&config)?);
    let desk = Desk::open(place, access).await?;
    let (stop, keyboard) = (super::signal::stop()?, Keyboard::open()?);
    let watch = Watch { desk: &desk, name, voter, keyboard, skipped: HashSet::new() };
    let watched = tokio::select! { watched = watch.run() => watched, () = stop => Ok(()) };
    desk.close().await;
    watched
}

struct Watch<'a> {
    desk: &'a Desk,
    name: String,
    voter: Voter,
    keyboard: Keyboard,
    skipped: HashSet<String>,
}

enum Answer {
    Vote(Choice, Option<String>),
    Skip,
    Settled(Status),
    Quit,
}

impl Watch<'_> {
    async fn run(mut self) -> Result<()> {
        // A wrong address or key ends it here. Later failures are waited out.
        self.desk.list(Status::Pending).await?;
        print::out(format_args!("Watching for calls as {}. Press q to quit.", self.name));
        while let Some(shown) = self.next().await? {
            print::out(format_args!("\n{}", pending::card(&shown)));
            match self.ask(&shown).await? {
                Answer::Vote(choice, comment) => match self.desk.vote(&self.voter, &shown, choice, comment, None).await
                {
                    Ok(voted) => print::out(vote::outcome(&voted)),
                    Err(error) => print::error(&error.to_string()),
                },
                Answer::Skip => {
                    print::out("Skipped.");
                    self.skipped.insert(shown.id);
                }
                Answer::Settled(status) => {
                    print::out(format_args!("{} no longer waits: it is {}.", visible(&shown.id), status.as_str()));
                }
                Answer::Quit => break,
            }
        }
        Ok(())
    }

    /// The oldest call that this approver has yet to answer. `None` if they quit first.
    async fn next(&mut self) -> Result<Option<ApprovalView>> {
        let is_open = |call: &ApprovalView| {
            !self.skipped.contains(&call.id) && call.votes.iter().all(|vote| vote.approver != self.name)
        };
        let mut arrival = pin!(poll(async || {
            let waiting = self.desk.list(Status::Pending).await?;
            Ok(waiting.into_iter().filter(is_open).min_by_key(|call| call.created_at))
        }));
        loop {
            tokio::select! {
                call = &mut arrival => return Ok(Some(call)),
                key = self.keyboard.key() => if is_quit(&key?) { return Ok(None) },
            }
        }
    }

    async fn ask(&mut self, shown: &ApprovalView) -> Result<Answer> {
        let keys = [("a", "approve"), ("d", "deny"), ("c", "deny with a comment"), ("s", "skip"), ("q", "quit")];
        let keys = keys.map(|(key, meaning)| format!("  {} {meaning}", paint(BOLD, key))).join(" ");
        print::out(&keys);
        let status = async || Ok(Some(self.desk.get(&shown.id).await?.status).filter(|now| *now != Status::Pending));
        let (mut ready, mut has_warned) = (Instant::now() + STILL, false);
        loop {
            let key = tokio::select! {
                status = poll(&status) => return Ok(Answer::Settled(status)),
                key = self.keyboard.key() => key?,
            };
            let is_early = Instant::now() < ready;
            match key {
                key if is_quit(&key) => return Ok(Answer::Quit),
                _ if is_early && has_warned => {}
                _ if is_early => {
                    has_warned = true;
                    print::out(paint(DIM, "  That key came too soon to count. Read the call, then press again."));
                }
                Key::Char('a') => return Ok(Answer::Vote(Choice::Approve, None)),
                Key::Char('d') => return Ok(Answer::Vote(Choice::Deny, None)),
                Key::Char('s') => return Ok(Answer::Skip),
                // Nothing interrupts a comment, or the rest of it would be typed at the next card.
                Key::Char('c') => match self.keyboard.line("  Tell the agent why (Escape goes back): ").await? {
                    Some(comment) => {
                        return Ok(Answer::Vote(Choice::Deny, Some(comment).filter(|text| !text.is_empty())));
                    }
                    None => print::out(&keys),
                },
                _ => {}
            }
            ready = Instant::now() + STILL;
        }
    }
}

fn is_quit(key: &Key) -> bool {
    matches!(key, Key::Char('q' | '\x04') | Key::CtrlC)
}

/// Looks until there is something, and says so once if looking fails.
async fn poll<T>(look: impl AsyncFn() -> Result<Option<T>>) -> T {
    let mut was_failing = false;
    loop {
        let seen = look().await;
        if let (Err(error), false) = (&seen, std::mem::replace(&mut was_failing, seen.is_err())) {
            print::error(&format!("{error}; trying again"));
        }
        if let Ok(Some(found)) = seen {
            return found;
        }
        tokio::time::sleep(POLL).await;
    }
}
