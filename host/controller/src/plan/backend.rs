//! The backend calls that each machine's record asks for, and what their results mean.

use reeve_model::Table;
use reeve_model::event::EventKind;
use reeve_model::placeholders::Values;
use reeve_model::ports::backend::{BackendError, Handle, Instance, InstanceState, Launch, Marks};
use reeve_model::ports::local::ProbeResult;
use reeve_model::spec::BackendKind;

use super::{Pass, Report, Work};
use crate::state::{Entry, Sighting, Slot, Stage};

/// How many calls of one sort a group has in flight at once.
pub const MAX_CALLS: usize = 32;

impl Pass<'_> {
    pub(super) fn call_backend(&mut self) {
        self.inspect_strays();
        self.fetch_offers();
        let logs: Vec<_> = self
            .group
            .head
            .failures_mut()
            .filter(|it| it.log.is_none())
            .filter_map(|it| it.machine.clone())
            .collect();
        // Terminations can be slow, so they have an allowance of their own.
        let mut in_flight = [0, 0];
        let mut slots = Vec::new();
        for (slot, machine) in self.group.machines.iter() {
            let seen = &machine.seen;
            self.plan.wants_listing |=
                matches!(seen.state(), Some(InstanceState::Starting | InstanceState::Stopping));
            in_flight[usize::from(machine.is_live())] += usize::from(seen.backend.in_flight);
            let settled = machine.stage == Stage::Started && machine.is_live() && !machine.unmarked;
            if !settled || seen.suspect || seen.backend.trouble.is_some() || logs.contains(&machine.id) {
                slots.push(slot);
            }
        }
        for slot in slots {
            let machine = self.machine(slot);
            let (calls, allowance) = (machine.seen.backend.clone(), usize::from(machine.is_live()));
            let wants_log = logs.contains(&machine.id);
            if let Some(trouble) = &calls.trouble {
                self.wait_on(slot, &trouble.message);
            }
            if in_flight[allowance] >= MAX_CALLS || !self.may_call(&calls) {
                continue;
            }
            let Some(work) = self.next_call(slot, wants_log) else {
                self.seen(slot).backend.succeeded();
                continue;
            };
            let seen = self.seen(slot);
            seen.backend.in_flight = true;
            seen.suspect &= !matches!(work, Work::Inspect(..));
            in_flight[allowance] += 1;
            self.work(slot, work);
        }
    }

    fn next_call(&mut self, slot: Slot, wants_log: bool) -> Option<Work> {
        let may_change = self.group.memory.listed && !self.is_observed();
        let may_terminate = may_change && self.is_ready_to_terminate(slot);
        let machine = self.machine(slot);
        let (handle, abandoned) = (self.handle(machine), self.is_abandoned(machine));
        Some(match machine.stage {
            // Also if it is retired: only the backend's answer tells whether there is one to end.
            Stage::Launching if may_change && !abandoned => Work::Create(self.launch_of(machine)),
            _ if wants_log => Work::ReadLog(handle, self.table_of(machine)),
            Stage::Created if may_change && machine.is_live() => Work::Start(handle, self.launch_of(machine)),
            _ if may_terminate => Work::Terminate(handle),
            Stage::Launching if !abandoned => return None,
            _ if machine.seen.suspect => {
                let head = &self.group.head;
                Work::Inspect(handle, head.locations.get(head.spec.backend.as_str()).cloned())
            }
            _ if machine.unmarked && may_change && machine.is_live() => {
                Work::Mark(handle, self.marks(machine))
            }
            _ => return None,
        })
    }

    pub(super) fn take_report(&mut self, slot: Slot, report: Report) {
        if self.group.machines.get(slot).is_none() {
            return;
        }
        let now = self.now.moment;
        match report {
            Report::Launched(result) => self.take_launched(slot, result),
            Report::Inspected(Ok(found)) => {
                self.seen(slot).backend.succeeded();
                match found {
                    Some(instance) if self.machine(slot).stage == Stage::Launching => {
                        self.take_launched(slot, Ok(instance))
                    }
                    Some(instance) if self.was_released_since_backup(slot, &instance) => {
                        self.event(EventKind::Operator, Some(slot), "it has no marks, so it stays released");
                        self.release(slot);
                    }
                    Some(instance) => self.sight(slot, *instance),
                    None => drop(self.seen(slot).ended.get_or_insert(now)),
                }
            }
            Report::Inspected(Err(error)) => {
                self.seen(slot).suspect = true;
                self.seen(slot).backend.failed(format!("cannot read it from the backend: {error}"), now);
            }
            Report::Terminated(Ok(())) => {
                self.seen(slot).backend.succeeded();
                self.seen(slot).suspect = true;
                self.edit(slot, |machine| machine.retired.get_or_insert_default().terminated = true);
            }
            Report::Terminated(Err(error)) => {
                self.seen(slot).backend.failed(format!("cannot terminate it: {error}"), now);
            }
            Report::Marked(Ok(())) => {
                self.seen(slot).backend.succeeded();
                self.edit(slot, |machine| machine.unmarked = false);
            }
            Report::Marked(Err(error)) => {
                self.seen(slot).backend.failed(format!("cannot mark it: {error}"), now)
            }
            Report::Log(log) => {
                self.seen(slot).backend.succeeded();
                self.attach_log(slot, &log);
            }
            Report::Node(result) => self.take_node_result(slot, result),
            Report::Probe { ticket, result } if self.machine(slot).seen.probe_ticket == Some(ticket) => {
                if result == ProbeResult::Passed {
                    self.check_passed(slot);
                }
                self.seen(slot).probe = Some(result);
            }
            Report::Probe { .. } => {}
            Report::Effect { policy, key, outcome } => self.take_effect_result(slot, &policy, &key, outcome),
        }
    }

    /// An empty store knows of no release since the backup that is restored into it. Only an
    /// instance shows one, by having lost its marks.
    fn was_released_since_backup(&self, slot: Slot, instance: &Instance) -> bool {
        let (head, machine) = (&self.group.head, self.machine(slot));
        let lost_marks =
            head.spec.backend == BackendKind::Ec2 && instance.marks.is_none() && !machine.unmarked;
        head.restored && lost_marks && instance.state != InstanceState::Ended && machine.is_undisturbed()
    }

    pub(super) fn take_launched(&mut self, slot: Slot, result: Result<Box<Instance>, BackendError>) {
        let now = self.now.moment;
        let instance = match result {
            Ok(instance) => *instance,
            Err(BackendError::Unknown(error)) => {
                // What this call may have made is too new for its absence to prove anything.
                self.seen(slot).known_since = now;
                return self.seen(slot).backend.failed(format!("its launch is in doubt: {error}"), now);
            }
            Err(error) => {
                self.seen(slot).backend.succeeded();
                return self.launch_refused(slot, &error);
            }
        };
        let was_created = self.machine(slot).stage == Stage::Created;
        if was_created && instance.state == InstanceState::Created {
            return self.seen(slot).backend.failed("the backend did not start it".into(), now);
        }
        let stage = if instance.state == InstanceState::Created { Stage::Created } else { Stage::Started };
        self.edit(slot, |machine| {
            machine.stage = stage;
            machine.backend_id = instance.backend_id.clone().or(machine.backend_id.take());
        });
        let seen = self.seen(slot);
        seen.backend.succeeded();
        (seen.known_since, seen.proving_since, seen.launched) = (now, now, true);
        if stage == Stage::Started {
            let placement = self.machine(slot).placement.clone();
            self.group.head.shortages.retain(|shortage| shortage.placement != placement);
            let backend_id = instance.backend_id.clone().unwrap_or_default();
            let message = format!("started as {backend_id}, at revision {}", self.machine(slot).revision);
            self.event(EventKind::Launched, Some(slot), message);
        }
        self.sight(slot, instance);
    }

    /// Takes the backend's word on a machine.
    pub(super) fn sight(&mut self, slot: Slot, instance: Instance) {
        let now = self.now.moment;
        let Instance { state, detail, ip, port, .. } = instance;
        let seen = self.seen(slot);
        if state == InstanceState::Ended {
            seen.ended.get_or_insert(now);
        }
        let moved = seen.sighting.as_ref().is_some_and(|before| (&before.ip, before.port) != (&ip, port));
        seen.sighting = Some(Sighting { state, detail: detail.into(), ip, port, at: now });
        if moved {
            self.stop_probe(slot);
        }
    }

    fn handle(&self, machine: &Entry) -> Handle {
        Handle {
            machine: machine.id.clone(),
            backend_id: machine.backend_id.clone(),
            known_for: self.now.moment.since(machine.seen.known_since),
        }
    }

    fn marks(&self, machine: &Entry) -> Marks {
        Marks {
            cluster: self.world.cluster.clone(),
            store: self.world.store.clone(),
            group: self.group.head.spec.name.clone(),
            member: machine.member.clone(),
            machine: machine.id.clone(),
            revision: machine.revision.clone(),
        }
    }

    fn table_of(&self, machine: &Entry) -> Table {
        let template = self.group.templates.get(&machine.revision);
        template.map(|template| template.for_member(machine.member.as_ref())).unwrap_or_default()
    }

    fn launch_of(&self, machine: &Entry) -> Launch {
        Launch {
            marks: self.marks(machine),
            machine: self.table_of(machine),
            values: self.names(machine),
            placement: machine.placement.clone(),
            base_dir: self.base_dir().to_path_buf(),
        }
    }

    /// The placeholders that are known before a machine exists.
    fn names(&self, machine: &Entry) -> Values {
        let mut values = Values::default();
        values.set("machine", &machine.id);
        values.set("group", &self.group.head.spec.name);
        values.set("member", machine.member.clone().unwrap_or_default());
        values.set("exe", &self.world.exe);
        values
    }

    /// A machine's placeholders, without those that have to be fetched.
    pub(super) fn values(&self, machine: &Entry) -> Values {
        let mut values = self.names(machine);
        if let Some(sighting) = &machine.seen.sighting {
            sighting.ip.iter().for_each(|ip| values.set("ip", ip));
            sighting.port.iter().for_each(|port| values.set("port", port));
        }
        values
    }
}
