//! The `[machine]` table of a process, and the command that it stands for.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io, iter};

use reeve_model::placeholders::{self, PlaceholderError, Values};
use reeve_model::ports::backend::{BackendError, Marks};
use reeve_model::{Labels, Table, input};
use rustix::fs::Access;
use serde::Deserialize;

use super::records::Facts;
use crate::os::child::{self, Claim};

/// Every process's `{{reeve.ip}}`.
pub const ADDRESS: &str = "127.0.0.1";

/// With its placeholders still in it, so that messages can quote it without giving a secret away.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProcessSpec {
    command: Vec<String>,
    #[serde(default)]
    env: Labels,
    dir: Option<String>,
}

fn invalid(key: &str, message: String) -> BackendError {
    BackendError::Invalid { key: Some(key.to_owned()), message }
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
        for name in spec.env.keys() {
            let problem = if name.is_empty() || name.contains(['=', '\0']) {
                "cannot be the name of a variable"
            } else if Marks::default().environment().iter().any(|(reserved, _)| reserved == name) {
                "is set by Reeve: remove it, or use another name"
            } else {
                continue;
            };
            return Err(invalid(&format!("env.{name}"), format!("{name:?} {problem}")));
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
            names.map_err(|error| invalid(&key, error.to_string()))?;
        }
        Ok(spec)
    }

    /// Checks the directory and the program, unless a placeholder decides which they are.
    pub fn check_files(&self) -> Result<(), BackendError> {
        let (dir, program) = (self.dir.as_deref().unwrap_or("."), &self.command[0]);
        let own_path = self.env.get("PATH");
        if !is_literal(dir) {
            return Ok(());
        }
        let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.into());
        if !dir.is_dir() {
            return Err(invalid("dir", format!("{} is not a directory on this host", dir.display())));
        }
        if !is_literal(program) || own_path.is_some_and(|path| !is_literal(path)) {
            return Ok(());
        }
        let problem = if program.contains('/') {
            let file: PathBuf = dir.join(program).components().collect();
            check_executable(&file).err().map(|error| format!("{}: {error}", file.display()))
        } else {
            let path = own_path.map_or_else(child::search_path, Into::into);
            let found =
                env::split_paths(&path).any(|it| check_executable(&dir.join(it).join(program)).is_ok());
            let hint = match program.contains(' ') {
                true => "no shell is used, so give each argument as its own string",
                false => "install it, or give its path",
            };
            (!found).then(|| format!("it is not in {}; {hint}", path.display()))
        };
        problem.map_or(Ok(()), |why| Err(invalid("command", format!("cannot run {program:?}: {why}"))))
    }

    pub fn command(&self, facts: &Facts, values: &Values, claim: Claim) -> Result<Command, PlaceholderError> {
        let mut values = values.clone();
        values.set("ip", ADDRESS);
        values.set("port", facts.port);
        let words = self.command.iter().map(|word| values.render(word)).collect::<Result<Vec<_>, _>>()?;
        let mut command = child::detached(&words[0], &words[1..], Some(claim));
        command.env("PORT", facts.port.to_string()).envs(facts.marks.environment());
        for (name, value) in &self.env {
            command.env(name, values.render(value)?);
        }
        if let Some(dir) = &self.dir {
            command.current_dir(values.render(dir)?);
        }
        Ok(command)
    }

    pub fn cannot_run(&self, error: &io::Error) -> String {
        let place = self.dir.as_ref().map(|dir| format!(" in {dir}")).unwrap_or_default();
        format!("cannot run {:?}{place}: {error}", self.command[0])
    }
}

fn check_executable(file: &Path) -> io::Result<()> {
    if file.metadata()?.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    Ok(rustix::fs::access(file, Access::EXEC_OK)?)
}
