//! Control flow on the nesting counter. A thread is active while its `r0l` is zero.
//!
//! Each `if` and each loop is one level. A thread that has left its loop holds one, so a break is a `while` on the
//! opposite condition, and the loop repeats while any thread is active. Jumps only skip code that no thread needs.

use super::{Emitter, NESTING};
use crate::code::{self, located, machine_op};
use crate::isa::{self, Condition, Control, Field, Instruction, Operand, Unit};
use kiln_engine::Block;
use kiln_engine::ir::{Construct, Edges, Op, Span};
use kiln_passes::backend::parallel_copy::Move;
use smallvec::SmallVec;

/// A jump is worth its own time if it skips more than this, where memory instructions count ten.
const SKIP_COST: u32 = 40;
const ALWAYS: [Operand; 2] = [Operand::immediate(0); 2];

#[derive(Default)]
struct Open {
    /// Where a loop repeats.
    header: usize,
    /// The jumps to the end of the branch or loop.
    jumps: SmallVec<[usize; 4]>,
}

#[derive(Default)]
pub(super) struct Flow {
    open: Vec<Open>,
    /// The cost of all blocks before each, and then of all.
    costs: Vec<u32>,
    /// The end of the last `pop_exec`, and its levels.
    last_pop: (usize, u32),
    /// Whether the current break is a branch of its own.
    is_leaving: bool,
}

