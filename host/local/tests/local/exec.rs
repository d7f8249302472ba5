//! The `exec` backend: the contract, and providers that answer badly.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reeve_contracts::{Abilities, BackendFixture, Clock};
use reeve_local::{ExecBackend, SecretDir};
use reeve_model::Table;
use reeve_model::ids::BackendId;
use reeve_model::ports::backend::{Backend, BackendError, Handle, Instance, Launch, Marks, Provenance};
use reeve_model::spec::Provider;
use reeve_support::{TIMEOUT, require};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{SECRET, shell, values};

/// Each machine is a file that holds what `list` says of it.
const FILES: &str = r#"
request=$(cat)
case $0 in
create)
    id=$(echo "$request" | jq -r .machine)
    now=$(date -u +%FT%T.%3NZ)
    echo "$request" | jq --arg now $now '{id: .machine, created_for: .machine, labels, state: "running", launched_at: $now}' >$$.new
    ln $$.new $id.json || true
    echo "{\"id\": \"$id\"}" ;;
list) cat *.json 2>/dev/null | jq -s '{machines: .}' ;;
delete) rm -f "$(echo "$request" | jq -r .id).json" ;;
esac"#;

fn backend(dir: &Path, script: &str, timeout: Duration) -> ExecBackend {
    std::fs::write(dir.join("key"), SECRET).unwrap();
    let connection = Table::from_iter([("token".into(), "{{reeve.secret.key}}".into())]);
    let provider = Provider { command: shell(script), connection, timeout };
    ExecBackend::new(&provider, dir, Arc::new(SecretDir::new(Some(dir.into()))))
}

struct Files(TempDir);

impl Files {
    fn start() -> Option<Self> {
        require(&["jq"]).then(|| Self(TempDir::new().unwrap()))
    }

    fn file(&self, id: &BackendId) -> std::path::PathBuf {
        self.0.path().join(format!("{id}.json"))
    }
}

impl Clock for Files {}

impl BackendFixture for Files {
    fn connect(&self) -> Arc<dyn Backend> {
        Arc::new(backend(self.0.path(), FILES, TIMEOUT))
    }

    fn machine(&self) -> Table {
        Table::new()
    }

    async fn kill(&self, instance: &Instance) {
        std::fs::remove_file(self.file(instance.backend_id.as_ref().unwrap())).unwrap();
    }

    async fn copy(&self, original: &Instance) -> Option<BackendId> {
        let mut listed: Value =
            serde_json::from_slice(&std::fs::read(self.file(original.backend_id.as_ref()?)).unwrap())
                .unwrap();
        (listed["id"], listed["created_for"]) = ("copy".into(), "".into());
        std::fs::write(self.file(&"copy".into()), listed.to_string()).unwrap();
        Some("copy".into())
    }

    fn abilities(&self) -> Abilities {
        Abilities { starts_on_create: true, adoption: true, ..Abilities::default() }
    }
}

mod contract {
    reeve_contracts::backend_contract!(super::Files::start());
}

fn launch() -> Launch {
    let marks = Marks { cluster: "default".into(), machine: "web-1".into(), ..Marks::default() };
    Launch { marks, values: values(), is_first_call: true, ..Launch::default() }
}

fn listing(machines: Value) -> String {
    format!("echo '{}'", json!({"machines": machines}))
}

fn old_handle() -> Handle {
    Handle {
        machine: "web-1".into(),
        backend_id: Some("105".into()),
        known_for: Duration::from_secs(3600),
        adopted: None,
    }
}

