use crate::Tree;
use kiln_inputs::reflection::{Reflection, Role, Variable};
use kiln_inputs::{Buffers, Error, ErrorKind, LoadOptions, Loader, Program, ShaderTest};

fn link(text: &str) -> Result<Program, Error> {
    let tree = Tree::new();
    let mut test = ShaderTest::read(&tree.write("a.shader_test", text))?;
    test.complete();
    Loader::new(LoadOptions::default()).link_shader_test(&test, &mut Buffers::default())
}

fn reflect(text: &str) -> Reflection {
    link(text).unwrap_or_else(|error| panic!("{error}")).reflection
}

fn places(variables: &[Variable]) -> Vec<(&str, u32)> {
    variables.iter().map(|variable| (variable.name.as_str(), variable.location)).collect()
}

/// The words that a uniform starts with, in each buffer that has it.
fn initial(reflection: &Reflection, name: &str) -> Vec<Vec<u32>> {
    let read = |place: kiln_inputs::reflection::Place<'_>| {
        let (bytes, mut words) = (&reflection.resources[place.binding as usize].initial, Vec::new());
        place
            .for_each_scalar(&mut |at, _| words.push(u32::from_le_bytes(*bytes[at as usize..].first_chunk().unwrap())));
        words
    };
    reflection.uniform(name).into_iter().map(read).collect()
}

/// The value that the preprocessor and the compiler give to `X`.
fn value_of(prelude: &str) -> i32 {
    initial(&reflect(&format!("[fragment shader]\n#version 330\n{prelude}\nuniform int x = X;\nvoid main() {{}}")), "x")
        [0][0] as i32
}

#[test]
fn sections_keep_their_text_and_lines() {
    let text = "# note\n[require]\nGLSL >= 1.30\n[vertex shader passthrough]\n[fragment shader]\nint a\n[2];\n\
        [vertex data]\nv/float/2\n[test]\n\n draw rect # all\n";
    let test = ShaderTest::parse("a".as_ref(), text).unwrap();
    assert_eq!((test.shaders.len(), test.shaders[1].1.text.as_str()), (2, "int a\n[2];\n"));
    assert_eq!(
        test.vertex_data.lines().chain(test.test.lines()).collect::<Vec<_>>(),
        [(9, "v/float/2"), (12, "draw rect")]
    );
    assert_eq!(ShaderTest::parse("a".as_ref(), "[vertex program]\n").unwrap_err().kind, ErrorKind::Unsupported);
}

#[test]
fn variables_are_matched_by_name() {
    let reflection = reflect(
        "[require]\nBindAttribLoc b 0
[vertex shader]
attribute vec4 a, unused; attribute mat2 b; varying vec4 only_written, sample; varying mat3 m; uniform sampler2D input;
void main() { only_written = a; sample = texture2DLod(input, b[0], 0.0); m = mat3(1.0); gl_Position = ftransform(); }
[fragment shader]
varying mat3 m; varying vec4 sample; uniform sampler2D shadows[2], input;
void main() { gl_FragData[1] = texture2D(input, m[0].xy) + texture2D(shadows[1], sample.xy) + gl_Color; }",
    );
    assert_eq!(places(&reflection.attributes), [("a", 2), ("b", 0), ("gl_Vertex", 3)]);
    assert_eq!(places(&reflection.varyings), [("m", 0), ("sample", 3), ("gl_FrontColor", 4)]);
    assert_eq!(places(&reflection.outputs), [("gl_FragData", 0)]);
    assert_eq!(reflection.resources.iter().filter(|resource| resource.role == Role::Sampler).count(), 2);
    let names = ["input", "shadows[1]", "shadows[2]"];
    assert_eq!(names.map(|name| reflection.descriptor(name).map(|found| found.1)), [Some(0), Some(1), None]);
    assert_eq!(reflection.uniform("gl_ModelViewProjectionMatrix").len(), 1);
}

