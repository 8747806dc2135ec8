//! The primitive id, for a fragment shader that follows a vertex shader. It travels as a flat varying.
//!
//! A legacy vertex wave gets it in a VGPR. In an NGG group it arrives with the primitive, whose lane leaves it in LDS for
//! the lane of its first vertex. The hardware is told to share that vertex with no other primitive.

use super::Lowerer;
use crate::abi::Argument;
use crate::isa::Generation;
use crate::isa::program::{Stage, Vertex};
use kiln_engine::Value;
use kiln_engine::ir::{Barrier, MemoryAccess, Op, Scope, Space, Type, slot};
use kiln_engine::store::NewInst;
use kiln_passes::build::Builder;

fn in_lds(op: Op) -> NewInst {
    NewInst::from(op).with(MemoryAccess { space: Space::Shared, align_log2: 2, ..MemoryAccess::default() })
}

impl Lowerer<'_> {
    /// A lone vertex shader, whose consumer is unknown, does not.
    pub(super) fn passes_primitive_id(&self) -> bool {
        let read = self.setup.builtins_read;
        read != u32::MAX && read >> (slot::PRIMITIVE_ID - slot::POSITION) & 1 != 0
    }

    /// In the lanes of an NGG group's primitives. Returns the primitive, ready to be exported.
    pub(super) fn leave_primitive_id(&mut self, b: &mut Builder<'_>) -> Value {
        self.abi.program.lds_bytes = 4 * Vertex::MOST_IN_GROUP;
        let mut primitive = self.argument(b, Argument::Primitive);
        let first_vertex = b.with_uint(Op::And, primitive, Vertex::MOST_IN_GROUP - 1);
        let operands = [b.uint(0), b.with_uint(Op::Shl, first_vertex, 2), self.argument(b, Argument::PrimitiveId)];
        b.effect(in_lds(Op::Store), &operands);
        if self.device.generation < Generation::Gfx12 {
            // Outside the passthrough mode the vertices arrive as halves of two words.
            let last = self.argument(b, Argument::ThirdVertex);
            primitive =
                [(primitive, 16, 10), (last, 0, 20)].into_iter().fold(first_vertex, |packed, (word, from, to)| {
                    let vertex = b.extract_bits(word, from, 9);
                    let placed = b.with_uint(Op::Shl, vertex, to);
                    b.binary(Op::Or, packed, placed)
                });
        }
        primitive
    }

    /// Between the work on primitives and that on vertices, in all waves.
    pub(super) fn await_primitive_ids(&mut self, b: &mut Builder<'_>) {
        let (execution, memory) = (Scope::Workgroup, Scope::Workgroup);
        let barrier = Barrier { execution, memory, acquire: true, release: true, shared: true, device: false };
        b.effect(NewInst::from(Op::Barrier).with(barrier), &[]);
    }

    pub(super) fn output_primitive_id(&mut self, b: &mut Builder<'_>) {
        if let Stage::Vertex(vertex) = &mut self.abi.program.stage {
            vertex.primitive_id = true;
        }
        self.slots[usize::from(slot::PRIMITIVE_ID)] = if self.abi.is_ngg() {
            let index = self.index_in_group(b);
            let operands = [b.uint(0), b.with_uint(Op::Shl, index, 2)];
            b.value(in_lds(Op::Load), Type::B32, &operands)
        } else {
            self.argument(b, Argument::PrimitiveId)
        };
    }
}
