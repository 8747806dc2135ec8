//! Draws with tessellation, geometry and mesh shaders.
//! Each picture has 8 x 8 cells of 4 x 4 pixels, of which cell 9 stays empty.

use crate::setting::Setting;
use kiln_amd::isa::Program;
use shaderkiln::emulator::{self, Draw, Format, ImageLayout, Resources, Shape, Topology};
use shaderkiln::pipeline::{Stage, StageSource};
use shaderkiln::{CompiledShader, Compiler, Options, Pipeline, Target};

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

const CHIPS: [&str; 9] =
    ["gfx600", "gfx701", "gfx803", "gfx900", "gfx1010", "gfx1012", "gfx1030", "gfx1100", "gfx1201"];
const WITH_MESHES: [&str; 4] = ["gfx1030", "gfx1100", "gfx1150", "gfx1201"];

#[derive(Clone, Copy)]
enum Work {
    Vertices(Topology),
    Groups([u32; 3]),
}

/// The target has two layers, of which only `layer` is drawn to. `expected` takes the cell's number and the place within it.
fn draws(targets: &[&str], names: &[&str], work: Work, layer: u32, expected: impl Fn(u32, [f32; 2]) -> [f32; 4]) {
    for setting in targets.iter().flat_map(|name| Setting::all(Target::find(name).unwrap())) {
        let shaders =
            setting.compiler().compile(&pipeline(names)).remove(0).unwrap_or_else(|error| panic!("{setting}: {error}"));
        let programs: Vec<_> = shaders.iter().map(|shader| Program::from_elf(&shader.elf()).unwrap()).collect();
        let (pixel, earlier) = programs.split_last().unwrap();
        let mut resources = Resources::default();
        let plane = ImageLayout::plane(Format::RGBA32_FLOAT, SIZE, SIZE);
        let layout = ImageLayout { shape: Shape::D2Array, size: [SIZE, SIZE, 2], ..plane };
        let background = BACKGROUND.repeat(layout.bytes() / 16).into_iter().flat_map(f32::to_le_bytes).collect();
        let target = resources.add_image(layout, background).unwrap();
        let draw = Draw { instances: 0..2, front_is_clockwise: true, cull_back: true, ..Draw::new(target, 128) };
        let options = &mut emulator::Options { reversed: setting.force_spills, ..Default::default() };
        match (work, earlier) {
            (Work::Groups(groups), [task @ .., mesh]) => {
                emulator::amd::draw_mesh(task.first(), mesh, Some(pixel), groups, &draw, &mut resources, options)
            }
            (Work::Vertices(topology), _) => {
                emulator::amd::draw_stages(earlier, Some(pixel), &Draw { topology, ..draw }, &mut resources, options)
            }
            _ => panic!("too few programs"),
        }
        .unwrap_or_else(|error| panic!("{setting}: {error}"));
        for (index, texel) in (0..).zip(resources.bytes(target).unwrap().chunks(16)) {
            let (x, y, z) = (index % SIZE, index / SIZE % SIZE, index / SIZE / SIZE);
            let (cell, found) = (y / 4 * 8 + x / 4, Format::RGBA32_FLOAT.decode(texel).map(f32::from_bits));
            let place = [x, y].map(|at| (at % 4) as f32 / 4.0 + 0.125);
            let wanted = if cell == 9 || z != layer { BACKGROUND } else { expected(cell, place) };
            assert!(
                (0..4).all(|at| (found[at] - wanted[at]).abs() < 0.01),
                "{setting}: {x}, {y}, {z} is {found:?}, not {wanted:?}"
            );
        }
    }
}

fn compile(target: &str, names: &[&str]) -> shaderkiln::Result<Vec<CompiledShader>> {
    let options = Options { targets: vec![Target::find(target).unwrap()], validate: true, ..Options::default() };
    Compiler::new(options).compile(&pipeline(names)).remove(0)
}

fn tessellated(cell: u32, [x, y]: [f32; 2]) -> [f32; 4] {
    let (sum, patch) = ((2 * cell + 3) as f32, cell % 32);
    [x, y, if cell.is_multiple_of(2) { sum } else { -sum }, (2 + patch % 3 + 10 * patch) as f32]
}

const PATCHES: Work = Work::Vertices(Topology::Patches);
const ALL_STAGES: [&str; 5] = ["cell.vert", "cell.tesc", "cell.tese", "brighten.geom", "color.frag"];

#[test]
fn tessellation_passes_vertices_patches_and_levels() {
    for control in ["cell.tesc", "direct.tesc", "copied.tesc"] {
        draws(&CHIPS, &["cell.vert", control, "cell.tese", "color.frag"], PATCHES, 0, tessellated);
    }
}

#[test]
fn geometry_invocations_emit_strips_of_any_length() {
    let expected = |cell: u32, [x, y]: [f32; 2]| [x, y, cell as f32 + y.round(), (cell % 32) as f32];
    let work = Work::Vertices(Topology::LinesWithAdjacency);
    draws(&CHIPS, &["cell.vert", "cell.geom", "color.frag"], work, 0, expected);
}

#[test]
fn geometry_follows_tessellation() {
    draws(&CHIPS, &ALL_STAGES, PATCHES, 1, |cell, place| tessellated(cell, place).map(|value| value + 1.0));
}

#[test]
fn large_geometry_after_tessellation_leaves_ngg_before_gfx11() {
    let names = ["cell.vert", "cell.tesc", "cell.tese", "roomy.geom", "color.frag"];
    for (target, copies) in [("gfx1010", true), ("gfx1030", true), ("gfx1100", false)] {
        let listing = compile(target, &names).unwrap()[1].assembly().unwrap();
        assert_eq!(listing.contains(".Lcopy_shader:"), copies, "{target}");
    }
    draws(&["gfx1030"], &names, PATCHES, 1, |cell, place| tessellated(cell, place).map(|value| value + 1.0));
}

