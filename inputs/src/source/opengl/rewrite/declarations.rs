//! Rewrites the global declarations that Vulkan's GLSL has no form for.

use super::built_ins::BuiltIns;
use crate::source::opengl::INITIALIZER_PREFIX;
use crate::source::opengl::allowance::Allowance;
use crate::source::opengl::token::{Kind, Token, find_outside_brackets, text_at};
use bumpalo::Bump;
use kiln_engine::pipeline::Stage;

pub(super) fn rewrite<'a>(
    stage: Stage,
    mut tokens: &[Token<'a>],
    built_ins: &mut BuiltIns<'a>,
    allowance: &mut Allowance,
    arena: &'a Bump,
) -> Vec<Token<'a>> {
    let mut out = Vec::with_capacity(tokens.len());
    while !tokens.is_empty() {
        let statement;
        (statement, tokens) = tokens.split_at(statement_length(tokens));
        let has = |word| statement.iter().any(|token| token.text == word);
        match statement {
            [.., vec4, name, end] if [vec4.text, name.text, end.text] == ["vec4", "gl_FragCoord", ";"] => {
                built_ins.origin_is_upper_left |= has("origin_upper_left");
                built_ins.centers_are_integers |= has("pixel_center_integer");
            }
            // Blending is not the shader's work.
            [layout, _, first, ..] if layout.text == "layout" && first.text.starts_with("blend_support_") => {}
            // Only old versions allow an input to be invariant, and there it has no effect.
            [first, _, _] if first.text == "invariant" && stage == Stage::Fragment => {}
            [first, rest @ ..] if first.text == "invariant" && (has("in") || stage == Stage::Fragment) => {
                out.extend(rest)
            }
            _ if split_initializers(statement, &mut out, allowance, arena).is_some() => {}
            _ => out.extend(statement),
        }
    }
    out
}

/// A statement ends with a semicolon, or with the body of a function.
fn statement_length(tokens: &[Token<'_>]) -> usize {
    let end = match find_outside_brackets(tokens, &[";", "{"]) {
        Some(open) if tokens[open].text == "{" && text_at(tokens, open.wrapping_sub(1)) == ")" => {
            find_outside_brackets(&tokens[open + 1..], &["}"]).map(|close| open + 1 + close)
        }
        _ => find_outside_brackets(tokens, &[";"]),
    };
    end.map_or(tokens.len(), |end| end + 1)
}

/// Turns `uniform T x = value;` into a private variable with that value, which glslang folds and the linker reads, and
/// a uniform of the same size. Writes nothing and returns `None` for any other statement, or when the allowance runs out.
fn split_initializers<'a>(
    statement: &[Token<'a>],
    out: &mut Vec<Token<'a>>,
    allowance: &mut Allowance,
    arena: &'a Bump,
) -> Option<()> {
    let (end, mut rest) = statement.split_last().filter(|(end, _)| end.text == ";")?;
    let made = |at: &Token<'a>, text: &str| at.with(Kind::Made, arena.alloc_str(text));
    let mut is_uniform = false;
    loop {
        is_uniform |= text_at(rest, 0) == "uniform";
        rest = match text_at(rest, 0) {
            "uniform" | "lowp" | "mediump" | "highp" => &rest[1..],
            "layout" => &rest[2 + find_outside_brackets(rest.get(2..)?, &[")"])? + 1..],
            _ => break,
        };
    }
    find_outside_brackets(rest, &["="]).filter(|_| is_uniform)?;

    let mut result = Vec::new();
    let mut element = rest[0];
    if element.text == "struct" {
        let open = rest.iter().position(|token| token.text == "{")?;
        let close = open + 1 + find_outside_brackets(&rest[open + 1..], &["}"])?;
        element =
            if open == 2 { rest[1] } else { made(end, &format!("{INITIALIZER_PREFIX}0{}", text_at(rest, close + 1))) };
        result.extend([rest[0], element].iter().chain(&rest[open..=close]).chain([end]));
        rest = &rest[close..];
    }
    let (shared_sizes, mut rest) = split_sizes(&rest[1..]);
    while let Some(name) = rest.first() {
        let length = find_outside_brackets(rest, &[","]).unwrap_or(rest.len());
        let (own_sizes, value) = split_sizes(rest.get(1..length)?);
        let sizes = own_sizes.iter().chain(shared_sizes);
        let (start, uniform) = (result.len(), [made(name, "uniform"), element, *name]);
        if value.is_empty() {
            result.extend(uniform.iter().chain(sizes).chain([end]));
        } else {
            let holder = format!("{INITIALIZER_PREFIX}{}", name.text);
            result.extend([element, made(name, &holder)].iter().chain(sizes).chain(value).chain([end]).chain(&uniform));
            // The initialiser may be all that gives an array its size.
            let levels = 0..dimensions(own_sizes) + dimensions(shared_sizes);
            result.extend(levels.map(|level| made(name, &format!("[{holder}{}.length()]", "[0]".repeat(level)))));
            result.push(*end);
        }
        allowance.spend_on(&result[start..]).ok()?;
        rest = rest.get(length + 1..).unwrap_or(&[]);
    }
    out.append(&mut result);
    Some(())
}

/// The length of the first `[size]`, if the tokens start with one.
fn size_length(tokens: &[Token<'_>]) -> Option<usize> {
    Some(find_outside_brackets(tokens.get(1..).filter(|_| tokens[0].text == "[")?, &["]"])? + 2)
}

/// Splits off the leading `[size][size]...`.
fn split_sizes<'t, 'a>(tokens: &'t [Token<'a>]) -> (&'t [Token<'a>], &'t [Token<'a>]) {
    tokens.split_at(size_ends(tokens).last().unwrap_or(0))
}

fn dimensions(sizes: &[Token<'_>]) -> usize {
    size_ends(sizes).take(MOST_DIMENSIONS).count()
}

/// More than any array that fits in memory has, unless nearly all its sizes are 1.
const MOST_DIMENSIONS: usize = 64;

fn size_ends(tokens: &[Token<'_>]) -> impl Iterator<Item = usize> {
    std::iter::successors(size_length(tokens), |&end| Some(end + size_length(&tokens[end..])?))
}
