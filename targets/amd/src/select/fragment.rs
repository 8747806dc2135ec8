//! Interpolation, exports, and helper lanes.
//!
//! A shader that takes derivatives runs whole quads from its start. Where it also stores or demotes, a reserved mask
//! holds the lanes that are not helpers. EXEC shrinks to it at the first chance outside all control flow once no more
//! derivatives follow; until then each store is masked by itself. The last lowering does that, so that the moves and
//! reloads for the store still run in the helper lanes.

use super::Selector;
use super::boolean::masks;
use super::source::Source;
use crate::code::{self, VECTOR, native};
use crate::isa::control::Export;
use crate::isa::program::Stage;
use crate::isa::{self, Device, Generation, Location};
use kiln_engine::ir::{Constraints, MemoryAccess, Modifiers, Op, Opcode, Space, Traits};
use kiln_engine::{Inst, Shader, Value};

#[derive(Default)]
pub(super) struct Helpers {
    /// The reserved mask, if the shader needs one.
    pub live: Value,
    /// Where parameter loads go under a divergent branch.
    pub parameter_register: Option<Location>,
    /// One past the position of the last instruction that reads its quad, and of the last that loads or branches.
    quads_until: usize,
    costly_until: usize,
    is_fragment: bool,
    pub interpolates: bool,
    stores: bool,
    demotes: bool,
    demotes_in_control_flow: bool,
    asks_for_helpers: bool,
    exports: bool,
    /// No active lane is a helper.
    exact: bool,
}

impl Helpers {
    pub(super) fn survey(&mut self, mid: &Shader) {
        const INTERPOLATES: u8 = 1;
        const EXPORTS: u8 = 2;
        const READS_QUAD: u8 = 4;
        const MAY_NEED_MASK: u8 = 8;
        static FACTS: [u8; Op::ALL.len()] = {
            let (mut facts, mut index) = ([0; _], 0);
            while index < Op::ALL.len() {
                facts[index] = match Op::ALL[index] {
                    Op::Interpolate | Op::LoadInput => INTERPOLATES,
                    Op::NativeEffect => EXPORTS,
                    Op::Store | Op::Atomic | Op::ImageStore | Op::ImageAtomic | Op::Demote | Op::IsHelper => {
                        MAY_NEED_MASK
                    }
                    op if op.is(Traits::QUAD) => READS_QUAD,
                    _ => 0,
                };
                index += 1;
            }
            facts
        };
        let facts = mid.order.iter().fold(0, |facts, &inst| facts | FACTS[mid.op(inst) as usize]);
        (self.is_fragment, self.interpolates, self.exports) = (true, facts & INTERPOLATES != 0, facts & EXPORTS != 0);
        if facts & MAY_NEED_MASK != 0 {
            self.survey_places(mid);
        } else if facts & READS_QUAD != 0 {
            self.quads_until = mid.order.len();
        }
    }

    fn survey_places(&mut self, mid: &Shader) {
        let mut depth = 0;
        for (position, &inst) in mid.order.iter().enumerate() {
            match mid.op(inst) {
                op if op.is(Traits::ARITHMETIC) => {}
                Op::If | Op::Loop => depth += 1,
                Op::EndIf | Op::EndLoop => (depth, self.costly_until) = (depth - 1, position + 1),
                Op::Store | Op::Atomic | Op::ImageStore | Op::ImageAtomic => self.stores |= is_visible(mid, inst),
                Op::Demote => {
                    (self.demotes, self.demotes_in_control_flow) = (true, self.demotes_in_control_flow || depth > 0)
                }
                Op::IsHelper => self.asks_for_helpers = true,
                op if op.is(Traits::QUAD) => (self.quads_until, self.costly_until) = (position + 1, position + 1),
                Op::ImageRead | Op::ImageLoad | Op::Load | Op::LoadInvariant => self.costly_until = position + 1,
                _ => {}
            }
        }
    }

