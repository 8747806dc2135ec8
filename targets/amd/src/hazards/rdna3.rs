//! The hazards of GFX11 and GFX12, most of which `s_waitcnt_depctr` cures.

use super::dependency::{self, MEMORY_READS, SALU_WRITES, VALU_SGPR_WRITES, VALU_VCC_WRITES, VALU_VGPR_WRITES};
use super::sets::{EXEC, History, ORDINARY, Pairs, Scalars, VCC, Vectors};
use super::sets::{both_of, grow, pair, pairs_of, scalars, vector, vectors};
use super::{Cures, Rules, Target};
use crate::flow::{Site, State};
use crate::isa::Hazard::*;
use crate::isa::control::Interp;
use crate::isa::{Class, Format, Generation, Instruction, Location, Op, Type};
use crate::summary::{Summary, Traits};
use crate::waits::DEALLOCATE_VGPRS;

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
    /// ValuTransUse and ValuPartialForwarding: whether reading these VGPRs must wait for the VALU.
    #[inline(always)]
    fn reads_too_soon(&self, reads: Vectors) -> bool {
        let (recent, [last, other]) = (self.transcendentals & 0b11_1111, self.last_transcendentals);
        if ((recent == 0) | ((last | other) & reads == 0)) & (self.exec_writes == 0) {
            return false;
        }
        // Two of them were written at most three steps apart, the later in the last five, with EXEC written between.
        let (ages, exec) = (self.written.ages_of(reads), u32::from(self.exec_writes));
        let earlier =
            (ages & exec) >> 1 | (ages & (exec | exec << 1)) >> 2 | (ages & (exec | exec << 1 | exec << 2)) >> 3;
        (ages & earlier & 0b1_1111 != 0) | (((last | other) & reads != 0) & (ages & u32::from(recent) != 0))
    }

    /// Whether one of the pairs has a register that was written under watch.
    #[inline(always)]
    fn may_be_unsafe(&self, pairs: Pairs) -> bool {
        pairs_of(self.salu_written | self.valu_written) & pairs != 0
    }

    /// ValuMaskWrite and ValuReadSgpr: what reading these scalar registers must wait for.
    #[inline]
    fn watched_read(&self, site: &Site, pairs: Pairs, cures: &Cures) -> u16 {
        if !self.may_be_unsafe(pairs) {
            return 0;
        }
        let (reads, valu, expires) = (site.scalar_reads(), site.format().is_valu(), cures.target.watches_all_reads);
        let is_recent = || self.salu_writes.age_of(reads).is_some_and(|age| age < 10 + usize::from(valu));
        let from_salu = self.salu_written & reads != 0 && (!expires || is_recent());
        let from_valu = if valu { self.valu_written & reads } else { 0 };
        let field = |field: u16, needed: bool| if needed { field } else { 0 };
        field(SALU_WRITES, from_salu)
            | field(VALU_VCC_WRITES, from_valu & VCC != 0)
            | field(VALU_SGPR_WRITES, from_valu & !VCC != 0)
    }

    #[inline]
    fn watch_valu(&mut self, site: &Site, pairs: Pairs, target: &Target) {
        if target.watches_all_reads || pairs == 0 {
            self.watched |= both_of(pairs);
            self.valu_written |= site.scalar_writes() & self.watched;
        } else {
            // Any other scalar takes the mask's place.
            let mask = (2..4).find(|&slot| site.info().src[slot].ty == Type::Mask);
            self.watched = mask.map_or(0, |slot| scalars(site.slots.source(slot)) & ORDINARY);
        }
    }

    #[inline]
    fn watch_salu(&mut self, site: &Site, pairs: Pairs, writes: Scalars, target: &Target) {
        let written = writes & self.watched;
        self.salu_written |= written;
        if target.watches_all_reads && site.format() != Format::Sopp {
            self.salu_writes.push(written);
        }
        // A SALU that reads a register of either kind waits for all VALU writes of that kind.
        let kind = |kind: Scalars| if pairs & pairs_of(kind) != 0 { kind } else { 0 };
        self.valu_written &= !(kind(VCC) | kind(ORDINARY & !VCC));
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

    #[cold]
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

    #[inline(always)]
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

    #[inline]
    fn cure(&mut self, waits: u16, cures: &mut Cures) {
        if waits != 0 {
            cures.immediate(Op::s_waitcnt_depctr, !waits);
            self.drain(waits);
        }
    }

    /// The rules about two VALU instructions in a row.
    #[inline]
    fn valu_neighbours(&mut self, site: &Site, writes: Vectors, cures: &mut Cures) {
        let wmma = site.class() == Class::Wmma;
        let factors = || vectors(site.slots.source(0)) | vectors(site.slots.source(1));
        if (self.after_cmpx && site.is_permlane() && cures.has(VcmpxPermlane))
            || (wmma && self.wmma_result & factors() != 0 && cures.has(WmmaThenWmma))
        {
            cures.insert(Instruction::new(Op::v_nop));
        }
        self.after_cmpx = site.is(Traits::IMPLICIT) && site.info().writes_exec;
        self.wmma_result = if wmma { writes } else { 0 };
    }

    #[inline(always)]
    fn record_valu(&mut self, summary: &Summary, reads: Vectors, writes: Vectors, target: &Target) {
        let transcendental = summary.is(Traits::TRANSCENDENTAL);
        if target.loads_parameters {
            let used = reads | writes;
            self.memory_operands = 0;
            self.used.push(used);
            self.all_used |= used;
            self.overtaken = if transcendental { self.all_used } else { self.overtaken & !used };
        }
        if target.transcendental_use | target.partial_forwarding {
            self.written.push(writes);
            self.transcendentals <<= 1;
            self.exec_writes <<= 1;
            if transcendental & target.transcendental_use {
                self.transcendentals |= 1;
                self.last_transcendentals = [writes, self.last_transcendentals[0]];
            }
        }
    }

    fn step_valu(&mut self, site: &Site, cures: &mut Cures) {
        let (target, reads, writes) = (cures.target, site.vector_reads(), site.vector_writes());
        let pairs = if target.watches_scalars { site.pairs_read() } else { 0 };
        let vgprs = if self.reads_too_soon(reads) { VALU_VGPR_WRITES } else { 0 };
        self.cure(self.watched_read(site, pairs, cures) | vgprs, cures);
        if target.watches_scalars {
            self.watch_valu(site, pairs, target);
        }
        self.valu_neighbours(site, writes, cures);
        self.record_valu(site, reads, writes, target);
    }

    fn step_salu(&mut self, site: &Site, cures: &mut Cures) {
        let target = cures.target;
        match site.op {
            Op::s_waitcnt_depctr => return self.drain(dependency::drained_by(site.control() as u16)),
            Op::s_sendmsg if cures.has(DeallocMessage) && site.control() == DEALLOCATE_VGPRS.into() => {
                return cures.wait_states(1);
            }
            _ => {}
        }
        let writes = site.scalar_writes();
        if target.watches_scalars {
            let pairs = site.pairs_read();
            self.cure(self.watched_read(site, pairs, cures), cures);
            self.watch_salu(site, pairs, writes, target);
        }
        self.exec_writes |= u8::from(target.partial_forwarding & (writes & EXEC != 0));
    }

    /// Instructions for other units wait by themselves for what they could read.
    fn step_access(&mut self, site: &Site, cures: &mut Cures) {
        let (target, format) = (cures.target, site.format());
        if target.watches_all_reads && matches!(format, Format::Smem | Format::Mubuf | Format::Mtbuf | Format::Mimg) {
            self.drain(SALU_WRITES | VALU_SGPR_WRITES | VALU_VCC_WRITES);
        }
        match format {
            Format::Smem => {}
            Format::Exp => self.drain(VALU_VGPR_WRITES | MEMORY_READS),
            Format::Ldsdir => {
                let waits = self.lds_direct(site, vector(site.slots.results()[0]), cures);
                self.cure(waits, cures);
            }
            _ => {
                self.drain(VALU_VGPR_WRITES);
                if target.loads_parameters {
                    self.memory_operands |= site.vector_reads() | site.vector_writes();
                }
            }
        }
    }
}

