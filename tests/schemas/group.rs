//! `group.schema.json`: the model's tables, and each backend's `[machine]`.

use reeve_model::input::{ExecTable, GroupTable};
use reeve_model::spec::BackendKind;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::{Value, json};

use crate::simplify;

pub fn generate() -> Value {
    let mut generator =
        SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true).into_generator();
    let mut rules = Vec::new();
    for backend in BackendKind::ALL {
        let mut table = match backend {
            BackendKind::Process => reeve_local::machine_schema(&mut generator),
            BackendKind::Docker => reeve_docker::machine_schema(&mut generator),
            BackendKind::Exec => <ExecTable as schemars::JsonSchema>::json_schema(&mut generator),
            BackendKind::Ec2 => reeve_ec2::machine_schema(&mut generator),
        };
        // The struct's own doc comment is for contributors.
        table.remove("description");
        let reference = json!({"$ref": format!("#/$defs/{backend}")});
        rules.push(json!({
            "if": {"required": ["backend"], "properties": {"backend": {"const": backend}}},
            "then": {"properties": {"machine": reference, "member": {"additionalProperties": reference}}},
        }));
        // A member's table holds only what differs, and may hold what `[machine]` lacks.
        if let Some(required) = table.remove("required") {
            rules.push(json!({
                "if": {"not": {"required": ["member"]}, "properties": {"backend": {"const": backend}}},
                "then": {"properties": {"machine": {"required": required}}},
            }));
        }
        generator.definitions_mut().insert(backend.to_string(), table.into());
    }
    let mut schema = generator.into_root_schema_for::<GroupTable>();
    schema.insert("allOf".into(), rules.into());
    RecursiveTransform(simplify).transform(&mut schema);
    schema.into()
}
