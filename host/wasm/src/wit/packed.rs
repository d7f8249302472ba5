//! Writing a fleet's machines into the guest's memory in one go.
//!
//! Wasmtime's generated code finds the guest's memory anew for each field of each machine, which
//! takes longer than all the rest of a call. The traits that it implements are implemented here by
//! hand instead. Their items are not part of wasmtime's stable interface, so an upgrade may need
//! this file changed. The tests of the SDKs read every field back through a guest.

#![expect(unsafe_code, reason = "wasmtime's traits for lowering are unsafe to implement")]

use std::mem::MaybeUninit;

use wasmtime::component::__internal::{CanonicalAbiInfo, InstanceType, InterfaceType, LowerContext};
use wasmtime::component::{ComponentType, Lower};

use super::types;

/// The WIT's `fleet`. Wasmtime checks its fields against the guest's.
#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Fleet {
    pub machines: Vec<Machine>,
    pub ids: String,
    pub words: Vec<String>,
    pub pairs: Vec<types::Pair>,
    #[component(name = "pair-indexes")]
    pub pair_indexes: Vec<u32>,
    pub nodes: Vec<types::Node>,
    #[component(name = "machine-types")]
    pub machine_types: Vec<types::MachineType>,
    pub hosts: Vec<types::Host>,
    pub swarm: Option<types::Swarm>,
    pub attributes: Vec<types::Pair>,
}

pub struct Machine(pub types::Machine);

const SIZE: usize = <types::Machine as ComponentType>::SIZE32;

impl Machine {
    /// The record as the canonical ABI lays it out, padding included.
    fn words(&self) -> [u32; SIZE / 4] {
        let it = &self.0;
        [
            it.id.start,
            it.id.end,
            it.launched_at as u32,
            (it.launched_at >> 32) as u32,
            it.state,
            it.revision,
            it.member,
            it.machine_type,
            it.reason,
            it.traits.as_array()[0],
            it.node.is_some().into(),
            it.node.unwrap_or(0),
            it.labels.start,
            it.labels.end,
            it.attributes.start,
            it.attributes.end,
        ]
    }
}

// SAFETY: every item is that of the generated record, which this wraps.
unsafe impl ComponentType for Machine {
    type Lower = <types::Machine as ComponentType>::Lower;
    const ABI: CanonicalAbiInfo = types::Machine::ABI;
    const MAY_REQUIRE_REALLOC: bool = types::Machine::MAY_REQUIRE_REALLOC;

    fn typecheck(ty: &InterfaceType, types: &InstanceType<'_>) -> wasmtime::Result<()> {
        types::Machine::typecheck(ty, types)
    }
}

// SAFETY: the generated code initialises `dst`, and the guest's memory is written through a slice.
unsafe impl Lower for Machine {
    fn linear_lower_to_flat<T>(
        &self,
        cx: &mut LowerContext<'_, T>,
        ty: InterfaceType,
        dst: &mut MaybeUninit<Self::Lower>,
    ) -> wasmtime::Result<()> {
        self.0.linear_lower_to_flat(cx, ty, dst)
    }

    fn linear_lower_to_memory<T>(
        &self,
        cx: &mut LowerContext<'_, T>,
        ty: InterfaceType,
        offset: usize,
    ) -> wasmtime::Result<()> {
        self.0.linear_lower_to_memory(cx, ty, offset)
    }

    fn linear_store_list_to_memory<T>(
        cx: &mut LowerContext<'_, T>,
        _: InterfaceType,
        offset: usize,
        machines: &[Self],
    ) -> wasmtime::Result<()> {
        let room = cx.as_slice_mut().get_mut(offset..offset + machines.len() * SIZE);
        let room =
            room.ok_or_else(|| wasmtime::format_err!("its allocator gave room that it does not have"))?;
        for (record, machine) in room.as_chunks_mut::<SIZE>().0.iter_mut().zip(machines) {
            record.copy_from_slice(machine.words().map(u32::to_le_bytes).as_flattened());
        }
        Ok(())
    }
}
