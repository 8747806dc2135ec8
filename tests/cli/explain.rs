//! `kiln explain`

use crate::{Project, modules};
use serde_json::Value;

const MAIN: &str = "#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint count; float x[]; };
#include \"wave.glsl\"
void main() {
    float sum = x[gl_GlobalInvocationID.x];
    for (uint i = 0; i < count; i++) {
        sum = wave(sum);
    }
    x[gl_GlobalInvocationID.x] = sqrt(sum);
}
";

fn project() -> Project {
    let project = Project::new();
    project.write("main.comp", MAIN);
    project.write("wave.glsl", "float wave(float x) {\n    return exp2(x);\n}\n");
    project
}

fn explained(project: &Project, arguments: &str) -> Vec<Value> {
    serde_json::from_str(&project.succeed(&format!("explain {arguments} --json"))).unwrap()
}

fn list<'a>(shader: &'a Value, key: &str) -> &'a [Value] {
    shader[key].as_array().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The file, number and text of the line of the first instruction that has `part`.
fn line_of(shader: &Value, part: &str) -> String {
    let found = list(shader, "instructions").iter().find(|each| each["text"].as_str().unwrap().contains(part));
    let line = &shader["lines"][number(&found.unwrap()["line"]) as usize];
    format!("{}:{} {}", line["file"].as_str().unwrap(), line["number"], line["text"].as_str().unwrap().trim())
}

#[test]
fn instructions_have_their_lines_in_every_language() {
    let project = project();
    for shader in explained(&project, "main.comp -t gfx900,gfx1030,gfx1201,agx-g13") {
        assert_eq!(line_of(&shader, "exp"), "wave.glsl:2 return exp2(x);");
        assert_eq!(line_of(&shader, "sqrt"), "main.comp:10 x[gl_GlobalInvocationID.x] = sqrt(sum);");
    }
    for (name, text) in [
        ("old.frag", "varying vec4 v;\nvoid main() {\n gl_FragColor = sqrt(v);\n}"),
        ("a.frag.hlsl", "\nfloat4 main(float4 v : COLOR) : SV_Target {\n return sqrt(v);\n}"),
        ("b.wgsl", "@fragment\nfn main(@location(0) v: vec4f) -> @location(0) vec4f {\n return sqrt(v);\n}"),
        ("c.shader_test", "[fragment shader]\nvarying vec4 v; void main() {\n gl_FragColor = sqrt(v);\n}"),
    ] {
        project.write(name, text);
        let expected = format!("{name}:3 {}", text.lines().nth(2).unwrap().trim());
        assert_eq!(line_of(&explained(&project, name)[0], "sqrt"), expected);
    }
}

#[test]
fn line_information_changes_no_code_and_the_parts_add_up() {
    let (project, root) = (project(), env!("CARGO_MANIFEST_DIR"));
    for folder in ["samples", "tests/execution/scene"] {
        for entry in std::fs::read_dir(format!("{root}/{folder}")).unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            if entry.path().is_file() && !name.ends_with(".spv") {
                project.write(&name, std::fs::read(entry.path()).unwrap());
            }
        }
    }
    // The importer treats a branch to an empty block apart.
    project.write(
        "early.frag",
        "uniform int n;\nvoid main() {\ngl_FragColor = vec4(1);\nif (n != 0)\nreturn;\ngl_FragColor = vec4(0);\n}",
    );
    let arguments = ". -t gfx900,gfx1030,gfx1100,agx-g13 --wave 32";
    let plain: Vec<Value> =
        serde_json::from_str(&project.succeed(&format!("compile {arguments} --stats - --stats-format json"))).unwrap();
    let shaders = explained(&project, arguments);
    assert_eq!(shaders.len(), plain.len());
    for (shader, plain) in shaders.iter().zip(plain) {
        let (statistics, name) = (&shader["statistics"], format!("{} {}", plain["name"], plain["target"]));
        assert_eq!(format!("{:#018x}", number(&statistics["hash"])), plain["hash"].as_str().unwrap(), "{name}");
        let sum = |part, key: &str| list(shader, part).iter().map(|each| number(&each[key])).sum::<u64>();
        assert_eq!(
            sum("lines", "instructions"),
            number(&plain["instructions"]) + number(&plain["preamble_instructions"]),
            "{name}"
        );
        assert_eq!(sum("lines", "cycles"), sum("blocks", "cycles"), "{name}");
        let live = list(shader, "lines").iter().map(|line| number(&line["live"]["vgprs"])).max().unwrap();
        assert!(live > 0 && (live <= number(&plain["used_vgprs"]) || plain["target"] == "agx-g13"), "{name}");
    }
}

