//! Runs a program on all the invocations of a workgroup in lockstep, so lanes reconverge as soon as they can.
//!
//! A value that Vulkan leaves undefined is `None`. It spreads, and rejects the program once it is stored in a buffer or
//! steers it. So do a data race, an index out of range, a divergent barrier and too long a run.

use crate::layout;
use crate::ops::{Op, Operands};
use crate::program::{Action, Builtin, Collective, Expr, Node, Program, Source, Space, Span, Stmt};
use crate::types::Scalar;

/// Why a program has no single right result.
#[derive(Clone, Copy, Debug)]
pub struct Undefined(pub &'static str);

type Result<T> = std::result::Result<T, Undefined>;
type Value = [Option<u64>; 4];
/// One bit for each invocation.
type Mask = u128;

const STATEMENT_LIMIT: usize = 3000;

/// What the output buffer holds after the program has run.
pub fn evaluate(program: &Program, subgroup_size: usize) -> Result<Vec<u8>> {
    let cells = program.variables.iter().map(|&variable| match variable.space {
        Space::Local(_) | Space::Private => vec![None; variable.scalars() * program.invocations()],
        Space::Shared => vec![None; variable.scalars()],
        _ => program.contents(variable).map(Some).collect(),
    });
    let uses = program.variables.iter().map(|variable| match variable.space {
        Space::Shared | Space::Output => vec![None; variable.scalars()],
        _ => Vec::new(),
    });
    let (cells, uses) = (cells.collect(), uses.collect());
    let mut model = Model { program, subgroup_size, group: 0, statements: 0, cells, uses };
    for group in 0..program.groups {
        (model.group, model.statements) = (group, 0);
        model.forget(Space::Shared);
        model.forget(Space::Private);
        model.synchronise();
        model.call(program.functions.len() - 1, model.everyone(), &[])?;
    }
    let mut output = std::mem::take(&mut program.buffers().0[1]);
    for ((&variable, location), cells) in program.variables.iter().zip(program.locations()).zip(&model.cells) {
        if let (Space::Output, Some(location)) = (variable.space, location) {
            layout::write(&mut output, variable, location, cells.iter().flatten().copied());
        }
    }
    Ok(output)
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    /// An atomic operation whose order does not matter.
    Combine(Op),
    Exclusive,
}

/// Who has touched a scalar since the last barrier, if it is only one invocation, and how.
type Use = (Option<usize>, Access);

struct Model<'a> {
    program: &'a Program,
    subgroup_size: usize,
    group: usize,
    statements: usize,
    /// By variable.
    cells: Vec<Vec<Option<u64>>>,
    uses: Vec<Vec<Option<Use>>>,
}

/// The lanes that have jumped out of the current constructs.
#[derive(Default)]
struct Exits {
    broke: Mask,
    continued: Mask,
    left_switch: Mask,
    /// By lane.
    results: Vec<Value>,
}

fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lane)
    })
}

