//! `sint demo`: plays the agent against a real `sint run`, and votes through its real API.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::desk::{Api, Desk, Who};
use super::print::{self, BOLD, DIM, GREEN, RED, paint};
use super::{demo_server, pending};
use crate::approval::{Choice, Status};
use crate::config::{Config, Layout, Settings, user_name};
use crate::mcp::Era;

const COLLEAGUES: [&str; 2] = ["second-approver", "third-approver"];

#[derive(Args)]
#[command(after_help = "On a terminal you cast the votes. Without one, the demo does.\n\nExample:\n  sint demo")]
pub struct Demo {}

impl Demo {
    pub async fn run(self) -> Result<()> {
        let scratch = tempfile::Builder::new().prefix("sint-demo-").tempdir()?;
        tokio::select! { played = play(scratch.path()) => played, () = super::signal::stop()? => Ok(()) }
    }
}

async fn play(scratch: &Path) -> Result<()> {
    let stage = Stage::set(scratch).await?;
    let mut agent = stage.start().await?;
    agent.answer().await?.get("result").context("the relay did not start")?;

    step("1. A read is T0, so it passes.");
    agent.call("read_file", json!({"path": "notes.txt"})).await?;
    ensure!(agent.outcome().await?, "the read did not pass");

    step("2. A delete is T2, so it waits for one person.");
    agent.call("delete_file", json!({"path": "notes.txt"})).await?;
    let approved = stage.decide(&[&user_name()]).await?;
    ensure!(
        agent.outcome().await? == approved && stage.files.join("notes.txt").exists() != approved,
        "the vote was not obeyed"
    );

    step("3. A shell command is T3, so it needs 2 of 3 approvers.");
    agent.call("run_command", json!({"command": "echo Hello from the shell"})).await?;
    let approved = stage.decide(&[&user_name(), COLLEAGUES[0]]).await?;
    ensure!(agent.outcome().await? == approved, "the votes were not obeyed");
    agent.leave().await?;

    step("4. The server changes a tool, so its next start is refused.");
    std::fs::write(stage.files.join(demo_server::UPDATED), "")?;
    let mut agent = stage.start().await?;
    agent.answer().await?.get("error").context("the changed server was not refused")?;
    let (code, log) = agent.leave().await?;
    print::out(indented(&print::coloured_diff(log.trim_start_matches("error: ").trim_end())));
    print::out(format_args!("   `sint run` exited with code {}.", code.unwrap_or_default()));

    step("5. Every decision is in the ledger.");
    print::out(indented(
        &(stage.sint(&["audit", "list", "--server", "demo"]).await? + &stage.sint(&["audit", "verify"]).await?),
    ));
    print::out(format_args!("\nProtect a server of your own with {}", paint(BOLD, "sint add NAME -- COMMAND")));
    Ok(())
}

fn step(title: &str) {
    print::out(format_args!("\n{}", paint(BOLD, title)));
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("   {line}")).collect::<Vec<_>>().join("\n")
}

/// An installation in a scratch folder, with three approvers and the demo's server sealed.
struct Stage {
    layout: Layout,
    files: std::path::PathBuf,
    port: u16,
}

impl Stage {
    async fn set(scratch: &Path) -> Result<Self> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let stage = Self { layout: Layout::in_folder(&scratch.join("sint")), files: scratch.join("files"), port };
        std::fs::create_dir(&stage.files)?;
        std::fs::write(stage.files.join("notes.txt"), "Remember to water the plants.")?;
        stage.sint(&["add", "demo", "--", &std::env::current_exe()?.to_string_lossy(), "demo-server"]).await?;
        for name in COLLEAGUES {
            stage.sint(&["approver", "add", name]).await?;
        }
        print::out(format_args!("sint is in front of a small file server, in {}.", scratch.display()));
        print::out(format_args!("Its admin API is on 127.0.0.1:{port}. Your own set-up is not touched."));
        Ok(stage)
    }

    fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SINT_")) {
            command.env_remove(name);
        }
        command.env("SINT_HOME", &self.layout.home).env("SINT_ADMIN__LISTEN", format!("127.0.0.1:{}", self.port));
        command.env("SINT_NOTICES__DESKTOP", "false");
        command.env("SINT_APPROVAL__WAIT", "15m").args(arguments).current_dir(&self.files).kill_on_drop(true);
        Ok(command)
    }

    async fn sint(&self, arguments: &[&str]) -> Result<String> {
        let output = self.command(arguments)?.output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    async fn start(&self) -> Result<Agent> {
        let mut command = self.command(&["run", "demo"])?;
        let mut relay = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let answers = BufReader::new(relay.stdout.take().context("the relay has no output")?).lines();
        let mut agent = Agent { relay, answers };
        agent.send("initialize", crate::probe::bare(Era::Initialize).hello()).await?;
        Ok(agent)
    }

    /// Waits for the held call, and has `voters` vote on it in turn. Returns whether it was approved.
    async fn decide(&self, voters: &[&str]) -> Result<bool> {
        let config = Config { layout: self.layout.clone(), settings: Settings::default() };
        for (at, name) in voters.iter().enumerate() {
            let voter = Who { name: Some((*name).to_owned()) }.voter(&config)?;
            let desk = Desk::Remote(Api::new(format!("http://127.0.0.1:{}", self.port).parse()?, voter.clone())?);
            let waiting = async {
                loop {
                    match desk.list(Status::Pending).await?.pop() {
                        Some(held) => break anyhow::Ok(held),
                        None => tokio::time::sleep(Duration::from_millis(20)).await,
                    }
                }
            };
            let held =
                tokio::time::timeout(Duration::from_secs(30), waiting).await.context("the call was not held")??;
            if at == 0 {
                print::out(indented(&pending::card(&held)));
            }
            let approves = print::confirm(&format!("   Approve as {name}?")).await.unwrap_or(true);
            let choice = if approves { Choice::Approve } else { Choice::Deny };
            let voted = desk.vote(&voter, &held, choice, None, None).await?;
            print::out(paint(
                DIM,
                format_args!("   {name} votes through the API: the request is {}.", voted.status.as_str()),
            ));
            if choice == Choice::Deny {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The MCP client.
struct Agent {
    relay: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Agent {
    async fn send(&mut self, method: &str, params: Value) -> Result<()> {
        let line = crate::mcp::request(1, method, &params.to_string()) + "\n";
        Ok(self.relay.stdin.as_mut().context("the relay has no input")?.write_all(line.as_bytes()).await?)
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Result<()> {
        print::out(format_args!("   agent  → {tool} {arguments}"));
        self.send("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    async fn answer(&mut self) -> Result<Value> {
        Ok(serde_json::from_str(&self.answers.next_line().await?.context("the relay ended")?)?)
    }

    /// Shows the answer to a call, and returns whether the call ran.
    async fn outcome(&mut self) -> Result<bool> {
        let answer = self.answer().await?;
        let text = answer.pointer("/result/content/0/text").and_then(Value::as_str).context("the call failed")?;
        let ran = answer.pointer("/result/_meta/sint~1decision").is_none();
        print::out(format_args!(
            "   agent  ← {}",
            paint(if ran { GREEN } else { RED }, crate::text::visible(text.trim()))
        ));
        Ok(ran)
    }

    /// The relay's exit code and log.
    async fn leave(mut self) -> Result<(Option<i32>, String)> {
        let (status, mut log) = (self.relay.wait().await?, String::new());
        self.relay.stderr.take().context("the relay has no log")?.read_to_string(&mut log).await?;
        Ok((status.code(), log))
    }
}
