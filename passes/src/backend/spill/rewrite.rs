//! Inserts the stores and loads of the chosen values.

use super::choose::Resident;
use super::{SpillScratch, is_recomputable};
use crate::lowering::Values;
use kiln_engine::ir::*;
use kiln_engine::machine::RegisterPlan;
use kiln_engine::store::NewInst;
use kiln_engine::{Block, Inst, Shader, Value};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

struct Rewriter<'a> {
    shader: &'a mut Shader,
    is_spilled: Vec<bool>,
    slots: Vec<u32>,
    /// The end of the slots in use.
    space: u32,
    order: Vec<Inst>,
    /// Spilled values that are in a register in this block, and the names under which they are.
    loaded: Vec<(Value, Value)>,
    /// Inserted instructions take this, so that they stay inside a glued run.
    glue: Modifiers,
}

impl SpillScratch {
    pub(super) fn rewrite(&mut self, shader: &mut Shader, plan: &mut RegisterPlan, file: File, limit: i32) {
        let (slots, space) = self.assign_slots(shader, plan, file);
        let mut set = Resident::new(shader);
        let is_spilled = self.is_spilled.clone();
        let mut out =
            Rewriter { shader, is_spilled, slots, space, order: Vec::new(), loaded: Vec::new(), glue: Modifiers::NONE };
        let mut spans = Vec::new();
        self.live.reset();
        for block in out.shader.blocks() {
            let start = out.order.len() as u32;
            self.enter(out.shader, plan, block, file, &mut set);
            out.loaded.clear();
            let span = out.shader.span(block);
            for position in span.clone() {
                let inst = out.shader.order[position];
                if out.shader.op(inst) == Op::Phi {
                    self.step(out.shader, plan, inst, file, &mut set);
                    out.order.extend(Some(inst).filter(|&phi| !out.is_spilled(out.shader.result(phi))));
                    continue;
                }
                let room = limit - set.halves - self.demand(out.shader, inst, file);
                self.step(out.shader, plan, inst, file, &mut set);
                let next_use = |value| self.uses.next_use(value, position).filter(|&next| (next as usize) < span.end);
                out.make_room(inst, room, next_use);
                if position + 1 == span.end {
                    out.feed_phis(block);
                }
                out.instruction(inst, out.shader.order.get(position + 1).copied());
            }
            spans.push(Span { start, end: out.order.len() as u32 });
        }
        plan.spill_space[file] = out.space as i32;
        shader.order = out.order;
        shader.column_mut::<Span>().copy_from_slice(&spans);
    }

    /// Gives each stored value an offset, reusing those of values that are dead.
    fn assign_slots(&self, shader: &Shader, plan: &mut RegisterPlan, file: File) -> (Vec<u32>, u32) {
        let mut stored: Vec<Value> = (0..self.is_spilled.len() as u32).map(Value).collect();
        stored.retain(|&value| self.is_spilled[value.index()] && !is_recomputable(shader, value));
        stored.sort_by_key(|value| self.uses.extent[value.index()].start);
        let mut slots = vec![0; self.is_spilled.len()];
        // By size: offsets, and the position from which each is free.
        let mut reusable: [BinaryHeap<Reverse<(u32, u32)>>; 33] = std::array::from_fn(|_| BinaryHeap::new());
        let mut space = 0;
        for value in stored {
            let (extent, halves) = (&self.uses.extent[value.index()], slot_halves(shader.ty(value)));
            let heap = &mut reusable[halves as usize];
            let offset = match heap.peek() {
                Some(&Reverse((end, offset))) if end <= extent.start => heap.pop().map_or(offset, |_| offset),
                _ => take_slot(&mut space, halves),
            };
            heap.push(Reverse((extent.end, offset)));
            slots[value.index()] = offset;
            plan.spilled[file] += halves as i32;
        }
        (slots, space)
    }
}

fn slot_halves(ty: Type) -> u32 {
    u32::from(ty.halves).next_multiple_of(2)
}

fn take_slot(space: &mut u32, halves: u32) -> u32 {
    *space += halves;
    *space - halves
}

