//! Variables and control flow.

use super::{Generator, Role, apply, assign, number, resize, test, when, with_constant};
use crate::ops::Op::*;
use crate::program::{Action, Case, Expr, Space, Stmt};
use crate::types::{BOOL, Scalar, Ty, U32};

/// What a block may hold.
#[derive(Clone, Copy)]
pub struct Context {
    /// Of the function; the entry point has none.
    result: Option<Ty>,
    depth: u32,
    loops: u32,
    /// All the invocations that entered the function are here together.
    converged: bool,
    /// Whether the innermost loop, and the innermost switch inside that, keep the invocations together.
    steady_loop: Option<bool>,
    steady_switch: Option<bool>,
    /// Lanes that fall into a case need not meet those that start there, so it has no subgroup operations.
    fallen_into: bool,
}

impl Context {
    pub fn function(result: Option<Ty>) -> Context {
        let (steady_loop, steady_switch) = (None, None);
        Context { result, depth: 0, loops: 0, converged: true, steady_loop, steady_switch, fallen_into: false }
    }

    fn inner(self, uniform: bool) -> Context {
        Context { depth: self.depth + 1, converged: self.converged && uniform, ..self }
    }
}

impl Generator {
    /// Adds up to `count` statements, whose variables stay in scope.
    pub(super) fn fill(&mut self, block: &mut Vec<Stmt>, count: usize, context: Context) {
        for _ in 0..count {
            let Some(left) = self.budget.checked_sub(1) else { return };
            self.budget = left;
            self.statement(block, context);
        }
    }

    /// Once the budget is spent, a block still gets one assignment.
    fn block(&mut self, longest: usize, context: Context) -> Vec<Stmt> {
        let (outer, count, mut block) = (self.scope.len(), self.rng.usize(1..=longest), Vec::new());
        self.fill(&mut block, count, context);
        if block.is_empty() {
            self.assignment(&mut block, context);
        }
        if self.scope.len() > outer && self.chance(70) {
            self.mix(&mut block);
        }
        self.scope.truncate(outer);
        block
    }

    fn statement(&mut self, block: &mut Vec<Stmt>, context: Context) {
        let may_nest = context.depth < 5;
        let may_meet = !(self.has_subgroups && context.fallen_into);
        let may_wait = self.has_barriers && context.converged && context.result.is_none();
        match self.rng.u32(..100) {
            0..15 if may_nest => self.branch(block, context),
            15..26 if may_nest && context.loops < 3 => self.repeat(block, context),
            26..30 if may_nest => self.switch(block, context),
            30..42 if context.depth > 0 => {
                let uniform = self.chance(35);
                let (condition, inner) = (self.expression(BOOL, 2, uniform), context.inner(uniform));
                let mut then = if self.chance(40) { self.block(2, inner) } else { Vec::new() };
                self.jump(&mut then, inner);
                block.push(when(condition, then));
            }
            42..48 if may_meet && !self.program.functions.is_empty() => self.call(block),
            48..60 | 96.. if may_meet && self.has_subgroups => self.collective(block),
            60..67 if may_wait => self.exchange(block),
            67..73 if self.has_atomics => self.atomic(block),
            73..81 => self.declare(block, context),
            81..85 => self.mix(block),
            85..87 => {
                let ty = self.any_type();
                let value = self.expression(ty, 3, false);
                self.report(block, value);
            }
            87..90 => self.rotate(block),
            90..92 if may_nest => self.partly_defined(block, context),
            92..96 => self.churn(block),
            _ => self.assignment(block, context),
        }
    }

    /// A new variable in scope.
    pub(super) fn bind(&mut self, block: &mut Vec<Stmt>, value: Expr, role: Role) -> Expr {
        let name = self.local(value.ty, None);
        block.push(assign(self.at(name, []), value));
        self.scope.push((name, role));
        self.at(name, [])
    }

