//! Finds room for pending tasks: on open nodes, then closed, parked and starting ones, and then on
//! new machines. A node that is about to be replaced comes last.
//!
//! A fit is doubtful if it rests on something unknown, or if Swarm has left the task waiting beside
//! a node that seems to suit it. A service gets one machine on such terms, its trial.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use reeve_sdk::{Duration, Machine, State, Swarm, Task, Unplaceable};

use crate::candidate::{Candidate, Stage, has_work, is_pinned};
use crate::catalog::{Catalog, Offer};
use crate::plan::Plan;
use crate::profile::Fit;
use crate::state::{Attempts, Digest, Swap, digest};

/// How long Swarm may leave a task waiting beside an open node before that node is held not to
/// suit it. It places a task within a second when it can.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// How long a machine that was given up may take to go.
const SWAP_TIME: Duration = Duration::from_mins(10);

/// A plan, and what it leaves of each machine's room.
pub type Packing<'a> = (Plan<'a>, Vec<Candidate<'a>>);

/// The packing that leaves the fewest tasks waiting for the group's `max`, and of those the cheapest.
pub fn pending_tasks<'a>(
    plan: &Plan<'a>,
    catalog: &Catalog,
    candidates: &[Candidate<'a>],
    swarm: &Swarm,
) -> Packing<'a> {
    let (mut plan, mut candidates) = (plan.clone(), candidates.to_vec());
    follow_swap(&mut plan, &mut candidates);
    let (plan, candidates) = (&plan, &candidates[..]);
    let packing = with_best_type(plan, catalog, candidates, swarm);
    if packing.0.over_max == 0 || catalog.offers.len() == 1 || !plan.can_shrink() || plan.state.swap.is_some()
    {
        return packing;
    }
    // An idle machine may stand in the way of a larger one, which is launched once it has gone.
    let is_idle = |candidate: &Candidate| {
        let is_free =
            |it| !has_work(it) && !is_pinned(it) && it.node().is_some_and(|it| it.idle_since.is_some());
        candidate.stage == Stage::Parked && candidate.machine.is_some_and(is_free)
    };
    let idle = candidates.iter().enumerate().filter(|(_, candidate)| is_idle(candidate));
    let Some((smallest, _)) = idle.min_by_key(|(_, it)| (it.profile.nano_cpus, it.profile.memory)) else {
        return packing;
    };
    let (mut smaller, mut rest) = (plan.clone(), candidates.to_vec());
    let Some(machine) = rest.remove(smallest).machine else { return packing };
    smaller.terminate(machine);
    let (at, target) = (plan.fleet.now(), smaller.scaling.target);
    smaller.state.swap = Some(Swap { machine: digest(machine.id()), at, target });
    // Another policy may keep the machine, which changes nothing that would wake this one.
    smaller.reached(at + Duration::from_secs(1));
    let (mut better, mut room) = with_best_type(&smaller, catalog, &rest, swarm);
    if better.over_max >= packing.0.over_max || better.scaling.launch.len() > 1 {
        return packing;
    }
    better.scaling.launch.clone_from(&smaller.scaling.launch);
    better.scaling.target = smaller.scaling.target;
    room.truncate(rest.len());
    (better, room)
}

/// Keeps tasks off the machine that was given up, and its place empty, until it is being terminated.
/// If another policy or the guard has kept it, it is used, and none is given up for a while.
fn follow_swap(plan: &mut Plan, candidates: &mut Vec<Candidate>) {
    let Some(swap) = plan.state.swap else { return };
    let is_it = |machine: &Machine| digest(machine.id()) == swap.machine;
    let stays = plan.fleet.machines().find(is_it).is_some_and(|it| it.state() != State::Terminating);
    if !stays || plan.reached(swap.at + SWAP_TIME) {
        plan.state.swap = None;
    } else if plan.fleet.group().target <= swap.target {
        plan.is_making_room = true;
        candidates.retain(|candidate| !candidate.machine.as_ref().is_some_and(is_it));
    }
}

