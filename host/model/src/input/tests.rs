use std::time::Duration;

use proptest::prelude::*;
use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::policy::{Answer, Call, Expiry, Verdict};
use crate::spec::{Amount, Check, GroupFile, SignalSource};

const HEAD: &str = "name = \"web\"\nbackend = \"process\"\n";

/// A file with `top` from line 3 on, and `rest` after `[machine]`.
fn file(top: &str, rest: &str) -> String {
    format!("{HEAD}{top}\n[machine]\n{rest}\n")
}

fn group(top: &str, rest: &str) -> GroupFile {
    parse_group("web.toml", file(top, rest).as_bytes()).unwrap()
}

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, start: &str, fix: &str) {
    let error = parse_group("web.toml", text.as_ref()).unwrap_err().to_string();
    assert!(error.starts_with(&format!("web.toml{start}")) && error.contains(fix), "{error}");
}

#[test]
fn a_check_takes_only_the_keys_that_can_work_with_it() {
    let http = "http = 'http://{{reeve.ip}}/'";
    for (health, cause) in [
        ("container = true".to_owned(), "for the docker backend"),
        ("tcp = 'a:1'\nheaders.Host = 'a'".to_owned(), "go with an `http` check"),
        (format!("{http}\nheaders.'X Key' = 'a'"), "not a header that can be set"),
        (format!("{http}\nheaders.Content-Length = 1"), "not a header that can be set"),
        (format!("{http}\nheaders.X = \"a\\nY: b\""), "one line"),
        ("http = 'http://a.example/'\nheaders.Authorization = 'a'".to_owned(), "in the clear"),
    ] {
        assert_refused(file("size = 1", &format!("[health]\n{health}")), ":", cause);
    }
    let both = file("size = 1", &format!("[health]\n{http}\ncontainer = true")).replace("process", "docker");
    assert_refused(both, ":7:1: health.container", "one check");
}

