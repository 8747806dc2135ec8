//! Loads and stores of cooperative matrices, as plain accesses by each lane.

use super::Matrix;
use super::layout::TILE;
use crate::importer::Importer;
use crate::math::{from_words, to_words};
use crate::module::Instruction;
use crate::storage::Place;
use crate::types::Scalar;
use kiln_engine::ir::{Builtin, Element, MemoryAccess, Modifiers, Op, Space, Type};
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::Values;
use spirv::{CooperativeMatrixLayout, CooperativeMatrixUse};

/// Vulkan aligns the rows or columns in memory to their size, up to this many bytes.
const LINE_ALIGNMENT: u32 = 16;

/// The accesses that move a lane's components, in their order.
struct Transfer {
    base: Value,
    pieces: smallvec::SmallVec<[(MemoryAccess, Value); 16]>,
    /// In each piece.
    components: u32,
    is_invariant: bool,
}

/// `sum + index * step`, which stays within the matrix's memory.
fn advance(ir: &mut Builder<'_>, sum: Value, index: Value, step: Value) -> Value {
    let scaled = ir.arithmetic(Op::IMul, Type::B32, [index, step, Value::NONE], Modifiers::NO_WRAP);
    ir.arithmetic(Op::IAdd, Type::B32, [sum, scaled, Value::NONE], Modifiers::NO_WRAP)
}

/// An index into `size` things, as a part that differs between lanes and a constant.
fn clamped(ir: &mut Builder<'_>, own: Value, constant: u32, size: u32) -> (Value, u32) {
    if constant / TILE < size / TILE {
        return (own, constant);
    }
    let constant = constant.min(size - 1);
    (ir.with_uint(Op::UMin, own, size - 1 - constant), constant)
}

