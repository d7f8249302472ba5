//! The things that a spec names: images, types, subnets, security groups and launch templates.

use std::collections::HashMap;

use aws_sdk_ec2::types::{
    ArchitectureType, BlockDeviceMapping, Image, InstanceType, InstanceTypeInfo, ResponseLaunchTemplateData,
};
use parking_lot::Mutex;
use reeve_model::ids::ImageId;
use reeve_model::policy::{MachineType, Platform, Resources};
use reeve_model::ports::backend::{BackendError, Offer, invalid};

use crate::api::Api;
use crate::disks::{self, RootDisk};
use crate::failure::{Failure, found};
use crate::parameters;
use crate::spec::Spec;

/// The generic resource under which a type's GPUs are offered.
const GPU: &str = "gpu";

/// Remembers what never changes.
#[derive(Default)]
pub struct Catalog {
    types: Mutex<HashMap<String, InstanceTypeInfo>>,
    root_disks: Mutex<HashMap<String, RootDisk>>,
}

/// What a launch has to say beyond its spec.
pub struct Resolved {
    /// The image that a parameter stands for.
    pub image: Option<String>,
    pub disks: Option<Vec<BlockDeviceMapping>>,
}

impl Catalog {
    pub async fn check(&self, api: &Api, spec: &Spec) -> Result<(), BackendError> {
        let (image_id, types) = image_and_types(spec, template(api, spec).await?.as_ref())?;
        let image_id = resolve(api, &image_id, None).await?.unwrap_or(image_id);
        let image = image(api, &image_id).await?;
        for name in &types {
            let info = self.instance_type(api, name).await?;
            let needed = image.architecture().map(|it| it.as_str());
            if let Some(needed) =
                needed.filter(|needed| !architectures(&info).iter().any(|it| it.as_str() == *needed))
            {
                return Err(invalid(
                    "types",
                    format!("the type {name} cannot run {image_id}, which is for {needed}"),
                ));
            }
        }
        for id in &spec.subnets {
            let send = || api.client.describe_subnets().subnet_ids(id).send();
            let answer = api.call("DescribeSubnets", &format!("find the subnet {id}"), send).await;
            one("subnets", id, answer.map(|reply| reply.subnets))?;
        }
        for id in &spec.security_groups {
            let send = || api.client.describe_security_groups().group_ids(id).send();
            let answer =
                api.call("DescribeSecurityGroups", &format!("find the security group {id}"), send).await;
            one("security_groups", id, answer.map(|reply| reply.security_groups))?;
        }
        Ok(())
    }

    pub async fn offer(&self, api: &Api, spec: &Spec) -> Result<Offer, BackendError> {
        let names = match spec.types.is_empty() {
            true => image_and_types(spec, template(api, spec).await?.as_ref())?.1,
            false => spec.types.clone(),
        };
        let mut types = Vec::new();
        for name in names {
            types.push(machine_type(&name, &self.instance_type(api, &name).await?));
        }
        Ok(Offer { types, subnets: spec.subnets.clone() })
    }

    /// `pinned` is the image that the revision's other instances have.
    pub async fn resolve(
        &self,
        api: &Api,
        spec: &Spec,
        pinned: Option<&ImageId>,
        on_demand: bool,
    ) -> Result<Resolved, BackendError> {
        let needs_template = spec.image.is_none() || spec.disk_gibibytes.is_some() || on_demand;
        let template = if needs_template { template(api, spec).await? } else { None };
        // No request can take back a template's market.
        if on_demand && template.as_ref().is_some_and(|it| it.instance_market_options.is_some()) {
            let message = "it asks for Spot, so [spot] cannot launch on demand: remove its market options";
            return Err(invalid("launch_template", message));
        }
        let named = spec.image.clone().or_else(|| template.as_ref()?.image_id.clone()).unwrap_or_default();
        let image = resolve(api, &named, pinned).await?;
        let Some(gibibytes) = spec.disk_gibibytes else { return Ok(Resolved { image, disks: None }) };
        let root = self.root_disk(api, image.clone().unwrap_or(named)).await?;
        let mappings = template.and_then(|template| template.block_device_mappings);
        Ok(Resolved { image, disks: Some(disks::resized(mappings.unwrap_or_default(), root, gibibytes)) })
    }

    async fn root_disk(&self, api: &Api, id: String) -> Result<RootDisk, BackendError> {
        if let Some(root) = self.root_disks.lock().get(&id) {
            return Ok(root.clone());
        }
        let image = image(api, &id).await?;
        let device = image.root_device_name();
        let device =
            device.ok_or_else(|| invalid("disk_size", format!("the image {id} has no root disk")))?;
        let mapping = image.block_device_mappings().iter().find(|it| it.device_name() == Some(device));
        let delete_on_termination = mapping.and_then(|mapping| mapping.ebs()?.delete_on_termination);
        let root = RootDisk { device: device.to_owned(), delete_on_termination };
        self.root_disks.lock().insert(id, root.clone());
        Ok(root)
    }

