//! What no draw on the emulator would show, read from the listings and containers of graphics shaders.

use crate::Project;
use shaderkiln::agx::isa::program as agx;

#[test]
fn early_tests_on_agx_come_before_the_stores() {
    let project = Project::new();
    let text = "#version 450\nlayout(early_fragment_tests) in; layout(binding = 0) buffer B { uint count; };
        void main() { atomicAdd(count, 1); }";
    project.write("count.frag", text);
    project.succeed("compile count.frag --validate -t agx-g13 -o out --emit asm");
    let listing = project.read("out/agx-g13/count.frag.s");
    assert!(listing.split_once("sample_mask").is_some_and(|(_, rest)| rest.contains("atomic")), "{listing}");
}

#[test]
fn late_tests_on_agx_wait_for_a_depth_after_the_stores() {
    let project = Project::new();
    let text = "#version 450\nlayout(binding = 0) buffer B { uint count; }; void main() { atomicAdd(count, 1); }";
    project.write("count.frag", text);
    project.succeed("compile count.frag --validate -t agx-g13 -o out --emit asm");
    let listing = project.read("out/agx-g13/count.frag.s");
    assert!(listing.split_once("atomic").is_some_and(|(_, rest)| rest.contains("zs_emit")), "{listing}");
}

fn agx_program(name: &str, text: &str, state: &str) -> agx::Program {
    let project = Project::new();
    project.write(name, format!("#version 450\n{text}"));
    project.write("state.toml", state);
    project.succeed(&format!("compile {name} --state state.toml --validate -t agx-g13 -o out --emit elf"));
    agx::Program::from_container(&project.files("out").into_values().next().unwrap()).unwrap()
}

#[test]
fn an_agx_vertex_shader_declares_the_registers_that_are_preloaded() {
    assert_eq!(agx_program("a.vert", "void main() { gl_Position = vec4(1); }", "").registers, 14);
}

#[test]
fn a_view_is_the_layer_on_agx() {
    let program = agx_program("a.vert", "void main() { gl_Position = vec4(1); }", "view_mask = 3");
    assert!(program.inputs.iter().any(|&(_, input)| input == agx::Input::ViewIndex));
    let agx::Stage::Vertex { outputs } = program.stage else { panic!("it is a vertex shader") };
    assert!(outputs.contains(&agx::Varying::LayerAndViewport));
}

#[test]
fn the_point_size_is_clamped_on_agx() {
    let code = |size: &str| {
        let text = format!("void main() {{ gl_Position = vec4(0); gl_PointSize = {size}; }}");
        agx_program("a.vert", &text, "topology = 'points'").code
    };
    assert_eq!([code("0.25"), code("600.0")], [code("1.0"), code("700.0")]);
    assert_ne!(code("1.0"), code("600.0"));
}

#[test]
fn a_store_to_a_multisampled_image_is_refused_on_agx() {
    let project = Project::new();
    let text = "#version 450\nlayout(binding = 0, rgba8) uniform image2DMS image;
        void main() { imageStore(image, ivec2(0), 1, vec4(1)); }";
    project.write("a.frag", text);
    let run = project.run("compile a.frag -t agx-g13");
    assert!(run.stderr.contains("stores to multisampled images on agx-g13"), "{}", run.stderr);
}

#[test]
fn gradients_of_a_cube_become_a_level_on_agx() {
    let project = Project::new();
    let text = "#version 450\nlayout(binding = 0) uniform samplerCube cube; layout(location = 0) in vec3 d;
        layout(location = 0) out vec4 color; void main() { color = textureGrad(cube, d, d.yzx, d.zxy); }";
    project.write("a.frag", text);
    project.succeed("compile a.frag --validate -t agx-g13 -o out --emit asm");
    let listing = project.read("out/agx-g13/a.frag.s");
    assert!(listing.contains("log2") && !listing.contains("lod_grad"), "{listing}");
}

#[test]
fn interpolation_at_an_offset_looks_for_a_constant_plane_on_agx() {
    let text = "layout(location = 0) in float v; layout(location = 0) out float c;
        void main() { c = interpolateAtOffset(v, vec2(0.25)); }";
    let inputs = agx_program("a.frag", text, "").inputs;
    assert!(inputs.iter().any(|&(_, input)| input == agx::Input::Word(0x7f80_0001)), "{inputs:?}");
}

