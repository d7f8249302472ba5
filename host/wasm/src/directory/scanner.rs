//! Follows each policy's files from change to change, and decides what is in force.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use reeve_model::ids::PolicyName;
use reeve_model::policy::{Policy, PolicySet, PolicyVersion, Rejected};

use super::last_good::LastGood;
use super::listing::{Listing, PolicyFiles, age};
use super::version::{Contents, Version, says_shadow};
use super::{RESCAN_INTERVAL, Safeguards, Wake};
use crate::{LoadError, Sandbox};

/// How long files must stay as they are before they are read, so that none is read half written.
const SETTLE: Duration = Duration::from_millis(150);
/// The same when a file has gone or is empty. Editors and installers delete a file and write it
/// anew, and a policy that vanished in between would let a machine pass.
const GRACE: Duration = Duration::from_millis(1500);

pub struct Scanner {
    sandbox: Sandbox,
    safeguards: Safeguards,
    builtins: Vec<Arc<dyn Policy>>,
    last_good: LastGood,
    wake: Sender<Wake>,
    entries: BTreeMap<PolicyName, Entry>,
}

struct Entry {
    /// The files as last listed, and since when they have been so.
    listed: PolicyFiles,
    since: Instant,
    /// The files that `in_force` or `error` came of.
    judged: PolicyFiles,
    /// False from when other files are tried, so that `judged` is tried again if it comes back.
    is_judged: bool,
    /// A thread is loading it. There is one at most, however often its files change.
    busy: bool,
    in_force: Option<(Arc<dyn Policy>, PolicyVersion)>,
    /// What the sidecar says as it is listed, which is known long before the module has compiled.
    is_shadow: bool,
    /// What was in force before the restart, if that has yet to be compiled.
    fallback: Option<Contents>,
    error: Option<LoadError>,
    /// Whether the last good version has a sidecar. A new policy has no such version.
    had_sidecar: Option<bool>,
    /// Until when a sidecar may still be on its way.
    sidecar_deadline: Instant,
    /// A new component that has loaded and waits for that. Holding it keeps its compiled code.
    waiting: Option<Version>,
    /// A program is writing the sidecar, whose first lines alone may be valid and mean something else.
    is_being_written: bool,
}

/// What came of loading the files that were listed.
pub struct Outcome {
    name: PolicyName,
    listed: PolicyFiles,
    result: Result<Version, LoadError>,
    fallback: Option<Version>,
}

impl Entry {
    fn new(listed: PolicyFiles, had_sidecar: Option<bool>, safeguards: Safeguards) -> Self {
        let (since, judged) = (Instant::now(), PolicyFiles::default());
        Self {
            is_shadow: says_shadow(safeguards, &listed),
            listed,
            since,
            judged,
            is_judged: false,
            busy: false,
            in_force: None,
            fallback: None,
            error: None,
            had_sidecar,
            sidecar_deadline: since + safeguards.sidecar_wait,
            waiting: None,
            is_being_written: false,
        }
    }

    /// Whether this is a new component that must not act on its defaults yet.
    fn awaits_sidecar(&self, Version { contents, .. }: &Version) -> bool {
        let is_bare = contents.module.is_some() && !contents.has_sidecar();
        is_bare && self.had_sidecar.is_none() && Instant::now() < self.sidecar_deadline
    }

    /// When its files are to be acted on.
    fn due(&self) -> Option<Instant> {
        let wait = match &self.error {
            _ if self.listed.is_empty() => GRACE,
            _ if self.busy || self.is_being_written => return None,
            _ if self.listed.lacks_part_of(&self.judged) => GRACE,
            _ if self.listed != self.judged || !self.is_judged => SETTLE,
            _ if self.waiting.is_some() => return Some(self.sidecar_deadline),
            // The cause may pass with no change to the file.
            Some(LoadError::Unreadable { .. }) => RESCAN_INTERVAL,
            _ => return None,
        };
        Some(self.since + wait)
    }
}

