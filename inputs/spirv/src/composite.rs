//! Building composites and taking them apart, which only rearranges scalars.

use crate::importer::{Importer, Run};
use crate::module::Instruction;
use crate::types::{Class, Scalar, TypeRef};
use kiln_engine::ir::Op;
use kiln_engine::{Result, Value};

impl Importer<'_> {
    #[inline(always)]
    fn append(&mut self, run: Run) {
        let (start, scalars) = (run.start as usize, &mut self.scalars);
        match run.ty.short_len() as usize {
            len @ ..=4 => (start..start + len).for_each(|index| scalars.push(scalars[index])),
            _ => scalars.extend_from_within(start..start + self.tables.types[run.ty].len as usize),
        }
    }

    #[inline(never)]
    pub fn construct(&mut self, inst: Instruction<'_>) -> Result<()> {
        let ty = self.type_ref(inst.word(0))?;
        if !ty.is_scalar_or_vector() {
            return self.construct_aggregate(inst, ty);
        }
        let (mut components, mut len) = ([Value::NONE; 4], 0);
        for &part in inst.words_from(2) {
            let part = self.run(part)?;
            let (start, count) = (part.start as usize, part.ty.short_len());
            ensure!(
                part.ty.has_scalars_of(ty) && len + count <= ty.short_len(),
                "a part of the vector has the wrong type"
            );
            if count == 1 {
                components[len as usize % 4] = self.scalars[start];
            } else {
                components[len as usize..][..count as usize].copy_from_slice(&self.scalars[start..][..count as usize]);
            }
            len += count;
        }
        ensure!(len == ty.short_len(), "the parts do not fill the vector");
        let run = self.next_run(ty);
        // Four at once are quicker than the exact number.
        self.scalars.extend_from_slice(&components);
        self.bind(inst.result(), run)
    }

    #[inline(never)]
    fn construct_aggregate(&mut self, inst: Instruction<'_>, ty: TypeRef) -> Result<()> {
        if self.tables.types[ty].class == Class::Cooperative {
            return self.filled_matrix(inst, ty);
        }
        let len = self.spend_on(ty)?;
        // A first use writes scalars of its own, which must not land inside this run.
        inst.words_from(2).iter().try_for_each(|&part| self.resolve(part))?;
        self.tables.parts.clear();
        for &part in inst.words_from(2) {
            let part = self.run(part)?;
            self.tables.parts.push(part);
        }
        let run = self.next_run(ty);
        for index in 0..self.tables.parts.len() as u32 {
            let part = self.tables.parts[index as usize];
            self.tables.types.expect_same(part.ty, self.tables.types.part(ty, index)?.0)?;
            self.append(part);
        }
        ensure!(self.next_run(ty).start - run.start == len, "the parts do not fill the composite");
        self.bind(inst.result(), run)
    }

    pub fn replicate(&mut self, inst: Instruction<'_>) -> Result<()> {
        let ty = self.type_ref(inst.word(0))?;
        if self.tables.types[ty].class == Class::Cooperative {
            return self.filled_matrix(inst, ty);
        }
        let part = self.run(inst.word(2))?;
        let run = self.next_run(ty);
        if self.spend_on(ty)? != 0 {
            ensure!(self.tables.types[ty].count != 0, "the result is not a composite");
            for index in 0..self.tables.types[ty].count {
                self.tables.types.expect_same(part.ty, self.tables.types.part(ty, index)?.0)?;
                self.append(part);
            }
        }
        self.bind(inst.result(), run)
    }

    /// The type of the part that a list of indices names, and where its scalars start.
    #[inline(always)]
    pub fn find_part(&self, mut ty: TypeRef, indices: &[u32]) -> Result<(TypeRef, u32)> {
        let mut first = 0;
        for &index in indices {
            let (part, offset) = self.tables.types.part(ty, index)?;
            (ty, first) = (part, first + offset);
        }
        Ok((ty, first))
    }

    #[inline(always)]
    pub fn extract(&mut self, inst: Instruction<'_>) -> Result<()> {
        let whole = self.run(inst.word(2))?;
        let (ty, first) = self.find_part(whole.ty, inst.words_from(3))?;
        self.bind(inst.result(), Run { ty, start: whole.start + first })
    }

    pub fn insert(&mut self, inst: Instruction<'_>) -> Result<()> {
        let whole = self.run(inst.word(3))?;
        let (ty, first) = self.find_part(whole.ty, inst.words_from(4))?;
        let part = self.run_of(inst.word(2), ty)?;
        self.replace_part(inst, whole, first, part)
    }

    /// Defines the result as `whole`, with `part` from scalar `first` on.
    #[inline]
    pub fn replace_part(&mut self, inst: Instruction<'_>, whole: Run, first: u32, part: Run) -> Result<()> {
        self.spend_on(whole.ty)?;
        let run = self.next_run(whole.ty);
        self.append(whole);
        let (start, len) = (part.start as usize, self.tables.types.len(part.ty) as usize);
        self.scalars.copy_within(start..start + len, (run.start + first) as usize);
        self.bind(inst.result(), run)
    }

    pub fn shuffle(&mut self, inst: Instruction<'_>) -> Result<()> {
        let shape = self.shape(inst)?;
        let (a, b) = (self.run(inst.word(2))?, self.run(inst.word(3))?);
        let (a_len, b_len, components) = (a.ty.short_len(), b.ty.short_len(), inst.words_from(4));
        let fits = a.ty.has_scalars_of(shape.ty) && b.ty.has_scalars_of(shape.ty) && components.len() == shape.len;
        ensure!(fits, "the operands do not match the result");
        let run = self.next_run(shape.ty);
        for &component in components {
            let value = match component {
                _ if component < a_len => self.scalars[(a.start + component) as usize],
                _ if component - a_len < b_len => self.scalars[(b.start + component - a_len) as usize],
                u32::MAX => self.ir.undef(shape.scalar.ir()),
                _ => return Err(invalid!("the operands have no component {component}")),
            };
            self.scalars.push(value);
        }
        self.bind(inst.result(), run)
    }

    pub fn copy_logical(&mut self, inst: Instruction<'_>) -> Result<()> {
        let ty = self.type_ref(inst.word(0))?;
        self.spend_on(ty)?;
        let run = self.run_of(inst.word(2), ty)?;
        self.bind(inst.result(), Run { ty, ..run })
    }

    pub fn extract_dynamic(&mut self, inst: Instruction<'_>) -> Result<()> {
        let (vector, index) = (self.vector(inst.word(2))?, self.uint(inst.word(3))?);
        let mut picked = vector[0];
        for (component, &value) in (0..).zip(vector.iter()).skip(1) {
            let here = crate::math::compare_uint(&mut self.ir, Op::IEq, index, component);
            picked = self.ir.select(here, value, picked);
        }
        self.define(inst, &[picked])
    }

    pub fn insert_dynamic(&mut self, inst: Instruction<'_>) -> Result<()> {
        let shape = self.shape(inst)?;
        let vector = self.vector_like(inst.word(2), shape)?;
        let (value, index) = (self.scalar_of(inst.word(3), shape.scalar)?, self.uint(inst.word(4))?);
        self.define_each(inst, shape, |ir, component| {
            let here = crate::math::compare_uint(ir, Op::IEq, index, component as u32);
            ir.select(here, value, vector[component])
        })
    }

    pub fn select(&mut self, inst: Instruction<'_>) -> Result<()> {
        let ty = self.type_ref(inst.word(0))?;
        let len = self.spend_on(ty)?;
        let condition = self.vector(inst.word(2))?;
        let fits = condition.scalar == Scalar::Bool && (condition.len() == 1 || condition.len() == len as usize);
        ensure!(fits, "the condition has the wrong type");
        let (a, b) = (self.run_of(inst.word(3), ty)?, self.run_of(inst.word(4), ty)?);
        let run = self.next_run(ty);
        for index in 0..len {
            let (a, b) = (self.scalar_in(a, index), self.scalar_in(b, index));
            let value = self.ir.select(*condition.get(index as usize).unwrap_or(&condition[0]), a, b);
            self.scalars.push(value);
        }
        self.bind(inst.result(), run)
    }
}
