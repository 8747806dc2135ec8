//! Where the variables of an OpenGL program ended up.
//!
//! Names are the user's. Fixed-function state keeps OpenGL's names: `gl_Vertex` is an attribute, and
//! `gl_ModelViewMatrix` or `gl_LightSource[0].diffuse` a loose uniform. `gl_FragCoord` is left as it is, so row 0 of the
//! framebuffer is OpenGL's bottom row. A shader that asks for `origin_upper_left` has one more loose uniform, the float
//! `gl_FramebufferHeight`. Clip-space depth runs from `-w` to `w`.

use kiln_engine::pipeline::Stage;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Reflection {
    /// The index is the binding. All are in descriptor set 0.
    pub resources: Vec<Resource>,
    /// The vertex shader's inputs that are in use.
    pub attributes: Vec<Variable>,
    /// The fragment shader's inputs that are in use.
    pub varyings: Vec<Variable>,
    /// The fragment shader's outputs that are in use.
    pub outputs: Vec<Variable>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    pub location: u32,
    pub kind: Arc<Type>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// A block's name, not its instance's. A sampler in a structure is called `structure.member`.
    pub name: String,
    pub role: Role,
    /// The texture unit, image unit or buffer binding that the shader asks for; 0 by default.
    pub unit: u32,
    /// An array of these for an array of descriptors.
    pub kind: Arc<Type>,
    /// For loose uniforms, the whole buffer as the program starts: the initialisers, and zeros. Otherwise empty.
    pub initial: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// A uniform buffer with one stage's loose uniforms. A uniform that two stages declare is in both their buffers.
    LooseUniforms(Stage),
    UniformBlock,
    StorageBlock,
    /// A storage buffer with the atomic counters of one binding.
    AtomicCounters,
    Sampler,
    Image,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Numbers(Shape),
    /// `length` is 0 for a buffer's last array if it has no size.
    Array {
        element: Arc<Type>,
        length: u32,
        stride: u32,
    },
    Struct(Vec<Member>),
    Sampler,
    Image,
}

/// A scalar, a vector (one column) or a matrix. A `bool` in a buffer is an unsigned 32-bit integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub scalar: Scalar,
    pub bits: u32,
    pub rows: u32,
    pub columns: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Float,
    Signed,
    Unsigned,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    pub kind: Arc<Type>,
    pub offset: u32,
    pub matrix_stride: u32,
    pub is_row_major: bool,
}

/// A part of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place<'a> {
    pub binding: u32,
    pub offset: u32,
    pub kind: &'a Type,
    matrix_stride: u32,
    is_row_major: bool,
}

impl Reflection {
    /// Every place of a loose uniform or a block's member, or of a part of one, as in `lights[2].color`. A member of a
    /// block may have the block's name in front, as in `Block.member`.
    pub fn uniform(&self, name: &str) -> Vec<Place<'_>> {
        let find = |(binding, resource): (u32, &'_ Resource)| {
            let in_block = name.strip_prefix(resource.name.as_str()).and_then(|rest| rest.strip_prefix('.'));
            (binding, in_block.unwrap_or(name))
        };
        let paths = (0..).zip(&self.resources).map(find);
        paths.filter_map(|(binding, path)| self.resources[binding as usize].whole(binding).find(path)).collect()
    }

    /// The binding and the array element of a sampler or an image, as in `shadows[1]`.
    pub fn descriptor(&self, name: &str) -> Option<(u32, u32)> {
        let opaque =
            (0..).zip(&self.resources).filter(|(_, resource)| matches!(resource.role, Role::Sampler | Role::Image));
        opaque.into_iter().find_map(|(binding, resource)| {
            let (mut rest, mut kind, mut element) = (name.strip_prefix(resource.name.as_str())?, &*resource.kind, 0);
            while let Type::Array { element: inner, length, .. } = kind {
                let (index, after) = if rest.is_empty() { (0, rest) } else { split_index(rest)? };
                (rest, kind, element) = (after, inner, element * length + Some(index).filter(|index| index < length)?);
            }
            rest.is_empty().then_some((binding, element))
        })
    }
}

