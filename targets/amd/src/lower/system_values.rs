//! Built-in values, from the registers in which they arrive.

use super::Lowerer;
use crate::abi::Argument;
use crate::isa::program::{Pixel, Stage, UserData};
use crate::isa::{Generation, Hazard};
use kiln_engine::Value;
use kiln_engine::ir::{Builtin, Derivative, Op, SystemValue, Type};
use kiln_engine::pipeline;
use kiln_engine::store::NewInst;
use kiln_passes::build::Builder;

/// Vulkan's limit on workgroups in y and z; x has all 32 bits.
const MOST_WORKGROUPS: u32 = 65535;

impl Lowerer<'_> {
    pub(super) fn system_value(&mut self, b: &mut Builder<'_>, value: SystemValue, operands: &[Value]) -> Value {
        let axis = value.component.min(2);
        if self.stage == pipeline::Stage::Mesh
            && let Some(own) = self.mesh_system_value(b, value.builtin, axis)
        {
            return own;
        }
        match value.builtin {
            Builtin::TaskPayload => self.payload_address(b)[usize::from(axis.min(1))],
            Builtin::LocalInvocationId => self.local_id(b, axis),
            Builtin::LocalInvocationIndex => self.local_index(b),
            Builtin::WorkgroupId if self.device.architected_sgprs && axis > 0 => {
                let both = self.argument(b, Argument::WorkgroupId(1));
                b.extract_bits(both, 16 * u32::from(axis - 1), 16)
            }
            Builtin::WorkgroupId | Builtin::NumWorkgroups => {
                let is_id = value.builtin == Builtin::WorkgroupId;
                let argument =
                    if is_id { Argument::WorkgroupId(axis) } else { Argument::User(UserData::NumWorkgroups(axis)) };
                let value = self.argument(b, argument);
                b.assume_at_most(value, if axis == 0 { u32::MAX } else { MOST_WORKGROUPS });
                value
            }
            Builtin::SubgroupId => self.subgroup_id(b),
            Builtin::SubgroupSize => b.uint(self.wave_size()),
            Builtin::LaneId => self.lane_id(b),
            Builtin::VertexIndex => self.index_from(b, Argument::VertexId, UserData::BaseVertex),
            Builtin::InstanceIndex => self.index_from(b, Argument::InstanceId, UserData::BaseInstance),
            Builtin::BaseVertex => self.user(b, UserData::BaseVertex),
            Builtin::BaseInstance => self.user(b, UserData::BaseInstance),
            Builtin::DrawIndex => self.user(b, UserData::DrawIndex),
            Builtin::ViewIndex if self.setup.state.view_mask == 0 => b.uint(0),
            Builtin::ViewIndex => self.user(b, UserData::ViewIndex),
            Builtin::FragCoord => self.frag_coord(b, value.component),
            Builtin::FrontFacing => {
                let (zero, sign) = (b.uint(0), self.pixel_input(b, Pixel::FRONT_FACE));
                b.compare(Op::FLt, zero, sign)
            }
            Builtin::SampleId => self.sample_id(b),
            Builtin::SamplePosition if self.runs_per_sample() => {
                let position = self.frag_coord(b, axis);
                b.unary(Op::FFract, position)
            }
            Builtin::SamplePosition => b.float(Type::B32, 0.5),
            Builtin::SampleMask => {
                let coverage = self.pixel_input(b, Pixel::SAMPLE_COVERAGE);
                if !self.runs_per_sample() {
                    return coverage;
                }
                let (one, sample) = (b.uint(1), self.sample_id(b));
                let own = b.binary(Op::Shl, one, sample);
                b.binary(Op::And, coverage, own)
            }
            Builtin::ShadingRate => {
                // Each axis has two bits, of which the hardware uses one: whether the fragment is two pixels wide.
                let ancillary = self.pixel_input(b, Pixel::ANCILLARY);
                let (horizontal, vertical) = (b.with_uint(Op::And, ancillary, 4), b.extract_bits(ancillary, 4, 1));
                b.binary(Op::Or, horizontal, vertical)
            }
            Builtin::InvocationId => self.invocation_id(b),
            Builtin::PrimitiveId => self.primitive_id(b),
            Builtin::TessCoord => self.tess_coord(b, axis),
            Builtin::PatchVertices => b.uint(self.patch_vertices(&b.shader.info)),
            Builtin::BaryCoord => self.vertex_weight(b, axis, operands),
        }
    }

    /// The weight of one of the primitive's vertices in Vulkan's order, from the hardware's two barycentrics.
    fn vertex_weight(&mut self, b: &mut Builder<'_>, vertex: u8, barycentrics: &[Value]) -> Value {
        let (vertices @ 2.., &[i, j]) = (self.setup.primitive_vertices(), barycentrics) else {
            return b.float(Type::B32, if vertex == 0 { 1.0 } else { 0.0 });
        };
        let others = b.binary(Op::FAdd, i, j);
        let negated = b.unary(Op::FNeg, others);
        let first = b.with_uint(Op::FAdd, negated, 1f32.to_bits());
        if vertices == 2 {
            return [first, others, b.float(Type::B32, 0.0)][usize::from(vertex)];
        }
        // The hardware may rotate a triangle's vertices.
        let (rotations, lane) = (self.argument(b, Argument::Rotations), self.lane_id(b));
        let quad = b.with_uint(Op::UShr, lane, 2);
        let (offset, width) = (b.with_uint(Op::Shl, quad, 1), b.uint(2));
        let rotation = b.ternary(Op::UBitExtract, rotations, offset, width);
        let weight = |steps: u8| [first, i, j][usize::from((vertex + steps) % 3)];
        [1u8, 2].into_iter().fold(weight(0), |otherwise, steps| {
            let wanted = b.uint(u32::from(steps));
            let is_wanted = b.compare(Op::IEq, rotation, wanted);
            b.select(is_wanted, weight(steps), otherwise)
        })
    }

    pub(super) fn index_from(&mut self, b: &mut Builder<'_>, id: Argument, base: UserData) -> Value {
        let (id, base) = (self.argument(b, id), self.user(b, base));
        b.binary(Op::IAdd, id, base)
    }

    pub(super) fn pixel_input(&mut self, b: &mut Builder<'_>, input: u32) -> Value {
        self.argument(b, Argument::PixelInput(input, 0))
    }

    pub(super) fn runs_per_sample(&self) -> bool {
        matches!(&self.abi.program.stage, Stage::Pixel(pixel) if pixel.per_sample)
    }

    fn sample_id(&mut self, b: &mut Builder<'_>) -> Value {
        if !self.runs_per_sample() {
            return b.uint(0);
        }
        let ancillary = self.pixel_input(b, Pixel::ANCILLARY);
        b.extract_bits(ancillary, 8, 4)
    }

    fn frag_coord(&mut self, b: &mut Builder<'_>, component: u8) -> Value {
        let value = self.pixel_input(b, Pixel::POSITION_X << component.min(3));
        match component {
            2 if self.setup.state.coarse_shading && self.device.has_hazard(Hazard::CoarseFragmentDepth) => {
                self.centred_depth(b, value)
            }
            3 => b.unary(Op::FRcp, value),
            _ => value,
        }
    }

    #[cold]
    fn centred_depth(&mut self, b: &mut Builder<'_>, depth: Value) -> Value {
        let across = NewInst::from(Op::Derivative).with(Derivative { vertical: false, fine: true });
        let (slope, distance) = (b.value(across, Type::B32, &[depth]), b.float(Type::B32, 0.0625));
        let moved = b.ternary(Op::FFma, slope, distance, depth);
        let ancillary = self.pixel_input(b, Pixel::ANCILLARY);
        let (rate, one) = (b.extract_bits(ancillary, 2, 2), b.uint(1));
        let is_wide = b.compare(Op::IEq, rate, one);
        b.select(is_wide, moved, depth)
    }

    fn local_id(&mut self, b: &mut Builder<'_>, axis: u8) -> Value {
        let sizes = b.shader.info.workgroup_size;
        let size = sizes[usize::from(axis)];
        let id = match () {
            _ if size <= 1 => return b.uint(0),
            _ if self.device.packed_local_ids && (axis > 0 || sizes[1] * sizes[2] > 1) => {
                let packed = self.argument(b, Argument::LocalId(0));
                b.extract_bits(packed, 10 * u32::from(axis), 10)
            }
            _ => self.argument(b, Argument::LocalId(axis)),
        };
        b.assume_at_most(id, size - 1);
        id
    }

    pub(super) fn local_index(&mut self, b: &mut Builder<'_>) -> Value {
        (0..3).rev().fold(b.uint(0), |outer, axis| {
            let size = b.shader.info.workgroup_size[usize::from(axis)];
            let (rows, id) = (b.with_uint(Op::IMul, outer, size), self.local_id(b, axis));
            b.binary(Op::IAdd, rows, id)
        })
    }

    fn subgroup_id(&mut self, b: &mut Builder<'_>) -> Value {
        let waves = b.shader.info.workgroup_invocations().div_ceil(self.wave_size());
        if waves <= 1 {
            return b.uint(0);
        }
        let (offset, width) = match self.device.generation {
            Generation::Gfx12 => (25, 5),
            generation if generation >= Generation::Gfx10_3 => (20, 5),
            _ => (6, 6),
        };
        let word = self.argument(b, Argument::WaveInGroup);
        let id = b.extract_bits(word, offset, width);
        b.assume_at_most(id, waves - 1);
        id
    }

    pub(super) fn lane_id(&mut self, b: &mut Builder<'_>) -> Value {
        let (info, wave_size) = (&b.shader.info, self.wave_size());
        let [width, height, depth] = info.workgroup_size;
        // Waves fill up in the order of the local index.
        if matches!(self.abi.program.stage, Stage::Compute(_))
            && (height * depth == 1 || width.is_multiple_of(wave_size))
        {
            let x = self.local_id(b, 0);
            return b.with_uint(Op::And, x, wave_size - 1);
        }
        let all = b.constant(Type::B64, u64::MAX);
        self.count_lower_lanes(b, all)
    }
}
