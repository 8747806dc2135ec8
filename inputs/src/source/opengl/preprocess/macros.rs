//! Macros and their expansion, by C's rules.

use super::{Fault, Result, extensions, is_name};
use crate::source::opengl::Version;
use crate::source::opengl::allowance::Allowance;
use crate::source::opengl::token::{Kind, Token, measure, text_at};
use crate::{Error, limits};
use ahash::AHashMap;
use bumpalo::Bump;

#[derive(Clone, Copy)]
struct Macro<'a> {
    /// `None` for a macro that takes no parentheses.
    parameters: Option<&'a [&'a str]>,
    body: &'a [Token<'a>],
    is_expanding: bool,
}

pub(super) struct Macros<'a, 'w> {
    table: AHashMap<&'a str, Macro<'a>>,
    pub(super) version: Version,
    pub(super) is_compatibility: bool,
    /// What `__LINE__` adds to a token's line.
    pub(super) line_offset: i64,
    /// `defined` is an operator.
    in_condition: bool,
    allowance: &'w mut Allowance,
    arena: &'a Bump,
}

/// Expansions that are yet to be read, then the rest of the text.
struct Input<'a, 't> {
    /// Last first.
    pending: Vec<Token<'a>>,
    rest: std::slice::Iter<'t, Token<'a>>,
}

