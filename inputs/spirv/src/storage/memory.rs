//! Loads and stores of buffers, push constants and shared memory, and the layout of shared memory.

use super::{Place, Pointer, Qualifiers};
use crate::importer::{Importer, Run, Vector};
use crate::limits;
use crate::math::{compare_uint, from_words, to_words};
use crate::types::{Class, Scalar, TypeRef};
use kiln_engine::ir::{Barrier, Builtin, DescriptorPart, Element, MemoryAccess, Modifiers, Op, Scope, Space, Type};
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
use spirv::Decoration;

/// No access gains from a greater alignment.
const WIDEST_ALIGNMENT: u32 = 16;

/// Up to four scalars that lie together in memory.
#[derive(Clone, Copy)]
struct Row {
    scalar: Scalar,
    len: u32,
    /// Their places in the flat form.
    first: u32,
    step: u32,
}

impl Row {
    /// Whether its scalars are the words in memory as they are.
    fn is_words(self) -> bool {
        matches!(self.scalar, Scalar::I32 | Scalar::F32)
    }
}

/// What one instruction can move from the start of `bytes` bytes: the kind of element and the number of bytes.
#[inline]
fn next_move(access: MemoryAccess, scalar: Scalar, bytes: u32) -> (Element, u32) {
    match access.alignment().max(scalar.bytes()).min(bytes) {
        1 => (Element::Byte, 1),
        2 | 3 => (Element::Short, 2),
        // Three 64-bit components would be six channels, which no instruction has.
        _ if bytes == 24 => (Element::Word, 16),
        _ => (Element::Word, bytes & !3),
    }
}

