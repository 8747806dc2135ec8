//! Finds which values are the same in all active lanes, and which branches and loops the lanes may take apart.
//!
//! Needs structured SSA. Fills `Uniformity`, and sets or clears `Modifiers::DIVERGENT` on every marker. One forward
//! walk assumes that values on back edges are uniform, and notes inside loops what rests on which value. A value that
//! turns out divergent then takes its dependents along, each of them once.

use crate::dead_code::break_blocks;
use kiln_engine::ir::*;
use kiln_engine::store::{Code, ValueTable};
use kiln_engine::{Block, Inst, Result, Shader, System, Value};

pub struct FindUniformity;

#[derive(Clone, Copy)]
struct Dependent {
    inst: Inst,
    next: u32,
}

const NO_DEPENDENT: u32 = u32::MAX;

#[derive(Default)]
pub struct UniformityScratch {
    diverges: ValueTable<bool>,
    /// For each value: the head of its list in `dependents`. Only shaders with loops fill it.
    first_dependent: ValueTable<u32>,
    dependents: Vec<Dependent>,
    diverged: Vec<Inst>,
    /// The blocks whose conditions choose among the operands of the phis at hand.
    deciders: Vec<Block>,
}

impl System for FindUniformity {
    const NAME: &'static str = "uniformity";
    type Query<'a> = (&'a Code, &'a mut Modifiers, &'a mut Uniformity);
    type Scratch = UniformityScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut UniformityScratch, _: &mut Shader) -> Result<()> {
        scratch.diverges.fill(shader, false);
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
        let found = scratch.diverges.entries(shader);
        for (uniformity, &diverges) in shader.column_mut().iter_mut().zip(found) {
            *uniformity = if diverges { Uniformity::Divergent } else { Uniformity::Uniform };
        }
        for block in shader.blocks() {
            mark_construct(shader, block);
        }
        Ok(())
    }
}

/// Whether an instruction's results diverge if none of its operands does, and if one does.
#[derive(Clone, Copy)]
struct Rule(bool, bool);

const FOLLOWS: Rule = Rule(false, true);

/// By operation; `None` where the immediate matters.
static RULES: [Option<Rule>; Op::ALL.len()] = {
    let (mut rules, mut index) = ([None; Op::ALL.len()], 0);
    while index < Op::ALL.len() {
        let op = Op::ALL[index];
        if !matches!(op, Op::Load | Op::Reduce | Op::SystemValue) {
            rules[index] = Some(Rule(op.is(Traits::VARYING), !op.is(Traits::UNIFORM)));
        }
        index += 1;
    }
    rules
};

#[inline]
fn rule_by_immediate(shader: &Shader, inst: Inst) -> Rule {
    use Builtin::*;
    let uniform = match shader.get::<Opcode>(inst) {
        opcode if opcode.is_machine() => return FOLLOWS,
        Opcode { op: Op::Load, .. } => {
            return Rule(matches!(shader.immediate::<MemoryAccess>(inst).space, Space::Scratch | Space::Local), true);
        }
        Opcode { op: Op::Reduce, .. } => {
            matches!(shader.immediate(inst), Reduction { scan: Scan::Whole, cluster: 0, .. })
        }
        _ => matches!(
            shader.immediate::<SystemValue>(inst).builtin,
            WorkgroupId | NumWorkgroups | SubgroupId | SubgroupSize | BaseVertex | BaseInstance | DrawIndex | ViewIndex
        ),
    };
    Rule(!uniform, !uniform)
}

impl UniformityScratch {
    #[inline(never)]
    fn visit_block<const IN_LOOP: bool>(&mut self, shader: &Shader, block: Block) {
        let (phis, body) = shader.insts(block).split_at(shader.phis(block).len());
        if !phis.is_empty() {
            self.visit_phis(shader, block, IN_LOOP);
        }
        let mut diverges = self.diverges.view();
        for &inst in &body[..body.len() - 1] {
            let Rule(always, may) = RULES[shader.op(inst) as usize].unwrap_or_else(|| rule_by_immediate(shader, inst));
            let diverged;
            if let Some(([a, b, c], result)) = shader.short_form(inst) {
                diverged = always | may & (diverges[a] | diverges[b] | diverges[c]);
                diverges[result] = diverged;
            } else if shader.results(inst).is_empty() {
                continue;
            } else {
                diverged = always | may & shader.operands(inst).iter().fold(false, |any, &value| any | diverges[value]);
                shader.results(inst).iter().for_each(|&result| diverges[result] = diverged);
            }
            if IN_LOOP && !diverged & may {
                for &operand in shader.operands(inst) {
                    depend(&mut self.first_dependent, &mut self.dependents, inst, operand);
                }
            }
        }
        if IN_LOOP && shader.op(shader.terminator(block)) == Op::EndLoop {
            for &phi in shader.phis(shader.get::<Edges>(block).successors[0]) {
                if self.diverges[shader.operand(phi, 1)] {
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
            let one_sided = marker == Op::EndIf && operands.iter().any(|&value| shader.producer(value) == Op::Undef);
            let mut uniform = true;
            for index in 0..operands.len() + if one_sided { 0 } else { self.deciders.len() } {
                let condition = || shader.operand(shader.terminator(self.deciders[index - operands.len()]), 0);
                let input = operands.get(index).copied().unwrap_or_else(condition);
                uniform &= !self.diverges[input];
                if in_loop && uniform {
                    depend(&mut self.first_dependent, &mut self.dependents, phi, input);
                }
            }
            self.diverges[shader.result(phi)] = !uniform;
        }
    }

    /// Takes back that an instruction in a loop is uniform.
    fn diverge(&mut self, shader: &Shader, mut inst: Inst) {
        loop {
            for &result in shader.results(inst) {
                self.diverges[result] = true;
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
