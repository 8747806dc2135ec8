//! Removes what no effect depends on, and counts uses.
//!
//! Needs structured SSA. Guarantees that every instruction left has an effect or a used result, that no `if` or loop is
//! without either, and that `Uses` is filled. One backward walk marks from the effects; only a loop's back edge can
//! bring to life what the walk has passed, and a work list follows those.

use kiln_engine::ir::*;
use kiln_engine::store::{Code, ValueTable, ValueView};
use kiln_engine::{Block, Inst, Result, Shader, System, Value};
use std::hint::select_unpredictable;

pub struct DeadCode;

#[derive(Default)]
pub struct DeadCodeScratch {
    /// For each instruction that the walk has passed as dead: its block.
    dead_in: Vec<Block>,
    dead_count: usize,
    /// By the block that opens a construct.
    live_constructs: Vec<bool>,
    revived: Vec<Inst>,
    uses: ValueTable<Tally>,
}

/// `Uses` in a form that takes neither a comparison nor a branch to add to.
#[derive(Clone, Copy, Default)]
struct Tally {
    count: u32,
    /// The union of each user's `mark`. Its two bytes overlap once the users differ.
    users: u16,
}

impl Tally {
    #[inline(always)]
    fn mark(op: Op) -> u16 {
        u16::from_le_bytes([op as u8, !(op as u8)])
    }

    /// What the operands of this value's instruction are marked with.
    #[inline(always)]
    fn passed_on(self, op: Op) -> u16 {
        select_unpredictable(op == Op::FNeg, self.users, Tally::mark(op))
    }

    #[inline(always)]
    fn add(&mut self, mark: u16) {
        self.count += 1;
        self.users |= mark;
    }

    #[inline(always)]
    fn uses(self) -> Uses {
        static OPS: [Op; 256] = {
            let mut ops = [Op::Undef; _];
            ops.split_at_mut(Op::ALL.len()).0.copy_from_slice(Op::ALL);
            ops
        };
        let [ones, zeros] = self.users.to_le_bytes();
        Uses { count: self.count, user: OPS[usize::from(select_unpredictable(ones & zeros == 0, ones, 0))] }
    }
}

impl System for DeadCode {
    const NAME: &'static str = "dead-code";
    type Query<'a> = (&'a mut Code, &'a mut Uses);
    type Scratch = DeadCodeScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut DeadCodeScratch, _: &mut Shader) -> Result<()> {
        scratch.mark(shader);
        let tallies = scratch.uses.entries(shader);
        shader.column_mut().iter_mut().zip(tallies).for_each(|(uses, tally)| *uses = tally.uses());
        if scratch.dead_count == 0 { Ok(()) } else { scratch.sweep(shader) }
    }
}

/// Whether a load must stay although nothing uses it. A coherent one in a loop may be a wait for another lane.
fn is_observable(shader: &Shader, inst: Inst, block: Block) -> bool {
    let access = shader.immediate::<MemoryAccess>(inst);
    !shader.get::<Opcode>(inst).is_machine()
        && (access.volatile || access.coherent && shader.get::<LoopDepth>(block).0 > 0)
}

/// The blocks of a loop that end in `break_if`.
pub(crate) fn break_blocks(shader: &Shader, opener: Block) -> impl Iterator<Item = Block> {
    let mut block = opener.next();
    std::iter::from_fn(move || {
        loop {
            match shader.op(shader.terminator(block)) {
                Op::If | Op::Loop => block = shader.get::<Construct>(block).after,
                Op::BreakIf => {
                    block = block.next().next();
                    return Some(block.previous().previous());
                }
                _ => return None,
            }
        }
    })
}

impl DeadCodeScratch {
    fn mark(&mut self, shader: &Shader) {
        self.uses.fill(shader, Tally::default());
        self.dead_in.clear();
        self.dead_in.resize(shader.count::<Inst>(), Block::NONE);
        self.dead_count = 0;
        self.live_constructs.clear();
        self.live_constructs.resize(shader.count::<Block>(), false);
        let mut next_effect = Block::NONE;
        for block in shader.blocks().rev() {
            let marker = shader.terminator(block);
            match shader.op(marker) {
                Op::If | Op::Loop => {
                    // A construct counts as dead at its opening marker alone.
                    self.pass_over(marker, block);
                    if self.live_constructs[block.index()] || next_effect < shader.get::<Construct>(block).after {
                        self.revive(marker);
                    }
                }
                Op::End => self.use_operands(shader, marker, Op::End),
                _ => {}
            }
            self.follow_revived(shader);
            let (phis, body) = shader.insts(block).split_at(shader.phis(block).len());
            if self.mark_body(shader, block, &body[..body.len() - 1]) {
                next_effect = block;
            }
            for &phi in phis.iter().rev() {
                if self.uses[shader.result(phi)].count == 0 {
                    self.pass_over(phi, block);
                    continue;
                }
                self.use_operands(shader, phi, Op::Phi);
                self.revive_operands(shader, phi);
                self.keep_construct_before(shader, block);
                self.follow_revived(shader);
            }
        }
    }

