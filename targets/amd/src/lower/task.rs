//! Task shaders, which run as compute shaders, and the payload that they share with mesh shaders.
//!
//! Each workgroup has an entry in two rings: one for its payload, and one for the mesh dispatch that it asks for. The
//! firmware starts that dispatch when the entry's ready bit flips.

use super::Lowerer;
use super::descriptors::load_descriptor;
use super::lds::{finish_stores, is_below, scaled};
use crate::code::native;
use crate::isa::control::{Buffer, Cache, Scope};
use crate::isa::program::{UserData, task_rings};
use crate::isa::{self, Generation};
use crate::select::cache_policy;
use kiln_engine::ir::{self, Barrier, Builtin, MemoryAccess, Modifiers, Op, Space, SystemValue, Type};
use kiln_engine::pipeline::Stage;
use kiln_engine::store::NewInst;
use kiln_engine::{Error, Result, Value};
use kiln_passes::build::Builder;

/// Where the payload ring's address lies behind `UserData::TaskRings`.
const PAYLOAD_ADDRESS: u32 = 16;
const READY_BYTE: u32 = 12;

impl Lowerer<'_> {
    pub(super) fn begin_counts(&mut self, b: &mut Builder<'_>) {
        let zero = b.uint(0);
        self.counts = Some([(); 3].map(|()| b.outer_variable(zero, 0)));
    }

    pub(super) fn set_counts(&mut self, b: &mut Builder<'_>, counts: &[Value]) -> Result<()> {
        let variables = self.counts.ok_or_else(|| Error::invalid("only task and mesh shaders set counts"))?;
        variables.into_iter().zip(counts).for_each(|(variable, &count)| b.write(variable, count));
        Ok(())
    }

    pub(super) fn read_counts(&self, b: &mut Builder<'_>) -> [Value; 3] {
        self.counts.expect("the shader has begun").map(|variable| b.read(variable))
    }

    /// The number of the workgroup's entry, before it wraps around.
    fn task_entry(&mut self, b: &mut Builder<'_>) -> Value {
        let first = self.user(b, UserData::TaskEntry);
        if self.stage == Stage::Mesh {
            return first;
        }
        let index = (0..3).rev().fold(b.uint(0), |outer, component| {
            let [size, id] = [Builtin::NumWorkgroups, Builtin::WorkgroupId]
                .map(|builtin| self.system_value(b, SystemValue { builtin, component }, &[]));
            let rows = b.binary(Op::IMul, outer, size);
            b.binary(Op::IAdd, rows, id)
        });
        b.binary(Op::IAdd, first, index)
    }

    fn task_offset(&mut self, b: &mut Builder<'_>, entry_bytes: u32) -> Value {
        let entry = self.task_entry(b);
        let wrapped = b.with_uint(Op::And, entry, task_rings::ENTRIES - 1);
        scaled(b, wrapped, entry_bytes)
    }

    pub(super) fn payload_address(&mut self, b: &mut Builder<'_>) -> [Value; 2] {
        let (table, zero) = (self.pointer(b, UserData::TaskRings), b.uint(0));
        let access =
            MemoryAccess { offset: PAYLOAD_ADDRESS, space: Space::Global, align_log2: 4, ..Default::default() };
        let ring = b.values(NewInst::from(Op::LoadInvariant).with(access), Type::B32, 2, &[table, zero]);
        let offset = self.task_offset(b, task_rings::PAYLOAD_BYTES);
        let (ring, offset) = (b.pack(ring[0], ring[1]), b.pack(offset, zero));
        let address = b.binary(Op::IAdd, ring, offset);
        b.unpack(address)
    }

    /// Once the payload is in memory, the first invocation asks for the dispatch.
    pub(super) fn end_task(&mut self, b: &mut Builder<'_>) {
        let counts = self.read_counts(b);
        let (execution, memory) = (ir::Scope::Workgroup, ir::Scope::Device);
        let barrier = Barrier { execution, memory, release: true, device: true, ..Barrier::default() };
        b.effect(NewInst::from(Op::Barrier).with(barrier), &[]);
        let index = self.local_index(b);
        let is_first = is_below(b, index, 1);
        b.begin_if(is_first, Modifiers::KEEP);
        self.store_dispatch(b, isa::Op::buffer_store_dwordx3, 0, &counts);
        finish_stores(b);
        let entry = self.task_entry(b);
        let ready = b.extract_bits(entry, task_rings::ENTRIES.ilog2(), 1);
        self.store_dispatch(b, isa::Op::buffer_store_byte, READY_BYTE, &[ready]);
        b.end_if();
    }

    fn store_dispatch(&mut self, b: &mut Builder<'_>, op: isa::Op, offset: u32, data: &[Value]) {
        let (table, zero) = (self.pointer(b, UserData::TaskRings), b.uint(0));
        let descriptor = load_descriptor(b, Type::B128, table, zero, 0);
        // On GFX12 the firmware reads past the device's cache.
        let cache = match self.device.generation {
            Generation::Gfx12 => Cache { scope: Scope::System, ..Cache::default() },
            _ => cache_policy(self.device, Op::Store, true, false),
        };
        let control = Buffer { offset, cache, ..Buffer::default() };
        let operands = [&[descriptor, zero, self.task_offset(b, task_rings::DISPATCH_BYTES)], data].concat();
        b.effect(native(Op::ImageStore, op).with(control.pack()), &operands);
    }
}
