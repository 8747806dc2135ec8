//! Rewrites preprocessed GLSL of any OpenGL version as the GLSL that glslang takes for Vulkan.
//!
//! It needs no valid program: what it does not understand goes through, for glslang to report at the user's line.

mod built_ins;
mod declarations;
mod names;
mod per_vertex;
mod repeats;
mod textures;

use super::PREFIX;
use super::allowance::Allowance;
use super::preprocess::Preprocessed;
use super::token::{Kind, Token, text_at};
use crate::Error;
use built_ins::BuiltIns;
use bumpalo::Bump;
use kiln_engine::pipeline::Stage;
use names::Names;
use std::fmt::Write;
use textures::Textures;

/// The file number of text that the user did not write.
const NO_FILE: u32 = i32::MAX as u32;

/// What a shader is rewritten as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// GLSL 1.40, the oldest for Vulkan. glslang parses a version's built-in constants anew for each shader, and this
    /// has a third as many.
    Oldest,
    /// GLSL 4.60, which has what drivers' extensions and leniency let a shader use.
    Newest,
    /// GLSL 4.60 with all the user's functions renamed, for a shader that replaces a built-in one.
    OwnFunctions,
}

/// The units of one stage.
pub(super) struct Rewriter<'a> {
    stage: Stage,
    units: Vec<Preprocessed<'a>>,
    built_ins: BuiltIns<'a>,
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(
        stage: Stage,
        mut units: Vec<Preprocessed<'a>>,
        allowance: &mut Allowance,
        arena: &'a Bump,
    ) -> Result<Rewriter<'a>, Error> {
        let mut built_ins = BuiltIns::new(stage);
        for unit in &mut units {
            per_vertex::rewrite(&mut unit.tokens, arena);
            unit.tokens = declarations::rewrite(stage, &unit.tokens, &mut built_ins, allowance, arena);
            repeats::roll(&mut unit.tokens, arena);
        }
        units.iter().for_each(|unit| built_ins.survey(&unit.tokens));
        // Each unit declares what any of them uses.
        allowance.spend(units.len().saturating_mul(built_ins.names().map(Allowance::cost).sum()))?;
        Ok(Rewriter { stage, units, built_ins })
    }

    pub(super) fn cheapest_form(&self) -> Form {
        let is_old = |unit: &Preprocessed<'_>| unit.version.as_desktop() <= 140 && !unit.has_later_conversions;
        let fits = matches!(self.stage, Stage::Vertex | Stage::Fragment) && self.units.iter().all(is_old);
        if fits { Form::Oldest } else { Form::Newest }
    }

    pub(super) fn texts(&self, form: Form) -> Vec<String> {
        let (units, terminates) = (self.units.iter().enumerate(), self.must_terminate());
        units.map(|(index, unit)| rewrite(self.stage, index, unit, &self.built_ins, form, terminates)).collect()
    }

    /// glslang makes a lane that discards go on as a helper, whereas OpenGL ends it. In a loop it might then never end.
    fn must_terminate(&self) -> bool {
        let has =
            |words: &[&str]| self.units.iter().flat_map(|unit| &unit.tokens).any(|token| words.contains(&token.text));
        self.stage == Stage::Fragment && has(&["discard"]) && has(&["for", "while"])
    }
}

fn rewrite(
    stage: Stage,
    index: usize,
    unit: &Preprocessed<'_>,
    built_ins: &BuiltIns<'_>,
    form: Form,
    terminates: bool,
) -> String {
    let tokens = &unit.tokens[..];
    let names = Names::survey(tokens, unit.version, form == Form::OwnFunctions);
    let mut textures = Textures::new(index);
    let mut body = Text { text: String::with_capacity(tokens.len() * 6), file: NO_FILE, line: 1 };
    let (epilogue, mut defines_main) = (built_ins.epilogue(), false);
    let (mut in_layout, mut in_precision) = (false, false);
    for (at, token) in tokens.iter().enumerate() {
        let (word, is_call) = (token.text, text_at(tokens, at + 1) == "(");
        if in_precision {
            in_precision = word != ";";
            continue;
        }
        body.move_to(token);
        let out = &mut body.text;
        if !matches!(token.kind, Kind::Word | Kind::Frozen) {
            in_layout &= word != ")";
            out.push_str(word);
            textures.pass_symbol(word, out);
            continue;
        }
        match word {
            // Vulkan has only the standard layouts.
            "shared" | "packed" if in_layout => out.push_str("std140"),
            // In `layout(binding = N)`, only `N` is the user's name.
            _ if in_layout && matches!(text_at(tokens, at - 1), "(" | ",") => out.push_str(word),
            _ if names.must_rename(word, is_call) => out.extend([PREFIX, word]),
            "layout" => {
                in_layout = is_call;
                out.push_str(word);
            }
            "discard" if terminates => out.push_str("terminateInvocation"),
            "attribute" => out.push_str("in"),
            "varying" => out.push_str(if stage == Stage::Fragment { "in" } else { "out" }),
            // Vulkan would honour them, but on the desktop they mean nothing.
            "precision" if !unit.version.is_es => in_precision = true,
            "lowp" | "mediump" | "highp" if !unit.version.is_es => {}
            "main" if is_call && !epilogue.is_empty() => {
                defines_main |= tokens[at..].iter().take(5).any(|token| token.text == "{");
                out.extend([PREFIX, word]);
            }
            _ if built_ins.rewrite(word, is_call, &names, out) => {}
            _ if textures.rewrite(tokens, at, &names, out) => {}
            _ => out.push_str(word),
        }
    }

    let mut text = String::from(match form {
        Form::Oldest => "#version 140\n#extension GL_ARB_explicit_attrib_location : enable\n",
        Form::Newest | Form::OwnFunctions => "#version 460\n",
    });
    if terminates {
        text.push_str("#extension GL_EXT_terminate_invocation : enable\n");
    }
    for (place, directive) in &unit.directives {
        let _ = writeln!(text, "#line {} {}\n{directive}", place.line, place.file);
    }
    let _ = writeln!(text, "#line 1 {NO_FILE}");
    built_ins.declare(&names, &mut text);
    textures.declare(&mut text);
    text.push_str(&body.text);
    if defines_main {
        let _ = write!(text, "\n#line 1 {NO_FILE}\nvoid main() {{ {PREFIX}main(); {epilogue}}}");
    }
    text + "\n"
}

/// Text that keeps each token on its line.
struct Text {
    text: String,
    file: u32,
    line: u32,
}

impl Text {
    fn move_to(&mut self, token: &Token<'_>) {
        let stands_alone =
            |byte: Option<&u8>| matches!(byte, Some(b'(' | b')' | b'[' | b']' | b'{' | b'}' | b',' | b';'));
        match token.line.wrapping_sub(self.line) {
            // glslang pays for each character, and these never join with a neighbour.
            0 if token.file == self.file
                && stands_alone(self.text.as_bytes().last()) | stands_alone(token.text.as_bytes().first()) => {}
            0 if token.file == self.file => self.text.push(' '),
            gap @ 1..32 if token.file == self.file => self.text.extend((0..gap).map(|_| '\n')),
            _ => _ = writeln!(self.text, "\n#line {} {}", token.line, token.file),
        }
        (self.file, self.line) = (token.file, token.line);
    }
}
