//! Turns a call without arguments that is written several times in a row into a loop.
//!
//! The compiler inlines every call, so functions that each call the next twice would grow exponentially. It unrolls only
//! those loops that stay small.

use crate::source::opengl::PREFIX;
use crate::source::opengl::token::{Kind, Token};
use ahash::AHashSet;
use bumpalo::Bump;

pub(super) fn roll<'a>(tokens: &mut Vec<Token<'a>>, arena: &'a Bump) {
    let call = |at: usize| match tokens.get(at..at + 4)? {
        [name, open, close, end] if end.text == ";" && close.text == ")" && open.text == "(" => Some(name.text),
        _ => None,
    };
    let mut own = AHashSet::new();
    let (mut out, mut copied, mut at) = (Vec::new(), 0, 1);
    while at < tokens.len() {
        let before = tokens[at - 1].text;
        // Built-in functions are not inlined, and some are not allowed in a loop.
        own.extend((before == "void").then_some(tokens[at].text));
        let name = call(at).filter(|name| matches!(before, ";" | "{" | "}") && own.contains(name));
        let count = (0..).take_while(|index| name.is_some() && call(at + 4 * index) == name).count();
        if count > 1 {
            let header = format!("for (int {PREFIX}0 = 0; {PREFIX}0 < {count}; {PREFIX}0++)");
            out.extend(&tokens[copied..at]);
            out.push(tokens[at].with(Kind::Made, arena.alloc_str(&header)));
            copied = at + 4 * (count - 1);
        }
        at += (4 * count).max(1);
    }
    tokens.splice(..copied, out);
}
