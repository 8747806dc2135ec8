//! The hazards of GFX11 and GFX12, most of which `s_waitcnt_depctr` cures.

use super::dependency::{self, MEMORY_READS, SALU_WRITES, VALU_SGPR_WRITES, VALU_VCC_WRITES, VALU_VGPR_WRITES};
use super::sets::{EXEC, History, ORDINARY, Operands, Scalars, VCC, Vectors, grow, scalars, vector, vectors};
use super::{Cures, Rules};
use crate::flow::{Simple, Site, State};
use crate::isa::Hazard::*;
use crate::isa::control::Interp;
use crate::isa::{Class, Format, Generation, Instruction, Location, Op, Type};
use crate::waits::DEALLOCATE_VGPRS;

const LOW_OF_PAIRS: Scalars = Scalars::MAX / 3;
/// The priority of a GFX11.5 graphics shader outside its exports.
const RAISED_PRIORITY: u16 = 2;

#[derive(Clone, Default)]
pub(super) struct Rdna3 {
    /// These have a step per VALU instruction, since the last wait for all of them.
    written: History<Vectors, 8>,
    used: History<Vectors, 16>,
    /// The VGPRs that they have used, and those of them whose last use was not after the last transcendental.
    all_used: Vectors,
    overtaken: Vectors,
    /// A bit per step: it was a transcendental; a SALU wrote EXEC after it.
    transcendentals: u8,
    exec_writes: u8,
    /// The results of the last two transcendentals.
    last_transcendentals: [Vectors; 2],

    /// Scalar registers that a VALU has read in the way that makes a later write dangerous.
    watched: Scalars,
    /// Those of them that were then written.
    salu_written: Scalars,
    valu_written: Scalars,
    /// On GFX12 a SALU's write expires. This has a step per SALU instruction.
    salu_writes: History<Scalars, 16>,

    /// VGPRs that memory instructions may still read.
    memory_operands: Vectors,
    wmma_result: Vectors,
    after_cmpx: bool,
    after_export: bool,
}

impl Rdna3 {
    #[inline(always)]
    fn valu_trans_use(&self, reads: Vectors) -> bool {
        let (recent, results) = (self.transcendentals & 0b11_1111, self.last_transcendentals);
        recent != 0
            && (results[0] | results[1]) & reads != 0
            && (0..6).any(|age| recent >> age & 1 != 0 && self.written.at(age) & reads != 0)
    }

    #[inline(always)]
    fn valu_partial_forwarding(&self, reads: Vectors) -> bool {
        self.exec_writes != 0 && self.written_around_exec(reads)
    }

    fn written_around_exec(&self, reads: Vectors) -> bool {
        let across_exec_write =
            |second: usize, first: usize| self.exec_writes >> (second + 1) & ((1 << (first - second)) - 1) != 0;
        (0..5).filter(|&second| self.written.at(second) & reads != 0).any(|second| {
            (second + 1..=second + 3)
                .any(|first| self.written.at(first) & reads != 0 && across_exec_write(second, first))
        })
    }

    /// ValuMaskWrite and ValuReadSgpr: what reading these scalar registers must wait for.
    #[inline]
    fn watched_read(&self, reads: Scalars, valu: bool, cures: &Cures) -> u16 {
        let expires = cures.has(ValuReadSgpr);
        let is_recent = || self.salu_writes.age_of(reads).is_some_and(|age| age < 10 + usize::from(valu));
        let from_salu = self.salu_written & reads != 0 && (!expires || is_recent());
        let from_valu = if valu { self.valu_written & reads } else { 0 };
        let field = |field: u16, needed: bool| if needed { field } else { 0 };
        field(SALU_WRITES, from_salu)
            | field(VALU_VCC_WRITES, from_valu & VCC != 0)
            | field(VALU_SGPR_WRITES, from_valu & !VCC != 0)
    }

    #[inline]
    fn watch_valu(&mut self, site: &Site, operands: &Operands, cures: &Cures) {
        let reads = operands.scalar_reads & ORDINARY;
        if cures.has(ValuReadSgpr) {
            let pairs = (reads | reads >> 1) & LOW_OF_PAIRS;
            self.watched |= pairs | pairs << 1;
            self.valu_written |= operands.scalar_writes & self.watched;
        } else if reads == 0 {
            self.valu_written |= operands.scalar_writes & self.watched;
        } else {
            // Any other scalar takes the mask's place.
            let mask = (2..4).find(|&slot| site.info.src[slot].ty == Type::Mask);
            self.watched = mask.map_or(0, |slot| scalars(site.source(slot)) & ORDINARY);
        }
    }

    #[inline]
    fn watch_salu(&mut self, site: &Site, operands: &Operands, cures: &Cures) {
        let written = operands.scalar_writes & self.watched;
        self.salu_written |= written;
        if cures.has(ValuReadSgpr) && site.info.format != Format::Sopp {
            self.salu_writes.push(written);
        }
        // A SALU that reads a register of either kind waits for all VALU writes of that kind.
        let kinds = [VCC, ORDINARY & !VCC].into_iter().filter(|kind| operands.scalar_reads & kind != 0);
        self.valu_written &= !kinds.sum::<Scalars>();
    }