impl Rewriter<'_> {
    fn is_spilled(&self, value: Value) -> bool {
        self.is_spilled.get(value.index()) == Some(&true)
    }

    fn push(&mut self, new: NewInst, operands: &[Value], results: &[Value]) {
        let inst = self.shader.add_inst(new.flagged(self.glue), operands, results);
        self.shader.set(inst, Constraints::default());
        self.order.push(inst);
    }

    fn store(&mut self, name: Value, slot: u32) {
        self.push(NewInst::from(Op::Spill).with(u64::from(slot)), &[name], &[]);
    }

    fn load_slot(&mut self, ty: Type, slot: u32) -> Value {
        let name = self.shader.add_value(ty);
        self.push(NewInst::from(Op::Reload).with(u64::from(slot)), &[], &[name]);
        name
    }

    /// A name under which the value is in a register.
    fn load(&mut self, value: Value) -> Value {
        if !self.is_spilled(value) {
            return value;
        }
        if let Some(&(_, name)) = self.loaded.iter().find(|(loaded, _)| *loaded == value) {
            return name;
        }
        if !is_recomputable(self.shader, value) {
            return self.load_slot(self.shader.ty(value), self.slots[value.index()]);
        }
        let (inst, name) = (self.shader.definition(value), self.shader.add_value(self.shader.ty(value)));
        self.push(self.shader.describe(inst), &Values::from_slice(self.shader.operands(inst)), &[name]);
        name
    }

    /// Forgets loaded values, those needed last first, until the others take at most `room` beside the instruction's.
    fn make_room(&mut self, inst: Inst, mut room: i32, next_use: impl Fn(Value) -> Option<u32>) {
        let shader = &*self.shader;
        let is_operand = |value: Value| shader.operands(inst).contains(&value);
        self.loaded.retain(|&(value, _)| is_operand(value) || next_use(value).is_some());
        self.loaded.sort_by_cached_key(|&(value, _)| next_use(value));
        self.loaded.retain(|&(value, _)| {
            room -= if is_operand(value) { 0 } else { shader.ty(value).halves.into() };
            room >= 0 || is_operand(value)
        });
    }

    fn instruction(&mut self, inst: Inst, next: Option<Inst>) {
        self.glue = Modifiers::GLUED.when(self.shader.has(inst, Modifiers::GLUED));
        for index in 0..self.shader.operands(inst).len() {
            let value = self.shader.operand(inst, index);
            if self.is_spilled(value) {
                let name = self.load(value);
                self.loaded.retain(|(loaded, _)| *loaded != value);
                self.loaded.push((value, name));
                self.shader.operands_mut(inst)[index] = name;
            }
        }
        self.order.push(inst);
        self.glue = Modifiers::GLUED.when(next.is_some_and(|next| self.shader.has(next, Modifiers::GLUED)));
        for index in 0..self.shader.results(inst).len() {
            let value = self.shader.results(inst)[index];
            if self.is_spilled(value) {
                self.loaded.push((value, value));
                if !is_recomputable(self.shader, value) {
                    self.store(value, self.slots[value.index()]);
                }
            }
        }
        self.glue = Modifiers::NONE;
    }

    /// Stores the operands of the successor's spilled phis, and loads the spilled operands of its others.
    fn feed_phis(&mut self, block: Block) {
        let Edges { successors: [successor, Block::NONE], phi_slot, .. } = self.shader.get(block) else { return };
        if successor.is_none() {
            return;
        }
        self.loaded.clear();
        let phis = self.shader.phis(successor).to_vec();
        let operand = |shader: &Shader, phi: Inst| shader.operand(phi, phi_slot as usize);
        // A spilled phi that feeds another across a back edge is set aside before its slot is overwritten.
        let mut set_aside = vec![None; phis.len()];
        for (&phi, slot) in phis.iter().zip(&mut set_aside) {
            let value = operand(self.shader, phi);
            let from_header = self.shader.producer(value) == Op::Phi && phis.contains(&self.shader.definition(value));
            if self.is_spilled(value) && from_header && value != self.shader.result(phi) {
                let (name, offset) = (self.load(value), take_slot(&mut self.space, slot_halves(self.shader.ty(value))));
                self.store(name, offset);
                *slot = Some(offset);
            }
        }
        for to_memory in [true, false] {
            for (&phi, &slot) in phis.iter().zip(&set_aside) {
                let (result, value) = (self.shader.result(phi), operand(self.shader, phi));
                if self.is_spilled(result) != to_memory || value == result || self.shader.producer(value) == Op::Undef {
                    continue;
                }
                let mut name = match slot {
                    Some(slot) => self.load_slot(self.shader.ty(value), slot),
                    None => self.load(value),
                };
                // The operand's file has no room for all that goes to phis of the other, so each moves over at once.
                if (to_memory || self.is_spilled(value)) && self.shader.ty(name) != self.shader.ty(result) {
                    let source = std::mem::replace(&mut name, self.shader.add_value(self.shader.ty(result)));
                    self.push(Op::Copy.into(), &[source], &[name]);
                }
                if to_memory {
                    self.store(name, self.slots[result.index()]);
                } else {
                    self.shader.operands_mut(phi)[phi_slot as usize] = name;
                }
            }
        }
    }
}
