//! The command line. Each file is one command: it parses, calls the library, and prints.

mod add;
mod approver;
mod audit;
mod bypass;
mod console;
mod demo;
mod demo_server;
mod desk;
mod doctor;
mod enrol;
mod entry;
mod env;
mod explain;
mod grants;
mod health;
mod init;
mod inspect;
mod install;
mod keyboard;
mod log;
mod login;
mod manual;
mod passphrase;
mod pending;
mod policy;
mod print;
mod run;
mod scan;
mod seal;
mod serve;
mod signal;
mod status;
mod stop;
mod target;
mod token;
mod uninstall;
mod upgrade;
mod verify;
mod vote;
mod watch;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::approval::Choice;
use crate::config::{Config, ConfigError, Layout};
use crate::gate::{ChangeError, Installation, OpenError, Unfit};

/// A gate between an MCP client and its servers: dangerous calls wait for people, and a changed server is refused
#[derive(Parser)]
#[command(name = "sint", version, max_term_width = 100)]
#[command(
    after_help = "Example:\n  sint demo\n  sint add files -- npx -y @modelcontextprotocol/server-filesystem ~/notes"
)]
struct Cli {
    #[command(flatten)]
    place: Place,
    /// Print the claude_desktop_config.json entries of every configured server
    #[arg(long)]
    emit_claude_config: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

/// Which installation a command is about.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Installation")]
struct Place {
    /// Keep everything in this one folder
    #[arg(long, global = true, env = "SINT_HOME", value_name = "DIR")]
    home: Option<OsString>,
    /// Read settings from this file, which may be read-only
    #[arg(long, global = true, env = "SINT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// See the whole job on a built-in server, in a scratch folder
    Demo(demo::Demo),
    /// Make the keys, the store and a first approver
    Init(init::Init),
    /// Put sint in front of the servers in your clients' configs
    Install(install::Install),
    /// Undo `sint install`
    Uninstall(uninstall::Uninstall),
    /// Inspect and seal a server, save it, and print its client entry
    Add(add::Add),
    /// Log in to a remote server that asks for it
    Login(login::Login),
    /// Delete and revoke a remote server's login
    Logout(login::Logout),
    /// Relay one server over standard input and output
    Run(run::Run),
    /// Serve every configured server over Streamable HTTP
    Serve(serve::Serve),
    /// Ask the local `sint serve` whether it is ready
    Health(health::Health),
    /// List the calls that wait for approval
    Pending(pending::Pending),
    /// Approve a waiting call
    #[command(after_help = "Example:\n  sint approve 3f9c01ab27de --as ops")]
    Approve(vote::Approve),
    /// Deny a waiting call
    #[command(after_help = "Example:\n  sint deny 3f9c01ab27de --comment 'Use the staging database'")]
    Deny(vote::Vote),
    /// Open the console in a browser, signed in
    Console(console::Console),
    /// List or revoke what callers may do without asking again
    Grants(grants::Grants),
    /// Show each server's state and the protection in force
    Status(status::Status),
    /// Look for problems, and give the command that mends each
    Doctor(doctor::Doctor),
    /// Deny every new call, to one server or to all
    #[command(after_help = "Example:\n  sint stop\n  sint stop files --caller agent:ci")]
    Stop(stop::Switch),
    /// Lift `sint stop`, and the breaker's stops
    #[command(after_help = "Example:\n  sint resume files")]
    Resume(stop::Switch),
    /// List or clear what agents are marked for
    Marks(stop::Marks),
    /// Check or print a policy
    #[command(subcommand, after_help = "Example:\n  sint policy check")]
    Policy(policy::Policy),
    /// Show the verdict that a call would get, and its grounds
    Explain(explain::Explain),
    /// Manage the people who approve
    #[command(subcommand, after_help = "Example:\n  sint approver list")]
    Approver(approver::Approver),
    /// Manage agents' capability tokens
    #[command(subcommand, after_help = "Example:\n  sint token issue --subject agent:ci --scope 'mcp://files/read_*'")]
    Token(token::Token),
    /// Rate a server's tools, and check it for deception and exposure
    Scan(scan::Scan),
    /// Show what a live server offers
    Inspect(inspect::Inspect),
    /// Write a server's lock, showing what changes
    Seal(seal::Seal),
    /// Compare a live server with its lock
    Verify(verify::Verify),
    /// Show which variables a server is given, and which are withheld
    Env(env::Env),
    /// Show what a newer version of a server changes, and seal it if accepted
    Upgrade(upgrade::Upgrade),
    /// Read and check the ledger
    #[command(subcommand, after_help = "Example:\n  sint audit list --event deny")]
    Audit(audit::Audit),
    /// Print completions for a shell
    Completions(manual::Completions),
    /// Print the man page
    Man(manual::Man),
    #[command(hide = true)]
    DemoServer(demo_server::DemoServer),
}

/// An error with an exit code of its own.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Exit {
    code: u8,
    /// Empty if it has been said already.
    message: String,
}

fn usage(message: impl ToString) -> anyhow::Error {
    Exit { code: 2, message: message.to_string() }.into()
}

fn refused(message: impl ToString) -> anyhow::Error {
    Exit { code: 6, message: message.to_string() }.into()
}

fn quietly(code: u8) -> anyhow::Error {
    Exit { code, message: String::new() }.into()
}

