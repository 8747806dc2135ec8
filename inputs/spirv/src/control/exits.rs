//! Pending exits: the lanes that are on their way out of a scope, in an IR whose only exit is `break_if`.
//!
//! Code that those lanes must skip goes inside an `if`, which stays open until the enclosing path ends. Directly in a
//! loop, the lanes that are bound for its merge or beyond leave at once.

use super::{KILLED, Task};
use crate::importer::Importer;
use kiln_engine::ir::{Modifiers, Op};
use kiln_engine::{Result, Value};
use kiln_passes::lowering::Values;
use smallvec::SmallVec;

/// How many `if`s may stay open in a row. Longer chains close and start again behind one condition.
pub const MAX_CHAIN: u32 = 16;

#[derive(Clone, Copy)]
pub struct Exit {
    pub scope: u32,
    /// Holds in the lanes that are bound for this scope or one further out. The last exit takes all lanes, and has none.
    pub taken: Value,
}

impl Exit {
    /// The lanes that leave no scope.
    pub const STAYING: Exit = Exit { scope: u32::MAX, taken: Value::NONE };
}

/// Where the lanes at the end of a path go, outermost scope first. Empty if that does not matter.
pub type Exits = SmallVec<[Exit; 2]>;

#[inline]
pub fn only(scope: u32) -> Exits {
    Exits::from_buf_and_len([Exit { scope, taken: Value::NONE }; 2], 1)
}

/// Whether any lane is bound for the innermost scope.
#[inline]
pub fn reaches(exits: &[Exit], innermost: u32) -> bool {
    exits.last().is_some_and(|exit| exit.scope == innermost)
}

/// Drops the last exit, and gives the condition of the lanes that did not take it.
pub fn split_last(exits: &mut Exits) -> Option<Value> {
    exits.pop();
    exits.last_mut().map(|exit| std::mem::take(&mut exit.taken))
}

#[derive(Clone, Copy)]
pub struct OpenLoop {
    merge_scope: u32,
    /// The builder's depth directly inside the loop.
    depth: usize,
    first_break: usize,
}

/// All scopes that occur in several lists, in order.
fn union<'a>(lists: impl IntoIterator<Item = &'a Exits>) -> Exits {
    let mut all = Exits::new();
    for exit in lists.into_iter().flatten() {
        if let Err(place) = all.binary_search_by_key(&exit.scope, |exit| exit.scope) {
            all.insert(place, Exit { scope: exit.scope, taken: Value::NONE });
        }
    }
    all
}

