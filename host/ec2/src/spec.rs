//! The `[machine]` table of an instance.

use aws_sdk_ec2::types::LaunchTemplateSpecification;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reeve_model::input::schema::{Size, UserLabels};
use reeve_model::input::{from_table, parse_size};
use reeve_model::placeholders::{Values, names_in_json};
use reeve_model::ports::backend::{BackendError, RESERVED_PREFIX, invalid};
use reeve_model::{Labels, Table};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;

use crate::parameters;

const GZIP_START: &[u8] = b"\x1f\x8b";

/// Before encoding.
const MAX_USER_DATA: usize = 16 * 1024;

/// EC2's 50, less the six marks and `Name`.
const MAX_TAGS: usize = 43;
const MAX_TAG_KEY: usize = 127;
const MAX_TAG_VALUE: usize = 256;

/// The keys that may hold placeholders. The others are checked, and chosen among, before a launch.
const RENDERED: [&str; 2] = ["user_data", "tags"];

const GIB: u64 = 1 << 30;

/// A checked table.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The id of an AMI, or resolve:ssm:PARAMETER. Required without a launch template.
    pub image: Option<String>,
    /// Instance types, in order of preference. Required without a launch template.
    #[serde(default)]
    pub types: Vec<String>,
    /// The ids of the subnets over which instances are spread.
    #[serde(default)]
    pub subnets: Vec<String>,
    /// The ids of security groups.
    #[serde(default)]
    pub security_groups: Vec<String>,
    /// An instance profile's name or ARN.
    pub instance_profile: Option<String>,
    /// NAME or ID, with an optional :VERSION.
    launch_template: Option<String>,
    /// The size of the root volume.
    #[schemars(with = "Option<Size>")]
    disk_size: Option<String>,
    /// `disk_size`, rounded up.
    #[serde(skip)]
    pub disk_gibibytes: Option<i32>,
    /// User data, as text. Any program on the instance can read it.
    user_data: Option<String>,
    /// A file that holds the user data. `reeve apply` reads it, starting from the group file's folder.
    user_data_file: Option<String>,
    /// User data that is not text, such as gzip, in base64.
    user_data_base64: Option<String>,
    /// What the instance gets, whichever of those keys gave it.
    #[serde(skip)]
    pub user_data_bytes: Option<Vec<u8>>,
    /// The instance's tags. No key may start with `reeve.`.
    #[serde(default)]
    #[schemars(with = "UserLabels")]
    pub tags: Labels,
    /// Whether to launch Spot instances.
    #[serde(default)]
    pub spot: bool,
}

pub fn machine_schema(generator: &mut SchemaGenerator) -> Schema {
    Spec::json_schema(generator)
}

impl Spec {
    /// Reads a table whose placeholders have no values yet. They count as empty, so that only what
    /// is surely too long is refused.
    pub fn preview(machine: &Table) -> Result<Self, BackendError> {
        let mut values = Values::default();
        machine.values().flat_map(names_in_json).for_each(|name| values.set(name, ""));
        Self::render(machine, &values)
    }

    pub fn render(machine: &Table, values: &Values) -> Result<Self, BackendError> {
        let mut rendered = Table::new();
        for (key, value) in machine {
            let names = names_in_json(value);
            if let Some(name) = names.iter().find(|name| matches!(**name, "ip" | "port")) {
                return Err(invalid(
                    key,
                    format!("{{{{reeve.{name}}}}} is not known before an instance is launched"),
                ));
            }
            if !names.is_empty() && !RENDERED.contains(&key.as_str()) {
                return Err(invalid(key, "only `user_data` and `tags` can hold placeholders"));
            }
            rendered.insert(key.clone(), values.render_json(value).map_err(|error| invalid(key, error))?);
        }
        let mut spec: Self = from_table(&rendered)?;
        spec.disk_gibibytes = spec.disk_size.as_deref().map(gibibytes).transpose()?;
        spec.check_names()?;
        spec.check_tags()?;
        spec.user_data_bytes = spec.read_user_data()?;
        if let Some(size) = spec.user_data_bytes.as_ref().map(Vec::len).filter(|size| *size > MAX_USER_DATA) {
            let message = format!(
                "the user data is {size} bytes, and EC2 takes {MAX_USER_DATA}: have it download the rest"
            );
            return Err(invalid("user_data", message));
        }
        Ok(spec)
    }

