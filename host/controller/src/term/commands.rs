//! Checking a command against the backend and the policies, and passing it to its group.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use reeve_model::control::{Accepted, Command, ControlError, GroupCommand, MachineCommand};
use reeve_model::ids::{GroupName, MachineId, PolicyName};
use reeve_model::input::closest;
use reeve_model::placeholders::{names_in_json, secret_name};
use reeve_model::policy::{FailureKind, Kind, PolicySet, Scope};
use reeve_model::ports::backend::{BackendError, Handle, Instance, InstanceState};
use reeve_model::spec::{GroupFile, GroupSpec, PolicyUse};
use reeve_model::status::Plan;
use serde_json::json;
use tokio::sync::oneshot;

use super::Term;
use crate::actor::Input;
use crate::plan::{Order, Pass, applicable};
use crate::state::{Group, Head};

/// How long a backend gets to look something up for a command.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);
/// The most machines that one command adopts, so that they fit in one commit.
const MAX_ADOPTIONS: usize = 200;
/// The most that a group file may hold beside `[machine]`, as JSON. It is part of every commit.
const MAX_SPEC_SIZE: usize = 64 * 1024;
const MAX_TEMPLATE_SIZE: usize = 512 * 1024;

fn invalid(key: impl Into<String>, message: impl Into<String>) -> ControlError {
    ControlError::Invalid { key: Some(key.into()), message: message.into() }
}

impl Term {
    pub async fn submit(
        self: &Arc<Self>,
        request: Option<String>,
        command: Command,
    ) -> Result<Accepted, ControlError> {
        let message = match command {
            Command::Group(name, command) => return self.command_group(request, name, command).await,
            Command::Machine(id, command) => return self.command_machine(request, id, command).await,
            Command::Forget(name) => self.forget_policy(request, &name).await?,
            Command::StepDown => self.step_down(request).await?,
            Command::Restore(backup) => self.restore(request, &backup).await?,
        };
        Ok(Accepted { message, ..Accepted::default() })
    }

    async fn command_group(
        self: &Arc<Self>,
        request: Option<String>,
        name: GroupName,
        mut command: GroupCommand,
    ) -> Result<Accepted, ControlError> {
        let (mut founding, mut found) = (None, Vec::new());
        match &mut command {
            GroupCommand::Bootstrap(_) if self.mailbox(&name, None).is_some() => {}
            GroupCommand::Apply(file) | GroupCommand::Bootstrap(file) => {
                self.check_file(file).await?;
                founding = Some(Some(file.spec.clone()));
            }
            GroupCommand::Adopt(references)
                if !self.copy_of(&name).await?.head.requests.contains(request.as_ref()) =>
            {
                found = self.find_adoptees(&name, references).await?;
            }
            _ => {}
        }
        self.order(request, &name, founding, Order::Group(command, found)).await
    }

    async fn order(
        self: &Arc<Self>,
        request: Option<String>,
        name: &GroupName,
        founding: Option<Option<GroupSpec>>,
        order: Order,
    ) -> Result<Accepted, ControlError> {
        let (reply, answer) = oneshot::channel();
        let mailbox = self.mailbox(name, founding).ok_or_else(|| self.no_group(name))?;
        let _ = mailbox.send(Input::Order { request, order: Box::new(order), reply });
        answer.await.map_err(|_| self.interrupted())?
    }

    pub(super) async fn copy_of(self: &Arc<Self>, name: &GroupName) -> Result<Group, ControlError> {
        let (reply, answer) = oneshot::channel();
        let _ = self.mailbox(name, None).ok_or_else(|| self.no_group(name))?.send(Input::Copy(reply));
        answer.await.map_err(|_| self.interrupted())?
    }

    fn interrupted(&self) -> ControlError {
        match self.running.lock().is_some() {
            true => ControlError::Unavailable("the group was being reloaded or removed: try again".into()),
            false => ControlError::NotLeader,
        }
    }

    async fn command_machine(
        self: &Arc<Self>,
        request: Option<String>,
        id: MachineId,
        command: MachineCommand,
    ) -> Result<Accepted, ControlError> {
        let (published, machine) = self.find_machine(id.as_str()).await?;
        let (name, id) = (&published.status.name, machine.id);
        let released = command == MachineCommand::Release;
        let mut accepted = self.order(request, name, None, Order::Machine(id.clone(), command)).await?;
        if let Some(backend) = self.backend(published.status.backend).ok().filter(|_| released) {
            let handle = Handle { machine: id, backend_id: machine.backend_id, known_for: Duration::ZERO };
            if let Err(error) = self.look_up(backend.mark(&handle, None)).await {
                accepted.message += &format!("; its marks could not be taken off: {error}");
            }
        }
        Ok(accepted)
    }

