//! Looking up what a command needs, and passing it to its group.

use reeve_model::control::{Accepted, Command, ControlError, GroupCommand, MachineCommand, Sender};
use reeve_model::ids::{GroupName, MachineId};
use reeve_model::ports::backend::{Handle, Instance, InstanceState};
use reeve_model::spec::{BackendKind, GroupFile, GroupSpec};
use reeve_model::status::Plan;
use reeve_model::template::Template;

use super::check_file::{check_file, check_order};
use super::context::LeaderContext;
use super::groups::Input;
use super::source::Source;
use super::term::Term;
use super::{actor, backup, hosts, policies, swarm, tokens};
use crate::plan::{self, ClusterView, GroupRequest};
use crate::state::Group;

/// The most machines that one command adopts, so that they fit in one commit.
const MAX_ADOPTIONS: usize = 200;

pub async fn submit(
    leader: &LeaderContext,
    sender: Sender,
    command: Command,
) -> Result<Accepted, ControlError> {
    let term = &leader.term;
    let message = match command {
        Command::Group(name, command) => return command_group(leader, sender, name, command).await,
        Command::Machine(id, command) => return command_machine(term, sender, id, command).await,
        Command::Install(name, upload) => policies::install(term, sender, &name, upload).await?,
        Command::Uninstall(name) => policies::uninstall(term, sender, &name).await?,
        Command::CreateToken(token) => tokens::create(term, sender, token).await?,
        Command::RevokeToken(name) => tokens::revoke(term, sender, &name).await?,
        Command::StepDown => hosts::step_down(term, sender).await?,
        Command::Restore(backup) => backup::restore(term, sender, &backup).await?,
    };
    Ok(Accepted { message, ..Accepted::default() })
}

async fn command_group(
    leader: &LeaderContext,
    sender: Sender,
    name: GroupName,
    mut command: GroupCommand,
) -> Result<Accepted, ControlError> {
    let (term, request, mut found) = (&leader.term, &sender.request, Vec::new());
    term.groups.check_stores(&name)?;
    match &mut command {
        GroupCommand::Bootstrap(_) if term.groups.contains(&name) => {}
        GroupCommand::Apply(file) | GroupCommand::Bootstrap(file) => {
            // A file that an earlier leader has applied is not refused, whatever this one lacks.
            if let Err(refusal) = check_file(term, file).await.and(check_order(term, &file.spec).await) {
                match term.groups.copy(&name).await {
                    Ok(group) if group.record.requests().contains(request.as_ref()) => {}
                    // A refusal says that nothing was stored, which this leader cannot tell just now.
                    Err(
                        unsure @ (ControlError::NotLeader
                        | ControlError::Unavailable(_)
                        | ControlError::Stalled(_)),
                    ) => return Err(unsure),
                    _ => return Err(refusal),
                }
            }
            actor::start(leader, &name, Some(file.spec.clone()));
        }
        GroupCommand::Adopt(references)
            if !term.groups.copy(&name).await?.record.requests().contains(request.as_ref()) =>
        {
            found = find_to_adopt(term, &name, references).await?;
        }
        _ => {}
    }
    term.groups
        .ask(&name, |reply| Input::Request(sender, Box::new(GroupRequest::Group(command, found)), reply))
        .await
}

async fn command_machine(
    term: &Term,
    sender: Sender,
    id: MachineId,
    command: MachineCommand,
) -> Result<Accepted, ControlError> {
    let (report, machine) = match term.groups.find_machine(id.as_str()).await {
        Ok((report, _)) if !sender.scope.covers(&report.status.name) => {
            return Err(ControlError::Forbidden(sender.scope.refusal()));
        }
        found => found?,
    };
    term.groups.check_stores(&report.status.name)?;
    let released_from = match command {
        MachineCommand::Release => {
            Source::of(&term.host, &term.groups.copy(&report.status.name).await?.record).backend.ok()
        }
        _ => None,
    };
    let command = Box::new(GroupRequest::Machine(machine.id.clone(), command));
    let mut accepted =
        term.groups.ask(&report.status.name, |reply| Input::Request(sender, command, reply)).await?;
    if let Some(backend) = released_from {
        let handle = Handle { machine: machine.id, backend_id: machine.backend_id, ..Handle::default() };
        if let Err(error) = term.look_up(backend.mark(&handle, None)).await {
            accepted.message += &format!("; its marks could not be taken off: {error}");
        }
    }
    Ok(accepted)
}

