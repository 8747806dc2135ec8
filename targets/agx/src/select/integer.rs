//! Integer arithmetic. An addition absorbs a product or a left shift by up to four, and can have 64 bits.

use super::Selector;
use super::source::{HIGH, LOW, Source, Sources};
use crate::code::{WORD, machine_op, native};
use crate::isa::{self, Control, Field, Operand, special};
use kiln_engine::ir::*;
use kiln_engine::{Inst, Value};

const MOST_SHIFT: u32 = 4;

impl Selector<'_> {
    /// The hardware takes seven bits of a count, and the IR only five.
    fn count(&mut self, value: Value) -> Source {
        if let Some(bits) = self.mid.constant(value) {
            return self.immediate(bits as u32 & 31);
        }
        let source = self.get(value);
        if self.mid.get::<Bounds>(value).bits & 0x60 == 0 {
            return source;
        }
        let mask = self.immediate(31);
        self.alu(isa::Op::And, WORD, &[source, mask])
    }

    /// An addend and the shift that the addition applies to it.
    fn shifted(&mut self, value: Value) -> (Source, Control) {
        let (value, shift) =
            self.by_constant(value, Op::Shl).filter(|&(_, shift)| shift <= MOST_SHIFT).unwrap_or((value, 0));
        (self.unsigned(value), Field::Shift.is(shift))
    }

    fn integer_factors(&mut self, value: Value) -> Option<[Source; 2]> {
        match self.view(value) {
            _ if self.mid.use_count(value) > 1 && self.mid.get::<Uses>(value).user != Op::IAdd => None,
            (Op::IMul, [a, b, _]) => Some([self.unsigned(a), self.unsigned(b)]),
            _ => {
                let (a, shift) = self.by_constant(value, Op::Shl).filter(|&(_, shift)| shift > MOST_SHIFT)?;
                Some([self.unsigned(a), self.constant(1 << (shift & 31), 2)])
            }
        }
    }

    fn special_register(&self, value: Value) -> Option<u32> {
        let Definition { inst, op: Op::NativeVarying } = self.mid.get(value) else { return None };
        (machine_op(self.mid.get(inst)) == Some(isa::Op::ReadSpecial)).then(|| self.mid.immediate::<u64>(inst) as u32)
    }

    /// The position in the grid, if the two are the workgroup's first position and the thread's place in it.
    fn grid_position(&mut self, first: Value, local: Value) -> Option<Source> {
        let axis = self.special_register(local)?.checked_sub(special::THREAD_IN_GROUP).filter(|&axis| axis < 3)?;
        let by_shift = self.by_constant(first, Op::Shl).map(|(group, shift)| (group, 1 << (shift & 31)));
        let (group, size) = by_shift.or_else(|| self.by_constant(first, Op::IMul))?;
        let matches = self.special_register(group)? == special::GROUP + axis
            && size == self.mid.info.workgroup_size[axis as usize];
        let control = Field::Special.is(special::THREAD_IN_GRID + axis);
        matches.then(|| self.compute(Op::NativeVarying, isa::Op::ReadSpecial, WORD, &[], control))
    }

    fn add(&mut self, a: Value, b: Value) -> Source {
        if let Some(position) = self.grid_position(a, b).or_else(|| self.grid_position(b, a)) {
            return position;
        }
        for (product, addend) in [(a, b), (b, a)] {
            if let Some([x, y]) = self.integer_factors(product) {
                let (addend, shift) = self.shifted(addend);
                return self.compute(Op::Native, isa::Op::Imadd, WORD, &[x, y, addend], shift);
            }
        }
        if let Some(negated @ ..256) = self.mid.constant(b).map(|bits| (bits as u32).wrapping_neg())
            && self.view(a).0 != Op::Shl
        {
            let sources = [self.unsigned(a), self.immediate(negated)];
            return self.alu(isa::Op::Isub, WORD, &sources);
        }
        let [a, b] =
            if self.by_constant(a, Op::Shl).is_some_and(|(_, shift)| shift <= MOST_SHIFT) { [b, a] } else { [a, b] };
        let (a, (b, shift)) = (self.unsigned(a), self.shifted(b));
        self.compute(Op::Native, isa::Op::Iadd, WORD, &[a, b], shift)
    }

    fn subtract(&mut self, a: Value, b: Value) -> Source {
        let (factors, (b, shift)) = (self.integer_factors(a), self.shifted(b));
        match factors {
            Some([x, y]) => self.compute(Op::Native, isa::Op::Imsub, WORD, &[x, y, b], shift),
            None => {
                let a = self.unsigned(a);
                self.compute(Op::Native, isa::Op::Isub, WORD, &[a, b], shift)
            }
        }
    }

    /// Shifts `field`, keeps `width` bits of it and fills the rest from `rest`.
    fn bit_field(&mut self, op: isa::Op, rest: Source, field: Value, shift: Source, width: u32) -> Source {
        let field = self.unsigned(field);
        self.compute(Op::Native, op, WORD, &[rest, field, shift], Field::Number.is(width))
    }

    /// A value and how many of its low bits a mask keeps; zero for all.
    fn masked(&self, value: Value) -> (Value, u32) {
        let masked =
            self.by_constant(value, Op::And).filter(|&(_, mask)| mask & mask.wrapping_add(1) == 0 && mask != 0);
        masked.map_or((value, 0), |(inner, mask)| (inner, mask.count_ones() & 31))
    }

    fn bitwise(&mut self, op: Op, ty: Type, a: Value, b: Value) -> Source {
        use isa::Op::*;
        let may_be_set =
            |value: Value| self.mid.constant(value).map_or(self.mid.get::<Bounds>(value).bits, |bits| bits as u32);
        let absorbs = |value: Value| self.view(value).0 == Op::Shl && self.mid.use_count(value) == 1;
        if op == Op::Or && ty == WORD && may_be_set(a) & may_be_set(b) == 0 && (absorbs(a) || absorbs(b)) {
            return self.add(a, b);
        }
        let [(a, not_a), (b, not_b)] = [a, b].map(|value| match self.view(value) {
            (Op::Not, [inner, ..]) => (self.unsigned(inner), true),
            _ if self.mid.constant(value).is_some_and(|bits| !(bits as u32) < 256) => {
                (self.immediate(!(self.mid.constant(value).unwrap_or(0) as u32)), true)
            }
            _ => (self.unsigned(value), false),
        });
        let ops = match op {
            Op::And => [And, AndNotFirst, AndNot, Nor],
            Op::Or => [Or, OrNotFirst, OrNot, Nand],
            _ => [Xor, Xnor, Xnor, Xor],
        };
        self.alu(ops[usize::from(not_a) + 2 * usize::from(not_b)], ty, &[a, b])
    }

    fn extract(&mut self, signed: bool, [value, offset, width]: [Value; 3]) -> Source {
        use isa::Op::*;
        let (shift, zero) = (self.count(offset), self.immediate(0));
        let known = |value: Value| self.mid.constant(value).map(|bits| bits as u32 & 31);
        match (known(offset), known(width)) {
            (_, Some(0)) => self.load_constant(0, WORD),
            (_, Some(width)) if !signed => self.bit_field(Bfeil, zero, value, shift, width),
            (Some(offset @ (0 | 16)), Some(16)) => {
                let whole = self.get(value);
                let half = self.half_of(whole, if offset == 0 { LOW } else { HIGH });
                self.alu(Iadd, WORD, &[half.toggled(Operand::SIGNED), zero])
            }
            (Some(offset), Some(width)) if offset + width <= 32 => {
                let (left, right) = (self.immediate(32 - offset - width), self.immediate(32 - width));
                let top = self.bit_field(Bfi, zero, value, left, 0);
                self.alu(Asr, WORD, &[top, right, zero])
            }
            _ => {
                // Shifts by 32 give zero, and so does a width of zero.
                let (value, width, all) = (self.register(value).into(), self.count(width), self.immediate(32));
                let low = if signed {
                    self.alu(Asr, WORD, &[value, shift, zero])
                } else {
                    self.alu(Shr, WORD, &[value, shift])
                };
                let unused = self.alu(Isub, WORD, &[all, width]);
                let top = self.alu(Shl, WORD, &[low, unused]);
                if signed { self.alu(Asr, WORD, &[top, unused, zero]) } else { self.alu(Shr, WORD, &[top, unused]) }
            }
        }
    }

    fn join_halves(&mut self, low: Value, high: Value) -> Source {
        if self.mid.constant(high) == Some(0) {
            let low = self.get(low);
            return self.alu(isa::Op::Mov, WORD, &[low]);
        }
        let (halves, word) = ([self.register(low), self.register(high)], self.out.add_value(WORD));
        self.push(
            Op::Regroup.into(),
            &halves,
            &[word],
            Constraints { joined_operands: 2, tied: 1, ..Constraints::default() },
        );
        word.into()
    }

    pub(super) fn integer_arithmetic(&mut self, inst: Inst) -> Option<Source> {
        use isa::Op::*;
        let (op, ty) = (self.mid.op(inst), self.register_type(self.mid.result(inst)));
        let operands @ [a, b, _] = self.mid.get::<Operands>(inst).0.padded();
        Some(match op {
            Op::IAdd => self.add(a, b),
            Op::ISub => self.subtract(a, b),
            Op::IMul => {
                let sources = [self.unsigned(a), self.unsigned(b)];
                self.alu(Imul, ty, &sources)
            }
            Op::UMulHigh | Op::IMulHigh => {
                let sources =
                    [a, b].map(|factor| self.get(factor).toggled(if op == Op::IMulHigh { Operand::SIGNED } else { 0 }));
                self.wide_result(Imul, Sources::of(&sources), Control::NONE)[1].into()
            }
            Op::UAddSat | Op::USubSat | Op::IAddSat => {
                let sources =
                    [a, b].map(|term| self.get(term).toggled(if op == Op::IAddSat { Operand::SIGNED } else { 0 }));
                self.compute(
                    Op::Native,
                    if op == Op::USubSat { Isub } else { Iadd },
                    ty,
                    &sources,
                    Field::Saturate.is(1),
                )
            }
            Op::IMin | Op::IMax | Op::UMin | Op::UMax => {
                let less = self.comparison(if op <= Op::IMax { Op::ILt } else { Op::ULt }, [a, b])?;
                let (a, b) = (self.get(a), self.get(b));
                self.pick(ty, if matches!(op, Op::IMin | Op::UMin) { less } else { less.negated() }, a, b)
            }
            Op::Select => self.select(ty, operands),
            Op::And => match (self.masked(self.mid.result(inst)), self.view(a)) {
                ((_, width @ 1..), (Op::UShr, [value, count, _])) if self.mid.use_count(a) == 1 => {
                    let (zero, shift) = (self.immediate(0), self.count(count));
                    self.bit_field(Bfeil, zero, value, shift, width)
                }
                _ => self.bitwise(op, ty, a, b),
            },
            Op::Or | Op::Xor => self.bitwise(op, ty, a, b),
            Op::Shl => {
                let ((value, width), zero, shift) = (self.masked(a), self.immediate(0), self.count(b));
                match self.out.constant(shift.value) {
                    Some(shift @ 1..=4) if width == 0 => {
                        let value = self.unsigned(value);
                        self.compute(Op::Native, Iadd, ty, &[zero, value], Field::Shift.is(shift as u32))
                    }
                    _ => self.bit_field(Bfi, zero, value, shift, width),
                }
            }
            Op::UShr => {
                let sources = [self.unsigned(a), self.count(b)];
                self.alu(Shr, ty, &sources)
            }
            Op::IShr => {
                let sources = [self.get(a), self.count(b), self.immediate(0)];
                self.alu(Asr, ty, &sources)
            }
            Op::UBitExtract | Op::IBitExtract => self.extract(op == Op::IBitExtract, operands),
            Op::Low | Op::High if ty == WORD => self.words(a)[usize::from(op == Op::High)],
            Op::Low | Op::High => {
                let whole = self.get(a);
                self.half_of(whole, if op == Op::Low { LOW } else { HIGH })
            }
            Op::Pack => self.join_halves(a, b),
            _ => {
                let ops = [(Op::Not, Not), (Op::BitReverse, Bitrev), (Op::BitCount, Popcount), (Op::UFindMsb, FindMsb)];
                let (&(_, machine), source) = (ops.iter().find(|(own, _)| *own == op)?, self.get(a));
                self.alu(machine, ty, &[source])
            }
        })
    }

    fn wide_result(&mut self, op: isa::Op, sources: Sources, control: Control) -> [Value; 2] {
        let words = [(); 2].map(|()| self.out.add_value(WORD));
        self.emit(native(Op::Native, op, control), &sources, &words);
        words
    }

    pub(super) fn add_to_pair(&mut self, pair: [Value; 2], offset: Source) -> [Value; 2] {
        self.wide_result(isa::Op::Iadd, Sources::default().and_group(&pair).and(offset), Control::NONE)
    }

    /// A 64-bit value as a word that is extended, with its sign or not, and then shifted left.
    pub(super) fn extended(&self, value: Value) -> Option<(Value, bool, u32)> {
        let (Op::Pack, [low, high, _]) = self.view(value) else { return None };
        if self.mid.constant(high) == Some(0) {
            return Some((low, false, 0));
        }
        let signed = self.by_constant(high, Op::IShr);
        let (word, right) = signed.or_else(|| self.by_constant(high, Op::UShr))?;
        if word == low && signed.is_some() && right == 31 {
            return Some((low, true, 0));
        }
        (self.by_constant(low, Op::Shl)? == (word, 32 - right) && 32 - right <= MOST_SHIFT).then_some((
            word,
            signed.is_some(),
            32 - right,
        ))
    }

    /// Appends a 64-bit addend, and gives the shift that it needs, which is zero unless it `may_shift`.
    fn wide_addend(&mut self, sources: Sources, value: Value, may_shift: bool) -> (Sources, u32) {
        if let Some(bits) = self.mid.constant(value).filter(|&bits| bits as i32 as u64 == bits || bits >> 32 == 0) {
            return (
                sources.and(self.constant(bits as u32, 2).toggled(if bits >> 32 == 0 { 0 } else { Operand::SIGNED })),
                0,
            );
        }
        match self.extended(value).filter(|&(.., shift)| may_shift || shift == 0) {
            Some((word, signed, shift)) => {
                (sources.and(self.get(word).toggled(if signed { Operand::SIGNED } else { 0 })), shift)
            }
            None => (sources.and_group(&self.pair(value)), 0),
        }
    }

    pub(super) fn wide(&mut self, inst: Inst) -> Option<()> {
        let (op, [a, b, _]) = (self.mid.op(inst), self.mid.get::<Operands>(inst).0.padded());
        let words = match op {
            Op::Pack => [self.get(a), self.get(b)],
            Op::IAdd | Op::ISub => {
                let [a, b] = if op == Op::IAdd && self.extended(a).is_some() { [b, a] } else { [a, b] };
                let (first, _) = self.wide_addend(Sources::default(), a, false);
                let (sources, shift) = self.wide_addend(first, b, true);
                self.wide_result(
                    if op == Op::IAdd { isa::Op::Iadd } else { isa::Op::Isub },
                    sources,
                    Field::Shift.is(shift),
                )
                .map(Source::from)
            }
            _ => return None,
        };
        self.known[self.mid.result(inst).index()].words = words;
        Some(())
    }
}
