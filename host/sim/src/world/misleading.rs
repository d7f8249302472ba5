//! Faults that make a healthy machine look broken, or a stranger's look like Reeve's.

use std::time::Duration;

use reeve_model::ids::{BackendId, GroupName};
use reeve_model::ports::backend::{Instance, Provenance};

use super::{Machine, World};
use crate::executor::Host;

/// Nothing listens here, so a check that names it fails for every machine.
pub const WRONG_PORT: u16 = 81;

impl World {
    /// Something that all machines of the group rely on is down, so all fail their checks.
    pub fn begin_outage(&mut self, group: &str, span: Duration) {
        let group = GroupName::from(group);
        if self.cloud.outages.contains(&group) {
            return;
        }
        self.note(format_args!("fault: every check of {group} fails for {span:?}"));
        self.note_outage(&group);
        self.cloud.outages.insert(group.clone());
        self.probe_all();
        self.after(span, move |world| {
            world.note(format_args!("the outage of {group} ends"));
            world.cloud.outages.remove(&group);
            world.probe_all();
        });
    }

    pub(crate) fn is_in_outage(&self, machine: &Machine) -> bool {
        machine.group().is_some_and(|group| self.cloud.outages.contains(group))
    }

    /// No host can make a probe, as when it has no descriptors left.
    pub fn break_probes(&mut self, span: Duration) {
        self.note(format_args!("fault: no probe can be made for {span:?}"));
        self.note_verified();
        self.local.probes_fail_until = self.now + span;
        self.probe_all();
        self.after(span, Self::probe_all);
    }

    /// Someone runs a copy of a machine, with its marks, and perhaps with another machine's id in them.
    pub fn add_look_alike(
        &mut self,
        model: &BackendId,
        id: Option<String>,
        provenance: Provenance,
    ) -> Option<BackendId> {
        let model = self.machine(model)?;
        let mut marks = model.marks()?.clone();
        marks.machine = id.map_or(marks.machine, Into::into);
        let (kind, table) = (model.kind, model.table.clone());
        let copy = self.add_machine(kind, Instance::default(), table, false);
        self.note(format_args!("fault: {copy} is a look-alike of {}", marks.machine));
        let machine = self.machine_mut(&copy)?;
        (machine.instance.marks, machine.instance.provenance) = (Some(marks), provenance);
        (machine.healthy, machine.is_look_alike) = (true, true);
        Some(copy)
    }

    /// Starts a host whose backends are another engine and another account.
    pub fn start_host_elsewhere(&mut self) -> Host {
        let host = self.start_host(None);
        self.note(format_args!("fault: {host} looks elsewhere"));
        self.hosts[host.0].looks_elsewhere = true;
        host
    }

    /// Ends outages, restores probes, and stops the hosts that look elsewhere.
    pub(crate) fn end_misleading_faults(&mut self) {
        self.cloud.outages.clear();
        self.local.probes_fail_until = self.now;
        self.probe_all();
        let elsewhere = self.live_hosts().into_iter().filter(|host| self.hosts[host.0].looks_elsewhere);
        elsewhere.collect::<Vec<_>>().into_iter().for_each(|host| self.shut_down(host));
    }

    fn probe_all(&mut self) {
        for id in self.machines().filter(|it| it.ours).map(|it| it.id.clone()).collect::<Vec<_>>() {
            self.probe_again(&id);
            self.review(&id);
        }
    }
}