    /// Reads `NAME` or `ID`, with an optional `:VERSION`.
    pub fn launch_template(&self) -> Option<LaunchTemplateSpecification> {
        let text = self.launch_template.as_deref()?;
        let (template, version) = text.split_once(':').unwrap_or((text, "$Default"));
        let builder = LaunchTemplateSpecification::builder().version(version);
        Some(match template.starts_with("lt-") {
            true => builder.launch_template_id(template).build(),
            false => builder.launch_template_name(template).build(),
        })
    }

    fn read_user_data(&self) -> Result<Option<Vec<u8>>, BackendError> {
        match (&self.user_data, &self.user_data_base64) {
            _ if self.user_data_file.is_some() => Err(invalid(
                "user_data_file",
                "only the `reeve` command reads this file: send its content as `user_data` or `user_data_base64`",
            )),
            (Some(_), Some(_)) => Err(invalid("user_data_base64", "`user_data` is given too: remove one")),
            (None, Some(text)) => from_base64(text)
                .map(Some)
                .map_err(|error| invalid("user_data_base64", format!("this is not base64: {error}"))),
            (text, None) => Ok(text.clone().map(Into::into)),
        }
    }

    /// Other tools want user data in base64, and here it would be encoded a second time.
    pub fn check_not_encoded(&self) -> Result<(), BackendError> {
        let is_meant = |bytes: &Vec<u8>| {
            bytes.starts_with(GZIP_START) || (!bytes.is_empty() && str::from_utf8(bytes).is_ok())
        };
        match self.user_data.as_deref().and_then(|text| from_base64(text).ok()).filter(is_meant) {
            Some(_) => Err(invalid(
                "user_data",
                "this looks like base64: name the key `user_data_base64`, or give the plain text",
            )),
            None => Ok(()),
        }
    }

    fn check_names(&self) -> Result<(), BackendError> {
        for (key, is_missing) in [("image", self.image.is_none()), ("types", self.types.is_empty())] {
            if is_missing && self.launch_template.is_none() {
                return Err(invalid(key, format!("an instance needs `{key}`, or a `launch_template`")));
            }
        }
        let is_parameter = |key, id: &str| key == "image" && id.starts_with(parameters::PREFIX);
        for (key, ids, prefix) in [
            ("image", self.image.as_slice(), "ami-"),
            ("subnets", &self.subnets, "subnet-"),
            ("security_groups", &self.security_groups, "sg-"),
        ] {
            if let Some(id) = ids.iter().find(|id| !id.starts_with(prefix) && !is_parameter(key, id)) {
                return Err(invalid(
                    key,
                    format!("{id:?} is not an id: give the one that starts with `{prefix}`"),
                ));
            }
        }
        Ok(())
    }

    fn check_tags(&self) -> Result<(), BackendError> {
        if self.tags.len() > MAX_TAGS {
            return Err(invalid("tags", format!("there is room for {MAX_TAGS} tags beside Reeve's own")));
        }
        for (key, value) in &self.tags {
            let reserved =
                [RESERVED_PREFIX, "aws:"].into_iter().find(|prefix| key.to_lowercase().starts_with(prefix));
            let problem = match reserved {
                Some(prefix) => format!("is reserved, like all that start with `{prefix}`"),
                None if !(1..=MAX_TAG_KEY).contains(&key.chars().count()) => {
                    format!("needs a key of 1 to {MAX_TAG_KEY} characters")
                }
                None if value.chars().count() > MAX_TAG_VALUE => {
                    format!("has a value of more than {MAX_TAG_VALUE} characters")
                }
                None => continue,
            };
            return Err(invalid(format!("tags.{key}"), format!("the tag {key} {problem}")));
        }
        Ok(())
    }
}

/// `base64` breaks its lines.
fn from_base64(text: &str) -> Result<Vec<u8>, base64::DecodeError> {
    BASE64_STANDARD.decode(text.split_ascii_whitespace().collect::<String>())
}

fn gibibytes(size: &str) -> Result<i32, BackendError> {
    let bytes = parse_size(size).map_err(|message| invalid("disk_size", message))?;
    let rounded = i32::try_from(bytes.div_ceil(GIB)).ok().filter(|_| bytes >= GIB);
    rounded
        .ok_or_else(|| invalid("disk_size", format!("{size:?} is not the size of a disk, such as \"40GiB\"")))
}
