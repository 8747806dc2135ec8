//! The fixed-function state of a recorded graphics pipeline.

use super::json::{self, extension, structure};
use crate::{Error, format_from_vulkan, limits};
use kiln_engine::pipeline::{ColorTarget, Format, PipelineState, Stage, Topology, VertexAttribute};

// `VkGraphicsPipelineLibraryFlagBitsEXT`
pub(super) const VERTEX_INPUT: u64 = 1;
const PRE_RASTERIZATION: u64 = 2;
const FRAGMENT_SHADER: u64 = 4;
const FRAGMENT_OUTPUT: u64 = 8;
pub(super) const ALL_PARTS: u64 = 15;

// `VkDynamicState`
const DYNAMIC_SHADING_RATE: u32 = 1_000_226_000;
const DYNAMIC_TOPOLOGY: u32 = 1_000_267_002;
const DYNAMIC_VERTEX_INPUT: u32 = 1_000_352_000;
const DYNAMIC_PATCH_SIZE: u32 = 1_000_377_000;
const DYNAMIC_DISCARD: u32 = 1_000_377_001;
const DYNAMIC_COLOR_WRITES: u32 = 1_000_381_000;
const DYNAMIC_POLYGON_MODE: u32 = 1_000_455_004;
const DYNAMIC_SAMPLES: u32 = 1_000_455_005;
const DYNAMIC_ALPHA_TO_COVERAGE: u32 = 1_000_455_007;
const DYNAMIC_ALPHA_TO_ONE: u32 = 1_000_455_008;
const DYNAMIC_LOGIC_OP_ENABLE: u32 = 1_000_455_009;
const DYNAMIC_BLEND_ENABLE: u32 = 1_000_455_010;
const DYNAMIC_BLEND_EQUATION: u32 = 1_000_455_011;
const DYNAMIC_WRITE_MASK: u32 = 1_000_455_012;
const DYNAMIC_STREAM: u32 = 1_000_455_013;
const DYNAMIC_PROVOKING_VERTEX: u32 = 1_000_455_019;

// `VkShaderStageFlagBits`
const GEOMETRY_STAGE: u32 = 8;

// `VkPolygonMode`
const POLYGON_MODE_POINT: u32 = 2;

// `VkBlendFactor`
const SOURCE_ALPHA_FACTORS: [u32; 5] = [6, 7, 14, 17, 18];
const SECOND_SOURCE_FACTORS: [u32; 4] = [15, 16, 17, 18];

/// By `VkPrimitiveTopology`.
const TOPOLOGIES: [Topology; 11] = {
    use Topology::*;
    let (wide_lines, wide_triangles) = (LinesWithAdjacency, TrianglesWithAdjacency);
    [
        Points,
        Lines,
        Lines,
        Triangles,
        Triangles,
        Triangles,
        wide_lines,
        wide_lines,
        wide_triangles,
        wide_triangles,
        Patches,
    ]
};

pub(super) struct Subpass {
    /// A `VkFormat` for each colour location; zero where there is no attachment.
    formats: Vec<u32>,
    view_mask: u32,
}

/// The part of a pipeline that a stage belongs to.
pub(super) fn part_of(stage: Stage) -> u64 {
    match stage {
        Stage::Compute => ALL_PARTS,
        Stage::Fragment => FRAGMENT_SHADER,
        _ => PRE_RASTERIZATION,
    }
}

pub(super) fn subpasses(pass: json::RenderPass) -> Result<Vec<Subpass>, Error> {
    let view_masks = extension(&pass.p_next, structure::MULTIVIEW).map_or(&[][..], |views| &views.view_masks);
    let format = |reference: &json::AttachmentReference| match reference.attachment as u32 {
        u32::MAX => Ok(0),
        index => match pass.attachments.get(index as usize) {
            Some(attachment) => Ok(attachment.format),
            None => Err(Error::malformed(format_args!("it has no attachment {index}"))),
        },
    };
    let subpass = |(index, subpass): (usize, &json::Subpass)| {
        let formats = subpass.color_attachments.iter().map(format).collect::<Result<_, _>>()?;
        Ok(Subpass { formats, view_mask: view_masks.get(index).copied().unwrap_or(subpass.view_mask) })
    };
    pass.subpasses.iter().enumerate().map(subpass).collect()
}

