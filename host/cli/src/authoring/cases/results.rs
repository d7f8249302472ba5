//! The scripted results of a handler's effects.

use reeve_model::effect::{Effect, EffectResult, ExecOutput, HttpOutput, Outcome, Request};
use reeve_model::{Labels, Table};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{KeyError, read};

const SKIPPED: &str = "skipped, because an earlier effect failed";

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

/// One result for each effect. As on a host, an error skips the effects after it.
pub fn script(effects: &[Effect], given: &[Table]) -> Result<Vec<EffectResult>, KeyError> {
    let ran = given.iter().position(|result| result.contains_key("error")).map_or(effects.len(), |at| at + 1);
    if given.len() != ran || ran > effects.len() {
        let kinds: Vec<_> = effects.iter().map(|effect| effect.request.kind()).collect();
        let message = format!(
            "the last turn asked for the effects [{}]: give one result for each, up to the first error",
            kinds.join(", ")
        );
        return Err(KeyError::new("results", message));
    }
    let result = |(index, effect): (usize, &Effect)| {
        let outcome = match given.get(index) {
            Some(given) => outcome(effect, given).map_err(|it| it.under(&format!("results[{index}]")))?,
            None => Outcome::Error(SKIPPED.into()),
        };
        Ok(EffectResult { kind: effect.request.kind().into(), outcome })
    };
    effects.iter().enumerate().map(result).collect()
}

fn outcome(effect: &Effect, given: &Table) -> Result<Outcome, KeyError> {
    if given.contains_key("error") {
        return read(given).map(|Failed { error }| Outcome::Error(error));
    }
    let output = match effect.request {
        Request::Exec(_) => {
            let Exited { exit_code, stdout, stderr } = read(given)?;
            json!(ExecOutput { exit_code, stdout, stderr })
        }
        Request::Http(_) => {
            let Replied { status, headers, body, json } = read(given)?;
            json!(HttpOutput {
                status: status.unwrap_or(200),
                headers: headers.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect(),
                body: json.map_or(body, |json| json.to_string()),
            })
        }
        Request::Label { .. } | Request::Cordon {} | Request::Drain {} => {
            read(given).map(|Finished {}| json!({}))?
        }
    };
    Ok(Outcome::Output(output))
}
