//! One decision of the built-in `max-lifetime`, and of its like in Go, beside OPA making the same one.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reeve_model::policy::{
    Answer, Call, Expiry, Fleet, GroupSummary, MachineSnapshot, Policy, Question, Verdict,
};
use reeve_model::status::MachineState;
use reeve_model::time::Timestamp;
use reeve_model::{Labels, Table};
use reeve_support::{tool, with_go};
use reeve_wasm::{Compiler, Sandbox};
use serde_json::{Value, json};

use crate::report::{Report, Target, count, median, time};

const NOW: Timestamp = Timestamp(1_800_000_000_000);
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);
const QUERY: &str = "data.lifetime.decision";

pub fn run(report: &mut Report) {
    let sandbox = Sandbox::with_compiler(report.size(Compiler::Optimising, Compiler::Quick), None).unwrap();
    let (builtins, go) = (sandbox.builtins(), go_policy(&sandbox));
    let builtin = builtins.iter().find(|policy| policy.info().name.as_str() == "max-lifetime").unwrap();
    for &(size, least) in report.size(&[(1000, 10.0), (10_000, 20.0)][..], &[(200, 0.0)]) {
        let work = format!("One `max-lifetime` decision on {} machines", count(size));
        let mut fleet = machines(size);
        compare(report, fleet.clone(), &[(work, &**builtin, Some(least))]);
        for machine in &mut fleet {
            Arc::make_mut(&mut machine.labels).insert("name".into(), machine.id.to_string());
        }
        let labelled = ("The same, with a different label on each".into(), &**builtin, Some(5.0));
        compare(report, fleet, &[labelled, ("That as a plain Go policy".into(), &*go, None)]);
    }
}

/// Each policy comes with its row's title, and how many times faster than OPA it must be.
fn compare(
    report: &mut Report,
    machines: Vec<MachineSnapshot>,
    policies: &[(String, &dyn Policy, Option<f64>)],
) {
    let (opa, call) = (Opa::new(&machines), call(machines));
    let decide = |policy: &dyn Policy| match policy.call(&call).result.unwrap().answer {
        Answer::Expire(Verdict::Amend(expiry)) => expiry,
        other => panic!("no machine is overdue: {other:?}"),
    };
    for (_, policy, _) in policies {
        let Expiry { overdue, rotate } = decide(*policy);
        assert_eq!(json!({"overdue": overdue, "rotate": rotate}), opa.decide());
    }
    // A mean over a second or more, as `opa bench` gives.
    let mean = |policy| {
        let (began, mut calls) = (Instant::now(), 0);
        while began.elapsed() < report.size(Duration::from_secs(1), Duration::from_millis(10)) {
            std::hint::black_box(decide(policy));
            calls += 1;
        }
        began.elapsed() / calls
    };
    let round = |_| (policies.iter().map(|it| mean(it.1)).collect::<Vec<_>>(), opa.bench());
    let (reeve, opa): (Vec<_>, Vec<_>) = (0..report.size(7, 1)).map(round).unzip();
    let opa = median(&opa);
    for (index, (work, _, least)) in policies.iter().enumerate() {
        let reeve = median(&reeve.iter().map(|round| round[index]).collect::<Vec<_>>());
        let target = least.map_or(Target::None, |least| Target::Faster(opa.div_duration_f64(reeve), least));
        report.row(work, &time(reeve), &format!("OPA: {}", time(opa)), target);
    }
}

/// The `lifetime` policy that `reeve policy new` starts a user with.
fn go_policy(sandbox: &Sandbox) -> Arc<dyn Policy> {
    let stage = crate::stage();
    let client = stage.client();
    client.run(&["policy", "new", "age", "--kind", "lifetime", "--lang", "go"]).success();
    let built =
        with_go(&mut client.command(&["policy", "build"])).current_dir(stage.path("age")).output().unwrap();
    assert!(built.status.success(), "{built:?}");
    sandbox.load_file(&stage.path("age/age.wasm")).unwrap()
}

/// Ready machines in no order of age, of which one in a hundred is overdue. As in a host, the
/// machines of one revision share their labels.
fn machines(size: usize) -> Vec<MachineSnapshot> {
    let labels = crate::simulated::LABELS.map(|(key, value)| (key.to_owned(), value.to_owned()));
    let (labels, revision) = (Arc::new(Labels::from(labels)), "0123456789ab".into());
    let machine = |index: usize| MachineSnapshot {
        id: format!("web-{index:08}").into(),
        launched_at: NOW.minus(MAX_AGE.mul_f64((index * 7919 % size) as f64 / (0.99 * size as f64))),
        state: MachineState::Ready,
        revision: Clone::clone(&revision),
        labels: labels.clone(),
        ..MachineSnapshot::default()
    };
    (0..size).map(machine).collect()
}

fn call(machines: Vec<MachineSnapshot>) -> Call {
    let size = machines.len() as u32;
    Call {
        now: NOW,
        seed: 0,
        settings: Table::from_iter([("max_age".into(), format!("{}s", MAX_AGE.as_secs()).into())]),
        state: Some(json!({"count": size, "fell_at": null})),
        group: GroupSummary {
            name: "web".into(),
            target: size,
            machines: size,
            ready: size,
            ..Default::default()
        },
        signals: Vec::new(),
        question: Question::Expire {
            fleet: Arc::new(Fleet { machines, ..Fleet::default() }),
            proposal: Expiry::default(),
        },
    }
}

struct Opa {
    folder: tempfile::TempDir,
}

impl Opa {
    fn new(machines: &[MachineSnapshot]) -> Self {
        let machine = |it: &MachineSnapshot| {
            json!({
                "id": it.id, "launched_at": it.launched_at.0, "state": it.state,
                "revision": it.revision, "protected": it.protected, "labels": it.labels,
            })
        };
        let machines: Vec<_> = machines.iter().map(machine).collect();
        let input = json!({"now": NOW.0, "max_age": MAX_AGE.as_millis(), "target": machines.len(), "machines": machines});
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("input.json"), input.to_string()).unwrap();
        std::fs::write(folder.path().join("policy.rego"), include_str!("max_lifetime.rego")).unwrap();
        Self { folder }
    }

    fn decide(&self) -> Value {
        self.run(&["eval"])["result"][0]["expressions"][0]["value"].take()
    }

    /// The mean time of an evaluation. OPA has parsed the input and compiled the policy before.
    fn bench(&self) -> Duration {
        let result = self.run(&["bench", "--metrics=false", "--benchmem=false"]);
        Duration::from_nanos(result["T"].as_u64().unwrap() / result["N"].as_u64().unwrap())
    }

    fn run(&self, command: &[&str]) -> Value {
        let files = ["--format=json", "--data=policy.rego", "--input=input.json", QUERY];
        let output = Command::new(tool("opa").unwrap())
            .args(command)
            .args(files)
            .current_dir(&self.folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }
}
