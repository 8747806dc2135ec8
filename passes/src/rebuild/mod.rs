//! Copies a shader through the builder, which simplifies it again.
//!
//! Needs mid-level IR without dead code and with its `Uses`; leaves dead code behind. On the way, branches on constants
//! fold, a branch's condition becomes a constant inside it, nested `if`s merge and loops unroll. [`lower`] also removes
//! `Space::Local`, hands abstract operations to the target and expands the arithmetic that the target lacks.

mod branches;
mod locals;
mod loop_plan;
mod loops;
mod roots;
mod trip_count;

use crate::build::{BuildScratch, Builder, Variable};
use crate::local_arrays::local_access;
use crate::lowering::{Abstract, Lowering, Values};
use kiln_engine::ir::*;
use kiln_engine::store::{Code, ValueTable};
use kiln_engine::{Block, Error, Inst, Result, Shader, Value};
use locals::Locals;
use loop_plan::LoopPlan;
use smallvec::SmallVec;

/// The components that a rebuilding system queries.
pub type RebuildQuery<'a> = (&'a mut Code, &'a mut Uses, &'a mut Bounds, &'a mut DefiningBlock);

#[derive(Default)]
pub struct RebuildScratch {
    build: BuildScratch,
    state: State,
}

#[derive(Default)]
struct State {
    /// The copy of each value of the source.
    copies: ValueTable<Value>,
    /// Conditions that count as constants for now, with their real copies.
    assumptions: Vec<(Value, Value)>,
    frames: Vec<Frame>,
    /// The operands of phis from the paths that are already copied.
    arrivals: Vec<Value>,
    loops: LoopPlan,
    locals: Locals,
}

/// An open `if` or loop of the source.
#[derive(Clone, Copy)]
struct Frame {
    form: Form,
    /// The lengths of `State`'s lists on entry.
    assumptions: usize,
    arrivals: usize,
    /// How many of a loop's breaks were copied.
    exits: u32,
    /// Until a loop's first break is copied: holds in the lanes that were not killed before it, if any may have been.
    survives: Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// Only one branch can run.
    Folded,
    Branch,
    /// The then branch is empty, so the else branch takes its place.
    Inverted,
    /// Also stands for the `if` around it, which this block opens.
    Merged(Block),
    Loop,
    /// Every lane has left by the break that ends `last_break`, once `trips_left` is zero.
    Unrolled {
        trips_left: u32,
        last_break: Block,
    },
}

/// Rewrites the shader in the target's terms.
pub fn lower(
    shader: &mut Shader,
    spare: &mut Shader,
    scratch: &mut RebuildScratch,
    lowering: &mut dyn Lowering,
) -> Result<()> {
    scratch.state.loops.make(shader, false);
    scratch.state.locals.plan(shader)?;
    rebuild(shader, spare, scratch, Some(lowering))?;
    shader.info.local_arrays.clear();
    shader.info.local_slots.clear();
    Ok(())
}

/// Unrolls the loops that are worth it, and tells whether there were any.
pub(crate) fn unroll(shader: &mut Shader, spare: &mut Shader, scratch: &mut RebuildScratch) -> Result<bool> {
    let any = scratch.state.loops.make(shader, true);
    if any {
        rebuild(shader, spare, scratch, None)?;
    }
    Ok(any)
}

fn rebuild(
    shader: &mut Shader,
    spare: &mut Shader,
    RebuildScratch { build, state }: &mut RebuildScratch,
    lowering: Option<&mut dyn Lowering>,
) -> Result<()> {
    spare.reset();
    spare.info.copy_from(&shader.info);
    state.copies.fill(shader, Value::NONE);
    state.assumptions.clear();
    state.frames.clear();
    state.arrivals.clear();
    let native = lowering.as_ref().map(|lowering| *lowering.arithmetic());
    let mut builder = Builder::new(spare, build, shader.order.len() * 5 / 4);
    if let Some(native) = &native {
        builder = builder.for_lowering(native);
    }
    let lowering = lowering.map(|lowering| lowering as _);
    Rebuilder { source: shader, builder, state, lowering, unreachable_at: None, killed: None }.run()?;
    shader.adopt_code(spare);
    std::mem::swap(&mut shader.info.lines, &mut spare.info.lines);
    std::mem::swap(&mut shader.info.files, &mut spare.info.files);
    std::mem::swap(&mut shader.info, &mut spare.info);
    Ok(())
}

struct Rebuilder<'a> {
    source: &'a Shader,
    builder: Builder<'a>,
    state: &'a mut State,
    lowering: Option<&'a mut dyn Lowering>,
    /// After a loop that no lane leaves: how many frames are open. The rest of the innermost one's path is left out.
    unreachable_at: Option<usize>,
    /// While a shader with loops is lowered, from its first kill on: holds in the lanes that have been killed.
    killed: Option<Variable>,
}

