//! What sint adds to a T0 call, with the ledger on, measured against a relay that only copies bytes.
//!
//! Run it on one core, as `taskset -c 0 cargo bench`: across two, the time that an idle core takes to wake swamps
//! the figures. Compare ratios, since times move from machine to machine. `SINT_BIN` names another binary to measure.

#[path = "relay/floor.rs"]
mod floor;
#[path = "relay/load.rs"]
mod load;
#[path = "relay/server.rs"]
mod server;
#[path = "relay/stdio.rs"]
mod stdio;
#[path = "relay/workload.rs"]
mod workload;

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Command, ExitCode};
use std::{env, fs, thread};

use tempfile::TempDir;

use load::Transport;
use stdio::Connection;
use workload::Exchange;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const RUNS: usize = 3;

fn main() -> ExitCode {
    let outcome = match env::args().nth(1).as_deref() {
        Some("server") => server::serve(),
        Some("floor") => myself("server").and_then(floor::relay),
        _ => compare(),
    };
    if let Err(error) = &outcome {
        eprintln!("relay benchmark: {error}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

fn compare() -> Result<()> {
    let sint = Installation::with_sealed_server()?;
    println!("Medians of {RUNS} runs; cores in use: {}\n", thread::available_parallelism()?);
    println!("{:<40}{:>12}{:>12}{:>14}", "", "floor", "sint", "times slower");
    rows("stdio", || Connection::open(myself("floor")?), || Connection::open(sint.command(&["run", "bench"])))?;
    println!();
    cost_of_rules(&sint, "other tools", |n| format!("tool = 'bench/other_{n}'"))?;
    cost_of_rules(&sint, "other arguments", |n| format!("args.other_{n}.above = 1"))?;
    cost_of_rules(&sint, "other values", |n| format!("args.label.equals = 'other_{n}'"))?;
    cost_of_rules(&sint, "regexes on one argument", |n| format!("args.label.regex = '^other_{n}'"))
}

/// What 1,000 rules that a call does not meet add to it.
fn cost_of_rules(sint: &Installation, about: &str, condition: fn(usize) -> String) -> Result<()> {
    let rules = (0..1000).map(|n| format!("[[rule]]\nname = 'rule {n}'\n{}\ndeny = true\n", condition(n)));
    fs::write(sint.home.path().join("many.toml"), rules.collect::<String>())?;
    let latency = |policy| {
        let mut command = sint.command(&["run", "bench"]);
        command.env("SINT_POLICY", policy);
        load::latency(&mut Connection::open(command)?, &Exchange::small())
    };
    let added = (0..RUNS).map(|_| Ok(latency("many.toml")? - latency("default")?)).collect::<Result<_>>()?;
    println!("{:<40}{:>+21.1} µs", format!("1,000 rules, {about}"), load::median(added)? * 1e6);
    Ok(())
}

fn rows<T: Transport>(transport: &str, floor: impl Fn() -> Result<T>, sint: impl Fn() -> Result<T>) -> Result<()> {
    let [small, large_result, large_arguments] =
        &[Exchange::small(), Exchange::large_result(), Exchange::large_arguments()];
    let row = |title: &str, unit: fn(f64) -> String, seconds: &dyn Fn(Connect<'_, T>) -> Result<f64>| -> Result<()> {
        // In turns, so that a busy spell on the machine falls on both.
        let runs = (0..RUNS).map(|_| Ok((seconds(&floor)?, seconds(&sint)?)));
        let (floor, sint) = runs.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let (floor, sint) = (load::median(floor)?, load::median(sint)?);
        println!("{:<40}{:>12}{:>12}{:>14.1}", format!("{transport}, {title}"), unit(floor), unit(sint), sint / floor);
        Ok(())
    };
    let micros = |seconds: f64| format!("{:.1} µs", seconds * 1e6);
    let millis = |seconds: f64| format!("{:.2} ms", seconds * 1e3);
    let rate = |seconds: f64| format!("{:.0}/s", seconds.recip());

    row("one call at a time", micros, &|connect| load::latency(&mut connect()?, small))?;
    row("16 calls in flight", rate, &|connect| load::pace(&mut connect()?, small, 16))?;
    row("a 1 MB result", millis, &|connect| load::latency(&mut connect()?, large_result))?;
    row("1 MB of arguments", millis, &|connect| load::latency(&mut connect()?, large_arguments))?;
    row("start-up to the first result", millis, &|connect| load::start_up(connect, small))
}

type Connect<'a, T> = &'a dyn Fn() -> Result<T>;

/// This program in one of its other roles.
fn myself(role: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(role);
    Ok(command)
}

struct Installation {
    binary: OsString,
    home: TempDir,
}

impl Installation {
    fn with_sealed_server() -> Result<Self> {
        let binary = env::var_os("SINT_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_sint").into());
        let installation = Self { binary, home: TempDir::new()? };
        // Not the default address, which the user's own sint may need.
        let admin = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        fs::write(installation.home.path().join("sint.toml"), format!("[admin]\nlisten = \"{admin}\"\n"))?;

        let added = installation.command(&["add", "bench", "--"]).arg(env::current_exe()?).arg("server").output();
        let added = added.map_err(|error| format!("cannot start {}: {error}", installation.binary.display()))?;
        if !added.status.success() {
            return Err(format!("`sint add` failed: {}", String::from_utf8_lossy(&added.stderr)).into());
        }
        Ok(installation)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        // The user's own SINT_ variables would change what is measured.
        command.env_clear().envs(env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"SINT_")));
        command.env("SINT_HOME", self.home.path()).args(arguments);
        command
    }
}
