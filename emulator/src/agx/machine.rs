//! Steps through the code: control flow, the scoreboard, barriers and the trace.

use super::loader::Loaded;
use super::threads::{LANES, Plane, Threads, illegal, lanes, mask_of};
use crate::junk::Junk;
use crate::{Counts, Error, Fault, Memory, Options};
use kiln_agx_isa::{Field, Instruction, Kind, Op, Operand, Unit, device, special};

pub struct Machine<'a, 'b> {
    pub memory: &'a mut Memory,
    pub options: &'a mut Options<'b>,
    pub counts: Counts,
    pub junk: Junk,
}

/// One instruction with all that it can reach.
pub struct Step<'a, 'p> {
    pub instruction: Instruction,
    pub offset: usize,
    pub threads: &'a mut Threads,
    pub loaded: &'a mut Loaded<'p>,
    pub memory: &'a mut Memory,
    pub shared: &'a mut [u8],
    pub junk: &'a mut Junk,
    pub forgives_overruns: bool,
}

impl<'a, 'b> Machine<'a, 'b> {
    pub fn new(memory: &'a mut Memory, options: &'a mut Options<'b>) -> Self {
        Machine { memory, options, counts: Counts::default(), junk: Junk::new(3) }
    }

    /// Runs the SIMD groups of one workgroup to their ends. Each runs as far ahead as the barriers allow.
    pub fn run(&mut self, loaded: &mut Loaded, all: &mut [Threads], shared: &mut [u8]) -> Result<(), Error> {
        self.counts.waves += all.len() as u64;
        while all.iter().any(|threads| !threads.has_stopped) {
            for threads in all.iter_mut() {
                while !threads.has_stopped && self.step(loaded, threads, shared)? != Op::Barrier {}
            }
        }
        Ok(())
    }

    fn step(&mut self, loaded: &mut Loaded, threads: &mut Threads, shared: &mut [u8]) -> Result<Op, Error> {
        let &(offset, instruction) =
            loaded.code.get(threads.next).ok_or_else(|| Error::Setup("control leaves the code".into()))?;
        threads.next += 1;
        threads.executed += 1;
        self.counts.instructions += 1;
        self.counts.lane_operations += u64::from(threads.active.count_ones());
        let outcome = if threads.executed > self.options.instruction_limit {
            Err(Fault::EndlessLoop { instructions: self.options.instruction_limit })
        } else {
            let (memory, junk, forgives_overruns) =
                (&mut *self.memory, &mut self.junk, self.options.forgive_array_overruns);
            Step { instruction, offset, threads, loaded, memory, shared, junk, forgives_overruns }.run()
        };
        let failure = |fault| Error::Execution {
            pc: offset as u32,
            instruction: instruction.to_string(),
            wave: threads.label.clone(),
            fault,
        };
        outcome.map_err(|fault| failure(Box::new(fault)))?;
        if let Some(trace) = &mut self.options.trace {
            let result = if instruction.op.info().has_result { instruction.operands[0] } else { Operand::NONE };
            let shown = |plane: &Plane| lanes(threads.active).map(|lane| plane[lane]).collect::<Vec<_>>();
            let values: Vec<_> = threads.elements(result).iter().map(shown).collect();
            writeln!(
                trace,
                "{} {offset:#06x}  {instruction}  ; active={:x} {values:x?}",
                threads.label, threads.active
            )
            .map_err(|error| Error::Setup(format!("cannot write the trace: {error}")))?;
        }
        Ok(instruction.op)
    }
}

impl Step<'_, '_> {
    pub fn field(&self, field: Field) -> u32 {
        self.instruction.control.get(field)
    }

    pub fn read(&self, index: usize) -> Plane {
        self.threads.read(self.instruction.operands[index], &self.loaded.uniforms)
    }

    pub fn write(&mut self, value: impl FnMut(usize) -> u64) {
        self.threads.write(self.instruction.operands[0], &std::array::from_fn(value));
    }

    pub fn in_preamble(&self) -> bool {
        self.offset < self.loaded.program.main as usize
    }

    pub fn unsupported(&self) -> Fault {
        Fault::Unsupported(format!("this form of `{}`", self.instruction.op.info().mnemonic))
    }

    fn check_operands(&self) -> Result<(), Fault> {
        for operand in self.instruction.operands() {
            let (halves, end) = (operand.registers(), operand.value as usize + usize::from(operand.halves));
            if halves.end > self.threads.registers.len()
                || operand.kind == Kind::Uniform && end > self.loaded.uniforms.len()
            {
                return Err(Fault::UnallocatedRegister(operand.to_string()));
            }
            for (slot, counter) in self.threads.pending.iter().zip(["slot a", "slot b"]) {
                if let Some(&(_, issued_at)) =
                    slot.iter().find(|(written, _)| written.start < halves.end && halves.start < written.end)
                {
                    return Err(Fault::MissingWait { register: operand.to_string(), counter, issued_at });
                }
            }
        }
        Ok(())
    }

