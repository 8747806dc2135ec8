//! Instruction selection: one forward walk that writes machine code into a second shader.
//!
//! Needs use counts and legal memory accesses. The preamble comes first and ends at `start`, with no register live.
//! Booleans are halves that hold 0 or 1, and 64-bit values are pairs of words. Nearly every instruction is selected where
//! it stands; a user that absorbs it reads its operands instead, and liveness then drops it.

mod condition;
mod control;
mod cross_lane;
mod float;
mod integer;
mod memory;
mod preamble;
mod source;
mod texture;

use crate::abi::Abi;
use crate::code::{EXPORT, HALF, SCALED_INDEX, WORD, machine_op, native};
use crate::isa::{self, Control, Field, Kind};
use kiln_engine::ir::*;
use kiln_engine::machine::{RegFile, RegisterPlan};
use kiln_engine::store::{Code, NewInst};
use kiln_engine::{Block, Error, Inst, Result, Shader, System, Value};
use kiln_passes::lowering::Values;
use source::{Known, Source, Sources};

pub struct Select;

#[derive(Default)]
pub struct SelectScratch {
    /// What stands for each mid-level value.
    known: Vec<Known>,
    plan: preamble::Plan,
}

impl System for Select {
    const NAME: &'static str = "select";
    const REBUILDS: bool = true;
    type Query<'a> = (&'a mut Code, &'a Uses, &'a Bounds, &'a mut Constraints, &'a mut Register);
    type Scratch = SelectScratch;

    fn run(
        &self,
        shader: &mut Shader,
        SelectScratch { known, plan }: &mut SelectScratch,
        spare: &mut Shader,
    ) -> Result<()> {
        spare.reset();
        known.clear();
        known.resize(shader.count::<Value>(), Known::NOTHING);
        shader.with_resource(|mid, abi: &mut Abi| {
            plan.make(mid, abi);
            Selector { mid, out: spare, abi, known, plan, epoch: 0, line: SourceLine::default() }.run()
        })?;
        shader.adopt_code(spare);
        shader.phase = Phase::Selected;
        // With control flow, r0l counts the nesting and r0h carries the index of a shuffle.
        let reserved = (Register(0), if shader.count::<Block>() > 1 { 2 } else { 0 });
        let file = RegFile { max_alignment: 4, reserved, ..RegFile::default() };
        shader.with_resource(|_, plan: &mut RegisterPlan| {
            plan.files = [RegFile { first: Register(256), ..RegFile::default() }, file];
            plan.spill_space = Default::default();
        });
        structure::link_blocks(shader)
    }
}

struct Selector<'a> {
    mid: &'a Shader,
    out: &'a mut Shader,
    abi: &'a mut Abi,
    known: &'a mut [Known],
    plan: &'a preamble::Plan,
    /// Zero in the preamble, and then one more than the block's number.
    epoch: u32,
    line: SourceLine,
}

