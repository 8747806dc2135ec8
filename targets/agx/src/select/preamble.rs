//! Decides what the preamble computes.
//!
//! It takes arithmetic and invariant loads that depend only on constants and on the loader's uniforms, and stores the
//! results that the main shader reads in uniforms, while those last. It also adds constant offsets to buffer addresses.
//! It runs loads that a branch may have guarded, so it counts on soft faults.

use crate::abi::Abi;
use crate::code::SCALED_INDEX;
use crate::isa::device::{LOW_UNIFORMS, UNIFORMS};
use kiln_engine::ir::*;
use kiln_engine::store::ValueTable;
use kiln_engine::{Inst, Shader, Value};
use smallvec::SmallVec;

/// Uniforms that are left for constants.
const CONSTANT_ROOM: u32 = 40;
const MOST_POINTERS: u32 = 48;
/// The last pointers are kept for plain addresses, which save more than those with an offset.
const PLAIN_POINTERS: u32 = 12;

#[derive(Clone, Copy, Default)]
#[repr(align(8))]
pub(super) struct Place {
    /// A constant, or uniform.
    is_known: bool,
    is_uniform: bool,
    pub in_preamble: bool,
    in_main: bool,
    /// The main shader reads it from `uniform`.
    pub is_stored: bool,
    pub uniform: u16,
}

/// A uniform that holds `base + offset`.
#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub base: Value,
    pub offset: u32,
    pub uniform: u16,
}

#[derive(Default)]
pub(super) struct Plan {
    pub places: ValueTable<Place>,
    pub pointers: SmallVec<[Pointer; 16]>,
    /// The preamble's instructions, last first.
    pub insts: Vec<Inst>,
}

#[inline(always)]
fn accesses_device(shader: &Shader, inst: Inst) -> bool {
    let opcode = shader.get::<Opcode>(inst);
    matches!(opcode.op, Op::Load | Op::LoadInvariant | Op::Store | Op::Atomic)
        && matches!(shader.immediate::<MemoryAccess>(inst).space, Space::Buffer | Space::Global)
}

/// The padded operands and the result.
#[inline(always)]
fn arithmetic(shader: &Shader, inst: Inst) -> Option<([Value; 3], Value)> {
    let parts = || (shader.get::<Operands>(inst).0.padded(), shader.get::<Results>(inst).0.padded()[0]);
    shader.op(inst).is(Traits::ARITHMETIC).then(parts)
}

/// Whether users absorb the instruction, so that storing its result would gain nothing.
fn is_free(shader: &Shader, inst: Inst) -> bool {
    match shader.op(inst) {
        Op::Pack => shader.ty(shader.result(inst)) == Type::B64,
        op => matches!(op, Op::FNeg | Op::FAbs | Op::Low | Op::High | SCALED_INDEX),
    }
}

fn halves(shader: &Shader, value: Value) -> u16 {
    shader.ty(value).halves.max(1).into()
}

impl Plan {
    pub fn make(&mut self, shader: &Shader, abi: &mut Abi) {
        let place = |is_known: bool| Place { is_known, ..Place::default() };
        let definitions = shader.column::<Definition>().iter();
        self.places.collect(place(true), definitions.map(|definition| place(definition.op <= Op::Const)));
        self.pointers.clear();
        self.insts.clear();
        let accesses = self.find_uniform(shader);
        let most_pointers = MOST_POINTERS.min((LOW_UNIFORMS - 4).saturating_sub(abi.program.uniforms) / 4);
        let mut room =
            (UNIFORMS - CONSTANT_ROOM).saturating_sub(abi.program.uniforms + 4 * accesses.min(most_pointers));
        for &inst in shader.order.iter().rev() {
            if let Some((operands, result)) = arithmetic(shader, inst)
                && !self.places[result].is_uniform
            {
                operands.into_iter().for_each(|operand| self.places[operand].in_main = true);
                continue;
            }
            let (results, mut operands) = (shader.results(inst), shader.operands(inst));
            if results.first().is_some_and(|&result| self.places[result].is_uniform) {
                let read = results.iter().filter(|&&result| self.places[result].in_main);
                let size: u32 = read.map(|&result| u32::from(halves(shader, result))).sum();
                let stores = size <= room && !is_free(shader, inst) && shader.op(inst) != Op::Argument;
                room -= if stores { size } else { 0 };
                let mut runs = false;
                for &result in results {
                    let place = &mut self.places[result];
                    place.is_stored = stores && place.in_main;
                    runs |= place.is_stored || place.in_preamble;
                }
                if runs {
                    self.insts.push(inst);
                    operands.iter().for_each(|&operand| self.places[operand].in_preamble = true);
                }
                if stores || size == 0 {
                    continue;
                }
            }
            if accesses_device(shader, inst) && self.take_pointer(shader, inst, most_pointers) {
                operands = &operands[1..];
            }
            operands.iter().for_each(|&operand| self.places[operand].in_main = true);
        }
        self.assign_uniforms(shader, abi);
    }

