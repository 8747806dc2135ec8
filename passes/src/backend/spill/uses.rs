//! Where each value is used, by position in the program's order.

use kiln_engine::ir::{Construct, Edges, LoopDepth, Op};
use kiln_engine::{Block, Shader, Value};
use std::ops::Range;

#[derive(Default)]
pub(super) struct UseTable {
    /// Each value's range of `positions`.
    starts: Vec<u32>,
    positions: Vec<u32>,
    /// What loading the value in each block that uses it would cost, with loops weighing more.
    pub cost: Vec<f32>,
    /// For each block: the positions of the outermost and of the innermost loop around it, or its own.
    pub outer_loop: Vec<Range<u32>>,
    inner_loop: Vec<Range<u32>>,
    /// Positions between which the value's slot must be kept.
    pub extent: Vec<Range<u32>>,
}

/// Visits the uses in a block. Those of the successor's phis count as the terminator's.
pub(super) fn for_each_use(shader: &Shader, block: Block, mut visit: impl FnMut(Value, usize)) {
    for position in shader.span(block).skip(shader.phis(block).len()) {
        shader.operands(shader.order[position]).iter().for_each(|&value| visit(value, position));
    }
    if let Edges { successors: [successor, Block::NONE], phi_slot, .. } = shader.get(block)
        && successor.is_some()
    {
        for &phi in shader.phis(successor) {
            visit(shader.operand(phi, phi_slot as usize), shader.span(block).end - 1);
        }
    }
}

impl UseTable {
    pub fn collect(&mut self, shader: &Shader) {
        let values = shader.count::<Value>();
        self.find_loops(shader);
        self.starts.clear();
        self.starts.resize(values + 2, 0);
        shader.blocks().for_each(|block| for_each_use(shader, block, |value, _| self.starts[value.index() + 2] += 1));
        (2..values + 2).for_each(|index| self.starts[index] += self.starts[index - 1]);
        self.positions.resize(self.starts[values + 1] as usize, 0);
        self.cost.clear();
        self.cost.resize(values, 0.0);
        self.extent.clear();
        self.extent.resize(values, 0..0);
        let mut last_block = vec![Block::NONE; values];
        let mut defined_in = vec![Block::NONE; values];
        for block in shader.blocks() {
            let weight = 8f32.powi(shader.get::<LoopDepth>(block).0.min(8) as i32);
            let outer = self.outer_loop[block.index()].clone();
            for position in shader.span(block) {
                for result in shader.results(shader.order[position]) {
                    self.cost[result.index()] += weight;
                    defined_in[result.index()] = block;
                    self.extent[result.index()] = position as u32..position as u32 + 1;
                }
            }
            // A phi's slot is written from the start of its construct on, and in a loop until that ends.
            for &phi in shader.phis(block) {
                let opener = shader.get::<Construct>(block.previous()).opener;
                let start = self.outer_loop[opener.index()].start;
                self.extent[shader.result(phi).index()] = start..outer.end;
            }
            for_each_use(shader, block, |value, position| {
                let cursor = &mut self.starts[value.index() + 1];
                self.positions[*cursor as usize] = position as u32;
                *cursor += 1;
                let repeated = std::mem::replace(&mut last_block[value.index()], block) == block;
                self.cost[value.index()] += if repeated { weight / 8.0 } else { weight };
                let end = if defined_in[value.index()] == block { position as u32 + 1 } else { outer.end };
                self.extent[value.index()].end = self.extent[value.index()].end.max(end);
            });
        }
    }

    fn find_loops(&mut self, shader: &Shader) {
        self.outer_loop.clear();
        self.inner_loop.clear();
        let mut open: Vec<Range<u32>> = Vec::new();
        for block in shader.blocks() {
            let span = shader.span(block);
            let own = span.start as u32..span.end as u32;
            self.outer_loop.push(open.first().unwrap_or(&own).clone());
            self.inner_loop.push(open.last().unwrap_or(&own).clone());
            match shader.op(shader.terminator(block)) {
                Op::Loop => open.push(own.end..shader.span(shader.get::<Construct>(block).after).start as u32),
                Op::EndLoop => drop(open.pop()),
                _ => {}
            }
        }
    }

    fn uses(&self, value: Value) -> &[u32] {
        &self.positions[self.starts[value.index()] as usize..self.starts[value.index() + 1] as usize]
    }

    /// The first use after `position` in program order.
    pub fn next_use(&self, value: Value, position: usize) -> Option<u32> {
        let uses = self.uses(value);
        uses.get(uses.partition_point(|&used| used as usize <= position)).copied()
    }

    /// About how many instructions run before the value is needed again.
    pub fn distance(&self, value: Value, block: Block, position: usize) -> u32 {
        let around = &self.inner_loop[block.index()];
        let ahead = self.next_use(value, position).map(|next| next - position as u32);
        let after_repeat = (self.next_use(value, (around.start as usize).saturating_sub(1)))
            .filter(|&used| used as usize <= position)
            .map(|used| around.end - position as u32 + used.saturating_sub(around.start));
        ahead.or(after_repeat).unwrap_or(around.len() as u32 * 4)
    }
}
