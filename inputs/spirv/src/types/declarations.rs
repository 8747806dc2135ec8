//! Works out types from their declarations, when they are first needed.

use super::{Class, ImageType, MatrixLayout, Member, Scalar, Type, TypeRef};
use crate::importer::Importer;
use crate::limits;
use crate::module::{Id, Instruction, Kind, List, NONE, flag};
use kiln_engine::ir::{ImageAccess, ImageDim};
use kiln_engine::{Error, Result};
use spirv::{Decoration, Dim, Op as Spv, StorageClass};

/// A type whose flat form is `len` scalars of one kind.
#[inline(always)]
pub fn leaf(class: Class, scalar: Scalar, len: u32) -> Type {
    let (natural_bytes, natural_alignment) = (scalar.bytes() * len, scalar.bytes() as u8);
    Type { class, scalar, len, natural_bytes, natural_alignment, ..Type::default() }
}

#[inline(always)]
fn sequence(class: Class, element: &Type, count: u32) -> Type {
    Type {
        class,
        has_array: class == Class::Array,
        len: if count == 0 { u32::MAX } else { element.len.saturating_mul(count) },
        count,
        element: element.this,
        array_stride: 0,
        natural_bytes: element.natural_bytes.saturating_mul(count),
        depth: element.depth + 1,
        ..*element
    }
}