/// Sets the state that belongs to `parts`. Without a `subpass`, the pipeline uses dynamic rendering.
pub(super) fn apply(
    info: &json::Pipeline,
    parts: u64,
    subpass: Option<&Subpass>,
    state: &mut PipelineState,
) -> Result<(), Error> {
    let (formats, view_mask) = match (subpass, extension(&info.p_next, structure::RENDERING)) {
        (Some(subpass), _) => (&subpass.formats[..], subpass.view_mask),
        (None, Some(rendering)) => (&rendering.color_attachment_formats[..], rendering.view_mask),
        (None, None) => (&[][..], 0),
    };
    let dynamic = &info.dynamic_state.dynamic_state;
    // What is recorded for dynamic state may be anything.
    let fixed = |which: u32, recorded: u32| if dynamic.contains(&which) { 0 } else { recorded };
    if parts & VERTEX_INPUT != 0 {
        if !dynamic.contains(&DYNAMIC_VERTEX_INPUT) {
            state.vertex_attributes = Some(attributes(&info.vertex_input_state)?);
            if let Some(given) = extension(&info.vertex_input_state.p_next, structure::DIVISORS) {
                let unusual = given.vertex_binding_divisors.iter().filter(|step| step.divisor != 1);
                state.instance_divisors = unusual.map(|step| (step.binding, step.divisor)).collect();
            }
        }
        state.unknown.topology = dynamic.contains(&DYNAMIC_TOPOLOGY);
        if let Some(json::InputAssembly { topology }) = info.input_assembly_state {
            let unknown = || Error::malformed(format_args!("topology {topology} is unknown"));
            state.topology = *TOPOLOGIES.get(topology as usize).ok_or_else(unknown)?;
        }
    }
    if parts & PRE_RASTERIZATION != 0 {
        state.patch_control_points = fixed(DYNAMIC_PATCH_SIZE, info.tessellation_state.patch_control_points);
        state.polygons_as_points =
            info.rasterization_state.polygon_mode == POLYGON_MODE_POINT || dynamic.contains(&DYNAMIC_POLYGON_MODE);
        if let Some(given) = extension(&info.rasterization_state.p_next, structure::STREAM)
            && fixed(DYNAMIC_STREAM, given.rasterization_stream) != 0
            && fixed(DYNAMIC_DISCARD, info.rasterization_state.rasterizer_discard_enable) == 0
            && info.stages.iter().any(|stage| stage.stage == GEOMETRY_STAGE)
        {
            return Err(Error::unsupported("rasterising a vertex stream other than the first is not supported"));
        }
        let provoking = extension(&info.rasterization_state.p_next, structure::PROVOKING_VERTEX);
        state.provoking_last =
            provoking.is_some_and(|given| fixed(DYNAMIC_PROVOKING_VERTEX, given.provoking_vertex_mode) != 0);
    }
    if parts & (PRE_RASTERIZATION | FRAGMENT_SHADER) != 0 {
        state.view_mask = view_mask;
        state.coarse_shading |=
            dynamic.contains(&DYNAMIC_SHADING_RATE) || extension(&info.p_next, structure::SHADING_RATE).is_some();
    }
    if parts & (FRAGMENT_SHADER | FRAGMENT_OUTPUT) != 0 {
        state.unknown.samples |= dynamic.contains(&DYNAMIC_SAMPLES);
        state.unknown.alpha_to_coverage |= dynamic.contains(&DYNAMIC_ALPHA_TO_COVERAGE);
        if let Some(multisample) = &info.multisample_state {
            state.samples = fixed(DYNAMIC_SAMPLES, multisample.rasterization_samples);
            state.sample_shading |= multisample.sample_shading_enable != 0;
            state.alpha_to_coverage |= fixed(DYNAMIC_ALPHA_TO_COVERAGE, multisample.alpha_to_coverage_enable) != 0;
            state.alpha_to_one |= fixed(DYNAMIC_ALPHA_TO_ONE, multisample.alpha_to_one_enable) != 0;
        }
    }
    if parts & FRAGMENT_OUTPUT != 0 {
        if formats.len() > limits::COLOR_TARGETS {
            return Err(Error::limit("colour targets", limits::COLOR_TARGETS));
        }
        state.unknown.blend_equation = dynamic.contains(&DYNAMIC_BLEND_EQUATION);
        let late = [DYNAMIC_LOGIC_OP_ENABLE, DYNAMIC_WRITE_MASK, DYNAMIC_COLOR_WRITES];
        state.combines_colors = info.color_blend_state.logic_op_enable != 0
            || extension(&info.color_blend_state.p_next, structure::COLOR_WRITES).is_some()
            || late.iter().any(|which| dynamic.contains(which));
        let blends = &info.color_blend_state.attachments;
        let targets = formats.iter().enumerate().map(|(index, &format)| target(format, blends.get(index), dynamic));
        let targets: Vec<_> = targets.collect::<Result<_, _>>()?;
        let remapping = extension(&info.p_next, structure::ATTACHMENT_LOCATIONS).filter(|_| subpass.is_none());
        let locations = remapping.map_or(&[][..], |given| &given.color_attachment_locations);
        state.color_targets = Some(if locations.is_empty() { targets } else { by_location(&targets, locations)? });
    }
    Ok(())
}

