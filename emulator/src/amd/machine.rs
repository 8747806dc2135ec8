//! Runs the waves of a workgroup.

use std::cell::OnceCell;

use kiln_amd_isa::control::Interp;
use kiln_amd_isa::{Counter, Format, Generation, Instruction, Location, Program, WaitCounts};

use super::alu::Operands;
use super::execute::{self, Action};
use super::scoreboard::Usage;
use super::trace::Snapshot;
use super::wave::Wave;
use crate::races::Races;
use crate::{Counts, Error, Fault, Memory, Options};

/// A wave runs this far ahead of the others unless a barrier stops it, so that a missing barrier shows.
const TIME_SLICE: u32 = 100_000;

/// What an instruction can reach besides its wave.
pub struct Context<'a> {
    pub memory: &'a mut Memory,
    pub lds: &'a mut [u8],
    pub code_address: u64,
    pub forgive_array_overruns: bool,
    pub reversed: bool,
    /// With the number of the wave's first invocation.
    pub races: Option<(&'a mut Races, u16)>,
    /// Room for the two halves of a packed or dual instruction.
    pub operands: &'a mut [Operands; 2],
}

struct Step {
    instruction: Instruction,
    next: u32,
    is_valu: bool,
    /// The wait that a GFX11 interpolation carries in itself.
    embedded_wait: Option<WaitCounts>,
    usage: Usage,
    action: Action,
}

/// A program whose instructions are decoded when a wave first reaches them.
pub struct Code<'a> {
    pub program: &'a Program,
    address: u64,
    words: Vec<u32>,
    /// Indexed like `words`.
    steps: Vec<OnceCell<Box<Step>>>,
}

/// Why an instruction failed, with its text.
type Failure = (String, Fault);

impl<'a> Code<'a> {
    pub fn new(program: &'a Program, address: u64) -> Code<'a> {
        let words = program.words();
        Code { program, address, steps: words.iter().map(|_| OnceCell::new()).collect(), words }
    }

    fn print(&self, instruction: &Instruction) -> String {
        kiln_amd_isa::print(instruction, self.program.device, self.program.wave_size)
    }

    #[inline]
    fn step(&self, pc: u32) -> Result<&Step, Failure> {
        let Some(cell) = self.steps.get(pc as usize / 4) else {
            return Err(("(no instruction)".into(), Fault::BadInstruction("control has left the code".into())));
        };
        match cell.get() {
            Some(step) => Ok(step),
            None => self.decode(pc).map(|step| &**cell.get_or_init(|| Box::new(step))),
        }
    }

    #[cold]
    fn decode(&self, pc: u32) -> Result<Step, Failure> {
        let (program, words) = (self.program, &self.words[pc as usize / 4..]);
        let (instruction, length) = kiln_amd_isa::decode(words, program.device)
            .map_err(|error| (format!(".long {:#010x}", words[0]), Fault::BadInstruction(error.to_string())))?;
        let fail = |fault| (self.print(&instruction), fault);
        // Any literal will do: the hardware ignores the bits that an operand lacks, and LLVM sets them.
        kiln_amd_isa::check(&Instruction { literal: 0x1234, ..instruction }, program.device, program.wave_size)
            .map_err(|violation| fail(Fault::Illegal(violation.to_string())))?;
        let usage = Usage::new(&instruction, program);
        if let Some(register) = usage.reads.iter().chain(usage.writes.iter()).find(|&one| !self.allocates(one)) {
            return Err(fail(Fault::UnallocatedRegister(format!("{register:?}"))));
        }
        let action = execute::prepare(&instruction, program).map_err(fail)?;
        let format = instruction.op.info().format;
        let embedded_wait = (format == Format::Vinterp).then(|| {
            let mut counts = WaitCounts::NONE;
            counts[Counter::Exp] = Interp::unpack(instruction.control).wait_exp;
            counts
        });
        Ok(Step { instruction, next: pc + 4 * length as u32, is_valu: format.is_valu(), embedded_wait, usage, action })
    }

    fn allocates(&self, register: Location) -> bool {
        let number = u32::from(register.number());
        let is_counted = self.program.device.generation < Generation::Gfx10 && register < Location::FLAT_SCRATCH;
        match register.is_vgpr() {
            true => number < self.program.vgprs,
            false => register.is_scalar_register() && (!is_counted || number < self.program.sgprs),
        }
    }
}

pub struct Machine<'a, 'trace> {
    pub memory: &'a mut Memory,
    pub counts: Counts,
    options: &'a mut Options<'trace>,
    operands: Box<[Operands; 2]>,
}

impl<'a, 'trace> Machine<'a, 'trace> {
    pub fn new(memory: &'a mut Memory, options: &'a mut Options<'trace>) -> Self {
        Machine { memory, counts: Counts::default(), options, operands: Box::default() }
    }