impl Emitter<'_> {
    pub(super) fn survey_flow(&mut self) {
        let (shader, flow) = (&*self.shader, &mut self.scratch.flow);
        flow.open.clear();
        flow.costs.clear();
        flow.costs.push(0);
        flow.last_pop = (0, 0);
        let cost = |&inst| match (shader.op(inst), machine_op(shader.get(inst))) {
            (Op::Loop, _) => SKIP_COST / 2,
            (Op::Else | Op::EndIf | Op::Break | Op::End | Op::Phi | Op::Regroup, _) => 0,
            (_, Some(op)) if op.info().unit == Unit::Async => 10,
            _ => 1,
        };
        for block in shader.blocks().filter(|_| shader.count::<Block>() > 1) {
            flow.costs.push(flow.costs[block.index()] + shader.insts(block).iter().map(cost).sum::<u32>());
        }
    }

    fn cost(&self, first: Block, end: Block) -> u32 {
        self.scratch.flow.costs[end.index()] - self.scratch.flow.costs[first.index()]
    }

    fn jump(&mut self, op: isa::Op, distance: i32) {
        self.abi.counts.jumps += 1;
        self.add(op, &[], Field::Distance.is(distance as u32));
    }

    /// Skips these blocks where no thread is active, if they cost enough.
    fn skip(&mut self, first: Block, end: Block) {
        if self.cost(first, end) > SKIP_COST {
            let place = self.scratch.code.len();
            self.scratch.flow.open.last_mut().expect("the markers nest").jumps.push(place);
            self.jump(isa::Op::JumpIfNone, 0);
        }
    }

    /// Points the innermost construct's jumps here.
    fn land(&mut self) {
        let (code, flow) = (&mut self.scratch.code, &mut self.scratch.flow);
        for place in flow.open.last_mut().expect("the markers nest").jumps.drain(..) {
            let jump = Instruction::new(isa::Op::JumpIfNone, &[], Field::Distance.is((code.len() - place) as u32));
            let encoding = jump.encode().expect("any distance fits");
            code[place..][..encoding.bytes().len()].copy_from_slice(encoding.bytes());
            flow.last_pop = (0, 0);
        }
    }

    /// Leaves one level, along with those that ended just before.
    fn pop(&mut self) {
        let mut levels = 1;
        if let (end, earlier @ 1..3) = self.scratch.flow.last_pop
            && end == self.scratch.code.len()
        {
            let length = isa::Op::Pop.info().lengths[0];
            self.scratch.code.truncate(end - usize::from(length));
            self.abi.counts.instructions -= 1;
            self.abi.counts.code_size -= u32::from(length);
            levels += earlier;
        }
        self.add(isa::Op::Pop, &[], Field::Nest.is(levels));
        self.scratch.flow.last_pop = (self.scratch.code.len(), levels);
    }

    pub(super) fn terminator(&mut self, block: Block) {
        let marker = self.shader.terminator(block);
        let (op, after) = (self.shader.op(marker), self.shader.get::<Construct>(block).after);
        let last = Block(self.shader.count::<Block>() as u32);
        if op == Op::End || matches!(op, Op::Else | Op::EndIf) && self.cost(block.next(), last) == 0 {
            // Nothing more runs, so the threads need not come together again.
            if op != Op::End {
                self.land();
                self.scratch.flow.open.truncate(self.scratch.flow.open.len() - usize::from(op == Op::EndIf));
            }
            return;
        }
        self.drain();
        let test = machine_op(self.shader.get(marker)).map(|op| code::instruction(self.shader, marker, op, true));
        match (op, test) {
            (Op::If, Some(mut test)) => {
                self.push(&mut test);
                self.scratch.flow.open.push(Open::default());
                self.skip(block.next(), self.shader.get::<Edges>(block).successors[1]);
            }
            (Op::Else, _) if self.cost(block.next(), after) > 0 => {
                self.land();
                self.add(isa::Op::IntegerElse, &ALWAYS, Field::Nest.is(1));
                self.skip(block.next(), after);
            }
            (Op::Loop, _) => {
                if !self.scratch.flow.open.is_empty() {
                    self.add(isa::Op::IntegerIf, &ALWAYS, Field::Nest.is(1));
                }
                self.abi.counts.loops += 1;
                self.scratch.flow.open.push(Open { header: self.scratch.code.len(), ..Open::default() });
            }
            (Op::BreakIf, Some(test)) => self.leave_loop(block.next(), test),
            (Op::EndIf | Op::EndLoop, _) => {
                if let Some(open) = self.scratch.flow.open.last().filter(|_| op == Op::EndLoop) {
                    self.jump(isa::Op::JumpIfAny, open.header as i32 - self.scratch.code.len() as i32);
                }
                self.land();
                self.scratch.flow.open.pop();
                self.pop();
            }
            (Op::Break, _) => {
                if self.scratch.flow.is_leaving {
                    self.load_constant(NESTING, 2);
                    self.add(isa::Op::Pop, &[], Field::Nest.is(1));
                }
                self.skip(block.next(), after);
            }
            _ => {}
        }
    }

    /// Starts a break. Threads that leave run the block `exit`, which holds only copies and spills.
    fn leave_loop(&mut self, exit: Block, mut test: Instruction) {
        let is_float = test.op == isa::Op::FloatIf;
        let condition = test.control.get(Field::IntegerCondition);
        self.scratch.flow.is_leaving = self.shader.span(exit).len() > 1 && !self.copy_by_selects(exit, &test);
        if !self.scratch.flow.is_leaving {
            test.op = if is_float { isa::Op::FloatWhile } else { isa::Op::IntegerWhile };
            test.control = test.control.with(Field::IntegerCondition, condition ^ Condition::NOT);
        }
        self.push(&mut test);
    }

    /// Does the block's copies as selects on the test, if that is shorter, and empties the block.
    fn copy_by_selects(&mut self, exit: Block, test: &Instruction) -> bool {
        let &[copy, _] = self.shader.insts(exit) else { return false };
        if self.shader.op(copy) != Op::Copy {
            return false;
        }
        self.sequence(copy);
        let as_select = |step: &Move| {
            let (to, from) = match *step {
                Move::Copy { to, from, halves } => (located(to, halves), located(from, halves)),
                Move::Constant { to, bits: bits @ ..256, halves } => (located(to, halves), Operand::immediate(bits)),
                _ => return None,
            };
            let is_tested =
                test.operands().iter().any(|source| source.registers().any(|half| to.registers().contains(&half)));
            (!is_tested).then_some((to, from))
        };
        let Some(pairs) = self.scratch.moves.iter().map(as_select).collect::<Option<SmallVec<[_; 8]>>>() else {
            return false;
        };
        let op = if test.op == isa::Op::FloatIf { isa::Op::FloatSelect } else { isa::Op::IntegerSelect };
        let condition = test.control.get(Field::IntegerCondition);
        for (to, from) in pairs {
            let [x, y] = if condition & Condition::NOT == 0 { [from, to] } else { [to, from] };
            let control = Control::NONE.with(Field::IntegerCondition, condition & !Condition::NOT);
            self.add(op, &[to, test.operands[0], test.operands[1], x, y], control);
        }
        self.shader.get_mut::<Span>(exit).start += 1;
        true
    }
}
