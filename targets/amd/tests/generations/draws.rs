//! Varyings, interpolation and exports.

use crate::{Expected, bytes, check_listing, compile, device, targets, words};
use kiln_amd::isa::Generation;
use kiln_amd::isa::program::{ExportFormat, Stage, UserData};
use kiln_emulator::{Draw, Format, ImageLayout, Options, Resources, VertexBuffer, amd};
use kiln_engine::ir::slot;
use kiln_engine::ir::text::parse;
use kiln_engine::pipeline::{self, ColorTarget, Numeric, PipelineState, UnknownState, VertexAttribute};
use kiln_passes::lowering::Setup;

/// Enough triangles for several groups of vertices.
const SIZE: u32 = 8;
const UNTOUCHED: f32 = -1.0;

/// Slots 0 and 1 are the place in pixels, and slot 4 is the index of the vertex.
const VERTEX: &str = "stage vert\nvertex_input 0 2 Float\nb:
    %x:32 = load_input\n%y:32 = load_input [slot=1]\n%index:32 = system_value [builtin=VertexIndex]
    %px:32 = ffma %x, 0.25, -1.0\n%py:32 = ffma %y, 0.25, -1.0
    store_output %px [slot=128]\nstore_output %py [slot=129]\nstore_output 0.5 [slot=130]\nstore_output 1.0 [slot=131]
    store_output %x\nstore_output %y [slot=1]\nstore_output %index [slot=4 kind=Uint]\nend";

/// Draws a triangle over the centre of each pixel, so that each quad has three helper lanes. `color` gives both targets.
fn check(body: &str, state: PipelineState, expected: [Expected; 2], color: impl Fn(u32, u32) -> [[f32; 4]; 2]) {
    check_on(|_| true, body, state, expected, color);
}

fn check_on(
    is_wanted: impl Fn(&str) -> bool,
    body: &str,
    state: PipelineState,
    expected: [Expected; 2],
    color: impl Fn(u32, u32) -> [[f32; 4]; 2],
) {
    let fragment = format!("stage frag\nentry:\n%i:32, %j:32 = barycentric\n{body}\nend");
    let setup =
        Setup { state, builtins_read: Setup::builtins_read_by(&parse(&fragment, &()).unwrap()), ..Setup::default() };
    for target in targets(&expected.concat()).into_iter().filter(|target| is_wanted(target)) {
        let [vertex, pixel] = [(VERTEX, expected[0]), (&fragment, expected[1])].map(|(text, expected)| {
            let program = compile(target, text, setup.clone()).unwrap_or_else(|error| panic!("{target}: {error}"));
            check_listing(target, &program, expected);
            program
        });
        let mut resources = Resources::default();
        let images = [(); 2].map(|()| {
            let texels = bytes([UNTOUCHED.to_bits(); (4 * SIZE * SIZE) as usize]);
            resources.add_image(ImageLayout::plane(Format::RGBA32_FLOAT, SIZE, SIZE), texels).unwrap()
        });
        let corners = |pixel: u32| {
            let (x, y) = ((pixel % SIZE) as f32, (pixel / SIZE) as f32);
            [x, y + 0.25, x + 1.0, y + 0.25, x, y + 1.25].map(f32::to_bits)
        };
        let buffer = resources.add_buffer(bytes((0..SIZE * SIZE).flat_map(corners)));
        let mut draw =
            Draw { vertex_buffers: vec![VertexBuffer { buffer, stride: 8 }], ..Draw::new(images[0], 3 * SIZE * SIZE) };
        draw.colors.extend(Draw::new(images[1], 0).colors);
        amd::draw(&vertex, Some(&pixel), &draw, &mut resources, &mut Options::default())
            .unwrap_or_else(|error| panic!("{target}: {error}"));
        for (index, image) in images.into_iter().enumerate() {
            let found: Vec<_> = words(resources.bytes(image).unwrap()).into_iter().map(f32::from_bits).collect();
            let wanted = (0..SIZE * SIZE).flat_map(|pixel| color(pixel % SIZE, pixel / SIZE)[index]);
            assert_eq!(found, wanted.collect::<Vec<_>>(), "{target}, colour {index}");
        }
    }
}

fn outputs(first_slot: usize, values: [&str; 4]) -> String {
    (first_slot..).zip(values).map(|(slot, value)| format!("store_output {value} [slot={slot}]\n")).collect()
}