impl Rebuilder<'_> {
    fn run(mut self) -> Result<()> {
        if let Some(lowering) = &mut self.lowering {
            lowering.begin(&mut self.builder, self.source)?;
            self.declare_locals();
            if !self.source.info.tuning.rematerialises {
                self.share_roots()?;
            }
        }
        let mut block = Block(0);
        loop {
            self.copy_body(block)?;
            block = match self.source.op(self.source.terminator(block)) {
                Op::If => self.open_if(block)?,
                Op::Else | Op::EndIf => self.close_branch(block),
                Op::Loop => self.open_loop(block),
                Op::BreakIf => self.copy_break(block),
                Op::EndLoop => self.repeat_loop(block),
                _ => break,
            };
        }
        if let Some(lowering) = self.lowering {
            lowering.end(&mut self.builder)?;
        }
        self.builder.finish()
    }

    #[inline(always)]
    fn copy_of(&mut self, value: Value) -> Value {
        let copy = self.state.copies[value];
        if copy.is_some() { copy } else { self.copy_floating(value) }
    }

    fn copy_floating(&mut self, value: Value) -> Value {
        let ty = self.source.ty(value);
        let copy = match self.source.constant(value) {
            Some(bits) => self.builder.constant(ty, bits),
            None => self.builder.undef(ty),
        };
        self.state.copies[value] = copy;
        copy
    }

    #[inline(always)]
    fn define(&mut self, value: Value, copy: Value) {
        self.state.copies[value] = copy;
        let uses = self.builder.shader.get_mut::<Uses>(copy);
        uses.count = uses.count.wrapping_add(self.source.use_count(value));
    }

    /// Copies what lies between the block's phis and its marker.
    fn copy_body(&mut self, block: Block) -> Result<()> {
        let source = self.source;
        let insts = source.insts(block);
        if self.unreachable_at.is_some() && self.leave_out(block) {
            return Ok(());
        }
        for &inst in &insts[..insts.len() - 1] {
            let opcode = source.get::<Opcode>(inst);
            self.builder.line = source.get(inst);
            if opcode.op.is(Traits::ARITHMETIC) & !opcode.is_machine() {
                let operands = self.copies_of(source.get::<Operands>(inst).0.padded());
                let [result] = source.get::<Results>(inst).0.padded();
                let copy = self.builder.arithmetic(opcode.op, source.ty(result), operands, source.get(inst));
                self.define(result, copy);
            } else if opcode.op != Op::Phi {
                self.copy_inst(inst)?;
            }
        }
        self.builder.line = source.get(insts[insts.len() - 1]);
        Ok(())
    }

    /// Makes the block's results undefined if it is still on the path that no lane takes, and tells whether it is.
    #[cold]
    fn leave_out(&mut self, block: Block) -> bool {
        let (source, depth) = (self.source, Some(self.state.frames.len()));
        let is_left_out = self.unreachable_at <= depth;
        let ends_path = matches!(source.op(source.terminator(block)), Op::Else | Op::EndIf | Op::EndLoop);
        if !is_left_out || ends_path && self.unreachable_at == depth {
            self.unreachable_at = None;
        }
        let body = source.insts(block).iter().filter(|&&inst| is_left_out && source.op(inst) != Op::Phi);
        for &result in body.flat_map(|&inst| source.results(inst)) {
            self.state.copies[result] = self.builder.undef(source.ty(result));
        }
        is_left_out
    }

    /// The copies of operands that are padded with `Value::NONE`.
    #[inline(always)]
    fn copies_of(&mut self, operands: [Value; 3]) -> [Value; 3] {
        loop {
            let known = self.state.copies.view();
            let copies = operands.map(|operand| known[operand]);
            // One branch for all three, since only a constant's first use lacks a copy.
            let lacks = |index: usize| copies[index].is_none() & operands[index].is_some();
            if !(lacks(0) | lacks(1) | lacks(2)) {
                return copies;
            }
            self.make_copies(operands[0], operands[1], operands[2]);
        }
    }

    #[inline(never)]
    fn make_copies(&mut self, a: Value, b: Value, c: Value) {
        for value in [a, b, c].into_iter().filter(|value| value.is_some()) {
            self.copy_of(value);
        }
    }

    #[inline(never)]
    fn copy_inst(&mut self, inst: Inst) -> Result<()> {
        let (source, Operands(list)) = (self.source, self.source.get(inst));
        let (short, long): ([Value; 3], SmallVec<[Value; 16]>);
        let operands = if let Some(padded) = list.short() {
            short = self.copies_of(padded);
            &short[..list.len()]
        } else {
            long = source.operands(inst).iter().map(|&operand| self.copy_of(operand)).collect();
            &long[..]
        };
        self.copy_with(inst, operands)
    }

    #[inline(always)]
    fn copy_with(&mut self, inst: Inst, operands: &[Value]) -> Result<()> {
        let (source, results, mut copies) = (self.source, self.source.results(inst), Values::new());
        if self.lowering.is_some() && !source.info.local_arrays.is_empty() && local_access(source, inst).is_some() {
            if let Some(loaded) = self.access_local(inst, operands)? {
                self.define(results[0], loaded);
            }
            return Ok(());
        }
        self.emit(&Abstract { inst: source.describe(inst), operands, results, source }, &mut copies)?;
        for (&result, &copy) in results.iter().zip(&copies).filter(|(_, copy)| copy.is_some()) {
            self.define(result, copy);
            let known = source.get::<Bounds>(result);
            if known != Bounds::default()
                && source.ty(result) == Type::B32
                && self.builder.shader.producer(copy) > Op::Const
            {
                self.builder.assume(copy, known);
            }
        }
        Ok(())
    }

    /// Emits an instruction that is not arithmetic, by way of the target if it is abstract.
    #[inline(always)]
    fn emit(&mut self, whole: &Abstract<'_>, copies: &mut Values) -> Result<()> {
        let Abstract { ref inst, operands, results, source } = *whole;
        let op = inst.opcode.op;
        match (&mut self.lowering, results.first()) {
            (Some(lowering), _) if op.is(Traits::ABSTRACT) && !inst.opcode.is_machine() => {
                lowering.lower(&mut self.builder, whole, copies)?;
                if copies.len() != results.len() {
                    return Err(Error::internal(format_args!(
                        "`{}` was lowered to {} values",
                        op.name(),
                        copies.len()
                    )));
                }
            }
            (_, Some(&only)) if results.len() == 1 => copies.push(self.builder.value(*inst, source.ty(only), operands)),
            (_, Some(&first)) => *copies = self.builder.values(*inst, source.ty(first), results.len(), operands),
            (_, None) => {
                self.builder.effect(*inst, operands);
                if op == Op::Demote {
                    self.note_kill(operands[0]);
                }
            }
        }
        Ok(())
    }

    fn push_frame(&mut self, form: Form) {
        let State { frames, assumptions, arrivals, .. } = self.state;
        let (assumptions, arrivals) = (assumptions.len(), arrivals.len());
        frames.push(Frame { form, assumptions, arrivals, exits: 0, survives: Value::NONE });
    }

    fn frame(&mut self) -> &mut Frame {
        self.state.frames.last_mut().expect("the markers nest")
    }

    /// Notes what the phis of `block` take from their predecessor `slot`.
    fn record_arrival(&mut self, block: Block, slot: usize) {
        for &phi in self.source.phis(block) {
            let copy = self.copy_of(self.source.operand(phi, slot));
            self.state.arrivals.push(copy);
        }
    }

    /// Makes the last values in `arrivals` the copies of the phis of `block`, and drops all from `first` on.
    fn arrive(&mut self, block: Block, first: usize) {
        for &phi in self.source.phis(block).iter().rev() {
            let copy = self.state.arrivals.pop().expect("one per phi");
            self.define(self.source.result(phi), copy);
        }
        self.state.arrivals.truncate(first);
    }

    /// Treats a condition of the source, and what it implies, as known.
    fn assume(&mut self, condition: Value, truth: bool, depth: u32) {
        let (source, inst) = (self.source, self.source.definition(condition));
        if inst.is_none() {
            return;
        }
        let constant = self.builder.boolean(truth);
        let real = std::mem::replace(&mut self.state.copies[condition], constant);
        self.state.assumptions.push((condition, real));
        match (source.producer(condition), truth) {
            _ if depth == 3 => {}
            (Op::Not, _) => self.assume(source.operand(inst, 0), !truth, depth + 1),
            (Op::And, true) | (Op::Or, false) => {
                source.operands(inst).iter().for_each(|&operand| self.assume(operand, truth, depth + 1));
            }
            _ => {}
        }
    }

    fn forget_assumptions(&mut self, first: usize) {
        for (condition, copy) in self.state.assumptions.drain(first..).rev() {
            self.state.copies[condition] = copy;
        }
    }

    /// The copy of the condition on which the block ends, and its truth if that is known.
    fn condition(&mut self, block: Block) -> (Value, Option<bool>) {
        let copy = self.copy_of(self.source.operand(self.source.terminator(block), 0));
        (copy, (self.builder.shader.producer(copy) <= Op::Const).then(|| self.builder.as_constant(copy) == Some(1)))
    }

    fn assume_condition(&mut self, block: Block, truth: bool) {
        self.assume(self.source.operand(self.source.terminator(block), 0), truth, 0);
    }

    fn hint(&self, block: Block) -> Modifiers {
        let flags = self.source.get::<Modifiers>(self.source.terminator(block));
        Modifiers(flags.0 & (Modifiers::FLATTEN | Modifiers::KEEP).0)
    }
}
