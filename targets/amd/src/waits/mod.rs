//! Inserts the waits for memory results and exports, and expands barriers.
//!
//! Needs `Linear` code, and the program's stage and register counts. Afterwards no register is touched while an
//! operation in flight owns it, on any path, and every instruction is a machine instruction.
//!
//! A wait that is needed anyway also covers the arithmetic that follows it, as long as that makes it only a few cycles
//! longer. This saves the waits in between, and never delays a memory access.

mod barrier;
mod pending;

use crate::Amd;
use crate::abi::Abi;
use crate::flow::{Edits, Flow, Linear, Site};
use crate::isa::control::{Buffer, Export, Interp};
use crate::isa::program::Stage;
use crate::isa::{
    Class, Counter, Device, Format, Generation, Hazard, Instruction, Limiter, Location, Op, Usage, WaitCounts,
};
use crate::summary::{Range, Summaries, Traits};
use kiln_engine::ir::{Barrier, Register};
use kiln_engine::store::Code;
use kiln_engine::{Block, Result, Shader, System};
use pending::{Access, Kind, Operation, Operations, Pending};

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
        let abi = &*shader.resource::<Abi>();
        let (usage, frees_vgprs) = (abi.program.usage(), frees_vgprs(abi));
        let operations = Operation::all(device.generation);
        Summaries::with(shader, |shader, summaries| {
            let walk = Walk { code: Linear::new(shader, summaries), device, operations, usage, frees_vgprs };
            flow.run(shader, |pending, block, edits| walk.block(pending, block, edits));
            flow.edits.apply(shader, summaries, device, usage.wave_size);
        });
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
    code: Linear<'a>,
    device: &'static Device,
    operations: &'static Operations,
    usage: Usage,
    frees_vgprs: bool,
}

impl<'a> Walk<'a> {
    fn block(&self, pending: &mut Pending, block: Block, edits: &mut Edits) {
        let mut span = self.code.shader.span(block);
        while let Some(site) = self.next_of_interest(pending, &mut span) {
            if site.is(Traits::ABSTRACT) {
                self.barrier(pending, &site, edits);
                continue;
            }
            let kind = self.kind(&site);
            let mut counts =
                if self.may_need(pending, &site) { self.needs(pending, &site, kind) } else { WaitCounts::NONE };
            if site.format() == Format::Vinterp {
                counts = self.fold_into_interpolation(pending, counts, &site, edits);
            }
            if !counts.is_none() {
                span.start = self.wait(pending, counts, &site, span.end, edits);
            }
            if !site.is_arithmetic() {
                self.issue(pending, &site, kind, edits);
            }
        }
    }

    /// A barrier's wait is not shared: it would hold up the other waves.
    #[cold]
    fn barrier(&self, pending: &mut Pending, site: &Site, edits: &mut Edits) {
        let barrier: Barrier = site.shader.immediate(site.inst);
        let counts = self.barrier_wait(pending, barrier);
        if !counts.is_none() {
            self.wait(pending, counts, site, site.position + 1, edits);
        }
        self.replace_barrier(barrier, site.position, edits);
    }

