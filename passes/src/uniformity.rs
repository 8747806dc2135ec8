//! Finds which values are the same in all active lanes, and which branches and loops the lanes may take apart.
//!
//! Needs structured SSA. Fills `Uniformity`, and sets or clears `Modifiers::DIVERGENT` on every marker. One forward
//! walk assumes that values on back edges are uniform, and notes inside loops what rests on which value. A value that
//! turns out divergent then takes its dependents along, each of them once.

use crate::dead_code::break_blocks;
use kiln_engine::ir::*;
use kiln_engine::store::Code;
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
    found: Vec<Uniformity>,
    /// For each value: the head of its list in `dependents`. Empty until the first loop.
    first_dependent: Vec<u32>,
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
        scratch.found.clear();
        scratch.found.resize(shader.count::<Value>(), Uniformity::Uniform);
        scratch.first_dependent.clear();
        scratch.dependents.clear();
        for block in shader.blocks() {
            scratch.visit_block(shader, block);
        }
        shader.column_mut().copy_from_slice(&scratch.found);
        for block in shader.blocks() {
            mark_construct(shader, block);
        }
        Ok(())
    }
}

/// The uniformity of an instruction's results where it does not follow from the operands.
#[inline]
fn fixed_uniformity(shader: &Shader, inst: Inst, op: Op) -> Option<Uniformity> {
    use Builtin::*;
    let uniform = match op {
        _ if op.is(Traits::VARYING) => false,
        _ if op.is(Traits::UNIFORM) => true,
        _ if !op.is(Traits::ABSTRACT) || shader.get::<Opcode>(inst).is_machine() => return None,
        Op::Load if matches!(shader.immediate::<MemoryAccess>(inst).space, Space::Scratch | Space::Local) => false,
        Op::Reduce => matches!(shader.immediate(inst), Reduction { scan: Scan::Whole, cluster: 0, .. }),
        Op::SystemValue => matches!(
            shader.immediate::<SystemValue>(inst).builtin,
            WorkgroupId | NumWorkgroups | SubgroupId | SubgroupSize | BaseVertex | BaseInstance | DrawIndex | ViewIndex
        ),
        _ => return None,
    };
    Some(if uniform { Uniformity::Uniform } else { Uniformity::Divergent })
}

impl UniformityScratch {
    fn visit_block(&mut self, shader: &Shader, block: Block) {
        let in_loop = shader.get::<LoopDepth>(block).0 > 0;
        if in_loop && self.first_dependent.is_empty() {
            self.first_dependent.resize(shader.count::<Value>(), NO_DEPENDENT);
        }
        let (phis, body) = shader.insts(block).split_at(shader.phis(block).len());
        if !phis.is_empty() {
            self.visit_phis(shader, block, in_loop);
        }
        for &inst in &body[..body.len() - 1] {
            let (op, found) = (shader.op(inst), &mut self.found[..]);
            let varies = |operand: Value| found.get(operand.index()) == Some(&Uniformity::Divergent);
            if op.is(Traits::ARITHMETIC) && !in_loop {
                let ([a, b, c], [result]) =
                    (shader.get::<Operands>(inst).0.padded(), shader.get::<Results>(inst).0.padded());
                found[result.index()] =
                    if varies(a) || varies(b) || varies(c) { Uniformity::Divergent } else { Uniformity::Uniform };
                continue;
            }
            match fixed_uniformity(shader, inst, op) {
                None if !shader.operands(inst).iter().copied().any(varies) => {
                    if in_loop {
                        shader.operands(inst).iter().for_each(|&operand| self.depend(inst, operand));
                    }
                }
                Some(Uniformity::Uniform) => {}
                _ => self.diverge(shader, inst),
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
                uniform &= self.found[input.index()] == Uniformity::Uniform;
                if in_loop {
                    self.depend(phi, input);
                }
            }
            if !uniform {
                self.diverge(shader, phi);
            }
        }
    }

    fn depend(&mut self, inst: Inst, input: Value) {
        let next = std::mem::replace(&mut self.first_dependent[input.index()], self.dependents.len() as u32);
        self.dependents.push(Dependent { inst, next });
    }

    #[inline]
    fn diverge(&mut self, shader: &Shader, mut inst: Inst) {
        loop {
            for result in shader.results(inst) {
                self.found[result.index()] = Uniformity::Divergent;
                let head = self.first_dependent.get_mut(result.index());
                let mut next = head.map_or(NO_DEPENDENT, |head| std::mem::replace(head, NO_DEPENDENT));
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
