//! Arithmetic, expanded into the IR's scalar operations.
//!
//! Integers of 8 and 16 bits are held zero-extended in 32: they are masked after an operation that can carry and
//! sign-extended before a signed one. One that was never set may have any bits, so they are also masked where they
//! become wider; their bounds mostly remove that mask.

pub mod bfloat;
mod convert;
mod float;
mod glsl;
mod integer;
mod matrix;
mod packing;
mod products;
mod transcendental;

pub use convert::{from_words, to_words};
pub use products::Products;

use crate::types::Scalar;
use kiln_engine::Value;
use kiln_engine::ir::{Modifiers, Op, Type};
use kiln_passes::build::Builder;

/// How an operation treats integers that are narrower than their values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Integers {
    /// Zero-extended operands give a zero-extended result.
    Unsigned,
    /// The result needs a mask.
    Wrapping,
    /// The operands need their signs, and the result a mask.
    Signed,
}

/// How a comparison is made from one that the IR has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compared {
    Plain,
    Swapped,
    Negated,
    NegatedSwapped,
}

impl Integers {
    #[inline(always)]
    pub fn apply(self, ir: &mut Builder<'_>, op: Op, a: Value, b: Value, scalar: Scalar) -> Value {
        if scalar.is_narrow() { self.apply_narrow(ir, op, a, b, scalar) } else { ir.binary(op, a, b) }
    }

    #[inline(never)]
    fn apply_narrow(self, ir: &mut Builder<'_>, op: Op, a: Value, b: Value, scalar: Scalar) -> Value {
        let (a, b) = (self.operand(ir, a, scalar), self.operand(ir, b, scalar));
        let result = ir.binary(op, a, b);
        self.result(ir, result, scalar)
    }
    #[inline]
    pub fn operand(self, ir: &mut Builder<'_>, value: Value, scalar: Scalar) -> Value {
        if self == Integers::Signed { sign_extend(ir, value, scalar) } else { value }
    }

    #[inline]
    pub fn result(self, ir: &mut Builder<'_>, value: Value, scalar: Scalar) -> Value {
        if self == Integers::Unsigned { value } else { truncate(ir, value, scalar) }
    }
}

#[inline]
pub fn truncate(ir: &mut Builder<'_>, value: Value, scalar: Scalar) -> Value {
    if scalar.is_narrow() { ir.with_uint(Op::And, value, (1 << scalar.bits()) - 1) } else { value }
}

#[inline]
pub fn sign_extend(ir: &mut Builder<'_>, value: Value, scalar: Scalar) -> Value {
    if scalar.is_narrow() { signed_bits(ir, value, 0, scalar.bits()) } else { value }
}

pub fn signed_bits(ir: &mut Builder<'_>, value: Value, offset: u32, width: u32) -> Value {
    let (offset, width) = (ir.uint(offset), ir.uint(width));
    ir.ternary(Op::IBitExtract, value, offset, width)
}

/// Changes the width of an integer.
#[inline]
pub fn resize(ir: &mut Builder<'_>, value: Value, from: Scalar, to: Scalar, signed: bool) -> Value {
    if from == to {
        return value;
    }
    let widens = to.bits() > from.bits();
    let word = match from {
        Scalar::I64 => ir.convert(Op::Low, Type::B32, value),
        _ if signed && widens => sign_extend(ir, value, from),
        _ if widens => truncate(ir, value, from),
        _ => value,
    };
    if to == Scalar::I64 {
        let high = if signed { ir.with_uint(Op::IShr, word, 31) } else { ir.uint(0) };
        return ir.pack(word, high);
    }
    if signed || !widens { truncate(ir, word, to) } else { word }
}

pub fn compare_uint(ir: &mut Builder<'_>, op: Op, value: Value, number: u32) -> Value {
    let number = ir.constant(ir.ty(value), number.into());
    ir.compare(op, value, number)
}

/// One where the condition holds, otherwise zero.
pub fn one_if(ir: &mut Builder<'_>, condition: Value, ty: Type) -> Value {
    let (one, zero) = (ir.constant(ty, 1), ir.constant(ty, 0));
    ir.select(condition, one, zero)
}

/// Changes the width of a float, if it differs.
pub fn resize_float(ir: &mut Builder<'_>, value: Value, ty: Type) -> Value {
    if ir.ty(value) == ty { value } else { ir.convert(Op::FToF, ty, value) }
}

/// Short forms of float arithmetic.
pub trait Floats {
    fn add(&mut self, a: Value, b: Value) -> Value;
    fn sub(&mut self, a: Value, b: Value) -> Value;
    fn mul(&mut self, a: Value, b: Value) -> Value;
    /// `a * b + c`, which the back end may fuse.
    fn mad(&mut self, a: Value, b: Value, c: Value) -> Value;
    /// A constant of the same type as `value`.
    fn like(&mut self, value: Value, number: f64) -> Value;
    fn with_float(&mut self, op: Op, a: Value, number: f64) -> Value;
    fn is_below(&mut self, a: Value, number: f64) -> Value;
    fn dot(&mut self, a: &[Value], b: &[Value]) -> Value;
}

impl Floats for Builder<'_> {
    #[inline]
    fn add(&mut self, a: Value, b: Value) -> Value {
        self.binary(Op::FAdd, a, b)
    }

    fn sub(&mut self, a: Value, b: Value) -> Value {
        let negated = self.unary(Op::FNeg, b);
        self.add(a, negated)
    }

    #[inline]
    fn mul(&mut self, a: Value, b: Value) -> Value {
        self.binary(Op::FMul, a, b)
    }

    #[inline]
    fn mad(&mut self, a: Value, b: Value, c: Value) -> Value {
        // One instruction is half the work for every pass, but the rules know more about products with constants.
        let is_known = |value| self.shader.producer(value) <= Op::Const;
        if self.ty(a) == Type::B32 && !self.float_flags.has(Modifiers::EXACT) && !is_known(a) && !is_known(b) {
            return self.arithmetic(Op::FFma, Type::B32, [a, b, c], Modifiers::SEPARABLE);
        }
        let product = self.mul(a, b);
        self.add(product, c)
    }

    fn like(&mut self, value: Value, number: f64) -> Value {
        self.float(self.ty(value), number)
    }

    fn with_float(&mut self, op: Op, a: Value, number: f64) -> Value {
        let b = self.like(a, number);
        self.binary(op, a, b)
    }

    fn is_below(&mut self, a: Value, number: f64) -> Value {
        let b = self.like(a, number);
        self.compare(Op::FLt, a, b)
    }

    /// Starts from the last pair: that is often a factor of one, which then needs no multiplication at all.
    fn dot(&mut self, a: &[Value], b: &[Value]) -> Value {
        let last = a.len() - 1;
        let product = self.mul(a[last], b[last]);
        (0..last).rev().fold(product, |sum, index| self.mad(a[index], b[index], sum))
    }
}
