//! Makes a random program. Each draws its own mix of types and features, since a fault often needs much of one thing.

mod effects;
mod expressions;
mod floats;
mod statements;

use crate::model::evaluate;
use crate::ops::Op;
use crate::program::{Action, Builtin, Expr, Function, Node, Program, Space, Stmt, Variable};
use crate::types::{Scalar, Ty, U32};
use fastrand::Rng;
use statements::Context;

/// A program, and what its output buffer must hold with subgroups of 32 and of 64.
pub fn generate(seed: u64) -> (Program, [Vec<u8>; 2]) {
    generate_with(seed, true)
}

/// Without `extras` the program has no 64-bit floats, 64-bit atomics or float controls, which not every GPU has.
pub fn generate_with(seed: u64, extras: bool) -> (Program, [Vec<u8>; 2]) {
    let mut rng = Rng::with_seed(seed);
    loop {
        // Nearly all programs are well defined by construction. The rest run too long.
        let program = Generator::new(rng.fork(), extras).finish();
        let Ok(narrow) = evaluate(&program, 32) else { continue };
        if let Ok(wide) = if program.uses_subgroups() { evaluate(&program, 64) } else { Ok(narrow.clone()) } {
            return (program, [narrow, wide]);
        }
    }
}

/// How the program may use a variable.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// An invocation's own, to read and write.
    Free,
    /// Like `Free`, but holds the same value in all invocations.
    Uniform,
    /// Read-only, and the same for all invocations: an input, or the counter of a running loop.
    Fixed,
    /// A read-only value that differs between invocations.
    Frozen,
    /// In memory, with this many elements for each invocation.
    Slots(usize),
    /// In shared memory, one element for each invocation. Anyone reads it, but it is only written between two barriers.
    Board,
    /// Anyone applies this atomic operation to it.
    Total(Op),
}

struct Generator {
    rng: Rng,
    program: Program,
    scalars: Vec<Scalar>,
    /// How often in a hundred a value is a vector.
    vectors: u32,
    has_subgroups: bool,
    has_barriers: bool,
    has_atomics: bool,
    extras: bool,
    /// The variables that are in scope and initialised.
    scope: Vec<(usize, Role)>,
    /// Statements still to make in this function.
    budget: usize,
    /// A private variable into which values are mixed, so that they reach the output.
    checksum: usize,
    /// Output arrays, and how many of their slots are taken.
    reports: Vec<(usize, usize)>,
}

