//! Trigonometric, hyperbolic and exponential functions, within the precision that Vulkan asks for.
//!
//! The polynomials are 4.4.45 and 4.4.47 of Abramowitz and Stegun's Handbook of Mathematical Functions.

use super::{Floats, resize_float};
use kiln_engine::Value;
use kiln_engine::ir::{Modifiers, Op, Type};
use kiln_passes::build::Builder;
use spirv::GlslStd450Op as Glsl;
use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, PI, TAU};

/// `acos(x) / sqrt(1 - x)` from 0 to 1, highest power first.
const ARC_COSINE: [f64; 4] = [-0.018_729_3, 0.074_261, -0.212_114_4, 1.570_728_8];
/// `asin(x) / x` in powers of `x * x`, up to one half.
const SMALL_ARC_SINE: [f64; 3] = [0.0957, 0.164_86, 1.0];
/// `atan(x) / x` in powers of `x * x`, up to one.
const ARC_TANGENT: [f64; 5] = [0.020_835_1, -0.085_133, 0.180_141, -0.330_299_5, 0.999_866];

fn polynomial(ir: &mut Builder<'_>, x: Value, coefficients: &[f64]) -> Value {
    let first = ir.like(x, coefficients[0]);
    coefficients[1..].iter().fold(first, |sum, &coefficient| {
        let coefficient = ir.like(x, coefficient);
        ir.mad(sum, x, coefficient)
    })
}

fn odd_polynomial(ir: &mut Builder<'_>, x: Value, coefficients: &[f64]) -> Value {
    let square = ir.mul(x, x);
    let factor = polynomial(ir, square, coefficients);
    ir.mul(factor, x)
}

fn from_constant(ir: &mut Builder<'_>, number: f64, x: Value) -> Value {
    let minuend = ir.like(x, number);
    ir.sub(minuend, x)
}

/// `number - x` where the condition holds, otherwise `x`.
fn mirror_if(ir: &mut Builder<'_>, condition: Value, number: f64, x: Value) -> Value {
    let mirrored = from_constant(ir, number, x);
    ir.select(condition, mirrored, x)
}

fn with_sign_of(ir: &mut Builder<'_>, size: Value, sign: Value) -> Value {
    let all_but_sign = ir.uint(u32::MAX >> 1);
    ir.ternary(Op::BitSelect, all_but_sign, size, sign)
}

fn exp(ir: &mut Builder<'_>, x: Value, factor: f64) -> Value {
    let exponent = ir.with_float(Op::FMul, x, LOG2_E * factor);
    ir.unary(Op::FExp2, exponent)
}

fn log(ir: &mut Builder<'_>, x: Value, factor: f64) -> Value {
    let binary = ir.unary(Op::FLog2, x);
    ir.with_float(Op::FMul, binary, LN_2 * factor)
}

fn circular(ir: &mut Builder<'_>, op: Op, radians: Value) -> Value {
    let turns = ir.with_float(Op::FMul, radians, 1.0 / TAU);
    ir.unary(op, turns)
}

fn positive_acos(ir: &mut Builder<'_>, size: Value) -> Value {
    let rest = from_constant(ir, 1.0, size);
    let (root, factor) = (ir.unary(Op::FSqrt, rest), polynomial(ir, size, &ARC_COSINE));
    ir.mul(root, factor)
}

/// `less / more`, also where `more` is zero or so large that its reciprocal would be flushed.
fn ratio_of_any_size(ir: &mut Builder<'_>, less: Value, more: Value) -> Value {
    let more = ir.with_float(Op::FMax, more, f32::MIN_POSITIVE.into());
    let factor = ir.unary(Op::FRsq, more);
    let partial = ir.arithmetic(Op::FMul, Type::B32, [less, factor, Value::NONE], Modifiers::EXACT);
    ir.mul(partial, factor)
}

/// The angle of a point in the first quadrant.
fn positive_atan(ir: &mut Builder<'_>, y: Value, x: Value, is_any_point: bool) -> Value {
    let (less, more) = (ir.binary(Op::FMin, y, x), ir.binary(Op::FMax, y, x));
    let ratio = if is_any_point { ratio_of_any_size(ir, less, more) } else { ir.binary(Op::FDiv, less, more) };
    let angle = odd_polynomial(ir, ratio, &ARC_TANGENT);
    let is_steep = ir.compare(Op::FLt, x, y);
    mirror_if(ir, is_steep, FRAC_PI_2, angle)
}

