//! The old texture functions, and rectangle samplers, which become two-dimensional ones with scaled coordinates.

use super::names::{Names, is_built_in_type};
use crate::source::opengl::PREFIX;
use crate::source::opengl::token::{Kind, Token, text_at};
use ahash::AHashMap;
use std::collections::BTreeSet;
use std::fmt::Write;

const DIMENSIONS: [&str; 8] = ["1DArray", "2DArray", "2DRect", "1D", "2D", "3D", "Cube", "Buffer"];
const VARIANTS: [&str; 6] = ["", "Proj", "Lod", "ProjLod", "Grad", "ProjGrad"];

/// Closes the call that widens an old shadow function's result, for a depth texture is read as luminance.
const LUMINANCE: (&str, &str) = ("vec4(vec3(", "), 1.0)");

/// How far to look for the end of a call's first argument.
const LONGEST_ARGUMENT: usize = 256;

pub(super) struct Textures<'a> {
    unit: usize,
    /// The declared types of the global samplers, and of the current function's parameters.
    globals: AHashMap<&'a str, &'a str>,
    parameters: AHashMap<&'a str, &'a str>,
    parentheses: usize,
    braces: usize,
    /// The depths of parentheses at which an old shadow function's call ends.
    shadow_calls: Vec<usize>,
    /// The functions that were called on rectangle samplers, each with the sampler's type.
    rectangle_calls: BTreeSet<(String, &'a str)>,
}

