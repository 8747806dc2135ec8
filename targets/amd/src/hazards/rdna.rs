//! The hazards of GFX10.1 and GFX10.3.

use super::dependency::{self, MEMORY_READS, SALU_WRITES};
use super::replay::Replay;
use super::sets::{EXEC, Scalars, grow};
use super::{Cures, Rules, Target};

use crate::flow::{Linear, Site, State};
use crate::isa::Hazard::*;
use crate::isa::control::Buffer;
use crate::isa::{Class, Counter, Format, Instruction, Location, Op};
use crate::summary::{Range, Summary, Traits};

impl Site<'_> {
    /// The dwords that an image instruction's separate addresses add to its encoding.
    pub(crate) fn nsa_dwords(&self) -> u16 {
        if self.format() != Format::Mimg || !self.is(Traits::LONG) {
            return 0;
        }
        let (first, mut count, mut scattered) = (self.slots.source(3).first, 0, false);
        for range in self.shader.operands(self.inst)[3..].iter().map(|&value| Range::of(self.shader, value)) {
            scattered |= range.first != first + count;
            count += range.count;
        }
        if scattered { (count + 2) / 4 } else { 0 }
    }

    pub(super) fn is_permlane(&self) -> bool {
        self.op.is_permlane16() || self.op == Op::v_permlane64_b32
    }
}

/// The rules that both generations have.
#[derive(Clone, Default)]
pub(super) struct Rdna2 {
    /// Wait states that `s_denorm_mode` still needs after a float atomic.
    after_float_atomic: usize,
    after_exec_write: bool,
}

impl Rdna2 {
    /// Nearly all shaders lack the instructions that can suffer.
    pub fn may_apply(code: Linear) -> bool {
        let mut span = 0..code.shader.order.len();
        let mut long = std::iter::from_fn(|| code.find(&mut span, |summary| summary.is(Traits::LONG)));
        code.may_have(Traits::SETS_DENORMALS) || code.may_have(Traits::LONG) && long.any(|site| site.nsa_dwords() > 1)
    }
}

impl Rules for Rdna2 {
    #[inline]
    fn pass_ordinary(&mut self, _: &Summary, _: &Target) -> bool {
        *self = Rdna2::default();
        true
    }

    #[inline]
    fn step(&mut self, site: &Site, cures: &mut Cures) {
        let info = site.info();
        if cures.has(FloatAtomicThenDenormMode) && site.op == Op::s_denorm_mode {
            cures.wait_states(std::mem::take(&mut self.after_float_atomic));
        }
        if cures.has(ExecWriteThenNsa) && self.after_exec_write && site.nsa_dwords() > 1 {
            cures.wait_states(1);
        }
        self.after_exec_write = info.format.is_salu() && site.scalar_writes() & EXEC != 0;
        self.after_float_atomic = match () {
            _ if info.atomic && info.format.is_vmem() && info.name.contains("atomic_f") => 3,
            _ if info.format.is_valu() || (info.class == Class::Wait && site.op != Op::s_waitcnt_depctr) => 0,
            _ => self.after_float_atomic.saturating_sub(site.wait_states()),
        };
    }
}

impl State for Rdna2 {
    fn join(&mut self, other: &Rdna2) -> bool {
        let longer = other.after_float_atomic > self.after_float_atomic;
        self.after_float_atomic = self.after_float_atomic.max(other.after_float_atomic);
        grow(&mut self.after_exec_write, other.after_exec_write) | longer
    }
}

/// Bits of [`Rdna::events`].
const CMPX: u8 = 1;
const EXEC_READ: u8 = 2;
const LONG_NSA: u8 = 4;
const WRITE_LANE: u8 = 8;
/// Bits of [`Rdna::accesses`]. Shifted left by two, they mean that a branch came after the access.
const LDS: u8 = 1;
const VMEM: u8 = 2;

#[derive(Clone, Default)]
pub(super) struct Rdna {
    shared: Rdna2,
    /// Scalar registers that loads, stores and LDS accesses may still read.
    memory_reads: [Scalars; 3],
    smem_reads: Scalars,
    events: u8,
    accesses: u8,
    replay: Replay,
}

impl Rdna {
    fn vmem_to_scalar_write(&mut self, site: &Site, drained: u16, cures: &mut Cures) {
        let format = site.format();
        if format.is_vmem() || format == Format::Ds {
            let reads = site.scalar_reads() | EXEC;
            self.memory_reads[usize::from(!site.returns())] |= if format.is_vmem() { reads } else { 0 };
            self.memory_reads[2] |= if matches!(format, Format::Ds | Format::Flat) { reads } else { 0 };
        } else if format.is_valu() || drained & MEMORY_READS != 0 {
            self.memory_reads = [0; 3];
        } else if let Some(counts) = site.wait(cures.target.device) {
            for (reads, counter) in self.memory_reads.iter_mut().zip([Counter::Vm, Counter::Vs, Counter::Lgkm]) {
                *reads = if counts[counter] == 0 { 0 } else { *reads };
            }
        } else if self.memory_reads.iter().any(|&reads| reads != 0 && reads & site.scalar_writes() != 0) {
            cures.immediate(Op::s_waitcnt_depctr, !MEMORY_READS);
            self.memory_reads = [0; 3];
        }
    }

