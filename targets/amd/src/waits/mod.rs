//! Inserts the waits for memory results and exports, and expands barriers.
//!
//! Needs `Linear` code, and the program's stage and register counts. Afterwards no register is touched while an
//! operation in flight owns it, on any path, and every instruction is a machine instruction.
//!
//! A wait that is needed anyway also covers the arithmetic that follows it, as long as that makes it only a few cycles
//! longer. This saves the waits in between, and never delays a memory access.

mod barrier;
mod pending;

use std::cell::OnceCell;

use crate::Amd;
use crate::abi::Abi;
use crate::code::machine_op;
use crate::flow::{Edits, Flow, Range, Site};
use crate::isa::control::{Buffer, Export, Interp};
use crate::isa::program::Stage;
use crate::isa::{
    Class, Counter, Device, Format, Generation, Hazard, Instruction, Limiter, Location, Op, Usage, WaitCounts,
};
use kiln_engine::ir::{Barrier, Opcode, Register};
use kiln_engine::store::Code;
use kiln_engine::{Block, Result, Shader, System, Value};
use pending::{Access, Kind, Pending};

/// How many instructions after a wait share it.
const LOOKAHEAD: usize = 32;
/// The message that frees a wave's VGPRs.
pub(crate) const DEALLOCATE_VGPRS: u16 = 3;

pub struct InsertWaits(pub Amd);

impl System for InsertWaits {
    const NAME: &'static str = "waits";
    type Query<'a> = (&'a mut Code, &'a mut Register);
    type Scratch = Flow<Pending>;

    fn run(&self, shader: &mut Shader, flow: &mut Flow<Pending>, _: &mut Shader) -> Result<()> {
        let device = self.0.device;
        let (usage, frees_vgprs) = shader.with_resource(|_, abi: &mut Abi| (abi.program.usage(), frees_vgprs(abi)));
        let walk = Walk { shader, device, usage, frees_vgprs, writes_memory: OnceCell::new() };
        flow.run(shader, |pending, block, edits| walk.block(pending, block, edits));
        flow.edits.apply(shader, device, usage.wave_size);
        Ok(())
    }
}

/// Whether a wave should free its VGPRs while its last stores finish. That helps only where VGPRs limit occupancy. It
/// frees scratch memory too, and on GFX11.5 it would need a wait after the exports.
fn frees_vgprs(abi: &Abi) -> bool {
    let (program, device) = (&abi.program, abi.program.device);
    device.has_hazard(Hazard::DeallocMessage)
        && program.scratch_bytes_per_lane == 0
        && (matches!(program.stage, Stage::Compute(_)) || !device.has_hazard(Hazard::ExportPriority))
        && device.occupancy(&program.usage()).limiter == Limiter::Vgprs
}

struct Walk<'a> {
    shader: &'a Shader,
    device: &'static Device,
    usage: Usage,
    frees_vgprs: bool,
    writes_memory: OnceCell<bool>,
}

#[inline]
fn is_arithmetic(site: &Site) -> bool {
    (site.info.class as u8) < Class::Smem as u8
}

