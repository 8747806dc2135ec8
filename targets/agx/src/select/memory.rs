//! Device, threadgroup and stack memory.

use super::Selector;
use super::source::{LOW, Source, Sources};
use crate::code::{HALF, SCALED_INDEX, WORD, native};
use crate::isa::{self, Control, Field, Kind, Operand};
use kiln_engine::ir::*;
use kiln_engine::{Inst, Value};

/// The largest immediate index.
const MOST_INDEX: u32 = 0x7fff;

/// A 64-bit address.
#[derive(Clone, Copy)]
enum Base {
    Uniform(u16),
    Pair([Value; 2]),
}

/// A byte offset as a word that is extended and shifted left.
#[derive(Clone, Copy)]
struct Index {
    value: Value,
    signed: bool,
    shift: u32,
}

impl Selector<'_> {
    /// The address, and what is left of `offset` to add to it.
    fn base(&mut self, base: Value, offset: u32) -> (Base, u32) {
        let stored = |offset: u32| self.plan.pointer(base, offset).filter(|_| self.epoch != 0).map(Base::Uniform);
        match (stored(offset), stored(0)) {
            (Some(pointer), _) => (pointer, 0),
            (_, Some(pointer)) => (pointer, offset),
            _ if self.mid.producer(base) == Op::Argument => {
                (Base::Uniform(self.mid.immediate::<u64>(self.mid.definition(base)) as u16), offset)
            }
            _ => (Base::Pair(self.pair(base)), offset),
        }
    }

    fn advance(&mut self, base: Base, bytes: Source) -> Base {
        let pair = match base {
            Base::Pair(pair) => pair,
            Base::Uniform(first) => [first, first + 2].map(|uniform| {
                let word = self.fixed(Kind::Uniform, uniform, 2);
                self.in_register(word, WORD)
            }),
        };
        Base::Pair(self.add_to_pair(pair, bytes))
    }

    /// The offset as an index, if it is a multiple of the element's size.
    fn index(&self, offset: Value, element: u32) -> Option<Index> {
        if let Definition { inst, op: SCALED_INDEX } = self.mid.get(offset) {
            return Some(Index {
                value: self.mid.operand(inst, 0),
                signed: true,
                shift: self.mid.immediate::<u64>(inst) as u32,
            });
        }
        let fits =
            |&(value, shift): &(Value, u32)| shift <= 4 && self.mid.get::<Bounds>(value).max.leading_zeros() >= shift;
        let (value, shift) = self.by_constant(offset, Op::Shl).filter(fits).unwrap_or((offset, 0));
        (self.mid.get::<Bounds>(offset).bits.trailing_zeros() >= element).then_some(Index {
            value,
            signed: false,
            shift,
        })
    }

    /// Appends the base and the index, and gives the index's shift, which is at most `most_shift`.
    fn device_address(
        &mut self,
        inst: Inst,
        access: MemoryAccess,
        most_shift: u32,
        sources: Sources,
    ) -> (Sources, u32) {
        let (element, offset) = (access.element.bytes().ilog2(), self.mid.operand(inst, 1));
        let known = if self.mid.producer(offset) == Op::Undef { Some(0) } else { self.mid.constant(offset) };
        let (mut base, mut constant) =
            self.base(self.mid.operand(inst, 0), access.offset.wrapping_add(known.unwrap_or(0) as u32));
        let index = self.index(offset, element).filter(|_| known.is_none());
        if known.is_none() && index.is_none() {
            let bytes = self.get(offset);
            base = self.advance(base, bytes);
        }
        if constant.trailing_zeros() < element {
            let bytes = self.constant(std::mem::take(&mut constant), 2);
            base = self.advance(base, bytes);
        }
        let (index, shift) = match (index, constant >> element) {
            (None, elements @ ..=MOST_INDEX) => (self.immediate(elements), 0),
            (None, elements) => (self.load_constant(elements, WORD).toggled(Operand::UNSIGNED), 0),
            (Some(Index { value, signed, shift }), elements) => {
                let (mut index, mut shift) = (Source::from(self.register(value)), shift as i32 - element as i32);
                if shift < 0 {
                    let (count, zero) = (self.immediate(std::mem::take(&mut shift).unsigned_abs()), self.immediate(0));
                    index = if signed {
                        self.alu(isa::Op::Asr, WORD, &[index, count, zero])
                    } else {
                        self.alu(isa::Op::Shr, WORD, &[index, count])
                    };
                }
                if elements != 0 || shift as u32 > most_shift {
                    let sources = [self.constant(elements, 2), index];
                    index = self.compute(
                        Op::Native,
                        isa::Op::Iadd,
                        WORD,
                        &sources,
                        Field::Shift.is(std::mem::take(&mut shift) as u32),
                    );
                }
                (index.toggled(if signed { 0 } else { Operand::UNSIGNED }), shift as u32)
            }
        };
        let sources = match base {
            Base::Uniform(first) => sources.and(self.fixed(Kind::Uniform, first, 4)),
            Base::Pair(pair) => sources.and_group(&pair),
        };
        (sources.and(index), shift)
    }

    /// A base in bytes and an index in elements, both of 16 bits.
    fn shared_address(&mut self, offset: Value, access: MemoryAccess) -> [Source; 2] {
        let element = access.element.bytes().ilog2();
        let known = self.mid.constant(offset);
        let constant = access.offset.wrapping_add(known.unwrap_or(0) as u32) & MOST_INDEX;
        let bytes = |selector: &mut Self| match constant {
            0 => selector.fixed(Kind::None, 0, 0),
            _ => selector.large_constant(constant, 1),
        };
        match self.by_constant(offset, Op::Shl) {
            Some((index, shift)) if shift == element => [bytes(self), self.low_register(index)],
            _ if known.is_some() && constant.trailing_zeros() >= element => {
                [self.fixed(Kind::None, 0, 0), self.immediate(constant >> element)]
            }
            _ if known.is_some() => [bytes(self), self.immediate(0)],
            _ => {
                let whole = if self.mid.producer(offset) == Op::Undef {
                    self.register(offset).into()
                } else {
                    self.get(offset)
                };
                let base = self.half_of(whole, LOW);
                if constant.trailing_zeros() >= element && self.out.constant(base.value).is_none() {
                    return [base, self.immediate(constant >> element)];
                }
                let sources = [base, self.constant(constant, 1)];
                [self.alu(isa::Op::Iadd, HALF, &sources), self.immediate(0)]
            }
        }
    }

    /// In bytes.
    fn stack_address(&mut self, offset: Value, constant: u32) -> Source {
        match self.mid.constant(offset).map(|bits| constant.wrapping_add(bits as u32)) {
            Some(bytes @ ..=MOST_INDEX) => self.immediate(bytes),
            Some(bytes) => self.load_constant(bytes, WORD),
            None if constant == 0 => self.register(offset).into(),
            None => {
                let sources = [self.get(offset), self.constant(constant, 2)];
                self.alu(isa::Op::Iadd, WORD, &sources)
            }
        }
    }

    #[inline(never)]
    pub(super) fn memory(&mut self, inst: Inst) {
        use isa::Op::*;
        let (mid, access) = (self.mid, self.mid.immediate::<MemoryAccess>(inst));
        let (kind, offset, data) = (mid.op(inst), mid.operand(inst, 1), &mid.operands(inst)[2..]);
        let mut sources =
            if data.is_empty() { Sources::default() } else { Sources::default().and_group(&self.registers(data)) };
        let (column, mut control) = if kind == Op::Atomic {
            use isa::Atomic::*;
            let ops = [Add, Sub, IMin, IMax, UMin, UMax, And, Or, Xor, Exchange, CompareExchange];
            (2, Field::Atomic.is(ops[access.atomic as usize] as u32))
        } else {
            let channels = data.len() + mid.results(inst).len();
            (
                usize::from(kind == Op::Store),
                Field::Format.is(access.element.bytes().ilog2()).with(Field::Mask, (1 << channels) - 1),
            )
        };
        let op = match access.space {
            Space::Shared => {
                sources = self.shared_address(offset, access).into_iter().fold(sources, Sources::and);
                [LocalLoad, LocalStore, LocalAtomic][column]
            }
            Space::Scratch => {
                sources = sources.and(self.stack_address(offset, access.offset));
                if kind == Op::Store { StackStore } else { StackLoad }
            }
            _ => {
                let shift;
                (sources, shift) = self.device_address(inst, access, if kind == Op::Atomic { 0 } else { 2 }, sources);
                let coherency = if kind == Op::Atomic { 1 } else { 3 * u32::from(access.coherent || access.volatile) };
                control = Control(control.0 | Field::Shift.is(shift).0).with(Field::Coherency, coherency);
                [Load, Store, Atomic][column]
            }
        };
        let is_unread = kind == Op::Atomic && mid.results(inst).iter().all(|&result| mid.use_count(result) == 0);
        let results = if is_unread { Default::default() } else { self.define_words(inst) };
        self.emit(native(if access.volatile { Op::Atomic } else { kind }, op, control), &sources, &results);
    }
}
