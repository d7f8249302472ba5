//! The group file: its top-level keys, and the rules that tie them together.

mod health;
mod machine;
mod notify;
mod provider;
mod tables;
mod user_data;
mod variables;

use std::collections::{BTreeMap, BTreeSet};

use health::HealthTable;
use notify::NotifyTable;
pub use provider::ExecTable;
use schemars::JsonSchema;
use serde::Deserialize;
use tables::{DisruptionTable, PolicyTable, SignalTable, SpotTable, SwarmTable, TrafficTable};
pub use user_data::include_user_data;
pub use variables::set_variables;

use super::deserializer;
use super::error::{InputError, KeyError};
use super::schema::{Name, name_pattern};
use super::tree::{Document, Node};
use crate::Table;
use crate::ids::{GroupName, MemberName, PolicyName, check_name};
use crate::spec::{BackendKind, GroupFile, GroupSpec, MAX_GROUP_SIZE, Mode};

/// How many groups one may come after.
const MAX_AFTER: usize = 100;

/// Reads and checks a group file. What is in `[machine]` and in a policy's table is left for the
/// backend and the policy to judge.
pub fn parse_group(file_name: &str, bytes: &[u8]) -> Result<GroupFile, InputError> {
    let mut document = Document::read(file_name, bytes)?;
    let checked = user_data::check_escapes(&document);
    checked.and_then(|()| read(&mut document.root)).map_err(|error| document.explain(error))
}

fn read(root: &mut Node) -> Result<GroupFile, KeyError> {
    machine::normalise(root)?;
    let table: GroupTable = deserializer::read(root)?;
    machine::check_placeholders(root)?;
    table.check()
}

/// One group of machines. `reeve plan FILE` checks more than a schema can, such as placeholders and
/// the settings of policies.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Reeve group file", extend(
    "oneOf" = [{"required": ["members"]}, {"anyOf": [{"required": ["size"]}, {"required": ["max"]}]}],
    "not" = {"required": ["members", "min"]},
    "dependentRequired" = {"member": ["members"]},
))]
pub struct GroupTable {
    /// Where an editor finds this schema. Reeve ignores it.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The group's name: 1 to 32 letters, digits, `-` and `_`.
    #[schemars(with = "Name")]
    name: String,
    backend: BackendKind,
    /// How many machines. With an autoscaler, only where the group starts.
    #[schemars(range(max = MAX_GROUP_SIZE))]
    size: Option<u32>,
    /// Names, in place of size, min and max. Each has one machine, and never two at once.
    #[schemars(with = "Option<BTreeSet<Name>>", length(min = 1))]
    members: Option<Vec<MemberName>>,
    /// The lowest target.
    #[schemars(range(max = MAX_GROUP_SIZE), extend("default" = 0))]
    min: Option<u32>,
    /// The highest target. Autoscale policies are asked only about groups that have one.
    #[schemars(range(max = MAX_GROUP_SIZE))]
    max: Option<u32>,
    #[schemars(extend("default" = Mode::Manage))]
    mode: Option<Mode>,
    /// Its voluntary disruptions wait until these groups are steady at their latest revision.
    #[serde(default)]
    #[schemars(with = "Vec<Name>", length(max = MAX_AFTER))]
    after: Vec<GroupName>,
    /// What each machine is made from; the keys depend on the backend. Changing it rolls the group.
    machine: Table,
    /// A table for each member that differs, laid over `machine`.
    #[serde(default)]
    member: BTreeMap<MemberName, Table>,
    #[serde(default)]
    health: HealthTable,
    #[serde(default)]
    disruption: DisruptionTable,
    #[serde(default)]
    traffic: TrafficTable,
    swarm: Option<SwarmTable>,
    spot: Option<SpotTable>,
    /// A table for each policy, with its settings for this group. The policy itself checks them.
    #[serde(default)]
    #[schemars(with = "BTreeMap<PolicyName, PolicyTable>")]
    policies: BTreeMap<PolicyName, Table>,
    /// Numbers that the host fetches for policies, by name.
    #[serde(default)]
    #[schemars(extend("propertyNames" = {"pattern": name_pattern()}))]
    signals: BTreeMap<String, SignalTable>,
    /// Who is told of halts, undos and finished rollouts, by a name of your choice.
    #[serde(default)]
    #[schemars(extend("propertyNames" = {"pattern": name_pattern()}))]
    notify: BTreeMap<String, NotifyTable>,
}