    async fn look_up<T>(
        &self,
        call: impl Future<Output = Result<T, BackendError>>,
    ) -> Result<T, BackendError> {
        self.act(LOOKUP_TIMEOUT, call).await.map_err(BackendError::Unknown)?
    }

    async fn find_adoptees(
        &self,
        name: &GroupName,
        references: &[String],
    ) -> Result<Vec<Instance>, ControlError> {
        let refused = |message: String| ControlError::Refused(message);
        if references.is_empty() || references.len() > MAX_ADOPTIONS {
            return Err(refused(format!("name from 1 to {MAX_ADOPTIONS} machines to adopt")));
        }
        let backend = self
            .backend(self.published(name).await?.status.backend)
            .map_err(|error| refused(error.to_string()))?;
        let mut found: Vec<Instance> = Vec::new();
        for reference in references {
            let instance = self.look_up(backend.find(reference)).await;
            let instance = instance.map_err(|error| refused(format!("cannot adopt {reference}: {error}")))?;
            let backend_id = instance.backend_id.clone().unwrap_or_default();
            let other_cluster = instance
                .marks
                .as_ref()
                .map(|marks| &marks.cluster)
                .filter(|it| **it != self.host.settings.cluster);
            let why = match (self.find_machine(backend_id.as_str()).await, other_cluster) {
                (Ok((published, machine)), _) => {
                    format!("it is {} of group {}", machine.id, published.status.name)
                }
                (Err(error @ (ControlError::NotLeader | ControlError::Unavailable(_))), _) => {
                    return Err(error);
                }
                (_, Some(cluster)) => format!("it has the marks of cluster {cluster}"),
                _ if matches!(
                    instance.state,
                    InstanceState::Created | InstanceState::Stopping | InstanceState::Ended
                ) =>
                {
                    "it is not running".into()
                }
                _ if found.iter().any(|other| other.backend_id == instance.backend_id) => {
                    "it is named twice".into()
                }
                _ => {
                    found.push(instance);
                    continue;
                }
            };
            return Err(refused(format!("cannot adopt {reference}: {why}")));
        }
        Ok(found)
    }

    pub async fn plan(self: &Arc<Self>, mut file: GroupFile) -> Result<Plan, ControlError> {
        self.check_file(&mut file).await?;
        let mut group = match self.copy_of(&file.spec.name).await {
            Err(ControlError::NotFound(_)) => Group::new(Head::new(file.spec.clone())),
            copy => copy?,
        };
        let (world, now) = (self.surroundings(&file.spec.name), self.tasks.now());
        let preview = self.tasks.blocking(move || Pass::new(&mut group, &world, now, 0).preview(file));
        preview
            .await
            .ok_or_else(|| ControlError::Refused("planning failed, which is a bug in Reeve".into()))?
    }

    /// Fills in this host's defaults, and refuses what can be known not to work.
    async fn check_file(self: &Arc<Self>, file: &mut GroupFile) -> Result<(), ControlError> {
        for (name, defaults) in &self.host.settings.default_settings {
            let used = file
                .spec
                .policies
                .entry(name.clone())
                .or_insert(PolicyUse { enabled: true, settings: Default::default() });
            for (key, value) in defaults {
                used.settings.entry(key).or_insert_with(|| value.clone());
            }
        }
        let (spec, template) = (json!(file.spec), json!(file.template));
        for (part, limit, what) in [
            (&spec, MAX_SPEC_SIZE, "its other tables"),
            (&template, MAX_TEMPLATE_SIZE, "[machine] and [member]"),
        ] {
            if part.to_string().len() > limit {
                return Err(ControlError::Invalid {
                    key: None,
                    message: format!("the group is too large: {what} may hold {limit} bytes"),
                });
            }
        }
        let check = json!(file.spec.health.check);
        for (key, text) in [("machine", &template), ("health", &check)] {
            for secret in names_in_json(text).into_iter().filter_map(secret_name) {
                self.ports.secrets.read(secret).await.map_err(|error| invalid(key, error))?;
            }
        }
        let stored = match self.running.lock().iter().any(|it| it.groups.contains_key(&file.spec.name)) {
            true => Some(self.copy_of(&file.spec.name)),
            false => None,
        };
        let stored = OptionFuture::from(stored).await.and_then(Result::ok).map(|group| group.head);
        let base_dir = stored.as_ref().and_then(|head| head.base_dir.as_deref());
        self.check_machine(file, base_dir.unwrap_or(&self.host.settings.working_dir)).await?;
        // A file may opt out of a policy that is missing, but not of one that there has never been.
        let mut known = self.named_policies.lock().clone();
        known.extend(stored.into_iter().flat_map(|head| head.spec.policies.into_keys()));
        let (set, spec) = (self.world.lock().policies.clone(), file.spec.clone());
        known.extend(set.loading.iter().chain(set.rejected.iter().map(|it| &it.name)).cloned());
        self.tasks.blocking(move || check_policies(&set, &spec, &known)).await.unwrap_or(Ok(()))
    }