fn centre(index: u32) -> f32 {
    index as f32 + 0.5
}

const PLACE: &str = "%x:32 = interpolate %i, %j\n%y:32 = interpolate %i, %j [slot=1]";

#[test]
fn varyings_are_exported_or_go_through_the_ring() {
    let body = format!(
        "{PLACE}\n%index:32 = load_input [slot=4 kind=Uint]\n%first:32 = u_to_f %index\n%slope:32 = derivative %y [vertical]\n{}",
        outputs(0, ["%x", "%y", "%first", "%slope"])
    );
    let vertex = [
        ("gfx900", "exp param1"),
        ("gfx1012", "!exp prim"),
        ("gfx1010", "s_sendmsg"),
        ("gfx1100", "buffer_store_b128"),
        ("gfx1100", "s_waitcnt_vscnt"),
        ("gfx1150", "s_setprio 2"),
        ("gfx1201", "!s_wait_storecnt"),
    ];
    let pixel = [
        ("gfx600", "ds_swizzle_b32"),
        ("gfx900", "v_interp_p1_f32"),
        ("gfx1100", "lds_param_load"),
        ("gfx1201", "ds_param_load"),
    ];
    check(&body, PipelineState::default(), [&vertex, &pixel], |x, y| {
        [[centre(x), centre(y), (3 * (y * SIZE + x)) as f32, 1.0], [UNTOUCHED; 4]]
    });
}

/// The lanes of a quad take different branches, so a parameter load must not touch the other branch's values.
#[test]
fn interpolation_works_under_divergence_and_after_a_demote() {
    let body = format!(
        "%x:32 = interpolate %i, %j\n%gone:1 = flt %x, 1.0\ndemote %gone
        %column:32 = f_to_u %x\n%odd:32 = and %column, 1\n%is_odd:1 = ine %odd, 0\nif %is_odd [keep]
        then:\n%p:32 = fmul %x, 3.0\nelse
        other:\n%y:32 = interpolate %i, %j [slot=1]\n%index:32 = load_input [slot=4 kind=Uint]\n%first:32 = u_to_f %index
        %q:32 = fadd %y, %first\nend_if
        after:\n%r:32 = phi %p, %q\n%slope:32 = derivative %x\n{}",
        outputs(0, ["%r", "%slope", "%x", "1.0"])
    );
    check(&body, PipelineState::default(), [&[], &[]], |x, y| {
        let value = if x % 2 == 1 { 3.0 * centre(x) } else { centre(y) + (3 * (y * SIZE + x)) as f32 };
        [if x == 0 { [UNTOUCHED; 4] } else { [value, 1.0, centre(x), 1.0] }, [UNTOUCHED; 4]]
    });
}

#[test]
fn the_centre_stands_in_for_a_centroid_that_the_hardware_skips() {
    for (weights, expected) in [("%i, %j", "v_cndmask_b32"), ("%k, %l", "!v_cndmask_b32")] {
        let text = format!(
            "stage frag\nb:\n%i:32, %j:32 = barycentric\n%k:32, %l:32 = barycentric [point=Centroid]
            %x:32 = interpolate %k, %l\n%y:32 = interpolate {weights} [slot=4]\n{}end",
            outputs(0, ["%x", "%y", "0", "0"])
        );
        let state = PipelineState { samples: 4, ..PipelineState::default() };
        let program = compile("gfx1030", &text, Setup { state, ..Setup::default() }).unwrap();
        check_listing("gfx1030", &program, &[("gfx1030", expected)]);
    }
}

#[test]
fn both_blend_sources_reach_the_output_merger() {
    let format = Some(pipeline::Format { bits: [32; 4], numeric: Numeric::Float, bgra: false });
    let target = ColorTarget { format, write_mask: 15, blends: true, blend_reads_alpha: true, dual_source: true };
    let state = PipelineState { color_targets: Some(vec![target]), ..PipelineState::default() };
    let body =
        format!("{PLACE}\n{}{}", outputs(0, ["%x", "%y", "2.0", "3.0"]), outputs(152, ["%y", "4.0", "%x", "5.0"]));
    let pixel = [("gfx1030", "exp mrt1"), ("gfx1100", "exp dual_src_blend1")];
    check(&body, state, [&[], &pixel], |x, y| [[centre(x), centre(y), 2.0, 3.0], [centre(y), 4.0, centre(x), 5.0]]);
}