impl Rules for Rdna3 {
    #[inline(always)]
    fn pass_ordinary(&mut self, summary: &Summary, target: &Target) -> bool {
        let [a, b, c, _] = summary.slots.sources();
        let (reads, pairs) = (vector(a) | vector(b) | vector(c), pair(a) | pair(b) | pair(c));
        if self.may_be_unsafe(pairs)
            || (target.transcendental_use | target.partial_forwarding) && self.reads_too_soon(reads)
            || target.raises_priority
        {
            return false;
        }
        if target.watches_all_reads {
            self.watched |= both_of(pairs);
        } else {
            self.watched &= both_of(if pairs == 0 { Pairs::MAX } else { 0 });
        }
        (self.after_cmpx, self.wmma_result) = (false, 0);
        self.record_valu(summary, reads, vector(summary.slots.results()[0]), target);
        true
    }

    #[inline(always)]
    fn ignores(summary: &Summary, target: &Target) -> bool {
        let matters = summary.is(Traits::IMPLICIT) | matches!(summary.op, Op::s_waitcnt_depctr | Op::s_sendmsg);
        (summary.format() == Format::Sopp) & !matters & !target.raises_priority
    }

    #[inline(never)]
    fn step(&mut self, site: &Site, cures: &mut Cures) {
        if cures.target.raises_priority {
            self.export_priority(site, cures);
        }
        match site.format() {
            format if format.is_salu() => self.step_salu(site, cures),
            format if format.is_valu() => self.step_valu(site, cures),
            _ => self.step_access(site, cures),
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
