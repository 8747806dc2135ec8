//! Value numbering: each constant exists once, and no instruction repeats one that dominates it.

use super::{Builder, bounds};
use kiln_engine::ir::{Bounds, Constant, Modifiers, Op, Opcode, Operands, Traits, Type, Uses};
use kiln_engine::store::NewInst;
use kiln_engine::{Block, Inst, Value};

#[derive(Clone, Copy, Default)]
struct Slot {
    hash: u32,
    /// A constant, or an instruction's first result.
    value: Value,
}

/// An open-addressed table whose keys stay in the store.
#[derive(Default)]
pub(super) struct Numbering {
    slots: Vec<Slot>,
    filled: usize,
    /// The undefined value of each size.
    undefs: [Value; 17],
    /// The commonest 32-bit constants, by their bits, so that they need no hash.
    small: [Value; 32],
}

impl Numbering {
    pub(super) fn reset(&mut self, expected_size: usize) {
        self.slots.clear();
        self.slots.resize((expected_size * 2).next_power_of_two().clamp(256, 1 << 16), Slot::default());
        self.filled = 0;
        self.undefs.fill(Value::NONE);
        self.small.fill(Value::NONE);
    }

    /// The place of the entry that `matches`, or else the empty place where it belongs.
    #[inline(always)]
    fn find(&self, hash: u32, matches: impl Fn(Value) -> bool) -> (usize, Value) {
        let mut place = hash as usize;
        loop {
            place &= self.slots.len() - 1;
            let slot = self.slots[place];
            if slot.value.is_none() || slot.hash == hash && matches(slot.value) {
                return (place, slot.value);
            }
            place += 1;
        }
    }

    #[inline]
    fn store(&mut self, place: usize, hash: u32, value: Value) {
        self.slots[place] = Slot { hash, value };
        self.filled += 1;
        if self.filled * 2 > self.slots.len() {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        let old = self.slots.clone();
        self.slots.clear();
        self.slots.resize(old.len() * 4, Slot::default());
        for slot in old.into_iter().filter(|slot| slot.value.is_some()) {
            let (place, _) = self.find(slot.hash, |_| false);
            self.slots[place] = slot;
        }
    }
}

#[inline]
fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x243f_6a88_85a3_08d3) * u128::from(b ^ 0x9e37_79b9_7f4a_7c15);
    product as u64 ^ (product >> 64) as u64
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
        let hash = mix(bits, ty.halves.into()) as u32;
        let shader = &*self.shader;
        let (place, found) = self.scratch.numbering.find(hash, |value| {
            shader.producer(value) == Op::Const && shader.get::<Constant>(value).0 == bits && shader.ty(value) == ty
        });
        if found.is_some() {
            return found;
        }
        let value = self.shader.add_constant(ty, bits);
        self.shader.set(value, Bounds { max: bits as u32, bits: bits as u32 });
        self.shader.set(value, Uses::default());
        self.scratch.block_of.push(Block(0));
        if let Some(small) = self.scratch.numbering.small.get_mut(bits as usize).filter(|_| ty == Type::B32) {
            *small = value;
        }
        self.scratch.numbering.store(place, hash, value);
        value
    }

    pub fn undef(&mut self, ty: Type) -> Value {
        let size = usize::from(ty.halves);
        if self.scratch.numbering.undefs[size].is_none() {
            self.scratch.numbering.undefs[size] = self.new_value(ty, Block(0));
        }
        self.scratch.numbering.undefs[size]
    }

    #[inline(always)]
    pub(super) fn number_arithmetic(&mut self, op: Op, ty: Type, operands: [Value; 3], flags: Modifiers) -> Value {
        let (bounds, no_wrap) = match ty {
            Type::B32 if !op.is(Traits::FLOAT) => bounds::of_arithmetic(self.shader, op, operands),
            _ => (Bounds::default(), false),
        };
        if bounds.max == 0 {
            return self.uint(0);
        }
        let flags = flags | Modifiers::NO_WRAP.when(no_wrap);
        let [a, b, c] = operands.map(|value| u64::from(value.0));
        let hash = mix(a | b << 32, c | (op as u64) << 32 | u64::from(ty.halves) << 40) as u32;
        let shader = &*self.shader;
        let (place, found) = self.scratch.numbering.find(hash, |value| {
            shader.producer(value) == op
                && shader.ty(value) == ty
                && shader.get::<Operands>(shader.definition(value)).0.padded() == operands
        });
        if found.is_some() && self.is_in_scope(found) {
            // The shared instruction is as exact as either, and promises only what both do.
            let shared = self.shader.get_mut::<Modifiers>(self.shader.definition(found));
            *shared = Modifiers(shared.0 & flags.0 | (shared.0 | flags.0) & Modifiers::EXACT.0);
            return found;
        }
        let new = NewInst { modifiers: flags, line: self.line, ..op.into() };
        let (inst, value) =
            self.shader.add_arithmetic(new, operands, ty, bounds, Uses { count: self.assumed_uses, user: Op::Undef });
        self.shader.order.push(inst);
        self.scratch.block_of.push(self.block);
        self.scratch.numbering.store(place, hash, value);
        value
    }

    #[inline(never)]
    fn append_with_new_results(&mut self, new: NewInst, operands: &[Value], ty: Type, count: usize) -> Inst {
        let mut results = std::mem::take(&mut self.scratch.results);
        results.clear();
        results.extend((0..count).map(|_| self.new_value(ty, self.block)));
        let inst = self.append(new, operands, &results);
        self.scratch.results = results;
        inst
    }

    /// Appends an instruction that is not arithmetic, or finds an equal one.
    pub fn emit(&mut self, new: NewInst, operands: &[Value], ty: Type, count: usize) -> Inst {
        let Opcode { op, machine } = new.opcode;
        let mut entry = None;
        let oldest = if op == Op::Load { self.fresh_from(new) } else { op.is(Traits::NUMBERED).then_some(Inst(0)) };
        if let Some(oldest) = oldest {
            let seed = mix(new.immediate, op as u64 | u64::from(machine) << 8 | (count as u64) << 24);
            let hash = operands.iter().fold(seed, |hash, operand| mix(hash, operand.0.into())) as u32;
            let shader = &*self.shader;
            let (place, found) = self.scratch.numbering.find(hash, |value| {
                let inst = shader.definition(value);
                shader.producer(value) == op
                    && NewInst { line: new.line, ..shader.describe(inst) } == new
                    && shader.operands(inst) == operands
                    && shader.results(inst).len() == count
                    && shader.ty(value) == ty
            });
            if found.is_some() && self.is_in_scope(found) && self.shader.definition(found) >= oldest {
                return self.shader.definition(found);
            }
            entry = Some((place, hash));
        }
        let first = Value(self.shader.count::<Value>() as u32);
        let inst = if count == 1 {
            self.new_value(ty, self.block);
            if ty == Type::B32 {
                self.shader.set(first, bounds::of_inst(self.shader, new, operands));
            }
            self.append(new, operands, &[first])
        } else {
            self.append_with_new_results(new, operands, ty, count)
        };
        if let Some((place, hash)) = entry {
            self.scratch.numbering.store(place, hash, first);
        }
        if !op.is(Traits::REMOVABLE) {
            self.note_effect(inst, new);
        }
        inst
    }
}
