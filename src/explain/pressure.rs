//! The registers that hold a live value at each instruction.
//!
//! Needs selected SSA code. Final code would not do: a write under an execution mask ends a value's life only in some
//! lanes. Vector values follow the edges of one lane, and scalar ones the wave, which runs both sides of a divergent `if`.

use fixedbitset::FixedBitSet;
use kiln_engine::ir::{Edges, File, Modifiers, Op};
use kiln_engine::machine::Pressure;
use kiln_engine::{Block, Shader, Value};

struct Walk<'a> {
    shader: &'a Shader,
    /// By block: the values, without its phis' results.
    live_in: Vec<Vec<Value>>,
    is_live: FixedBitSet,
    /// Those that have been live in this block.
    seen: Vec<Value>,
    size: Pressure,
    by_position: Vec<Pressure>,
}

/// For each position of the shader's order, the larger of what is live before the instruction and after it.
pub(super) fn by_position(shader: &Shader) -> Vec<Pressure> {
    let mut walk = Walk {
        shader,
        live_in: vec![Vec::new(); shader.count::<Block>()],
        is_live: FixedBitSet::with_capacity(shader.count::<Value>()),
        seen: Vec::new(),
        size: Pressure::default(),
        by_position: vec![Pressure::default(); shader.order.len()],
    };
    while shader.blocks().rev().filter(|&block| walk.block(block)).count() > 0 {}
    walk.by_position
}

impl Walk<'_> {
    fn add(&mut self, value: Value) {
        if self.shader.ty(value).is_allocated() && !self.is_live.put(value.index()) {
            self.size += Pressure::of(self.shader.ty(value));
            self.seen.push(value);
        }
    }

    fn add_live_in(&mut self, block: Block, takes: impl Fn(File) -> bool) {
        for index in 0..self.live_in[block.index()].len() {
            let value = self.live_in[block.index()][index];
            if takes(self.shader.ty(value).file) {
                self.add(value);
            }
        }
    }

    /// Returns whether more is live into the block than before.
    fn block(&mut self, block: Block) -> bool {
        let shader = self.shader;
        let (marker, edges) = (shader.terminator(block), shader.get::<Edges>(block));
        let diverges = shader.has(marker, Modifiers::DIVERGENT) && matches!(shader.op(marker), Op::If | Op::Else);
        for successor in edges.successors.into_iter().filter(|successor| successor.is_some()) {
            self.add_live_in(successor, |file| !diverges || file != File::Scalar);
            if edges.successors[1].is_none() {
                shader.phis(successor).iter().for_each(|&phi| self.add(shader.operand(phi, edges.phi_slot as usize)));
            }
        }
        if diverges {
            self.add_live_in(block.next(), |file| file == File::Scalar);
        }
        for position in shader.span(block).rev() {
            let (inst, after) = (shader.order[position], self.size);
            for &result in shader.results(inst) {
                if self.is_live.contains(result.index()) {
                    self.is_live.remove(result.index());
                    self.size -= Pressure::of(shader.ty(result));
                }
            }
            if shader.op(inst) != Op::Phi {
                shader.operands(inst).iter().for_each(|&operand| self.add(operand));
            }
            self.by_position[position] = after.max(self.size);
        }
        let mut live = Vec::new();
        for value in self.seen.drain(..) {
            live.extend(self.is_live.contains(value.index()).then_some(value));
            self.is_live.remove(value.index());
        }
        self.size = Pressure::default();
        live.len() > std::mem::replace(&mut self.live_in[block.index()], live).len()
    }
}
