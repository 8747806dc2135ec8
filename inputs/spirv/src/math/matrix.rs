//! Products of vectors and matrices, determinants and inverses.

use super::Floats;
use crate::importer::Importer;
use crate::module::Instruction;
use crate::types::{Class, Scalar};
use kiln_engine::ir::{Modifiers, Op};
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;
use smallvec::SmallVec;
use spirv::Op as Spv;

type Elements = SmallVec<[Value; 16]>;

/// A float matrix, or a vector as one column.
#[derive(Clone, Copy, PartialEq)]
struct Matrix {
    elements: [[Value; 4]; 4],
    columns: usize,
    rows: usize,
    scalar: Scalar,
}

/// A product of two matrices. A vector is cheaper to multiply by each in turn, and the product is then dead.
#[derive(Clone, Copy)]
pub struct Product {
    factors: [Matrix; 2],
    result: Matrix,
    loop_depth: u32,
    uses: u32,
}

/// Past this many vectors the product pays for itself.
const MOST_USES: u32 = 4;
/// How many of the latest products are searched.
const RECENT_PRODUCTS: usize = 6;

impl Matrix {
    /// Each element is the dot product of a row of this matrix and a column of `right`.
    fn times(&self, ir: &mut Builder<'_>, right: &Matrix) -> Matrix {
        let (rows, mut elements) = (self.transposed(), [[Value::NONE; 4]; 4]);
        for (column, elements) in elements[..right.columns].iter_mut().enumerate() {
            for (row, element) in elements[..self.rows].iter_mut().enumerate() {
                *element = ir.dot(rows.column(row), right.column(column));
            }
        }
        Matrix { elements, columns: right.columns, ..*self }
    }

    fn transposed(&self) -> Matrix {
        let elements = std::array::from_fn(|column| std::array::from_fn(|row| self.elements[row][column]));
        Matrix { elements, columns: self.rows, rows: self.columns, scalar: self.scalar }
    }

    fn column(&self, index: usize) -> &[Value] {
        &self.elements[index][..self.rows]
    }

    fn flat(&self) -> Elements {
        (0..self.columns).flat_map(|column| self.column(column)).copied().collect()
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
            let mut term = self.elements[column as usize][row];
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
            cofactors.elements[column][row] = if (column + row) % 2 == 1 { ir.unary(Op::FNeg, minor) } else { minor };
        }
        let determinant = ir.dot(self.column(0), cofactors.column(0));
        let scale = ir.unary(Op::FRcp, determinant);
        for element in cofactors.elements[..size].iter_mut().flat_map(|column| &mut column[..size]) {
            *element = ir.mul(*element, scale);
        }
        cofactors.transposed()
    }
}

impl Importer<'_> {
    fn matrix(&mut self, id: u32) -> Result<Matrix> {
        let run = self.run(id)?;
        let ty = &self.tables.types[run.ty];
        ensure!(
            matches!(ty.class, Class::Vector | Class::Matrix) && ty.scalar.is_float(),
            "%{id} is no float matrix or vector"
        );
        let columns = if ty.class == Class::Matrix { ty.count as usize } else { 1 };
        let (rows, scalar) = (ty.len as usize / columns, ty.scalar);
        let mut elements = [[Value::NONE; 4]; 4];
        for (column, elements) in elements[..columns].iter_mut().enumerate() {
            for (row, element) in elements[..rows].iter_mut().enumerate() {
                *element = self.scalar_in(run, (column * rows + row) as u32);
            }
        }
        Ok(Matrix { elements, columns, rows, scalar })
    }

    pub fn scale(&mut self, inst: Instruction<'_>) -> Result<()> {
        let ty = self.type_ref(inst.word(0))?;
        ensure!(ty.scalar().is_float() && ty.short_len() <= 16, "the result is no float matrix or vector");
        let (scaled, factor) = (self.run_of(inst.word(2), ty)?, self.scalar_of(inst.word(3), ty.scalar())?);
        let run = self.next_run(ty);
        for index in 0..ty.short_len() {
            let element = self.scalar_in(scaled, index);
            let product = self.ir.mul(element, factor);
            self.tables.scalars.push(product);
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

    pub fn matrix_product(&mut self, inst: Instruction<'_>) -> Result<()> {
        let (left, right) = (self.matrix(inst.word(2))?, self.matrix(inst.word(3))?);
        let left = if inst.is(Spv::VectorTimesMatrix) { left.transposed() } else { left };
        let right = if inst.is(Spv::OuterProduct) { right.transposed() } else { right };
        ensure!(left.columns == right.rows && left.scalar == right.scalar, "the operands do not fit each other");
        let product = self.multiply(&left, &right, RECENT_PRODUCTS);
        self.define(inst, &product.flat())
    }

    fn multiply(&mut self, left: &Matrix, right: &Matrix, depth: usize) -> Matrix {
        let may_regroup = !self.module.facts.has_invariant_outputs
            && !self.ir.float_flags.has(Modifiers::EXACT)
            && self.ir.shader.info.preserve_specials == 0
            && depth > 0;
        if may_regroup
            && right.columns == 1
            && let Some([first, second]) = self.factors_of(left)
        {
            let inner = self.multiply(&second, right, depth - 1);
            return self.multiply(&first, &inner, depth - 1);
        }
        if may_regroup
            && left.rows == 1
            && let Some([first, second]) = self.factors_of(right)
        {
            let inner = self.multiply(left, &first, depth - 1);
            return self.multiply(&inner, &second, depth - 1);
        }
        let result = left.times(&mut self.ir, right);
        if may_regroup && left.columns.min(left.rows).min(right.columns) > 1 {
            self.tables.products.push(Product {
                factors: [*left, *right],
                result,
                loop_depth: self.tables.control.loop_depth(),
                uses: 0,
            });
        }
        result
    }

    /// The factors of a matrix that is a recent product, if they should take its place.
    fn factors_of(&mut self, matrix: &Matrix) -> Option<[Matrix; 2]> {
        let loop_depth = self.tables.control.loop_depth();
        let mut recent = self.tables.products.iter_mut().rev().take(RECENT_PRODUCTS);
        let product = recent.find(|product| product.result == *matrix && product.loop_depth == loop_depth)?;
        product.uses += 1;
        self.ir.info().chains_matrices = Some(!self.target.has_preamble);
        let is_at_hand = |factor: &Matrix| factor.flat().iter().all(|&element| self.ir.is_in_scope(element));
        Some(product.factors)
            .filter(|factors| !self.target.has_preamble && product.uses <= MOST_USES && factors.iter().all(is_at_hand))
    }

    pub fn transpose(&mut self, inst: Instruction<'_>) -> Result<()> {
        let elements = self.matrix(inst.word(2))?.transposed().flat();
        self.define(inst, &elements)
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
        let elements = self.square_matrix(inst.word(4))?.inverse(&mut self.ir).flat();
        self.define(inst, &elements)
    }
}
