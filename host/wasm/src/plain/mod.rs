//! Plain policies: one JSON question goes in, and one JSON answer comes out.
//!
//! The JSON is a wire format of its own, with a version. The types here are its definition, and
//! `docs/plain-policy.schema.json` is generated from them. Keys may be added to questions; nothing
//! else changes within a version.

pub mod answer;
pub mod question;

use std::time::Duration;

use reeve_model::policy::{Call, Called};
use reeve_model::{Table, input};

use crate::answer::{Checked, invalid};
use crate::manifest::Manifest;
use crate::runtime::{CallOptions, LinkedComponent, LinkedModule, Runtime};
use crate::wit;
use question::Question;

pub(crate) struct Plain {
    runtime: &'static Runtime,
    entry: Entry,
}

enum Entry {
    /// A WASI preview 1 module, which reads standard input and writes standard output.
    Command(LinkedModule),
    Component(LinkedComponent, wit::plain::GuestIndices),
}

impl Plain {
    pub fn command(runtime: &'static Runtime, linked: LinkedModule) -> Self {
        Self { runtime, entry: Entry::Command(linked) }
    }

    pub fn component(runtime: &'static Runtime, linked: LinkedComponent) -> wasmtime::Result<Self> {
        let indices = wit::plain::GuestIndices::new(&linked)?;
        Ok(Self { runtime, entry: Entry::Component(linked, indices) })
    }

    pub fn describe(&self) -> Checked<Manifest> {
        answer::manifest(&self.ask(&Question::describe(), CallOptions::default()).0?)
    }

    /// Says whether a lifecycle policy has anything to do under settings that it accepts.
    pub fn validate(&self, settings: &Table, timeout: Duration) -> Checked<bool> {
        let options = CallOptions { timeout, ..CallOptions::default() };
        answer::validation(&self.ask(&Question::validate(settings), options).0?)
    }

    pub fn call(&self, call: &Call, timeout: Duration) -> Called {
        let (text, log) =
            self.ask(&Question::of(call), CallOptions { now: call.now, seed: call.seed, timeout });
        Called { result: text.and_then(|text| answer::reply(&call.question, &text)), log }
    }

    /// The text of the answer, and the log.
    fn ask(&self, question: &Question, options: CallOptions) -> (Checked<String>, String) {
        // With the line break, a program can also read it as one line.
        let question = question.to_json() + "\n";
        match &self.entry {
            Entry::Command(linked) => {
                let (output, log) = self.runtime.run_command(linked, options, question);
                let text = |bytes: Vec<u8>| {
                    let text = input::decode(&bytes).map(Into::into);
                    text.map_err(|_| invalid("its standard output is not UTF-8 text".into()))
                };
                (output.and_then(text), log)
            }
            Entry::Component(linked, indices) => {
                self.runtime.run(linked, options, async |store, instance| {
                    indices.load(&mut *store, instance)?.call_call(store, &question).await
                })
            }
        }
    }
}