fn exit_code(error: &anyhow::Error) -> u8 {
    if error.downcast_ref::<ChangeError>().is_some_and(|error| error.http_status() < 500) {
        return 2;
    }
    let config = match error.downcast_ref() {
        Some(OpenError::Config(config)) => Some(config),
        _ => error.downcast_ref::<ConfigError>(),
    };
    match (error.downcast_ref::<Exit>(), error.downcast_ref::<Unfit>(), config) {
        (Some(exit), ..) => exit.code,
        (_, Some(unfit), _) => unfit.exit_code(),
        (.., None | Some(ConfigError::File { .. })) => 1,
        (.., Some(_)) => 2,
    }
}

pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let arguments: Vec<_> = arguments.into_iter().collect();
    #[cfg(unix)]
    if arguments.get(1).is_some_and(|first| first == crate::upstream::group::KEEPER) {
        return if crate::upstream::group::keep().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    #[cfg(target_os = "linux")]
    if let [_, first, rest @ ..] = arguments.as_slice()
        && first == crate::upstream::confine::ENTRY
    {
        let entered = crate::upstream::confine::enter(rest).inspect_err(|error| print::error(&format!("{error:#}")));
        return if entered.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) => {
            // For `scan`, 2 means that something critical was found.
            let loosely = Cli::command().ignore_errors(true).try_get_matches_from(&arguments);
            let is_scan = loosely.is_ok_and(|matches| matches.subcommand_name() == Some("scan"));
            let _ = error.print();
            return if !error.use_stderr() {
                0
            } else if is_scan {
                1
            } else {
                2
            }
            .into();
        }
    };
    let is_daemon = matches!(cli.command, Some(Command::Serve(_)));
    let format = matches!(cli.command, Some(Command::Serve(_) | Command::Run(_)))
        .then(|| cli.place.config().ok())
        .flatten()
        .map(|config| config.settings.log.format);
    log::start(format.unwrap_or_default());
    // One conversation, or one core, is served fastest by one thread.
    let mut runtime = match is_daemon && std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
        true => tokio::runtime::Builder::new_multi_thread(),
        false => tokio::runtime::Builder::new_current_thread(),
    };
    let outcome = runtime.enable_all().build().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(Box::pin(dispatch(cli)));
        // A read of standard input that is still waiting would hold up an orderly shutdown for ever.
        runtime.shutdown_background();
        outcome
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    print::error(&error.downcast_ref::<Unfit>().map_or_else(|| error.to_string(), Unfit::report));
    exit_code(&error).into()
}

async fn dispatch(Cli { place, emit_claude_config, command }: Cli) -> Result<()> {
    let command = match (command, emit_claude_config) {
        (None, true) => return entry::emit_all(&place.config()?),
        (Some(command), false) => command,
        (Some(_), true) => return Err(usage("`sint --emit-claude-config` takes no command")),
        (None, false) => return Err(usage(Cli::command().render_help())),
    };
    match command {
        Command::Demo(demo) => demo.run().await,
        Command::Init(init) => init.run(&place).await,
        Command::Install(install) => install.run(&place).await,
        Command::Uninstall(uninstall) => uninstall.run(&place),
        Command::Add(add) => add.run(&place).await,
        Command::Login(login) => login.run(&place).await,
        Command::Logout(logout) => logout.run(&place).await,
        Command::Run(run) => run.run(&place).await,
        Command::Serve(serve) => serve.run(&place).await,
        Command::Health(health) => health.run(&place).await,
        Command::Pending(pending) => pending.run(&place).await,
        Command::Approve(approve) => approve.run(&place).await,
        Command::Deny(vote) => vote.run(&place, Choice::Deny, None).await,
        Command::Console(console) => console.run(&place).await,
        Command::Grants(grants) => grants.run(&place).await,
        Command::Status(status) => status.run(&place).await,
        Command::Doctor(doctor) => doctor.run(&place).await,
        Command::Stop(switch) => switch.stop(&place).await,
        Command::Resume(switch) => switch.resume(&place).await,
        Command::Marks(marks) => marks.run(&place).await,
        Command::Policy(policy) => policy.run(&place),
        Command::Explain(explain) => explain.run(&place).await,
        Command::Approver(approver) => approver.run(&place).await,
        Command::Token(token) => token.run(&place).await,
        Command::Scan(scan) => scan.run(&place).await,
        Command::Inspect(inspect) => inspect.run(&place).await,
        Command::Env(env) => env.run(&place),
        Command::Upgrade(upgrade) => upgrade.run(&place).await,
        Command::Seal(seal) => seal.run(&place).await,
        Command::Verify(verify) => verify.run(&place).await,
        Command::Audit(audit) => audit.run(&place).await,
        Command::Completions(completions) => completions.run(),
        Command::Man(man) => man.run(),
        Command::DemoServer(server) => server.run(),
    }
}

impl Place {
    fn layout(&self) -> Result<Layout, ConfigError> {
        let home = self.home.as_ref().filter(|home| !home.is_empty());
        let layout = home.map_or_else(Layout::usual, |home| Ok(Layout::in_folder(home.as_ref())))?;
        Ok(self.config.iter().fold(layout, |layout, file| layout.with_config(file)))
    }

    fn config(&self) -> Result<Config, ConfigError> {
        Config::load(self.layout()?)
    }

    /// For commands that judge no call. They must work while a policy file is broken, `sint stop` above all.
    async fn open(&self) -> Result<Arc<Installation>> {
        let mut config = self.config()?;
        config.settings.policy = None;
        Ok(Installation::open(config).await?)
    }

    /// Runs `work` on the installation, and checkpoints whatever it put in the ledger.
    async fn with<T>(&self, work: impl AsyncFnOnce(&Arc<Installation>) -> Result<T>) -> Result<T> {
        let installation = self.open().await?;
        let outcome = work(&installation).await;
        installation.close().await;
        outcome
    }
}
