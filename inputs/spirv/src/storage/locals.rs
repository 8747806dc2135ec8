//! Function and private variables, and any other storage whose offsets count scalars.
//!
//! A variable that is written at most once in its life is only another name for what was stored. The scalars of others
//! are builder variables, except in the arrays of a variable that is indexed at run time. Those become local arrays, or
//! tables if they are constant. Any other dynamic index, as into a vector or an input, becomes selects.

use super::interface::At;
use super::{Place, Pointer};
use crate::importer::{Importer, Run};
use crate::math::compare_uint;
use crate::module::{Id, Instruction, Kind, flag};
use crate::types::{Class, Scalar, TypeRef};
use kiln_engine::ir::{LocalArray, MemoryAccess, Op, Space, Type};
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
use kiln_passes::build::Variable;

#[derive(Clone, Copy)]
enum Home {
    Variables(u32),
    Array(u32),
}

/// A stretch of a variable's scalars.
#[derive(Clone, Copy)]
pub struct Part {
    first_scalar: u32,
    home: Home,
    /// In the first part of a variable: how many it has.
    count: u32,
}

/// Where a variable begins, in the terms of `Control`.
#[derive(Clone, Copy)]
pub struct Lifetime {
    pub loop_depth: u32,
    pub nesting: u32,
}

impl Lifetime {
    /// That of the entry point's own variables.
    pub const SHADER: Lifetime = Lifetime { loop_depth: 0, nesting: 1 };
}

