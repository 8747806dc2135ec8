//! The built-in variables that Vulkan lacks. Those in use are declared as ordinary inputs, outputs and uniforms.

use super::names::Names;
use crate::source::opengl::token::{Token, text_at};
use crate::source::opengl::{INPUT_SUFFIX, PREFIX};
use kiln_engine::pipeline::Stage;
use std::collections::BTreeMap;
use std::fmt::Write;

/// Texture coordinates, texture units, lights, clip planes and draw buffers.
const ARRAY_LENGTH: u32 = 8;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Attribute,
    Varying,
    /// A varying of each vertex of a patch or primitive.
    VertexInput,
    /// With its layout.
    Color(&'static str),
    Uniform,
}

/// The role, the type, whether it is an array, and the names without `gl_`.
const VARIABLES: [(Role, &str, bool, &str); 25] = [
    (Role::Attribute, "vec4", false, "Vertex Color SecondaryColor"),
    (Role::Attribute, "vec4", false, "MultiTexCoord0 MultiTexCoord1 MultiTexCoord2 MultiTexCoord3"),
    (Role::Attribute, "vec4", false, "MultiTexCoord4 MultiTexCoord5 MultiTexCoord6 MultiTexCoord7"),
    (Role::Attribute, "vec3", false, "Normal"),
    (Role::Attribute, "float", false, "FogCoord"),
    (Role::Varying, "vec4", false, "FrontColor BackColor FrontSecondaryColor BackSecondaryColor ClipVertex"),
    (Role::Varying, "vec4", true, "TexCoord"),
    (Role::Varying, "float", false, "FogFragCoord"),
    (Role::Color("location = 0"), "vec4", false, "FragColor"),
    (Role::Color("location = 0"), "vec4", true, "FragData"),
    (Role::Color("location = 0, index = 1"), "vec4", false, "SecondaryFragColorEXT"),
    (Role::Uniform, "mat3", false, "NormalMatrix"),
    (Role::Uniform, "float", false, "NormalScale FramebufferHeight"),
    (Role::Uniform, "int", false, "NumSamples"),
    (Role::Uniform, "vec4", true, "ClipPlane TextureEnvColor EyePlaneS EyePlaneT EyePlaneR EyePlaneQ"),
    (Role::Uniform, "vec4", true, "ObjectPlaneS ObjectPlaneT ObjectPlaneR ObjectPlaneQ"),
    (Role::Uniform, "gl_DepthRangeParameters", false, "DepthRange"),
    (Role::Uniform, "gl_PointParameters", false, "Point"),
    (Role::Uniform, "gl_MaterialParameters", false, "FrontMaterial BackMaterial"),
    (Role::Uniform, "gl_LightSourceParameters", true, "LightSource"),
    (Role::Uniform, "gl_LightModelParameters", false, "LightModel"),
    (Role::Uniform, "gl_LightModelProducts", false, "FrontLightModelProduct BackLightModelProduct"),
    (Role::Uniform, "gl_LightProducts", true, "FrontLightProduct BackLightProduct"),
    (Role::Uniform, "gl_FogParameters", false, "Fog"),
    (Role::Color("location = 0, index = 1"), "vec4", true, "SecondaryFragDataEXT"),
];

/// Each also comes with `Inverse`, `Transpose` and `InverseTranspose`.
const MATRICES: [&str; 4] = ["ModelViewMatrix", "ProjectionMatrix", "ModelViewProjectionMatrix", "TextureMatrix"];

const STRUCTURES: [(&str, &str); 8] = [
    ("gl_DepthRangeParameters", "float near, far, diff;"),
    (
        "gl_PointParameters",
        "float size, sizeMin, sizeMax, fadeThresholdSize, distanceConstantAttenuation, distanceLinearAttenuation, \
        distanceQuadraticAttenuation;",
    ),
    ("gl_MaterialParameters", "vec4 emission, ambient, diffuse, specular; float shininess;"),
    (
        "gl_LightSourceParameters",
        "vec4 ambient, diffuse, specular, position, halfVector; vec3 spotDirection; float spotExponent, spotCutoff, \
        spotCosCutoff, constantAttenuation, linearAttenuation, quadraticAttenuation;",
    ),
    ("gl_LightModelParameters", "vec4 ambient;"),
    ("gl_LightModelProducts", "vec4 sceneColor;"),
    ("gl_LightProducts", "vec4 ambient, diffuse, specular;"),
    ("gl_FogParameters", "vec4 color; float density, start, end, scale;"),
];

