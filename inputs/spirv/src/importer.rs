//! The state of one import, and the operands and results of instructions.

use crate::control::Control;
use crate::entry::EntryPoint;
use crate::invariance::Invariance;
use crate::limits;
use crate::module::{Id, Instruction, Kind, List, Module};
use crate::storage::{Pointer, Storage};
use crate::types::{Scalar, TypeRef, Types};
use kiln_engine::ir::Modifiers;
use kiln_engine::pipeline::{Stage, StageSource};
use kiln_engine::{Inst, Result, Value};
use kiln_passes::build::Builder;

#[derive(Default)]
pub struct Tables {
    pub types: Types,
    /// The memory of `Importer::scalars` between imports.
    scalars: Vec<Value>,
    pub storage: Storage,
    pub control: Control,
    pub invariance: Invariance,
    pub products: crate::math::Products,
    /// Declarations that wait for their operands.
    pub unresolved: Vec<u32>,
    /// The operands of the composite that is being built.
    pub parts: Vec<Run>,
    /// The image, coordinates and sample of each texel pointer.
    pub texels: Vec<(Run, Run, Value)>,
    /// The cooperative matrix behind each pointer to a component.
    pub indexed_matrices: Vec<Pointer>,
}

impl Tables {
    pub fn reset(&mut self) {
        self.types.reset();
        self.scalars.clear();
        self.storage.reset();
        self.control.reset();
        self.invariance.outputs.clear();
        self.unresolved.clear();
        self.texels.clear();
        self.products.reset();
        self.indexed_matrices.clear();
    }
}

pub struct Importer<'a> {
    pub source: &'a StageSource,
    pub words: &'a [u32],
    pub entry: EntryPoint<'a>,
    pub module: Module<'a>,
    /// The scalars of all results. A run never changes once it is written.
    pub scalars: Vec<Value>,
    pub tables: &'a mut Tables,
    pub ir: Builder<'a>,
    /// The flags of a float operation that has no decoration.
    pub float_flags: Modifiers,
    /// The 32-bit constant.
    pub zero: Value,
    /// How many declarations are being worked out, one inside the other.
    pub resolving: u32,
    pub target: crate::TargetFacts<'a>,
    steps: usize,
}

/// A value of any type, as a range of `Importer::scalars`.
#[derive(Clone, Copy)]
pub struct Run {
    pub ty: TypeRef,
    pub start: u32,
}

/// A scalar or vector whose values can be used in the current block.
#[derive(Clone, Copy)]
pub struct Vector {
    values: [Value; 4],
    len: u8,
    pub scalar: Scalar,
}

impl Vector {
    #[inline]
    pub fn from_fn(scalar: Scalar, len: usize, mut component: impl FnMut(usize) -> Value) -> Vector {
        let mut values = [Value::NONE; 4];
        for (index, value) in values.iter_mut().enumerate().take(len) {
            *value = component(index);
        }
        Vector { values, len: len as u8, scalar }
    }

    #[inline]
    pub fn map(self, mut change: impl FnMut(Value) -> Value) -> Vector {
        Vector::from_fn(self.scalar, self.len(), |index| change(self.values[index]))
    }
}

impl std::ops::Deref for Vector {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.values[..usize::from(self.len).min(4)]
    }
}

/// The type of a scalar or vector result.
#[derive(Clone, Copy)]
pub struct Shape {
    pub ty: TypeRef,
    pub scalar: Scalar,
    pub len: usize,
}

#[cold]
fn wrong_type(id: u32, scalar: Scalar, len: usize) -> kiln_engine::Error {
    invalid!("%{id} is not {len} x {scalar:?}")
}

