//! Symbolic pointers and access chains.

use super::{Qualifiers, Storage};
use crate::importer::{Importer, Tables};
use crate::math::resize;
use crate::module::{Id, Instruction, Kind};
use crate::types::{Class, MatrixLayout, Scalar, Type, TypeRef, Types};
use kiln_engine::ir::{self, Modifiers, Op, Space};
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;
use spirv::Decoration;

/// What a pointer points into, and what its `root` is there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// The first builder variable. Offsets count scalars, in this and the next five.
    Variables,
    /// The start of the run that a variable keeps for good.
    Held,
    /// The first `Part`.
    Parts,
    /// The id of a constant.
    Constant,
    /// The first `Port` of an input that the invocation has to itself.
    Inputs,
    /// The first `Port` of any other input, or of a control shader's output. `base` is the vertex, where there are several.
    Ports,
    /// The same, before the vertex is chosen.
    Vertices,
    /// For a buffer, the resource. Offsets count bytes.
    Memory(Space),
    /// The resource. `base` is the index in its array.
    Descriptors,
    /// An index into `Tables::texels`.
    Texel,
    /// An index into `Tables::indexed_matrices`. `base` is the component.
    Component,
}

#[derive(Clone, Copy)]
pub struct Pointer {
    pub place: Place,
    pub qualifiers: Qualifiers,
    /// Memory whose layout is ours to choose.
    pub is_natural: bool,
    /// Of the whole address, or zero.
    pub promised_alignment: u8,
    /// Of the pointee.
    pub ty: TypeRef,
    /// Of the pointer itself. That type is seldom needed, so it stays unresolved.
    pub type_id: u32,
    pub root: u32,
    /// A descriptor index or a 64-bit address. None means zero, here and in `dynamic`.
    pub base: Value,
    pub dynamic: Value,
    /// `dynamic` is a multiple of this.
    pub step: u32,
    /// The most that `dynamic` may be, where offsets count scalars.
    pub span: u32,
    pub offset: u32,
    /// Of the matrix that the pointee is, holds or belongs to.
    pub matrix: MatrixLayout,
}

impl Pointer {
    #[inline]
    pub fn new(place: Place, ty: TypeRef, root: u32) -> Pointer {
        Pointer {
            place,
            qualifiers: Qualifiers::default(),
            is_natural: false,
            promised_alignment: 0,
            ty,
            type_id: 0,
            root,
            base: Value::NONE,
            dynamic: Value::NONE,
            step: 0,
            span: 0,
            offset: 0,
            matrix: MatrixLayout::default(),
        }
    }

    /// Moves to a part of the pointee, if that takes no more than a constant offset.
    #[inline(always)]
    fn enter_part(&mut self, types: &Types, index: u32) -> bool {
        let ty = &types[self.ty];
        let in_memory = matches!(self.place, Place::Memory(_));
        let offset = match (ty.class, self.place) {
            (_, Place::Descriptors) => return false,
            (Class::Struct, _) => {
                let Some(member) = types.member(ty, index) else { return false };
                (self.ty, self.matrix) = (member.ty, member.matrix);
                self.qualifiers = self.qualifiers.with(member.qualifiers);
                match in_memory {
                    true if self.is_natural => member.natural_offset,
                    true => member.explicit_offset,
                    false => member.first_scalar,
                }
            }
            (_, Place::Vertices | Place::Texel | Place::Memory(Space::Global)) => return false,
            (Class::Vector | Class::Matrix | Class::Array, _) => {
                self.ty = ty.element;
                // An index past the end is undefined behaviour, but valid in code that never runs.
                let index = if in_memory { index } else { index.min(ty.count.saturating_sub(1)) };
                index.wrapping_mul(self.step_within(types, ty))
            }
            _ => return false,
        };
        self.offset = self.offset.wrapping_add(offset);
        true
    }

    /// What the offset gains from one part of `ty`, which is no struct, to the next.
    #[inline(always)]
    fn step_within(&self, types: &Types, ty: &Type) -> u32 {
        if let Place::Memory(_) = self.place { self.stride(ty, &types[ty.element]) } else { types.len(ty.element) }
    }

