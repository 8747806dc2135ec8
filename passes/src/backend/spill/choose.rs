//! Chooses the values to spill, so that the rest fits at every point.

use super::is_recomputable;
use super::uses::{Distance, UseTable};
use crate::backend::demand::{is_constrained, killed, peak};
use crate::backend::liveness::{is_member, live_in, live_out, phis_fed_by, phis_of};
use kiln_engine::ir::{File, Kills, Type};
use kiln_engine::machine::{Pressure, RegisterPlan};
use kiln_engine::store::ValueTable;
use kiln_engine::{Block, Inst, Shader, Value};

/// The values that leave one file.
#[derive(Default)]
pub(super) struct Choice {
    pub file: File,
    pub limit: i32,
    /// The size of each value of this file, negated once it is spilled. Others have zero.
    sizes: ValueTable<i16>,
    is_unused: ValueTable<bool>,
    pub spilled: Vec<Value>,
}

impl Choice {
    pub fn reset(&mut self, shader: &Shader, plan: &RegisterPlan, file: File, limit: i32) {
        (self.file, self.limit) = (file, limit);
        let size = |ty: &Type| i16::from(ty.halves) * i16::from(ty.file == file);
        self.sizes.collect(0, shader.column::<Type>().iter().map(size));
        self.is_unused.fill(shader, false);
        plan.unused.iter().for_each(|&value| self.is_unused[value] = true);
        self.spilled.clear();
    }

    #[inline]
    pub fn is_used(&self, value: Value) -> bool {
        !self.is_unused[value]
    }

    #[inline]
    pub fn is_spilled(&self, value: Value) -> bool {
        self.sizes[value] < 0
    }

    /// What the value takes of the file all through its life.
    #[inline]
    pub fn resident_size(&self, value: Value) -> i32 {
        self.sizes[value].max(0).into()
    }

    /// What the instruction needs besides the resident values, when its spilled operands are loaded just for it, and the
    /// size of the resident values that it kills.
    #[inline]
    pub fn demand(&self, shader: &Shader, inst: Inst) -> (i32, i32) {
        let (operands, Kills(killed)) = (shader.operands(inst), shader.get(inst));
        let (mut loaded, mut kills, mut results) = (0, 0, 0);
        for (index, &value) in operands.iter().enumerate() {
            let size = i32::from(self.sizes[value]);
            if size >= 0 {
                kills += size * (killed >> index & 1) as i32;
            } else if !operands[..index].contains(&value) {
                loaded -= size;
            }
        }
        for &result in shader.results(inst) {
            results += i32::from(self.sizes[result].abs());
        }
        let own = match is_constrained(shader.get(inst)) {
            true => peak(shader, inst, Pressure([results; 2]), Pressure([kills; 2]))[self.file],
            false => (results - kills).max(0),
        };
        (loaded + own, kills)
    }
}

#[derive(Clone, Copy)]
struct Candidate {
    value: Value,
    /// One over the square of what spilling it would cost.
    weight: f32,
    distance: Distance,
}

impl Candidate {
    /// Orders by the root of the distance over the cost, and then by value.
    #[inline]
    fn merit(&self, position: usize) -> u64 {
        u64::from((self.distance.at(position) as f32 * self.weight).to_bits()) << 32 | u64::from(self.value.0)
    }
}

/// The live values of one file that are not spilled.
#[derive(Default)]
pub(super) struct Resident {
    candidates: Vec<Candidate>,
    /// Each value's place in `candidates`, plus one.
    places: ValueTable<u32>,
    halves: i32,
    merits: Vec<u64>,
}

impl Resident {
    #[inline]
    fn insert(&mut self, choice: &Choice, value: Value) {
        if choice.resident_size(value) != 0 && self.places[value] == 0 {
            self.candidates.push(Candidate { value, weight: 0.0, distance: Distance::UNKNOWN });
            self.places[value] = self.candidates.len() as u32;
            self.halves += choice.resident_size(value);
        }
    }

