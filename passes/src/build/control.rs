//! Branches, loops and phis, and the flattening of small branches.

use super::{Builder, bounds};
use crate::lowering::Values;
use kiln_engine::ir::{DefiningBlock, MemoryAccess, Modifiers, Op, Opcode, Operands, Space, Span, Traits, Type};
use kiln_engine::store::{NewInst, NewValue};
use kiln_engine::{Block, Inst, Shader, Value};

/// Takes the place of `Tuning::flatten_cost` where the source asks for selects.
const HINTED_FLATTEN_COST: u32 = 64;

/// What an instruction costs where it runs without need, if it may.
#[inline]
pub(crate) fn speculation_cost(shader: &Shader, inst: Inst) -> Option<u32> {
    let op = shader.op(inst);
    let is_fixed = |index| shader.producer(shader.operand(inst, index)) == Op::Const;
    let is_safe = match op {
        // Its last operand is the index, or once it is lowered, the offset.
        Op::Descriptor => is_fixed(shader.operands(inst).len() - 1),
        _ if shader.get::<Opcode>(inst).is_machine() => op.is(Traits::SPECULATABLE),
        Op::LoadInvariant => shader.immediate::<MemoryAccess>(inst).space == Space::PushConstant && is_fixed(1),
        _ => op.is(Traits::SPECULATABLE),
    };
    is_safe.then(|| if op == Op::LoadInvariant { 0 } else { op.info().cost.into() })
}

/// An `if` or a loop, open or finished.
#[derive(Clone, Copy)]
struct Region {
    opener: Block,
    /// Of an `if`; `Value::NONE` marks a loop.
    condition: Value,
    else_block: Block,
    after: Block,
    /// A loop's range of `Control::open_breaks` while it is open, and of `Control::breaks` afterwards.
    breaks: (u32, u32),
}

/// The last `if` to close.
#[derive(Clone, Copy, Default)]
struct Merge {
    condition: Value,
    opener: Block,
    flattened: bool,
}

const OPEN: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Control {
    regions: Vec<Region>,
    /// Indices into `regions`, outermost first.
    nest: Vec<u32>,
    /// For each block: `OPEN` while it dominates the current one, then the region in which it lies directly.
    closed_in: Vec<u32>,
    open_blocks: Vec<Block>,
    /// Blocks that end in `break_if`.
    open_breaks: Vec<Block>,
    breaks: Vec<Block>,
    /// Phis are made after their blocks have filled, so they join the order last.
    phis: Vec<(Block, Inst)>,
    /// For each value: the phi that carries it out of its region, if there is one yet.
    escaped: Vec<Value>,
    merge: Merge,
    old_order: Vec<Inst>,
}

impl Control {
    pub(super) fn reset(&mut self) {
        self.regions.clear();
        self.nest.clear();
        self.closed_in.clear();
        self.open_blocks.clear();
        self.open_breaks.clear();
        self.breaks.clear();
        self.phis.clear();
        self.escaped.clear();
    }

    fn open_region(&mut self, opener: Block, condition: Value) {
        let breaks = (self.open_breaks.len() as u32, 0);
        self.nest.push(self.regions.len() as u32);
        self.regions.push(Region { opener, condition, else_block: Block::NONE, after: Block::NONE, breaks });
    }

    fn innermost(&self) -> usize {
        *self.nest.last().expect("a construct is open") as usize
    }
}

