//! Cuts a failing program down, one statement or expression at a time, until no cut keeps the failure.

use crate::program::{Action, Expr, Node, Program, Stmt, walk};

/// `fails` must be false for a program that [`evaluate`](crate::evaluate) rejects.
pub fn shrink(mut program: Program, mut fails: impl FnMut(&Program) -> bool) -> Program {
    let simpler: [fn(&mut Program); 6] = [
        |program| program.groups = 1,
        |program| program.by_address = false,
        |program| program.scalar_layout = false,
        |program| program.phi_form = false,
        |program| program.workgroup_size = [program.invocations().min(32), 1, 1],
        |program| program.workgroup_size = [program.invocations().min(4), 1, 1],
    ];
    let mut keep = |program: &mut Program, mut candidate: Program| {
        prune(&mut candidate, false);
        let is_legal = candidate.functions.iter().all(|function| jumps_are_legal(&function.body, false, false));
        let is_kept = candidate != *program && is_legal && fails(&candidate);
        if is_kept {
            *program = candidate;
        }
        is_kept
    };
    loop {
        let before = program.clone();
        for simplify in simpler {
            let mut candidate = program.clone();
            simplify(&mut candidate);
            keep(&mut program, candidate);
        }
        for cut in [Cut::Statements(8), Cut::Statements(1), Cut::Construct, Cut::Expression] {
            let mut position = 0;
            loop {
                let (mut candidate, mut countdown) = (program.clone(), Countdown(position));
                if !candidate.functions.iter_mut().rev().any(|function| cut.apply(&mut function.body, &mut countdown)) {
                    break;
                }
                position += usize::from(!keep(&mut program, candidate));
            }
        }
        if program == before {
            prune(&mut program, true);
            return if fails(&program) { program } else { before };
        }
    }
}

/// Picks one of the cuts that a walk offers.
struct Countdown(usize);

impl Countdown {
    fn is_due(&mut self) -> bool {
        self.0 = self.0.wrapping_sub(1);
        self.0 == usize::MAX
    }
}

#[derive(Clone, Copy)]
enum Cut {
    /// Removes a run of this many.
    Statements(usize),
    /// Puts one of a statement's blocks in its place, or zero in the place of its result.
    Construct,
    /// Puts a constant or an operand in an expression's place.
    Expression,
}

impl Cut {
    /// Goes backwards, so that uses go before what they use.
    fn apply(self, block: &mut Vec<Stmt>, countdown: &mut Countdown) -> bool {
        for index in (0..block.len()).rev() {
            let from_end = block.len() - 1 - index;
            let stmt = &mut block[index];
            match self {
                Cut::Statements(run) if from_end.is_multiple_of(run) && index + 1 >= run && countdown.is_due() => {
                    block.drain(index + 1 - run..=index);
                    return true;
                }
                Cut::Statements(_) => {}
                Cut::Construct => {
                    if let Some(inner) = stmt.blocks.iter().find(|_| countdown.is_due()).cloned() {
                        block.splice(index..=index, inner);
                        return true;
                    }
                    if matches!(stmt.action, Action::Call(_) | Action::Subgroup(_)) && countdown.is_due() {
                        *stmt = Stmt::new(Action::Assign, [stmt.args[0].clone(), Expr::splat(stmt.args[0].ty, 0)]);
                        return true;
                    }
                }
                Cut::Expression => {
                    for position in 0..stmt.args.len() {
                        let is_place = stmt.writes(position);
                        if cut_expression(&mut stmt.args[position], is_place, countdown) {
                            return true;
                        }
                    }
                }
            }
            if block[index].blocks.iter_mut().any(|inner| self.apply(inner, countdown)) {
                return true;
            }
        }
        false
    }
}

fn cut_expression(expr: &mut Expr, is_place: bool, countdown: &mut Countdown) -> bool {
    if !is_place && !matches!(expr.node, Node::Constant(_)) {
        let one = if expr.ty.0.is_float() { expr.ty.0.round(1.0) } else { 1 };
        let constants = [Expr::splat(expr.ty, 0), Expr::splat(expr.ty, one)];
        let operands = expr.args.iter().flat_map(|arg| std::iter::once(arg).chain(&arg.args));
        let mut simpler = constants.iter().chain(operands).filter(|other| other.ty == expr.ty);
        if let Some(other) = simpler.find(|_| countdown.is_due()).cloned() {
            *expr = other;
            return true;
        }
    }
    expr.args.iter_mut().any(|arg| cut_expression(arg, false, countdown))
}

fn jumps_are_legal(block: &[Stmt], in_loop: bool, in_switch: bool) -> bool {
    block.iter().all(|stmt| {
        let (in_loop, in_switch) = match stmt.action {
            Action::Break | Action::Continue => return in_loop,
            Action::LeaveSwitch => return in_switch,
            Action::Loop { .. } => (true, false),
            Action::Switch(_) => (in_loop, true),
            _ => (in_loop, in_switch),
        };
        stmt.blocks.iter().all(|inner| jumps_are_legal(inner, in_loop, in_switch))
    })
}

/// Empties the functions that are never called. Dropping unused variables as well moves the others in their buffers.
fn prune(program: &mut Program, drops_variables: bool) {
    let mut called = vec![program.functions.len() - 1];
    for (index, function) in program.functions.iter_mut().enumerate().rev() {
        if !called.contains(&index) {
            *function = Default::default();
        }
        walk(&function.body, &mut |stmt| {
            if let Action::Call(callee) = stmt.action {
                called.push(callee);
            }
        });
    }
    if drops_variables {
        let mut kept = Vec::new();
        for function in &mut program.functions {
            function.parameters.iter_mut().for_each(|parameter| renumber(parameter, &mut kept));
            renumber_block(&mut function.body, &mut kept);
        }
        program.variables = kept.iter().map(|&old| program.variables[old]).collect();
    }
}

fn renumber(variable: &mut usize, kept: &mut Vec<usize>) {
    if !kept.contains(variable) {
        kept.push(*variable);
    }
    *variable = kept.iter().take_while(|&old| old != variable).count();
}

fn renumber_block(block: &mut [Stmt], kept: &mut Vec<usize>) {
    for stmt in block {
        let mut pending: Vec<_> = stmt.args.iter_mut().collect();
        while let Some(Expr { node, args, .. }) = pending.pop() {
            if let Node::Variable(variable) = node {
                renumber(variable, kept);
            }
            pending.extend(args);
        }
        stmt.blocks.iter_mut().for_each(|inner| renumber_block(inner, kept));
    }
}
