//! The built-in `run-command` policy: runs a program on the leader for each machine that is disrupted,
//! arrives or departs.

use reeve_sdk::{
    Assessment, Checkpoint, Claims, Disruption, Duration, Effect, EffectResult, Events, Exec, ExecOutput,
    Labels, Lifecycle, LifecycleEvent, Reasons, Request, Scope, Step, Update, json, literal_json,
};
use serde::Deserialize;

/// `EX_TEMPFAIL` of sysexits.h: try again later.
const EXIT_PENDING: i32 = 75;
const DEFAULT_RETRY: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    command: Vec<String>,
    #[serde(default)]
    env: Labels,
    #[serde(default)]
    on: Events,
    #[serde(default)]
    reasons: Reasons,
    #[serde(default)]
    claims: Claims,
    retry_after: Option<Duration>,
    timeout: Option<Duration>,
}

struct RunCommand;

reeve_sdk::export!(RunCommand: Update + Lifecycle, priority = 100, scope = Scope::Named, grants = &["exec"]);

impl Update for RunCommand {
    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), String> {
        if settings.command.first().is_none_or(String::is_empty) {
            return Err("command: name a program, such as [\"/usr/local/bin/backup\"]".into());
        }
        if let Some(name) = settings.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(format!("env: \"{name}\" cannot be the name of a variable"));
        }
        settings.on.validate(&settings.reasons, &settings.claims)?;
        settings.claims.validate(&settings.reasons)?;
        Duration::require_positive([("retry_after", settings.retry_after), ("timeout", settings.timeout)])
    }

    fn assess(disruption: &Disruption, settings: &Settings, _: Checkpoint) -> Assessment {
        if !settings.on.disruption {
            return Assessment::abstain().because("`on` does not name disruption");
        }
        Assessment::select(disruption, &settings.reasons, &settings.claims)
    }

    fn handle(disruption: &Disruption, settings: &Settings, results: &[EffectResult]) -> Step {
        let mut changes = json!({});
        for change in &disruption.changes {
            changes[&change.field] = change.after.clone().unwrap_or_default();
        }
        let told = [
            ("REEVE_EVENT", "disruption"),
            ("REEVE_REASON", disruption.reason.as_str()),
            ("REEVE_CHANGES", &literal_json(&changes)),
            ("REEVE_IN_PLACE", &disruption.in_place.to_string()),
        ];
        run(settings, &told, results)
    }
}

impl Lifecycle for RunCommand {
    type Settings = Settings;

    fn applies(settings: &Settings) -> bool {
        settings.on.arrival || settings.on.departure
    }

    fn arrive(_: &LifecycleEvent, settings: &Settings, results: &[EffectResult]) -> Step {
        if settings.on.arrival { run(settings, &[("REEVE_EVENT", "arrival")], results) } else { Step::done() }
    }

    fn depart(event: &LifecycleEvent, settings: &Settings, results: &[EffectResult]) -> Step {
        let told =
            [("REEVE_EVENT", "departure"), ("REEVE_REASON", event.reason.as_deref().unwrap_or_default())];
        if settings.on.departure { run(settings, &told, results) } else { Step::done() }
    }
}

/// `told` are the variables that say what the command is run for.
fn run(settings: &Settings, told: &[(&str, &str)], results: &[EffectResult]) -> Step {
    let program = &settings.command[0];
    match results.first() {
        Some(EffectResult::Exec(output)) => match output.exit_code {
            0 => Step::done(),
            EXIT_PENDING => Step::wait(
                settings.retry_after.unwrap_or(DEFAULT_RETRY),
                quoting(format!("{program} is not finished"), output),
            ),
            code => Step::failed(quoting(format!("{program} exited with {code}"), output)),
        },
        Some(EffectResult::Error { message, .. }) => Step::failed(format!("{program} failed: {message}")),
        _ => Step::run(command(settings, told)).because(format!("running {program}")),
    }
}

