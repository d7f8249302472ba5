//! The `--config` file. Its keys become the defaults of the flags with the same names, so each flag
//! has a key without being listed twice, and flags and variables win over it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use clap::{Arg, Command};
use reeve_model::input::{self, MAX_FILE_SIZE};
use serde_json::Value;

use crate::{files, paths};

/// Gives every option that has a variable, in `command` and its subcommands, the file's value.
pub fn apply(command: Command, path: &Path) -> Result<Command> {
    let (name, bytes) = (path.display().to_string(), files::read(path, MAX_FILE_SIZE)?);
    let options = options(&command);
    let mut defaults = BTreeMap::new();
    for (key, value) in input::parse::<BTreeMap<String, Value>>(&name, &bytes)? {
        let refuse = |message: String| input::locate(&name, &bytes, &key, message);
        let long = key.replace('_', "-");
        let option = options.get(&long).ok_or_else(|| refuse(unknown(&long, &options)))?;
        let mut text = to_text(&value).ok_or_else(|| refuse("this takes one value, not a table".into()))?;
        if paths::takes_path(option) {
            let named = paths::expand_home(Path::new(&text)).map_err(refuse)?;
            text = path.parent().unwrap_or(path).join(named).to_string_lossy().into_owned();
        }
        check(option, &text).map_err(refuse)?;
        defaults.insert(long, text);
    }
    // So that one file serves the host and the commands that are run beside it.
    if let Some(listen) = defaults.get("listen").filter(|_| !defaults.contains_key("url")) {
        let scheme = if defaults.contains_key("tls-cert") { "https" } else { "http" };
        let own =
            format!("{scheme}://{}", listen.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:"));
        defaults.insert("url".into(), defaults.get("advertise").cloned().unwrap_or(own));
    }
    Ok(with_defaults(command, &defaults))
}

/// Has a variable that is set and empty count as unset. Its option is given the empty name, which none has.
pub fn without_empty_variables(command: Command) -> Command {
    command
        .mut_args(|option| match option.get_env().and_then(std::env::var_os) {
            Some(value) if value.is_empty() => option.env("").hide_env(true),
            _ => option,
        })
        .mut_subcommands(without_empty_variables)
}

fn key_of(option: &Arg) -> Option<&str> {
    option.get_env().and(option.get_long()).filter(|long| *long != "config")
}

fn options(command: &Command) -> BTreeMap<String, Arg> {
    let own = command.get_arguments().filter_map(|option| Some((key_of(option)?.to_owned(), option.clone())));
    own.chain(command.get_subcommands().flat_map(options)).collect()
}

fn with_defaults(command: Command, defaults: &BTreeMap<String, String>) -> Command {
    command
        .mut_args(|option| match key_of(&option).and_then(|key| defaults.get(key)) {
            Some(text) => option.default_value(text),
            None => option,
        })
        .mut_subcommands(|subcommand| with_defaults(subcommand, defaults))
}

fn unknown(key: &str, options: &BTreeMap<String, Arg>) -> String {
    let in_a_file = format!("{key}-file");
    match input::closest(key, options.keys().map(String::as_str)) {
        _ if options.contains_key(&in_a_file) => {
            format!("put the secret in a file, and name that with `{in_a_file}`")
        }
        Some(known) => format!("unknown key; did you mean `{known}`?"),
        None => "unknown key; the keys are the options in `reeve serve --help`".into(),
    }
}

/// A value as it would be typed after its flag.
fn to_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Array(items) => Some(items.iter().map(to_text).collect::<Option<Vec<_>>>()?.join(",")),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Object(_) | Value::Null => None,
    }
}

/// Runs the flag's own parser now, while the error can still be given the file's line.
fn check(option: &Arg, text: &str) -> Result<(), String> {
    let alone = Arg::new("value").value_parser(option.get_value_parser().clone());
    let parsed = Command::new("config")
        .arg(alone.value_delimiter(option.get_value_delimiter()))
        .try_get_matches_from(["config", "--", text]);
    parsed.map(drop).map_err(|error| match std::error::Error::source(&error) {
        Some(cause) => cause.to_string(),
        None => format!("{text:?} is not allowed here: see `reeve serve --help`"),
    })
}