impl Generator {
    fn new(mut rng: Rng, extras: bool) -> Generator {
        let sizes =
            [[64, 1, 1], [64, 1, 1], [32, 1, 1], [8, 4, 2], [40, 1, 1], [16, 5, 1], [128, 1, 1], [7, 1, 1], [1; 3]];
        let program = Program {
            workgroup_size: sizes[rng.usize(..sizes.len())],
            groups: 1 + usize::from(rng.u8(..5) == 0),
            strict_floats: rng.bool() && extras,
            phi_form: rng.bool(),
            scalar_layout: rng.u8(..4) == 0,
            by_address: rng.u8(..6) == 0,
            ..Program::default()
        };
        let mut scalars = vec![Scalar::U32, Scalar::U32, Scalar::Bool];
        for scalar in [Scalar::Bool, Scalar::U8, Scalar::U16, Scalar::U64, Scalar::F16, Scalar::F32, Scalar::F64] {
            scalars.extend(std::iter::repeat_n(scalar, [0, 0, 0, 1, 1, 3][rng.usize(..6)]));
        }
        scalars.retain(|&scalar| extras || scalar != Scalar::F64);
        Generator {
            extras,
            program,
            scalars,
            vectors: [0, 10, 40][rng.usize(..3)],
            has_subgroups: rng.u8(..3) == 0,
            has_barriers: rng.u8(..4) == 0,
            has_atomics: rng.u8(..3) == 0,
            scope: Vec::new(),
            budget: 0,
            checksum: 0,
            reports: Vec::new(),
            rng,
        }
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn scalar(&mut self, accept: impl Fn(Scalar) -> bool) -> Option<Scalar> {
        let choices: Vec<_> = self.scalars.iter().copied().filter(|&scalar| accept(scalar)).collect();
        self.rng.choice(choices)
    }

    fn integer_scalar(&mut self) -> Scalar {
        self.scalar(Scalar::is_integer).unwrap_or(Scalar::U32)
    }

    fn any_type(&mut self) -> Ty {
        let count = if self.chance(self.vectors) { self.rng.usize(2..=4) } else { 1 };
        Ty(self.scalar(|_| true).unwrap_or(Scalar::U32), count)
    }

    fn memory_type(&mut self) -> Ty {
        let ty = self.any_type();
        if ty.0 == Scalar::Bool { ty.of(Scalar::U32) } else { ty }
    }

    fn variable(&mut self, space: Space, ty: Ty, length: Option<usize>) -> usize {
        self.program.variables.push(Variable { space, ty, length, seed: self.rng.u32(..1 << 16) });
        self.program.variables.len() - 1
    }

    fn local(&mut self, ty: Ty, length: Option<usize>) -> usize {
        self.variable(Space::Local(self.program.functions.len()), ty, length)
    }

    /// Adds a variable to the scope.
    fn add(&mut self, space: Space, ty: Ty, length: Option<usize>, role: Role) -> usize {
        let name = self.variable(space, ty, length);
        self.scope.push((name, role));
        name
    }

    fn find(&mut self, accept: impl Fn(&Variable, Role) -> bool) -> Option<(usize, Role)> {
        let fits = |&(name, role): &(usize, Role)| accept(&self.program.variables[name], role);
        let choices: Vec<_> = self.scope.iter().copied().filter(fits).collect();
        // Recent variables are preferred, which makes chains of dependent values.
        let recent = if self.chance(40) { choices.len().saturating_sub(3) } else { 0 };
        self.rng.choice(&choices[recent..]).copied()
    }

    fn at(&self, name: usize, indices: impl Into<Vec<Expr>>) -> Expr {
        Expr::new(self.program.variables[name].ty, Node::Variable(name), indices)
    }

    fn finish(mut self) -> Program {
        self.checksum = self.variable(Space::Private, U32, None);
        let mut body = vec![assign(self.at(self.checksum, []), number(0))];
        self.inputs();
        self.memory(&mut body);
        for _ in 0..self.rng.usize(..3) {
            let ty = self.any_type();
            let value = self.leaf(ty, false);
            let name = self.add(Space::Private, ty, None, Role::Free);
            body.push(assign(self.at(name, []), value));
        }
        for _ in 0..self.pick(&[0, 0, 1, 2, 3]) {
            self.function();
        }
        self.entry_point(body);
        self.program
    }

    fn inputs(&mut self) {
        let mut scalars: Vec<_> = self.scalars.iter().copied().filter(|&scalar| scalar != Scalar::Bool).collect();
        scalars.dedup();
        for scalar in scalars {
            for count in [1, self.rng.usize(2..=4)].into_iter().take(1 + usize::from(self.vectors != 0)) {
                let length = self.pick(&[16, 37, 64, 256]);
                self.add(Space::Input, Ty(scalar, count), Some(length), Role::Fixed);
            }
        }
        for space in [Space::Uniform, Space::Push, Space::Table] {
            for _ in 0..self.rng.usize(..4) {
                let (ty, longest) = (self.memory_type(), if space == Space::Push { 2 } else { 9 });
                let length = (space == Space::Table || self.chance(40)).then(|| self.rng.usize(2..=longest));
                self.add(space, ty, length, Role::Fixed);
            }
        }
    }

    /// Arrays in the output buffer and in shared memory, with the code that fills the latter.
    fn memory(&mut self, body: &mut Vec<Stmt>) {
        let (invocations, mut added) = (self.program.invocations(), Vec::new());
        for _ in 0..self.rng.usize(..3) + 2 * usize::from(self.has_atomics) {
            let space = self.pick(&[Space::Output, Space::Shared]);
            let is_atomic = self.has_atomics && self.chance(70);
            let ty =
                if is_atomic { Ty(self.pick(&[Scalar::U32, Scalar::U32, Scalar::U64]), 1) } else { self.memory_type() };
            if is_atomic && self.chance(60) && (space == Space::Output || self.has_barriers) {
                added.push((space, ty, invocations, Role::Total(self.pick(&effects::ATOMICS))));
            } else {
                let (slots, groups) =
                    (self.rng.usize(1..=3), if space == Space::Output { self.program.groups } else { 1 });
                added.push((space, ty, invocations * groups * slots, Role::Slots(slots)));
            }
        }
        for _ in 0..if self.has_barriers { self.rng.usize(1..=2) } else { 0 } {
            added.push((Space::Shared, self.memory_type(), invocations, Role::Board));
        }
        let mut names = Vec::new();
        for (space, ty, length, role) in added {
            let name = self.variable(space, ty, Some(length));
            let slots = if let Role::Slots(slots) = role { slots } else { 1 };
            for slot in (0..slots).filter(|_| space == Space::Shared) {
                body.push(assign(self.slot(name, slots, number(slot)), self.leaf(ty, false)));
            }
            names.push((name, role));
        }
        self.scope.extend(names);
        body.extend(self.has_barriers.then(barrier));
    }

    /// One of the invocation's own elements.
    fn slot(&self, name: usize, slots: usize, slot: Expr) -> Expr {
        let mut owner = builtin(Builtin::LocalIndex);
        if self.program.variables[name].space == Space::Output && self.program.groups > 1 {
            let group = Expr::new(U32, Node::Swizzle([0; 4]), [builtin(Builtin::GroupId)]);
            owner = apply(Op::Add, [apply(Op::Mul, [group, number(self.program.invocations())]), owner]);
        }
        self.at(name, [if slots == 1 { owner } else { apply(Op::Add, [apply(Op::Mul, [owner, number(slots)]), slot]) }])
    }

    fn function(&mut self) {
        let (outer, result) = (self.scope.len(), self.any_type());
        let mut parameters = Vec::new();
        for _ in 0..self.rng.usize(..4) {
            let ty = self.any_type();
            parameters.push(self.add(Space::Local(self.program.functions.len()), ty, None, Role::Free));
        }
        self.budget = self.rng.usize(2..10);
        let mut body = Vec::new();
        self.fill(&mut body, usize::MAX, Context::function(Some(result)));
        body.push(Stmt::new(Action::Return, [self.expression(result, 2, false)]));
        self.scope.truncate(outer);
        self.program.functions.push(Function { parameters, result: Some(result), body });
    }

    fn entry_point(&mut self, mut body: Vec<Stmt>) {
        let context = Context::function(None);
        for _ in 0..self.pick(&[2, 3, 4, 6, 8, 16]) {
            self.declare(&mut body, context);
        }
        // Now and then, more live values than the registers of a real chip hold.
        let crowd = if self.chance(5) { self.crowd(&mut body) } else { Vec::new() };
        self.budget = self.pick(&[4, 8, 16, 16, 24, 24, 40, 64]);
        self.fill(&mut body, usize::MAX, context);
        body.extend(crowd);
        body.extend(self.has_barriers.then(barrier));
        for (name, role) in self.scope.clone() {
            let variable = self.program.variables[name];
            let value = match role {
                Role::Total(_) if variable.space == Space::Shared => self.slot(name, 1, number(0)),
                Role::Fixed | Role::Total(_) => continue,
                _ if variable.space == Space::Output => continue,
                _ => self.element(name, role, 0, false),
            };
            self.report(&mut body, value);
        }
        self.report(&mut body, self.at(self.checksum, []));
        self.program.functions.push(Function { body, ..Function::default() });
    }
}

fn number(value: usize) -> Expr {
    Expr::splat(U32, value as u64)
}

fn builtin(builtin: Builtin) -> Expr {
    let is_vector = matches!(builtin, Builtin::LocalId | Builtin::GlobalId | Builtin::GroupId | Builtin::GroupCount);
    Expr::new(Ty(Scalar::U32, if is_vector { 3 } else { 1 }), Node::Builtin(builtin), [])
}

/// An operation whose result has the type of its first operand.
fn apply<const N: usize>(op: Op, args: [Expr; N]) -> Expr {
    Expr::new(args[0].ty, Node::Apply(op), args)
}

fn with_constant(op: Op, value: Expr, bits: u64) -> Expr {
    let constant = Expr::splat(value.ty, bits);
    apply(op, [value, constant])
}

/// An operation whose result has components of another type.
fn convert<const N: usize>(op: Op, scalar: Scalar, args: [Expr; N]) -> Expr {
    Expr::new(args[0].ty.of(scalar), Node::Apply(op), args)
}

fn test<const N: usize>(op: Op, args: [Expr; N]) -> Expr {
    convert(op, Scalar::Bool, args)
}

fn select(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    Expr::new(then.ty, Node::Apply(Op::Select), [condition, then, otherwise])
}

fn resize(value: Expr, scalar: Scalar) -> Expr {
    if value.ty.0 == scalar { value } else { convert(Op::UConvert, scalar, [value]) }
}

fn assign(place: Expr, value: Expr) -> Stmt {
    Stmt::new(Action::Assign, [place, value])
}

fn barrier() -> Stmt {
    Stmt::new(Action::Barrier, [])
}

fn when(condition: Expr, then: Vec<Stmt>) -> Stmt {
    Stmt { action: Action::If { hint: 0 }, args: vec![condition], blocks: vec![then, Vec::new()] }
}