impl GroupTable {
    fn check(self) -> Result<GroupFile, KeyError> {
        check_name(&self.name).map_err(|message| KeyError::at("name", message))?;
        let size = match &self.members {
            Some(members) => self.count_members(members)?,
            None => self.bounded_size()?,
        };
        self.check_after().map_err(|message| KeyError::at("after", message))?;
        let members = self.members.unwrap_or_default();
        let policies = self.policies.into_iter().map(|(name, table)| {
            let used = tables::policy_use(table).map_err(under(&format!("policies.{name}")))?;
            Ok((name, used))
        });
        let signals = self.signals.into_iter().map(|(name, table)| {
            let signal = check_name(&name).map_err(KeyError::new).and_then(|()| table.check());
            Ok((name.clone(), signal.map_err(under(&format!("signals.{name}")))?))
        });
        let mut template = machine::template(self.machine, self.member, &members)?;
        let provider = (self.backend == BackendKind::Exec).then(|| provider::take(&mut template));
        let spec = GroupSpec {
            size_omitted: self.size.is_none() && members.is_empty(),
            min: self.min.unwrap_or(0),
            max: self.max,
            mode: self.mode.unwrap_or(Mode::Manage),
            health: self.health.check(self.backend).map_err(under("health"))?,
            disruption: self.disruption.check(!members.is_empty()).map_err(under("disruption"))?,
            traffic: self.traffic.check().map_err(under("traffic"))?,
            swarm: self.swarm.map(SwarmTable::check).transpose().map_err(under("swarm"))?,
            provider: provider.transpose()?,
            spot: self.spot.map(|spot| spot.check(&template)).transpose().map_err(under("spot"))?,
            policies: policies.collect::<Result<_, KeyError>>()?,
            signals: signals.collect::<Result<_, KeyError>>()?,
            notify: notify::receivers(self.notify).map_err(under("notify"))?,
            after: self.after,
            members,
            ..GroupSpec::new(self.name.into(), self.backend, size)
        };
        Ok(GroupFile { spec, template })
    }

    fn check_after(&self) -> Result<(), String> {
        if self.after.len() > MAX_AFTER {
            return Err(format!("a group may come after at most {MAX_AFTER} others"));
        }
        if self.after.iter().any(|other| other.as_str() == self.name) {
            return Err(format!(
                "a group cannot come after itself: this cycle would hold {} for ever",
                self.name
            ));
        }
        self.after.iter().try_for_each(|other| check_name(other.as_str()))
    }

    fn counts(&self) -> impl Iterator<Item = (&'static str, u32)> {
        let counts = [("size", self.size), ("min", self.min), ("max", self.max)];
        counts.into_iter().filter_map(|(key, count)| Some((key, count?)))
    }

    fn count_members(&self, members: &[MemberName]) -> Result<u32, KeyError> {
        if let Some((key, _)) = self.counts().next() {
            return Err(KeyError::at(
                key,
                format!("a group of members has one machine for each: remove `{key}`"),
            ));
        }
        if members.is_empty() {
            return Err(KeyError::at("members", "name at least one member, or write `size = 0` instead"));
        }
        let mut seen = BTreeSet::new();
        for (index, member) in members.iter().enumerate() {
            let error = |message| KeyError::at(format!("members[{index}]"), message);
            check_name(member.as_str()).map_err(error)?;
            if !seen.insert(member) {
                return Err(error(format!("the member {member:?} is named twice")));
            }
        }
        within_limit("members", members.len().try_into().unwrap_or(u32::MAX))
    }

    fn bounded_size(&self) -> Result<u32, KeyError> {
        self.counts().try_for_each(|(key, count)| within_limit(key, count).map(drop))?;
        let (min, max) = (self.min.unwrap_or(0), self.max.unwrap_or(MAX_GROUP_SIZE));
        match self.size {
            _ if min > max => Err(KeyError::at("min", format!("{min} is above `max`, which is {max}"))),
            Some(size) if size < min => {
                Err(KeyError::at("size", format!("{size} is below `min`, which is {min}")))
            }
            Some(size) if size > max => {
                Err(KeyError::at("size", format!("{size} is above `max`, which is {max}")))
            }
            Some(size) => Ok(size),
            None if self.max.is_some() => Ok(min),
            None => Err(KeyError::new(
                "the group has no size: above the first table, add `size`, `members` or, to autoscale, `max`",
            )),
        }
    }
}

fn within_limit(key: &str, count: u32) -> Result<u32, KeyError> {
    match count > MAX_GROUP_SIZE {
        true => Err(KeyError::at(
            key,
            format!("{count} is above the limit of {MAX_GROUP_SIZE} machines in a group"),
        )),
        false => Ok(count),
    }
}

fn under(table: &str) -> impl Fn(KeyError) -> KeyError {
    move |error| error.under(table)
}
