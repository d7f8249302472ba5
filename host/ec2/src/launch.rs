//! Launching one instance, however often the call is repeated.
//!
//! A launch ends with an instance or with a refusal, after which the caller may try another subnet,
//! where the same token would launch a second instance. So a refusal is passed on only once no
//! earlier call with the token can have made anything.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use aws_sdk_ec2::operation::run_instances::builders::RunInstancesFluentBuilder;
use aws_sdk_ec2::types::{
    IamInstanceProfileSpecification, InstanceMarketOptionsRequest, InstanceType, MarketType, ResourceType,
    TagSpecification,
};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use reeve_model::ports::backend::{BackendError, Instance, Launch, Offer, Provenance};

use crate::api::Api;
use crate::catalog::{Catalog, Resolved};
use crate::failure::Kind;
use crate::instances::{self, NAME_TAG, client_token};
use crate::spec::Spec;

/// When a doubt is forgotten, if its launch was never asked for again.
const DOUBT_MEMORY: Duration = Duration::from_secs(3600);

pub struct Launcher {
    visibility_delay: Duration,
    /// By token: when the last call was made that may have launched an instance.
    doubts: Mutex<HashMap<String, Instant>>,
}

/// What an answer without an instance says about earlier calls with the same token.
enum EarlierCalls {
    /// EC2 has looked at the token, and no instance lives under it.
    Settled,
    /// Nothing: the request may have been refused before EC2 came to the token.
    Unknown,
    /// There was one, with other parameters.
    Differed,
}

impl Launcher {
    pub fn new(visibility_delay: Duration) -> Self {
        Self { visibility_delay, doubts: Mutex::default() }
    }

    pub async fn launch(
        &self,
        api: &Api,
        catalog: &Catalog,
        launch: &Launch,
    ) -> Result<Instance, BackendError> {
        let token = client_token(&launch.marks);
        let (refusal, earlier) = match request(api, catalog, launch).await {
            Ok(request) => match self.send(api, request, &token, launch).await? {
                Ok(instance) => return Ok(instance),
                Err(refused) => refused,
            },
            Err(unknown @ BackendError::Unknown(_)) => return Err(unknown),
            Err(refusal) => (refusal, EarlierCalls::Unknown),
        };
        if launch.is_first_call {
            return Err(refusal);
        }
        let in_doubt = |why: String| BackendError::Unknown(format!("{refusal}; {why}"));
        match instances::by_token(api, &token).await {
            Ok(Some(instance)) => return Ok(instance),
            // While a zone is down, no look is possible, and the launch has to go elsewhere.
            Err(error) if !matches!(earlier, EarlierCalls::Settled) => {
                return Err(in_doubt(error.to_string()));
            }
            Ok(None) | Err(_) => {}
        }
        let doubt = match earlier {
            EarlierCalls::Settled => None,
            EarlierCalls::Unknown => self.doubts.lock().get(&token).copied(),
            EarlierCalls::Differed => Some(*self.doubts.lock().entry(token).or_insert_with(Instant::now)),
        };
        match doubt.is_some_and(|since| since.elapsed() < self.visibility_delay) {
            true => Err(in_doubt(
                "an earlier attempt may have launched an instance that EC2 does not show yet".into(),
            )),
            false => Err(refusal),
        }
    }

    /// The outer error is an unknown outcome, the inner one a refusal of this call.
    async fn send(
        &self,
        api: &Api,
        request: RunInstancesFluentBuilder,
        token: &str,
        launch: &Launch,
    ) -> Result<Result<Instance, (BackendError, EarlierCalls)>, BackendError> {
        // Noted beforehand, because the caller may stop waiting.
        self.doubts.lock().retain(|_, since| since.elapsed() < DOUBT_MEMORY);
        let doubt_before = self.doubts.lock().insert(token.to_owned(), Instant::now());
        let attempt = format!("launch {}", launch.marks.machine);
        let failure = match api.call_once("RunInstances", &attempt, request.client_token(token).send()).await
        {
            Ok(reply) => {
                let instance = reply.instances().first().map(instances::read);
                let instance =
                    instance.ok_or_else(|| BackendError::Unknown("EC2 named no instance".into()))?;
                // The reply may leave out the tags, which come into being with the instance.
                let marks = Some(launch.marks.clone());
                return Ok(Ok(Instance { marks, provenance: Provenance::LaunchToken, ..instance }));
            }
            Err(failure) => failure,
        };
        if failure.kind != Kind::Uncertain {
            let mut doubts = self.doubts.lock();
            doubts.remove(token);
            doubts.extend(doubt_before.map(|since| (token.to_owned(), since)));
        }
        let message = launch.values.redact(&failure.to_string());
        Ok(Err(match (failure.kind, failure.code.as_str()) {
            (Kind::Uncertain | Kind::Throttled, _) => return Err(BackendError::Unknown(message)),
            (Kind::NoCapacity, _) => (BackendError::NoCapacity(message), EarlierCalls::Settled),
            // The limit may have been reached by this very launch.
            (Kind::LocalLimit, _) => (BackendError::NoCapacity(message), EarlierCalls::Unknown),
            (_, "IdempotentInstanceTerminated") => (BackendError::Refused(message), EarlierCalls::Settled),
            (_, "IdempotentParameterMismatch") => (BackendError::Refused(message), EarlierCalls::Differed),
            (Kind::Rejected, _) => (BackendError::Refused(message), EarlierCalls::Unknown),
        }))
    }
}

/// The same launch always gives the same request.
async fn request(
    api: &Api,
    catalog: &Catalog,
    launch: &Launch,
) -> Result<RunInstancesFluentBuilder, BackendError> {
    let spec = Spec::render(&launch.machine, &launch.values)?;
    let Resolved { image, disks } =
        catalog.resolve(api, &spec, launch.image.as_ref(), launch.placement.on_demand).await?;
    let mut labels = spec.tags.clone();
    labels.entry(NAME_TAG.to_owned()).or_insert_with(|| launch.marks.machine.to_string());
    labels.extend(launch.marks.to_labels());
    let tags = [ResourceType::Instance, ResourceType::Volume].map(|resource| {
        TagSpecification::builder()
            .resource_type(resource)
            .set_tags(Some(instances::tags(labels.clone())))
            .build()
    });
    let profile = spec.instance_profile.as_ref().map(|profile| {
        let builder = IamInstanceProfileSpecification::builder();
        if profile.starts_with("arn:") { builder.arn(profile) } else { builder.name(profile) }.build()
    });
    let placed_type = launch.placement.machine_type.as_ref().map(|name| name.as_str());
    let instance_type =
        placed_type.filter(|name| *name != Offer::DEFAULT_TYPE).or(spec.types.first().map(String::as_str));
    // By default a Spot request is for one instance, which is terminated when it is interrupted.
    let spot = InstanceMarketOptionsRequest::builder().market_type(MarketType::Spot).build();
    Ok((api.client)
        .run_instances()
        .min_count(1)
        .max_count(1)
        .set_launch_template(spec.launch_template())
        .set_instance_type(instance_type.map(InstanceType::from))
        .set_subnet_id(launch.placement.subnet.as_ref().or(spec.subnets.first()).cloned())
        .set_image_id(image.or(spec.image))
        .set_security_group_ids(Some(spec.security_groups).filter(|groups| !groups.is_empty()))
        .set_iam_instance_profile(profile)
        .set_block_device_mappings(disks)
        .set_user_data(spec.user_data_bytes.map(|data| BASE64_STANDARD.encode(data)))
        .set_instance_market_options((spec.spot && !launch.placement.on_demand).then_some(spot))
        .set_tag_specifications(Some(tags.into())))
}
