//! Fragment inputs from GFX11, where interpolation works on registers.
//!
//! A parameter load spreads an attribute's three values over the lanes of each quad, active or not, and its readers
//! fetch from inactive lanes too. So helper lanes need not run, but two things need care. Under a divergent branch the
//! inactive lanes of any allocated register may hold the other lanes' values, so the load goes to a reserved one. And a
//! copy or a spill would lose the inactive lanes, so the last lowering and the spiller load the parameter again.

use super::Selector;
use crate::code::{self, VECTOR, native};
use crate::isa::control::{Dpp, Interp, Parameter};
use crate::isa::{self, Location};
use kiln_engine::ir::{Constraints, Modifiers, Op};
use kiln_engine::{Inst, Value};

impl Selector<'_> {
    pub(super) fn interpolate_in_registers(&mut self, inst: Inst) -> Value {
        let wanted = Interp::unpack(self.mid.immediate(inst));
        let weights = (!self.mid.operands(inst).is_empty()).then(|| {
            let [i, j, _] = self.operands(inst);
            [self.vgpr(i), self.vgpr(j)]
        });
        let control = Interp { attribute: wanted.attribute, channel: wanted.channel, ..Interp::default() };
        let load = native(Op::LoadInvariant, isa::Op::lds_param_load).with(control.pack());
        let is_divergent = self.is_divergent();
        let parameters = if is_divergent { self.reserved_vgpr() } else { self.out.add_value(VECTOR) };
        self.emit(load, &[], &[parameters], Constraints::default());
        let glue = Modifiers::GLUED.when(is_divergent);
        let Some([i, j]) = weights else {
            let lane = match wanted.parameter {
                Parameter::P0 => 0,
                Parameter::P10 => 1,
                Parameter::P20 => 2,
            };
            let spread = self.dpp(isa::Op::v_mov_b32, Dpp::quad_perm([lane; 4]).pattern);
            return self.emit_value(spread.flagged(glue), VECTOR, &[parameters]);
        };
        let step = |op| native(Op::NativeVarying, op).flagged(glue);
        let partial = self.emit_value(step(isa::Op::v_interp_p10_f32_inreg), VECTOR, &[parameters, i, parameters]);
        self.emit_value(step(isa::Op::v_interp_p2_f32_inreg), VECTOR, &[parameters, j, partial])
    }

    /// A VGPR that the allocator leaves alone.
    fn reserved_vgpr(&mut self) -> Value {
        let location = *self.helpers.parameter_register.get_or_insert_with(|| {
            self.abi.argument_registers[1] += 1;
            Location::vgpr(self.abi.argument_registers[1] - 1)
        });
        code::add_fixed(self.out, location, 1)
    }
}
