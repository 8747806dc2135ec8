//! Value numbering: each constant exists once, and no instruction repeats one that dominates it.

use super::{Builder, bounds};
use kiln_engine::ir::{
    Bounds, Constant, DefiningBlock, Definition, Modifiers, Op, Opcode, Operands, Traits, Type, Uses,
};
use kiln_engine::store::{NewInst, NewValue};
use kiln_engine::{Block, Inst, Value};

/// All zero where it is empty, so that clearing the table is a plain fill.
#[derive(Clone, Copy, Default)]
struct Slot {
    hash: u32,
    /// The number of a constant, or of an instruction's first result.
    value: u32,
}

/// An open-addressed table whose keys stay in the store. It has more than twice as many slots as there are values in it.
#[derive(Default)]
pub(super) struct Numbering {
    slots: Vec<Slot>,
    /// The undefined value of each size.
    undefs: [Value; 17],
    /// The commonest 32-bit constants, by their bits, so that they need no hash.
    small: [Value; 32],
}

impl Numbering {
    pub(super) fn reset(&mut self, expected_size: usize) {
        self.slots.clear();
        self.slots.resize((expected_size * 4).next_power_of_two().clamp(512, 1 << 16), Slot::default());
        self.undefs.fill(Value::NONE);
        self.small.fill(Value::NONE);
    }

    /// The first place that is empty or has this hash, from `place` on.
    #[inline(always)]
    fn probe(&self, hash: u32, mut place: usize) -> (usize, Slot) {
        loop {
            place &= self.slots.len() - 1;
            let slot = self.slots[place];
            if slot.hash == 0 || slot.hash == hash {
                return (place, slot);
            }
            place += 1;
        }
    }

    /// The place of the entry that `matches`, or else the empty place where it belongs.
    #[inline(always)]
    fn find(&self, hash: u32, matches: impl Fn(Value) -> bool) -> (usize, Option<Value>) {
        let mut from = hash as usize;
        loop {
            match self.probe(hash, from) {
                (place, Slot { hash: 0, .. }) => return (place, None),
                (place, Slot { value, .. }) if matches(Value(value)) => return (place, Some(Value(value))),
                (place, _) => from = place + 1,
            }
        }
    }

    #[inline(always)]
    fn store(&mut self, place: usize, hash: u32, value: Value) {
        self.slots[place] = Slot { hash, value: value.0 };
        if value.index() * 2 >= self.slots.len() {
            self.grow(value.index());
        }
    }

    #[cold]
    fn grow(&mut self, values: usize) {
        let old: Vec<_> = self.slots.drain(..).filter(|slot| slot.hash != 0).collect();
        self.slots.resize((values * 6).next_power_of_two(), Slot::default());
        for slot in old {
            let (place, _) = self.find(slot.hash, |_| false);
            self.slots[place] = slot;
        }
    }
}

#[inline(always)]
fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x243f_6a88_85a3_08d3) * u128::from(b ^ 0x9e37_79b9_7f4a_7c15);
    product as u64 ^ (product >> 64) as u64
}

/// Never zero.
#[inline(always)]
fn hash_of(a: u64, b: u64) -> u32 {
    mix(a, b) as u32 | 1 << 31
}

