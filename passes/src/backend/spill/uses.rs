//! Where each value is used, by position in the program's order.

use crate::backend::liveness::phis_fed_by;
use kiln_engine::ir::{Construct, LoopDepth, Op};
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
    /// For each value: the block that defines it, and the last so far that uses it.
    blocks: Vec<[Block; 2]>,
}

/// About how many instructions run before a value is needed again, as the walk goes on.
#[derive(Clone, Copy)]
pub(super) struct Distance {
    from_start: u32,
    /// All ones if the distance falls with each step, or else zero.
    falls: u32,
    /// The position at which it must be found anew.
    expires: u32,
}

impl Distance {
    pub const UNKNOWN: Distance = Distance { from_start: 0, falls: 0, expires: 0 };

    #[inline]
    pub fn holds_at(self, position: usize) -> bool {
        position < self.expires as usize
    }

    #[inline]
    pub fn at(self, position: usize) -> u32 {
        self.from_start - (position as u32 & self.falls)
    }
}

/// Visits the uses in a block. Those of the successor's phis count as the terminator's.
#[inline(always)]
fn for_each_use(shader: &Shader, block: Block, mut visit: impl FnMut(Value, usize)) {
    let (span, (phis, slot)) = (shader.span(block), phis_fed_by(shader, block));
    for position in span.start + shader.phis(block).len()..span.end {
        for &value in shader.operands(shader.order[position]) {
            visit(value, position);
        }
    }
    phis.iter().for_each(|&phi| visit(shader.operand(phi, slot), span.end - 1));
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
        self.blocks.clear();
        self.blocks.resize(values, [Block::NONE; 2]);
        for block in shader.blocks() {
            let weight = 8f32.powi(shader.get::<LoopDepth>(block).0.min(8) as i32);
            let outer = self.outer_loop[block.index()].clone();
            for position in shader.span(block) {
                for result in shader.results(shader.order[position]) {
                    self.cost[result.index()] += weight;
                    self.blocks[result.index()][0] = block;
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
                let [defined_in, last_block] = &mut self.blocks[value.index()];
                let repeated = std::mem::replace(last_block, block) == block;
                self.cost[value.index()] += if repeated { weight / 8.0 } else { weight };
                let end = if *defined_in == block { position as u32 + 1 } else { outer.end };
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

    #[inline]
    fn uses(&self, value: Value) -> &[u32] {
        &self.positions[self.starts[value.index()] as usize..self.starts[value.index() + 1] as usize]
    }

    /// The first use after `position` in program order.
    #[inline]
    pub fn next_use(&self, value: Value, position: usize) -> Option<u32> {
        let uses = self.uses(value);
        uses.get(uses.partition_point(|&used| used as usize <= position)).copied()
    }

    pub fn distance(&self, shader: &Shader, value: Value, block: Block, position: usize) -> Distance {
        if let Some(next) = self.next_use(value, position) {
            return Distance { from_start: next, falls: u32::MAX, expires: next };
        }
        let (around, expires) = (&self.inner_loop[block.index()], shader.span(block).end as u32);
        match self.next_use(value, (around.start as usize).saturating_sub(1)) {
            Some(used) => {
                Distance { from_start: around.end + used.saturating_sub(around.start), falls: u32::MAX, expires }
            }
            None => Distance { from_start: around.len() as u32 * 4, falls: 0, expires },
        }
    }
}
