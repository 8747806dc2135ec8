//! Moves the constant terms of an address into the access's own offset.

use super::{Editor, address_of, has_uniform_address};
use crate::lowering::MemoryModel;
use kiln_engine::ir::*;
use kiln_engine::{Inst, Shader, Value};

/// A value as another one plus a constant, and whether that sum cannot wrap.
#[inline(always)]
fn split_sum(shader: &Shader, value: Value) -> Option<(Value, u64, bool)> {
    let Definition { inst, op: op @ (Op::IAdd | Op::Or) } = shader.get(value) else { return None };
    let [rest, term, _] = shader.get::<Operands>(inst).0.padded();
    let (term, known) = (shader.constant(term)?, shader.get::<Bounds>(rest));
    if op == Op::Or {
        return (shader.ty(value) == Type::B32 && u64::from(known.bits) & term == 0).then_some((rest, term, true));
    }
    Some((rest, term, shader.has(inst, Modifiers::NO_WRAP) || known.max.checked_add(term as u32).is_some()))
}

/// A 64-bit address as another one plus an unsigned 32-bit value.
fn split_pointer(shader: &Shader, pointer: Value) -> Option<[Value; 2]> {
    let Definition { inst, op: Op::IAdd } = shader.get(pointer) else { return None };
    [(0, 1), (1, 0)].into_iter().find_map(|(base, offset)| {
        let Definition { inst: pack, op: Op::Pack } = shader.get(shader.operand(inst, offset)) else { return None };
        (shader.constant(shader.operand(pack, 1)) == Some(0))
            .then(|| [shader.operand(inst, base), shader.operand(pack, 0)])
    })
}

/// Gives the new address and access.
#[inline(always)]
pub(super) fn fold(
    shader: &mut Shader,
    editor: &mut Editor,
    inst: Inst,
    model: &impl MemoryModel,
) -> ([Value; 2], MemoryAccess) {
    let (Immediate(bits), old) = (shader.get(inst), address_of(shader, inst));
    let mut access = MemoryAccess::unpack(bits);
    let ([mut base, mut offset], space) = (old, access.space);
    let mut take = |term: u64| {
        let sum = term.checked_add(access.offset.into()).filter(|&sum| sum < 1 << 30)?;
        access.offset = sum as u32;
        access.align_log2 = access.align_log2.min(term.trailing_zeros() as u8);
        Some(())
    };
    let is_constant = shader.constant(offset).and_then(&mut take).is_some();
    if is_constant {
        offset = editor.zero(shader);
    }
    if space == Space::Global {
        base = split_sum(shader, base).and_then(|(rest, term, _)| take(term).map(|()| rest)).unwrap_or(base);
        [base, offset] = split_pointer(shader, base).filter(|_| is_constant).unwrap_or([base, offset]);
    }
    if let Some((rest, term, exact)) = split_sum(shader, offset)
        && (exact || model.offsets_wrap(shader.op(inst), space, has_uniform_address(shader, old, space)))
        && take(term).is_some()
    {
        offset = rest;
    }
    let base_alignment = match space {
        Space::Global => 0,
        Space::Buffer => 2,
        _ => 4,
    };
    access.align_log2 =
        access.align_log2.max(shader.get::<Bounds>(offset).bits.trailing_zeros().min(base_alignment) as u8);
    // Packing only the fields that change is much shorter.
    let place = |offset, align_log2| MemoryAccess { offset, align_log2, ..Default::default() }.pack();
    shader.set(inst, Immediate(bits & !place(u32::MAX, u8::MAX) | place(access.offset, access.align_log2)));
    if base != old[0] {
        editor.set_operand(shader, inst, 0, base);
    }
    if offset != old[1] {
        editor.set_operand(shader, inst, 1, offset);
    }
    ([base, offset], access)
}
