//! The slow path: moves live values so that an instruction's groups of operands and results fit.
//!
//! Each group takes the window that costs the fewest moves, and evicts what is there. The evicted values then look for
//! room themselves, largest first, and may evict smaller ones. If that fails, the file grows and the plan starts again.

use super::Allocator;
use super::mask::{Mask, Shape};
use crate::backend::demand::{halves_of_all, is_tied, killed, picky_groups};
use kiln_engine::ir::{Constraints, File, Register};
use kiln_engine::{Inst, Result, Value};

/// The cost of evicting a value that must stay.
const REFUSED: i32 = 1 << 20;

#[derive(Default)]
pub(super) struct ShuffleScratch {
    /// Values that have a new place, or `Register::NONE` while they look for one.
    moved: Vec<(Value, Register)>,
    /// By unit: the cost of evicting the values that start before it, and what else a window that starts there costs.
    costs: Vec<[i32; 2]>,
    plan: Option<Box<Plan>>,
}

/// One attempt at an instruction.
#[derive(Default)]
struct Plan {
    /// The operands under their first names.
    operands: Vec<Value>,
    killed: Vec<Value>,
    /// The operands of the group at hand, each with its offset and whether the window may be the only place that holds it.
    members: Vec<(Value, usize, bool)>,
    groups: Vec<(usize, std::ops::Range<usize>)>,
    /// Where each operand is read if that is settled.
    read_from: Vec<Register>,
    results: Vec<Value>,
    written_to: Vec<Register>,
    /// The windows of the operands that are settled.
    locked: Mask,
    /// The part of `locked` that outlives the instruction.
    lasting: Mask,
    written: Mask,
    early_clobber: bool,
}

impl Plan {
    /// Whether the value leaves its registers to the results.
    fn dies(&self, value: Value) -> bool {
        !self.early_clobber && self.killed.contains(&value)
    }
}

/// The results that are placed together, in turn.
#[inline(always)]
fn result_runs(results: &[Value], constraints: Constraints) -> impl Iterator<Item = &[Value]> {
    results.chunks(if constraints.flags & Constraints::JOINED_RESULTS != 0 { usize::MAX } else { 1 })
}

