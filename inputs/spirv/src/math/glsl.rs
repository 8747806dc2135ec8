//! The extended instructions of GLSL.std.450.

use super::{Floats, Integers, resize, transcendental};
use crate::importer::{Importer, Vector};
use crate::module::Instruction;
use crate::types::Scalar;
use kiln_engine::ir::{Modifiers, Op, Type};
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::Values;
use spirv::{GlslStd450Op as Glsl, Op as Spv};
use std::f64::consts::PI;

/// The word of the first argument.
const FIRST: usize = 4;

fn mix(ir: &mut Builder<'_>, [a, b, t]: [Value; 3]) -> Value {
    let is_constant = |value| ir.as_constant(value).is_some();
    let from_a = if is_constant(t) || ir.float_flags.has(Modifiers::EXACT) {
        let one = ir.like(t, 1.0);
        let rest = ir.sub(one, t);
        ir.mul(a, rest)
    } else if let (Some(a_bits), Some(b_bits), Type::B32) = (ir.as_constant(a), ir.as_constant(b), ir.ty(a))
        && let [x, y] = [a_bits, b_bits].map(|bits| f32::from_bits(bits as u32).abs())
        && (x.max(y) < 16.0 * x.min(y) || x == 0.0 || y == 0.0)
    {
        // The difference of these constants loses next to nothing.
        let difference = ir.sub(b, a);
        return ir.mad(difference, t, a);
    } else {
        // Two fused operations, which give exactly `a` and `b` at the ends.
        let lost = ir.mul(a, t);
        ir.sub(a, lost)
    };
    ir.mad(b, t, from_a)
}

fn smooth_step(ir: &mut Builder<'_>, [low, high, x]: [Value; 3]) -> Value {
    let (distance, range) = (ir.sub(x, low), ir.sub(high, low));
    let ratio = ir.binary(Op::FDiv, distance, range);
    let t = ir.unary(Op::FSat, ratio);
    let (slope, three) = (ir.like(t, -2.0), ir.like(t, 3.0));
    let (square, rest) = (ir.mul(t, t), ir.mad(t, slope, three));
    ir.mul(square, rest)
}

fn length(ir: &mut Builder<'_>, vector: &[Value]) -> Value {
    if let [only] = *vector {
        return ir.unary(Op::FAbs, only);
    }
    let square = ir.dot(vector, vector);
    ir.unary(Op::FSqrt, square)
}

/// What `x` has beyond its `whole` part. Where specials matter, a zero has the sign of `x`, and an infinity gives one.
fn fraction(ir: &mut Builder<'_>, x: Value, whole: Value) -> Value {
    let rest = ir.sub(x, whole);
    if !ir.float_flags.has(Modifiers::EXACT) && ir.shader.info.preserve_specials & ir.ty(x).halves == 0 {
        return rest;
    }
    let above = ir.with_float(Op::FMax, x, -1.0);
    let finite = ir.with_float(Op::FMin, above, 1.0);
    let (signed_zero, is_whole) = (ir.with_float(Op::FMul, finite, 0.0), ir.compare(Op::FEq, x, whole));
    ir.select(is_whole, signed_zero, rest)
}

/// A minimum or maximum that must prefer a number to a NaN.
fn exactly(ir: &mut Builder<'_>, op: Op, a: Value, b: Value) -> Value {
    ir.arithmetic(op, ir.ty(a), [a, b, Value::NONE], Modifiers::EXACT)
}

