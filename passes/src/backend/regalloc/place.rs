//! The usual way: an instruction finds its operands in place and free registers for its results.

use super::registers::{Registers, Slot};
use crate::backend::demand::{killed, picky_groups};
use kiln_engine::ir::*;
use kiln_engine::machine::RegisterPlan;
use kiln_engine::{Inst, Shader, Value};
use std::hint::select_unpredictable;

/// The results that are placed together, in turn.
#[inline(always)]
pub(super) fn result_runs(results: &[Value], constraints: Constraints) -> impl Iterator<Item = &[Value]> {
    results.chunks(if constraints.flags & Constraints::JOINED_RESULTS != 0 { usize::MAX } else { 1 })
}

impl Registers {
    /// Frees the killed operands and places the results, if that moves nothing. Otherwise changes nothing.
    #[inline(always)]
    pub fn place(&mut self, shader: &mut Shader, plan: &RegisterPlan, inst: Inst) -> bool {
        let (constraints, Operands(operands)) = (shader.get::<Constraints>(inst), shader.get(inst));
        let is_plain = Constraints { flags: constraints.flags & !Constraints::PREFERS_LAST_OPERAND, ..constraints };
        if is_plain.is_empty()
            && let Some(operands) = operands.short()
            && let Some([result]) = shader.get::<Results>(inst).0.short()
        {
            let dying = self.release_short(operands, shader.get(inst));
            let last = if constraints.flags != 0 { dying[2] } else { Value::NONE };
            if result.is_none() || self.place_word(shader, plan, result, last) {
                return true;
            }
        }
        self.place_any(shader, plan, inst)
    }

    /// Frees the killed operands with no branch that depends on them, and gives them.
    #[inline(always)]
    fn release_short(&mut self, [a, b, c]: [Value; 3], Kills(kills): Kills) -> [Value; 3] {
        let if_killed = |value, bit: u32| select_unpredictable(kills & bit != 0, value, Value::NONE);
        let (dying, slots, mut all) = ([if_killed(a, 1), if_killed(b, 2), if_killed(c, 4)], self.slots.view(), 0);
        for &value in &dying {
            let Slot { bits, word, .. } = slots[value];
            self.free[word.into()] |= bits;
            all |= bits;
        }
        if Slot::may_straddle(all) {
            dying.into_iter().for_each(|value| self.release(value));
        }
        dying
    }

    /// Does what `place_any` would for a 32-bit result that is used and finds room outside the registers that other
    /// webs want. `last` is an operand whose register it would rather take.
    #[inline(always)]
    fn place_word(&mut self, shader: &mut Shader, plan: &RegisterPlan, result: Value, last: Value) -> bool {
        let ty = shader.ty(result);
        let Some(&[first_word, end_word]) = self.words.get(ty.file as usize) else { return false };
        if ty.halves != 2 || !plan.is_used(result) || shader.producer(result) == Op::Start {
            return false;
        }
        let has_web = self.hints.of[result].web != 0;
        let mut place = None;
        if has_web {
            place = self.hinted(shader, &[result], ty.file).filter(|&place| self.free.has_word(place));
        }
        if place.is_none() && last.is_some() && shader.ty(last) == ty {
            let Slot { bits, register, word, .. } = self.slots[last];
            place = (self.wanted[word.into()] & bits == 0).then_some(register);
        }
        let Some(place) = place.or_else(|| self.free.find_word(&self.wanted, first_word..end_word)) else {
            return false;
        };
        self.settle(result, Type { halves: 2, ..ty }, place);
        shader.set(result, place);
        if has_web {
            self.tell_web(result, ty.file, place);
        }
        true
    }