fn in_force(version: Version) -> (Arc<dyn Policy>, PolicyVersion) {
    (version.policy, version.contents.version())
}

impl Scanner {
    pub fn new(sandbox: Sandbox, safeguards: Safeguards, last_good: LastGood, wake: Sender<Wake>) -> Self {
        Self { builtins: sandbox.builtins(), sandbox, safeguards, last_good, wake, entries: BTreeMap::new() }
    }

    /// Takes the first listing: loads what is quick to load, and sets the rest compiling.
    pub fn start(&mut self, Listing { policies: listing, partial, .. }: Listing) {
        // Whether a policy that has gone since the last run may be done without is not for this
        // host to say. The leader sees that it lacks one.
        for name in self.last_good.names().iter().filter(|name| !listing.contains_key(*name)) {
            self.forget(name);
        }
        for (name, listed) in listing {
            let files = listed.module.iter().chain(&listed.sidecar);
            let waited = files.map(|file| age(&file.path)).min().filter(|_| !partial.contains(&name));
            let sidecar_wait = self.safeguards.sidecar_wait.saturating_sub(waited.unwrap_or_default());
            let safeguards = Safeguards { sidecar_wait, ..self.safeguards };
            let mut entry = Entry::new(listed.clone(), self.last_good.has_sidecar(&name), safeguards);
            let had_sidecar = entry.had_sidecar == Some(true);
            let contents = Contents::read(&self.sandbox, self.safeguards, &name, &listed, had_sidecar);
            let result = match contents {
                Ok(contents) => {
                    contents.loads_without_compiling().then(|| contents.load(&self.sandbox, &name))
                }
                Err(error) => Some(Err(error)),
            };
            if !matches!(result, Some(Ok(_))) {
                match self.last_good.get(&name, &self.sandbox.modules) {
                    Some(last_good) if last_good.loads_without_compiling() => {
                        entry.in_force = last_good.load(&self.sandbox, &name).ok().map(in_force);
                    }
                    last_good => entry.fallback = last_good,
                }
            }
            let result = result.filter(|_| entry.fallback.is_none());
            self.entries.insert(name.clone(), entry);
            match result {
                Some(result) => self.finish_load(Outcome { name, listed, result, fallback: None }),
                None => self.load(&name),
            }
        }
    }

    pub fn observe(&mut self, Listing { policies: mut listing, partial, open }: Listing) {
        let (now, wait) = (Instant::now(), self.safeguards.sidecar_wait);
        for (name, entry) in &mut self.entries {
            let listed = listing.remove(name).unwrap_or_default();
            if listed != entry.listed {
                // Files that have gone stay what they were until they are forgotten.
                entry.is_shadow =
                    says_shadow(self.safeguards, &listed) || (entry.is_shadow && listed.is_empty());
                (entry.listed, entry.since, entry.sidecar_deadline) = (listed, now, now + wait);
            }
        }
        for (name, listed) in listing {
            // There is one if the directory itself was missing when the host started.
            let fallback = self.last_good.get(&name, &self.sandbox.modules);
            let entry = Entry::new(listed, self.last_good.has_sidecar(&name), self.safeguards);
            self.entries.insert(name, Entry { fallback, ..entry });
        }
        for (name, entry) in &mut self.entries {
            entry.is_being_written = open.contains(name);
            if partial.contains(name) {
                entry.sidecar_deadline = now + wait;
            }
        }
    }

