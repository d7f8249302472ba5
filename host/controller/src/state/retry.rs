//! Backing off a call that fails.

use std::time::Duration;

use reeve_model::time::Moment;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// A series of calls, one at a time, that backs off while they fail.
#[derive(Clone, Default)]
pub struct Retry {
    pub in_flight: bool,
    pub error: Option<Box<RetryError>>,
}

#[derive(Clone)]
pub struct RetryError {
    pub message: String,
    pub failures: u32,
    pub retry_at: Moment,
}

impl Retry {
    pub fn succeeded(&mut self) {
        *self = Self::default();
    }

    pub fn failed(&mut self, message: String, now: Moment) {
        let failures = self.error.as_ref().map_or(0, |error| error.failures);
        let retry_at = now + doubled(FIRST_RETRY, failures, LONGEST_RETRY);
        self.in_flight = false;
        self.error = Some(Box::new(RetryError { message, failures: failures.saturating_add(1), retry_at }));
    }

    pub fn message(&self) -> Option<String> {
        self.error.as_ref().map(|error| error.message.clone())
    }
}

/// `first`, doubled `times` times, and at most `longest`.
pub fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    first.saturating_mul(1 << times.min(20)).min(longest)
}
