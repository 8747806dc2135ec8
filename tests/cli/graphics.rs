//! Draws: `kiln run` on two shaders, and `kiln test` on small tests in piglit's format.

use crate::{Project, modules};

fn pixels(project: &Project, name: &str) -> Vec<[u8; 4]> {
    let file = std::io::Cursor::new(std::fs::read(project.path(name)).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    reader.next_frame(&mut bytes).unwrap();
    bytes.as_chunks().0.into()
}

#[test]
fn a_pair_of_shaders_draws_a_picture() {
    let project = Project::with_shaders(0);
    let triangle = [[-1.0f32, -1.0, 0.0, 1.0], [3.0, -1.0, 0.0, 1.0], [-1.0, 3.0, 0.0, 1.0]];
    project.write("vertices", triangle.as_flattened().iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>());
    assert!(project.run("run in/sky.vert.spv in/sky.frag.spv -o a").stderr.contains("--vertex-buffer"));
    project.succeed("run in/sky.vert.spv in/sky.frag.spv --size 2x2 --vertex-buffer vertices -o a");
    let picture = pixels(&project, "a/color.png");
    assert_eq!(picture, [[0, 0, 0, 255], [128, 0, 0, 255], [0, 128, 0, 255], [128, 128, 0, 255]]);

    project.write("plain.vert.spv", modules::vertex());
    let mirror = "#version 450\nlayout(binding = 1) uniform sampler2D t; layout(location = 0) in vec4 p;
        layout(location = 0) out vec4 color; void main() { color = texture(t, 0.5 - 0.5 * p.xy); }";
    project.write("mirror.frag", mirror);
    let call = "run mirror.frag plain.vert.spv --size 2x2 --vertex-buffer vertices -o b";
    assert!(project.run(call).stderr.contains("--texture 0:1=FILE"));
    project.succeed(&format!("{call} --texture 0:1=a/color.png"));
    assert!(pixels(&project, "b/color.png").iter().eq(picture.iter().rev()));
}

/// The group has four waves for its vertices, though only the first has an invocation.
#[test]
fn a_mesh_shader_with_one_invocation_is_subgroup_zero() {
    let project = Project::new();
    let [read, known] = ["gl_SubgroupID", "0"].map(|index| {
        let text = format!(
            "#version 460\n#extension GL_EXT_mesh_shader : require\n#extension GL_KHR_shader_subgroup_basic : require
            layout(local_size_x = 1) in; layout(points, max_vertices = 256, max_primitives = 256) out;
            void main() {{ SetMeshOutputsEXT(256, 256); gl_MeshVerticesEXT[{index}].gl_Position = vec4(1); }}"
        );
        project.write("lone.mesh", text);
        project.succeed("opt lone.mesh -p lower")
    });
    assert_eq!(read, known);
}

const PASSING: [&str; 8] = [
    "[vertex shader]
    attribute vec2 p; attribute float shade[2]; varying float v;
    void main() { gl_Position = vec4(p, 0, 1); v = shade[1]; }
[fragment shader]
    #version 120
    varying float v; uniform bool flags[2] = bool[2](false, true); uniform mat2 m;
    void main() { gl_FragColor = vec4(v, flags == bool[2](false, true), m[1]); }
[vertex data]
    p/float/2 shade[1]/float/1
    -1 -1 0.5
    3 -1 0.5
    -1 3 0x3f000000
[test]
    uniform mat2 m 0 0 0.25 0.75
    draw arrays GL_TRIANGLES 0 3
    probe all rgba 0.5 1 0.25 0.75",
    "[fragment shader]
    uniform sampler2D t; void main() { gl_FragColor = texture2D(t, gl_TexCoord[0].xy); }
[test]
    ortho
    clear color 0 1 1 1
    clear
    texture rgbw 3 (8, 8)
    uniform int t 3
    draw rect tex 10 10 20 20 0 0 1 1
    probe\u{a0}rgb 12 28 0 0 1
    probe rect rgba (20, 10, 10, 10) (0, 1, 0, 1)
    relative probe rgb (0.0, 0.0) (0, 1, 1)",
    "[require]\nGLSL >= 4.30\n[compute shader]
    layout(local_size_x = 3) in; layout(binding = 2) buffer B { int x; }; layout(binding = 0) uniform atomic_uint n;
    void main() { atomicAdd(x, -1); atomicCounterIncrement(n); }
[test]
    atomic counters 1
    ssbo 2 4
    ssbo 2 subdata int 0 2
    compute 2 1 1
    probe ssbo int 2 0 == -4
    probe atomic counter 0 == 6",
    "[require]\nGLSL >= 4.40\n[vertex shader]
    in vec4 piglit_vertex; out float x; void main() { gl_Position = piglit_vertex; x = piglit_vertex.x; }
[fragment shader]
    in float x; uniform vec2 offset; out vec4 color;
    void main() { color = vec4((interpolateAtOffset(x, offset) - x) * 125.0); }
[test]
    uniform vec2 offset 0.25 0
    draw rect -1 -1 2 2
    probe rgb 3 3 0.25 0.25 0.25",
    "[vertex shader]\nvoid main() { mistake; }\n[test]\nlink error",
    // The id follows the last vertex, and a quad has one.
    "[require]
    GLSL >= 1.50
[vertex shader]
    void main() { gl_Position = vec4(gl_VertexID / 2 - 1, gl_VertexID % 2 * 2 - 1, 0, 1); }
[fragment shader]
    out vec4 color; void main() { color = vec4(gl_PrimitiveID == int(gl_FragCoord.x >= 125.0)); }
[test]
    draw arrays GL_QUAD_STRIP 0 6
    probe all rgba 1 1 1 1",
    // These varyings fit only if they are packed.
    "[require]
    GLSL >= 1.30
[vertex shader]
    uniform int n; flat out int a[70]; flat out float f; out mat2 m[9]; noperspective out vec3 v;
    void main() {
        gl_Position = gl_Vertex; f = n + 0.5; v = vec3(1, 2, n);
        for (int i = 0; i < 70; i++) { a[i] = i - n; m[i % 9] = mat2(i); }
        if (n == 3) return;
        f = 0.0;
    }
[fragment shader]
    uniform int n; flat in int a[70]; flat in float f; in mat2 m[9]; noperspective in vec3 v;
    void main() { gl_FragColor = vec4(a[n * 23] == 66 && a[0] == -3, f - 3.0, m[n][1][1] - 66.0, v.z / 4.0); }
[test]
    uniform int n 3
    draw rect -1 -1 2 2
    probe all rgba 1 0.5 0 0.75",
    // Calls in a row become loops.
    "[fragment shader]
    float x = 0.0; void f() { x += 0.125; } void g() { f(); f(); f(); if (x > 9.0) f(); f(); }
    void main() { g(); g(); gl_FragColor = vec4(x - 0.5); }
[test]
    draw rect -1 -1 2 2
    probe all rgba 0.5 0.5 0.5 0.5",
];

#[test]
fn a_test_that_would_run_for_days_is_refused() {
    let project = Project::new();
    project.write("a.shader_test", "[vertex shader passthrough]\n[test]\ndraw instanced rect 4000000000 -1 -1 2 2");
    project.write("b.shader_test", "[vertex shader passthrough]\n[test]\ncompute 65535 65535 65535");
    let run = project.run("test .");
    assert!(run.stderr.contains("65536 instances") && run.stderr.contains("65536 workgroups"), "{}", run.stderr);
    assert_eq!((run.status, &*run.stdout), (Some(1), "0 passed, 2 failed, 0 skipped\n"));
}

#[test]
fn tests_pass_fail_and_are_skipped_by_reason() {
    let project = Project::new();
    for (index, text) in PASSING.iter().enumerate() {
        project.write(&format!("good/{index}.shader_test"), text);
    }
    assert_eq!(project.succeed("test good --validate"), "8 passed, 0 failed, 0 skipped\n");
    assert_eq!(project.succeed("test good --full-size --sample 2 --wave 32"), "2 passed, 0 failed, 0 skipped\n");

    project.write("bad/a.shader_test", PASSING[0].replace("0.5 1 0.25", "0.5 1 0.3"));
    project.write("bad/b.shader_test", PASSING[2].replace("== -4", "> 0"));
    project.write("bad/c.shader_test", "[require]\nGL_ARB_shader_subroutine\n[vertex shader passthrough]");
    project.write("bad/d.shader_test", "[vertex shader passthrough]\n[test]\nblit color");
    let run = project.run("test bad");
    let expected = "     1 skipped for want of GL_ARB_shader_subroutine\n     1 skipped for want of the command `blit color`\n\
        0 passed, 2 failed, 2 skipped\n";
    assert_eq!((run.status, &*run.stdout), (Some(1), expected));
    assert!(
        run.stderr.starts_with("bad/a.shader_test:16: pixel (0, 0) is [0.502, 1.000, 0.251, 0.749], not"),
        "{}",
        run.stderr
    );
}

/// Draws two pixels by two with the first `discard` as `OpKill`. The second pixel must be green.
fn survives_a_kill(extensions: &[&str], code: &str) {
    const DEMOTE: u32 = 0x1_1504;
    const DEMOTE_CAPABILITY: u32 = 0x1503;
    let project = Project::new();
    let vertex = "#version 450
        void main() { gl_Position = vec4(gl_VertexIndex % 2 * 4 - 1, gl_VertexIndex / 2 * 4 - 1, 0, 1); }";
    let extensions = extensions.iter().fold(String::new(), |text, name| text + "#extension " + name + " : require\n");
    project.write("full.vert", vertex);
    project.write("kill.frag", format!("#version 450\n{extensions}layout(location = 0) out vec4 color; {code}"));
    project.succeed("compile kill.frag -o spirv --emit spirv");
    // For SPIR-V 1.6 glslang demotes and branches, where older versions have `OpKill`.
    let mut module = project.files("spirv").into_values().next().unwrap();
    let find = |module: &[u8], wanted: u32| module.chunks(4).position(|word| word == wanted.to_le_bytes());
    let demote = find(&module, DEMOTE).unwrap();
    module[4 * demote..][..12].copy_from_slice([0x1_0000u32, 0x1_0000, 0x1_00fc].map(u32::to_le_bytes).as_flattened());
    if find(&module, DEMOTE).is_none() {
        // The capability becomes a second `Shader`.
        let capability = find(&module, DEMOTE_CAPABILITY).unwrap();
        module[4 * capability..][..4].copy_from_slice(&1u32.to_le_bytes());
    }
    project.write("kill.frag.spv", module);
    for target in ["gfx600", "gfx1030", "gfx1201", "agx-g13"] {
        project.succeed(&format!("run full.vert kill.frag.spv --size 2x2 --vertices 3 --validate -t {target} -o a"));
        assert_eq!(pixels(&project, "a/color.png")[1], [0, 255, 0, 255], "{target}");
    }
}

/// The lanes that discard would never leave the loop. They stay as helpers for the derivative.
#[test]
fn killed_lanes_keep_no_loop_running() {
    let code = "void main() {
        float stride = float(int(gl_FragCoord.x) & 1) / 4.0, sum = 0.0;
        if (stride == 0.0) discard;
        for (float t = 0.0; t < 1.0; t += stride) sum += dFdx(stride + t * 1e-6);
        color = vec4(0, sum, 0, 1);
    }";
    survives_a_kill(&[], code);
}

