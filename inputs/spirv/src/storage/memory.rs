//! Loads and stores of buffers, push constants and shared memory, and the layout of shared memory.

use super::{Place, Pointer, Qualifiers};
use crate::importer::{Importer, Run};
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
    offset: u32,
    qualifiers: Qualifiers,
}

impl Pointer {
    /// Whether the pointee is one row of words that never change.
    #[inline(always)]
    pub(super) fn is_to_invariant_words(&self) -> bool {
        self.qualifiers == Qualifiers::READ_ONLY
            && self.ty.is_scalar_or_vector()
            && self.ty.has_words()
            && !self.matrix.row_major
    }
}

impl Row {
    #[inline(always)]
    fn at(pointer: &Pointer, first: u32) -> Row {
        let (Pointer { offset, qualifiers, .. }, ty) = (*pointer, pointer.ty);
        Row { scalar: ty.scalar(), len: ty.short_len(), first, step: 1, offset, qualifiers }
    }

    /// A physical pointer's alignment was promised for the `whole` pointee.
    #[inline(always)]
    fn access(self, whole: MemoryAccess) -> MemoryAccess {
        // Every scalar is aligned to its size.
        let least = (self.scalar.bytes().min(4) | self.offset).trailing_zeros() as u8;
        access_at(whole.space, self.offset, whole.align_log2.max(least), self.qualifiers)
    }

    /// Whether its scalars are the words in memory as they are.
    fn is_words(self) -> bool {
        matches!(self.scalar, Scalar::I32 | Scalar::F32)
    }
}

