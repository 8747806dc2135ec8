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
    /// The id of the branch around it.
    outer: u32,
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
    /// The id of the innermost branch, or zero.
    branch: u32,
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
        self.branch = 0;
        self.loop_depth = 0;
    }

    pub(super) fn enter_branch(&mut self) {
        self.open_branch(self.from_then.len());
    }

    fn open_branch(&mut self, first_from_then: usize) {
        self.branch_count += 1;
        let outer = std::mem::replace(&mut self.branch, self.branch_count);
        self.branches.push(Branch { outer, first_logged: self.log.len(), first_from_then });
    }

    /// Undoes the writes of the innermost branch, and shows `keep` each variable's last value.
    fn leave_branch(&mut self, mut keep: impl FnMut(&mut Variables, Variable, Value)) -> Branch {
        let branch = self.branches.pop().expect("a branch is open");
        self.branch = branch.outer;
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
        self.open_branch(then.first_from_then);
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

    #[inline(always)]
    fn assign(&mut self, variable: Variable, value: Value) {
        let state = &mut self.states[variable.0 as usize];
        if state.logged_in != self.branch {
            self.log.push((variable, *state));
            state.logged_in = self.branch;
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
        self.outer_variables(value, loop_depth, 1);
        Variable(self.variable_count() - 1)
    }

    /// Makes `count` such variables.
    #[inline(always)]
    pub fn outer_variables(&mut self, value: Value, loop_depth: u32, count: usize) {
        let (states, state) = (&mut self.scratch.variables.states, State { value, logged_in: 0, loop_depth });
        let end = states.len() + count;
        // Four at once are quicker than the exact number.
        states.extend([state; 4]);
        states.resize(end, state);
    }

    /// The number that the next variable gets.
    #[inline]
    pub fn variable_count(&self) -> u32 {
        self.scratch.variables.states.len() as u32
    }

    #[inline(always)]
    pub fn read(&mut self, variable: Variable) -> Value {
        let value = self.touch(variable);
        self.reach(value)
    }

    /// Appends the values of `count` variables to a list.
    #[inline(always)]
    pub fn read_all(&mut self, first: Variable, count: u32, values: &mut Vec<Value>) {
        for variable in first.0..first.0 + count {
            values.push(self.read(Variable(variable)));
        }
    }

    #[inline(always)]
    pub fn write(&mut self, variable: Variable, value: Value) {
        self.touch(variable);
        self.scratch.variables.assign(variable, value);
    }

    /// Writes a row of variables. The values may come from finished branches and loops.
    #[inline(always)]
    pub fn write_all(&mut self, first: Variable, values: &[Value]) {
        for (variable, &value) in (first.0..).zip(values) {
            let value = self.reach(value);
            self.write(Variable(variable), value);
        }
    }

    /// Gives the variable a phi in each open loop that has none for it, and then gives its value.
    #[inline(always)]
    fn touch(&mut self, variable: Variable) -> Value {
        let variables = &self.scratch.variables;
        let State { value, loop_depth, .. } = variables.states[variable.0 as usize];
        if loop_depth < variables.loop_depth { self.add_header_phis(variable) } else { value }
    }

    #[inline(never)]
    fn add_header_phis(&mut self, variable: Variable) -> Value {
        while self.scratch.variables.states[variable.0 as usize].loop_depth < self.scratch.variables.loop_depth {
            self.add_header_phi(variable);
        }
        self.scratch.variables.states[variable.0 as usize].value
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