/// Marks the state that a library with only these `parts` leaves to others.
pub(super) fn leave_open(parts: u64, state: &mut PipelineState) {
    state.unknown.topology |= parts & VERTEX_INPUT == 0;
    // A fragment shader's library need not have the multisample state.
    if parts & FRAGMENT_OUTPUT == 0 && state.samples == 0 {
        (state.unknown.samples, state.unknown.alpha_to_coverage) = (true, true);
    }
}

fn attributes(input: &json::VertexInput) -> Result<Vec<VertexAttribute>, Error> {
    let attribute = |&json::Attribute { location, binding, offset, format }| {
        if location as usize >= limits::VERTEX_ATTRIBUTES {
            return Err(Error::limit("vertex locations", limits::VERTEX_ATTRIBUTES));
        }
        let buffer = input.bindings.iter().find(|buffer| buffer.binding == binding);
        let buffer = buffer.ok_or_else(|| Error::malformed(format_args!("it has no vertex binding {binding}")))?;
        let (stride, per_instance, format) = (buffer.stride, buffer.input_rate != 0, known_format(format)?);
        Ok(VertexAttribute { location, binding, offset, stride, per_instance, format })
    };
    if input.attributes.len() > limits::VERTEX_ATTRIBUTES {
        return Err(Error::limit("vertex attributes", limits::VERTEX_ATTRIBUTES));
    }
    let mut attributes = input.attributes.iter().map(attribute).collect::<Result<Vec<_>, _>>()?;
    attributes.sort_by_key(|attribute| attribute.location);
    Ok(attributes)
}

/// State that is set at draw time is taken to need every output.
fn target(format: u32, blend: Option<&json::Blend>, dynamic: &[u32]) -> Result<ColorTarget, Error> {
    if format == 0 {
        return Ok(ColorTarget::default());
    }
    let fixed = |state| blend.filter(|_| !dynamic.contains(&state));
    let blends = fixed(DYNAMIC_BLEND_ENABLE).map_or(dynamic.contains(&DYNAMIC_BLEND_ENABLE), |b| b.blend_enable != 0);
    let uses = |wanted: &[u32], factors: &[u32]| factors.iter().any(|factor| wanted.contains(factor));
    let (reads_alpha, dual_source) = fixed(DYNAMIC_BLEND_EQUATION).map_or((true, false), |blend| {
        let color = [blend.src_color_blend_factor, blend.dst_color_blend_factor];
        let alpha = [blend.src_alpha_blend_factor, blend.dst_alpha_blend_factor];
        (
            uses(&SOURCE_ALPHA_FACTORS, &color),
            uses(&SECOND_SOURCE_FACTORS, &color) || uses(&SECOND_SOURCE_FACTORS, &alpha),
        )
    });
    Ok(ColorTarget {
        format: Some(known_format(format)?),
        write_mask: fixed(DYNAMIC_WRITE_MASK).map_or(15, |blend| blend.color_write_mask as u8 & 15),
        blends,
        blend_reads_alpha: blends && reads_alpha,
        dual_source: blends && dual_source,
    })
}

/// Moves each attachment's target to the location that writes it.
fn by_location(targets: &[ColorTarget], locations: &[u32]) -> Result<Vec<ColorTarget>, Error> {
    let mut moved = vec![ColorTarget::default(); limits::COLOR_TARGETS];
    for (&target, &location) in targets.iter().zip(locations).filter(|(_, location)| **location != u32::MAX) {
        let place = moved.get_mut(location as usize);
        *place.ok_or_else(|| Error::limit("colour targets", limits::COLOR_TARGETS))? = target;
    }
    Ok(moved)
}

fn known_format(number: u32) -> Result<Format, Error> {
    format_from_vulkan(number).ok_or_else(|| Error::unsupported(format_args!("format {number} is not supported")))
}
