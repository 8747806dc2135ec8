//! A program's uniforms: the buffers that hold them, and the units that its samplers, images and blocks name.

use super::script::{bits, number, scalar_of};
use super::{Result, failure, skip};
use kiln_emulator::{Buffer, Descriptor, Resources, Slot};
use kiln_inputs::limits;
use kiln_inputs::reflection::{Reflection, Role, Scalar, Type};
use std::collections::BTreeMap;

/// Column after column.
pub(super) type Matrix = [[f32; 4]; 4];

pub(super) const IDENTITY: Matrix =
    [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0]];

/// The most descriptors in one array.
const MOST_ELEMENTS: u32 = 1024;

pub(super) struct Uniforms<'a> {
    reflection: &'a Reflection,
    buffers: BTreeMap<Slot, Buffer>,
    /// For each other descriptor, what it is and the unit that it takes its object from.
    pub(super) units: BTreeMap<Slot, (Role, u32)>,
    /// Which of an array of blocks is set.
    pub(super) block_index: u32,
}

impl<'a> Uniforms<'a> {
    pub(super) fn new(reflection: &'a Reflection, resources: &mut Resources) -> Result<Uniforms<'a>> {
        let mut uniforms = Uniforms { reflection, buffers: BTreeMap::new(), units: BTreeMap::new(), block_index: 0 };
        for (binding, resource) in (0..).zip(&reflection.resources) {
            let (elements, size) = (resource.kind.elements(), resource.whole(binding).end());
            let is_uniform_buffer = matches!(resource.role, Role::LooseUniforms(_) | Role::UniformBlock);
            if elements > MOST_ELEMENTS
                || (is_uniform_buffer && size * u64::from(elements) > limits::UNIFORM_BYTES as u64)
            {
                return Err(failure(format_args!("`{}` is too large", resource.name)));
            }
            for slot in (0..elements).map(|element| Slot { set: 0, binding, element }) {
                if is_uniform_buffer {
                    let mut bytes = resource.initial.clone();
                    bytes.resize(size as usize, 0);
                    let buffer = resources.add_buffer(bytes);
                    resources.bind(slot, Descriptor::Buffer(buffer));
                    uniforms.buffers.insert(slot, buffer);
                } else {
                    uniforms.units.insert(slot, (resource.role, resource.unit + slot.element));
                }
            }
        }
        Ok(uniforms)
    }

    /// Carries out `uniform TYPE NAME VALUES`.
    pub(super) fn set(&mut self, kind: &str, name: &str, words: &[&str], resources: &mut Resources) -> Result {
        if let Some((binding, element)) = self.reflection.descriptor(name) {
            let unit = number(words.first().unwrap_or(&""))?;
            self.units.entry(Slot { set: 0, binding, element }).and_modify(|entry| entry.1 = unit);
            return Ok(());
        }
        let (is_float, width) = scalar_of(kind);
        let values = words.iter().map(|word| bits(word, is_float, width)).collect::<Result<Vec<_>>>()?;
        match self.write(name, &values, is_float, resources)? {
            true => Ok(()),
            false => Err(failure(format_args!("there is no uniform `{name}`"))),
        }
    }

    /// Returns whether the program has the uniform.
    fn write(&self, name: &str, values: &[u64], is_float: bool, resources: &mut Resources) -> Result<bool> {
        let mut is_found = false;
        for mut place in self.reflection.uniform(name) {
            let slot = Slot::new(0, place.binding);
            let Some(&buffer) =
                self.buffers.get(&Slot { element: self.block_index, ..slot }).or(self.buffers.get(&slot))
            else {
                continue;
            };
            while let (Type::Array { .. }, Some(first)) = (place.kind, place.find("[0]")) {
                place = first;
            }
            let (bytes, mut values) = (resources.bytes_mut(buffer)?, values.iter());
            place.for_each_scalar(&mut |offset, shape| {
                let Some(&value) = values.next() else { return };
                // A float may set a `bool`.
                let value = if is_float && shape.scalar != Scalar::Float {
                    u64::from(f32::from_bits(value as u32) != 0.0)
                } else {
                    value
                };
                let size = shape.bits as usize / 8;
                bytes[offset as usize..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
            });
            is_found = true;
        }
        Ok(is_found)
    }

    /// Sets the fixed-function state that a test can observe. Only the projection ever changes.
    pub(super) fn set_fixed_state(&self, projection: Matrix, height: u32, resources: &mut Resources) -> Result {
        let mut set = |name: &str, values: &[f32]| {
            self.write(name, &values.iter().map(|value| value.to_bits().into()).collect::<Vec<_>>(), true, resources)
        };
        for light in 0..8 {
            let color = [if light == 0 { 1.0 } else { 0.0 }; 3];
            let colors = [&[0.0, 0.0, 0.0, 1.0][..], &color, &[1.0], &color, &[1.0]].concat();
            // Position, half vector, spot direction, exponent, cutoff and its cosine, and the three attenuations.
            let rest = [0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, -1.0, 0.0, 180.0, -1.0, 1.0, 0.0, 0.0];
            set(&format!("gl_LightSource[{light}]"), &[&colors[..], &rest].concat())?;
        }
        set("gl_DepthRange", &[0.0, 1.0, 1.0])?;
        set("gl_FramebufferHeight", &[height as f32])?;
        set("gl_NormalMatrix", IDENTITY.map(|[x, y, z, _]| [x, y, z])[..3].as_flattened())?;
        let matrices = [
            ("ModelView", IDENTITY),
            ("Texture", IDENTITY),
            ("Projection", projection),
            ("ModelViewProjection", projection),
        ];
        for (name, matrix) in matrices {
            let transposed: Matrix = std::array::from_fn(|column| matrix.map(|row| row[column]));
            set(&format!("gl_{name}Matrix"), matrix.as_flattened())?;
            set(&format!("gl_{name}MatrixTranspose"), transposed.as_flattened())?;
            for inverse in ["Inverse", "InverseTranspose"] {
                if set(&format!("gl_{name}Matrix{inverse}"), IDENTITY.as_flattened())? && matrix != IDENTITY {
                    return skip("the inverse of the projection matrix");
                }
            }
        }
        Ok(())
    }
}

/// `glOrtho`, with depths from -1 to 1.
pub(super) fn orthographic([left, right, bottom, top]: [f32; 4]) -> Matrix {
    let (width, height) = (right - left, top - bottom);
    let shift = [-(right + left) / width, -(top + bottom) / height, 0.0, 1.0];
    [[2.0 / width, 0.0, 0.0, 0.0], [0.0, 2.0 / height, 0.0, 0.0], [0.0, 0.0, -1.0, 0.0], shift]
}

/// `glFrustum`
pub(super) fn perspective([left, right, bottom, top, near, far]: [f32; 6]) -> Matrix {
    let (width, height, depth) = (right - left, top - bottom, far - near);
    [
        [2.0 * near / width, 0.0, 0.0, 0.0],
        [0.0, 2.0 * near / height, 0.0, 0.0],
        [(right + left) / width, (top + bottom) / height, -(far + near) / depth, -1.0],
        [0.0, 0.0, -2.0 * far * near / depth, 0.0],
    ]
}
