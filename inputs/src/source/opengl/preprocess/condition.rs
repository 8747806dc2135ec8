//! The integer expressions of `#if`, after macros are expanded.

use super::{Fault, Result, is_name};
use crate::source::opengl::token::{Kind, Token, text_at};
use crate::{Error, limits};

type Operator = (&'static str, u8, fn(i64, i64) -> Option<i64>);

/// Each with its precedence. `None` is a division by zero.
const OPERATORS: [Operator; 18] = [
    ("||", 1, |a, b| Some((a != 0 || b != 0).into())),
    ("&&", 2, |a, b| Some((a != 0 && b != 0).into())),
    ("|", 3, |a, b| Some(a | b)),
    ("^", 4, |a, b| Some(a ^ b)),
    ("&", 5, |a, b| Some(a & b)),
    ("==", 6, |a, b| Some((a == b).into())),
    ("!=", 6, |a, b| Some((a != b).into())),
    ("<", 7, |a, b| Some((a < b).into())),
    (">", 7, |a, b| Some((a > b).into())),
    ("<=", 7, |a, b| Some((a <= b).into())),
    (">=", 7, |a, b| Some((a >= b).into())),
    ("<<", 8, |a, b| Some(a.wrapping_shl(b as u32))),
    (">>", 8, |a, b| Some(a.wrapping_shr(b as u32))),
    ("+", 9, |a, b| Some(a.wrapping_add(b))),
    ("-", 9, |a, b| Some(a.wrapping_sub(b))),
    ("*", 10, |a, b| Some(a.wrapping_mul(b))),
    ("/", 10, i64::checked_div),
    ("%", 10, i64::checked_rem),
];

struct Parser<'t, 'a> {
    directive: &'t Token<'a>,
    rest: &'t [Token<'a>],
}

pub(super) fn evaluate(directive: &Token<'_>, tokens: &[Token<'_>]) -> Result<i64> {
    let mut parser = Parser { directive, rest: tokens };
    let value = parser.expression(0, 0)?;
    if !parser.rest.is_empty() {
        return Err(parser.unexpected());
    }
    value.ok_or_else(|| Fault::new(directive, "division by zero"))
}

impl Parser<'_, '_> {
    fn expression(&mut self, weakest: u8, depth: usize) -> Result<Option<i64>> {
        let mut left = self.operand(depth)?;
        while let Some(&(text, precedence, apply)) =
            OPERATORS.iter().find(|operator| operator.0 == text_at(self.rest, 0) && operator.1 > weakest)
        {
            self.rest = &self.rest[1..];
            left = match (text, left, self.expression(precedence, depth + 1)?) {
                ("&&", Some(0), _) => Some(0),
                ("||", Some(value), _) if value != 0 => Some(1),
                (_, left, right) => left.zip(right).and_then(|(left, right)| apply(left, right)),
            };
        }
        Ok(left)
    }

    fn operand(&mut self, depth: usize) -> Result<Option<i64>> {
        if depth > limits::MACRO_DEPTH {
            return Err(Fault::at(self.directive, Error::limit("levels of brackets", limits::MACRO_DEPTH)));
        }
        let starts_operand = |token: &Token<'_>| {
            is_name(token) || integer(token).is_some() || ["(", "+", "-", "~", "!"].contains(&token.text)
        };
        let (token, rest) =
            self.rest.split_first().filter(|(token, _)| starts_operand(token)).ok_or_else(|| self.unexpected())?;
        self.rest = rest;
        Ok(match token.text {
            "+" => self.operand(depth + 1)?,
            "-" => self.operand(depth + 1)?.map(i64::wrapping_neg),
            "~" => self.operand(depth + 1)?.map(|value| !value),
            "!" => self.operand(depth + 1)?.map(|value| (value == 0).into()),
            "(" => {
                let value = self.expression(0, depth + 1)?;
                if text_at(self.rest, 0) != ")" {
                    return Err(self.unexpected());
                }
                self.rest = &self.rest[1..];
                value
            }
            // A name that is no macro is zero.
            _ => integer(token).or(Some(0)),
        })
    }

    fn unexpected(&self) -> Box<Fault> {
        match self.rest.first() {
            Some(token) => Fault::new(self.directive, format_args!("unexpected `{}` in the condition", token.text)),
            None => Fault::new(self.directive, "the condition is not complete"),
        }
    }
}

fn integer(token: &Token<'_>) -> Option<i64> {
    let digits = Some(token.text.trim_end_matches(['u', 'U'])).filter(|_| token.kind == Kind::Number)?;
    match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => i64::from_str_radix(&digits[2..], 16),
        [b'0', ..] => i64::from_str_radix(digits, 8),
        _ => digits.parse(),
    }
    .ok()
}
