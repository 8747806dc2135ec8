//! Built-in inputs and outputs.

use super::interface::{At, Port};
use crate::importer::Importer;
use crate::types::Scalar;
use kiln_engine::ir::{Builtin, Interpolation, Op, SystemValue, Type, Varying, slot};
use kiln_engine::pipeline::Stage;
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
use spirv::BuiltIn;

/// Where a built-in input comes from.
enum Source {
    System(Builtin),
    /// The first slot.
    Varying(u16),
    Derived,
}

/// An input's stages, the kind and number of its scalars, and its source.
fn describe_input(builtin: BuiltIn, stage: Stage) -> Option<(&'static [Stage], Scalar, u16, Source)> {
    use Scalar::{Bool, F32, I32};
    use Source::*;
    let [vertex, fragment, compute]: [&[_]; 3] =
        [&[Stage::Vertex], &[Stage::Fragment], &[Stage::Compute, Stage::Task, Stage::Mesh]];
    Some(match builtin {
        BuiltIn::VertexIndex => (vertex, I32, 1, System(Builtin::VertexIndex)),
        BuiltIn::InstanceIndex => (vertex, I32, 1, System(Builtin::InstanceIndex)),
        BuiltIn::BaseVertex => (vertex, I32, 1, System(Builtin::BaseVertex)),
        BuiltIn::BaseInstance => (vertex, I32, 1, System(Builtin::BaseInstance)),
        BuiltIn::DrawIndex => (&[Stage::Vertex, Stage::Task, Stage::Mesh], I32, 1, System(Builtin::DrawIndex)),
        BuiltIn::FragCoord => (fragment, F32, 4, System(Builtin::FragCoord)),
        BuiltIn::FrontFacing => (fragment, Bool, 1, System(Builtin::FrontFacing)),
        BuiltIn::SampleId => (fragment, I32, 1, System(Builtin::SampleId)),
        BuiltIn::SamplePosition => (fragment, F32, 2, System(Builtin::SamplePosition)),
        BuiltIn::SampleMask => (fragment, I32, 1, System(Builtin::SampleMask)),
        BuiltIn::ShadingRateKHR => (fragment, I32, 1, System(Builtin::ShadingRate)),
        BuiltIn::PointCoord => (fragment, F32, 2, Varying(slot::POINT_COORD)),
        BuiltIn::InvocationId => (&[Stage::TessControl, Stage::Geometry], I32, 1, System(Builtin::InvocationId)),
        BuiltIn::PatchVertices => (&[Stage::TessControl, Stage::TessEval], I32, 1, System(Builtin::PatchVertices)),
        BuiltIn::TessCoord => (&[Stage::TessEval], F32, 3, System(Builtin::TessCoord)),
        BuiltIn::PrimitiveId if stage != Stage::Fragment => {
            (&[Stage::TessControl, Stage::TessEval, Stage::Geometry], I32, 1, System(Builtin::PrimitiveId))
        }
        BuiltIn::PrimitiveId => (fragment, I32, 1, Varying(slot::PRIMITIVE_ID)),
        BuiltIn::Layer => (fragment, I32, 1, Varying(slot::LAYER)),
        BuiltIn::ViewportIndex => (fragment, I32, 1, Varying(slot::VIEWPORT)),
        BuiltIn::ClipDistance | BuiltIn::CullDistance => (fragment, F32, 8, Varying(slot::CLIP_CULL)),
        BuiltIn::HelperInvocation => (fragment, Bool, 1, Derived),
        BuiltIn::BaryCoordKHR | BuiltIn::BaryCoordNoPerspKHR => (fragment, F32, 3, Derived),
        BuiltIn::LocalInvocationId => (compute, I32, 3, System(Builtin::LocalInvocationId)),
        BuiltIn::LocalInvocationIndex => (compute, I32, 1, System(Builtin::LocalInvocationIndex)),
        BuiltIn::WorkgroupId => (compute, I32, 3, System(Builtin::WorkgroupId)),
        BuiltIn::NumWorkgroups => (compute, I32, 3, System(Builtin::NumWorkgroups)),
        BuiltIn::SubgroupId => (compute, I32, 1, System(Builtin::SubgroupId)),
        BuiltIn::GlobalInvocationId | BuiltIn::WorkgroupSize => (compute, I32, 3, Derived),
        BuiltIn::NumSubgroups => (compute, I32, 1, Derived),
        BuiltIn::ViewIndex => (&Stage::ALL, I32, 1, System(Builtin::ViewIndex)),
        BuiltIn::SubgroupSize => (&Stage::ALL, I32, 1, System(Builtin::SubgroupSize)),
        BuiltIn::SubgroupLocalInvocationId => (&Stage::ALL, I32, 1, System(Builtin::LaneId)),
        BuiltIn::DeviceIndex => (&Stage::ALL, I32, 1, Derived),
        BuiltIn::SubgroupEqMask
        | BuiltIn::SubgroupGeMask
        | BuiltIn::SubgroupGtMask
        | BuiltIn::SubgroupLeMask
        | BuiltIn::SubgroupLtMask => (&Stage::ALL, I32, 4, Derived),
        _ => return None,
    })
}

