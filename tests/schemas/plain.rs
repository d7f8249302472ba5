//! `plain-policy.schema.json`: the questions that a plain policy reads, and its answers.

use reeve_wasm::plain::answer::*;
use reeve_wasm::plain::question::Question;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{Schema, json_schema};
use serde_json::Value;

use crate::tidy;

pub fn generate() -> Value {
    let mut questions = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut answers = SchemaSettings::draft2020_12().into_generator();
    let messages = [
        questions.subschema_for::<Question>(),
        answers.subschema_for::<DescribeAnswer>(),
        answers.subschema_for::<ValidateAnswer>(),
        answers.subschema_for::<AssessAnswer>(),
        answers.subschema_for::<HandleAnswer>(),
        answers.subschema_for::<JudgeAnswer>(),
        answers.subschema_for::<OrderAnswer>(),
        answers.subschema_for::<ExpireAnswer>(),
        answers.subschema_for::<ScaleAnswer>(),
    ];
    let mut definitions = questions.take_definitions(false);
    definitions.extend(answers.take_definitions(false));
    let mut schema: Schema = json_schema!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The JSON of Reeve's plain policies, version 1",
        "description": "A question, or the answer to one.",
        "anyOf": messages,
        "$defs": definitions,
    });
    RecursiveTransform(tidy).transform(&mut schema);
    schema.into()
}
