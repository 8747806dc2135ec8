//! Finds which values are the same in all active lanes, and which branches and loops the lanes may take apart.
//!
//! Needs structured SSA and `Uses`. Fills `Uniformity`, and `Weight`, which spreads the same way. It sets or clears
//! `Modifiers::DIVERGENT` on every marker. One forward walk assumes that values on back edges are uniform, and notes inside
//! loops what rests on which value. A value that turns out divergent then takes its dependents along, each of them once.

use crate::dead_code::break_blocks;
use kiln_engine::ir::*;
use kiln_engine::store::{Code, ValueTable};
use kiln_engine::{Block, Inst, Result, Shader, System, Value};
use std::hint::select_unpredictable;

pub struct FindUniformity;

#[derive(Clone, Copy)]
struct Dependent {
    inst: Inst,
    next: u32,
}

const NO_DEPENDENT: u32 = u32::MAX;

#[derive(Default)]
pub struct UniformityScratch {
    marks: ValueTable<u8>,
    /// For each value: the head of its list in `dependents`. Only shaders with loops fill it.
    first_dependent: ValueTable<u32>,
    dependents: Vec<Dependent>,
    diverged: Vec<Inst>,
    /// The blocks whose conditions choose among the operands of the phis at hand.
    deciders: Vec<Block>,
}

impl System for FindUniformity {
    const NAME: &'static str = "uniformity";
    type Query<'a> = (&'a Code, &'a Uses, &'a mut Modifiers, &'a mut Uniformity, &'a mut Weight);
    type Scratch = UniformityScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut UniformityScratch, _: &mut Shader) -> Result<()> {
        scratch.marks.fill(shader, 0);
        scratch.dependents.clear();
        if shader.column::<LoopDepth>().iter().any(|depth| depth.0 > 0) {
            scratch.first_dependent.fill(shader, NO_DEPENDENT);
        }
        for block in shader.blocks() {
            match shader.get(block) {
                LoopDepth(0) => scratch.visit_block::<false>(shader, block),
                _ => scratch.visit_block::<true>(shader, block),
            }
        }
        let found = scratch.marks.entries(shader);
        for (uniformity, marks) in shader.column_mut().iter_mut().zip(found) {
            *uniformity = if marks & DIVERGES != 0 { Uniformity::Divergent } else { Uniformity::Uniform };
        }
        for (weight, marks) in shader.column_mut().iter_mut().zip(found) {
            *weight = if marks & HEAVY != 0 { Weight::Heavy } else { Weight::Light };
        }
        for block in shader.blocks() {
            mark_construct(shader, block);
        }
        Ok(())
    }
}

const DIVERGES: u8 = 1;
const HEAVY: u8 = 2;
/// Only in `RULES`: the immediate decides.
const DEPENDS: u8 = 4;
/// One in the count of a light value's shared leaves: the divergent values with several users that its expression reads.
const LEAF: u8 = 8;
/// Such leaves stay where they are, so an expression with more would hold more registers for being computed late.
const MOST_LEAVES: u8 = 3;

/// Its operands are there for the whole shader, or nearly.
pub(crate) const fn is_cheap_root(op: Op, is_uniform: bool) -> bool {
    matches!(op, Op::Interpolate | Op::LoadInput | Op::Descriptor) || matches!(op, Op::LoadInvariant) && is_uniform
}

/// The marks of the results, by operation and by those of all operands.
static RULES: [[u8; 4]; Op::ALL.len()] = {
    let (mut rules, mut index) = ([[DEPENDS; 4]; Op::ALL.len()], 0);
    while index < Op::ALL.len() * 4 {
        let (op, operands) = (Op::ALL[index / 4], index as u8 % 4);
        let diverges = op.is(Traits::VARYING) || !op.is(Traits::UNIFORM) && operands & DIVERGES != 0;
        let is_heavy = if op.is(Traits::ARITHMETIC) { operands & HEAVY != 0 } else { !is_cheap_root(op, !diverges) };
        if !matches!(op, Op::Load | Op::Reduce | Op::SystemValue) {
            rules[index / 4][index % 4] = (diverges as u8 * DIVERGES) | (is_heavy as u8 * HEAVY);
        }
        index += 1;
    }
    rules
};

#[inline(always)]
fn marks_of(shader: &Shader, inst: Inst, operands: u8) -> u8 {
    match RULES[shader.op(inst) as usize][usize::from(operands % 4)] {
        DEPENDS => HEAVY | (DIVERGES * u8::from(diverges_by_immediate(shader, inst, operands & DIVERGES != 0))),
        marks => marks,
    }
}

/// Adds to a result's marks the shared leaves that it brings to a user, or its weight if there are too many.
#[inline(always)]
fn with_shared_leaves(shader: &Shader, (inst, result): (Inst, Value), own: u8, [a, b, c]: [u8; 3]) -> u8 {
    let leaves = (a / LEAF + b / LEAF + c / LEAF) * u8::from(shader.op(inst).is(Traits::ARITHMETIC));
    let brought = select_unpredictable(shader.use_count(result) == 1, leaves.min(MOST_LEAVES), own & DIVERGES);
    own | (brought * LEAF) | (HEAVY * u8::from(leaves > MOST_LEAVES))
}

