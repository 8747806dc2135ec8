//! Subgroup operations as loops over the lanes, for what a target has no short form for.

use crate::build::Builder;
use kiln_engine::Value;
use kiln_engine::ir::{Modifiers, Op, ReduceOp, Reduction, Scan, Type};

/// The operation, and the bits that leave its other operand as it is.
pub fn reduction_step(op: ReduceOp, ty: Type) -> (Op, u64) {
    let float = |single: f32| if ty == Type::B64 { f64::from(single).to_bits() } else { single.to_bits().into() };
    match op {
        ReduceOp::IAdd => (Op::IAdd, 0),
        ReduceOp::IMul => (Op::IMul, 1),
        ReduceOp::IMin => (Op::IMin, ty.mask() >> 1),
        ReduceOp::IMax => (Op::IMax, 1 << (ty.bits() - 1)),
        ReduceOp::UMin => (Op::UMin, ty.mask()),
        ReduceOp::UMax => (Op::UMax, 0),
        ReduceOp::And => (Op::And, ty.mask()),
        ReduceOp::Or => (Op::Or, 0),
        ReduceOp::Xor => (Op::Xor, 0),
        ReduceOp::FAdd => (Op::FAdd, float(0.0)),
        ReduceOp::FMul => (Op::FMul, float(1.0)),
        ReduceOp::FMin => (Op::FMin, float(f32::INFINITY)),
        ReduceOp::FMax => (Op::FMax, float(f32::NEG_INFINITY)),
    }
}

/// Takes 32 or 64 bits.
pub fn read_lane(b: &mut Builder<'_>, value: Value, lane: Value) -> Value {
    if b.ty(value) != Type::B64 {
        return b.value(Op::ReadLane, Type::B32, &[value, lane]);
    }
    let [low, high] = b.unpack(value).map(|half| read_lane(b, half, lane));
    b.pack(low, high)
}

/// Runs `step` on a value in all active lanes at once, until the mask that it returns is empty.
///
/// `step` gets the value, the mask and its lowest lane. No lane leaves early, so all stay there to be read.
pub fn while_any(
    b: &mut Builder<'_>,
    mask: Value,
    first: Value,
    step: impl FnOnce(&mut Builder<'_>, Value, Value, Value) -> (Value, Value),
) -> Value {
    b.begin_loop(Modifiers::KEEP);
    let (mask, value) = (b.loop_phi(mask), b.loop_phi(first));
    let none = b.constant(b.ty(mask), 0);
    let done = b.compare(Op::IEq, mask, none);
    b.break_if(done);
    let lane = b.convert(Op::FindLsb, Type::B32, mask);
    let (next_value, next_mask) = step(b, value, mask, lane);
    b.repeat_with(mask, next_mask);
    b.repeat_with(value, next_value);
    b.end_loop();
    b.reach(value)
}

/// Any reduction, given the mask of the `active` lanes and the lane's `own` index.
pub fn reduce_by_lanes(b: &mut Builder<'_>, reduction: Reduction, value: Value, active: Value, own: Value) -> Value {
    let (op, identity) = reduction_step(reduction.op, b.ty(value));
    let (all, identity) = (b.boolean(true), b.constant(b.ty(value), identity));
    while_any(b, active, identity, |b, sum, pending, lane| {
        let counts = match (reduction.scan, reduction.cluster) {
            (Scan::Inclusive, _) => b.compare(Op::UGe, own, lane),
            (Scan::Exclusive, _) => b.compare(Op::ULt, lane, own),
            (Scan::Whole, 0) => all,
            (Scan::Whole, cluster) => {
                let (difference, cluster) = (b.binary(Op::Xor, own, lane), b.uint(cluster.into()));
                b.compare(Op::ULt, difference, cluster)
            }
        };
        let term = read_lane(b, value, lane);
        let (with_term, one) = (b.binary(op, sum, term), b.constant(b.ty(pending), 1));
        let below = b.binary(Op::ISub, pending, one);
        (b.select(counts, with_term, sum), b.binary(Op::And, pending, below))
    })
}
