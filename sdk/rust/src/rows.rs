//! A machine as a row of numbers, laid out as `wit/fleet/rows.wit` says.

use std::cell::Cell;

use crate::bindings::rows;
use crate::bindings::types::{Machine, Span, Traits};
use crate::export::Exported;

pub(crate) type Row = [u32; 16];

thread_local!(static LOADED: Cell<Vec<u32>> = const { Cell::new(Vec::new()) });

impl<P> rows::Guest for Exported<P> {
    fn load(machines: Vec<u32>) {
        LOADED.set(machines);
    }
}

/// The rows of this call, whichever way the host sent its machines.
pub(crate) fn take(records: &[Machine]) -> Vec<u32> {
    let mut rows = LOADED.take();
    records.iter().for_each(|record| rows.extend(encode(record)));
    rows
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
