//! The scripted results of a handler's effects.

use reeve_model::Table;
use reeve_model::effect::{Effect, EffectResult, Outcome};
use reeve_model::input::scripted_outcome;

use super::KeyError;

const SKIPPED: &str = "skipped, because an earlier effect failed";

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
        let kind = effect.request.kind();
        let outcome =
            given.get(index).map_or(Ok(Outcome::Error(SKIPPED.into())), |it| outcome(kind, index, it))?;
        Ok(EffectResult { kind: kind.into(), outcome })
    };
    effects.iter().enumerate().map(result).collect()
}

/// Finds a result that would fit no effect.
pub fn check(given: &[Table]) -> Result<(), KeyError> {
    given.iter().enumerate().try_for_each(|(index, result)| {
        let is_of_command = ["exit_code", "stdout", "stderr"].iter().any(|key| result.contains_key(*key));
        outcome(if is_of_command { "exec" } else { "http" }, index, result).map(drop)
    })
}

fn outcome(kind: &str, index: usize, given: &Table) -> Result<Outcome, KeyError> {
    scripted_outcome(kind, given).map_err(|error| KeyError::from(error).under(&format!("results[{index}]")))
}