    async fn instance_type(&self, api: &Api, name: &str) -> Result<InstanceTypeInfo, BackendError> {
        if let Some(info) = self.types.lock().get(name) {
            return Ok(info.clone());
        }
        let send = || api.client.describe_instance_types().instance_types(InstanceType::from(name)).send();
        let answer = api.call("DescribeInstanceTypes", &format!("find the type {name}"), send).await;
        let info = one("types", name, answer.map(|reply| reply.instance_types))?;
        self.types.lock().insert(name.to_owned(), info.clone());
        Ok(info)
    }
}

/// What the spec's launch template holds, if it names one.
async fn template(api: &Api, spec: &Spec) -> Result<Option<ResponseLaunchTemplateData>, BackendError> {
    let Some(template) = spec.launch_template() else { return Ok(None) };
    let name =
        template.launch_template_id().or(template.launch_template_name()).unwrap_or_default().to_owned();
    let request = (api.client)
        .describe_launch_template_versions()
        .set_launch_template_id(template.launch_template_id)
        .set_launch_template_name(template.launch_template_name)
        .set_versions(template.version.map(|version| vec![version]));
    let attempt = format!("read the launch template {name}");
    let answer = api.call("DescribeLaunchTemplateVersions", &attempt, || request.clone().send()).await;
    Ok(one("launch_template", &name, answer.map(|reply| reply.launch_template_versions))?
        .launch_template_data)
}

/// The spec's own, or else its launch template's.
fn image_and_types(
    spec: &Spec,
    template: Option<&ResponseLaunchTemplateData>,
) -> Result<(String, Vec<String>), BackendError> {
    let image = spec.image.clone().or_else(|| template?.image_id.clone());
    let mut types = spec.types.clone();
    if types.is_empty() {
        types.extend(template.and_then(|it| it.instance_type()).map(|name| name.as_str().to_owned()));
    }
    let lacks = |key| invalid(key, format!("the launch template does not settle `{key}`: add it"));
    match image {
        None => Err(lacks("image")),
        Some(_) if types.is_empty() => Err(lacks("types")),
        Some(image) => Ok((image, types)),
    }
}

/// The id for an image that is named through a parameter: the `pinned` one, while EC2 has that.
async fn resolve(api: &Api, named: &str, pinned: Option<&ImageId>) -> Result<Option<String>, BackendError> {
    let Some(parameter) = named.strip_prefix(parameters::PREFIX) else { return Ok(None) };
    if let Some(pinned) = pinned {
        match image(api, pinned.as_str()).await {
            Err(BackendError::Invalid { .. }) => {}
            found => return found.map(|_| Some(pinned.to_string())),
        }
    }
    parameters::image_id(api, parameter).await.map(Some)
}

async fn image(api: &Api, id: &str) -> Result<Image, BackendError> {
    let send = || api.client.describe_images().image_ids(id).send();
    one(
        "image",
        id,
        api.call("DescribeImages", &format!("find the image {id}"), send).await.map(|reply| reply.images),
    )
}

/// The one thing that was asked for by `name`, which `key` of the spec gave.
fn one<T>(key: &str, name: &str, answer: Result<Option<Vec<T>>, Failure>) -> Result<T, BackendError> {
    let first = found(answer).map_err(Failure::into_refusal)?.flatten().into_iter().flatten().next();
    first.ok_or_else(|| invalid(key, format!("EC2 has no {name} for this account in this region")))
}

fn architectures(info: &InstanceTypeInfo) -> &[ArchitectureType] {
    info.processor_info().map_or(&[], |processor| processor.supported_architectures())
}

fn machine_type(name: &str, info: &InstanceTypeInfo) -> MachineType {
    let cpus = info.v_cpu_info().and_then(|cpus| u64::try_from(cpus.default_v_cpus?).ok());
    let mebibytes = info.memory_info().and_then(|memory| u64::try_from(memory.size_in_mib?).ok());
    let devices = info.gpu_info().into_iter().flat_map(|gpus| gpus.gpus());
    let gpus: u64 = devices.filter_map(|device| u64::try_from(device.count?).ok()).sum();
    // Old types name i386 first, beside x86_64.
    let architecture =
        architectures(info).iter().find(|architecture| **architecture != ArchitectureType::I386);
    MachineType {
        name: name.into(),
        capacity: cpus.zip(mebibytes).map(|(cpus, mebibytes)| Resources {
            nano_cpus: cpus * 1_000_000_000,
            memory: mebibytes.saturating_mul(1 << 20),
            generic: (gpus > 0).then(|| (GPU.to_owned(), gpus)).into_iter().collect(),
        }),
        // The operating system comes with the image.
        platform: Platform {
            os: String::new(),
            architecture: architecture.map_or("", |it| it.as_str()).to_owned(),
        },
        backing_off: false,
    }
}
