//! Types, with their flat form and their layouts in memory.

mod declarations;
mod scalar;

pub use declarations::leaf;
pub use scalar::Scalar;

use crate::limits;
use crate::storage::Qualifiers;
use kiln_engine::Result;
use kiln_engine::ir::ImageAccess;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class {
    #[default]
    Void,
    Scalar,
    Vector,
    Matrix,
    Array,
    Struct,
    /// Its flat form is a 64-bit address or, for a logical pointer, a root, a descriptor index and an offset.
    Pointer,
    /// The flat form of an image or sampler is a root, which names its resource, and a descriptor index.
    Image,
    Sampler,
    SampledImage,
    /// Its flat form is the words that hold one lane's components.
    Cooperative,
}

/// An index into the types, with enough of the type beside it to check most operands.
///
/// From the lowest bit: five for the number of scalars, four for their kind, one for a scalar or vector type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TypeRef(u32);

impl TypeRef {
    /// Stands for this many scalars or more.
    pub const LONG: u32 = 31;

    fn new(index: usize, ty: &Type) -> TypeRef {
        let is_number = matches!(ty.class, Class::Scalar | Class::Vector);
        TypeRef((index as u32) << 10 | u32::from(is_number) << 9 | TypeRef::form(ty.scalar, ty.len.min(TypeRef::LONG)))
    }

    #[inline(always)]
    fn form(scalar: Scalar, len: u32) -> u32 {
        (scalar as u32) << 5 | len
    }

    /// The number of scalars, up to `LONG`.
    #[inline(always)]
    pub fn short_len(self) -> u32 {
        self.0 & 31
    }

    #[inline(always)]
    pub fn scalar(self) -> Scalar {
        use Scalar::*;
        match self.0 >> 5 & 15 {
            0 => I8,
            1 => I16,
            2 => I32,
            3 => I64,
            4 => F16,
            5 => F32,
            6 => F64,
            7 => Bool,
            _ => Mixed,
        }
    }

    #[inline(always)]
    pub fn is_scalar_or_vector(self) -> bool {
        self.0 & 1 << 9 != 0
    }

    #[inline(always)]
    pub fn has_integers(self) -> bool {
        self.0 >> 5 & 15 <= Scalar::I64 as u32
    }

    #[inline(always)]
    pub fn has_floats(self) -> bool {
        (Scalar::F16 as u32..=Scalar::F64 as u32).contains(&(self.0 >> 5 & 15))
    }

    /// Whether its scalars are all 32-bit integers, or all 32-bit floats.
    #[inline(always)]
    pub fn has_words(self) -> bool {
        1 << (self.0 >> 5 & 15) & (1 << Scalar::I32 as u32 | 1 << Scalar::F32 as u32) != 0
    }

    /// Whether the scalars of both are of the same kind.
    #[inline(always)]
    pub fn has_scalars_of(self, other: TypeRef) -> bool {
        (self.0 ^ other.0) & 15 << 5 == 0
    }

    /// Whether both have as many scalars, of the same kind. One must be a scalar or vector.
    #[inline(always)]
    pub fn has_form_of(self, other: TypeRef) -> bool {
        (self.0 ^ other.0) & 511 == 0
    }

