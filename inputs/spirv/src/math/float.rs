//! The float instructions of the core set.

use super::{Compared, Floats};
use crate::importer::{Importer, Run, Shape, Vector};
use crate::module::Instruction;
use crate::types::{Class, Scalar};
use kiln_engine::ir::{Derivative, Modifiers, Op, Type};
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;
use spirv::Op as Spv;

/// A comparison whose answer for NaNs and infinities is the point of it.
fn compare_exactly(ir: &mut Builder<'_>, op: Op, a: Value, b: Value) -> Value {
    ir.arithmetic(op, Type::BOOL, [a, b, Value::NONE], Modifiers::EXACT)
}

impl Importer<'_> {
    /// The result type, and the operand at word `first`, which has that type.
    pub(super) fn floats(&mut self, inst: Instruction<'_>, first: usize) -> Result<(Shape, Vector)> {
        let shape = self.float_shape(inst)?;
        Ok((shape, self.vector_like(inst.word(first), shape)?))
    }

    /// Applies a function to each component of `N` operands that have the result's type.
    #[inline(never)]
    pub fn map_floats<const N: usize>(
        &mut self,
        inst: Instruction<'_>,
        first: usize,
        function: impl Fn(&mut Builder<'_>, [Value; N]) -> Value,
    ) -> Result<()> {
        let ty = self.type_ref(inst.word(0))?;
        let (shape, mut operands) =
            (Shape { ty, scalar: ty.scalar(), len: ty.short_len() as usize }, [self.next_run(ty); N]);
        if ty.is_scalar_or_vector() && ty.has_floats() {
            operands = self.runs_like(inst, first, shape)?;
        } else {
            self.matrix_operands(inst, first, shape, &mut operands)?;
        }
        self.map(inst, shape, operands, function)
    }

    /// glslang leaves HLSL's functions on whole matrices, with scalars or columns that stand for all their like.
    #[cold]
    fn matrix_operands(
        &mut self,
        inst: Instruction<'_>,
        first: usize,
        shape: Shape,
        operands: &mut [Run],
    ) -> Result<()> {
        let is_matrix = self.tables.types[shape.ty].class == Class::Matrix;
        ensure!(is_matrix && shape.ty.has_floats(), "the result is not of a float type");
        for (word, operand) in (first..).zip(operands) {
            *operand = self.run(inst.word(word))?;
            if !operand.ty.has_form_of(shape.ty) {
                let part = self.vector(inst.word(word))?;
                ensure!(part.scalar == shape.scalar, "an operand has the wrong type");
                *operand = self.fill(shape.ty, |_, index, _| part[index as usize % part.len()])?;
            }
        }
        Ok(())
    }

    pub fn float_unary(&mut self, inst: Instruction<'_>, first: usize, op: Op) -> Result<()> {
        self.map_floats(inst, first, |ir, [a]| ir.unary(op, a))
    }

    /// `op` only changes a bit, so a product follows it where denormals must be flushed.
    pub fn change_sign(&mut self, inst: Instruction<'_>, first: usize, op: Op) -> Result<()> {
        self.map_floats(inst, first, |ir, [a]| {
            let changed = ir.unary(op, a);
            if ir.shader.info.must_flush & ir.ty(a).halves == 0 {
                changed
            } else {
                ir.with_float(Op::FMul, changed, 1.0)
            }
        })
    }

    pub fn float_binary(&mut self, inst: Instruction<'_>, first: usize, op: Op) -> Result<()> {
        self.map_floats(inst, first, |ir, [a, b]| ir.binary(op, a, b))
    }

    /// Unlike GLSL's `Fma`, it always rounds once.
    pub fn fused_multiply_add(&mut self, inst: Instruction<'_>) -> Result<()> {
        self.map_floats(inst, 2, |ir, three| ir.arithmetic(Op::FFma, ir.ty(three[0]), three, Modifiers::EXACT))
    }

    pub fn subtract_floats(&mut self, inst: Instruction<'_>) -> Result<()> {
        self.map_floats(inst, 2, |ir, [a, b]| ir.sub(a, b))
    }

    pub fn float_remainder(&mut self, inst: Instruction<'_>, rounding: Op) -> Result<()> {
        self.map_floats(inst, 2, |ir, [a, b]| {
            let quotient = ir.binary(Op::FDiv, a, b);
            let whole = ir.unary(rounding, quotient);
            let multiple = ir.mul(b, whole);
            ir.sub(a, multiple)
        })
    }

    pub fn quantize(&mut self, inst: Instruction<'_>) -> Result<()> {
        const LEAST_NORMAL_HALF: f64 = 1.0 / 16384.0;
        ensure!(self.shape(inst)?.scalar == Scalar::F32, "only 32-bit floats can be quantized");
        self.map_floats(inst, 2, |ir, [a]| {
            let half = ir.arithmetic(Op::FToHalfEven, Type::B16, [a, Value::NONE, Value::NONE], Modifiers::EXACT);
            let rounded = ir.arithmetic(Op::FToF, Type::B32, [half, Value::NONE, Value::NONE], Modifiers::EXACT);
            let (size, signed_zero) = (ir.unary(Op::FAbs, a), ir.with_uint(Op::And, a, 1 << 31));
            let is_tiny = ir.is_below(size, LEAST_NORMAL_HALF);
            ir.select(is_tiny, signed_zero, rounded)
        })
    }

    pub fn compare_floats(&mut self, inst: Instruction<'_>, op: Op, how: Compared) -> Result<()> {
        let (shape, operands) = self.compared(inst, how)?;
        ensure!(operands[0].ty.scalar().is_float(), "the operands are not floats");
        self.map(inst, shape, operands, |ir, [a, b]| match how {
            // Comparing a value with itself is a test for NaN.
            Compared::Plain | Compared::Swapped if a == b => compare_exactly(ir, op, a, b),
            Compared::Plain | Compared::Swapped => ir.compare(op, a, b),
            Compared::Negated | Compared::NegatedSwapped => {
                let ordered = compare_exactly(ir, op, a, b);
                ir.unary(Op::Not, ordered)
            }
        })
    }

    pub fn classify_float(&mut self, inst: Instruction<'_>) -> Result<()> {
        let a = self.vector(inst.word(2))?;
        ensure!(a.scalar.is_float(), "the operand is not a float");
        let ir = &mut self.ir;
        let results = a.map(|value| {
            if inst.is(Spv::IsNan) {
                return compare_exactly(ir, Op::FNeu, value, value);
            }
            let (size, infinity) = (ir.unary(Op::FAbs, value), ir.like(value, f64::INFINITY));
            compare_exactly(ir, Op::FEq, size, infinity)
        });
        self.define(inst, &results)
    }

    pub fn derivative(&mut self, inst: Instruction<'_>) -> Result<()> {
        self.expect_derivatives("a derivative")?;
        ensure!(self.shape(inst)?.scalar != Scalar::F64, "64-bit floats have no derivatives");
        let op = inst.op();
        let fine = matches!(op, Spv::DPdxFine | Spv::DPdyFine | Spv::FwidthFine);
        let along = |ir: &mut Builder<'_>, value, vertical| {
            ir.value(NewInst::from(Op::Derivative).with(Derivative { vertical, fine }), ir.ty(value), &[value])
        };
        self.map_floats(inst, 2, |ir, [a]| match op {
            Spv::DPdx | Spv::DPdxFine | Spv::DPdxCoarse => along(ir, a, false),
            Spv::DPdy | Spv::DPdyFine | Spv::DPdyCoarse => along(ir, a, true),
            _ => {
                let slopes = [false, true].map(|vertical| along(ir, a, vertical));
                let [x, y] = slopes.map(|slope| ir.unary(Op::FAbs, slope));
                ir.add(x, y)
            }
        })
    }
}