async fn find_to_adopt(
    term: &Term,
    name: &GroupName,
    references: &[String],
) -> Result<Vec<Instance>, ControlError> {
    let refused = ControlError::Refused;
    if references.is_empty() || references.len() > MAX_ADOPTIONS {
        return Err(refused(format!("name from 1 to {MAX_ADOPTIONS} machines to adopt")));
    }
    let source = Source::of(&term.host, &term.groups.copy(name).await?.record);
    let backend = source.backend.map_err(|error| refused(error.to_string()))?;
    let mut found: Vec<Instance> = Vec::new();
    for reference in references {
        let instance = term.look_up(backend.find(reference)).await;
        let instance = instance.map_err(|error| refused(format!("cannot adopt {reference}: {error}")))?;
        let other_cluster =
            instance.marks.as_ref().map(|it| &it.cluster).filter(|it| **it != term.host.settings.cluster);
        let is_down =
            matches!(instance.state, InstanceState::Created | InstanceState::Stopping | InstanceState::Ended);
        let why = match (owner_of(term, source.kind, &instance).await?, other_cluster) {
            (Some((group, machine)), _) => format!("it is {machine} of group {group}"),
            (_, Some(cluster)) => format!("it has the marks of cluster {cluster}"),
            _ if is_down => "it is not running".into(),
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

/// The group that has this machine already. Two providers may give one id to different machines.
async fn owner_of(
    term: &Term,
    kind: BackendKind,
    instance: &Instance,
) -> Result<Option<(GroupName, MachineId)>, ControlError> {
    let backend_id = instance.backend_id.clone().unwrap_or_default();
    for (report, machine) in term.groups.machines_named(backend_id.as_str()).await? {
        let (name, is_marked) =
            (&report.status.name, instance.marks.as_ref().is_some_and(|it| it.machine == machine.id));
        let is_it = match report.status.backend {
            BackendKind::Exec if kind == BackendKind::Exec && !is_marked => {
                let group = term.groups.copy_if_any(name).await?;
                let entry = group.as_ref().and_then(|group| group.machines.find(&machine.id));
                entry.is_some_and(|it| it.fingerprint().matches(instance.fingerprint))
            }
            other => other == kind,
        };
        if is_it {
            return Ok(Some((name.clone(), machine.id)));
        }
    }
    Ok(None)
}

pub async fn file(term: &Term, name: &GroupName) -> Result<GroupFile, ControlError> {
    let look = term.groups.look(name, |group| {
        let (record, revision) = (&group.record, group.record.revision());
        let template = Template::clone(group.templates.get(revision)?);
        Some(GroupFile {
            spec: GroupSpec { health: group.health(revision).clone(), ..record.spec().clone() },
            template,
        })
    });
    let lost =
        || ControlError::Refused(format!("the revision of group {name} is damaged: apply its file again"));
    look.await?.ok_or_else(lost)
}

pub async fn preview(leader: &LeaderContext, mut file: GroupFile) -> Result<Plan, ControlError> {
    let term = &leader.term;
    check_file(term, &mut file).await?;
    let copy = term.groups.copy_if_any(&file.spec.name).await?;
    let copy = copy.unwrap_or_else(|| Group::empty(file.spec.clone()));
    let view = leader.view_for(&file.spec.name, &file.spec.after);
    let (mut view, mut offer) = (ClusterView { stopwatch: None, ..view }, None);
    // An autoscaler needs what the group's first pass would fetch.
    if file.spec.max.is_some() {
        if let Ok(backend) = Source::new(&term.host, &file.spec, Some(&copy.record)).backend {
            offer = term.look_up(backend.offer(&file.template.machine)).await.ok();
        }
        if file.spec.swarm.is_some() && !copy.record.exists() {
            view.swarm = Some(swarm::read_once(term).await);
        }
    }
    let now = term.tasks.now();
    let preview = term.tasks.blocking(move || plan::preview(copy, &view, now, file, offer)).await;
    preview.ok_or_else(|| ControlError::Refused("planning failed, which is a bug in Reeve".into()))?
}