    pub(super) fn declare(&mut self, block: &mut Vec<Stmt>, context: Context) {
        let (ty, uniform) = (self.any_type(), self.chance(35));
        if self.chance(90) {
            let depth = self.rng.u32(..3);
            let value = self.expression(ty, depth, uniform);
            let role = if uniform && context.converged && self.chance(70) { Role::Uniform } else { Role::Free };
            self.bind(block, value, role);
            return;
        }
        // The longer arrays live in scratch memory.
        let length = if context.loops == 0 { self.pick(&[2, 3, 4, 8, 20, 70]).min(80 / ty.1) } else { 3 };
        let array = self.local(ty, Some(length));
        let counter = self.bind(block, number(0), Role::Fixed);
        let fill = assign(self.at(array, [counter.clone()]), self.expression(ty, 1, uniform));
        let step = assign(counter.clone(), with_constant(Add, counter.clone(), 1));
        let args = vec![test(ULess, [counter, number(length)])];
        block.push(Stmt {
            action: Action::Loop { tests_first: true, hint: 0 },
            args,
            blocks: vec![vec![fill], vec![step]],
        });
        self.scope.pop();
        self.scope.push((array, Role::Free));
    }

    fn assignment(&mut self, block: &mut Vec<Stmt>, context: Context) {
        let is_writable =
            |role| matches!(role, Role::Free | Role::Slots(_)) || role == Role::Uniform && context.converged;
        let Some((name, role)) = self.find(|_, role| is_writable(role)) else { return self.mix(block) };
        let uniform = role == Role::Uniform;
        let mut place = self.element(name, role, 1, uniform);
        if place.ty.1 > 1 && self.chance(30) {
            place.args.push(self.component_index(place.ty.1, uniform));
            place.ty = place.ty.component();
        }
        let (depth, is_uniform_value) = (self.pick(&[0, 1, 2, 2, 3]), uniform || self.chance(20));
        let mut value = self.expression(place.ty, depth, is_uniform_value);
        if !place.ty.0.is_float() && self.chance(45) {
            let ops = if place.ty.0 == Scalar::Bool { [Both, Either, Differ] } else { [Add, Sub, Xor] };
            value = apply(self.pick(&ops), [place.clone(), value]);
        }
        block.push(assign(place, value));
    }

    /// Passes values round a ring of variables, which makes cycles among the phis.
    fn rotate(&mut self, block: &mut Vec<Stmt>) {
        let Some((first, _)) = self.find(|variable, role| role == Role::Free && variable.length.is_none()) else {
            return;
        };
        let (variables, ty) = (&self.program.variables, self.program.variables[first].ty);
        let fits = |&&(name, role): &&(usize, Role)| {
            name != first && role == Role::Free && variables[name].length.is_none() && variables[name].ty == ty
        };
        let ring: Vec<_> = self.scope.iter().filter(fits).take(self.rng.usize(1..4)).map(|entry| entry.0).collect();
        self.pass_round(block, &[vec![first], ring].concat());
    }

    fn pass_round(&mut self, block: &mut Vec<Stmt>, ring: &[usize]) {
        let saved = self.local(self.program.variables[ring[0]].ty, None);
        let order = [&[saved], ring, &[saved]].concat();
        block.extend(order.windows(2).map(|pair| assign(self.at(pair[0], []), self.at(pair[1], []))));
    }

    /// A variable that is set under a condition and later read under the same, so that a phi has an undefined operand.
    fn partly_defined(&mut self, block: &mut Vec<Stmt>, context: Context) {
        let (ty, uniform_condition, uniform_value) = (self.any_type(), self.chance(30), self.chance(50));
        let (condition, value) = (self.expression(BOOL, 1, uniform_condition), self.expression(ty, 2, uniform_value));
        let (condition, name) = (self.bind(block, condition, Role::Frozen), self.local(ty, None));
        let (mut sets, mut reads) = (self.block(1, context.inner(false)), Vec::new());
        sets.insert(0, assign(self.at(name, []), value));
        block.push(when(condition.clone(), sets));
        self.fill(block, 2, Context { depth: context.depth + 1, ..context });
        self.report(&mut reads, self.at(name, []));
        block.push(when(condition, reads));
    }

