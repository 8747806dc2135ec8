//! The slow path: moves live values so that an instruction's groups of operands and results fit.
//!
//! Each group takes the window that costs the fewest moves, and evicts what is there. The evicted values then look for
//! room themselves, largest first, and may evict smaller ones. If that fails, the file grows and the plan starts again.

use super::Allocator;
use super::mask::{Mask, Shape};
use crate::backend::demand::{groups, halves_of_all, is_tied};
use crate::lowering::Values;
use kiln_engine::ir::{Constraints, File, Origin, Register};
use kiln_engine::{Error, Inst, Result, Value};
use smallvec::SmallVec;

#[derive(Default)]
pub(super) struct ShuffleScratch {
    saved_owner: Vec<Value>,
    /// Values that have a new place, or `Register::NONE` while they look for one.
    moved: Vec<(Value, Register)>,
}

/// One attempt at an instruction.
struct Plan {
    /// The operands under their first names.
    operands: Values,
    killed: Values,
    /// Where each operand is read if that is settled.
    read_from: SmallVec<[Register; 8]>,
    results: SmallVec<[Register; 8]>,
    /// The windows of the operands that are settled.
    locked: Mask,
    /// The part of `locked` that outlives the instruction.
    lasting: Mask,
    written: Mask,
    early_clobber: bool,
}