    fn smem_to_vector_write(&mut self, site: &Site, cures: &mut Cures) {
        let format = site.format();
        if format == Format::Smem {
            self.smem_reads |= site.scalar_reads();
        } else if self.smem_reads == 0 {
        } else if format.is_valu() && site.scalar_writes() & self.smem_reads != 0 {
            cures.insert(Instruction::with_operands(Op::s_mov_b32, &[Location::NULL], &[Location::ZERO]));
            self.smem_reads = 0;
        } else if (format.is_salu() && site.returns())
            || site.wait(cures.target.device).is_some_and(|counts| counts[Counter::Lgkm] == 0)
        {
            self.smem_reads = 0;
        }
    }

    fn vcmpx_exec_war(&mut self, site: &Site, drained: u16, cures: &mut Cures) {
        if !site.format().is_valu() {
            self.events &= if drained & SALU_WRITES != 0 { !EXEC_READ } else { !0 };
            let implicit = site.format() >= Format::Ds || matches!(site.op, Op::s_cbranch_execz | Op::s_cbranch_execnz);
            self.events |= if implicit || site.scalar_reads() & EXEC != 0 { EXEC_READ } else { 0 };
        } else if self.events & EXEC_READ != 0 && site.scalar_writes() != 0 {
            if site.scalar_writes() & EXEC != 0 {
                cures.immediate(Op::s_waitcnt_depctr, !SALU_WRITES);
            }
            self.events &= !EXEC_READ;
        }
    }

    fn vcmpx_permlane(&mut self, site: &Site, cures: &mut Cures) {
        if self.events & CMPX != 0 && site.is_permlane() {
            // The hardware would drop a `v_nop`.
            let register = Location(site.slots.source(0).first);
            cures.insert(Instruction::with_operands(Op::v_mov_b32, &[register], &[register]));
        }
        if site.format().is_valu() && site.op != Op::v_nop {
            self.events = self.events & !CMPX | if site.info().writes_exec { CMPX } else { 0 };
        }
    }

    fn lds_branch_vmem_war(&mut self, site: &Site, cures: &mut Cures) {
        let own = match site.format() {
            Format::Ds => LDS,
            format if format.is_vmem() && format != Format::Flat => VMEM,
            _ if site.class() == Class::Branch => {
                return self.accesses = (self.accesses | self.accesses << 2) & 0b1100;
            }
            _ if site.op == Op::s_waitcnt_vscnt && site.control() == 0 => return self.accesses = 0,
            _ => return,
        };
        if self.accesses >> 2 & !own != 0 {
            cures.insert(Instruction::with_operands(Op::s_waitcnt_vscnt, &[], &[Location::NULL]));
        }
        self.accesses = own;
    }

    /// The rules about two instructions in a row.
    fn neighbours(&mut self, site: &Site, cures: &mut Cures) {
        let (nsa, format) = (site.nsa_dwords(), site.format());
        let odd_offset = || format.is_buffer() && Buffer::unpack(site.control()).offset & 6 != 0;
        let clash = (cures.has(NsaToVmem) && self.events & LONG_NSA != 0 && odd_offset())
            | (cures.has(WriteLaneThenNsa) && self.events & WRITE_LANE != 0 && nsa != 0)
            | (cures.has(ClauseOverwritesSource) && self.replay.breaks_before(site));
        cures.wait_states(clash.into());
        self.events &= !(LONG_NSA | WRITE_LANE);
        self.events |= if nsa > 1 { LONG_NSA } else { 0 } | if site.op == Op::v_writelane_b32 { WRITE_LANE } else { 0 };
    }
}

impl Rules for Rdna {
    #[inline]
    fn pass_ordinary(&mut self, _: &Summary, target: &Target) -> bool {
        (self.shared, self.memory_reads) = Default::default();
        self.events &= EXEC_READ;
        if target.device.has_hazard(ClauseOverwritesSource) {
            self.replay = Replay::default();
        }
        true
    }

    fn step(&mut self, site: &Site, cures: &mut Cures) {
        let drained = if site.op == Op::s_waitcnt_depctr { dependency::drained_by(site.control() as u16) } else { 0 };
        if cures.has(VmemToScalarWrite) {
            self.vmem_to_scalar_write(site, drained, cures);
        }
        if cures.has(SmemToVectorWrite) {
            self.smem_to_vector_write(site, cures);
        }
        if cures.has(VcmpxExecWar) {
            self.vcmpx_exec_war(site, drained, cures);
        }
        if cures.has(VcmpxPermlane) {
            self.vcmpx_permlane(site, cures);
        }
        if cures.has(LdsBranchVmemWar) {
            self.lds_branch_vmem_war(site, cures);
        }
        self.neighbours(site, cures);
        self.shared.step(site, cures);
    }
}

impl State for Rdna {
    fn join(&mut self, other: &Rdna) -> bool {
        let reads = self.memory_reads.iter_mut().zip(other.memory_reads);
        reads.fold(false, |changed, (own, other)| grow(own, other) | changed)
            | self.shared.join(&other.shared)
            | grow(&mut self.smem_reads, other.smem_reads)
            | grow(&mut self.events, other.events)
            | grow(&mut self.accesses, other.accesses)
            | self.replay.join(&other.replay)
    }
}
