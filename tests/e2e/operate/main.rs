//! What an operator relies on around the host: packages, monitoring, the published schemas, and
//! stores that earlier versions wrote. The layers of the crates are checked here too.

mod credentials;
mod group_schema;
mod harness;
mod hostile_text;
mod json_schema;
mod layers;
mod monitoring;
mod openapi;
mod package;
mod readers;
mod stores;
