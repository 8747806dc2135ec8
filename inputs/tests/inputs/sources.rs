use crate::{Tree, load, outline};
use kiln_engine::pipeline::{Pipeline, Specialization, SpecializationValue, Stage};
use kiln_inputs::{ErrorKind, LoadOptions, Search, SourceOptions};
use std::fs;
use std::path::{Path, PathBuf};

const COMPUTE: &str =
    "#version 450\n#include \"size.h\"\n// caf\u{e9}\nlayout(local_size_x = SIZE) in;\nvoid main() {}\n";
const HLSL: &str = "#include <size.h>\nRWStructuredBuffer<uint> o;\n[numthreads(SIZE, 1, 1)] void Blur() { o[0] = N; }";
const WGSL: &str = "@id(3) override n: f32 = 1.0;
@vertex fn v() -> @builtin(position) vec4f { return vec4f(n); }
@fragment fn f() -> @location(0) vec4f { return vec4f(); }
@compute @workgroup_size(1) fn a() {}
@compute @workgroup_size(2) fn b() {}";

fn with(sources: SourceOptions) -> LoadOptions {
    LoadOptions { sources, ..LoadOptions::default() }
}

/// The first operand of `OpExecutionMode LocalSize`, or the constant that `LocalSizeId` names.
fn width(pipeline: &Pipeline) -> u32 {
    let words = &pipeline.stages[0].spirv;
    let mode = words.windows(4).find(|w| [[6 << 16 | 16, 17], [6 << 16 | 331, 38]].contains(&[w[0], w[2]])).unwrap();
    if mode[2] == 17 { mode[3] } else { words.windows(4).find(|w| w[0] == 4 << 16 | 43 && w[2] == mode[3]).unwrap()[3] }
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let list = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    list(folder).flat_map(|folder| list(&folder)).collect()
}

#[test]
fn every_language_is_grouped_by_stem() {
    let tree = Tree::new();
    tree.write("new.vert", "#version 450\nlayout(location = 0) out float v; void main() { v = gl_VertexIndex; }");
    tree.write("new.PS.hlsl", "float4 main(float v : V) : SV_Target { return v; }");
    tree.write("old.vert", "#version 330\nuniform float u; out float v; void main() { v = u; }");
    tree.write("old.frag.glsl", "varying float v; void main() { gl_FragColor = vec4(v); }");
    tree.write("header.glsl", "float f();");
    tree.write("test.shader_test", "[vertex shader passthrough]\n[fragment shader]\nvoid main() {}");
    tree.write("web.wgsl", WGSL);
    let expected = ["new vert+frag", "old vert+frag", "test vert+frag", "web:a comp", "web:b comp", "web vert+frag"];
    assert_eq!(tree.outline(), expected);
    assert!(tree.load(LoadOptions::default())[0].is_stageless);
}