#[tokio::test]
async fn a_listing_that_fails_or_is_cut_short_or_malformed_is_unknown() {
    let dir = TempDir::new().unwrap();
    for (script, words) in [
        (format!("{}; exit 1", listing(json!([]))), "code 1"),
        (format!("{}; exit 65", listing(json!([]))), "code 65"),
        (format!("{}; kill -9 $$", listing(json!([]))), "code 137"),
        (format!("{}; sleep 60", listing(json!([]))), "did not end within"),
        (format!("{0}; {0}", listing(json!([]))), "more follows"),
        ("true".into(), "ends too soon"),
        (r#"echo '{"machines": ['"#.into(), "ends too soon"),
        ("echo '{}'".into(), "machines"),
        ("echo '[[]]'".into(), "malformed"),
        ("echo Connecting".into(), "standard error"),
        (listing(json!(null)), "machines"),
        (listing(json!([{"id": "1", "state": "running"}])), "labels"),
        (listing(json!([{"id": "", "labels": {}, "state": "running"}])), "machines[0].id"),
        (listing(json!([{"id": 1, "labels": {}, "state": "hunter2"}])), "machines[0].state"),
        (listing(json!([{"id": 1, "labels": {}, "state": "running", "ip": "a/b?c"}])), "machines[0].ip"),
    ] {
        let backend =
            backend(dir.path(), &script, Duration::from_secs(if script.contains("sleep") { 1 } else { 60 }));
        for answer in
            [backend.list(&"default".into()).await.map(drop), backend.inspect(&old_handle()).await.map(drop)]
        {
            let Err(BackendError::Unknown(message)) = &answer else { panic!("{script}: {answer:?}") };
            assert!(message.contains(words) && !message.contains("hunter2"), "{script}: {message}");
        }
    }
}

#[tokio::test]
async fn a_later_machine_with_an_adopted_ones_id_is_neither_taken_for_it_nor_deleted() {
    let (early, late) = ("2030-01-01T00:00:00Z", "2030-01-02T00:00:00Z");
    for ((then, now), labels, is_same) in [
        ((Some(early), Some(early)), json!({"edited": "1"}), true),
        ((Some(early), Some(late)), json!({}), false),
        ((Some(early), Some(early)), json!({"reeve.machine": "web-2"}), false),
        ((None, None), json!({}), true),
        ((None, None), json!({"owner": "another"}), false),
    ] {
        let dir = TempDir::new().unwrap();
        let backend = backend(dir.path(), "[ $0 = list ] && cat listing || touch deleted", TIMEOUT);
        let list = |labels: Value, at: Option<&str>| {
            let machine = json!({"id": 105, "labels": labels, "state": "running", "launched_at": at});
            std::fs::write(dir.path().join("listing"), format!("\u{feff}{}", json!({"machines": [machine]})))
                .unwrap();
        };
        list(json!({}), then);
        let handle = Handle { adopted: Some(backend.find("105").await.unwrap().fingerprint), ..old_handle() };
        list(labels, now);
        assert_eq!(backend.inspect(&handle).await.unwrap().is_some(), is_same);
        backend.terminate(&handle).await.unwrap();
        assert_eq!(dir.path().join("deleted").exists(), is_same);
    }
}

#[tokio::test]
async fn the_exit_code_of_create_gives_its_outcome_and_its_message_no_secret() {
    let dir = TempDir::new().unwrap();
    let create = async |code: u8| {
        backend(dir.path(), &format!("cat >&2; exit {code}"), TIMEOUT).create(&launch()).await
    };
    match [create(69).await, create(65).await, create(1).await] {
        [
            Err(BackendError::NoCapacity(said)),
            Err(BackendError::Refused(_)),
            Err(BackendError::Unknown(_)),
        ] => {
            assert!(said.contains(r#""token":"[secret]""#) && said.contains(r#""version":1"#), "{said}");
        }
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_repeat_that_is_refused_finds_what_the_first_call_made() {
    let dir = TempDir::new().unwrap();
    let made = listing(json!([{"id": 105, "labels": launch().marks.to_labels(), "state": "starting"}]));
    let backend = backend(dir.path(), &format!("[ $0 = list ] || exit 69; {made}"), TIMEOUT);
    let found = backend.create(&Launch { is_first_call: false, ..launch() }).await.unwrap();
    assert_eq!((found.backend_id, found.provenance), (Some("105".into()), Provenance::Unproven));
}

#[tokio::test]
async fn an_id_that_another_machine_has_now_is_not_deleted() {
    let dir = TempDir::new().unwrap();
    for labels in [json!({"reeve.machine": "web-2"}), json!({})] {
        let reused = listing(json!([{"id": "105", "labels": labels, "state": "running"}]));
        let backend = backend(dir.path(), &format!("touch $0; {reused}"), TIMEOUT);
        assert_eq!(backend.terminate(&old_handle()).await.is_ok(), labels != json!({}));
        assert!(!dir.path().join("delete").exists());
    }
}

#[tokio::test]
async fn a_new_machine_that_is_not_listed_is_not_gone() {
    let dir = TempDir::new().unwrap();
    let backend = backend(dir.path(), &listing(json!([])), TIMEOUT);
    let new = backend.inspect(&Handle { known_for: Duration::from_secs(5), ..old_handle() }).await;
    assert!(matches!(new, Err(BackendError::Unknown(_))), "{new:?}");
    assert_eq!(backend.inspect(&old_handle()).await, Ok(None));
}
