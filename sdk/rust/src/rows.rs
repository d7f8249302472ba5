//! Machines as rows of numbers, and their labels as one text, laid out as `wit/fleet/rows.wit` says.

use std::cell::Cell;

use crate::bindings::rows;
use crate::bindings::types::{Machine, Pair, Span, Traits};
use crate::export::Exported;

pub(crate) type Row = [u32; 16];

#[derive(Clone, Default)]
pub(crate) struct Pairs {
    text: String,
    ends: Vec<u32>,
}

impl Pairs {
    pub fn get(&self, index: u32) -> (&str, &str) {
        let at = 2 * index as usize;
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        let [start, middle, end] = [start, self.ends[at], self.ends[at + 1]].map(|byte| byte as usize);
        (&self.text[start..middle], &self.text[middle..end])
    }

    /// Adds a pair, and returns its index.
    pub fn push(&mut self, key: &str, value: &str) -> u32 {
        for word in [key, value] {
            self.text += word;
            self.ends.push(self.text.len() as u32);
        }
        self.ends.len() as u32 / 2 - 1
    }
}

thread_local!(static LOADED: Cell<Option<(Vec<u32>, Pairs)>> = const { Cell::new(None) });

impl<P> rows::Guest for Exported<P> {
    fn load(machines: Vec<u32>, text: String, ends: Vec<u32>) {
        LOADED.set(Some((machines, Pairs { text, ends })));
    }
}

/// The rows and the pairs of this call, whichever way the host sent them.
pub(crate) fn take(machines: &[Machine], records: &[Pair]) -> (Vec<u32>, Pairs) {
    LOADED.take().unwrap_or_else(|| {
        let mut pairs = Pairs::default();
        for pair in records {
            pairs.push(&pair.key, &pair.value);
        }
        (machines.iter().flat_map(encode).collect(), pairs)
    })
}

pub(crate) fn encode(machine: &Machine) -> Row {
    [
        machine.id.start,
        machine.id.end,
        machine.launched_at as u32,
        (machine.launched_at >> 32) as u32,
        machine.state,
        machine.revision,
        machine.member,
        machine.machine_type,
        machine.reason,
        machine.traits.bits().into(),
        machine.node.is_some().into(),
        machine.node.unwrap_or(0),
        machine.labels.start,
        machine.labels.end,
        machine.attributes.start,
        machine.attributes.end,
    ]
}

/// Inlined, it reads only the fields that its caller uses.
#[inline(always)]
pub(crate) fn decode(row: &Row) -> Machine {
    Machine {
        id: Span { start: row[0], end: row[1] },
        launched_at: u64::from(row[2]) | u64::from(row[3]) << 32,
        state: row[4],
        revision: row[5],
        member: row[6],
        machine_type: row[7],
        reason: row[8],
        traits: Traits::from_bits_retain(row[9] as u8),
        node: (row[10] == 1).then_some(row[11]),
        labels: Span { start: row[12], end: row[13] },
        attributes: Span { start: row[14], end: row[15] },
    }
}
