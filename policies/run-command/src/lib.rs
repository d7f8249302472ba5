//! The built-in `run-command` policy: runs a program on the leader for each disrupted machine.

use reeve_sdk::{
    Assessment, Checkpoint, Claims, Disruption, Duration, Effect, EffectResult, Exec, ExecOutput, Labels,
    Reasons, Request, Scope, Step, Update, json, literal_json,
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
    reasons: Reasons,
    #[serde(default)]
    claims: Claims,
    retry_after: Option<Duration>,
    timeout: Option<Duration>,
}

struct RunCommand;

reeve_sdk::export!(RunCommand: Update, priority = 100, scope = Scope::Named, grants = &["exec"]);

impl Update for RunCommand {
    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), String> {
        if settings.command.first().is_none_or(String::is_empty) {
            return Err("command: name a program, such as [\"/usr/local/bin/backup\"]".into());
        }
        if let Some(name) = settings.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(format!("env: \"{name}\" cannot be the name of a variable"));
        }
        settings.claims.validate(&settings.reasons)?;
        Duration::require_positive([("retry_after", settings.retry_after), ("timeout", settings.timeout)])
    }

    fn assess(disruption: &Disruption, settings: &Settings, _: Checkpoint) -> Assessment {
        Assessment::select(disruption, &settings.reasons, &settings.claims)
    }

    fn handle(disruption: &Disruption, settings: &Settings, results: &[EffectResult]) -> Step {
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
            _ => Step::run(command(disruption, settings)).because(format!("running {program}")),
        }
    }
}

fn command(disruption: &Disruption, settings: &Settings) -> Effect {
    let mut changes = json!({});
    for change in &disruption.changes {
        changes[&change.field] = change.after.clone().unwrap_or_default();
    }
    let mut env = settings.env.clone();
    env.insert("REEVE_REASON".into(), disruption.reason.to_string());
    env.insert("REEVE_CHANGES".into(), literal_json(&changes));
    env.insert("REEVE_IN_PLACE".into(), disruption.in_place.to_string());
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
    use reeve_sdk::testing::{self, disruption, duration, labels};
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
            ("REEVE_REASON", "update"),
            ("REEVE_IN_PLACE", "true"),
            ("REEVE_CHANGES", r#"{"dir":null,"env.KEY":"{\u007breeve.secret.key}}"}"#),
        ]);
        let request = Request::Exec(Exec { env, ..Exec::new(["backup", "{{reeve.machine}}"]) });
        assert_eq!(step.effects(), [Effect { request, timeout: Some(duration("1m")) }]);
        assert_eq!(step.wake_after, None);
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
            (json!({"command": ["x"], "claims": ["env.*"]}), "claims:"),
            (json!({"command": ["x"], "claims": ["env"], "reasons": ["expired"]}), "claims:"),
        ] {
            assert!(testing::validate::<RunCommand>(settings).unwrap_err().starts_with(key), "{key}");
        }
    }
}
