//! The shape that `docs/architecture.md` promises.

mod build;
mod guard;
mod modules;
