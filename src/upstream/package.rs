//! The package that a launcher such as `npx` or `uvx` would fetch, and pinning it to one version.

use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use super::{Environment, Failure, program};
use crate::config::{Config, Server, files};
use crate::text::brief;

/// Options of the launchers that take a value, which must not be mistaken for the package.
const WITH_VALUE: &[&str] = &[
    "-c",
    "--call",
    "-w",
    "--workspace",
    "--registry",
    "--cache",
    "--prefix",
    "--userconfig",
    "--loglevel",
    "--node-options",
    "--with",
    "--with-editable",
    "--with-requirements",
    "-p",
    "--python",
    "--index",
    "--default-index",
    "-i",
    "--index-url",
    "--extra-index-url",
    "-f",
    "--find-links",
    "--constraints",
    "--overrides",
    "--env-file",
    "--directory",
    "--project",
    "--config-file",
    "--cache-dir",
    "--prerelease",
    "--exclude-newer",
    "--index-strategy",
    "--resolution",
    "--color",
    "--refresh-package",
    "--reinstall-package",
    "--link-mode",
    "--python-preference",
    "--keyring-provider",
];
/// Those that decide which version is found.
const FOR_LOOKUP: &[&str] = &[
    "--registry",
    "--userconfig",
    "--python",
    "-p",
    "--index",
    "--default-index",
    "-i",
    "--index-url",
    "--extra-index-url",
    "-f",
    "--find-links",
    "--prerelease",
    "--exclude-newer",
    "--index-strategy",
    "--config-file",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Registry {
    Npm,
    PyPi,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Package {
    registry: Registry,
    /// With its extras, if it has any.
    pub name: String,
    /// A version, a range, a tag or nothing, as it was written after the name.
    wanted: String,
    /// Which argument names it, and what comes before the name there.
    at: usize,
    prefix: String,
    options: Vec<String>,
}

impl Package {
    /// `None` for any other command, and for a package from a path, a URL or a repository.
    pub fn of(server: &Server) -> Option<Self> {
        let words: Vec<_> = server.args.iter().map(String::as_str).collect();
        let (registry, mut at) = match (program(server.command.as_deref()?), words.as_slice()) {
            ("npx", _) => (Registry::Npm, 0),
            ("cmd", ["/c" | "/C", "npx", ..]) => (Registry::Npm, 2),
            ("uvx", _) => (Registry::PyPi, 0),
            ("uv", ["tool", "run", ..]) => (Registry::PyPi, 2),
            _ => return None,
        };
        let naming: &[&str] = if registry == Registry::Npm { &["-p", "--package"] } else { &["--from"] };
        let (mut options, mut named) = (Vec::new(), None);
        while let Some(word) = words.get(at).filter(|word| word.starts_with('-')) {
            let (flag, inline) = word.split_once('=').map_or((*word, false), |(flag, _)| (flag, true));
            let length = if !inline && (naming.contains(&flag) || WITH_VALUE.contains(&flag)) { 2 } else { 1 };
            if naming.contains(&flag) {
                named = named.or(Some((at + length - 1, if inline { flag.len() + 1 } else { 0 })));
            } else if FOR_LOOKUP.contains(&flag) {
                options.extend(server.args.get(at..at + length)?.iter().cloned());
            }
            at += length;
        }
        let (at, skip) = named.unwrap_or((at, 0));
        let (prefix, spec) = words.get(at)?.split_at_checked(skip)?;
        let end = spec.char_indices().skip(1).find(|(_, c)| "@=<>~!".contains(*c)).map_or(spec.len(), |(at, _)| at);
        let (name, wanted) = spec.split_at(end);
        let unscoped = name.strip_prefix('@').and_then(|name| name.split_once('/')).map_or(name, |(_, name)| name);
        let is_plain =
            unscoped.starts_with(|c: char| c.is_ascii_alphanumeric()) && !unscoped.contains(['/', '\\', ':']);
        let is_file = [".tgz", ".whl", ".gz", ".py", ".zip"].iter().any(|ending| name.ends_with(ending));
        (is_plain && !is_file && !wanted.contains([':', '/'])).then(|| Self {
            registry,
            name: name.trim().to_owned(),
            wanted: wanted.to_owned(),
            at,
            prefix: prefix.to_owned(),
            options,
        })
    }

    pub fn pinned_version(&self) -> Option<&str> {
        let version = self.wanted.strip_prefix('@').or(self.wanted.strip_prefix("=="))?;
        let is_whole = match self.registry {
            Registry::Npm => {
                version.split(['-', '+']).next()?.split('.').filter(|part| part.parse::<u64>().is_ok()).count() == 3
            }
            Registry::PyPi => version.starts_with(|c: char| c.is_ascii_digit()),
        };
        (is_whole && version.chars().all(|c| c.is_ascii_alphanumeric() || ".-+!".contains(c))).then_some(version)
    }

    /// The same package with no wish for a version, or with this one.
    pub fn wanting(self, version: Option<&str>) -> Self {
        Self { wanted: format!("@{}", version.unwrap_or("latest")), ..self }
    }

    /// `server` with this package at the version that its launcher would choose now, and that version.
    pub async fn pin(&self, config: &Config, name: &str, server: &Server) -> Result<(Server, String), Failure> {
        let version = match self.pinned_version() {
            Some(version) => version.to_owned(),
            None => self.look_up(config, name, server).await.map_err(|why| {
                Failure(format!(
                    "the version of `{}` could not be found ({}); name an exact one",
                    self.name,
                    brief(&server.masker(config).text(&why), 300)
                ))
            })?,
        };
        let mut server = server.clone();
        if let Some(word) = server.args.get_mut(self.at) {
            *word = format!(
                "{}{}{}{version}",
                self.prefix,
                self.name,
                if self.registry == Registry::Npm { "@" } else { "==" }
            );
        }
        Ok((server, version))
    }

    /// Asks the launcher's own tool, in the server's environment, so that mirrors, proxies and certificates apply.
    async fn look_up(&self, config: &Config, name: &str, server: &Server) -> Result<String, String> {
        let environment = Environment::of(config, name, server);
        environment
            .folders
            .iter()
            .try_for_each(|folder| files::make_private_folder(folder))
            .map_err(|error| error.to_string())?;
        let requirement = match (self.registry, self.wanted.strip_prefix('@')) {
            (Registry::PyPi, Some("latest")) => self.name.clone(),
            (Registry::PyPi, Some(version)) => format!("{}=={version}", self.name),
            _ => format!("{}{}", self.name, self.wanted),
        };
        let (tool, words) = match self.registry {
            Registry::Npm => ("npm", vec!["view", &requirement, "version", "--json"]),
            Registry::PyPi => {
                ("uv", vec!["pip", "compile", "-", "--no-deps", "--no-header", "--no-annotate", "--refresh"])
            }
        };
        let program = environment.find(tool).ok_or_else(|| format!("`{tool}` is not in the server's PATH"))?;
        // Confined like the server, which can write the private home that this reads its settings from.
        let mut online = server.clone();
        online.confine.network = true;
        let mut command =
            super::confine::command(config, name, &online, &environment, &program).map_err(|failure| failure.0)?;
        command.args(words).args(&self.options).env_clear().envs(&environment.variables).kill_on_drop(true);
        command
            .current_dir(environment.cwd.as_deref().unwrap_or(".".as_ref()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let asking = async {
            let mut child = command.spawn()?;
            if let Some(mut input) = child.stdin.take() {
                let _ = input.write_all(requirement.as_bytes()).await;
            }
            child.wait_with_output().await
        };
        let output = tokio::time::timeout(config.settings.limits.start.0, asking)
            .await
            .map_err(|_| "the registry did not answer")?;
        let output = output.map_err(|error| error.to_string())?;
        let version = newest(&String::from_utf8_lossy(&output.stdout)).filter(|_| output.status.success());
        version.ok_or_else(|| String::from_utf8_lossy(&output.stderr).split_whitespace().collect::<Vec<_>>().join(" "))
    }
}

/// The highest version in npm's JSON string or list, or in uv's `name==version`.
fn newest(output: &str) -> Option<String> {
    let words =
        output.split(|c: char| c.is_whitespace() || "\"[],".contains(c)).filter_map(|word| word.rsplit("==").next());
    let versions = words.filter(|word| {
        word.starts_with(|c: char| c.is_ascii_digit())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || ".-+!".contains(c))
    });
    let rank = |version: &&str| {
        (
            version.split(['.', '-']).take(3).map(|part| part.parse::<u64>().ok()).collect::<Vec<_>>(),
            !version.contains('-'),
        )
    };
    versions.max_by_key(rank).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `expected` is the package's name, and its version if that is exact.
    fn check(line: &str, expected: Option<(&str, Option<&str>)>) {
        let mut words = line.split(' ').map(str::to_owned);
        let package = Package::of(&Server { command: words.next(), args: words.collect(), ..Server::default() });
        assert_eq!(
            package.as_ref().map(|package| (package.name.as_str(), package.pinned_version())),
            expected,
            "{line}"
        );
    }

    #[test]
    fn the_package_is_found_among_the_options() {
        check("npx -y @scope/server /data", Some(("@scope/server", None)));
        check("/opt/npx --registry https://r.example -y server@1.2.3-rc.1", Some(("server", Some("1.2.3-rc.1"))));
        check("npx --package=@scope/kit@1.2 serve", Some(("@scope/kit", None)));
        check("cmd /c npx -y server@latest", Some(("server", None)));
        check("uvx -p 3.12 --with extra server[cli]==2.0", Some(("server[cli]", Some("2.0"))));
        check("uv tool run --from kit>=1 serve", Some(("kit", None)));
        check("uvx server==1.*", Some(("server", None)));
    }

    #[test]
    fn what_no_registry_has_is_left_alone() {
        for line in [
            "node server.js",
            "npx ./local",
            "npx owner/repo",
            "uvx --from git+https://h.example/r serve",
            "uvx x.whl",
            "npx",
        ] {
            check(line, None);
        }
    }

    #[test]
    fn the_highest_version_wins() {
        assert_eq!(newest("[\n \"1.10.0\",\n \"1.9.0\", \"1.10.0-rc.1\"]").as_deref(), Some("1.10.0"));
        assert_eq!(newest("2captcha-server==2026.1.14\n").as_deref(), Some("2026.1.14"));
    }
}