impl Model<'_> {
    fn everyone(&self) -> Mask {
        Mask::MAX >> (128 - self.program.invocations())
    }

    fn forget(&mut self, space: Space) {
        let variables = self.program.variables.iter().zip(&mut self.cells);
        variables.filter(|(variable, _)| variable.space == space).for_each(|(_, cells)| cells.fill(None));
    }

    fn synchronise(&mut self) {
        let variables = self.program.variables.iter().zip(&mut self.uses);
        variables.filter(|(variable, _)| variable.space == Space::Shared).for_each(|(_, uses)| uses.fill(None));
    }

    fn call(&mut self, index: usize, mask: Mask, args: &[Expr]) -> Result<Vec<Value>> {
        let function = &self.program.functions[index];
        self.forget(Space::Local(index));
        for (&parameter, arg) in function.parameters.iter().zip(args) {
            self.assign(&Expr::new(arg.ty, Node::Variable(parameter), []), arg, mask)?;
        }
        let mut exits = Exits { results: vec![[None; 4]; self.program.invocations()], ..Exits::default() };
        if self.block(&function.body, mask, &mut exits)? != 0 && function.result.is_some() {
            return Err(Undefined("a function ends without a result"));
        }
        Ok(exits.results)
    }

    /// Returns the lanes that reach the block's end.
    fn block(&mut self, block: &[Stmt], mask: Mask, exits: &mut Exits) -> Result<Mask> {
        block.iter().try_fold(mask, |mask, stmt| if mask == 0 { Ok(0) } else { self.statement(stmt, mask, exits) })
    }

    fn count_statement(&mut self) -> Result<()> {
        self.statements += 1;
        if self.statements > STATEMENT_LIMIT { Err(Undefined("the run is too long")) } else { Ok(()) }
    }

    fn statement(&mut self, stmt: &Stmt, mask: Mask, exits: &mut Exits) -> Result<Mask> {
        self.count_statement()?;
        let Stmt { action, args, blocks } = stmt;
        match action {
            Action::Assign => self.assign(&args[0], &args[1], mask)?,
            Action::If { .. } => {
                let taken = self.filter(&args[0], mask, |bits| bits != 0)?;
                return Ok(self.block(&blocks[0], taken, exits)? | self.block(&blocks[1], mask & !taken, exits)?);
            }
            Action::Loop { tests_first, .. } => {
                let outer = (std::mem::take(&mut exits.broke), std::mem::take(&mut exits.continued));
                let (mut running, mut tests) = (mask, *tests_first);
                while running != 0 {
                    self.count_statement()?;
                    let staying = if tests { self.filter(&args[0], running, |bits| bits != 0)? } else { running };
                    exits.broke |= running & !staying;
                    running = self.block(&blocks[0], staying, exits)? | std::mem::take(&mut exits.continued);
                    (running, tests) = (self.block(&blocks[1], running, exits)?, true);
                }
                let after = exits.broke;
                (exits.broke, exits.continued) = outer;
                return Ok(after);
            }
            Action::Switch(cases) => {
                let is_labelled = |bits| cases.iter().any(|case| case.labels.contains(&bits));
                let mut unlabelled = self.filter(&args[0], mask, |bits| !is_labelled(bits))?;
                let entries = cases.iter().map(|case| self.filter(&args[0], mask, |bits| case.labels.contains(&bits)));
                let entries = entries.collect::<Result<Vec<_>>>()?;
                let (outer, mut falling) = (std::mem::take(&mut exits.left_switch), 0);
                for ((case, block), entering) in cases.iter().zip(blocks).zip(entries) {
                    let defaulting = if case.is_default { std::mem::take(&mut unlabelled) } else { 0 };
                    falling = self.block(block, falling | entering | defaulting, exits)?;
                    if !case.falls_through {
                        exits.left_switch |= std::mem::take(&mut falling);
                    }
                }
                return Ok(std::mem::replace(&mut exits.left_switch, outer) | falling | unlabelled);
            }
            Action::Break | Action::Continue | Action::LeaveSwitch => {
                *match action {
                    Action::Break => &mut exits.broke,
                    Action::Continue => &mut exits.continued,
                    _ => &mut exits.left_switch,
                } |= mask;
                return Ok(0);
            }
            Action::Return => {
                for (lane, value) in lanes(mask).flat_map(|lane| args.first().map(|value| (lane, value))) {
                    exits.results[lane] = self.value(value, lane)?;
                }
                return Ok(0);
            }
            Action::Call(function) => {
                let results = self.call(*function, mask, &args[1..])?;
                lanes(mask).try_for_each(|lane| self.store(&args[0], lane, results[lane], Access::Exclusive))?;
            }
            Action::Barrier if mask != self.everyone() => return Err(Undefined("a barrier is divergent")),
            Action::Barrier => self.synchronise(),
            Action::Atomic(op) => lanes(mask).try_for_each(|lane| self.atomic(*op, args, lane))?,
            Action::CompareExchange => lanes(mask).try_for_each(|lane| self.atomic(None, args, lane))?,
            Action::Subgroup(collective) => self.collective(*collective, args, mask)?,
        }
        Ok(mask)
    }

    fn filter(&mut self, expr: &Expr, mask: Mask, keep: impl Fn(u64) -> bool) -> Result<Mask> {
        lanes(mask).try_fold(0, |kept, lane| Ok(kept | Mask::from(keep(self.defined(expr, lane)?)) << lane))
    }

    fn assign(&mut self, place: &Expr, value: &Expr, mask: Mask) -> Result<()> {
        lanes(mask).try_for_each(|lane| {
            let value = self.value(value, lane)?;
            self.store(place, lane, value, Access::Exclusive)
        })
    }

    fn atomic(&mut self, op: Option<Op>, args: &[Expr], lane: usize) -> Result<()> {
        let access = op.filter(|_| args.len() == 2).map_or(Access::Exclusive, Access::Combine);
        let operand = self.defined(&args[1], lane)?;
        let comparand = args.get(3).map(|comparand| self.defined(comparand, lane)).transpose()?;
        let old = self.load(&args[0], lane, access)?[0];
        let new = old.and_then(|old| match op {
            Some(op) => self.combine(op, args[0].ty.0, old, operand),
            None => Some(if comparand.is_none_or(|comparand| comparand == old) { operand } else { old }),
        });
        self.store(&args[0], lane, [new; 4], access)?;
        args.get(2).map_or(Ok(()), |place| self.store(place, lane, [old; 4], Access::Exclusive))
    }

    fn combine(&self, op: Op, ty: Scalar, a: u64, b: u64) -> Option<u64> {
        op.apply(&Operands { bits: [a, b, 0, 0], from: ty, to: ty, strict_floats: self.program.strict_floats })
    }

    fn collective(&mut self, collective: Collective, args: &[Expr], mask: Mask) -> Result<()> {
        let mut values = [[None; 4]; 128];
        for lane in lanes(mask) {
            values[lane] = self.value(&args[1], lane)?;
        }
        let (size, scalar) = (self.subgroup_size, args[1].ty.0);
        for lane in lanes(mask) {
            let (base, own) = (lane / size * size, lane % size);
            let (active, values) = (lanes(mask >> base & ((1 << size) - 1)), &values[base..base + size]);
            let first = active.clone().next().unwrap_or(own);
            let fold = |span, component: usize, start, step: &dyn Fn(u64, u64, usize) -> Option<u64>| {
                let mut taken = active.clone().filter(|&other| match span {
                    Span::All => true,
                    Span::Inclusive => other <= own,
                    Span::Exclusive => other < own,
                    Span::Cluster(size) => other / size == own / size,
                });
                taken.try_fold(start, |total, other| step(total, values[other][component]?, other))
            };
            let vote = |span, start, step: &dyn Fn(u64, u64, usize) -> u64| {
                [fold(span, 0, start, &|total, bits, other| Some(step(total, bits, other))); 4]
            };
            let result = match collective {
                Collective::Elect => [Some((own == first).into()); 4],
                Collective::All => vote(Span::All, 1, &|all, bit, _| all & bit),
                Collective::Any => vote(Span::All, 0, &|any, bit, _| any | bit),
                Collective::AllEqual => {
                    vote(Span::All, 1, &|all, bits, _| all & u64::from(Some(bits) == values[own][0]))
                }
                Collective::Ballot => vote(Span::All, 0, &|ballot, bit, other| ballot | bit << other),
                Collective::Count(span) => vote(span, 0, &|count, bit, _| count + bit),
                Collective::Reduce(op, span) => std::array::from_fn(|component| {
                    fold(span, component, op.identity(scalar), &|total, bits, _| self.combine(op, scalar, total, bits))
                }),
                Collective::First => values[first],
                Collective::Read(source) => {
                    let operand = self.defined(&args[2], lane)? as usize;
                    let other = match source {
                        Source::Shuffle | Source::Broadcast => operand,
                        Source::Xor => own ^ operand,
                        Source::Up => own.wrapping_sub(operand),
                        Source::Down => own + operand,
                        Source::QuadBroadcast => own & !3 | operand,
                        Source::QuadSwap => own ^ (operand + 1),
                    };
                    values.get(other).copied().unwrap_or_default()
                }
            };
            self.store(&args[0], lane, result, Access::Exclusive)?;
        }
        Ok(())
    }

    /// The first of a place's cells.
    fn locate(&mut self, place: &Expr, lane: usize, access: Access) -> Result<usize> {
        let name = place.variable();
        let variable = self.program.variables[name];
        let is_own = matches!(variable.space, Space::Local(_) | Space::Private);
        let mut first = if is_own { lane * variable.scalars() } else { 0 };
        let steps = variable.length.map(|length| (length, variable.ty.1)).into_iter().chain([(variable.ty.1, 1)]);
        for (index, (limit, step)) in place.args.iter().zip(steps) {
            match self.defined(index, lane)? {
                index if index < limit as u64 => first += index as usize * step,
                _ => return Err(Undefined("an index is out of range")),
            }
        }
        let user = Some(self.group * self.program.invocations() + lane);
        for known in self.uses[name].get_mut(first..first + place.ty.1).unwrap_or_default() {
            *known = Some(match *known {
                None => (user, access),
                Some((earlier, how)) if earlier == user => (user, if how == access { how } else { Access::Exclusive }),
                Some((_, how)) if how == access && how != Access::Exclusive => (None, how),
                Some(_) => return Err(Undefined("two invocations race")),
            });
        }
        Ok(first)
    }

    fn load(&mut self, place: &Expr, lane: usize, access: Access) -> Result<Value> {
        let first = self.locate(place, lane, access)?;
        let cells = &self.cells[place.variable()][first..first + place.ty.1];
        Ok(std::array::from_fn(|component| *cells.get(component)?))
    }

    fn store(&mut self, place: &Expr, lane: usize, value: Value, access: Access) -> Result<()> {
        let (first, value) = (self.locate(place, lane, access)?, &value[..place.ty.1]);
        if self.program.variables[place.variable()].space == Space::Output && value.contains(&None) {
            return Err(Undefined("an undefined value is stored"));
        }
        self.cells[place.variable()][first..first + value.len()].copy_from_slice(value);
        Ok(())
    }

    fn defined(&mut self, expr: &Expr, lane: usize) -> Result<u64> {
        self.value(expr, lane)?[0].ok_or(Undefined("an undefined value steers the program"))
    }

    fn value(&mut self, expr: &Expr, lane: usize) -> Result<Value> {
        match expr.node {
            Node::Constant(bits) => return Ok(bits.map(Some)),
            Node::Variable(_) => return self.load(expr, lane, Access::Read),
            Node::Builtin(builtin) => return Ok(self.builtin(builtin, lane)),
            _ => {}
        }
        let mut args = [[None; 4]; 4];
        for (value, arg) in args.iter_mut().zip(&expr.args) {
            *value = self.value(arg, lane)?;
        }
        let mut result = [None; 4];
        for (index, component) in result[..expr.ty.1].iter_mut().enumerate() {
            *component = self.component(expr, &args[..expr.args.len()], index);
        }
        Ok(result)
    }

    fn component(&self, expr: &Expr, args: &[Value], index: usize) -> Option<u64> {
        let (from, to, strict_floats) = (expr.args[0].ty.0, expr.ty.0, self.program.strict_floats);
        let flat = || args.iter().zip(&expr.args).flat_map(|(value, arg)| &value[..arg.ty.1]).copied();
        match expr.node {
            Node::Apply(Op::Select) => args[if args[0][index]? != 0 { 1 } else { 2 }][index],
            Node::Apply(op) => {
                let mut bits = [0; 4];
                for (bits, arg) in bits.iter_mut().zip(args) {
                    *bits = arg[index]?;
                }
                op.apply(&Operands { bits, from, to, strict_floats })
            }
            Node::Swizzle(picks) => flat().nth(picks[index])?,
            Node::Construct => flat().nth(index)?,
            Node::Extract => *args[0][..expr.args[0].ty.1].get(args[1][0]? as usize)?,
            Node::Bitcast => {
                // The bits of a NaN are unknown, and without float controls so is the sign of a zero.
                let is_vague = |value: f64| value.is_nan() || !strict_floats && value == 0.0;
                let start = index * to.bits() as usize;
                let parts = start / from.bits() as usize..(start + to.bits() as usize).div_ceil(from.bits() as usize);
                let joined = args[0][parts].iter().try_rfold(0u128, |joined, &part| {
                    let part = part.filter(|&bits| !(from.is_float() && is_vague(from.float(bits))))?;
                    Some(joined << from.bits() | u128::from(part))
                })?;
                Some((joined >> (start % from.bits() as usize)) as u64 & to.mask())
            }
            Node::PackHalves => flat().try_fold(0, |word, float| {
                let (value, half) = float.map(|bits| (from.float(bits), Scalar::F16.round(from.float(bits))))?;
                (value != 0.0 && Scalar::F16.float(half) == value).then_some(word >> 16 | half << 16)
            }),
            Node::UnpackHalves => Some(to.round(Scalar::F16.float(args[0][0]? >> (16 * index)))),
            Node::Dot => (0..expr.args[0].ty.1).try_fold(0, |sum, index| {
                self.combine(Op::FAdd, to, sum, self.combine(Op::FMul, to, args[0][index]?, args[1][index]?)?)
            }),
            Node::Any => flat().try_fold(0, |any, bit| Some(any | bit?)),
            Node::All => flat().try_fold(1, |all, bit| Some(all & bit?)),
            Node::Constant(_) | Node::Variable(_) | Node::Builtin(_) => unreachable!("leaves are worked out whole"),
        }
    }

    fn builtin(&self, builtin: Builtin, lane: usize) -> Value {
        let [width, height, _] = self.program.workgroup_size;
        let [x, y, z] = [lane % width, lane / width % height, lane / width / height];
        let [x, y, z] = match builtin {
            Builtin::LocalIndex => [lane; 3],
            Builtin::LocalId => [x, y, z],
            Builtin::GlobalId => [self.group * width + x, y, z],
            Builtin::GroupId => [self.group, 0, 0],
            Builtin::GroupCount => [self.program.groups, 1, 1],
            Builtin::Lane => [lane % self.subgroup_size; 3],
            Builtin::SubgroupId => [lane / self.subgroup_size; 3],
            Builtin::SubgroupSize => [self.subgroup_size; 3],
        };
        [x, y, z, 0].map(|number| Some(number as u64))
    }
}
