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
    /// The bits of `index` that count. The product loses the others, so they may hold anything.
    pub mask: u32,
    stride: i64,
    start: i64,
    access: MemoryAccess,
}

impl Place {
    /// Takes the constant terms and factors off an offset.
    pub fn of(shader: &Shader, offset: Value, access: MemoryAccess) -> Place {
        let mut place =
            Place { index: offset, mask: u32::MAX, stride: 1, start: (access.offset as i32).into(), access };
        if let Some(bits) = shader.constant(offset) {
            return Place { stride: 0, start: access.offset.wrapping_add(bits as u32).into(), ..place };
        }
        let mut exact = place;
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
            exact = place.despite_wrapping(shader.get(index)).unwrap_or(exact);
        }
        exact
    }

    /// A product that wraps still gives multiples of a power of two, but of an odd number only where the access says so.
    fn despite_wrapping(self, index: Bounds) -> Option<Place> {
        let constant = self.start - i64::from(self.access.offset as i32);
        if i64::from(index.max) * self.stride + constant.abs() < 1 << 31 {
            return Some(self);
        }
        let twos = self.stride.trailing_zeros();
        let divides = |number: i64| number % (self.stride >> twos) == 0;
        (divides(self.odd_step()) && divides(constant)).then_some(Place { mask: u32::MAX >> twos, ..self })
    }

    fn odd_step(self) -> i64 {
        self.access.odd_step.max(1).into()
    }

    /// The slots of type `ty` that it can name, each with the masked index that does. The bounds are that index's.
    pub fn slots(
        self,
        Bounds { max, bits }: Bounds,
        types: &[Type],
        ty: Type,
    ) -> impl Iterator<Item = (u32, u32)> + Clone {
        let Place { stride, start, mask, access, .. } = self;
        let (first, step) = if stride == 0 { (start, i32::MAX.into()) } else { (start.rem_euclid(stride), stride) };
        let is_in_step = move |slot: usize| (slot as i64 - i64::from(access.offset as i32)) % self.odd_step() == 0;
        let slots = (first as usize..types.len()).step_by(step as usize);
        let indexed = slots.map(move |slot| (slot, (slot as i64 - start) / step));
        // Indices rise from the negative ones, so a small bound ends the search of a large array early.
        let near = indexed.take_while(move |&(_, index)| index <= max.into());
        let fitting = near.filter(move |&(slot, _)| types[slot] == ty && is_in_step(slot));
        let masked = fitting.map(move |(slot, index)| (slot as u32, index as u32 & mask));
        masked.filter(move |&(_, index)| index <= max && index & !bits == 0)
    }
}
