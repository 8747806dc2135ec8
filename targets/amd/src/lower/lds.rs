//! Words that the lanes of a group hand to each other through the LDS, with their addresses and barriers.

use kiln_engine::Value;
use kiln_engine::ir::{Barrier, MemoryAccess, Modifiers, Op, Scope, Space, Type};
use kiln_engine::store::NewInst;
use kiln_passes::build::Builder;

pub(super) fn scaled(b: &mut Builder<'_>, index: Value, stride: u32) -> Value {
    let stride = b.uint(stride);
    b.arithmetic(Op::IMul, Type::B32, [index, stride, Value::NONE], Modifiers::NO_WRAP)
}

pub(super) fn sum(b: &mut Builder<'_>, x: Value, y: Value) -> Value {
    b.arithmetic(Op::IAdd, Type::B32, [x, y, Value::NONE], Modifiers::NO_WRAP)
}

pub(super) fn is_below(b: &mut Builder<'_>, value: Value, bound: u32) -> Value {
    let bound = b.uint(bound);
    b.compare(Op::ULt, value, bound)
}

fn in_lds(op: Op, offset: u32) -> NewInst {
    NewInst::from(op).with(MemoryAccess { offset, space: Space::Shared, align_log2: 2, ..MemoryAccess::default() })
}

pub(super) fn load_lds(b: &mut Builder<'_>, address: Value, offset: u32) -> Value {
    let zero = b.uint(0);
    b.value(in_lds(Op::Load, offset), Type::B32, &[zero, address])
}

pub(super) fn store_lds(b: &mut Builder<'_>, address: Value, offset: u32, word: Value) {
    let zero = b.uint(0);
    b.effect(in_lds(Op::Store, offset), &[zero, address, word]);
}

pub(super) fn lds_barrier(b: &mut Builder<'_>) {
    let (execution, memory) = (Scope::Workgroup, Scope::Workgroup);
    let barrier = Barrier { execution, memory, acquire: true, release: true, shared: true, device: false };
    b.effect(NewInst::from(Op::Barrier).with(barrier), &[]);
}

/// Waits until the wave's stores to memory can be seen by the whole device.
pub(super) fn finish_stores(b: &mut Builder<'_>) {
    let release = Barrier { memory: Scope::Device, release: true, device: true, ..Barrier::default() };
    b.effect(NewInst::from(Op::Barrier).with(release), &[]);
}

/// An odd number of words spreads neighbouring vertices over the banks.
pub(super) fn padded_words(words: u32) -> u32 {
    words | u32::from(words != 0)
}