fn command(settings: &Settings, told: &[(&str, &str)]) -> Effect {
    let mut env = settings.env.clone();
    env.extend(told.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    let request = Request::Exec(Exec { env, ..Exec::new(&settings.command) });
    Effect { request, timeout: settings.timeout }
}

fn quoting(message: String, output: &ExecOutput) -> String {
    match output.excerpt() {
        "" => message,
        excerpt => format!("{message}: {excerpt}"),
    }
}

#[cfg(test)]
mod tests {
    use reeve_sdk::testing::{self, disruption, duration, labels, lifecycle_event};
    use reeve_sdk::{Progress, Reason, Stance, Value};

    use super::*;

    fn after(result: EffectResult) -> Step {
        let settings = testing::settings(json!({"command": ["backup"]}));
        RunCommand::handle(&disruption(Reason::Update).build(), &settings, &[result])
    }

    fn exit(exit_code: i32, stderr: &str) -> Step {
        after(EffectResult::Exec(ExecOutput { exit_code, stderr: stderr.into(), ..ExecOutput::default() }))
    }

    #[test]
    fn the_command_is_told_the_reason_and_the_new_values_but_no_secret() {
        let settings =
            json!({"command": ["backup", "{{reeve.machine}}"], "env": {"A": "1"}, "timeout": "1m"});
        let update = disruption(Reason::Update).change("env.KEY", "1", "{{reeve.secret.key}}");
        let mut update = update.change("dir", "/srv", Value::Null).build();
        update.in_place = true;
        let step = RunCommand::handle(&update, &testing::settings(settings), &[]);
        let env = labels([
            ("A", "1"),
            ("REEVE_EVENT", "disruption"),
            ("REEVE_REASON", "update"),
            ("REEVE_IN_PLACE", "true"),
            ("REEVE_CHANGES", r#"{"dir":null,"env.KEY":"{\u007breeve.secret.key}}"}"#),
        ]);
        let request = Request::Exec(Exec { env, ..Exec::new(["backup", "{{reeve.machine}}"]) });
        assert_eq!(step.effects(), [Effect { request, timeout: Some(duration("1m")) }]);
        assert_eq!(step.wake_after, None);
    }

    #[test]
    fn it_runs_only_for_the_events_that_on_names() {
        let (arrival, loss) = (lifecycle_event(None).build(), lifecycle_event(Some("lost")).build());
        let told = |step: Step| match step.effects() {
            [Effect { request: Request::Exec(exec), .. }] => {
                Vec::from_iter(exec.env.values().cloned()).join(" ")
            }
            _ => String::new(),
        };
        for (on, expected) in [
            (json!(["disruption"]), (false, Stance::TakePart, "", "")),
            (json!(["arrival", "departure"]), (true, Stance::Abstain, "arrival", "departure lost")),
            (json!(["departure", "disruption"]), (true, Stance::TakePart, "", "departure lost")),
        ] {
            let settings = testing::settings(json!({"command": ["x"], "on": on}));
            let stance =
                RunCommand::assess(&disruption(Reason::Update).build(), &settings, Checkpoint::Start);
            let (arrived, departed) = (
                told(RunCommand::arrive(&arrival, &settings, &[])),
                told(RunCommand::depart(&loss, &settings, &[])),
            );
            assert_eq!((RunCommand::applies(&settings), stance.verdict, &*arrived, &*departed), expected);
        }
        assert!(!RunCommand::applies(&testing::settings(json!({"command": ["x"]}))));
    }

    #[test]
    fn the_exit_code_decides() {
        assert_eq!(exit(0, "noise").verdict, Progress::Done);
        assert_eq!(exit(75, "40%\n"), Step::wait(duration("5s"), "backup is not finished: 40%"));
        assert_eq!(exit(3, "disk full\n"), Step::failed("backup exited with 3: disk full"));
        assert_eq!(exit(1, ""), Step::failed("backup exited with 1"));
    }

    #[test]
    fn a_command_that_could_not_run_has_failed() {
        let error = EffectResult::Error { kind: "exec".into(), message: "timed out".into() };
        assert_eq!(after(error), Step::failed("backup failed: timed out"));
    }

    #[test]
    fn reasons_and_claims_choose_its_part() {
        let claims = || json!({"command": ["x"], "claims": ["env"]});
        let manual = || json!({"command": ["x"], "reasons": ["manual"]});
        for (settings, reason, field, stance) in [
            (json!({"command": ["x"]}), Reason::Unhealthy, "env.A", Stance::TakePart),
            (manual(), Reason::Manual, "env.A", Stance::TakePart),
            (manual(), Reason::Update, "env.A", Stance::Abstain),
            (claims(), Reason::Update, "env.A", Stance::Claim(vec!["env.A".into()])),
            (claims(), Reason::Update, "environment", Stance::Abstain),
            (claims(), Reason::Expired, "env.A", Stance::Abstain),
        ] {
            let disruption = disruption(reason).change(field, 1, 2).change("image", 1, 2).build();
            let assessment = RunCommand::assess(&disruption, &testing::settings(settings), Checkpoint::Start);
            assert_eq!(assessment.verdict, stance);
        }
    }

    #[test]
    fn senseless_settings_are_refused_by_key() {
        for (settings, key) in [
            (json!({"command": []}), "command:"),
            (json!({"command": "backup --all"}), "command:"),
            (json!({"command": ["x"], "env": {"A=B": ""}}), "env:"),
            (json!({"command": ["x"], "retry_after": 0}), "retry_after:"),
            (json!({"command": ["x"], "on": []}), "on:"),
            (json!({"command": ["x"], "on": ["arival"]}), "on[0]:"),
            (json!({"command": ["x"], "on": ["departure"], "reasons": ["manual"]}), "on:"),
            (json!({"command": ["x"], "claims": ["env.*"]}), "claims:"),
            (json!({"command": ["x"], "claims": ["env"], "reasons": ["expired"]}), "claims:"),
        ] {
            assert!(testing::validate::<RunCommand>(settings).unwrap_err().starts_with(key), "{key}");
        }
    }
}
