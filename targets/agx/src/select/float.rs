//! Float arithmetic. Sources negate, take absolute values and widen halves for free, and results can saturate.

use super::Selector;
use super::condition::Test;
use super::source::Source;
use crate::code::{HALF, WORD, native};
use crate::isa::{self, Condition, Control, Field, Operand, minifloat};
use kiln_engine::ir::*;
use kiln_engine::{Inst, Value};

impl Selector<'_> {
    fn float_constant(&mut self, bits: u32, halves: u8) -> Source {
        let number = if halves == 1 { half::f16::from_bits(bits as u16).to_f32() } else { f32::from_bits(bits) };
        match minifloat(number.abs()) {
            // The sign goes in the immediate, since 16-bit arithmetic cannot negate one.
            Some(small) => self.immediate(u32::from(small) | u32::from(number.is_sign_negative()) << 7),
            None => self.large_constant(bits, halves),
        }
    }

    fn number(&mut self, number: f32) -> Source {
        self.float_constant(number.to_bits(), 2)
    }

    fn negated(&mut self, source: Source) -> Source {
        match self.out.constant(source.value) {
            Some(small) => self.immediate(small as u32 ^ 0x80),
            None => source.toggled(Operand::NEG),
        }
    }

    #[inline(always)]
    pub(super) fn float(&mut self, value: Value) -> Source {
        match self.as_computed(value) {
            Some(source) => Source { flags: 0, ..source },
            None => self.modified_or_constant(value),
        }
    }

    /// The source of a float that is no constant, and has no sign or conversion to absorb.
    #[inline(always)]
    fn as_computed(&self, value: Value) -> Option<Source> {
        let source = self.known[value.index()].words[0];
        let is_as_computed = source.value.is_some()
            && !matches!(self.mid.producer(value), Op::FNeg | Op::FAbs | Op::FToF)
            && self.out.producer(source.value) != Op::Const;
        is_as_computed.then_some(source)
    }

    /// A short cut for a 32-bit product or multiply-add of whole registers, as a third of all instructions are.
    #[inline(always)]
    pub(super) fn plain_product(&mut self, inst: Inst, op: Op) -> Option<Value> {
        if op != Op::FMul && (op != Op::FFma || self.mid.has(inst, Modifiers::EXACT)) {
            return None;
        }
        let [a, b, c] = self.mid.get_ref::<Operands>(inst).0.padded();
        let whole = |value| self.as_computed(value).filter(|source| source.half == 0).map(|source| source.value);
        let (new, a, b) = (|op| native(Op::Native, op, Control::NONE), whole(a)?, whole(b)?);
        Some(match op {
            Op::FMul => self.push_value(new(isa::Op::Fmul), &[a, b], WORD),
            _ => self.push_value(new(isa::Op::Ffma), &[a, b, whole(c)?], WORD),
        })
    }

    #[inline(never)]
    fn modified_or_constant(&mut self, mut value: Value) -> Source {
        let mut flags = 0;
        loop {
            let (op, [inner, ..]) = self.view(value);
            match op {
                Op::FNeg if flags & Operand::ABS == 0 => flags ^= Operand::NEG,
                Op::FAbs => flags |= Operand::ABS,
                Op::FNeg => {}
                Op::FToF if self.mid.ty(inner) == Type::B16 => {}
                _ => break,
            }
            value = inner;
        }
        let halves = self.mid.ty(value).halves;
        let bits = match self.mid.constant(value) {
            Some(bits) => bits as u32,
            None => {
                let source = self.get(value);
                let Some(bits) = self.out.constant(source.value) else { return Source { flags, ..source } };
                bits as u32
            }
        };
        let sign = |flag: u8| u32::from(flags & flag != 0) << (16 * halves - 1);
        self.float_constant(bits & !sign(Operand::ABS) ^ sign(Operand::NEG), halves)
    }

    /// Negation or an absolute value for a user that takes bits.
    pub(super) fn change_sign(&mut self, value: Value) -> Value {
        let (inst, ty) = (self.mid.definition(value), self.register_type(value));
        let op = if self.mid.op(inst) == Op::FNeg { isa::Op::Xor } else { isa::Op::AndNot };
        let sources = [self.get(self.mid.operand(inst, 0)), self.constant(1 << (ty.bits() - 1), ty.halves)];
        self.alu(op, ty, &sources).value
    }

    /// The factors of a product that an addition may absorb.
    fn factors(&mut self, value: Value) -> Option<[Source; 2]> {
        let (negates, product) = match self.view(value) {
            (Op::FNeg, [inner, ..]) => (true, inner),
            _ => (false, value),
        };
        let (Op::FMul, [a, b, _]) = self.view(product) else { return None };
        let uses = self.mid.get::<Uses>(product);
        if self.mid.has(self.mid.definition(product), Modifiers::EXACT) || uses.count > 1 && uses.user != Op::FAdd {
            return None;
        }
        let (a, b) = (self.float(a), self.float(b));
        Some([if negates { self.negated(a) } else { a }, b])
    }

    fn fraction(&mut self, ty: Type, source: Source, control: Control) -> Source {
        let floor = self.alu(isa::Op::Floor, ty, &[source]);
        self.compute(Op::Native, isa::Op::Fadd, ty, &[source, floor.toggled(Operand::NEG)], control)
    }

    /// `control` saturates the result, for the operations that can.
    pub(super) fn float_arithmetic(&mut self, inst: Inst, control: Control) -> Option<Source> {
        use isa::Op::*;
        let (op, ty) = (self.mid.op(inst), self.register_type(self.mid.result(inst)));
        let [a, b, c] = self.mid.get::<Operands>(inst).0.padded();
        let [add, multiply, fused] = if ty == HALF { [Hadd, Hmul, Hfma] } else { [Fadd, Fmul, Ffma] };
        let function = match op {
            Op::FAdd => {
                if !self.mid.has(inst, Modifiers::EXACT)
                    && let Some(([x, y], addend)) =
                        self.factors(a).zip(Some(b)).or_else(|| self.factors(b).zip(Some(a)))
                {
                    let addend = self.float(addend);
                    return Some(self.compute(Op::Native, fused, ty, &[x, y, addend], control));
                }
                let sources = [self.float(a), self.float(b)];
                return Some(self.compute(Op::Native, add, ty, &sources, control));
            }
            Op::FMul => {
                let sources = [self.float(a), self.float(b)];
                return Some(self.compute(Op::Native, multiply, ty, &sources, control));
            }
            Op::FFma if self.mid.has(inst, Modifiers::SEPARABLE) && self.mid.has(inst, Modifiers::EXACT) => {
                let factors = [self.float(a), self.float(b)];
                let product = self.compute(Op::Native, multiply, ty, &factors, Control::default());
                let sources = [product, self.float(c)];
                return Some(self.compute(Op::Native, add, ty, &sources, control));
            }
            Op::FFma => {
                let sources = [self.float(a), self.float(b), self.float(c)];
                return Some(self.compute(Op::Native, fused, ty, &sources, control));
            }
            Op::FSat => {
                let saturate = Field::Saturate.is(1);
                if self.mid.use_count(a) == 1
                    && [Op::FAdd..=Op::FFma, Op::FFloor..=Op::FCos].iter().any(|ops| ops.contains(&self.view(a).0))
                {
                    return self.float_arithmetic(self.mid.definition(a), saturate);
                }
                let sources = [self.float(a), self.number(-0.0)];
                return Some(self.compute(Op::Native, add, ty, &sources, saturate));
            }
            Op::FMin | Op::FMax => {
                let condition = if op == Op::FMin { Condition::MINIMUM } else { Condition::MAXIMUM };
                let (test, x, y) = (
                    Test { is_float: true, condition, sources: [self.float(a), self.float(b)] },
                    self.get(a),
                    self.get(b),
                );
                let mut picked = self.pick(ty, test, x, y);
                if self.mid.info.preserve_specials & ty.halves != 0 {
                    // The select takes the two zeros as equal. Equal floats differ at most in that sign.
                    let merged = self.alu(if op == Op::FMin { Or } else { And }, ty, &[x, y]);
                    picked = self.pick(ty, Test { condition: Condition::EQUAL, ..test }, merged, picked);
                }
                if ty == HALF || self.mid.info.must_flush & 2 == 0 {
                    return Some(picked);
                }
                let zero = self.number(-0.0);
                return Some(self.compute(Op::Native, add, ty, &[picked, zero], control));
            }
            Op::FFract => {
                let source = self.float(a);
                return Some(self.fraction(ty, source, control));
            }
            Op::FSqrt => {
                let source = self.float(a);
                let inverse = self.alu(RsqrtForRoot, ty, &[source]);
                return Some(self.compute(Op::Native, multiply, ty, &[source, inverse], control));
            }
            Op::FSin | Op::FCos => {
                let mut turns = self.float(a);
                if op == Op::FCos {
                    let quarter = self.number(0.25);
                    turns = self.alu(add, ty, &[turns, quarter]);
                }
                let sources = [self.fraction(ty, turns, Control::NONE), self.number(4.0)];
                let quadrants = self.alu(multiply, ty, &sources);
                let folded = self.alu(FoldAngle, ty, &[quadrants]);
                let ratio = self.alu(Sinc, ty, &[folded]);
                return Some(self.compute(Op::Native, multiply, ty, &[ratio, folded], control));
            }
            Op::FFloor => Floor,
            Op::FCeil => Ceil,
            Op::FTrunc => Trunc,
            Op::FRoundEven => Rint,
            Op::FRcp => Rcp,
            Op::FRsq => Rsqrt,
            Op::FExp2 => Exp2,
            Op::FLog2 => Log2,
            _ => return self.conversion(op, ty, a),
        };
        let source = self.float(a);
        Some(self.compute(Op::Native, function, ty, &[source], control))
    }

    fn conversion(&mut self, op: Op, ty: Type, value: Value) -> Option<Source> {
        use isa::Op::*;
        let (machine, source) = match op {
            Op::FToF | Op::FToHalfEven | Op::FToHalfZero => {
                let sources @ [exact, _] = [self.float(value), self.number(-0.0)];
                let nearest = self.alu(Fadd, ty, &sources);
                if op != Op::FToHalfZero {
                    return Some(nearest);
                }
                let one = self.immediate(1);
                let smaller = self.alu(Isub, HALF, &[nearest, one]);
                let sources = [nearest, exact].map(|source| Source { flags: Operand::ABS, ..source });
                return Some(self.pick(
                    HALF,
                    Test { is_float: true, condition: Condition::GREATER, sources },
                    smaller,
                    nearest,
                ));
            }
            // A conversion would read an immediate as an integer.
            Op::FToI => (FloatToS32, self.register(value).into()),
            Op::FToU => (FloatToU32, self.register(value).into()),
            Op::IToF => (S32ToFloat, self.get(value)),
            Op::UToF => {
                let source = self.unsigned(value);
                (
                    if source.half != 0 || self.out.ty(source.value).halves < WORD.halves {
                        U16ToFloat
                    } else {
                        U32ToFloat
                    },
                    source,
                )
            }
            _ => return None,
        };
        Some(self.compute(
            Op::Native,
            machine,
            ty,
            &[source],
            Field::Rounding.is(matches!(op, Op::IToF | Op::UToF).into()),
        ))
    }
}