/// An output's stages, the kind and number of its scalars, and its first slot.
fn describe_output(builtin: BuiltIn) -> Option<(&'static [Stage], Scalar, u16, u16)> {
    use Scalar::{F32, I32};
    let (vertices, fragment): (&[_], &[_]) = (&[Stage::Vertex, Stage::TessEval, Stage::Geometry], &[Stage::Fragment]);
    Some(match builtin {
        BuiltIn::Position => (vertices, F32, 4, slot::POSITION),
        BuiltIn::PointSize => (vertices, F32, 1, slot::POINT_SIZE),
        BuiltIn::ClipDistance | BuiltIn::CullDistance => (vertices, F32, 8, slot::CLIP_CULL),
        BuiltIn::Layer => (vertices, I32, 1, slot::LAYER),
        BuiltIn::ViewportIndex => (vertices, I32, 1, slot::VIEWPORT),
        BuiltIn::PrimitiveShadingRateKHR => (vertices, I32, 1, slot::SHADING_RATE),
        BuiltIn::PrimitiveId => (&[Stage::Geometry], I32, 1, slot::PRIMITIVE_ID),
        BuiltIn::FragDepth => (fragment, F32, 1, slot::DEPTH),
        BuiltIn::FragStencilRefEXT => (fragment, I32, 1, slot::STENCIL),
        BuiltIn::SampleMask => (fragment, I32, 1, slot::SAMPLE_MASK),
        _ => return None,
    })
}

