//! The usual way: an instruction finds its operands in place and free registers for its results.

use super::mask::Shape;
use super::registers::{Registers, Slot};
use crate::backend::demand::{killed, picky_groups};
use kiln_engine::ir::*;
use kiln_engine::{Inst, Shader, Value};

/// All that the shortest path cannot do.
const NOT_PLAIN: Constraints =
    Constraints { low_operands: u8::MAX, ..Constraints::groups_or(!Constraints::PREFERS_LAST_OPERAND) };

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
                if let Some(result) = shader.only_result(inst) {
                    if self.place_word(shader, inst, result, constraints.flags != 0) {
                        continue;
                    }
                } else if shader.get_ref::<Results>(inst).0.is_empty() {
                    self.release_killed(shader, inst);
                    continue;
                }
            }
            if !self.place_any(shader, inst) {
                return count;
            }
        }
        insts.len()
    }

    /// Does what `place_any` would for a used 32-bit result that finds room outside the registers that other webs want.
    #[inline(always)]
    fn place_word(&mut self, shader: &Shader, inst: Inst, result: Value, prefers_last: bool) -> bool {
        let Slot { ty: Type { halves: 2, file: file @ (File::Scalar | File::Vector) }, is_unused: false, web, .. } =
            self.slots[result]
        else {
            return false;
        };
        self.release_killed(shader, inst);
        let mut place = None;
        if web != 0 {
            place = self.hinted(&[result]).filter(|&place| self.free.has_word(place));
            place.inspect(|&place| self.note_use(file, place, 2));
        }
        if place.is_none() & prefers_last & (shader.get::<Kills>(inst).0 & 4 != 0) {
            let last = &self.slots[shader.operand(inst, 2)];
            let is_alike = last.ty == Type::B32.in_file(file);
            place = Some(last.register).filter(|&place| is_alike && !self.wanted.overlaps(Register(place.0 & !1), 2));
        }
        if place.is_none() {
            let [first_word, end_word] = self.words[file as usize];
            let Some(found) = self.free.find_word(&self.wanted, first_word..end_word) else { return false };
            self.ends[file as usize] = self.ends[file as usize].max(found.0 + 2);
            place = Some(found);
        }
        let Some(place) = place.map(|place| Register(place.0 & !1)) else { return false };
        self.assign(result, place);
        self.occupy(result, place, 2);
        true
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
        let slots = self.slots.view();
        for value in killed(shader, inst) {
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
