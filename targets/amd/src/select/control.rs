//! Branches, loops, phis and the execution mask.
//!
//! A divergent `if` narrows EXEC before its marker, flips it at the start of its else branch and restores it at the
//! merge; a divergent loop restores it at its exit. The marker of an `if` carries the branch that skips the then branch.
//! A `break_if` carries the branch that leaves, or else has a mask operand and the instruction that takes it from EXEC.

use super::Selector;
use super::boolean::masks;
use super::source::Source;
use crate::code::{SCALAR, VECTOR, VECTOR_HALF, native};
use crate::isa;
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::{Block, Inst, Value};

/// An open `if` or loop.
#[derive(Clone, Copy)]
pub(super) struct Open {
    divergent: bool,
    /// What `exec_copy` was outside. If the construct is divergent, only `Value::NONE` where nothing follows it.
    exec_copy: Value,
    /// The condition of a divergent `if` whose merge has Boolean phis.
    condition: Source,
}

impl Selector<'_> {
    pub(super) fn depth(&self) -> usize {
        self.scratch.constructs.len()
    }

    pub(super) fn is_divergent(&self) -> bool {
        self.scratch.constructs.iter().any(|open| open.divergent)
    }

    pub(super) fn find_tail(&mut self) {
        let mid = self.mid;
        let is_idle = |&block: &Block| {
            mid.span(block).len() == 1 && matches!(mid.op(mid.terminator(block)), Op::Else | Op::EndIf | Op::End)
        };
        let idle = mid.blocks().rev().take_while(is_idle).last();
        self.tail = idle.filter(|_| !self.helpers.needs_null_export(self.device)).unwrap_or(Block::NONE);
    }

    /// An instruction after which other lanes are active.
    pub(super) fn change_mask(
        &mut self,
        new: NewInst,
        operands: &[Value],
        mut result: Value,
        constraints: Constraints,
    ) {
        // A fixed register is no one instruction's result, so it gets a value of its own.
        if !self.out.ty(result).is_allocated() {
            let fixed = result;
            result = self.out.add_floating(Op::Fixed, self.out.ty(fixed));
            self.out.set(result, self.out.register(fixed));
        }
        self.emit(new, operands, &[result], constraints);
        self.epoch = self.next_inst();
        self.exec_copy = Value::NONE;
    }

    pub(super) fn set_exec(&mut self, ops: [isa::Op; 2], operands: &[Value]) {
        self.change_mask(native(Op::MaskChange, self.by_wave(ops)), operands, self.exec, Constraints::default());
    }

    fn saved_exec(&mut self) -> Value {
        if self.exec_copy.is_none() {
            self.exec_copy =
                self.emit_value(native(Op::NativeCrossLane, self.by_wave(masks::MOV)), self.mask, &[self.exec]);
        }
        self.exec_copy
    }

    /// Keeps only the lanes in which the condition holds. Returns the former mask if `saves`.
    pub(super) fn narrow_exec(&mut self, condition: Source, saves: bool) -> Value {
        // A merged shader starts with any EXEC, so the branches of its prologue set it from scratch.
        let is_prologue = self.abi.starts_without_lanes() && self.depth() == 0;
        let known = self.exec_copy;
        if is_prologue
            && self.wave64
            && let Some(inst) = self.deferred(condition)
        {
            let field = self.get(self.mid.operand(inst, 0));
            let field = self.scalar(field);
            self.set_exec([isa::Op::s_bfe_u64; 2], &[known, field]);
            return known;
        }
        if let Some((op, sources)) = self.vector_comparison(condition)
            && let Some(op) = op.info().cmpx
        {
            let saved = if saves { self.saved_exec() } else { known };
            self.valu_as(native(Op::MaskChange, op), op, &sources);
            return saved;
        }
        let mask = self.forced(condition);
        let inverted = mask.has(Source::NEG);
        let save = self.by_wave(if inverted { masks::AND_NOT_SAVE } else { masks::AND_SAVE });
        if saves && known.is_none() && self.device.has(save) {
            let saved = self.out.add_value(self.mask);
            self.change_mask(native(Op::MaskChange, save), &[mask.value()], saved, Constraints::default());
            return saved;
        }
        let saved = if saves { self.saved_exec() } else { known };
        // Where EXEC is not read, a restore just before becomes dead.
        let active = if known.is_some() && (saves || is_prologue) { known } else { self.exec };
        self.set_exec(if inverted { masks::AND_NOT } else { masks::AND }, &[active, mask.value()]);
        saved
    }

    /// The mask of as many lanes as bits 16 to 22 of the operand say.
    pub(super) fn first_lanes(&mut self, inst: Inst) -> Source {
        let (all, field) = (self.constant_source(Type::B64, u64::MAX), self.get(self.mid.operand(inst, 0)));
        let words = self.salu_wide(isa::Op::s_bfe_u64, &[all, field]);
        Source::new(if self.wave64 { self.joined(self.mask, [words.value(), words.high()]) } else { words.value() }, 0)
    }

    /// The marker with the branch that is taken where a uniform condition holds, once that has been tested.
    fn branch_on(&mut self, marker: NewInst, condition: Source) -> NewInst {
        let branch = |op: isa::Op| NewInst { opcode: Opcode { machine: op as u16, ..marker.opcode }, ..marker };
        match self.constant_of(condition.without(Source::NEG)) {
            Some(bits) if (bits != 0) == condition.has(Source::NEG) => marker,
            Some(_) => branch(isa::Op::s_branch),
            None => branch(if self.test(condition) { isa::Op::s_cbranch_scc0 } else { isa::Op::s_cbranch_scc1 })
                .flagged(Modifiers::GLUED),
        }
    }

    #[inline(never)]
    pub(super) fn terminator(&mut self, inst: Inst) {
        let (mid, op) = (self.mid, self.mid.op(inst));
        let divergent = mid.has(inst, Modifiers::DIVERGENT);
        let mut marker = NewInst::from(op).flagged(Modifiers::DIVERGENT.when(divergent));
        let mut leaving = None;
        let after = mid.get::<Construct>(self.block).after;
        match op {
            Op::If => {
                self.try_dropping_helpers();
                let (mut condition, mut exec_copy) = (self.get(mid.operand(inst, 0)), self.exec_copy);
                if divergent {
                    if mid.phis(after).iter().any(|&phi| mid.ty(mid.result(phi)) == Type::BOOL) {
                        condition = self.forced(condition);
                    }
                    let is_last = mid.get::<Edges>(self.block).successors[1] >= self.tail;
                    exec_copy = self.narrow_exec(condition, !is_last);
                    exec_copy = if is_last { Value::NONE } else { exec_copy };
                    marker.opcode.machine = isa::Op::s_cbranch_execz as u16;
                    marker = marker.flagged(Modifiers::GLUED);
                } else {
                    marker = self.branch_on(marker, condition.negated());
                }
                self.scratch.constructs.push(Open { divergent, exec_copy, condition });
            }
            Op::Loop => {
                self.try_dropping_helpers();
                self.feed_phis(self.block, false);
                let exec_copy = match divergent {
                    true if after >= self.tail => Value::NONE,
                    true => self.saved_exec(),
                    false => self.exec_copy,
                };
                self.scratch.constructs.push(Open { divergent, exec_copy, condition: Source::NONE });
                self.exec_copy = if divergent { Value::NONE } else { exec_copy };
            }
            Op::BreakIf => {
                let leaves_by_lane = divergent && !mid.is_uniform(mid.operand(inst, 0));
                self.feed_phis(self.block.next(), leaves_by_lane);
                let condition = self.get(mid.operand(inst, 0));
                if leaves_by_lane {
                    let fresh = self.vector_comparison(condition);
                    let mask = match fresh {
                        Some((op, sources)) => self.valu(op, &sources),
                        None => self.forced(condition),
                    };
                    marker.opcode.machine =
                        self.by_wave(if mask.has(Source::NEG) { masks::AND } else { masks::AND_NOT }) as u16;
                    marker = marker.flagged(Modifiers::GLUED.when(fresh.is_some()));
                    (leaving, self.exec_copy) = (Some(mask.value()), Value::NONE);
                } else {
                    marker = self.branch_on(marker, condition);
                }
            }
            Op::Else | Op::EndIf | Op::EndLoop => self.feed_phis(self.block, false),
            Op::End => self.end_fragment(),
            _ => {}
        }
        self.emit_effect(marker, leaving.as_slice());
    }

    /// Places the block's phis and sets its active lanes.
    #[inline(never)]
    pub(super) fn enter_block(&mut self, phis: &[Inst]) {
        let (mid, before) = (self.mid, self.mid.op(self.mid.terminator(self.block.previous())));
        let open = *self.scratch.constructs.last().expect("a marker precedes the block");
        let is_divergent_merge = open.divergent && before == Op::EndIf;
        for &phi in phis.iter().filter(|&&phi| !(is_divergent_merge && needs_no_phi(mid, phi))) {
            let source = self.scratch.sources[mid.result(phi)];
            for value in [source.value(), source.high()].into_iter().filter(|value| value.is_some()) {
                self.out.order.push(self.out.definition(value));
            }
        }
        if matches!(before, Op::Else | Op::EndIf | Op::EndLoop) {
            if open.divergent && open.exec_copy.is_some() {
                match before {
                    Op::Else => self.set_exec(masks::AND_NOT, &[open.exec_copy, self.exec]),
                    _ => self.set_exec(masks::MOV, &[open.exec_copy]),
                }
            }
            self.exec_copy = if open.divergent && before == Op::Else { Value::NONE } else { open.exec_copy };
        }
        if matches!(before, Op::EndIf | Op::EndLoop) {
            self.scratch.constructs.pop();
            for &phi in phis.iter().filter(|&&phi| open.divergent && mid.ty(mid.result(phi)) == Type::BOOL) {
                let source = if is_divergent_merge {
                    let [from_then, from_else, _] = self.operands(phi);
                    self.select_masks(open.condition, from_then, from_else)
                } else {
                    let sources = [self.uint(0), Source::word(self.scratch.sources[mid.result(phi)].value())];
                    self.valu(isa::Op::v_cmp_ne_u32, &sources)
                };
                self.set(mid.result(phi), source);
            }
        }
    }

    /// Whether a uniform value is or will probably be in a VGPR.
    fn tends_to_vgpr(&self, value: Value, depth: u32) -> bool {
        let source = self.scratch.sources[value];
        if source.value().is_some() && !source.has(Source::DEFERRED) {
            return !self.is_scalar(source);
        }
        match self.mid.producer(value) {
            op if op.is(Traits::FLOAT) => !self.has_scalar_floats(),
            Op::Load | Op::ImageRead | Op::ImageLoad => true,
            Op::Phi | Op::Select if depth > 0 => {
                let operands = self.mid.operands(self.mid.definition(value));
                operands
                    .iter()
                    .any(|&operand| self.mid.ty(operand) != Type::BOOL && self.tends_to_vgpr(operand, depth - 1))
            }
            _ => false,
        }
    }

    /// Makes the machine phis for a mid-level one. They join the order when their block starts.
    fn create_phi(&mut self, phi: Inst, boolean_as_word: bool) {
        let (result, count) = (self.mid.result(phi), self.mid.operands(phi).len());
        let halves = self.mid.ty(result).halves;
        let ty = match halves {
            0 if boolean_as_word => VECTOR,
            0 => self.mask,
            5.. => self.mid.ty(result).in_file(File::Scalar),
            _ if self.mid.is_uniform(result) && !self.tends_to_vgpr(result, 3) => SCALAR,
            1 if self.device.separate_halves() => VECTOR_HALF,
            _ => VECTOR,
        };
        let (few, many): (_, Vec<Value>) = ([self.absent; 8], vec![self.absent; if count > 8 { count } else { 0 }]);
        let placeholders = few.get(..count).unwrap_or(&many);
        let mut create = || {
            let (inst, value) = self.out.add_typed(Op::Phi.into(), placeholders, ty, 1);
            self.out.set(inst, Constraints::default());
            value
        };
        let source = Source::pair(create(), if halves == 4 { create() } else { Value::NONE }).sized(halves);
        self.set(result, source);
    }

    /// Gives the phis that follow `from` their operands. With `in_vgprs` no copies from scalars are left for the edge.
    fn feed_phis(&mut self, from: Block, in_vgprs: bool) {
        let mid = self.mid;
        let Edges { successors: [successor, _], phi_slot, .. } = mid.get(from);
        let (phis, marker) = (mid.phis(successor), mid.terminator(from));
        let divergent = mid.has(marker, Modifiers::DIVERGENT);
        let is_divergent_merge = divergent && matches!(mid.op(marker), Op::Else | Op::EndIf);
        // A mask would lose the bits of lanes that left a loop early.
        let boolean_as_word = divergent && mid.op(marker) == Op::Break;
        for &phi in phis {
            let (result, operand) = (mid.result(phi), mid.operand(phi, phi_slot as usize));
            let mut source = self.get(operand);
            if is_divergent_merge && needs_no_phi(mid, phi) {
                if source.halves() != 0 && (phi_slot == 0 || !self.is_undefined(source)) {
                    let words = self.words_or_whole(source);
                    let [value, high] =
                        words.map(|word| if word.value().is_some() { self.scalar(word) } else { Value::NONE });
                    self.set(result, Source::pair(value, high).sized(source.halves()));
                }
                continue;
            }
            if phi_slot == 0 {
                self.create_phi(phi, boolean_as_word);
            }
            if source.halves() == 0 && boolean_as_word && !self.is_undefined(source) {
                let (one, zero) = (self.uint(1), self.uint(0));
                source = Source::word(self.select_word(false, source, one, zero));
            }
            let target = self.scratch.sources[result];
            if Source::are_words(&[source]) && self.out.ty(source.value()) == self.out.ty(target.value()) && !in_vgprs {
                self.out.operands_mut(self.out.definition(target.value()))[phi_slot as usize] = source.value();
                continue;
            }
            for (word, value) in self.words_or_whole(source).into_iter().zip([target.value(), target.high()]) {
                let operand = match value.is_some().then(|| self.out.ty(value)) {
                    None => continue,
                    _ if self.is_undefined(word) => word.value(),
                    Some(Type { file: File::Scalar, .. }) => self.scalar(word),
                    _ if in_vgprs && !self.is_vgpr(word.value()) => self.fresh(VECTOR, word.value()),
                    Some(VECTOR) if self.is_vgpr(word.value()) => self.vgpr(word),
                    _ => word.value(),
                };
                self.out.operands_mut(self.out.definition(value))[phi_slot as usize] = operand;
            }
        }
    }

    fn words_or_whole(&mut self, source: Source) -> [Source; 2] {
        if source.halves() == 4 { self.words(source) } else { [self.plain(source), Source::NONE] }
    }
}

/// After a divergent `if` the wave has run both branches, so scalars and masks from either are simply there.
fn needs_no_phi(mid: &kiln_engine::Shader, phi: Inst) -> bool {
    mid.ty(mid.result(phi)) == Type::BOOL || mid.is_uniform(mid.result(phi))
}
