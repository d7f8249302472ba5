//! `~` in paths. No shell has seen those in a `--config` file, a unit's variables or `--flag=~/x`.

use std::env;
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Arg, Command, ValueHint};

pub fn takes_path(argument: &Arg) -> bool {
    argument.get_value_hint() == ValueHint::AnyPath
}

/// Makes every path of `command` and its subcommands go through [`expand_home`].
pub fn expanding_home(command: Command) -> Command {
    command
        .mut_args(|argument| match takes_path(&argument) {
            true => argument.value_parser(PathBufValueParser::new().try_map(|path| expand_home(&path))),
            false => argument,
        })
        .mut_subcommands(expanding_home)
}

/// Puts the home directory for a leading `~`. What else a shell would expand there is refused, as
/// it would make a folder of that name.
pub fn expand_home(path: &Path) -> Result<PathBuf, String> {
    if let Ok(rest) = path.strip_prefix("~") {
        let home = env::home_dir().filter(|home| home.is_absolute());
        return Ok(home
            .ok_or("there is no home directory for ~ to stand for: write the whole path")?
            .join(rest));
    }
    if path.to_string_lossy().starts_with(['~', '$']) {
        let path = path.display();
        return Err(format!("only ~/ is expanded: write the whole path, or ./{path} if that is its name"));
    }
    Ok(path.to_owned())
}
