//! The components that ship inside the host.
//!
//! Their manifests are recorded in `builtins.json`, so that a host starts without compiling any:
//! each is compiled when it is first called. A test holds that file to what they say themselves.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::manifest::Manifest;
use crate::modules::{Module, Modules};

/// How a sidecar and status name a built-in.
pub const PREFIX: &str = "builtin:";

macro_rules! embed {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("../../../policies/built/", $name, ".wasm")))),*]
    };
}

const COMPONENTS: &[(&str, &[u8])] = embed![
    "canary-gate",
    "drain",
    "max-lifetime",
    "run-command",
    "schedule",
    "self-update",
    "swarm-autoscale",
    "target-tracking",
    "webhook",
    "window"
];

pub struct Builtin {
    pub module: Arc<Module>,
    pub manifest: Manifest,
}

/// The component of a built-in policy.
pub fn builtin_module(name: &str) -> Option<&'static [u8]> {
    COMPONENTS.iter().find(|(known, _)| *known == name).map(|(_, bytes)| *bytes)
}

pub fn all(modules: &Arc<Modules>) -> BTreeMap<&'static str, Builtin> {
    let mut manifests: BTreeMap<&str, Manifest> =
        serde_json::from_str(include_str!("../builtins.json")).expect("a test checks builtins.json");
    let builtin = |&(name, bytes): &(&'static str, &'static [u8])| {
        let manifest = manifests.remove(name).expect("a test checks builtins.json");
        (name, Builtin { module: modules.of(bytes.into()), manifest })
    };
    COMPONENTS.iter().map(builtin).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::{Compiler, Runtime};

    #[test]
    fn the_recorded_manifests_are_those_of_the_components() {
        let modules = Modules::new(Runtime::shared(Compiler::Optimising).unwrap(), None);
        let described = |bytes: &'static [u8]| match &modules.of(bytes.into()).analyse().usable {
            Ok((_, manifest)) => manifest.clone(),
            Err(problems) => panic!("{problems:?}"),
        };
        let manifests: BTreeMap<_, _> =
            COMPONENTS.iter().map(|(name, bytes)| (name, described(bytes))).collect();
        let text = serde_json::to_string_pretty(&manifests).unwrap() + "\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/builtins.json");
        if std::env::var_os("REEVE_RECORD_MANIFESTS").is_some() {
            std::fs::write(path, &text).unwrap();
        }
        let advice = "run `REEVE_RECORD_MANIFESTS=1 cargo test -p reeve-wasm --lib manifests`";
        assert_eq!(std::fs::read_to_string(path).unwrap(), text, "{advice}");
    }
}
