//! The programs that are measured, each in a scratch folder and on free ports.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use tempfile::TempDir;

use crate::Result;

/// This program in one of its other roles.
pub fn myself(role: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(role);
    Ok(command)
}

pub struct Listening {
    pub address: SocketAddr,
    process: Child,
}

impl Listening {
    pub fn start(command: impl FnOnce(SocketAddr) -> Result<Command>) -> Result<Self> {
        let (address, mut command) = free_address().and_then(|address| Ok((address, command(address)?)))?;
        let name = command.get_program().display().to_string();
        let process = command.stderr(Stdio::null()).spawn().map_err(|error| format!("cannot start {name}: {error}"))?;
        let mut listening = Self { address, process };
        while TcpStream::connect(address).is_err() {
            listening.process.try_wait()?.map_or(Ok(()), |status| Err(format!("{name} ended with {status}")))?;
            thread::sleep(Duration::from_millis(10));
        }
        Ok(listening)
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

pub struct Installation {
    binary: OsString,
    pub home: TempDir,
}

impl Installation {
    /// It has the server under two names: `bench` over stdio, and `remote` at `server`.
    pub fn with_sealed(server: SocketAddr) -> Result<Self> {
        let binary = env::var_os("SINT_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_sint").into());
        let installation = Self { binary, home: TempDir::new()? };
        // Not the default address, which the user's own sint may need.
        fs::write(installation.home.path().join("sint.toml"), format!("[admin]\nlisten = \"{}\"\n", free_address()?))?;
        installation.run(&["add", "bench", "--", &env::current_exe()?.display().to_string(), "server"])?;
        installation.run(&["add", "remote", "--url", &format!("http://{server}/mcp")])?;
        Ok(installation)
    }

    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        let ran = self
            .command(arguments)
            .output()
            .map_err(|error| format!("cannot start {}: {error}", self.binary.display()))?;
        if !ran.status.success() {
            return Err(
                format!("`sint {}` failed: {}", arguments.join(" "), String::from_utf8_lossy(&ran.stderr)).into()
            );
        }
        Ok(String::from_utf8(ran.stdout)?.trim().to_owned())
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        // The user's own SINT_ variables would change what is measured.
        command.env_clear().envs(env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"SINT_")));
        command.env("SINT_HOME", self.home.path()).args(arguments);
        command
    }

    pub fn serve(&self) -> Result<Listening> {
        Listening::start(|address| {
            let mut command = self.command(&["serve"]);
            command.env("SINT_MCP__LISTEN", address.to_string());
            Ok(command)
        })
    }

    /// The floor for HTTP: one process that keeps its connections, logs nothing, and spools nothing to a file.
    pub fn nginx(&self, server: SocketAddr) -> Result<Listening> {
        Listening::start(|address| {
            let config = format!(
                "master_process off; daemon off; pid floor.pid; error_log stderr; events {{}}
                 http {{
                   access_log off; keepalive_requests 1000000000; client_max_body_size 2m; client_body_buffer_size 2m;
                   proxy_http_version 1.1; proxy_set_header Connection ''; proxy_buffering off;
                   proxy_buffer_size 64k; proxy_buffers 8 64k;
                   upstream bench {{ server {server}; keepalive 32; keepalive_requests 1000000000; }}
                   server {{ listen {address}; location / {{ proxy_pass http://bench; }} }}
                 }}"
            );
            fs::write(self.home.path().join("floor.conf"), config)?;
            let mut command = Command::new("nginx");
            command.arg("-p").arg(self.home.path()).args(["-c", "floor.conf"]);
            Ok(command)
        })
    }
}