impl Importer<'_> {
    /// The condition of the lanes that are bound for `scope` or further out.
    fn leaving(&mut self, exits: &[Exit], scope: u32) -> Value {
        match exits[..exits.partition_point(|exit| exit.scope <= scope)].last() {
            Some(exit) if exit.taken.is_some() => exit.taken,
            found => self.ir.boolean(found.is_some()),
        }
    }

    fn chain_below(&self, task: usize) -> u32 {
        match self.tables.control.tasks[..task].last() {
            Some(Task::EndIf { chain, .. }) => *chain,
            _ => 0,
        }
    }

    /// The merge scope of the innermost loop, if `open_ifs` branches are all that lies between it and here.
    fn loop_within(&self, open_ifs: usize) -> Option<u32> {
        let innermost = self.tables.control.loops.last()?;
        (innermost.depth + open_ifs == self.ir.depth()).then_some(innermost.merge_scope)
    }

    /// Goes on with the lanes of the last exit alone.
    #[inline(always)]
    pub(super) fn proceed(&mut self, exits: Exits, hint: Modifiers) -> Result<()> {
        if exits.len() > 1 { self.set_aside(exits, hint) } else { Ok(()) }
    }

    #[inline(never)]
    fn set_aside(&mut self, mut exits: Exits, hint: Modifiers) -> Result<()> {
        if self.chain_below(self.tables.control.tasks.len()) >= MAX_CHAIN {
            let is_end_if = |task: &mut Task| matches!(task, Task::EndIf { .. });
            while let Some(Task::EndIf { other, other_is_then, .. }) = self.tables.control.tasks.pop_if(is_end_if) {
                exits = self.end_if(exits, other, other_is_then)?;
            }
        }
        if let Some(merge_scope) = self.loop_within(0) {
            let count = exits[..exits.len() - 1].partition_point(|exit| exit.scope <= merge_scope);
            if count != 0 {
                let condition = self.ir.reach(exits[count - 1].taken);
                self.break_if(condition, exits.drain(..count).collect());
            }
        }
        if let Some(leaving) = split_last(&mut exits) {
            let leaving = self.ir.reach(leaving);
            let staying = self.ir.unary(Op::Not, leaving);
            self.ir.begin_if(staying, hint);
            let chain = self.chain_below(self.tables.control.tasks.len()) + 1;
            self.tables.control.tasks.push(Task::EndIf { other: exits, other_is_then: false, chain });
        }
        Ok(())
    }

    fn break_if(&mut self, condition: Value, mut exits: Exits) {
        if let Some(last) = exits.last_mut() {
            last.taken = Value::NONE;
        }
        if self.ir.break_if(condition) {
            self.tables.control.breaks.push(exits);
        }
    }

    /// Ends a then branch, and prepares for the code of the else branch.
    pub(super) fn leave_then(&mut self, exits: Exits, condition: Value, has_scope: bool) {
        let innermost = exits.last().map(|exit| exit.scope);
        if innermost.is_some() && innermost <= self.loop_within(1) {
            self.ir.end_if();
            return self.break_if(condition, exits);
        }
        self.ir.begin_else();
        let (scopes, mut place) = (self.tables.control.scopes.len() as u32, self.tables.control.tasks.len());
        // If no lane comes to the merge from here, the selection closes first and its sequel joins the else branch.
        if has_scope && innermost.is_some_and(|scope| scope + 1 < scopes) && self.chain_below(place - 1) < MAX_CHAIN {
            place -= 1;
        }
        let chain = self.chain_below(place) + 1;
        self.tables.control.tasks.insert(place, Task::EndIf { other: exits, other_is_then: true, chain });
    }

    pub(super) fn end_if(&mut self, walked: Exits, other: Exits, other_is_then: bool) -> Result<Exits> {
        self.ir.end_if();
        self.spend(walked.len() + other.len())?;
        match (&walked[..], &other[..]) {
            ([], _) => return Ok(other),
            (_, []) => return Ok(walked),
            ([a], [b]) if a.scope == b.scope => return Ok(walked),
            _ => {}
        }
        let (from_then, from_else) = if other_is_then { (other, walked) } else { (walked, other) };
        let mut merged = union([&from_then, &from_else]);
        let count = merged.len();
        for exit in &mut merged[..count - 1] {
            let (a, b) = (self.leaving(&from_then, exit.scope), self.leaving(&from_else, exit.scope));
            exit.taken = self.ir.merge(a, b);
        }
        Ok(merged)
    }

    #[inline(never)]
    pub(super) fn begin_loop(&mut self, header: usize, merge: usize, hint: Modifiers) -> Result<()> {
        let merge_scope = self.open_construct(merge)?;
        self.settle_products()?;
        self.ir.begin_loop(hint);
        let control = &mut self.tables.control;
        control.loops.push(OpenLoop { merge_scope, depth: self.ir.depth(), first_break: control.breaks.len() });
        control.tasks.push(Task::EndLoop);
        self.open_scope(Some(header)).map(drop)
    }

    #[inline(never)]
    pub(super) fn end_loop(&mut self, exits: Exits) -> Result<Exits> {
        let (header_scope, _) = self.close_scope();
        if reaches(&exits, header_scope) {
            self.proceed(exits, Modifiers::NONE)?;
        } else {
            let always = self.ir.boolean(true);
            self.break_if(always, exits);
        }
        self.ir.end_loop();
        let first_break = self.tables.control.loops.pop().expect("a loop is open").first_break;
        let mut breaks = std::mem::take(&mut self.tables.control.breaks);
        let mut merged = union(&breaks[first_break..]);
        if self.tables.control.loops.is_empty() {
            merged.retain(|exit| exit.scope != KILLED);
        }
        self.spend(merged.len() * (breaks.len() - first_break))?;
        for index in 1..merged.len() {
            let exit = &mut merged[index - 1];
            let at_breaks: Values = breaks[first_break..].iter().map(|exits| self.leaving(exits, exit.scope)).collect();
            exit.taken = self.ir.exit_phi(&at_breaks);
        }
        breaks.truncate(first_break);
        self.tables.control.breaks = breaks;
        Ok(merged)
    }
}
