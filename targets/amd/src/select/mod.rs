//! Instruction selection: one forward walk that writes machine code into a second shader.
//!
//! Needs uniformity, use counts and legal memory accesses. Uniform integer work goes to the scalar unit, and everything
//! else to the vector unit; a uniform value may well end up in a VGPR. Booleans are lane masks.
//!
//! Nothing is emitted for what a later instruction can absorb. Negation, absolute values, halves and widening only mark
//! the [`Source`] that stands for a value, and a multiplication or the like is deferred when its users are known to fuse
//! with it. A user that cannot absorb such a source emits it after all.

pub(crate) mod atomics;
mod boolean;
mod control;
mod cross_lane;
mod float;
mod fragment;
mod image;
mod integer;
mod matrix;
mod memo;
mod memory;
mod operands;
mod pack;
mod packed;
mod parameters;
mod source;
mod start;
mod valu;

pub(crate) use boolean::masks;
pub(crate) use fragment::null_export;
pub(crate) use memory::{FLOAT_32_FORMAT, cache_policy, scratch_as_buffer};

use crate::Amd;
use crate::abi::{Abi, Argument};
use crate::code::{self, SCALAR, native};
use crate::isa::{self, Device, Location};
use kiln_engine::ir::*;
use kiln_engine::machine::{RegFile, RegisterPlan};
use kiln_engine::store::{Code, NewInst, ValueTable};
use kiln_engine::{Block, Error, Inst, Result, Shader, System, Value};
use kiln_passes::lowering::Setup;
use memo::Memo;
use source::Source;

/// A [`Source`] has room for four machine values for each of these.
const MOST_VALUES: usize = 1 << (source::VALUE_BITS - 3);

pub struct Select(pub Amd);

#[derive(Default)]
pub struct SelectScratch {
    /// What stands for each mid-level value.
    sources: ValueTable<Source>,
    memo: Memo,
    /// The arguments that are read, and the mid-level value of each.
    arguments: Vec<Argument>,
    argument_values: Vec<Value>,
    /// The machine values that they arrive in.
    incoming: Vec<Value>,
    constructs: Vec<control::Open>,
    pairing: packed::Pairing,
}

impl System for Select {
    const NAME: &'static str = "select";
    const REBUILDS: bool = true;
    type Query<'a> = (&'a mut Code, &'a Uses, &'a Uniformity, &'a Bounds, &'a mut Constraints, &'a mut Register);
    type Scratch = SelectScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut SelectScratch, spare: &mut Shader) -> Result<()> {
        if shader.count::<Value>() > MOST_VALUES {
            return Err(Error::limit(format_args!("the shader has more than {MOST_VALUES} values")));
        }
        spare.reset();
        scratch.sources.fill(shader, Source::UNSET);
        scratch.sources[Value::NONE] = Source::NONE;
        scratch.memo.clear();
        scratch.constructs.clear();
        scratch.pairing.reset();
        let bounds_scalar_loads =
            self.0.device.generation <= isa::Generation::Gfx7 && shader.resource::<Setup>().state.robust_buffer_access;
        let files = shader.with_resource(|mid, abi: &mut Abi| {
            let mut selector = Selector::new(mid, spare, abi, scratch);
            selector.bounds_scalar_loads = bounds_scalar_loads;
            selector.run().map(|()| selector.files())
        })?;
        shader.adopt_code(spare);
        shader.phase = Phase::Selected;
        let plan = shader.resource::<RegisterPlan>();
        (plan.files, plan.spill_space) = (files, Default::default());
        structure::link_blocks(shader)
    }
}

/// Operands or results, of which some form groups. There are no more than `Constraints` has bits for.
struct Grouped {
    values: [Value; 32],
    len: usize,
    joined: u32,
}

impl Default for Grouped {
    #[inline]
    fn default() -> Grouped {
        Grouped { values: [Value::NONE; 32], len: 0, joined: 0 }
    }
}

impl std::ops::Deref for Grouped {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.values[..self.len]
    }
}

impl Grouped {
    #[inline]
    fn extend<const N: usize>(&mut self, values: [Value; N]) {
        self.values[self.len..][..N].copy_from_slice(&values);
        self.len += N;
    }

    #[inline]
    fn push(&mut self, value: Value) {
        self.values[self.len] = value;
        self.len += 1;
    }

    /// Adds a value to the group of the last one if `joins`.
    #[inline]
    fn push_joined(&mut self, value: Value, joins: bool) {
        self.joined |= u32::from(joins) << self.len;
        self.push(value);
    }

    fn constraints(&self) -> Constraints {
        Constraints { joined_operands: self.joined, ..Constraints::default() }
    }
}