    pub fn is_reversed(&self) -> bool {
        self.options.reversed
    }

    /// Runs a workgroup to its end. A wave that has ended no longer counts at barriers.
    pub fn run(&mut self, code: &Code, waves: &mut [Wave], lds: &mut [u8]) -> Result<(), Error> {
        self.counts.waves += waves.len() as u64;
        let (mut races, mut last) = (self.options.detect_races.then(Races::default), 0);
        while let Some(passed) = waves.iter().filter(|wave| !wave.ended).map(|wave| wave.barriers_signalled).min() {
            if std::mem::replace(&mut last, passed) != passed {
                races.iter_mut().for_each(Races::pass_barrier);
            }
            for (index, wave) in
                (0..).zip(&mut *waves).filter(|(_, wave)| !wave.ended && wave.barriers_awaited <= passed)
            {
                self.run_slice(code, wave, lds, races.as_mut().map(|races| (races, 64 * index)))?;
            }
        }
        self.counts.instructions += waves.iter().map(|wave| wave.executed).sum::<u64>();
        Ok(())
    }

    fn run_slice(
        &mut self,
        code: &Code,
        wave: &mut Wave,
        lds: &mut [u8],
        races: Option<(&mut Races, u16)>,
    ) -> Result<(), Error> {
        let Options { ref mut trace, instruction_limit, forgive_array_overruns, reversed, .. } = *self.options;
        let (memory, operands) = (&mut *self.memory, &mut *self.operands);
        let mut context =
            Context { memory, lds, code_address: code.address, forgive_array_overruns, reversed, races, operands };
        let awaited = wave.barriers_awaited;
        wave.scoreboard.late_stores.land(context.lds);
        for _ in 0..TIME_SLICE {
            let (pc, exec) = (wave.pc, wave.exec());
            let error = |(instruction, fault): Failure, wave: &Wave| Error::Execution {
                pc,
                instruction,
                wave: wave.label.clone(),
                fault: Box::new(fault),
            };
            let step = code.step(pc).map_err(|failure| error(failure, wave))?;
            let before = trace.is_some().then(|| Box::new(Snapshot::of(wave)));
            wave.pc = step.next;
            wave.executed += 1;
            let outcome = match wave.executed > instruction_limit {
                true => Err(Fault::EndlessLoop { instructions: instruction_limit }),
                false => execute_step(step, pc, wave, &mut context),
            };
            outcome.map_err(|fault| error((code.print(&step.instruction), fault), wave))?;
            self.counts.lane_operations += u64::from(exec.count_ones() * u32::from(step.is_valu));
            if let (Some(out), Some(before)) = (trace.as_mut(), before) {
                writeln!(out, "{} {pc:#06x}  {}{}", wave.label, code.print(&step.instruction), before.changes(wave))
                    .map_err(|error| Error::Setup(format!("cannot write the trace: {error}")))?;
            }
            if wave.barriers_awaited != awaited {
                wave.scoreboard.late_stores.hide(context.lds);
                return Ok(());
            }
            if wave.ended {
                break;
            }
        }
        wave.scoreboard.late_stores.finish();
        Ok(())
    }
}

#[inline]
fn execute_step(step: &Step, pc: u32, wave: &mut Wave, context: &mut Context) -> Result<(), Fault> {
    let exec = wave.exec();
    if let Some(counts) = step.embedded_wait {
        wave.scoreboard.wait(counts);
    }
    wave.scoreboard.check(&step.usage, exec)?;
    (step.action)(wave, context)?;
    wave.scoreboard.issue(&step.usage, exec, pc);
    Ok(())
}