/// `log(x + sqrt(x * x + addend))`.
fn area(ir: &mut Builder<'_>, x: Value, addend: f64) -> Value {
    let addend = ir.like(x, addend);
    let square = ir.mad(x, x, addend);
    let root = ir.unary(Op::FSqrt, square);
    let sum = ir.add(x, root);
    log(ir, sum, 1.0)
}

/// The functions that take many steps, on 32 bits. Only `Atan2` reads `other`.
fn composite(ir: &mut Builder<'_>, function: Glsl, x: Value, other: Value) -> Value {
    let size = ir.unary(Op::FAbs, x);
    match function {
        Glsl::Acos => {
            let (angle, is_negative) = (positive_acos(ir, size), ir.is_below(x, 0.0));
            mirror_if(ir, is_negative, PI, angle)
        }
        Glsl::Asin => {
            let complement = positive_acos(ir, size);
            let large = from_constant(ir, FRAC_PI_2, complement);
            let (large, small) = (with_sign_of(ir, large, x), odd_polynomial(ir, x, &SMALL_ARC_SINE));
            let is_small = ir.is_below(size, 0.5);
            ir.select(is_small, small, large)
        }
        Glsl::Atan => {
            let one = ir.like(x, 1.0);
            let angle = positive_atan(ir, size, one, false);
            with_sign_of(ir, angle, x)
        }
        Glsl::Atan2 => {
            let width = ir.unary(Op::FAbs, other);
            let (angle, is_left) = (positive_atan(ir, size, width, true), ir.is_below(other, 0.0));
            let angle = mirror_if(ir, is_left, PI, angle);
            with_sign_of(ir, angle, x)
        }
        Glsl::Sinh | Glsl::Cosh => {
            let (rising, falling) = (exp(ir, x, 1.0), exp(ir, x, -1.0));
            let twice = if function == Glsl::Sinh { ir.sub(rising, falling) } else { ir.add(rising, falling) };
            ir.with_float(Op::FMul, twice, 0.5)
        }
        Glsl::Tanh => {
            // Past ten the result is one, and further on the power would overflow.
            let bounded = ir.with_float(Op::FMin, x, 10.0);
            let power = exp(ir, bounded, 2.0);
            let [less, more] = [-1.0, 1.0].map(|step| ir.with_float(Op::FAdd, power, step));
            ir.binary(Op::FDiv, less, more)
        }
        Glsl::Asinh => {
            let positive = area(ir, size, 1.0);
            with_sign_of(ir, positive, x)
        }
        Glsl::Acosh => area(ir, x, -1.0),
        _ => {
            let (more, less) = (ir.with_float(Op::FAdd, x, 1.0), from_constant(ir, 1.0, x));
            let ratio = ir.binary(Op::FDiv, more, less);
            log(ir, ratio, 0.5)
        }
    }
}

/// Any function from `Sin` to `Log2`, on 16 or 32 bits. Only `Atan2` and `Pow` read `other`.
pub fn evaluate(ir: &mut Builder<'_>, function: Glsl, x: Value, other: Value) -> Value {
    match function {
        Glsl::Sin => circular(ir, Op::FSin, x),
        Glsl::Cos => circular(ir, Op::FCos, x),
        Glsl::Tan => {
            let [sine, cosine] = [Op::FSin, Op::FCos].map(|op| circular(ir, op, x));
            ir.binary(Op::FDiv, sine, cosine)
        }
        Glsl::Pow => ir.binary(Op::FPow, x, other),
        Glsl::Exp => exp(ir, x, 1.0),
        Glsl::Log => log(ir, x, 1.0),
        Glsl::Exp2 => ir.unary(Op::FExp2, x),
        Glsl::Log2 => ir.unary(Op::FLog2, x),
        _ => {
            let [wide, other] = [x, other].map(|value| resize_float(ir, value, Type::B32));
            let result = composite(ir, function, wide, other);
            resize_float(ir, result, ir.ty(x))
        }
    }
}
