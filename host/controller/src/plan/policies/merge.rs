//! Making one proposal of those of several autoscale policies, so that their order does not matter.

use std::collections::BTreeSet;

use reeve_model::policy::Scaling;

/// The larger wish wins. `shown` is the proposal that each of them amended.
pub fn merge(shown: &Scaling, amended: &[Scaling]) -> Scaling {
    let has_new_floor = |it: &&Scaling| it.at_least > shown.at_least;
    // A floor under a target that is left as it was wishes for nothing above the floor.
    let wishes = amended.iter().filter(|it| it.target != shown.target || !has_new_floor(it));
    let floor = amended.iter().filter(has_new_floor).map(|it| it.at_least).max().unwrap_or(0);
    let target = wishes.map(|it| it.target).max().unwrap_or(shown.target).max(floor);

    let activate = list(shown, amended, |it| &it.activate);
    let unless_activated = |field: fn(&Scaling) -> &Vec<_>| {
        let activated = BTreeSet::from_iter(&activate);
        Vec::from_iter(list(shown, amended, field).into_iter().filter(|id| !activated.contains(id)))
    };
    let mut terminate = unless_activated(|it| &it.terminate);
    terminate.truncate((shown.target as usize + shown.terminate.len()).saturating_sub(target as usize));
    let claimed = list(shown, amended, |it| &it.claimed);
    let mut unplaceable = list(shown, amended, |it| &it.unplaceable);
    unplaceable.retain(|it| claimed.binary_search(&it.task).is_err());
    let launches = amended.iter().map(|it| &it.launch);
    let parking = amended.iter().map(|it| &it.parking).filter(|it| **it != shown.parking).max();
    Scaling {
        target,
        at_least: shown.at_least.max(floor),
        launch: launches.max_by_key(|types| (types.len(), *types)).cloned().unwrap_or_default(),
        park: unless_activated(|it| &it.park),
        close: unless_activated(|it| &it.close),
        activate,
        terminate,
        parking: parking.unwrap_or(&shown.parking).clone(),
        claimed,
        unplaceable,
    }
}

/// What any policy has added to a list, and what none has taken from it, sorted.
fn list<T: Clone + Ord>(shown: &Scaling, amended: &[Scaling], field: fn(&Scaling) -> &Vec<T>) -> Vec<T> {
    let before = BTreeSet::from_iter(field(shown));
    let lists: Vec<_> = amended.iter().map(|it| BTreeSet::from_iter(field(it))).collect();
    let stays = |item: &&&T| !before.contains(**item) || lists.iter().all(|list| list.contains(**item));
    let merged: BTreeSet<&T> = lists.iter().flatten().filter(stays).copied().collect();
    merged.into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wish(target: u32, at_least: u32) -> Scaling {
        Scaling { target, at_least, ..Scaling::default() }
    }

    fn merged(shown: &Scaling, one: Scaling, other: Scaling) -> Scaling {
        let result = merge(shown, &[one.clone(), other.clone()]);
        assert_eq!(result, merge(shown, &[other, one]));
        result
    }

    #[test]
    fn the_larger_wish_wins_and_a_floor_wishes_for_no_more_than_itself() {
        for (one, other, target) in [
            (wish(6, 0), wish(2, 0), 6),
            (wish(6, 6), wish(2, 2), 6),
            (wish(9, 0), wish(2, 2), 9),
            (wish(6, 4), wish(2, 2), 4),
            (wish(6, 4), wish(6, 3), 6),
        ] {
            assert_eq!(merged(&wish(6, 0), one, other).target, target);
        }
    }

    #[test]
    fn a_machine_goes_only_if_nobody_needs_it() {
        let ids = |names: &[&str]| Vec::from_iter(names.iter().map(|name| (*name).into()));
        let shown = Scaling { park: ids(&["kept", "spared"]), ..wish(6, 0) };
        let shrinks =
            Scaling { park: ids(&["kept", "spared", "a"]), terminate: ids(&["b", "c", "d"]), ..wish(3, 3) };
        let needs = Scaling { park: ids(&["kept"]), activate: ids(&["a", "b"]), ..wish(6, 5) };
        let result = merged(&shown, shrinks, needs);
        assert_eq!((result.target, result.park, result.terminate), (5, ids(&["kept"]), ids(&["c"])));
    }
}
