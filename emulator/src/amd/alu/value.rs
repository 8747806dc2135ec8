//! The types that a lane's operands can have.

use crate::float::{F16, F32, F64, Float, Rounding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    None,
    /// One bit for each lane, in scalar registers.
    Mask,
    B16,
    B32,
    U64,
    I64,
    F16,
    F32,
    F64,
    /// Two halves in one register.
    F16x2,
}

impl Type {
    #[inline(always)]
    pub const fn bits(self) -> u32 {
        match self {
            Type::None => 0,
            Type::Mask => 1,
            Type::B16 | Type::F16 => 16,
            Type::B32 | Type::F32 | Type::F16x2 => 32,
            Type::U64 | Type::I64 | Type::F64 => 64,
        }
    }

    #[inline(always)]
    pub const fn registers(self) -> usize {
        self.bits().div_ceil(32) as usize
    }

    #[inline(always)]
    pub const fn float(self) -> Option<Float> {
        match self {
            Type::F16 => Some(F16),
            Type::F32 => Some(F32),
            Type::F64 => Some(F64),
            _ => None,
        }
    }
}

pub trait Value: Copy + 'static {
    const TYPE: Type;
    const HAS_FLAG: bool = false;

    fn from_bits(bits: u64) -> Self;
    /// The bits above the type's width are zero.
    fn bits(self) -> u64;
    #[inline(always)]
    fn flag(self) -> bool {
        false
    }
}

impl Value for () {
    const TYPE: Type = Type::None;

    #[inline(always)]
    fn from_bits(_: u64) {}
    #[inline(always)]
    fn bits(self) -> u64 {
        0
    }
}

impl Value for bool {
    const TYPE: Type = Type::Mask;
    const HAS_FLAG: bool = true;

    #[inline(always)]
    fn from_bits(bits: u64) -> bool {
        bits & 1 != 0
    }
    #[inline(always)]
    fn bits(self) -> u64 {
        0
    }
    #[inline(always)]
    fn flag(self) -> bool {
        self
    }
}

/// A result with a carry.
impl<T: Value> Value for (T, bool) {
    const TYPE: Type = T::TYPE;
    const HAS_FLAG: bool = true;

    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        (T::from_bits(bits), false)
    }
    #[inline(always)]
    fn bits(self) -> u64 {
        self.0.bits()
    }
    #[inline(always)]
    fn flag(self) -> bool {
        self.1
    }
}

pub trait Integer: Value + Ord + Into<i128> {
    const MIN: i128;
    const MAX: i128;

    /// Wraps or saturates an exact result.
    #[inline(always)]
    fn narrow(exact: i128, saturate: bool) -> Self {
        Self::from_bits(if saturate { exact.clamp(Self::MIN, Self::MAX) } else { exact } as u64)
    }
}

macro_rules! integers {
    ($($integer:ty, $unsigned:ty, $type:ident;)*) => {$(
        impl Value for $integer {
            const TYPE: Type = Type::$type;

            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                bits as $integer
            }
            #[inline(always)]
            fn bits(self) -> u64 {
                self as $unsigned as u64
            }
        }

        impl Integer for $integer {
            const MIN: i128 = <$integer>::MIN as i128;
            const MAX: i128 = <$integer>::MAX as i128;
        }
    )*};
}

integers! {
    u16, u16, B16; i16, u16, B16;
    u32, u32, B32; i32, u32, B32;
    u64, u64, U64; i64, u64, I64;
}

/// The bits of a float of the given width.
#[derive(Clone, Copy)]
pub struct Real<const BITS: u32>(pub u64);

pub type Half = Real<16>;
pub type Single = Real<32>;
pub type Double = Real<64>;

impl<const BITS: u32> Value for Real<BITS> {
    const TYPE: Type = [Type::F16, Type::F32, Type::F64][BITS as usize / 32];

    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        Real(bits & u64::MAX >> (64 - BITS))
    }
    #[inline(always)]
    fn bits(self) -> u64 {
        self.0
    }
}

impl<const BITS: u32> Real<BITS> {
    pub const FORMAT: Float = Self::TYPE.float().unwrap();

    #[inline(always)]
    pub fn value(self) -> f64 {
        Self::FORMAT.value(self.0)
    }

    #[inline(always)]
    pub fn rounded(value: f64, rounding: Rounding) -> Self {
        Real(Self::FORMAT.encode(value, rounding))
    }

    #[inline(always)]
    pub fn nearest(value: f64) -> Self {
        Self::rounded(value, Rounding::NearestEven)
    }

    #[inline(always)]
    pub fn is_nan(self) -> bool {
        Self::FORMAT.is_nan(self.0)
    }

    #[inline(always)]
    pub fn negated(self) -> Self {
        Real(self.0 ^ Self::FORMAT.sign())
    }
}

#[derive(Clone, Copy)]
pub struct HalfPair(pub Half, pub Half);

impl Value for HalfPair {
    const TYPE: Type = Type::F16x2;

    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        HalfPair(Half::from_bits(bits), Half::from_bits(bits >> 16))
    }
    #[inline(always)]
    fn bits(self) -> u64 {
        self.1.0 << 16 | self.0.0
    }
}
