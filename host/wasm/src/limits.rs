//! What a policy may use. The limits on its state, message and effects are the model's.

use std::time::Duration;

pub use reeve_model::policy::MAX_MODULE_SIZE;

pub const MEBIBYTE: usize = 1024 * 1024;

/// The processor time of one call, unless the manifest or sidecar says otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
/// The most that they may say.
pub const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// How far the sleeps of one call may move its clock. They take no real time.
pub const MAX_SLEEP: Duration = Duration::from_secs(1);
/// All the memories of one instance together.
pub const MAX_MEMORY: usize = 256 * MEBIBYTE;
/// The entries of one table.
pub const MAX_TABLE_ELEMENTS: usize = 100_000;
/// The WASI streams and other handles that a guest holds at once.
pub const MAX_HANDLES: usize = 1000;
/// The random bytes that a guest gets in one request, during which it cannot be interrupted.
pub const MAX_RANDOM_BYTES: usize = MEBIBYTE;
/// What one call writes to standard output and error together.
pub const MAX_LOG: usize = 64 * 1024;
/// The strings and lists of one answer together, or its JSON.
pub const MAX_ANSWER: usize = 16 * MEBIBYTE;
/// The request of one effect, as JSON text.
pub const MAX_EFFECT_REQUEST: usize = 256 * 1024;
/// An id or other name in an answer.
pub const MAX_NAME: usize = 512;

/// Calls in progress in one process. Further ones wait.
pub const MAX_CALLS: u32 = 32;
/// Calls in progress of one component, so that one that loops cannot keep the others waiting.
pub const MAX_CALLS_OF_ONE_MODULE: u32 = 8;