impl<'a> Textures<'a> {
    pub(super) fn new(unit: usize) -> Textures<'a> {
        let (globals, parameters, shadow_calls, rectangle_calls) = Default::default();
        Textures { unit, globals, parameters, parentheses: 0, braces: 0, shadow_calls, rectangle_calls }
    }

    /// Follows the brackets. The symbol has been written.
    pub(super) fn pass_symbol(&mut self, symbol: &str, out: &mut String) {
        match symbol {
            "(" => self.parentheses += 1,
            ")" => {
                self.parentheses = self.parentheses.saturating_sub(1);
                if self.shadow_calls.pop_if(|depth| *depth == self.parentheses).is_some() {
                    out.push_str(LUMINANCE.1);
                }
            }
            "{" => self.braces += 1,
            "}" | ";" => {
                self.braces = self.braces.saturating_sub((symbol == "}").into());
                if self.braces == 0 && !self.parameters.is_empty() {
                    self.parameters = AHashMap::new();
                }
            }
            _ => {}
        }
    }

    /// Writes what stands for the word at `at`, if it is a sampler's type or a texture function.
    pub(super) fn rewrite(&mut self, tokens: &[Token<'a>], at: usize, names: &Names<'_>, out: &mut String) -> bool {
        let word = tokens[at].text;
        if text_at(tokens, at + 1) != "(" {
            let is_opaque = word.len() >= "image1D".len() && is_built_in_type(word);
            if is_opaque {
                self.note_samplers(word, &tokens[at + 1..]);
                out.push_str(&word.replace("Rect", "").replace("ExternalOES", "2D"));
            }
            return is_opaque;
        }
        if !(word.starts_with("tex") || word.starts_with("shadow")) || names.defines_function(word) {
            return false;
        }
        let function = match modern_name(word) {
            Some(function) => function,
            None if word.starts_with("tex") => word.replace("QueryLOD", "QueryLod"),
            None => return false,
        };
        if word.starts_with("shadow") && !word.ends_with("EXT") {
            self.shadow_calls.push(self.parentheses);
            out.push_str(LUMINANCE.0);
        }
        match self.sampler_type(&tokens[at + 2..]).filter(|kind| kind.contains("Rect")) {
            Some(kind) => {
                let _ = write!(out, "{PREFIX}{function}Rect{}", self.unit);
                self.rectangle_calls.insert((function, kind));
            }
            None => out.push_str(&function),
        }
        true
    }

    fn note_samplers(&mut self, kind: &'a str, declarators: &[Token<'a>]) {
        let is_parameter = self.parentheses > 0;
        let samplers = if is_parameter { &mut self.parameters } else { &mut self.globals };
        let declarators = declarators.iter().take_while(|token| token.text != ";" && !is_built_in_type(token.text));
        let names = outside_indices(declarators).take(if is_parameter { 1 } else { usize::MAX });
        samplers.extend(names.filter(|token| token.kind == Kind::Word).map(|token| (token.text, kind)));
    }

    /// The declared type of a call's first argument: a variable or a member, perhaps with indices.
    fn sampler_type(&self, arguments: &[Token<'a>]) -> Option<&'a str> {
        let first =
            outside_indices(arguments.iter().take(LONGEST_ARGUMENT)).take_while(|t| !matches!(t.text, "," | ")"));
        let name = first.last()?.text;
        self.parameters.get(name).or(self.globals.get(name)).copied()
    }

    /// Defines the functions on rectangles. One that is left undefined is reported by glslang.
    pub(super) fn declare(&self, out: &mut String) {
        for (function, kind) in &self.rectangle_calls {
            let is_shadow = kind.ends_with("Shadow");
            let class = kind.split("sampler").next().unwrap_or("");
            let texel = if is_shadow { "float".into() } else { format!("{class}vec4") };
            let mut define = |result: &str, parameters: &str, body: &str| {
                let sampler = kind.replace("Rect", "");
                let _ = writeln!(
                    out,
                    "{result} {PREFIX}{function}Rect{}({sampler} s{parameters}) {{ {body}; }}",
                    self.unit
                );
            };
            let (base, offset) = function.strip_suffix("Offset").map_or((&**function, ""), |base| (base, ", ivec2 o"));
            let scale = |w: &str| {
                let shift = if offset.is_empty() { String::new() } else { format!(" + vec2(o){w}") };
                format!("p.xy = (p.xy{shift}) / vec2(textureSize(s, 0)); return")
            };
            // A rectangle has one level, so gradients do not matter.
            let (base, gradients) = base.strip_suffix("Grad").map_or((base, ""), |base| (base, ", vec2 dx, vec2 dy"));
            let parameters = |size: u32| format!(", vec{size} p{gradients}{offset}");
            match base {
                "textureSize" => define("ivec2", "", "return textureSize(s, 0)"),
                "texelFetch" if offset.is_empty() => define(&texel, ", ivec2 p", "return texelFetch(s, p, 0)"),
                "texelFetch" => define(&texel, ", ivec2 p, ivec2 o", "return texelFetch(s, p + o, 0)"),
                "texture" => {
                    define(&texel, &parameters(2 + u32::from(is_shadow)), &(scale("") + " textureLod(s, p, 0.0)"))
                }
                "textureProj" => {
                    for (size, w) in [(4, " * p.w"), (3, " * p.z")].into_iter().take(if is_shadow { 1 } else { 2 }) {
                        define(&texel, &parameters(size), &(scale(w) + " textureProjLod(s, p, 0.0)"));
                    }
                }
                "textureGather" if is_shadow => {
                    define("vec4", &format!(", vec2 p, float r{offset}"), &(scale("") + " textureGather(s, p, r)"));
                }
                "textureGather" => {
                    define(&texel, &parameters(2), &(scale("") + " textureGather(s, p)"));
                    let choice: String = (1..4).map(|c| format!(" c == {c} ? textureGather(s, p, {c}) :")).collect();
                    define(&texel, &(parameters(2) + ", int c"), &(scale("") + &choice + " textureGather(s, p)"));
                }
                _ => {}
            }
        }
    }
}

/// Leaves out square brackets and what is in them.
fn outside_indices<'t, 'a: 't>(tokens: impl Iterator<Item = &'t Token<'a>>) -> impl Iterator<Item = &'t Token<'a>> {
    let mut depth = 0;
    tokens.filter(move |token| {
        depth += i32::from(token.text == "[") - i32::from(token.text == "]");
        depth == 0 && token.text != "]"
    })
}

/// `texture2DProjLodEXT` is `textureProjLod` now, `shadow1D` is `texture`, and `texelFetch2D` is `texelFetch`.
fn modern_name(old: &str) -> Option<String> {
    let families =
        [("textureSize", "textureSize"), ("texelFetch", "texelFetch"), ("texture", "texture"), ("shadow", "texture")];
    let (rest, family) = families.iter().find_map(|(prefix, family)| Some((old.strip_prefix(prefix)?, family)))?;
    let rest = DIMENSIONS.iter().find_map(|dimension| rest.strip_prefix(dimension))?;
    let variant = rest.trim_end_matches("ARB").trim_end_matches("EXT");
    VARIANTS.contains(&variant.trim_end_matches("Offset")).then(|| format!("{family}{variant}"))
}
