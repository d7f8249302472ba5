//! The `[notify.NAME]` tables.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::tables::check_request;
use super::under;
use crate::Labels;
use crate::event::EventKind;
use crate::ids::check_name;
use crate::input::error::KeyError;
use crate::input::schema::URL_PATTERN;
use crate::notify::{DEFAULT_KINDS, NoticeFormat, Receiver};
use crate::placeholders::{Values, names_in, secret_name};
use crate::urls::origin_of;

const MAX_RECEIVERS: usize = 8;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NotifyTable {
    /// Where notices are posted. Its path and query may name secrets.
    #[schemars(pattern(URL_PATTERN))]
    url: String,
    #[serde(default)]
    format: NoticeFormat,
    /// The kinds of event that are posted.
    #[schemars(length(min = 1), extend("default" = DEFAULT_KINDS))]
    events: Option<Vec<String>>,
    /// The key of the Standard Webhooks signature, as `{{reeve.secret.NAME}}`.
    signing_key: Option<String>,
}

pub(super) fn receivers(
    tables: BTreeMap<String, NotifyTable>,
) -> Result<BTreeMap<String, Receiver>, KeyError> {
    if tables.len() > MAX_RECEIVERS {
        return Err(KeyError::new(format!("a group may have at most {MAX_RECEIVERS} of these tables")));
    }
    let check = |(name, table): (String, NotifyTable)| {
        let receiver = check_name(&name).map_err(KeyError::new).and_then(|()| table.check());
        Ok((name.clone(), receiver.map_err(under(&name))?))
    };
    tables.into_iter().map(check).collect()
}

impl NotifyTable {
    fn check(self) -> Result<Receiver, KeyError> {
        let Self { url, format, events, signing_key } = self;
        for (key, text) in [("url", &*url), ("signing_key", signing_key.as_deref().unwrap_or_default())] {
            if let Some(name) = names_in(text).find(|name| secret_name(name).is_none()) {
                return Err(KeyError::at(
                    key,
                    format!("{{{{reeve.{name}}}}} has no value here: only secrets have"),
                ));
            }
        }
        check_request(&url, &Labels::new(), "").map_err(under("url"))?;
        if origin_of(&url, &Values::default()).is_err() {
            return Err(KeyError::at(
                "url",
                "write the host out: only the path and the query may name a secret",
            ));
        }
        let events = match events {
            None => DEFAULT_KINDS.into(),
            Some(words) if words.is_empty() => return Err(KeyError::at("events", "name at least one kind")),
            Some(words) => words.iter().map(|word| kind(word)).collect::<Result<_, _>>()?,
        };
        Ok(Receiver { url, format, events, signing_key })
    }
}

fn kind(word: &str) -> Result<EventKind, KeyError> {
    use EventKind::*;
    // The others are the cluster's events, which no group sends.
    let kinds = || EventKind::ALL.iter().filter(|kind| !matches!(kind, Leader | Policy | Destroyed | Other));
    kinds().find(|kind| kind.as_str() == word).copied().ok_or_else(|| {
        let known: Vec<_> = kinds().map(|kind| kind.as_str()).collect();
        KeyError::at("events", format!("{word:?} is not one of {}", known.join(", ")))
    })
}
