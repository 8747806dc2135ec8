//! Cooperative matrices, whose components are dealt to the lanes of a subgroup.
//!
//! A matrix's flat form is the 32-bit words that the hardware's product takes, so a chain of products never repacks them.

mod layout;
mod memory;
mod product;

pub use layout::Matrix;

use crate::importer::{Importer, Run};
use crate::math::compare_uint;
use crate::module::Instruction;
use crate::storage::{Place, Pointer};
use crate::types::{Class, Scalar, Type, TypeRef, leaf};
use kiln_engine::ir::Op;
use kiln_engine::pipeline::Stage;
use kiln_engine::{Result, Value};
use kiln_passes::lowering::Values;
use spirv::{CooperativeMatrixUse, Op as Spv, Scope};

impl Importer<'_> {
    /// The lanes that share a matrix. The first matrix settles that for the shader.
    fn matrix_lanes(&mut self) -> Result<u32> {
        self.expect_stage(Stage::Compute, "cooperative matrices")?;
        if let Some(target) = self.target.without_matrices {
            return Err(unsupported!("cooperative matrices on {target}"));
        }
        let (target, info) = (self.target, self.ir.info());
        let invocations = info.workgroup_invocations();
        let lanes = target.subgroup_size.unwrap_or(if invocations.is_multiple_of(64) { 64 } else { 32 });
        ensure!(
            matches!(lanes, 32 | 64) && invocations != 0 && invocations.is_multiple_of(lanes),
            "cooperative matrices need full subgroups, but the workgroup has {invocations} invocations and a subgroup {lanes}"
        );
        (info.tile_layout, info.subgroup_size) = (Some(target.layout), lanes);
        Ok(lanes)
    }

    pub fn cooperative_type(&mut self, inst: Instruction<'_>) -> Result<Type> {
        let (id, component) = (inst.word(0), *self.type_of(inst.word(1))?);
        let [scope, rows, columns, role] = [2, 3, 4, 5].map(|word| self.literal(inst.word(word)));
        let (rows, columns) = (rows?, columns?);
        let role = CooperativeMatrixUse::from_u32(role?).ok_or_else(|| invalid!("matrix %{id} has no valid use"))?;
        let is_number = component.class == Class::Scalar && component.scalar != Scalar::Bool;
        ensure!(is_number && rows != 0 && columns != 0, "%{id} is no valid cooperative matrix type");
        crate::limits::MATRIX_SIDE.check(rows.max(columns) as usize)?;
        if scope? != Scope::Subgroup as u32 || component.scalar.bits() > 32 {
            return Err(unsupported!("cooperative matrices beyond a subgroup or with 64-bit components"));
        }
        let matrix = Matrix::new(&component, role, [rows, columns], self.target.layout, self.matrix_lanes()?);
        let matrices = &mut self.tables.types.matrices;
        matrices.push(matrix);
        let mut ty = leaf(Class::Cooperative, Scalar::I32, matrix.words());
        ty.detail = matrices.len() as u32 - 1;
        Ok(ty)
    }

    fn matrix_of(&self, ty: TypeRef) -> Result<Matrix> {
        let ty = &self.tables.types[ty];
        ensure!(ty.class == Class::Cooperative, "%{} is not a cooperative matrix type", ty.id);
        Ok(self.tables.types.matrices[ty.detail as usize])
    }

    /// A matrix operand and its words.
    fn matrix_operand(&mut self, id: u32) -> Result<(Matrix, Values)> {
        let run = self.run(id)?;
        self.matrix_words(run)
    }

    fn matrix_words(&mut self, run: Run) -> Result<(Matrix, Values)> {
        let matrix = self.matrix_of(run.ty)?;
        self.spend(matrix.len() as usize)?;
        Ok((matrix, (0..matrix.words()).map(|word| self.scalar_in(run, word)).collect()))
    }

    fn components(&mut self, run: Run) -> Result<(Matrix, Values)> {
        let (matrix, words) = self.matrix_words(run)?;
        Ok((matrix, matrix.unpack(&mut self.ir, &words)))
    }

    fn run_from(&mut self, ty: TypeRef, values: &[Value]) -> Run {
        let run = self.next_run(ty);
        self.scalars.extend_from_slice(values);
        run
    }

    fn matrix_from(&mut self, ty: TypeRef, components: &[Value]) -> Result<Run> {
        self.spend(components.len())?;
        let words = self.matrix_of(ty)?.pack(&mut self.ir, components);
        Ok(self.run_from(ty, &words))
    }

    /// A matrix with one value in all its components.
    pub fn filled_matrix(&mut self, inst: Instruction<'_>, ty: TypeRef) -> Result<()> {
        let matrix = self.matrix_of(ty)?;
        let value = self.scalar_of(inst.word(2), matrix.scalar())?;
        let run = self.matrix_from(ty, &Values::from_elem(value, matrix.len() as usize))?;
        self.bind(inst.result(), run)
    }

    /// Translates the instruction if it works on a cooperative matrix other than by moving it whole, and tells if it did.
    pub fn cooperative_instruction(&mut self, inst: Instruction<'_>) -> Result<bool> {
        use Spv::*;
        match inst.op() {
            CooperativeMatrixLoadKHR => self.load_matrix(inst)?,
            CooperativeMatrixStoreKHR => self.store_matrix(inst)?,
            CooperativeMatrixMulAddKHR => self.multiply_matrices(inst)?,
            CooperativeMatrixLengthKHR => {
                let ty = self.type_ref(inst.word(2))?;
                let length = self.ir.uint(self.matrix_of(ty)?.len());
                self.define(inst, &[length])?;
            }
            CompositeExtract => return self.extract_component(inst),
            CompositeInsert => return self.insert_component(inst),
            FNegate | SNegate | FAdd | IAdd | FSub | ISub | FMul | IMul | FDiv | SDiv | UDiv | MatrixTimesScalar
            | ConvertFToU | ConvertFToS | ConvertSToF | ConvertUToF | UConvert | SConvert | FConvert | Bitcast
                if self.type_of(inst.word(0))?.class == Class::Cooperative =>
            {
                self.each_component(inst)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Runs the scalar form of the instruction on each component, with the operands' ids standing for that component.
    fn each_component(&mut self, inst: Instruction<'_>) -> Result<()> {
        let ty = self.type_ref(inst.word(0))?;
        let (result, ids) = (self.matrix_of(ty)?, inst.words_from(2));
        ensure!(matches!(ids.len(), 1 | 2), "the instruction has the wrong number of operands");
        let scales = inst.is(Spv::MatrixTimesScalar);
        let mut operands = smallvec::SmallVec::<[_; 2]>::new();
        for &id in &ids[..if scales { 1 } else { ids.len() }] {
            let run = self.run(id)?;
            let (matrix, components) = self.components(run)?;
            ensure!(matrix.is_shaped_like(&result), "%{id} differs from the result in size or use");
            operands.push((id, run, self.run_from(matrix.component, &components)));
        }
        let product = if result.scalar().is_float() { Spv::FMul } else { Spv::IMul };
        let mut words = smallvec::SmallVec::<[u32; 5]>::from_slice(inst.0);
        words[0] = if scales { product as u32 } else { words[0] };
        words[1] = self.tables.types[result.component].id;
        let mut components = Values::new();
        for index in 0..result.len() {
            for &(id, _, all) in &operands {
                self.bind(id, Run { start: all.start + index, ..all })?;
            }
            self.execute_with_care(Instruction(&words))?;
            components.push(self.scalar_of(inst.result(), result.scalar())?);
        }
        operands.iter().try_for_each(|&(id, whole, _)| self.bind(id, whole))?;
        let run = self.matrix_from(ty, &components)?;
        self.bind(inst.result(), run)
    }

    /// The matrix and the index of its component, if a list of indices ends in one.
    fn indexed_matrix(&mut self, whole: Run, indices: &[u32]) -> Result<Option<(Run, Value)>> {
        let Some((&index, path)) = indices.split_last() else { return Ok(None) };
        let (ty, first) = self.find_part(whole.ty, path)?;
        let is_matrix = self.tables.types[ty].class == Class::Cooperative;
        Ok(is_matrix.then(|| (Run { ty, start: whole.start + first }, self.ir.uint(index))))
    }

    fn extract_component(&mut self, inst: Instruction<'_>) -> Result<bool> {
        let whole = self.run(inst.word(2))?;
        let Some((matrix, index)) = self.indexed_matrix(whole, inst.words_from(3))? else { return Ok(false) };
        let component = self.component_at(matrix, index)?;
        self.bind(inst.result(), component).map(|()| true)
    }

    fn insert_component(&mut self, inst: Instruction<'_>) -> Result<bool> {
        let whole = self.run(inst.word(3))?;
        let Some((matrix, index)) = self.indexed_matrix(whole, inst.words_from(4))? else { return Ok(false) };
        let component = self.run(inst.word(2))?;
        let changed = self.with_component(matrix, index, component)?;
        self.replace_part(inst, whole, matrix.start - whole.start, changed).map(|()| true)
    }

    fn component_at(&mut self, matrix: Run, index: Value) -> Result<Run> {
        let (matrix, components) = self.components(matrix)?;
        let picked = (1..).zip(&components[1..]).fold(components[0], |other, (place, &component)| {
            let here = compare_uint(&mut self.ir, Op::IEq, index, place);
            self.ir.select(here, component, other)
        });
        Ok(self.run_from(matrix.component, &[picked]))
    }

    fn with_component(&mut self, matrix: Run, index: Value, component: Run) -> Result<Run> {
        let (found, mut components) = self.components(matrix)?;
        self.tables.types.expect_same(component.ty, found.component)?;
        let value = self.scalar_in(component, 0);
        for (place, old) in (0..).zip(&mut components) {
            let here = compare_uint(&mut self.ir, Op::IEq, index, place);
            *old = self.ir.select(here, value, *old);
        }
        self.matrix_from(matrix.ty, &components)
    }

    /// Moves a pointer from a matrix to one of its components.
    pub fn enter_matrix(&mut self, pointer: &mut Pointer, index: Value) -> Result<()> {
        let (component, matrices) = (self.matrix_of(pointer.ty)?.component, &mut self.tables.indexed_matrices);
        matrices.push(*pointer);
        *pointer = Pointer { base: index, ..Pointer::new(Place::Component, component, matrices.len() as u32 - 1) };
        Ok(())
    }

    pub fn load_component(&mut self, pointer: &Pointer) -> Result<Run> {
        let (whole, index) = (self.tables.indexed_matrices[pointer.root as usize], self.ir.reach(pointer.base));
        let matrix = self.load(&whole)?;
        self.component_at(matrix, index)
    }

    pub fn store_component(&mut self, pointer: &Pointer, component: Run) -> Result<()> {
        let (whole, index) = (self.tables.indexed_matrices[pointer.root as usize], self.ir.reach(pointer.base));
        let matrix = self.load(&whole)?;
        let changed = self.with_component(matrix, index, component)?;
        self.store(&whole, changed)
    }
}