    /// Returns the number of accesses to device memory.
    fn find_uniform(&mut self, shader: &Shader) -> u32 {
        let mut accesses = 0;
        for &inst in &shader.order {
            if let Some(([a, b, c], result)) = arithmetic(shader, inst) {
                let is_uniform = self.places[a].is_known & self.places[b].is_known & self.places[c].is_known;
                self.set_uniform(result, is_uniform);
                continue;
            }
            let (opcode, operands) = (shader.get::<Opcode>(inst), shader.operands(inst));
            let can_move = match opcode.op {
                Op::Phi => {
                    // The backward walk would come too late for what a back edge carries.
                    operands.iter().for_each(|&operand| self.places[operand].in_main = true);
                    false
                }
                Op::Argument | SCALED_INDEX => true,
                op if accesses_device(shader, inst) => {
                    accesses += 1;
                    op == Op::LoadInvariant
                }
                _ => false,
            };
            if can_move && operands.iter().all(|&operand| self.places[operand].is_known) {
                shader.results(inst).iter().for_each(|&result| self.set_uniform(result, true));
            }
        }
        accesses
    }

    #[inline(always)]
    fn set_uniform(&mut self, value: Value, is_uniform: bool) {
        let place = &mut self.places[value];
        (place.is_known, place.is_uniform) = (is_uniform, is_uniform);
    }

    /// Whether the access can take its base from a pointer that the preamble stores.
    fn take_pointer(&mut self, shader: &Shader, inst: Inst, most: u32) -> bool {
        let base = shader.operand(inst, 0);
        if !self.places[base].is_uniform {
            return false;
        }
        let is_indexed = shader.constant(shader.operand(inst, 1)).is_none();
        let constant = if is_indexed { shader.immediate::<MemoryAccess>(inst).offset } else { 0 };
        for (offset, limit) in [(constant, most.saturating_sub(PLAIN_POINTERS)), (0, most)] {
            if self.pointer(base, offset).is_some() {
                return true;
            }
            if (self.pointers.len() as u32) < limit && (offset != 0 || shader.producer(base) != Op::Argument) {
                self.pointers.push(Pointer { base, offset, uniform: 0 });
                self.places[base].in_preamble = true;
                return true;
            }
        }
        false
    }

    pub fn pointer(&self, base: Value, offset: u32) -> Option<u16> {
        self.pointers
            .iter()
            .find(|pointer| (pointer.base, pointer.offset) == (base, offset))
            .map(|pointer| pointer.uniform)
    }

    /// Pointers and halves come first, since memory and texture instructions reach only the low uniforms.
    fn assign_uniforms(&mut self, shader: &Shader, abi: &mut Abi) {
        self.pointers.iter_mut().for_each(|pointer| pointer.uniform = abi.take_uniforms(4));
        for wants_halves in [true, false] {
            for &result in self.insts.iter().rev().flat_map(|&inst| shader.results(inst)) {
                let (place, size) = (&mut self.places[result], halves(shader, result));
                if place.is_stored && (size == 1) == wants_halves {
                    place.uniform = abi.take_uniforms(size.min(2));
                    abi.program.uniforms += u32::from(size.saturating_sub(2));
                }
            }
        }
    }

    /// Whether the main shader computes the value.
    #[inline(always)]
    pub fn computes(&self, value: Value) -> bool {
        let place = &self.places[value];
        !place.is_uniform || place.in_main && !place.is_stored
    }

    /// Whether the main shader runs the instruction.
    #[inline(always)]
    pub fn keeps(&self, shader: &Shader, inst: Inst) -> bool {
        let results = shader.results(inst);
        results.is_empty() || results.iter().any(|&result| self.computes(result))
    }
}
