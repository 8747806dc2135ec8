//! Copies an `if`. Each step returns the block of the source that comes next.

use super::{Form, Rebuilder};
use crate::build::speculation_cost;
use kiln_engine::ir::{Construct, Edges, Modifiers, Op};
use kiln_engine::{Block, Result, Shader};

/// The most that may run without need so that two nested `if`s become one.
const MERGE_COST: u32 = 6;

fn else_block(shader: &Shader, opener: Block) -> Block {
    shader.get::<Edges>(opener).successors[1]
}

fn after(shader: &Shader, block: Block) -> Block {
    shader.get::<Construct>(block).after
}

/// Whether the block holds only phis and ends in `marker`.
fn only_ends(shader: &Shader, block: Block, marker: Op) -> bool {
    shader.op(shader.insts(block)[shader.phis(block).len()]) == marker
}

/// Whether this opens `if a { cheap; if b { .. } }`, where skipping either `if` gives the same values.
fn can_merge(shader: &Shader, outer: Block) -> bool {
    let inner = outer.next();
    let (marker, cheap) = shader.insts(inner).split_last().expect("it has a marker");
    let passes_through = |&phi| {
        let &[entered, skipped] = shader.operands(phi) else { return false };
        shader.phis(after(shader, inner)).contains(&shader.definition(entered))
            && (shader.producer(skipped) == Op::Undef || shader.operand(shader.definition(entered), 1) == skipped)
    };
    shader.op(*marker) == Op::If
        && [outer, inner].iter().all(|&opener| only_ends(shader, else_block(shader, opener), Op::EndIf))
        && only_ends(shader, after(shader, inner), Op::Else)
        && !shader.has(shader.terminator(outer), Modifiers::KEEP)
        && cheap.iter().try_fold(MERGE_COST, |left, &inst| left.checked_sub(speculation_cost(shader, inst)?)).is_some()
        && shader.phis(after(shader, outer)).len() <= 32
        && shader.phis(after(shader, outer)).iter().all(passes_through)
}

impl Rebuilder<'_> {
    pub(super) fn open_if(&mut self, block: Block) -> Result<Block> {
        let (source, (condition, truth)) = (self.source, self.condition(block));
        if let Some(truth) = truth {
            self.push_frame(Form::Folded);
            return Ok(if truth { block.next() } else { else_block(source, block) });
        }
        if can_merge(source, block) {
            self.copy_body(block.next())?;
            let (inner, _) = self.condition(block.next());
            let both = self.builder.binary(Op::And, condition, inner);
            self.push_frame(Form::Merged(block));
            self.builder.begin_if(both, self.hint(block.next()));
            self.assume_condition(block, true);
            self.assume_condition(block.next(), true);
            return Ok(block.next().next());
        }
        let inverted =
            only_ends(source, block.next(), Op::Else) && !only_ends(source, else_block(source, block), Op::EndIf);
        self.push_frame(if inverted { Form::Inverted } else { Form::Branch });
        if inverted {
            self.record_arrival(after(source, block), 0);
        }
        let condition = if inverted { self.builder.unary(Op::Not, condition) } else { condition };
        self.builder.begin_if(condition, self.hint(block));
        self.assume_condition(block, !inverted);
        Ok(if inverted { else_block(source, block) } else { block.next() })
    }

    pub(super) fn close_branch(&mut self, block: Block) -> Block {
        let (source, frame) = (self.source, *self.frame());
        let (Construct { opener, after: merge }, slot) = (source.get(block), source.get::<Edges>(block).phi_slot);
        self.record_arrival(merge, slot as usize);
        self.forget_assumptions(frame.assumptions);
        if slot == 0 && frame.form != Form::Folded {
            self.builder.begin_else();
            if frame.form == Form::Branch {
                self.assume_condition(opener, false);
            }
            return block.next();
        }
        if frame.form != Form::Folded {
            self.builder.end_if();
            self.merge_arrivals(source.phis(merge).len(), frame.form == Form::Inverted);
        }
        self.arrive(merge, frame.arrivals);
        self.state.frames.pop();
        let Form::Merged(outer) = frame.form else { return merge };
        self.record_arrival(after(source, outer), 0);
        self.arrive(after(source, outer), frame.arrivals);
        after(source, outer)
    }

    /// Joins the last two sets of `count` arrivals, which came through the `if` that just closed.
    pub(super) fn merge_arrivals(&mut self, count: usize, last_is_then: bool) {
        let last = self.state.arrivals.len() - count;
        for index in last - count..last {
            let (earlier, later) = (self.state.arrivals[index], self.state.arrivals[index + count]);
            let (from_then, from_else) = if last_is_then { (later, earlier) } else { (earlier, later) };
            self.state.arrivals[index] = self.builder.merge(from_then, from_else);
        }
        self.state.arrivals.truncate(last);
    }
}