    /// Takes instructions from `span` up to one that is no small arithmetic, or that may touch an owned register.
    #[inline(always)]
    fn next_of_interest(&self, pending: &Pending, span: &mut std::ops::Range<usize>) -> Option<Site<'a>> {
        if pending.owns_nothing() {
            return self.code.find(span, |summary| !summary.is(Traits::SMALL));
        }
        self.code.find(span, |summary| {
            let [a, b, c, _] = summary.slots.sources();
            !summary.is(Traits::SMALL) || pending.may_own_small([a, b, c, summary.slots.results()[0]])
        })
    }

    /// A quick test, which may say yes wrongly.
    #[inline(always)]
    fn may_need(&self, pending: &Pending, site: &Site) -> bool {
        let owns = |slot| pending.may_own(site.slots.source(slot));
        site.is(Traits::IMPLICIT.and(Traits::LONG))
            || site.is_arithmetic()
            || site.format() == Format::Exp && pending.has(Access::DeviceStore)
            || !pending.owns_nothing()
                && site.format() != Format::Sopp
                && (pending.may_own(site.slots.result(0)) | owns(0) | owns(1) | owns(2) | owns(3))
    }

    /// `kind` is the instruction's own.
    #[inline(never)]
    fn needs(&self, pending: &Pending, site: &Site, kind: Option<Kind>) -> WaitCounts {
        let mut counts = WaitCounts::NONE;
        let mut require = |range, writing, in_order| {
            if pending.may_own(range) {
                pending.require(range, writing, in_order, &mut counts);
            }
        };
        let mask = |first| Range::new(first, self.usage.wave_size / 32);
        if !pending.owns_nothing() && site.format() != Format::Sopp {
            site.each_source(|slot, range| {
                // The half that a load keeps stays where it is.
                if pending.may_own(range) && !(site.info().half && site.info().tied == Some(slot as u8)) {
                    require(range, false, None);
                }
            });
            let in_order = kind.filter(|kind| kind.writes_in_order(self.device.generation));
            require(site.slots.result(0), true, in_order);
            if site.slots.results()[1].is_some() {
                require(site.slots.result(1), true, in_order);
            }
            if site.is(Traits::IMPLICIT) && site.info().writes_exec {
                require(mask(Location::EXEC), true, None);
            }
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

    /// Waits before `first`, whose block goes on to `end`. Returns the next position that may still need something.
    #[inline(never)]
    fn wait(
        &self,
        pending: &mut Pending,
        mut counts: WaitCounts,
        first: &Site,
        end: usize,
        edits: &mut Edits,
    ) -> usize {
        let (start, slack) = (first.position, u32::from(self.code.shader.info.tuning.wait_slack));
        pending.wait(counts, start);
        let mut clause = (!first.is_arithmetic()).then_some((first.format(), start));
        let mut following = start + 1..end.min(start + 1 + LOOKAHEAD);
        // The first instruction that does more than wait.
        let mut unsettled = clause.map(|_| start + 1);
        while !pending.owns_nothing()
            && let Some(site) = self.next_of_interest(pending, &mut following)
        {
            let interpolates = site.format() == Format::Vinterp;
            let ends = site.is(Traits::ABSTRACT)
                || clause.is_some_and(|(format, last)| (format, last + 1) != (site.format(), site.position));
            let more =
                if ends || interpolates { WaitCounts::NONE } else { self.needs(pending, &site, self.kind(&site)) };
            if ends || !more.is_none() && clause.is_none() && pending.duration(more, start) > slack {
                following.start = site.position;
                break;
            }
            if !more.is_none() {
                pending.wait(more, start);
                counts = counts.and(more);
            }
            // Past an access come only the others of its clause, which a wait would split.
            if !site.is_arithmetic() {
                clause = Some((site.format(), site.position));
            }
            if interpolates || !site.is_arithmetic() {
                unsettled.get_or_insert(site.position);
            }
        }
        counts.emit(self.device.generation, |wait| _ = edits.insert(start, wait));
        unsettled.unwrap_or(following.start)
    }

    /// The operation that an instruction starts.
    #[inline(always)]
    fn kind(&self, site: &Site) -> Option<Kind> {
        let generation = self.device.generation;
        Some(match site.class() {
            Class::Smem | Class::Message if site.returns() => Kind::Scalar,
            Class::Ds => Kind::Lds,
            Class::LdsDirect => Kind::Parameter,
            Class::Export => match Export::unpack(site.control()).target {
                Export::PARAM0.. => Kind::ParameterExport,
                Export::DUAL_SOURCE0..Export::PARAM0 => Kind::DualSourceExport,
                Export::PRIMITIVE => Kind::PrimitiveExport,
                Export::POS0..Export::PRIMITIVE => Kind::PositionExport,
                _ => Kind::ColorExport,
            },
            Class::Sample => Kind::Sample,
            Class::Vmem if site.info().src_count == 0 => return None,
            Class::Vmem if !site.returns() && generation >= Generation::Gfx10 => Kind::Store,
            Class::Vmem if site.format() == Format::Flat => Kind::FlatMemory,
            Class::Vmem if site.op == Op::image_msaa_load && generation >= Generation::Gfx12 => Kind::Sample,
            Class::Vmem => Kind::Memory,
            _ => return None,
        })
    }

    fn issue(&self, pending: &mut Pending, site: &Site, kind: Option<Kind>, edits: &mut Edits) {
        let (format, operation) = (site.format(), |kind: Kind| &self.operations[kind as usize]);
        let Some(kind) = kind else {
            if let Some(counts) = site.wait(self.device) {
                pending.wait(counts, site.position);
            } else if site.op == Op::s_endpgm && self.frees_vgprs && pending.has(Access::DeviceStore) {
                edits.insert(site.position, Instruction::with_immediate(Op::s_sendmsg, DEALLOCATE_VGPRS));
            }
            return;
        };
        if format == Format::Exp {
            let exec = Range::new(Location::EXEC, self.usage.wave_size / 32);
            let source = |slot| site.slots.source(slot);
            return pending.issue(operation(kind), [source(0), source(1), source(2), source(3), exec], site.position);
        }
        pending.issue(operation(kind), [site.slots.result(0)], site.position);
        if format == Format::Smem {
            return pending.note(Access::Scalar, operation(kind));
        }
        let info = site.info();
        if format == Format::Flat {
            pending.issue(operation(Kind::FlatLds), [site.slots.result(0)], site.position);
        }
        if format.is_vmem() && !info.loads && self.device.has_hazard(Hazard::StoreHoldsData) {
            pending.issue(operation(Kind::StoreData), [site.stored_data()], site.position);
        }
        let access = match format {
            Format::Ds if info.loads || info.stores || info.atomic => Access::Shared,
            Format::Scratch => return,
            format if !format.is_vmem() || self.is_unordered_attribute(site) => return,
            _ if info.loads => Access::DeviceLoad,
            _ => Access::DeviceStore,
        };
        pending.note(access, operation(kind));
    }

    /// Whether it is a store to the attribute ring, the only indexed one without a format, that no export waits for.
    fn is_unordered_attribute(&self, site: &Site) -> bool {
        self.device.attribute_ring
            && !self.device.has_hazard(Hazard::AttributeRingWait)
            && site.op == Op::buffer_store_dwordx4
            && Buffer::unpack(site.control()).idxen
    }
}