#[test]
fn killed_lanes_load_through_no_address() {
    let code = "layout(buffer_reference) buffer Material { vec4 tint; };
    void main() {
        color = vec4(0, 1, 0, 1);
        uvec2 address = uvec2(gl_FragCoord.x);
        if (gl_FragCoord.x < 1.0) {
            if (address.x == 0) discard;
            color = Material(address).tint;
        }
    }";
    survives_a_kill(&["GL_EXT_buffer_reference", "GL_EXT_buffer_reference_uvec2"], code);
}

#[test]
fn killed_lanes_take_no_part_in_subgroup_operations() {
    let code = "void main() {
        if (gl_FragCoord.x < 1.0) discard;
        color = vec4(0, subgroupMin(floor(gl_FragCoord.x)), 0, 1);
    }";
    survives_a_kill(&["GL_KHR_shader_subgroup_arithmetic"], code);
}

#[test]
fn demoted_lanes_finish_their_loops_in_a_shader_that_kills() {
    let code = "void main() {
        if (gl_FragCoord.y > 100.0) discard;
        float stride = gl_FragCoord.x < 1.0 ? 0.25 : 0.5, sum = 0.0;
        if (stride == 0.25) demote;
        for (float t = 0.0; t < 1.0; t += stride) sum += 0.5;
        color = vec4(0, -dFdx(sum), 0, 1);
    }";
    survives_a_kill(&["GL_EXT_demote_to_helper_invocation"], code);
}