    fn branch(&mut self, block: &mut Vec<Stmt>, context: Context) {
        let (uniform, hint) = (self.chance(35), self.pick(&[0, 0, 0, 0, 1, 2]));
        let (condition, inner) = (self.expression(BOOL, 2, uniform), context.inner(uniform));
        let mut blocks = vec![self.block(3, inner), if self.chance(55) { self.block(3, inner) } else { Vec::new() }];
        for arm in &mut blocks {
            if self.chance(10) {
                self.jump(arm, inner);
            }
        }
        block.push(Stmt { action: Action::If { hint }, args: vec![condition], blocks });
    }

    /// Adds a jump, if there is one that may be taken here.
    fn jump(&mut self, block: &mut Vec<Stmt>, context: Context) {
        let may_leave = |steady: Option<bool>| steady.is_some_and(|steady| context.converged || !steady);
        let may_leave_loop =
            may_leave(context.steady_loop) && (context.converged || context.steady_switch != Some(true));
        match (self.rng.u32(..12), context.result) {
            (0..4, _) if may_leave(context.steady_switch) => block.push(Stmt::new(Action::LeaveSwitch, [])),
            (0..6, _) if may_leave_loop => block.push(Stmt::new(Action::Break, [])),
            (6..10, _) if may_leave_loop => block.push(Stmt::new(Action::Continue, [])),
            (_, Some(ty)) => block.push(Stmt::new(Action::Return, [self.expression(ty, 1, false)])),
            (10, None) if context.converged || !self.has_barriers => {
                self.mix(block);
                self.report(block, self.at(self.checksum, []));
                block.push(Stmt::new(Action::Return, []));
            }
            _ => self.mix(block),
        }
    }

    fn repeat(&mut self, block: &mut Vec<Stmt>, context: Context) {
        let ty = if self.chance(85) { U32 } else { Ty(self.integer_scalar(), 1) };
        let (uniform, is_upward, stride) = (self.chance(60), self.chance(75), self.pick(&[1, 1, 1, 2, 3]));
        let steady = uniform && context.converged && self.chance(50);
        let trips = match self.chance(45) {
            true => Expr::splat(ty, self.pick(&[1, 2, 3, 3, 4, 5, if context.loops == 0 { 35 } else { 0 }])),
            false => {
                let limit = self.pick(&[4, 6]);
                resize(self.below(limit, 1, uniform), ty.0)
            }
        };
        let origin = match self.rng.u32(..10) {
            0 => self.leaf(ty, uniform),
            1 => self.constant(ty),
            _ => Expr::splat(ty, if is_upward { 0 } else { 110 }),
        };
        let advance = if is_upward { Add } else { Sub };
        let role = if uniform { Role::Fixed } else { Role::Frozen };
        let (ring_type, mut ring) = (self.any_type(), Vec::new());
        for _ in 0..self.pick(&[0, 0, 0, 0, 0, 2, 3]) {
            let value = self.leaf(ring_type, uniform);
            ring.push(self.bind(block, value, Role::Frozen).variable());
        }
        let outer = self.scope.len();
        let counter = self.bind(block, origin, role);
        let end = self.bind(block, apply(advance, [counter.clone(), with_constant(Mul, trips, stride)]), role);
        let tests_first = self.chance(75);
        let tests =
            if is_upward { [ULess, SLess, UAtMost, NotEqual] } else { [UGreater, SGreater, SAtLeast, NotEqual] };
        let mut condition = test(self.pick(&tests[..3 + usize::from(tests_first)]), [counter.clone(), end]);
        let steady_loop = Some(steady);
        let inner = Context { loops: context.loops + 1, steady_loop, steady_switch: None, ..context.inner(steady) };
        let (mut body, mut continuing) = (self.block(5, inner), Vec::new());
        match self.rng.u32(..20) {
            0..3 => {
                let go_on = std::mem::replace(&mut condition, Expr::splat(BOOL, 1));
                let position = if tests_first { 0 } else { self.rng.usize(..=body.len()) };
                body.insert(position, when(apply(Invert, [go_on]), vec![Stmt::new(Action::Break, [])]));
            }
            3 | 4 => condition = apply(Both, [condition, self.expression(BOOL, 1, steady)]),
            5 => self.jump(&mut body, inner),
            6 | 7 => self.assignment(&mut continuing, inner),
            _ => {}
        }
        if !ring.is_empty() {
            self.pass_round(&mut continuing, &ring);
        }
        continuing.push(assign(counter.clone(), with_constant(advance, counter, stride)));
        let action = Action::Loop { tests_first, hint: self.pick(&[0, 0, 0, 1, 2, 2]) };
        block.push(Stmt { action, args: vec![condition], blocks: vec![body, continuing] });
        // Lanes leave with different counts.
        self.scope.truncate(outer + 1);
        self.scope[outer].1 = Role::Frozen;
    }

