//! The store as a leader uses it.

use std::sync::Arc;
use std::time::Duration;

use reeve_model::ports::coordinator::{Coordinator, MAX_RECORD_SIZE, Record, StoreError, Version};
use reeve_model::time::format_duration;

use crate::authority::Authority;
use crate::state::doubled;
use crate::tasks::Tasks;

/// How long one call to the store may take before it is tried again.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(1);

/// A call that has failed for this long is given up, so that nothing waits unseen behind it.
const PATIENCE: Duration = Duration::from_secs(2);

/// Each call is repeated until it has a definite result, or the store counts as down. A write that
/// is given up may still land, but only on the version that it expected.
#[derive(Clone)]
pub struct Store {
    pub coordinator: Arc<dyn Coordinator>,
    pub authority: Arc<Authority>,
    pub tasks: Tasks,
}

impl Store {
    pub async fn get(&self, key: &str) -> Result<Option<Record>, StoreError> {
        self.persist(|| self.coordinator.get(key)).await
    }

    pub async fn list(&self, prefix: &str) -> Result<Vec<Record>, StoreError> {
        self.persist(|| self.coordinator.list(prefix)).await
    }

    pub async fn put(
        &self,
        key: &str,
        value: &str,
        expected: Option<&Version>,
    ) -> Result<Version, StoreError> {
        if value.len() > MAX_RECORD_SIZE {
            return Err(StoreError::Damaged(format!(
                "the record {key} would be larger than {MAX_RECORD_SIZE} bytes"
            )));
        }
        let conflict =
            match self.persist(|| self.coordinator.put(key, value, expected, self.authority.epoch)).await {
                Err(conflict @ StoreError::Conflict(_)) => conflict,
                result => return result,
            };
        // The other writer may have been an attempt of this very call, whose reply was lost.
        self.get(key)
            .await?
            .filter(|record| record.value == value)
            .map(|record| record.version)
            .ok_or(conflict)
    }

    /// Writes whatever the record holds now. Only for records that no reader trusts by themselves.
    pub async fn overwrite(
        &self,
        key: &str,
        value: &str,
        known: Option<&Version>,
    ) -> Result<Version, StoreError> {
        let mut expected = known.cloned();
        loop {
            match self.put(key, value, expected.as_ref()).await {
                Err(StoreError::Conflict(_)) => expected = self.get(key).await?.map(|record| record.version),
                result => return result,
            }
        }
    }

    /// Deletes whatever the record holds now.
    pub async fn remove(&self, key: &str, known: Option<Version>) -> Result<(), StoreError> {
        let mut expected = known;
        loop {
            if let Some(version) = &expected {
                match self.persist(|| self.coordinator.delete(key, version, self.authority.epoch)).await {
                    Err(StoreError::Conflict(_)) => {}
                    result => return result,
                }
            }
            let Some(record) = self.get(key).await? else { return Ok(()) };
            expected = Some(record.version);
        }
    }

    async fn persist<T, F>(&self, call: impl Fn() -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let (mut failures, began) = (0, self.tasks.moment());
        loop {
            if !self.authority.holds() {
                return Err(StoreError::Fenced);
            }
            let error = match self.tasks.within(CALL_TIMEOUT, call()).await {
                Some(Err(StoreError::Fenced)) => {
                    self.authority.revoke();
                    continue;
                }
                Some(Err(StoreError::Unavailable(error))) => error,
                Some(result) => return result,
                None => format!("no answer within {}", format_duration(CALL_TIMEOUT)),
            };
            if failures > 0 && self.tasks.moment().since(began) >= PATIENCE {
                return Err(StoreError::Unavailable(format!("the store fails: {error}")));
            }

            self.tasks.sleep(doubled(FIRST_RETRY, failures, LONGEST_RETRY)).await;
            failures += 1;
        }
    }
}