    async fn check_machine(&self, file: &GroupFile, base_dir: &Path) -> Result<(), ControlError> {
        let backend =
            self.backend(file.spec.backend).map_err(|error| invalid("backend", error.to_string()))?;
        let (members, overrides) = (&file.spec.members, &file.template.overrides);
        let plain = members.is_empty() || members.iter().any(|member| !overrides.contains_key(member));
        for member in plain.then_some(None).into_iter().chain(overrides.keys().map(Some)) {
            match self.look_up(backend.validate(&file.template.for_member(member), base_dir)).await {
                // A backend that cannot be reached says nothing about the file; status will show it.
                Ok(()) | Err(BackendError::Unknown(_) | BackendError::NoCapacity(_)) => {}
                Err(BackendError::Refused(message) | BackendError::Invalid { key: None, message }) => {
                    return Err(invalid("machine", message));
                }
                Err(BackendError::Invalid { key: Some(key), message }) => {
                    let first = key.split(['.', '[']).next().unwrap_or_default();
                    let overridden = member.filter(|member| overrides[*member].contains_key(first));
                    let table = overridden.map_or("machine".to_owned(), |member| format!("member.{member}"));
                    return Err(invalid(format!("{table}.{key}"), message));
                }
            }
        }
        Ok(())
    }
}

fn check_policies(
    set: &PolicySet,
    spec: &GroupSpec,
    missing: &BTreeSet<PolicyName>,
) -> Result<(), ControlError> {
    let key = |name: &PolicyName| format!("policies.{name}");
    let mut unloaded = spec.policies.iter().filter(|(name, _)| set.get(name).is_none());
    if let Some((name, _)) = unloaded.find(|(name, used)| used.enabled || !missing.contains(*name)) {
        if set.loading.contains(name) {
            return Err(ControlError::Unavailable(format!("policy {name} is still loading")));
        }
        let known: Vec<_> = set.in_order().iter().map(|policy| policy.info().name.as_str()).collect();
        let why = set
            .rejected
            .iter()
            .find(|it| it.name == *name)
            .map(|it| format!("policy {name} is rejected: {}", it.error));
        let unknown = || match closest(name.as_str(), known.iter().copied()) {
            Some(meant) => format!("there is no policy {name}; did you mean `{meant}`?"),
            None => format!("there is no policy {name}: the leader has {}", known.join(", ")),
        };
        return Err(invalid(key(name), why.unwrap_or_else(unknown)));
    }
    for applied in applicable(set, spec) {
        let info = applied.policy.info();
        // A policy that traps or loops is reported in status, and must not keep files from being applied.
        if let Err(failure) = applied.policy.validate(&applied.settings)
            && failure.kind == FailureKind::InvalidSettings
        {
            return Err(invalid(
                key(&info.name),
                format!("policy {} refuses its settings: {}", info.name, failure.message),
            ));
        }
        if info.scope == Scope::Named && info.kinds == [Kind::Autoscale] && spec.max.is_none() {
            return Err(invalid(
                key(&info.name),
                format!("policy {} autoscales, so the group needs `max`", info.name),
            ));
        }
        if let Some(signal) = info
            .signals
            .iter()
            .find(|it| spec.policies.contains_key(&info.name) && !spec.signals.contains_key(*it))
        {
            return Err(invalid(
                key(&info.name),
                format!("policy {} needs a [signals.{signal}] table", info.name),
            ));
        }
    }
    Ok(())
}
