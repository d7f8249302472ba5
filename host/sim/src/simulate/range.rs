//! A length of time that a scenario leaves to chance.

use reeve_model::time::parse_duration;
use serde::Deserialize;

use crate::world::Span;

/// `"90s"`, or `"60s..2m"`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Range(pub Span);

impl TryFrom<String> for Range {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (least, most) = text.split_once("..").unwrap_or((&text, &text));
        let range = parse_duration(least)?..=parse_duration(most)?;
        if range.is_empty() { Err(format!("{text:?} ends before it starts")) } else { Ok(Self(range)) }
    }
}