impl Importer<'_> {
    /// The base and offset operands of an access.
    #[inline]
    pub fn memory_operands(&mut self, pointer: &Pointer, space: Space) -> [Value; 2] {
        let base = match space {
            Space::Buffer => self.descriptor(pointer.root, DescriptorPart::Buffer, pointer.base),
            _ => self.reach_or_zero(pointer.base),
        };
        [base, self.reach_or_zero(pointer.dynamic)]
    }

    #[inline]
    pub fn memory_access(&self, pointer: &Pointer, space: Space) -> MemoryAccess {
        let alignment = match space {
            Space::Global => u32::from(pointer.promised_alignment.max(1)) | pointer.offset,
            _ => pointer.step | WIDEST_ALIGNMENT,
        };
        MemoryAccess {
            offset: pointer.offset,
            space,
            align_log2: alignment.trailing_zeros() as u8,
            coherent: pointer.qualifiers.is_coherent() && space != Space::Shared,
            volatile: pointer.qualifiers.has(Qualifiers::VOLATILE),
            non_temporal: pointer.qualifiers.has(Qualifiers::NON_TEMPORAL),
            ..MemoryAccess::default()
        }
    }

    /// Shows `visit` each row of the pointee, with a pointer to it.
    #[inline(always)]
    fn each_row(
        &mut self,
        pointer: &Pointer,
        first: u32,
        visit: &mut impl FnMut(&mut Self, &Pointer, Row),
    ) -> Result<()> {
        if pointer.ty.is_scalar_or_vector() && !pointer.matrix.row_major {
            visit(self, pointer, Row { scalar: pointer.ty.scalar(), len: pointer.ty.short_len(), first, step: 1 });
            return self.spend(0);
        }
        self.each_row_within(pointer, first, visit)
    }

    fn each_row_within(
        &mut self,
        pointer: &Pointer,
        first: u32,
        visit: &mut impl FnMut(&mut Self, &Pointer, Row),
    ) -> Result<()> {
        let ty = &self.tables.types[pointer.ty];
        let (scalar, len, count) = (ty.scalar, ty.len, ty.count);
        match ty.class {
            _ if len == 0 => {}
            Class::Struct => {
                self.spend(count as usize)?;
                for index in 0..count as usize {
                    let member = self.tables.types.members(&self.tables.types[pointer.ty])[index];
                    let offset = if pointer.is_natural { member.natural_offset } else { member.explicit_offset };
                    let (offset, qualifiers) =
                        (pointer.offset.wrapping_add(offset), pointer.qualifiers.with(member.qualifiers));
                    let part = Pointer { ty: member.ty, matrix: member.matrix, offset, qualifiers, ..*pointer };
                    self.each_row(&part, first + member.first_scalar, visit)?;
                }
            }
            Class::Matrix if pointer.matrix.row_major && !pointer.is_natural => {
                let rows = len / count;
                for row in 0..rows {
                    let offset = pointer.offset.wrapping_add(row.wrapping_mul(pointer.matrix.stride));
                    visit(
                        self,
                        &Pointer { offset, ..*pointer },
                        Row { scalar, len: count, first: first + row, step: rows },
                    );
                }
            }
            Class::Array | Class::Matrix | Class::Vector => {
                let element = &self.tables.types[ty.element];
                let (element, element_len, stride) = (ty.element, element.len, pointer.stride(ty, element));
                for index in 0..count {
                    let offset = pointer.offset.wrapping_add(index.wrapping_mul(stride));
                    self.each_row(&Pointer { ty: element, offset, ..*pointer }, first + index * element_len, visit)?;
                }
            }
            _ => {
                self.spend(0)?;
                visit(self, pointer, Row { scalar, len, first, step: 1 });
            }
        }
        Ok(())
    }

    /// The access to a row. A physical pointer's alignment was promised for the whole pointee.
    #[inline]
    fn row_access(&self, whole: MemoryAccess, pointer: &Pointer, scalar: Scalar) -> MemoryAccess {
        let mut access = MemoryAccess { align_log2: whole.align_log2, ..self.memory_access(pointer, whole.space) };
        // Every scalar is aligned to its size.
        let least = (scalar.bytes().min(4) | access.offset).trailing_zeros() as u8;
        access.align_log2 = access.align_log2.max(least);
        access
    }

    pub(super) fn load_memory(&mut self, pointer: &Pointer, space: Space) -> Result<Run> {
        let (run, len) = (self.next_run(pointer.ty), self.spend_on(pointer.ty)?);
        // Sixteen at once are quicker than the exact number.
        self.tables.scalars.extend([Value::NONE; 16]);
        self.tables.scalars.resize((run.start + len) as usize, Value::NONE);
        let (operands, whole) = (self.memory_operands(pointer, space), self.memory_access(pointer, space));
        self.each_row(pointer, run.start, &mut |importer, pointer, row| {
            let op =
                if pointer.qualifiers.is_invariant() && space != Space::Shared { Op::LoadInvariant } else { Op::Load };
            let mut access = importer.row_access(whole, pointer, row.scalar);
            let (ir, size, mut done) = (&mut importer.ir, row.scalar.bytes(), 0);
            while done < row.len {
                let (element, bytes) = next_move(access, row.scalar, (row.len - done) * size);
                let inst = NewInst::from(op).with(MemoryAccess { element, ..access });
                let words = ir.values(inst, Type::B32, bytes.div_ceil(4) as usize, &operands);
                if row.is_words() {
                    // One load moves any row of words.
                    for (index, &word) in (0..).zip(&words) {
                        importer.tables.scalars[(row.first + index * row.step) as usize] = word;
                    }
                    return;
                }
                for index in 0..bytes / size {
                    let is_whole = bytes == size && row.scalar.is_narrow();
                    let value = if is_whole { words[0] } else { from_words(ir, row.scalar, &words, index as usize) };
                    importer.tables.scalars[(row.first + (done + index) * row.step) as usize] = value;
                }
                (done, access.offset) = (done + bytes / size, access.offset.wrapping_add(bytes));
            }
        })?;
        Ok(run)
    }

    pub(super) fn store_memory(&mut self, pointer: &Pointer, space: Space, run: Run) -> Result<()> {
        self.spend_on(pointer.ty)?;
        let (operands, whole) = (self.memory_operands(pointer, space), self.memory_access(pointer, space));
        self.each_row(pointer, 0, &mut |importer, pointer, row| {
            let mut access = importer.row_access(whole, pointer, row.scalar);
            let scalar_at = |index| importer.scalar_in(run, row.first + index as u32 * row.step);
            let values = Vector::from_fn(row.scalar, row.len as usize, scalar_at);
            let (mut rest, size) = (&values[..], row.scalar.bytes());
            if row.is_words() {
                let mut all = [operands[0], operands[1], Value::NONE, Value::NONE, Value::NONE, Value::NONE];
                all[2..].iter_mut().zip(rest).for_each(|(datum, &word)| *datum = word);
                let store = NewInst::from(Op::Store).with(MemoryAccess { element: Element::Word, ..access });
                return importer.ir.effect(store, &all[..2 + rest.len()]);
            }
            while !rest.is_empty() {
                let (element, bytes) = next_move(access, row.scalar, rest.len() as u32 * size);
                let (moved, later) = rest.split_at((bytes / size) as usize);
                let mut all = to_words(&mut importer.ir, row.scalar, moved);
                all.insert_from_slice(0, &operands);
                importer.ir.effect(NewInst::from(Op::Store).with(MemoryAccess { element, ..access }), &all);
                (rest, access.offset) = (later, access.offset.wrapping_add(bytes));
            }
        })
    }

    fn is_shared_block(&self, ty: u32) -> bool {
        self.module.facts.has_explicit_shared_layout && self.module.decoration(ty, Decoration::Block).is_some()
    }

    pub(super) fn has_shared_blocks(&self) -> bool {
        self.tables.storage.has_shared_blocks
    }

    pub(super) fn expect_shared_memory(&self) -> Result<()> {
        let stage = self.source.stage;
        if stage.has_workgroups() { Ok(()) } else { Err(unsupported!("shared memory in a {} shader", stage.name())) }
    }

    /// Gives a variable its place. Blocks all start at zero, and a shader that has them has no other shared variables.
    pub(super) fn shared_variable(&mut self, variable: u32, ty: TypeRef) -> Result<Pointer> {
        self.expect_shared_memory()?;
        let found = self.tables.types[ty];
        let (is_block, used) = (self.is_shared_block(found.id), self.ir.info().shared_bytes);
        ensure!(
            used == 0 || is_block == self.has_shared_blocks(),
            "shared variable %{variable} mixes blocks with others"
        );
        self.tables.storage.has_shared_blocks = is_block;
        let bytes = if is_block { found.explicit_bytes } else { found.natural_bytes };
        limits::SHARED_BYTES.check(bytes as usize)?;
        let offset = if is_block { 0 } else { used.next_multiple_of(bytes.next_power_of_two().min(WIDEST_ALIGNMENT)) };
        self.ir.info().shared_bytes = used.max((offset + bytes).next_multiple_of(4));
        limits::SHARED_BYTES.check((offset + bytes) as usize)?;
        Ok(Pointer { offset, is_natural: !is_block, ..Pointer::new(Place::Memory(Space::Shared), ty, 0) })
    }

    /// Zeroes the shared variables that have their places so far, which are those with initialisers.
    pub(super) fn clear_shared_memory(&mut self) {
        let (bytes, invocations) = (self.ir.info().shared_bytes, self.ir.info().workgroup_invocations());
        if bytes == 0 {
            return;
        }
        let invocation = self.system_value(Builtin::LocalInvocationIndex, 0);
        let ir = &mut self.ir;
        let (first, zero) = (ir.with_uint(Op::IMul, invocation, 4), ir.uint(0));
        ir.begin_loop(Modifiers::NONE);
        let offset = ir.loop_phi(first);
        let is_done = compare_uint(ir, Op::UGe, offset, bytes);
        ir.break_if(is_done);
        let access = MemoryAccess { space: Space::Shared, align_log2: 2, ..MemoryAccess::default() };
        ir.effect(NewInst::from(Op::Store).with(access), &[zero, offset, zero]);
        let next = ir.with_uint(Op::IAdd, offset, 4 * invocations);
        ir.repeat_with(offset, next);
        ir.end_loop();
        let (execution, memory) = (Scope::Workgroup, Scope::Workgroup);
        let barrier = Barrier { execution, memory, acquire: true, release: true, shared: true, device: false };
        ir.effect(NewInst::from(Op::Barrier).with(barrier), &[]);
    }
}
