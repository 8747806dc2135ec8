//! The start of an NGG vertex or evaluation shader whose primitives pass through.
//!
//! It is the same in each of them, and would be a third of a small one's instructions and most of its blocks. So it is written
//! in its final form, and no earlier system sees it. VCC is still free, and serves for its temporaries.

use super::Linearizer;
use crate::abi::{Argument, VertexPrologue, ngg};
use crate::code::{self, native};
use crate::isa::control::Export;
use crate::isa::{self, Generation, Location};
use kiln_engine::Value;
use kiln_engine::ir::{Op, Type};

impl Linearizer<'_> {
    pub(super) fn vertex_prologue(&mut self) {
        if self.abi.vertex_prologue == VertexPrologue::None {
            return;
        }
        self.effect(isa::Op::s_setprio, ngg::VERTEX_PRIORITY, &[]);
        let [wave, primitive] =
            [Argument::WaveInfo, Argument::Primitive].map(|argument| self.word(self.abi.locate(argument)));
        if self.abi.gathers_before_allocating() {
            self.effect(isa::Op::s_barrier, 0, &[]);
        }
        if self.device.generation < Generation::Gfx11 {
            self.allocate_exports(wave);
        }
        let exported = self.skip_but_for_first_lanes(wave, ngg::WAVE_PRIMITIVES);
        let control = Export { target: Export::PRIMITIVE, done: true, enable: 1, ..Export::default() };
        let absent = self.word(Location::NONE);
        self.effect(isa::Op::exp, control.pack(), &[primitive, absent, absent, absent]);
        self.place_label(exported);
        if self.abi.vertex_prologue == VertexPrologue::ToVertexLanes {
            self.scratch.flow.end = Some(self.skip_but_for_first_lanes(wave, ngg::WAVE_VERTICES));
        }
    }

    /// The first wave asks for room for the whole group.
    fn allocate_exports(&mut self, wave: Value) {
        let (allocated, group) = (self.new_label(), self.word(self.abi.locate(Argument::GroupInfo)));
        let (vertices, primitives) = (Location::VCC, Location::VCC.offset(1));
        self.with_constant(isa::Op::s_and_b32, vertices, wave, ngg::WAVE_INDEX_MASK);
        self.branch(isa::Op::s_cbranch_scc1, allocated);
        let [vertices, unshifted] = [(vertices, ngg::GROUP_VERTICES), (primitives, ngg::GROUP_PRIMITIVES)]
            .map(|(to, offset)| self.with_constant(isa::Op::s_bfe_u32, to, group, ngg::GROUP_BITS << 16 | offset));
        let shifted = self.with_constant(isa::Op::s_lshl_b32, primitives, unshifted, ngg::REQUESTED_PRIMITIVES);
        let m0 = self.word(Location::M0);
        self.emit_as(native(Op::Native, isa::Op::s_or_b32), &[m0], &[vertices, shifted]);
        self.effect(isa::Op::s_sendmsg, ngg::ALLOCATE_MESSAGE, &[]);
        self.place_label(allocated);
    }

    /// Activates as many lanes as the byte at bit `offset` says. Gives the label at which a wave without any goes on.
    fn skip_but_for_first_lanes(&mut self, wave: Value, offset: u32) -> usize {
        let field = self.with_constant(isa::Op::s_lshl_b32, Location::VCC, wave, 16 - offset);
        let lanes = if self.wave64 { Location::EXEC } else { self.spare_pair(0) };
        let (mask, all) = (self.fixed(lanes, 2), code::add_constant(self.shader, self.device, Type::B64, u64::MAX));
        self.emit_as(native(Op::MaskChange, isa::Op::s_bfe_u64), &[mask], &[all, field]);
        if !self.wave64 {
            let [exec, low] = [Location::EXEC, lanes].map(|location| self.word(location));
            self.emit_as(native(Op::MaskChange, isa::Op::s_mov_b32), &[exec], &[low]);
        }
        let label = self.new_label();
        self.branch(isa::Op::s_cbranch_execz, label);
        label
    }

    fn with_constant(&mut self, op: isa::Op, to: Location, from: Value, number: u32) -> Value {
        let (result, constant) = (self.word(to), self.constant(number));
        self.emit_as(native(Op::Native, op), &[result], &[from, constant]);
        result
    }

    fn effect(&mut self, op: isa::Op, control: u64, operands: &[Value]) {
        self.emit_as(native(Op::NativeEffect, op).with(control), &[], operands);
    }
}