#[test]
fn an_entry_point_is_split_into_words_before_its_placeholders_are_filled_in() {
    let as_text = group("size = 1", r#"entrypoint = "sh -c 'echo $0' {{ reeve.secret.key }}""#);
    let as_list = group("size = 1", r#"entrypoint = ["sh", "-c", "echo $0", "{{reeve.secret.key}}"]"#);
    assert_eq!(as_text.template, as_list.template);
    assert_refused(file("size = 1", r#"entrypoint = "sh -c 'echo""#), ":5:1: machine.entrypoint", "quote");
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_group() {
    let text = file("size = 3", "user_data = \"\"\"\né\nb\"\"\"\nenv = { A = \"1\" }");
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let json = r#"{"$schema": "group.schema.json", "machine": {"env": {"A": 1}, "dir": null, "user_data": "é\nb"},
        "size": 3.0, "max": null, "backend": "process", "name": "web"}"#;
    let saved: [Vec<u8>; 5] = [
        windows.clone().into(),
        text.replace('\n', "\r").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        json.into(),
    ];
    for bytes in saved {
        assert_eq!(parse_group("web", &bytes), parse_group("web", text.as_bytes()));
    }
    assert_eq!(parse_group("web", text.as_bytes()).unwrap().template.machine["user_data"], "é\nb");
}

#[test]
fn numbers_and_booleans_become_the_text_they_were_spelled_as() {
    let bare = "command = [\"sleep\", 1.10]\nports = [80]\nenv = { A = true, B = 0o755, C = 2030-01-31 }
        labels.com.example = 1e3\n[member.a]\ntags = { D = 99999999999999999999999 }";
    let quoted = r#"command = ["sleep", "1.10"]
        ports = ["80"]
        env = { A = "true", B = "0o755", C = "2030-01-31" }
        labels = { "com.example" = "1e3" }
        [member.a]
        tags = { D = "99999999999999999999999" }
        [member.b]"#;
    let members = "members = [\"a\", \"b\"]";
    assert_eq!(group(members, bare).template, group(members, quoted).template);

    let spec = group("size = 1", "[swarm]\nlabels = { v = 1.10 }\n[health]\nexec = [\"test\", 2.50]").spec;
    assert_eq!(spec.swarm.unwrap().labels["v"], "1.10");
    assert_eq!(spec.health.check, Some(Check::Exec(vec!["test".into(), "2.50".into()])));
}

#[test]
fn a_number_or_switch_makes_one_revision_however_it_is_spelled() {
    let revision = |line: &str| group("size = 1", line).template.revision();
    for (plain, other) in [
        ("cpus = 2", "cpus = 2.0"),
        ("cpus = 2", "cpus = \"2\""),
        ("cpus = 1.5", "cpus = \"1.50\""),
        ("spot = true", "spot = \"true\""),
    ] {
        assert_eq!(revision(plain), revision(other), "{other}");
    }
    assert_ne!(revision("cpus = 2"), revision("cpus = 2.5"));
    assert_eq!(group("size = 1", "cpus = \"inf\"").template.machine["cpus"], "inf");
}

#[test]
fn what_was_pasted_along_with_a_file_is_named() {
    let text = file("size = 1", "");
    assert_refused(format!("```toml\n{text}```"), ":1:", "remove the ``` lines");
    assert_refused("{}\n```", ":2:1", "remove the ``` lines");
    assert_refused(format!("// web\n{text}"), ":1:", "a comment starts with #");
}

#[test]
fn budgets_default_to_what_lets_machines_be_replaced() {
    let budget = |top, rest| {
        let disruption = group(top, rest).spec.disruption;
        (disruption.max_surge, disruption.max_unavailable)
    };
    assert_eq!(budget("size = 3", ""), (Amount::Count(1), Amount::Count(0)));
    assert_eq!(budget("members = [\"a\"]", ""), (Amount::Count(0), Amount::Count(1)));
    assert_eq!(budget("size = 3", "[disruption]\nmax_surge = 0"), (Amount::Count(0), Amount::Count(1)));
    assert_eq!(
        budget("size = 3", "[disruption]\nmax_surge = \"25%\""),
        (Amount::Percent(25), Amount::Count(0))
    );
}

#[test]
fn an_autoscaled_group_starts_at_its_minimum_and_reads_its_signals() {
    let rest = "[signals.load]\nprometheus = \"http://127.0.0.1:9090/\"\nquery = \"up\"
        [policies.drain]\nenabled = false\nmax_wait = \"6h\"";
    let spec = group("min = 2\nmax = 5", rest).spec;
    assert_eq!((spec.size, spec.min, spec.max), (2, 2, Some(5)));
    let source = SignalSource::Prometheus { url: "http://127.0.0.1:9090".into(), query: "up".into() };
    assert_eq!(
        (&spec.signals["load"].source, spec.signals["load"].interval),
        (&source, Duration::from_secs(15))
    );
    assert!(!spec.policies["drain"].enabled);
    assert_eq!(json!(spec.policies["drain"].settings), json!({"max_wait": "6h"}));
}

#[test]
fn a_wrong_size_is_refused_with_its_place_and_the_fix() {
    for (top, start, fix) in [
        ("", ": the group has no size", "`members`"),
        ("szie = 3", ":3:1: szie", "did you mean `size`?"),
        ("size = -1", ":3:1: size", "a whole number from 0"),
        ("size = \"three\"", ":3:1: size", "a whole number"),
        ("size = 200001", ":3:1: size", "limit of 200000"),
        ("size = 1\nmin = 2", ":3:1: size", "below `min`"),
        ("size = 9\nmax = 2", ":3:1: size", "above `max`"),
        ("min = 3\nmax = 2", ":3:1: min", "above `max`"),
        ("members = [\"a\"]\nmax = 1", ":4:1: max", "remove `max`"),
        ("members = [\"a\", \"a\"]", ":3:17: members[1]", "twice"),
        ("members = [\"../a\"]", ":3:12: members[0]", "not a valid name"),
        ("members = []", ":3:1: members", "size = 0"),
        ("members = [\"a\"]\ndisruption.max_surge = 1", ":4:12: disruption.max_surge", "two machines"),
        ("size: 3", ":3:", "key = value"),
    ] {
        assert_refused(file(top, ""), start, fix);
    }
}

#[test]
fn a_wrong_table_is_refused_with_its_place_and_the_fix() {
    for (rest, start, fix) in [
        ("[helth]", ":5:2: helth", "did you mean `health`?"),
        ("[health]\nintervl = \"1s\"", ":6:1: health.intervl", "did you mean `interval`?"),
        ("[health]\ninterval = 30", ":6:1: health.interval", "\"30s\""),
        ("[health]\ninterval = 30s", ":6:", "quotes"),
        ("[health]\ninterval = \"0s\"", ":6:1: health.interval", "at least"),
        ("[health]\nhttp = \"localhost/\"", ":6:1: health.http", "not a URL"),
        ("[health]\ntcp = 80", ":6:1: health.tcp", "not an address"),
        ("[health]\nexec = []", ":6:1: health.exec", "name a program"),
        ("[health]\nhttp = \"http://a/\"\ntcp = \"a:1\"", ":7:1: health.tcp", "one check"),
        ("[disruption]\nmax-surge = 1", ":6:1", "did you mean `max_surge`?"),
        ("[disruption]\nmax_surge = 0\nmax_unavailable = \"0%\"", ":7:1", "could ever be replaced"),
        ("[disruption]\ncanary = 0.25", ":6:1: disruption.canary", "percentage"),
        ("[disruption]\nupdate_mode = \"inplace\"", ":6:1", "did you mean `in-place`?"),
        (
            "command = [\"a\", \"{{reeve.prot}}\"]",
            ":5:17: machine.command[1]",
            "did you mean {{reeve.port}}?",
        ),
        ("env.A = \"{{reeve.secret.prod/db}}\"", ":5:5: machine.env.A", "prod/db}}\" is not a placeholder"),
        ("[policies.a]\nurl = \"{{reeve.ip}\"", ":6:1: policies.a.url", "is not a placeholder"),
        ("[health]\nhttp = \"http://a/{{reeve.secret.key}}\"", ":6:1: health.http", "in the clear"),
        ("[signals.a]\nurl = \"http://a\"\nheaders.X = \"{{reeve.secret.key}}\"", ":6:1", "in the clear"),
        ("[signals.a]\nprometheus = \"http://me:pw@a\"\nquery = \"up\"", ":6:1", "in the clear"),
        ("labels = { \"reeve.group\" = \"x\" }", ":5:12: machine.labels.reeve.group", "reserved"),
        ("tags.reeve.store = 1", ":5:12: machine.tags.reeve.store", "reserved"),
        ("labels = { a.b = 1, \"a.b\" = 2 }", ":5:", "twice"),
        ("[swarm]\nlabels = { \"reeve.ready\" = true }", ":6:12: swarm.labels.reeve.ready", "reserved"),
        ("[member.a]", ":5:9: member.a", "not in `members`"),
        ("[policies.drain]\nenabled = \"no\"", ":6:1: policies.drain.enabled", "true or false"),
        ("[signals.load]\nprometheus = \"http://a\"", ":5:10: signals.load.query", "add a `query`"),
        ("[signals.load]\nurl = \"http://a\"\npointer = \"a.b\"", ":7:1", "\"/a/b\""),
        ("[signals.load]", ":5:10: signals.load", "one source"),
    ] {
        assert_refused(file("size = 1", rest), start, fix);
    }
}

#[test]
fn json_errors_have_their_place_too() {
    assert_refused("{\n  \"nmae\": \"web\"}", ":2:3: nmae", "did you mean `name`?");
    assert_refused("{\n\"size\": 1,\n\"size\": 2}", ":3:1", "twice");
    assert_refused("{\n\"size\": 1\n\"name\": 2}", ":3:1", "not valid JSON");
    assert_refused("{\"size\": 1,\n}", ":2:1", "remove the comma");
    assert_refused("{\n// web\n}", ":2:1", "no comments");
}

#[test]
fn what_is_not_a_file_of_settings_is_refused() {
    assert_refused(b"\0asm\x01\0\0\0", ": ", "not a text file");
    assert_refused(b"a = 1\nb = \"\xE9\"", ": line 2", "UTF-8");
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let unmarked: Vec<_> = file("size = 1", "").encode_utf16().flat_map(order).collect();
        assert_refused(unmarked, ": ", "save it as UTF-8");
    }
    assert_refused(b"\xFF\xFEa\0b", ": line 1", "UTF-8");
    assert_refused(vec![b' '; MAX_FILE_SIZE + 1], ": ", "limit of 4 MiB");
    let deep = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert_refused(format!("a = {}", deep(40)), ":1:", "limit of 32");
    assert_refused(format!("a = {}", deep(100_000)), ":1:", "");
    assert_refused(format!("{{\"a\": {}}}", deep(100_000)), ":1:", "limit of 32");
    assert_refused("\"\\u001b[2J\" = 1", ":1:1: \\u{1b}[2J", "unknown key");
}

#[test]
fn a_later_refusal_gets_the_line_of_its_key_or_of_its_table() {
    let text = file("size = 1", "image = \"x\"\n[policies.max-lifetime]\nmax_age = \"soon\"");
    let line = |key| locate("web.toml", text.as_bytes(), key, "no").place.map(|place| place.line);
    assert_eq!(line("policies.max-lifetime.max_age"), Some(7));
    assert_eq!(line("machine.command"), Some(4));
    assert_eq!(line("health"), None);
}

#[test]
fn a_policys_refusal_gets_the_line_of_the_setting_that_it_names() {
    let text = file("size = 1", "[policies.window]\ntimezone = \"UTC\"\nallow = [\n\"Mon\",\n\"Someday\"]");
    let line = |said| locate("web.toml", text.as_bytes(), "policies.window", said).place.unwrap().line;
    assert_eq!(line("timezone: there is no such zone"), 6);
    assert_eq!(line("policy window refuses its settings: allow[1]: not a day: try Mon"), 9);
    assert_eq!(line("reasons: comes from the sidecar"), 5);
    assert_eq!(line("missing field: timezone"), 5);
}

#[test]
fn a_backend_gets_the_key_of_what_is_wrong() {
    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Machine {
        image: String,
    }
    let read = |value: serde_json::Value| from_table::<Machine>(value.as_object().unwrap());
    assert_eq!(read(json!({"image": 7})).unwrap().image, "7");
    for (table, bad_key, fix) in [
        (json!({"imgae": "x"}), "imgae", "did you mean `image`?"),
        (json!({"image": 1.10}), "image", "quotes"),
    ] {
        let Err(BackendError::Invalid { key, message }) = read(table) else {
            panic!("{bad_key} was accepted")
        };
        assert!(key.as_deref() == Some(bad_key) && message.contains(fix), "{key:?}: {message}");
    }
}

#[test]
fn the_types_of_recorded_calls_can_be_written_by_hand() {
    let text = "now = 2030-01-31T09:00:00Z\nseed = 1\nsettings = {}\ngroup.name = \"web\"
        [[question.expire.fleet.machines]]\nid = \"a\"\n[question.expire.proposal]";
    assert_eq!(
        parse::<Call>("case.toml", text.as_bytes()).unwrap().now.to_string(),
        "2030-01-31T09:00:00.000Z"
    );
    let amended = Answer::Expire(Verdict::Amend(Expiry { rotate: vec!["a".into()], ..Expiry::default() }));
    assert_eq!(parse("case.toml", b"expire.amend.rotate = [\"a\"]"), Ok(amended));
}

#[test]
fn sizes_are_read_as_people_write_them() {
    for (text, bytes) in [
        ("4GiB", 4 << 30),
        ("512m", 512 << 20),
        ("1.5 Gi", 3 << 29),
        ("2GB", 2_000_000_000),
        ("7B", 7),
        ("0", 0),
    ] {
        assert_eq!(parse_size(text), Ok(bytes), "{text}");
    }
    assert!(parse_size("512").unwrap_err().contains("\"512MiB\""));
    for text in ["", "GiB", "-1g", "1,5g", "4 gigs", "1é", "99999999PiB"] {
        assert!(parse_size(text).is_err(), "{text}");
    }
}

proptest! {
    #[test]
    fn a_damaged_file_is_read_or_refused_at_a_line_that_it_has(
        in_json: bool, at in 0..150usize, cut in 0..4usize, added in r#"[\[\]{}"'=.,:\\\n0-9a-cé\x00]{0,4}"#,
    ) {
        let mut bytes = match in_json {
            true => br#"{"name": "web", "backend": "ec2", "size": 1, "machine": {"tags": {"a": 1.5}}}"#.to_vec(),
            false => file("size = 1", "env = { A = 1.5 }\n[health]\ntcp = \"{{reeve.ip}}:1\"").into_bytes(),
        };
        let at = at % bytes.len();
        bytes.splice(at..(at + cut).min(bytes.len()), added.bytes());
        if let Err(InputError { place: Some(place), .. }) = parse_group("web", &bytes) {
            prop_assert!(place.line <= bytes.split(|byte| *byte == b'\n').count());
        }
    }
}