    /// The bytes from one part of `ty`, which is no struct, to the next.
    #[inline(always)]
    pub fn stride(&self, ty: &Type, element: &Type) -> u32 {
        match ty.class {
            _ if self.is_natural => element.natural_bytes,
            Class::Array => ty.array_stride,
            Class::Matrix if !self.matrix.row_major => self.matrix.stride,
            Class::Vector if self.matrix.row_major => self.matrix.stride,
            _ => ty.scalar.bytes(),
        }
    }
}

#[derive(Clone, Copy)]
enum Index {
    Constant(u32),
    Dynamic(Value, Scalar),
}

/// `sum + index * stride`, where `sum` may be none.
#[inline]
fn add_scaled(ir: &mut Builder<'_>, sum: Value, index: Value, stride: u32, flags: Modifiers) -> Value {
    let ty = ir.ty(index);
    let scaled = match stride {
        1 => index,
        // The rules would come to a shift too, by a longer way.
        _ if stride.is_power_of_two() && ty == ir::Type::B32 => ir.with_uint(Op::Shl, index, stride.ilog2()),
        _ => {
            let stride = ir.constant(ty, stride.into());
            ir.arithmetic(Op::IMul, ty, [index, stride, Value::NONE], flags)
        }
    };
    if sum.is_none() {
        return scaled;
    }
    let sum = ir.reach(sum);
    ir.arithmetic(Op::IAdd, ty, [sum, scaled, Value::NONE], flags)
}

fn greatest_common_divisor(mut a: u32, mut b: u32) -> u32 {
    while a != 0 {
        (a, b) = (b % a, a);
    }
    b
}