    /// Keeps the helper lanes running up to the last subgroup operation.
    #[cold]
    fn keep_for_subgroups(&mut self, mid: &Shader) {
        use Op::{Ballot, Elect, NativeCrossLane, ReadFirstLane, ReadLane, Reduce, Shuffle, VoteAny};
        let ops = [Ballot, Elect, NativeCrossLane, ReadFirstLane, ReadLane, Reduce, Shuffle, VoteAny];
        let end = mid.order.iter().rposition(|&inst| ops.contains(&mid.op(inst))).map_or(0, |last| last + 1);
        (self.quads_until, self.costly_until) = (self.quads_until.max(end), self.costly_until.max(end));
    }

    /// Before GFX10 every pixel wave must export, and after that one that may have killed its pixels.
    pub(super) fn needs_null_export(&self, device: &Device) -> bool {
        self.is_fragment && !self.exports && (self.demotes || device.generation < Generation::Gfx10)
    }
}

/// Helper lanes keep their own scratch memory up to date, but must write nothing else.
pub(super) fn is_visible(mid: &Shader, inst: Inst) -> bool {
    mid.op(inst) != Op::Store || mid.immediate::<MemoryAccess>(inst).space != Space::Scratch
}

/// The export that ends a pixel wave which has nothing else to export.
pub(crate) fn null_export(device: &Device) -> Export {
    let old = device.generation < Generation::Gfx11;
    Export { target: if old { Export::NULL } else { Export::MRT0 }, done: true, vm: old, ..Export::default() }
}

