//! What only task and mesh shaders have: the payload, the counts, and the built-in outputs of primitives.

use super::interface::Port;
use super::{Place, Pointer, Qualifiers};
use crate::importer::Importer;
use crate::limits;
use crate::module::Instruction;
use crate::types::{Scalar, TypeRef};
use kiln_engine::Result;
use kiln_engine::ir::{Builtin, Op, Space, Varying, slot};
use kiln_engine::pipeline::Stage;
use spirv::{BuiltIn, Op as Spv};

/// The place of an output, if it is a built-in one of a mesh shader's primitives.
pub(super) fn primitive_output(port: Port) -> Option<Varying> {
    let (first, scalar, len) = match port.builtin? {
        BuiltIn::PrimitiveId => (slot::PRIMITIVE_ID, Scalar::I32, 1),
        BuiltIn::Layer => (slot::LAYER, Scalar::I32, 1),
        BuiltIn::ViewportIndex => (slot::VIEWPORT, Scalar::I32, 1),
        BuiltIn::PrimitiveShadingRateKHR => (slot::SHADING_RATE, Scalar::I32, 1),
        BuiltIn::CullPrimitiveEXT => (slot::IS_CULLED, Scalar::Bool, 1),
        BuiltIn::PrimitivePointIndicesEXT => (slot::CORNERS, Scalar::I32, 1),
        BuiltIn::PrimitiveLineIndicesEXT => (slot::CORNERS, Scalar::I32, 2),
        BuiltIn::PrimitiveTriangleIndicesEXT => (slot::CORNERS, Scalar::I32, 3),
        _ => return None,
    };
    let place = Varying { slot: first + port.varying.slot, per_primitive: true, ..Varying::default() };
    (port.scalar == scalar && port.varying.slot < len).then_some(place)
}

impl Importer<'_> {
    pub(super) fn has_payload(&self) -> bool {
        matches!(self.source.stage, Stage::Task | Stage::Mesh)
    }

    /// The payload is memory that one compute unit writes and others read.
    pub(super) fn payload_variable(&mut self, ty: TypeRef) -> Result<Pointer> {
        limits::PAYLOAD_BYTES.check(self.tables.types[ty].natural_bytes as usize)?;
        let [low, high] = [0, 1].map(|half| self.system_value(Builtin::TaskPayload, half));
        let (base, place) = (self.ir.pack(low, high), Place::Memory(Space::Global));
        Ok(Pointer { base, is_natural: true, qualifiers: Qualifiers::COHERENT, ..Pointer::new(place, ty, 0) })
    }

    /// Gives a mesh its size, or starts mesh workgroups.
    pub fn set_counts(&mut self, inst: Instruction<'_>) -> Result<()> {
        let is_task = inst.is(Spv::EmitMeshTasksEXT);
        self.expect_stage(
            if is_task { Stage::Task } else { Stage::Mesh },
            "setting the size of a mesh or of its dispatch",
        )?;
        let third = if is_task { self.uint(inst.word(2))? } else { self.zero };
        let counts = [self.uint(inst.word(0))?, self.uint(inst.word(1))?, third];
        self.ir.effect(Op::SetCounts, &counts);
        Ok(())
    }
}
