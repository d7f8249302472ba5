//! Keeping the epoch from falling when etcd is restored from a snapshot. All that etcd holds goes
//! back in time then, so only the hosts can remember how high the epoch has been.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use etcd_client::{Compare, CompareOp, KeyValue, Txn, TxnOp};
use reeve_model::ids::Epoch;
use reeve_model::ports::coordinator::StoreError;

use crate::KeySpace;

pub const EPOCH_KEY: &str = "epoch";

/// The highest epoch that this host has seen.
pub struct HighestEpoch {
    epoch: AtomicU64,
    file: Option<PathBuf>,
}

impl HighestEpoch {
    pub fn load(file: Option<PathBuf>) -> Self {
        let saved = file.as_ref().and_then(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
        Self { epoch: AtomicU64::new(saved.unwrap_or(0)), file }
    }

    pub fn get(&self) -> Epoch {
        Epoch(self.epoch.load(Ordering::Relaxed))
    }

    /// A full disk must not keep a host from leading, so the file is only written if it can be.
    pub async fn raise(&self, epoch: Epoch) {
        let is_higher = self.epoch.fetch_max(epoch.0, Ordering::Relaxed) < epoch.0;
        if let Some(file) = self.file.as_ref().filter(|_| is_higher) {
            let staged = file.with_added_extension(std::process::id().to_string());
            if tokio::fs::write(&staged, epoch.0.to_string()).await.is_err()
                || tokio::fs::rename(&staged, file).await.is_err()
            {
                let _ = tokio::fs::remove_file(staged).await;
            }
        }
    }
}

fn read(entry: &KeyValue) -> Option<Epoch> {
    entry.value_str().ok()?.parse().ok().map(Epoch)
}

/// The highest epoch that etcd knows of, and the condition that it has not changed since.
pub async fn stored(space: &KeySpace) -> Result<(Epoch, Compare), StoreError> {
    let key = space.key(EPOCH_KEY);
    let entry = space.members.get(&key).await?;
    let unchanged =
        Compare::mod_revision(key, CompareOp::Equal, entry.as_ref().map_or(0, KeyValue::mod_revision));
    Ok((entry.as_ref().and_then(read).unwrap_or(Epoch(0)), unchanged))
}

/// Tells etcd of this host's highest epoch, if it has forgotten that. Whoever holds a lower one can
/// then neither write nor renew, and the next leader starts above it.
pub async fn publish(space: &KeySpace) -> Result<(), StoreError> {
    let (highest, (stored, unchanged), key) =
        (space.highest.get(), stored(space).await?, space.key(EPOCH_KEY));
    if stored < highest {
        let changes = [TxnOp::put(key.as_str(), highest.0.to_string(), None)];
        space.members.commit(&key, Txn::new().when([unchanged]).and_then(changes)).await?;
    }
    Ok(())
}
