//! Reductions and inclusive scans of 32-bit values, with DPP.
//!
//! Each step combines a lane with a neighbour. Inactive lanes must take part as the operation's identity, so unless all
//! lanes are active the steps run for the whole wave, in spare registers.

use super::Linearizer;
use crate::code::{self, native};
use crate::isa::control::Dpp;
use crate::isa::{self, Form, Generation, Location};
use crate::select::masks;
use kiln_engine::Inst;
use kiln_engine::ir::{Op, ReduceOp, Reduction, Scan, Type};
use kiln_passes::lowering::lanes::reduction_step;

const SAME_LANE: u16 = Dpp::quad_perm([0, 1, 2, 3]).pattern;
/// Within 2, 4, 8 and 16 lanes.
const BUTTERFLY: [u16; 4] =
    [Dpp::quad_perm([1, 0, 3, 2]).pattern, Dpp::quad_perm([2, 3, 0, 1]).pattern, Dpp::ROW_HALF_MIRROR, Dpp::ROW_MIRROR];
const ALL_ROWS: u8 = 0b1111;
const ODD_ROWS: u8 = 0b1010;
const UPPER_ROWS: u8 = 0b1100;

/// By `ReduceOp`.
#[rustfmt::skip]
const INSTRUCTIONS: [isa::Op; 13] = { use isa::Op::*; [
    v_add_nc_u32, v_mul_lo_u32, v_min_i32, v_max_i32, v_min_u32, v_max_u32, v_and_b32, v_or_b32, v_xor_b32,
    v_add_f32, v_mul_f32, v_min_f32, v_max_f32,
]};

/// The reduction under way.
#[derive(Clone, Copy)]
struct Steps {
    op: isa::Op,
    /// Where the partial results are.
    sum: Location,
    other: Location,
}