    /// LdsDirectValu and LdsDirectVmem. Returns what an instruction before it must wait for.
    fn lds_direct(&mut self, site: &Site, result: Vectors, cures: &mut Cures) -> u16 {
        // Transcendentals finish out of order, which makes the count useless.
        let count = |age: usize| if self.overtaken & result != 0 { 0 } else { age as u8 };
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
            (self.all_used, self.overtaken, self.transcendentals, self.exec_writes) = (0, 0, 0, 0);
        }
        if fields & SALU_WRITES != 0 {
            self.salu_written = 0;
            self.salu_writes.clear();
        }
        self.valu_written &= !(if fields & VALU_VCC_WRITES != 0 { VCC } else { 0 });
        self.valu_written &= if fields & VALU_SGPR_WRITES != 0 { VCC } else { !0 };
        self.memory_operands &= if fields & MEMORY_READS != 0 { 0 } else { !0 };
    }

    /// The rules about two VALU instructions in a row.
    #[inline]
    fn valu_neighbours(&mut self, site: &Site, operands: &Operands, cures: &mut Cures) {
        let wmma = site.info.class == Class::Wmma;
        let factors = || vectors(site.source(0)) | vectors(site.source(1));
        if (cures.has(VcmpxPermlane) && self.after_cmpx && site.is_permlane())
            || (cures.has(WmmaThenWmma) && wmma && self.wmma_result & factors() != 0)
        {
            cures.insert(Instruction::new(Op::v_nop));
        }
        self.after_cmpx = site.info.writes_exec;
        self.wmma_result = if wmma { operands.vector_writes } else { 0 };
    }

    #[inline(always)]
    fn record_valu(&mut self, site: &Site, reads: Vectors, writes: Vectors, cures: &Cures) {
        self.memory_operands = 0;
        let transcendental = site.is_transcendental();
        self.written.push(writes);
        if cures.target.interpolates {
            let used = reads | writes;
            self.used.push(used);
            self.all_used |= used;
            self.overtaken = if transcendental { self.all_used } else { self.overtaken & !used };
        }
        self.transcendentals = self.transcendentals << 1 | u8::from(transcendental);
        self.exec_writes <<= 1;
        if transcendental {
            self.last_transcendentals = [writes, self.last_transcendentals[0]];
        }
    }
}

impl Rules for Rdna3 {
    #[inline]
    fn step_ordinary(&mut self, site: &Site, Simple { sources: [a, b, c], result }: Simple, cures: &mut Cures) {
        let reads = vector(a) | vector(b) | vector(c);
        if self.valu_trans_use(reads) || self.valu_partial_forwarding(reads) || self.after_export || site.position == 0
        {
            return self.step(site, cures);
        }
        if a.min(b).min(c) <= Location::VCC_HI {
            let is_quiet = self.salu_written | self.valu_written == 0;
            if is_quiet && !cures.has(ValuReadSgpr) {
                self.watched = 0;
            } else {
                let scalars = [a, b, c].into_iter().filter(|&source| source <= Location::VCC_HI);
                let pairs = scalars.fold(0, |pairs: Scalars, source| pairs | 3 << (source.0 & !1));
                if pairs & (self.salu_written | self.valu_written) != 0 {
                    return self.step(site, cures);
                }
                self.watched = if cures.has(ValuReadSgpr) { self.watched | pairs } else { 0 };
            }
        }
        (self.after_cmpx, self.wmma_result) = (false, 0);
        self.record_valu(site, reads, 1 << (result.0 % 64), cures);
    }

    #[inline(never)]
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

        if watches && !valu {
            self.watch_salu(site, &operands, cures);
        } else if watches && operands.scalar_reads | operands.scalar_writes != 0 {
            self.watch_valu(site, &operands, cures);
        }
        if valu {
            self.valu_neighbours(site, &operands, cures);
            return self.record_valu(site, operands.vector_reads, operands.vector_writes, cures);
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
            | grow(&mut self.all_used, other.all_used)
            | grow(&mut self.overtaken, other.overtaken)
            | grow(&mut self.transcendentals, other.transcendentals)
            | grow(&mut self.exec_writes, other.exec_writes)
            | grow(&mut self.last_transcendentals[0], other.last_transcendentals[0])
            | grow(&mut self.last_transcendentals[1], other.last_transcendentals[1])
            | grow(&mut self.watched, other.watched)
            | grow(&mut self.salu_written, other.salu_written)
            | self.salu_writes.join(&other.salu_writes)
            | grow(&mut self.valu_written, other.valu_written)
            | grow(&mut self.memory_operands, other.memory_operands)
            | grow(&mut self.wmma_result, other.wmma_result)
            | grow(&mut self.after_cmpx, other.after_cmpx)
            | grow(&mut self.after_export, other.after_export)
    }
}
