//! One machine's life, with a check of each call on the way.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reeve_local::{ExecBackend, VISIBILITY_DELAY};
use reeve_model::exclusive;
use reeve_model::ids::BackendId;
use reeve_model::placeholders::names_in_json;
use reeve_model::ports::backend::{
    Backend, BackendError, Handle, Instance, InstanceState, Launch, Provenance,
};
use reeve_model::spec::{BackendKind, GroupSpec};
use reeve_model::time::format_duration;

use super::advice;
use crate::output;
use crate::signals::Signals;

/// For how many of the backend's intervals between listings it may fail to show a change.
const PATIENCE: u32 = 4;
const BY_HAND: &str = "look for it, and remove it by hand";

pub struct Trial {
    backend: Arc<dyn Backend>,
    /// The same backend, if it is `exec`.
    provider: Option<Arc<ExecBackend>>,
    spec: GroupSpec,
    launch: Launch,
    began: Instant,
    /// A call of `create` got no clear answer, so a machine may yet appear.
    is_in_doubt: bool,
    /// The ids that `create` has given, and that have not been seen to go. `None` before it is called.
    made: Option<BTreeSet<BackendId>>,
}

struct Failure {
    call: &'static str,
    what: String,
    fix: String,
}

type Step<T = ()> = Result<T, Failure>;

fn require(holds: bool, call: &'static str, what: impl ToString, fix: &str) -> Step {
    if holds { Ok(()) } else { Err(Failure { call, what: what.to_string(), fix: fix.to_owned() }) }
}

fn is_over(instance: &Instance) -> bool {
    matches!(instance.state, InstanceState::Stopping | InstanceState::Ended)
}

impl Trial {
    pub fn new(
        backend: Arc<dyn Backend>,
        provider: Option<Arc<ExecBackend>>,
        spec: GroupSpec,
        launch: Launch,
    ) -> Self {
        Self { backend, provider, spec, launch, began: Instant::now(), is_in_doubt: false, made: None }
    }

