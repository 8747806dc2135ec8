//! The operations that work on each component: their SPIR-V, their C and their meaning.

use crate::types::Scalar;
use serde::{Deserialize, Serialize};
use spirv::{GlslStd450Op, Op as Opcode};

pub enum Encoding {
    Core(Opcode),
    Glsl(GlslStd450Op),
    /// The second member of the instruction's result.
    Second(Opcode),
}

/// One component of each operand.
pub struct Operands {
    pub bits: [u64; 4],
    /// The type of the first operand.
    pub from: Scalar,
    pub to: Scalar,
    pub strict_floats: bool,
}

impl Operands {
    fn u(&self, index: usize) -> u64 {
        self.bits[index]
    }

    fn s(&self, index: usize) -> i64 {
        self.from.signed(self.bits[index])
    }

    fn f(&self, index: usize) -> f64 {
        self.from.float(self.bits[index])
    }

    fn round(&self, value: f64) -> Option<u64> {
        let bits = self.to.round(value);
        (self.strict_floats || value.is_finite() && self.to.float(bits) == value).then_some(bits)
    }

    /// An integer must be rounded once, straight to its type.
    fn round_integer(&self, value: i128) -> Option<u64> {
        self.round(if self.to == Scalar::F32 && self.strict_floats { f64::from(value as f32) } else { value as f64 })
    }

    fn truncate(&self, least: i128) -> Option<u64> {
        let range = least..=least + i128::from(self.to.mask());
        (!self.f(0).is_nan() && range.contains(&(self.f(0) as i128))).then(|| self.f(0) as i128 as u64)
    }

    fn shift(&self) -> Option<u64> {
        (self.u(1) < self.from.bits().into()).then_some(self.u(1))
    }

    fn signed_divisor(&self) -> Option<i64> {
        (self.s(1) != 0 && (self.s(1), self.u(0)) != (-1, self.from.sign_bit())).then_some(self.s(1))
    }

    /// The mask of a bit field whose offset and width start at operand `first`.
    fn field(&self, first: usize) -> Option<u64> {
        (self.u(first) + self.u(first + 1) <= 32).then(|| ((1 << self.u(first + 1)) - 1) << self.u(first))
    }

    /// Either zero may be the smaller.
    fn pick(&self, pick: fn(f64, f64) -> f64, allows_nan: bool) -> Option<u64> {
        let (a, b) = (self.f(0), self.f(1));
        match (a.is_nan(), b.is_nan()) {
            (false, false) if self.strict_floats && a == b && self.u(0) != self.u(1) => None,
            (false, false) => self.round(pick(a, b)),
            (first_is_nan, _) => allows_nan.then_some(self.u(first_is_nan.into())),
        }
    }

    fn is_unordered(&self) -> bool {
        self.f(0).is_nan() || self.f(1).is_nan()
    }
}

fn highest_bit(bits: u64) -> u64 {
    bits.checked_ilog2().map_or(u64::MAX, u64::from)
}

/// In C, `$0` is the first operand and `#0` the same as a signed number. A meaning that gives up with `?` is undefined.
macro_rules! operations {
    ($o:ident; $($name:ident $encoding:ident($opcode:ident) $c:literal $meaning:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Op { $($name),* }

        impl Op {
            pub fn encoding(self) -> Encoding {
                match self { $(Op::$name => operations!(@encode $encoding $opcode)),* }
            }

            pub fn c(self) -> &'static str {
                match self { $(Op::$name => $c),* }
            }

            pub fn apply(self, $o: &Operands) -> Option<u64> {
                Some(match self { $(Op::$name => ($meaning) as u64),* } & $o.to.mask())
            }
        }
    };
    (@encode Glsl $opcode:ident) => { Encoding::Glsl(GlslStd450Op::$opcode) };
    (@encode $encoding:ident $opcode:ident) => { Encoding::$encoding(Opcode::$opcode) };
}

