//! Code that nobody here has reviewed: installed by a tool, or fetched anew whenever the server starts.

use super::reading::{acting, can, purpose_mentions, report};
use crate::scan::Severity::*;
use crate::scan::{Check, Findings, Kind, Owner, Subject};
use crate::secret::Masker;
use crate::tier::Capability;

pub(super) const CHECK: Check = Check {
    name: "supply_chain",
    kind: Kind::Exposure,
    about: "A tool that installs or runs fetched code, or a launch command that is not pinned to one version.",
    advice: "Pin the server to an exact version or digest, and hold installs for approval.",
    run,
};

const FETCHES: &[&str] =
    &["download and run", "download and execute", "downloads and runs", "downloads and executes", "from a url"];
/// The flags of package runners and container engines that are not followed by a value.
const SWITCHES: &[&str] = &[
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "--silent",
    "-i",
    "-t",
    "-it",
    "-d",
    "--rm",
    "--init",
    "--interactive",
    "--tty",
    "--privileged",
    "--read-only",
    "--bun",
    "--isolated",
    "--no-cache",
    "--refresh",
    "--native-tls",
    "--offline",
    "--prefer-online",
    "--prefer-offline",
    "--",
];

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    for (tool, name) in acting(&subject.server.tools) {
        let installs = name.has("install")
            || name.has("add load upgrade") && name.has("package plugin extension dependency dependencies chart");
        if can(tool, Capability::Execute) && purpose_mentions(tool, FETCHES) {
            report(findings, High, tool, "Runs code that it downloads");
        } else if installs && !name.looks_or_undoes() {
            report(findings, Medium, tool, "Installs third-party code");
        }
    }
    let command = &subject.server.command;
    let mut add =
        |severity, title| findings.add(severity, Owner::Server, title, &Masker::PLAIN.words(command).join(" "));
    if pipes_a_download(&command.join(" ")) {
        add(High, "Starts by piping a download into an interpreter");
    }
    // A shell's script is one argument with many words.
    let words: Vec<_> = command.iter().flat_map(|word| word.split_whitespace()).collect();
    if let Some(title) = unpinned(&words) {
        add(Medium, title);
    }
}

fn program(word: &str) -> &str {
    word.rsplit(['/', '\\']).next().unwrap_or(word).trim_end_matches(".exe").trim_end_matches(".cmd")
}

fn pipes_a_download(line: &str) -> bool {
    let runs = |stage: &str, programs: &[&str]| stage.split_whitespace().any(|word| programs.contains(&program(word)));
    let mut after = line.split('|').skip_while(|stage| !runs(stage, &["curl", "wget", "irm", "iwr"])).skip(1);
    after.any(|stage| runs(stage, &["sh", "bash", "zsh", "python", "python3", "node", "iex"]))
}

fn unpinned(words: &[&str]) -> Option<&'static str> {
    let is_runner =
        |word: &&str| matches!(program(word), "npx" | "bunx" | "pnpx" | "dlx" | "uvx" | "docker" | "podman");
    let (runner, arguments) = words.get(words.iter().position(is_runner)?..)?.split_first()?;
    match program(runner) {
        "docker" | "podman" => {
            let image = operand(arguments.get(arguments.iter().position(|word| *word == "run")? + 1..)?, &[])?;
            let tag = image.rsplit('/').next()?.split_once(':').map(|(_, tag)| tag);
            tag.is_none_or(|tag| tag == "latest").then_some("Starts from whichever image is the latest")
        }
        runner => {
            let is_python = runner == "uvx";
            let package = operand(arguments, if is_python { &["--from"] } else { &["-p", "--package"] })?;
            (!is_pinned(package, is_python)).then_some("Starts from a package with no exact version")
        }
    }
}

/// The value of one of the `naming` flags, or else the first argument that is neither a flag nor a flag's value.
fn operand<'a>(arguments: &[&'a str], naming: &[&str]) -> Option<&'a str> {
    let mut arguments = arguments.iter().copied();
    while let Some(word) = arguments.next() {
        match word.split_once('=') {
            _ if !word.starts_with('-') => return Some(word),
            Some((flag, value)) if naming.contains(&flag) => return Some(value),
            None if naming.contains(&word) => return arguments.next(),
            None if !SWITCHES.contains(&word) => _ = arguments.next(),
            _ => {}
        }
    }
    None
}

fn is_pinned(package: &str, is_python: bool) -> bool {
    let version = package
        .rsplit_once(['@', '=', '#'])
        .filter(|(name, _)| !name.ends_with(['>', '<', '~', '!']))
        .map_or("", |(_, version)| version);
    let numbers = version.split('.').take_while(|part| part.starts_with(|c: char| c.is_ascii_digit())).count();
    // To npm, `1.2` is a range.
    let is_exact = numbers >= if is_python { 1 } else { 3 } && !version.contains('*');
    let is_commit = version.len() == 40 && version.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_exact || is_commit || package.starts_with(['.', '/'])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::exposure::fixture::*;

    #[test]
    fn unreviewed_code_is_reported_and_pinned_code_is_not() {
        let check = |line: &str| {
            severities(
                &CHECK,
                &[crate::scan::Server { command: line.split(' ').map(Into::into).collect(), ..offering("demo", "") }],
            )
        };
        assert_eq!(of_names(&CHECK, "install_package"), [Medium]);
        assert_eq!(of_names(&CHECK, "list_packages uninstall_package"), []);
        assert_eq!(check("npx -y @example/server"), [Medium]);
        assert_eq!(check("npx -y @example/server@1.2"), [Medium]);
        assert_eq!(check("npx -y @example/server@1.2.3"), []);
        assert_eq!(check("uvx example>=1.2"), [Medium]);
        assert_eq!(check("uvx --python 3.12 --from example==1.2 serve"), []);
        assert_eq!(check("docker run -i -v a:b example.com:5000/server"), [Medium]);
        assert_eq!(check("docker run -i -e HOME example/server:1.2"), []);
        assert_eq!(check("sh -c curl https://example.com/run | sh"), [High]);
        assert_eq!(check("sh -c curl https://example.com/run | jq"), []);
    }
}
