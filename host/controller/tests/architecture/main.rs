//! The shape that `docs/architecture.md` promises.

mod guard;
mod modules;
