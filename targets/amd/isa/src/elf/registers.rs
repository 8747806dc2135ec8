//! The values of the registers that start a program, by dword address.

use crate::program::{ExportFormat, Feeds, Pixel, Stage};
use crate::{Generation, Program};

/// Each stage's PGM_RSRC1. PGM_RSRC2 follows it.
const PIXEL_RESOURCES: u32 = 0x2c0a;
const VERTEX_RESOURCES: u32 = 0x2c4a;
const GEOMETRY_RESOURCES: u32 = 0x2c8a;
const EXPORT_RESOURCES: u32 = 0x2cca;
const HULL_RESOURCES: u32 = 0x2d0a;
const LOCAL_RESOURCES: u32 = 0x2d4a;
const COMPUTE_RESOURCES: u32 = 0x2e12;
const COMPUTE_NUM_THREAD_X: u32 = 0x2e07;
/// SPI_SHADER_POS_FORMAT, which the depth and colour formats follow, before GFX12 and on it.
const POSITION_FORMAT: [u32; 2] = [0xa1c3, 0xa193];
/// SPI_PS_INPUT_ENA, which SPI_PS_INPUT_ADDR follows.
const PIXEL_INPUTS: [u32; 2] = [0xa1b3, 0xa197];
const FOUR_COMPONENTS: u32 = 4;

pub(super) fn registers(program: &Program) -> Vec<(u32, u32)> {
    let device = program.device;
    let (gfx10, gfx12) = (device.generation >= Generation::Gfx10, device.generation >= Generation::Gfx12);
    let blocks = |count: u32, unit: u32| count.max(1).div_ceil(unit) - 1;
    let bit = |set: bool, at: u32| u32::from(set) << at;

    let vgprs = blocks(program.vgprs, if program.wave_size == 32 || device.aligned_vgprs { 8 } else { 4 });
    // Chips with a fixed SGPR count must be told all of it.
    let sgprs = if device.sgpr_granule > 16 { device.allocated_sgprs(program.sgprs) } else { program.sgprs };
    let sgprs = if gfx10 { 0 } else { blocks(sgprs, 8) };
    let dx10_clamp = bit(!gfx12, 21);
    let first = vgprs | sgprs << 6 | u32::from(program.float_mode) << 12 | dx10_clamp;
    // A merged program's scratch base is among its system SGPRs, and the count starts at s8.
    let is_merged = matches!(&program.stage, Stage::Vertex(vertex) if vertex.is_merged(device));
    let user_sgprs = (program.user_data.len() as u32).saturating_sub(2 * u32::from(is_merged));
    let second = bit(program.scratch_bytes_per_lane != 0, 0) | (user_sgprs & 31) << 1;
    let graphics_second = second | bit(user_sgprs > 31, if gfx10 { 27 } else { 28 });
    let ordered = |at| bit(gfx10 && !gfx12, at);
    let lds = |granule: u32| device.allocated_lds(program.lds_bytes).div_ceil(granule);
    let formats = POSITION_FORMAT[usize::from(gfx12)];

    let mut registers = Vec::with_capacity(8);
    let mut run = |start: u32, values: &[u32]| registers.extend((start..).zip(values.iter().copied()));
    match &program.stage {
        Stage::Compute(compute) => {
            let [x, y, z] = compute.workgroup_ids;
            let system = bit(x, 7) | bit(y, 8) | bit(z, 9) | bit(compute.tg_size, 10);
            let local_ids = u32::from(compute.local_ids.saturating_sub(1));
            let second = second | system | local_ids << 11 | lds(device.lds_encoding_granule) << 15;
            run(COMPUTE_NUM_THREAD_X, &compute.workgroup_size);
            run(COMPUTE_RESOURCES, &[first | bit(compute.wgp_mode, 29) | bit(gfx10, 30), second]);
        }
        Stage::Vertex(vertex) if let Some(feeds) = vertex.feeds => {
            let start = if feeds == Feeds::Hull { LOCAL_RESOURCES } else { EXPORT_RESOURCES };
            let components = u32::from(vertex.vgpr_component_count);
            run(start, &[first | components << 24, second | bit(vertex.tessellation.is_some(), 7)]);
        }
        Stage::Vertex(vertex) if vertex.hull.is_some() && !device.merged_stages => {
            run(HULL_RESOURCES, &[first, second | bit(true, 7)]);
        }
        Stage::Vertex(vertex) if vertex.geometry.is_some() && !device.merged_stages => {
            run(GEOMETRY_RESOURCES, &[first, second]);
        }
        Stage::Vertex(vertex) if vertex.hull.is_some() => {
            let second = graphics_second | lds(device.lds_encoding_granule) << if gfx10 { 18 } else { 16 };
            run(HULL_RESOURCES, &[first | ordered(24) | u32::from(vertex.vgpr_component_count) << 28, second]);
        }
        Stage::Vertex(vertex) => {
            let (components, reads_patches) = (u32::from(vertex.vgpr_component_count), vertex.tessellation.is_some());
            if vertex.is_merged(device) {
                let for_id = if vertex.primitive_id { 2 - u32::from(gfx12) } else { 0 };
                let own = vertex.geometry.map_or(for_id, |geometry| u32::from(geometry.vgpr_component_count));
                let second = graphics_second | components << 16 | lds(device.lds_encoding_granule) << 19;
                run(GEOMETRY_RESOURCES, &[first | ordered(25) | own << 29, second | bit(reads_patches, 18)]);
            } else {
                run(
                    VERTEX_RESOURCES,
                    &[first | components << 24 | ordered(27), graphics_second | bit(reads_patches, 7)],
                );
            }
            if !vertex.needs_copy_shader() {
                run(formats, &[(0..vertex.positions.exports()).map(|index| FOUR_COMPONENTS << (4 * index)).sum()]);
            }
        }
        Stage::Pixel(pixel) => {
            let first = first | bit(pixel.loads_provoking_vertex, 27);
            run(PIXEL_RESOURCES, &[first | ordered(25), graphics_second | lds(device.pixel_lds_encoding_granule) << 8]);
            run(PIXEL_INPUTS[usize::from(gfx12)], &[pixel.input_enable, pixel.input_address]);
            run(formats + 1, &[pixel.depth_format as u32, color_formats(pixel, device.generation)]);
        }
    }
    registers
}

