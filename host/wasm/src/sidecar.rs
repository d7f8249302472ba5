//! The TOML file beside a component, which overrides its manifest.

use std::time::Duration;

use reeve_model::Table;
use reeve_model::effect::Grants;
use reeve_model::input::{self, InputError};
use reeve_model::placeholders::{self, Values};
use reeve_model::policy::{OnFailure, PolicyMode, Scope};
use reeve_model::time::{format_duration, optional_duration};
use reeve_model::urls::origin_of;
use serde::Deserialize;

use crate::limits::MAX_TIMEOUT;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sidecar {
    pub module: Option<String>,
    pub priority: Option<i32>,
    pub serial: Option<bool>,
    pub mode: PolicyMode,
    pub on_failure: Option<OnFailure>,
    pub scope: Option<Scope>,
    #[serde(with = "optional_duration")]
    pub timeout: Option<Duration>,
    pub allow: Grants,
    pub settings: Option<Table>,
}

impl Sidecar {
    pub fn read(file_name: &str, bytes: &[u8]) -> Result<Self, InputError> {
        let mut sidecar: Self = input::parse(file_name, bytes)?;
        sidecar.check().map_err(|(key, message)| input::locate(file_name, bytes, &key, message))?;
        if let Some(settings) = &sidecar.settings {
            sidecar.allow.add_secrets_in(settings);
        }
        Ok(sidecar)
    }

    /// The error is a key and what is wrong with it.
    fn check(&self) -> Result<(), (String, String)> {
        if self.timeout.is_some_and(|timeout| timeout.is_zero() || timeout > MAX_TIMEOUT) {
            let most = format_duration(MAX_TIMEOUT);
            return Err(("timeout".into(), format!("this must be above 0 and at most \"{most}\"")));
        }
        for (index, origin) in self.allow.http.iter().enumerate() {
            Self::check_origin(origin).map_err(|message| (format!("allow.http[{index}]"), message))?;
        }
        for (index, program) in self.allow.exec.iter().enumerate() {
            placeholders::check(program)
                .map_err(|error| (format!("allow.exec[{index}]"), error.to_string()))?;
        }
        for (index, name) in self.allow.secrets.iter().enumerate() {
            let placeholder = format!("secret.{name}");
            let is_name =
                placeholders::names_in(&format!("{{{{reeve.{placeholder}}}}}")).eq([placeholder.as_str()]);
            if !is_name || placeholders::secret_name(&placeholder).is_none() {
                let message =
                    format!("{name:?} is not the name of a secret: write that of its file, such as \"db\"");
                return Err((format!("allow.secrets[{index}]"), message));
            }
        }
        for (key, value) in self.settings.iter().flatten() {
            placeholders::check_json(value)
                .map_err(|error| (format!("settings.{key}"), error.to_string()))?;
        }
        Ok(())
    }

    /// A path is refused, because it would seem to narrow the grant and would not.
    fn check_origin(origin: &str) -> Result<(), String> {
        let mut values = Values::default();
        placeholders::NAMES.iter().for_each(|name| values.set(name, if *name == "port" { "1" } else { "a" }));
        placeholders::check(origin).map_err(|error| error.to_string())?;
        origin_of(origin, &values)?;
        let after_scheme = origin.find("://").map_or(0, |at| at + "://".len());
        match origin[after_scheme..].trim_end_matches('/').find(['/', '?', '#']) {
            Some(at) => {
                Err(format!("a grant covers a whole origin: write {:?}", &origin[..after_scheme + at]))
            }
            None => Ok(()),
        }
    }
}
