//! Interrupts running guests now and then, so that each can look at the time it has used.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(10);

/// Its thread sleeps for good once a tick finds no call running.
pub struct Ticker {
    demand: Arc<Demand>,
    thread: Thread,
}

#[derive(Default)]
struct Demand {
    calls: AtomicUsize,
    /// Whether a call has begun since the last tick. A run of short calls then wakes it just once.
    recent: AtomicBool,
}

/// Keeps the ticker going until it is dropped.
pub struct Ticking<'a>(&'a Demand);

impl Ticker {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let demand = Arc::<Demand>::default();
        let seen = demand.clone();
        let handle = thread::Builder::new().name("policy-ticker".into()).spawn(move || {
            loop {
                while seen.recent.swap(false, SeqCst) || seen.calls.load(SeqCst) > 0 {
                    thread::sleep(TICK);
                    engine.increment_epoch();
                }
                // A call that began after the check has unparked this thread already.
                thread::park();
            }
        })?;
        Ok(Self { demand, thread: handle.thread().clone() })
    }

    pub fn keep_ticking(&self) -> Ticking<'_> {
        self.demand.calls.fetch_add(1, SeqCst);
        self.demand.recent.store(true, SeqCst);
        self.thread.unpark();
        Ticking(&self.demand)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, SeqCst);
    }
}
