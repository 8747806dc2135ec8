//! Cures the hazards that the hardware leaves to the compiler, across branches and loops.
//!
//! Needs `Linear` machine code with its waits. Each rule is named by its [`Hazard`], and applies where the device has
//! it. Those that are about the choice of instructions or registers are kept by selection and allocation, those about
//! counters by the wait system, and those about layout by the clause system and the encoder.

mod gcn;
mod rdna;
mod rdna3;
mod replay;
mod sets;

use crate::Amd;
use crate::abi::Abi;
use crate::flow::{Edits, Flow, Linear, Site, State};
use crate::isa::program::Stage;
use crate::isa::{Device, Generation, Hazard, Instruction, Op, Program};
use crate::summary::{Summaries, Summary, Traits};
use kiln_engine::ir::Register;
use kiln_engine::store::Code;
use kiln_engine::{Result, Shader, System};

pub struct FixHazards(pub Amd);

#[derive(Default)]
pub struct Scratch {
    gcn: Flow<gcn::Gcn>,
    rdna: Flow<rdna::Rdna>,
    rdna2: Flow<rdna::Rdna2>,
    rdna3: Flow<rdna3::Rdna3>,
}

impl System for FixHazards {
    const NAME: &'static str = "hazards";
    const BRIEF: bool = true;
    type Query<'a> = (&'a mut Code, &'a mut Register);
    type Scratch = Scratch;

    fn run(&self, shader: &mut Shader, scratch: &mut Scratch, _: &mut Shader) -> Result<()> {
        let device = self.0.device;
        Summaries::with(shader, |shader, summaries| match device.generation {
            Generation::Gfx10 => fix(shader, summaries, &mut scratch.rdna),
            Generation::Gfx10_3 if !rdna::Rdna2::may_apply(Linear::new(shader, summaries)) => {}
            Generation::Gfx10_3 => fix(shader, summaries, &mut scratch.rdna2),
            generation if generation < Generation::Gfx10 => fix(shader, summaries, &mut scratch.gcn),
            _ => fix(shader, summaries, &mut scratch.rdna3),
        });
        Ok(())
    }
}

/// The chip, and which of its hazards this shader can meet at all.
#[derive(Clone, Copy)]
struct Target {
    device: &'static Device,
    wave_size: u32,
    has_dpp: bool,
    loads_parameters: bool,
    raises_priority: bool,
    /// ValuTransUse and ValuPartialForwarding.
    transcendental_use: bool,
    partial_forwarding: bool,
    /// ValuMaskWrite or ValuReadSgpr; and the second, under which any read starts the watch and a SALU's write expires.
    watches_scalars: bool,
    watches_all_reads: bool,
}

impl Target {
    fn new(program: &Program, present: Traits) -> Target {
        let (has, wave64) = (|hazard| program.device.has_hazard(hazard), program.wave_size == 64);
        Target {
            device: program.device,
            wave_size: program.wave_size,
            has_dpp: present.has(Traits::DPP),
            loads_parameters: present.has(Traits::LOADS_PARAMETER),
            raises_priority: has(Hazard::ExportPriority) && !matches!(program.stage, Stage::Compute(_)),
            transcendental_use: has(Hazard::ValuTransUse) && present.has(Traits::TRANSCENDENTAL),
            partial_forwarding: has(Hazard::ValuPartialForwarding) && wave64,
            watches_scalars: has(Hazard::ValuReadSgpr) || has(Hazard::ValuMaskWrite) && wave64,
            watches_all_reads: has(Hazard::ValuReadSgpr),
        }
    }
}

/// The rules of one family of chips, with what they remember.
trait Rules: State {
    /// Cures what the instruction would suffer from, then records what it may cause.
    fn step(&mut self, site: &Site, cures: &mut Cures);

    /// The same for [ordinary](Traits::ORDINARY) arithmetic, which is most of a program, if it surely needs no cure.
    /// Tells whether it has done the step.
    fn pass_ordinary(&mut self, summary: &Summary, target: &Target) -> bool;

    /// Whether an instruction surely makes no difference.
    #[inline]
    fn ignores(_: &Summary, _: &Target) -> bool {
        false
    }
}

/// Puts instructions before the current one.
struct Cures<'a> {
    target: &'a Target,
    position: usize,
    edits: &'a mut Edits,
}

impl Cures<'_> {
    #[inline]
    fn has(&self, hazard: Hazard) -> bool {
        self.target.device.has_hazard(hazard)
    }

    fn insert(&mut self, instruction: Instruction) {
        self.edits.insert(self.position, instruction);
    }

    fn immediate(&mut self, op: Op, immediate: u16) {
        self.insert(Instruction::with_immediate(op, immediate));
    }

    #[inline]
    fn wait_states(&mut self, count: usize) {
        if count != 0 {
            self.immediate(Op::s_nop, count as u16 - 1);
        }
    }
}

/// The fields of `s_waitcnt_depctr`. Each is cleared to wait until nothing of its kind is outstanding.
pub(crate) mod dependency {
    pub const VALU_VGPR_WRITES: u16 = 0xf000;
    pub const VALU_SGPR_WRITES: u16 = 0x0e00;
    pub const MEMORY_READS: u16 = 0x001c;
    pub const VALU_VCC_WRITES: u16 = 0x0002;
    pub const SALU_WRITES: u16 = 0x0001;

    /// The fields that an immediate waits for completely.
    #[inline]
    pub fn drained_by(immediate: u16) -> u16 {
        let fields = [VALU_VGPR_WRITES, VALU_SGPR_WRITES, MEMORY_READS, VALU_VCC_WRITES, SALU_WRITES];
        fields.into_iter().filter(|field| immediate & field == 0).sum()
    }
}

#[inline(never)]
fn fix<R: Rules>(shader: &mut Shader, summaries: &mut Summaries, flow: &mut Flow<R>) {
    let target = &Target::new(&shader.resource::<Abi>().program, summaries.present);
    let code = Linear::new(shader, summaries);
    flow.run(shader, |rules, block, edits| {
        for (position, summary) in code.summaries(shader.span(block)) {
            let is_ordinary = summary.is(Traits::ORDINARY);
            let is_done = if is_ordinary { rules.pass_ordinary(summary, target) } else { R::ignores(summary, target) };
            if !is_done {
                rules.step(&code.site(position), &mut Cures { target, position, edits });
            }
        }
    });
    flow.edits.apply(shader, summaries, target.device, target.wave_size);
}
