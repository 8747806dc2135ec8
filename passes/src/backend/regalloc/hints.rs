//! Where values would like to be, so that phis, groups and tied operands need no copies.
//!
//! Values that should share a run of registers form a web. The first member to be defined picks the run, and other
//! values keep off it until the last member has been defined.

use crate::backend::demand::{halves_of_all, is_tied, picky_groups};
use kiln_engine::ir::{Constraints, Construct, Kills, Op, Register};
use kiln_engine::store::{Sieve, ValueTable};
use kiln_engine::{Inst, Shader, Value};

#[derive(Clone, Copy, Default)]
pub(super) struct Hint {
    /// An index into `Hints::webs`; zero for none.
    pub web: u32,
    pub offset: u16,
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

#[derive(Default)]
pub(super) struct Hints {
    pub of: ValueTable<Hint>,
    pub webs: Vec<Web>,
}

#[inline(always)]
fn has_wishes(Constraints { joined_operands, tied, flags, .. }: Constraints) -> bool {
    joined_operands | u32::from(tied) | u32::from(flags & Constraints::PREFERS_LAST_OPERAND) != 0
}

impl Hints {
    /// Walks backwards, so that a wish passes on to whatever computes the value, and the earliest use has the last word.
    pub fn collect(&mut self, shader: &Shader) {
        self.of.fill(shader, Hint::default());
        self.webs.clear();
        self.new_web(0);
        for block in shader.blocks().rev() {
            // A header's phis come before the code that feeds them.
            if shader.op(shader.terminator(block)) == Op::EndLoop {
                let header = shader.get::<Construct>(block).opener.next();
                shader.phis(header).iter().for_each(|&phi| self.join_phi(shader, phi));
            }
            let mut sieve = Sieve::new(shader.span(block));
            while let Some(position) = sieve.last(shader, |inst| has_wishes(shader.get(inst))) {
                let inst = shader.order[position];
                let constraints = shader.get::<Constraints>(inst);
                if constraints.joined_operands | u32::from(constraints.tied) != 0 {
                    self.join_groups(shader, inst, constraints);
                } else {
                    let (operands, hint) = (shader.operands(inst), self.of[shader.result(inst)]);
                    let last = operands.len() - 1;
                    if hint.web != 0 && shader.get::<Kills>(inst).0 >> last & 1 != 0 {
                        self.join(shader, operands[last], shader.result(inst), hint);
                    }
                }
            }
            for &phi in shader.phis(block) {
                if shader.op(shader.terminator(block.previous())) != Op::Loop || self.is_tied(shader.result(phi)) {
                    self.join_phi(shader, phi);
                }
            }
        }
    }

    pub fn is_tied(&self, value: Value) -> bool {
        self.webs[self.of[value].web as usize].is_tied
    }

    #[inline]
    fn new_web(&mut self, halves: usize) -> Hint {
        self.webs.push(Web { base: Register::NONE, halves: halves as u16, is_pair: false, is_tied: false, pending: 0 });
        Hint { web: self.webs.len() as u32 - 1, offset: 0 }
    }

    /// Gives `value` the hint if it is in the same file as `like`.
    #[inline(always)]
    fn join(&mut self, shader: &Shader, value: Value, like: Value, hint: Hint) {
        if shader.ty(value).file == shader.ty(like).file {
            let former = std::mem::replace(&mut self.of[value], hint);
            self.webs[former.web as usize].pending -= u32::from(former.web != 0);
            self.webs[hint.web as usize].pending += 1;
        }
    }

    fn join_phi(&mut self, shader: &Shader, phi: Inst) {
        let result = shader.result(phi);
        if self.of[result].web == 0 {
            let hint = self.new_web(shader.ty(result).halves.into());
            self.join(shader, result, result, hint);
        }
        let hint = self.of[result];
        shader.operands(phi).iter().for_each(|&operand| self.join(shader, operand, result, hint));
    }

    fn join_groups(&mut self, shader: &Shader, inst: Inst, constraints: Constraints) {
        let operands = shader.operands(inst);
        for group in picky_groups(constraints, constraints.tied.into()) {
            let tied = is_tied(constraints, &group);
            let members = &operands[group];
            let halves = halves_of_all(shader, members);
            let mut hint = if tied { self.of[shader.result(inst)] } else { Hint::default() };
            if hint.web != 0 && usize::from(hint.offset) + halves > self.webs[hint.web as usize].halves.into() {
                hint = Hint::default();
            }
            if hint.web == 0 && members.len() == 1 {
                continue;
            } else if hint.web == 0 {
                hint = self.new_web(halves);
                self.webs[hint.web as usize].is_pair = members.len() == 2;
            }
            self.webs[hint.web as usize].is_tied |= tied && members.len() > 1;
            for &member in members {
                self.join(shader, member, members[0], hint);
                hint.offset += u16::from(shader.ty(member).halves);
            }
        }
    }
}