impl Importer<'_> {
    /// The pointer is word `pointer`; the layout, stride and memory operands start at word `rest`.
    fn transfer(&mut self, inst: Instruction<'_>, matrix: Matrix, pointer: usize, rest: usize) -> Result<Transfer> {
        self.spend(matrix.len() as usize)?;
        let pointer = self.accessed_pointer(inst, pointer, rest + 2)?;
        let (Place::Memory(space), true) = (pointer.place, pointer.ty.is_scalar_or_vector()) else {
            return Err(invalid!("the pointer is not to a scalar or vector in a buffer or in shared memory"));
        };
        ensure!(space != Space::PushConstant, "a cooperative matrix cannot lie in push constants");
        let is_row_major = match CooperativeMatrixLayout::from_u32(self.literal(inst.word(rest))?) {
            Some(CooperativeMatrixLayout::RowMajorKHR) => true,
            Some(CooperativeMatrixLayout::ColumnMajorKHR) => false,
            _ => return Err(unsupported!("cooperative matrices that are neither row-major nor column-major")),
        };
        let lines_are_dense = is_row_major == (matrix.role == CooperativeMatrixUse::MatrixAKHR);
        let bytes = matrix.scalar().bytes();
        let is_joined = lines_are_dense && matrix.line_length.is_multiple_of(TILE);
        let components = if is_joined { matrix.stretch().min(LINE_ALIGNMENT / bytes) } else { 1 };
        let element = match components * bytes {
            1 => Element::Byte,
            2 => Element::Short,
            _ => Element::Word,
        };

        let stride = if inst.word(rest + 1) == 0 { self.zero } else { self.uint(inst.word(rest + 1))? };
        let ([base, start], lane) = (self.memory_operands(&pointer, space), self.system_value(Builtin::LaneId, 0));
        let whole = self.memory_access(&pointer, space);
        let ir = &mut self.ir;
        let steps = [ir.with_uint(Op::IMul, stride, self.tables.types[pointer.ty].natural_bytes), ir.uint(bytes)];
        let steps = if lines_are_dense { steps } else { [steps[1], steps[0]] };
        let (line, first) = (matrix.line_of(ir, lane), matrix.start_of(ir, lane));
        let [across, along] = matrix.tiles();
        let mut pieces = smallvec::SmallVec::new();
        for tile in 0..across * along {
            for index in (0..matrix.held()).step_by(components as usize) {
                let indices = [
                    clamped(ir, line, tile / along * TILE, matrix.lines),
                    clamped(ir, first, tile % along * TILE + index, matrix.line_length),
                ];
                let lane_part = (0..2).fold(ir.uint(0), |sum, axis| advance(ir, sum, indices[axis].0, steps[axis]));
                let one = ir.uint(1);
                let (mut offset, mut constant) = (advance(ir, start, lane_part, one), whole.offset);
                for ((_, count), step) in indices.into_iter().zip(steps) {
                    match ir.as_constant(step) {
                        Some(step) => constant = constant.wrapping_add(count.wrapping_mul(step as u32)),
                        None => offset = advance_by(ir, offset, count, step),
                    }
                }
                // The alignment is that of the part that is not constant.
                let align_log2 = ((components * bytes) | whole.offset).trailing_zeros() as u8;
                pieces.push((MemoryAccess { offset: constant, element, align_log2, ..whole }, offset));
            }
        }
        let is_invariant = pointer.qualifiers.is_invariant() && space != Space::Shared;
        Ok(Transfer { base, pieces, components, is_invariant })
    }

    pub(super) fn load_matrix(&mut self, inst: Instruction<'_>) -> Result<()> {
        let ty = self.type_ref(inst.word(0))?;
        let matrix = self.matrix_of(ty)?;
        let Transfer { base, pieces, components, is_invariant } = self.transfer(inst, matrix, 2, 3)?;
        let (ir, scalar) = (&mut self.ir, matrix.scalar());
        let (op, count) = (if is_invariant { Op::LoadInvariant } else { Op::Load }, piece_words(scalar, components));
        let mut words = Values::new();
        for (access, offset) in pieces {
            words.extend(ir.values(NewInst::from(op).with(access), Type::B32, count, &[base, offset]));
        }
        if !is_packed_alike(&matrix, components) {
            let places = words.chunks(count).flat_map(|piece| (0..components as usize).map(move |at| (piece, at)));
            let component = |(piece, at): (&[Value], _)| match components == 1 && scalar.is_narrow() {
                true => piece[0],
                false => from_words(ir, scalar, piece, at),
            };
            let all: Values = places.map(component).collect();
            words = matrix.pack(ir, &all);
        }
        let run = self.run_from(ty, &words);
        self.bind(inst.result(), run)
    }

    /// Lanes that repeat a component all store it.
    pub(super) fn store_matrix(&mut self, inst: Instruction<'_>) -> Result<()> {
        let (matrix, mut words) = self.matrix_operand(inst.word(1))?;
        let Transfer { base, pieces, components, .. } = self.transfer(inst, matrix, 0, 2)?;
        let (ir, scalar) = (&mut self.ir, matrix.scalar());
        if !is_packed_alike(&matrix, components) {
            let all = matrix.unpack(ir, &words);
            words = all.chunks(components as usize).flat_map(|piece| to_words(ir, scalar, piece)).collect();
        }
        for ((access, offset), data) in pieces.into_iter().zip(words.chunks(piece_words(scalar, components))) {
            let operands: Values = [base, offset].iter().chain(data).copied().collect();
            ir.effect(NewInst::from(Op::Store).with(access), &operands);
        }
        Ok(())
    }
}

fn advance_by(ir: &mut Builder<'_>, sum: Value, count: u32, step: Value) -> Value {
    let count = ir.uint(count);
    advance(ir, sum, count, step)
}

fn piece_words(scalar: Scalar, components: u32) -> usize {
    (components * scalar.bytes()).div_ceil(4) as usize
}

/// Whether the words of the pieces are the words of the matrix.
fn is_packed_alike(matrix: &Matrix, components: u32) -> bool {
    components.min(4 / matrix.scalar().bytes()) == matrix.per_word()
}
