//! Chains of matrix products.
//!
//! A vector is cheaper to multiply by each factor in turn than by their product. So a product of two matrices is only
//! noted, and is computed where something first needs its elements, or before a loop that might.

use super::matrix::Matrix;
use crate::importer::{Importer, Run};
use crate::module::{Id, Instruction, Kind};
use crate::types::TypeRef;
use kiln_engine::ir::{Modifiers, SourceLine};
use kiln_engine::{Result, Value};
use spirv::Op as Spv;

/// Past this many vectors the product pays for itself.
const MOST_USES: u32 = 4;
/// How many of the latest products are searched for a matrix, and how deeply products may wait for others.
const RECENT_PRODUCTS: usize = 6;

#[derive(Clone, Copy)]
struct Factor {
    /// Only its shape, if it waits.
    matrix: Matrix,
    /// The product that it waits for.
    product: Option<u32>,
}

impl From<Matrix> for Factor {
    fn from(matrix: Matrix) -> Factor {
        Factor { matrix, product: None }
    }
}

#[derive(Clone, Copy)]
struct Product {
    factors: [Factor; 2],
    /// The elements from when it was last computed, or none.
    result: Matrix,
    /// The length of the longest chain of products that it waits for, with itself.
    depth: usize,
    loop_depth: u32,
    uses: u32,
    float_flags: Modifiers,
    line: SourceLine,
}

#[derive(Default)]
pub struct Products {
    all: Vec<Product>,
    /// How many there were when a loop last began.
    settled: usize,
}

impl Products {
    pub fn reset(&mut self) {
        self.all.clear();
        self.settled = 0;
    }
}

