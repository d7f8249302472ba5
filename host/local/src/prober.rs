//! When health checks are made.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use reeve_model::ports::local::{Probe, ProbeResult, Prober};
use reeve_model::spec::Check;
use tokio::time::Instant;

use crate::probe;

/// The first pause between probes of a machine that has not passed yet.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// Later pauses are the time waited so far divided by this, which bounds how much too late a
/// machine is seen to be ready.
const BACKOFF_DIVISOR: u32 = 20;
/// The least pause for each machine that is starting. It caps the rate of early probes, which
/// would otherwise take the processor from a thousand machines that start together.
const NETWORK_PACE: Duration = Duration::from_millis(2);
const EXEC_PACE: Duration = Duration::from_millis(20);

/// Probes machines from this computer.
#[derive(Default)]
pub struct LocalProber {
    /// Each watch holds a clone until its first success, so the count is how many are starting.
    starting: Arc<()>,
}

impl LocalProber {
    pub fn new() -> Self {
        Self::default()
    }
}

impl Prober for LocalProber {
    fn watch(&self, probe: Probe) -> BoxStream<'static, ProbeResult> {
        let watch = Watch { probe, began: Instant::now(), starting: Some(self.starting.clone()), last: None };
        stream::unfold(watch, |mut watch| async { Some((watch.next_change().await, watch)) }).boxed()
    }
}

struct Watch {
    probe: Probe,
    began: Instant,
    starting: Option<Arc<()>>,
    last: Option<ProbeResult>,
}

impl Watch {
    async fn next_change(&mut self) -> ProbeResult {
        loop {
            if self.last.is_some() {
                tokio::time::sleep(self.pause()).await;
            }
            // Boxed, or each idle watch would hold the room for a whole request.
            let result = Box::pin(probe::once(&self.probe)).await;
            if result == ProbeResult::Passed {
                self.starting = None;
            }
            if self.last.replace(result.clone()).as_ref() != Some(&result) {
                return result;
            }
        }
    }

    fn pause(&self) -> Duration {
        let Some(starting) = &self.starting else { return self.probe.interval };
        let pace = if matches!(self.probe.check, Check::Exec(_)) { EXEC_PACE } else { NETWORK_PACE };
        let watches = u32::try_from(Arc::strong_count(starting) - 1).unwrap_or(u32::MAX);
        FIRST_PAUSE.max(self.began.elapsed() / BACKOFF_DIVISOR).max(pace * watches).min(self.probe.interval)
    }
}
