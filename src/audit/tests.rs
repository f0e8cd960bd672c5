use std::fs;

use serde_json::value::RawValue;

use super::*;
use crate::approval::{Authority, Choice, Counted, Roster, Voter};
use crate::config::{Config, Layout};
use crate::tier::Tier;

struct Written {
    folder: tempfile::TempDir,
    ledger: Ledger,
    head: Checkpoint,
}

impl Written {
    fn read<T: Send + 'static>(&self, read: impl FnOnce(&Shelf) -> T + Send + 'static) -> T {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let store = Store::open(&Config::load(Layout::in_folder(self.folder.path())).unwrap()).await.unwrap();
            store.save_checkpoint(&self.head.file, &self.ledger.key.sign(&self.head)).await.unwrap();
            Shelf::Folder(self.folder.path().to_owned(), store).with(read).await.unwrap()
        })
    }
}

fn written(entries: usize) -> Written {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::new(folder.path().to_owned(), SecretKey::generate(), u64::MAX);
    for n in 0..entries {
        ledger.note(&Entry {
            tool: Some(&format!("tool{}", n % 7)),
            arguments: Some("{}"),
            ..Entry::of(Event::Forward)
        });
    }
    let head = ledger.writer.lock().chain.clone().unwrap().head;
    Written { folder, ledger, head }
}

fn check(change: impl Fn(&str) -> String, verdict: &str) {
    let written = written(3);
    let (path, key) = (written.folder.path().join(&written.head.file), written.ledger.public_key());
    // Not every file system can delete a file that is open.
    written.ledger.writer.lock().chain = None;
    match change(&fs::read_to_string(&path).unwrap()) {
        text if text == "deleted" => fs::remove_file(path).unwrap(),
        text => fs::write(path, text).unwrap(),
    }
    let outcome = written.read(move |shelf| verify(shelf, &key));
    let said = outcome.map_or_else(|fault| fault.to_string(), |summary| format!("{} sound", summary.entries));
    assert!(said.contains(verdict), "{said}");
}

fn without_line(text: &str, number: usize) -> String {
    text.split_inclusive('\n').enumerate().filter(|(at, _)| at + 1 != number).map(|(_, line)| line).collect()
}

#[test]
fn verification_names_the_first_bad_entry() {
    check(str::to_owned, "4 sound");
    check(|text| format!("{text}{{\"seq\":5,\"at"), "4 sound");
    check(|text| text.replace("tool1", "tool9"), "entry 3: it does not follow");
    check(|text| without_line(text, 2), "entry 2: it does not follow");
    check(|text| without_line(text, 4), "entry 4: it is missing");
    check(|_| "deleted".into(), "the file is missing");
    check(|text| text.replace("\"format\":1", "\"format\":2"), "has format 2");
}

#[test]
fn a_chain_made_anew_does_not_match_its_checkpoint() {
    let rechained = |text: &str| {
        let mut hash = Digest::default();
        let relink = |line: &str| {
            let body = line.split(",\"hash\"").next().unwrap().replace("tool1", "tool9");
            hash = hash.then(&body);
            format!("{body},\"hash\":\"{hash}\"}}\n")
        };
        text.lines().map(relink).collect()
    };
    check(rechained, "entry 4: it differs from its signed checkpoint");
}

#[test]
fn the_latest_entries_are_found_across_blocks() {
    let written = written(5000);
    let seqs = |filter: &Filter, limit| {
        let filter = filter.clone();
        written.read(move |shelf| latest(shelf, &filter, limit)).unwrap().iter().map(|r| r.seq).collect::<Vec<_>>()
    };
    assert_eq!(seqs(&Filter::default(), 3), [4999, 5000, 5001]);
    let one_tool = Filter { tool: Some("tool0".into()), ..Filter::default() };
    assert_eq!(seqs(&one_tool, 9999), (2..5002).step_by(7).collect::<Vec<_>>());
}

const LATER_ROUND: &str = r#"{"again":"[masked]"}"#;