    #[inline(never)]
    fn place_any(&mut self, shader: &mut Shader, plan: &RegisterPlan, inst: Inst) -> bool {
        let constraints = shader.get::<Constraints>(inst);
        if !self.operands_are_in_place(shader, inst, constraints) {
            return false;
        }
        let early = constraints.flags & Constraints::EARLY_CLOBBER != 0;
        if !early {
            self.release_killed(shader, inst);
        }
        let mut placed = 0;
        for run in result_runs(shader.results(inst), constraints) {
            if shader.ty(run[0]).is_allocated() {
                let Some(mut register) = self.choose(shader, inst, constraints, run, placed) else {
                    self.take_back(shader, inst, placed);
                    return false;
                };
                for &result in run {
                    self.settle(result, shader.ty(result), register);
                    register = register.offset(shader.ty(result).halves.into());
                }
            }
            placed += run.len();
        }
        if early {
            self.release_killed(shader, inst);
        }
        self.publish_results(shader, plan, inst);
        true
    }

    #[inline(always)]
    fn release_killed(&mut self, shader: &Shader, inst: Inst) {
        for name in killed(shader, inst) {
            self.release(name);
        }
    }

    /// Makes the places of the results final.
    #[inline(always)]
    pub fn publish_results(&mut self, shader: &mut Shader, plan: &RegisterPlan, inst: Inst) {
        for index in 0..shader.get::<Results>(inst).0.len() {
            let result = shader.results(inst)[index];
            let (file, register) = (shader.ty(result).file, self.slots[result].register);
            if file != File::None {
                shader.set(result, register);
                self.tell_web(result, file, register);
                if !plan.is_used(result) {
                    self.release(result);
                }
            }
        }
    }

    #[inline(always)]
    fn operands_are_in_place(&self, shader: &Shader, inst: Inst, constraints: Constraints) -> bool {
        for group in picky_groups(constraints, constraints.low_operands.into()) {
            let (low, members) =
                (u32::from(constraints.low_operands) >> group.start & 1, &shader.operands(inst)[group]);
            let Some(rules) = self.files.get(shader.ty(members[0]).file as usize) else { continue };
            let start = self.slots[members[0]].register.index();
            let (mut end, mut misplaced) = (start, 0);
            for &member in members {
                let Slot { register, halves, .. } = self.slots[member];
                misplaced |= register.index() ^ end;
                end += usize::from(halves);
            }
            if misplaced | start & ((rules.alignment(end - start) - 1) | low as usize) != 0 {
                return false;
            }
        }
        true
    }

    #[cold]
    fn take_back(&mut self, shader: &Shader, inst: Inst, placed_results: usize) {
        shader.results(inst)[..placed_results].iter().for_each(|&result| self.release(result));
        killed(shader, inst).for_each(|name| self.occupy(shader.get::<Origin>(name).0, self.slots[name]));
    }

    /// A free place for the run of results that starts at `index`.
    #[inline(always)]
    fn choose(
        &self,
        shader: &Shader,
        inst: Inst,
        constraints: Constraints,
        run: &[Value],
        index: usize,
    ) -> Option<Register> {
        if shader.op(inst) == Op::Start {
            return Some(shader.register(run[0]));
        }
        let (shape, file) = (self.result_shape(shader, run, constraints), shader.ty(run[0]).file);
        let fits =
            |place: &Register| place.index() & (shape.alignment - 1) == 0 && self.free.contains(*place, shape.halves);
        if constraints.tied != 0 && index == 0 {
            let tied = shader.operand(inst, constraints.tied.trailing_zeros() as usize);
            return Some(shader.register(tied)).filter(fits);
        }
        if let Some(place) = self.hinted(shader, run, file).filter(fits) {
            return Some(place);
        }
        if constraints.flags & Constraints::PREFERS_LAST_OPERAND != 0
            && let Some(&last) = shader.operands(inst).last()
            && shader.ty(last).file == file
            && let Some(place) = Some(shader.register(last)).filter(fits)
            && !self.wanted.overlaps(place, shape.halves)
        {
            return Some(place);
        }
        if constraints.flags & Constraints::PREFERS_FAVOURED != 0
            && index + run.len() == shader.results(inst).len()
            && let (place, 1..) = self.files[file as usize].favoured
            && fits(&place)
        {
            return Some(place);
        }
        self.any_place(&self.free, shape)
    }
}