impl Allocator<'_> {
    #[cold]
    pub(super) fn shuffle(&mut self, inst: Inst) -> Result<()> {
        let mut plan = self.lists.shuffle.plan.take().unwrap_or_default();
        self.shader.operands(inst).clone_into(&mut plan.operands);
        plan.killed.clear();
        plan.killed.extend(killed(self.shader, inst));
        self.shader.results(inst).clone_into(&mut plan.results);
        loop {
            let free = self.registers.free;
            self.lists.shuffle.moved.clear();
            let Err(file) = self.plan(&mut plan, self.shader.get(inst)) else { break };
            for &(value, _) in &self.lists.shuffle.moved {
                self.registers.restore(value);
            }
            self.registers.free = free;
            self.registers.grow(file)?;
        }
        self.carry_out(inst, &plan);
        self.lists.shuffle.plan = Some(plan);
        Ok(())
    }

    /// Fails with the file that has no room.
    fn plan(&mut self, plan: &mut Plan, constraints: Constraints) -> Result<(), File> {
        plan.read_from.clear();
        plan.read_from.resize(plan.operands.len(), Register::NONE);
        plan.written_to.clear();
        (plan.locked, plan.lasting, plan.written) = Default::default();
        plan.early_clobber = constraints.flags & Constraints::EARLY_CLOBBER != 0;
        // The largest goes first, and so last in this list.
        plan.groups.clear();
        for group in picky_groups(constraints, u32::from(constraints.tied) | u32::from(constraints.low_operands)) {
            let halves = halves_of_all(self.shader, &plan.operands[group.clone()]);
            plan.groups.insert(plan.groups.iter().take_while(|(other, _)| *other < halves).count(), (halves, group));
        }
        while let Some((halves, group)) = plan.groups.pop() {
            let low = u32::from(constraints.low_operands) >> group.start & 1 != 0;
            let (tied, file) = (is_tied(constraints, &group), self.shader.ty(plan.operands[group.start]).file);
            if file != File::None {
                let mut shape = self.registers.shape(file, halves);
                shape.alignment = shape.alignment.max(1 + usize::from(low));
                if let Some(run) = result_runs(&plan.results, constraints).next().filter(|_| tied) {
                    let written = self.registers.result_shape(run, constraints).1;
                    shape.halves = shape.halves.max(written.halves);
                    shape.alignment = shape.alignment.max(written.alignment);
                }
                self.place_group(plan, group, shape, tied).ok_or(file)?;
            }
        }
        for run in result_runs(&plan.results, constraints) {
            let file = self.shader.ty(run[0]).file;
            let mut register = match constraints.tied {
                _ if file == File::None => self.home(run[0]),
                1.. if plan.written_to.is_empty() => plan.read_from[constraints.tied.trailing_zeros() as usize],
                _ => {
                    let shape = self.registers.result_shape(run, constraints).1;
                    let start = self.place_run(plan, run, shape).ok_or(file)?;
                    plan.written.insert(start, shape.halves);
                    start
                }
            };
            for &result in run {
                plan.written_to.push(register);
                register = register.offset(self.halves(result));
            }
        }
        self.house_evicted(plan)
    }

    /// Where the value is as the plan stands, or `Register::NONE` if it is evicted.
    fn planned_place(&self, value: Value) -> Register {
        let moved = self.lists.shuffle.moved.iter().find(|(moved, _)| *moved == value);
        moved.map_or_else(|| self.place_of(value), |&(_, register)| register)
    }

    fn plan_move(&mut self, value: Value, to: Register) {
        let (home, ty, moved) = (self.place_of(value), self.shader.ty(value), &mut self.lists.shuffle.moved);
        let from = moved.iter().position(|(moved, _)| *moved == value).map_or(home, |index| moved.remove(index).1);
        moved.push((value, to));
        if from != Register::NONE {
            self.registers.free.insert(from, ty.halves.into());
        }
        if to != Register::NONE {
            self.registers.occupy(value, to, ty.halves.into());
            self.registers.note_use(ty.file, to, ty.halves.into());
        }
    }

    /// The first value that has units between `unit` and `end`. Moves `unit` past it.
    #[inline]
    fn next_occupant(&self, unit: &mut usize, end: usize) -> Option<Value> {
        let (free, owner) = (&self.registers.free, &self.registers.owner);
        let is_taken = |unit: usize| unit < end && !free.has(Register(unit as u16));
        *unit = (*unit..end).find(|&unit| is_taken(unit))?;
        let value = owner[*unit];
        while is_taken(*unit) && owner[*unit] == value {
            *unit += 1;
        }
        Some(value)
    }

    fn evict(&mut self, start: Register, halves: usize, stays: &dyn Fn(Value) -> bool) {
        let mut unit = start.index();
        while let Some(value) = self.next_occupant(&mut unit, start.index() + halves) {
            if !stays(value) {
                self.plan_move(value, Register::NONE);
            }
        }
    }

    /// The window outside `barred` with the lowest cost: the sum of `weigh` over the values in it, given their sizes, less
    /// two for each of the `members` that is in place there. Running sums make it linear in the size of the file.
    #[inline(never)]
    fn cheapest(
        &mut self,
        shape: Shape,
        barred: &Mask,
        members: &[(Value, usize, bool)],
        weigh: &dyn Fn(Value, i32) -> i32,
    ) -> Option<Register> {
        let (registers, units) = (&*self.registers, shape.first_word * 64..shape.end_word * 64);
        let mut costs = std::mem::take(&mut self.lists.shuffle.costs);
        costs.resize(Register::COUNT + 65, [0; 2]);
        let (mut sum, mut last, mut weight) = (0, Value::NONE, 0);
        for (unit, cost) in units.clone().zip(&mut costs[units.clone()]) {
            let is_taken = (registers.allowed[unit / 64] & !registers.free[unit / 64]) >> (unit % 64) & 1 != 0;
            let owner = if is_taken { registers.owner[unit] } else { Value::NONE };
            *cost = [sum, weight];
            if std::mem::replace(&mut last, owner) != owner {
                weight = if is_taken { weigh(owner, self.halves(owner) as i32) } else { 0 };
                (sum, cost[1]) = (sum + weight, 0);
            }
        }
        costs[units.end..][..64].fill([sum, 0]);
        for &(value, offset, _) in members {
            if let Some(cost) = self.place_of(value).index().checked_sub(offset).and_then(|start| costs.get_mut(start))
            {
                cost[1] -= 2;
            }
        }
        let open = registers.allowed.minus(barred).minus(&registers.favoured);
        let (mut least, mut best) = (REFUSED, None);
        for word in shape.first_word..shape.end_word {
            let mut starts = open.starts(&Mask::EMPTY, word, shape);
            while starts != 0 {
                let start = Register((word * 64) as u16 + starts.trailing_zeros() as u16);
                let [before, own] = costs[start.index()];
                let cost = 2 * (costs[start.index() + shape.halves][0] - before + own);
                if cost < least {
                    let cost = cost + i32::from(registers.wanted.overlaps(start, shape.halves));
                    (least, best) = if cost < least { (cost, Some(start)) } else { (least, best) };
                }
                starts &= starts - 1;
            }
        }
        self.lists.shuffle.costs = costs;
        best
    }

    fn place_group(&mut self, plan: &mut Plan, group: std::ops::Range<usize>, shape: Shape, tied: bool) -> Option<()> {
        let (members, mut offset) = (&mut plan.members, 0);
        members.clear();
        for index in group.clone() {
            let value = plan.operands[index];
            let place = self.planned_place(value);
            let settled = place != Register::NONE && plan.locked.has(place);
            let repeated = plan.operands[group.start..index].contains(&value);
            members.push((value, offset, !(settled || repeated || tied && !plan.killed.contains(&value))));
            offset += self.halves(value);
        }
        let members = &plan.members[..];
        let weigh = |value: Value, halves: i32| {
            let moves_in = members.iter().any(|&(member, _, moves)| member == value && moves);
            if moves_in { 0 } else { 1 + halves.max(2) }
        };
        let start = match self.nearby_window(plan, shape, &weigh) {
            Some(start) => start,
            None => self.cheapest(shape, &plan.locked, members, &weigh)?,
        };
        self.evict(start, shape.halves, &|_| false);
        for &(value, ..) in members.iter().filter(|(.., moves)| *moves) {
            self.plan_move(value, Register::NONE);
        }
        for (index, &(value, offset, moves)) in group.zip(members) {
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

    /// Nearly always the best window for a group keeps a member where it is or is empty, so those are tried first.
    fn nearby_window(&self, plan: &Plan, shape: Shape, weigh: &impl Fn(Value, i32) -> i32) -> Option<Register> {
        let (registers, members) = (&*self.registers, &plan.members[..]);
        let anchor =
            |&(value, offset, _): &(Value, usize, bool)| Register(self.place_of(value).0.wrapping_sub(offset as u16));
        let empty = registers.any_place(&registers.free.minus(&plan.locked), shape).unwrap_or(Register::NONE);
        // It may cost as much as moving every member.
        let (mut best, mut last) = ((0, Register::NONE), Register::NONE);
        for index in 0..members.len() + 1 {
            let start = members.get(index).map_or(empty, anchor);
            if std::mem::replace(&mut last, start) == start
                || !(shape.first_word * 64..Register::COUNT).contains(&start.index())
                || start.index() & (shape.alignment - 1) != 0
                || !registers.allowed.contains(start, shape.halves)
                || plan.locked.overlaps(start, shape.halves)
            {
                continue;
            }
            let (mut cost, mut unit) =
                (-2 * members.iter().filter(|member| anchor(member) == start).count() as i32, start.index());
            while let Some(value) = self.next_occupant(&mut unit, start.index() + shape.halves) {
                cost += weigh(value, self.halves(value) as i32);
            }
            best = best.min((cost, start));
        }
        Some(best.1).filter(|&start| start != Register::NONE)
    }

    fn place_run(&mut self, plan: &Plan, run: &[Value], shape: Shape) -> Option<Register> {
        let barred = plan.written.union(if plan.early_clobber { &plan.locked } else { &plan.lasting });
        let mut open = self.registers.free;
        for &value in plan.killed.iter().filter(|_| !plan.early_clobber) {
            let place = self.planned_place(value);
            if place != Register::NONE {
                open.insert(place, self.halves(value));
            }
        }
        let open = open.minus(&barred);
        let hinted = self.registers.hinted(run);
        let weigh = |value, halves: i32| if plan.dies(value) { 0 } else { halves.max(2).pow(2) };
        let start = (hinted
            .filter(|start| start.index() & (shape.alignment - 1) == 0 && open.contains(*start, shape.halves)))
        .or_else(|| self.registers.any_place(&open, shape))
        .or_else(|| self.cheapest(shape, &barred, &[], &weigh))?;
        self.evict(start, shape.halves, &|value| plan.dies(value));
        Some(start)
    }

    fn house_evicted(&mut self, plan: &Plan) -> Result<(), File> {
        loop {
            let homeless = self.lists.shuffle.moved.iter().filter(|(_, place)| *place == Register::NONE);
            let ranked = homeless.map(|&(value, _)| (value, (self.halves(value), !plan.dies(value))));
            let Some((value, rank @ (halves, lasts))) = ranked.max_by_key(|&(_, rank)| rank) else { return Ok(()) };
            let file = self.shader.ty(value).file;
            let shape = self.registers.shape(file, halves);
            let barred = plan.locked.union(if lasts { &plan.written } else { &Mask::EMPTY });
            let mut place = self.registers.any_place(&self.registers.free.minus(&barred), shape);
            if place.is_none() {
                // An operand that dies can wait in the results' window, so a lasting value may take its place.
                let weigh =
                    |other, halves: i32| if (halves as usize, !plan.dies(other)) < rank { halves } else { REFUSED };
                place = self.cheapest(shape, &barred, &[], &weigh);
                self.evict(place.ok_or(file)?, halves, &|_| false);
            }
            self.plan_move(value, place.ok_or(file)?);
        }
    }

    fn carry_out(&mut self, inst: Inst, plan: &Plan) {
        self.shader.map_operands(inst, |operand| self.lists.current[operand]);
        for index in 0..self.lists.shuffle.moved.len() {
            let (value, to) = self.lists.shuffle.moved[index];
            if to != self.place_of(value) {
                let name = self.alias(value, self.shader.ty(value), to);
                self.copy_later(self.lists.current[value], name);
                self.rename(value, name);
                self.renamed |= !plan.killed.contains(&value);
            }
        }
        for (index, (&value, &place)) in plan.operands.iter().zip(&plan.read_from).enumerate() {
            let mut name = self.lists.current[value];
            if place != Register::NONE && place != self.home(name) {
                name = self.alias(value, self.shader.ty(value), place);
                self.copy_later(self.shader.operand(inst, index), name);
            }
            self.shader.operands_mut(inst)[index] = name;
        }
        self.push_copy();
        plan.killed.iter().for_each(|&value| self.registers.release(value));
        for (&result, &register) in plan.results.iter().zip(&plan.written_to) {
            if self.shader.ty(result).is_allocated() {
                self.registers.claim(self.shader.ty(result).file, register, self.halves(result));
                self.registers.settle(result, register);
            }
        }
    }
}