    /// Gives the calls that have failed.
    pub async fn run(mut self, mut signals: Signals) -> Vec<&'static str> {
        let checked = tokio::select! {
            checked = self.check_all() => checked,
            () = signals.next() => require(false, "signal", "the test was interrupted, and now cleans up", "run it again"),
        };
        let failed = checked.err().inspect(|failure| self.report("FAILED", failure));
        let may_run = format!("it was interrupted, so {} may still run", self.launch.marks.machine);
        let cleaned = tokio::select! {
            cleaned = self.clean_up() => cleaned,
            () = signals.next() => require(false, "clean-up", may_run, BY_HAND),
        };
        let left = cleaned.err().inspect(|failure| self.report("FAILED", failure));
        failed.into_iter().chain(left).map(|failure| failure.call).collect()
    }

    async fn check_all(&mut self) -> Step {
        self.prepare().await?;
        let handle = self.create().await?;
        self.check_reads(&handle).await?;
        self.check_extras(&handle).await;
        self.delete(&handle).await
    }

    async fn prepare(&mut self) -> Step {
        let Launch { machine, base_dir, marks, .. } = &self.launch;
        self.or_fail("validate", self.backend.validate(machine, base_dir).await)?;
        let offer = self.or_fail("validate", self.backend.offer(machine).await)?;
        self.passed("validate", "the [machine] table is accepted");
        let location = self.or_fail("list", self.backend.location().await)?;
        let listed = self.or_fail("list", self.backend.list(&marks.cluster).await)?;
        self.passed("list", &format!("{location} answers"));
        if let Some(mount) = exclusive::mount(machine, 1) {
            let runs = listed
                .iter()
                .any(|it| !is_over(it) && it.marks.as_ref().is_some_and(|it| it.group == marks.group));
            let what =
                format!("a machine of group {} runs, and the test's would write to {mount} too", marks.group);
            require(!runs, "create", what, "test a copy of the file without that mount")?;
        }
        self.launch.placement.subnet = offer.subnets.first().cloned();
        Ok(())
    }

    async fn create(&mut self) -> Step<Handle> {
        self.made = Some(BTreeSet::new());
        let mut ids = Vec::new();
        for is_first_call in [true, false] {
            self.is_in_doubt = true;
            let created = self.backend.create(&Launch { is_first_call, ..self.launch.clone() }).await;
            self.is_in_doubt = matches!(created, Err(BackendError::Unknown(_)));
            let id = self.or_fail("create", created)?.backend_id;
            self.made.get_or_insert_default().extend(id.clone());
            ids.push(id);
        }
        let fix = "have `create` look for a machine with that name first, and give its id";
        let what = format!(
            "a second call for the same machine gave another id: {}",
            output::list(ids.iter().flatten())
        );
        require(ids[0] == ids[1], "create", what, fix)?;
        self.passed(
            "create",
            &format!("it makes {}, and a second call makes no other", self.launch.marks.machine),
        );
        let handle = self.handle(ids.remove(0));
        if !matches!(self.spec.backend, BackendKind::Process | BackendKind::Docker) {
            return Ok(handle);
        }
        let started = self.or_fail("start", self.backend.start(&handle, &self.launch).await)?;
        self.made.get_or_insert_default().extend(started.backend_id.clone());
        Ok(self.handle(started.backend_id))
    }

    async fn check_reads(&self, handle: &Handle) -> Step {
        let has_started = |it: Option<&Instance>| it.is_none_or(|it| it.state != InstanceState::Starting);
        let instance = self.wait("list", handle, "to run", has_started).await?;
        let Some(instance) = instance.clone().filter(|it| it.state == InstanceState::Running) else {
            let state =
                instance.map_or("gone".into(), |it| format!("{:?} {}", it.state, it.detail).to_lowercase());
            let log = self.backend.log_tail(handle).await.unwrap_or_default();
            let what = format!("the machine does not run: it is {}\n{log}", state.trim());
            return require(false, "create", what.trim(), "see that the machine starts, and stays up");
        };
        let (marks, listed) =
            (&self.launch.marks, self.list_until(self.patience(), |it| !it.is_empty()).await?);
        let fix = "have `list` give every machine that has all the labels asked for, with all the labels that `create` got";
        let is_listed =
            listed.iter().any(|it| it.backend_id == handle.backend_id && it.marks.as_ref() == Some(marks));
        require(is_listed, "list", "the machine is not listed with all its labels", fix)?;
        let fix = "have `create` look for a machine with that name first, and give its id";
        require(
            listed.len() == 1,
            "create",
            format!("two calls for one machine made {}", listed.len()),
            fix,
        )?;
        let check = self.spec.health.texts();
        for (name, is_given) in [("ip", instance.ip.is_some()), ("port", instance.port.is_some())] {
            let what = format!("the machine has no `{name}`, which its health check needs");
            require(
                is_given || !names_in_json(&check).contains(&name),
                "list",
                what,
                "give it, or write it out in [health]",
            )?;
        }
        let address = instance.ip.map(|ip| format!(" at {ip}")).unwrap_or_default();
        self.passed(
            "list",
            &format!("{} runs{address}, with its labels", instance.backend_id.unwrap_or_default()),
        );
        if listed[0].provenance == Provenance::Unproven {
            let what = "nothing but labels shows whose machine it is, so after a restore newer machines have to be adopted".into();
            self.report(
                "note",
                &Failure {
                    call: "list",
                    what,
                    fix: "give `created_for`, if the provider can keep it".into(),
                },
            );
        }
        Ok(())
    }

    /// A group can do without these.
    async fn check_extras(&self, handle: &Handle) {
        if let Some(id) = handle.backend_id.as_ref().filter(|_| self.provider.is_some()) {
            if let Err(error) = self.backend.find(id.as_str()).await {
                let fix =
                    "have `list` give every machine when `labels` is empty, or none can be adopted".into();
                self.report("warning", &Failure { call: "list", what: error.to_string(), fix });
            }
            return;
        }
        let mut results =
            vec![("log", "its output can be read", self.backend.log_tail(handle).await.map(drop))];
        if let Some(notices) = self.backend.notices().await {
            results.push(("notices", "interruptions and retirements can be seen", notices.map(drop)));
            results.push((
                "tags",
                "its tags can be changed",
                self.backend.mark(handle, Some(&self.launch.marks)).await,
            ));
        }
        for (call, what, result) in results {
            match self.or_fail(call, result) {
                Ok(()) => self.passed(call, what),
                Err(failure) => self.report("warning", &failure),
            }
        }
    }

    async fn delete(&mut self, handle: &Handle) -> Step {
        self.or_fail("delete", self.backend.terminate(handle).await)?;
        self.wait("delete", handle, "to go", |it| it.is_none_or(|it| it.state == InstanceState::Ended))
            .await?;
        self.made = Some(BTreeSet::new());
        let again = self.remove(handle).await;
        self.or_fail("delete", again)
            .map_err(|it| Failure { what: format!("for a machine that is absent, {}", it.what), ..it })?;
        self.passed("delete", "the machine is gone, and a second call succeeds");
        Ok(())
    }

    /// Removes all that the test may have made, however far it got.
    async fn clean_up(&mut self) -> Step {
        let Some(mut ids) = self.made.clone() else { return Ok(()) };
        let machine = &self.launch.marks.machine;
        let is_awaited = self.is_in_doubt && ids.is_empty();
        if is_awaited {
            self.say(&format!(
                "{:<8} {:<9} looking whether {machine} was made all the same",
                "wait", "clean-up"
            ));
        }
        let listed = self.list_until(VISIBILITY_DELAY, |listed| !is_awaited || !listed.is_empty()).await;
        let is_sure = listed.is_ok() || !ids.is_empty();
        ids.extend(listed.into_iter().flatten().filter_map(|it| it.backend_id));
        let mut left = BTreeSet::new();
        for id in &ids {
            left.extend(self.remove(&self.handle(Some(id.clone()))).await.is_err().then(|| id.clone()));
        }
        if self.spec.backend == BackendKind::Process {
            self.or_fail("delete", self.backend.terminate(&self.handle(None)).await)?;
        }
        require(is_sure, "clean-up", format!("the backend cannot show whether {machine} was made"), BY_HAND)?;
        if !ids.is_empty() {
            let listed = self.list_until(self.patience(), |listed| listed.iter().all(is_over)).await;
            let running = listed.into_iter().flatten().filter(|it| !is_over(it));
            left.extend(running.filter_map(|it| it.backend_id));
        }
        require(
            left.is_empty(),
            "clean-up",
            format!("{machine} may still run, as {}", output::list(&left)),
            BY_HAND,
        )?;
        if !ids.is_empty() {
            self.passed("clean-up", &format!("`delete` was called for {}", output::list(ids)));
        } else if is_awaited {
            self.passed(
                "clean-up",
                &format!("{machine} has not appeared; if it does later, remove it by hand"),
            );
        }
        Ok(())
    }

    /// The last listing of the test's machines, once it `is_done` or the time is up.
    async fn list_until(
        &self,
        limit: Duration,
        is_done: impl Fn(&[Instance]) -> bool,
    ) -> Step<Vec<Instance>> {
        let deadline = Instant::now() + limit;
        loop {
            let listed = self.ours().await?;
            if is_done(&listed) || Instant::now() > deadline {
                return Ok(listed);
            }
            tokio::time::sleep(self.backend.eager_poll_interval()).await;
        }
    }

    /// A provider is called even if it does not list the machine, since that may be what is broken.
    async fn remove(&self, handle: &Handle) -> Result<(), BackendError> {
        match self.provider.as_ref().zip(handle.backend_id.as_ref()) {
            Some((provider, id)) => provider.delete(id).await,
            None => self.backend.terminate(handle).await,
        }
    }

    /// The test's machines that have not ended.
    async fn ours(&self) -> Step<Vec<Instance>> {
        let marks = &self.launch.marks;
        let mut listed = self.or_fail("list", self.backend.list(&marks.cluster).await)?;
        listed.retain(|it| {
            it.state != InstanceState::Ended && it.marks.as_ref().is_some_and(|it| it.store == marks.store)
        });
        Ok(listed)
    }

    /// Reads the machine until `is_done`. A provider's delete is meant to be quick, and anything else
    /// gets the group's `start_timeout`.
    async fn wait(
        &self,
        call: &'static str,
        handle: &Handle,
        goal: &str,
        is_done: impl Fn(Option<&Instance>) -> bool,
    ) -> Step<Option<Instance>> {
        let is_quick = call == "delete" && self.provider.is_some();
        let limit = if is_quick { self.patience() } else { self.spec.health.start_timeout };
        let (began, mut answered) = (Instant::now(), Instant::now());
        loop {
            match self.backend.inspect(handle).await {
                Ok(found) if is_done(found.as_ref()) => return Ok(found),
                Ok(_) => answered = Instant::now(),
                Err(error) if answered.elapsed() > self.patience() => {
                    return self.or_fail("list", Err(error));
                }
                Err(_) => {}
            }
            let fix = match call {
                "delete" => "have `delete` remove the machine, and `list` leave it out from then on",
                _ => "have `list` say `running` once the machine runs, or raise health.start_timeout",
            };
            let what = format!("the machine was given {} {goal}, and did not", format_duration(limit));
            require(began.elapsed() < limit, call, what, fix)?;
            tokio::time::sleep(self.backend.eager_poll_interval()).await;
        }
    }

    fn patience(&self) -> Duration {
        self.backend.poll_interval() * PATIENCE
    }

    fn handle(&self, backend_id: Option<BackendId>) -> Handle {
        Handle {
            machine: self.launch.marks.machine.clone(),
            backend_id,
            known_for: self.began.elapsed(),
            adopted: None,
        }
    }

    fn or_fail<T>(&self, call: &'static str, result: Result<T, BackendError>) -> Step<T> {
        result.map_err(|error| Failure {
            call,
            fix: advice::for_error(self.spec.backend, call, &error),
            what: error.to_string(),
        })
    }

    fn passed(&self, call: &str, what: &str) {
        self.say(&format!("{:<8} {call:<9} {what}", "ok"));
    }

    fn report(&self, level: &str, Failure { call, what, fix }: &Failure) {
        self.say(&format!("{level:<8} {call:<9} {what}\n{:<18} fix: {fix}", ""));
    }

    /// A reader that has gone must not keep the machine from being removed.
    fn say(&self, lines: &str) {
        self.launch.values.redact(lines).lines().for_each(|line| drop(output::say(line)));
    }
}