#[test]
fn alpha_to_one_changes_floats_and_not_integers() {
    let project = Project::new();
    project.write("state.toml", "alpha_to_one = true");
    let listing = |ty: &str, alpha: u32, options: &str| {
        let text =
            format!("#version 450\nlayout(location = 0) out {ty} c; void main() {{ c = {ty}(2, 3, 4, {alpha}); }}");
        project.write("a.frag", text);
        project.succeed(&format!("compile a.frag --validate -o out --emit asm {options}"));
        project.files("out").into_values().collect::<Vec<_>>()
    };
    let (plain, opaque) = ("-t gfx1030 -t agx-g13", "-t gfx1030 -t agx-g13 --state state.toml");
    assert!(listing("vec4", 5, opaque) == listing("vec4", 6, opaque));
    assert!(listing("uvec4", 5, opaque) == listing("uvec4", 5, plain));
}

#[test]
fn post_depth_coverage_is_in_the_note_or_refused() {
    use shaderkiln::amd::isa::program::{Program, Stage};
    let project = Project::new();
    let text = "#version 450\n#extension GL_ARB_post_depth_coverage : require
        layout(early_fragment_tests) in; layout(post_depth_coverage) in;
        layout(location = 0) out int mask; void main() { mask = gl_SampleMaskIn[0]; }";
    project.write("late.frag", text);
    project.succeed("compile late.frag --validate -t gfx1010 -o out --emit elf");
    let program = Program::from_elf(&project.files("out").into_values().next().unwrap()).unwrap();
    assert!(matches!(program.stage, Stage::Pixel(pixel) if pixel.early_tests && pixel.post_depth_coverage));
    for target in ["gfx900", "agx-g13"] {
        let run = project.run(&format!("compile late.frag -t {target}"));
        assert!(run.stderr.contains(&format!("post-depth coverage on {target}")), "{}", run.stderr);
    }
}

/// A point has all its weight on the first vertex, and a line none on the third.
#[test]
fn barycentric_coordinates_follow_the_primitive() {
    let project = Project::new();
    let vertex = "#version 450\nvoid main() { gl_Position = vec4(1); }";
    project.write("a.vert", vertex);
    let listing = |value: &str, inputs: &str| {
        let text = format!(
            "#version 450\n#extension GL_EXT_fragment_shader_barycentric : require
            layout(location = 0) out float weight; void main() {{ weight = {value}; }}"
        );
        project.write("a.frag", text);
        project.succeed(&format!("compile a.vert a.frag {inputs} --validate -t gfx1030 -o out --emit asm"));
        project.read("out/gfx1030/a.frag.s")
    };
    project.write("points.toml", "topology = 'points'");
    assert_eq!(listing("gl_BaryCoordEXT.x", "--state points.toml"), listing("1.0", "--state points.toml"));
    let geometry = "#version 450\nlayout(triangles) in; layout(line_strip, max_vertices = 2) out;
        void main() { for (int i = 0; i < 2; i++) { gl_Position = gl_in[i].gl_Position; EmitVertex(); } }";
    project.write("a.geom", geometry);
    assert_eq!(listing("0.0", "a.geom"), listing("gl_BaryCoordEXT.z", "a.geom"));
    assert!(project.run("compile a.frag -t gfx900").stderr.contains("barycentric coordinates on gfx900"));
}

#[test]
fn a_vertex_shader_without_parameters_finishes_its_stores_before_the_position() {
    let project = Project::new();
    let text = "#version 450\nlayout(binding = 0) buffer B { uint seen[]; };
        void main() { seen[gl_VertexIndex] = 1; gl_Position = vec4(1); }";
    project.write("a.vert", text);
    for (target, wait) in [("gfx1012", "s_waitcnt_vscnt"), ("gfx1030", "s_waitcnt_vscnt"), ("gfx1201", "storecnt")] {
        project.succeed(&format!("compile a.vert --validate -t {target} -o out --emit asm"));
        let listing = project.read(&format!("out/{target}/a.vert.s"));
        let places = ["buffer_store", wait, "pos0"].map(|text| listing.find(text));
        assert!(places[0].is_some() && places.is_sorted(), "{listing}");
    }
}