const REPLACEMENTS: [(&str, &str); 10] = [
    // Its origin is the top of the point, and row 0 is the bottom of the window.
    ("gl_PointCoord", "vec2(gl_PointCoord.x, 1.0 - gl_PointCoord.y)"),
    ("gl_VertexID", "gl_VertexIndex"),
    ("gl_InstanceID", "gl_InstanceIndex"),
    ("gl_InstanceIDARB", "gl_InstanceIndex"),
    ("gl_FragDepthEXT", "gl_FragDepth"),
    ("gl_MaxLights", "8"),
    ("gl_MaxClipPlanes", "8"),
    ("gl_MaxTextureUnits", "8"),
    ("gl_MaxTextureCoords", "8"),
    ("gl_MaxVaryingFloats", "gl_MaxVaryingComponents"),
];

/// Functions that are gone, and their result types. OpenGL lets the noise functions return zero.
const NOISE: [(&str, &str); 4] = [("noise1", "float"), ("noise2", "vec2"), ("noise3", "vec3"), ("noise4", "vec4")];

pub(super) fn is_varying(word: &str) -> bool {
    let mut names = VARIABLES.iter().filter(|row| row.0 == Role::Varying).flat_map(|row| row.3.split(' '));
    word.strip_prefix("gl_").is_some_and(|word| names.any(|name| name == word))
}

/// What the units of one stage use.
pub(super) struct BuiltIns<'a> {
    stage: Stage,
    /// Each name, with the length that its indices need.
    used: BTreeMap<&'a str, u32>,
    pub(super) origin_is_upper_left: bool,
    pub(super) centers_are_integers: bool,
}

