//! Operations across the 32 threads of a SIMD group.

use super::read_special;
use crate::code::{native, quad_shuffle};
use crate::isa::{self, Control, Field, device, special};
use kiln_engine::Value;
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_passes::build::Builder;
use kiln_passes::lowering::lanes::{reduce_by_lanes, reduction_step};

fn lane_id(b: &mut Builder<'_>) -> Value {
    read_special(b, special::LANE, device::SIMD_WIDTH - 1)
}

fn ballot(b: &mut Builder<'_>, condition: Value) -> Value {
    let mask = b.value(Op::Ballot, Type::B64, &[condition]);
    b.convert(Op::Low, Type::B32, mask)
}

fn across(b: &mut Builder<'_>, op: isa::Op, control: Control, operands: &[Value]) -> Value {
    b.value(native(Op::NativeCrossLane, op, control), Type::B32, operands)
}

pub(super) fn lower(b: &mut Builder<'_>, inst: NewInst, ty: Type, operands: &[Value]) -> Value {
    match inst.opcode.op {
        Op::Reduce if ty == Type::B16 => {
            let wide = b.convert(Op::FToF, Type::B32, operands[0]);
            let result = lower(b, inst, Type::B32, &[wide]);
            b.convert(Op::FToF, ty, result)
        }
        Op::Reduce => reduce(b, Packed::unpack(inst.immediate), operands[0]),
        Op::Ballot => {
            let (low, zero) = (ballot(b, operands[0]), b.uint(0));
            b.pack(low, zero)
        }
        Op::InverseBallot => {
            let (mask, own, one) = (b.convert(Op::Low, Type::B32, operands[0]), lane_id(b), b.uint(1));
            let bit = b.ternary(Op::UBitExtract, mask, own, one);
            b.compare(Op::IEq, bit, one)
        }
        Op::CountLowerLanes => {
            let (mask, own, zero) = (b.convert(Op::Low, Type::B32, operands[0]), lane_id(b), b.uint(0));
            let lower = b.ternary(Op::UBitExtract, mask, zero, own);
            b.unary(Op::BitCount, lower)
        }
        Op::Shuffle => shuffle(b, operands[0], operands[1]),
        Op::QuadSwizzle if quad_shuffle(inst.immediate).is_none() => swizzle_by_broadcasts(b, inst, operands[0]),
        _ => b.value(inst, ty, operands),
    }
}

fn swizzle_by_broadcasts(b: &mut Builder<'_>, inst: NewInst, value: Value) -> Value {
    let own = lane_id(b);
    let place = b.with_uint(Op::And, own, 3);
    (0..4).fold(Value::NONE, |result, thread| {
        let fetched = b.value(inst.with((inst.immediate >> (2 * thread) & 3) * 0x55), Type::B32, &[value]);
        let thread = b.uint(thread);
        let wanted = b.compare(Op::IEq, place, thread);
        if result.is_some() { b.select(wanted, fetched, result) } else { fetched }
    })
}

fn shuffle(b: &mut Builder<'_>, value: Value, source: Value) -> Value {
    let (own, wide) = (lane_id(b), Field::Wide.is(1));
    if b.as_constant(source).is_some() {
        return b.value(Op::ReadLane, Type::B32, &[value, source]);
    }
    if let Definition { inst, op: Op::Xor } = b.shader.get(source)
        && let &[first, bits] = b.shader.operands(inst)
        && first == own
        && b.as_constant(bits).is_some_and(|bits| bits < 32)
    {
        return across(b, isa::Op::Shuffle, wide.with(Field::Shuffle, 1), &[value, bits]);
    }
    // Each quad offers only one of its threads at a time, so all four take a turn.
    let quad = b.with_uint(Op::And, source, 28);
    (0..4).fold(Value::NONE, |result, thread| {
        let lane = b.with_uint(Op::Or, quad, thread);
        let (fetched, wanted) = (across(b, isa::Op::Shuffle, wide, &[value, lane]), b.compare(Op::IEq, source, lane));
        if result.is_some() { b.select(wanted, fetched, result) } else { fetched }
    })
}

fn reduce(b: &mut Builder<'_>, mut reduction: Reduction, value: Value) -> Value {
    use isa::Reduction::*;
    if u32::from(reduction.cluster) >= device::SIMD_WIDTH {
        reduction.cluster = 0;
    }
    let known = [
        Some(IAdd),
        None,
        Some(IMin),
        Some(IMax),
        Some(UMin),
        Some(UMax),
        Some(And),
        Some(Or),
        Some(Xor),
        Some(FAdd),
        Some(FMul),
        Some(FMin),
        Some(FMax),
    ];
    match (known[reduction.op as usize], reduction.cluster) {
        (_, 1) => value,
        (Some(step), 0 | 4) if b.ty(value) == Type::B32 => {
            let op = if reduction.cluster == 4 { isa::Op::QuadReduce } else { isa::Op::Reduce };
            let control = Field::Reduction.is(step as u32).with(Field::Prefix, (reduction.scan != Scan::Whole).into());
            let result = across(b, op, control, &[value]);
            if reduction.scan == Scan::Inclusive {
                b.binary(reduction_step(reduction.op, Type::B32).0, result, value)
            } else {
                result
            }
        }
        _ => {
            let (all, own) = (b.boolean(true), lane_id(b));
            let active = ballot(b, all);
            reduce_by_lanes(b, reduction, value, active, own)
        }
    }
}