#[test]
fn initialisers_reach_every_stage() {
    let reflection = reflect(
        "[require]\nGLSL >= 1.20
[vertex shader]
struct S { bool b; ivec2 v; };
uniform S s[] = S[](S(true, ivec2(1, 2)), S(false, ivec2(3, 2 + 2)));
uniform mat2 zero, m = mat2(1.0, 2.0, 3.0, 4.0);
void main() { gl_Position = vec4(s[1].v, m[0]); }
[fragment shader]
uniform float first; uniform mat2 m;
void main() { gl_FragColor = vec4(m); }",
    );
    assert_eq!(initial(&reflection, "s"), [[1, 1, 2, 0, 3, 4]]);
    assert_eq!(initial(&reflection, "s[1].v"), [[3, 4]]);
    assert_eq!(initial(&reflection, "zero"), [[0; 4]]);
    assert_eq!(initial(&reflection, "m"), [[1.0, 2.0, 3.0, 4.0].map(f32::to_bits); 2]);
}

#[test]
fn blocks_keep_their_layout_and_unit() {
    let reflection = reflect(
        "[compute shader]\n#version 430
layout(local_size_x = 1) in;
layout(shared, binding = 3, row_major) uniform Block { float f; mat2x3 m; } block;
layout(binding = 2) buffer Out { float o[]; };
layout(binding = 1) uniform atomic_uint count;
layout(binding = 5, r32f) uniform image2DRect image;
void main() { o[atomicCounterIncrement(count)] = block.m[1].x + imageLoad(image, ivec2(0)).x; }",
    );
    let mut units: Vec<_> = reflection.resources.iter().map(|resource| (resource.unit, resource.role)).collect();
    units.sort_by_key(|pair| pair.0);
    assert_eq!(units, [(1, Role::AtomicCounters), (2, Role::StorageBlock), (3, Role::UniformBlock), (5, Role::Image)]);
    let mut offsets = Vec::new();
    reflection.uniform("Block.m")[0].for_each_scalar(&mut |offset, _| offsets.push(offset));
    assert_eq!(offsets, [16, 32, 48, 20, 36, 52]);
}

#[test]
fn old_forms_compile() {
    for body in [
        "uniform sampler2DRect r; uniform sampler2DRectShadow z; uniform sampler1DShadow s;
        vec4 f(sampler2DRect s) { return texture2DRectProj(s, vec3(1)); }
        void main() { gl_FragColor = f(r) + shadow2DRect(z, vec3(0)).rgba + shadow1DProj(s, (gl_TexCoord[2])).a; }",
        "uniform sampler2D texture; float round(float flat) { float length = length(flat), patch; return length; }
        void main() { gl_FragColor = texture2D(texture, vec2(round(1.0), noise1(0.5))); }",
        "float abs(float x) { return x; }
        void main() { gl_FragColor = abs(gl_Fog.end) * gl_LightSource[gl_MaxLights - 1].diffuse; }",
        "#version 100\n#extension GL_EXT_frag_depth : require\nprecision mediump float; invariant varying lowp float v;
        void main() { gl_FragDepthEXT = v; }",
        "#version 140\nlayout(origin_upper_left) in vec4 gl_FragCoord; layout(blend_support_all_equations) out;
        uniform isampler2DRect r; flat in vec4 gl_Color; out vec4 kiln_main;
        void main() { kiln_main = gl_Color + texelFetch(r, textureSize(r)) + textureOffset(r, gl_FragCoord.xy, ivec2(1)); }",
        "vec4 f(); void main() { gl_FragColor = f(); }\n[fragment shader]\nvec4 f() { return gl_TexCoord[1]; }",
    ] {
        assert_eq!(link(&format!("[fragment shader]\n{body}")).map(|program| program.modules.len()), Ok(2));
    }
}