    /// Starts all waits afresh, because nothing is known of the files for now.
    pub fn mark_unreadable(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.since = Instant::now());
    }

    /// Acts on the files that had settled when the last listing began, and says when the next will have.
    /// Where the directory is not trusted, another user may have deleted files, so what is in force stays.
    pub fn process_settled(&mut self, listed_at: Instant, is_trusted: bool) -> Option<Instant> {
        for entry in self.entries.values_mut() {
            if !is_trusted && entry.listed.is_empty() && entry.in_force.is_some() {
                entry.since = Instant::now();
            }
        }
        let due = self.entries.iter().filter(|(_, entry)| entry.due().is_some_and(|due| due <= listed_at));
        for (name, is_gone) in due.map(|(name, it)| (name.clone(), it.listed.is_empty())).collect::<Vec<_>>()
        {
            if is_gone {
                tracing::info!(policy = %name, "its files have been deleted");
                self.forget(&name);
            } else {
                self.load(&name);
            }
        }
        self.entries.values().filter_map(Entry::due).min()
    }

    fn forget(&mut self, name: &PolicyName) {
        self.entries.remove(name);
        if let Err(error) = self.last_good.remove(name) {
            tracing::warn!(policy = %name, "cannot remove its last good version: {error}");
        }
    }

    fn load(&mut self, name: &PolicyName) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        let (sandbox, wake) = (self.sandbox.clone(), self.wake.clone());
        let (name, listed, fallback) = (name.clone(), entry.listed.clone(), entry.fallback.clone());
        let (safeguards, had_sidecar) = (self.safeguards, entry.had_sidecar == Some(true));
        let started = std::thread::Builder::new().name("policy-loader".into()).spawn(move || {
            let result = Contents::read(&sandbox, safeguards, &name, &listed, had_sidecar)
                .and_then(|contents| contents.load(&sandbox, &name));
            let fallback = fallback
                .filter(|_| result.is_err())
                .and_then(|last_good| last_good.load(&sandbox, &name).ok());
            // No one listens once the directory has been dropped.
            let _ = wake.send(Wake::Loaded(Box::new(Outcome { name, listed, result, fallback })));
        });
        // Without a thread, it is tried again when it has settled once more.
        (entry.busy, entry.since) = (started.is_ok(), Instant::now());
        if entry.listed != entry.judged {
            (entry.is_judged, entry.error) = (false, None);
        }
    }

    /// Call this after a listing that is newer than the outcome: files that changed while they
    /// were being read may have been read half written.
    pub fn finish_load(&mut self, Outcome { name, listed, result, fallback }: Outcome) {
        let Some(entry) = self.entries.get_mut(&name) else { return };
        entry.busy = false;
        if listed != entry.listed || entry.is_being_written {
            return;
        }
        (entry.judged, entry.is_judged) = (listed, true);
        (entry.since, entry.fallback) = (Instant::now(), None);
        let was_waiting = entry.waiting.take().is_some();
        match result {
            Ok(version) if entry.awaits_sidecar(&version) => {
                if !was_waiting {
                    tracing::info!(policy = %name, "it has no sidecar, and waits a moment for one");
                }
                (entry.waiting, entry.error) = (Some(version), None);
            }
            Ok(version) => {
                entry.had_sidecar = Some(version.contents.has_sidecar());
                if let Err(error) = self.last_good.put(&name, &version.contents) {
                    tracing::warn!(policy = %name, "cannot keep this version for after a restart: {error}");
                }
                tracing::info!(policy = %name, digest = %version.policy.info().digest, "loaded");
                (entry.in_force, entry.error) = (Some(in_force(version)), None);
            }
            Err(error) => {
                if entry.error.as_ref() != Some(&error) {
                    tracing::warn!(policy = %name, "rejected: {error}");
                }
                entry.in_force = entry.in_force.take().or(fallback.map(in_force));
                entry.error = Some(error);
            }
        }
    }

    pub fn policies(&self) -> PolicySet {
        let mut set = PolicySet::new(self.builtins.clone());
        for (name, entry) in &self.entries {
            let (policy, version) = entry.in_force.clone().unzip();
            let (name, superseded) = (name.clone(), policy.is_some());
            policy.into_iter().for_each(|policy| set.insert(policy));
            set.own.insert(name.clone(), version);
            set.shadowed.extend((entry.is_shadow && !superseded).then(|| name.clone()));
            match &entry.error {
                Some(error) => set.rejected.push(Rejected { name, error: error.to_string(), superseded }),
                None if !superseded => set.loading.push(name),
                None => {}
            }
        }
        set
    }
}