impl Importer<'_> {
    #[inline(never)]
    pub fn matrix_product(&mut self, inst: Instruction<'_>) -> Result<()> {
        let left = self.factor(inst.word(2), inst.is(Spv::VectorTimesMatrix))?;
        let right = self.factor(inst.word(3), inst.is(Spv::OuterProduct))?;
        let fits = left.matrix.columns == right.matrix.rows && left.matrix.scalar == right.matrix.scalar;
        ensure!(fits, "the operands do not fit each other");
        match self.multiply(&left, &right, RECENT_PRODUCTS)? {
            Factor { matrix, product: None } => self.define_matrix(inst, &matrix),
            Factor { matrix, product: Some(index) } => {
                let ty = self.type_holding(inst, &matrix)?;
                self.bind_as(inst.result(), Kind::Product, ty, index)
            }
        }
    }

    fn factor(&mut self, id: u32, is_row: bool) -> Result<Factor> {
        match *self.module.id(id)? {
            _ if is_row => Ok(self.matrix(id)?.transposed().into()),
            Id { kind: Kind::Product, data, .. } => {
                Ok(Factor { matrix: self.tables.products.all[data as usize].result, product: Some(data) })
            }
            _ => self.matrix(id).map(Factor::from),
        }
    }

    fn multiply(&mut self, left: &Factor, right: &Factor, depth: usize) -> Result<Factor> {
        let may_regroup = !self.module.facts.has_invariant_outputs
            && !self.ir.float_flags.has(Modifiers::EXACT)
            && self.ir.shader.info.preserve_specials == 0
            && depth > 0;
        let (rows, inner, columns) = (left.matrix.rows, left.matrix.columns, right.matrix.columns);
        if may_regroup
            && columns == 1
            && let Some([first, second]) = self.factors_of(left)
        {
            let inner = self.multiply(&second, right, depth - 1)?;
            return self.multiply(&first, &inner, depth - 1);
        }
        if may_regroup
            && rows == 1
            && let Some([first, second]) = self.factors_of(right)
        {
            let inner = self.multiply(left, &first, depth - 1)?;
            return self.multiply(&inner, &second, depth - 1);
        }
        if !may_regroup || rows.min(inner).min(columns) == 1 {
            return self.times(left, right).map(Factor::from);
        }
        let products = &mut self.tables.products.all;
        let depth_of = |factor: &Factor| factor.product.map_or(0, |index| products[index as usize].depth);
        let (index, depth) = (products.len() as u32, 1 + depth_of(left).max(depth_of(right)));
        let result = Matrix { elements: [Value::NONE; 16], columns, ..left.matrix };
        let (loop_depth, float_flags, line) = (self.tables.control.loop_depth(), self.ir.float_flags, self.ir.line);
        products.push(Product { factors: [*left, *right], result, depth, loop_depth, uses: 0, float_flags, line });
        self.spend(size_of::<Product>() / 4)?;
        self.ir.info().chains_matrices = Some(!self.target.has_preamble);
        if self.target.has_preamble || depth > RECENT_PRODUCTS {
            return self.computed(index).map(Factor::from);
        }
        Ok(Factor { matrix: result, product: Some(index) })
    }

    fn times(&mut self, left: &Factor, right: &Factor) -> Result<Matrix> {
        let (left, right) = (self.elements_of(left)?, self.elements_of(right)?);
        Ok(left.times(&mut self.ir, &right))
    }

    fn elements_of(&mut self, &Factor { mut matrix, product }: &Factor) -> Result<Matrix> {
        if let Some(index) = product {
            return self.computed(index);
        }
        matrix.elements[..matrix.columns * matrix.rows]
            .iter_mut()
            .for_each(|element| *element = self.ir.reach(*element));
        Ok(matrix)
    }

    fn is_at_hand(&self, matrix: &Matrix) -> bool {
        matrix.flat().iter().all(|&element| element.is_some() && self.ir.is_in_scope(element))
    }

    fn has_factors_at_hand(&self, index: usize) -> bool {
        let factors = &self.tables.products.all[index].factors;
        factors.iter().all(|factor| factor.product.is_some() || self.is_at_hand(&factor.matrix))
    }

    /// A product's elements. The place where they were last computed need not lie on the way here.
    fn computed(&mut self, index: u32) -> Result<Matrix> {
        let Product { factors: [left, right], result, float_flags, line, .. } =
            self.tables.products.all[index as usize];
        if self.is_at_hand(&result) {
            return Ok(result);
        }
        self.spend(result.flat().len())?;
        let around = (self.ir.float_flags, self.ir.line);
        (self.ir.float_flags, self.ir.line) = (float_flags, line);
        let result = self.times(&left, &right)?;
        (self.ir.float_flags, self.ir.line) = around;
        self.tables.products.all[index as usize].result = result;
        Ok(result)
    }

    pub fn product_run(&mut self, index: u32, ty: TypeRef) -> Result<Run> {
        self.spend(ty.short_len() as usize)?;
        let result = self.computed(index)?;
        Ok(self.matrix_run(ty, &result))
    }

    /// Computes the products that a loop would otherwise compute in each iteration.
    pub fn settle_products(&mut self) -> Result<()> {
        let count = self.tables.products.all.len();
        for index in std::mem::replace(&mut self.tables.products.settled, count)..count {
            if self.has_factors_at_hand(index) {
                self.computed(index as u32)?;
            }
        }
        Ok(())
    }

    /// The factors of a matrix that is a product, if they should take its place.
    fn factors_of(&mut self, factor: &Factor) -> Option<[Factor; 2]> {
        let (products, loop_depth) = (&mut self.tables.products.all, self.tables.control.loop_depth());
        let mut recent = (0..products.len()).rev().take(RECENT_PRODUCTS);
        let is_result = |&index: &usize| products[index].result == factor.matrix;
        let index = factor.product.map(|index| index as usize).or_else(|| recent.find(is_result))?;
        let product = Some(&mut products[index]).filter(|product| product.loop_depth == loop_depth)?;
        product.uses += 1;
        let (factors, uses) = (product.factors, product.uses);
        (!self.target.has_preamble && uses <= MOST_USES && self.has_factors_at_hand(index)).then_some(factors)
    }
}