impl Importer<'_> {
    pub fn glsl(&mut self, inst: Instruction<'_>) -> Result<()> {
        use Glsl::*;
        let function = Glsl::from_u32(inst.word(3)).ok_or_else(|| invalid!("no GLSL function has this number"))?;
        match function {
            Round | RoundEven => self.float_unary(inst, FIRST, Op::FRoundEven),
            Trunc => self.float_unary(inst, FIRST, Op::FTrunc),
            FAbs => self.change_sign(inst, FIRST, Op::FAbs),
            FSign => self.float_unary(inst, FIRST, Op::FSign),
            Floor => self.float_unary(inst, FIRST, Op::FFloor),
            Ceil => self.float_unary(inst, FIRST, Op::FCeil),
            Fract => self.float_unary(inst, FIRST, Op::FFract),
            Sqrt => self.float_unary(inst, FIRST, Op::FSqrt),
            InverseSqrt => self.float_unary(inst, FIRST, Op::FRsq),
            Radians => self.map_floats(inst, FIRST, |ir, [x]| ir.with_float(Op::FMul, x, PI / 180.0)),
            Degrees => self.map_floats(inst, FIRST, |ir, [x]| ir.with_float(Op::FMul, x, 180.0 / PI)),
            Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Atan2 | Pow | Exp
            | Log | Exp2 | Log2 => {
                let (shape, x) = self.floats(inst, FIRST)?;
                ensure!(shape.scalar != Scalar::F64, "{function:?} takes no 64-bit floats");
                let other =
                    if matches!(function, Atan2 | Pow) { self.vector_like(inst.word(FIRST + 1), shape)? } else { x };
                self.define_each(inst, shape, |ir, index| {
                    transcendental::evaluate(ir, function, x[index], other[index])
                })
            }
            FMin => self.float_binary(inst, FIRST, Op::FMin),
            FMax => self.float_binary(inst, FIRST, Op::FMax),
            NMin => self.map_floats(inst, FIRST, |ir, [a, b]| exactly(ir, Op::FMin, a, b)),
            NMax => self.map_floats(inst, FIRST, |ir, [a, b]| exactly(ir, Op::FMax, a, b)),
            FClamp | NClamp => self.map_floats(inst, FIRST, |ir, [x, low, high]| {
                let flags = Modifiers::EXACT.when(function == NClamp);
                if ir.as_constant(low) == Some(0) && high == ir.like(x, 1.0) {
                    return ir.arithmetic(Op::FSat, ir.ty(x), [x, Value::NONE, Value::NONE], flags);
                }
                let above = ir.arithmetic(Op::FMax, ir.ty(x), [x, low, Value::NONE], flags);
                ir.arithmetic(Op::FMin, ir.ty(x), [above, high, Value::NONE], flags)
            }),
            FMix => self.map_floats(inst, FIRST, mix),
            Step => self.map_floats(inst, FIRST, |ir, [edge, x]| {
                let (below, zero, one) = (ir.compare(Op::FLt, x, edge), ir.like(x, 0.0), ir.like(x, 1.0));
                ir.select(below, zero, one)
            }),
            SmoothStep => self.map_floats(inst, FIRST, smooth_step),
            Fma if self.type_ref(inst.word(0))?.has_integers() => self.integer_mad(inst),
            Fma => self.map_floats(inst, FIRST, |ir, [a, b, c]| ir.ternary(Op::FFma, a, b, c)),
            Modf | ModfStruct | Frexp | FrexpStruct => self.split_float(inst, function),
            Ldexp => self.ldexp(inst),

            UMin => self.integer_binary(inst, FIRST, Op::UMin, Integers::Unsigned),
            UMax => self.integer_binary(inst, FIRST, Op::UMax, Integers::Unsigned),
            SMin => self.integer_binary(inst, FIRST, Op::IMin, Integers::Signed),
            SMax => self.integer_binary(inst, FIRST, Op::IMax, Integers::Signed),
            SAbs | SSign | UClamp | SClamp => self.bound_integers(inst, function),
            FindILsb => self.count_bits(inst, FIRST, Op::FindLsb),
            FindSMsb => self.count_bits(inst, FIRST, Op::IFindMsb),
            FindUMsb => self.count_bits(inst, FIRST, Op::UFindMsb),

            PackSnorm4x8 | PackUnorm4x8 => self.pack_normalized(inst, Scalar::I8, function == PackSnorm4x8),
            PackSnorm2x16 | PackUnorm2x16 => self.pack_normalized(inst, Scalar::I16, function == PackSnorm2x16),
            UnpackSnorm4x8 | UnpackUnorm4x8 => self.unpack_normalized(inst, Scalar::I8, function == UnpackSnorm4x8),
            UnpackSnorm2x16 | UnpackUnorm2x16 => self.unpack_normalized(inst, Scalar::I16, function == UnpackSnorm2x16),
            PackHalf2x16 => self.pack_halves(inst),
            UnpackHalf2x16 => self.unpack_halves(inst),
            PackDouble2x32 | UnpackDouble2x32 => {
                self.bitcast(Instruction(&[Spv::Bitcast as u32, inst.word(0), inst.result(), inst.word(FIRST)]))
            }

            Determinant => self.determinant(inst),
            MatrixInverse => self.inverse(inst),
            Length | Distance => self.distance(inst, function),
            Cross | Normalize | FaceForward | Reflect | Refract => self.direction(inst, function),
            InterpolateAtCentroid | InterpolateAtSample | InterpolateAtOffset => self.interpolate_at(inst, function),
            IMix => Err(invalid!("IMix is a reserved function")),
        }
    }

    fn bound_integers(&mut self, inst: Instruction<'_>, function: Glsl) -> Result<()> {
        let shape = self.integer_shape(inst)?;
        let (kind, max, min) = match function {
            Glsl::UClamp => (Integers::Unsigned, Op::UMax, Op::UMin),
            _ => (Integers::Signed, Op::IMax, Op::IMin),
        };
        let operand = |importer: &mut Self, index: usize| -> Result<Vector> {
            let vector = importer.vector_like(inst.word(FIRST + index), shape)?;
            Ok(vector.map(|value| kind.operand(&mut importer.ir, value, shape.scalar)))
        };
        let x = operand(self, 0)?;
        let [low, high] = match function {
            Glsl::SAbs | Glsl::SSign => [u64::MAX, 1].map(|bits| x.map(|_| self.ir.constant(shape.scalar.ir(), bits))),
            _ => [operand(self, 1)?, operand(self, 2)?],
        };
        self.define_each(inst, shape, |ir, index| {
            let result = if function == Glsl::SAbs {
                ir.unary(Op::IAbs, x[index])
            } else {
                let above = ir.binary(max, x[index], low[index]);
                ir.binary(min, above, high[index])
            };
            kind.result(ir, result, shape.scalar)
        })
    }

    /// Gives two parts of each float, as a struct or with the second stored through a pointer.
    fn split_float(&mut self, inst: Instruction<'_>, function: Glsl) -> Result<()> {
        let x = self.vector(inst.word(FIRST))?;
        ensure!(x.scalar.is_float(), "the operand is not a float");
        let result = self.type_ref(inst.word(0))?;
        let through_pointer = matches!(function, Glsl::Modf | Glsl::Frexp);
        let pointer = through_pointer.then(|| self.pointer(inst.word(FIRST + 1))).transpose()?;
        let second_type =
            pointer.map_or_else(|| self.tables.types.part(result, 1).map(|part| part.0), |to| Ok(to.ty))?;
        let second = self.tables.types[second_type];
        let is_modf = matches!(function, Glsl::Modf | Glsl::ModfStruct);
        let fits = if is_modf { second.scalar == x.scalar } else { second.scalar.is_integer() };
        ensure!(fits && second.len as usize == x.len(), "the second result has the wrong type");
        let ir = &mut self.ir;
        let (mut firsts, mut seconds) = (Values::new(), Values::new());
        for &x in x.iter() {
            if is_modf {
                let whole = ir.unary(Op::FTrunc, x);
                firsts.push(fraction(ir, x, whole));
                seconds.push(whole);
            } else {
                firsts.push(ir.unary(Op::FrexpMantissa, x));
                let exponent = ir.convert(Op::FrexpExponent, Type::B32, x);
                seconds.push(resize(ir, exponent, Scalar::I32, second.scalar, true));
            }
        }
        if let Some(pointer) = pointer {
            let run = self.fill(second_type, |_, index, _| seconds[index as usize])?;
            self.store(&pointer, run)?;
        } else {
            firsts.extend(seconds);
        }
        self.define(inst, &firsts)
    }

    /// What glslang makes of HLSL's `mad` on integers.
    fn integer_mad(&mut self, inst: Instruction<'_>) -> Result<()> {
        let shape = self.integer_shape(inst)?;
        let operands = self.runs_like(inst, FIRST, shape)?;
        self.map(inst, shape, operands, |ir, [a, b, c]| {
            let product = ir.binary(Op::IMul, a, b);
            let sum = ir.binary(Op::IAdd, product, c);
            super::truncate(ir, sum, shape.scalar)
        })
    }

    fn ldexp(&mut self, inst: Instruction<'_>) -> Result<()> {
        // HLSL's exponent is a float, and glslang leaves it so.
        if self.run(inst.word(FIRST + 1))?.ty.has_floats() && self.shape(inst)?.scalar != Scalar::F64 {
            return self.map_floats(inst, FIRST, |ir, [x, exponent]| {
                let scale = transcendental::evaluate(ir, Glsl::Exp2, exponent, exponent);
                ir.mul(x, scale)
            });
        }
        let (shape, x) = self.floats(inst, FIRST)?;
        let exponents = self.integers(inst.word(FIRST + 1), shape.len)?;
        self.define_each(inst, shape, |ir, index| {
            let mut exponent = exponents[index];
            // The result is undefined for a huge exponent, but not for a hugely negative one.
            if exponents.scalar == Scalar::I64 {
                let least = ir.constant(Type::B64, i64::from(i16::MIN) as u64);
                exponent = ir.binary(Op::IMax, exponent, least);
            }
            let exponent = resize(ir, exponent, exponents.scalar, Scalar::I32, true);
            ir.binary(Op::FLdexp, x[index], exponent)
        })
    }

    fn distance(&mut self, inst: Instruction<'_>, function: Glsl) -> Result<()> {
        let mut a = self.vector(inst.word(FIRST))?;
        ensure!(a.scalar.is_float(), "the operand is not a float");
        if function == Glsl::Distance {
            let b = self.vector_of(inst.word(FIRST + 1), a.scalar, a.len())?;
            a = Vector::from_fn(a.scalar, a.len(), |index| self.ir.sub(a[index], b[index]));
        }
        let result = length(&mut self.ir, &a);
        self.define(inst, &[result])
    }

    /// The geometric functions that give a vector.
    fn direction(&mut self, inst: Instruction<'_>, function: Glsl) -> Result<()> {
        let (shape, a) = self.floats(inst, FIRST)?;
        if function == Glsl::Normalize {
            let square = self.ir.dot(&a, &a);
            let scale = self.ir.unary(Op::FRsq, square);
            return self.define_each(inst, shape, |ir, index| match shape.len {
                1 => ir.unary(Op::FSign, a[0]),
                _ => ir.mul(a[index], scale),
            });
        }
        let b = self.vector_like(inst.word(FIRST + 1), shape)?;
        match function {
            Glsl::Cross => {
                ensure!(shape.len == 3, "a cross product takes three components");
                self.define_each(inst, shape, |ir, index| {
                    let (next, last) = ((index + 1) % 3, (index + 2) % 3);
                    let (forward, backward) = (ir.mul(a[next], b[last]), ir.mul(a[last], b[next]));
                    ir.sub(forward, backward)
                })
            }
            Glsl::FaceForward => {
                let reference = self.vector_like(inst.word(FIRST + 2), shape)?;
                let cosine = self.ir.dot(&reference, &b);
                let faces = self.ir.is_below(cosine, 0.0);
                self.define_each(inst, shape, |ir, index| {
                    let flipped = ir.unary(Op::FNeg, a[index]);
                    ir.select(faces, a[index], flipped)
                })
            }
            Glsl::Reflect => {
                let cosine = self.ir.dot(&a, &b);
                let scale = self.ir.with_float(Op::FMul, cosine, -2.0);
                self.define_each(inst, shape, |ir, index| ir.mad(b[index], scale, a[index]))
            }
            _ => {
                let eta = self.vector(inst.word(FIRST + 2))?;
                ensure!(eta.scalar.is_float() && eta.len() == 1, "the ratio is not one float");
                let ir = &mut self.ir;
                let eta = super::resize_float(ir, eta[0], shape.scalar.ir());
                let (cosine, zero, one, minus_one) =
                    (ir.dot(&a, &b), ir.like(eta, 0.0), ir.like(eta, 1.0), ir.like(eta, -1.0));
                let (eta_squared, minus_sine_squared) = (ir.mul(eta, eta), ir.mad(cosine, cosine, minus_one));
                let k = ir.mad(eta_squared, minus_sine_squared, one);
                let (reflects, root) = (ir.is_below(k, 0.0), ir.unary(Op::FSqrt, k));
                let scale = ir.mad(eta, cosine, root);
                self.define_each(inst, shape, |ir, index| {
                    let (along, across) = (ir.mul(eta, a[index]), ir.mul(scale, b[index]));
                    let refracted = ir.sub(along, across);
                    ir.select(reflects, zero, refracted)
                })
            }
        }
    }
}
