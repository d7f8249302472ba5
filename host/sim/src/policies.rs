//! The hosts' policies: one directory that most of them share, and each host's copies of the cluster's.
//!
//! A module's bytes are its policy's name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use reeve_model::Table;
use reeve_model::ids::{Digest, PolicyName};
use reeve_model::policy::{
    Call, Called, Peers, Policy, PolicyCopies, PolicyFailure, PolicyInfo, PolicySet, PolicySource,
    PolicyVersion, Question, StoredPolicies,
};
use reeve_model::ports::coordinator::HostRecord;

use crate::Invariant;
use crate::executor::Host;
use crate::world::{self, Fault, Link, Listeners, World};

#[derive(Default)]
pub(crate) struct Policies(Mutex<State>);

#[derive(Default)]
struct State {
    shared: Arc<PolicySet>,
    /// What a host with an empty directory has.
    built_in: Arc<PolicySet>,
    bare_hosts: BTreeSet<Host>,
    /// Every policy that there has been a module of.
    compiled: BTreeMap<PolicyName, Arc<dyn Policy>>,
    kept: BTreeMap<(Host, Digest), Vec<u8>>,
    listeners: Listeners<()>,
}

impl Policies {
    pub fn replace(&self, policies: &[Arc<dyn Policy>], world: &Arc<Mutex<World>>) {
        let observed = policies.iter().map(|policy| -> Arc<dyn Policy> {
            Arc::new(ObservedPolicy { policy: policy.clone(), world: world.clone() })
        });
        let (built_in, from_files): (Vec<_>, Vec<_>) = observed.partition(|it| it.info().files.is_empty());
        let (built_in, mut state) = (PolicySet::new(built_in), self.0.lock());
        let mut shared = built_in.clone();
        for policy in from_files {
            let name = policy.info().name.clone();
            let version = PolicyVersion { module: Some(Digest::of(name.as_str().as_bytes())), sidecar: None };
            shared.own.insert(name.clone(), Some(version));
            shared.insert(policy.clone());
            state.compiled.insert(name, policy);
        }
        (state.shared, state.built_in) = (Arc::new(shared), Arc::new(built_in));
        state.listeners.tell(&());
    }

    pub fn empty_directory(&self, host: Host) {
        self.0.lock().bare_hosts.insert(host);
    }

    pub fn fill_directories(&self) {
        let mut state = self.0.lock();
        if !std::mem::take(&mut state.bare_hosts).is_empty() {
            state.listeners.tell(&());
        }
    }

    fn directory(&self, host: Host) -> Arc<PolicySet> {
        let state = self.0.lock();
        if state.bare_hosts.contains(&host) { state.built_in.clone() } else { state.shared.clone() }
    }

    fn in_directory(&self, host: Host, digest: &Digest) -> Option<Vec<u8>> {
        let set = self.directory(host);
        let (info, _) = set.own_policies().find(|(_, version)| version.module.as_ref() == Some(digest))?;
        Some(info.name.as_str().into())
    }

    fn kept(&self, host: Host, digest: &Digest) -> Option<Vec<u8>> {
        self.0.lock().kept.get(&(host, digest.clone())).cloned()
    }
}

/// The ports for one host's policies.
pub(crate) struct PolicyPorts {
    pub policies: Arc<Policies>,
    pub link: Link,
}

impl PolicySource for PolicyPorts {
    fn current(&self) -> Arc<PolicySet> {
        self.policies.directory(self.link.host)
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        self.policies.0.lock().listeners.add()
    }

    fn module(&self, digest: &Digest) -> Option<Arc<[u8]>> {
        self.policies.in_directory(self.link.host, digest).map(Into::into)
    }
}

impl PolicyCopies for PolicyPorts {
    fn module(&self, digest: &Digest) -> Option<Vec<u8>> {
        self.policies.kept(self.link.host, digest)
    }

    fn keep(&self, module: &[u8]) -> Result<(), String> {
        self.policies.0.lock().kept.insert((self.link.host, Digest::of(module)), module.into());
        Ok(())
    }

    fn load(
        &self,
        name: &PolicyName,
        module: Option<&[u8]>,
        _: Option<&str>,
    ) -> Result<Arc<dyn Policy>, String> {
        if module != Some(name.as_str().as_bytes()) {
            let evidence = format_args!("{} loads a damaged module of policy {name}", self.link.host);
            self.link.world.lock().violate(Invariant::Integrity, evidence);
        }
        self.policies.0.lock().compiled.get(name).cloned().ok_or_else(|| format!("{name}.wasm is no policy"))
    }

    /// A simulated host that restarts is a new one, with an empty disk.
    fn remember(&self, _: &StoredPolicies) {}

    fn recall(&self) -> StoredPolicies {
        StoredPolicies::new()
    }
}

#[async_trait]
impl Peers for PolicyPorts {
    async fn module(&self, peer: &HostRecord, digest: &Digest) -> Result<Vec<u8>, String> {
        let (policies, peer, digest) = (self.policies.clone(), peer.id.clone(), digest.clone());
        let send = move |world: &mut World, fault| {
            let host = world.live_hosts().into_iter().find(|host| host.to_string() == peer.as_str());
            let host = host.ok_or("connection refused")?;
            let module = policies.kept(host, &digest).or_else(|| policies.in_directory(host, &digest));
            let mut module = module.ok_or("it lacks the module")?;
            if fault == Some(Fault::Partial) {
                module.pop();
            }
            Ok(module)
        };
        self.link.call(world::Call::CopyModule, String::from, send).await
    }
}

/// Shows the referee what handlers are told, which is how the world learns that a disruption
/// is being considered, and why.
struct ObservedPolicy {
    policy: Arc<dyn Policy>,
    world: Arc<Mutex<World>>,
}

impl Policy for ObservedPolicy {
    fn info(&self) -> &PolicyInfo {
        self.policy.info()
    }

    fn validate(&self, settings: &Table) -> Result<(), PolicyFailure> {
        self.policy.validate(settings)
    }

    fn wants_lifecycle(&self, settings: &Table) -> Result<bool, PolicyFailure> {
        self.policy.wants_lifecycle(settings)
    }

    fn call(&self, call: &Call) -> Called {
        match &call.question {
            Question::Assess { disruption, checkpoint } => {
                self.world.lock().record_handler_call(disruption, Some(*checkpoint))
            }
            Question::Handle { disruption, .. } => self.world.lock().record_handler_call(disruption, None),
            _ => {}
        }
        self.policy.call(call)
    }
}