/// Launches the cheapest type that fits each task. If `max` then leaves some waiting, it tries each type
/// as the first choice.
fn with_best_type<'a>(
    plan: &Plan<'a>,
    catalog: &Catalog,
    candidates: &[Candidate<'a>],
    swarm: &Swarm,
) -> Packing<'a> {
    let mut best: Option<Packing> = None;
    for first_choice in &catalog.offers {
        let (mut plan, mut candidates) = (plan.clone(), candidates.to_vec());
        pack_all(&mut plan, catalog, first_choice, &mut candidates, swarm);
        let is_done = plan.over_max == 0 || (plan.scaling.launch.is_empty() && !plan.has_headroom());
        if best.as_ref().is_none_or(|(best, _)| plan.over_max < best.over_max) {
            best = Some((plan, candidates));
        }
        if is_done {
            break;
        }
    }
    best.expect("a group has a type")
}

/// Packs the largest services first. The order is the same on every call, so tasks fall on the
/// machines that an earlier call launched for them.
fn pack_all(
    plan: &mut Plan,
    catalog: &Catalog,
    first_choice: &Offer,
    candidates: &mut Vec<Candidate>,
    swarm: &Swarm,
) {
    let mut by_name: BTreeMap<&str, Vec<&Task>> = BTreeMap::new();
    for task in &swarm.pending {
        if plan.settings.selects(task) && !plan.scaling.claimed.contains(&task.id) {
            by_name.entry(&task.service).or_default().push(task);
        }
    }
    let mut services: Vec<_> = by_name.into_values().collect();
    services.sort_by_key(|tasks| {
        let wanted = &tasks[0].reservations;
        (Reverse((wanted.generic.len(), wanted.memory, wanted.nano_cpus)), tasks[0].created_at)
    });
    for tasks in services {
        let mut service = Service::new(plan, &tasks);
        for task in tasks {
            service.place(plan, catalog, first_choice, candidates, task);
        }
        service.finish(plan);
    }
}

/// Why a task gets no new machine.
enum NoMachine {
    AtMax,
    BackingOff,
    NoneSuits,
}

/// One service, while its tasks are packed.
struct Service {
    key: Digest,
    attempts: Attempts,
    /// Whether Swarm has shown that the open nodes do not suit it.
    refused: bool,
    /// Whether it may still be given a machine on a doubtful fit.
    may_try: bool,
    /// Whether one of its tasks has been packed on an open node.
    offered: bool,
    /// Whether one of its tasks has been packed on its trial, whose outcome the rest wait for.
    on_trial: bool,
}

impl Service {
    fn new(plan: &mut Plan, tasks: &[&Task]) -> Self {
        let mut keys = tasks.iter().map(|task| digest(&task.id));
        let waiting = keys.clone().fold(0, Digest::wrapping_add);
        let key = keys.find(|key| plan.state.attempts(*key).is_some()).unwrap_or(digest(&tasks[0].id));
        let mut attempts = plan.state.attempts(key).cloned().unwrap_or_default();
        // A queue that moves is not being refused, however long its oldest task waits.
        if attempts.waiting != waiting {
            attempts = Attempts { waiting, offered_at: None, ..attempts };
        }
        let refused = attempts.offered_at.is_some_and(|at| plan.reached(at + PATIENCE));
        let may_try = attempts.trial.is_none() && plan.state.can_store_attempts(key);
        Self { key, attempts, refused, may_try, offered: false, on_trial: false }
    }

    fn finish(mut self, plan: &mut Plan) {
        if !self.offered && !self.refused {
            self.attempts.offered_at = None;
        }
        plan.state.store_attempts(self.key, self.attempts);
    }

    fn place(
        &mut self,
        plan: &mut Plan,
        catalog: &Catalog,
        first_choice: &Offer,
        candidates: &mut Vec<Candidate>,
        task: &Task,
    ) {
        if self.use_room(plan, candidates, task, false) {
            return;
        }
        match self.add_machine(plan, catalog, first_choice, candidates, task) {
            Ok(()) => {}
            Err(_) if self.use_room(plan, candidates, task, true) => {}
            Err(NoMachine::AtMax) => plan.over_max += 1,
            Err(NoMachine::BackingOff) => plan.backing_off += 1,
            Err(NoMachine::NoneSuits) => {
                let reason = why_not(catalog, task);
                plan.scaling.unplaceable.push(Unplaceable { task: task.id.clone(), reason });
            }
        }
    }

    /// Packs the task onto the first candidate that takes it, and says whether there was one.
    fn use_room(
        &mut self,
        plan: &mut Plan,
        candidates: &mut [Candidate],
        task: &Task,
        last_resort: bool,
    ) -> bool {
        for candidate in candidates.iter_mut().filter(|it| it.is_last_resort(task) == last_resort) {
            if candidate.profile.check_fit(task).is_ok_and(|fit| self.accepts(plan, candidate, fit)) {
                pack(plan, candidate, task);
                return true;
            }
        }
        false
    }

