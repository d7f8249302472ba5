//! The policies that a host runs: those of its own directory, and its copies of the cluster's.
//!
//! A host's own files win, once they have loaded. Until then, the cluster's version stays in force.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use parking_lot::Mutex;
use reeve_model::ids::{Digest, PolicyName};
use reeve_model::policy::{
    CopyState, Policy, PolicyCopies, PolicyCopy, PolicySet, PolicySource, Rejected, StoredPolicies,
    StoredPolicy,
};

use crate::tasks::Notifier;

pub struct HostPolicies {
    directory: Arc<dyn PolicySource>,
    disk: Arc<dyn PolicyCopies>,
    state: Mutex<State>,
    changed: Notifier,
}

#[derive(Default)]
struct State {
    stored: StoredPolicies,
    copies: BTreeMap<PolicyName, Loaded>,
    /// The directory's set, and what has been made of it since the other fields last changed.
    merged: Option<(Arc<PolicySet>, Arc<PolicySet>)>,
}

#[derive(Default)]
struct Loaded {
    /// The last version that loaded. It stays until the next has.
    policy: Option<(StoredPolicy, Arc<dyn Policy>)>,
    /// Why the store's version has not loaded.
    error: Option<String>,
}

impl HostPolicies {
    pub fn new(directory: Arc<dyn PolicySource>, disk: Arc<dyn PolicyCopies>) -> Self {
        let state = Mutex::new(State { stored: disk.recall(), ..State::default() });
        Self { directory, disk, state, changed: Notifier::default() }
    }

    /// The cluster's policies, as this host last heard of them.
    pub fn stored(&self) -> StoredPolicies {
        self.state.lock().stored.clone()
    }

    pub fn set_stored(&self, stored: &StoredPolicies) {
        if self.state.lock().stored == *stored {
            return;
        }
        self.change(|state| {
            state.copies.retain(|name, copy| {
                let Some(new) = stored.get(name) else { return false };
                copy.error.take_if(|_| state.stored.get(name) != Some(new));
                // A policy that has been put in shadow must stop acting now.
                copy.policy.take_if(|(old, _)| new.shadow && !old.shadow);
                true
            });
            state.stored.clone_from(stored);
        });
    }

    /// Records what came of loading a version, unless the store has moved on.
    pub fn set_copy(
        &self,
        name: &PolicyName,
        version: &StoredPolicy,
        result: Result<Arc<dyn Policy>, String>,
    ) {
        self.change(|state| {
            if state.stored.get(name) == Some(version) {
                let copy = state.copies.entry(name.clone()).or_default();
                match result {
                    Ok(policy) => *copy = Loaded { policy: Some((version.clone(), policy)), error: None },
                    Err(error) => copy.error = Some(error),
                }
            }
        });
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        state.merged = None;
        drop(state);
        self.changed.notify();
    }
}

impl PolicySource for HostPolicies {
    fn current(&self) -> Arc<PolicySet> {
        let (own, mut state) = (self.directory.current(), self.state.lock());
        if let Some((_, merged)) = state.merged.as_ref().filter(|(from, _)| Arc::ptr_eq(from, &own)) {
            return merged.clone();
        }
        let mut set = PolicySet::clone(&own);
        for (name, stored) in &state.stored {
            merge(&mut set, name, stored, state.copies.get(name).unwrap_or(&Loaded::default()));
        }
        state.merged.insert((own, Arc::new(set))).1.clone()
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        stream::select(self.directory.changes(), self.changed.listen()).boxed()
    }

    fn module(&self, digest: &Digest) -> Option<Arc<[u8]>> {
        self.directory.module(digest).or_else(|| self.disk.module(digest).map(Into::into))
    }
}

/// Adds one of the cluster's policies to the directory's set.
fn merge(set: &mut PolicySet, name: &PolicyName, stored: &StoredPolicy, copy: &Loaded) {
    refuse_bare_module(set, name, stored);
    let current = copy.policy.as_ref().filter(|(loaded, _)| loaded.version == stored.version);
    let state = match set.own_version(name) {
        Some(own) if *own == stored.version => CopyState::Ready,
        // Comments and the order of keys make no difference.
        Some(_) => match set.get(name).zip(current) {
            Some((own, (_, theirs))) if own.info().acts_like(theirs.info()) => CopyState::Ready,
            _ => CopyState::Differs,
        },
        None => {
            use_copy(set, name, stored, copy);
            match (current, &copy.error) {
                (Some(_), _) => CopyState::Ready,
                (None, Some(_)) => CopyState::Failed,
                (None, None) => CopyState::Copying,
            }
        }
    };
    let error = copy.error.clone().filter(|_| state == CopyState::Failed);
    set.copies.insert(name.clone(), PolicyCopy { id: stored.id.clone(), state, error });
}

/// Without the cluster's sidecar, a module could act that was in shadow, or on groups that never named it.
fn refuse_bare_module(set: &mut PolicySet, name: &PolicyName, stored: &StoredPolicy) {
    if set.own_version(name).is_some_and(|own| !own.has_sidecar()) && stored.version.has_sidecar() {
        let error = format!(
            "{name}.wasm has no sidecar, so the cluster's version stays: put {name}.toml beside it, \
             or write `# defaults` into that file to do without one"
        );
        set.remove(name);
        set.own.insert(name.clone(), None);
        set.rejected.retain(|it| it.name != *name);
        set.rejected.push(Rejected { name: name.clone(), error, superseded: false });
    }
}

fn use_copy(set: &mut PolicySet, name: &PolicyName, stored: &StoredPolicy, copy: &Loaded) {
    let has_files = set.own.contains_key(name);
    if let Some(error) = copy.error.clone().filter(|_| !has_files) {
        set.rejected.push(Rejected { name: name.clone(), error, superseded: false });
    }
    match &copy.policy {
        Some((_, policy)) => {
            set.insert(policy.clone());
            set.loading.retain(|it| it != name);
            set.rejected.iter_mut().filter(|it| it.name == *name).for_each(|it| it.superseded = true);
        }
        None if has_files => {}
        None => {
            set.loading.extend(copy.error.is_none().then(|| name.clone()));
            set.shadowed.extend(stored.shadow.then(|| name.clone()));
        }
    }
}
