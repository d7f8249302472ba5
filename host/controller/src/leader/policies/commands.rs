//! `reeve policy install` and `uninstall`.

use std::sync::Arc;

use reeve_model::control::{ControlError, PolicyUpload, Sender};
use reeve_model::event::EventKind;
use reeve_model::ids::{Digest, PolicyName, check_name};
use reeve_model::policy::{PolicyMode, PolicySource, PolicyVersion, StoredPolicy};
use reeve_model::{Table, input};

use super::missing::enforce;
use crate::copying;
use crate::leader::term::Term;

fn invalid(message: String) -> ControlError {
    ControlError::Invalid { key: None, message }
}

/// Stores a policy once it has loaded here and its module is on this host's disk.
pub async fn install(
    term: &Term,
    sender: Sender,
    name: &PolicyName,
    upload: PolicyUpload,
) -> Result<String, ControlError> {
    check_name(name.as_str()).map_err(invalid)?;
    let (PolicyUpload { module, sidecar }, kept) = complete(term, name, upload).await?;
    let policy = copying::load(&term.host, name, module.clone(), sidecar.clone()).await.map_err(invalid)?;
    let disk = term.ports.copies.clone();
    let keep = move || module.map(|module| disk.keep(&module).map(|()| Digest::of(&module))).transpose();
    let module =
        term.tasks.blocking(keep).await.ok_or(ControlError::NotLeader)?.map_err(ControlError::Refused)?;

    let (info, version) = (policy.info(), PolicyVersion { module, sidecar });
    let shadow = info.mode == PolicyMode::Shadow;
    let stored = StoredPolicy { id: term.new_id(), version, shadow, origin: None };
    let place = if shadow { " in shadow" } else { "" };
    let message = format!("policy {name} is installed{place}, with digest {:.12}{kept}", info.digest);
    let edit = term.edit_cluster_once(sender, EventKind::Policy, &message, |cluster| {
        cluster.store_policy(name, stored.clone())
    });
    edit.await?.map_err(invalid)?;
    // Disruptions wait for the moment that it takes to put the copy in force.
    enforce(term, None);
    term.host.policies.set_copy(name, &stored, Ok(policy));
    Ok(match term.host.policies.current().own_version(name) {
        Some(own) if *own != stored.version => {
            format!(
                "{message}; the leader has files of its own for it, which win there until you delete them"
            )
        }
        _ => message,
    })
}

/// Takes the part that an upload leaves out from the cluster's version, and says so. A new module
/// without its sidecar could act where it was in shadow, or on groups that never named it.
async fn complete(
    term: &Term,
    name: &PolicyName,
    upload: PolicyUpload,
) -> Result<(PolicyUpload, &'static str), ControlError> {
    let present = term.host.policies.stored().remove(name).map(|it| it.version).unwrap_or_default();
    let names_a_module =
        |text: &str| input::parse::<Table>("", text.as_bytes()).is_ok_and(|it| it.contains_key("module"));
    Ok(match (upload.module, upload.sidecar) {
        (None, None) => return Err(invalid("give a module, a sidecar or both".into())),
        (_, Some(text)) if text.trim().is_empty() => {
            return Err(invalid("the sidecar is empty: write `# defaults` into it to do without one".into()));
        }
        (_, None) if present.module.is_none() && present.sidecar.as_deref().is_some_and(names_a_module) => {
            return Err(invalid(format!(
                "the sidecar of policy {name} is for a built-in: give the module one of its own with --sidecar"
            )));
        }
        (module, None) if present.has_sidecar() => {
            (PolicyUpload { module, sidecar: present.sidecar }, " and the sidecar that it had")
        }
        (None, Some(text)) if present.module.is_some() && !names_a_module(&text) => {
            let module: Option<Arc<[u8]>> =
                copying::fetch(&term.host, present.module.as_ref()).await.map_err(|cause| {
                    ControlError::Refused(format!(
                        "no host has the module of policy {name}: install that too{cause}"
                    ))
                })?;
            (PolicyUpload { module, sidecar: Some(text) }, ", the module that it had")
        }
        (module, sidecar) => (PolicyUpload { module, sidecar }, ""),
    })
}

/// Takes a policy out of the store, whether or not any host still has it.
pub async fn uninstall(term: &Term, sender: Sender, name: &PolicyName) -> Result<String, ControlError> {
    let set = term.host.policies.current();
    // The leader would store its files again, unless they are in shadow where the cluster's policy is not.
    let is_held_in_shadow = term.named_policies.lock().contains(name)
        && set.own_policies().any(|(info, _)| info.name == *name && info.mode == PolicyMode::Shadow);
    if set.own.contains_key(name) && !is_held_in_shadow {
        return Err(ControlError::Refused(format!(
            "the leader has files for policy {name}: delete them from its policy directory first"
        )));
    }
    let message = format!("policy {name} is uninstalled");
    let edit = term.edit_cluster_once(sender, EventKind::Policy, &message, |cluster| {
        cluster.remove_policy(name).then_some(()).ok_or(())
    });
    let known = edit.await?.is_ok();
    enforce(term, None);
    known.then_some(message).ok_or_else(|| match set.get(name) {
        Some(_) => ControlError::Refused(format!(
            "policy {name} is built in: a group does without it if its file says `policies.{name}.enabled = false`"
        )),
        None => ControlError::NotFound(format!("the store does not name a policy {name}")),
    })
}
