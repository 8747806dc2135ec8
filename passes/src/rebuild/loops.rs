//! Copies a loop, or each of its iterations. Each step returns the block of the source that comes next.

use super::{Form, Rebuilder};
use crate::build::bounds::{bounded, from_lowest};
use crate::dead_code::break_blocks;
use crate::lowering::Values;
use kiln_engine::ir::{Bounds, Construct, Edges, LoopDepth, Modifiers, Op, Type};
use kiln_engine::{Block, Inst, Value};

/// A loop whose counter stays below this ends soon in any lane.
const SHORT_COUNT: u32 = 1 << 12;

impl Rebuilder<'_> {
    pub(super) fn open_loop(&mut self, block: Block) -> Block {
        let (source, header) = (self.source, block.next());
        if let Some(trips) =
            self.state.loops.decide(source, block, self.builder.shader, self.state.copies.entries(source))
        {
            self.push_frame(Form::Unrolled { trips_left: trips.count, last_break: trips.last_break });
            return self.start_iteration(header, 0);
        }
        self.push_frame(Form::Loop);
        if let Some(variable) = self.killed {
            let killed = self.builder.read(variable);
            if self.builder.as_constant(killed) != Some(0) {
                let survives = self.builder.unary(Op::Not, killed);
                self.frame().survives = survives;
            }
        }
        self.builder.begin_loop(self.hint(block));
        for &phi in source.phis(header) {
            let first = self.copy_of(source.operand(phi, 0));
            let copy = self.builder.loop_phi(first);
            if let Some(bounds) = self.counter_bounds(block, phi, first) {
                self.builder.assume(copy, bounds);
                if bounds.max < SHORT_COUNT {
                    self.frame().survives = Value::NONE;
                }
            }
            self.define(source.result(phi), copy);
        }
        header
    }

    /// Takes the condition of a demotion.
    #[inline(never)]
    pub(super) fn note_kill(&mut self, condition: Value) {
        let source = self.source;
        let has_loop = || source.column::<LoopDepth>().iter().any(|depth| depth.0 > 0);
        if self.killed.is_none() && self.lowering.is_some() && source.info.fragment.kills && has_loop() {
            let never = self.builder.boolean(false);
            self.killed = Some(self.builder.outer_variable(never, 0));
        }
        if let Some(variable) = self.killed {
            let before = self.builder.read(variable);
            let after = self.builder.binary(Op::Or, before, condition);
            self.builder.write(variable, after);
        }
    }

    /// Killed lanes go on as helpers, and might never leave a loop. So they take its first break once they are alone.
    fn or_only_killed(&mut self, condition: Value) -> Value {
        let survives = std::mem::replace(&mut self.frame().survives, Value::NONE);
        if survives.is_none() {
            return condition;
        }
        let any_survives = self.builder.value(Op::VoteAny, Type::BOOL, &[survives]);
        let are_alone = self.builder.unary(Op::Not, any_survives);
        self.builder.binary(Op::Or, condition, are_alone)
    }

    fn start_iteration(&mut self, header: Block, slot: usize) -> Block {
        let first = self.state.arrivals.len();
        self.record_arrival(header, slot);
        self.arrive(header, first);
        header
    }

    /// The bounds of a phi that counts up by a constant, as far as the loop's first break lets it.
    fn counter_bounds(&self, opener: Block, phi: Inst, first: Value) -> Option<Bounds> {
        let (source, counter, next) = (self.source, self.source.result(phi), self.source.operand(phi, 1));
        if source.producer(next) != Op::IAdd || source.ty(counter) != Type::B32 {
            return None;
        }
        let &[from, step] = source.operands(source.definition(next)) else { return None };
        let step = source.constant(step).filter(|_| from == counter)? as u32;
        let first = self.builder.shader.get::<Bounds>(first);
        let max = break_blocks(source, opener).next().and_then(|block| {
            let test = source.operand(source.terminator(block), 0);
            let (op, inst) = (source.producer(test), source.definition(test));
            let inclusive = matches!(op, Op::ILt | Op::ULt);
            if !(Op::ILt..=Op::UGe).contains(&op) || source.operand(inst, inclusive.into()) != counter {
                return None;
            }
            let ceiling = if matches!(op, Op::ILt | Op::IGe) { u32::MAX / 2 } else { u32::MAX };
            let limit = source.get::<Bounds>(source.operand(inst, (!inclusive).into())).max.min(ceiling);
            let last = limit.saturating_sub((!inclusive).into()).checked_add(step)?;
            Some(last.max(first.max)).filter(|&max| max <= ceiling)
        });
        Some(bounded(max.unwrap_or(u32::MAX), from_lowest(first.bits | step)))
    }

    pub(super) fn copy_break(&mut self, block: Block) -> Block {
        let (after, slot) =
            (self.source.get::<Construct>(block).after, self.source.get::<Edges>(block.next()).phi_slot);
        let ((condition, truth), form) = (self.condition(block), self.frame().form);
        let is_last =
            form == Form::Unrolled { trips_left: 0, last_break: block } || form != Form::Loop && truth == Some(true);
        if truth == Some(false) && !is_last {
            return block.next().next();
        }
        let assumptions = self.state.assumptions.len();
        self.assume_condition(block, true);
        self.record_arrival(after, slot as usize);
        self.forget_assumptions(assumptions);
        if is_last {
            // What follows each earlier break runs inside an `if`.
            for _ in 0..self.frame().exits {
                self.builder.end_if();
                self.merge_arrivals(self.source.phis(after).len(), true);
            }
            return self.leave_loop(after);
        }
        self.frame().exits += 1;
        if form == Form::Loop {
            let leaves = self.or_only_killed(condition);
            self.builder.break_if(leaves);
        } else {
            let stays = self.builder.unary(Op::Not, condition);
            self.builder.begin_if(stays, Modifiers::NONE);
        }
        self.assume_condition(block, false);
        block.next().next()
    }

    pub(super) fn repeat_loop(&mut self, block: Block) -> Block {
        let (source, Construct { opener, after }) = (self.source, self.source.get(block));
        if let Form::Unrolled { trips_left, .. } = &mut self.frame().form {
            *trips_left -= 1;
            return self.start_iteration(opener.next(), 1);
        }
        let frame = *self.frame();
        let first = self.state.arrivals.len();
        self.record_arrival(opener.next(), 1);
        self.forget_assumptions(frame.assumptions);
        for (&phi, next) in source.phis(opener.next()).iter().zip(self.state.arrivals.drain(first..)) {
            self.builder.repeat_with(self.state.copies[source.result(phi)], next);
        }
        self.builder.end_loop();
        let phis = source.phis(after);
        for (index, &phi) in phis.iter().enumerate() {
            let arrivals = self.state.arrivals[frame.arrivals..first].iter().copied();
            let at_breaks: Values = arrivals.skip(index).step_by(phis.len()).collect();
            let copy = match frame.exits {
                0 => self.builder.undef(source.ty(source.result(phi))),
                _ => self.builder.exit_phi(&at_breaks),
            };
            self.state.arrivals.push(copy);
        }
        // The top level stays whole, since merged stages meet there.
        if frame.exits == 0 && self.state.frames.len() > 1 {
            self.unreachable_at.get_or_insert(self.state.frames.len() - 1);
        }
        self.leave_loop(after)
    }

    fn leave_loop(&mut self, after: Block) -> Block {
        let frame = self.state.frames.pop().expect("the markers nest");
        self.forget_assumptions(frame.assumptions);
        self.arrive(after, frame.arrivals);
        after
    }
}