    fn add_machine(
        &mut self,
        plan: &mut Plan,
        catalog: &Catalog,
        first_choice: &Offer,
        candidates: &mut Vec<Candidate>,
        task: &Task,
    ) -> Result<(), NoMachine> {
        // After a doubtful fit on a trial, the type may well suit the rest too.
        if self.on_trial {
            return plan
                .has_headroom()
                .then(|| plan.scaling.claimed.push(task.id.clone()))
                .ok_or(NoMachine::AtMax);
        }
        let suitable = [first_choice].into_iter().chain(&catalog.offers).filter_map(|offer| {
            let sure = offer.profile.check_fit(task).ok()? == Fit::Sure && !self.refused;
            (sure || self.may_try).then_some((offer, sure))
        });
        let suitable: Vec<_> = suitable.collect();
        match suitable.iter().find(|(offer, _)| !offer.backing_off) {
            None if suitable.is_empty() => Err(NoMachine::NoneSuits),
            None => Err(NoMachine::BackingOff),
            Some(_) if plan.owed == 0 && !plan.has_headroom() => Err(NoMachine::AtMax),
            Some(&(offer, sure)) => {
                match plan.owed {
                    0 => plan.launch(&offer.name),
                    _ => plan.owed -= 1,
                }
                // The trial is recorded only once its machine exists: the launch may yet be refused.
                self.on_trial = !sure;
                let mut candidate = Candidate {
                    machine: None,
                    stage: Stage::Starting,
                    profile: offer.profile.clone(),
                    packed: false,
                };
                pack(plan, &mut candidate, task);
                candidates.push(candidate);
                Ok(())
            }
        }
    }

    /// Whether a task that seems to fit is packed onto this candidate. If so, the attempt is recorded.
    fn accepts(&mut self, plan: &mut Plan, candidate: &Candidate, fit: Fit) -> bool {
        let now = plan.fleet.now();
        let machine = candidate.machine.map(|machine| digest(machine.id()));
        let is_trial = machine.is_some() && machine == self.attempts.trial;
        if candidate.stage == Stage::Open {
            let trying =
                is_trial && !plan.reached(*self.attempts.trial_opened_at.get_or_insert(now) + PATIENCE);
            if !self.refused {
                self.offered = true;
                plan.reached(*self.attempts.offered_at.get_or_insert(now) + PATIENCE);
            }
            self.on_trial |= trying && (self.refused || fit == Fit::Doubtful);
            return !self.refused || trying;
        }
        if fit == Fit::Sure && !self.refused {
            // Should Swarm refuse it after all, a machine launched for it has been its trial.
            if candidate.stage == Stage::Starting && self.attempts.trial.is_none() {
                self.attempts.trial = machine;
            }
            return true;
        }
        // A trial that never opened, as when its launch failed, passes to the machine that follows.
        let untested = self.attempts.trial_opened_at.is_none();
        let begins = !self.on_trial && (self.may_try || (untested && candidate.stage == Stage::Starting));
        if begins {
            self.attempts.trial = machine.or(self.attempts.trial);
            self.may_try = false;
        }
        let accepted =
            begins || (untested && is_trial) || (self.on_trial && candidate.stage == Stage::Starting);
        self.on_trial |= accepted;
        accepted
    }
}

fn pack(plan: &mut Plan, candidate: &mut Candidate, task: &Task) {
    candidate.profile.take(task);
    plan.scaling.claimed.push(task.id.clone());
    let first = !std::mem::replace(&mut candidate.packed, true);
    if let (Stage::Closed | Stage::Parked, Some(machine), true) = (candidate.stage, candidate.machine, first)
    {
        plan.activate(machine);
    }
}

fn why_not(catalog: &Catalog, task: &Task) -> String {
    let mut obstacles = Vec::new();
    for offer in &catalog.offers {
        match offer.profile.check_fit(task) {
            Err(obstacle) if catalog.offers.len() == 1 => obstacles.push(obstacle.to_string()),
            Err(obstacle) => obstacles.push(format!("{}: {obstacle}", offer.name)),
            Ok(_) if task.message.is_empty() => return "another machine is not known to help".into(),
            Ok(_) => return format!("another machine is not known to help; Swarm says: {}", task.message),
        }
    }
    obstacles.join("; ")
}
