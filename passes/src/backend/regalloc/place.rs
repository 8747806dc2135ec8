//! The usual way: an instruction finds its operands in place and free registers for its results.

use super::mask::Shape;
use super::registers::{Registers, Slot};
use crate::backend::demand::{indices, killed, picky_groups};
use kiln_engine::ir::*;
use kiln_engine::{Inst, Shader, Value};
use std::hint::{cold_path, select_unpredictable};

/// All that the shortest path cannot do.
const NOT_PLAIN: Constraints =
    Constraints { tied: 0, low_operands: u8::MAX, ..Constraints::groups_or(!Constraints::PREFERS_LAST_OPERAND) };

impl Registers {
    /// Takes the values that arrive in registers.
    pub fn start(&mut self, arrivals: &[Value]) {
        for &value in arrivals {
            if let Slot { home, ty: Type { halves, file: file @ (File::Scalar | File::Vector) }, .. } =
                self.slots[value]
            {
                self.claim(file, home, halves.into());
                self.settle(value, home);
            }
        }
    }

    /// Frees the killed operands and places the results, up to the first instruction that needs values moved. Gives the
    /// number of those before it.
    #[inline(never)]
    pub fn place_all(&mut self, shader: &Shader, insts: &[Inst]) -> usize {
        for (count, &inst) in insts.iter().enumerate() {
            let constraints = shader.get::<Constraints>(inst);
            if !constraints.intersects(NOT_PLAIN) {
                if let Some((operands, result)) = shader.short_form(inst) {
                    if self.place_word(constraints, shader.get(inst), &operands, result) {
                        continue;
                    }
                } else if shader.get_ref::<Results>(inst).0.is_empty() {
                    cold_path();
                    self.release_killed(shader, inst);
                    continue;
                }
            }
            cold_path();
            if !self.place_any(shader, inst) {
                return count;
            }
        }
        insts.len()
    }

    /// Does what `place_any` would for a used 32-bit result that finds room outside the registers that other webs want.
    #[inline(always)]
    fn place_word(&mut self, constraints: Constraints, kills: Kills, operands: &[Value; 3], result: Value) -> bool {
        let Slot {
            ty: ty @ Type { halves: 2, file: file @ (File::Scalar | File::Vector) }, is_unused: false, web, ..
        } = self.slots[result]
        else {
            return false;
        };
        let is_tied = constraints.tied != 0;
        // The operand whose register the result must or would like to have, as a bit.
        let donor = select_unpredictable(is_tied, constraints.tied.into(), u32::from(constraints.flags != 0) << 2);
        let place = if web != 0
            && !is_tied
            && let Some(place) = self.hinted_word(operands, kills, result)
        {
            place
        } else if kills.0 & donor != 0
            && let slot = &self.slots[operands[donor.trailing_zeros() as usize]]
            && slot.ty == ty
            && !slot.register.is_high_half()
            && is_tied | !self.wanted.overlaps(slot.register, 2)
        {
            let place = slot.register;
            self.release_some(operands, Kills(kills.0 ^ donor));
            place
        } else {
            self.release_some(operands, kills);
            let Some(place) = (!is_tied).then(|| self.free_word(file)).flatten() else { return false };
            place
        };
        self.assign(result, place);
        self.occupy(result, Register(place.0 & !1), 2);
        true
    }

    #[inline(always)]
    fn free_word(&mut self, file: File) -> Option<Register> {
        let [first_word, end_word] = self.words[file as usize];
        let place = self.free.find_word(&self.wanted, first_word..end_word)?;
        self.ends[file as usize] = self.ends[file as usize].max(place.0 + 2);
        Some(place)
    }

    /// Frees the killed operands first, since the web may want one of their registers.
    #[cold]
    fn hinted_word(&mut self, operands: &[Value; 3], kills: Kills, result: Value) -> Option<Register> {
        self.release_some(operands, kills);
        let place = self.hinted(&[result]).filter(|&place| self.free.has_word(place))?;
        self.note_use(self.slots[result].ty.file, place, 2);
        Some(place)
    }

    #[inline(always)]
    pub fn claim(&mut self, file: File, start: Register, halves: usize) {
        self.free.remove(start, halves);
        self.note_use(file, start, halves);
    }

    /// Changes nothing if it fails.
    #[inline(never)]
    fn place_any(&mut self, shader: &Shader, inst: Inst) -> bool {
        let constraints = shader.get::<Constraints>(inst);
        let is_picky = constraints.joined_operands | u32::from(constraints.low_operands) != 0;
        if is_picky && !self.operands_are_in_place(shader, inst, constraints) {
            return false;
        }
        let early = constraints.flags & Constraints::EARLY_CLOBBER != 0;
        if !early {
            self.release_killed(shader, inst);
        }
        let is_placed = match shader.results(inst) {
            [] => true,
            &[result] => self.place_last_run(shader, inst, &[result], true),
            results if constraints.flags & Constraints::JOINED_RESULTS != 0 => self.place_joined(shader, inst, results),
            results => self.place_apart(shader, inst, results, true),
        };
        if !is_placed {
            killed(shader, inst).for_each(|value| self.restore(value));
        } else if early {
            self.release_killed(shader, inst);
        }
        is_placed
    }

