//! Pointers, images and samplers as data.
//!
//! In their flat form, a constant *root* names the resource: its index plus one, or zero for none. The flat form can
//! pass through variables, phis and structs like any other value, but each use must come down to one resource.

use super::{Place, Pointer, Qualifiers};
use crate::importer::{Importer, Run};
use crate::math::resize;
use crate::module::Instruction;
use crate::types::{Class, Scalar};
use kiln_engine::ir::{Op, Space};
use kiln_engine::pipeline::DescriptorKind;
use kiln_engine::{Result, Value};
use spirv::{Op as Spv, StorageClass};

impl Importer<'_> {
    pub fn flatten_pointer(&mut self, id: u32) -> Result<Run> {
        let pointer = self.pointer(id)?;
        let Place::Memory(space @ (Space::Global | Space::Buffer | Space::Shared)) = pointer.place else {
            return Err(invalid!("pointer %{id} cannot be used as a value"));
        };
        let ty = *self.type_of(pointer.type_id)?;
        ensure!(ty.class == Class::Pointer && (ty.len == 1) == (space == Space::Global), "%{id} has the wrong type");
        let (run, address) = (self.next_run(ty.this), self.address(&pointer));
        if space != Space::Global {
            let root = [self.ir.uint(pointer.root + 1), self.reach_or_zero(pointer.base)];
            self.scalars.extend(root);
        }
        self.scalars.push(address);
        Ok(run)
    }

    pub(super) fn unflatten_pointer(&mut self, id: u32) -> Result<Pointer> {
        let run = self.run(id)?;
        let (class, pointee) = self.pointer_declaration(self.tables.types[run.ty].id)?;
        let ty = self.type_ref(pointee)?;
        let first = self.scalar_in(run, 0);
        if class == StorageClass::PhysicalStorageBuffer {
            return Ok(Pointer { base: first, ..Pointer::new(Place::Memory(Space::Global), ty, 0) });
        }
        let (dynamic, step) = (self.scalar_in(run, 2), self.tables.types[ty].natural_alignment.into());
        if class == StorageClass::Workgroup {
            self.expect_shared_memory()?;
            let is_natural = !self.has_shared_blocks();
            return Ok(Pointer { dynamic, step, is_natural, ..Pointer::new(Place::Memory(Space::Shared), ty, 0) });
        }
        let (resource, base) = (self.resource_of(first, &[DescriptorKind::StorageBuffer])?, self.scalar_in(run, 1));
        let qualifiers = self.tables.storage.resources[resource as usize].without(Qualifiers::READ_ONLY);
        Ok(Pointer { base, dynamic, step, qualifiers, ..Pointer::new(Place::Memory(Space::Buffer), ty, resource) })
    }

    /// The resource that a root names, which must be of one of some kinds.
    pub fn resource_of(&mut self, root: Value, kinds: &[DescriptorKind]) -> Result<u32> {
        let number = match self.ir.as_constant(root) {
            Some(number) => number as u32,
            None => {
                let number = self.trace_root(root, 0)?;
                self.tables.storage.assumed_roots.push((root, number));
                number
            }
        };
        let resource = self.ir.info().resources.get((number as usize).wrapping_sub(1));
        ensure!(
            resource.is_some_and(|found| kinds.contains(&found.kind)),
            "the operand is no descriptor of the right kind"
        );
        Ok(number - 1)
    }

    /// Loops were still open when some roots were traced, so their phis may have gained other values since.
    pub fn check_assumed_roots(&mut self) -> Result<()> {
        while let Some((root, number)) = self.tables.storage.assumed_roots.pop() {
            self.trace_root(root, number)?;
        }
        Ok(())
    }

    /// The one root other than zero that can reach a value. It must be `found` if that is not zero.
    #[cold]
    fn trace_root(&mut self, root: Value, mut found: u32) -> Result<u32> {
        let (shader, (waiting, seen, search)) = (&*self.ir.shader, &mut self.tables.storage.root_search);
        seen.resize(shader.count::<Value>(), 0);
        *search += 1;
        waiting.clear();
        waiting.push(root);
        let mut steps = 0;
        while let Some(value) = waiting.pop() {
            steps += 1;
            match (shader.producer(value), shader.constant(value)) {
                _ if std::mem::replace(&mut seen[value.index()], *search) == *search => {}
                (Op::Undef, _) | (_, Some(0)) => {}
                (_, Some(number)) if found == 0 || u64::from(found) == number => found = number as u32,
                (Op::Phi, _) => waiting.extend(shader.operands(shader.definition(value))),
                (Op::Select, _) => waiting.extend(&shader.operands(shader.definition(value))[1..]),
                _ => return Err(unsupported!("a pointer, image or sampler that picks its binding at run time")),
            }
        }
        self.spend(steps)?;
        Ok(found)
    }

    pub fn compare_pointers(&mut self, inst: Instruction<'_>) -> Result<()> {
        let a = self.vector(inst.word(2))?;
        let b = self.vector_of(inst.word(3), a.scalar, a.len())?;
        ensure!(matches!(a.scalar, Scalar::I32 | Scalar::I64), "the operands are not pointers");
        let result = if inst.is(Spv::PtrDiff) {
            let pointer = self.pointer(inst.word(2))?;
            let (stride, scalar) = (self.pointer_stride(inst.word(2), &pointer)?, self.integer_shape(inst)?.scalar);
            let bytes = self.ir.binary(Op::ISub, a[a.len() - 1], b[a.len() - 1]);
            let stride = self.ir.constant(a.scalar.ir(), stride.into());
            let elements = self.ir.binary(Op::IDiv, bytes, stride);
            resize(&mut self.ir, elements, a.scalar, scalar, true)
        } else {
            let equal = self.ir.boolean(true);
            let equal = a.iter().zip(b.iter()).fold(equal, |all, (&a, &b)| {
                let equal = self.ir.compare(Op::IEq, a, b);
                self.ir.binary(Op::And, all, equal)
            });
            if inst.is(Spv::PtrEqual) { equal } else { self.ir.unary(Op::Not, equal) }
        };
        self.define(inst, &[result])
    }
}