fn meshed(cell: u32, [x, y]: [f32; 2]) -> [f32; 4] {
    [x, y, cell as f32, (cell % 32) as f32]
}

#[test]
fn tasks_start_meshes_and_hand_them_a_payload() {
    draws(&WITH_MESHES, &["meshlet.task", "meshlet.mesh", "meshlet.frag"], Work::Groups([2, 2, 2]), 1, meshed);
}

#[test]
fn a_mesh_has_more_vertices_than_invocations() {
    draws(&WITH_MESHES, &["rows.mesh", "meshlet.frag"], Work::Groups([1, 2, 1]), 1, meshed);
}

#[test]
fn targets_of_one_call_each_get_their_own_programs() {
    let expected = [
        ("gfx803", "vert tesc tese geom frag"),
        ("gfx900", "vert+tesc tese+geom frag"),
        ("gfx600", "vert tesc tese geom frag"),
        ("gfx1030", "vert+tesc tese+geom frag"),
    ];
    let targets = expected.iter().map(|(name, _)| Target::find(name).unwrap()).collect();
    let results = Compiler::new(Options { targets, ..Options::default() }).compile(&pipeline(&ALL_STAGES));
    for ((target, rows), shaders) in expected.into_iter().zip(results) {
        let (shaders, alone) = (shaders.unwrap(), compile(target, &ALL_STAGES).unwrap());
        assert_eq!(shaders.iter().map(CompiledShader::stage_name).collect::<Vec<_>>().join(" "), rows);
        assert!(shaders.iter().map(CompiledShader::code).eq(alone.iter().map(CompiledShader::code)), "{target}");
    }
}

/// Each text must come after the one before it.
fn has_in_order(target: &str, names: &[&str], row: &str, texts: &[&str]) {
    let shaders = compile(target, names).unwrap();
    let listing = shaders.iter().find(|shader| shader.stage_name() == row).unwrap().assembly().unwrap();
    texts.iter().fold(listing.as_str(), |rest, text| {
        rest.split_once(text).unwrap_or_else(|| panic!("{row} on {target} lacks `{text}`:\n{listing}")).1
    });
}

#[test]
fn each_generation_passes_vertices_in_its_own_way() {
    let emits = ["buffer_store_dword ", "glc slc", "s_sendmsg", "s_waitcnt vmcnt(0)", "s_sendmsg", "s_endpgm"];
    let copies = [".Lcopy_shader:", "buffer_load_dword ", "pos0"];
    for target in ["gfx600", "gfx803"] {
        has_in_order(target, &ALL_STAGES, "vert", &["s_mov_b32 m0, -1", "ds_write"]);
        has_in_order(target, &ALL_STAGES, "tesc", &["s_mov_b32 m0, -1", "ds_read", "buffer_store_dwordx4"]);
        has_in_order(target, &ALL_STAGES, "tese", &["buffer_store_dword ", "glc slc"]);
        has_in_order(target, &ALL_STAGES, "geom", &[&["buffer_load_dword "], &emits[..], &copies].concat());
    }
    has_in_order(
        "gfx900",
        &ALL_STAGES,
        "tese+geom",
        &[&["ds_write", "s_barrier", "ds_read"], &emits[..], &copies].concat(),
    );
    has_in_order("gfx1012", &ALL_STAGES, "tese+geom", &["s_sendmsg", "s_waitcnt_vscnt", "s_sendmsg", ".Lcopy_shader:"]);
    let names = ["meshlet.task", "meshlet.mesh", "meshlet.frag"];
    has_in_order(
        "gfx1030",
        &names,
        "task",
        &["s_waitcnt_vscnt", "s_barrier", "x3", "s_waitcnt_vscnt", "buffer_store_byte"],
    );
    has_in_order("gfx1030", &names, "mesh", &["s_sendmsg", "pos0", "param0", "prim", "param1"]);
    has_in_order("gfx1100", &names, "mesh", &["s_sendmsg", "idxen", "s_waitcnt_vscnt", "pos0", "prim"]);
    has_in_order("gfx1201", &names, "task", &["SCOPE_SYS"]);
    has_in_order("gfx1201", &ALL_STAGES, "vert+tesc", &["buffer_store_b128", "SCOPE_SYS"]);
}

#[test]
fn a_copy_shader_counts_with_its_geometry_shader() {
    let shader = compile("gfx900", &ALL_STAGES).unwrap().remove(1);
    let program = Program::from_elf(&shader.elf()).unwrap();
    let copy = program.copy_shader.as_ref().unwrap();
    assert_eq!(shader.statistics.code_size, program.instruction_bytes + copy.program.instruction_bytes);
    assert!(copy.gap.end.is_multiple_of(256) && shader.code()[copy.gap.end as usize..] == copy.program.code);
}

#[test]
fn a_missing_stage_or_feature_is_named() {
    let error = |target, names: &[&str]| compile(target, names).unwrap_err().to_string();
    assert!(error("gfx1030", &["cell.geom"]).contains("needs a vert shader"));
    assert!(error("gfx1030", &["cell.vert", "cell.tesc"]).contains("needs a tese shader"));
    assert!(error("gfx1030", &["cell.vert", "cell.tese"]).contains("needs a tesc shader"));
    assert!(error("gfx1030", &["meshlet.task", "meshlet.frag"]).contains("needs a mesh shader"));
    assert!(error("gfx1010", &["rows.mesh"]).contains("mesh shaders on gfx1010"));
    assert!(error("gfx900", &["meshlet.task"]).contains("task shaders on gfx900"));
    assert!(error("agx-g13", &["rows.mesh"]).contains("mesh shaders"));
}