/// The name that a directive is about.
pub(super) fn name<'a>(directive: &Token<'a>, rest: &[Token<'a>]) -> Result<&'a str> {
    let name = rest.first().filter(|token| is_name(token)).map(|token| token.text);
    name.ok_or_else(|| Fault::new(directive, format_args!("#{} needs a name", directive.text)))
}

impl<'a, 'w> Macros<'a, 'w> {
    pub(super) fn new(
        version: Version,
        first_line: u32,
        allowance: &'w mut Allowance,
        arena: &'a Bump,
    ) -> Macros<'a, 'w> {
        let (table, line_offset) = (AHashMap::new(), 1 - i64::from(first_line));
        Macros { table, version, is_compatibility: false, line_offset, in_condition: false, allowance, arena }
    }

    pub(super) fn define(&mut self, directive: &Token<'a>, rest: &[Token<'a>]) -> Result<()> {
        let (name, mut body, mut parameters) = (name(directive, rest)?, &rest[1..], None);
        if body.first().is_some_and(|token| token.text == "(" && !token.follows_space) {
            let end = body.iter().position(|token| token.text == ")");
            let list = end.map(|end| &body[1..end]).filter(|list| {
                list.is_empty()
                    || list.split(|token| token.text == ",").all(|part| matches!(part, [one] if is_name(one)))
            });
            let list = list.ok_or_else(|| Fault::new(directive, "expected a list of the macro's parameters"))?;
            parameters = Some(&*self.arena.alloc_slice_fill_iter(list.iter().step_by(2).map(|token| token.text)));
            body = &body[list.len() + 2..];
        }
        self.table.insert(name, Macro { parameters, body: self.arena.alloc_slice_copy(body), is_expanding: false });
        Ok(())
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.table.remove(name);
    }

    pub(super) fn is_defined(&self, name: &str) -> bool {
        self.table.contains_key(name) || self.predefined(name, 0, 0).is_some()
    }

    fn predefined(&self, name: &str, file: u32, line: u32) -> Option<i64> {
        let Version { number, is_es } = self.version;
        match name {
            "__LINE__" => Some(i64::from(line).wrapping_add(self.line_offset)),
            "__FILE__" => Some(file.into()),
            "__VERSION__" => Some(number.into()),
            "GL_ES" => is_es.then_some(1),
            "GL_FRAGMENT_PRECISION_HIGH" => (is_es || number >= 130).then_some(1),
            "GL_core_profile" => (!is_es && number >= 150).then_some(1),
            "GL_compatibility_profile" => self.is_compatibility.then_some(1),
            _ => (name.starts_with("GL_") && extensions::is_offered(name, is_es)).then_some(1),
        }
    }

    pub(super) fn expand(&mut self, tokens: &[Token<'a>], out: &mut Vec<Token<'a>>) -> Result<()> {
        self.expand_within(tokens, out, 0)
    }

    pub(super) fn expand_condition(&mut self, tokens: &[Token<'a>]) -> Result<Vec<Token<'a>>> {
        let mut out = Vec::new();
        self.in_condition = true;
        self.expand(tokens, &mut out)?;
        self.in_condition = false;
        Ok(out)
    }

    fn expand_within(&mut self, tokens: &[Token<'a>], out: &mut Vec<Token<'a>>, depth: usize) -> Result<()> {
        let mut input = Input { pending: Vec::new(), rest: tokens.iter() };
        while let Some(token) = self.next(&mut input) {
            if token.kind != Kind::Word {
                out.push(token);
                continue;
            }
            match self.table.get(token.text).copied() {
                _ if self.in_condition && token.text == "defined" => out.push(self.defined(token, &mut input)?),
                None => out.push(match self.predefined(token.text, token.file, token.line) {
                    Some(value) => token.with(Kind::Number, self.arena.alloc_str(&value.to_string())),
                    None => token,
                }),
                Some(Macro { is_expanding: true, .. }) => out.push(token.with(Kind::Frozen, token.text)),
                Some(Macro { parameters: Some(_), .. }) if input.peek() != "(" => out.push(token),
                Some(found) => {
                    let expansion = self.call(&token, found, &mut input, depth)?;
                    self.set_expanding(token.text, true);
                    input.pending.push(token.with(Kind::MacroEnd, token.text));
                    input.pending.extend(expansion.iter().rev().map(|made| token.with(made.kind, made.text)));
                }
            }
        }
        Ok(())
    }

    fn next(&mut self, input: &mut Input<'a, '_>) -> Option<Token<'a>> {
        while let Some(token) = input.pending.pop() {
            if token.kind != Kind::MacroEnd {
                return Some(token);
            }
            self.set_expanding(token.text, false);
        }
        input.rest.next().copied()
    }

    fn set_expanding(&mut self, name: &str, is_expanding: bool) {
        if let Some(found) = self.table.get_mut(name) {
            found.is_expanding = is_expanding;
        }
    }

    fn defined(&mut self, operator: Token<'a>, input: &mut Input<'a, '_>) -> Result<Token<'a>> {
        let count = if input.peek() == "(" { 3 } else { 1 };
        let operand: Vec<_> = (0..count).map_while(|_| self.next(input)).collect();
        match operand.get(count / 2).filter(|name| is_name(name) && (count == 1 || text_at(&operand, 2) == ")")) {
            Some(name) => Ok(operator.with(Kind::Number, if self.is_defined(name.text) { "1" } else { "0" })),
            None => Err(Fault::new(&operator, "`defined` needs a name")),
        }
    }

    /// The macro's body with its arguments in place.
    fn call(
        &mut self,
        at: &Token<'a>,
        found: Macro<'a>,
        input: &mut Input<'a, '_>,
        depth: usize,
    ) -> Result<Vec<Token<'a>>> {
        if depth == limits::MACRO_DEPTH {
            return Err(Fault::at(at, Error::limit("levels of macro calls", limits::MACRO_DEPTH)));
        }
        let arguments = found.parameters.map(|names| self.arguments(at, names.len(), input)).transpose()?;
        let (parameters, arguments) = (found.parameters.unwrap_or(&[]), arguments.unwrap_or_default());
        let mut result = Vec::with_capacity(found.body.len());
        // Where the left operand of a `##` starts. An empty argument leaves nothing to paste.
        let mut operand = 0;
        for (index, token) in found.body.iter().enumerate().filter(|(_, token)| token.text != "##") {
            let (start, is_right) = (result.len(), text_at(found.body, index.wrapping_sub(1)) == "##");
            match parameters.iter().position(|&name| name == token.text).map(|index| &arguments[index]) {
                None => result.push(*token),
                Some(argument) if is_right || text_at(found.body, index + 1) == "##" => result.extend(argument),
                Some(argument) => self.expand_within(argument, &mut result, depth + 1)?,
            }
            self.charge(at, 1 + parameters.len() / 16)?;
            self.allowance.spend_on(&result[start..]).map_err(|error| Fault::at(at, error))?;
            if !is_right {
                operand = start;
            } else if operand < start && start < result.len() {
                let right = result.remove(start);
                result[start - 1] = self.paste(at, result[start - 1].text, right.text)?;
            }
        }
        Ok(result)
    }

    fn arguments(&mut self, at: &Token<'a>, count: usize, input: &mut Input<'a, '_>) -> Result<Vec<Vec<Token<'a>>>> {
        let (mut arguments, mut current, mut depth) = (Vec::new(), Vec::new(), 0);
        self.next(input);
        loop {
            let token = self.next(input).ok_or_else(|| Fault::new(at, "this macro's arguments never end"))?;
            self.charge(at, 1)?;
            match token.text {
                "," if depth == 0 => arguments.push(std::mem::take(&mut current)),
                ")" if depth == 0 => break,
                text => {
                    depth += i32::from(text == "(") - i32::from(text == ")");
                    current.push(token);
                }
            }
        }
        if count > 0 || !current.is_empty() || !arguments.is_empty() {
            arguments.push(current);
        }
        if arguments.len() != count {
            return Err(Fault::new(at, format_args!("`{}` takes {count} arguments, not {}", at.text, arguments.len())));
        }
        Ok(arguments)
    }

    fn paste(&mut self, at: &Token<'a>, left: &str, right: &str) -> Result<Token<'a>> {
        self.charge(at, left.len() + right.len())?;
        let text = &*self.arena.alloc_str(&[left, right].concat());
        match measure(text) {
            Some((kind, length)) if length == text.len() => Ok(at.with(kind, text)),
            _ => Err(Fault::new(at, format_args!("`{left}` and `{right}` do not paste into one token"))),
        }
    }

    pub(super) fn charge(&mut self, at: &Token<'a>, tokens: usize) -> Result<()> {
        self.allowance.spend(tokens).map_err(|error| Fault::at(at, error))
    }
}

impl<'a> Input<'a, '_> {
    fn peek(&self) -> &'a str {
        let pending = self.pending.iter().rev().filter(|token| token.kind != Kind::MacroEnd);
        pending.chain(self.rest.clone()).next().map_or("", |token| token.text)
    }
}