#[test]
fn the_depth_is_never_taken_for_a_blend_source() {
    let format = Some(pipeline::Format { bits: [8; 4], numeric: Numeric::Unorm, bgra: false });
    let target = ColorTarget { format, blends: true, dual_source: true, ..ColorTarget::default() };
    let state =
        PipelineState { color_targets: Some(vec![target]), alpha_to_coverage: true, ..PipelineState::default() };
    let text = format!("stage frag\nb:\nstore_output 0.5 [slot=3]\nstore_output 0.25 [slot={}]\nend", slot::DEPTH);
    let program = compile("gfx1100", &text, Setup { state, ..Setup::default() }).unwrap();
    check_listing("gfx1100", &program, &[("gfx1100", "exp mrtz"), ("gfx1100", "!dual_src_blend")]);
}

#[test]
fn alpha_to_one_leaves_the_alpha_for_coverage_in_the_depth_export() {
    let body = format!("{PLACE}\n{}{}", outputs(0, ["%x", "%y", "2.0", "4.0"]), outputs(4, ["%y", "%x", "3.0", "0.5"]));
    for (alpha_to_coverage, export) in [(false, "!exp mrtz"), (true, "exp mrtz")] {
        let state = PipelineState { alpha_to_one: true, alpha_to_coverage, ..PipelineState::default() };
        check(&body, state, [&[], &[("gfx900", export), ("gfx1100", export)]], |x, y| {
            [[centre(x), centre(y), 2.0, 1.0], [centre(y), centre(x), 3.0, 1.0]]
        });
    }
}

#[test]
fn the_vertex_shader_passes_the_primitive_id_on() {
    let body = format!(
        "{PLACE}\n%id:32 = load_input [slot=144 kind=Uint]\n%number:32 = u_to_f %id\n{}",
        outputs(0, ["%x", "%y", "%number", "0"])
    );
    let vertex = [("gfx900", "!ds_"), ("gfx1030", "s_barrier"), ("gfx1100", "s_sendmsg")];
    check(&body, PipelineState::default(), [&vertex, &[]], |x, y| {
        [[centre(x), centre(y), (y * SIZE + x) as f32, 0.0], [UNTOUCHED; 4]]
    });
}

#[test]
fn instances_share_an_attribute_as_its_divisor_says() {
    let format = pipeline::Format { bits: [32, 32, 0, 0], numeric: Numeric::Float, bgra: false };
    let attribute = VertexAttribute { location: 0, binding: 0, offset: 0, stride: 8, per_instance: true, format };
    for (divisor, expected) in [(0, "!v_mul_hi_u32"), (1, "!v_mul_hi_u32"), (3, "v_mul_hi_u32")] {
        let (vertex_attributes, instance_divisors) = (Some(vec![attribute]), vec![(0, divisor)]);
        let state = PipelineState { vertex_attributes, instance_divisors, ..PipelineState::default() };
        let program = compile("gfx900", VERTEX, Setup { state, ..Setup::default() }).unwrap();
        check_listing("gfx900", &program, &[("gfx900", expected)]);
    }
}

#[test]
fn the_first_chips_always_export_red() {
    let text = "stage frag\nb:\nstore_output 0.5 [slot=1]\nend";
    for (target, export) in [("gfx600", "exp mrt0 v"), ("gfx602", "exp mrt0 off, v")] {
        check_listing(target, &compile(target, text, Setup::default()).unwrap(), &[(target, export)]);
    }
}

#[test]
fn the_point_size_stays_wherever_points_may_be_drawn() {
    let text = format!("stage vert\nb:\nstore_output 2.0 [slot={}]\nend", slot::POINT_SIZE);
    let mut states = [(); 3].map(|()| PipelineState::default());
    states[1].polygons_as_points = true;
    states[2].unknown.topology = true;
    for (state, expected) in states.into_iter().zip(["!exp pos1", "exp pos1", "exp pos1"]) {
        let program = compile("gfx900", &text, Setup { state, ..Setup::default() }).unwrap();
        check_listing("gfx900", &program, &[("gfx900", expected)]);
    }
}

