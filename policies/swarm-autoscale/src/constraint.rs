//! Swarm's placement constraints, read and judged as its scheduler does.

use crate::profile::Profile;

/// One expression, such as `node.labels.tier==gpu`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Constraint<'a> {
    pub key: Key<'a>,
    pub equal: bool,
    pub value: &'a str,
}

/// What a constraint is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key<'a> {
    Id,
    Hostname,
    Ip,
    Role,
    Os,
    Architecture,
    NodeLabel(&'a str),
    EngineLabel(&'a str),
    /// Swarm accepts any key, and lets no node meet one that it does not know.
    Unknown,
}

const PLAIN_KEYS: [(&str, Key); 6] = [
    ("node.id", Key::Id),
    ("node.hostname", Key::Hostname),
    ("node.ip", Key::Ip),
    ("node.role", Key::Role),
    ("node.platform.os", Key::Os),
    ("node.platform.arch", Key::Architecture),
];

impl<'a> Key<'a> {
    /// Case matters only in a label's own name.
    fn parse(text: &'a str) -> Self {
        let label = |prefix: &str| {
            let (start, name) = text.split_at_checked(prefix.len())?;
            (start.eq_ignore_ascii_case(prefix) && !name.is_empty()).then_some(name)
        };
        let plain = PLAIN_KEYS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        (plain.map(|(_, key)| key))
            .or_else(|| label("node.labels.").map(Key::NodeLabel))
            .or_else(|| label("engine.labels.").map(Key::EngineLabel))
            .unwrap_or(Key::Unknown)
    }
}

impl<'a> Constraint<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let split = |operator, equal| text.split_once(operator).map(|(key, value)| (key, equal, value));
        let (key, equal, value) = split("==", true).or_else(|| split("!=", false))?;
        let (key, value) = (key.trim(), value.trim());
        (!key.is_empty() && !value.is_empty()).then(|| Self { key: Key::parse(key), equal, value })
    }

    /// Whether the node meets it, or `None` if that cannot be told.
    pub fn holds(&self, node: &Profile) -> Option<bool> {
        let actual = match self.key {
            // A node that has yet to join has an empty id and name, which equal no value.
            Key::Id => node.id.as_str(),
            Key::Hostname => &node.hostname,
            Key::Role => node.role.as_str(),
            Key::Os => Some(&node.platform.os).filter(|os| !os.is_empty())?,
            Key::Architecture => Some(&node.platform.architecture).filter(|name| !name.is_empty())?,
            Key::NodeLabel(name) => node.labels.get(name).map_or("", String::as_str),
            Key::EngineLabel(name) => node.engine_labels.as_ref()?.get(name).map_or("", String::as_str),
            Key::Ip => return None,
            Key::Unknown => return Some(false),
        };
        Some(actual.eq_ignore_ascii_case(self.value) == self.equal)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use reeve_sdk::Platform;
    use reeve_sdk::testing::labels;

    use super::*;

    fn holds(text: &str, node: &Profile) -> Option<bool> {
        Constraint::parse(text)?.holds(node)
    }

    fn joined() -> Profile {
        Profile {
            id: "n1".into(),
            hostname: "worker-1".into(),
            platform: Platform { os: "linux".into(), architecture: "x86_64".into() },
            labels: labels([("Tier", "GPU")]),
            engine_labels: Some(labels([("zone", "a")])),
            ..Profile::default()
        }
    }

    #[test]
    fn constraints_are_judged_on_joined_and_future_nodes() {
        let (yes, no) = (Some(true), Some(false));
        for (text, on_joined, on_future) in [
            ("node.id==n1", yes, no),
            ("node.hostname != WORKER-1", no, yes),
            ("Node.Role==worker", yes, yes),
            ("node.platform.os==linux", yes, None),
            ("node.platform.arch==amd64", no, None),
            ("NODE.LABELS.Tier==gpu", yes, no),
            ("node.labels.tier==gpu", no, no),
            ("node.labels.missing!=x", yes, yes),
            ("engine.labels.zone==a", yes, None),
            ("node.ip==192.0.2.0/24", None, None),
            ("node.label.Tier!=gpu", no, no),
            ("node.role", None, None),
        ] {
            assert_eq!(
                (holds(text, &joined()), holds(text, &Profile::default())),
                (on_joined, on_future),
                "{text}"
            );
        }
    }

    proptest! {
        #[test]
        fn what_is_written_is_read_back(
            name in "[A-Za-z][A-Za-z0-9._-]{0,8}",
            value in "[A-Za-z0-9:/]([A-Za-z0-9 :/.]{0,8}[a-z])?",
            space in " {0,2}",
            equal: bool,
        ) {
            let operator = if equal { "==" } else { "!=" };
            let text = format!("{space}node.labels.{name}{space}{operator}{space}{value}{space}");
            prop_assert_eq!(Constraint::parse(&text), Some(Constraint { key: Key::NodeLabel(&name), equal, value: &value }));
            let node = Profile { labels: labels([(&name, &value.to_uppercase())]), ..Profile::default() };
            prop_assert_eq!(holds(&text, &node), Some(equal));
            prop_assert_eq!(holds(&text, &Profile::default()), Some(!equal));
        }

        #[test]
        fn no_text_is_met_with_both_operators(
            key in r"(node\.|engine\.|labels\.|role|Tier|[=! ]|\PC){0,5}",
            value in r"(gpu|worker| |[^=!]){0,3}",
        ) {
            let [equal, unequal] = ["==", "!="].map(|operator| holds(&format!("{key}{operator}{value}"), &joined()));
            prop_assert!(key.contains(['=', '!']) || equal != Some(true) || unequal == Some(false));
        }
    }
}
