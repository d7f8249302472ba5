//! The host's log, on standard error.

use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt::{self, format};
use tracing_subscriber::prelude::*;

use crate::output::sanitize;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn parse_filter(text: &str) -> Result<Targets, String> {
    // `Targets` would take a mistyped level for the name of a module, and then log nothing.
    let mistyped = text.split(',').any(|part| !part.contains('=') && part.parse::<LevelFilter>().is_err());
    let targets = text.parse().ok().filter(|_| !mistyped);
    targets.ok_or_else(|| "write error, warn, info or debug, or a filter such as info,reeve_api=debug".into())
}

pub fn start(format: LogFormat, targets: Targets) {
    // A log that cannot be written must not stop the host.
    let layer = fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let layer = match format {
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
        LogFormat::Text => {
            let fields = format::debug_fn(|writer, field, value| match field.name() {
                "message" => write!(writer, "{}", sanitize(&format!("{value:?}"))),
                name => write!(writer, "{name}={}", sanitize(&format!("{value:?}"))),
            });
            let layer = layer.with_ansi(console::colors_enabled_stderr()).with_target(false);
            layer.fmt_fields(fields.delimited(" ")).boxed()
        }
    };
    tracing_subscriber::registry().with(layer).with(targets).with(filter_fn(is_safe)).init();
}

/// Below warnings, the clients of Docker and AWS log whole requests, with the secrets in them.
fn is_safe(metadata: &Metadata) -> bool {
    metadata.target().starts_with("reeve") || *metadata.level() <= Level::WARN
}
