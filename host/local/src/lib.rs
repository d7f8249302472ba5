//! What a host does on its own computer: the `process` and `exec` backends, the `file` coordinator, probes,
//! effects, secrets, signals, the journal, and the runtime under them. It needs Linux 5.4 or later.
//!
//! Several hosts may share a state directory, and any of them can be killed or frozen at any
//! instant. So no host ever waits for a lock that another holds: each contested step is one
//! `rename`, which only one of them can win.

mod command;
mod effects;
mod exec;
mod file;
mod http;
mod journal;
mod os;
mod output;
mod ownership;
mod plain_get;
mod probe;
mod prober;
mod process;
mod runtime;
mod secrets;
mod signals;

pub use effects::LocalEffects;
pub use exec::{ExecBackend, ExecProviders, VISIBILITY_DELAY};
pub use file::FileCoordinator;
pub use journal::FileJournal;
pub use os::heap::{Heap, share_heap};
pub use os::identity::check_kernel;
pub use os::init::leave_reaper_behind;
pub use ownership::check_ownership;
pub use prober::LocalProber;
pub use process::{ProcessBackend, machine_schema};
pub use runtime::TokioRuntime;
pub use secrets::SecretDir;
pub use signals::HttpSignals;