impl Selector<'_> {
    pub(super) fn start_fragment(&mut self) {
        if self.mid.info.fragment.full_quads {
            self.helpers.keep_for_subgroups(self.mid);
        }
        let Helpers { stores, demotes, demotes_in_control_flow, asks_for_helpers, .. } = self.helpers;
        let whole_quads = self.helpers.quads_until > 0;
        if let Stage::Pixel(pixel) = &mut self.abi.program.stage {
            (pixel.kills, pixel.writes_memory) = (demotes, stores);
        }
        if whole_quads && (stores || demotes || asks_for_helpers) || demotes_in_control_flow {
            let location = Location::sgpr((self.abi.argument_registers[0] + 1).next_multiple_of(2));
            self.helpers.live = code::add_fixed(self.out, location, self.abi.program.wave_size / 32);
            (self.abi.live_lanes, self.abi.argument_registers[0]) = (location, location.0 + 2);
            let copy = native(Op::MaskChange, self.by_wave(masks::MOV));
            self.change_mask(copy, &[self.exec], self.helpers.live, Constraints::default());
        }
        if whole_quads {
            self.set_exec(masks::WHOLE_QUADS, &[self.exec]);
        }
        self.helpers.exact = !whole_quads;
    }

    pub(super) fn write_m0(&mut self, value: Value) {
        let m0 = code::add_fixed(self.out, Location::M0, 1);
        self.emit(native(Op::MaskChange, isa::Op::s_mov_b32), &[value], &[m0], Constraints::default());
    }

    fn drop_helpers(&mut self) {
        if self.helpers.live.is_some() && !self.helpers.exact {
            self.set_exec(masks::MOV, &[self.helpers.live]);
            self.helpers.exact = true;
        }
    }

    /// Drops the helper lanes if they are no longer needed and no saved mask would bring them back.
    pub(super) fn try_dropping_helpers(&mut self) -> bool {
        let is_possible = self.depth() == 0 && self.position >= self.helpers.quads_until;
        if is_possible {
            self.drop_helpers();
        }
        is_possible
    }

    /// Whether helper lanes, of which a mask is kept, may be active. Drops them first if it can.
    pub(super) fn keeps_helpers(&mut self) -> bool {
        self.try_dropping_helpers();
        !self.helpers.exact || self.helpers.demotes_in_control_flow && self.depth() > 0
    }

    pub(super) fn demote(&mut self, inst: Inst) {
        let condition = self.get(self.mid.operand(inst, 0));
        let live = self.helpers.live;
        let mut leave = isa::Op::s_cbranch_execz;
        if live.is_none() {
            self.narrow_exec(condition.negated(), false);
        } else {
            let (demoted, exec_copy) = (self.active_where(condition), self.exec_copy);
            self.change_mask(
                native(Op::MaskChange, self.by_wave(masks::AND_NOT)),
                &[live, demoted],
                live,
                Constraints::default(),
            );
            (leave, self.exec_copy, self.helpers.exact) = (isa::Op::s_cbranch_scc0, exec_copy, false);
        }
        // Once all pixels are gone the wave ends, unless only arithmetic is left anyway.
        if self.position < self.helpers.costly_until {
            self.emit(native(Op::MaskChange, leave).flagged(Modifiers::GLUED), &[], &[], Constraints::default());
        }
        if !self.try_dropping_helpers() && self.depth() == 0 && live.is_some() {
            self.set_exec(masks::WHOLE_QUADS, &[live]);
        }
    }

    pub(super) fn is_helper(&mut self) -> Source {
        if self.helpers.live.is_none() {
            return Source::full_mask(self.mask_constant(false));
        }
        let copy =
            self.emit_value(native(Op::NativeCrossLane, self.by_wave(masks::MOV)), self.mask, &[self.helpers.live]);
        Source::new(copy, 0).negated()
    }

    pub(super) fn end_fragment(&mut self) {
        if self.helpers.needs_null_export(self.device) {
            self.drop_helpers();
            let export = native(Op::NativeEffect, isa::Op::exp).with(null_export(self.device).pack());
            self.emit(export, &[self.absent; 4], &[], Constraints::default());
        }
    }

    /// An export, a message, a value for M0 or a priority change.
    pub(super) fn effect(&mut self, inst: Inst) {
        let (mid, new) = (self.mid, self.mid.describe(inst));
        match code::machine_op(new.opcode) {
            Some(isa::Op::exp) => {
                let (control, mut operands) = (Export::unpack(new.immediate), [self.absent; 4]);
                for (index, &channel) in mid.operands(inst).iter().enumerate() {
                    if u32::from(control.enable) >> (index * (1 + usize::from(control.compr))) & 1 != 0 {
                        let source = self.get(channel);
                        operands[index] = self.vgpr(source);
                    }
                }
                if self.helpers.demotes {
                    self.drop_helpers();
                }
                self.emit_effect(new, &operands);
            }
            Some(isa::Op::s_mov_b32) => {
                let source = self.get(mid.operand(inst, 0));
                let value = self.scalar(source);
                self.write_m0(value);
            }
            // It must stay behind the stores that it announces.
            Some(op @ isa::Op::s_sendmsg) if mid.operands(inst).is_empty() => {
                self.emit(native(Op::MaskChange, op).with(new.immediate), &[], &[], Constraints::default())
            }
            Some(isa::Op::s_sendmsg) => {
                let source = self.get(mid.operand(inst, 0));
                let value = self.scalar(source);
                let last = self.out.definition(value);
                if self.out.order.last() == Some(&last) && mid.use_count(mid.operand(inst, 0)) == 1 {
                    let m0 = code::add_fixed(self.out, Location::M0, 1);
                    self.out.get_mut::<Opcode>(last).op = Op::MaskChange;
                    self.out.set_results(last, &[m0]);
                } else {
                    self.write_m0(value);
                }
                self.emit(new.flagged(Modifiers::GLUED), &[], &[], Constraints::default());
            }
            _ => self.emit(new, &[], &[], Constraints::default()),
        }
    }

    #[inline(never)]
    pub(super) fn interpolate(&mut self, inst: Inst) {
        let control = self.mid.immediate::<u64>(inst);
        let step = |op| native(Op::NativeVarying, op).with(control);
        let value = if self.device.has(isa::Op::lds_param_load) {
            self.interpolate_in_registers(inst)
        } else if self.mid.operands(inst).is_empty() {
            self.emit_value(step(isa::Op::v_interp_mov_f32), VECTOR, &[])
        } else {
            let [i, j] = self.two_operands(inst);
            let (i, j) = (self.vgpr(i), self.vgpr(j));
            // With 16 banks the first step reads its weight twice.
            let flags = if self.device.lds_16_banks { Constraints::EARLY_CLOBBER } else { 0 };
            let [first, second] =
                [Constraints { flags, ..Default::default() }, Constraints { tied: 0b10, ..Default::default() }];
            let partial = self.emit_typed(step(isa::Op::v_interp_p1_f32), &[i], VECTOR, 1, first);
            self.emit_typed(step(isa::Op::v_interp_p2_f32), &[j, partial], VECTOR, 1, second)
        };
        self.set(self.mid.result(inst), Source::word(value));
    }
}