/// A patch whose colour passes through every stage in OpenGL's old varyings, and is clamped at the end.
const OLD_VARYINGS: &str = "[require]\nGLSL >= 4.00\n[vertex shader]
    in vec4 piglit_vertex; out gl_PerVertex { vec4 gl_Position; vec4 gl_TexCoord[2]; };
    void main() { gl_Position = piglit_vertex; gl_TexCoord[1] = vec4(0.125, 1, -1, 0.25); }
[tessellation control shader]
    layout(vertices = 4) out; patch out float own[32];
    void main() {
        gl_out[gl_InvocationID].gl_Position = gl_in[gl_InvocationID].gl_Position;
        gl_out[gl_InvocationID].gl_TexCoord[0] = gl_in[gl_InvocationID].gl_TexCoord[1];
        gl_TessLevelOuter = float[](2, 2, 2, 2); gl_TessLevelInner = float[](2, 2); own[31] = 2;
    }
[tessellation evaluation shader]
    layout(quads) in; patch in float own[32]; out Many { float f[64]; };
    void main() {
        gl_Position = mix(gl_in[0].gl_Position, gl_in[3].gl_Position, gl_TessCoord.xyxx);
        gl_TexCoord[0] = gl_in[2].gl_TexCoord[0];
        for (int i = 0; i < 64; i++) f[i] = i * own[31];
    }
