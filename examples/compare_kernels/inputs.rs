//! Makes up buffers and push constants for a kernel, going by the types that its SPIR-V declares.

use fastrand::Rng;
use shaderkiln::Binding;
use spirv::{Capability, Decoration, Op, StorageClass};
use std::collections::{BTreeMap, HashMap};

/// The most that drivers allow in a uniform buffer.
const BUFFER_BYTES: usize = 1 << 16;

pub type Slot = (u32, u32);
pub type Contents = BTreeMap<Slot, Vec<u8>>;

/// The widths of the floats that occur in a type, or-ed together.
pub type FloatWidths = u32;

#[derive(Default)]
pub struct Interface {
    pub floats: BTreeMap<Slot, FloatWidths>,
    /// The results may depend on the size of a subgroup.
    pub uses_subgroups: bool,
    /// The offset of each member of the push constants, and its floats.
    push_members: Vec<(u32, FloatWidths)>,
}

impl Interface {
    /// The module must be one that compiles.
    pub fn of(module: &[u32]) -> Interface {
        let (mut floats, mut members, mut decorations) = (HashMap::new(), HashMap::new(), HashMap::new());
        let (mut interface, mut rest) = (Interface::default(), &module[5..]);
        while let Some(&first) = rest.first() {
            let words = &rest.split_off(..(first >> 16).max(1) as usize).unwrap_or_default()[1..];
            let within = |ids: &[u32]| ids.iter().filter_map(|id| floats.get(id)).fold(0, |all, widths| all | widths);
            let widths = match (Op::from_u32(first & 0xffff), words) {
                (Some(Op::TypeFloat), &[_, width, ..]) => width,
                (Some(Op::TypeVector | Op::TypeMatrix | Op::TypeArray | Op::TypeRuntimeArray), _) => {
                    within(&words[1..2])
                }
                (Some(Op::TypeStruct), [id, types @ ..]) => {
                    members.insert(*id, (*id, types));
                    within(types)
                }
                (Some(Op::TypePointer), &[id, _, pointee]) => {
                    members.extend(members.get(&pointee).copied().map(|found| (id, found)));
                    within(&[pointee])
                }
                (Some(Op::Capability), &[capability]) => {
                    let lanes = [Capability::GroupNonUniform, Capability::CooperativeMatrixKHR];
                    interface.uses_subgroups |= lanes.iter().any(|&known| known as u32 == capability);
                    continue;
                }
                (Some(Op::Decorate | Op::MemberDecorate), [key @ .., value]) => {
                    decorations.insert(key.to_vec(), *value);
                    continue;
                }
                (Some(Op::Variable), &[pointer, id, class, ..]) => {
                    let decoration = |key: &[u32], which| decorations.get(&[key, &[which as u32]].concat()).copied();
                    if let Some(slot) =
                        decoration(&[id], Decoration::DescriptorSet).zip(decoration(&[id], Decoration::Binding))
                    {
                        *interface.floats.entry(slot).or_default() |= within(&[pointer]);
                    } else if let Some(&(block, types)) = members.get(&pointer)
                        && class == StorageClass::PushConstant as u32
                    {
                        let member =
                            |(index, ty)| Some((decoration(&[block, index], Decoration::Offset)?, within(&[ty])));
                        interface.push_members = (0..).zip(types.iter().copied()).filter_map(member).collect();
                    }
                    continue;
                }
                _ => continue,
            };
            floats.insert(words[0], widths);
        }
        interface
    }

    /// Buffers with floats get halves that are sane as f16, as bfloat16 and as the top of an f32. The rest get indices.
    pub fn buffers(&self, bindings: &[Binding], rng: &mut Rng) -> Contents {
        let (mut contents, limit) = (Contents::new(), 1 << rng.u32(1..7));
        for slot in bindings.iter().map(|binding| (binding.set, binding.binding)) {
            let has_floats = self.floats.get(&slot).is_some_and(|&widths| widths != 0);
            let mut word = || if has_floats { rng.u32(..) & 0x83ff_83ff | 0x3c00_3c00 } else { rng.u32(..limit) };
            contents.insert(slot, (0..BUFFER_BYTES / 4).flat_map(|_| word().to_le_bytes()).collect());
        }
        contents
    }

    /// Integers are taken to be sizes and strides: mostly one power of two, so that they fit together. Some are its square,
    /// as the stride of a plane would be, and some are as small as a mode or a count of dimensions.
    pub fn push_constants(&self, bytes: u32, rng: &mut Rng) -> Vec<u8> {
        let (size, small, large) = ([4, 8, 8, 32, 32, 256][rng.usize(..6)], rng.u8(..4), rng.u8(..4));
        let word = |offset| match (self.push_members.iter().rfind(|member| member.0 <= offset), rng.u8(..8)) {
            (Some((_, 32)), _) => (0.5 + rng.f32()).to_bits(),
            (_, roll) if roll < small => [0, 1, 1, 2, 3, 3][rng.usize(..6)],
            (_, roll) if roll < small + large => (size * size).min(1024),
            _ => size,
        };
        (0..bytes).step_by(4).map(word).flat_map(u32::to_le_bytes).collect()
    }
}
