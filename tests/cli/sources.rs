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
