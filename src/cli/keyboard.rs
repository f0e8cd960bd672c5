//! Single keys from the terminal, which is left as it was found.

use std::io::{self, Write};

use console::{Key, Term};
use tokio::task::JoinHandle;

pub struct Keyboard {
    /// A read cannot be cancelled, so one that was given up on serves the next caller.
    reading: Option<JoinHandle<io::Result<Key>>>,
    #[cfg(unix)]
    found: rustix::termios::Termios,
}

impl Keyboard {
    pub fn open() -> io::Result<Self> {
        Ok(Self {
            reading: None,
            #[cfg(unix)]
            found: rustix::termios::tcgetattr(io::stdin())?,
        })
    }

    pub async fn key(&mut self) -> io::Result<Key> {
        let key =
            self.reading.get_or_insert_with(|| tokio::task::spawn_blocking(|| Term::stdout().read_key_raw())).await;
        self.reading = None;
        key?
    }

    /// `None` if it is given up with Escape or Ctrl-C.
    pub async fn line(&mut self, prompt: &str) -> io::Result<Option<String>> {
        let (mut terminal, mut line) = (Term::stdout(), String::new());
        write!(terminal, "{prompt}")?;
        let line = loop {
            match self.key().await? {
                Key::Enter => break Some(line),
                Key::Escape | Key::CtrlC => break None,
                Key::Backspace if line.pop().is_some() => write!(terminal, "\x08 \x08")?,
                Key::Char(c) if !c.is_control() => {
                    line.push(c);
                    write!(terminal, "{c}")?;
                }
                _ => {}
            }
        };
        writeln!(terminal)?;
        Ok(line)
    }
}

/// A read that is still waiting has the terminal in raw mode.
#[cfg(unix)]
impl Drop for Keyboard {
    fn drop(&mut self) {
        let _ = rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Flush, &self.found);
    }
}