    /// Whether the flat form is `len` scalars of one kind. `len` is below `LONG`.
    #[inline(always)]
    pub fn holds(self, scalar: Scalar, len: usize) -> bool {
        self.0 & 511 == TypeRef::form(scalar, len as u32)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Type {
    pub this: TypeRef,
    pub id: u32,
    pub class: Class,
    pub scalar: Scalar,
    pub signed: bool,
    /// It holds bfloat16 in 16-bit integers.
    pub is_bfloat: bool,
    pub has_array: bool,
    /// The number of scalars in the flat form. It saturates, as the sizes do.
    pub len: u32,
    /// The number of components, columns, elements or members; zero for a runtime array.
    pub count: u32,
    pub element: TypeRef,
    /// The index of a struct's first member or of an image's or cooperative matrix's description, or the id of a pointer's pointee.
    pub detail: u32,
    /// Of an array with an explicit layout.
    pub array_stride: u32,
    /// The size and alignment in shared memory that has no explicit layout.
    pub natural_bytes: u32,
    pub natural_alignment: u8,
    depth: u16,
}

#[derive(Clone, Copy, Default)]
pub struct MatrixLayout {
    pub stride: u32,
    pub row_major: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Member {
    pub ty: TypeRef,
    pub first_scalar: u32,
    pub explicit_offset: u32,
    pub natural_offset: u32,
    pub matrix: MatrixLayout,
    pub qualifiers: Qualifiers,
}

#[derive(Clone, Copy)]
pub struct ImageType {
    pub access: ImageAccess,
    pub is_attachment: bool,
    pub texel: Scalar,
}

#[derive(Default)]
pub struct Types {
    types: Vec<Type>,
    members: Vec<Member>,
    images: Vec<ImageType>,
    pub matrices: Vec<crate::cooperative::Matrix>,
}

impl std::ops::Index<TypeRef> for Types {
    type Output = Type;

    #[inline]
    fn index(&self, ty: TypeRef) -> &Type {
        &self.types[(ty.0 >> 10) as usize]
    }
}

impl Types {
    /// Leaves only the void type, which is the default `TypeRef`.
    pub fn reset(&mut self) {
        self.types.clear();
        self.types.push(Type::default());
        self.members.clear();
        self.images.clear();
        self.matrices.clear();
    }

    #[inline]
    pub fn members(&self, ty: &Type) -> &[Member] {
        &self.members[ty.detail as usize..][..ty.count as usize]
    }

    #[inline(always)]
    pub fn member(&self, ty: &Type, index: u32) -> Option<&Member> {
        (index < ty.count).then(|| &self.members[(ty.detail + index) as usize])
    }

    /// The description of an image or sampled image.
    pub fn image(&self, ty: TypeRef) -> Result<ImageType> {
        let ty = &self[ty];
        ensure!(matches!(ty.class, Class::Image | Class::SampledImage), "%{} is not an image type", ty.id);
        Ok(self.images[ty.detail as usize])
    }

    /// The type of part `index` of a composite, and where its scalars start.
    #[inline(always)]
    pub fn part(&self, ty: TypeRef, index: u32) -> Result<(TypeRef, u32)> {
        let ty = &self[ty];
        ensure!(index < ty.count, "type %{} has no part {index}", ty.id);
        Ok(if ty.class == Class::Struct {
            let member = &self.members[(ty.detail + index) as usize];
            (member.ty, member.first_scalar)
        } else {
            (ty.element, index.saturating_mul(self.len(ty.element)))
        })
    }

    /// The number of scalars in the flat form.
    #[inline(always)]
    pub fn len(&self, ty: TypeRef) -> u32 {
        if ty.short_len() < TypeRef::LONG { ty.short_len() } else { self[ty].len }
    }

    /// The kind of scalar `index` of the flat form.
    #[inline(always)]
    pub fn scalar_at(&self, ty: TypeRef, index: u32) -> Scalar {
        if ty.scalar() == Scalar::Mixed { self.find_scalar(ty, index) } else { ty.scalar() }
    }

    fn find_scalar(&self, ty: TypeRef, mut index: u32) -> Scalar {
        let mut ty = &self[ty];
        while ty.scalar == Scalar::Mixed {
            if ty.class == Class::Struct {
                let members = self.members(ty);
                let member = &members[members.partition_point(|member| member.first_scalar <= index) - 1];
                index -= member.first_scalar;
                ty = &self[member.ty];
            } else {
                ty = &self[ty.element];
                index %= ty.len;
            }
        }
        ty.scalar
    }

    /// Checks that two types have the same flat form.
    #[inline]
    pub fn expect_same(&self, found: TypeRef, wanted: TypeRef) -> Result<()> {
        if found == wanted { Ok(()) } else { self.expect_same_scalars(found, wanted) }
    }

    fn expect_same_scalars(&self, found: TypeRef, wanted: TypeRef) -> Result<()> {
        let (a, b) = (&self[found], &self[wanted]);
        limits::SCALARS.check(a.len as usize)?;
        let same_at = |index| self.scalar_at(found, index) == self.scalar_at(wanted, index);
        let same = a.len == b.len && a.scalar == b.scalar && (a.scalar != Scalar::Mixed || (0..a.len).all(same_at));
        ensure!(same, "an operand has type %{} where %{} is needed", a.id, b.id);
        Ok(())
    }

    /// Whether the flat form holds an image, a sampler or a logical pointer.
    pub fn has_roots(&self, ty: TypeRef) -> bool {
        let ty = self.without_arrays(ty).0;
        match ty.class {
            Class::Struct => ty.len != 0 && self.members(ty).iter().any(|member| self.has_roots(member.ty)),
            Class::Pointer => ty.len != 1,
            class => matches!(class, Class::Image | Class::Sampler | Class::SampledImage),
        }
    }

    /// What remains of a type without its array dimensions, and how many of that it holds.
    pub fn without_arrays(&self, ty: TypeRef) -> (&Type, u32) {
        let (mut ty, mut count) = (&self[ty], 1u32);
        while ty.class == Class::Array {
            (ty, count) = (&self[ty.element], count.saturating_mul(ty.count));
        }
        (ty, count)
    }
}
