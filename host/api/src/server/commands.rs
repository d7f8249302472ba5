//! The handlers that take a command or a group file.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::routing::{MethodRouter, post};
use axum::{Extension, Json};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use reeve_model::control::{
    Accepted, Command, Control, ControlError, GroupCommand, MachineCommand, PolicyUpload, Sender,
};
use reeve_model::ids::{GroupName, MachineId, PolicyName};
use reeve_model::spec::GroupFile;
use reeve_model::status::Plan;
use reeve_model::time::parse_duration;
use reeve_model::token::NewToken;
use serde::de::DeserializeOwned;

use super::Host;
use super::auth::Caller;
use super::redact::Redact;
use crate::wire::{self, FileParameters, REQUEST_ID, RolloutParameters, RolloutVerb};
use crate::{ApiError, ErrorCode, RawFile};

/// What errors call a group file that was sent without its name.
const UNNAMED_FILE: &str = "the group file";

type Answer = Result<Json<Accepted>, ApiError>;

/// The controller, and who sends it this request's command.
pub struct Submission {
    control: Arc<dyn Control>,
    sender: Sender,
}

impl FromRequestParts<Arc<Host>> for Submission {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, host: &Arc<Host>) -> Result<Self, Self::Rejection> {
        let request = parts.headers.get(REQUEST_ID).and_then(|id| id.to_str().ok()).map(str::to_owned);
        let caller: &Caller =
            parts.extensions.get().ok_or_else(|| ApiError::internal("no caller is known"))?;
        let sender = Sender { request, by: Some(caller.name.clone()), scope: caller.scope.clone() };
        Ok(Self { control: host.control.clone(), sender })
    }
}

impl Submission {
    async fn submit(self, command: Command) -> Answer {
        self.submit_explaining(command, Into::into).await
    }

    async fn submit_explaining(
        self,
        command: Command,
        explain: impl FnOnce(ControlError) -> ApiError,
    ) -> Answer {
        // A task of its own, so that a caller who hangs up leaves no command half done.
        let task = tokio::spawn(async move { self.control.submit(self.sender, command).await });
        task.await.map_err(ApiError::internal)?.map(Json).map_err(explain)
    }
}

pub async fn apply(submission: Submission, Query(asked): Query<FileParameters>, bytes: Bytes) -> Answer {
    let (raw, file) = read_group(asked.file, bytes).await?;
    let name = file.spec.name.clone();
    let command = match asked.bootstrap {
        Some(true) => GroupCommand::Bootstrap(file.into()),
        _ => GroupCommand::Apply(file.into()),
    };
    submission.submit_explaining(Command::Group(name, command), |error| raw.explain(error)).await
}

pub async fn plan(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    Query(asked): Query<FileParameters>,
    bytes: Bytes,
) -> Result<Json<Plan>, ApiError> {
    let (raw, file) = read_group(asked.file, bytes).await?;
    caller.check_group(&file.spec.name)?;
    let (view, policies) = (caller.view(), host.policies.current());
    match host.control.plan(file).await {
        Ok(plan) => Ok(Json(plan.shown_to(&view, &policies))),
        // A policy that refuses its settings may quote those of its sidecar.
        Err(ControlError::Invalid { key, message }) => {
            Err(raw.explain(ControlError::Invalid { key, message: message.shown_to(&view, &policies) }))
        }
        Err(error) => Err(error.into()),
    }
}

async fn read_group(name: Option<String>, bytes: Bytes) -> Result<(RawFile, GroupFile), ApiError> {
    let raw = RawFile { name: name.unwrap_or_else(|| UNNAMED_FILE.into()), bytes };
    let parse = move || raw.parse().map(|file| (raw, file));
    tokio::task::spawn_blocking(parse).await.map_err(ApiError::internal)?
}

pub async fn destroy(submission: Submission, Path(group): Path<GroupName>) -> Answer {
    submission.submit(Command::Group(group, GroupCommand::Destroy)).await
}

pub async fn abandon(submission: Submission, Path(group): Path<GroupName>) -> Answer {
    submission.submit(Command::Group(group, GroupCommand::Abandon)).await
}

pub async fn relocate(submission: Submission, Path(group): Path<GroupName>) -> Answer {
    submission.submit(Command::Group(group, GroupCommand::Relocate)).await
}

