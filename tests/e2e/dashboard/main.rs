//! The dashboard in headless Chromium, served by the built binary.
//!
//! What a button did is judged by the CLI and the process table. Screenshots are left in
//! `tmp/dashboard` under the target directory.

mod access;
mod actions;
mod browser;
#[expect(dead_code, reason = "the API's own tests use the rest")]
#[path = "../../../host/api/tests/api/fake.rs"]
mod fake;
mod harness;
mod large;
mod live;
mod truth;
mod views;