impl<'a> Importer<'a> {
    pub fn new(
        source: &'a StageSource,
        target: crate::TargetFacts<'a>,
        entry: EntryPoint<'a>,
        module: Module<'a>,
        tables: &'a mut Tables,
        mut ir: Builder<'a>,
    ) -> Importer<'a> {
        let (words, zero, float_flags) = (&*source.spirv, ir.uint(0), Modifiers::NONE);
        Importer {
            source,
            words,
            entry,
            module,
            scalars: std::mem::take(&mut tables.scalars),
            tables,
            ir,
            float_flags,
            zero,
            resolving: 0,
            target,
            steps: 0,
        }
    }

    pub fn translate(mut self) -> Result<()> {
        self.define_number_types();
        self.apply_constant_modes()?;
        self.declare_globals()?;
        self.walk_entry_point()?;
        self.check_assumed_roots()?;
        self.store_outputs()?;
        self.tables.scalars = self.scalars;
        self.ir.finish()
    }

    #[inline(always)]
    pub fn instruction(&self, position: u32) -> Instruction<'a> {
        Instruction::at(self.words, position)
    }

    #[inline(always)]
    pub fn listed(&self, list: List) -> impl Iterator<Item = Instruction<'a>> + use<'a> {
        let lists = self.module.lists;
        Instruction::all(self.words, &lists[list])
    }

    /// The instruction that declares a type, constant or global variable.
    #[inline(always)]
    pub fn declaration(&self, id: u32) -> Result<Instruction<'a>> {
        let position = self.module.id(id)?.position;
        ensure!(position != 0, "%{id} is not declared");
        Ok(self.instruction(position))
    }

    pub fn expect_stage(&self, stage: Stage, what: &str) -> Result<()> {
        let found = self.source.stage;
        if found == stage { Ok(()) } else { Err(unsupported!("{what} in a {} shader", found.name())) }
    }

    /// Accounts for work that is about to be done, so that no input takes unbounded time or memory.
    #[inline(always)]
    pub fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps += steps;
        limits::INLINED_STEPS.check(self.steps)?;
        limits::INLINED_VALUES.check(self.ir.shader.count::<Value>() + self.ir.shader.count::<Inst>())
    }

    /// The number of scalars of a type. Many count as work; a few are covered by the words that ask for them.
    #[inline(always)]
    pub fn spend_on(&mut self, ty: TypeRef) -> Result<u32> {
        if ty.short_len() <= 4 { Ok(ty.short_len()) } else { self.spend_on_many(ty) }
    }

    fn spend_on_many(&mut self, ty: TypeRef) -> Result<u32> {
        let len = self.tables.types[ty].len;
        limits::SCALARS.check(len as usize)?;
        self.spend(len as usize)?;
        Ok(len)
    }

    /// Any operand. Its scalars may come from closed branches, so read them with [`Importer::scalar_in`].
    #[inline(always)]
    pub fn run(&mut self, id: u32) -> Result<Run> {
        match self.module.ids.get(id as usize) {
            Some(entry) if entry.kind == Kind::Value => Ok(Run { ty: entry.ty, start: entry.data }),
            _ => self.unusual_run(id),
        }
    }

    #[inline(never)]
    fn unusual_run(&mut self, id: u32) -> Result<Run> {
        if let Some(run) = self.word_constant(id) {
            return Ok(run);
        }
        match *self.resolved(id)? {
            Id { kind: Kind::Value, ty, data, .. } => Ok(Run { ty, start: data }),
            Id { kind: Kind::Product, ty, data, .. } => self.product_run(data, ty),
            Id { kind, .. } if kind.is_pointer() => self.flatten_pointer(id),
            _ => Err(invalid!("%{id} is not a value that is defined before this use")),
        }
    }

    #[inline(always)]
    pub fn run_of(&mut self, id: u32, ty: TypeRef) -> Result<Run> {
        let run = self.run(id)?;
        self.tables.types.expect_same(run.ty, ty)?;
        Ok(run)
    }

    /// An operand of `len` scalars of one kind.
    #[inline(always)]
    pub fn run_holding(&mut self, id: u32, scalar: Scalar, len: usize) -> Result<Run> {
        let run = self.run(id)?;
        if run.ty.holds(scalar, len) { Ok(run) } else { Err(wrong_type(id, scalar, len)) }
    }

    #[inline(always)]
    pub fn scalar_in(&mut self, run: Run, index: u32) -> Value {
        self.ir.reach(self.scalars[(run.start + index) as usize])
    }

    /// An operand of up to four scalars of one kind.
    pub fn vector(&mut self, id: u32) -> Result<Vector> {
        let run = self.run(id)?;
        let (scalar, len) = (run.ty.scalar(), run.ty.short_len() as usize);
        ensure!((1..=4).contains(&len) && scalar != Scalar::Mixed, "%{id} is not a scalar or vector");
        Ok(Vector::from_fn(scalar, len, |index| self.scalar_in(run, index as u32)))
    }

    pub fn vector_of(&mut self, id: u32, scalar: Scalar, len: usize) -> Result<Vector> {
        let run = self.run_holding(id, scalar, len)?;
        Ok(Vector::from_fn(scalar, len, |index| self.scalar_in(run, index as u32)))
    }

    #[inline]
    pub fn vector_like(&mut self, id: u32, shape: Shape) -> Result<Vector> {
        self.vector_of(id, shape.scalar, shape.len)
    }

    #[inline(always)]
    pub fn scalar_of(&mut self, id: u32, scalar: Scalar) -> Result<Value> {
        let run = self.run_holding(id, scalar, 1)?;
        Ok(self.scalar_in(run, 0))
    }

    /// An integer operand of any width.
    #[inline(always)]
    pub fn integer(&mut self, id: u32) -> Result<(Value, Scalar)> {
        let run = self.run(id)?;
        ensure!(run.ty.has_integers() && run.ty.short_len() == 1, "%{id} is not an integer");
        Ok((self.scalar_in(run, 0), run.ty.scalar()))
    }

    /// An unsigned integer operand of any width, as 32 bits.
    #[inline]
    pub fn uint(&mut self, id: u32) -> Result<Value> {
        let (value, scalar) = self.integer(id)?;
        Ok(crate::math::resize(&mut self.ir, value, scalar, Scalar::I32, false))
    }

    /// The value of an integer constant.
    pub fn literal(&mut self, id: u32) -> Result<u32> {
        if let Some(word) = self.module.literal(id) {
            return Ok(word);
        }
        let value = self.integer(id)?.0;
        let bits = self.ir.as_constant(value).ok_or_else(|| invalid!("%{id} is not a constant"))?;
        Ok(bits.try_into().unwrap_or(u32::MAX))
    }

    /// The result type of an instruction that gives a scalar or vector.
    #[inline(always)]
    pub fn shape(&mut self, inst: Instruction<'_>) -> Result<Shape> {
        let ty = self.type_ref(inst.word(0))?;
        ensure!(ty.is_scalar_or_vector(), "the result is not a scalar or vector");
        Ok(Shape { ty, scalar: ty.scalar(), len: ty.short_len() as usize })
    }

    #[inline(always)]
    pub fn integer_shape(&mut self, inst: Instruction<'_>) -> Result<Shape> {
        let shape = self.shape(inst)?;
        ensure!(shape.ty.has_integers(), "the result is not of an integer type");
        Ok(shape)
    }

    #[inline(always)]
    pub fn float_shape(&mut self, inst: Instruction<'_>) -> Result<Shape> {
        let shape = self.shape(inst)?;
        ensure!(shape.ty.has_floats(), "the result is not of a float type");
        Ok(shape)
    }

    /// Where the next scalars go.
    #[inline(always)]
    pub fn next_run(&self, ty: TypeRef) -> Run {
        Run { ty, start: self.scalars.len() as u32 }
    }

    #[inline(always)]
    pub fn bind(&mut self, id: u32, run: Run) -> Result<()> {
        self.bind_as(id, Kind::Value, run.ty, run.start)
    }

    #[inline(always)]
    pub fn bind_as(&mut self, id: u32, kind: Kind, ty: TypeRef, data: u32) -> Result<()> {
        let entry = self.module.id_mut(id)?;
        (entry.kind, entry.ty, entry.data) = (kind, ty, data);
        Ok(())
    }

    /// Makes `id` another name for `original`, which may be a symbolic pointer.
    #[inline]
    pub fn alias(&mut self, id: u32, original: u32) -> Result<()> {
        if self.resolved(original)?.kind == Kind::Unwritten {
            self.end_unwritten(original)?;
        }
        let Id { kind, ty, data, .. } = self.module.ids[original as usize];
        let is_defined = matches!(kind, Kind::Value | Kind::Product) || kind.is_pointer();
        ensure!(is_defined, "%{original} is not defined before this use");
        self.bind_as(id, kind, ty, data)
    }

    /// Defines the result one component at a time.
    #[inline(always)]
    pub fn define_each(
        &mut self,
        inst: Instruction<'_>,
        shape: Shape,
        mut component: impl FnMut(&mut Builder<'a>, usize) -> Value,
    ) -> Result<()> {
        let run = self.next_run(shape.ty);
        for index in 0..shape.len {
            let value = component(&mut self.ir, index);
            self.scalars.push(value);
        }
        self.bind(inst.result(), run)
    }

    /// Defines each component of the result from those of `N` operands, which have as many.
    #[inline(always)]
    pub fn map<const N: usize>(
        &mut self,
        inst: Instruction<'_>,
        shape: Shape,
        operands: [Run; N],
        function: impl Fn(&mut Builder<'a>, [Value; N]) -> Value,
    ) -> Result<()> {
        let run = self.next_run(shape.ty);
        for index in 0..shape.len as u32 {
            let mut components = [Value::NONE; N];
            for (component, &operand) in components.iter_mut().zip(&operands) {
                *component = self.scalar_in(operand, index);
            }
            let value = function(&mut self.ir, components);
            self.scalars.push(value);
        }
        self.bind(inst.result(), run)
    }

    /// `N` operands from word `first` on, which are like the result.
    #[inline(always)]
    pub fn runs_like<const N: usize>(&mut self, inst: Instruction<'_>, first: usize, shape: Shape) -> Result<[Run; N]> {
        let mut runs = [Run { ty: shape.ty, start: 0 }; N];
        for (index, run) in runs.iter_mut().enumerate() {
            let id = inst.word(first + index);
            *run = self.run(id)?;
            if !run.ty.has_form_of(shape.ty) {
                return Err(wrong_type(id, shape.scalar, shape.len));
            }
        }
        Ok(runs)
    }

    /// Defines the result, and checks that its type holds exactly these values.
    pub fn define(&mut self, inst: Instruction<'_>, values: &[Value]) -> Result<()> {
        let ty = self.type_ref(inst.word(0))?;
        let types = &self.tables.types;
        let fits = |(index, &value)| types.scalar_at(ty, index).ir() == self.ir.ty(value);
        ensure!(types[ty].len as usize == values.len() && (0..).zip(values).all(fits), "the result has the wrong type");
        let run = self.next_run(ty);
        values.iter().for_each(|&value| self.scalars.push(value));
        self.bind(inst.result(), run)
    }

    /// A run whose scalars are made from their index and kind.
    #[inline(always)]
    pub fn fill(&mut self, ty: TypeRef, mut make: impl FnMut(&mut Builder<'a>, u32, Scalar) -> Value) -> Result<Run> {
        let run = self.next_run(ty);
        for index in 0..self.spend_on(ty)? {
            let value = make(&mut self.ir, index, self.tables.types.scalar_at(ty, index));
            self.scalars.push(value);
        }
        Ok(run)
    }
}