#[test]
fn code_suits_state_that_only_the_draw_knows() {
    let format = Some(pipeline::Format { bits: [32, 0, 0, 0], numeric: Numeric::Float, bgra: false });
    let target = ColorTarget { format, write_mask: 15, blends: true, ..ColorTarget::default() };
    let text = format!(
        "stage frag\nb:\n%n:32 = load_input [slot=4 kind=Uint]
        %i:32, %j:32 = barycentric %n [point=AtSample]\n{PLACE}\n{}{}end",
        outputs(0, ["%x", "%y", "2.0", "3.0"]),
        outputs(152, ["%y", "4.0", "%x", "5.0"])
    );
    let open = UnknownState { samples: true, alpha_to_coverage: true, blend_equation: true, topology: false };
    for (unknown, formats) in
        [(UnknownState::default(), [ExportFormat::R32, ExportFormat::Zero]), (open, [ExportFormat::Ar32; 2])]
    {
        let state = PipelineState { color_targets: Some(vec![target]), unknown, ..PipelineState::default() };
        let program = compile("gfx1030", &text, Setup { state, ..Setup::default() }).unwrap();
        assert_eq!(program.user_data.contains(&UserData::SampleCount), unknown.samples);
        assert!(matches!(program.stage, Stage::Pixel(pixel) if pixel.color_formats[..2] == formats));
    }
}

const WEIGHTS: &str = "%u:32 = system_value %i, %j [builtin=BaryCoord]
    %v:32 = system_value %i, %j [builtin=BaryCoord component=1]
    %w:32 = system_value %i, %j [builtin=BaryCoord component=2]";

#[test]
fn barycentric_coordinates_undo_the_rotation_of_a_triangle() {
    let body = format!("{WEIGHTS}\n{PLACE}\n{}", outputs(0, ["%u", "%v", "%w", "%x"]));
    let has_them = |target: &str| device(target).generation >= Generation::Gfx10_3;
    check_on(has_them, &body, PipelineState::default(), [&[], &[]], |x, _| {
        [[0.25, 0.5, 0.25, centre(x)], [UNTOUCHED; 4]]
    });
}

#[test]
fn a_typed_load_is_no_wider_than_its_buffer_is_aligned() {
    let attribute = |location: u32, bits| {
        let format = pipeline::Format { bits, numeric: Numeric::Float, bgra: false };
        VertexAttribute { location, binding: 0, offset: 4 * location, stride: 8, per_instance: false, format }
    };
    let (halves, float) = (attribute(0, [16, 16, 0, 0]), attribute(1, [32, 0, 0, 0]));
    for (target, attributes, expected) in [
        ("gfx1030", vec![halves], "!tbuffer_load_format_xy"),
        ("gfx1030", vec![halves, float], "tbuffer_load_format_xy"),
        ("gfx900", vec![halves], "tbuffer_load_format_xy"),
    ] {
        let state = PipelineState { vertex_attributes: Some(attributes), ..PipelineState::default() };
        let program = compile(target, VERTEX, Setup { state, ..Setup::default() }).unwrap();
        check_listing(target, &program, &[(target, expected)]);
    }
}

#[test]
fn the_first_ngg_chips_start_all_waves_before_they_allocate() {
    let reads_id =
        parse("stage frag\nb:\n%id:32 = load_input [slot=144 kind=Uint]\nstore_output %id\nend", &()).unwrap();
    for builtins_read in [0, Setup::builtins_read_by(&reads_id)] {
        for (target, waits) in [("gfx1010", true), ("gfx1030", false)] {
            let program = compile(target, VERTEX, Setup { builtins_read, ..Setup::default() }).unwrap();
            let listing = kiln_amd::isa::listing(&program).unwrap();
            assert_eq!(listing.split_once("s_sendmsg").unwrap().0.contains("s_barrier"), waits, "{listing}");
        }
    }
}

#[test]
fn some_chips_correct_the_depth_of_a_coarse_fragment() {
    let text = "stage frag\nb:\n%z:32 = system_value [builtin=FragCoord component=2]\nstore_output %z\nend";
    for (target, coarse_shading, expected) in
        [("gfx1030", true, "quad_perm"), ("gfx1030", false, "!quad_perm"), ("gfx1032", true, "!quad_perm")]
    {
        let state = PipelineState { coarse_shading, ..PipelineState::default() };
        let program = compile(target, text, Setup { state, ..Setup::default() }).unwrap();
        check_listing(target, &program, &[(target, expected)]);
    }
}
