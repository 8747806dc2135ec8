//! Chooses the values to spill, so that the rest fits at every point.

use super::{SpillScratch, is_recomputable};
use crate::backend::demand::{killed, peak, size_of_all};
use kiln_engine::ir::{Edges, File};
use kiln_engine::machine::{Pressure, RegisterPlan};
use kiln_engine::{Block, Inst, Shader, Value};

/// The live values of one file that are not spilled.
#[derive(Default)]
pub(super) struct Resident {
    values: Vec<Value>,
    /// Each value's place in `values`, plus one.
    places: Vec<u32>,
    pub halves: i32,
}

impl Resident {
    pub fn new(shader: &Shader) -> Resident {
        Resident { places: vec![0; shader.count::<Value>()], ..Resident::default() }
    }

    fn insert(&mut self, shader: &Shader, value: Value) {
        self.values.push(value);
        self.places[value.index()] = self.values.len() as u32;
        self.halves += i32::from(shader.ty(value).halves);
    }

    fn remove(&mut self, shader: &Shader, value: Value) {
        if let Some(place) = std::mem::take(&mut self.places[value.index()]).checked_sub(1) {
            self.values.swap_remove(place as usize);
            if let Some(moved) = self.values.get(place as usize) {
                self.places[moved.index()] = place + 1;
            }
            self.halves -= i32::from(shader.ty(value).halves);
        }
    }
}

/// A forward walk that keeps a [`Resident`] set in step with liveness.
impl SpillScratch {
    pub(super) fn enter(&mut self, shader: &Shader, plan: &RegisterPlan, block: Block, file: File, set: &mut Resident) {
        // What is left of the last block's own values only fed phis.
        for index in (0..set.values.len()).rev() {
            if plan.crossing_index[set.values[index].index()] == 0 {
                set.remove(shader, set.values[index]);
            }
        }
        self.live.enter(shader, plan, block, &mut self.changes);
        self.changes[0].iter().for_each(|&value| set.remove(shader, value));
        for &value in &self.changes[1] {
            if shader.ty(value).file == file && !self.is_spilled[value.index()] {
                set.insert(shader, value);
            }
        }
    }

    pub(super) fn step(&mut self, shader: &Shader, plan: &RegisterPlan, inst: Inst, file: File, set: &mut Resident) {
        if shader.op(inst) != kiln_engine::ir::Op::Phi {
            for value in killed(shader, inst).filter(|value| value.index() < plan.crossing_index.len()) {
                self.live.set(plan, value, false);
                set.remove(shader, value);
            }
        }
        for &value in shader.results(inst).iter().filter(|&&value| shader.use_count(value) != 0) {
            self.live.set(plan, value, true);
            if shader.ty(value).file == file && !self.is_spilled[value.index()] {
                set.insert(shader, value);
            }
        }
    }

    /// What the instruction needs besides the resident values, when its spilled operands are loaded just for it.
    pub(super) fn demand(&self, shader: &Shader, inst: Inst, file: File) -> i32 {
        let operands = shader.operands(inst);
        let (mut loaded, mut kills) = (Pressure::default(), Pressure::default());
        for (index, &value) in operands.iter().enumerate() {
            if self.is_spilled[value.index()] && !operands[..index].contains(&value) {
                loaded += Pressure::of(shader.ty(value));
            }
        }
        for value in killed(shader, inst).filter(|value| !self.is_spilled[value.index()]) {
            kills += Pressure::of(shader.ty(value));
        }
        (loaded + peak(shader, inst, size_of_all(shader, shader.results(inst)), kills))[file]
    }

    pub(super) fn choose(&mut self, shader: &Shader, plan: &RegisterPlan, file: File, limit: i32) {
        self.is_spilled.clear();
        self.is_spilled.resize(shader.count::<Value>(), false);
        self.live.reset();
        let mut set = Resident::new(shader);
        for block in shader.blocks() {
            self.enter(shader, plan, block, file, &mut set);
            let phis = shader.phis(block);
            phis.iter().for_each(|&phi| self.step(shader, plan, phi, file, &mut set));
            for position in shader.span(block).skip(phis.len()) {
                let inst = shader.order[position];
                let excess =
                    set.halves + self.demand(shader, inst, file) + self.edge_room(shader, block, position) - limit;
                if excess > 0 {
                    self.evict(shader, block, position, excess, &mut set);
                }
                self.step(shader, plan, inst, file, &mut set);
            }
        }
    }

    /// At the end of a block that feeds phis, one value may have to pass from slot to slot.
    fn edge_room(&self, shader: &Shader, block: Block, position: usize) -> i32 {
        let [successor, other] = shader.get::<Edges>(block).successors;
        let feeds = position + 1 == shader.span(block).end && other.is_none() && successor.is_some();
        4 * i32::from(feeds && !shader.phis(successor).is_empty())
    }

    fn evict(&mut self, shader: &Shader, block: Block, position: usize, mut excess: i32, set: &mut Resident) {
        let operands = shader.operands(shader.order[position]);
        let merit = |value: Value| {
            let cost = self.uses.cost[value.index()] * if is_recomputable(shader, value) { 0.1 } else { 1.0 };
            (self.uses.distance(value, block, position) as f32).sqrt() / cost
        };
        let mut candidates: Vec<(f32, Value)> =
            set.values.iter().filter(|value| !operands.contains(value)).map(|&value| (merit(value), value)).collect();
        if excess > 4 {
            candidates.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        }
        while excess > 0 && !candidates.is_empty() {
            let last = candidates.len() - 1;
            if excess <= 4 {
                candidates.select_nth_unstable_by(last, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            }
            let (_, value) = candidates.swap_remove(last);
            self.is_spilled[value.index()] = true;
            set.remove(shader, value);
            excess -= i32::from(shader.ty(value).halves);
        }
    }
}