[geometry shader]
    layout(triangles) in; layout(triangle_strip, max_vertices = 3) out; in Many { float f[64]; } many[];
    void main() {
        for (int i = 0; i < 3; i++) {
            gl_Position = gl_in[i].gl_Position;
            gl_FrontColor = gl_in[i].gl_TexCoord[0] * (many[i].f[63] - many[2 - i].f[62]);
            EmitVertex();
        }
    }
[fragment shader]
    void main() { gl_FragColor = gl_Color * 0.5 + 0.25; }
[test]
    draw rect patch -1 -1 2 2
    probe all rgba 0.375 0.75 0.25 0.5";

/// Each pair of shorts starts with the buffer's last.
#[test]
fn the_last_short_of_a_robust_buffer_is_in_bounds() {
    let project = Project::new();
    let text = "#version 450\n#extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x = 2) in; layout(binding = 0) buffer A { uint16_t shorts[]; };
        layout(binding = 1) buffer B { uint at, sum; };
        void main() {
            uint i = at + 8 * gl_LocalInvocationID.x, both = uint(shorts[i]) + uint(shorts[i + 1]);
            shorts[i] = uint16_t(5); shorts[i + 1] = uint16_t(6); if (i < 8) sum = both;
        }";
    project.write("last.comp", text);
    project.write("shorts", [2u8, 0, 3, 0]);
    project.write("words", [1u8, 0, 0, 0, 0, 0, 0, 0]);
    for target in ["gfx803", "gfx900", "gfx1201", "agx-g13"] {
        project.succeed(&format!("run last.comp --buffer 0:0=shorts --buffer 0:1=words -t {target} -o a"));
        assert_eq!(std::fs::read(project.path("a/0-0.bin")).unwrap(), [2, 0, 5, 0], "{target}");
        assert_eq!(std::fs::read(project.path("a/0-1.bin")).unwrap()[4], 3, "{target}");
    }
}

