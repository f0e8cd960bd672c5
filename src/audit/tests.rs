use std::fs;

use super::*;

struct Written {
    folder: tempfile::TempDir,
    ledger: Ledger,
    head: Checkpoint,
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
    let Written { folder, ledger, head } = written(3);
    let path = folder.path().join(&head.file);
    match change(&fs::read_to_string(&path).unwrap()) {
        text if text == "deleted" => fs::remove_file(path).unwrap(),
        text => fs::write(path, text).unwrap(),
    }
    let outcome = verify(folder.path(), vec![(head.file.clone(), ledger.key.sign(&head))], &ledger.key.public());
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
    let Written { folder, .. } = written(5000);
    let seqs = |filter: &Filter, limit| {
        latest(folder.path(), filter, limit).unwrap().iter().map(|r| r.seq).collect::<Vec<_>>()
    };
    assert_eq!(seqs(&Filter::default(), 3), [4999, 5000, 5001]);
    let one_tool = Filter { tool: Some("tool0".into()), ..Filter::default() };
    assert_eq!(seqs(&one_tool, 9999), (2..5002).step_by(7).collect::<Vec<_>>());
}
