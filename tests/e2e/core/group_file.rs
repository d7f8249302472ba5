//! Group files whose machines run `scripts/machine.sh`.

use std::path::Path;

use serde_json::json;

use crate::harness::script;

/// Each part is TOML.
pub struct GroupFile {
    pub name: String,
    size: String,
    release: String,
    check: Option<String>,
    interval: &'static str,
    more: String,
}

/// The group `web` at release 1, with `scripts/check.sh` as its health check.
pub fn web(size: u32) -> GroupFile {
    GroupFile {
        name: "web".into(),
        size: format!("size = {size}"),
        release: "1".into(),
        check: None,
        interval: "100ms",
        more: String::new(),
    }
}

impl GroupFile {
    pub fn name(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn members(self, list: &str) -> Self {
        Self { size: format!("members = {list}"), ..self }
    }

    /// A `broken` release never passes its check, and `crash` exits at once.
    pub fn release(self, release: &str) -> Self {
        Self { release: release.into(), ..self }
    }

    pub fn check(self, line: &str) -> Self {
        Self { check: Some(line.into()), ..self }
    }

    pub fn checked_every(self, interval: &'static str) -> Self {
        Self { interval, ..self }
    }

    pub fn env(self, line: &str) -> Self {
        self.with(&format!("machine.env.{line}"))
    }

    /// Adds a line, with its key in full.
    pub fn with(self, line: &str) -> Self {
        Self { more: format!("{}{line}\n", self.more), ..self }
    }

    pub fn text(&self, stage: &Path) -> String {
        let Self { name, size, release, check, interval, more } = self;
        let command = json!(["/bin/sh", script("machine.sh")]);
        let check =
            check.clone().unwrap_or(format!("exec = {}", json!(["/bin/sh", script("check.sh"), stage])));
        format!(
            "name = '{name}'\nbackend = 'process'\n{size}\nmachine.command = {command}\n\
             machine.env.STAGE = {}\nmachine.env.RELEASE = '{release}'\n\
             health.{check}\nhealth.interval = '{interval}'\nhealth.timeout = '1m'\n{more}",
            json!(stage)
        )
    }
}