impl Importer<'_> {
    /// Gives the first of the new variables.
    #[inline(always)]
    pub fn new_variables(&mut self, ty: TypeRef, loop_depth: u32) -> Result<u32> {
        let first = self.ir.variable_count();
        let len = self.spend_on(ty)?;
        if ty.scalar() == Scalar::Mixed {
            self.new_mixed_variables(ty, len, loop_depth);
        } else {
            let undef = self.ir.undef(ty.scalar().ir());
            self.ir.outer_variables(undef, loop_depth, len as usize);
        }
        Ok(first)
    }

    #[inline(never)]
    fn new_mixed_variables(&mut self, ty: TypeRef, len: u32, loop_depth: u32) {
        for index in 0..len {
            let undef = self.ir.undef(self.tables.types.scalar_at(ty, index).ir());
            self.ir.outer_variable(undef, loop_depth);
        }
    }

    #[inline(always)]
    pub fn read_variables(&mut self, first: u32, ty: TypeRef) -> Result<Run> {
        let (run, len) = (self.next_run(ty), self.spend_on(ty)?);
        self.ir.read_all(Variable(first), len, &mut self.scalars);
        Ok(run)
    }

    /// Gives the number of variables written.
    #[inline(always)]
    pub fn write_variables(&mut self, first: u32, run: Run) -> Result<u32> {
        let len = self.spend_on(run.ty)?;
        self.ir.write_all(Variable(first), &self.scalars[run.start as usize..][..len as usize]);
        Ok(len)
    }

    #[inline(always)]
    pub(super) fn local_variable(&mut self, inst: Instruction<'_>, ty: TypeRef, lifetime: Lifetime) -> Result<()> {
        if self.module.id(inst.result())?.flags & flag::INDEXED != 0 && self.tables.types[ty].has_array {
            return self.indexed_variable(inst, ty, lifetime.loop_depth);
        }
        self.scalar_variable(inst, ty, lifetime)
    }

    /// Declares a variable that has no local array.
    #[inline(always)]
    pub(super) fn scalar_variable(&mut self, inst: Instruction<'_>, ty: TypeRef, lifetime: Lifetime) -> Result<()> {
        let (id, initial) = (inst.result(), inst.word(3));
        if self.module.id(id)?.flags & flag::WRITTEN != 0 {
            return self.written_variable(id, ty, initial, lifetime.loop_depth);
        }
        if initial != 0 {
            return self.hold(id, ty, initial);
        }
        self.spend_on(ty)?;
        self.module.id_mut(id)?.home = lifetime.loop_depth;
        self.bind_as(id, Kind::Unwritten, ty, lifetime.nesting)
    }

    #[inline(never)]
    fn written_variable(&mut self, id: u32, ty: TypeRef, initial: u32, loop_depth: u32) -> Result<()> {
        let first = self.new_variables(ty, loop_depth)?;
        if initial != 0 {
            let run = self.run_of(initial, ty)?;
            self.write_variables(first, run)?;
        }
        self.bind_as(id, Kind::Variables, ty, first)
    }

    /// Gives a variable its one value. On paths that go round the store, that value is as undefined as the variable.
    #[inline(always)]
    pub(super) fn hold(&mut self, variable: u32, ty: TypeRef, value: u32) -> Result<()> {
        let run = self.run_of(value, ty)?;
        self.bind_as(variable, Kind::Held, ty, run.start)
    }

    /// Gives builder variables to a variable that is used before its store, or whose store can run more than once.
    #[inline]
    pub fn end_unwritten(&mut self, id: u32) -> Result<()> {
        let Id { kind: Kind::Unwritten, ty, home: loop_depth, .. } = self.module.ids[id as usize] else {
            return Ok(());
        };
        let first = self.new_variables(ty, loop_depth)?;
        self.bind_as(id, Kind::Variables, ty, first)
    }

    #[inline(never)]
    fn indexed_variable(&mut self, inst: Instruction<'_>, ty: TypeRef, loop_depth: u32) -> Result<()> {
        let variable = *self.module.id(inst.result())?;
        if variable.flags & flag::WRITTEN == 0 && self.is_plain_constant(variable.content, ty)? {
            return self.bind_pointer(inst, Pointer::new(Place::Constant, ty, variable.content));
        }
        self.spend_on(ty)?;
        let first = self.tables.storage.parts.len();
        self.add_parts(ty, 0, loop_depth)?;
        let parts = &mut self.tables.storage.parts[first..];
        let count = parts.len() as u32;
        parts.iter_mut().take(1).for_each(|part| part.count = count);
        let pointer = Pointer::new(Place::Parts, ty, first as u32);
        if inst.word(3) != 0 {
            let initial = self.run_of(inst.word(3), pointer.ty)?;
            self.store(&pointer, initial)?;
        }
        self.bind_pointer(inst, pointer)
    }

    fn is_plain_constant(&mut self, id: u32, ty: TypeRef) -> Result<bool> {
        if self.module.id(id)?.flags & flag::CONSTANT == 0 {
            return Ok(false);
        }
        self.run_of(id, ty)?;
        Ok(true)
    }

    fn add_parts(&mut self, ty: TypeRef, first_scalar: u32, loop_depth: u32) -> Result<()> {
        let found = self.tables.types[ty];
        let home = match found.class {
            _ if found.len == 0 => return Ok(()),
            // A root could not be traced through a local array.
            Class::Array if !self.tables.types.has_roots(ty) => Home::Array(self.new_array(ty, None)?),
            Class::Struct if found.has_array => {
                self.spend(found.count as usize)?;
                return (0..found.count).try_for_each(|index| {
                    let (member, offset) = self.tables.types.part(ty, index)?;
                    self.add_parts(member, first_scalar + offset, loop_depth)
                });
            }
            _ => Home::Variables(self.new_variables(ty, loop_depth)?),
        };
        self.tables.storage.parts.push(Part { first_scalar, home, count: 0 });
        Ok(())
    }

    /// Adds a local array, which is a table if it has `contents`.
    fn new_array(&mut self, ty: TypeRef, contents: Option<Run>) -> Result<u32> {
        let (len, types, shader) = (self.spend_on(ty)?, &self.tables.types, &mut *self.ir.shader);
        let first = shader.info.local_slots.len();
        shader.info.local_slots.extend((0..len).map(|index| types.scalar_at(ty, index).ir()));
        let words = if shader.info.local_slots[first..].contains(&Type::B64) { 2 } else { 1 };
        let table = contents.map(|run| {
            let start = shader.info.constant_data.len().next_multiple_of(words);
            shader.info.constant_data.resize(start, 0);
            for &value in &self.scalars[run.start as usize..][..len as usize] {
                let bits = shader.constant(value).unwrap_or(0);
                shader.info.constant_data.extend(&[bits as u32, (bits >> 32) as u32][..words]);
            }
            start as u32 * 4
        });
        let slots = first as u32..first as u32 + len;
        shader.info.local_arrays.push(LocalArray { slots, table, slot_bytes: words as u32 * 4 });
        Ok(shader.info.local_arrays.len() as u32 - 1)
    }

    /// Where scalar `offset` of a variable lives, and its place there. Inputs and constant scalars have no home.
    fn home(&mut self, pointer: &Pointer, offset: u32) -> Result<Option<(Home, u32)>> {
        Ok(Some(match pointer.place {
            Place::Variables => (Home::Variables(pointer.root), offset),
            Place::Parts => {
                let parts = &self.tables.storage.parts[pointer.root as usize..];
                let parts = &parts[..parts[0].count as usize];
                let part = parts[parts.partition_point(|part| part.first_scalar <= offset) - 1];
                (part.home, offset - part.first_scalar)
            }
            Place::Constant if pointer.dynamic.is_some() => {
                if self.module.ids[pointer.root as usize].home == 0 {
                    let contents = self.run(pointer.root)?;
                    self.module.ids[pointer.root as usize].home = self.new_array(contents.ty, Some(contents))? + 1;
                }
                (Home::Array(self.module.ids[pointer.root as usize].home - 1), offset)
            }
            _ => return Ok(None),
        }))
    }

    /// An access to a local array, and its base and offset operands.
    fn array_access(&mut self, op: Op, pointer: &Pointer, array: u32, slot: u32) -> (NewInst, [Value; 2]) {
        let align_log2 = pointer.step.trailing_zeros().min(4) as u8;
        let odd_step = u8::try_from(pointer.step.unbounded_shr(pointer.step.trailing_zeros())).unwrap_or(0);
        let access =
            MemoryAccess { offset: slot, space: Space::Local, align_log2, odd_step, ..MemoryAccess::default() };
        (NewInst::from(op).with(access), [self.ir.uint(array), self.reach_or_zero(pointer.dynamic)])
    }

    /// The values that a pointer's dynamic offset can have. Only zero if it has none.
    pub(super) fn choices(&mut self, pointer: &Pointer) -> Result<impl Iterator<Item = u32> + use<>> {
        self.spend((pointer.span / pointer.step.max(1)) as usize)?;
        Ok((0..=pointer.span).step_by(pointer.step.max(1) as usize))
    }

    pub(super) fn is_chosen(&mut self, pointer: &Pointer, choice: u32) -> Value {
        let dynamic = self.reach_or_zero(pointer.dynamic);
        compare_uint(&mut self.ir, Op::IEq, dynamic, choice)
    }

    /// `at` is where to interpolate inputs, if not where they are declared to be.
    pub(super) fn load_slots(&mut self, pointer: &Pointer, at: Option<At>) -> Result<Run> {
        if matches!(pointer.place, Place::Inputs | Place::Ports) && pointer.dynamic.is_none() {
            return self.load_ports(pointer.root + pointer.offset, pointer.ty, pointer.base, at);
        }
        let run = self.next_run(pointer.ty);
        for index in 0..self.spend_on(pointer.ty)? {
            let value =
                self.load_slot(pointer, pointer.offset + index, self.tables.types.scalar_at(pointer.ty, index), at)?;
            self.scalars.push(value);
        }
        Ok(run)
    }

    fn load_slot(&mut self, pointer: &Pointer, offset: u32, scalar: Scalar, at: Option<At>) -> Result<Value> {
        let home = self.home(pointer, offset)?;
        if let Some((Home::Array(array), slot)) = home {
            let (inst, operands) = self.array_access(Op::Load, pointer, array, slot);
            return Ok(self.ir.value(inst, scalar.ir(), &operands));
        }
        let mut picked = Value::NONE;
        for choice in self.choices(pointer)? {
            let value = match home {
                Some((Home::Variables(first), slot)) => self.ir.read(Variable(first + slot + choice)),
                _ if pointer.place == Place::Held => {
                    self.scalar_in(Run { ty: pointer.ty, start: pointer.root }, offset + choice)
                }
                _ if matches!(pointer.place, Place::Inputs | Place::Ports) => {
                    self.load_port(pointer.root + offset + choice, pointer.base, at)?
                }
                _ => {
                    let constant = self.run(pointer.root)?;
                    self.scalar_in(constant, offset)
                }
            };
            if picked.is_none() {
                picked = value;
            } else if self.ir.ty(value) == scalar.ir() {
                let chosen = self.is_chosen(pointer, choice);
                picked = self.ir.select(chosen, value, picked);
            }
        }
        Ok(picked)
    }

    pub(super) fn store_slots(&mut self, pointer: &Pointer, run: Run) -> Result<()> {
        for index in 0..self.spend_on(run.ty)? {
            let value = self.scalar_in(run, index);
            match self.home(pointer, pointer.offset + index)? {
                Some((Home::Array(array), slot)) => {
                    let (inst, [base, offset]) = self.array_access(Op::Store, pointer, array, slot);
                    self.ir.effect(inst, &[base, offset, value]);
                }
                Some((Home::Variables(first), slot)) => self.store_chosen(pointer, first + slot, value)?,
                None => {}
            }
        }
        Ok(())
    }

    fn store_chosen(&mut self, pointer: &Pointer, first: u32, value: Value) -> Result<()> {
        for choice in self.choices(pointer)? {
            let variable = Variable(first + choice);
            let old = if pointer.span == 0 { value } else { self.ir.read(variable) };
            if self.ir.ty(old) == self.ir.ty(value) {
                let chosen = self.is_chosen(pointer, choice);
                let new = if old == value { value } else { self.ir.select(chosen, value, old) };
                self.ir.write(variable, new);
            }
        }
        Ok(())
    }
}
