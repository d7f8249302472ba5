//! `[notify.NAME]`, judged by what a real HTTP server gets.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use reeve_support::host::Stage;
use reeve_support::{require, wait_for};
use serde_json::Value;

use crate::harness::{REEVE, add_policy, group, handler, launch, run, succeed};

const QUICK: &str = "health.stable_for = '100ms'";
/// Stands for no answer at all.
const HANG: u16 = 0;

#[derive(Clone, Debug)]
struct Post {
    line: String,
    headers: BTreeMap<String, String>,
    body: String,
    status: u16,
}

struct Chat {
    url: String,
    status: Arc<AtomicU16>,
    posts: Arc<Mutex<Vec<Post>>>,
}

impl Chat {
    fn start(status: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let chat = Self { url, status: Arc::new(status.into()), posts: Arc::default() };
        let (status, posts, mut held) = (chat.status.clone(), chat.posts.clone(), Vec::new());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten().map(BufReader::new) {
                let head: Vec<_> =
                    (&mut stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
                let headers: BTreeMap<String, String> = head
                    .iter()
                    .filter_map(|it| it.split_once(": "))
                    .map(|(name, it)| (name.into(), it.into()))
                    .collect();
                let Some(length) = headers.get("content-length") else { continue };
                let (mut body, status) = (String::new(), status.load(Ordering::SeqCst));
                (&mut stream).take(length.parse().unwrap()).read_to_string(&mut body).unwrap();
                posts.lock().unwrap().push(Post { line: head[0].clone(), headers, body, status });
                match status {
                    HANG => held.push(stream),
                    _ => drop(write!(
                        stream.get_mut(),
                        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
                    )),
                }
            }
        });
        chat
    }

    #[track_caller]
    fn wait(&self, status: u16, words: &str) -> Post {
        wait_for(words, || {
            self.posts
                .lock()
                .unwrap()
                .iter()
                .find(|it| it.status == status && it.body.contains(words))
                .cloned()
        })
    }
}

#[test]
fn a_halt_reaches_a_chat_with_its_reason_as_text_and_the_command_to_run() {
    if !require(&["openssl"]) {
        return;
    }
    let (stage, chat, program) = (Stage::new(REEVE), Chat::start(200), Chat::start(204));
    fs::create_dir(stage.path("secrets")).unwrap();
    stage.write("secrets/hook", "s3cret-path");
    let host = launch(&stage).args(&["--secret-dir", "secrets"]).start();
    let complain = "printf '<!channel> \"full\" {%s' '{reeve.secret.hook}}' >&2; false";
    add_policy(&stage, &host, "backup", &handler(complain));
    let more = format!(
        "{QUICK}\npolicies.backup = {{}}\n\
         notify.chat = {{ url = '{}/{{{{reeve.secret.hook}}}}', format = 'slack', events = ['halted'] }}\n\
         notify.program = {{ url = '{}', signing_key = '{{{{reeve.secret.hook}}}}' }}",
        chat.url, program.url
    );
    host.client().apply(&group("web", 1, 1, &more), &["--wait"]).success();
    host.client().apply(&group("web", 1, 2, &more), &["--wait"]).failure(1, "halted");

    let post = chat.wait(200, "halted");
    assert_eq!(post.line, "POST /s3cret-path HTTP/1.1");
    let text = serde_json::from_str::<Value>(&post.body).unwrap()["text"].to_string();
    for words in [
        "Group web",
        r#"&lt;!channel&gt; \"full\" {{reeve.secret.hook}}"#,
        "reeve rollout retry web, or reeve rollout undo web",
    ] {
        assert!(text.contains(words), "{text}");
    }
    succeed(&host, "rollout undo web");
    let Post { headers, body, .. } = program.wait(204, "\"undone\"");
    let notice: Value = serde_json::from_str(&body).unwrap();
    assert_eq!([&notice["group"], &notice["by"], &notice["cluster"]], ["web", "root", "default"]);
    stage.write("signed", format!("{}.{}.{body}", headers["webhook-id"], headers["webhook-timestamp"]));
    let sign = "openssl dgst -sha256 -hmac s3cret-path -binary signed | base64";
    let signature = run(Command::new("sh").args(["-c", sign]).current_dir(stage.dir()));
    assert_eq!(headers["webhook-signature"], format!("v1,{}", signature.success().trim()));
    assert!(program.posts.lock().unwrap()[0].body.contains("\"completed\""));
    assert_eq!(chat.posts.lock().unwrap().len(), 1);
}

#[test]
fn a_dead_receiver_delays_nothing_and_gets_its_notices_from_the_next_leader() {
    let (stage, hanging, failing, gone) =
        (Stage::new(REEVE), Chat::start(HANG), Chat::start(500), Chat::start(410));
    let mut leader = launch(&stage).start();
    let more = format!(
        "{QUICK}\nnotify = {{ a.url = '{}', b.url = '{}', c.url = '{}' }}",
        hanging.url, failing.url, gone.url
    );
    for release in [1, 2] {
        leader.client().apply(&group("web", 1, release, &more), &["--timeout", "14s"]).success();
    }
    let revision = leader
        .client()
        .wait_group("web", "warnings", |group| {
            ["notify.b takes no notice, so 2 wait: it answered 500", "410 Gone"]
                .iter()
                .all(|it| group.warnings.concat().contains(it))
        })
        .revision;
    let first = hanging.wait(HANG, "completed");

    let _successor = launch(&stage).start();
    leader.kill();
    for chat in [&hanging, &failing] {
        chat.status.store(200, Ordering::SeqCst);
    }
    for chat in [&hanging, &failing] {
        chat.wait(200, revision.as_str());
        assert_eq!(chat.wait(200, "completed").headers["webhook-id"], first.headers["webhook-id"]);
    }
}

#[test]
fn failing_launches_and_an_automatic_undo_are_told_of_and_a_wrong_table_is_refused() {
    let (stage, chat) = (Stage::new(REEVE), Chat::start(200));
    let host = launch(&stage).start();
    host.apply(
        &group("web", 1, 1, &format!("notify.chat.url = '{}'", chat.url))
            .replace("'sleep', '600'", "'false'"),
    );
    assert!(chat.wait(200, "\"halted\"").body.contains("launches keep failing"));

    let undoing = group(
        "un",
        1,
        1,
        &format!("{QUICK}\ndisruption.on_failure = 'undo'\nnotify.chat.url = '{}'", chat.url),
    );
    host.client().apply(&undoing, &["--wait"]).success();
    host.apply(&undoing.replace("'sleep', '600'", "'false'"));
    assert!(chat.wait(200, "\"undone\"").body.contains(", because un-"));
    let posts = chat.posts.lock().unwrap().clone();
    assert!(posts.iter().all(|it| !it.body.contains("rollout undo un")), "{posts:#?}");
    for (table, words) in [
        ("url = 'chat.example.com'", "is not a URL"),
        ("url = 'http://chat.example.com/{{reeve.secret.hook}}'", "in the clear"),
        ("url = 'https://{{reeve.secret.hook}}'", "write the host out"),
        ("url = 'https://chat.example.com/{{reeve.secret.hook}}'", "--secret-dir"),
        ("url = 'http://127.0.0.1/', events = ['halt']", "halted"),
        ("url = 'http://127.0.0.1/', format = 'teams'", "slack"),
    ] {
        host.client()
            .apply(&group("db", 0, 1, &format!("notify.chat = {{ {table} }}")), &[])
            .failure(1, words);
    }
}