impl Allocator<'_> {
    #[cold]
    pub(super) fn shuffle(&mut self, inst: Inst, constraints: Constraints, order: &mut Vec<Inst>) -> Result<()> {
        loop {
            let free = self.free;
            self.scratch.shuffle.saved_owner.clone_from(&self.scratch.owner);
            self.scratch.shuffle.moved.clear();
            match self.plan(inst, constraints) {
                Ok(plan) => {
                    self.carry_out(inst, &plan, order);
                    return Ok(());
                }
                Err(file) => {
                    self.free = free;
                    std::mem::swap(&mut self.scratch.owner, &mut self.scratch.shuffle.saved_owner);
                    self.grow(file)?;
                }
            }
        }
    }

    pub(super) fn grow(&mut self, file: File) -> Result<()> {
        if self.limit[file] >= self.capacity[file] {
            return Err(Error::limit(format_args!("the {file:?} registers are too fragmented in {:?}", self.block)));
        }
        self.raise_limit(file, (self.limit[file] + 4).min(self.capacity[file]));
        Ok(())
    }

    /// Fails with the file that has no room.
    fn plan(&mut self, inst: Inst, constraints: Constraints) -> Result<Plan, File> {
        let operands: Values =
            self.shader.operands(inst).iter().map(|&name| self.shader.get::<Origin>(name).0).collect();
        let mut killed = Values::new();
        self.for_each_killed(inst, |_, value| killed.push(value));
        let mut plan = Plan {
            read_from: smallvec::smallvec![Register::NONE; operands.len()],
            operands,
            killed,
            results: SmallVec::new(),
            locked: Mask::default(),
            lasting: Mask::default(),
            written: Mask::default(),
            early_clobber: constraints.flags & Constraints::EARLY_CLOBBER != 0,
        };
        let results = Values::from_slice(self.shader.results(inst));
        let mut all: SmallVec<[_; 8]> = groups(constraints, plan.operands.len()).collect();
        all.sort_by_key(|group| std::cmp::Reverse(halves_of_all(self.shader, &plan.operands[group.clone()])));
        for group in all {
            let low = u32::from(constraints.low_operands) >> group.start & 1 != 0;
            let tied = is_tied(constraints, &group);
            let file = self.shader.ty(plan.operands[group.start]).file;
            if file != File::None && (group.len() > 1 || low || tied) {
                let mut shape = self.shape(file, halves_of_all(self.shader, &plan.operands[group.clone()]));
                shape.alignment = shape.alignment.max(1 + usize::from(low));
                if tied {
                    let written = self.result_shape(&results[self.result_run(inst, constraints, 0)], constraints);
                    shape.halves = shape.halves.max(written.halves);
                    shape.alignment = shape.alignment.max(written.alignment);
                }
                self.place_group(&mut plan, group, shape, tied).ok_or(file)?;
            }
        }
        while plan.results.len() < results.len() {
            let run = &results[self.result_run(inst, constraints, plan.results.len())];
            let file = self.shader.ty(run[0]).file;
            let mut register = match constraints.tied {
                _ if file == File::None => self.shader.register(run[0]),
                1.. if plan.results.is_empty() => plan.read_from[constraints.tied.trailing_zeros() as usize],
                _ => self.place_run(&mut plan, run, constraints).ok_or(file)?,
            };
            for &result in run {
                plan.results.push(register);
                register = register.offset(self.halves(result));
            }
        }
        self.house_evicted(&plan)?;
        Ok(plan)
    }

    /// Where the value is as the plan stands, or `Register::NONE` if it is evicted.
    fn planned_place(&self, value: Value) -> Register {
        let moved = self.scratch.shuffle.moved.iter().find(|(moved, _)| *moved == value);
        moved.map_or_else(|| self.place_of(value), |&(_, register)| register)
    }

    fn plan_move(&mut self, value: Value, to: Register) {
        let from = self.planned_place(value);
        if from != Register::NONE {
            self.free.insert(from, self.halves(value));
        }
        self.scratch.shuffle.moved.retain(|(moved, _)| *moved != value);
        self.scratch.shuffle.moved.push((value, to));
        if to != Register::NONE {
            self.occupy(value, to);
        }
    }

    /// The values in a window, each once.
    fn occupants(&self, start: Register, halves: usize) -> impl Iterator<Item = Value> {
        let mut last = Value::NONE;
        (0..halves).filter_map(move |unit| {
            let register = start.offset(unit);
            let owner =
                if self.free.overlaps(register, 1) { Value::NONE } else { self.scratch.owner[register.index()] };
            (std::mem::replace(&mut last, owner) != owner && owner.is_some()).then_some(owner)
        })
    }

    fn evict(&mut self, start: Register, halves: usize, stays: impl Fn(Value) -> bool) {
        let evicted: Values = self.occupants(start, halves).filter(|&value| !stays(value)).collect();
        evicted.into_iter().for_each(|value| self.plan_move(value, Register::NONE));
    }

    /// The window outside `barred` with the lowest cost. `cost` refuses a window with `None`.
    fn cheapest(&self, shape: Shape, barred: &Mask, cost: impl Fn(Register) -> Option<usize>) -> Option<Register> {
        let open = self.allowed.minus(barred).minus(&self.favoured);
        (shape.first_word * 64..shape.end_word * 64)
            .step_by(shape.alignment)
            .map(|start| Register(start as u16))
            .filter(|&start| open.contains(start, shape.halves))
            .filter_map(|start| {
                Some((cost(start)? * 2 + usize::from(self.wanted.overlaps(start, shape.halves)), start))
            })
            .min()
            .map(|(_, start)| start)
    }

    fn place_group(&mut self, plan: &mut Plan, group: std::ops::Range<usize>, shape: Shape, tied: bool) -> Option<()> {
        // Each member with its offset, and whether the window may be the only place that holds it.
        let mut members: SmallVec<[(Value, usize, bool); 8]> = SmallVec::new();
        let mut offset = 0;
        for &value in &plan.operands[group.clone()] {
            let place = self.planned_place(value);
            let settled = place != Register::NONE && plan.locked.overlaps(place, 1);
            let repeated = members.iter().any(|&(member, ..)| member == value);
            members.push((value, offset, !(settled || repeated || tied && !plan.killed.contains(&value))));
            offset += self.halves(value);
        }
        let moves_in = |value: Value| members.iter().any(|&(member, _, moves)| member == value && moves);
        let cost = |start: Register| {
            let arrivals = members.iter().filter(|&&(value, offset, _)| self.place_of(value) != start.offset(offset));
            let evicted = self.occupants(start, shape.halves).filter(|&value| !moves_in(value));
            Some(arrivals.count() * 2 + evicted.map(|value| 1 + self.halves(value).max(2)).sum::<usize>())
        };
        // Nearly always the best window keeps a member where it is or is empty, so those are tried first.
        let open = self.allowed.minus(&plan.locked);
        let anchored =
            members.iter().filter_map(|&(value, offset, _)| self.place_of(value).0.checked_sub(offset as u16));
        let quick = (anchored.map(Register).chain(self.any_place(&self.free.minus(&plan.locked), shape)))
            .filter(|start| start.index() >= shape.first_word * 64 && start.index().is_multiple_of(shape.alignment))
            .filter(|&start| open.contains(start, shape.halves))
            .filter_map(|start| Some((cost(start)?, start)))
            .min()
            .filter(|&(cost, _)| cost <= members.len() * 2);
        let start = quick.map(|(_, start)| start).or_else(|| self.cheapest(shape, &plan.locked, cost))?;

        self.evict(start, shape.halves, |_| false);
        for &(value, ..) in members.iter().filter(|(.., moves)| *moves) {
            self.plan_move(value, Register::NONE);
        }
        for (index, &(value, offset, moves)) in group.zip(&members) {
            plan.read_from[index] = start.offset(offset);
            if moves {
                self.plan_move(value, start.offset(offset));
                if !plan.killed.contains(&value) {
                    plan.lasting.insert(start.offset(offset), self.halves(value));
                }
            }
        }
        plan.locked.insert(start, shape.halves);
        if tied {
            plan.written.insert(start, shape.halves);
        }
        Some(())
    }

    fn place_run(&mut self, plan: &mut Plan, run: &[Value], constraints: Constraints) -> Option<Register> {
        let shape = self.result_shape(run, constraints);
        let barred = plan.written.union(if plan.early_clobber { &plan.locked } else { &plan.lasting });
        let stays = |value: Value| !plan.early_clobber && plan.killed.contains(&value);
        let mut open = self.free;
        for &value in plan.killed.iter().filter(|&&value| stays(value)) {
            let place = self.planned_place(value);
            if place != Register::NONE {
                open.insert(place, self.halves(value));
            }
        }
        let open = open.minus(&barred);
        let hinted = self.hinted(run, self.shader.ty(run[0]).file);
        let start = (hinted
            .filter(|start| start.index().is_multiple_of(shape.alignment) && open.contains(*start, shape.halves)))
        .or_else(|| self.any_place(&open, shape))
        .or_else(|| {
            self.cheapest(shape, &barred, |start| {
                let evicted = self.occupants(start, shape.halves).filter(|&value| !stays(value));
                Some(evicted.map(|value| self.halves(value).max(2).pow(2)).sum())
            })
        })?;
        self.evict(start, shape.halves, stays);
        plan.written.insert(start, shape.halves);
        Some(start)
    }

    fn house_evicted(&mut self, plan: &Plan) -> Result<(), File> {
        let dies = |value: Value| !plan.early_clobber && plan.killed.contains(&value);
        loop {
            let homeless = self.scratch.shuffle.moved.iter().filter(|(_, place)| *place == Register::NONE);
            let Some(value) = homeless.map(|&(value, _)| value).max_by_key(|&value| (self.halves(value), !dies(value)))
            else {
                return Ok(());
            };
            let file = self.shader.ty(value).file;
            let shape = self.shape(file, self.halves(value));
            let barred = if dies(value) { plan.locked } else { plan.locked.union(&plan.written) };
            let place = (self.any_place(&self.free.minus(&barred), shape))
                .or_else(|| {
                    // An operand that dies can wait in the results' window, so a lasting value may take its place.
                    self.cheapest(shape, &barred, |start| {
                        self.occupants(start, shape.halves).try_fold(0, |sum, other| {
                            let yields = (self.halves(other), !dies(other)) < (shape.halves, !dies(value));
                            yields.then(|| sum + self.halves(other))
                        })
                    })
                })
                .ok_or(file)?;
            self.evict(place, shape.halves, |_| false);
            self.plan_move(value, place);
        }
    }

    fn carry_out(&mut self, inst: Inst, plan: &Plan, order: &mut Vec<Inst>) {
        let mut pairs: SmallVec<[(Value, Value); 8]> = SmallVec::new();
        let old_names: Values = plan.operands.iter().map(|value| self.scratch.current[value.index()]).collect();
        for index in 0..self.scratch.shuffle.moved.len() {
            let (value, to) = self.scratch.shuffle.moved[index];
            if to != self.place_of(value) {
                let name = self.alias(value, self.shader.ty(value), to);
                pairs.push((self.scratch.current[value.index()], name));
                self.rename(value, name);
            }
        }
        for (index, &value) in plan.operands.iter().enumerate() {
            let mut name = self.scratch.current[value.index()];
            let place = plan.read_from[index];
            if place != Register::NONE && place != self.shader.register(name) {
                name = self.alias(value, self.shader.ty(value), place);
                pairs.push((old_names[index], name));
            }
            self.shader.operands_mut(inst)[index] = name;
        }
        self.push_copy(pairs.into_iter(), order);
        plan.killed.iter().for_each(|&value| self.release(value));
        for (index, &register) in plan.results.iter().enumerate() {
            let result = self.shader.results(inst)[index];
            if self.shader.ty(result).is_allocated() {
                self.define(result, register);
                self.make_live(result);
            }
        }
    }
}