impl Builder<'_> {
    #[inline]
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        match self.scratch.numbering.small.get(bits as usize) {
            Some(&known) if known.is_some() && ty == Type::B32 => known,
            _ => self.number_constant(ty, bits),
        }
    }

    fn number_constant(&mut self, ty: Type, bits: u64) -> Value {
        let bits = bits & ty.mask();
        let (hash, shader) = (hash_of(bits, ty.halves.into()), &*self.shader);
        let (place, found) = self.scratch.numbering.find(hash, |value| {
            shader.producer(value) == Op::Const && shader.get::<Constant>(value).0 == bits && shader.ty(value) == ty
        });
        if let Some(found) = found {
            return found;
        }
        let bounds = Bounds { max: bits as u32, bits: bits as u32 };
        let new = NewValue { ty, bounds, uses: Uses::default(), block: DefiningBlock(Block(0)) };
        let value = self.shader.add_described(Definition { inst: Inst::NONE, op: Op::Const }, new);
        self.shader.set(value, Constant(bits));
        if let Some(small) = self.scratch.numbering.small.get_mut(bits as usize).filter(|_| ty == Type::B32) {
            *small = value;
        }
        self.scratch.numbering.store(place, hash, value);
        value
    }

    #[inline]
    pub fn undef(&mut self, ty: Type) -> Value {
        let known = self.scratch.numbering.undefs[usize::from(ty.halves)];
        if known.is_some() { known } else { self.first_undef(ty) }
    }

    fn first_undef(&mut self, ty: Type) -> Value {
        let new = NewValue { block: DefiningBlock(Block(0)), ..self.new_values(ty) };
        let value = self.shader.add_described(Definition::default(), new);
        self.scratch.numbering.undefs[usize::from(ty.halves)] = value;
        value
    }

    /// Appends arithmetic as it is, or finds the same.
    #[inline(always)]
    pub(super) fn number(&mut self, op: Op, ty: Type, operands: [Value; 3], mut flags: Modifiers) -> Value {
        let mut result = self.new_values(ty);
        if !op.is(Traits::FLOAT) & (ty.halves == Type::B32.halves) {
            let (bounds, no_wrap) = bounds::of_arithmetic(self.shader, op, operands[0], operands[1], operands[2]);
            if bounds.max == 0 {
                return self.uint(0);
            }
            (result.bounds, flags) = (bounds, flags | Modifiers::NO_WRAP.when(no_wrap));
        }
        let [a, b, c] = operands.map(|value| u64::from(value.0));
        let hash = hash_of(a | b << 32, c | (op as u64) << 32);
        let (mut place, alike) = self.scratch.numbering.probe(hash, hash as usize);
        if alike.hash != 0 {
            match self.share_arithmetic(hash, (op, ty), operands[0], operands[1], operands[2], flags) {
                Ok(shared) => return shared,
                Err(free) => place = free,
            }
        }
        let new = NewInst { modifiers: flags, line: self.line, ..op.into() };
        let (inst, value) = self.shader.add_arithmetic(new, operands, result);
        self.shader.order.push(inst);
        self.scratch.numbering.store(place, hash, value);
        value
    }

    /// The result of an equal instruction, or else the place in the table for a new one.
    #[inline(never)]
    fn share_arithmetic(
        &mut self,
        hash: u32,
        (op, ty): (Op, Type),
        a: Value,
        b: Value,
        c: Value,
        flags: Modifiers,
    ) -> Result<Value, usize> {
        let shader = &*self.shader;
        let (place, found) = self.scratch.numbering.find(hash, |value| {
            shader.producer(value) == op
                && shader.ty(value) == ty
                && shader.get::<Operands>(shader.definition(value)).0.padded() == [a, b, c]
        });
        let found = found.filter(|&found| self.is_in_scope(found)).ok_or(place)?;
        // The shared instruction is as exact as either, and promises only what both do.
        let shared = self.shader.get_mut::<Modifiers>(self.shader.definition(found));
        *shared = Modifiers(shared.0 & flags.0 | (shared.0 | flags.0) & Modifiers::EXACT.0);
        Ok(found)
    }

    /// Appends an instruction that is not arithmetic, or finds an equal one. Gives the first result, which the others follow.
    #[inline(never)]
    pub(super) fn emit(&mut self, new: &NewInst, operands: &[Value], ty: Type, count: usize) -> Value {
        let Opcode { op, machine } = new.opcode;
        let (mut entry, mut result) = (None, self.new_values(ty));
        let oldest = if op == Op::Load { self.fresh_from(*new) } else { op.is(Traits::NUMBERED).then_some(Inst(0)) };
        if let Some(oldest) = oldest.filter(|_| count > 0) {
            let mut digest = op as u64 | u64::from(machine) << 8 | (count as u64) << 24;
            for operand in operands {
                digest = (digest ^ u64::from(operand.0)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
            }
            let hash = hash_of(new.immediate, digest);
            let (mut place, alike) = self.scratch.numbering.probe(hash, hash as usize);
            if alike.hash != 0 {
                match self.share(hash, new, operands, (ty, count)) {
                    (_, Some(found)) if self.is_in_scope(found) && self.shader.definition(found) >= oldest => {
                        return found;
                    }
                    (free, _) => place = free,
                }
            }
            entry = Some((place, hash));
        }
        if (count == 1) & (ty == Type::B32) & bounds::may_bound(new.opcode) {
            result.bounds = bounds::of_inst(self.shader, new, operands);
        }
        let (inst, first) = self.shader.add_defining(NewInst { line: self.line, ..*new }, operands, result, count);
        self.shader.order.push(inst);
        if let Some((place, hash)) = entry {
            self.scratch.numbering.store(place, hash, first);
        }
        if !op.is(Traits::REMOVABLE) {
            self.note_effect(inst, new, operands);
        }
        first
    }

    /// The place in the table for such an instruction, and the first result of an equal one.
    #[inline(never)]
    fn share(
        &self,
        hash: u32,
        new: &NewInst,
        operands: &[Value],
        (ty, count): (Type, usize),
    ) -> (usize, Option<Value>) {
        let shader = &*self.shader;
        self.scratch.numbering.find(hash, |value| {
            let inst = shader.definition(value);
            shader.producer(value) == new.opcode.op
                && NewInst { line: new.line, ..shader.describe(inst) } == *new
                && shader.operands(inst).iter().eq(operands)
                && shader.results(inst).len() == count
                && shader.ty(value) == ty
        })
    }
}
