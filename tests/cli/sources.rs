use crate::Project;

const BLUR: &str =
    "#version 450\n#include <kernel.h>\nlayout(binding = 0) buffer B { uint x; };\nvoid main() { x = K; }";

#[test]
fn every_language_compiles_with_and_without_the_cache() {
    let project = Project::new();
    project.write(
        "in/a.shader_test",
        "[vertex shader passthrough]\n[fragment shader]\nvoid main() { gl_FragColor = gl_Fog.color; }",
    );
    project.write(
        "in/b.frag.hlsl",
        "Texture2D t; SamplerState s;\nfloat4 main(float2 p : P) : SV_Target { return t.Sample(s, p); }",
    );
    project.write(
        "in/c.wgsl",
        "@group(0) @binding(0) var<storage, read_write> x: u32;\n@compute @workgroup_size(1) fn f() { x++; }",
    );
    let rows = project.rows("in --validate --no-cache");
    assert!(rows.len() == 4 && !project.path("cache").exists());
    assert_eq!((project.rows("in"), project.names("cache").len()), (rows.clone(), 3));
    assert_eq!(project.rows("in -o out --emit spirv"), rows);
    assert_eq!(project.rows("out/gfx1030"), rows);
}

#[test]
fn a_dependency_file_lists_includes() {
    let project = Project::new();
    project.write("in/my blur.comp", BLUR);
    project.write("lib/kernel.h", "#define K (N * 2)");
    for _cold_then_cached in 0..2 {
        project.succeed("compile in -Ilib -DN=3 -o out --depfile out.d");
        assert_eq!(
            project.read("out.d"),
            "out/gfx1030/my\\ blur.comp.elf: in/my\\ blur.comp lib/kernel.h\nlib/kernel.h:\n"
        );
    }
    let run = project.run("compile in -Ilib");
    assert_eq!(run.stderr, "in/my blur.comp:4: 'N': undeclared identifier\n    4 | void main() { x = K; }\n");
}

/// Compiles the source, and then on the same thread a sound one of each front end.
fn only_failure(name: &str, source: String) -> String {
    let project = Project::new();
    project.write(&format!("in/{name}"), source);
    project.write("in/y.vert", "#version 140\nvoid main() {}");
    project.write("in/z.wgsl", "@compute @workgroup_size(1) fn f() {}");
    let run = project.run("compile in -j 1");
    assert!(run.status == Some(1) && run.stdout.starts_with("compiled 2 pipelines "), "{}{}", run.stdout, run.stderr);
    run.stderr
}

#[test]
fn a_source_that_crashes_a_front_end_costs_only_itself() {
    // Both walk an expression by recursion, a level for each operator.
    let glsl = format!("#version 140\nin int i; void main() {{ {}i; }}", "i + ".repeat(1_000_000));
    assert_eq!(only_failure("a.vert", glsl), "in/a.vert: glslang crashed or ran out of memory on this source\n");
    let wgsl = format!("@compute @workgroup_size(1) fn f() {{ var i = 1; i = {}i; }}", "~".repeat(1_000_000));
    assert_eq!(only_failure("a.wgsl", wgsl), "in/a.wgsl: naga crashed or ran out of memory on this source\n");
}

#[test]
fn a_source_that_hangs_glslang_costs_only_itself() {
    // Each macro doubles the work, and leaves no token to take memory.
    let macros: String = (0..60).map(|level| format!("#define M{} M{level} M{level}\n", level + 1)).collect();
    let source = format!("#version 450\n#define M0\n{macros}void main() {{ M60 }}");
    assert_eq!(only_failure("a.comp", source), "in/a.comp: more than 30 seconds in glslang\n");
}

#[cfg(unix)]
#[test]
fn hlsl_goes_through_the_named_compiler() {
    let project = Project::new();
    project.write("in/a.comp.hlsl", "#include \"b.h\"");
    project.write("in/b.h", "");
    project.write("result.spv", crate::modules::compute(1));
    project.write(
        "dxc",
        "#!/bin/sh\necho \"$@\" > arguments\nwhile [ \"$1\" != -Fo ]; do shift; done\ncp result.spv \"$2\"\n",
    );
    assert!(std::process::Command::new("chmod").arg("+x").arg(project.path("dxc")).status().unwrap().success());
    project.succeed("compile in --hlsl-compiler ./dxc -e Blur -D N --stats s.csv --depfile s.d");
    let arguments = project.read("arguments");
    assert!(arguments.contains("-T cs_6_7 -E Blur") && arguments.ends_with("-DN=1 ./in/a.comp.hlsl\n"), "{arguments}");
    assert!(project.read("s.d").starts_with("s.csv: in/a.comp.hlsl in/b.h\n"));
    assert!(project.run("compile in --hlsl-compiler ./absent").stderr.contains("cannot run ./absent"));
}

