//! Switches, as a row of `if`s, so that nesting does not grow with the number of cases.
//!
//! A lane that has run its case matches no later one, so `break` needs no condition of its own.

use super::exits::{Exits, only, reaches, split_last};
use super::{Next, Task};
use crate::importer::Importer;
use crate::module::Instruction;
use crate::types::Scalar;
use kiln_engine::ir::{Modifiers, Op};
use kiln_engine::{Result, Value};

#[derive(Clone, Copy)]
pub struct Case {
    block: usize,
    /// A range of `Control::literals`.
    literals: (usize, usize),
    falls_to: Option<usize>,
    is_fallen_into: bool,
}

pub struct Switch {
    selector: Value,
    hint: Modifiers,
    scope: u32,
    default: usize,
    first_case: usize,
    first_literal: usize,
    /// The cases from here on have not been tried as the start of a chain of fall-throughs.
    next_start: usize,
    current: Option<usize>,
    /// Whether the current case is inside an `if`.
    is_guarded: bool,
    /// Holds in the lanes that fall into the next case.
    falling: Value,
    /// Where all lanes go, given the cases so far.
    exits: Exits,
    reaches_merge: bool,
}

impl Importer<'_> {
    #[inline(never)]
    pub(super) fn begin_switch(&mut self, from: usize, inst: Instruction<'_>) -> Result<Next> {
        let (selector, scalar) = self.integer(inst.word(0))?;
        let (merge, hint) = self.selection(from)?.ok_or_else(|| invalid!("the switch has no merge block"))?;
        let default = self.module.block(inst.word(1))?;
        let scope = self.open_construct(merge)?;
        self.spend(inst.size() as usize)?;
        let (first_case, first_literal) = (self.tables.control.cases.len(), self.tables.control.literals.len());
        let literal_words = if scalar == Scalar::I64 { 2 } else { 1 };
        for pair in inst.words_from(2).chunks_exact(literal_words + 1) {
            let literal = (u64::from(pair[0]) | u64::from(pair[1]) << 32) & u64::MAX >> (64 - scalar.bits());
            let block = self.module.block(pair[literal_words])?;
            if block != default {
                self.tables.control.literals.push((block, literal));
            }
        }
        let control = &mut self.tables.control;
        control.literals[first_literal..].sort_unstable();
        let mut end = first_literal;
        let case = |block, literals| Case { block, literals, falls_to: None, is_fallen_into: false };
        for group in control.literals[first_literal..].chunk_by(|a, b| a.0 == b.0) {
            control.cases.push(case(group[0].0, (end, end + group.len())));
            end += group.len();
        }
        control.cases.push(case(default, (end, end)));
        self.link_cases(from, first_case, merge)?;
        let falling = self.ir.boolean(false);
        self.tables.control.switches.push(Switch {
            selector,
            hint,
            scope,
            default,
            first_case,
            first_literal,
            next_start: first_case,
            current: None,
            is_guarded: false,
            falling,
            exits: only(scope),
            reaches_merge: false,
        });
        self.next_case()
    }

    /// Writes the phis of all cases, and finds which case falls into which.
    fn link_cases(&mut self, from: usize, first: usize, merge: usize) -> Result<()> {
        let all = first..self.tables.control.cases.len();
        for index in all.clone() {
            let block = self.tables.control.cases[index].block;
            self.write_phis(from, block)?;
            if self.module.blocks[block].scope == 0 {
                self.module.blocks[block].case = index as u32 + 1;
            }
        }
        for index in all.clone() {
            let end = self.path_end(self.tables.control.cases[index].block, merge);
            if let Some(next) = end.and_then(|block| (self.module.blocks[block].case as usize).checked_sub(1)) {
                let cases = &mut self.tables.control.cases;
                ensure!(!cases[next].is_fallen_into, "two cases fall into the same one");
                cases[index].falls_to = Some(next);
                cases[next].is_fallen_into = true;
            }
        }
        let cases = &self.tables.control.cases[all];
        cases.iter().for_each(|case| self.module.blocks[case.block].case = 0);
        let starts = (first..).zip(cases).filter(|(_, case)| !case.is_fallen_into);
        let chain = |start| std::iter::successors(Some(start), |&index: &usize| cases[index - first].falls_to);
        ensure!(starts.flat_map(|(start, _)| chain(start)).count() == cases.len(), "cases fall through in a circle");
        Ok(())
    }

    fn innermost_switch(&mut self) -> &mut Switch {
        self.tables.control.switches.last_mut().expect("a switch is open")
    }

    /// Holds where the selector names the case.
    fn matches_case(&mut self, case: Case) -> Value {
        let switch = self.innermost_switch();
        let (selector, first_literal, is_default) =
            (switch.selector, switch.first_literal, case.block == switch.default);
        let selector = self.ir.reach(selector);
        let (compare, join) = if is_default { (Op::INe, Op::And) } else { (Op::IEq, Op::Or) };
        let first = if is_default { first_literal } else { case.literals.0 };
        let mut matches = self.ir.boolean(is_default);
        for &(_, literal) in &self.tables.control.literals[first..case.literals.1] {
            let literal = self.ir.constant(self.ir.ty(selector), literal);
            let compared = self.ir.compare(compare, selector, literal);
            matches = self.ir.binary(join, matches, compared);
        }
        matches
    }

    /// Moves to the next case that can run, or ends the switch.
    fn next_case(&mut self) -> Result<Next> {
        loop {
            let control = &mut self.tables.control;
            let switch = control.switches.last_mut().expect("a switch is open");
            switch.current = switch.current.and_then(|case| control.cases[case].falls_to).or_else(|| {
                let start =
                    (switch.next_start..control.cases.len()).find(|&case| !control.cases[case].is_fallen_into)?;
                switch.next_start = start + 1;
                Some(start)
            });
            let Some(case) = switch.current.map(|case| control.cases[case]) else { return Ok(self.end_switch()) };
            let (falling, hint) = (switch.falling, switch.hint);
            let (matches, falling) = (self.matches_case(case), self.ir.reach(falling));
            let runs = self.ir.binary(Op::Or, matches, falling);
            let known = self.ir.as_constant(runs);
            if known == Some(0) {
                continue;
            }
            if self.module.blocks[case.block].scope == self.innermost_switch().scope {
                self.innermost_switch().reaches_merge = true;
                continue;
            }
            self.innermost_switch().is_guarded = known.is_none();
            if known.is_none() {
                self.ir.begin_if(runs, hint);
            }
            self.tables.control.tasks.push(Task::EndCase);
            self.open_scope(case.falls_to.map(|next| self.tables.control.cases[next].block))?;
            return Ok(self.arrive(case.block));
        }
    }

    #[inline(never)]
    pub(super) fn end_case(&mut self, mut exits: Exits) -> Result<Next> {
        let (fall_scope, _) = self.close_scope();
        let switch = self.innermost_switch();
        let scope = switch.scope;
        switch.reaches_merge |= exits.iter().any(|exit| exit.scope == scope);
        if switch.is_guarded {
            let earlier = std::mem::take(&mut switch.exits);
            exits = self.end_if(exits, earlier, false)?;
        }
        let mut falling = self.ir.boolean(false);
        if reaches(&exits, fall_scope) {
            let others = split_last(&mut exits).map_or(falling, |others| self.ir.reach(others));
            falling = self.ir.unary(Op::Not, others);
        }
        let switch = self.innermost_switch();
        (switch.falling, switch.exits) = (falling, exits);
        self.next_case()
    }

    fn end_switch(&mut self) -> Next {
        let control = &mut self.tables.control;
        let mut switch = control.switches.pop().expect("a switch is open");
        control.cases.truncate(switch.first_case);
        control.literals.truncate(switch.first_literal);
        if !switch.reaches_merge && reaches(&switch.exits, switch.scope) {
            split_last(&mut switch.exits);
        }
        self.end_with(switch.exits)
    }
}
