//! `sint completions` and `sint man`

use anyhow::Result;
use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;

use super::{Cli, print};

#[derive(Args)]
#[command(after_help = "Example:
  sint completions bash > ~/.local/share/bash-completion/completions/sint
  sint completions fish > ~/.config/fish/completions/sint.fish")]
pub struct Completions {
    /// The shell to write them for
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "sint", &mut script);
        print::out(String::from_utf8(script)?.trim_end());
        Ok(())
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  sint man > ~/.local/share/man/man1/sint.1")]
pub struct Man {}

impl Man {
    /// One page, with every command in it.
    pub fn run(self) -> Result<()> {
        let (mut sint, mut page) = (Cli::command().disable_help_subcommand(true), Vec::new());
        sint.build();
        let top = clap_mangen::Man::new(sint.clone());
        top.render_title(&mut page)?;
        top.render_name_section(&mut page)?;
        top.render_synopsis_section(&mut page)?;
        top.render_options_section(&mut page)?;
        print::out(format_args!("{}.SH COMMANDS", String::from_utf8(page)?));
        commands(&sint);
        Ok(())
    }
}

fn commands(parent: &Command) {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        print::out(format_args!(".SS {}\n.nf", command.get_bin_name().unwrap_or(command.get_name())));
        for line in command.clone().term_width(72).render_help().to_string().lines() {
            print::out(format_args!("\\&{}", line.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq")));
        }
        print::out(".fi");
        commands(command);
    }
}