#[test]
fn vertex_attributes_that_are_left_out_keep_their_defaults() {
    let project = Project::new();
    project.write(
        "in/a.vert",
        "#version 450\nlayout(location = 0) in vec2 a;\nlayout(location = 1) in vec2 b;\nvoid main() { gl_Position = vec4(a, b); }",
    );
    let given = "[[vertex]]\nlocation = 0\nformat = 'R16G16_SFLOAT'\n";
    project.write("whole.toml", format!("{given}[[vertex]]\nlocation = 1\nbinding = 1\nformat = 'R32G32_SFLOAT'"));
    assert_eq!(
        project.rows("in -t gfx1030,m1 --vertex 0=R16G16_SFLOAT"),
        project.rows("in -t gfx1030,m1 --state whole.toml")
    );
}

#[test]
fn ray_tracing_sources_are_named() {
    let project = Project::with_shaders(1);
    project.write("in/hit.RCHIT", "#version 460\nvoid main() {}");
    for (path, status) in [("in", 0), ("in/hit.RCHIT", 1)] {
        let run = project.run(&format!("compile {path}"));
        assert!(run.status == Some(status) && run.stderr.contains("hit.RCHIT: ray tracing"), "{}", run.stderr);
    }
}

#[test]
fn output_options_without_an_output_get_a_warning() {
    let run = Project::with_shaders(1).run("compile in --emit asm --stats-format table");
    assert!(run.stderr.contains("without -o") && run.stderr.contains("without --stats"), "{}", run.stderr);
}

#[test]
fn hlsl_for_which_glslang_breaks_the_rules_runs_or_names_the_cause() {
    let project = Project::new();
    let kernel = |declarations: &str, body: &str| {
        let start = "RWStructuredBuffer<float4> data : register(u0); [numthreads(1, 1, 1)] void main()";
        project.write("a.comp.hlsl", format!("{declarations} {start} {{ {body} }}"));
    };
    let bytes = |numbers: &[f32]| Vec::from_iter(numbers.iter().flat_map(|number| number.to_le_bytes()));
    project.write("in.bin", bytes(&[-1.0, 2.0, -3.0, 4.0]));
    for (value, expected) in [
        ("ldexp(data[0], 2)", [-4.0, 8.0, -12.0, 16.0]),
        ("mad(int4(data[0]), int4(data[0].yyyy), int4(1, 1, 1, 1))", [-1.0, 5.0, -5.0, 9.0]),
        ("float4(abs(float2x2(data[0]))[1], saturate(float2x2(data[0]))[0])", [3.0, 4.0, 0.0, 1.0]),
    ] {
        kernel("", &format!("data[0] = {value};"));
        project.succeed("run a.comp.hlsl --buffer 0:0=in.bin --out result");
        assert_eq!(project.files("result")["0-0.bin"], bytes(&expected), "{value}");
    }
    kernel("void flip(RWStructuredBuffer<float4> items) { items[0] = -items[0]; }", "flip(data);");
    project.succeed("run a.comp.hlsl --buffer 0:0=in.bin --out result");
    assert_eq!(project.files("result")["0-0.bin"], bytes(&[1.0, -2.0, 3.0, -4.0]));
    let declarations = "cbuffer Unused : register(b3) { float1x3 row; }
        Texture2D<float> depths : register(t1); SamplerComparisonState nearer : register(s2);";
    for (offset, opcode) in [("", "image_gather4_c_lz "), (", int2(1, 2)", "image_gather4_c_lz_o ")] {
        kernel(declarations, &format!("data[0] = depths.GatherCmp(nearer, data[1].xy, 0.5{offset});"));
        project.succeed("compile a.comp.hlsl -o out --emit asm");
        assert!(project.read("out/gfx1030/a.comp.s").contains(opcode), "{opcode}");
    }
    kernel("", "data[0].x = all(float2x2(data[0]) > float2x2(data[1]));");
    assert!(project.run("compile a.comp.hlsl").stderr.contains("--hlsl-compiler"));
}

#[test]
fn a_component_that_was_never_set_leaves_its_neighbour_alone() {
    let project = Project::new();
    let source = "#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x = 2) in;
        layout(binding = 0) buffer B { u16vec2 results[2]; uint data[]; };
        void main() {
            uint lane = gl_LocalInvocationID.x, word = data[lane];
            u16vec2 pair;
            pair.y = uint16_t(lane + 5u);
            if ((word & 1u) == 0u) pair.x = uint16_t(data[word & 2u]);
            results[lane] = pair;
        }";
    project.write("a.comp", source);
    project.write("in.bin", [0, 0, 4, 0xabcd_0001, 0].map(u32::to_le_bytes).as_flattened());
    project.succeed("run a.comp --buffer 0:0=in.bin --out result");
    let bytes = &project.files("result")["0-0.bin"];
    assert_eq!((&bytes[..4], &bytes[6..8]), (&[4, 0, 5, 0][..], &[6, 0][..]));
}

#[test]
fn white_space_in_a_header_loses_no_stage() {
    let rows = |header: &str| {
        let project = Project::new();
        let fragment = "[fragment shader]\nvoid main() { gl_FragColor = vec4(1.0); }";
        project.write("a.shader_test", format!("{header}\nvoid main() {{ gl_Position = gl_Vertex; }}\n{fragment}"));
        project.rows("a.shader_test")
    };
    let expected = rows("[vertex shader]");
    for header in ["  [vertex shader] ", "[Vertex\tShader]", "[vertex  shader]"] {
        assert_eq!(rows(header), expected, "{header}");
    }
}
