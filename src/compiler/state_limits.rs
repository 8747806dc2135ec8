//! The pipeline state that no target takes.

use kiln_engine::ir::{DescriptorUse, Op, OpSet, Resource};
use kiln_engine::pipeline::PipelineState;
use kiln_engine::{Error, Result, Shader};
use kiln_spirv::limits::{Limit, PUSH_CONSTANT_BYTES};

const SAMPLES: Limit = Limit { what: "samples in a pixel", most: 64 };
const VERTEX_OFFSET: Limit = Limit { what: "bytes of vertex offset", most: 1 << 30 };

/// Bounds the numbers, so that the targets may add to them and round them freely.
pub(super) fn check(state: &PipelineState) -> Result<()> {
    SAMPLES.check(state.samples as usize)?;
    PUSH_CONSTANT_BYTES.check(state.layout.as_ref().map_or(0, |layout| layout.push_constant_bytes as usize))?;
    state.vertex_attributes.iter().flatten().try_for_each(|attribute| VERTEX_OFFSET.check(attribute.offset as usize))
}

/// A Y'CbCr conversion would have to be part of the code of each stage that samples through it.
pub(super) fn check_samplers(state: &PipelineState, shader: &Shader) -> Result<()> {
    if state.ycbcr_bindings.is_empty() {
        return Ok(());
    }
    for inst in shader.find_ops(0, const { &OpSet::of(&[Op::Descriptor]) }) {
        let index = shader.immediate::<DescriptorUse>(inst).resource as usize;
        let Resource { set, binding, .. } = shader.info.resources[index];
        if state.ycbcr_bindings.contains(&(set, binding)) {
            return Err(Error::unsupported(format_args!("the Y'CbCr conversion at set {set}, binding {binding}")));
        }
    }
    Ok(())
}
