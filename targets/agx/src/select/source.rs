//! What stands for a mid-level value, and the forms in which instructions take it.

use super::Selector;
use crate::code::{HALF, WORD, add_fixed};
use crate::isa::program::Input;
use crate::isa::{self, Field, Kind, device};
use kiln_engine::Value;
use kiln_engine::ir::*;
use kiln_passes::lowering::Values;

/// A register, a uniform or an immediate, or half of one of the first two.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub value: Value,
    /// Those of `Operand`.
    pub flags: u8,
    /// `LOW`, `HIGH` or zero.
    pub half: u8,
}

pub(super) const LOW: u8 = 0x10;
pub(super) const HIGH: u8 = 1;

impl Source {
    const NONE: Source = Source { value: Value::NONE, flags: 0, half: 0 };

    #[inline]
    pub fn toggled(self, flag: u8) -> Source {
        Source { flags: self.flags ^ flag, ..self }
    }
}

impl From<Value> for Source {
    #[inline]
    fn from(value: Value) -> Source {
        Source { value, ..Source::NONE }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Known {
    /// The second is the high word of 64 bits.
    pub words: [Source; 2],
    /// A register that holds the value in one epoch.
    copy: (Value, u32),
}

impl Known {
    pub const NOTHING: Known = Known { words: [Source::NONE; 2], copy: (Value::NONE, u32::MAX) };
}

/// The operands of an instruction.
pub(super) struct Sources {
    /// A sample with gradients has the most.
    values: [Value; 18],
    len: u8,
    pub joined: u32,
    pub flags: u16,
    pub halves: u8,
    count: u8,
}

impl Default for Sources {
    #[inline]
    fn default() -> Sources {
        Sources { values: [Value::NONE; _], len: 0, joined: 0, flags: 0, halves: 0, count: 0 }
    }
}

impl Sources {
    #[inline(always)]
    pub fn of<const N: usize>(sources: &[Source; N]) -> Sources {
        let mut all = Sources::default();
        for &source in sources {
            all.add(source);
        }
        all
    }

    #[inline(always)]
    pub fn values(&self) -> &[Value] {
        &self.values[..self.len.into()]
    }

    #[inline(always)]
    fn push(&mut self, value: Value) {
        self.values[usize::from(self.len)] = value;
        self.len += 1;
    }

    #[inline(always)]
    fn add(&mut self, source: Source) {
        debug_assert!(self.count < 4 || source.flags | source.half == 0);
        self.push(source.value);
        self.flags |= (u32::from(source.flags) << (4 * self.count)) as u16;
        self.halves |= source.half << self.count;
        self.count += 1;
    }

    #[inline(always)]
    pub fn and(mut self, source: Source) -> Sources {
        self.add(source);
        self
    }

    #[inline(always)]
    pub fn and_group(mut self, members: &[Value]) -> Sources {
        self.joined |= ((1 << members.len()) - 2) << self.len;
        members.iter().for_each(|&member| self.push(member));
        self.count += 1;
        self
    }
}

impl Selector<'_> {
    #[inline]
    pub(super) fn set(&mut self, value: Value, source: Source) {
        self.known[value.index()].words[0] = source;
    }

    pub(super) fn set_uniform(&mut self, value: Value, uniform: u16) {
        let halves = self.mid.ty(value).halves;
        let low = self.fixed(Kind::Uniform, uniform, halves.clamp(1, 2));
        self.known[value.index()].words =
            [low, if halves == 4 { self.fixed(Kind::Uniform, uniform + 2, 2) } else { low }];
    }

    /// The type of the register for a mid-level value, or for each of its words.
    #[inline]
    pub(super) fn register_type(&self, value: Value) -> Type {
        if self.mid.ty(value).halves < 2 { HALF } else { WORD }
    }

    /// The operation and operands behind a value. Those of one that the preamble stored are out of reach.
    #[inline]
    pub(super) fn view(&self, value: Value) -> (Op, [Value; 3]) {
        let Definition { inst, op } = self.mid.get(value);
        if op.is(Traits::ARITHMETIC) && (self.epoch == 0 || !self.plan.places[value].is_stored) {
            return (op, self.mid.get::<Operands>(inst).0.padded());
        }
        (Op::Undef, [Value::NONE; 3])
    }

    /// The first operand and the constant second one, if `op` gives the value.
    #[inline]
    pub(super) fn by_constant(&self, value: Value, op: Op) -> Option<(Value, u32)> {
        let (found, [first, second, _]) = self.view(value);
        (found == op).then(|| self.mid.constant(second)).flatten().map(|bits| (first, bits as u32))
    }

    #[inline]
    pub(super) fn fixed(&mut self, kind: Kind, index: u16, halves: u8) -> Source {
        add_fixed(self.out, kind, index, halves).into()
    }

    #[inline]
    pub(super) fn immediate(&mut self, bits: u32) -> Source {
        self.out.add_constant(Type::B16, bits.into()).into()
    }

    pub(super) fn load_constant(&mut self, bits: u32, ty: Type) -> Source {
        self.compute(
            Op::Native,
            if ty == HALF { isa::Op::HalfConstant } else { isa::Op::Constant },
            ty,
            &[],
            Field::Number.is(bits),
        )
    }

    /// A constant that is no immediate: a uniform while they last, and then a register.
    pub(super) fn large_constant(&mut self, bits: u32, halves: u8) -> Source {
        let input = if halves == 1 { Input::Half(bits as u16) } else { Input::Word(bits) };
        if self.abi.program.uniforms + 3 > device::UNIFORMS && self.abi.find_input(input).is_none() {
            return self.load_constant(bits, Type { halves, file: File::Vector });
        }
        let uniform = self.abi.input(input);
        self.fixed(Kind::Uniform, uniform, halves)
    }

    #[inline]
    pub(super) fn constant(&mut self, bits: u32, halves: u8) -> Source {
        if bits < 256 { self.immediate(bits) } else { self.large_constant(bits, halves) }
    }

    /// The bits of a value of at most a word.
    #[inline(always)]
    pub(super) fn get(&mut self, value: Value) -> Source {
        let source = self.known[value.index()].words[0];
        if source.value.is_some() { source } else { self.get_unknown(value) }
    }

    #[inline(never)]
    fn get_unknown(&mut self, value: Value) -> Source {
        match self.mid.producer(value) {
            Op::Const => self.constant(self.mid.get::<Constant>(value).0 as u32, self.mid.ty(value).halves),
            Op::Undef => self.immediate(0),
            _ => self.register(value).into(),
        }
    }

    pub(super) fn words(&mut self, value: Value) -> [Source; 2] {
        if self.mid.producer(value) > Op::Const {
            return self.known[value.index()].words;
        }
        let bits = self.mid.constant(value).unwrap_or(0);
        [bits as u32, (bits >> 32) as u32].map(|word| self.constant(word, 2))
    }

    pub(super) fn half_of(&mut self, source: Source, half: u8) -> Source {
        match self.out.constant(source.value) {
            Some(_) if half == HIGH => self.immediate(0),
            Some(_) => source,
            None if self.out.ty(source.value).halves == 1 || source.half != 0 => source,
            None => Source { half, ..source },
        }
    }

    /// An unsigned integer, which may be a half that the instruction extends.
    #[inline]
    pub(super) fn unsigned(&mut self, value: Value) -> Source {
        let (op, [first, second, _]) = self.view(value);
        let half = match op {
            Op::And if self.mid.constant(second) == Some(0xffff) => LOW,
            Op::UShr if self.mid.constant(second) == Some(16) => HIGH,
            Op::Pack if self.mid.constant(second) == Some(0) => LOW,
            _ => return self.get(value),
        };
        let whole = self.get(first);
        self.half_of(whole, half)
    }

    pub(super) fn in_register(&mut self, source: Source, ty: Type) -> Value {
        match self.out.constant(source.value) {
            Some(bits) => self.load_constant(bits as u32, ty).value,
            None if self.out.ty(source.value) == ty && source.half == 0 => source.value,
            None => self.alu(isa::Op::Mov, ty, &[source]).value,
        }
    }

    /// A whole register that holds a value of at most a word.
    #[inline]
    pub(super) fn register(&mut self, value: Value) -> Value {
        let (Known { words: [source, _], copy }, ty) = (self.known[value.index()], self.register_type(value));
        if source.value.is_some() && source.half == 0 && self.out.ty(source.value) == ty {
            return source.value;
        }
        if copy.1 == self.epoch {
            return copy.0;
        }
        let register = match self.mid.producer(value) {
            _ if source.value.is_some() => self.in_register(source, ty),
            Op::Const => self.load_constant(self.mid.get::<Constant>(value).0 as u32, ty).value,
            Op::Undef => {
                let register = self.out.add_value(ty);
                self.push(Op::Regroup.into(), &[], &[register], Constraints::default());
                return register;
            }
            _ => self.change_sign(value),
        };
        self.known[value.index()].copy = (register, self.epoch);
        register
    }

    pub(super) fn registers(&mut self, values: &[Value]) -> Values {
        let mut registers = Values::new();
        values.iter().for_each(|&value| registers.push(self.register(value)));
        registers
    }

    pub(super) fn pair(&mut self, value: Value) -> [Value; 2] {
        self.words(value).map(|word| self.in_register(word, WORD))
    }

    /// The low half of a value, in a register.
    pub(super) fn low_register(&mut self, value: Value) -> Source {
        let register = self.register(value);
        self.half_of(register.into(), LOW)
    }

    /// An immediate, or else the low half of a register.
    pub(super) fn small(&mut self, value: Value) -> Source {
        match self.mid.constant(value) {
            Some(bits @ ..256) => self.immediate(bits as u32),
            _ => self.low_register(value),
        }
    }
}
