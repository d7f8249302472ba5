//! The result of an effect, as a case or a scenario scripts it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::from_table;
use crate::effect::{ExecOutput, HttpOutput, Outcome};
use crate::ports::backend::BackendError;
use crate::{Labels, Table};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Exited {
    exit_code: i32,
    stdout: String,
    stderr: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Replied {
    status: Option<u16>,
    headers: Labels,
    body: String,
    json: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Failed {
    error: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Finished {}

/// Reads `{ error = "…" }`, or the output of an effect of this kind.
pub fn scripted_outcome(kind: &str, given: &Table) -> Result<Outcome, BackendError> {
    if given.contains_key("error") {
        return from_table(given).map(|Failed { error }| Outcome::Error(error));
    }
    Ok(Outcome::Output(match kind {
        "exec" => {
            let Exited { exit_code, stdout, stderr } = from_table(given)?;
            json!(ExecOutput { exit_code, stdout, stderr })
        }
        "http" => {
            let Replied { status, headers, body, json } = from_table(given)?;
            json!(HttpOutput {
                status: status.unwrap_or(200),
                headers: headers.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect(),
                body: json.map_or(body, |json| json.to_string()),
            })
        }
        _ => from_table(given).map(|Finished {}| json!({}))?,
    }))
}
