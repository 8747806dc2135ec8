//! The text of scalar ALU instructions.

use super::Printer;
use crate::control::HardwareRegister;
use crate::{Class, Counter, Format, Generation, Op, WaitCounts};

const DELAYS: [&str; 12] = [
    "NO_DEP",
    "VALU_DEP_1",
    "VALU_DEP_2",
    "VALU_DEP_3",
    "VALU_DEP_4",
    "TRANS32_DEP_1",
    "TRANS32_DEP_2",
    "TRANS32_DEP_3",
    "FMA_ACCUM_CYCLE_1",
    "SALU_CYCLE_1",
    "SALU_CYCLE_2",
    "SALU_CYCLE_3",
];
const SKIPS: [&str; 6] = ["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"];

impl Printer<'_> {
    pub(super) fn salu(&mut self, format: Format) {
        let (op, immediate) = (self.instruction.op, self.instruction.immediate());
        let info = op.info();
        if matches!(op, Op::s_setreg_b32 | Op::s_setreg_imm32_b32) {
            self.hardware_register();
        }
        (0..info.dst_count.into()).for_each(|slot| self.dst(slot));
        (0..info.src_count).filter(|&slot| info.tied != Some(slot)).for_each(|slot| self.src(slot.into()));
        match op {
            Op::s_setreg_b32 | Op::s_setreg_imm32_b32 => {}
            Op::s_getreg_b32 => self.hardware_register(),
            Op::s_call_b64 => write!(self.next_operand(), "{}", immediate as i16),
            Op::s_sendmsg_rtn_b32 | Op::s_sendmsg_rtn_b64 | Op::s_set_gpr_idx_on => {
                write!(self.next_operand(), "{immediate}")
            }
            _ if format == Format::Sopk => write!(self.next_operand(), "{immediate:#x}"),
            _ => {}
        }
    }

    fn hardware_register(&mut self) {
        let HardwareRegister { id, offset, size_minus_one } = HardwareRegister::unpack(self.instruction.control);
        match id {
            HardwareRegister::MODE => write!(self.next_operand(), "hwreg(HW_REG_MODE"),
            _ => write!(self.next_operand(), "hwreg({id}"),
        }
        write!(self, ", {offset}, {})", size_minus_one + 1);
    }

    pub(super) fn sopp(&mut self) {
        let (op, immediate) = (self.instruction.op, self.instruction.immediate());
        let generation = self.device.generation;
        let counts = WaitCounts::unpack(immediate, generation);
        let delay = [(&DELAYS[..], immediate & 15), (&SKIPS, immediate >> 4 & 7), (&DELAYS, immediate >> 7)];
        match (op, delay.map(|(names, field)| names.get(usize::from(field)))) {
            _ if op.info().bare => {}
            (Op::s_waitcnt, _) if !counts.is_none() && counts.pack(generation) == immediate => {
                for (counter, name) in [(Counter::Vm, "vmcnt"), (Counter::Exp, "expcnt"), (Counter::Lgkm, "lgkmcnt")] {
                    if counts[counter] != WaitCounts::ANY {
                        write!(self, " {name}({})", counts[counter]);
                    }
                }
            }
            (Op::s_delay_alu, [Some(first), ..]) if immediate < 16 => write!(self, " instid0({first})"),
            (Op::s_delay_alu, [Some(first), Some(skip), Some(second)]) => {
                write!(self, " instid0({first}) | instskip({skip}) | instid1({second})")
            }
            (Op::s_sendmsg, _) if immediate == 9 && generation >= Generation::Gfx9 => {
                write!(self, " sendmsg(MSG_GS_ALLOC_REQ)")
            }
            (Op::s_sendmsg, _) if immediate == 3 && generation >= Generation::Gfx11 => {
                write!(self, " sendmsg(MSG_DEALLOC_VGPRS)")
            }
            _ if matches!(op.info().class, Class::Branch | Class::Barrier) => write!(self, " {}", immediate as i16),
            _ if immediate < 10 => write!(self, " {immediate}"),
            _ => write!(self, " {immediate:#x}"),
        }
    }
}
