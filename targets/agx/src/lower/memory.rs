//! Loads, stores and atomics. Device memory takes a 64-bit base and an index that counts elements, and checks no bounds.

use super::descriptors::Descriptor;
use super::{Lowerer, lacks};
use crate::code::SCALED_INDEX;
use crate::isa::program::{Input, descriptor};
use kiln_engine::ir::*;
use kiln_engine::pipeline::Stage;
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Shader, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::{Abstract, Values};
use smallvec::SmallVec;

/// An access apart from its address.
#[derive(Clone, Copy)]
pub(super) struct Access<'a> {
    pub op: Op,
    pub fields: MemoryAccess,
    pub data: &'a [Value],
    pub ty: Type,
    pub results: usize,
}

/// An offset as a constant plus multiples of values.
#[derive(Default)]
struct Sum {
    terms: SmallVec<[(Value, u32); 4]>,
    constant: u32,
}

impl Sum {
    fn add(&mut self, shader: &Shader, value: Value, factor: u32, depth: u32) {
        let Definition { inst, op } = shader.get(value);
        if let Some(constant) = shader.constant(value) {
            self.constant = self.constant.wrapping_add(factor.wrapping_mul(constant as u32));
        } else if depth < 4 && matches!(op, Op::IAdd | Op::Or | Op::IMul | Op::Shl) {
            let (first, second) = (shader.operand(inst, 0), shader.operand(inst, 1));
            match (op, shader.constant(second).map(|bits| bits as u32)) {
                (Op::IMul, Some(times)) => self.add(shader, first, factor.wrapping_mul(times), depth + 1),
                (Op::Shl, Some(shift)) => self.add(shader, first, factor.wrapping_shl(shift), depth + 1),
                (Op::IAdd, known) if known.is_some() || factor == 1 => {
                    [first, second].into_iter().for_each(|term| self.add(shader, term, factor, depth + 1));
                }
                (Op::Or, Some(bits)) if shader.get::<Bounds>(first).bits & bits == 0 => {
                    [first, second].into_iter().for_each(|term| self.add(shader, term, factor, depth + 1));
                }
                _ => self.terms.push((value, factor)),
            }
        } else {
            self.terms.push((value, factor));
        }
    }
}

pub(super) fn scaled_index(b: &mut Builder<'_>, index: Value, shift: u32) -> Value {
    b.value(NewInst::from(SCALED_INDEX).with(u64::from(shift)), Type::B32, &[index])
}

/// Rewrites an offset that is in bounds as a scaled index, and moves what it can of its constant term into `fields`.
///
/// The hardware scales and adds in 64 bits, whereas the offset's terms may wrap in 32.
fn as_index(b: &mut Builder<'_>, offset: Value, fields: &mut MemoryAccess) -> Value {
    const SMALL: u32 = 1 << 29;
    let mut sum = Sum::default();
    sum.add(b.shader, offset, 1, 0);
    let aligned = u32::from(fields.align_log2).max(b.shader.get::<Bounds>(offset).bits.trailing_zeros()).min(2);
    let largest = |&(value, factor): &(Value, u32)| u64::from(b.shader.get::<Bounds>(value).max) * u64::from(factor);
    let may_wrap = sum.terms.iter().map(largest).fold(0, u64::saturating_add) >= (2 * SMALL).into()
        || (sum.constant as i32).unsigned_abs() >= SMALL;
    let factors = sum.terms.iter().fold(0, |all, (_, factor)| all | factor);
    // Bits below all the terms' bits cause no carry.
    let movable = if may_wrap { sum.constant & !factors & factors.wrapping_sub(1) } else { sum.constant };
    if movable < SMALL && fields.offset < SMALL && movable.trailing_zeros() >= aligned {
        (fields.offset, sum.constant) = (fields.offset + movable, sum.constant - movable);
    }
    fields.align_log2 = aligned as u8;
    if sum.terms.is_empty() {
        return b.uint(sum.constant);
    }
    let shift = (factors | sum.constant).trailing_zeros().min(4);
    let constant = b.uint((sum.constant as i32 >> shift) as u32);
    let index = sum.terms.iter().fold(constant, |total, &(value, factor)| {
        let term = b.with_uint(Op::IMul, value, (factor as i32 >> shift) as u32);
        b.binary(Op::IAdd, total, term)
    });
    let index = if may_wrap { b.with_uint(Op::And, index, u32::MAX >> shift) } else { index };
    let index = b.with_uint(if may_wrap { Op::UShr } else { Op::IShr }, index, aligned.saturating_sub(shift));
    scaled_index(b, index, shift.max(aligned))
}

/// Runs `body` where the condition holds. Elsewhere its results are zero.
pub(super) fn only_if(b: &mut Builder<'_>, condition: Value, body: impl FnOnce(&mut Builder<'_>) -> Values) -> Values {
    if b.as_constant(condition) == Some(1) {
        return body(b);
    }
    b.begin_if(condition, Modifiers::NONE);
    let results = body(b);
    b.end_if();
    let merge = |&result: &Value| {
        let zero = b.constant(b.ty(result), 0);
        b.merge(result, zero)
    };
    results.iter().map(merge).collect()
}

