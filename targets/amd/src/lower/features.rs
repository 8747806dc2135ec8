//! What a shader may ask for that some chips lack.

use crate::isa::{self, Device, Generation};
use kiln_engine::ir::{Builtin, FpMode, ImageAccess, ImageOp, Info, Op, SystemValue, Varying, slot};
use kiln_engine::pipeline::Stage;
use kiln_engine::{Error, Inst, Result, Shader};

pub(super) fn has_stage(device: &Device, stage: Stage) -> bool {
    match stage {
        Stage::Compute => true,
        Stage::Task | Stage::Mesh => device.graphics && device.mesh_shaders,
        _ => device.graphics,
    }
}

/// Fails with the name of the first feature that the shader uses and the chip lacks.
pub(super) fn check(device: &Device, shader: &Shader) -> Result<()> {
    if shader.column::<FpMode>().iter().any(|&mode| mode != shader.info.fp_mode) {
        return Err(Error::unsupported("a block with a float mode of its own before instruction selection"));
    }
    if device.generation >= Generation::Gfx10_3 {
        return Ok(());
    }
    if shader.info.fragment.post_depth_coverage && device.generation < Generation::Gfx10 {
        return Err(Error::unsupported(format_args!("post-depth coverage on {device}")));
    }
    match shader.order.iter().find_map(|&inst| missing(device, shader, inst)) {
        Some(feature) => Err(Error::unsupported(format_args!("{feature} on {device}"))),
        None => Ok(()),
    }
}

/// The wave size for which the shader's cooperative matrices were laid out, if it has any.
pub(super) fn matrix_wave_size(device: &'static Device, info: &Info) -> Result<Option<u32>> {
    match (info.tile_layout, crate::Amd { device }.tile_layout()) {
        (None, _) => Ok(None),
        (_, None) => Err(Error::unsupported(format_args!("cooperative matrices on {device}"))),
        (used, own) if used == own && matches!(info.subgroup_size, 32 | 64) => Ok(Some(info.subgroup_size)),
        _ => Err(Error::invalid(format_args!("the cooperative matrices were not laid out for {device}"))),
    }
}

fn missing(device: &Device, shader: &Shader, inst: Inst) -> Option<&'static str> {
    const SHADING_RATE: &str = "the fragment shading rate";
    match shader.op(inst) {
        Op::SystemValue => match shader.immediate::<SystemValue>(inst).builtin {
            Builtin::ShadingRate => Some(SHADING_RATE),
            Builtin::BaryCoord => Some("barycentric coordinates"),
            _ => None,
        },
        Op::StoreOutput => (shader.immediate::<Varying>(inst).slot == slot::SHADING_RATE).then_some(SHADING_RATE),
        Op::LoadInput => (shader.immediate::<Varying>(inst).vertex != 0).then_some("per-vertex fragment inputs"),
        Op::ImageSample | Op::ImageRead | Op::ImageLoad if !device.has(isa::Op::image_sample_lz) => {
            let access = shader.immediate::<ImageAccess>(inst);
            let samples = matches!(access.op, ImageOp::Sample | ImageOp::Gather | ImageOp::Lod);
            samples.then_some("texture sampling").or(access.sparse.then_some("sparse images"))
        }
        _ => None,
    }
}
