//! Draws with tessellation and geometry shaders. Each picture has 8 x 8 cells of 4 x 4 pixels, of which cell 9 stays empty.

use crate::setting::Setting;
use shaderkiln::emulator::{self, Draw, Format, ImageLayout, Resources, Topology};
use shaderkiln::pipeline::{Stage, StageSource};
use shaderkiln::{Pipeline, Target};

const SIZE: u32 = 32;
const BACKGROUND: [f32; 4] = [-1.0; 4];

fn source(name: &str) -> StageSource {
    let bytes = std::fs::read(format!("{}/tests/execution/stages/{name}.spv", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let spirv = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let stage = Stage::from_name(name.rsplit('.').next().unwrap()).unwrap();
    StageSource { stage, spirv, entry: None, specialization: Vec::new() }
}

fn pipeline(names: &[&str]) -> Pipeline {
    let mut pipeline = Pipeline { stages: names.iter().map(|name| source(name)).collect(), ..Pipeline::default() };
    pipeline.state.patch_control_points = 4;
    pipeline
}

/// `expected` takes the cell's number and the place within it.
fn draws(targets: &[&str], names: &[&str], topology: Topology, expected: impl Fn(u32, [f32; 2]) -> [f32; 4]) {
    for setting in targets.iter().flat_map(|name| Setting::all(Target::find(name).unwrap())) {
        let shaders =
            setting.compiler().compile(&pipeline(names)).remove(0).unwrap_or_else(|error| panic!("{setting}: {error}"));
        let programs: Vec<_> =
            shaders.iter().map(|shader| kiln_amd::isa::Program::from_elf(&shader.elf()).unwrap()).collect();
        let [hull @ .., vertex, pixel] = &programs[..] else { panic!("too few programs") };
        let mut resources = Resources::default();
        let background = BACKGROUND.repeat((SIZE * SIZE) as usize).into_iter().flat_map(f32::to_le_bytes).collect();
        let target = resources.add_image(ImageLayout::plane(Format::RGBA32_FLOAT, SIZE, SIZE), background).unwrap();
        let draw =
            Draw { topology, instances: 0..2, front_is_clockwise: true, cull_back: true, ..Draw::new(target, 128) };
        emulator::amd::draw_patches(hull.first(), vertex, Some(pixel), &draw, &mut resources, &mut Default::default())
            .unwrap_or_else(|error| panic!("{setting}: {error}"));
        for (index, texel) in (0..).zip(resources.bytes(target).unwrap().chunks(16)) {
            let (x, y) = (index % SIZE, index / SIZE);
            let (cell, found) = (y / 4 * 8 + x / 4, Format::RGBA32_FLOAT.decode(texel).map(f32::from_bits));
            let wanted =
                if cell == 9 { BACKGROUND } else { expected(cell, [x, y].map(|at| (at % 4) as f32 / 4.0 + 0.125)) };
            assert!(
                (0..4).all(|at| (found[at] - wanted[at]).abs() < 0.01),
                "{setting}: {x}, {y} is {found:?}, not {wanted:?}"
            );
        }
    }
}

const WITH_NGG: [&str; 4] = ["gfx1010", "gfx1030", "gfx1100", "gfx1201"];

fn tessellated(cell: u32, [x, y]: [f32; 2]) -> [f32; 4] {
    let (sum, patch) = ((2 * cell + 3) as f32, cell % 32);
    [x, y, if cell.is_multiple_of(2) { sum } else { -sum }, (2 + patch % 3 + 10 * patch) as f32]
}

#[test]
fn tessellation_passes_vertices_patches_and_levels() {
    let targets = [&["gfx900"][..], &WITH_NGG].concat();
    for control in ["cell.tesc", "direct.tesc"] {
        draws(&targets, &["cell.vert", control, "cell.tese", "color.frag"], Topology::Patches, tessellated);
    }
}

#[test]
fn geometry_invocations_emit_strips_of_any_length() {
    let expected = |cell: u32, [x, y]: [f32; 2]| [x, y, cell as f32 + y.round(), (cell % 32) as f32];
    draws(&WITH_NGG, &["cell.vert", "cell.geom", "color.frag"], Topology::LinesWithAdjacency, expected);
}

#[test]
fn geometry_follows_tessellation() {
    let names = ["cell.vert", "cell.tesc", "cell.tese", "brighten.geom", "color.frag"];
    draws(&WITH_NGG, &names, Topology::Patches, |cell, place| tessellated(cell, place).map(|value| value + 1.0));
}

#[test]
fn a_missing_stage_or_feature_is_named() {
    let error = |target, names: &[&str]| {
        Setting::all(Target::find(target).unwrap())[0]
            .compiler()
            .compile(&pipeline(names))
            .remove(0)
            .unwrap_err()
            .to_string()
    };
    assert!(error("gfx1030", &["cell.geom"]).contains("needs a vert shader"));
    assert!(error("gfx1030", &["cell.vert", "cell.tesc"]).contains("needs a tese shader"));
    assert!(error("gfx1030", &["cell.vert", "cell.tese"]).contains("needs a tesc shader"));
    assert!(error("gfx803", &["cell.vert", "cell.geom"]).contains("geometry shaders on gfx803"));
}