    fn switch(&mut self, block: &mut Vec<Stmt>, context: Context) {
        let (uniform, scalar) = (self.chance(35), if self.chance(80) { Scalar::U32 } else { self.integer_scalar() });
        let (steady, base) = (uniform && context.converged, self.pick(&[0, 0, 0, 100, u64::MAX - 2]));
        let selector = with_constant(Add, resize(self.below(8, 1, uniform), scalar), base);
        let mut labels: Vec<_> = (0..8).map(|label| base.wrapping_add(label) & scalar.mask()).collect();
        self.rng.shuffle(&mut labels);
        let (count, default) = (self.rng.usize(1..=4), self.rng.usize(..5));
        let (mut cases, mut blocks) = (Vec::<Case>::new(), Vec::new());
        for index in 0..count {
            let fallen_into = context.fallen_into || cases.last().is_some_and(|case| case.falls_through);
            let inner = Context { steady_switch: Some(steady), fallen_into, ..context.inner(steady) };
            let mut body = if self.chance(90) { self.block(2, inner) } else { Vec::new() };
            if self.chance(15) {
                self.jump(&mut body, inner);
            }
            let own = self.pick(&[1, 1, 2]) - usize::from(index == default);
            let labels = labels.split_off(labels.len() - own);
            cases.push(Case { labels, is_default: index == default, falls_through: self.chance(35) });
            blocks.push(body);
        }
        block.push(Stmt { action: Action::Switch(cases), args: vec![selector], blocks });
    }

    fn call(&mut self, block: &mut Vec<Stmt>) {
        let index = self.rng.usize(..self.program.functions.len());
        let function = &self.program.functions[index];
        let types: Vec<_> = function.parameters.iter().map(|&name| self.program.variables[name].ty).collect();
        let result = self.local(function.result.unwrap_or(U32), None);
        let mut args = vec![self.at(result, [])];
        args.extend(types.into_iter().map(|ty| self.expression(ty, 1, false)));
        block.push(Stmt::new(Action::Call(index), args));
        self.scope.push((result, Role::Free));
    }

    /// Loads hundreds of scalars and changes each in a loop, which keeps them in registers. Returns the code that uses them.
    pub(super) fn crowd(&mut self, block: &mut Vec<Stmt>) -> Vec<Stmt> {
        let (ty, outer) = (Ty(Scalar::U32, 4), self.scope.len());
        let source = self.variable(Space::Input, ty, Some(128));
        let (mut body, mut uses) = (Vec::new(), Vec::new());
        for uniform in [false, true] {
            let (base, count) =
                (self.below(32, 0, uniform), if uniform { self.pick(&[20, 24, 32]) } else { self.pick(&[8, 8, 72]) });
            let loads: Vec<_> = (0..count).map(|at| self.at(source, [with_constant(Add, base.clone(), at)])).collect();
            let values: Vec<_> = loads.into_iter().map(|load| self.bind(block, load, Role::Frozen)).collect();
            body.extend(
                values.windows(2).map(|pair| assign(pair[0].clone(), apply(Add, [pair[0].clone(), pair[1].clone()]))),
            );
            for group in values.chunks(8) {
                let total = group[1..].iter().fold(group[0].clone(), |total, value| apply(Xor, [total, value.clone()]));
                self.report(&mut uses, total);
            }
        }
        let counter = self.bind(block, number(0), Role::Fixed);
        let step = assign(counter.clone(), with_constant(Add, counter.clone(), 1));
        let args = vec![test(ULess, [counter, number(2)])];
        block.push(Stmt { action: Action::Loop { tests_first: false, hint: 2 }, args, blocks: vec![body, vec![step]] });
        self.scope.truncate(outer);
        uses
    }
}
