//! Branches for the structure markers, and the plain blocks between them.

use super::Linearizer;
use crate::code::{self, native};
use crate::isa::{self, Class, Format, Location};
use crate::select::{masks, null_export};
use crate::summary::{Nature, Summary};
use kiln_engine::ir::*;
use kiln_engine::{Block, Inst, Value};

/// A divergent branch that costs less than this runs even when no lane takes it.
const SKIP_THRESHOLD: u32 = 24;
pub(super) const UNSKIPPABLE: u32 = SKIP_THRESHOLD;

/// What running the instruction without active lanes costs. Some must not run that way at all.
#[inline]
pub(super) const fn skip_cost(op: isa::Op) -> u32 {
    const COSTS: [u8; Class::ALL.len()] = {
        let (mut costs, mut index) = ([0; _], 0);
        while index < Class::ALL.len() {
            costs[index] = match Class::ALL[index] {
                Class::Smem | Class::Export | Class::Branch | Class::Message | Class::Barrier => UNSKIPPABLE as u8,
                Class::Sample => 16,
                Class::Vmem | Class::Ds => 6,
                Class::QuarterRate | Class::Transcendental => 3,
                Class::Double | Class::DoubleAdd | Class::DoubleConvert | Class::DoubleTranscendental | Class::Wmma => {
                    12
                }
                _ => 1,
            };
            index += 1;
        }
        costs
    };
    COSTS[Nature::of(op).class as usize] as u32
}

fn opposite(branch: isa::Op) -> Option<isa::Op> {
    use isa::Op::*;
    let pairs =
        [[s_cbranch_scc0, s_cbranch_scc1], [s_cbranch_vccz, s_cbranch_vccnz], [s_cbranch_execz, s_cbranch_execnz]];
    pairs.iter().find_map(|pair| pair.iter().position(|&op| op == branch).map(|index| pair[1 - index]))
}

/// A branch over a part of an `if`, which may turn out not to be worth it.
#[derive(Clone, Copy)]
struct Skip {
    /// Its place in the code, if there is one.
    branch: Option<usize>,
    cost_before: u64,
}

/// A branch's immediate is a label until the end. The first labels are the structured blocks'.
#[derive(Default)]
pub(super) struct Flow {
    /// The place in the code of each label.
    labels: Vec<usize>,
    /// The place of the last label that a branch goes to.
    last_target: usize,
    /// The place of each branch, some of which were taken back.
    branches: Vec<usize>,
    skips: Vec<Skip>,
    pub(super) cost: u64,
    early_exit: Option<usize>,
    /// The label of the last instruction, if the prologue branches there.
    pub(super) end: Option<usize>,
    /// The places of the instructions that were taken back.
    holes: Vec<usize>,
    /// The positions at which the plain blocks start, and the end.
    starts: Vec<u32>,
}