#[test]
fn the_preprocessor_follows_c() {
    for (expected, prelude) in [
        (7, "#define ADD(a, b) ((a) + (b))\n#define X ADD(ADD(1, 2),\\\n 4)"),
        (12, "#define JOIN(a, b) a ## b\n#define X JOIN(1, 2) + JOIN(, 0)"),
        (5, "const int X = 4;\n#define X X + 1"),
        (6, "#define TWICE(a) 2 * a\n#define CALL TWICE\n#define X CALL (3)"),
        (
            2,
            "#if defined A || 0 && 1 / 0\n#error no\n#elif 1 + 2 * 3 == 07 && !defined(GL_ES)\n#define X 2\n#else\n'\n#endif",
        ),
        (1, "#ifdef GL_ARB_texture_rectangle /* a\n b */\n#if 0\n#else\n#define X 1\n#endif\n#endif"),
        (430, "#define X __VERSION__ + __LINE__\n#line 100"),
    ] {
        assert_eq!(value_of(prelude), expected, "{prelude}");
    }
}

#[test]
fn errors_name_the_users_line_and_words() {
    for version in ["110", "150"] {
        let text = format!(
            "[fragment shader]\n#version {version}\n#define A \\\n1\n/*\n*/ float sample;\nvoid main() {{\n  sample(); }}"
        );
        let error = link(&text).unwrap_err();
        assert_eq!(error.line, Some((8, "  sample(); }".into())));
        assert!(error.message.starts_with("'sample'"), "{error}");
    }
}

#[test]
fn runaway_macros_meet_a_limit() {
    let doubling: String = (0..40).map(|level| format!("#define A{level} A{0} A{0}\n", level + 1)).collect();
    let nested = format!("#define F(x) x\n{}{}", "F(".repeat(500), ")".repeat(500));
    for text in [doubling + "A0", nested, format!("#if {}", "(".repeat(100_000)), "#include \"a.shader_test\"".into()] {
        assert_eq!(link(&format!("[fragment shader]\n{text}")).unwrap_err().kind, ErrorKind::Limit);
    }
}

#[test]
fn no_small_shader_turns_into_a_huge_text() {
    let doubling = |levels: u32, last: &str| {
        let macros: String = (0..levels).map(|level| format!("#define A{level} A{0} A{0}\n", level + 1)).collect();
        format!("[fragment shader]\n{macros}#define A{levels} {last}\nA0\n")
    };
    let names = |start: &str| (0..20_000).map(|index| format!("{start}{index}, ")).collect::<String>();
    let tree = Tree::new();
    let include = format!("#include \"{}\"\n", tree.write("a.h", ";".repeat(10_000)).display());
    for text in [
        doubling(16, &"x".repeat(100_000)),
        doubling(16, "x").repeat(1000),
        format!("[fragment shader]\n{}", include.repeat(20_000)),
        format!("[fragment shader]\nuniform float[{}1] {} b = 1;", "1+".repeat(20_000), names("a")),
        format!("[fragment shader]\nuniform {} {} b = 1;", "T".repeat(200_000), names("a")),
        "[fragment shader]\n".repeat(20_000) + &names("gl_"),
    ] {
        let error = link(&text).unwrap_err();
        assert!(error.kind == ErrorKind::Limit && error.message.contains("tokens"), "{}", error.message);
    }
}

#[test]
fn no_cut_or_missing_token_panics() {
    let text = "#version 120 \n #define F( a , b ) a ## b \n #if defined ( F ) \n layout ( location = 1 ) uniform struct { int i ; } \
        a [ 1 ] , b = F ( a , ) [ 0 ] ; \n #endif \n uniform sampler2DRect r ; void main ( ) { shadow2D ( r [ 0 ] , 1 ) ; }";
    let words: Vec<_> = text.split(' ').collect();
    for index in 0..words.len() {
        for kept in [words[..index].join(" "), [&words[..index], &words[index + 1..]].concat().join(" ")] {
            assert!(link(&format!("[fragment shader]\n{kept}")).is_err(), "{kept}");
        }
    }
}
