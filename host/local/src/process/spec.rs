//! The `[machine]` table of a process, and the command that it stands for.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io, iter};

use reeve_model::input::schema::{Arguments, Pairs};
use reeve_model::placeholders::{self, Values};
use reeve_model::ports::backend::{BackendError, Marks, invalid};
use reeve_model::stop::{GracePeriod, StopSignal};
use reeve_model::{Labels, Table, input};
use rustix::process::Signal;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;

use super::dirs::{self, Dirs};
use super::records::{Metadata, Stop};
use crate::os::child::{self, Claim};
use crate::os::files;

/// Every process's `{{reeve.ip}}`.
pub const ADDRESS: &str = "127.0.0.1";

/// With its placeholders still in it, so that messages can quote it without giving a secret away.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProcessSpec {
    /// The program and its arguments. No shell is used.
    #[schemars(with = "Arguments")]
    command: Vec<String>,
    /// Environment variables.
    #[serde(default)]
    #[schemars(with = "Pairs")]
    env: Labels,
    /// Where the process runs. By default, an empty directory of its own.
    dir: Option<String>,
    /// In place of SIGTERM.
    stop_signal: Option<StopSignal>,
    /// The time between the stop signal and SIGKILL: 10s by default.
    stop_grace_period: Option<GracePeriod>,
}

pub fn machine_schema(generator: &mut SchemaGenerator) -> Schema {
    ProcessSpec::json_schema(generator)
}

fn is_literal(text: &str) -> bool {
    placeholders::names_in(text).next().is_none()
}

impl ProcessSpec {
    /// Reads a table, and checks all that does not depend on this computer.
    pub fn read(machine: &Table) -> Result<Self, BackendError> {
        let spec: Self = input::from_table(machine)?;
        if spec.command.first().is_none_or(String::is_empty) {
            let example = r#"command = ["./server", "--port", "{{reeve.port}}"]"#;
            return Err(invalid("command", format!("`command` needs a program, as in {example}")));
        }
        if let Some(signal) = spec.stop_signal.filter(|it| Signal::from_named_raw(it.number()).is_none()) {
            return Err(invalid("stop_signal", format!("{signal} can stop only a container")));
        }
        for name in spec.env.keys() {
            let problem = if name.is_empty() || name.contains(['=', '\0']) {
                "cannot be the name of a variable"
            } else if Marks::default().environment().iter().any(|(reserved, _)| reserved == name) {
                "is set by Reeve: remove it, or use another name"
            } else {
                continue;
            };
            return Err(invalid(format!("env.{name}"), format!("{name:?} {problem}")));
        }
        let texts = iter::repeat("command".to_owned()).zip(&spec.command);
        let texts = texts.chain(spec.env.iter().map(|(name, value)| (format!("env.{name}"), value)));
        for (key, text) in texts.chain(spec.dir.iter().map(|dir| ("dir".to_owned(), dir))) {
            if text.contains('\0') {
                return Err(invalid(
                    &key,
                    format!("`{key}` holds a NUL character, which no process can take"),
                ));
            }
            let names = placeholders::names_in(text).try_for_each(placeholders::check_name);
            names.map_err(|error| invalid(&key, error))?;
        }
        Ok(spec)
    }

    pub fn stop(&self) -> Stop {
        Stop { signal: self.stop_signal.map(StopSignal::number), grace_period: self.stop_grace_period }
    }

    /// Checks the directory and the program, unless a placeholder decides which they are.
    pub fn check_files(&self, dirs: &Dirs) -> Result<(), BackendError> {
        let (program, own_path) = (&self.command[0], self.env.get("PATH"));
        let start = match &self.dir {
            Some(dir) if !is_literal(dir) => return Ok(()),
            Some(dir) => {
                let dir = resolve(dirs.base, dir);
                if !dir.is_dir() {
                    return Err(invalid("dir", format!("{} is not a directory on this host", dir.display())));
                }
                check_not_state(dirs, &dir).map_err(|why| invalid("dir", why))?;
                dir
            }
            None => {
                self.check_arguments(dirs.base)?;
                dirs.base.to_owned()
            }
        };
        if !is_literal(program) || own_path.is_some_and(|path| !is_literal(path)) {
            return Ok(());
        }
        let path = own_path.map_or_else(child::search_path, Into::into);
        child::check_program(program, &start, &path).map_err(|why| invalid("command", why))
    }

