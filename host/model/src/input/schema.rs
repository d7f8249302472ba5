//! Stand-ins for `#[schemars(with)]`, where a group file may hold more, or less, than a field's Rust
//! type says. They are never built. Their doc comments are what an editor shows to users.

use std::collections::BTreeMap;

use schemars::JsonSchema;

use crate::ids::MAX_NAME_LENGTH;

pub(super) const URL_PATTERN: &str = "^[Hh][Tt][Tt][Pp][Ss]?://.";

/// What [`crate::ids::check_name`] accepts.
pub(super) fn name_pattern() -> String {
    format!("^[A-Za-z0-9][A-Za-z0-9_-]{{0,{}}}$", MAX_NAME_LENGTH - 1)
}

#[derive(JsonSchema)]
#[schemars(extend("type" = ["string", "integer"], "pattern" = name_pattern()))]
pub struct Name;

// A number or a boolean is read as it was spelled.
#[derive(JsonSchema)]
#[schemars(extend("type" = ["string", "number", "boolean"]))]
pub struct Text;

#[derive(JsonSchema)]
#[schemars(extend("pattern" = "^ *[0-9.]+ *([Bb]|[KkMmGgTtPp][Ii]?[Bb]?) *$", "examples" = ["512MiB", "4GiB"]))]
pub struct Size(pub String);

#[derive(JsonSchema)]
pub struct Arguments(#[schemars(length(min = 1))] pub Vec<Text>);

// To TOML, a key with dots and no quotes is nested tables.
#[derive(JsonSchema)]
pub struct Pairs(pub BTreeMap<String, TextOrPairs>);

#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum TextOrPairs {
    Text(Text),
    Pairs(Pairs),
}

#[derive(JsonSchema)]
#[schemars(extend("propertyNames" = {"not": {"pattern": r"^reeve\."}}))]
pub struct UserLabels(pub Pairs);