    #[inline]
    fn remove(&mut self, choice: &Choice, value: Value) {
        if let Some(place) = std::mem::take(&mut self.places[value]).checked_sub(1) {
            self.candidates.swap_remove(place as usize);
            if let Some(moved) = self.candidates.get(place as usize) {
                self.places[moved.value] = place + 1;
            }
            self.halves -= choice.resident_size(value);
        }
    }

    #[inline]
    fn define(&mut self, shader: &Shader, choice: &Choice, inst: Inst) {
        for &value in shader.results(inst).iter().filter(|&&value| choice.is_used(value)) {
            self.insert(choice, value);
        }
    }

    /// Goes from the end of one block to the start of the next.
    fn enter(&mut self, shader: &Shader, plan: &RegisterPlan, choice: &Choice, block: Block) {
        let (old, new) = (live_out(shader, block.previous()), live_in(shader, block));
        let (phis, slot) = phis_fed_by(shader, block.previous());
        for value in phis.iter().map(|&phi| shader.operand(phi, slot)).filter(|&value| !is_member(new, plan, value)) {
            self.remove(choice, value);
        }
        old.for_each_outside(new, |index| self.remove(choice, plan.crossing[index]));
        new.for_each_outside(old, |index| self.insert(choice, plan.crossing[index]));
    }

    pub fn choose(&mut self, shader: &Shader, plan: &RegisterPlan, uses: &UseTable, choice: &mut Choice) {
        self.candidates.clear();
        self.places.fill(shader, 0);
        self.halves = 0;
        for block in shader.blocks() {
            if block.0 > 0 {
                self.enter(shader, plan, choice, block);
            }
            let (phis, span) = (phis_of(shader, block), shader.span(block));
            phis.iter().for_each(|&phi| self.define(shader, choice, phi));
            // At the end of a block that feeds phis, one value may have to pass from slot to slot.
            let edge_room = 4 * i32::from(!phis_fed_by(shader, block).0.is_empty());
            for position in span.start + phis.len()..span.end {
                let inst = shader.order[position];
                let demand = choice.demand(shader, inst).0 + if position + 1 == span.end { edge_room } else { 0 };
                if self.halves + demand > choice.limit {
                    self.evict(shader, uses, choice, (block, position), choice.limit - demand);
                }
                killed(shader, inst).for_each(|value| self.remove(choice, value));
                self.define(shader, choice, inst);
            }
        }
    }

    /// Spills values until the others take at most `room`.
    #[inline(never)]
    fn evict(&mut self, shader: &Shader, uses: &UseTable, choice: &mut Choice, at: (Block, usize), room: i32) {
        let ((block, position), mut best) = (at, 0);
        let operands = shader.operands(shader.order[position]);
        self.merits.resize(self.candidates.len(), 0);
        for (candidate, merit) in self.candidates.iter_mut().zip(&mut self.merits) {
            // An operand's next use is here, so its distance has always run out.
            if !candidate.distance.holds_at(position) {
                let value = candidate.value;
                if operands.contains(&value) {
                    *merit = 0;
                    continue;
                }
                let cost = uses.cost[value.index()] * if is_recomputable(shader, value) { 0.1 } else { 1.0 };
                *candidate = Candidate {
                    value,
                    weight: (cost * cost).recip(),
                    distance: uses.distance(shader, value, block, position),
                };
            }
            *merit = candidate.merit(position);
            best = best.max(*merit);
        }
        if best != 0 {
            self.spill(choice, Value(best as u32));
        }
        if self.halves > room {
            // Each frees at least one unit.
            let count = ((self.halves - room) as usize + 1).min(self.merits.len());
            if count < self.merits.len() {
                self.merits.select_nth_unstable_by_key(count, |&merit| !merit);
            }
            self.merits[..count].sort_unstable_by_key(|&merit| !merit);
            for index in 1..count {
                if self.halves > room && self.merits[index] != 0 {
                    self.spill(choice, Value(self.merits[index] as u32));
                }
            }
        }
    }

    fn spill(&mut self, choice: &mut Choice, value: Value) {
        self.remove(choice, value);
        choice.sizes[value] = -choice.sizes[value];
        choice.spilled.push(value);
    }
}
