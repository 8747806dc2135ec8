//! Turns allocated, structured code into bytes: copies, spills, the nesting counter, jumps and waits.
//!
//! Needs every value to have its register. Fills the program's code and sizes, and the counts.

mod control;
mod copies;
mod scoreboard;

use crate::abi::{Abi, Counts, INSTANCE_ID};
use crate::code::{self, EXPORT, machine_op};
use crate::isa::{self, Control, Field, Instruction, Kind, Operand, Unit, device};
use kiln_engine::ir::*;
use kiln_engine::machine::RegisterPlan;
use kiln_engine::pipeline::Stage;
use kiln_engine::store::Code;
use kiln_engine::{Block, Error, Inst, Result, Shader, System};
use kiln_passes::backend::parallel_copy::{Move, Sequencer};
use scoreboard::Scoreboard;

/// Spills give their offset as an immediate.
const MOST_STACK_BYTES: u32 = 0x7fff;
/// Instruction fetch runs this many `trap`s past a `stop`.
const TRAPS: usize = 8;

const NESTING: Operand = Operand::register(0, 1);
/// A shuffle reads its index from inactive threads too, so it takes it from here, which is zero in those.
const SHUFFLE_INDEX: Operand = Operand::register(1, 1);

pub struct Emit;

#[derive(Default)]
pub struct EmitScratch {
    code: Vec<u8>,
    flow: control::Flow,
    sequencer: Sequencer,
    moves: Vec<Move>,
}

impl System for Emit {
    const NAME: &'static str = "emit";
    type Query<'a> = (&'a mut Code, &'a Constraints, &'a mut Register);
    type Scratch = EmitScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut EmitScratch, _: &mut Shader) -> Result<()> {
        let spill_start = shader.info.scratch_bytes.next_multiple_of(4);
        let spilled = shader.with_resource(|_, plan: &mut RegisterPlan| plan.spill_space[File::Vector] as u32 * 2);
        let stack_bytes = spill_start.saturating_add(spilled);
        if stack_bytes > MOST_STACK_BYTES {
            return Err(Error::limit(format_args!(
                "{stack_bytes} bytes of stack; {} has {MOST_STACK_BYTES}",
                device::NAME
            )));
        }
        shader.with_resource(|shader, abi: &mut Abi| {
            abi.program.stack_bytes = stack_bytes;
            abi.lines.clear();
            scratch.code.clear();
            Emitter { shader, abi, scratch, scoreboard: Scoreboard::default(), spill_start, fault: None }.run()
        })?;
        shader.phase = Phase::Linear;
        Ok(())
    }
}

struct Emitter<'a> {
    shader: &'a mut Shader,
    abi: &'a mut Abi,
    scratch: &'a mut EmitScratch,
    scoreboard: Scoreboard,
    spill_start: u32,
    /// The first instruction that had no encoding.
    fault: Option<Error>,
}