#[test]
fn a_buffer_may_end_inside_a_word() {
    let project = Project::new();
    let text = "#version 450\n#extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x = 1) in; layout(binding = 0) readonly buffer A { uint16_t shorts[]; };
        layout(binding = 1) buffer B { uint last; };
        void main() { last = shorts[2]; }";
    project.write("odd.comp", text);
    project.write("shorts", [1u8, 0, 2, 0, 3, 0]);
    project.write("word", [0u8; 4]);
    for target in ["gfx803", "gfx1030", "gfx1201", "agx-g13"] {
        project.succeed(&format!("run odd.comp --buffer 0:0=shorts --buffer 0:1=word -t {target} -o a"));
        assert_eq!(std::fs::read(project.path("a/0-0.bin")).unwrap(), [1, 0, 2, 0, 3, 0], "{target}");
        assert_eq!(std::fs::read(project.path("a/0-1.bin")).unwrap(), [3, 0, 0, 0], "{target}");
    }
}

/// Each triangle of a strip takes the flat varying of its last vertex.
const FLAT_STRIP: &str = "[require]\nGLSL >= 1.50\n[vertex shader passthrough]\n[geometry shader]
    layout(points) in; layout(triangle_strip, max_vertices = 4) out; flat out float shade;
    void main() {
        for (int i = 0; i < 6; i++) {
            gl_Position = vec4(i % 2 * 2 - 1, i / 2 * 2 - 1, 0, 1); shade = i / 4.0; EmitVertex();
        }
    }
[fragment shader]
    flat in float shade; void main() { gl_FragColor = vec4(shade); }
[test]
    draw arrays GL_POINTS 0 1
    probe rgb 2 2 0.5 0.5 0.5
    probe rgb 240 240 0.75 0.75 0.75";

#[test]
fn tests_draw_with_tessellation_and_geometry_shaders() {
    let project = Project::new();
    project.write("in/old.shader_test", OLD_VARYINGS);
    project.write("in/flat.shader_test", FLAT_STRIP);
    for target in ["gfx600", "gfx900", "gfx1030"] {
        assert_eq!(project.succeed(&format!("test in --validate -t {target}")), "2 passed, 0 failed, 0 skipped\n");
    }
}

/// Each file in `probes` was once compiled wrongly.
#[test]
fn unusual_shaders_pass_their_probes() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/probes");
    let (project, count) = (Project::new(), std::fs::read_dir(folder).unwrap().count());
    let targets =
        ["gfx600", "gfx803", "gfx900", "gfx1030", "gfx1201", "gfx1030 --force-spills", "gfx1100 --force-spills"];
    // Apple's GPU has no geometry shaders or cull distances.
    for (target, skipped) in targets.map(|target| (target, 0)).into_iter().chain([("agx-g13", 3)]) {
        let run = crate::Run::of(project.command(&format!("test --validate -t {target}")).arg(folder));
        let summary = format!("{} passed, 0 failed, {skipped} skipped\n", count - skipped);
        assert!(run.stdout.ends_with(&summary), "{target}: {}{}", run.stdout, run.stderr);
    }
}
