//! A host and a Swarm in miniature, which carry out what the policy proposes, a second at a time.

use reeve_sdk::{Duration, Timestamp};

use super::*;

const BOOT: Duration = Duration::from_secs(20);
/// What is left of a nominal 4 GiB.
pub const USABLE_MEMORY: u64 = 4 * GIB - (200 << 20);

struct Member {
    id: String,
    launched_at: Timestamp,
    state: State,
    node: Node,
}

#[derive(Default)]
pub struct Model {
    settings: Value,
    pub now: Timestamp,
    members: Vec<Member>,
    state: Value,
    pub pending: Vec<Task>,
    /// Whether Swarm places no task, for a cause that the policy cannot see.
    pub obstinate: bool,
    /// What was done, in order.
    pub actions: Vec<&'static str>,
    pub unplaceable: Vec<String>,
}

impl Model {
    pub fn new(settings: Value) -> Self {
        Self { settings, now: NOW, ..Self::default() }
    }

    pub fn count(&self, action: &str) -> usize {
        self.actions.iter().filter(|done| **done == action).count()
    }

    pub fn size(&self) -> usize {
        self.members.len()
    }

    pub fn end_tasks(&mut self, ends: impl Fn(&Task) -> bool) {
        self.members.iter_mut().for_each(|member| member.node.tasks.retain(|task| !ends(task)));
    }

    pub fn run(&mut self, time: &str) {
        let end = self.now + duration(time);
        while self.now < end {
            self.now = self.now + Duration::from_secs(1);
            self.schedule();
            self.scale();
        }
    }

    fn schedule(&mut self) {
        for member in &mut self.members {
            if member.state == State::Starting && self.now.since(member.launched_at) >= BOOT {
                member.state = State::Parked;
            }
            let node = &mut member.node;
            if member.state == State::Ready && !self.obstinate {
                self.pending.retain(|task| {
                    let total = |of: fn(&Resources) -> u64| -> u64 {
                        node.tasks.iter().chain([task]).map(|task| of(&task.reservations)).sum()
                    };
                    let fits = total(|it| it.nano_cpus) <= node.capacity.nano_cpus
                        && total(|it| it.memory) <= node.capacity.memory;
                    node.tasks.extend(fits.then(|| task.clone()));
                    !fits
                });
            }
            node.idle_since = node.idle_since.or(Some(self.now)).filter(|_| node.tasks.is_empty());
        }
    }

    fn scale(&mut self) {
        let machines = self.members.iter().map(|member| match member.state {
            State::Starting => machine(&member.id).state(State::Starting),
            _ => machine(&member.id).state(member.state.clone()).node(member.node.clone()),
        });
        let group = group(self.pending.clone()).machines(machines).state(&self.state).at(self.now);
        let answer = decide(group, self.settings.clone());
        let scaling = answer.amended().unwrap();
        for (ids, action, from, to) in [
            (&scaling.activate, "activate", State::Parked, State::Ready),
            (&scaling.park, "park", State::Ready, State::Parked),
            (&scaling.terminate, "terminate", State::Parked, State::Terminating),
        ] {
            for member in self.members.iter_mut().filter(|member| ids.contains(&member.id)) {
                assert!(member.state == from && member.node.tasks.is_empty(), "{action} {}", member.id);
                member.state = to.clone();
                self.actions.push(action);
            }
        }
        self.members.retain(|member| member.state != State::Terminating);
        for _ in &scaling.launch {
            let node = Node { capacity: resources(2, USABLE_MEMORY), ..node(vec![]) };
            let id = format!("m{}-{}", self.now.0, self.members.len());
            self.members.push(Member { id, launched_at: self.now, state: State::Starting, node });
            self.actions.push("launch");
        }
        assert_eq!(scaling.target as usize, self.members.len());
        self.unplaceable = scaling.unplaceable.iter().map(|it| it.reason.clone()).collect();
        if let Some(state) = answer.state {
            self.state = state;
        }
    }
}
