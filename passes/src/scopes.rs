//! Dominance in structured code: a value is in scope from its block to the end of the branch or loop body around it.

use kiln_engine::ir::{Construct, Op};
use kiln_engine::{Block, Shader};

/// Finds, for each block, the first one after it that cannot use its values.
pub(crate) fn find_ends(shader: &Shader, ends: &mut Vec<Block>) {
    ends.resize(shader.count::<Block>(), Block::NONE);
    for block in shader.blocks().rev() {
        ends[block.index()] = match shader.op(shader.terminator(block)) {
            Op::If | Op::Loop => ends[shader.get::<Construct>(block).after.index()],
            Op::BreakIf => ends[block.index() + 2],
            _ => block.next(),
        };
    }
}
