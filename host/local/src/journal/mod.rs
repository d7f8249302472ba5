//! The record of policy calls, in `journal/` of the state directory.

mod admission;
mod segments;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use async_trait::async_trait;
use parking_lot::Mutex;
use reeve_model::ids::GroupName;
use reeve_model::policy::Decision;
use reeve_model::ports::local::Journal;
use tokio::sync::oneshot;

use self::admission::Admission;
use self::segments::Writer;
use crate::os::clock;
use crate::os::files::unblock;

/// The most that may wait for a slow disk, in estimated bytes.
const MAX_QUEUED: usize = 2 * segments::MAX_ENTRY_SIZE;

enum Job {
    Write {
        decision: Box<Decision>,
        size: usize,
    },
    /// Answered once all before it are written.
    Flush(oneshot::Sender<()>),
    Stop,
}

/// Writes decisions on a thread of its own. Hosts that share a state directory share the journal.
pub struct FileJournal {
    dir: PathBuf,
    admission: Mutex<Admission>,
    queued: Arc<AtomicUsize>,
    jobs: Sender<Job>,
    writer: Option<JoinHandle<()>>,
}

impl FileJournal {
    /// Touches nothing in `state_dir` until there is something to record.
    pub fn new(state_dir: impl AsRef<Path>) -> Self {
        let dir = state_dir.as_ref().join("journal");
        let (jobs, queue) = mpsc::channel();
        let queued = Arc::<AtomicUsize>::default();
        let (writer, waiting) = (Writer::new(dir.clone()), queued.clone());
        let writer =
            thread::Builder::new().name("journal".into()).spawn(move || write(queue, writer, &waiting));
        let writer =
            writer.inspect_err(|error| tracing::warn!("decisions will not be recorded: {error}")).ok();
        Self { dir, admission: Mutex::default(), queued, jobs, writer }
    }
}

fn write(queue: Receiver<Job>, mut writer: Writer, queued: &AtomicUsize) {
    let mut failing = false;
    for job in queue {
        match job {
            Job::Write { decision, size } => {
                let written = writer.append(&decision);
                if let (Err(error), false) = (&written, failing) {
                    tracing::warn!("cannot record decisions: {error}");
                }
                failing = written.is_err();
                queued.fetch_sub(size, Ordering::Relaxed);
            }
            Job::Flush(done) => drop(done.send(())),
            Job::Stop => return,
        }
    }
}

#[async_trait]
impl Journal for FileJournal {
    fn record(&self, decision: Decision) {
        let size = admission::estimate_size(&decision);
        let fits =
            size <= segments::MAX_ENTRY_SIZE && self.queued.load(Ordering::Relaxed) + size <= MAX_QUEUED;
        if fits && self.admission.lock().admit(&decision, size, clock::since_boot()) {
            self.queued.fetch_add(size, Ordering::Relaxed);
            let _ = self.jobs.send(Job::Write { decision: Box::new(decision), size });
        }
    }

    async fn read(&self, group: Option<&GroupName>, limit: usize) -> Result<Vec<Decision>, String> {
        let (done, flushed) = oneshot::channel();
        // Without a writer there is nothing to wait for.
        if self.jobs.send(Job::Flush(done)).is_ok() {
            let _ = flushed.await;
        }
        let (dir, group) = (self.dir.clone(), group.cloned());
        let read = unblock(move || segments::read(&dir, group.as_ref(), limit)).await;
        read.map_err(|error| format!("cannot read the journal: {error}"))
    }
}

impl Drop for FileJournal {
    /// The last decisions before a host stops are often the ones that are asked about.
    fn drop(&mut self) {
        let _ = self.jobs.send(Job::Stop);
        if let Some(writer) = self.writer.take() {
            let _ = writer.join();
        }
    }
}
