//! Descriptor sets. A lowered `descriptor` packs an offset with the number of its set, and may differ between lanes.

use super::{Lowerer, lacks};
use crate::isa::device;
use crate::isa::program::{self, Input, Layout, descriptor};
use kiln_engine::ir::*;
use kiln_engine::pipeline::DescriptorKind;
use kiln_engine::store::NewInst;
use kiln_engine::{Error, Inst, Result, Shader, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::{Values, find_binding};

/// A descriptor in memory.
#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    /// The address of its set or table.
    pub heap: Value,
    pub offset: Value,
}

impl Descriptor {
    fn load(self, b: &mut Builder<'_>, field: u32, count: usize) -> Values {
        let (offset, constant) = match b.as_constant(self.offset) {
            Some(constant) => (b.uint(0), constant as u32),
            None => (self.offset, 0),
        };
        let access = MemoryAccess {
            offset: constant.wrapping_add(field),
            space: Space::Global,
            align_log2: 3,
            ..Default::default()
        };
        b.values(NewInst::from(Op::LoadInvariant).with(access), Type::B32, count, &[self.heap, offset])
    }

    pub fn word(self, b: &mut Builder<'_>, field: u32) -> Value {
        self.load(b, field, 1)[0]
    }

    pub fn address(self, b: &mut Builder<'_>, field: u32) -> Value {
        let words = self.load(b, field, 2);
        b.pack(words[0], words[1])
    }
}

fn layout(kind: DescriptorKind) -> Layout {
    use DescriptorKind::*;
    match kind {
        Sampler => Layout::Sampler,
        CombinedImageSampler => Layout::Combined,
        UniformBuffer | StorageBuffer | DynamicUniformBuffer | DynamicStorageBuffer => Layout::Buffer,
        _ => Layout::Image,
    }
}

impl Lowerer<'_> {
    pub(super) fn place_bindings(&mut self) -> Result<()> {
        let (mut set, mut end) = (0, 0);
        self.abi.program.bindings.reserve_exact(self.bindings.len());
        for given in &self.bindings {
            let (layout, offset) =
                (layout(given.kind), if std::mem::replace(&mut set, given.set) == given.set { end } else { 0 });
            end = given.count.saturating_mul(layout.bytes()).saturating_add(offset);
            if end >= 1 << 30 {
                return Err(Error::limit(format_args!("descriptor set {set} takes a gibibyte or more")));
            }
            self.abi.program.bindings.push(program::Binding {
                set,
                binding: given.binding,
                layout,
                count: given.count,
                offset,
            });
        }
        Ok(())
    }

    /// Gives the set one of the first uniforms. A fixed buffer's address is loaded here, so that all branches share it.
    pub(super) fn prepare_descriptor(&mut self, b: &mut Builder<'_>, source: &Shader, inst: Inst) -> Result<()> {
        let wanted = source.immediate::<DescriptorUse>(inst);
        let set = source.info.resources[wanted.resource as usize].set;
        if u32::from(self.abi.input(Input::DescriptorSet(set))) >= device::HEAP_UNIFORMS {
            return Err(Error::limit(format_args!("more than {} descriptor sets", device::HEAP_UNIFORMS / 4)));
        }
        if let Some(index) = source.constant(source.operand(inst, 0)).filter(|_| wanted.part == DescriptorPart::Buffer)
        {
            let index = b.uint(index as u32);
            let packed = self.descriptor(b, wanted, index)?;
            self.open(b, packed)?.address(b, descriptor::BUFFER_ADDRESS);
        }
        Ok(())
    }

    pub(super) fn descriptor(&mut self, b: &mut Builder<'_>, wanted: DescriptorUse, index: Value) -> Result<Value> {
        let resource = b.shader.info.resources[wanted.resource as usize];
        let binding = self.abi.program.bindings[find_binding(&self.bindings, resource)?];
        let follows_image = binding.layout == Layout::Combined && wanted.part == DescriptorPart::Sampler;
        let offset = b.with_uint(Op::IMul, index, binding.layout.bytes());
        let offset = b.with_uint(Op::IAdd, offset, binding.offset + u32::from(follows_image) * Layout::Image.bytes());
        let set = b.uint(binding.set);
        Ok(b.pack(offset, set))
    }

    pub(super) fn open(&mut self, b: &mut Builder<'_>, packed: Value) -> Result<Descriptor> {
        let [offset, set] = b.unpack(packed);
        let inputs = self.abi.program.inputs.iter();
        let mut sets =
            inputs.filter_map(|(_, input)| if let Input::DescriptorSet(set) = input { Some(*set) } else { None });
        let set = b.as_constant(set).map(|set| set as u32).or_else(|| sets.next().filter(|_| sets.next().is_none()));
        let set = set.ok_or_else(|| lacks("choosing a descriptor by control flow in a shader with several sets"))?;
        Ok(Descriptor { heap: self.input(b, Input::DescriptorSet(set)), offset })
    }
}
