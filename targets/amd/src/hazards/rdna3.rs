//! The hazards of GFX11 and GFX12, most of which `s_waitcnt_depctr` cures.

use super::dependency::{self, MEMORY_READS, SALU_WRITES, VALU_SGPR_WRITES, VALU_VCC_WRITES, VALU_VGPR_WRITES};
use super::sets::{EXEC, History, ORDINARY, Operands, Registers, VCC, grow, scalars, vectors};
use super::{Cures, Rules};
use crate::flow::{Site, State};
use crate::isa::Hazard::*;
use crate::isa::control::Interp;
use crate::isa::{Class, Format, Generation, Instruction, Location, Op, Type};
use crate::waits::DEALLOCATE_VGPRS;

const LOW_OF_PAIRS: Registers = Registers::MAX / 3;
/// The priority of a GFX11.5 graphics shader outside its exports.
const RAISED_PRIORITY: u16 = 2;

#[derive(Clone, Default)]
pub(super) struct Rdna3 {
    /// These have a step per VALU instruction, since the last wait for all of them.
    written: History<8>,
    used: History<16>,
    transcendental_results: History<8>,
    /// A bit per step: it was a transcendental; a SALU wrote EXEC after it.
    transcendentals: u16,
    exec_writes: u8,
    /// The results of the last two transcendentals.
    last_transcendentals: History<2>,

    /// Scalar registers that a VALU has read in the way that makes a later write dangerous.
    watched: Registers,
    /// Those of them that were then written. On GFX12 a SALU's write expires, so it has a step per SALU instruction.
    salu_written: History<16>,
    valu_written: Registers,

    /// VGPRs that memory instructions may still read.
    memory_operands: Registers,
    wmma_result: Registers,
    after_cmpx: bool,
    after_export: bool,
}

impl Rdna3 {
    fn valu_trans_use(&self, reads: Registers) -> bool {
        let close = self.transcendental_results.age_of(reads).is_some_and(|age| age <= 5);
        close && self.last_transcendentals.age_of(reads).is_some()
    }

    fn valu_partial_forwarding(&self, reads: Registers) -> bool {
        let across_exec_write =
            |second: usize, first: usize| self.exec_writes >> (second + 1) & ((1 << (first - second)) - 1) != 0;
        self.exec_writes != 0
            && (0..5).filter(|&second| self.written.at(second) & reads != 0).any(|second| {
                (second + 1..=second + 3)
                    .any(|first| self.written.at(first) & reads != 0 && across_exec_write(second, first))
            })
    }

    /// ValuMaskWrite and ValuReadSgpr: what reading these scalar registers must wait for.
    fn watched_read(&self, reads: Registers, valu: bool, cures: &Cures) -> u16 {
        let expires = cures.has(ValuReadSgpr);
        let from_salu = self.salu_written.age_of(reads).is_some_and(|age| !expires || age < 10 + usize::from(valu));
        let from_valu = if valu || !expires { self.valu_written & reads } else { 0 };
        let field = |field: u16, needed: bool| if needed { field } else { 0 };
        field(SALU_WRITES, from_salu)
            | field(VALU_VCC_WRITES, from_valu & VCC != 0)
            | field(VALU_SGPR_WRITES, from_valu & !VCC != 0)
    }

    fn watch(&mut self, site: &Site, operands: &Operands, cures: &Cures) {
        let valu = site.info.format.is_valu();
        if cures.has(ValuReadSgpr) {
            let reads = operands.scalar_reads & ORDINARY;
            let pairs = (reads | reads >> 1) & LOW_OF_PAIRS;
            self.watched |= if valu { pairs | pairs << 1 } else { 0 };
            if valu {
                self.valu_written |= operands.scalar_writes & self.watched;
            } else if site.info.format != Format::Sopp {
                self.salu_written.push(operands.scalar_writes & self.watched);
            }
        } else if valu {
            let mask = site.info.src.iter().position(|operand| operand.ty == Type::Mask);
            self.watched |= mask.map_or(0, |slot| scalars(site.source(slot)) & ORDINARY);
            self.valu_written |= operands.scalar_writes & self.watched;
            self.watched &= !operands.scalar_writes;
        } else if operands.scalar_writes & self.watched != 0 {
            self.salu_written.push(self.salu_written.at(0) | operands.scalar_writes & self.watched);
            self.watched &= !operands.scalar_writes;
        }
    }

    /// LdsDirectValu and LdsDirectVmem. Returns what an instruction before it must wait for.
    fn lds_direct(&mut self, site: &Site, result: Registers, cures: &mut Cures) -> u16 {
        // Transcendentals finish out of order, which makes the count useless.
        let count = |age: usize| if self.transcendentals & (u16::MAX >> (15 - age)) != 0 { 0 } else { age as u8 };
        let wait_vdst = self.used.age_of(result).filter(|_| cures.has(LdsDirectValu)).map_or(15, count);
        let busy = cures.has(LdsDirectVmem) && self.memory_operands & result != 0;
        let has_field = cures.target.device.generation >= Generation::Gfx12;
        let interp = Interp { wait_vdst, wait_vsrc: busy && has_field, ..Interp::unpack(site.control()) };
        cures.edits.set_control(site.position, interp.pack());
        self.drain(if wait_vdst == 0 { VALU_VGPR_WRITES } else { 0 } | if busy { MEMORY_READS } else { 0 });
        if busy && !has_field { MEMORY_READS } else { 0 }
    }

