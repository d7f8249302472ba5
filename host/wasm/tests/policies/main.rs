//! The sandbox and the policy directory, with real components.

mod calls;
mod directory;
mod installing;
mod loading;
mod plain;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use reeve_model::policy::{Call, Expiry, Fleet, GroupSummary, MachineSnapshot, Policy, Question};
use reeve_model::time::Timestamp;
use reeve_wasm::Sandbox;
use serde_json::Value;

const NOW: Timestamp = Timestamp(1_900_000_000_000);

static GUEST: LazyLock<Vec<u8>> = LazyLock::new(|| std::fs::read(reeve_support::guest("misbehave")).unwrap());

/// Shared by tests that are not about the cache, so that the guest is compiled once.
fn cache_dir() -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("policy-cache")
}

fn sandbox() -> Sandbox {
    static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::new(Some(&cache_dir())).unwrap());
    SANDBOX.clone()
}

fn guest(sidecar: &str) -> Arc<dyn Policy> {
    sandbox().load("misbehave", &GUEST, Some(sidecar.as_bytes())).unwrap()
}

/// The same component with another digest: it gains a custom section of this name.
fn variant(component: &[u8], mark: &str) -> Vec<u8> {
    let length = u8::try_from(mark.len()).unwrap();
    [component, &[0, length + 1, length], mark.as_bytes()].concat()
}

fn machine(id: &str) -> MachineSnapshot {
    MachineSnapshot { id: id.into(), ..MachineSnapshot::default() }
}

fn ask(settings: Value, question: Question) -> Call {
    let (settings, group) = (serde_json::from_value(settings).unwrap(), GroupSummary::default());
    Call { now: NOW, seed: 7, settings, state: None, group, signals: Vec::new(), question }
}

fn expire(settings: Value) -> Call {
    let fleet = Fleet { machines: vec![machine("web-a"), machine("web-b")], ..Fleet::default() };
    ask(settings, Question::Expire { fleet: Arc::new(fleet), proposal: Expiry::default() })
}