/// SPI_SHADER_COL_FORMAT, which goes by export and so has no gaps.
fn color_formats(pixel: &Pixel, generation: Generation) -> u32 {
    let exported = pixel.color_formats.iter().filter(|&&format| format != ExportFormat::Zero);
    let formats = exported.rev().fold(0, |all, &format| all << 4 | format as u32);
    // A null export needs room too: without any, the hardware ignores which pixels were killed.
    let needs_room = pixel.depth_format == ExportFormat::Zero && (pixel.kills || generation < Generation::Gfx10);
    if formats == 0 && needs_room { ExportFormat::R32 as u32 } else { formats }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Device;
    use crate::program::{UserData, Vertex};

    #[test]
    fn a_merged_program_counts_its_user_sgprs_from_s8() {
        let stage = Stage::Vertex(Vertex { ngg: true, ..Vertex::default() });
        let mut program = Program::new(Device::find("gfx1030").unwrap(), stage, 64);
        program.user_data = vec![UserData::ScratchBaseLo, UserData::ScratchBaseHi, UserData::BaseVertex];
        assert!(registers(&program).contains(&(GEOMETRY_RESOURCES + 1, 1 << 1)));
    }

    #[test]
    fn color_formats_follow_the_exports() {
        let mut pixel = Pixel::default();
        assert_eq!([Generation::Gfx9, Generation::Gfx10].map(|chips| color_formats(&pixel, chips)), [1, 0]);
        pixel.kills = true;
        assert_eq!(color_formats(&pixel, Generation::Gfx10), 1);
        (pixel.color_formats[1], pixel.color_formats[3]) = (ExportFormat::Fp16, ExportFormat::Abgr32);
        assert_eq!(color_formats(&pixel, Generation::Gfx10), 0x94);
    }
}