    fn run(mut self) -> Result<(), Fault> {
        use Op::*;
        self.check_operands()?;
        let Instruction { op, operands, .. } = self.instruction;
        let slot = self.field(Field::Slot) as usize;
        if op.info().unit == Unit::Async {
            if self.threads.pending[slot].len() == usize::from(device::SLOT_DEPTH) {
                return Err(illegal("the scoreboard slot is full"));
            }
            self.threads.pending[slot]
                .push((if op.info().has_result { operands[0].registers() } else { 0..0 }, self.offset as u32));
        }
        match op {
            Stop => self.threads.has_stopped = true,
            Trap => return Err(Fault::BadInstruction("control reaches a trap".into())),
            Wait => self.threads.pending[slot].clear(),
            Barrier if self.threads.pending.iter().any(|slot| !slot.is_empty()) => {
                return Err(illegal("a barrier comes before a wait"));
            }
            _ if (Barrier..=UnknownBarrier2).contains(&op) => {}
            JumpIfAny | JumpIfNone if (self.threads.active != 0) == (op == JumpIfAny) => {
                let target = (self.offset as u32).wrapping_add(self.field(Field::Distance)) as usize;
                let found = self.loaded.code.binary_search_by_key(&target, |&(offset, _)| offset);
                self.threads.next =
                    found.map_err(|_| Fault::BadInstruction("the jump reaches no instruction".into()))?;
            }
            JumpIfAny | JumpIfNone => {}
            _ if (Pop..=FloatWhile).contains(&op) => self.nest()?,
            ReadSpecial => {
                let values: Option<Vec<u32>> = (0..LANES).map(|lane| self.special(lane)).collect();
                let values = values.ok_or_else(|| self.unsupported())?;
                self.write(|lane| values[lane].into());
            }
            _ if (ActiveBallot..=Reduce).contains(&op) => self.cross_lane()?,
            _ if (Load..=BindSampler).contains(&op) => self.memory()?,
            Sample | Fetch => self.read_texture()?,
            ImageWrite => self.write_image()?,
            StoreVarying => self.store_varying()?,
            _ if (Iterate..=EmitDepth).contains(&op) => self.pixel()?,
            _ => self.alu()?,
        }
        Ok(())
    }

    /// The instructions that change `r0l` in all threads, and then make those active in which it is zero.
    fn nest(&mut self) -> Result<(), Fault> {
        let (op, levels) = (self.instruction.op, self.field(Field::Nest) as u16);
        let holds = if op >= Op::IntegerIf { self.compare(0, op >= Op::FloatIf)? } else { 0 };
        let counters = self.threads.registers.first_mut().ok_or_else(|| Fault::UnallocatedRegister("r0l".into()))?;
        for (lane, counter) in counters.iter_mut().enumerate() {
            let holds = holds >> lane & 1 != 0;
            *counter = match (op, *counter) {
                (Op::IntegerIf | Op::FloatIf, 0) => (!holds).into(),
                (Op::IntegerIf | Op::FloatIf, _) => counter.wrapping_add(levels),
                (Op::IntegerElse | Op::FloatElse, 0) => levels,
                (Op::IntegerElse | Op::FloatElse, 1) if holds => 0,
                (Op::IntegerWhile | Op::FloatWhile, _) if *counter < levels => levels * u16::from(!holds),
                (Op::Pop, _) => counter.saturating_sub(levels),
                _ => *counter,
            };
        }
        self.threads.active = self.threads.launched & mask_of(|lane| counters[lane] == 0);
        Ok(())
    }

    fn special(&self, lane: usize) -> Option<u32> {
        let (register, position) = (self.field(Field::Special), self.threads.position);
        let (index, axis) = (position.first + lane as u32, register as usize % 4);
        let local = |axis: usize| index / position.size[..axis].iter().product::<u32>() % position.size[axis];
        Some(match (register, &self.threads.pixels) {
            (special::LANE, _) => lane as u32,
            (special::ACTIVE_INDEX, _) => (self.threads.active & ((1 << lane) - 1)).count_ones(),
            (_, Some(pixels)) => pixels.special(register, lane)?,
            _ if position.size[0] == 0 => return None,
            (special::INDEX_IN_GROUP, _) => index,
            (special::SIMD_GROUP, _) => index / LANES as u32,
            _ if axis == 3 => return None,
            _ => match register - axis as u32 {
                special::GROUP => position.group[axis],
                special::THREAD_IN_GROUP => local(axis),
                special::THREAD_IN_GRID => {
                    position.group[axis].wrapping_mul(position.size[axis]).wrapping_add(local(axis))
                }
                _ => return None,
            },
        })
    }
}