impl Linearizer<'_> {
    pub(super) fn start_flow(&mut self) {
        let flow = &mut self.scratch.flow;
        flow.labels.clear();
        flow.labels.resize(self.shader.count::<Block>(), 0);
        flow.skips.clear();
        flow.branches.clear();
        flow.holes.clear();
        (flow.last_target, flow.early_exit, flow.end) = (0, None, None);
    }

    /// Adds an instruction that is final.
    #[inline(never)]
    pub(super) fn push(&mut self, inst: Inst, cost: u32) {
        self.push_summarised(inst, Summary::gather(self.shader, inst), cost);
    }

    #[inline(always)]
    fn push_summarised(&mut self, inst: Inst, summary: Summary, cost: u32) {
        self.summaries.set(inst, summary);
        self.scratch.code.push(inst);
        self.scratch.flow.cost += u64::from(cost);
    }

    pub(super) fn take_back(&mut self, place: usize) {
        if std::mem::replace(&mut self.scratch.code[place], Inst::NONE).is_some() {
            self.scratch.flow.holes.push(place);
        }
    }

    pub(super) fn new_label(&mut self) -> usize {
        self.scratch.flow.labels.push(0);
        self.scratch.flow.labels.len() - 1
    }

    pub(super) fn place_label(&mut self, label: usize) {
        self.scratch.flow.labels[label] = self.scratch.code.len();
        self.scratch.flow.last_target = self.scratch.code.len();
    }

    /// Returns the branch's place. It costs nothing yet.
    pub(super) fn branch(&mut self, op: isa::Op, label: usize) -> usize {
        let op = self.test_vcc_directly(op);
        let inst = self.create(native(Op::NativeEffect, op).with(label as u64), &[], &[]);
        self.scratch.flow.branches.push(self.scratch.code.len());
        self.push_summarised(inst, Summary::without_operands(op), 0);
        self.scratch.code.len() - 1
    }

    /// Replaces a comparison of VCC with zero by the branch that does it itself.
    fn test_vcc_directly(&mut self, branch: isa::Op) -> isa::Op {
        let Some((place, inst, op)) = self.last_instruction() else { return branch };
        let tests_vcc = op == self.by_wave(masks::IS_NOT)
            && self
                .shader
                .operands(inst)
                .iter()
                .map(|&operand| self.location(operand))
                .eq([Location::VCC, Location::ZERO]);
        match branch {
            isa::Op::s_cbranch_scc0 | isa::Op::s_cbranch_scc1 if tests_vcc => {
                self.take_back(place);
                if branch == isa::Op::s_cbranch_scc0 { isa::Op::s_cbranch_vccz } else { isa::Op::s_cbranch_vccnz }
            }
            _ => branch,
        }
    }

    /// The last instruction, if nothing branches to the place after it.
    pub(super) fn last_instruction(&self) -> Option<(usize, Inst, isa::Op)> {
        let place = self.scratch.code.len().checked_sub(1).filter(|&place| place >= self.scratch.flow.last_target)?;
        let inst = Some(self.scratch.code[place]).filter(|inst| inst.is_some())?;
        Some((place, inst, code::machine_op(self.shader.get(inst))?))
    }

    /// Returns the position of the block's first instruction that is still to do.
    pub(super) fn enter_block(&mut self, block: Block) -> usize {
        let mut first = self.shader.span(block).start;
        let marker = (block.0 > 0).then(|| self.shader.terminator(block.previous()));
        match marker.map(|marker| self.shader.op(marker)) {
            Some(Op::BreakIf) => return self.shader.span(block).end - 1,
            None | Some(Op::If | Op::Break) => {}
            _ => self.place_label(block.index()),
        }
        self.enter_float_mode(block);
        if marker
            .is_some_and(|marker| self.shader.op(marker) == Op::Else && self.shader.has(marker, Modifiers::DIVERGENT))
        {
            let flip = self.shader.insts(block).iter().position(|&inst| self.shader.op(inst) == Op::MaskChange);
            let through_flip = first..first + flip.map_or(0, |flip| flip + 1);
            first = through_flip.end;
            self.instructions(through_flip);
            let after = self.shader.get::<Construct>(block.previous()).after;
            let branch = flip.map(|_| self.branch(isa::Op::s_cbranch_execz, after.index()));
            self.open_skip(branch);
        }
        first
    }

    fn open_skip(&mut self, branch: Option<usize>) {
        self.scratch.flow.skips.push(Skip { branch, cost_before: self.scratch.flow.cost });
    }

    /// The innermost skip's branch, and whether what it passes costs less than `threshold`.
    fn close_skip(&mut self, threshold: u32) -> Option<(usize, bool)> {
        let skip = self.scratch.flow.skips.pop().expect("the marker closes a branch");
        let is_cheap = self.scratch.flow.cost - skip.cost_before < threshold.into();
        self.scratch.flow.cost += if is_cheap { 0 } else { 2 };
        skip.branch.map(|place| (place, is_cheap))
    }

    pub(super) fn terminator(&mut self, block: Block) {
        let marker = self.shader.terminator(block);
        let (branch, divergent) =
            (code::machine_op(self.shader.get(marker)), self.shader.has(marker, Modifiers::DIVERGENT));
        let Construct { opener, after } = self.shader.get(block);
        self.scratch.current = Some(marker);
        match self.shader.op(marker) {
            Op::If => {
                let place = branch.map(|op| self.branch(op, self.shader.get::<Edges>(block).successors[1].index()));
                self.open_skip(place);
            }
            Op::Else if !divergent => {
                // With nothing in the then branch, the one branch can skip the other side instead.
                let flipped = self.close_skip(1).filter(|&(_, is_empty)| is_empty).and_then(|(place, _)| {
                    let inst = self.scratch.code[place];
                    self.shader.get_mut::<Opcode>(inst).machine =
                        opposite(code::machine_op(self.shader.get(inst))?)? as u16;
                    self.shader.set(inst, Immediate(after.0.into()));
                    self.summaries.renew(self.shader, inst);
                    Some(place)
                });
                let place = flipped.unwrap_or_else(|| self.branch(isa::Op::s_branch, after.index()));
                self.open_skip(Some(place));
            }
            Op::Else | Op::EndIf => {
                if let Some((place, true)) = self.close_skip(if divergent { SKIP_THRESHOLD } else { 1 }) {
                    self.take_back(place);
                }
            }
            Op::BreakIf => self.break_if(block, marker, branch, after),
            Op::EndLoop => {
                let leaves = self
                    .last_instruction()
                    .filter(|&(_, inst, _)| self.shader.immediate::<u64>(inst) == after.0.into());
                match leaves.and_then(|(place, _, op)| Some((place, opposite(op)?))) {
                    Some((place, stays)) => {
                        self.take_back(place);
                        self.branch(stays, opener.next().index())
                    }
                    None => self.branch(isa::Op::s_branch, opener.next().index()),
                };
                self.scratch.flow.cost += u64::from(UNSKIPPABLE);
            }
            Op::End => {
                if let Some(label) = self.scratch.flow.end {
                    self.place_label(label);
                }
                self.emit_as(native(Op::NativeEffect, isa::Op::s_endpgm), &[], &[]);
            }
            _ => {}
        }
    }

    /// Also emits the block of the lanes that leave, in which scalar copies come last.
    fn break_if(&mut self, block: Block, marker: Inst, op: Option<isa::Op>, exit: Block) {
        let Some(mut leaves) = op else { return };
        let mut edge = self.shader.span(block.next());
        edge.end -= 1;
        if let Some(&condition) = self.shader.operands(marker).first() {
            let is_scalar_copy = |&position: &usize| {
                let inst = self.shader.order[position];
                self.shader.op(inst) == Op::Copy && self.shader.ty(self.shader.result(inst)).file == File::Scalar
            };
            let by_lane = edge.start..edge.clone().next_back().filter(is_scalar_copy).unwrap_or(edge.end);
            edge.start = by_lane.end;
            let (exec, new_exec) = (self.mask(Location::EXEC), self.mask(Location::EXEC));
            if !by_lane.is_empty() {
                let saved = self.spare_pair(0);
                let [saved, copy, leaving] = [saved, saved, Location::EXEC].map(|location| self.mask(location));
                let is_inverted = leaves == self.by_wave(masks::AND);
                self.emit(self.by_wave(masks::MOV), &[copy], &[exec]);
                self.emit(
                    self.by_wave(if is_inverted { masks::AND_NOT } else { masks::AND }),
                    &[leaving],
                    &[exec, condition],
                );
                self.instructions(by_lane);
                self.emit(self.by_wave(masks::AND_NOT), &[new_exec], &[saved, exec]);
            } else if !self.compare_into_exec(marker, new_exec) {
                self.emit(leaves, &[new_exec], &[exec, condition]);
            }
            leaves = isa::Op::s_cbranch_execz;
        }
        if edge.is_empty() {
            self.branch(leaves, exit.index());
            return;
        }
        let stay = self.new_label();
        if let Some(stays) = opposite(leaves) {
            self.branch(stays, stay);
        }
        self.instructions(edge);
        self.branch(isa::Op::s_branch, exit.index());
        self.place_label(stay);
    }

    /// Turns the comparison that only the `break_if` reads into one that keeps the lanes for which it fails.
    fn compare_into_exec(&mut self, marker: Inst, exec: Value) -> bool {
        let Some((_, inst, op)) = self.last_instruction() else { return false };
        let is_own =
            self.shader.has(marker, Modifiers::GLUED) && self.shader.results(inst) == self.shader.operands(marker);
        let keeps = op.info().inverse.and_then(|inverse| inverse.info().cmpx).filter(|_| is_own);
        let Some(keeps) = keeps else { return false };
        self.shader.get_mut::<Opcode>(inst).machine = keeps as u16;
        if self.device.generation >= isa::Generation::Gfx10 {
            self.shader.set_results(inst, &[exec]);
        }
        self.summaries.renew(self.shader, inst);
        true
    }

    /// A scalar write of EXEC or of another fixed register, or the branch that ends a wave without pixels.
    pub(super) fn mask_change(&mut self, inst: Inst, op: isa::Op) {
        if op.info().class == Class::Branch {
            let label = self.scratch.flow.early_exit.unwrap_or_else(|| self.new_label());
            self.scratch.flow.early_exit = Some(label);
            self.branch(op, label);
            self.scratch.flow.cost += 1;
            return;
        }
        if self.writes_only_exec(inst, op) && !self.reads_exec(inst) {
            self.drop_dead_exec_writes();
        }
        self.push(inst, if op.info().class == Class::Message { UNSKIPPABLE } else { 1 });
    }

    fn writes_only_exec(&self, inst: Inst, op: isa::Op) -> bool {
        let first = self.shader.results(inst).first();
        !op.info().writes_exec && first.is_some_and(|&result| self.location(result) == Location::EXEC)
    }

    fn reads_exec(&self, inst: Inst) -> bool {
        self.shader.operands(inst).iter().any(|&operand| self.location(operand) == Location::EXEC)
    }

    /// Takes back the writes of EXEC that only other scalar arithmetic has followed.
    fn drop_dead_exec_writes(&mut self) {
        const REACH: usize = 16;
        for place in (0..self.scratch.code.len()).rev().take(REACH) {
            let inst = self.scratch.code[place];
            if inst.is_none() {
                continue;
            }
            let Some(op) = code::machine_op(self.shader.get(inst)) else { return };
            let is_arithmetic = matches!(op.info().format, Format::Sop1 | Format::Sop2 | Format::Sopc);
            if is_arithmetic && self.writes_only_exec(inst, op) {
                self.take_back(place);
            } else if !is_arithmetic || op.info().writes_exec || self.reads_exec(inst) {
                return;
            }
        }
    }

    /// Replaces the structured blocks by plain ones.
    pub(super) fn finish_flow(&mut self) {
        if let Some(label) = self.scratch.flow.early_exit {
            self.place_label(label);
            let (exec, absent, none) =
                (self.mask(Location::EXEC), self.word(Location::NONE), self.mask_constant(false));
            self.emit(self.by_wave(masks::MOV), &[exec], &[none]);
            self.emit_as(
                native(Op::NativeEffect, isa::Op::exp).with(null_export(self.device).pack()),
                &[],
                &[absent; 4],
            );
            self.emit_as(native(Op::NativeEffect, isa::Op::s_endpgm), &[], &[]);
        }
        self.make_blocks();
    }

    fn make_blocks(&mut self) {
        let (shader, code) = (&mut *self.shader, &self.scratch.code);
        let Flow { labels, branches, holes, starts, .. } = &mut self.scratch.flow;
        holes.sort_unstable();
        shader.order.clear();
        let rest = holes.iter().fold(0, |start, &hole| {
            shader.order.extend_from_slice(&code[start..hole]);
            hole + 1
        });
        shader.order.extend_from_slice(&code[rest..]);
        let position = |place: usize| (place - holes.partition_point(|&hole| hole < place)) as u32;
        branches.retain(|&place| code[place].is_some());
        starts.clear();
        starts.push(0);
        for &place in &*branches {
            let target = position(labels[shader.immediate::<u64>(code[place]) as usize]);
            shader.set(code[place], Immediate(target.into()));
            starts.extend([position(place) + 1, target]);
        }
        starts.push(shader.order.len() as u32);
        starts.sort_unstable();
        starts.dedup();
        shader.truncate_blocks(Block(0));
        let (mut changes, mut mode) = (&self.scratch.modes.changes[..], shader.info.fp_mode);
        let mut branches = &branches[..];
        for (&start, &end) in starts.iter().zip(&starts[1..]) {
            while let [(place, next), later @ ..] = changes
                && position(*place) <= start
            {
                (changes, mode) = (later, *next);
            }
            let (block, last) = (shader.add_block(mode), shader.order[end as usize - 1]);
            let stops = matches!(code::machine_op(shader.get(last)), Some(isa::Op::s_branch | isa::Op::s_endpgm));
            let mut successors = [if stops { Block::NONE } else { block.next() }, Block::NONE];
            if let [place, later @ ..] = branches
                && code[*place] == last
            {
                let target = shader.immediate::<u64>(last) as u32;
                let target = Block(starts.partition_point(|&start| start < target) as u32);
                shader.set(last, Immediate(target.0.into()));
                (successors[usize::from(!stops)], branches) = (target, later);
            }
            shader.set(block, Span { start, end });
            shader.set(block, Edges { successors, ..Edges::default() });
        }
    }
}
