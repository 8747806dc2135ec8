//! The start of a program: its arguments, and its active lanes.

use super::source::Source;
use super::{SelectScratch, Selector};
use crate::abi::Argument;
use crate::code::{self, SCALAR, VECTOR};
use crate::isa::Location;
use kiln_engine::Value;
use kiln_engine::ir::{Constraints, Op, OpSet};
use kiln_engine::pipeline::Stage;

impl Selector<'_> {
    /// Defines the arguments and sets up the active lanes.
    #[inline(never)]
    pub(super) fn start(&mut self) {
        let (mid, is_fragment) = (self.mid, self.mid.info.stage == Stage::Fragment);
        if is_fragment {
            self.helpers.survey(mid);
        }
        self.define_arguments(is_fragment);
        // Arguments are spilled right after `start`, so the helper lanes must be on by then.
        if is_fragment {
            self.start_fragment();
        }
        let incoming = std::mem::take(&mut self.scratch.incoming);
        self.emit(Op::Start.into(), &[], &incoming, Constraints::default());
        self.scratch.incoming = incoming;
        self.find_tail();
        if self.device.lds_needs_m0 && mid.info.shared_bytes > 0 {
            // M0 bounds each access to shared memory.
            let all = self.constant(u32::MAX);
            self.write_m0(all);
        }
        let fills_waves = mid.info.workgroup_invocations().is_multiple_of(self.abi.program.wave_size);
        if self.helpers.interpolates {
            self.write_m0(self.scratch.incoming[0]);
        } else if self.abi.starts_without_lanes() || mid.info.stage == Stage::Compute && fills_waves {
            self.exec_copy = self.mask_constant(true);
        }
    }

    fn define_arguments(&mut self, is_fragment: bool) {
        let (mid, SelectScratch { sources, arguments, argument_values, incoming, .. }) = (self.mid, &mut *self.scratch);
        arguments.clear();
        argument_values.clear();
        incoming.clear();
        if is_fragment {
            arguments.push(Argument::PrimitiveMask);
            argument_values.push(Value::NONE);
        }
        for inst in mid.find_ops(0, const { &OpSet::of(&[Op::Argument, Op::LaneArgument]) }) {
            arguments.push(self.abi.arguments[mid.immediate::<u64>(inst) as usize]);
            argument_values.push(mid.result(inst));
        }
        self.abi.lay_out(arguments);
        // Few arguments share a register, so a bit for each saves most searches.
        let mut seen = 0u64;
        for (&argument, &mid_value) in arguments.iter().zip(&*argument_values) {
            let location = self.abi.locate(argument);
            let bit = 1 << (location.0 % 32 + 32 * u16::from(location.is_vgpr()));
            let candidates = if seen & bit != 0 { &incoming[..] } else { &[] };
            seen |= bit;
            let known = candidates.iter().copied().find(|&value| self.out.register(value) == code::register(location));
            let value = known.unwrap_or_else(|| {
                if location > Location::VCC && !location.is_vgpr() {
                    return code::add_fixed(self.out, location, 1);
                }
                let value = self.out.add_value(if location.is_vgpr() { VECTOR } else { SCALAR });
                self.out.set(value, code::register(location));
                incoming.push(value);
                value
            });
            if mid_value.is_some() {
                sources[mid_value] = Source::word(value);
            }
        }
    }
}