#[test]
fn how_a_file_was_saved_changes_nothing() {
    let tree = Tree::new();
    tree.write("size.h", "\u{feff}#pragma once\r\n#include \"./size.h\"\r\n#define SIZE 8");
    tree.write("a.comp", COMPUTE);
    tree.write("b c.COMP", format!("\u{feff}{}", COMPUTE.trim_end().replace('\n', "\r\n")));
    tree.write("d.comp", COMPUTE.chars().map(|letter| letter as u8).collect::<Vec<_>>());
    tree.write("e.comp", format!("\u{feff}{COMPUTE}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let pipelines = tree.pipelines(LoadOptions::default());
    assert!(pipelines.len() == 4 && pipelines.iter().all(|pipeline| *pipeline == pipelines[0]));
    assert_eq!(width(&pipelines[0]), 8);
}

#[test]
fn vulkan_glsl_keeps_its_sets() {
    let tree = Tree::new();
    tree.write("set.h", "layout(set = 5, binding = 0) uniform sampler s;");
    tree.write("a.comp", "#version 450\n#include \"set.h\"\nvoid main() {}");
    let words = tree.pipelines(LoadOptions::default()).remove(0).stages.remove(0).spirv;
    assert!(words.windows(4).any(|w| [w[0], w[2], w[3]] == [4 << 16 | 71, 34, 5]));
}

#[test]
fn hlsl_takes_stage_entry_defines_and_includes() {
    let tree = Tree::new();
    let (source, header) = (tree.write("blur.hlsl", HLSL), tree.write("include/size.h", "#define SIZE (N * 2)"));
    let (defines, include_folders) = (vec![("N".into(), "4".into())], vec![tree.root().join("include")]);
    let mut options = with(SourceOptions { defines, include_folders, ..SourceOptions::default() });
    let mut run = |change: &dyn Fn(&mut LoadOptions)| {
        change(&mut options);
        load(Search::new([&source]), options.clone())
    };
    assert!(outline(run(&|_| {}))[0].ends_with("or give --stage"));
    assert!(outline(run(&|options| options.stage = Some(Stage::Compute)))[0].ends_with("with --entry"));
    let loaded = run(&|options| options.entry = Some("Blur".into())).remove(0);
    assert_eq!((width(loaded.pipelines[0].pipeline.as_ref().unwrap()), loaded.includes), (8, vec![header]));
}

#[test]
fn wgsl_overrides_are_specialization_constants() {
    let tree = Tree::new();
    tree.write("web.wgsl", WGSL);
    let specialization = vec![Specialization { id: 3, value: SpecializationValue::Text("2.5".into()) }];
    let pipelines = tree.pipelines(LoadOptions { specialization, entry: Some("v".into()), ..LoadOptions::default() });
    assert!(pipelines.len() == 1 && pipelines[0].stages[0].spirv.contains(&2.5f32.to_bits()));
}

#[test]
fn errors_show_the_file_and_line() {
    let tree = Tree::new();
    tree.write("size.h", "\nint a = b;\n");
    tree.write("a.comp", COMPUTE);
    tree.write("b.frag", "#version 330\nuniform float u;\nvoid main() { u + v; }");
    tree.write(
        "c.frag",
        "#version 450\nlayout(input_attachment_index = 0, binding = 0) uniform subpassInput s;\nint a = b;",
    );
    tree.write("d.frag.hlsl", "\nfloat4 main() : SV_Target { return b; }");
    tree.write("e.wgsl", "\n\nfn f() -> u32 { return b; }");
    tree.write("f.comp", "#version 450\n#include \"missing.h\"");
    tree.write("g.comp", "#version 450\n#include \"g.h\"");
    tree.write("g.h", "#include \"g.h\"\n#include \"g.h\"");
    tree.write("h.comp", "// A\n#version 450\nint a = b;\n#include \"size.h\"");
    tree.write("i.frag.hlsl", "\nstatic int a = c;\n#include \"size.h\"");
    let expected = [
        ("size.h", 2, "'b': undeclared"),
        ("b.frag", 3, "'v': undeclared"),
        ("c.frag", 3, "'b': undeclared"),
        ("d.frag.hlsl", 2, "--hlsl-compiler"),
        ("e.wgsl", 3, "`b`"),
        ("f.comp", 2, "cannot find the included file `missing.h`"),
        ("g.h", 1, "more than 64 levels of #include"),
        ("h.comp", 3, "'b': undeclared"),
        ("i.frag.hlsl", 2, "'c'"),
    ];
    let all = tree.load(with(SourceOptions { defines: vec![("A".into(), "1".into()); 2], ..Default::default() }));
    assert_eq!(all.len(), expected.len());
    for (loaded, (file, line, cause)) in all.iter().zip(expected) {
        let error = loaded.pipelines[0].pipeline.as_ref().unwrap_err();
        let text = fs::read_to_string(tree.root().join(file)).unwrap().lines().nth(line - 1).unwrap().to_owned();
        assert!(error.path.ends_with(file) && error.message.contains(cause), "{error}");
        assert_eq!(error.line, Some((line as u32, text)));
    }
}

#[test]
fn the_cache_is_used_only_while_it_is_right() {
    let (tree, cache) = (Tree::new(), Tree::new());
    tree.write("a.comp", COMPUTE);
    tree.write("include/size.h", "#define SIZE N");
    let (folder, include_folders) = (Some(cache.root().into()), vec![tree.root().join("include")]);
    let mut sources =
        SourceOptions { cache: folder, include_folders, defines: vec![("N".into(), "2".into())], ..Default::default() };
    let compile = |sources: &SourceOptions| width(&tree.pipelines(with(sources.clone()))[0]);
    // A helper that cannot start shows whether glslang is needed.
    let is_cached = |sources: &SourceOptions| {
        let helper = Some((tree.root().join("absent"), Vec::new()));
        match &tree.load(with(SourceOptions { helper, ..sources.clone() }))[0].pipelines[0].pipeline {
            Ok(_) => true,
            Err(error) => error.kind != ErrorKind::Io,
        }
    };
    assert_eq!((is_cached(&sources), compile(&sources), is_cached(&sources), compile(&sources)), (false, 2, true, 2));

    let [entry] = files_below(cache.root()).try_into().unwrap();
    let mut bytes = fs::read(&entry).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&entry, bytes).unwrap();
    assert_eq!((is_cached(&sources), compile(&sources), is_cached(&sources)), (false, 2, true));

    sources.defines[0].1 = "3".into();
    assert_eq!(compile(&sources), 3);
    tree.write("include/size.h", "#define SIZE 4");
    assert_eq!(compile(&sources), 4);
    tree.write("size.h", "#define SIZE 5");
    assert_eq!(compile(&sources), 5);
}

#[test]
fn a_full_cache_drops_its_oldest_entries_and_nothing_else() {
    let (tree, cache) = (Tree::new(), Tree::new());
    tree.write("a.comp", "#version 450\nvoid main() {}");
    let old = std::time::SystemTime::UNIX_EPOCH;
    for folder in 0..256 {
        for name in ["0".repeat(32), "notes".into()] {
            let file = fs::File::options().write(true).open(cache.write(&format!("{folder:02x}/{name}"), [0; 900]));
            file.unwrap().set_times(fs::FileTimes::new().set_accessed(old).set_modified(old)).unwrap();
        }
    }
    let cache_bytes = Some(256 * 1000);
    tree.pipelines(with(SourceOptions { cache: Some(cache.root().into()), cache_bytes, ..Default::default() }));
    let count = |name: &str| files_below(cache.root()).iter().filter(|path| path.ends_with(name)).count();
    assert_eq!((files_below(cache.root()).len(), count(&"0".repeat(32)), count("notes")), (512, 255, 256));
}
