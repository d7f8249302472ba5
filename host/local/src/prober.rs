//! When health checks are made.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use reeve_model::ports::local::{Probe, ProbeResult, Prober};
use reeve_model::spec::Check;
use tokio::time::Instant;

use crate::os::clock;
use crate::probe::Prepared;

/// The first pause between probes of a machine that has not passed yet.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// Later pauses are the time waited so far divided by this, which bounds how much too late a
/// machine is seen to be ready.
const BACKOFF_DIVISOR: u32 = 20;
/// The least pause for each machine that is starting. It caps the rate of early probes, which
/// would otherwise take the processor from a thousand machines that start together.
const NETWORK_PACE: Duration = Duration::from_millis(2);
const EXEC_PACE: Duration = Duration::from_millis(20);
/// Waking the host costs more than a probe does, so the probes of running machines begin together,
/// on this many ticks in each interval, and on more if the ticks would be further apart than this.
const TICKS_IN_INTERVAL: u32 = 20;
const LONGEST_TICK: Duration = Duration::from_millis(50);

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
        let (check, starting) = (Prepared::new(probe), Some(self.starting.clone()));
        let watch = Watch { check, began: Instant::now(), starting, last: None };
        stream::unfold(watch, |mut watch| async { Some((watch.next_change().await, watch)) }).boxed()
    }
}

struct Watch {
    check: Prepared,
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
            let result = self.check.once().await;
            if result == ProbeResult::Passed {
                self.starting = None;
            }
            if self.last.replace(result.clone()).as_ref() != Some(&result) {
                return result;
            }
        }
    }

    fn pause(&self) -> Duration {
        let Probe { check, interval, .. } = &self.check.probe;
        let Some(starting) = &self.starting else { return to_nearest_tick(clock::since_boot(), *interval) };
        let pace = if matches!(check, Check::Exec(_)) { EXEC_PACE } else { NETWORK_PACE };
        let watches = u32::try_from(Arc::strong_count(starting) - 1).unwrap_or(u32::MAX);
        FIRST_PAUSE.max(self.began.elapsed() / BACKOFF_DIVISOR).max(pace * watches).min(*interval)
    }
}

/// The pause from `now` to the tick that is nearest to one interval later.
fn to_nearest_tick(now: Duration, interval: Duration) -> Duration {
    let tick = (interval / TICKS_IN_INTERVAL).clamp(Duration::from_nanos(1), LONGEST_TICK);
    let latest = interval + tick / 2;
    latest - Duration::from_nanos_u128((now + latest).as_nanos() % tick.as_nanos())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_that_end_close_together_begin_together_and_keep_their_interval() {
        let next = |now: u64, interval| {
            let now = Duration::from_millis(now);
            (now + to_nearest_tick(now, Duration::from_millis(interval))).as_millis()
        };
        assert_eq!([4975, 5000, 5024, 5025].map(|now| next(now, 1000)), [6000, 6000, 6000, 6050]);
        assert_eq!([next(5010, 3_600_000), next(5001, 100), next(5001, 0)], [3_605_000, 5100, 5001]);
    }
}
