//! The `reeve` binary: the host's wiring, and one module for each command.

mod authoring;
mod backends;
mod commands;
mod config;
mod connection;
mod deployment;
mod files;
mod findings;
mod output;
mod paths;
mod signals;
mod token;
mod token_urls;
#[cfg(test)]
mod usage;
mod wait;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::connection::Connection;

#[global_allocator]
static HEAP: reeve_local::Heap = reeve_local::Heap;

/// The exit code for wrong flags or a wrong `--config` file. Any other failure is 1.
const BAD_USAGE: u8 = 2;
/// That of `plan --exit-code` if there is something to apply.
const HAS_CHANGES: u8 = 3;

/// Keeps groups of machines at the right size, revision and age
#[derive(Parser)]
#[command(
    name = "reeve",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  reeve serve --dev             # run a host with an example group
  reeve apply web.toml --wait   # create or update a group
  reeve status                  # see how everything is doing"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

fn main() -> ExitCode {
    reeve_local::share_heap();
    let (result, failure) = match parse() {
        Ok(cli) => (run(cli), ExitCode::FAILURE),
        Err(error) => (Err(error), ExitCode::from(BAD_USAGE)),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error.is::<commands::HasChanges>() {
        return ExitCode::from(HAS_CHANGES);
    }
    let advice = error.downcast_ref().and_then(connection::advice);
    output::error(&format!("{error:#}\n{}", advice.unwrap_or_default()));
    failure
}

fn parse() -> Result<Cli> {
    let mut command = config::without_empty_variables(paths::expanding_home(Cli::command()));
    // Leniently, since the file may hold what the command line lacks.
    let first_look = command.clone().ignore_errors(true).try_get_matches();
    if let Ok(matches) = first_look
        && let Some(file) = matches.get_one::<PathBuf>("config")
    {
        if matches.subcommand_name() == Some("serve") {
            files::check_trusted("configuration file", file)?;
        }
        command = config::apply(command, file)?;
    }
    let cli = Cli::from_arg_matches(&command.get_matches())?;
    if let Command::Serve(options) = &cli.command {
        options.check(&cli.connection)?;
    }
    Ok(cli)
}

fn run(Cli { command, connection }: Cli) -> Result<()> {
    let mut builder = match command {
        Command::Serve(_) => {
            reeve_local::leave_reaper_behind().context("cannot start the host as process 1")?;
            tokio::runtime::Builder::new_multi_thread()
        }
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = builder.enable_all().build().context("cannot start the async runtime")?;
    let result = runtime.block_on(command.run(&connection));
    // A compilation or a policy call that is still running must not delay the exit.
    runtime.shutdown_background();
    result
}
