//! The walk over the code, which turns SPIR-V's control flow into `if`, `loop` and `break_if`.
//!
//! Every place where paths join is the end of a *scope*: a merge block, a continue target, a loop's header, the case
//! that another falls into, the end of a call. The walk follows one path until it branches to an open scope. It then
//! holds the path's [`Exits`], and takes the next [`Task`] from a stack: start an else branch, close an `if`, close a
//! loop, or close a scope and go on with the lanes that were bound for it. The stack is explicit, so depth costs no
//! native stack.

mod calls;
mod exits;
mod phis;
mod switch;

use crate::importer::Importer;
use crate::limits;
use crate::module::{Block, Instruction};
use crate::types::Scalar;
use calls::Call;
use exits::{Exit, Exits, OpenLoop, only};
use kiln_engine::error::ErrorKind;
use kiln_engine::ir::{Modifiers, Op};
use kiln_engine::pipeline::Stage;
use kiln_engine::{Error, Result, Value};
use spirv::Op as Spv;
use switch::{Case, Switch};

/// The scope of killed lanes, which only have to leave all loops.
const KILLED: u32 = 0;
const ENTRY_POINT: u32 = 1;

#[derive(Clone, Copy)]
struct Scope {
    /// The block at which it ends, unless it is a call.
    block: Option<usize>,
    /// The scope that the block ended before.
    shadowed: u32,
    loop_depth: u32,
}

enum Task {
    CloseScope,
    Else {
        condition: Value,
        from: usize,
        to: usize,
        has_scope: bool,
    },
    /// `other` belongs to the branch that is not being walked. `chain` counts the `EndIf` tasks that lie together.
    EndIf {
        other: Exits,
        other_is_then: bool,
        chain: u32,
    },
    EndLoop,
    EndCase,
    EndCall,
}

#[derive(Clone, Copy)]
enum Next {
    Enter(u32),
    /// Go on in a block, after a call.
    Resume(u32),
    /// The path ends, and all its lanes are bound for one scope.
    Leave(u32),
    /// The path ends in `Control::exits`.
    End,
}

#[derive(Default)]
pub struct Control {
    scopes: Vec<Scope>,
    tasks: Vec<Task>,
    /// Empty but for the time between `Next::End` and the next task.
    exits: Exits,
    loops: Vec<OpenLoop>,
    /// Where the lanes go that take each `break` of the open loops.
    breaks: Vec<Exits>,
    calls: Vec<Call>,
    call_count: u32,
    /// The number of the innermost call.
    call: u32,
    switches: Vec<Switch>,
    cases: Vec<Case>,
    /// The blocks and literals of the open switches.
    literals: Vec<(usize, u64)>,
}

impl Control {
    pub fn reset(&mut self) {
        self.scopes.clear();
        self.tasks.clear();
        self.exits.clear();
        self.loops.clear();
        self.breaks.clear();
        self.calls.clear();
        self.call_count = 0;
        self.switches.clear();
        self.cases.clear();
        self.literals.clear();
    }

    #[inline]
    pub fn loop_depth(&self) -> u32 {
        self.loops.len() as u32
    }

    /// The number of open loops and calls. Code runs at most once for each run of a place of equal nesting before it.
    #[inline]
    pub fn nesting(&self) -> u32 {
        (self.loops.len() + self.calls.len()) as u32
    }
}

/// The scope that a branch leaves, and the edge into its block.
type Leaving = (u32, Option<(usize, usize)>);

/// The hint in the control mask of a merge instruction. Both kinds use the same two bits.
fn hint(mask: u32) -> Modifiers {
    let mask = spirv::SelectionControl::from_bits_retain(mask);
    Modifiers::FLATTEN.when(mask.contains(spirv::SelectionControl::FLATTEN))
        | Modifiers::KEEP.when(mask.contains(spirv::SelectionControl::DONT_FLATTEN))
}