impl Linearizer<'_> {
    pub(super) fn reduce(&mut self, inst: Inst) {
        let reduction: Reduction = self.shader.immediate(inst);
        let (source, result) = (self.shader.operand(inst, 0), self.location(self.shader.result(inst)));
        let all_active = self.shader.results(inst).len() == 3;
        let [sum, other] = [0, 1].map(|index| match all_active {
            true => self.location(self.shader.results(inst)[1 + index]),
            false => Location::vgpr(self.first_spare[1] + index as u16),
        });
        let has_carry = reduction.op == ReduceOp::IAdd && self.device.generation < Generation::Gfx9;
        let steps = Steps {
            op: if has_carry { isa::Op::v_add_co_u32 } else { INSTRUCTIONS[reduction.op as usize] },
            sum,
            other,
        };
        let mut input = self.location(source);
        // With DPP a carry can only go to VCC.
        let saved_vcc = has_carry.then(|| self.spare_pair(1));
        saved_vcc.into_iter().for_each(|spare| self.move_mask(spare, Location::VCC));
        if !all_active {
            let saved = self.activate_all();
            let read = self.mask(saved);
            let mut identity = self.constant(reduction_step(reduction.op, Type::B32).1 as u32);
            if self.location(identity) == Location::LITERAL && !self.device.vop3_literal {
                let register = self.word(sum);
                self.emit(isa::Op::v_mov_b32, &[register], &[std::mem::replace(&mut identity, register)]);
            }
            let masked = self.word(sum);
            self.emit(isa::Op::v_cndmask_b32, &[masked], &[identity, source, read]);
            input = sum;
        }
        let lanes = if reduction.cluster == 0 { self.abi.program.wave_size } else { reduction.cluster.into() };
        match reduction.scan {
            Scan::Whole => self.butterfly(steps, input, lanes),
            _ => self.scan(steps, input),
        }
        if !all_active {
            let saved = self.spare_pair(0);
            self.move_mask(Location::EXEC, saved);
        }
        saved_vcc.into_iter().for_each(|spare| self.move_mask(Location::VCC, spare));
        if result.is_vgpr() { self.move_to(result, sum) } else { self.read_lane(result, sum, lanes - 1) }
    }

    /// A wave64 shuffle's view of the other half of the wave, whose lanes must pass through inactive ones of this half.
    pub(super) fn permute_other_half(&mut self, inst: Inst) {
        let (address, value) = (self.shader.operand(inst, 0), self.shader.operand(inst, 1));
        let (spare, saved) = (Location::vgpr(self.first_spare[1]), self.activate_all());
        let [swapped, read, permuted] = [spare; 3].map(|location| self.word(location));
        self.emit_as(native(Op::NativeCrossLane, isa::Op::v_permlane64_b32), &[swapped], &[value]);
        self.emit_as(native(Op::NativeCrossLane, isa::Op::ds_bpermute_b32), &[permuted], &[address, read]);
        self.move_mask(Location::EXEC, saved);
        self.move_to(self.location(self.shader.result(inst)), spare);
    }

    /// Returns where the former EXEC is.
    fn activate_all(&mut self) -> Location {
        let saved = self.spare_pair(0);
        let (written, all) = (self.mask(saved), self.mask_constant(true));
        self.emit(self.by_wave([isa::Op::s_or_saveexec_b32, isa::Op::s_or_saveexec_b64]), &[written], &[all]);
        saved
    }

    fn move_mask(&mut self, to: Location, from: Location) {
        let [to, from] = [to, from].map(|location| self.mask(location));
        self.emit(self.by_wave(masks::MOV), &[to], &[from]);
    }

    fn move_to(&mut self, to: Location, from: Location) {
        let [to, from] = [to, from].map(|location| self.word(location));
        self.emit(isa::Op::v_mov_b32, &[to], &[from]);
    }

    fn read_lane(&mut self, to: Location, from: Location, lane: u32) {
        let ([to, from], lane) = ([to, from].map(|location| self.word(location)), self.constant(lane));
        self.emit_as(native(Op::Native, isa::Op::v_readlane_b32), &[to], &[from, lane]);
    }

    /// `sum = op(neighbour, own)` in `rows`, where the neighbour is read through `pattern` if there is one.
    fn combine(&mut self, steps: Steps, neighbour: Location, own: Location, pattern: Option<u16>, rows: u8) {
        let [sum, neighbour, own] = [steps.sum, neighbour, own].map(|location| self.word(location));
        let results = [sum, self.mask(Location::VCC)];
        let mut new = native(Op::Native, steps.op);
        if let Some(pattern) = pattern {
            let control = Dpp { row_mask: rows, bound_ctrl: false, ..Dpp::new(pattern) };
            new = new.flagged(code::form_bits(Form::Dpp16)).with(control.pack());
        }
        self.emit_as(new, &results[..steps.op.info().dst_count.into()], &[neighbour, own]);
    }

    /// `other` gets the last lane of the other row of each half wave.
    fn cross_rows(&mut self, steps: Steps) {
        let [result, sum, tied] = [steps.other, steps.sum, steps.other].map(|location| self.word(location));
        let last = self.constant(u32::MAX);
        self.emit_as(native(Op::Native, isa::Op::v_permlanex16_b32), &[result], &[sum, last, last, tied]);
    }

    /// Leaves each cluster's result in all its lanes, or that of the whole wave in the last.
    fn butterfly(&mut self, steps: Steps, mut input: Location, lanes: u32) {
        let Steps { sum, other, .. } = steps;
        for &pattern in &BUTTERFLY[..lanes.min(16).ilog2() as usize] {
            self.combine(steps, input, input, Some(pattern), ALL_ROWS);
            input = sum;
        }
        match (lanes, self.device.dpp_wave_shifts) {
            (..32, _) => return,
            (64, true) => return self.broadcast_rows(steps),
            (_, true) => {
                const SWAP_ROWS: u64 = 0x1f | 16 << 10;
                let [result, source] = [other, sum].map(|location| self.word(location));
                self.emit_as(
                    native(Op::NativeCrossLane, isa::Op::ds_swizzle_b32).with(SWAP_ROWS),
                    &[result],
                    &[source],
                );
            }
            (_, false) => self.cross_rows(steps),
        }
        self.combine(steps, other, sum, None, ALL_ROWS);
        if lanes == 64 {
            let spare = self.spare_pair(1);
            self.read_lane(spare, sum, 0);
            self.combine(steps, spare, sum, None, ALL_ROWS);
        }
    }

    fn broadcast_rows(&mut self, steps: Steps) {
        self.combine(steps, steps.sum, steps.sum, Some(Dpp::ROW_BCAST15), ODD_ROWS);
        self.combine(steps, steps.sum, steps.sum, Some(Dpp::ROW_BCAST31), UPPER_ROWS);
    }

    /// Lanes without a neighbour are not written, and so keep their own sum.
    fn scan(&mut self, steps: Steps, input: Location) {
        let Steps { sum, other, .. } = steps;
        if input != sum {
            self.move_to(sum, input);
        }
        for distance in [1, 2, 4, 8] {
            self.combine(steps, sum, sum, Some(Dpp::ROW_SHR + distance), ALL_ROWS);
        }
        if self.device.dpp_wave_shifts {
            return self.broadcast_rows(steps);
        }
        self.cross_rows(steps);
        self.combine(steps, other, sum, Some(SAME_LANE), ODD_ROWS);
        if self.wave64 {
            let spare = self.spare_pair(1);
            self.read_lane(spare, sum, 31);
            self.move_to(other, spare);
            self.combine(steps, other, sum, Some(SAME_LANE), UPPER_ROWS);
        }
    }
}