#[test]
fn it_says_what_to_save_for_more_waves() {
    let project = Project::new();
    let values: String = (0..20).map(|index| format!("vec4 v{index} = x[id + {index}];\n")).collect();
    let stores: String = (0..20).map(|index| format!("x[id * {index}] = v{index};\n")).collect();
    let head = "#version 450\nlayout(local_size_x = 64) in; layout(binding = 0) buffer B { vec4 x[]; };";
    let id = "uint id = gl_LocalInvocationIndex;";
    project.write("wide.comp", format!("{head} void main() {{ {id}\n{values}{stores}}}"));
    project.write(
        "lds.comp",
        format!("{head} shared vec4 s[1100]; void main() {{ {id} s[id * 17] = x[id]; barrier(); x[id] = s[id]; }}"),
    );

    // A GFX9 SIMD has 256 VGPRs for its waves, in steps of 4.
    let wide = &explained(&project, "wide.comp -t gfx900")[0];
    let (occupancy, used) = (&wide["occupancy"], number(&wide["statistics"]["used_vgprs"]));
    let waves = 256 / used.next_multiple_of(4);
    let allowed = 256 / (waves + 1) / 4 * 4;
    assert_eq!((number(&occupancy["waves"]), &occupancy["limited_by"]), (waves, &"vgprs".into()));
    let plural = if used - allowed == 1 { "" } else { "s" };
    let advice = format!("For {} waves, save {} VGPR{plural} ({used} to {allowed}).", waves + 1, used - allowed);
    assert!(project.succeed("explain wide.comp -t gfx900 --show lines").contains(&advice));
    let most = list(wide, "lines").iter().map(|line| number(&line["live"]["vgprs"])).max().unwrap();
    assert!((80..=used).contains(&most), "{most}");
    assert_eq!(explained(&project, "wide.comp -t m1")[0]["occupancy"]["limited_by"], "halves");

    // Its 64 KB of LDS hold three such groups of one wave, for four SIMDs. Two waves on one need five groups.
    let text = project.succeed("explain lds.comp -t gfx900");
    assert!(
        text.contains("1 of 10 waves: limited by LDS. For 2 waves, save 4800 bytes of LDS (17600 to 12800)."),
        "{text}"
    );
}

#[test]
fn the_terminal_form_has_every_part() {
    let project = project();
    let text = project.succeed("explain main.comp");
    for part in [
        "waves: nothing limits it.",
        "\nSource lines",
        "\nFlow graph",
        "(repeats)",
        "loop depth 1",
        "; wave.glsl:2  return exp2(x);",
    ] {
        assert!(text.contains(part), "{part} is not in\n{text}");
    }
    project.write("bare.comp.spv", modules::compute(1));
    project.write("bad.comp.spv", modules::broken());
    let run = project.run("explain bad.comp.spv bare.comp.spv --show lines,listing --html page.html");
    assert!(run.status == Some(1) && run.stderr.starts_with("bad.comp.spv: invalid input"), "{}", run.stderr);
    assert!(run.stdout.contains("has no OpLine") && project.read("page.html").contains("s_endpgm"));
}
