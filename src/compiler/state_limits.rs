//! Bounds on the numbers in a pipeline's state, so that the targets may add to them and round them freely.

use kiln_engine::Result;
use kiln_engine::pipeline::PipelineState;
use kiln_spirv::limits::{Limit, PUSH_CONSTANT_BYTES};

const SAMPLES: Limit = Limit { what: "samples in a pixel", most: 64 };
const VERTEX_OFFSET: Limit = Limit { what: "bytes of vertex offset", most: 1 << 30 };

pub(super) fn check(state: &PipelineState) -> Result<()> {
    SAMPLES.check(state.samples as usize)?;
    PUSH_CONSTANT_BYTES.check(state.layout.as_ref().map_or(0, |layout| layout.push_constant_bytes as usize))?;
    state.vertex_attributes.iter().flatten().try_for_each(|attribute| VERTEX_OFFSET.check(attribute.offset as usize))
}