impl Resource {
    /// The block, or one of an array of blocks.
    pub fn whole(&self, binding: u32) -> Place<'_> {
        Place { binding, offset: 0, kind: self.kind.innermost(), matrix_stride: 0, is_row_major: false }
    }
}

impl Type {
    /// The product of its arrays' lengths.
    pub fn elements(&self) -> u32 {
        match self {
            Type::Array { element, length, .. } => element.elements().saturating_mul(*length),
            _ => 1,
        }
    }

    /// The type without its arrays.
    pub fn innermost(&self) -> &Type {
        match self {
            Type::Array { element, .. } => element.innermost(),
            _ => self,
        }
    }
}

impl<'a> Place<'a> {
    /// Follows members and indices, as in `a.b[1].c`.
    pub fn find(mut self, mut path: &str) -> Option<Place<'a>> {
        while !path.is_empty() {
            (self, path) = match (self.kind, split_index(path)) {
                (Type::Array { length, .. }, Some((index, rest))) if index < *length || *length == 0 => {
                    (self.part(index)?, rest)
                }
                (Type::Struct(members), None) => {
                    let path = path.strip_prefix('.').unwrap_or(path);
                    let (name, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
                    (self.part(members.iter().position(|member| member.name == name)? as u32)?, rest)
                }
                _ => return None,
            };
        }
        Some(self)
    }

    /// An array's element or a structure's member.
    fn part(self, index: u32) -> Option<Place<'a>> {
        match self.kind {
            Type::Array { element, stride, .. } => {
                Some(Place { offset: self.offset.checked_add(index.checked_mul(*stride)?)?, kind: element, ..self })
            }
            Type::Struct(members) => {
                let &Member { ref kind, offset, matrix_stride, is_row_major, .. } = members.get(index as usize)?;
                Some(Place { offset: self.offset.checked_add(offset)?, kind, matrix_stride, is_row_major, ..self })
            }
            _ => None,
        }
    }

    /// Calls `visit` with the offset and the shape of each scalar, in the order of GLSL's constructors.
    pub fn for_each_scalar(self, visit: &mut impl FnMut(u32, Shape)) {
        let parts = match *self.kind {
            Type::Numbers(shape) => {
                let steps = [shape.bits / 8, self.matrix_stride];
                let [row_step, column_step] =
                    if self.is_row_major && shape.columns > 1 { [steps[1], steps[0]] } else { steps };
                for (column, row) in (0..shape.columns).flat_map(|column| (0..shape.rows).map(move |row| (column, row)))
                {
                    visit(self.offset + column * column_step + row * row_step, shape);
                }
                0
            }
            Type::Array { length, .. } => length,
            Type::Struct(ref members) => members.len() as u32,
            Type::Sampler | Type::Image => 0,
        };
        (0..parts).filter_map(|index| self.part(index)).for_each(|part| part.for_each_scalar(visit));
    }

    /// The offset that the place ends before, rounded up to 16 bytes. An array without a size counts as empty.
    pub fn end(self) -> u64 {
        let size = match *self.kind {
            Type::Numbers(shape) if shape.columns == 1 => u64::from(shape.rows * shape.bits / 8),
            Type::Numbers(shape) => {
                u64::from(self.matrix_stride * if self.is_row_major { shape.rows } else { shape.columns })
            }
            Type::Array { length, stride, .. } => u64::from(length) * u64::from(stride),
            Type::Struct(ref members) => {
                let last = (0..).zip(members).max_by_key(|(_, member)| member.offset);
                return last.and_then(|(index, _)| self.part(index)).map_or(self.offset.into(), Place::end);
            }
            Type::Sampler | Type::Image => 0,
        };
        (u64::from(self.offset) + size).next_multiple_of(16)
    }
}

/// Reads a leading `[N]`.
fn split_index(path: &str) -> Option<(u32, &str)> {
    let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
    Some((index.trim().parse().ok()?, rest))
}
