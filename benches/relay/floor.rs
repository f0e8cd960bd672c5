//! The least that any stdio relay must do: copy bytes both ways, and look at none of them.

use std::io::{self, Read, Write};
use std::process::Command;
use std::thread;

use crate::Result;
use crate::stdio::{self, BUFFER};

pub fn relay(server: Command) -> Result<()> {
    let (mut server, to_server, from_server) = stdio::spawn(server)?;
    let upward = thread::spawn(|| copy(io::stdin().lock(), to_server));
    copy(from_server, io::stdout().lock())?;
    if !server.wait()?.success() {
        return Err("the server failed".into());
    }
    Ok(upward.join().map_err(|_| "the copying thread panicked")??)
}

/// Not `io::copy`, which may splice pipes in the kernel: a relay that judges messages has to read them.
fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER];
    loop {
        let length = from.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        to.write_all(buffer.split_at(length).0)?;
        to.flush()?;
    }
}