    /// Tells whether any of the instructions has an effect.
    fn mark_body(&mut self, shader: &Shader, block: Block, body: &[Inst]) -> bool {
        let (mut uses, mut has_effect) = (self.uses.view(), false);
        for &inst in body.iter().rev() {
            let op = shader.op(inst);
            let (Operands(operands), Results(results)) = (shader.get_ref(inst), shader.get_ref(inst));
            let is_used = if (operands.len() <= 3) & (results.len() <= 1) & (op != Op::Load) {
                let (own, is_effect) = (uses[results.padded()[0]], !op.is(Traits::REMOVABLE));
                has_effect |= is_effect;
                if own.count | u32::from(is_effect) != 0 {
                    operands.padded().into_iter().for_each(|operand| uses[operand].add(own.passed_on(op)));
                    continue;
                }
                false
            } else if !op.is(Traits::REMOVABLE) || op == Op::Load && is_observable(shader, inst, block) {
                has_effect = true;
                true
            } else {
                shader.results(inst).iter().any(|&result| uses[result].count > 0)
            };
            if is_used {
                count_operands(shader, uses.reborrow(), inst, op);
            } else {
                self.dead_in[inst.index()] = block;
                self.dead_count += 1;
            }
        }
        has_effect
    }

    #[inline]
    fn pass_over(&mut self, inst: Inst, block: Block) {
        self.dead_in[inst.index()] = block;
        self.dead_count += 1;
    }

    fn revive(&mut self, inst: Inst) {
        if self.dead_in[inst.index()].is_some() {
            self.revived.push(inst);
        }
    }

    fn use_operands(&mut self, shader: &Shader, inst: Inst, op: Op) {
        count_operands(shader, self.uses.view(), inst, op);
    }

    fn revive_operands(&mut self, shader: &Shader, inst: Inst) {
        for &operand in shader.operands(inst) {
            if shader.definition(operand).is_some() {
                self.revive(shader.definition(operand));
            }
        }
    }

    /// A live phi needs the construct that feeds it.
    fn keep_construct_before(&mut self, shader: &Shader, block: Block) {
        let opener = shader.get::<Construct>(block.previous()).opener;
        self.live_constructs[opener.index()] = true;
        self.revive(shader.terminator(opener));
    }

    fn follow_revived(&mut self, shader: &Shader) {
        while let Some(inst) = self.revived.pop() {
            let block = std::mem::take(&mut self.dead_in[inst.index()]);
            if block.is_none() {
                continue;
            }
            self.dead_count -= 1;
            let op = shader.op(inst);
            self.use_operands(shader, inst, op);
            match op {
                Op::Phi => {
                    self.revive_operands(shader, inst);
                    self.keep_construct_before(shader, block);
                }
                Op::Loop => {
                    for marker in break_blocks(shader, block).map(|exit| shader.terminator(exit)) {
                        self.use_operands(shader, marker, Op::BreakIf);
                        self.revive_operands(shader, marker);
                    }
                }
                _ => self.revive_operands(shader, inst),
            }
        }
    }

    /// Closes up the order. The blocks on both sides of a dead construct become one.
    fn sweep(&self, shader: &mut Shader) -> Result<()> {
        let count = shader.count::<Block>();
        let (mut from, mut to, mut start, mut end) = (Block(0), Block(0), 0, 0);
        while from.index() < count {
            let marker = shader.terminator(from);
            let (span, order) = (shader.span(from), &mut shader.order[..]);
            for place in span {
                let inst = order[place];
                order[end] = inst;
                end += usize::from(self.dead_in[inst.index()].is_none());
            }
            if self.dead_in[marker.index()].is_some() {
                from = shader.get::<Construct>(from).after;
                continue;
            }
            shader.set(to, Span { start: start as u32, end: end as u32 });
            shader.set(to, shader.get::<FpMode>(from));
            (from, to, start) = (from.next(), to.next(), end);
        }
        shader.order.truncate(end);
        shader.truncate_blocks(to);
        if to.index() == count { Ok(()) } else { structure::link_blocks(shader) }
    }
}

#[inline(always)]
fn count_operands(shader: &Shader, mut uses: ValueView<'_, Tally>, inst: Inst, op: Op) {
    let mark = if op == Op::FNeg { uses[shader.result(inst)].users } else { Tally::mark(op) };
    shader.for_padded_operands(inst, |operand| uses[operand].add(mark));
}

#[inline]
pub(crate) fn count_use(shader: &mut Shader, value: Value, user: Op) {
    let uses = shader.get_mut::<Uses>(value);
    uses.user = select_unpredictable((uses.count == 0) | (uses.user == user), user, Op::Undef);
    uses.count += 1;
}