impl Walk<'_> {
    fn block(&self, pending: &mut Pending, block: Block, edits: &mut Edits) {
        let mut span = self.shader.span(block);
        while let Some(position) = self.next_of_interest(pending, &mut span) {
            let Some(site) = Site::at(self.shader, position) else {
                let barrier: Barrier = self.shader.immediate(self.shader.order[position]);
                self.wait(pending, self.barrier_wait(pending, barrier), position..span.end, edits);
                self.replace_barrier(barrier, position, edits);
                continue;
            };
            let mut counts = self.needs(pending, &site);
            if site.info.format == Format::Vinterp {
                counts = self.fold_into_interpolation(pending, counts, &site, edits);
            }
            self.wait(pending, counts, position..span.end, edits);
            if !is_arithmetic(&site) {
                self.issue(pending, &site, edits);
            }
        }
    }

    /// Takes instructions from `span` up to one that is no plain arithmetic, or that may touch an owned register.
    #[inline]
    fn next_of_interest(&self, pending: &Pending, span: &mut std::ops::Range<usize>) -> Option<usize> {
        let shader = self.shader;
        let (opcodes, registers, idle) =
            (shader.column::<Opcode>(), shader.column::<Register>(), pending.owns_nothing());
        let owned = |values: &[Value]| values.iter().any(|value| pending.may_own_small(registers[value.index()]));
        let passed = shader.order[span.clone()].iter().position(|&inst| {
            let Some(info) = machine_op(opcodes[inst.index()]).map(Op::info) else { return true };
            let small = (info.narrow || info.format.is_salu()) && !info.writes_exec;
            info.class as u8 >= Class::Smem as u8
                || info.format == Format::Vinterp
                || (!idle && (!small || owned(shader.operands(inst)) || owned(shader.results(inst))))
        });
        span.nth(passed?)
    }

    fn needs(&self, pending: &Pending, site: &Site) -> WaitCounts {
        let mut counts = WaitCounts::NONE;
        if pending.owns_nothing() && !matches!(site.info.class, Class::Branch | Class::Export) {
            return counts;
        }
        let mut require = |range, writing, in_order| {
            if pending.may_own(range) {
                pending.require(range, writing, in_order, &mut counts);
            }
        };
        let mask = |first| Range::new(first, self.usage.wave_size / 32);
        // The half that a load keeps stays where it is.
        let read =
            site.sources().enumerate().filter(|&(slot, _)| !(site.info.half && site.info.tied == Some(slot as u8)));
        read.for_each(|(_, range)| require(range, false, None));
        let in_order = self.kind(site).filter(|kind| kind.writes_in_order(self.device.generation));
        site.results().for_each(|range| require(range, true, in_order));
        if site.info.writes_exec {
            require(mask(Location::EXEC), true, None);
        }
        match site.op {
            Op::s_cbranch_vccz | Op::s_cbranch_vccnz => {
                require(mask(Location::VCC), false, None);
                if self.device.has_hazard(Hazard::SmemCorruptsVccz) {
                    counts = counts.and(pending.finishing(Access::Scalar));
                }
            }
            // Pixel shaders can start once the last position is out, and must then see the stores.
            Op::exp if self.device.generation >= Generation::Gfx10 => {
                let export = Export::unpack(site.control());
                if export.done && (Export::POS0..Export::PRIMITIVE).contains(&export.target) {
                    counts = counts.and(pending.finishing(Access::DeviceStore));
                }
            }
            _ => {}
        }
        counts
    }

    /// VINTERP has a field for the export counter. Returns the rest of the wait.
    fn fold_into_interpolation(
        &self,
        pending: &mut Pending,
        mut counts: WaitCounts,
        site: &Site,
        edits: &mut Edits,
    ) -> WaitCounts {
        let mut folded = WaitCounts::NONE;
        std::mem::swap(&mut folded[Counter::Exp], &mut counts[Counter::Exp]);
        edits.set_control(site.position, Interp { wait_exp: folded[Counter::Exp].min(7), ..Interp::default() }.pack());
        if !folded.is_none() {
            pending.wait(folded, site.position);
        }
        counts
    }

    /// Waits before the first instruction of `rest`, which runs to the end of the block.
    #[inline]
    fn wait(&self, pending: &mut Pending, mut counts: WaitCounts, rest: std::ops::Range<usize>, edits: &mut Edits) {
        if counts.is_none() {
            return;
        }
        pending.wait(counts, rest.start);
        let first = Site::at(self.shader, rest.start);
        let mut clause = first.filter(|site| !is_arithmetic(site)).map(|site| (site.info.format, site.position));
        // A barrier's wait is not shared: it would hold up the other waves.
        let mut following = rest.start + 1..rest.end.min(rest.start + 1 + if first.is_some() { LOOKAHEAD } else { 0 });
        while !pending.owns_nothing()
            && let Some(site) = self.next_of_interest(pending, &mut following).and_then(|at| Site::at(self.shader, at))
            && clause.is_none_or(|(format, last)| (format, last + 1) == (site.info.format, site.position))
        {
            let more = if site.info.format == Format::Vinterp { WaitCounts::NONE } else { self.needs(pending, &site) };
            if !more.is_none() {
                if clause.is_none() && pending.duration(more, rest.start) > self.shader.info.tuning.wait_slack.into() {
                    break;
                }
                pending.wait(more, rest.start);
                counts = counts.and(more);
            }
            // Past an access come only the others of its clause, which a wait would split.
            if !is_arithmetic(&site) {
                clause = Some((site.info.format, site.position));
            }
        }
        counts.emit(self.device.generation, |wait| _ = edits.insert(rest.start, wait));
    }

    /// The operation that an instruction starts.
    #[inline]
    fn kind(&self, site: &Site) -> Option<Kind> {
        let (info, generation) = (site.info, self.device.generation);
        Some(match info.class {
            Class::Smem | Class::Message if site.returns() => Kind::Scalar,
            Class::Ds => Kind::Lds,
            Class::LdsDirect => Kind::Parameter,
            Class::Export => match Export::unpack(site.control()).target {
                Export::PARAM0.. => Kind::ParameterExport,
                Export::POS0..=Export::PRIMITIVE => Kind::PositionExport,
                _ => Kind::ColorExport,
            },
            Class::Sample => Kind::Sample,
            Class::Vmem if info.src_count == 0 => return None,
            Class::Vmem if !site.returns() && generation >= Generation::Gfx10 => Kind::Store,
            Class::Vmem if info.format == Format::Flat => Kind::FlatMemory,
            Class::Vmem if site.op == Op::image_msaa_load && generation >= Generation::Gfx12 => Kind::Sample,
            Class::Vmem => Kind::Memory,
            _ => return None,
        })
    }

    fn issue(&self, pending: &mut Pending, site: &Site, edits: &mut Edits) {
        let (info, generation) = (site.info, self.device.generation);
        let Some(kind) = self.kind(site) else {
            if let Some(counts) = site.wait(self.device) {
                pending.wait(counts, site.position);
            } else if site.op == Op::s_endpgm && self.frees_vgprs && !pending.finishing(Access::DeviceStore).is_none() {
                edits.insert(site.position, Instruction::with_immediate(Op::s_sendmsg, DEALLOCATE_VGPRS));
            }
            return;
        };
        if info.class == Class::Export {
            let exec = Range::new(Location::EXEC, self.usage.wave_size / 32);
            return pending.issue(kind, site.sources().chain([exec]), generation, site.position);
        }
        pending.issue(kind, site.results(), generation, site.position);
        if info.format == Format::Flat {
            pending.issue(Kind::FlatLds, site.results(), generation, site.position);
        }
        if info.format.is_vmem() && !info.loads && self.device.has_hazard(Hazard::StoreHoldsData) {
            pending.issue(Kind::StoreData, [site.stored_data()].into_iter(), generation, site.position);
        }
        let access = match info.format {
            Format::Smem => Access::Scalar,
            Format::Ds if info.loads || info.stores || info.atomic => Access::Shared,
            Format::Scratch => return,
            format if !format.is_vmem() || self.is_unordered_attribute(site) => return,
            _ if info.loads => Access::DeviceLoad,
            _ => Access::DeviceStore,
        };
        pending.note(access, kind, generation);
    }

    /// Whether it is a store to the attribute ring, the only indexed one without a format, that no export waits for.
    fn is_unordered_attribute(&self, site: &Site) -> bool {
        self.device.attribute_ring
            && !self.device.has_hazard(Hazard::AttributeRingWait)
            && site.op == Op::buffer_store_dwordx4
            && Buffer::unpack(site.control()).idxen
    }
}
