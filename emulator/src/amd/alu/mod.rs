//! What each vector ALU opcode computes in one lane.
//!
//! An opcode is a typed closure. Its signature gives the operand types, and wrapping it in a loop over dense arrays
//! lets the host compiler vectorise it. Operand selection, modifiers and denormal flushing happen around that loop.

mod compare;
mod convert;
mod integer;
mod real;
mod value;

pub use integer::dot;
pub use value::Type;

use crate::float::Rounding;
use value::Value;

pub const MAX_LANES: usize = 64;

/// One 32-bit word for each lane.
pub type Plane = [u32; MAX_LANES];

/// The operands of one operation, each as a low and a high word.
#[repr(align(64))]
pub struct Operands {
    pub sources: [[Plane; 2]; 4],
    pub result: [Plane; 2],
    /// A carry or the outcome of a comparison, as 0 or 1.
    pub flags: Plane,
}

impl Default for Operands {
    fn default() -> Operands {
        Operands { sources: [[[0; MAX_LANES]; 2]; 4], result: [[0; MAX_LANES]; 2], flags: [0; MAX_LANES] }
    }
}

/// Computes the given number of lanes, active or not.
type Kernel = Box<dyn Fn(&mut Operands, usize, Rounding)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Denormals {
    ByMode,
    Flushed,
    Kept,
}

pub struct Alu {
    pub sources: [Type; 4],
    pub result: Type,
    pub sets_flag: bool,
    pub denormals: Denormals,
    pub kernel: Kernel,
}

impl Alu {
    fn with(self, denormals: Denormals) -> Alu {
        Alu { denormals, ..self }
    }
}

/// The operation of a mnemonic without its `v_`. `saturate` is the clamp bit, which integer operations apply themselves.
pub fn find(name: &str, saturate: bool) -> Option<Alu> {
    compare::find(name)
        .or_else(|| integer::find(name, saturate))
        .or_else(|| convert::find(name))
        .or_else(|| real::find(name))
}

#[inline(always)]
fn each_lane<A: Value, B: Value, C: Value, D: Value, R: Value>(
    operands: &mut Operands,
    lanes: usize,
    operation: impl Fn(A, B, C, D) -> R,
) {
    let Operands { sources: [a, b, c, d], result: [low, high], flags } = operands;
    for lane in 0..lanes.min(MAX_LANES) {
        let get = |[low, high]: &[Plane; 2]| u64::from(high[lane]) << 32 | u64::from(low[lane]);
        let result = operation(A::from_bits(get(a)), B::from_bits(get(b)), C::from_bits(get(c)), D::from_bits(get(d)));
        if const { R::TYPE.bits() >= 16 } {
            low[lane] = result.bits() as u32;
        }
        if const { R::TYPE.bits() == 64 } {
            high[lane] = (result.bits() >> 32) as u32;
        }
        if R::HAS_FLAG {
            flags[lane] = result.flag().into();
        }
    }
}

fn describe<A: Value, B: Value, C: Value, D: Value, R: Value>(kernel: Kernel) -> Alu {
    let result = if R::TYPE == Type::Mask { Type::None } else { R::TYPE };
    let sources = [A::TYPE, B::TYPE, C::TYPE, D::TYPE];
    Alu { sources, result, sets_flag: R::HAS_FLAG, denormals: Denormals::ByMode, kernel }
}

/// An operation that rounds as the mode says for its result's type.
fn rounded4<A: Value, B: Value, C: Value, D: Value, R: Value>(f: impl Fn(A, B, C, D, Rounding) -> R + 'static) -> Alu {
    describe::<A, B, C, D, R>(Box::new(move |operands, lanes, rounding| match rounding {
        // A loop of its own, in which the host's arithmetic is inlined.
        Rounding::NearestEven => {
            each_lane(operands, lanes, |a, b, c, d| f(a, b, c, d, Rounding::NearestEven));
        }
        _ => each_lane(operands, lanes, |a, b, c, d| f(a, b, c, d, rounding)),
    }))
}

fn rounded3<A: Value, B: Value, C: Value, R: Value>(f: impl Fn(A, B, C, Rounding) -> R + 'static) -> Alu {
    rounded4(move |a, b, c, (), rounding| f(a, b, c, rounding))
}

fn rounded2<A: Value, B: Value, R: Value>(f: impl Fn(A, B, Rounding) -> R + 'static) -> Alu {
    rounded4(move |a, b, (), (), rounding| f(a, b, rounding))
}

fn rounded1<A: Value, R: Value>(f: impl Fn(A, Rounding) -> R + 'static) -> Alu {
    rounded4(move |a, (), (), (), rounding| f(a, rounding))
}

fn op3<A: Value, B: Value, C: Value, R: Value>(f: impl Fn(A, B, C) -> R + 'static) -> Alu {
    describe::<A, B, C, (), R>(Box::new(move |operands, lanes, _| each_lane(operands, lanes, |a, b, c, ()| f(a, b, c))))
}

fn op2<A: Value, B: Value, R: Value>(f: impl Fn(A, B) -> R + 'static) -> Alu {
    op3(move |a, b, ()| f(a, b))
}

fn op1<A: Value, R: Value>(f: impl Fn(A) -> R + 'static) -> Alu {
    op3(move |a, (), ()| f(a))
}
