//! The journal.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use reeve_local::FileJournal;
use reeve_model::policy::{
    Answer, Call, Called, Decision, Expiry, Fleet, GroupSummary, MachineSnapshot, Question, Reply, Verdict,
};
use reeve_model::ports::local::Journal;
use reeve_model::time::Timestamp;

fn decision(group: &str, seed: u32, machines: usize, verdict: Verdict<Expiry>) -> Decision {
    let fleet = Arc::new(Fleet { machines: vec![MachineSnapshot::default(); machines], ..Fleet::default() });
    let call = Call {
        now: Timestamp(1000),
        seed,
        settings: Default::default(),
        state: None,
        group: GroupSummary { name: group.into(), ..GroupSummary::default() },
        signals: Vec::new(),
        question: Question::Expire { fleet, proposal: Expiry::default() },
    };
    let reply =
        Reply { answer: Answer::Expire(verdict), message: String::new(), state: None, wake_after: None };
    let called = Called { result: Ok(reply), log: String::new() };
    Decision { policy: "max-lifetime".into(), digest: "abc".into(), shadow: false, call, called }
}

fn amendment(group: &str, seed: u32) -> Decision {
    decision(group, seed, 1, Verdict::Amend(Expiry::default()))
}

async fn seeds(journal: &FileJournal, group: Option<&str>, limit: usize) -> Vec<u32> {
    let decisions = journal.read(group.map(Into::into).as_ref(), limit).await.unwrap();
    decisions.iter().map(|decision| decision.call.seed).collect()
}

#[tokio::test]
async fn the_newest_decisions_of_all_hosts_come_back_in_order() {
    let dir = tempfile::tempdir().unwrap();
    let hosts = [FileJournal::new(dir.path()), FileJournal::new(dir.path())];
    for (seed, group) in (0..).zip(["web", "web", "db", "web", "db"]) {
        let host = &hosts[seed as usize % 2];
        host.record(amendment(group, seed));
        assert_eq!(host.read(None, 1).await.unwrap(), [amendment(group, seed)]);
    }
    hosts[0].record(amendment("db", 5));
    drop(hosts);
    fs::write(dir.path().join("journal/torn.jsonl"), r#"{"order":9,"group":"web","deci"#).unwrap();
    let next = FileJournal::new(dir.path());
    assert_eq!(seeds(&next, None, 100).await, [0, 1, 2, 3, 4, 5]);
    assert_eq!(seeds(&next, Some("web"), 2).await, [1, 3]);
}

#[tokio::test]
async fn the_files_are_private_and_stay_within_their_limit() {
    let dir = tempfile::tempdir().unwrap();
    for seed in 0..40 {
        let mut large = amendment("web", seed);
        large.called.log = "x".repeat(1 << 20);
        FileJournal::new(dir.path()).record(large);
    }
    let entries = fs::read_dir(dir.path().join("journal")).unwrap();
    let files: Vec<_> = entries.map(|entry| entry.unwrap().metadata().unwrap()).collect();
    assert!((28 << 20..=32 << 20).contains(&files.iter().map(fs::Metadata::len).sum::<u64>()));
    assert!(files.iter().all(|file| file.permissions().mode() & 0o777 == 0o600));
    assert_eq!(seeds(&FileJournal::new(dir.path()), None, 2).await, [38, 39]);
}

#[tokio::test]
async fn repeated_answers_about_a_huge_fleet_are_dropped_but_changes_are_not() {
    let dir = tempfile::tempdir().unwrap();
    let journal = FileJournal::new(dir.path());
    for seed in 0..20 {
        journal.record(decision("huge", seed, 10_000, Verdict::Keep));
        journal.record(decision("small", seed, 3, Verdict::Keep));
    }
    journal.record(decision("huge", 20, 10_000, Verdict::Pending));
    assert_eq!(seeds(&journal, Some("huge"), 100).await, [0, 20]);
    assert_eq!(seeds(&journal, Some("small"), 100).await.len(), 20);
}
