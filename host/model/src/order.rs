//! The order that `after` puts groups in.

use std::collections::{BTreeMap, BTreeSet};

use crate::ids::GroupName;

/// The `after` of each group.
pub type Dependencies = BTreeMap<GroupName, Vec<GroupName>>;

/// Groups that wait for one another. The last is the first again.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("this is a cycle, in which the groups would wait for ever: {}", .0.iter().map(GroupName::as_str).collect::<Vec<_>>().join(" after "))]
pub struct Cycle(pub Vec<GroupName>);

/// `groups` and all that they come after, each behind those that it comes after.
pub fn in_order<'a>(
    groups: impl IntoIterator<Item = &'a GroupName>,
    after: &'a Dependencies,
) -> Result<Vec<&'a GroupName>, Cycle> {
    let (mut ordered, mut placed) = (Vec::new(), BTreeSet::new());
    for start in groups {
        let mut path = Vec::from_iter((!placed.contains(start)).then_some(start));
        while let Some(&group) = path.last() {
            match after.get(group).into_iter().flatten().find(|it| !placed.contains(it)) {
                Some(next) if let Some(from) = path.iter().position(|it| *it == next) => {
                    return Err(Cycle(path[from..].iter().copied().chain([next]).cloned().collect()));
                }
                Some(next) => path.push(next),
                None => {
                    placed.insert(group);
                    ordered.extend(path.pop());
                }
            }
        }
    }
    Ok(ordered)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(edges: &[(&str, &[&str])]) -> Result<String, String> {
        let names = |names: &[&str]| names.iter().map(|it| GroupName::from(*it)).collect();
        let after: Dependencies = edges.iter().map(|(name, first)| ((*name).into(), names(first))).collect();
        let ordered = in_order(after.keys(), &after).map_err(|cycle| cycle.to_string())?;
        Ok(ordered.iter().map(|it| it.as_str()).collect())
    }

    #[test]
    fn each_group_comes_once_and_behind_what_it_waits_for() {
        assert_eq!(order(&[("a", &["c", "b"]), ("b", &["d"]), ("c", &["d"]), ("e", &[])]).unwrap(), "dcbae");
    }

    #[test]
    fn a_cycle_is_named_without_what_leads_to_it() {
        let error = order(&[("a", &["b"]), ("b", &["c"]), ("c", &["b"])]).unwrap_err();
        assert!(error.ends_with(": b after c after b"), "{error}");
    }
}