impl Emitter<'_> {
    fn run(mut self) -> Result<()> {
        self.survey_flow();
        let start = self.shader.order.iter().position(|&inst| self.shader.op(inst) == Op::Start).unwrap_or(0);
        if start > 0 {
            self.preamble(start);
        }
        self.start_main();
        for block in self.shader.blocks() {
            let span = self.shader.span(block);
            (span.start.max(start)..span.end - 1).for_each(|position| self.instruction(self.shader.order[position]));
            self.note_line(self.shader.terminator(block));
            self.terminator(block);
        }
        self.stop();
        self.abi.program.code.clone_from(&self.scratch.code);
        self.fault.map_or(Ok(()), Err)
    }

    fn preamble(&mut self, end: usize) {
        let spills = self.shader.order[..end].iter().any(|&inst| self.shader.op(inst) == Op::Spill);
        if spills {
            self.reserve_stack();
        }
        (0..end).for_each(|position| self.instruction(self.shader.order[position]));
        self.stop();
        while !self.scratch.code.len().is_multiple_of(device::CODE_ALIGNMENT) {
            self.scratch.code.extend_from_within(self.scratch.code.len() - 2..);
        }
        let Abi { program, counts, .. } = self.abi;
        program.main = self.scratch.code.len() as u32;
        program.preamble_registers =
            std::mem::take(&mut program.registers).max(if spills { device::REGISTERS } else { 0 });
        *counts =
            Counts { preamble_instructions: counts.instructions, code_size: counts.code_size, ..Counts::default() };
        self.scoreboard = Scoreboard::default();
    }

    fn start_main(&mut self) {
        // The hardware writes the vertex and the instance even if the shader reads neither.
        if self.shader.info.stage == Stage::Vertex {
            self.abi.program.registers = u32::from(INSTANCE_ID) + 2;
        }
        if self.abi.program.stack_bytes > 0 {
            self.reserve_stack();
        }
        if self.has_flow() {
            self.load_constant(Operand::register(0, 2), 0);
        }
    }

    /// Counts in words. Apple's compiler always takes ten more than it needs.
    fn reserve_stack(&mut self) {
        let words = (self.abi.program.stack_bytes.div_ceil(4) + 10).next_multiple_of(4);
        self.add(isa::Op::StackAdjust, &[Operand::immediate(words)], Control::NONE);
    }

    fn stop(&mut self) {
        self.add(isa::Op::Stop, &[], Control::NONE);
        let trap = Instruction::new(isa::Op::Trap, &[], Control::NONE).encode().expect("it has no operands");
        let traps = [*trap.bytes().first_chunk::<2>().expect("it has two bytes"); TRAPS];
        self.scratch.code.extend_from_slice(traps.as_flattened());
    }

    fn has_flow(&self) -> bool {
        self.shader.count::<Block>() > 1
    }

    #[inline]
    fn note_line(&mut self, inst: Inst) {
        if let line @ SourceLine(1..) = self.shader.get(inst) {
            self.abi.lines.push((self.scratch.code.len() as u32, line));
        }
    }

    #[inline(never)]
    fn instruction(&mut self, inst: Inst) {
        self.note_line(inst);
        let opcode = self.shader.get::<Opcode>(inst);
        let Some(op) = machine_op(opcode) else {
            return match opcode.op {
                Op::Copy => self.copy(inst),
                EXPORT => self.export(inst),
                Op::Spill | Op::Reload => self.spill(inst),
                Op::Barrier => self.drain(),
                _ => {}
            };
        };
        let mut instruction = code::instruction_inline(self.shader, inst, op, true);
        if opcode.op == Op::Barrier {
            self.drain();
        }
        if op == isa::Op::Shuffle && instruction.operands[2].kind == Kind::Register && self.has_flow() {
            self.add(
                isa::Op::Mov,
                &[SHUFFLE_INDEX, std::mem::replace(&mut instruction.operands[2], SHUFFLE_INDEX)],
                Control::NONE,
            );
            self.push(&mut instruction);
            return self.load_constant(SHUFFLE_INDEX, 0);
        }
        self.push_inline(&mut instruction);
    }

    fn spill(&mut self, inst: Inst) {
        let stores = self.shader.op(inst) == Op::Spill;
        let value = if stores { self.shader.operand(inst, 0) } else { self.shader.result(inst) };
        let data = code::located(self.shader.register(value), self.shader.ty(value).halves);
        let offset = Operand::immediate(self.spill_start + 2 * self.shader.immediate::<u64>(inst) as u32);
        let format = if data.halves == 1 { isa::Format::I16 } else { isa::Format::I32 };
        *if stores { &mut self.abi.counts.spills } else { &mut self.abi.counts.fills } += 1;
        let op = if stores { isa::Op::StackStore } else { isa::Op::StackLoad };
        self.add(op, &[data, offset], Field::Format.is(format as u32).with(Field::Mask, 1));
    }

    fn load_constant(&mut self, to: Operand, bits: u32) {
        self.add(if to.halves == 1 { isa::Op::HalfConstant } else { isa::Op::Constant }, &[to], Field::Number.is(bits));
    }

    fn add(&mut self, op: isa::Op, operands: &[Operand], control: Control) {
        self.push(&mut Instruction::new(op, operands, control));
    }

    /// Appends an instruction after the waits that it needs.
    #[inline(never)]
    fn push(&mut self, instruction: &mut Instruction) {
        self.push_inline(instruction);
    }

    #[inline(always)]
    fn push_inline(&mut self, instruction: &mut Instruction) {
        self.wait_for(instruction);
        let (counts, program) = (&mut self.abi.counts, &mut self.abi.program);
        let end = |operand: &Operand| {
            operand.value.wrapping_add(operand.halves.into()) * u32::from(operand.kind == Kind::Register)
        };
        program.registers = instruction.operands().iter().map(end).fold(program.registers, u32::max);
        counts.instructions += 1;
        let (simple, complex) = match instruction.op.info().unit {
            Unit::Simple(cycles) => (cycles, 0),
            // A complex instruction also takes a turn of the simple unit.
            Unit::Complex(cycles) => (1, 2 * cycles),
            unit => {
                counts.memory += u32::from(unit == Unit::Async);
                (0, 0)
            }
        };
        counts.arithmetic += u32::from(simple != 0);
        counts.simple_cycles += u32::from(simple);
        counts.complex_cycles += u32::from(complex);
        match instruction.append_to(&mut self.scratch.code) {
            Ok(length) => counts.code_size += u32::from(length),
            Err(misfit) => self.refuse(instruction, misfit),
        }
    }

    #[cold]
    fn refuse(&mut self, instruction: &Instruction, misfit: isa::Misfit) {
        self.fault.get_or_insert_with(|| Error::internal(format_args!("`{instruction}`: {misfit}")));
    }
}
