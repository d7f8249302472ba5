use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;

use crate::{Cli, output};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(reeve completions bash)
  reeve completions fish > ~/.config/fish/completions/reeve.fish")]
pub struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut visible(&Cli::command()), "reeve", &mut script);
        output::write(&script)
    }
}

/// The generators would offer hidden commands too.
fn visible(all: &Command) -> Command {
    let commands = all.get_subcommands().filter(|command| !command.is_hide_set());
    Command::new("reeve").version(env!("CARGO_PKG_VERSION")).args(all.get_arguments()).subcommands(commands)
}