struct Selector<'a> {
    mid: &'a Shader,
    out: &'a mut Shader,
    abi: &'a mut Abi,
    scratch: &'a mut SelectScratch,
    device: &'static Device,
    wave64: bool,
    safe_bus_load: u32,
    /// The type of a lane mask.
    mask: Type,
    exec: Value,
    absent: Value,
    block: Block,
    /// The place in the mid-level order.
    position: usize,
    line: SourceLine,
    /// The first instruction since the block began or the active lanes changed.
    epoch: Inst,
    /// The 32-bit multiply-add that is as quick as an addition in this block, if there is one.
    quick_multiply_add: Option<isa::Op>,
    /// A mask that is nonzero exactly if its own instruction left SCC set.
    scc: Value,
    /// A copy of EXEC, a constant that equals it, or `Value::NONE`.
    exec_copy: Value,
    /// From this block on nothing but markers remain.
    tail: Block,
    helpers: fragment::Helpers,
    /// Robust access on a chip whose scalar loads touch memory even when they are out of bounds.
    bounds_scalar_loads: bool,
}

impl<'a> Selector<'a> {
    fn new(mid: &'a Shader, out: &'a mut Shader, abi: &'a mut Abi, scratch: &'a mut SelectScratch) -> Selector<'a> {
        let wave_size = abi.program.wave_size;
        Selector {
            device: abi.program.device,
            wave64: wave_size == 64,
            safe_bus_load: valu::safe_bus_load(abi.program.device),
            mask: Type::of_bits(wave_size).in_file(File::Scalar),
            exec: code::add_fixed(out, Location::EXEC, wave_size / 32),
            absent: code::add_fixed(out, Location::NONE, 1),
            block: Block(0),
            position: 0,
            line: SourceLine::default(),
            epoch: Inst(0),
            quick_multiply_add: None,
            scc: Value::NONE,
            exec_copy: Value::NONE,
            tail: Block::NONE,
            helpers: fragment::Helpers::default(),
            bounds_scalar_loads: false,
            mid,
            out,
            abi,
            scratch,
        }
    }

    fn files(&self) -> [RegFile; 2] {
        let mask_halves = u16::from(self.mask.halves);
        let live = self.helpers.live;
        let scalar = RegFile {
            first: Register(0),
            max_alignment: 8,
            reserved: if live.is_some() { (self.out.register(live), mask_halves) } else { Default::default() },
            favoured: (code::register(Location::VCC), mask_halves),
        };
        let max_alignment = if self.device.aligned_vgprs { 4 } else { 2 };
        let reserved = self.helpers.parameter_register.map_or(Default::default(), |vgpr| (code::register(vgpr), 2));
        [scalar, RegFile { first: code::register(Location::vgpr(0)), max_alignment, reserved, ..RegFile::default() }]
    }

    #[inline(never)]
    fn run(&mut self) -> Result<()> {
        let mid = self.mid;
        for block in mid.blocks() {
            self.block = block;
            self.out.add_block(mid.get(block));
            self.epoch = self.next_inst();
            self.quick_multiply_add = self.choose_multiply_add();
            let phis = if block.0 == 0 { &[] } else { mid.phis(block) };
            if block.0 == 0 {
                self.start();
            } else {
                self.enter_block(phis);
            }
            let span = mid.span(block);
            self.position = span.start + phis.len();
            for &inst in &mid.order[self.position..span.end] {
                let op;
                (op, self.line) = (self.mid.op(inst), self.mid.get(inst));
                match op {
                    op if op.is(Traits::ARITHMETIC) => self.arithmetic_or_deferred(inst, op)?,
                    Op::Argument | Op::LaneArgument => {}
                    Op::Interpolate | Op::LoadInput => self.interpolate(inst),
                    Op::Descriptor => self.descriptor(inst),
                    Op::LoadInvariant | Op::Load | Op::Store | Op::Atomic => self.memory(inst)?,
                    op if op.is(Traits::TERMINATOR) => self.terminator(inst),
                    op => self.other_instruction(inst, op)?,
                }
                self.position += 1;
            }
            self.out.close_block(block);
        }
        Ok(())
    }

    fn next_inst(&self) -> Inst {
        Inst(self.out.count::<Inst>() as u32)
    }

    /// Sums and products are half of all instructions, so they skip the general dispatch.
    #[inline(always)]
    fn arithmetic_or_deferred(&mut self, inst: Inst, op: Op) -> Result<()> {
        let [result] = self.mid.get_ref::<Results>(inst).0.padded();
        let ty = self.mid.ty(result);
        let source = match op {
            Op::FMul if ty.halves == 2 && self.defers_product(inst, self.mid.get(result), 2) => {
                Source::deferred(result, Type::B32, self.block)
            }
            Op::FMul | Op::FAdd | Op::FFma if ty.halves == 2 => self.float(inst, op, result),
            _ if ty.halves == 0 => self.boolean_or_deferred(inst, op, result),
            _ if op.is(Traits::FLOAT) => self.float_or_deferred(inst, op, result),
            _ => self.integer_or_deferred(inst, op, result),
        };
        self.set(result, source);
        if source.value().is_some() { Ok(()) } else { Err(self.unselectable(inst)) }
    }

    #[inline(never)]
    fn other_instruction(&mut self, inst: Inst, op: Op) -> Result<()> {
        match op {
            Op::ImageSample | Op::ImageRead | Op::ImageLoad | Op::ImageStore | Op::ImageAtomic => self.image(inst)?,
            Op::Barrier => self.emit(self.mid.describe(inst), &[], &[], Constraints::default()),
            Op::MatrixProduct => self.matrix_product(inst)?,
            Op::Demote => self.demote(inst),
            Op::NativeEffect => self.effect(inst),
            Op::Native | Op::NativeVarying => self.native(inst),
            Op::Vector => {
                for (&result, &operand) in self.mid.results(inst).iter().zip(self.mid.operands(inst)) {
                    let source = self.get(operand);
                    self.set(result, source);
                }
            }
            _ => {
                let source = self.cross_lane(inst, op).ok_or_else(|| self.unselectable(inst))?;
                self.set(self.mid.result(inst), source);
            }
        }
        Ok(())
    }

    /// Returns `Source::NONE` for what the lowering should have expanded.
    #[inline(always)]
    fn arithmetic(&mut self, inst: Inst, op: Op, result: Value) -> Source {
        match op {
            _ if self.mid.ty(result) == Type::BOOL => self.boolean(inst, op),
            _ if op.is(Traits::FLOAT) => self.float(inst, op, result),
            _ => self.integer(inst, op, result),
        }
    }

    #[cold]
    fn unselectable(&self, inst: Inst) -> Error {
        Error::internal(format_args!(
            "{} has no instruction for `{}`",
            self.device,
            text::print_inst(self.mid, &(), inst)
        ))
    }

    /// An instruction that the lowering chose.
    #[inline(never)]
    fn native(&mut self, inst: Inst) {
        let result = self.mid.result(inst);
        let source = match code::machine_op(self.mid.get(inst)).expect("it is the target's") {
            isa::Op::s_bfe_u64 => Source::deferred(result, Type::BOOL, self.block),
            isa::Op::s_getpc_b64 => {
                let pc = [(); 2].map(|()| self.out.add_value(SCALAR));
                let [distance, zero] = [(); 2].map(|()| self.constant(0));
                self.out.set(distance, code::register(Location::LITERAL));
                let joined = Constraints { flags: Constraints::JOINED_RESULTS, ..Constraints::default() };
                self.emit(native(Op::Native, isa::Op::s_getpc_b64), &[], &pc, joined);
                let add = native(Op::Native, isa::Op::s_add_u32).flagged(Modifiers::GLUED | code::TO_CONSTANT_DATA);
                let low = self.emit_value(add, SCALAR, &[pc[0], distance]);
                let carry = native(Op::Native, isa::Op::s_addc_u32).flagged(Modifiers::GLUED);
                Source::pair(low, self.emit_value(carry, SCALAR, &[pc[1], zero]))
            }
            op => {
                let sources = self.operands(inst);
                self.valu(op, &sources[..self.mid.operands(inst).len()])
            }
        };
        self.set(result, source);
    }

    /// One copy serves all but the commonest instructions, so that selection fits the instruction cache.
    #[inline(never)]
    fn emit(&mut self, mut new: NewInst, operands: &[Value], results: &[Value], constraints: Constraints) {
        new.line = self.line;
        let inst = self.out.add_inst(new, operands, results);
        self.out.set(inst, constraints);
        self.out.order.push(inst);
    }

    /// An instruction without results.
    #[inline(always)]
    fn emit_effect(&mut self, new: NewInst, operands: &[Value]) {
        self.emit_typed(new, operands, Type::BOOL, 0, Constraints::default());
    }

    /// An instruction with one result and no constraints.
    #[inline(never)]
    fn emit_value(&mut self, new: NewInst, ty: Type, operands: &[Value]) -> Value {
        self.emit_typed(new, operands, ty, 1, Constraints::default())
    }

    /// An instruction whose results are `count` new values in a row. Gives the first.
    #[inline(always)]
    fn emit_typed(
        &mut self,
        new: NewInst,
        operands: &[Value],
        ty: Type,
        count: usize,
        constraints: Constraints,
    ) -> Value {
        let out = &mut *self.out;
        let (inst, first) = out.add_typed(NewInst { line: self.line, ..new }, operands, ty, count);
        out.set(inst, constraints);
        out.order.push(inst);
        first
    }

    /// The same, with the results as one group.
    #[inline(never)]
    fn emit_words(
        &mut self,
        new: NewInst,
        operands: &[Value],
        ty: Type,
        count: usize,
        mut constraints: Constraints,
    ) -> Value {
        constraints.flags |= if count > 1 { Constraints::JOINED_RESULTS } else { 0 };
        self.emit_typed(new, operands, ty, count, constraints)
    }

    /// Lets the values from `first` on stand for `results`.
    #[inline(always)]
    fn set_words(&mut self, results: &[Value], first: Value) {
        let sources = &mut self.scratch.sources;
        (first.0..).zip(results).for_each(|(word, &result)| sources[result] = Source::word(Value(word)));
    }

    /// The opcode for lane masks of this wave size.
    #[inline]
    fn by_wave(&self, ops: [isa::Op; 2]) -> isa::Op {
        ops[usize::from(self.wave64)]
    }
}
