//! Functions and control flow. In phi form, each edge carries the values of the variables to its target.

use super::{Id, Module, encode, literal};
use crate::program::{Action, Case, Expr, Node, Stmt, walk};
use spirv::{MemorySemantics, Op, Scope, StorageClass};

/// The function that is being written.
#[derive(Default)]
pub struct Body {
    pub code: Vec<u32>,
    /// By variable; zero where there is none.
    pub values: Vec<Id>,
    locals: Vec<u32>,
    /// `None` after a jump.
    label: Option<Id>,
    /// Those into blocks that have not started.
    edges: Vec<Edge>,
    targets: Targets,
}

struct Edge {
    from: Id,
    to: Id,
    values: Vec<Id>,
}

#[derive(Clone, Copy, Default)]
struct Targets {
    loop_merge: Id,
    continuing: Id,
    switch_merge: Id,
}

impl Targets {
    fn of(self, action: &Action) -> Option<Id> {
        match action {
            Action::Break => Some(self.loop_merge),
            Action::Continue => Some(self.continuing),
            Action::LeaveSwitch => Some(self.switch_merge),
            _ => None,
        }
    }
}

impl Module<'_> {
    pub(super) fn local(&mut self, ty: Id) -> Id {
        let operands = [self.pointer(StorageClass::Function, ty), self.id(), StorageClass::Function as u32];
        encode(&mut self.body.locals, Op::Variable, &operands);
        operands[1]
    }

    /// glslang passes every argument through a pointer.
    pub(super) fn function(&mut self, index: usize) {
        let (function, id, entry) = (&self.program.functions[index], self.id(), self.id());
        self.functions.push(id);
        self.body = Body { values: vec![0; self.variables.len()], label: Some(entry), ..Body::default() };
        let result = match function.result {
            Some(ty) => self.ty(ty),
            None => self.declare(Op::TypeVoid, &[]),
        };
        let (mut signature, mut parameters) = (vec![result], Vec::new());
        for &name in &function.parameters {
            let (mut ty, parameter) = (self.variable_type(name), self.id());
            if self.program.phi_form {
                self.body.values[name] = parameter;
            } else {
                (ty, self.variables[name]) = (self.pointer(StorageClass::Function, ty), parameter);
            }
            signature.push(ty);
            encode(&mut parameters, Op::FunctionParameter, &[ty, parameter]);
        }
        let signature = self.declare(Op::TypeFunction, &signature);
        self.statements(&function.body);
        if self.body.label.is_some() {
            self.emit(if function.result.is_some() { Op::Unreachable } else { Op::Return }, &[]);
        }
        encode(&mut self.code, Op::Function, &[result, id, 0, signature]);
        self.code.extend(parameters);
        encode(&mut self.code, Op::Label, &[entry]);
        self.code.extend(self.body.locals.iter().chain(&self.body.code));
        encode(&mut self.code, Op::FunctionEnd, &[]);
    }

    /// Ends the current block, if control reaches here.
    fn terminate(&mut self, op: Op, operands: &[u32], successors: &[Id]) {
        if let Some(from) = self.body.label.take() {
            self.emit(op, operands);
            self.body.edges.extend(successors.iter().map(|&to| Edge { from, to, values: self.body.values.clone() }));
        }
    }

    fn branch(&mut self, to: Id) {
        self.terminate(Op::Branch, &[to], &[to]);
    }

    fn branch_if(&mut self, condition: Id, then: Id, otherwise: Id) {
        self.terminate(Op::BranchConditional, &[condition, then, otherwise], &[then, otherwise]);
    }

    /// Starts a block with its phis, and tells whether control reaches it.
    fn start(&mut self, label: Id) -> bool {
        self.emit(Op::Label, &[label]);
        self.body.label = Some(label);
        let edges: Vec<_> = self.body.edges.extract_if(.., |edge| edge.to == label).collect();
        let Some(first) = edges.first() else { return false };
        self.body.values.clone_from(&first.values);
        for name in 0..self.variables.len() {
            if edges.iter().any(|edge| edge.values[name] != first.values[name]) {
                let pairs = edges.iter().flat_map(|edge| [self.or_undefined(name, edge.values[name]), edge.from]);
                let pairs: Vec<_> = pairs.collect();
                self.body.values[name] = self.value(Op::Phi, self.program.variables[name].ty, &pairs);
            }
        }
        true
    }

    fn merge(&mut self, label: Id) {
        if !self.start(label) {
            self.terminate(Op::Unreachable, &[], &[]);
        }
    }

    fn arm(&mut self, label: Id, block: &[Stmt], next: Id) {
        self.start(label);
        self.statements(block);
        self.branch(next);
    }

    fn statements(&mut self, block: &[Stmt]) {
        for stmt in block {
            if self.body.label.is_some() {
                self.statement(stmt);
            }
        }
    }

    fn statement(&mut self, stmt: &Stmt) {
        let Stmt { action, args, blocks } = stmt;
        match action {
            Action::Assign => {
                let value = self.expression(&args[1]);
                self.store(&args[0], value);
            }
            Action::If { hint } => self.selection(&args[0], *hint, &blocks[0], &blocks[1]),
            Action::Loop { tests_first, hint } => self.repeat(stmt, *tests_first, *hint),
            Action::Switch(cases) => self.switch(&args[0], cases, blocks),
            Action::Break | Action::Continue | Action::LeaveSwitch => {
                self.body.targets.of(action).into_iter().for_each(|target| self.branch(target));
            }
            Action::Return => match args.first().map(|value| self.expression(value)) {
                Some(value) => self.terminate(Op::ReturnValue, &[value], &[]),
                None => self.terminate(Op::Return, &[], &[]),
            },
            Action::Call(function) => {
                let mut operands = vec![self.functions[*function]];
                operands.extend(args[1..].iter().map(|arg| self.argument(arg)));
                let result = self.value(Op::FunctionCall, args[0].ty, &operands);
                self.store(&args[0], result);
            }
            Action::Barrier => {
                let semantics = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::WORKGROUP_MEMORY;
                let (scope, semantics) =
                    (self.number(Scope::Workgroup as usize), self.number(semantics.bits() as usize));
                self.emit(Op::ControlBarrier, &[scope, scope, semantics]);
            }
            Action::Atomic(operation) => self.atomic(*operation, args),
            Action::CompareExchange => self.atomic(None, args),
            Action::Subgroup(collective) => {
                let result = self.collective(*collective, args);
                self.store(&args[0], result);
            }
        }
    }

    fn argument(&mut self, arg: &Expr) -> Id {
        let (value, ty) = (self.expression(arg), self.ty(arg.ty));
        if self.program.phi_form {
            return value;
        }
        let copy = self.local(ty);
        self.emit(Op::Store, &[copy, value]);
        copy
    }

    fn selection(&mut self, condition: &Expr, hint: u32, then: &[Stmt], otherwise: &[Stmt]) {
        let (condition, then_label, merge) = (self.expression(condition), self.id(), self.id());
        // An optimiser leaves no construct around a lone jump.
        if let ([jump], [], true) = (then, otherwise, self.program.phi_form)
            && let Some(target) = self.body.targets.of(&jump.action)
        {
            self.branch_if(condition, target, merge);
            return self.merge(merge);
        }
        let else_label = if otherwise.is_empty() { merge } else { self.id() };
        self.emit(Op::SelectionMerge, &[merge, hint]);
        self.branch_if(condition, then_label, else_label);
        self.arm(then_label, then, merge);
        if else_label != merge {
            self.arm(else_label, otherwise, merge);
        }
        self.merge(merge);
    }

    fn switch(&mut self, selector: &Expr, cases: &[Case], blocks: &[Vec<Stmt>]) {
        let (value, merge) = (self.expression(selector), self.id());
        let mut labels: Vec<_> = cases.iter().map(|_| self.id()).collect();
        labels.push(merge);
        let default = cases.iter().position(|case| case.is_default).unwrap_or(cases.len());
        let mut operands = vec![value, labels[default]];
        for (case, &label) in cases.iter().zip(&labels) {
            operands.extend(case.labels.iter().flat_map(|&bits| [literal(selector.ty.0, bits), vec![label]].concat()));
        }
        self.emit(Op::SelectionMerge, &[merge, 0]);
        self.terminate(Op::Switch, &operands, &labels[..cases.len().max(default + 1)]);
        let outer = std::mem::replace(&mut self.body.targets.switch_merge, merge);
        for (index, (case, block)) in cases.iter().zip(blocks).enumerate() {
            self.arm(labels[index], block, if case.falls_through { labels[index + 1] } else { merge });
        }
        self.body.targets.switch_merge = outer;
        self.merge(merge);
    }

    fn repeat(&mut self, stmt: &Stmt, tests_first: bool, hint: u32) {
        let [header, test, body, continuing, merge] = [(); 5].map(|()| self.id());
        let (before, mut carried) = (self.body.label.unwrap_or_default(), Vec::new());
        walk(std::slice::from_ref(stmt), &mut |inner| {
            for (index, arg) in inner.args.iter().enumerate() {
                if let (true, Node::Variable(name)) = (inner.writes(index), &arg.node)
                    && self.is_ssa(*name)
                    && !carried.contains(name)
                {
                    carried.push(*name);
                }
            }
        });
        self.branch(header);
        self.start(header);
        // Each phi's last two words are filled in once the back edge is known.
        let mut phi_ends = Vec::new();
        for &name in &carried {
            let initial = self.or_undefined(name, self.body.values[name]);
            self.body.values[name] = self.value(Op::Phi, self.program.variables[name].ty, &[initial, before, 0, 0]);
            phi_ends.push(self.body.code.len());
        }
        let at_header = self.body.values.clone();
        let in_header = (tests_first && self.program.phi_form).then(|| self.expression(&stmt.args[0]));
        self.emit(Op::LoopMerge, &[merge, continuing, hint]);
        match in_header {
            Some(condition) => self.branch_if(condition, body, merge),
            None if tests_first => {
                self.branch(test);
                self.start(test);
                let condition = self.expression(&stmt.args[0]);
                self.branch_if(condition, body, merge);
            }
            None => self.branch(body),
        }
        let outer = self.body.targets;
        self.body.targets = Targets { loop_merge: merge, continuing, ..outer };
        self.arm(body, &stmt.blocks[0], continuing);
        self.body.targets = outer;
        let is_reached = self.start(continuing);
        if is_reached {
            self.statements(&stmt.blocks[1]);
        } else {
            self.body.values = at_header;
        }
        let condition = (is_reached && !tests_first).then(|| self.expression(&stmt.args[0]));
        for (&name, end) in carried.iter().zip(phi_ends) {
            let last = [self.body.values[name], self.body.label.unwrap_or_default()];
            self.body.code[end - 2..end].copy_from_slice(&last);
        }
        match condition {
            Some(condition) => self.terminate(Op::BranchConditional, &[condition, header, merge], &[merge]),
            None => self.terminate(Op::Branch, &[header], &[]),
        }
        self.merge(merge);
    }
}
