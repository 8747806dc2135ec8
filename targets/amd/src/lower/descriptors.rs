//! Descriptors, push constants and constant data.
//!
//! A lowered `descriptor` is a scalar load. It takes an address and an offset, and its immediate is a further offset.

use super::{Lowerer, widen_pointer};
use crate::abi::{self, COMBINED_SAMPLER_OFFSET};
use crate::code::native;
use crate::isa;
use crate::isa::program::{DescriptorKind, UserData};
use kiln_engine::ir::*;
use kiln_engine::pipeline::Stage;
use kiln_engine::store::NewInst;
use kiln_engine::{Error, Result, Shader, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::{Abstract, Bindings, Values, find_binding};
use smallvec::SmallVec;

const MOST_SETS: u32 = 32;

#[derive(Default)]
pub(super) struct Descriptors {
    /// In the order of the program's.
    bindings: Bindings,
    /// The sets' pointers do not fit the user SGPRs.
    through_table: bool,
    /// The dwords of the push constants that arrive in user SGPRs.
    inline_push_constants: u64,
}

/// `ty` bits at `address + offset + constant`, for all lanes.
pub(super) fn load_descriptor(b: &mut Builder<'_>, ty: Type, address: Value, offset: Value, constant: u32) -> Value {
    b.value(descriptor_load(ty, constant), ty, &[address, offset])
}

fn descriptor_load(ty: Type, constant: u32) -> NewInst {
    let op = match ty {
        Type::B256 => isa::Op::s_load_dwordx8,
        Type::B128 => isa::Op::s_load_dwordx4,
        _ => isa::Op::s_load_dword,
    };
    native(Op::Descriptor, op).with(u64::from(constant))
}

/// Whether the value is a descriptor that may differ between lanes.
#[inline(always)]
fn varies(b: &Builder<'_>, value: Value) -> bool {
    b.shader.producer(value) == Op::Descriptor && b.shader.has(b.shader.definition(value), Modifiers::NON_UNIFORM)
}

/// Whether a load or store is in the hardware's terms already.
#[inline(always)]
pub(super) fn is_lowered_access(b: &Builder<'_>, inst: &Abstract<'_>) -> bool {
    let space = MemoryAccess::unpack(inst.inst.immediate).space;
    !matches!(space, Space::PushConstant | Space::Constant) && !varies(b, inst.operands[0])
}

#[inline(always)]
pub(super) fn copy_access(b: &mut Builder<'_>, inst: &Abstract<'_>, operands: &[Value], results: &mut Values) {
    match inst.results.first() {
        Some(&first) => *results = b.values(inst.inst, inst.source.ty(first), inst.results.len(), operands),
        None => b.effect(inst.inst, operands),
    }
}

/// `ty` bits that lie `bytes` into or after a lowered descriptor.
pub(super) fn beside_descriptor(b: &mut Builder<'_>, descriptor: Value, ty: Type, bytes: u32) -> Result<Value> {
    if b.shader.producer(descriptor) != Op::Descriptor {
        return Err(Error::unsupported("a query of a buffer or image that is chosen by control flow"));
    }
    let inst = b.shader.definition(descriptor);
    let constant = b.shader.immediate::<u64>(inst) as u32 + bytes;
    Ok(load_descriptor(b, ty, b.shader.operand(inst, 0), b.shader.operand(inst, 1), constant))
}

/// The first four words of a lowered descriptor, unless control flow has chosen it.
pub(super) fn descriptor_words(b: &mut Builder<'_>, descriptor: Value) -> Option<Values> {
    let inst = (b.shader.producer(descriptor) == Op::Descriptor).then(|| b.shader.definition(descriptor))?;
    let access = MemoryAccess {
        space: Space::Global,
        offset: b.shader.immediate::<u64>(inst) as u32,
        align_log2: 4,
        ..MemoryAccess::default()
    };
    let address = [0, 1].map(|index| b.shader.operand(inst, index));
    Some(b.values(NewInst::from(Op::LoadInvariant).with(access), Type::B32, 4, &address))
}

impl Lowerer<'_> {
    /// Places the bindings, and shares out the user SGPRs.
    pub(super) fn plan_descriptors(&mut self, source: &Shader) -> Result<()> {
        let info = &source.info;
        let program = &mut self.abi.program;
        let layout = self.setup.state.layout.as_ref();
        program.push_constant_bytes = layout.map_or(info.push_constant_bytes, |layout| layout.push_constant_bytes);
        let bindings = self.setup.bindings(info);
        program.bindings = abi::place_bindings(&bindings, program.push_constant_bytes);
        let has_rings = info.feeds == Some(Stage::Geometry) || info.stage == Stage::Geometry && !self.abi.is_ngg();
        // The most that the stage could ask for.
        let mut system_values = match info.stage {
            Stage::Compute => 0,
            Stage::Task => 7,
            Stage::Mesh => 8,
            _ => 6 + u32::from(info.tessellation.vertices != 0) + u32::from(has_rings),
        };
        let declared = info.resources.iter().fold(0, |sets, known| sets | 1u32.checked_shl(known.set).unwrap_or(!0));
        if info.push_constant_bytes == 0 && declared.count_ones() + system_values.max(3) < self.abi.user_sgprs() as u32
        {
            self.descriptors.bindings = bindings;
            return Ok(());
        }
        let (mut sets, mut dwords) = (0u32, 0u64);
        let mut needs_pointer = self.abi.program.bindings.iter().any(|binding| binding.kind.is_dynamic());
        static USERS: OpSet = OpSet::of(&[Op::Descriptor, Op::SystemValue, Op::LoadInvariant, Op::Load]);
        for inst in source.find_ops(0, &USERS) {
            match source.op(inst) {
                Op::Descriptor => {
                    let set = info.resources[source.immediate::<DescriptorUse>(inst).resource as usize].set;
                    sets |= 1u32
                        .checked_shl(set)
                        .ok_or_else(|| Error::limit(format_args!("descriptor set {set}; there are {MOST_SETS}")))?;
                }
                Op::SystemValue if source.immediate::<SystemValue>(inst).builtin == Builtin::NumWorkgroups => {
                    system_values = system_values.max(3)
                }
                Op::LoadInvariant | Op::Load if source.immediate::<MemoryAccess>(inst).space == Space::PushConstant => {
                    let first = constant_address(source, source.immediate(inst), source.operand(inst, 1));
                    for (index, _) in
                        source.results(inst).iter().enumerate().filter(|(_, used)| source.use_count(**used) > 0)
                    {
                        match first.and_then(|first| 1u64.checked_shl(first / 4 + index as u32)) {
                            Some(bit) => dwords |= bit,
                            None => needs_pointer = true,
                        }
                    }
                }
                _ => {}
            }
        }
        let mut room = self.abi.user_sgprs() as u32 - system_values;
        let through_table = sets.count_ones() >= room;
        room -= if through_table { 1 } else { sets.count_ones() };
        if needs_pointer || dwords.count_ones() > room {
            // The last ones are loaded, since a run of them takes one instruction.
            while dwords.count_ones() >= room {
                dwords &= !(1 << dwords.ilog2());
            }
        }
        self.descriptors = Descriptors { bindings, through_table, inline_push_constants: dwords };
        Ok(())
    }

    pub(super) fn descriptor(&mut self, b: &mut Builder<'_>, inst: NewInst, index: Value) -> Result<Value> {
        let DescriptorUse { resource, part } = Packed::unpack(inst.immediate);
        let declared @ Resource { set, .. } = b.shader.info.resources[resource as usize];
        let binding = self.abi.program.bindings[find_binding(&self.descriptors.bindings, declared)?];

        let zero = b.uint(0);
        let address = if binding.kind.is_dynamic() {
            self.pointer(b, UserData::PushConstantPointer)
        } else if self.descriptors.through_table {
            let table = self.pointer(b, UserData::DescriptorSetTable);
            let low = load_descriptor(b, Type::B32, table, zero, set * 4);
            widen_pointer(b, low)
        } else {
            self.pointer(b, UserData::DescriptorSet(set as u8))
        };
        let is_combined = binding.kind == DescriptorKind::CombinedImageSampler && part == DescriptorPart::Sampler;
        let constant = binding.offset.wrapping_add(if is_combined { COMBINED_SAMPLER_OFFSET } else { 0 });
        let is_texel_buffer =
            matches!(binding.kind, DescriptorKind::UniformTexelBuffer | DescriptorKind::StorageTexelBuffer);
        let ty = if part == DescriptorPart::Image && !is_texel_buffer { Type::B256 } else { Type::B128 };
        if let Some(index) = b.as_constant(index) {
            return Ok(load_descriptor(
                b,
                ty,
                address,
                zero,
                constant.wrapping_add((index as u32).wrapping_mul(binding.stride)),
            ));
        }
        let varies = inst.modifiers.has(Modifiers::NON_UNIFORM);
        let index = if varies { index } else { b.value(Op::ReadFirstLane, Type::B32, &[index]) };
        let offset = b.with_uint(Op::IMul, index, binding.stride);
        Ok(b.value(descriptor_load(ty, constant).flagged(Modifiers::NON_UNIFORM.when(varies)), ty, &[address, offset]))
    }

    /// Runs `access` once for each set of lanes that agree on the descriptors among `operands`.
    pub(super) fn with_uniform_descriptors(
        &mut self,
        b: &mut Builder<'_>,
        operands: &[Value],
        results: &mut Values,
        access: impl FnOnce(&mut Self, &mut Builder<'_>, &[Value], &mut Values) -> Result<()>,
    ) -> Result<()> {
        if !operands.iter().take(2).any(|&operand| varies(b, operand)) {
            return access(self, b, operands, results);
        }
        let mut operands: SmallVec<[Value; 16]> = operands.into();
        b.begin_loop(Modifiers::KEEP);
        let mut chosen = b.boolean(true);
        let mut last = (Value::NONE, Value::NONE);
        for operand in operands.iter_mut().take(2) {
            if varies(b, *operand) {
                let inst = b.shader.definition(*operand);
                let (address, offset) = (b.shader.operand(inst, 0), b.shader.operand(inst, 1));
                if last.0 != offset {
                    last = (offset, b.value(Op::ReadFirstLane, Type::B32, &[offset]));
                    let same = b.compare(Op::IEq, offset, last.1);
                    chosen = b.binary(Op::And, chosen, same);
                }
                *operand = load_descriptor(b, b.ty(*operand), address, last.1, b.shader.immediate::<u64>(inst) as u32);
            }
        }
        b.begin_if(chosen, Modifiers::KEEP);
        access(self, b, &operands, results)?;
        b.end_if();
        b.break_if(chosen);
        b.end_loop();
        results.iter_mut().filter(|result| result.is_some()).for_each(|result| *result = b.reach(*result));
        Ok(())
    }

    pub(super) fn memory(&mut self, b: &mut Builder<'_>, inst: &Abstract<'_>, results: &mut Values) -> Result<()> {
        let ty = inst.results.first().map_or(Type::B32, |&result| inst.source.ty(result));
        let access = MemoryAccess::unpack(inst.inst.immediate);
        let count = inst.results.len();
        let from = |b: &mut Builder<'_>, base: Value, offset: Value| {
            let global = NewInst::from(Op::LoadInvariant).with(MemoryAccess { space: Space::Global, ..access });
            b.values(global, ty, count, &[base, offset])
        };
        match access.space {
            Space::PushConstant => {
                let address = constant_address(b.shader, access, inst.operands[1]);
                let mut loaded = Values::new();
                for (index, &result) in inst.results.iter().enumerate() {
                    let dword = address.map_or(u32::MAX, |address| address / 4 + index as u32);
                    if inst.source.use_count(result) == 0 {
                        results.push(Value::NONE);
                    } else if self
                        .descriptors
                        .inline_push_constants
                        .checked_shr(dword)
                        .is_some_and(|bits| bits & 1 != 0)
                    {
                        let word = self.user(b, UserData::PushConstant(dword as u16));
                        let (shift, bytes) = (address.unwrap_or(0) % 4 * 8, access.element.bytes());
                        results.push(if bytes == 4 { word } else { b.extract_bits(word, shift, bytes * 8) });
                    } else {
                        if loaded.is_empty() {
                            let base = self.pointer(b, UserData::PushConstantPointer);
                            loaded = from(b, base, inst.operands[1]);
                        }
                        results.push(loaded[index]);
                    }
                }
            }
            Space::Constant => {
                // An index past the table must not reach unmapped memory.
                let size = b.shader.info.constant_data.len() as u32 * 4;
                let last = size.saturating_sub(access.offset + count as u32 * access.element.bytes());
                let offset = b.with_uint(Op::UMin, inst.operands[1], last & !((1 << access.align_log2.min(16)) - 1));
                let base = b.value(native(Op::Native, isa::Op::s_getpc_b64), Type::B64, &[]);
                *results = from(b, base, offset);
            }
            _ => self.with_uniform_descriptors(b, inst.operands, results, |_, b, operands, results| {
                if inst.inst.opcode.op == Op::BufferSize {
                    results.push(beside_descriptor(b, operands[0], Type::B32, 8)?);
                } else {
                    copy_access(b, inst, operands, results);
                }
                Ok(())
            })?,
        }
        Ok(())
    }
}

/// The byte address of an access whose offset is constant, if no element straddles a dword.
fn constant_address(shader: &Shader, access: MemoryAccess, offset: Value) -> Option<u32> {
    let address = (shader.constant(offset)? as u32).checked_add(access.offset)?;
    address.is_multiple_of(access.element.bytes()).then_some(address)
}