impl Importer<'_> {
    fn check_builtin(&self, builtin: BuiltIn, port: Port, stages: &[Stage], scalar: Scalar, len: u16) -> Result<()> {
        if !stages.contains(&self.source.stage) {
            return Err(unsupported!("the built-in {builtin:?} in a {} shader", self.source.stage.name()));
        }
        ensure!(port.scalar == scalar && port.varying.slot < len, "the built-in {builtin:?} has the wrong type");
        Ok(())
    }

    /// Cull distances follow the clip distances.
    fn builtin_slot(&mut self, builtin: BuiltIn, port: Port, first: u16) -> u16 {
        let skipped = if builtin == BuiltIn::CullDistance { self.ir.info().clip_distances } else { 0 };
        first + u16::from(skipped) + port.varying.slot
    }

    pub(super) fn output_slot(&mut self, builtin: BuiltIn, port: Port) -> Result<u16> {
        let (stages, scalar, len, first) =
            describe_output(builtin).ok_or_else(|| unsupported!("the output {builtin:?}"))?;
        self.check_builtin(builtin, port, stages, scalar, len)?;
        Ok(self.builtin_slot(builtin, port, first))
    }

    pub fn system_value(&mut self, builtin: Builtin, component: u8) -> Value {
        let info = self.ir.info();
        info.fragment.per_sample |= matches!(builtin, Builtin::SampleId | Builtin::SamplePosition);
        let most = match builtin {
            Builtin::LocalInvocationId => info.workgroup_size[usize::from(component)] - 1,
            Builtin::LocalInvocationIndex => info.workgroup_invocations() - 1,
            Builtin::LaneId => 63,
            _ => u32::MAX,
        };
        if most == 0 {
            return self.ir.uint(0);
        }
        let ty = if builtin == Builtin::FrontFacing { Type::BOOL } else { Type::B32 };
        let value = self.ir.value(NewInst::from(Op::SystemValue).with(SystemValue { builtin, component }), ty, &[]);
        self.ir.assume_at_most(value, most);
        value
    }

    pub(super) fn load_builtin(&mut self, builtin: BuiltIn, mut port: Port, at: Option<At>) -> Result<Value> {
        let (stages, scalar, len, source) =
            describe_input(builtin, self.source.stage).ok_or_else(|| unsupported!("the input {builtin:?}"))?;
        self.check_builtin(builtin, port, stages, scalar, len)?;
        let component = port.varying.slot as u8;
        Ok(match (source, builtin) {
            (Source::System(builtin), _) => self.dealt_value(builtin, component),
            (Source::Varying(first), _) => {
                port.varying = Varying { slot: self.builtin_slot(builtin, port, first), ..port.varying };
                self.load_varying(port, at)
            }
            (_, BuiltIn::HelperInvocation) => self.ir.value(Op::IsHelper, Type::BOOL, &[]),
            (_, BuiltIn::BaryCoordKHR | BuiltIn::BaryCoordNoPerspKHR) => {
                let no_perspective = builtin == BuiltIn::BaryCoordNoPerspKHR;
                let weights = self.barycentric(Interpolation { no_perspective, ..port.interpolation }, at);
                let inst = NewInst::from(Op::SystemValue).with(SystemValue { builtin: Builtin::BaryCoord, component });
                self.ir.value(inst, Type::B32, &weights)
            }
            (_, BuiltIn::WorkgroupSize) => self.ir.uint(self.ir.shader.info.workgroup_size[usize::from(component)]),
            (_, BuiltIn::GlobalInvocationId) => {
                let group = self.system_value(Builtin::WorkgroupId, component);
                let local = self.dealt_value(Builtin::LocalInvocationId, component);
                let size = self.ir.info().workgroup_size[usize::from(component)];
                let first = self.ir.with_uint(Op::IMul, group, size);
                self.ir.binary(Op::IAdd, first, local)
            }
            (_, BuiltIn::NumSubgroups) => {
                let (size, invocations) =
                    (self.system_value(Builtin::SubgroupSize, 0), self.ir.info().workgroup_invocations());
                let rounded_up = self.ir.with_uint(Op::IAdd, size, invocations - 1);
                self.ir.binary(Op::UDiv, rounded_up, size)
            }
            (_, BuiltIn::DeviceIndex) => self.ir.uint(0),
            _ if component >= 2 => self.ir.uint(0),
            _ => {
                let mask = self.lane_mask(builtin);
                self.ir.unpack(mask)[usize::from(component)]
            }
        })
    }

    fn lane_mask(&mut self, builtin: BuiltIn) -> Value {
        let lane = self.system_value(Builtin::LaneId, 0);
        let at_lane_zero = match builtin {
            BuiltIn::SubgroupEqMask => 1,
            BuiltIn::SubgroupGeMask | BuiltIn::SubgroupLtMask => !0,
            _ => !1,
        };
        let at_lane_zero = self.ir.constant(Type::B64, at_lane_zero);
        let shifted = self.ir.binary(Op::Shl, at_lane_zero, lane);
        match builtin {
            BuiltIn::SubgroupEqMask => shifted,
            BuiltIn::SubgroupLtMask | BuiltIn::SubgroupLeMask => self.ir.unary(Op::Not, shifted),
            _ => self.within_subgroup(shifted),
        }
    }
}