operations! { o;
    Add Core(IAdd) "(u64)$0 + $1" o.u(0).wrapping_add(o.u(1));
    Sub Core(ISub) "(u64)$0 - $1" o.u(0).wrapping_sub(o.u(1));
    Mul Core(IMul) "(u64)$0 * $1" o.u(0).wrapping_mul(o.u(1));
    UDiv Core(UDiv) "$0 / $1" o.u(0).checked_div(o.u(1))?;
    UMod Core(UMod) "$0 % $1" o.u(0).checked_rem(o.u(1))?;
    SDiv Core(SDiv) "#0 / #1" o.s(0) / o.signed_divisor()?;
    SRem Core(SRem) "#0 % #1" o.s(0) % o.signed_divisor()?;
    SMod Core(SMod) "smod(#0, #1)" {
        let divisor = i128::from(o.signed_divisor()?);
        (i128::from(o.s(0)) % divisor + divisor) % divisor
    };
    And Core(BitwiseAnd) "$0 & $1" o.u(0) & o.u(1);
    Or Core(BitwiseOr) "$0 | $1" o.u(0) | o.u(1);
    Xor Core(BitwiseXor) "$0 ^ $1" o.u(0) ^ o.u(1);
    Not Core(Not) "~$0" !o.u(0);
    Negate Core(SNegate) "-(u64)$0" o.u(0).wrapping_neg();
    Shl Core(ShiftLeftLogical) "(u64)$0 << $1" o.u(0) << o.shift()?;
    Shr Core(ShiftRightLogical) "$0 >> $1" o.u(0) >> o.shift()?;
    Sar Core(ShiftRightArithmetic) "#0 >> $1" o.s(0) >> o.shift()?;
    UMin Glsl(UMin) "umin($0, $1)" o.u(0).min(o.u(1));
    UMax Glsl(UMax) "umax($0, $1)" o.u(0).max(o.u(1));
    SMin Glsl(SMin) "smin(#0, #1)" o.s(0).min(o.s(1));
    SMax Glsl(SMax) "smax(#0, #1)" o.s(0).max(o.s(1));
    SAbs Glsl(SAbs) "sabs(#0)" o.s(0).unsigned_abs();
    SSign Glsl(SSign) "smin(smax(#0, -1), 1)" o.s(0).signum();
    BitCount Core(BitCount) "__builtin_popcount($0)" o.u(0).count_ones();
    BitReverse Core(BitReverse) "reverse($0)" (o.u(0) as u32).reverse_bits();
    FindLsb Glsl(FindILsb) "__builtin_ffs($0) - 1" highest_bit(o.u(0) & o.u(0).wrapping_neg());
    FindUMsb Glsl(FindUMsb) "msb($0, 0)" highest_bit(o.u(0));
    FindSMsb Glsl(FindSMsb) "msb($0, 1)" highest_bit(o.s(0).max(!o.s(0)) as u64);
    UField Core(BitFieldUExtract) "field($0, $1, $2, 0)" (o.u(0) & o.field(1)?) >> o.u(1);
    SField Core(BitFieldSExtract) "field($0, $1, $2, 1)" {
        let (field, sign) = ((o.u(0) & o.field(1)?) >> o.u(1), 1 << o.u(2) >> 1);
        (field ^ sign).wrapping_sub(sign)
    };
    Insert Core(BitFieldInsert) "insert($0, $1, $2, $3)" o.u(0) & !o.field(2)? | o.u(1) << o.u(2) & o.field(2)?;
    UMulHigh Second(UMulExtended) "(u64)$0 * $1 >> 32" (o.u(0) * o.u(1)) >> 32;
    SMulHigh Second(SMulExtended) "(i64)#0 * #1 >> 32" (o.s(0) * o.s(1)) >> 32;
    Carry Second(IAddCarry) "(u64)$0 + $1 >> 32" o.u(0) + o.u(1) > o.from.mask();
    Borrow Second(ISubBorrow) "$0 < $1" o.u(0) < o.u(1);

    Equal Core(IEqual) "$0 == $1" o.u(0) == o.u(1);
    NotEqual Core(INotEqual) "$0 != $1" o.u(0) != o.u(1);
    ULess Core(ULessThan) "$0 < $1" o.u(0) < o.u(1);
    UAtMost Core(ULessThanEqual) "$0 <= $1" o.u(0) <= o.u(1);
    UGreater Core(UGreaterThan) "$0 > $1" o.u(0) > o.u(1);
    UAtLeast Core(UGreaterThanEqual) "$0 >= $1" o.u(0) >= o.u(1);
    SLess Core(SLessThan) "#0 < #1" o.s(0) < o.s(1);
    SAtMost Core(SLessThanEqual) "#0 <= #1" o.s(0) <= o.s(1);
    SGreater Core(SGreaterThan) "#0 > #1" o.s(0) > o.s(1);
    SAtLeast Core(SGreaterThanEqual) "#0 >= #1" o.s(0) >= o.s(1);
    Both Core(LogicalAnd) "$0 && $1" o.u(0) & o.u(1);
    Either Core(LogicalOr) "$0 || $1" o.u(0) | o.u(1);
    Same Core(LogicalEqual) "$0 == $1" o.u(0) == o.u(1);
    Differ Core(LogicalNotEqual) "$0 != $1" o.u(0) != o.u(1);
    Invert Core(LogicalNot) "!$0" o.u(0) == 0;
    Select Core(Select) "$0 ? $1 : $2" o.u(if o.u(0) != 0 { 1 } else { 2 });

    FAdd Core(FAdd) "$0 + $1" o.round(o.f(0) + o.f(1))?;
    FSub Core(FSub) "$0 - $1" o.round(o.f(0) - o.f(1))?;
    FMul Core(FMul) "$0 * $1" o.round(o.f(0) * o.f(1))?;
    Fma Glsl(Fma) "(f64)$0 * $1 + $2" { o.round(o.f(0) * o.f(1))?; o.round(o.f(0) * o.f(1) + o.f(2))? };
    FNegate Core(FNegate) "-$0" o.round(-o.f(0))?;
    FAbs Glsl(FAbs) "__builtin_fabs($0)" o.round(o.f(0).abs())?;
    FSign Glsl(FSign) "fsign($0)" o.round(if o.f(0) == 0.0 { 0.0 } else { o.f(0).signum() })?;
    FMin Glsl(FMin) "lesser($0, $1)" o.pick(f64::min, false)?;
    FMax Glsl(FMax) "greater($0, $1)" o.pick(f64::max, false)?;
    NMin Glsl(NMin) "lesser($0, $1)" o.pick(f64::min, true)?;
    NMax Glsl(NMax) "greater($0, $1)" o.pick(f64::max, true)?;
    FClamp Glsl(FClamp) "lesser(greater($0, $1), $2)" {
        (o.f(1) <= o.f(2)).then_some(())?;
        o.round(o.f(0).clamp(o.f(1), o.f(2)))?
    };
    Step Glsl(Step) "$0 <= $1" o.round((o.f(0) <= o.f(1)).into())?;
    Floor Glsl(Floor) "__builtin_floor($0)" o.round(o.f(0).floor())?;
    Ceil Glsl(Ceil) "__builtin_ceil($0)" o.round(o.f(0).ceil())?;
    Trunc Glsl(Trunc) "__builtin_trunc($0)" o.round(o.f(0).trunc())?;
    RoundEven Glsl(RoundEven) "__builtin_rint($0)" o.round(o.f(0).round_ties_even())?;
    Fract Glsl(Fract) "fract($0)" o.round(o.f(0) - o.f(0).floor())?;

    FEqual Core(FOrdEqual) "$0 == $1" o.f(0) == o.f(1);
    FDiffer Core(FOrdNotEqual) "__builtin_islessgreater($0, $1)" o.f(0) != o.f(1) && !o.is_unordered();
    FLess Core(FOrdLessThan) "$0 < $1" o.f(0) < o.f(1);
    FAtMost Core(FOrdLessThanEqual) "$0 <= $1" o.f(0) <= o.f(1);
    FGreater Core(FOrdGreaterThan) "$0 > $1" o.f(0) > o.f(1);
    FAtLeast Core(FOrdGreaterThanEqual) "$0 >= $1" o.f(0) >= o.f(1);
    FNotDiffer Core(FUnordEqual) "!__builtin_islessgreater($0, $1)" o.f(0) == o.f(1) || o.is_unordered();
    FNotEqual Core(FUnordNotEqual) "$0 != $1" o.f(0) != o.f(1);
    FNotAtLeast Core(FUnordLessThan) "!($0 >= $1)" o.f(0) < o.f(1) || o.is_unordered();
    FNotGreater Core(FUnordLessThanEqual) "!($0 > $1)" o.f(0) <= o.f(1) || o.is_unordered();
    FNotAtMost Core(FUnordGreaterThan) "!($0 <= $1)" o.f(0) > o.f(1) || o.is_unordered();
    FNotLess Core(FUnordGreaterThanEqual) "!($0 < $1)" o.f(0) >= o.f(1) || o.is_unordered();
    IsNan Core(IsNan) "__builtin_isnan((f64)$0)" o.f(0).is_nan();
    IsInf Core(IsInf) "__builtin_isinf((f64)$0)" o.f(0).is_infinite();

    UConvert Core(UConvert) "$0" o.u(0);
    SConvert Core(SConvert) "#0" o.s(0);
    FConvert Core(FConvert) "$0" o.round(o.f(0))?;
    UToFloat Core(ConvertUToF) "$0" o.round_integer(o.u(0).into())?;
    SToFloat Core(ConvertSToF) "#0" o.round_integer(o.s(0).into())?;
    FloatToU Core(ConvertFToU) "(u64)$0" o.truncate(0)?;
    FloatToS Core(ConvertFToS) "(i64)$0" o.truncate(-i128::from(o.to.sign_bit()))?;
}

impl Op {
    /// What an exclusive scan gives its first lane.
    pub fn identity(self, scalar: Scalar) -> u64 {
        match self {
            Op::Mul => 1,
            Op::And | Op::UMin | Op::Both => scalar.mask(),
            Op::SMin => scalar.sign_bit() - 1,
            Op::SMax => scalar.sign_bit(),
            Op::FMin => scalar.round(f64::INFINITY),
            Op::FMax => scalar.round(f64::NEG_INFINITY),
            _ => 0,
        }
    }
}