impl Builder<'_> {
    /// Takes the blocks of the innermost region out of scope.
    #[inline]
    fn close_scope(&mut self) {
        let control = &mut self.scratch.control;
        let region = control.innermost();
        let opener = control.regions[region].opener;
        while let Some(block) = control.open_blocks.pop_if(|block| *block > opener) {
            control.closed_in[block.index()] = region as u32;
        }
        self.all_in_scope = false;
    }

    /// How many branches and loops are open.
    #[inline]
    pub fn depth(&self) -> usize {
        self.scratch.control.nest.len()
    }

    /// Opens an `if`. Callers skip the dead branch of a constant condition themselves.
    pub fn begin_if(&mut self, condition: Value, hint: Modifiers) {
        self.scratch.control.open_region(self.block, condition);
        self.terminate(NewInst::from(Op::If).flagged(hint), &[condition]);
        self.start_block();
        self.scratch.variables.enter_branch();
    }

    pub fn begin_else(&mut self) {
        self.scratch.variables.leave_then();
        self.terminate(Op::Else.into(), &[]);
        self.close_scope();
        self.start_block();
        let region = self.scratch.control.innermost();
        self.scratch.control.regions[region].else_block = self.block;
    }

    /// Closes an `if`, with or without an else branch. [`Builder::merge`] then joins values from the two.
    pub fn end_if(&mut self) {
        let index = self.scratch.control.innermost();
        if self.scratch.control.regions[index].else_block.is_none() {
            self.begin_else();
        }
        let region = self.scratch.control.regions[index];
        let flattened = self.can_flatten(region);
        self.close_scope();
        self.scratch.control.nest.pop();
        if flattened {
            self.flatten(region);
        } else {
            self.terminate(Op::EndIf.into(), &[]);
            self.start_block();
            self.scratch.control.regions[index].after = self.block;
        }
        self.scratch.control.merge = Merge { condition: region.condition, opener: region.opener, flattened };
        self.merge_variables();
    }

    /// The value that comes out of the `if` that just closed.
    pub fn merge(&mut self, from_then: Value, from_else: Value) -> Value {
        let Merge { condition, opener, flattened } = self.scratch.control.merge;
        let (from_then, from_else) = (self.reach_within(from_then, opener), self.reach_within(from_else, opener));
        let (from_then, from_else) = (self.given(condition, true, from_then), self.given(condition, false, from_else));
        let cheap = |value| self.is_in_scope(value) && matches!(self.shader.producer(value), Op::Undef);
        match (cheap(from_then), cheap(from_else)) {
            _ if from_then == from_else => from_then,
            (true, _) if self.is_in_scope(from_else) => from_else,
            (_, true) if self.is_in_scope(from_then) => from_then,
            _ if flattened || self.is_in_scope(from_then) && self.is_in_scope(from_else) => {
                self.select(condition, from_then, from_else)
            }
            _ => self.joining_phi(self.block, &[from_then, from_else]),
        }
    }

    /// A constant for a Boolean that is the condition or its opposite, where the condition has this truth.
    fn given(&mut self, condition: Value, truth: bool, value: Value) -> Value {
        if value == condition {
            return self.boolean(truth);
        }
        let may_be_opposite = |value| self.shader.producer(value) == Op::Not || self.is_invertible_comparison(value);
        let is_candidate = self.ty(value) == Type::BOOL && (may_be_opposite(value) || may_be_opposite(condition));
        if is_candidate && self.is_in_scope(value) && self.unary(Op::Not, value) == condition {
            self.boolean(!truth)
        } else {
            value
        }
    }

    fn can_flatten(&self, region: Region) -> bool {
        if self.block != region.opener.next().next() {
            return false;
        }
        let marker = self.shader.span(region.opener).end - 1;
        let hint = self.shader.get::<Modifiers>(self.shader.order[marker]);
        let budget = match hint {
            _ if hint.has(Modifiers::FLATTEN) => HINTED_FLATTEN_COST,
            _ if hint.has(Modifiers::KEEP) => 0,
            _ => self.shader.info.tuning.flatten_cost.into(),
        };
        let spend = |budget: u32, &inst: &Inst| match self.shader.op(inst) {
            Op::Else | Op::Demote => Some(budget),
            _ => budget.checked_sub(speculation_cost(self.shader, inst)?),
        };
        self.shader.order[marker + 1..].iter().try_fold(budget, spend).is_some()
    }

    /// Moves both branches into the block before them.
    fn flatten(&mut self, region: Region) {
        let marker = self.shader.span(region.opener).end - 1;
        let mut body = std::mem::take(&mut self.scratch.control.old_order);
        body.clear();
        body.extend(self.shader.order.drain(marker..).skip(1));
        self.block = region.opener;
        self.shader.truncate_blocks(region.opener.next());
        self.scratch.control.closed_in.truncate(region.opener.next().index());
        self.all_in_scope = self.scratch.control.open_blocks.len() == self.scratch.control.closed_in.len();
        for &inst in &body {
            for index in 0..self.shader.results(inst).len() {
                self.shader.set(self.shader.results(inst)[index], DefiningBlock(region.opener));
            }
        }
        // Demotions go last, so that their conditions find every value of the branches in place.
        let stays = |op| !matches!(op, Op::Else | Op::Demote);
        for &inst in &body {
            if stays(self.shader.op(inst)) {
                self.shader.order.push(inst);
            }
        }
        let mut in_else = false;
        for &inst in &body {
            in_else |= self.shader.op(inst) == Op::Else;
            if self.shader.op(inst) == Op::Demote {
                let taken = if in_else { self.unary(Op::Not, region.condition) } else { region.condition };
                let condition = self.binary(Op::And, taken, self.shader.operand(inst, 0));
                self.effect(Op::Demote, &[condition]);
            }
        }
        self.scratch.control.old_order = body;
    }

    pub fn begin_loop(&mut self, hint: Modifiers) {
        self.scratch.control.open_region(self.block, Value::NONE);
        self.terminate(NewInst::from(Op::Loop).flagged(hint), &[]);
        self.start_block();
        self.scratch.variables.enter_loop(self.block);
        self.forget_memory();
    }

    /// A phi in the header of the innermost construct, which is a loop. [`Builder::repeat_with`] completes it.
    pub fn loop_phi(&mut self, first: Value) -> Value {
        let header = self.scratch.control.regions[self.scratch.control.innermost()].opener.next();
        self.phi(header, &[first, first])
    }

    pub fn repeat_with(&mut self, phi: Value, next: Value) {
        self.shader.operands_mut(self.shader.definition(phi))[1] = next;
    }

    /// Leaves the innermost construct, which is a loop. Tells whether that can happen, and so made a `break`.
    pub fn break_if(&mut self, condition: Value) -> bool {
        let possible = self.as_constant(condition) != Some(0);
        if possible {
            self.emit_break(condition);
        }
        possible
    }

    fn emit_break(&mut self, condition: Value) {
        debug_assert!(self.scratch.control.regions[self.scratch.control.innermost()].condition.is_none());
        self.scratch.variables.record_break();
        self.scratch.control.open_breaks.push(self.block);
        self.terminate(Op::BreakIf.into(), &[condition]);
        self.start_block();
        self.terminate(Op::Break.into(), &[]);
        self.start_block();
    }

    /// Closes a loop. One without a `break` gets one that is never taken.
    pub fn end_loop(&mut self) {
        let index = self.scratch.control.innermost();
        let first_break = self.scratch.control.regions[index].breaks.0 as usize;
        if self.scratch.control.open_breaks.len() == first_break {
            let never = self.boolean(false);
            self.emit_break(never);
        }
        self.complete_loop_phis();
        self.terminate(Op::EndLoop.into(), &[]);
        self.close_scope();
        self.start_block();
        let control = &mut self.scratch.control;
        let start = control.breaks.len() as u32;
        control.breaks.extend(control.open_breaks.drain(first_break..));
        control.regions[index].breaks = (start, control.breaks.len() as u32);
        control.regions[index].after = self.block;
        control.nest.pop();
        self.leave_loop_variables();
    }

    /// The value that comes out of the loop that just closed, given the one at each `break`.
    pub fn exit_phi(&mut self, at_breaks: &[Value]) -> Value {
        let control = &self.scratch.control;
        let opener = control.regions[control.closed_in[self.block.previous().index()] as usize].opener;
        let at_breaks: Values = at_breaks.iter().map(|&value| self.reach_within(value, opener)).collect();
        if at_breaks.iter().all(|&value| value == at_breaks[0]) {
            return self.reach(at_breaks[0]);
        }
        self.joining_phi(self.block, &at_breaks)
    }

    /// Whether the value's definition dominates the current block.
    #[inline(always)]
    pub fn is_in_scope(&self, value: Value) -> bool {
        self.all_in_scope || self.dominates_here(self.shader.get::<DefiningBlock>(value).0)
    }

    #[inline]
    pub(super) fn dominates_here(&self, block: Block) -> bool {
        self.scratch.control.closed_in[block.index()] == OPEN
    }

    /// Makes a value from a finished branch or loop usable here, through phis that are undefined on the other paths.
    #[inline(always)]
    pub fn reach(&mut self, value: Value) -> Value {
        if self.is_in_scope(value) { value } else { self.reach_within(value, Block::NONE) }
    }

    /// As `reach`, but stops inside the construct that `boundary` opens.
    fn reach_within(&mut self, mut value: Value, boundary: Block) -> Value {
        while !self.is_in_scope(value) {
            let DefiningBlock(block) = self.shader.get(value);
            let control = &mut self.scratch.control;
            let region = control.regions[control.closed_in[block.index()] as usize];
            if region.opener == boundary {
                break;
            }
            // No path leads from the then branch of an open `if` to here, so any value will do.
            if region.after.is_none() {
                return self.undef(self.ty(value));
            }
            control.escaped.resize(self.shader.count::<Value>(), Value::NONE);
            if control.escaped[value.index()].is_none() {
                let undef = self.undef(self.ty(value));
                let pick = |defined: bool| if defined { value } else { undef };
                let operands: Values = if region.condition.is_some() {
                    Values::from_slice(&[pick(block < region.else_block), pick(block >= region.else_block)])
                } else {
                    let breaks = &self.scratch.control.breaks[region.breaks.0 as usize..region.breaks.1 as usize];
                    breaks.iter().map(|&exit| pick(block <= exit)).collect()
                };
                self.scratch.control.escaped[value.index()] = self.joining_phi(region.after, &operands);
            }
            value = self.scratch.control.escaped[value.index()];
        }
        value
    }

    /// A phi whose operands are all there, so that it has their bounds. An undefined one may hold any bits.
    fn joining_phi(&mut self, block: Block, operands: &[Value]) -> Value {
        let value = self.phi(block, operands);
        if let Some(joined) = operands.iter().map(|&operand| self.shader.get(operand)).reduce(bounds::either) {
            self.shader.set(value, joined);
        }
        value
    }

    pub(super) fn phi(&mut self, block: Block, operands: &[Value]) -> Value {
        let (phi, results) = (NewInst { line: self.line, ..Op::Phi.into() }, self.new_values(self.ty(operands[0])));
        let (inst, value) =
            self.shader.add_defining(phi, operands, NewValue { block: DefiningBlock(block), ..results }, 1);
        self.scratch.control.phis.push((block, inst));
        value
    }

    pub(super) fn start_block(&mut self) {
        self.block = self.shader.add_block(self.fp_mode);
        self.scratch.control.closed_in.push(OPEN);
        self.scratch.control.open_blocks.push(self.block);
    }

    pub(super) fn terminate(&mut self, marker: NewInst, operands: &[Value]) {
        self.append(marker, operands);
        self.shader.get_mut::<Span>(self.block).end = self.shader.order.len() as u32;
    }

    /// Replaces the loop phis of values that their loop does not change.
    fn drop_constant_phis(&mut self) {
        let (Control { phis, escaped: replacements, .. }, shader) = (&mut self.scratch.control, &mut *self.shader);
        replacements.clear();
        let replaced = |replacements: &[Value], value: Value| {
            replacements.get(value.index()).copied().filter(|other| other.is_some()).unwrap_or(value)
        };
        let mut first_dropped = Inst::NONE;
        phis.retain(|&(block, phi)| {
            if shader.op(shader.terminator(block.previous())) != Op::Loop {
                return true;
            }
            let [first, next] = [0, 1].map(|index| replaced(replacements, shader.operand(phi, index)));
            let changes = next != first && next != shader.result(phi) && shader.producer(next) != Op::Undef;
            if !changes {
                replacements.resize(shader.count::<Value>(), Value::NONE);
                replacements[shader.result(phi).index()] = first;
                first_dropped = first_dropped.min(phi);
            }
            changes
        });
        if first_dropped.is_some() {
            // Only a phi can use a value that is younger than itself.
            let later = (first_dropped.0..shader.column::<Operands>().len() as u32).map(Inst);
            for inst in phis.iter().map(|&(_, phi)| phi).filter(|&phi| phi < first_dropped).chain(later) {
                shader.operands_mut(inst).iter_mut().for_each(|operand| *operand = replaced(replacements, *operand));
            }
        }
    }

    pub(super) fn place_phis(&mut self) {
        let Control { phis, breaks, .. } = &mut self.scratch.control;
        if phis.is_empty() {
            return;
        }
        phis.sort_unstable_by_key(|(block, phi)| u64::from(block.0) << 32 | u64::from(phi.0));
        // Every loop has a break.
        if !breaks.is_empty() {
            self.drop_constant_phis();
        }
        let Control { phis, old_order, .. } = &mut self.scratch.control;
        let mut phis = phis.iter().peekable();
        self.shader.rewrite_order(old_order, |shader, block, insts| {
            while let Some(&(_, phi)) = phis.next_if(|(home, _)| *home == block) {
                shader.order.push(phi);
            }
            shader.order.extend_from_slice(insts);
        });
    }
}