impl Importer<'_> {
    #[inline(always)]
    pub fn reach_or_zero(&mut self, value: Value) -> Value {
        if value.is_some() { self.ir.reach(value) } else { self.zero }
    }

    #[inline(always)]
    pub fn pointer(&mut self, id: u32) -> Result<Pointer> {
        self.pointer_index(id).map(|index| self.tables.storage.pointers[index])
    }

    /// Where a pointer operand is in `Storage::pointers`, until the next one is asked for.
    #[inline(always)]
    pub(super) fn pointer_index(&mut self, id: u32) -> Result<usize> {
        match self.module.ids.get(id as usize) {
            Some(entry) if entry.kind == Kind::Pointer => Ok(entry.data as usize),
            _ => self.unusual_pointer(id),
        }
    }

    #[inline(never)]
    fn unusual_pointer(&mut self, id: u32) -> Result<usize> {
        self.resolve(id)?;
        self.end_unwritten(id)?;
        let Id { kind, ty, data, .. } = self.module.ids[id as usize];
        self.tables.storage.pointers[0] = match kind {
            Kind::Pointer => return Ok(data as usize),
            Kind::Variables => Pointer::new(Place::Variables, ty, data),
            Kind::Held => Pointer::new(Place::Held, ty, data),
            Kind::Inputs => Pointer::new(Place::Inputs, ty, data),
            _ => self.unflatten_pointer(id)?,
        };
        Ok(0)
    }

    #[inline(always)]
    pub fn bind_pointer(&mut self, inst: Instruction<'_>, pointer: Pointer) -> Result<()> {
        let fixed = match pointer.place {
            Place::Variables => Kind::Variables,
            Place::Held => Kind::Held,
            Place::Inputs => Kind::Inputs,
            _ => Kind::Pointer,
        };
        if fixed != Kind::Pointer && pointer.dynamic.is_none() {
            return self.bind_as(inst.result(), fixed, pointer.ty, pointer.root + pointer.offset);
        }
        let storage = &mut self.tables.storage;
        storage.pointers.push(Pointer { type_id: inst.word(0), ..pointer });
        let index = storage.pointers.len() as u32 - 1;
        self.bind_as(inst.result(), Kind::Pointer, TypeRef::default(), index)
    }

    #[inline(always)]
    pub fn access_chain(&mut self, inst: Instruction<'_>) -> Result<()> {
        // The commonest chain picks one part of a local variable, an input or an output.
        if let &[_, result, base, index] = inst.words_from(0)
            && let &Id { kind, ty, data, .. } = self.resolved(base)?
            && kind.is_fixed_pointer()
            && let Some(index) = self.module.literal(index).filter(|&index| index < self.tables.types[ty].count)
        {
            let (part, offset) = self.tables.types.part(ty, index)?;
            return self.bind_as(result, kind, part, data + offset);
        }
        self.general_chain(inst)
    }

    #[inline(never)]
    fn general_chain(&mut self, inst: Instruction<'_>) -> Result<()> {
        let base = self.pointer_index(inst.word(2))?;
        let Tables { storage: Storage { pointers, .. }, types, .. } = self.tables;
        let (place, mut indices) = (pointers.len(), inst.words_from(3));
        // Constants move the new pointer where it is kept, which is much quicker than by way of copies.
        pointers.extend_from_within(base..base + 1);
        let pointer = &mut pointers[place];
        while let [id, rest @ ..] = indices
            && self.module.literal(*id).is_some_and(|index| pointer.enter_part(types, index))
        {
            indices = rest;
        }
        if indices.is_empty() && matches!(pointer.place, Place::Memory(_)) {
            pointer.type_id = inst.word(0);
            return self.bind_as(inst.result(), Kind::Pointer, TypeRef::default(), place as u32);
        }
        let pointer = pointers.pop().expect("just added");
        self.follow_indices(inst, pointer, indices)
    }

    pub fn element_chain(&mut self, inst: Instruction<'_>) -> Result<()> {
        let mut pointer = self.pointer(inst.word(2))?;
        let (stride, index) = (self.pointer_stride(inst.word(2), &pointer)?, self.integer(inst.word(3))?);
        self.step_pointer(&mut pointer, index, stride)?;
        self.follow_indices(inst, pointer, inst.words_from(4))
    }

    #[inline(never)]
    fn follow_indices(&mut self, inst: Instruction<'_>, mut pointer: Pointer, indices: &[u32]) -> Result<()> {
        for &id in indices {
            let index = match self.module.literal(id) {
                Some(word) => Index::Constant(word),
                None => {
                    let (value, scalar) = self.integer(id)?;
                    // A constant index is a signed word, so a long one must stay below the sign bit.
                    let most = if scalar == Scalar::I64 { u32::MAX >> 1 } else { u32::MAX };
                    let constant = self.ir.as_constant(value).filter(|&bits| bits <= u64::from(most));
                    constant.map_or(Index::Dynamic(value, scalar), |bits| Index::Constant(bits as u32))
                }
            };
            self.descend(&mut pointer, index)?;
        }
        self.bind_pointer(inst, pointer)
    }

    /// The distance between the elements that a pointer can step over.
    pub(super) fn pointer_stride(&mut self, id: u32, pointer: &Pointer) -> Result<u32> {
        if pointer.is_natural {
            return Ok(self.tables.types[pointer.ty].natural_bytes);
        }
        let ty = self.run(id)?.ty;
        let stride = self.module.decoration(self.tables.types[ty].id, Decoration::ArrayStride);
        stride.ok_or_else(|| invalid!("the type of %{id} has no array stride"))
    }

    /// Moves a pointer by a number of elements, which may be negative.
    fn step_pointer(&mut self, pointer: &mut Pointer, (index, scalar): (Value, Scalar), stride: u32) -> Result<()> {
        let ir = &mut self.ir;
        match pointer.place {
            Place::Memory(Space::Global) => {
                let index = resize(ir, index, scalar, Scalar::I64, true);
                pointer.base = add_scaled(ir, pointer.base, index, stride, Modifiers::NONE);
            }
            Place::Memory(_) => {
                let (index, offset) = (resize(ir, index, scalar, Scalar::I32, true), ir.uint(pointer.offset));
                let start = add_scaled(ir, pointer.dynamic, offset, 1, Modifiers::NO_WRAP);
                pointer.dynamic = add_scaled(ir, start, index, stride, Modifiers::NONE);
                pointer.step = [stride, std::mem::take(&mut pointer.offset)]
                    .into_iter()
                    .fold(pointer.step, greatest_common_divisor);
            }
            _ => return Err(invalid!("only pointers into buffers and shared memory can step")),
        }
        Ok(())
    }

    /// Moves a pointer to a part of its pointee.
    #[inline(always)]
    fn descend(&mut self, pointer: &mut Pointer, index: Index) -> Result<()> {
        let types = &self.tables.types;
        if matches!(index, Index::Constant(index) if pointer.enter_part(types, index)) {
            return Ok(());
        }
        let ty = &types[pointer.ty];
        ensure!(
            ty.class != Class::Struct || pointer.place == Place::Descriptors,
            "struct %{} has no such member",
            ty.id
        );
        let indexable =
            matches!(ty.class, Class::Vector | Class::Matrix | Class::Array) && pointer.place != Place::Texel;
        if !indexable {
            ensure!(ty.class == Class::Cooperative, "type %{} cannot be indexed", ty.id);
            let index = match index {
                Index::Constant(index) => self.ir.uint(index),
                Index::Dynamic(value, scalar) => resize(&mut self.ir, value, scalar, Scalar::I32, false),
            };
            return self.enter_matrix(pointer, index);
        }
        let (stride, count) = (pointer.step_within(types, ty), ty.count);
        pointer.ty = ty.element;
        let (most, value, scalar) = match index {
            Index::Constant(index) => (index, self.ir.uint(index), Scalar::I32),
            Index::Dynamic(value, scalar) => (count.wrapping_sub(1), value, scalar),
        };
        let is_far = u64::from(most) * u64::from(stride) + u64::from(pointer.offset) > i32::MAX as u64;
        let word = resize(&mut self.ir, value, scalar, Scalar::I32, false);
        match (pointer.place, index) {
            (Place::Descriptors, _) => {
                let stride = self.tables.types.without_arrays(pointer.ty).1;
                pointer.base = add_scaled(&mut self.ir, pointer.base, word, stride, Modifiers::NO_WRAP);
                self.enter_buffer(pointer);
            }
            (Place::Vertices, _) => (pointer.place, pointer.base) = (Place::Ports, word),
            (Place::Memory(Space::Global), _) if is_far => self.step_pointer(pointer, (value, scalar), stride)?,
            (_, Index::Constant(index)) => pointer.offset += index * stride,
            _ => {
                pointer.dynamic = add_scaled(&mut self.ir, pointer.dynamic, word, stride, Modifiers::NO_WRAP);
                pointer.step = greatest_common_divisor(pointer.step, stride);
                pointer.span = pointer.span.wrapping_add(count.saturating_sub(1).wrapping_mul(stride));
            }
        }
        Ok(())
    }

    /// The pointer's whole offset, or for a physical pointer its address.
    pub(super) fn address(&mut self, pointer: &Pointer) -> Value {
        let ir = &mut self.ir;
        let offset = ir.uint(pointer.offset);
        let offset = add_scaled(ir, pointer.dynamic, offset, 1, Modifiers::NO_WRAP);
        if pointer.place != Place::Memory(Space::Global) {
            return offset;
        }
        let offset = resize(ir, offset, Scalar::I32, Scalar::I64, false);
        add_scaled(ir, pointer.base, offset, 1, Modifiers::NONE)
    }

    pub fn array_length(&mut self, inst: Instruction<'_>) -> Result<()> {
        let mut pointer = self.pointer(inst.word(2))?;
        ensure!(pointer.place == Place::Memory(Space::Buffer), "the operand is not a buffer");
        self.descend(&mut pointer, Index::Constant(inst.word(3)))?;
        let stride = self.tables.types[pointer.ty].array_stride.max(1);
        let buffer = self.descriptor(pointer.root, ir::DescriptorPart::Buffer, pointer.base);
        let bytes = self.ir.value(Op::BufferSize, ir::Type::B32, &[buffer]);
        let bytes = self.ir.with_uint(Op::USubSat, bytes, pointer.offset);
        let length = self.ir.with_uint(Op::UDiv, bytes, stride);
        let scalar = self.integer_shape(inst)?.scalar;
        let length = resize(&mut self.ir, length, Scalar::I32, scalar, false);
        self.define(inst, &[length])
    }
}
