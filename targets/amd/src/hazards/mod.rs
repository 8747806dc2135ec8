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
use crate::flow::{Edits, Flow, Simple, Site, State};
use crate::isa::program::Stage;
use crate::isa::{Device, Generation, Hazard, Instruction, Op};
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
    type Query<'a> = (&'a mut Code, &'a mut Register);
    type Scratch = Scratch;

    fn run(&self, shader: &mut Shader, scratch: &mut Scratch, _: &mut Shader) -> Result<()> {
        let device = self.0.device;
        let target = shader.with_resource(|_, Abi { program, .. }: &mut Abi| Target {
            device,
            wave_size: program.wave_size,
            exports: !matches!(program.stage, Stage::Compute(_)),
            interpolates: matches!(program.stage, Stage::Pixel(_)),
        });
        match device.generation {
            Generation::Gfx10 => fix(shader, &mut scratch.rdna, target),
            Generation::Gfx10_3 if !rdna::Rdna2::may_apply(shader) => {}
            Generation::Gfx10_3 => fix(shader, &mut scratch.rdna2, target),
            generation if generation < Generation::Gfx10 => fix(shader, &mut scratch.gcn, target),
            _ => fix(shader, &mut scratch.rdna3, target),
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Target {
    device: &'static Device,
    wave_size: u32,
    exports: bool,
    interpolates: bool,
}

/// The rules of one family of chips, with what they remember.
trait Rules: State {
    /// Cures what the instruction would suffer from, then records what it may cause.
    fn step(&mut self, site: &Site, cures: &mut Cures);

    /// The same for [ordinary](Site::ordinary) arithmetic, which is most of a program.
    #[inline]
    fn step_ordinary(&mut self, site: &Site, _: Simple, cures: &mut Cures) {
        self.step(site, cures);
    }
}

/// Puts instructions before the current one.
struct Cures<'a> {
    target: Target,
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
    pub fn drained_by(immediate: u16) -> u16 {
        let fields = [VALU_VGPR_WRITES, VALU_SGPR_WRITES, MEMORY_READS, VALU_VCC_WRITES, SALU_WRITES];
        fields.into_iter().filter(|field| immediate & field == 0).sum()
    }
}

fn fix<R: Rules>(shader: &mut Shader, flow: &mut Flow<R>, target: Target) {
    flow.run(shader, |rules, block, edits| {
        for site in shader.span(block).filter_map(|position| Site::at(shader, position)) {
            let cures = &mut Cures { target, position: site.position, edits };
            match site.ordinary() {
                Some(simple) => rules.step_ordinary(&site, simple, cures),
                None => rules.step(&site, cures),
            }
        }
    });
    flow.edits.apply(shader, target.device, target.wave_size);
}
