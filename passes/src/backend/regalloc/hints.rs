//! Where values would like to be, so that phis, groups and tied operands need no copies.
//!
//! Values that should share a run of registers form a web. The first member to be defined picks the run, and other
//! values keep off it until the last member has been defined.

use super::registers::Slot;
use crate::backend::demand::{halves_of_all, is_tied, picky_groups};
use crate::backend::liveness::phis_of;
use kiln_engine::ir::{Constraints, Construct, File, Kills, Op, Outline, Register};
use kiln_engine::store::{Sieve, ValueView};
use kiln_engine::{Inst, Shader, Value};

#[derive(Clone, Copy, Default)]
pub(super) struct Hint {
    /// An index into `Registers::webs`; zero for none.
    pub web: u32,
    pub offset: u8,
}

#[derive(Clone, Copy)]
pub(super) struct Web {
    pub base: Register,
    pub halves: u16,
    /// It is a group of two.
    pub is_pair: bool,
    /// It is a group that an instruction updates in place, so even phis would rather move than leave it.
    pub is_tied: bool,
    /// How many members are yet to be defined.
    pub pending: u32,
}

struct Collector<'a> {
    slots: ValueView<'a, Slot>,
    webs: &'a mut Vec<Web>,
}

/// Walks backwards, so that a wish passes on to whatever computes the value, and the earliest use has the last word.
#[inline(never)]
pub(super) fn collect(shader: &Shader, slots: ValueView<'_, Slot>, webs: &mut Vec<Web>) {
    const WISHES: Constraints = Constraints::groups_or(Constraints::PREFERS_LAST_OPERAND);
    webs.clear();
    let mut hints = Collector { slots, webs };
    hints.new_web(0);
    let mut sieve = Sieve::new(0..shader.order.len());
    let mut wishful = || sieve.last(shader, |inst| shader.get::<Constraints>(inst).intersects(WISHES));
    let mut next = wishful();
    for block in shader.blocks().rev() {
        // A header's phis come before the code that feeds them.
        if shader.get::<Outline>(block).marker == Op::EndLoop {
            let header = shader.get::<Construct>(block).opener.next();
            phis_of(shader, header).iter().for_each(|&phi| hints.join_phi(shader, phi));
        }
        let start = shader.span(block).start;
        while let Some(position) = next.filter(|&position| position >= start) {
            hints.visit(shader, shader.order[position]);
            next = wishful();
        }
        for &phi in phis_of(shader, block) {
            let is_header = shader.get::<Outline>(block.previous()).marker == Op::Loop;
            if !is_header || hints.webs[hints.slots[shader.result(phi)].web as usize].is_tied {
                hints.join_phi(shader, phi);
            }
        }
    }
}

impl Collector<'_> {
    #[inline(always)]
    fn visit(&mut self, shader: &Shader, inst: Inst) {
        let constraints = shader.get::<Constraints>(inst);
        if constraints.intersects(Constraints::groups_or(0)) {
            return self.join_groups(shader, inst, constraints);
        }
        let result = self.slots[shader.only_result(inst).unwrap_or_else(|| shader.result(inst))];
        if result.web != 0 {
            let operands = shader.operands(inst);
            if shader.get::<Kills>(inst).0 >> (operands.len() - 1) & 1 != 0 {
                self.join(operands[operands.len() - 1], result.ty.file, result.hint());
            }
        }
    }

    #[inline]
    fn new_web(&mut self, halves: usize) -> Hint {
        self.webs.push(Web { base: Register::NONE, halves: halves as u16, is_pair: false, is_tied: false, pending: 0 });
        Hint { web: self.webs.len() as u32 - 1, offset: 0 }
    }

    /// Gives `value` the hint if it is in this file.
    #[inline(always)]
    fn join(&mut self, value: Value, file: File, hint: Hint) {
        let slot = &mut self.slots[value];
        if slot.ty.file == file {
            self.webs[slot.web as usize].pending -= u32::from(slot.web != 0);
            self.webs[hint.web as usize].pending += 1;
            (slot.web, slot.offset) = (hint.web, hint.offset);
        }
    }

    #[inline(never)]
    fn join_phi(&mut self, shader: &Shader, phi: Inst) {
        let result = shader.result(phi);
        let Slot { ty, web, .. } = self.slots[result];
        if web == 0 {
            let hint = self.new_web(ty.halves.into());
            self.join(result, ty.file, hint);
        }
        let hint = self.slots[result].hint();
        shader.operands(phi).iter().for_each(|&operand| self.join(operand, ty.file, hint));
    }

    #[inline(never)]
    fn join_groups(&mut self, shader: &Shader, inst: Inst, constraints: Constraints) {
        let operands = shader.operands(inst);
        for group in picky_groups(constraints, constraints.tied.into()) {
            let tied = is_tied(constraints, &group);
            let members = &operands[group];
            let (halves, file) = (halves_of_all(shader, members), self.slots[members[0]].ty.file);
            let mut hint = if tied { self.slots[shader.result(inst)].hint() } else { Hint::default() };
            if hint.web == 0 || usize::from(hint.offset) + halves > self.webs[hint.web as usize].halves.into() {
                if members.len() == 1 {
                    continue;
                }
                hint = self.new_web(halves);
                self.webs[hint.web as usize].is_pair = members.len() == 2;
            }
            self.webs[hint.web as usize].is_tied |= tied && members.len() > 1;
            for &member in members {
                self.join(member, file, hint);
                hint.offset += self.slots[member].ty.halves;
            }
        }
    }
}