pub async fn scale(submission: Submission, Path(group): Path<GroupName>, body: Bytes) -> Answer {
    let wire::Scale { size } = arguments(&body)?;
    submission.submit(Command::Group(group, GroupCommand::Scale(size))).await
}

pub async fn adopt(submission: Submission, Path(group): Path<GroupName>, body: Bytes) -> Answer {
    let wire::Adopt { backend_ids } = arguments(&body)?;
    submission.submit(Command::Group(group, GroupCommand::Adopt(backend_ids))).await
}

pub async fn skip(submission: Submission, Path(group): Path<GroupName>, body: Bytes) -> Answer {
    let wire::Skip { policy } = arguments(&body)?;
    submission.submit(Command::Group(group, GroupCommand::Skip(policy))).await
}

pub async fn rollout(
    submission: Submission,
    Path((group, verb)): Path<(GroupName, RolloutVerb)>,
    Query(asked): Query<RolloutParameters>,
) -> Answer {
    let command = match verb {
        RolloutVerb::Undo => asked.to.map_or(GroupCommand::Undo, GroupCommand::UndoTo),
        _ if asked.to.is_some() => return Err(ApiError::new(ErrorCode::BadRequest, "only undo takes `to`")),
        RolloutVerb::Pause => GroupCommand::Pause,
        RolloutVerb::Resume => GroupCommand::Resume,
        RolloutVerb::Promote => GroupCommand::Promote,
        RolloutVerb::Restart => GroupCommand::Restart,
        RolloutVerb::Retry => GroupCommand::Retry,
    };
    submission.submit(Command::Group(group, command)).await
}

pub async fn replace(submission: Submission, Path(machine): Path<MachineId>, body: Bytes) -> Answer {
    let wire::Replace { force } = arguments(&body)?;
    submission.submit(Command::Machine(machine, MachineCommand::Replace { force })).await
}

/// The route of a machine command that takes no arguments.
pub fn on_machine(command: MachineCommand) -> MethodRouter<Arc<Host>> {
    post(move |submission: Submission, Path(machine): Path<MachineId>| {
        submission.submit(Command::Machine(machine, command))
    })
}

pub async fn install(submission: Submission, Path(policy): Path<PolicyName>, body: Bytes) -> Answer {
    let read = move || -> Result<_, ApiError> {
        let wire::Install { module, sidecar } = arguments(&body)?;
        let module = module.map(|text| BASE64_STANDARD.decode(text)).transpose().map_err(|error| {
            ApiError::new(ErrorCode::BadRequest, format!("`module` is not base64: {error}"))
        })?;
        Ok(PolicyUpload { module: module.map(Into::into), sidecar })
    };
    let upload = tokio::task::spawn_blocking(read).await.map_err(ApiError::internal)??;
    submission.submit(Command::Install(policy, upload)).await
}

pub async fn uninstall(submission: Submission, Path(policy): Path<PolicyName>) -> Answer {
    submission.submit(Command::Uninstall(policy)).await
}

pub async fn create_token(submission: Submission, body: Bytes) -> Answer {
    let wire::CreateToken { name, role, groups, expires, sha256 } = arguments(&body)?;
    let lifetime = expires.as_deref().map(parse_duration).transpose();
    let lifetime =
        lifetime.map_err(|error| ApiError::new(ErrorCode::BadRequest, format!("expires: {error}")))?;
    submission.submit(Command::CreateToken(NewToken { name, role, groups, lifetime, hash: sha256 })).await
}

pub async fn revoke_token(submission: Submission, Path(name): Path<String>) -> Answer {
    submission.submit(Command::RevokeToken(name)).await
}

pub async fn step_down(submission: Submission) -> Answer {
    submission.submit(Command::StepDown).await
}

pub async fn restore(submission: Submission, body: Bytes) -> Answer {
    let parse = move || -> Result<_, String> {
        serde_json::from_str(&reeve_model::input::decode(&body)?).map_err(|error| error.to_string())
    };
    let parsed = tokio::task::spawn_blocking(parse).await;
    let backup = parsed.map_err(ApiError::internal)?.map_err(|error| {
        ApiError::new(ErrorCode::Invalid, format!("this is not a whole backup from `reeve backup`: {error}"))
    })?;
    submission.submit(Command::Restore(backup)).await
}

/// Reads a JSON body whatever its media type, because `curl -d` gives another. No body is `{}`.
fn arguments<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .map_err(|error| ApiError::new(ErrorCode::BadRequest, format!("cannot read the request: {error}")))
}
