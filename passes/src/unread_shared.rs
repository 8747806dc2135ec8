//! Takes its shared memory from a compute shader that only writes there, which frees the occupancy that the memory cost.
//!
//! Needs and leaves mid-level IR without dead code and with its `Uses`.

use crate::dead_code::{DeadCode, DeadCodeScratch};
use kiln_engine::ir::{MemoryAccess, Op, Space, Uses};
use kiln_engine::pipeline::Stage;
use kiln_engine::store::Code;
use kiln_engine::{Block, Inst, Result, Shader, System};

pub struct DropUnreadShared;

impl System for DropUnreadShared {
    const NAME: &'static str = "unread-shared";
    const BRIEF: bool = true;
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a mut Code, &'a mut Uses);
    type Scratch = DeadCodeScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut DeadCodeScratch, spare: &mut Shader) -> Result<()> {
        let reads = |&inst: &Inst| is_shared_access(shader, inst) && shader.op(inst) != Op::Store;
        if shader.info.stage != Stage::Compute || shader.info.shared_bytes == 0 || shader.order.iter().any(reads) {
            return Ok(());
        }
        shader.info.shared_bytes = 0;
        shader.retain_from(Block(0), |shader, inst| !is_shared_access(shader, inst));
        DeadCode.run(shader, scratch, spare)
    }
}

fn is_shared_access(shader: &Shader, inst: Inst) -> bool {
    matches!(shader.op(inst), Op::Load | Op::LoadInvariant | Op::Store | Op::Atomic)
        && shader.immediate::<MemoryAccess>(inst).space == Space::Shared
}
