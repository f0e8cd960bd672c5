//! One installation in a scratch folder, with an admin port of its own and a mock to stand in front of.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde_json::Value;
pub use sint::config::user_name as owner;
use tempfile::TempDir;

use super::{Client, DEADLINE, Ended, HOME, LATEST, Mock, Process, wait_for};

pub struct Site {
    pub home: PathBuf,
    pub admin: SocketAddr,
    /// The server, which is added under the name `notes`.
    pub mock: Mock,
    /// Given to every `sint` that is started.
    pub env: Vec<(&'static str, String)>,
    pub root: TempDir,
}

impl Site {
    /// Nothing is added yet. A held call is answered at once, unless [`Self::patient`] is used.
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let (home, mock) = (root.path().join("sint"), Mock::new(root.path().join("mock")));
        fs::create_dir(&home).unwrap();
        let site = Self { home, admin: free_address(), mock, env: Vec::new(), root };
        site.set("admin.listen", site.admin.to_string());
        site.set("approval.wait", "0s");
        site.set("notices.desktop", false);
        site
    }

    #[track_caller]
    pub fn sealed() -> Self {
        Self::sealed_with(|_| {})
    }

    /// Adds the mock after `prepare` has scripted it.
    #[track_caller]
    pub fn sealed_with(prepare: impl FnOnce(&Mock)) -> Self {
        let site = Self::new();
        prepare(&site.mock);
        site.add(&[]).exits(0);
        site.mock.forget();
        site
    }

    /// Held calls wait for longer than any test lasts.
    pub fn patient(self) -> Self {
        self.set("approval.wait", "5m");
        self
    }

    /// Sets a dotted key in `sint.toml`.
    pub fn set(&self, key: &str, value: impl Into<toml_edit::Value>) {
        let (path, draft) = (self.home.join("sint.toml"), self.root.path().join("draft.toml"));
        let mut config: toml_edit::DocumentMut = fs::read_to_string(&path).unwrap_or_default().parse().unwrap();
        let item = key.split('.').fold(config.as_item_mut(), |table, key| table[key].or_insert(toml_edit::table()));
        *item = toml_edit::value(value);
        fs::write(&draft, config.to_string()).unwrap();
        fs::rename(draft, path).unwrap();
    }

    pub fn lock(&self) -> PathBuf {
        self.home.join("locks").join("notes.lock.json")
    }

    /// `sint` with these words, cut off from the real user's files and settings.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sint"));
        command.args(words.split_whitespace()).current_dir(self.root.path()).env_clear();
        command.envs(std::env::vars_os().filter(|(name, _)| name.eq_ignore_ascii_case("SYSTEMROOT")));
        command.env(HOME, self.root.path()).env("SINT_HOME", &self.home).envs(self.env.clone());
        command
    }

    #[track_caller]
    pub fn sint(&self, words: &str) -> Ended {
        Process::run(self.command(words))
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, words: &str) -> String {
        self.sint(words).exits(0).stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn add(&self, flags: &[&str]) -> Ended {
        let mut command = self.command("add notes");
        command.args(flags).arg("--").args(self.mock.command());
        Process::run(command)
    }

    /// A relay whose client has said nothing yet.
    pub fn relay(&self) -> Client {
        Client::start(self.command("run notes"))
    }

    #[track_caller]
    pub fn connect(&self) -> Client {
        self.relay().greeted(LATEST)
    }

    #[track_caller]
    pub fn token(&self, flags: &str) -> String {
        self.ok(&format!("token issue {flags}"))
    }

    #[track_caller]
    pub fn connect_with(&self, token: &str) -> Client {
        let mut command = self.command("run notes");
        command.env("SINT_TOKEN", token);
        Client::start(command).greeted(LATEST)
    }

    #[track_caller]
    pub fn pending(&self) -> Vec<Value> {
        json_of(&self.ok("pending --json"))["approvals"].as_array().unwrap().clone()
    }

    /// Waits for a pending approval, and returns its id.
    #[track_caller]
    pub fn held(&self) -> String {
        wait_for("a pending approval", || self.pending().pop())["id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn approve(&self, id: &str) {
        self.ok(&format!("approve {id} --as {}", owner()));
    }

    #[track_caller]
    pub fn bearer(&self, approver: &str) -> String {
        self.ok(&format!("approver token --as {approver}"))
    }

    #[track_caller]
    pub fn ledger(&self) -> Vec<Value> {
        json_of(&self.ok("audit list --json"))["entries"].as_array().unwrap().clone()
    }

    /// Sends a request such as `GET /healthz` to the admin API, once a relay serves it.
    #[track_caller]
    pub fn api(&self, request: &str, bearer: Option<&str>) -> (u16, Value) {
        let mut stream = wait_for("the admin API", || TcpStream::connect(self.admin).ok());
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        let credential = bearer.map(|bearer| format!("Authorization: Bearer {bearer}\r\n")).unwrap_or_default();
        let head = format!("{request} HTTP/1.0\r\nHost: {}\r\nContent-Length: 0\r\n{credential}\r\n", self.admin);
        stream.write_all(head.as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), serde_json::from_str(body).unwrap_or_else(|_| body.into()))
    }

    /// Changes the store behind sint's back.
    pub fn sql(&self, statement: &'static str) {
        use sqlx::Connection;
        let options = sqlx::sqlite::SqliteConnectOptions::new().filename(self.home.join("sint.db"));
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let mut store = sqlx::SqliteConnection::connect_with(&options).await.unwrap();
            sqlx::raw_sql(statement).execute(&mut store).await.unwrap();
            store.close().await.unwrap();
        });
    }

    /// Every file under a folder of the installation.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        fn under(path: &Path) -> Vec<PathBuf> {
            let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
            entries.flat_map(|entry| under(&entry.unwrap().path())).collect()
        }
        under(&self.home.join(folder))
    }

    /// The files of the installation that contain `text`.
    pub fn files_with(&self, text: &str) -> Vec<PathBuf> {
        let holds =
            |path: &PathBuf| memchr::memmem::find(&fs::read(path).unwrap_or_default(), text.as_bytes()).is_some();
        self.files("").into_iter().filter(holds).collect()
    }
}

#[track_caller]
pub fn json_of(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("not JSON ({error}): {text}"))
}

/// A loopback port that is free, and that no other test was given.
pub fn free_address() -> SocketAddr {
    static GIVEN: Mutex<BTreeSet<SocketAddr>> = Mutex::new(BTreeSet::new());
    let mut free = std::iter::repeat_with(|| TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    free.find(|address| GIVEN.lock().unwrap().insert(*address)).unwrap()
}
