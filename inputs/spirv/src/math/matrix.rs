//! Arithmetic on matrices and vectors: products, determinants and inverses.

use super::Floats;
use crate::importer::{Importer, Run};
use crate::module::Instruction;
use crate::types::{Class, Scalar, TypeRef};
use kiln_engine::ir::Op;
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;

/// A float matrix, or a vector as one column.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Matrix {
    /// Column after column, and then none.
    pub elements: [Value; 16],
    pub columns: usize,
    pub rows: usize,
    pub scalar: Scalar,
}

impl Matrix {
    /// Each element is the dot product of a row of this matrix and a column of `right`, summed as `Floats::dot` does.
    pub fn times(&self, ir: &mut Builder<'_>, right: &Matrix) -> Matrix {
        let (mut elements, last) = ([Value::NONE; 16], self.columns - 1);
        for column in 0..right.columns {
            for row in 0..self.rows {
                let mut sum = ir.mul(self.at(last, row), right.at(column, last));
                for index in (0..last).rev() {
                    sum = ir.mad(self.at(index, row), right.at(column, index), sum);
                }
                elements[column * self.rows + row] = sum;
            }
        }
        Matrix { elements, columns: right.columns, ..*self }
    }

    pub fn transposed(&self) -> Matrix {
        let mut transposed = Matrix { columns: self.rows, rows: self.columns, ..*self };
        for column in 0..self.columns {
            for row in 0..self.rows {
                transposed.elements[row * self.columns + column] = self.at(column, row);
            }
        }
        transposed
    }

    #[inline(always)]
    fn at(&self, column: usize, row: usize) -> Value {
        self.elements[column * self.rows + row]
    }

    pub fn flat(&self) -> &[Value] {
        &self.elements[..self.columns * self.rows]
    }

    /// The determinant of the columns and rows in two masks. Value numbering shares the minors.
    fn minor(&self, ir: &mut Builder<'_>, columns: u32, rows: u32) -> Value {
        // Expanding along a column whose partner is gone leaves minors of the first two or the last two columns.
        let column =
            if columns & 0b1100 == 0b1100 || columns < 0b100 { columns.trailing_zeros() } else { columns.ilog2() };
        let others = columns & !(1 << column);
        let mut negative = (others & ((1 << column) - 1)).count_ones() % 2 == 1;
        let mut sum = Value::NONE;
        for row in (0..self.rows).filter(|row| rows >> row & 1 != 0) {
            let mut term = self.at(column as usize, row);
            if others != 0 {
                let rest = self.minor(ir, others, rows & !(1 << row));
                term = ir.mul(term, rest);
            }
            term = if negative { ir.unary(Op::FNeg, term) } else { term };
            sum = if sum.is_none() { term } else { ir.add(sum, term) };
            negative = !negative;
        }
        sum
    }

    fn inverse(&self, ir: &mut Builder<'_>) -> Matrix {
        let (size, all) = (self.rows, (1 << self.rows) - 1);
        let mut cofactors = *self;
        for (column, row) in (0..size * size).map(|index| (index / size, index % size)) {
            let minor = self.minor(ir, all ^ 1 << column, all ^ 1 << row);
            cofactors.elements[column * size + row] =
                if (column + row) % 2 == 1 { ir.unary(Op::FNeg, minor) } else { minor };
        }
        let determinant = ir.dot(&self.elements[..size], &cofactors.elements[..size]);
        let scale = ir.unary(Op::FRcp, determinant);
        for element in &mut cofactors.elements[..size * size] {
            *element = ir.mul(*element, scale);
        }
        cofactors.transposed()
    }
}

impl Importer<'_> {
    pub(super) fn matrix(&mut self, id: u32) -> Result<Matrix> {
        let run = self.run(id)?;
        let ty = &self.tables.types[run.ty];
        ensure!(
            matches!(ty.class, Class::Vector | Class::Matrix) && ty.scalar.is_float(),
            "%{id} is no float matrix or vector"
        );
        let (columns, rows) = match ty.class {
            Class::Matrix => (ty.count as usize, ty.element.short_len() as usize),
            _ => (1, ty.count as usize),
        };
        let mut matrix = Matrix { elements: [Value::NONE; 16], columns, rows, scalar: ty.scalar };
        for (index, element) in (0..).zip(&mut matrix.elements[..columns * rows]) {
            *element = self.scalar_in(run, index);
        }
        Ok(matrix)
    }

    /// The result type of an instruction that gives a matrix of this shape.
    pub(super) fn type_holding(&mut self, inst: Instruction<'_>, matrix: &Matrix) -> Result<TypeRef> {
        let ty = self.type_ref(inst.word(0))?;
        ensure!(ty.holds(matrix.scalar, matrix.flat().len()), "the result has the wrong type");
        Ok(ty)
    }

    pub(super) fn matrix_run(&mut self, ty: TypeRef, matrix: &Matrix) -> Run {
        let run = self.next_run(ty);
        self.scalars.extend(matrix.elements);
        self.scalars.truncate(run.start as usize + matrix.flat().len());
        run
    }

    pub(super) fn define_matrix(&mut self, inst: Instruction<'_>, matrix: &Matrix) -> Result<()> {
        let ty = self.type_holding(inst, matrix)?;
        let run = self.matrix_run(ty, matrix);
        self.bind(inst.result(), run)
    }

    pub fn scale(&mut self, inst: Instruction<'_>) -> Result<()> {
        let ty = self.type_ref(inst.word(0))?;
        ensure!(ty.scalar().is_float() && ty.short_len() <= 16, "the result is no float matrix or vector");
        let (scaled, factor) = (self.run_of(inst.word(2), ty)?, self.scalar_of(inst.word(3), ty.scalar())?);
        let run = self.next_run(ty);
        for index in 0..ty.short_len() {
            let element = self.scalar_in(scaled, index);
            let product = self.ir.mul(element, factor);
            self.scalars.push(product);
        }
        self.bind(inst.result(), run)
    }

    pub fn dot_instruction(&mut self, inst: Instruction<'_>) -> Result<()> {
        let a = self.vector(inst.word(2))?;
        let b = self.vector_of(inst.word(3), a.scalar, a.len())?;
        ensure!(a.scalar.is_float(), "the operands are not floats");
        let sum = self.ir.dot(&a, &b);
        self.define(inst, &[sum])
    }

    pub fn transpose(&mut self, inst: Instruction<'_>) -> Result<()> {
        let transposed = self.matrix(inst.word(2))?.transposed();
        self.define_matrix(inst, &transposed)
    }

    fn square_matrix(&mut self, id: u32) -> Result<Matrix> {
        let matrix = self.matrix(id)?;
        ensure!(matrix.rows == matrix.columns, "%{id} is not a square matrix");
        Ok(matrix)
    }

    pub(super) fn determinant(&mut self, inst: Instruction<'_>) -> Result<()> {
        let matrix = self.square_matrix(inst.word(4))?;
        let all = (1 << matrix.rows) - 1;
        let determinant = matrix.minor(&mut self.ir, all, all);
        self.define(inst, &[determinant])
    }

    pub(super) fn inverse(&mut self, inst: Instruction<'_>) -> Result<()> {
        let inverse = self.square_matrix(inst.word(4))?.inverse(&mut self.ir);
        self.define_matrix(inst, &inverse)
    }
}
