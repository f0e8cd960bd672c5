//! What sint adds to a T0 call, with the ledger on, measured against relays that read no message.
//!
//! Run it on one core, as `taskset -c 0 cargo bench`: across two, the time that an idle core takes to wake swamps
//! the figures. Compare ratios, since times move from machine to machine. `SINT_BIN` names another binary to measure.
//! The rows for HTTP need `nginx` on the PATH.

#[path = "relay/floor.rs"]
mod floor;
#[path = "relay/http.rs"]
mod http;
#[path = "relay/load.rs"]
mod load;
#[path = "relay/programs.rs"]
mod programs;
#[path = "relay/server.rs"]
mod server;
#[path = "relay/stdio.rs"]
mod stdio;
#[path = "relay/workload.rs"]
mod workload;

use std::process::ExitCode;
use std::{env, fs, thread};

use http::Connections;
use load::Transport;
use programs::{Installation, Listening, myself};
use stdio::Connection;
use workload::Exchange;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

type Unit = fn(f64) -> String;

const RUNS: usize = 5;
const MICROS: Unit = |seconds| format!("{:.1} µs", seconds * 1e6);
const MILLIS: Unit = |seconds| format!("{:.2} ms", seconds * 1e3);
const RATE: Unit = |seconds| format!("{:.0}/s", seconds.recip());

fn main() -> ExitCode {
    let outcome = match env::args().nth(1).as_deref() {
        Some("server") => env::args().nth(2).map_or_else(server::over_stdio, |address| server::over_http(&address)),
        Some("floor") => myself("server").and_then(floor::relay),
        _ => compare(),
    };
    if let Err(error) = &outcome {
        eprintln!("relay benchmark: {error}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

fn compare() -> Result<()> {
    let server = Listening::start(|address| {
        let mut command = myself("server")?;
        command.arg(address.to_string());
        Ok(command)
    })?;
    let sint = Installation::with_sealed(server.address)?;
    println!("Medians of {RUNS} runs; cores in use: {}\n", thread::available_parallelism()?);
    println!("{:<40}{:>12}{:>12}{:>14}", "", "floor", "sint", "ratio");
    let (floor, run) = (|| Connection::open(myself("floor")?), || Connection::open(sint.command(&["run", "bench"])));
    rows("stdio", floor, run)?;
    let small = &Exchange::small();
    row("stdio, start-up to the first result", MILLIS, || load::start_up(floor, small), || load::start_up(run, small))?;
    if cfg!(target_os = "linux") {
        let peak = |mut relay: Connection| load::latency(&mut relay, small).and_then(|_| relay.peak_memory());
        row("stdio, peak memory", |bytes| format!("{:.1} MB", bytes / 1e6), || peak(floor()?), || peak(run()?))?;
    }
    println!();
    cost_of_rules(&sint, "other tools", |n| format!("tool = 'bench/other_{n}'"))?;
    cost_of_rules(&sint, "other arguments", |n| format!("args.other_{n}.above = 1"))?;
    cost_of_rules(&sint, "other values", |n| format!("args.label.equals = 'other_{n}'"))?;
    cost_of_rules(&sint, "regexes on one argument", |n| format!("args.label.regex = '^other_{n}'"))?;

    let token = sint.run(&["token", "issue", "--subject", "bench", "--scope", "mcp://*"])?;
    let (nginx, daemon) = (sint.nginx(server.address)?, sint.serve()?);
    for (title, name) in [("HTTP to HTTP", "remote"), ("HTTP to stdio", "bench")] {
        println!();
        let through = |relay: &Listening| Ok(Connections::to(relay.address, name, &token));
        rows(title, || through(&nginx), || through(&daemon))?;
    }
    Ok(())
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
    let both = |title: &str, unit, seconds: &dyn Fn(&mut T) -> Result<f64>| {
        row(&format!("{transport}, {title}"), unit, || seconds(&mut floor()?), || seconds(&mut sint()?))
    };
    let [small, large_result, large_prose, large_arguments] =
        &[Exchange::small(), Exchange::large_result(), Exchange::large_prose(), Exchange::large_arguments()];
    both("one call at a time", MICROS, &|relay| load::latency(relay, small))?;
    both("16 calls in flight", RATE, &|relay| load::pace(relay, small, 16))?;
    both("a 1 MB result", MILLIS, &|relay| load::latency(relay, large_result))?;
    both("a 1 MB result of prose", MILLIS, &|relay| load::latency(relay, large_prose))?;
    both("1 MB of arguments", MILLIS, &|relay| load::latency(relay, large_arguments))
}

fn row(title: &str, unit: Unit, floor: impl Fn() -> Result<f64>, sint: impl Fn() -> Result<f64>) -> Result<()> {
    // In turns, so that a busy spell on the machine falls on both.
    let (floors, own): (Vec<_>, Vec<_>) = (0..RUNS).map(|_| Ok((floor()?, sint()?))).collect::<Result<_>>()?;
    let (floor, sint) = (load::median(floors)?, load::median(own)?);
    println!("{title:<40}{:>12}{:>12}{:>14.2}", unit(floor), unit(sint), sint / floor);
    Ok(())
}