    /// Refuses what is evidently meant to run in `base`, such as `["python3", "app.py"]`.
    fn check_arguments(&self, base: &Path) -> Result<(), BackendError> {
        let arguments = || self.command[1..].iter().map(String::as_str);
        let whole = arguments().filter(|argument| base.join(argument).is_file());
        // Within an option or a shell's script, only a word that looks like a path counts.
        let words = arguments().flat_map(|argument| argument.split([' ', '\n', '=', ';']));
        let is_path = |word: &&str| word.contains(['.', '/']) && word.contains(char::is_alphanumeric);
        let within = words.filter(is_path).filter(|word| base.join(word).exists());
        let Some(name) = whole.chain(within).find(|name| !name.starts_with('/')) else { return Ok(()) };
        let message = format!(
            "{name:?} is in {}, but a machine without `dir` runs in an empty directory of its own: \
             add dir = {base:?}, or give the full path",
            base.display()
        );
        Err(invalid("command", message))
    }

    /// Makes the machine's own directory, if it needs one. An error may hold a secret.
    pub fn command(
        &self,
        machine: &Metadata,
        values: &Values,
        dirs: &Dirs,
        claim: Claim,
    ) -> io::Result<Command> {
        let mut values = values.clone();
        values.set("ip", ADDRESS);
        values.set("port", machine.port);
        let render = |text: &String| values.render(text).map_err(io::Error::other);
        let words = self.command.iter().map(render).collect::<io::Result<Vec<_>>>()?;
        let dir = self.dir.as_ref().map(render).transpose()?.map(|dir| resolve(dirs.base, dir));
        dir.iter().try_for_each(|dir| check_not_state(dirs, dir)).map_err(io::Error::other)?;

        let start = dir.as_deref().unwrap_or(dirs.base);
        let program =
            if words[0].contains('/') { resolve(start, &words[0]) } else { words[0].clone().into() };
        let mut command = child::detached(program, &words[1..], Some(claim));
        let own = dirs::own(dirs.state, &machine.marks.machine);
        // A service's home is often its state directory.
        let needs_home = dirs.is_state(&child::home());
        if needs_home {
            command.env("HOME", &own);
        }
        if needs_home || dir.is_none() {
            files::make_dir(&own)?;
        }
        command.env("PORT", machine.port.to_string()).envs(machine.marks.environment());
        for (name, value) in &self.env {
            command.env(name, render(value)?);
        }
        let path = self.env.get("PATH").map(render).transpose()?.map_or_else(child::search_path, Into::into);
        let path = env::split_paths(&path).map(|it| if it.is_absolute() { it } else { resolve(start, it) });
        command.env("PATH", env::join_paths(path).map_err(io::Error::other)?);
        command.current_dir(dir.unwrap_or(own));
        Ok(command)
    }

    pub fn cannot_run(&self, base: &Path, error: &io::Error) -> String {
        let program = &self.command[0];
        let place = match &self.dir {
            Some(dir) => format!(" in {}", resolve(base, dir).display()),
            None if program.contains('/') && !program.starts_with('/') => format!(" from {}", base.display()),
            None => String::new(),
        };
        format!("cannot run {program:?}{place}: {error}")
    }
}

fn resolve(start: &Path, path: impl AsRef<Path>) -> PathBuf {
    start.join(path).components().collect()
}

fn check_not_state(dirs: &Dirs, dir: &Path) -> Result<(), String> {
    match dirs.is_state(dir) {
        true => Err(format!(
            "{} is the host's state directory, which holds its token: name another `dir`, or leave it out",
            dir.display()
        )),
        false => Ok(()),
    }
}