impl Importer<'_> {
    #[inline(always)]
    pub fn type_ref(&mut self, id: u32) -> Result<TypeRef> {
        match self.module.ids.get(id as usize) {
            Some(entry) if entry.kind == Kind::Type => Ok(entry.ty),
            _ => self.resolve_type(id),
        }
    }

    #[inline(never)]
    fn resolve_type(&mut self, id: u32) -> Result<TypeRef> {
        let &Id { kind, ty, .. } = self.resolved(id)?;
        ensure!(kind == Kind::Type, "%{id} is not a type");
        Ok(ty)
    }

    #[inline(always)]
    pub fn type_of(&mut self, id: u32) -> Result<&Type> {
        let ty = self.type_ref(id)?;
        Ok(&self.tables.types[ty])
    }

    /// The id of the type that a pointer type points to.
    #[inline(always)]
    pub fn pointee(&self, id: u32) -> Result<u32> {
        let entry = self.module.id(id)?;
        if entry.flags & flag::POINTER_TYPE != 0 { Ok(entry.content) } else { Ok(self.pointer_declaration(id)?.1) }
    }

    /// Where a value of the type ends under its explicit layout.
    pub fn explicit_end(&mut self, ty: TypeRef, matrix: MatrixLayout) -> Result<u32> {
        let ty = self.tables.types[ty];
        let span = |count: u32, stride: u32, last| count.saturating_sub(1).saturating_mul(stride).saturating_add(last);
        self.spend(1)?;
        Ok(match ty.class {
            Class::Struct => (0..ty.count as usize).try_fold(0, |end: u32, index| {
                let member = self.tables.types.members(&ty)[index];
                let own = self.explicit_end(member.ty, member.matrix)?;
                Ok::<_, Error>(end.max(member.explicit_offset.saturating_add(own)))
            })?,
            Class::Array => span(ty.count, ty.array_stride, self.explicit_end(ty.element, matrix)?),
            Class::Matrix => {
                let rows = ty.element.short_len();
                let (lines, along) = if matrix.row_major { (rows, ty.count) } else { (ty.count, rows) };
                span(lines, matrix.stride, along * ty.scalar.bytes())
            }
            _ => ty.natural_bytes,
        })
    }

    /// The storage class and pointee of a pointer type, read from its declaration.
    #[inline(never)]
    pub fn pointer_declaration(&self, id: u32) -> Result<(StorageClass, u32)> {
        let inst = self.declaration(id)?;
        ensure!(inst.is(Spv::TypePointer), "%{id} is not a pointer type");
        let class =
            StorageClass::from_u32(inst.word(1)).ok_or_else(|| unsupported!("storage class {}", inst.word(1)))?;
        Ok((class, inst.word(2)))
    }

    /// Nearly all scalar, vector and matrix types are used, and they cost less in a row than on demand.
    pub fn define_number_types(&mut self) {
        for inst in self.listed(List::NumberTypes) {
            // A fault only matters if the type is used, and is then found again.
            if self.module.ids[inst.word(0) as usize].kind == Kind::Declared && self.define_number_type(inst).is_err() {
                return;
            }
        }
    }

    #[inline(always)]
    fn define_number_type(&mut self, inst: Instruction<'_>) -> Result<()> {
        let id = inst.word(0);
        if inst.is(Spv::TypeVector) || inst.is(Spv::TypeMatrix) {
            let (element, count) = (self.type_of(inst.word(1))?, inst.word(2));
            let (class, of) =
                if inst.is(Spv::TypeVector) { (Class::Vector, Class::Scalar) } else { (Class::Matrix, Class::Vector) };
            // glslang gives HLSL's `float1x3` a single column.
            let least = if class == Class::Matrix { 1 } else { 2 };
            ensure!(element.class == of && (least..=4).contains(&count), "%{id} is no valid vector or matrix type");
            let ty = sequence(class, element, count);
            self.add_type(id, ty);
            return Ok(());
        }
        let is_float = inst.is(Spv::TypeFloat);
        let is_bfloat = is_float && inst.words_from(1) == [16, spirv::FPEncoding::BFloat16KHR as u32];
        let scalar = match (is_float, inst.word(1)) {
            _ if inst.is(Spv::TypeBool) => Scalar::Bool,
            (false, 32) => Scalar::I32,
            (true, 32) => Scalar::F32,
            (false, 8) => Scalar::I8,
            (false, 16) => Scalar::I16,
            (false, 64) => Scalar::I64,
            (true, 16) if is_bfloat => Scalar::I16,
            (true, 16) if inst.size() == 3 => Scalar::F16,
            (true, 64) => Scalar::F64,
            (_, bits) => return Err(unsupported!("the {bits}-bit number type %{id}")),
        };
        let signed = inst.is(Spv::TypeInt) & (inst.optional_word(2) != 0);
        self.add_type(id, Type { signed, is_bfloat, ..leaf(Class::Scalar, scalar, 1) });
        Ok(())
    }

    #[inline(never)]
    pub fn define_type(&mut self, inst: Instruction<'_>) -> Result<()> {
        let id = inst.word(0);
        let ty = match inst.op() {
            Spv::TypeBool | Spv::TypeInt | Spv::TypeFloat | Spv::TypeVector | Spv::TypeMatrix => {
                return self.define_number_type(inst);
            }
            Spv::TypeVoid => Type::default(),
            Spv::TypeCooperativeMatrixKHR => self.cooperative_type(inst)?,
            op @ (Spv::TypeArray | Spv::TypeRuntimeArray) => {
                // Specialization can leave an array empty, which drivers accept.
                let count = if op == Spv::TypeArray { self.literal(inst.word(2))?.max(1) } else { 0 };
                let array_stride = self.module.decoration(id, Decoration::ArrayStride).unwrap_or(0);
                Type { array_stride, ..sequence(Class::Array, self.type_of(inst.word(1))?, count) }
            }
            Spv::TypeStruct => self.struct_type(id, inst.words_from(1))?,
            Spv::TypePointer => {
                let physical = inst.word(1) == StorageClass::PhysicalStorageBuffer as u32;
                let (scalar, len) = if physical { (Scalar::I64, 1) } else { (Scalar::I32, 3) };
                Type { detail: inst.word(2), ..leaf(Class::Pointer, scalar, len) }
            }
            Spv::TypeImage => self.image_type(inst)?,
            Spv::TypeSampler => leaf(Class::Sampler, Scalar::I32, 2),
            Spv::TypeSampledImage => {
                let image = self.type_of(inst.word(1))?;
                ensure!(image.class == Class::Image, "%{} is not an image type", image.id);
                Type { detail: image.detail, ..leaf(Class::SampledImage, Scalar::I32, 4) }
            }
            _ => return Err(unsupported!("values of type {}", inst.name())),
        };
        limits::TYPE_NESTING.check(ty.depth.into())?;
        self.add_type(id, ty);
        Ok(())
    }

    #[inline(always)]
    fn add_type(&mut self, id: u32, mut ty: Type) {
        let types = &mut self.tables.types.types;
        (ty.this, ty.id) = (TypeRef::new(types.len(), &ty), id);
        types.push(ty);
        let entry = &mut self.module.ids[id as usize];
        (entry.kind, entry.ty) = (Kind::Type, ty.this);
    }

    fn struct_type(&mut self, id: u32, member_types: &[u32]) -> Result<Type> {
        member_types.iter().try_for_each(|&member| self.type_ref(member).map(drop))?;
        let types = &mut self.tables.types;
        let first = types.members.len();
        let count = member_types.len() as u32;
        let mut ty =
            Type { class: Class::Struct, count, detail: first as u32, natural_alignment: 1, ..Type::default() };
        let align = |bytes: u32, to: u8| {
            // Alignments are powers of two.
            bytes.saturating_add(bytes.wrapping_neg() & u32::from(to.max(1) - 1))
        };
        for &member in member_types {
            let member = &types.types[(self.module.ids[member as usize].ty.0 >> 10) as usize];
            let natural_offset = align(ty.natural_bytes, member.natural_alignment);
            types.members.push(Member { ty: member.this, first_scalar: ty.len, natural_offset, ..Member::default() });
            ty.scalar = if ty.len == 0 || ty.scalar == member.scalar { member.scalar } else { Scalar::Mixed };
            ty.len = ty.len.saturating_add(member.len);
            ty.has_array |= member.has_array;
            ty.natural_bytes = natural_offset.saturating_add(member.natural_bytes);
            ty.natural_alignment = ty.natural_alignment.max(member.natural_alignment);
            ty.depth = ty.depth.max(member.depth + 1);
        }
        ty.natural_bytes = align(ty.natural_bytes, ty.natural_alignment);
        for decorated in self.module.decorations(id).filter(|decorated| decorated.member != NONE) {
            let index = decorated.member;
            ensure!(index < count, "struct %{id} has no member {index}");
            let member = &mut types.members[first + index as usize];
            if decorated.is(Decoration::Offset) {
                member.explicit_offset = decorated.value;
                continue;
            }
            match decorated.decoration() {
                Some(Decoration::MatrixStride) => member.matrix.stride = decorated.value,
                Some(Decoration::RowMajor) => {
                    let ty = member.ty;
                    types.members[first + index as usize].matrix.row_major =
                        types.without_arrays(ty).0.class == Class::Matrix;
                }
                Some(other) => member.qualifiers.add(other),
                None => {}
            }
        }
        Ok(ty)
    }

    fn image_type(&mut self, inst: Instruction<'_>) -> Result<Type> {
        let texel = self.type_of(inst.word(1))?.scalar;
        let is_attachment = inst.word(2) == Dim::DimSubpassData as u32;
        let dim = match Dim::from_u32(inst.word(2)) {
            Some(Dim::Dim1D) => ImageDim::D1,
            Some(Dim::Dim2D | Dim::DimSubpassData) => ImageDim::D2,
            Some(Dim::Dim3D) => ImageDim::D3,
            Some(Dim::DimCube) => ImageDim::Cube,
            Some(Dim::DimBuffer) => ImageDim::Buffer,
            _ => return Err(unsupported!("images of dimensionality {}", inst.word(2))),
        };
        let access = ImageAccess {
            dim,
            arrayed: inst.word(4) != 0 || is_attachment,
            multisampled: inst.word(5) != 0,
            storage: inst.word(6) == 2 && !is_attachment,
            integer: texel.is_integer(),
            ..ImageAccess::default()
        };
        ensure!(!access.multisampled || dim == ImageDim::D2, "only 2D images can be multisampled");
        ensure!(!access.arrayed || !matches!(dim, ImageDim::D3 | ImageDim::Buffer), "{dim:?} images have no layers");
        let images = &mut self.tables.types.images;
        images.push(ImageType { access, is_attachment, texel });
        Ok(Type { detail: images.len() as u32 - 1, ..leaf(Class::Image, Scalar::I32, 2) })
    }
}
