//! Parallel copies as moves and swaps. None of them touches SCC.

use super::Linearizer;
use crate::code::{self, native};
use crate::isa::control::{Sdwa, Select, Unused};
use crate::isa::{self, Form, Location};
use kiln_engine::ir::{Op, Origin, Register, Type};
use kiln_engine::{Inst, Value};
use kiln_passes::backend::parallel_copy::Move;

/// With SDWA, and with true halves.
const HALF_MOVE: [isa::Op; 2] = [isa::Op::v_mov_b32, isa::Op::v_mov_b16];
const HALF_XOR: [isa::Op; 2] = [isa::Op::v_xor_b32, isa::Op::v_xor_b16];

fn is_vector(register: Register) -> bool {
    code::location(register).is_vgpr()
}

fn half(register: Register) -> Select {
    if register.is_high_half() { Select::Word1 } else { Select::Word0 }
}

impl Linearizer<'_> {
    pub(super) fn copy(&mut self, inst: Inst) {
        let mut moves = std::mem::take(&mut self.scratch.moves);
        moves.clear();
        self.scratch.sequencer.sequence(self.shader, inst, &mut moves);
        let before = self.scratch.code.len();
        let mut rest = moves.as_slice();
        while let [first, others @ ..] = rest {
            rest = match others.split_first() {
                Some((&second, others)) if self.move_pair(*first, second) => others,
                _ => {
                    self.step(*first);
                    others
                }
            };
        }
        self.abi.copies += (self.scratch.code.len() - before) as u32;
        self.scratch.moves = moves;
        if self.device.has(isa::Op::lds_param_load) {
            self.reload_parameters(inst);
        }
    }

    /// A parameter fills the inactive lanes of its quads too, which a move leaves behind.
    fn reload_parameters(&mut self, copy: Inst) {
        for index in 0..self.shader.results(copy).len() {
            let moved = self.shader.results(copy)[index];
            let load = self.shader.definition(self.shader.get::<Origin>(moved).0);
            if load.is_some() && code::machine_op(self.shader.get(load)) == Some(isa::Op::lds_param_load) {
                let result = self.word(self.location(moved));
                self.emit_as(self.shader.describe(load), &[result], &[]);
            }
        }
    }

    /// Does two moves into an aligned SGPR pair at once, if they allow it.
    fn move_pair(&mut self, first: Move, second: Move) -> bool {
        let is_pair =
            |low: Register, high: Register| low.0.is_multiple_of(4) && high == low.offset(2) && !is_vector(low);
        let (to, source) = match (first, second) {
            (Move::Copy { to, from, halves: 2 }, Move::Copy { to: to_high, from: from_high, halves: 2 })
                if is_pair(to, to_high) && is_pair(from, from_high) =>
            {
                (to, self.fixed(code::location(from), 2))
            }
            (Move::Constant { to, bits, halves: 2 }, Move::Constant { to: to_high, bits: high, halves: 2 })
                if is_pair(to, to_high) =>
            {
                let bits = u64::from(high) << 32 | u64::from(bits);
                if Location::inline64(bits, self.device.generation).is_none() {
                    return false;
                }
                (to, code::add_constant(self.shader, self.device, Type::B64, bits))
            }
            _ => return false,
        };
        let to = self.fixed(code::location(to), 2);
        self.emit(isa::Op::s_mov_b64, &[to], &[source]);
        true
    }

    fn whole(&mut self, register: Register) -> Value {
        self.word(code::location(register))
    }

    fn move_word(&mut self, to: Register, source: Value) {
        let result = self.whole(to);
        if is_vector(to) {
            self.emit_as(native(Op::Native, isa::Op::v_mov_b32), &[result], &[source]);
        } else {
            self.emit(isa::Op::s_mov_b32, &[result], &[source]);
        }
    }

    fn step(&mut self, step: Move) {
        match step {
            Move::Constant { to, bits, halves: 2 } => {
                let constant = self.constant(bits);
                self.move_word(to, constant);
            }
            Move::Copy { to, from, halves: 2 } => {
                let source = self.whole(from);
                self.move_word(to, source);
            }
            Move::Swap { a, b, halves: 2 } if !is_vector(a) => {
                let spare = code::register(self.spare_pair(1));
                for (to, from) in [(spare, a), (a, b), (b, spare)] {
                    self.step(Move::Copy { to, from, halves: 2 });
                }
            }
            Move::Swap { a, b, halves: 2 } if self.device.has(isa::Op::v_swap_b32) => {
                let [new_a, new_b, old_a, old_b] = [a, b, a, b].map(|register| self.whole(register));
                self.emit_as(native(Op::Native, isa::Op::v_swap_b32), &[new_a, new_b], &[old_b, old_a]);
            }
            Move::Swap { a, b, halves: 1 } if a.0 ^ b.0 == 1 => {
                let ([result, source], sixteen) = ([a, a].map(|register| self.whole(register)), self.constant(16));
                self.emit(isa::Op::v_alignbit_b32, &[result], &[source, source, sixteen]);
            }
            Move::Swap { a, b, halves } => {
                for (to, other) in [(a, b), (b, a), (a, b)] {
                    if halves == 1 {
                        self.on_halves(HALF_XOR, to, &[to, other]);
                    } else {
                        let [result, own, other] = [to, to, other].map(|register| self.whole(register));
                        self.emit(isa::Op::v_xor_b32, &[result], &[own, other]);
                    }
                }
            }
            Move::Copy { to, from, .. } => self.on_halves(HALF_MOVE, to, &[from]),
            Move::Constant { to, bits, .. } => match Location::integer((bits as i16).into()) {
                Some(inline) => self.on_halves(HALF_MOVE, to, &[code::register(inline)]),
                None => {
                    let spare = code::register(self.spare_pair(1));
                    self.step(Move::Constant { to: spare, bits, halves: 2 });
                    self.on_halves(HALF_MOVE, to, &[spare]);
                }
            },
        }
    }

    /// An operation on halves that leaves the rest of its result's register alone.
    fn on_halves(&mut self, [by_sdwa, true16]: [isa::Op; 2], to: Register, sources: &[Register]) {
        let operands: smallvec::SmallVec<[Value; 2]> = sources.iter().map(|&source| self.whole(source)).collect();
        let result = self.whole(to);
        if self.device.true16 {
            let mut new = native(Op::Native, true16).flagged(code::form_bits(Form::Vop3));
            new.opsel.0 = sources.iter().rev().fold(0, |bits, source| bits << 1 | u8::from(source.is_high_half()));
            new.opsel.0 |= u8::from(to.is_high_half()) << 3;
            return self.emit_as(new, &[result], &operands);
        }
        let src1 = sources.get(1).map_or(Select::Dword, |&source| half(source));
        let control = Sdwa { dst: half(to), unused: Unused::Preserve, src0: half(sources[0]), src1, ..Sdwa::default() };
        self.emit_as(
            native(Op::Native, by_sdwa).flagged(code::form_bits(Form::Sdwa)).with(control.pack()),
            &[result],
            &operands,
        );
    }
}
