//! Makes up buffers and push constants for a kernel, going by the types that its SPIR-V declares.

use fastrand::Rng;
use shaderkiln::Binding;
use shaderkiln::inputs::words::operations;
use spirv::{Capability, Decoration, Op, StorageClass};
use std::collections::{BTreeMap, HashMap};

/// The most that drivers allow in a uniform buffer.
const BUFFER_BYTES: usize = 1 << 16;
/// Of an RGBA8 image that is as large as a buffer.
pub const IMAGE_SIDE: u32 = 128;

pub type Slot = (u32, u32);
pub type Contents = BTreeMap<Slot, Vec<u8>>;

/// The widths of the floats that occur in a type, or-ed together.
pub type FloatWidths = u32;
/// Stands among them for a 64-bit integer, which in push constants is taken for an address.
const ADDRESS: FloatWidths = 1;

pub struct Inputs {
    pub buffers: Contents,
    /// The buffers that are bound as images.
    pub images: Vec<Slot>,
    pub push: Vec<u8>,
}

#[derive(Default)]
pub struct Interface {
    pub floats: BTreeMap<Slot, FloatWidths>,
    pub uses_subgroups: bool,
    pub uses_atomics: bool,
    pub uses_barriers: bool,
    /// It takes addresses, or its results may depend on the size of a subgroup.
    pub needs_kiln: bool,
    /// The offset of each member of the push constants and of the structures among them, and its floats.
    push_members: Vec<(u32, FloatWidths)>,
}

impl Interface {
    pub fn of(module: &[u32]) -> Interface {
        let (mut floats, mut members, mut decorations) =
            (HashMap::new(), HashMap::<u32, Vec<_>>::new(), HashMap::<Vec<u32>, u32>::new());
        let mut interface = Interface::default();
        for (op, words) in operations(module) {
            interface.uses_barriers |= op == Op::ControlBarrier;
            interface.uses_atomics |= (Op::AtomicExchange as u32..=Op::AtomicXor as u32).contains(&(op as u32));
            let within = |ids: &[u32]| ids.iter().filter_map(|id| floats.get(id)).fold(0, |all, widths| all | widths);
            let widths = match (op, words) {
                (Op::TypeFloat, &[_, width, ..]) => width,
                (Op::TypeInt, &[_, 64, _]) => ADDRESS,
                (Op::TypeVector | Op::TypeMatrix | Op::TypeArray | Op::TypeRuntimeArray, _) => within(&words[1..2]),
                (Op::TypeStruct, [id, types @ ..]) => {
                    let mut leaves = Vec::new();
                    for (index, member) in (0..).zip(types) {
                        let offset = decorations.get(&[*id, index, Decoration::Offset as u32][..]).unwrap_or(&0);
                        let own = members.get(member).cloned().unwrap_or_else(|| vec![(0, within(&[*member]))]);
                        leaves.extend(own.into_iter().map(|(inner, widths)| (offset + inner, widths)));
                    }
                    members.insert(*id, leaves);
                    within(types)
                }
                (Op::TypePointer, &[id, _, pointee]) => {
                    members.extend(members.get(&pointee).cloned().map(|found| (id, found)));
                    within(&[pointee])
                }
                (Op::Capability, &[capability]) => {
                    let lanes = [Capability::GroupNonUniform, Capability::CooperativeMatrixKHR];
                    interface.uses_subgroups |= lanes.iter().any(|&known| known as u32 == capability);
                    let takes_addresses = capability == Capability::PhysicalStorageBufferAddresses as u32;
                    interface.needs_kiln |= interface.uses_subgroups || takes_addresses;
                    continue;
                }
                (Op::Decorate | Op::MemberDecorate, [key @ .., value]) => {
                    decorations.insert(key.to_vec(), *value);
                    continue;
                }
                (Op::Variable, &[pointer, id, class, ..]) => {
                    let decoration = |key: &[u32], which| decorations.get(&[key, &[which as u32]].concat()).copied();
                    if let Some(slot) =
                        decoration(&[id], Decoration::DescriptorSet).zip(decoration(&[id], Decoration::Binding))
                    {
                        *interface.floats.entry(slot).or_default() |= within(&[pointer]);
                    } else if class == StorageClass::PushConstant as u32 {
                        interface.push_members = members.get(&pointer).cloned().unwrap_or_default();
                    }
                    continue;
                }
                _ => continue,
            };
            floats.insert(words[0], widths);
        }
        interface
    }

    /// Wild inputs suit structures: indices lie among the floats, and each buffer has a range of its own.
    pub fn inputs(&self, bindings: &[Binding], push_bytes: u32, seed: u64, is_wild: bool) -> Inputs {
        let (mut rng, slot) = (Rng::with_seed(seed), |binding: &Binding| (binding.set, binding.binding));
        let (push, limit) = (self.push_constants(push_bytes, &mut rng), 1 << rng.u32(1..9));
        let mut buffers: Contents =
            bindings.iter().map(slot).chain(self.floats.keys().copied()).map(|slot| (slot, Vec::new())).collect();
        buffers.iter_mut().for_each(|(slot, bytes)| *bytes = self.buffer(slot, limit, is_wild, &mut rng));
        Inputs { buffers, images: bindings.iter().filter(|binding| !binding.is_buffer).map(slot).collect(), push }
    }

    /// A buffer with floats gets halves that are sane as f16, as bfloat16 and as the top of an f32. The rest get indices.
    fn buffer(&self, slot: &Slot, limit: u32, is_wild: bool, rng: &mut Rng) -> Vec<u8> {
        let has_floats = self.floats.get(slot).is_some_and(|&widths| widths & !ADDRESS != 0);
        let limit = if is_wild { 1 << rng.u32(1..5) } else { limit };
        let mut word = || match rng.u32(..) {
            bits if has_floats && !(is_wild && bits & 1 << 10 != 0) => bits & 0x83ff_83ff | 0x3c00_3c00,
            bits if is_wild && bits >> 30 == 0 => 0,
            bits if is_wild && bits >> 29 == 7 => !(bits & (limit - 1)),
            bits => bits & (limit - 1),
        };
        let words: Vec<_> = (0..BUFFER_BYTES / 4).map(|_| word().to_le_bytes()).collect();
        words.into_flattened()
    }

    pub fn with_addresses(&self, push: &[u8], address: u64) -> Vec<u8> {
        let mut push = push.to_vec();
        for &(offset, _) in self.push_members.iter().filter(|member| member.1 == ADDRESS && self.needs_kiln) {
            push.iter_mut().skip(offset as usize).zip(address.to_le_bytes()).for_each(|(byte, new)| *byte = new);
        }
        push
    }

    /// Integers are taken to be sizes and strides: mostly one power of two, so that they fit together. Some are its square,
    /// as the stride of a plane would be, and some are as small as a mode or a count of dimensions.
    fn push_constants(&self, bytes: u32, rng: &mut Rng) -> Vec<u8> {
        let (size, small, large) = ([2, 4, 8, 8, 32, 32, 64, 256][rng.usize(..8)], rng.u8(..4), rng.u8(..4));
        let word = |offset| match (self.push_members.iter().rfind(|member| member.0 <= offset), rng.u8(..8)) {
            (Some((_, 32)), _) => (0.5 + rng.f32()).to_bits(),
            (_, roll) if roll < small => [0, 1, 1, 2, 3, 3][rng.usize(..6)],
            (_, roll) if roll < small + large => (size * size).min(1024),
            _ => size,
        };
        (0..bytes).step_by(4).map(word).flat_map(u32::to_le_bytes).collect()
    }
}
