//! Derivatives and subgroup operations.

use super::Selector;
use super::boolean::masks;
use super::memo::Made;
use super::source::Source;
use crate::code::{self, SCALAR, VECTOR, native};
use crate::isa::control::Dpp;
use crate::isa::{self, Form, Generation};
use kiln_engine::ir::{Constraints, Derivative, File, Op, Packed, Reduction, Scan};
use kiln_engine::store::NewInst;
use kiln_engine::{Inst, Value};
use smallvec::SmallVec;

/// The two-bit lane numbers of a quad swizzle, as both DPP and `ds_swizzle_b32` take them.
const fn quad(lanes: [u16; 4]) -> u16 {
    Dpp::quad_perm(lanes).pattern
}

impl Selector<'_> {
    pub(super) fn cross_lane(&mut self, inst: Inst, op: Op) -> Option<Source> {
        let [a, b, _] = self.operands(inst);
        let immediate = self.mid.immediate::<u64>(inst);
        Some(match op {
            Op::IsHelper => self.is_helper(),
            Op::Derivative => self.derivative(Derivative::unpack(immediate), a),
            Op::QuadSwizzle => {
                let value = self.vgpr(a);
                Source::new(self.quad_swizzle(value, immediate as u16 & 0xff), a.halves())
            }
            Op::Ballot => {
                let mask = self.active_where(a);
                let [low, high] =
                    if self.wave64 { self.words(Source::new(mask, 4)) } else { [Source::word(mask), self.uint(0)] };
                Source::pair(low.value(), high.value())
            }
            Op::InverseBallot => {
                let [low, high] = self.words(a).map(|word| self.sgpr(word));
                Source::new(if self.wave64 { self.joined(self.mask, [low, high]) } else { low }, 0)
            }
            Op::VoteAny => {
                let mask = self.forced(a);
                self.mask_op(if mask.has(Source::NEG) { masks::AND_NOT } else { masks::AND }, self.exec, mask.value());
                self.mask_from_scc()
            }
            Op::Elect => {
                let first = native(Op::NativeCrossLane, self.by_wave([isa::Op::s_ff1_i32_b32, isa::Op::s_ff1_i32_b64]));
                let lane = self.emit_value(first, SCALAR, &[self.exec]);
                let one = code::add_constant(self.out, self.device, self.mask.in_file(File::None), 1);
                let shift = native(Op::Native, self.by_wave([isa::Op::s_lshl_b32, isa::Op::s_lshl_b64]));
                Source::new(self.emit_value(shift, self.mask, &[one, lane]), 0)
            }
            Op::ReadFirstLane => Source::new(self.scalar(a), a.halves()),
            Op::ReadLane => match self.plain(a) {
                uniform if self.is_scalar(uniform) => uniform,
                value => {
                    let lane = self.constant_of(b).map_or(b, |lane| self.uint(lane as u32 & 63));
                    self.valu(isa::Op::v_readlane_b32, &[Source::word(value.value()), lane]).sized(a.halves())
                }
            },
            Op::NativeCrossLane => {
                let present = [a, b].into_iter().filter(|source| source.value().is_some());
                let operands: SmallVec<[Value; 2]> = present.map(|source| self.vgpr(source)).collect();
                Source::word(self.emit_value(self.mid.describe(inst), VECTOR, &operands))
            }
            // The lowering leaves only those that read the other half of a wave64, from an LDS address.
            Op::Shuffle => {
                self.abi.whole_wave_vgprs = self.abi.whole_wave_vgprs.max(1);
                let operands = [self.vgpr(b), self.vgpr(a)];
                Source::word(self.emit_value(Op::Shuffle.into(), VECTOR, &operands))
            }
            Op::Reduce => self.reduce(Reduction::unpack(immediate), a),
            _ => return None,
        })
    }

    pub(super) fn dpp(&self, op: isa::Op, pattern: u16) -> NewInst {
        let control = Dpp { fetch_inactive: self.device.generation >= Generation::Gfx10, ..Dpp::new(pattern) };
        native(Op::NativeCrossLane, op).flagged(code::form_bits(Form::Dpp16)).with(control.pack())
    }

    fn quad_swizzle(&mut self, value: Value, lanes: u16) -> Value {
        const QUAD_MODE: u64 = 1 << 15;
        let inst = match self.device.dpp {
            true => self.dpp(isa::Op::v_mov_b32, lanes),
            false => native(Op::NativeCrossLane, isa::Op::ds_swizzle_b32).with(QUAD_MODE | u64::from(lanes)),
        };
        self.emit_value(inst, VECTOR, &[value])
    }

    fn derivative(&mut self, derivative: Derivative, source: Source) -> Source {
        let (near, far) = match (derivative.vertical, derivative.fine) {
            (false, false) => (quad([0; 4]), quad([1; 4])),
            (true, false) => (quad([0; 4]), quad([2; 4])),
            (false, true) => (quad([0, 0, 2, 2]), quad([1, 1, 3, 3])),
            (true, true) => (quad([0, 1, 0, 1]), quad([2, 3, 2, 3])),
        };
        let value = self.vgpr(source);
        let key = u64::from(value.0) << 16 | u64::from(near);
        let origin = self.remembered(Made::Swizzled, key, |selector| selector.quad_swizzle(value, near));
        if self.device.dpp {
            return Source::word(self.emit_value(self.dpp(isa::Op::v_sub_f32, far), VECTOR, &[value, origin]));
        }
        let neighbour = self.quad_swizzle(value, far);
        self.valu(isa::Op::v_sub_f32, &[Source::word(neighbour), Source::word(origin)])
    }

    /// Leaves a `reduce` for the last lowering to expand. Where all lanes are active, two more results are its
    /// temporaries; otherwise it needs registers whose inactive lanes hold nothing.
    fn reduce(&mut self, reduction: Reduction, source: Source) -> Source {
        let value = self.vgpr(source);
        let is_uniform = reduction.scan == Scan::Whole && reduction.cluster == 0;
        let mut results =
            SmallVec::<[Value; 3]>::from_slice(&[self.out.add_value(if is_uniform { SCALAR } else { VECTOR })]);
        if self.exec_copy.is_some() && self.out.constant(self.exec_copy).is_some() {
            results.extend([(); 2].map(|()| self.out.add_value(VECTOR)));
        } else {
            self.abi.whole_wave_vgprs = 2;
        }
        self.emit(NewInst::from(Op::Reduce).with(reduction), &[value], &results, Constraints::default());
        Source::word(results[0])
    }
}
