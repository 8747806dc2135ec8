//! The members of `gl_PerVertex` that Vulkan lacks become arrays of their own.
//!
//! `gl_in[i].gl_FrontColor` is then `gl_FrontColorIn[i]`, and `gl_out[i].gl_FrontColor` is `gl_FrontColor[i]`.

use super::built_ins::is_varying;
use crate::source::opengl::INPUT_SUFFIX;
use crate::source::opengl::token::{Token, find_outside_brackets, text_at};
use bumpalo::Bump;

pub(super) fn rewrite<'a>(tokens: &mut Vec<Token<'a>>, arena: &'a Bump) {
    if !tokens.iter().any(|token| matches!(token.text, "gl_in" | "gl_out" | "gl_PerVertex")) {
        return;
    }
    let mut is_dropped = vec![false; tokens.len()];
    // For each bracket that is open, the token before it.
    let mut open = Vec::new();
    for at in 0..tokens.len() {
        match tokens[at].text {
            "[" => open.push(at.wrapping_sub(1)),
            "]" => {
                let (Some(array), member) = (open.pop(), text_at(tokens, at + 2)) else { continue };
                let name = text_at(tokens, array);
                if matches!(name, "gl_in" | "gl_out") && text_at(tokens, at + 1) == "." && is_varying(member) {
                    let suffix = if name == "gl_in" { INPUT_SUFFIX } else { "" };
                    tokens[array].text = arena.alloc_str(&[member, suffix].concat());
                    is_dropped[at + 1..at + 3].fill(true);
                }
            }
            "{" if text_at(tokens, at.wrapping_sub(1)) == "gl_PerVertex" => drop_members(tokens, at, &mut is_dropped),
            _ => {}
        }
    }
    let mut is_dropped = is_dropped.into_iter();
    tokens.retain(|_| is_dropped.next() == Some(false));
}

/// Takes them out of a redeclaration, which goes too if it has no others.
fn drop_members(tokens: &[Token<'_>], brace: usize, is_dropped: &mut [bool]) {
    let length = tokens[brace + 1..].iter().take_while(|token| !matches!(token.text, "{" | "}")).count();
    let (mut start, mut keeps_any) = (brace + 1, false);
    for member in tokens[start..start + length].split_inclusive(|token| token.text == ";") {
        let is_gone = member.iter().any(|token| is_varying(token.text));
        is_dropped[start..start + member.len()].fill(is_gone);
        (start, keeps_any) = (start + member.len(), keeps_any || !is_gone);
    }
    if !keeps_any && text_at(tokens, start) == "}" {
        // The longest end is `} gl_in[N];`.
        let end = find_outside_brackets(&tokens[start + 1..tokens.len().min(start + 8)], &[";"]);
        is_dropped[brace.saturating_sub(2)..=end.map_or(start, |end| start + 1 + end)].fill(true);
    }
}
