//! The immediate and the operand list of image operations.

use super::AtomicOp;
use crate::{Value, field_enum, packed_struct};
use smallvec::SmallVec;

field_enum! {
    ImageOp {
        /// Four results, or one with a depth reference.
        Sample,
        Gather,
        /// Reads a texel of a sampled image, storage image, texel buffer or input attachment.
        Fetch,
        Store,
        Atomic,
        /// One result per coordinate; a cube has two, plus its number of cubes.
        Size,
        Levels,
        Samples,
        /// The level that would be read, then the computed level of detail.
        Lod,
    }
}

field_enum! {
    ImageDim {
        D1,
        D2,
        D3,
        Cube,
        Buffer,
    }
}

packed_struct! {
    /// Of the `image_*` operations. Sparse reads have one more result, which is zero where all texels were resident.
    ImageAccess {
        op: ImageOp,
        dim: ImageDim,
        arrayed: bool,
        multisampled: bool,
        /// A storage image or storage texel buffer.
        storage: bool,
        sparse: bool,
        coherent: bool,
        /// Texels are integers.
        integer: bool,
        /// The channel that a gather reads.
        component: u8,
        atomic: AtomicOp,
        /// Bit `i` is set where part `i` of [`ImageOperands`] is present.
        present: u16,
    }
}

impl ImageAccess {
    /// The number of coordinates without the layer.
    pub fn dimensions(self) -> usize {
        [1, 2, 3, 3, 1][self.dim as usize]
    }
}

/// The operands of an image operation by name. Whatever is absent is `Value::NONE`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ImageOperands {
    pub image: Value,
    pub sampler: Value,
    /// Already divided if projective. The layer is the last, but texel accesses to a cube array fold it into the face.
    pub coordinates: [Value; 4],
    pub depth_reference: Value,
    pub bias: Value,
    pub lod: Value,
    pub min_lod: Value,
    pub sample: Value,
    pub offset: [Value; 3],
    pub gradient_x: [Value; 3],
    pub gradient_y: [Value; 3],
    /// A store's four channels, or an atomic's operands.
    pub data: [Value; 4],
}

impl ImageOperands {
    fn parts(&mut self) -> [&mut [Value]; 12] {
        use std::slice::from_mut as one;
        [
            one(&mut self.image),
            one(&mut self.sampler),
            &mut self.coordinates,
            one(&mut self.depth_reference),
            one(&mut self.bias),
            one(&mut self.lod),
            one(&mut self.min_lod),
            one(&mut self.sample),
            &mut self.offset,
            &mut self.gradient_x,
            &mut self.gradient_y,
            &mut self.data,
        ]
    }

    /// Gives the instruction's operand list, and records in `access` which parts it holds.
    pub fn flatten(mut self, access: &mut ImageAccess) -> SmallVec<[Value; 16]> {
        let mut operands = SmallVec::new();
        access.present = 0;
        for (index, part) in self.parts().into_iter().enumerate() {
            access.present |= u16::from(part[0].is_some()) << index;
            operands.extend(part.iter().copied().take_while(|value| value.is_some()));
        }
        operands
    }

    pub fn unflatten(access: ImageAccess, mut operands: &[Value]) -> ImageOperands {
        let texel = matches!(access.op, ImageOp::Fetch | ImageOp::Store | ImageOp::Atomic);
        let has_layer = access.arrayed && access.op != ImageOp::Lod && !(texel && access.dim == ImageDim::Cube);
        let axes = access.dimensions();
        let lengths = [1, 1, axes + usize::from(has_layer), 1, 1, 1, 1, 1, axes, axes, axes, 4];
        let mut named = ImageOperands::default();
        for (index, part) in named.parts().into_iter().enumerate() {
            if access.present >> index & 1 != 0 {
                let (taken, rest) = operands.split_at(lengths[index].min(operands.len()));
                part[..taken.len()].copy_from_slice(taken);
                operands = rest;
            }
        }
        named
    }
}