/// Each of `calls` went on a vote of `ops` for the call `{"a":1}`, and is recorded with the digest of that one.
fn check_bundle(calls: &[Option<&str>], change: impl Fn(String) -> String, verdict: &str) {
    let (mut written, key, digest) = (written(2), SecretKey::generate(), Digest::of(r#"{"a":1}"#));
    let (approver, signer) = ("ops".to_owned(), Authority::Key(key.public()));
    let votes = [Counted {
        vote: Voter::new("ops", key).vote("r1", digest, Choice::Approve, None, Timestamp::now()),
        approver,
        signer,
    }];
    for call in calls {
        let call = call.map(|call| RawValue::from_string(call.into()).unwrap());
        let approved = Entry {
            approval: Some("r1"),
            digest: Some(digest),
            votes: &votes,
            call: call.as_deref(),
            ..Entry::default()
        };
        let entry = match call.as_deref().map(RawValue::get) {
            None => Entry { code: Some("any"), ..Entry::default() },
            Some(LATER_ROUND) => Entry { votes: &[], ..approved },
            Some(_) => approved,
        };
        written.ledger.note(&Entry { event: Event::Forward, tier: Some(Tier::T2), ..entry });
        written.head = written.ledger.writer.lock().chain.clone().unwrap().head;
    }
    // What no checkpoint covers is nobody's word: it brings no key, and lists no call.
    let (unsigned, call) = ([Counted { approver: "planted".into(), ..votes[0].clone() }], RawValue::NULL);
    written.ledger.note(&Entry { votes: &unsigned, call: Some(call), ..Entry::of(Event::Forward) });
    let (key, path) = (written.ledger.key.clone(), written.folder.path().join("bundle"));
    let (bundle, keys) = written.read(move |shelf| {
        let (mut bytes, mut roster) = (Vec::new(), Roster::default());
        export(shelf, &key, &mut bytes).unwrap();
        signers(shelf, &key.public(), &mut roster).unwrap();
        (String::from_utf8(bytes).unwrap(), PublicKeys { ledger: key.public(), roster })
    });
    assert!(keys.roster.approvers.keys().all(|name| name == "ops"));
    fs::write(&path, change(bundle)).unwrap();
    let said =
        verify_bundle(&path, &keys).map_or_else(|fault| fault.to_string(), |report| crate::json::to_string(&report));
    assert!(said.contains(verdict), "{said}");
}

#[test]
fn a_bundle_shows_who_approved_which_call() {
    let (call, unchanged) = (Some(r#"{"a":1}"#), std::convert::identity);
    check_bundle(&[call], unchanged, r#""approvers":["ops"],"basis":"votes""#);
    check_bundle(&[call], unchanged, r#""call":{"a":1},"exact":true"#);
    check_bundle(&[Some(r#"{"a":"[masked]"}"#)], unchanged, r#""exact":false"#);
    check_bundle(&[Some(r#"{"a":2}"#)], unchanged, "entry 4: its call is not the one");
    check_bundle(&[call, call], unchanged, "entry 5: its votes are for another call, or were used before");
    check_bundle(&[call, Some(LATER_ROUND)], unchanged, r#""approvers":["ops"],"basis":"continuation""#);
    check_bundle(&[Some(LATER_ROUND)], unchanged, "no call before it has the votes");
    check_bundle(&[None], unchanged, "entry 4: this call went with no approval");
}

#[test]
fn a_bundle_that_was_touched_does_not_verify() {
    let call = [Some(r#"{"a":1}"#)];
    check_bundle(&call, |text| text.replace("tool1", "tool9"), "entry 3: it does not follow");
    check_bundle(&call, |text| without_line(&text, 6), "does not end in its list of files");
    check_bundle(&call, |text| without_line(&text, 5), "was changed after it was exported");
    check_bundle(
        &call,
        |text| text.replace(r#"entries\\\":4"#, r#"entries\\\":2"#),
        "is not signed by this ledger key",
    );
    check_bundle(&call, |text| text.replace(r#"\"format\":1"#, r#"\"format\":2"#), "has format 2");
}
