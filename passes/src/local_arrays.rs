//! Which array, and which of its slots, an access to `Space::Local` can name.

use kiln_engine::ir::*;
use kiln_engine::{Inst, Shader, Value};

/// The array that an instruction accesses, with the access.
#[inline(always)]
pub(crate) fn local_access(shader: &Shader, inst: Inst) -> Option<(usize, MemoryAccess)> {
    let opcode = shader.get::<Opcode>(inst);
    let is_access = matches!(opcode.op, Op::Load | Op::LoadInvariant | Op::Store) && !opcode.is_machine();
    let access =
        is_access.then(|| shader.immediate::<MemoryAccess>(inst)).filter(|access| access.space == Space::Local)?;
    Some((shader.constant(shader.operand(inst, 0))? as usize, access))
}

pub(crate) fn slot_types(info: &Info, array: usize) -> &[Type] {
    let slots = &info.local_arrays[array].slots;
    info.local_slots.get(slots.start as usize..slots.end as usize).unwrap_or_default()
}

/// A slot's number, as `index * stride + start`.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub index: Value,
    stride: i64,
    start: i64,
}

impl Place {
    /// Takes the constant terms and factors off an offset.
    pub fn of(shader: &Shader, offset: Value, constant: u32) -> Place {
        let mut place = Place { index: offset, stride: 1, start: i64::from(constant as i32) };
        if let Some(bits) = shader.constant(offset) {
            return Place { stride: 0, start: constant.wrapping_add(bits as u32).into(), ..place };
        }
        while let op @ (Op::IAdd | Op::IMul | Op::Shl) = shader.producer(place.index)
            && let &[index, factor] = shader.operands(shader.definition(place.index))
            && let Some(number) = shader.constant(factor).map(|bits| i64::from(bits as i32))
            && place.stride < 1 << 16
            && number.abs() < 1 << 16
        {
            match op {
                Op::IAdd => place.start += number * place.stride,
                Op::IMul if number > 0 => place.stride *= number,
                Op::Shl if (0..16).contains(&number) => place.stride <<= number,
                _ => break,
            }
            place.index = index;
        }
        place
    }

    /// The slots of type `ty` that it can name, each with the index that does.
    pub fn slots(
        self,
        Bounds { max, bits }: Bounds,
        types: &[Type],
        ty: Type,
    ) -> impl Iterator<Item = (u32, u32)> + Clone {
        let Place { stride, start, .. } = self;
        let (first, step) = if stride == 0 { (start, i32::MAX.into()) } else { (start.rem_euclid(stride), stride) };
        let slots = (first as usize..types.len()).step_by(step as usize).filter(move |&slot| types[slot] == ty);
        let indexed = slots.map(move |slot| (slot as u32, ((slot as i64 - start) / step) as u32));
        // Indices rise from the negative ones, so a small bound ends the search of a large array early.
        let near = indexed.take_while(move |&(_, index)| index <= max || (index as i32) < 0);
        near.filter(move |&(_, index)| index <= max && index & !bits == 0)
    }
}
