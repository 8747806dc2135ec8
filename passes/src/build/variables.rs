//! SSA construction.
//!
//! Structured control flow needs no search through predecessors. Each variable has a current value; a branch logs what
//! it overwrites, so that its end can undo and merge just those variables; and a loop gives a variable a header phi when
//! it first touches it. A value that only one path defines stays out of scope until a read asks for its phis.

use super::Builder;
use crate::lowering::Values;
use kiln_engine::ir::{Op, Type};
use kiln_engine::{Block, Value};

/// A mutable scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable(pub u32);

#[derive(Clone, Copy)]
struct State {
    value: Value,
    /// The branch whose log holds the earlier value.
    logged_in: u32,
    /// How many of the open loops have a phi for the variable, or began before it existed.
    loop_depth: u32,
}

#[derive(Clone, Copy)]
struct Branch {
    id: u32,
    first_logged: usize,
    first_from_then: usize,
}

#[derive(Default)]
struct OpenLoop {
    header: Block,
    /// The variables that the loop has touched, with their header phis.
    touched: Vec<(Variable, Value)>,
    /// For each break in turn, the values of the variables touched until then.
    at_breaks: Vec<Value>,
    break_starts: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Variables {
    states: Vec<State>,
    log: Vec<(Variable, State)>,
    branches: Vec<Branch>,
    branch_count: u32,
    /// What finished then branches left in the variables that they wrote.
    from_then: Vec<(Variable, Value)>,
    /// The same for the else branch that is being merged, by variable and as a list.
    from_else: Vec<Value>,
    else_written: Vec<Variable>,
    /// Only the first `loop_depth` are open; the others keep their memory.
    loops: Vec<OpenLoop>,
    loop_depth: u32,
}

impl Variables {
    pub(super) fn reset(&mut self) {
        self.states.clear();
        self.log.clear();
        self.branches.clear();
        self.from_then.clear();
        self.from_else.clear();
        self.branch_count = 0;
        self.loop_depth = 0;
    }

    pub(super) fn enter_branch(&mut self) {
        self.branch_count += 1;
        let (first_logged, first_from_then) = (self.log.len(), self.from_then.len());
        self.branches.push(Branch { id: self.branch_count, first_logged, first_from_then });
    }

    /// Undoes the writes of the innermost branch, and shows `keep` each variable's last value.
    fn leave_branch(&mut self, mut keep: impl FnMut(&mut Variables, Variable, Value)) -> Branch {
        let branch = self.branches.pop().expect("a branch is open");
        for index in branch.first_logged..self.log.len() {
            let (variable, earlier) = self.log[index];
            let state = &mut self.states[variable.0 as usize];
            state.logged_in = earlier.logged_in;
            let last = std::mem::replace(&mut state.value, earlier.value);
            keep(self, variable, last);
        }
        self.log.truncate(branch.first_logged);
        branch
    }

    pub(super) fn leave_then(&mut self) {
        let then = self.leave_branch(|variables, variable, last| variables.from_then.push((variable, last)));
        self.branch_count += 1;
        self.branches.push(Branch { id: self.branch_count, ..then });
    }

    pub(super) fn enter_loop(&mut self, header: Block) {
        self.enter_branch();
        if self.loops.len() == self.loop_depth as usize {
            self.loops.push(OpenLoop::default());
        }
        let open = &mut self.loops[self.loop_depth as usize];
        open.header = header;
        open.touched.clear();
        open.at_breaks.clear();
        open.break_starts.clear();
        self.loop_depth += 1;
    }

    pub(super) fn record_break(&mut self) {
        let open = &mut self.loops[self.loop_depth as usize - 1];
        open.break_starts.push(open.at_breaks.len());
        open.at_breaks.extend(open.touched.iter().map(|(variable, _)| self.states[variable.0 as usize].value));
    }

    #[inline]
    fn assign(&mut self, variable: Variable, value: Value) {
        let state = &mut self.states[variable.0 as usize];
        if let Some(branch) = self.branches.last()
            && state.logged_in != branch.id
        {
            self.log.push((variable, *state));
            state.logged_in = branch.id;
        }
        state.value = value;
    }
}

impl Builder<'_> {
    /// A new variable, with an undefined value. Its number follows that of the last one.
    ///
    /// It must not be used after the loop in which it was made, and it keeps no value from one iteration to the next.
    #[inline]
    pub fn variable(&mut self, ty: Type) -> Variable {
        let value = self.undef(ty);
        self.outer_variable(value, self.scratch.variables.loop_depth)
    }

