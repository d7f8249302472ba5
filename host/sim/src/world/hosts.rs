//! Starting, stopping, crashing and freezing hosts.

use std::time::Duration;

use reeve_model::ids::BackendId;

use super::{Machine, Span, World, millis};
use crate::executor::Host;

/// How long a supervisor takes to restart a host that crashed.
const RESTART: Span = millis(500, 8000);

/// Where a host runs.
pub(crate) struct Computer {
    pub machine: Option<BackendId>,
    pub alive: bool,
    pub cut_off_until: Duration,
    /// Its backends show none of the world's machines.
    pub looks_elsewhere: bool,
    /// Its policy directory is empty.
    pub is_bare: bool,
}

/// Work for the simulation. It runs the controller's code, so the world cannot be locked for it.
pub(crate) enum HostCommand {
    Start(Host),
    ShutDown(Host),
    Drop(Host),
}

impl World {
    pub(crate) fn add_computer(&mut self, machine: Option<BackendId>) -> Host {
        let is_bare = self.bare_hosts > 0.0 && self.random.f64() < self.bare_hosts;
        self.hosts.push(Computer {
            is_bare,
            machine,
            alive: true,
            cut_off_until: Duration::ZERO,
            looks_elsewhere: false,
        });
        self.executor.add_host()
    }

    /// Starts a host on a machine, or outside all groups.
    pub fn start_host(&mut self, machine: Option<BackendId>) -> Host {
        let host = self.add_computer(machine.clone());
        self.note(format_args!("{host} starts on {}", machine.as_ref().map_or("its own", BackendId::as_str)));
        self.host_commands.push(HostCommand::Start(host));
        host
    }

    pub fn live_hosts(&self) -> Vec<Host> {
        (0..self.hosts.len()).filter(|index| self.hosts[*index].alive).map(Host).collect()
    }

    pub fn machine_of(&self, host: Host) -> Option<&BackendId> {
        self.hosts[host.0].machine.as_ref()
    }

    /// As SIGTERM does. The host is not restarted.
    pub fn shut_down(&mut self, host: Host) {
        self.note(format_args!("{host} is shut down"));
        self.host_commands.push(HostCommand::ShutDown(host));
    }

    /// As SIGKILL does. A new host takes its place a little later, if its machine still runs.
    pub fn crash(&mut self, host: Host) {
        if self.hosts[host.0].alive {
            self.end_host(host);
            if self.hosts[host.0].looks_elsewhere {
                return;
            }
            let machine = self.machine_of(host).cloned();
            self.sometime(RESTART, move |world| {
                if machine.as_ref().is_none_or(|id| world.machine(id).is_some_and(Machine::is_running)) {
                    world.start_host(machine);
                }
            });
        }
    }

    pub(crate) fn end_host(&mut self, host: Host) {
        self.note(format_args!("{host} ends"));
        self.hosts[host.0].alive = false;
        self.host_commands.push(HostCommand::Drop(host));
    }

    /// As SIGSTOP does, and SIGCONT after `span`.
    pub fn freeze(&mut self, host: Host, span: Duration) {
        self.note(format_args!("fault: {host} freezes for {span:?}"));
        self.executor.freeze(host);
        self.after(span, move |world| world.executor.thaw(host));
    }

    /// Keeps the host from its coordinator. It still reaches everything else.
    pub fn cut_off(&mut self, host: Host, span: Duration) {
        self.note(format_args!("fault: {host} is cut off for {span:?}"));
        self.hosts[host.0].cut_off_until = self.now + span;
    }

    pub fn jump_wall_clock(&mut self, host: Host, seconds: i64) {
        self.note(format_args!("fault: {host}'s wall clock jumps {seconds} s"));
        self.executor.jump_wall_clock(host, seconds * 1000);
    }

    pub(super) fn hosts_on(&self, machine: &BackendId) -> Vec<Host> {
        self.live_hosts().into_iter().filter(|host| self.machine_of(*host) == Some(machine)).collect()
    }
}