impl Selector<'_> {
    fn run(mut self) -> Result<()> {
        let mid = self.mid;
        for block in mid.blocks() {
            self.out.add_block(mid.get(block));
            if block.0 == 0 {
                self.preamble()?;
                self.start();
            }
            self.epoch = block.0 + 1;
            self.place_phis(block);
            for &inst in &mid.insts(block)[mid.phis(block).len()..] {
                self.line = mid.get(inst);
                let opcode = mid.get::<Opcode>(inst);
                if opcode.op.is(Traits::ARITHMETIC) && !opcode.is_machine() {
                    let [result] = mid.get_ref::<Results>(inst).0.padded();
                    if self.plan.computes(result) {
                        self.arithmetic(inst, opcode.op, result)?;
                    }
                } else if opcode.op.is(Traits::TERMINATOR) {
                    self.terminator(block, inst);
                } else if self.plan.keeps(mid, inst) {
                    self.instruction(inst)?;
                }
            }
            self.out.close_block(block);
        }
        Ok(())
    }

    fn preamble(&mut self) -> Result<()> {
        let (mid, plan) = (self.mid, self.plan);
        self.bind_states();
        let stored = |inst: Inst| mid.results(inst).iter().copied().filter(|&result| plan.places[result].is_stored);
        for &inst in plan.insts.iter().rev() {
            self.line = mid.get(inst);
            self.instruction(inst)?;
            for result in stored(inst) {
                let uniform = plan.places[result].uniform;
                if mid.ty(result) == Type::B64 {
                    let [low, high] = self.pair(result);
                    self.store_uniform(uniform, &[low]);
                    self.store_uniform(uniform + 2, &[high]);
                } else {
                    let word = self.register(result);
                    self.store_uniform(uniform, &[word]);
                }
            }
        }
        for pointer in &plan.pointers {
            let mut address = self.pair(pointer.base);
            if pointer.offset != 0 {
                let offset = self.constant(pointer.offset, 2);
                address = self.add_to_pair(address, offset);
            }
            self.store_uniform(pointer.uniform, &address);
        }
        for result in plan.insts.iter().flat_map(|&inst| stored(inst)) {
            self.set_uniform(result, plan.places[result].uniform);
        }
        Ok(())
    }

    fn store_uniform<const N: usize>(&mut self, uniform: u16, data: &[Value; N]) {
        let halves = self.out.ty(data[0]).halves * N as u8;
        let sources = Sources::of(&[self.fixed(Kind::Uniform, uniform, halves)]).and_group(data);
        self.emit_inline(
            native(Op::NativeEffect, isa::Op::UniformStore, Field::Halves.is((1 << halves) - 1)),
            &sources,
            &[],
        );
    }

    /// Defines the values that arrive in registers.
    fn start(&mut self) {
        let (mid, mut defined) = (self.mid, Values::new());
        let searched = if mid.info.stage == kiln_engine::pipeline::Stage::Vertex { &mid.order[..] } else { &[] };
        for &inst in searched.iter().filter(|&&inst| mid.op(inst) == Op::LaneArgument) {
            let register = Register(mid.immediate::<u64>(inst) as u16);
            let value =
                defined.iter().copied().find(|&value| self.out.register(value) == register).unwrap_or_else(|| {
                    let value = self.out.add_value(WORD);
                    self.out.set(value, register);
                    defined.push(value);
                    value
                });
            self.set(mid.result(inst), value.into());
        }
        self.push(Op::Start.into(), &[], &defined, Constraints::default());
    }

    #[inline(always)]
    fn arithmetic(&mut self, inst: Inst, op: Op, result: Value) -> Result<()> {
        let source = match self.mid.ty(result) {
            _ if matches!(op, Op::FNeg | Op::FAbs) => return Ok(()),
            Type::BOOL => Some(self.boolean(inst)),
            Type::B64 => return self.wide(inst).ok_or_else(|| self.unselectable(inst)),
            Type::B32 if let Some(product) = self.plain_product(inst, op) => Some(product.into()),
            _ if op.is(Traits::FLOAT) => self.float_arithmetic(inst, Control::NONE),
            _ => self.integer_arithmetic(inst),
        };
        let source = source.ok_or_else(|| self.unselectable(inst))?;
        self.set(result, source);
        Ok(())
    }

    #[inline(never)]
    fn instruction(&mut self, inst: Inst) -> Result<()> {
        let (mid, opcode) = (self.mid, self.mid.get::<Opcode>(inst));
        if let Some(op) = machine_op(opcode) {
            self.native(inst, op);
            return Ok(());
        }
        let source = match opcode.op {
            Op::LaneArgument | SCALED_INDEX => return Ok(()),
            op if op.is(Traits::ARITHMETIC) => return self.arithmetic(inst, op, mid.result(inst)),
            Op::Load | Op::LoadInvariant | Op::Store | Op::Atomic => {
                self.memory(inst);
                return Ok(());
            }
            Op::Argument | Op::Vector | Op::Barrier | Op::Demote | EXPORT => {
                self.without_result(inst);
                return Ok(());
            }
            _ => self.cross_lane(inst),
        };
        let source = source.ok_or_else(|| self.unselectable(inst))?;
        self.set(mid.result(inst), source);
        Ok(())
    }

    /// What computes no single new value.
    #[inline(never)]
    fn without_result(&mut self, inst: Inst) {
        let mid = self.mid;
        match mid.op(inst) {
            Op::Argument => self.set_uniform(mid.result(inst), mid.immediate::<u64>(inst) as u16),
            Op::Vector => {
                for (&result, &operand) in mid.results(inst).iter().zip(mid.operands(inst)) {
                    self.known[result.index()].words =
                        if mid.ty(result) == Type::B64 { self.words(operand) } else { [self.get(operand); 2] };
                }
            }
            Op::Barrier => self.barrier(mid.immediate(inst)),
            Op::Demote => {
                let (all, none, condition) =
                    (self.immediate(0xff), self.immediate(0), self.condition(mid.operand(inst, 0)));
                let killed = self.pick(HALF, condition, all, none);
                self.emit(
                    native(Op::NativeEffect, isa::Op::SampleMask, Control::NONE),
                    &Sources::of(&[killed, none]),
                    &[],
                );
            }
            _ => {
                let colors: Values = mid.operands(inst).iter().map(|&operand| self.edge_operand(operand)[0]).collect();
                self.push(EXPORT.into(), &colors, &[], Constraints::default());
            }
        }
    }

    /// An instruction that the lowering chose.
    #[inline(never)]
    fn native(&mut self, inst: Inst, op: isa::Op) {
        use isa::Op::*;
        let (mid, mut new) = (self.mid, self.mid.describe(inst));
        let operands = mid.operands(inst);
        let sources = match op {
            Sample | Fetch => return self.read_texture(inst),
            ImageWrite => self.image_write_sources(operands),
            Shuffle => Sources::of(&[self.register(operands[0]).into(), self.small(operands[1])]),
            Reduce | QuadReduce => Sources::of(&[self.register(operands[0]).into()]),
            StoreVarying => Sources::of(&[self.register(operands[0]).into(), self.small(operands[1])]),
            SampleMask => Sources::of(&[self.small(operands[0]), self.small(operands[1])]),
            EmitDepth => Sources::of(&[self.small(operands[0])]).and_group(&self.registers(&operands[1..])),
            StoreTile => {
                Sources::default().and_group(&self.registers(operands)).and(self.immediate(0)).and(self.immediate(0xff))
            }
            Iterate | Project | LoadPlane => {
                let mut sources =
                    Sources::of(&[self.fixed(Kind::Coefficient, mid.constant(operands[0]).unwrap_or(0) as u16, 0)]);
                if op == Project {
                    sources = sources.and(self.fixed(Kind::Coefficient, 0, 0));
                }
                operands[1..].iter().fold(sources, |sources, &sample| sources.and(self.low_register(sample)))
            }
            _ => Sources::default(),
        };
        if (ImageBarrier1..=FlushToTexture).contains(&op) || matches!(op, MemoryBarrier | MemoryBarrier2) {
            new.opcode.op = Op::Barrier;
        }
        let results = self.define_words(inst);
        self.emit(new, &sources, &results);
    }

    /// New registers for the instruction's results.
    fn define_words(&mut self, inst: Inst) -> Values {
        let mut words = Values::new();
        for &result in self.mid.results(inst) {
            let word = self.out.add_value(WORD);
            self.set(result, word.into());
            words.push(word);
        }
        words
    }

    #[cold]
    fn unselectable(&self, inst: Inst) -> Error {
        Error::internal(format_args!(
            "{} has no instruction for `{}`",
            isa::device::NAME,
            text::print_inst(self.mid, &(), inst)
        ))
    }

    #[inline(always)]
    fn push(&mut self, mut new: NewInst, operands: &[Value], results: &[Value], constraints: Constraints) {
        new.line = self.line;
        let inst = self.out.add_inst(new, operands, results);
        self.out.set(inst, constraints);
        self.out.order.push(inst);
    }

    #[inline(never)]
    fn emit(&mut self, new: NewInst, sources: &Sources, results: &[Value]) {
        self.emit_inline(new, sources, results);
    }

    #[inline(always)]
    fn emit_inline(&mut self, mut new: NewInst, sources: &Sources, results: &[Value]) {
        (new.modifiers, new.opsel) = (Modifiers(sources.flags.into()), Opsel(sources.halves));
        let flags = if results.len() > 1 { Constraints::JOINED_RESULTS } else { 0 };
        let constraints = Constraints { joined_operands: sources.joined, flags, ..Constraints::default() };
        self.push(new, sources.values(), results, constraints);
    }

    /// Each number of sources has a copy of its own, which has no loop.
    #[inline(never)]
    fn compute<const N: usize>(
        &mut self,
        kind: Op,
        op: isa::Op,
        ty: Type,
        sources: &[Source; N],
        control: Control,
    ) -> Source {
        let sources = Sources::of(sources);
        let (modifiers, opsel) = (Modifiers(sources.flags.into()), Opsel(sources.halves));
        self.push_value(NewInst { modifiers, opsel, ..native(kind, op, control) }, sources.values(), ty).into()
    }

    #[inline(always)]
    fn push_value(&mut self, new: NewInst, operands: &[Value], ty: Type) -> Value {
        let (inst, result) = self.out.add_typed(NewInst { line: self.line, ..new }, operands, ty, 1);
        self.out.set(inst, Constraints::default());
        self.out.order.push(inst);
        result
    }

    #[inline(always)]
    fn alu<const N: usize>(&mut self, op: isa::Op, ty: Type, sources: &[Source; N]) -> Source {
        self.compute(Op::Native, op, ty, sources, Control::NONE)
    }
}
