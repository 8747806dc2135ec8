//! The primitive id, for a fragment shader that follows a vertex shader. It travels as a flat varying.
//!
//! A legacy vertex wave gets it in a VGPR. In an NGG group it arrives with the primitive, whose lane leaves it in LDS for
//! the lane of its provoking vertex. The hardware is told to share that vertex with no other primitive.

use super::Lowerer;
use super::lds::{load_lds, store_lds};
use crate::abi::Argument;
use crate::isa::Generation;
use crate::isa::program::{Stage, Vertex};
use kiln_engine::Value;
use kiln_engine::ir::{Op, slot};
use kiln_engine::pipeline::{self, Topology};
use kiln_passes::build::Builder;

impl Lowerer<'_> {
    /// False for a lone stage, whose consumer is unknown.
    pub(super) fn fragment_reads_primitive_id(&self) -> bool {
        let read = self.setup.builtins_read;
        read != u32::MAX && read >> (slot::PRIMITIVE_ID - slot::POSITION) & 1 != 0
    }

    pub(super) fn passes_primitive_id(&self) -> bool {
        self.stage == pipeline::Stage::Vertex && self.fragment_reads_primitive_id()
    }

    /// In the lanes of an NGG group's primitives. Returns the primitive, ready to be exported.
    pub(super) fn leave_primitive_id(&mut self, b: &mut Builder<'_>) -> Value {
        self.abi.program.lds_bytes = 4 * Vertex::MOST_IN_GROUP;
        let mut primitive = self.argument(b, Argument::Primitive);
        let first_vertex = b.with_uint(Op::And, primitive, Vertex::MOST_IN_GROUP - 1);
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
        let corner = match self.setup.state.topology {
            _ if !self.setup.state.provoking_last => 0,
            Topology::Points => 0,
            Topology::Lines | Topology::LinesWithAdjacency => 1,
            _ => 2,
        };
        let spacing = if self.device.generation < Generation::Gfx12 { 10 } else { 9 };
        let provoking = if corner == 0 { first_vertex } else { b.extract_bits(primitive, corner * spacing, 8) };
        let (address, id) = (b.with_uint(Op::Shl, provoking, 2), self.argument(b, Argument::PrimitiveId));
        store_lds(b, address, 0, id);
        primitive
    }

    pub(super) fn output_primitive_id(&mut self, b: &mut Builder<'_>) {
        if let Stage::Vertex(vertex) = &mut self.abi.program.stage {
            vertex.primitive_id = true;
        }
        self.slots[usize::from(slot::PRIMITIVE_ID)] = if self.abi.is_ngg() {
            let index = self.index_in_group(b);
            let address = b.with_uint(Op::Shl, index, 2);
            load_lds(b, address, 0)
        } else {
            self.argument(b, Argument::PrimitiveId)
        };
    }
}