impl Importer<'_> {
    #[inline(never)]
    pub fn walk_entry_point(&mut self) -> Result<()> {
        self.open_scope(None)?;
        let mut next = self.begin_call(self.entry.function, &[], None)?;
        loop {
            let (block, position) = match next {
                Next::Enter(block) => (block, self.enter(block as usize)?),
                Next::Resume(block) => (block, self.module.blocks[block as usize].after_call),
                Next::Leave(_) | Next::End => {
                    let Some(after) = self.take_tasks(next)? else { return Ok(()) };
                    next = after;
                    continue;
                }
            };
            next = self.resume(block as usize, position)?;
        }
    }

    /// Takes tasks at the end of a path, until one gives the walk a place to go on.
    #[inline(never)]
    fn take_tasks(&mut self, mut next: Next) -> Result<Option<Next>> {
        loop {
            let control = &mut self.tables.control;
            let exits = match next {
                Next::Enter(_) | Next::Resume(_) => return Ok(Some(next)),
                Next::Leave(scope) => only(scope),
                Next::End => std::mem::take(&mut control.exits),
            };
            next = match control.tasks.pop() {
                None => return Ok(None),
                Some(Task::CloseScope) => self.close_construct(exits)?,
                Some(Task::Else { condition, from, to, has_scope }) => {
                    self.leave_then(exits, condition, has_scope);
                    self.follow(from, to)?
                }
                Some(Task::EndIf { other, other_is_then, .. }) => {
                    let exits = self.end_if(exits, other, other_is_then)?;
                    self.end_with(exits)
                }
                Some(Task::EndLoop) => {
                    let exits = self.end_loop(exits)?;
                    self.end_with(exits)
                }
                Some(Task::EndCase) => self.end_case(exits)?,
                Some(Task::EndCall) => self.end_call(exits)?,
            };
        }
    }

    #[inline(always)]
    fn end_with(&mut self, exits: Exits) -> Next {
        if let [Exit { scope, taken: Value::NONE }] = exits[..] {
            return Next::Leave(scope);
        }
        self.tables.control.exits = exits;
        Next::End
    }

    #[inline(always)]
    fn open_scope(&mut self, block: Option<usize>) -> Result<u32> {
        let control = &mut self.tables.control;
        let scope = control.scopes.len() as u32;
        let shadowed = block.map_or(0, |block| std::mem::replace(&mut self.module.blocks[block].scope, scope));
        control.scopes.push(Scope { block, shadowed, loop_depth: control.loop_depth() });
        // A loop has three scopes.
        limits::NESTING
            .check((control.scopes.len() - 2 * control.loops.len()).max(self.ir.depth() / exits::MAX_CHAIN as usize))?;
        Ok(scope)
    }

    /// Gives the innermost scope's number and block.
    fn close_scope(&mut self) -> (u32, Option<usize>) {
        let scope = self.tables.control.scopes.pop().expect("a scope is open");
        if let Some(block) = scope.block {
            self.module.blocks[block].scope = scope.shadowed;
        }
        (self.tables.control.scopes.len() as u32, scope.block)
    }

    /// Opens a scope after which the walk goes on at `block`.
    fn open_construct(&mut self, block: usize) -> Result<u32> {
        self.tables.control.tasks.push(Task::CloseScope);
        self.open_scope(Some(block))
    }

    fn close_construct(&mut self, exits: Exits) -> Result<Next> {
        match self.close_scope() {
            (scope, Some(block)) if exits::reaches(&exits, scope) => {
                self.proceed(exits, Modifiers::NONE)?;
                Ok(self.arrive(block))
            }
            _ => Ok(self.end_with(exits)),
        }
    }

    #[inline(always)]
    fn arrive(&self, block: usize) -> Next {
        match self.module.blocks[block].scope {
            0 => Next::Enter(block as u32),
            scope => Next::Leave(scope),
        }
    }

    #[inline(always)]
    fn follow(&mut self, from: usize, to: usize) -> Result<Next> {
        self.write_phis(from, to)?;
        Ok(self.arrive(to))
    }

    /// Gives the position at which to translate the block.
    #[inline(always)]
    fn enter(&mut self, index: usize) -> Result<u32> {
        let (block, call) = (&mut self.module.blocks[index], self.tables.control.call);
        let Block { label, start, body, merge, terminator, entered_in, .. } = *block;
        ensure!(entered_in != call, "the control flow into block %{label} is not structured");
        block.entered_in = call;
        self.spend((terminator - start) as usize + 4)?;
        // Without a merge this is the magic number, so no branch need ask.
        if self.words[merge as usize] as u16 == Spv::LoopMerge as u16 {
            self.enter_loop(index, self.instruction(merge))?;
        }
        if body != start {
            self.read_phis(index)?;
        }
        Ok(body)
    }

    #[inline(never)]
    fn enter_loop(&mut self, header: usize, inst: Instruction<'_>) -> Result<()> {
        let (merge, repeat) = (self.module.block(inst.word(0))?, self.module.block(inst.word(1))?);
        self.begin_loop(header, merge, hint(inst.word(2)))?;
        if repeat != header {
            self.open_construct(repeat)?;
        }
        Ok(())
    }

    /// Translates a block from `position` up to its terminator or its next call.
    #[inline(always)]
    fn resume(&mut self, block: usize, mut position: u32) -> Result<Next> {
        let terminator = self.module.blocks[block].terminator;
        let code = &self.words[..terminator as usize];
        while (position as usize) < code.len() {
            let inst = Instruction::at(code, position);
            if inst.is(Spv::FunctionCall) {
                let next = self.begin_call(inst.word(2), inst.words_from(3), Some((block, position)));
                return next.map_err(|error| self.locate(error, position));
            }
            self.execute(inst).map_err(|error| self.locate(error, position))?;
            position += inst.size();
        }
        let inst = self.instruction(terminator);
        let next = match inst.is(Spv::Branch) {
            true => self.module.block(inst.word(0)).and_then(|to| self.follow(block, to)),
            false => self.terminate(block, inst),
        };
        next.map_err(|error| self.locate(error, terminator))
    }

    /// Says where a module is invalid.
    #[cold]
    fn locate(&self, error: Error, position: u32) -> Error {
        match error.kind() {
            ErrorKind::Invalid => {
                error.context(format_args!("{} at word {position}", self.instruction(position).name()))
            }
            _ => error,
        }
    }

    /// The merge block and hint of a block that opens a selection.
    #[inline(always)]
    fn selection(&self, block: usize) -> Result<Option<(usize, Modifiers)>> {
        let position = self.module.blocks[block].merge;
        if self.words[position as usize] as u16 != Spv::SelectionMerge as u16 {
            return Ok(None);
        }
        let inst = self.instruction(position);
        Ok(Some((self.module.block(inst.word(0))?, hint(inst.word(1)))))
    }

    /// Translates any terminator but a plain branch.
    #[inline(never)]
    fn terminate(&mut self, block: usize, inst: Instruction<'_>) -> Result<Next> {
        by_opcode! { inst;
            BranchConditional => self.branch(block, inst),
            Switch => self.begin_switch(block, inst),
            Return => Ok(Next::Leave(self.return_scope())),
            ReturnValue => self.return_value(inst.word(0)),
            Unreachable => Ok(Next::End),
            Kill => {
                self.demote()?;
                if self.module.facts.ends_killed_lanes {
                    return Ok(Next::Leave(ENTRY_POINT));
                }
                self.ir.info().fragment.kills = true;
                Ok(if self.tables.control.loops.is_empty() { Next::End } else { Next::Leave(KILLED) })
            },
            EmitMeshTasksEXT => self.set_counts(inst).map(|()| Next::Leave(ENTRY_POINT)),
            TerminateInvocation => self.demote().map(|()| Next::Leave(ENTRY_POINT)),
            _ => Err(unsupported!("{}", inst.name())),
        }
    }

    pub fn demote(&mut self) -> Result<()> {
        self.expect_stage(Stage::Fragment, "discarding")?;
        let always = self.ir.boolean(true);
        self.ir.effect(Op::Demote, &[always]);
        Ok(())
    }

    #[inline(never)]
    fn branch(&mut self, from: usize, inst: Instruction<'_>) -> Result<Next> {
        let condition = self.scalar_of(inst.word(0), Scalar::Bool)?;
        let targets = [self.module.block(inst.word(1))?, self.module.block(inst.word(2))?];
        let selection = self.selection(from)?;
        let (merge, hint) =
            (selection.map(|selection| selection.0), selection.map_or(Modifiers::NONE, |found| found.1));
        let known = if targets[0] == targets[1] { Some(1) } else { self.ir.as_constant(condition) };
        let taken =
            |importer: &mut Self, side| if side == 0 { condition } else { importer.ir.unary(Op::Not, condition) };
        let target = if let Some(bit) = known {
            targets[usize::from(bit == 0)]
        } else if let Some((exit, side)) = self.outermost_exit(from, targets, merge) {
            if let Some((from, to)) = exit.1 {
                self.write_phis(from, to)?;
            }
            let leaving = Exit { scope: exit.0, taken: taken(self, side) };
            self.proceed(Exits::from_slice(&[leaving, Exit::STAYING]), hint)?;
            targets[1 - side]
        } else {
            // The branch that never comes to the merge goes first, so that what follows can join the other.
            let stops_short =
                |side: usize| merge.is_some_and(|merge| self.path_end(targets[side], merge) != Some(merge));
            let first = usize::from(Some(targets[0]) == merge && !stops_short(1) || stops_short(1) && !stops_short(0));
            if let Some(merge) = merge {
                self.open_construct(merge)?;
                if let Some(join) = self.early_join(targets, merge) {
                    self.open_construct(join)?;
                }
            }
            let condition = taken(self, first);
            self.ir.begin_if(condition, hint);
            limits::NESTING.check(self.ir.depth() / exits::MAX_CHAIN as usize)?;
            let has_scope = merge.is_some();
            self.tables.control.tasks.push(Task::Else { condition, from, to: targets[1 - first], has_scope });
            return self.follow(from, targets[first]);
        };
        if let Some(merge) = merge {
            self.open_construct(merge)?;
        }
        self.follow(from, target)
    }

    /// Of the two sides of a branch, the one that leaves the outermost scope without running any code, if either does.
    #[inline(always)]
    fn outermost_exit(&self, from: usize, targets: [usize; 2], merge: Option<usize>) -> Option<(Leaving, usize)> {
        match (self.immediate_exit(from, targets[0], merge), self.immediate_exit(from, targets[1], merge)) {
            (Some(first), Some(second)) if second < first => Some((second, 1)),
            (Some(first), _) => Some((first, 0)),
            (None, second) => second.map(|second| (second, 1)),
        }
    }

    #[inline(always)]
    fn immediate_exit(&self, from: usize, to: usize, merge: Option<usize>) -> Option<Leaving> {
        let leaves = |from, to: usize| {
            let scope = self.module.blocks[to].scope;
            (scope != 0 && Some(to) != merge).then_some((scope, Some((from, to))))
        };
        let block = &self.module.blocks[to];
        if Some(to) == merge || block.scope != 0 || !self.is_empty(to) {
            return leaves(from, to);
        }
        let inst = self.instruction(block.terminator);
        match inst.op() {
            Spv::Branch => leaves(to, self.module.block(inst.word(0)).ok()?),
            Spv::Return => Some((self.return_scope(), None)),
            _ => None,
        }
    }

    /// Line information does not count, or it would change the code.
    #[inline(always)]
    fn is_empty(&self, block: usize) -> bool {
        let (mut position, end) = (self.module.blocks[block].start, self.module.blocks[block].terminator);
        let is_line = |first: u32| [Spv::Line as u16, Spv::NoLine as u16].contains(&(first as u16));
        while is_line(self.words[position as usize]) {
            position += self.instruction(position).size();
        }
        position == end
    }

    /// The block where the two sides of an open selection meet, if that is before its merge.
    #[inline(always)]
    fn early_join(&self, [mut a, mut b]: [usize; 2], merge: usize) -> Option<usize> {
        while self.module.blocks[a].scope == 0 && self.module.blocks[b].scope == 0 {
            if a == b {
                return Some(a);
            }
            let earlier = a.min(b);
            (a, b) = (a.max(b), self.next_on_path(earlier, merge).filter(|&next| next > earlier)?);
        }
        None
    }

    /// The block after this one and any construct that it opens. Of two, it is the one that leaves no scope.
    #[inline(always)]
    fn next_on_path(&self, index: usize, merge: usize) -> Option<usize> {
        let block = &self.module.blocks[index];
        if block.scope != 0 {
            return None;
        }
        let inst = self.instruction(if block.merge != 0 { block.merge } else { block.terminator });
        let labels = match inst.op() {
            Spv::SelectionMerge | Spv::LoopMerge | Spv::Branch => [inst.word(0); 2],
            Spv::BranchConditional => [inst.word(1), inst.word(2)],
            _ => return None,
        };
        let [a, b] = [self.module.block(labels[0]).ok()?, self.module.block(labels[1]).ok()?];
        Some(if a == merge || self.module.blocks[a].scope != 0 { b } else { a })
    }

    /// Follows a path past its nested constructs, to `merge` or to the start of a case if it comes to one.
    fn path_end(&self, mut index: usize, merge: usize) -> Option<usize> {
        let start = index;
        // Blocks follow those that dominate them, so a step back is a back edge and the search ends.
        while index != merge && (index == start || self.module.blocks[index].case == 0) {
            let next = self.next_on_path(index, merge)?;
            if next != start && (next == merge || self.module.blocks[next].case != 0) {
                return Some(next);
            }
            index = Some(next).filter(|&next| next > index)?;
        }
        Some(index)
    }
}