#[inline(always)]
fn access_at(space: Space, offset: u32, align_log2: u8, qualifiers: Qualifiers) -> MemoryAccess {
    MemoryAccess {
        offset,
        space,
        align_log2,
        coherent: qualifiers.is_coherent() & (space != Space::Shared),
        volatile: qualifiers.has(Qualifiers::VOLATILE),
        non_temporal: qualifiers.has(Qualifiers::NON_TEMPORAL),
        ..MemoryAccess::default()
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
    #[inline(always)]
    pub fn memory_operands(&mut self, pointer: &Pointer, space: Space) -> [Value; 2] {
        let base = match space {
            Space::Buffer => self.descriptor(pointer.root, DescriptorPart::Buffer, pointer.base),
            _ => self.reach_or_zero(pointer.base),
        };
        [base, self.reach_or_zero(pointer.dynamic)]
    }

    #[inline(always)]
    pub fn memory_access(&self, pointer: &Pointer, space: Space) -> MemoryAccess {
        let alignment = match space {
            Space::Global => u32::from(pointer.promised_alignment.max(1)) | pointer.offset,
            _ => pointer.step | WIDEST_ALIGNMENT,
        };
        access_at(space, pointer.offset, alignment.trailing_zeros() as u8, pointer.qualifiers)
    }

    /// Shows `visit` each row of the pointee.
    #[inline(always)]
    fn each_row(&mut self, pointer: &Pointer, first: u32, visit: &impl Fn(&mut Self, Row)) -> Result<()> {
        if pointer.ty.is_scalar_or_vector() && !pointer.matrix.row_major {
            visit(self, Row::at(pointer, first));
            return Ok(());
        }
        self.each_row_within(pointer, first, visit)
    }

    #[inline(never)]
    fn each_row_within(&mut self, pointer: &Pointer, first: u32, visit: &impl Fn(&mut Self, Row)) -> Result<()> {
        let ty = &self.tables.types[pointer.ty];
        let (len, count) = (ty.len, ty.count);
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
            Class::Matrix if !pointer.is_natural => {
                let (rows, mut row) = (ty.element.short_len(), Row::at(pointer, first));
                let (lines, apart) = if pointer.matrix.row_major { (rows, 1) } else { (count, rows) };
                (row.len, row.step) = if pointer.matrix.row_major { (count, rows) } else { (rows, 1) };
                for _ in 0..lines {
                    visit(self, row);
                    (row.first, row.offset) = (row.first + apart, row.offset.wrapping_add(pointer.matrix.stride));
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
            _ => visit(self, Row { len, ..Row::at(pointer, first) }),
        }
        self.spend(0)
    }

    /// The commonest load, which needs none of the decisions of the others.
    #[inline(always)]
    pub(super) fn load_invariant_words(&mut self, pointer: &Pointer, space: Space) -> Run {
        let (operands, whole) = (self.memory_operands(pointer, space), self.memory_access(pointer, space));
        let row = Row { scalar: Scalar::I32, qualifiers: Qualifiers::READ_ONLY, ..Row::at(pointer, 0) };
        let (run, first) = (self.next_run(pointer.ty), self.emit_invariant_words(&operands, whole, row));
        // Four at once are quicker than the exact number.
        self.scalars.extend([0, 1, 2, 3].map(|index| Value(first.0 + index)));
        self.scalars.truncate((run.start + row.len) as usize);
        run
    }

    /// One load moves any row of words. Gives the first.
    #[inline(always)]
    fn emit_invariant_words(&mut self, operands: &[Value; 2], whole: MemoryAccess, row: Row) -> Value {
        let load = NewInst::from(Op::LoadInvariant).with(row.access(whole));
        self.ir.consecutive_values(&load, Type::B32, row.len as usize, operands)
    }

    #[inline(never)]
    pub(super) fn load_memory(&mut self, pointer: &Pointer, space: Space) -> Result<Run> {
        let (run, len) = (self.next_run(pointer.ty), self.spend_on(pointer.ty)?);
        // Sixteen at once are quicker than the exact number.
        self.scalars.extend([Value::NONE; 16]);
        self.scalars.resize((run.start + len) as usize, Value::NONE);
        let (operands, whole) = (self.memory_operands(pointer, space), self.memory_access(pointer, space));
        self.each_row(pointer, run.start, &|importer, row| importer.load_row(&operands, whole, row))?;
        Ok(run)
    }

    #[inline(always)]
    fn load_row(&mut self, operands: &[Value; 2], whole: MemoryAccess, row: Row) {
        let is_invariant = row.qualifiers.is_invariant() && whole.space != Space::Shared;
        if !is_invariant || !row.is_words() {
            let op = if is_invariant { Op::LoadInvariant } else { Op::Load };
            return self.load_pieces(op, operands, row.access(whole), row);
        }
        let first = self.emit_invariant_words(operands, whole, row);
        for index in 0..row.len {
            self.scalars[(row.first + index * row.step) as usize] = Value(first.0 + index);
        }
    }

    #[inline(never)]
    fn load_pieces(&mut self, op: Op, operands: &[Value; 2], mut access: MemoryAccess, row: Row) {
        let (ir, size, mut done) = (&mut self.ir, row.scalar.bytes(), 0);
        while done < row.len {
            let (element, bytes) = next_move(access, row.scalar, (row.len - done) * size);
            let inst = NewInst::from(op).with(MemoryAccess { element, ..access });
            let words = ir.values(inst, Type::B32, bytes.div_ceil(4) as usize, operands);
            let (count, is_whole) = (bytes >> size.trailing_zeros(), bytes == size && row.scalar.is_narrow());
            for index in 0..count {
                self.scalars[(row.first + (done + index) * row.step) as usize] = match row.is_words() || is_whole {
                    true => words[index as usize],
                    false => from_words(ir, row.scalar, &words, index as usize),
                };
            }
            (done, access.offset) = (done + count, access.offset.wrapping_add(bytes));
        }
    }

    pub(super) fn store_memory(&mut self, pointer: &Pointer, space: Space, run: Run) -> Result<()> {
        self.spend_on(pointer.ty)?;
        let (operands, whole) = (self.memory_operands(pointer, space), self.memory_access(pointer, space));
        self.each_row(pointer, run.start, &|importer, row| importer.store_row(operands, row.access(whole), row))
    }

    #[inline(never)]
    fn store_row(&mut self, [base, offset]: [Value; 2], mut access: MemoryAccess, row: Row) {
        let mut all = [base, offset, Value::NONE, Value::NONE, Value::NONE, Value::NONE];
        let all = &mut all[..2 + row.len.min(4) as usize];
        for (index, datum) in (0..).zip(&mut all[2..]) {
            *datum = self.ir.reach(self.scalars[(row.first + index * row.step) as usize]);
        }
        if row.is_words() {
            return self.ir.effect(NewInst::from(Op::Store).with(access), all);
        }
        let (mut rest, size) = (&all[2..], row.scalar.bytes());
        while !rest.is_empty() {
            let (element, bytes) = next_move(access, row.scalar, rest.len() as u32 * size);
            let (moved, later) = rest.split_at((bytes / size) as usize);
            let mut operands = to_words(&mut self.ir, row.scalar, moved);
            operands.insert_from_slice(0, &[base, offset]);
            self.ir.effect(NewInst::from(Op::Store).with(MemoryAccess { element, ..access }), &operands);
            (rest, access.offset) = (later, access.offset.wrapping_add(bytes));
        }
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
        let bytes = if is_block { self.explicit_end(ty, Default::default())? } else { found.natural_bytes };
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
