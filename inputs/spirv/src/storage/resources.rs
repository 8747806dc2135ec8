//! Descriptor bindings.

use super::{Place, Pointer, Qualifiers};
use crate::importer::{Importer, Run};
use crate::limits;
use crate::module::{Instruction, flag};
use crate::types::{Class, TypeRef};
use kiln_engine::ir::{DescriptorPart, DescriptorUse, Modifiers, Op, Resource, Space, Type};
use kiln_engine::pipeline::DescriptorKind;
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
use spirv::{Decoration, Dim, Op as Spv, StorageClass};

/// Each binding has four places, so that its parts never share one.
pub const RECENT_DESCRIPTORS: usize = 32;

/// A variable with a binding.
pub struct Declared {
    resource: Resource,
    variable: u32,
    qualifiers: Qualifiers,
    is_written: bool,
}

impl Importer<'_> {
    /// Notes a variable's binding. Most are never used, so this reads their types without resolving them.
    pub(super) fn declare_resource(&mut self, inst: Instruction<'_>) -> Result<()> {
        let variable = inst.result();
        let (mut set, mut binding, mut qualifiers) = (0, None, Qualifiers::default());
        for decorated in self.module.decorations(variable) {
            match decorated.decoration() {
                Some(Decoration::DescriptorSet) => set = decorated.value,
                Some(Decoration::Binding) => binding = Some(decorated.value),
                Some(other) => qualifiers.add(other),
                None => {}
            }
        }
        let Some(binding) = binding else { return Ok(()) };
        let (mut ty, mut count, mut depth) = (self.declaration(self.pointee(inst.word(0))?)?, 1u32, 0);
        while ty.is(Spv::TypeArray) || ty.is(Spv::TypeRuntimeArray) {
            count = count.saturating_mul(if ty.is(Spv::TypeArray) { self.literal(ty.word(2))? } else { 0 });
            (ty, depth) = (self.declaration(ty.word(1))?, depth + 1);
            limits::TYPE_NESTING.check(depth)?;
        }
        let kind = self.descriptor_kind(ty, inst.word(2))?;
        let facts = &self.module.facts;
        let is_written = match kind {
            DescriptorKind::StorageBuffer => {
                let variable = &self.module.ids[variable as usize];
                variable.flags & flag::WRITTEN != 0
                    || variable.content != 0
                    || facts.has_variable_pointers
                    || qualifiers.has(Qualifiers::ALIASED)
            }
            DescriptorKind::StorageImage | DescriptorKind::StorageTexelBuffer => facts.writes_images,
            _ => false,
        };
        let resource = Resource { set, binding, kind, count };
        self.tables.storage.declared.push(Declared { resource, variable, qualifiers, is_written });
        Ok(())
    }

    fn descriptor_kind(&self, ty: Instruction<'_>, class: u32) -> Result<DescriptorKind> {
        use DescriptorKind::*;
        let is_buffer = |image: Instruction<'_>| image.word(2) == Dim::DimBuffer as u32;
        Ok(match ty.op() {
            Spv::TypeStruct if class == StorageClass::StorageBuffer as u32 => StorageBuffer,
            Spv::TypeStruct if self.module.decoration(ty.word(0), Decoration::BufferBlock).is_some() => StorageBuffer,
            Spv::TypeStruct if class == StorageClass::Uniform as u32 => UniformBuffer,
            Spv::TypeSampler => Sampler,
            Spv::TypeSampledImage if is_buffer(self.declaration(ty.word(1))?) => UniformTexelBuffer,
            Spv::TypeSampledImage => CombinedImageSampler,
            Spv::TypeImage if ty.word(2) == Dim::DimSubpassData as u32 => InputAttachment,
            Spv::TypeImage => match (ty.word(6) == 2, is_buffer(ty)) {
                (true, true) => StorageTexelBuffer,
                (true, false) => StorageImage,
                (false, true) => UniformTexelBuffer,
                (false, false) => SampledImage,
            },
            _ => return Err(unsupported!("descriptors of type {}", ty.name())),
        })
    }

    /// Fills `Info::resources`. Variables of one kind at one binding are views of the same resource.
    pub(super) fn number_resources(&mut self) {
        let storage = &mut self.tables.storage;
        let key = |declared: &Declared| (declared.resource.set, declared.resource.binding, declared.resource.kind);
        storage.declared.sort_unstable_by_key(key);
        let is_written = |view: &Declared| view.is_written && !view.qualifiers.has(Qualifiers::READ_ONLY);
        // Overlap matters only where something is written.
        let ignored = Qualifiers::READ_ONLY.with(Qualifiers::ALIASED.when(!storage.declared.iter().any(is_written)));
        for views in storage.declared.chunk_by(|a, b| key(a) == key(b)) {
            let (mut resource, mut qualifiers) = (views[0].resource, Qualifiers::default());
            for view in views {
                resource.count =
                    resource.count.wrapping_sub(1).max(view.resource.count.wrapping_sub(1)).wrapping_add(1);
                qualifiers = qualifiers.with(view.qualifiers);
                self.module.ids[view.variable as usize].home = storage.resources.len() as u32 + 1;
            }
            let any_written = views.iter().any(is_written);
            // A view that is read-only still sees what another one writes.
            let qualifiers = qualifiers.with(Qualifiers::ALIASED.when(any_written && views.len() > 1));
            storage.resources.push(qualifiers.without(ignored).with(Qualifiers::READ_ONLY.when(!any_written)));
            self.ir.info().resources.push(resource);
        }
    }

    pub fn resource_qualifiers(&self, resource: u32) -> Qualifiers {
        self.tables.storage.resources[resource as usize]
    }

    pub(super) fn resource_variable(&mut self, variable: u32, ty: TypeRef) -> Result<Pointer> {
        let resource = self.module.ids[variable as usize].home.wrapping_sub(1);
        let Some(&shared) = self.tables.storage.resources.get(resource as usize) else {
            return Err(invalid!("uniform %{variable} has no binding; is this SPIR-V for OpenGL?"));
        };
        let own = Qualifiers::READ_ONLY.when(self.module.decoration(variable, Decoration::NonWritable).is_some());
        let mut pointer = Pointer { qualifiers: shared.with(own), ..Pointer::new(Place::Descriptors, ty, resource) };
        self.enter_buffer(&mut pointer);
        Ok(pointer)
    }

    /// Turns a pointer that has come down to one buffer into a pointer to its bytes.
    pub(super) fn enter_buffer(&self, pointer: &mut Pointer) {
        if self.tables.types[pointer.ty].class == Class::Struct {
            pointer.place = Place::Memory(Space::Buffer);
        }
    }

    /// Gives the flat form of images or samplers.
    pub(super) fn load_handles(&mut self, pointer: &Pointer) -> Result<Run> {
        let handle = self.tables.types.without_arrays(pointer.ty).0;
        ensure!(handle.class != Class::Struct, "an array of buffers cannot be loaded whole");
        let (handle_len, first) = (handle.len, self.reach_or_zero(pointer.base));
        let root = self.ir.uint(pointer.root + 1);
        self.fill(pointer.ty, |ir, index, _| match (index % 2, index / handle_len) {
            (0, _) => root,
            (_, 0) => first,
            (_, element) => ir.with_uint(Op::IAdd, first, element),
        })
    }

    #[inline(always)]
    pub fn descriptor(&mut self, resource: u32, part: DescriptorPart, index: Value) -> Value {
        let index = self.reach_or_zero(index);
        let place = (resource as usize * 4 + part as usize) % RECENT_DESCRIPTORS;
        let (key, mut value) = self.tables.storage.recent_descriptors[place];
        if value.is_none() || key != (resource, index) || !self.ir.is_in_scope(value) {
            value = self.emit_descriptor(resource, part, index);
            self.tables.storage.recent_descriptors[place] = ((resource, index), value);
        }
        value
    }

    #[inline(never)]
    fn emit_descriptor(&mut self, resource: u32, part: DescriptorPart, index: Value) -> Value {
        // Front ends disagree on which ids to decorate, so any one decoration speaks for all indices.
        let varies = self.module.facts.has_non_uniform && self.ir.as_constant(index).is_none();
        let inst = NewInst::from(Op::Descriptor).with(DescriptorUse { resource, part });
        let ty = if part == DescriptorPart::Image { Type::B256 } else { Type::B128 };
        self.ir.value(inst.flagged(Modifiers::NON_UNIFORM.when(varies)), ty, &[index])
    }
}