impl Access<'_> {
    pub fn emit(self, b: &mut Builder<'_>, base: Value, offset: Value) -> Values {
        if self.op == Op::Atomic && self.fields.atomic >= AtomicOp::FAdd {
            return smallvec::smallvec![self.float_atomic(b, base, offset)];
        }
        let mut operands = Values::from_slice(&[base, offset]);
        operands.extend_from_slice(self.data);
        let results = b.values(NewInst::from(self.op).with(self.fields), self.ty, self.results, &operands);
        for &result in results.iter().filter(|_| self.fields.element != Element::Word) {
            b.assume_at_most(result, (1 << (8 * self.fields.element.bytes())) - 1);
        }
        results
    }

    fn float_atomic(self, b: &mut Builder<'_>, base: Value, offset: Value) -> Value {
        let op = [Op::FAdd, Op::FMin, Op::FMax][self.fields.atomic as usize - AtomicOp::FAdd as usize];
        let fields = MemoryAccess { atomic: AtomicOp::default(), coherent: true, ..self.fields };
        let first = Access { op: Op::Load, fields, data: &[], results: 1, ..self }.emit(b, base, offset)[0];
        b.begin_loop(Modifiers::KEEP);
        let expected = b.loop_phi(first);
        let data = [b.binary(op, expected, self.data[0]), expected];
        let fields = MemoryAccess { atomic: AtomicOp::CompareExchange, ..self.fields };
        let found = Access { fields, data: &data, results: 1, ..self }.emit(b, base, offset)[0];
        let stored = b.compare(Op::IEq, found, expected);
        b.break_if(stored);
        b.repeat_with(expected, found);
        b.end_loop();
        b.reach(found)
    }

    /// Each four words are in bounds or not as a whole.
    pub fn emit_checked(self, b: &mut Builder<'_>, buffer: Descriptor, offset: Value) -> Values {
        let (base, size) = (buffer.address(b, descriptor::BUFFER_ADDRESS), buffer.word(b, descriptor::BUFFER_SIZE));
        let offset = b.with_uint(Op::IAdd, offset, self.fields.offset);
        let shift = self.fields.alignment().ilog2().max(b.shader.get::<Bounds>(offset).bits.trailing_zeros()).min(2);
        let count = if self.op == Op::Store { self.data.len() } else { self.results.max(1) };
        let mut results = Values::new();
        for first in (0..count).step_by(4) {
            let end = count.min(first + 4);
            let room = b.with_uint(Op::USubSat, size, end as u32 * self.fields.element.bytes() - 1);
            let fields = MemoryAccess { offset: first as u32 * 4, align_log2: shift as u8, ..self.fields };
            let data = if self.op == Op::Store { &self.data[first..end] } else { self.data };
            let piece = Access { fields, data, results: self.results.min(end - first), ..self };
            let inside = b.compare(Op::ULt, offset, room);
            results.extend(only_if(b, inside, |b| {
                let index = b.with_uint(Op::UShr, offset, shift);
                let offset = if b.as_constant(offset).is_some() { offset } else { scaled_index(b, index, shift) };
                piece.emit(b, base, offset)
            }));
        }
        results
    }
}

impl Lowerer<'_> {
    /// Whether the thread may write device memory, which a helper of a fragment shader may not.
    pub(super) fn may_write(&mut self, b: &mut Builder<'_>) -> Value {
        if b.shader.info.stage != Stage::Fragment {
            return b.boolean(true);
        }
        self.has_effects = true;
        let is_helper = b.value(Op::IsHelper, Type::BOOL, &[]);
        b.unary(Op::Not, is_helper)
    }

    pub(super) fn memory(
        &mut self,
        b: &mut Builder<'_>,
        inst: &Abstract<'_>,
        ty: Type,
        results: &mut Values,
    ) -> Result<()> {
        let (op, fields) = (inst.inst.opcode.op, MemoryAccess::unpack(inst.inst.immediate));
        let (mut base, mut offset, data) = (inst.operands[0], inst.operands[1], &inst.operands[2..]);
        if op == Op::Atomic && (b.ty(data[0]) != Type::B32 || fields.element != Element::Word) {
            return Err(lacks("atomics of other than 32 bits"));
        }
        let mut access = Access { op, fields, data, ty, results: inst.results.len() };
        let buffer = (fields.space == Space::Buffer).then(|| self.open(b, base)).transpose()?;
        let checked = buffer.filter(|_| self.setup.state.robust_buffer_access);
        if fields.space == Space::Constant {
            // An index past the table must not reach unmapped memory.
            let size = b.shader.info.constant_data.len() as u32 * 4;
            let last = size.saturating_sub(fields.offset + access.results as u32 * fields.element.bytes());
            offset = b.with_uint(Op::UMin, offset, last & !((1 << fields.align_log2.min(16)) - 1));
        }
        if checked.is_none() && matches!(fields.space, Space::Buffer | Space::PushConstant | Space::Constant) {
            offset = as_index(b, offset, &mut access.fields);
            base = match buffer {
                Some(buffer) => buffer.address(b, descriptor::BUFFER_ADDRESS),
                None => {
                    (access.op, access.fields.space) = (Op::LoadInvariant, Space::Global);
                    self.input(
                        b,
                        if fields.space == Space::Constant { Input::ConstantData } else { Input::PushConstants },
                    )
                }
            };
        }
        let writes = matches!(op, Op::Store | Op::Atomic) && matches!(fields.space, Space::Buffer | Space::Global);
        let allowed = if writes { self.may_write(b) } else { b.boolean(true) };
        *results = only_if(b, allowed, |b| match checked {
            Some(buffer) => access.emit_checked(b, buffer, offset),
            None => access.emit(b, base, offset),
        });
        Ok(())
    }
}