    fn export_priority(&mut self, site: &Site, cures: &mut Cures) {
        if site.position == 0 {
            cures.immediate(Op::s_setprio, RAISED_PRIORITY);
        }
        if std::mem::replace(&mut self.after_export, site.op == Op::exp) && site.op != Op::exp {
            let goes_on = site.op != Op::s_endpgm;
            cures.immediate(Op::s_setprio, 0);
            if goes_on {
                cures.insert(Instruction::with_operands(Op::s_waitcnt_expcnt, &[], &[Location::NULL]));
            }
            cures.wait_states(1);
            cures.wait_states(1);
            if goes_on {
                cures.immediate(Op::s_setprio, RAISED_PRIORITY);
            }
        }
    }

    #[inline]
    fn drain(&mut self, fields: u16) {
        if fields & VALU_VGPR_WRITES != 0 {
            self.written.clear();
            self.used.clear();
            self.transcendental_results.clear();
            (self.transcendentals, self.exec_writes) = (0, 0);
        }
        if fields & SALU_WRITES != 0 {
            self.salu_written.clear();
        }
        self.valu_written &= !(if fields & VALU_VCC_WRITES != 0 { VCC } else { 0 });
        self.valu_written &= if fields & VALU_SGPR_WRITES != 0 { VCC } else { !0 };
        self.memory_operands &= if fields & MEMORY_READS != 0 { 0 } else { !0 };
    }

    fn record_valu(&mut self, site: &Site, operands: &Operands, cures: &mut Cures) {
        let wmma = site.info.class == Class::Wmma;
        let factors = || vectors(site.source(0)) | vectors(site.source(1));
        if (cures.has(VcmpxPermlane) && self.after_cmpx && site.is_permlane())
            || (cures.has(WmmaThenWmma) && wmma && self.wmma_result & factors() != 0)
        {
            cures.insert(Instruction::new(Op::v_nop));
        }
        self.after_cmpx = site.info.writes_exec;
        self.wmma_result = if wmma { operands.vector_writes } else { 0 };
        self.memory_operands = 0;

        let transcendental = site.is_transcendental();
        self.written.push(operands.vector_writes);
        self.used.push(if cures.target.interpolates { operands.vector_reads | operands.vector_writes } else { 0 });
        self.transcendental_results.push(if transcendental { operands.vector_writes } else { 0 });
        self.transcendentals = self.transcendentals << 1 | u16::from(transcendental);
        self.exec_writes <<= 1;
        if transcendental {
            self.last_transcendentals.push(operands.vector_writes);
        }
    }
}

impl Rules for Rdna3 {
    #[inline]
    fn step(&mut self, site: &Site, cures: &mut Cures) {
        let (format, operands) = (site.info.format, Operands::of(site));
        let (valu, wave64) = (format.is_valu(), cures.target.wave_size == 64);
        let watches = (valu || format.is_salu()) && (cures.has(ValuReadSgpr) || (cures.has(ValuMaskWrite) && wave64));
        if cures.has(ExportPriority) && cures.target.exports {
            self.export_priority(site, cures);
        }
        if cures.has(DeallocMessage) && site.op == Op::s_sendmsg && site.control() == DEALLOCATE_VGPRS.into() {
            cures.wait_states(1);
        }

        let mut waits = if watches && operands.scalar_reads != 0 {
            self.watched_read(operands.scalar_reads, valu, cures)
        } else {
            0
        };
        if valu
            && ((cures.has(ValuTransUse) && self.valu_trans_use(operands.vector_reads))
                || (cures.has(ValuPartialForwarding) && wave64 && self.valu_partial_forwarding(operands.vector_reads)))
        {
            waits |= VALU_VGPR_WRITES;
        }
        if format == Format::Ldsdir {
            waits |= self.lds_direct(site, operands.vector_writes, cures);
        }
        if waits != 0 {
            cures.immediate(Op::s_waitcnt_depctr, !waits);
            self.drain(waits);
        }

        if watches {
            self.watch(site, &operands, cures);
        }
        if valu {
            return self.record_valu(site, &operands, cures);
        }
        // Instructions for other units wait by themselves for what they could read.
        let scalar_writes = if cures.has(ValuReadSgpr) { SALU_WRITES | VALU_SGPR_WRITES | VALU_VCC_WRITES } else { 0 };
        match format {
            Format::Exp => self.drain(VALU_VGPR_WRITES | MEMORY_READS),
            Format::Smem => self.drain(scalar_writes),
            _ if format == Format::Ds || format.is_vmem() => {
                self.drain(VALU_VGPR_WRITES | if format == Format::Ds || format.is_flat() { 0 } else { scalar_writes });
                self.memory_operands |= operands.vector_reads | operands.vector_writes;
            }
            _ if site.op == Op::s_waitcnt_depctr => self.drain(dependency::drained_by(site.control() as u16)),
            _ => self.exec_writes |= u8::from(operands.scalar_writes & EXEC != 0),
        }
    }
}

impl State for Rdna3 {
    fn join(&mut self, other: &Rdna3) -> bool {
        self.written.join(&other.written)
            | self.used.join(&other.used)
            | self.transcendental_results.join(&other.transcendental_results)
            | grow(&mut self.transcendentals, other.transcendentals)
            | grow(&mut self.exec_writes, other.exec_writes)
            | self.last_transcendentals.join(&other.last_transcendentals)
            | grow(&mut self.watched, other.watched)
            | self.salu_written.join(&other.salu_written)
            | grow(&mut self.valu_written, other.valu_written)
            | grow(&mut self.memory_operands, other.memory_operands)
            | grow(&mut self.wmma_result, other.wmma_result)
            | grow(&mut self.after_cmpx, other.after_cmpx)
            | grow(&mut self.after_export, other.after_export)
    }
}