impl<'a> BuiltIns<'a> {
    pub(super) fn new(stage: Stage) -> BuiltIns<'a> {
        BuiltIns { stage, used: BTreeMap::new(), origin_is_upper_left: false, centers_are_integers: false }
    }

    pub(super) fn survey(&mut self, tokens: &[Token<'a>]) {
        for (at, token) in tokens.iter().enumerate() {
            let needed: &[&str] = match token.text {
                "ftransform" => &["gl_ModelViewProjectionMatrix", "gl_Vertex"],
                "gl_FragCoord" if self.origin_is_upper_left => &["gl_FramebufferHeight"],
                word if word.starts_with("gl_") => &[self.canonical(word)],
                word if word.starts_with("noise") => &[word],
                _ => continue,
            };
            let index = text_at(tokens, at + 2).parse::<u32>().ok().filter(|_| text_at(tokens, at + 3) == "]");
            let length = index.map_or(ARRAY_LENGTH, |index| index.min(ARRAY_LENGTH - 1) + 1);
            for &name in needed {
                self.used.entry(name).and_modify(|most| *most = length.max(*most)).or_insert(length);
            }
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.used.keys().copied()
    }

    /// A fragment shader's colours are those of the front face, as two-sided lighting is off.
    fn canonical<'w>(&self, word: &'w str) -> &'w str {
        match word {
            "gl_Color" if self.stage == Stage::Fragment => "gl_FrontColor",
            "gl_SecondaryColor" if self.stage == Stage::Fragment => "gl_FrontSecondaryColor",
            _ => word,
        }
    }

    /// The role, the type, and whether it is an array, if this stage has such a variable.
    fn variable(&self, name: &str) -> Option<(Role, &'static str, bool)> {
        if let Some(varying) = name.strip_suffix(INPUT_SUFFIX).filter(|&varying| is_varying(varying)) {
            let (_, kind, is_array) = self.variable(varying)?;
            return Some((Role::VertexInput, kind, is_array));
        }
        let name = name.strip_prefix("gl_")?;
        let matrix = name.trim_end_matches("Transpose").trim_end_matches("Inverse");
        if MATRICES.contains(&matrix) {
            return Some((Role::Uniform, "mat4", matrix == "TextureMatrix"));
        }
        let &(role, kind, is_array, _) = VARIABLES.iter().find(|row| row.3.split(' ').any(|known| known == name))?;
        let exists = match role {
            Role::Attribute => self.stage == Stage::Vertex,
            Role::Varying | Role::VertexInput => self.stage != Stage::Compute,
            Role::Color(_) => self.stage == Stage::Fragment,
            Role::Uniform => true,
        };
        exists.then_some((role, kind, is_array))
    }

    /// Writes what stands for `word`, if it is one of the built-ins.
    pub(super) fn rewrite(&self, word: &str, is_call: bool, names: &Names<'_>, out: &mut String) -> bool {
        if !word.starts_with("gl_") {
            let is_gone = is_call && (word == "ftransform" || NOISE.iter().any(|noise| noise.0 == word));
            let clamps = is_call && word == "EmitVertex" && self.colors().next().is_some();
            if !(is_gone || clamps) || names.defines_function(word) {
                return false;
            }
            out.extend([PREFIX, word]);
        } else if let Some((_, new)) = REPLACEMENTS.iter().find(|row| row.0 == word) {
            out.push_str(new);
        } else if word == "gl_FragCoord" && (self.origin_is_upper_left || self.centers_are_integers) {
            let flip = if self.origin_is_upper_left { "kiln_gl_FramebufferHeight - " } else { "" };
            let shift = if self.centers_are_integers { " - 0.5" } else { "" };
            let _ = write!(out, "vec4({word}.x{shift}, {flip}{word}.y{shift}, {word}.zw)");
        } else if self.variable(self.canonical(word)).is_some() || STRUCTURES.iter().any(|row| row.0 == word) {
            out.extend([PREFIX, self.canonical(word)]);
        } else {
            return false;
        }
        true
    }

    /// Declares what the stage uses and this unit does not declare itself. The functions are macros, which units
    /// cannot define twice.
    pub(super) fn declare(&self, names: &Names<'_>, out: &mut String) {
        let variables: Vec<_> =
            self.used.iter().filter_map(|(name, length)| Some((name, length, self.variable(name)?))).collect();
        for (name, members) in STRUCTURES {
            if self.used.contains_key(name) || variables.iter().any(|variable| variable.2.1 == name) {
                let _ = writeln!(out, "struct {PREFIX}{name} {{ {members} }};");
            }
        }
        for (&name, &length, (role, kind, is_array)) in variables {
            let spellings = [name, "gl_Color", "gl_SecondaryColor"];
            if spellings.iter().any(|&word| self.canonical(word) == name && names.declares(word)) {
                continue;
            }
            let _ = match role {
                Role::Uniform => write!(out, "uniform "),
                Role::Color(layout) => write!(out, "layout({layout}) out "),
                Role::Varying if self.stage != Stage::Fragment => write!(out, "out "),
                Role::Varying | Role::VertexInput | Role::Attribute => write!(out, "in "),
            };
            let _ = write!(out, "{}{kind} {PREFIX}{name}", if kind.starts_with("gl_") { PREFIX } else { "" });
            let has_vertices = role == Role::VertexInput || role == Role::Varying && self.stage == Stage::TessControl;
            out.push_str(if has_vertices { "[]" } else { "" });
            let length = if has_vertices { ARRAY_LENGTH } else { length };
            let _ = if is_array { writeln!(out, "[{length}];") } else { writeln!(out, ";") };
        }
        if self.used.contains_key("gl_Vertex") {
            let _ = writeln!(
                out,
                "#define {PREFIX}ftransform() ({PREFIX}gl_ModelViewProjectionMatrix * {PREFIX}gl_Vertex)"
            );
        }
        if self.stage == Stage::Geometry {
            let _ = writeln!(out, "#define {PREFIX}EmitVertex() ({}EmitVertex())", self.clamps(','));
        }
        for (name, kind) in NOISE.iter().filter(|noise| self.used.contains_key(noise.0)) {
            let _ = writeln!(out, "#define {PREFIX}{name}(x) ((x), {kind}(0))");
        }
    }

    fn colors(&self) -> impl Iterator<Item = &str> {
        self.names().filter(|name| name.ends_with("Color") && is_varying(name))
    }

    /// OpenGL clamps the colours of a vertex.
    fn clamps(&self, separator: char) -> String {
        self.colors().map(|name| format!("{PREFIX}{name} = clamp({PREFIX}{name}, 0.0, 1.0){separator} ")).collect()
    }

    /// What must run after `main`.
    pub(super) fn epilogue(&self) -> String {
        if matches!(self.stage, Stage::Vertex | Stage::TessEval) { self.clamps(';') } else { String::new() }
    }
}
