//! What an operator relies on around the host: packages, monitoring, the published schemas, and
//! stores that earlier versions wrote. The layers of the crates are checked here too.

mod credentials;
mod group_schema;
mod harness;
mod hostile_text;
mod image;
mod json_schema;
mod layers;
mod logs;
mod monitoring;
mod notices;
mod openapi;
mod package;
mod pipeline;
mod readers;
mod stores;
mod tokens;
