//! The policy directory, as a source of policies that keeps itself up to date.
//!
//! One thread lists the directory and publishes the set; each load runs on a thread of its own.

mod last_good;
mod listing;
mod scanner;
mod version;
mod watch;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::BoxStream;
use reeve_model::ids::Digest;
use reeve_model::policy::{PolicySet, PolicySource};
use tokio::sync::watch as latest;

use crate::Sandbox;
use last_good::LastGood;
use scanner::{Outcome, Scanner};
use watch::Watch;

/// How often the directory is listed without cause. A watch misses the targets of links, and all
/// that happens on a network file system.
const RESCAN_INTERVAL: Duration = Duration::from_secs(2);
/// The least time between listings, however busy the directory is.
const LISTING_GAP: Duration = Duration::from_millis(20);

/// How long a host gives the sidecar of a new component to follow it.
const SIDECAR_WAIT: Duration = Duration::from_secs(10);

/// What keeps a policy out of force that another user wrote, or that is only half installed.
#[derive(Clone, Copy)]
pub struct Safeguards {
    /// Refuses a file or directory that another user could have written.
    pub check_ownership: fn(&Path) -> io::Result<()>,
    /// How long a new component without a sidecar waits for one.
    pub sidecar_wait: Duration,
}

impl Safeguards {
    /// For policies that act on nothing real.
    pub const NONE: Self = Self { check_ownership: |_| Ok(()), sidecar_wait: Duration::ZERO };

    pub fn for_host(check_ownership: fn(&Path) -> io::Result<()>) -> Self {
        Self { check_ownership, sidecar_wait: SIDECAR_WAIT }
    }
}

enum Wake {
    Changed,
    Loaded(Box<Outcome>),
    Stop,
}

/// The built-in policies and those in a directory. It stops watching when it is dropped.
pub struct PolicyDirectory {
    sandbox: Sandbox,
    last_good: LastGood,
    set: latest::Receiver<Arc<PolicySet>>,
    wake: Sender<Wake>,
    thread: Option<JoinHandle<()>>,
}

impl PolicyDirectory {
    /// Returns once all that needs no long compilation is loaded. A directory that does not exist
    /// is empty until it does; one that cannot be read or trusted is an error, since it may hold anything.
    pub fn open(
        sandbox: Sandbox,
        policy_dir: &Path,
        state_dir: &Path,
        safeguards: Safeguards,
    ) -> io::Result<Arc<Self>> {
        let unreadable = |error: io::Error| {
            let message = format!("cannot read the policy directory {}: {error}", policy_dir.display());
            io::Error::new(error.kind(), message)
        };
        let path = std::path::absolute(policy_dir).map_err(unreadable)?;
        let (last_good, (wake, woken)) = (LastGood::new(state_dir, &path), mpsc::channel());
        let mut scanner = Scanner::new(sandbox.clone(), safeguards, last_good.clone(), wake.clone());
        match listing::list(&path, |_| false) {
            Ok(listing) => {
                (safeguards.check_ownership)(&path)?;
                scanner.start(listing);
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(unreadable(error)),
        }
        let (publish, set) = latest::channel(Arc::new(scanner.policies()));
        let scan_loop = ScanLoop { path, safeguards, scanner, publish, wake: wake.clone() };
        let thread =
            thread::Builder::new().name("policy-scanner".into()).spawn(move || scan_loop.run(&woken))?;
        Ok(Arc::new(Self { sandbox, last_good, set, wake, thread: Some(thread) }))
    }
}

impl Drop for PolicyDirectory {
    fn drop(&mut self) {
        // Either fails only if the thread has ended already.
        let _ = self.wake.send(Wake::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl PolicySource for PolicyDirectory {
    fn current(&self) -> Arc<PolicySet> {
        self.set.borrow().clone()
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        let mut set = self.set.clone();
        set.mark_unchanged();
        futures::stream::unfold(set, |mut set| async { set.changed().await.ok().map(|()| ((), set)) }).boxed()
    }

    fn module(&self, digest: &Digest) -> Option<Arc<[u8]>> {
        match self.sandbox.modules.find(digest.as_str()) {
            Some(module) => Some(module.bytes.as_ref().into()),
            None => self.last_good.module(digest).map(Into::into),
        }
    }
}

struct ScanLoop {
    path: PathBuf,
    safeguards: Safeguards,
    scanner: Scanner,
    publish: latest::Sender<Arc<PolicySet>>,
    wake: Sender<Wake>,
}

impl ScanLoop {
    fn run(mut self, woken: &Receiver<Wake>) {
        let (mut watch, mut outcomes, mut was_readable) = (Watch::default(), Vec::new(), false);
        loop {
            watch.follow(&self.path, &self.wake);
            let listed_at = Instant::now();
            let listing = listing::list(&self.path, |file| watch.is_open(file));
            if let (Err(error), true) = (&listing, was_readable) {
                tracing::warn!(
                    "cannot read {}, so the policies stay as they are: {error}",
                    self.path.display()
                );
            }
            was_readable = listing.is_ok();
            match listing {
                Ok(listing) => self.scanner.observe(listing),
                Err(_) => self.scanner.mark_unreadable(),
            }
            outcomes.drain(..).for_each(|outcome| self.scanner.finish_load(outcome));
            let is_trusted = (self.safeguards.check_ownership)(&self.path).is_ok();
            let due = was_readable.then(|| self.scanner.process_settled(listed_at, is_trusted)).flatten();
            self.publish();

            let wait = due.map_or(RESCAN_INTERVAL, |due| due.saturating_duration_since(Instant::now()));
            let first = woken.recv_timeout(wait.min(RESCAN_INTERVAL)).ok();
            thread::sleep(LISTING_GAP.saturating_sub(listed_at.elapsed()));
            for wake in first.into_iter().chain(woken.try_iter()) {
                match wake {
                    Wake::Changed => {}
                    Wake::Loaded(outcome) => outcomes.push(*outcome),
                    Wake::Stop => return,
                }
            }
        }
    }

    fn publish(&self) {
        let new = self.scanner.policies();
        self.publish.send_if_modified(|old| {
            let infos =
                [&**old, &new].map(|set| set.in_order().iter().map(|it| it.info()).collect::<Vec<_>>());
            let rest = [&**old, &new].map(|set| (&set.rejected, &set.loading, &set.shadowed, &set.own));
            let differs = infos[0] != infos[1] || rest[0] != rest[1];
            if differs {
                *old = Arc::new(new);
            }
            differs
        });
    }
}