    /// A variable that acts as if it had been made with a constant or undefined value, inside `loop_depth` open loops.
    #[inline]
    pub fn outer_variable(&mut self, value: Value, loop_depth: u32) -> Variable {
        self.scratch.variables.states.push(State { value, logged_in: 0, loop_depth });
        Variable(self.variable_count() - 1)
    }

    /// The number that the next variable gets.
    #[inline]
    pub fn variable_count(&self) -> u32 {
        self.scratch.variables.states.len() as u32
    }

    #[inline]
    pub fn read(&mut self, variable: Variable) -> Value {
        self.touch(variable);
        self.reach(self.scratch.variables.states[variable.0 as usize].value)
    }

    #[inline]
    pub fn write(&mut self, variable: Variable, value: Value) {
        self.touch(variable);
        self.scratch.variables.assign(variable, value);
    }

    /// Gives the variable a phi in each open loop that has none for it.
    #[inline]
    fn touch(&mut self, variable: Variable) {
        while self.scratch.variables.states[variable.0 as usize].loop_depth < self.scratch.variables.loop_depth {
            self.add_header_phi(variable);
        }
    }

    fn add_header_phi(&mut self, variable: Variable) {
        let state = self.scratch.variables.states[variable.0 as usize];
        let first = self.reach(state.value);
        let phi = self.phi(self.scratch.variables.loops[state.loop_depth as usize].header, &[first, first]);
        let variables = &mut self.scratch.variables;
        variables.loops[state.loop_depth as usize].touched.push((variable, phi));
        variables.states[variable.0 as usize] = State { value: phi, loop_depth: state.loop_depth + 1, ..state };
    }

    pub(super) fn merge_variables(&mut self) {
        let variables = &mut self.scratch.variables;
        variables.from_else.resize(variables.states.len(), Value::NONE);
        variables.else_written.clear();
        let branch = variables.leave_branch(|variables, variable, last| {
            variables.from_else[variable.0 as usize] = last;
            variables.else_written.push(variable);
        });
        for index in branch.first_from_then..variables.from_then.len() {
            let (variable, from_then) = self.scratch.variables.from_then[index];
            self.merge_variable(variable, from_then);
        }
        self.scratch.variables.from_then.truncate(branch.first_from_then);
        for index in 0..self.scratch.variables.else_written.len() {
            let variable = self.scratch.variables.else_written[index];
            if self.scratch.variables.from_else[variable.0 as usize].is_some() {
                self.merge_variable(variable, self.scratch.variables.states[variable.0 as usize].value);
            }
        }
    }

    fn merge_variable(&mut self, variable: Variable, from_then: Value) {
        let variables = &mut self.scratch.variables;
        let written = std::mem::take(&mut variables.from_else[variable.0 as usize]);
        let from_else = if written.is_some() { written } else { variables.states[variable.0 as usize].value };
        let merged = match (self.shader.producer(from_then), self.shader.producer(from_else)) {
            (Op::Undef, _) => from_else,
            (_, Op::Undef) => from_then,
            _ => self.merge(from_then, from_else),
        };
        self.scratch.variables.assign(variable, merged);
    }

    pub(super) fn complete_loop_phis(&mut self) {
        let depth = self.scratch.variables.loop_depth as usize - 1;
        for index in 0..self.scratch.variables.loops[depth].touched.len() {
            let (variable, phi) = self.scratch.variables.loops[depth].touched[index];
            let next = self.read(variable);
            self.repeat_with(phi, next);
        }
    }

    pub(super) fn leave_loop_variables(&mut self) {
        let variables = &mut self.scratch.variables;
        variables.leave_branch(|_, _, _| ());
        variables.loop_depth -= 1;
        let depth = variables.loop_depth;
        let open = std::mem::take(&mut variables.loops[depth as usize]);
        for (index, &(variable, phi)) in open.touched.iter().enumerate() {
            let &[first, next] = self.shader.operands(self.shader.definition(phi)) else { unreachable!() };
            let ends = open.break_starts.iter().copied().skip(1).chain([open.at_breaks.len()]);
            let at_break = |(&start, end): (&usize, usize)| match open.at_breaks[start..end].get(index) {
                Some(&value) if value != phi => value,
                _ if next == phi => first,
                _ => phi,
            };
            let at_breaks: Values = open.break_starts.iter().zip(ends).map(at_break).collect();
            let same = at_breaks.iter().all(|&value| value == at_breaks[0]);
            let last = if same { at_breaks[0] } else { self.exit_phi(&at_breaks) };
            let state = &mut self.scratch.variables.states[variable.0 as usize];
            *state = State { value: first, loop_depth: depth, ..*state };
            if last != first {
                self.scratch.variables.assign(variable, last);
            }
        }
        self.scratch.variables.loops[depth as usize] = open;
    }
}
