//! The survey policy behaves alike in all four languages.

use std::collections::BTreeSet;
use std::sync::Arc;

use reeve_model::policy::{Policy, PolicyInfo};
use reeve_wasm::Sandbox;
use serde_json::json;

use crate::folder::{LANGUAGES, all_installed, compiled};
use crate::snapshots;

const SNAPSHOTS: u64 = 1000;
/// Four stances, three kinds of progress, and the two verdicts that the survey has for each other kind.
const FORMS_OF_ANSWER: usize = 13;

fn surveys() -> [Arc<dyn Policy>; 4] {
    let sandbox = Sandbox::new(Some(&compiled())).unwrap();
    LANGUAGES.map(|language| sandbox.load(language.name, language.survey(), None).unwrap())
}

#[test]
fn every_language_gives_identical_answers_on_seeded_snapshots() {
    if !all_installed() {
        return;
    }
    let [rust, others @ ..] = surveys();
    let (mut forms, mut messages) = (BTreeSet::new(), BTreeSet::new());
    for seed in 0..SNAPSHOTS {
        for call in snapshots::calls(seed) {
            let reply = rust.call(&call).result.unwrap();
            for other in &others {
                assert_eq!(
                    other.call(&call).result.as_ref(),
                    Ok(&reply),
                    "{}, seed {seed}",
                    other.info().name
                );
            }
            let answer = json!(reply.answer).to_string();
            let words = answer.split('"').skip(1).step_by(2);
            forms.insert(words.take(2).collect::<Vec<_>>().join(" "));
            messages.insert(reply.message);
        }
    }
    assert_eq!(forms.len(), FORMS_OF_ANSWER, "{forms:?}");
    assert!(messages.len() as u64 > SNAPSHOTS, "the digests should tell snapshots apart");
}

#[test]
fn a_rust_policy_answers_alike_whether_its_machines_come_as_rows_or_as_records() {
    const EXPORT: &[u8] = b"reeve:fleet/rows";
    let with_rows = LANGUAGES[0].survey();
    // Under another name, the host does not see the export.
    let mut with_records = with_rows.to_vec();
    while let Some(at) = with_records.windows(EXPORT.len()).position(|window| window == EXPORT) {
        with_records[at..at + 5].copy_from_slice(b"other");
    }
    assert!(with_records != with_rows);
    let sandbox = Sandbox::new(Some(&compiled())).unwrap();
    let policies = [with_rows, &with_records].map(|bytes| sandbox.load("survey", bytes, None).unwrap());
    for call in (0..SNAPSHOTS).flat_map(snapshots::calls) {
        assert_eq!(policies[0].call(&call).result.unwrap(), policies[1].call(&call).result.unwrap());
    }
}

#[test]
fn every_language_declares_the_same_manifest() {
    if !all_installed() {
        return;
    }
    let manifests = surveys().map(|policy| PolicyInfo {
        name: "survey".into(),
        module: String::new(),
        files: Vec::new(),
        digest: Default::default(),
        ..policy.info().clone()
    });
    assert_eq!((manifests[0].priority, manifests[0].kinds.len()), (-7, 4));
    manifests.iter().for_each(|manifest| assert_eq!(*manifest, manifests[0]));
}
