//! Operations across lanes. What the hardware has no short form for becomes a loop over the lanes.

use super::Lowerer;
use crate::code::native;
use crate::isa::{self, Generation};
use kiln_engine::Value;
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_passes::build::Builder;
use kiln_passes::lowering::lanes::{read_lane, reduce_by_lanes, reduction_step, while_any};

impl Lowerer<'_> {
    pub(super) fn subgroup(&mut self, b: &mut Builder<'_>, inst: NewInst, ty: Type, operands: &[Value]) -> Value {
        match inst.opcode.op {
            Op::Derivative | Op::Reduce if ty == Type::B16 => {
                let wide = b.convert(Op::FToF, Type::B32, operands[0]);
                let result = self.subgroup(b, inst, Type::B32, &[wide]);
                b.convert(Op::FToF, ty, result)
            }
            Op::Ballot => self.ballot(b, operands[0]),
            Op::CountLowerLanes => self.count_lower_lanes(b, operands[0]),
            Op::Shuffle => self.shuffle(b, operands[0], operands[1]),
            Op::Reduce => self.reduce(b, Packed::unpack(inst.immediate), operands[0]),
            _ => b.value(inst, ty, operands),
        }
    }

    fn ballot(&mut self, b: &mut Builder<'_>, condition: Value) -> Value {
        let mask = b.value(Op::Ballot, Type::B64, &[condition]);
        if self.wave_size() == 64 {
            return mask;
        }
        let (low, zero) = (b.convert(Op::Low, Type::B32, mask), b.uint(0));
        b.pack(low, zero)
    }

    pub(super) fn count_lower_lanes(&mut self, b: &mut Builder<'_>, mask: Value) -> Value {
        let steps = [isa::Op::v_mbcnt_lo_u32_b32, isa::Op::v_mbcnt_hi_u32_b32].into_iter().zip(b.unpack(mask));
        let count = steps
            .take(self.wave_size() as usize / 32)
            .fold(b.uint(0), |count, (op, half)| b.value(native(Op::NativeVarying, op), Type::B32, &[half, count]));
        b.assume_at_most(count, self.wave_size() - 1);
        count
    }

    fn shuffle(&mut self, b: &mut Builder<'_>, value: Value, source: Value) -> Value {
        let own = self.lane_id(b);
        let flipped = (b.shader.producer(source) == Op::Xor).then(|| b.shader.definition(source));
        let flipped = flipped
            .filter(|&xor| b.shader.operand(xor, 0) == own)
            .and_then(|xor| b.as_constant(b.shader.operand(xor, 1)));
        if let Some(bits @ 1..32) = flipped {
            // The swizzle's pattern is an and, an or and an xor mask of five bits each.
            let swizzle = native(Op::NativeCrossLane, isa::Op::ds_swizzle_b32).with(0x1f | bits << 10);
            return b.value(swizzle, Type::B32, &[value]);
        }
        if b.as_constant(source).is_some() {
            return read_lane(b, value, source);
        }
        let (mut result, mut missing) = (value, b.boolean(true));
        if self.device.has(isa::Op::ds_bpermute_b32) {
            let address = b.with_uint(Op::Shl, source, 2);
            result = b.value(native(Op::NativeCrossLane, isa::Op::ds_bpermute_b32), Type::B32, &[address, value]);
            if self.wave_size() == 32 || !(Generation::Gfx10..Generation::Gfx12).contains(&self.device.generation) {
                return result;
            }
            // On GFX10 and GFX11 the permutation stays within each half of the wave.
            let difference = b.binary(Op::Xor, source, own);
            let (crossing, zero) = (b.with_uint(Op::And, difference, 32), b.uint(0));
            missing = b.compare(Op::INe, crossing, zero);
            if self.device.has(isa::Op::v_permlane64_b32) {
                let from_other_half = b.value(Op::Shuffle, Type::B32, &[value, address]);
                return b.select(missing, from_other_half, result);
            }
        }
        let pending = self.ballot(b, missing);
        while_any(b, pending, result, |b, result, pending, lane| {
            let wanted = read_lane(b, source, lane);
            let (fetched, served) = (read_lane(b, value, wanted), b.compare(Op::IEq, source, wanted));
            let served_mask = self.ballot(b, served);
            let others = b.unary(Op::Not, served_mask);
            (b.select(served, fetched, result), b.binary(Op::And, pending, others))
        })
    }

    fn reduce(&mut self, b: &mut Builder<'_>, mut reduction: Reduction, value: Value) -> Value {
        let ty = b.ty(value);
        let (op, _) = reduction_step(reduction.op, ty);
        if u32::from(reduction.cluster) >= self.wave_size() {
            reduction.cluster = 0;
        }
        if reduction.cluster == 1 {
            return value;
        }
        if ty == Type::B32 && self.device.dpp && op != Op::IMul {
            match (reduction.scan, op) {
                (Scan::Exclusive, Op::IAdd | Op::Xor) => {
                    let inclusive = self.reduce(b, Reduction { scan: Scan::Inclusive, ..reduction }, value);
                    return b.binary(if op == Op::IAdd { Op::ISub } else { op }, inclusive, value);
                }
                (Scan::Exclusive, _) => {}
                _ => return b.value(NewInst::from(Op::Reduce).with(reduction), ty, &[value]),
            }
        }
        let (all, own) = (b.boolean(true), self.lane_id(b));
        let active = self.ballot(b, all);
        reduce_by_lanes(b, reduction, value, active, own)
    }
}