#[inline]
fn diverges_by_immediate(shader: &Shader, inst: Inst, operand_diverges: bool) -> bool {
    use Builtin::*;
    match shader.get::<Opcode>(inst) {
        opcode if opcode.is_machine() => operand_diverges,
        Opcode { op: Op::Load, .. } => {
            operand_diverges | matches!(shader.immediate::<MemoryAccess>(inst).space, Space::Scratch | Space::Local)
        }
        Opcode { op: Op::Reduce, .. } => {
            !matches!(shader.immediate(inst), Reduction { scan: Scan::Whole, cluster: 0, .. })
        }
        _ => !matches!(
            shader.immediate::<SystemValue>(inst).builtin,
            WorkgroupId | NumWorkgroups | SubgroupId | SubgroupSize | BaseVertex | BaseInstance | DrawIndex | ViewIndex
        ),
    }
}

impl UniformityScratch {
    #[inline(never)]
    fn visit_block<const IN_LOOP: bool>(&mut self, shader: &Shader, block: Block) {
        let (phis, body) = shader.insts(block).split_at(shader.phis(block).len());
        if !phis.is_empty() {
            self.visit_phis(shader, block, IN_LOOP);
        }
        let mut marks = self.marks.view();
        for &inst in &body[..body.len() - 1] {
            let own;
            if let Some(([a, b, c], result)) = shader.short_form(inst) {
                own = marks_of(shader, inst, marks[a] | marks[b] | marks[c]);
                marks[result] = with_shared_leaves(shader, (inst, result), own, [marks[a], marks[b], marks[c]]);
            } else if shader.get_ref::<Results>(inst).0.is_empty() {
                continue;
            } else {
                let mut operands = 0;
                shader.for_padded_operands(inst, |operand| operands |= marks[operand]);
                own = marks_of(shader, inst, operands);
                shader.results(inst).iter().for_each(|&result| marks[result] = own);
            }
            if IN_LOOP && own & DIVERGES == 0 && marks_of(shader, inst, DIVERGES) & DIVERGES != 0 {
                for &operand in shader.operands(inst) {
                    depend(&mut self.first_dependent, &mut self.dependents, inst, operand);
                }
            }
        }
        if IN_LOOP && shader.op(shader.terminator(block)) == Op::EndLoop {
            for &phi in shader.phis(shader.get::<Edges>(block).successors[0]) {
                if self.marks[shader.operand(phi, 1)] & DIVERGES != 0 {
                    self.diverge(shader, phi);
                }
            }
        }
    }

    fn visit_phis(&mut self, shader: &Shader, block: Block, in_loop: bool) {
        let opener = shader.get::<Construct>(block.previous()).opener;
        let marker = shader.op(shader.terminator(block.previous()));
        self.deciders.clear();
        match marker {
            Op::EndIf => self.deciders.push(opener),
            Op::EndLoop => self.deciders.extend(break_blocks(shader, opener)),
            _ => {}
        }
        for &phi in shader.phis(block) {
            let operands = shader.operands(phi);
            // A lane mask from one branch is right only in the lanes that took it.
            let one_sided = marker == Op::EndIf
                && shader.ty(shader.result(phi)) != Type::BOOL
                && operands.iter().any(|&value| shader.producer(value) == Op::Undef);
            let mut uniform = true;
            for index in 0..operands.len() + if one_sided { 0 } else { self.deciders.len() } {
                let condition = || shader.operand(shader.terminator(self.deciders[index - operands.len()]), 0);
                let input = operands.get(index).copied().unwrap_or_else(condition);
                uniform &= self.marks[input] & DIVERGES == 0;
                if in_loop && uniform {
                    depend(&mut self.first_dependent, &mut self.dependents, phi, input);
                }
            }
            self.marks[shader.result(phi)] = HEAVY | (DIVERGES * u8::from(!uniform));
        }
    }

    /// Takes back that an instruction in a loop is uniform.
    fn diverge(&mut self, shader: &Shader, mut inst: Inst) {
        loop {
            for &result in shader.results(inst) {
                self.marks[result] = DIVERGES | HEAVY;
                let mut next = std::mem::replace(&mut self.first_dependent[result], NO_DEPENDENT);
                while let Some(dependent) = self.dependents.get(next as usize) {
                    self.diverged.push(dependent.inst);
                    next = dependent.next;
                }
            }
            let Some(next) = self.diverged.pop() else { return };
            inst = next;
        }
    }
}

#[inline(always)]
fn depend(first_dependent: &mut ValueTable<u32>, dependents: &mut Vec<Dependent>, inst: Inst, input: Value) {
    let next = std::mem::replace(&mut first_dependent[input], dependents.len() as u32);
    dependents.push(Dependent { inst, next });
}

/// Flags the block's marker. Those that open a construct come first, and the others follow them.
fn mark_construct(shader: &mut Shader, block: Block) {
    let marker = shader.terminator(block);
    let parts_lanes = |block| !shader.is_uniform(shader.operand(shader.terminator(block), 0));
    let divergent = match shader.op(marker) {
        Op::End => false,
        Op::If => parts_lanes(block),
        Op::Loop => break_blocks(shader, block).any(parts_lanes),
        _ => shader.has(shader.terminator(shader.get::<Construct>(block).opener), Modifiers::DIVERGENT),
    };
    let modifiers = shader.get_mut::<Modifiers>(marker);
    *modifiers = Modifiers(modifiers.0 & !Modifiers::DIVERGENT.0) | Modifiers::DIVERGENT.when(divergent);
}