    #[inline(never)]
    fn place_joined(&mut self, shader: &Shader, inst: Inst, results: &[Value]) -> bool {
        self.place_last_run(shader, inst, results, true)
    }

    /// Places the `rest` of the results, each by itself.
    #[inline(never)]
    fn place_apart(&mut self, shader: &Shader, inst: Inst, rest: &[Value], is_first: bool) -> bool {
        let (&result, later) = rest.split_first().expect("there is a result");
        if later.is_empty() {
            return self.place_last_run(shader, inst, &[result], is_first);
        }
        let Type { halves, file } = self.slots[result].ty;
        if file == File::None {
            return self.place_apart(shader, inst, later, false);
        }
        let shape = self.result_shape(&[result], shader.get(inst)).1;
        let Some(place) = self.choose(shader, inst, &[result], shape, (is_first, false)) else { return false };
        self.claim(file, place, halves.into());
        let is_placed = self.place_apart(shader, inst, later, false);
        if is_placed {
            self.settle(result, place);
        } else {
            self.free.insert(place, halves.into());
        }
        is_placed
    }

    #[inline(always)]
    fn place_last_run(&mut self, shader: &Shader, inst: Inst, run: &[Value], is_first: bool) -> bool {
        let file = self.slots[run[0]].ty.file;
        if file != File::None {
            let (halves, shape) = self.result_shape(run, shader.get(inst));
            let Some(mut place) = self.choose(shader, inst, run, shape, (is_first, true)) else { return false };
            self.claim(file, place, halves);
            for &result in run {
                place = place.offset(self.settle(result, place));
            }
        }
        true
    }

    #[inline(always)]
    fn release_killed(&mut self, shader: &Shader, inst: Inst) {
        self.release_some(shader.operands(inst), shader.get(inst));
    }

    #[inline(always)]
    fn release_some(&mut self, operands: &[Value], kills: Kills) {
        let slots = self.slots.view();
        for value in indices(kills).map(|index| operands[index]) {
            self.free.insert(slots[value].register, slots[value].halves());
        }
    }

    #[inline(never)]
    fn operands_are_in_place(&self, shader: &Shader, inst: Inst, constraints: Constraints) -> bool {
        for group in picky_groups(constraints, constraints.low_operands.into()) {
            let (low, members) =
                (u32::from(constraints.low_operands) >> group.start & 1, &shader.operands(inst)[group]);
            let Slot { register: start, ty, .. } = self.slots[members[0]];
            let Some(rules) = self.files.get(ty.file as usize) else { continue };
            let (mut end, mut misplaced) = (start.index(), 0);
            for &member in members {
                let slot = &self.slots[member];
                misplaced |= slot.register.index() ^ end;
                end += slot.halves();
            }
            if misplaced | start.index() & ((rules.alignment(end - start.index()) - 1) | low as usize) != 0 {
                return false;
            }
        }
        true
    }

    /// A free place for a run of results.
    #[inline(always)]
    fn choose(
        &self,
        shader: &Shader,
        inst: Inst,
        run: &[Value],
        shape: Shape,
        (is_first, is_last): (bool, bool),
    ) -> Option<Register> {
        let (constraints, file) = (shader.get::<Constraints>(inst), self.slots[run[0]].ty.file);
        let fits =
            |place: &Register| place.index() & (shape.alignment - 1) == 0 && self.free.contains(*place, shape.halves);
        if constraints.tied != 0 && is_first {
            let tied = shader.operand(inst, constraints.tied.trailing_zeros() as usize);
            return Some(self.slots[tied].register).filter(fits);
        }
        if let Some(place) = self.hinted(run).filter(fits) {
            return Some(place);
        }
        if constraints.flags & Constraints::PREFERS_LAST_OPERAND != 0
            && let Some(&Slot { ty, register, .. }) = shader.operands(inst).last().map(|&last| &self.slots[last])
            && ty.file == file
            && fits(&register)
            && !self.wanted.overlaps(register, shape.halves)
        {
            return Some(register);
        }
        if constraints.flags & Constraints::PREFERS_FAVOURED != 0
            && is_last
            && let (place, 1..) = self.files[file as usize].favoured
            && fits(&place)
        {
            return Some(place);
        }
        self.any_place(&self.free, shape)
    }
}
