//! GLSL's preprocessor. Every token keeps the file and line that the user wrote it on, whatever `#line` says.

mod condition;
mod extensions;
mod macros;

pub use extensions::offers_extension;

use super::allowance::Allowance;
use super::token::{Kind, Scanner, Token, text_at};
use super::{Unit, Version};
use crate::source::include::Includes;
use crate::source::text::error_at;
use crate::{Error, ErrorKind};
use bumpalo::Bump;
use macros::Macros;

const VERSIONS: [u32; 13] = [110, 120, 130, 140, 150, 330, 400, 410, 420, 430, 440, 450, 460];
const ES_VERSIONS: [u32; 4] = [100, 300, 310, 320];

pub(super) struct Preprocessed<'a> {
    pub(super) tokens: Vec<Token<'a>>,
    pub(super) version: Version,
    /// An extension brings the implicit conversions of GLSL 4.00, which can change what a call means.
    pub(super) has_later_conversions: bool,
    /// The lines of `#extension` and `#pragma` that glslang must see, each with a token that gives its place.
    pub(super) directives: Vec<(Token<'a>, String)>,
}

/// An error at a token's file and line.
struct Fault {
    file: u32,
    line: u32,
    error: Error,
}

impl Fault {
    fn new(at: &Token<'_>, message: impl std::fmt::Display) -> Box<Fault> {
        Fault::at(at, Error::new(ErrorKind::Source, message))
    }

    fn at(at: &Token<'_>, error: Error) -> Box<Fault> {
        Box::new(Fault { file: at.file, line: at.line, error })
    }
}

type Result<T> = std::result::Result<T, Box<Fault>>;

/// An open `#if`.
struct Branch<'a> {
    start: Token<'a>,
    is_active: bool,
    /// No later alternative can be taken.
    is_decided: bool,
    has_else: bool,
}

struct Preprocessor<'a, 'i, 'f> {
    macros: Macros<'a, 'i>,
    /// Text that is not yet expanded. It waits so that a macro's arguments may span lines and conditionals.
    waiting: Vec<Token<'a>>,
    result: Preprocessed<'a>,
    includes: &'i mut Includes<'f>,
    arena: &'a Bump,
}

pub(super) fn run<'a>(
    unit: &Unit<'a>,
    version: Version,
    defines: &[(String, String)],
    includes: &mut Includes<'_>,
    allowance: &mut Allowance,
    arena: &'a Bump,
) -> std::result::Result<Preprocessed<'a>, Error> {
    let result = Preprocessed { tokens: Vec::new(), version, has_later_conversions: false, directives: Vec::new() };
    let macros = Macros::new(version, unit.first_line, allowance, arena);
    let mut preprocessor = Preprocessor { macros, waiting: Vec::new(), result, includes, arena };
    let mut lines = defines.iter().map(|(name, value)| &*arena.alloc_str(&format!("#define {name} {value}")));
    let outcome = lines
        .try_for_each(|line| preprocessor.read(Scanner::new(line, 0, 0, arena), 0))
        .and_then(|()| preprocessor.read(Scanner::new(unit.text, 0, unit.first_line, arena), 0));
    let Preprocessor { result, includes, .. } = preprocessor;
    outcome.map(|()| result).map_err(|fault| {
        let located = error_at(&includes.files[fault.file as usize], fault.line, &fault.error);
        Error { kind: fault.error.kind, ..located }
    })
}

impl<'a> Preprocessor<'a, '_, '_> {
    fn read(&mut self, mut scanner: Scanner<'a>, depth: usize) -> Result<()> {
        let (mut branches, mut line) = (Vec::<Branch<'a>>::new(), Vec::new());
        let mut next = self.scan(&mut scanner)?;
        let file = next.map_or(0, |token| token.file);
        while let Some(token) = next {
            next = self.scan(&mut scanner)?;
            let is_active = branches.last().is_none_or(|branch| branch.is_active);
            if !(token.starts_line && token.text == "#") {
                self.waiting.extend(is_active.then_some(token));
                continue;
            }
            line.clear();
            while let Some(token) = next.filter(|token| !token.starts_line) {
                line.push(token);
                next = self.scan(&mut scanner)?;
            }
            match line.split_first() {
                Some((name, rest)) if ["if", "ifdef", "ifndef", "elif", "else", "endif"].contains(&name.text) => {
                    self.branch(name, rest, is_active, &mut branches)?;
                }
                Some((name, rest)) if is_active => self.directive(name, rest, depth)?,
                _ => {}
            }
        }
        if let Some(line) = scanner.open_comment {
            return Err(Box::new(Fault {
                file,
                line,
                error: Error::new(ErrorKind::Source, "this comment never ends"),
            }));
        }
        branches.last().map_or_else(|| self.flush(), |branch| Err(Fault::new(&branch.start, "this has no #endif")))
    }

    fn scan(&mut self, scanner: &mut Scanner<'a>) -> Result<Option<Token<'a>>> {
        scanner.next().map(|token| self.macros.charge(&token, Allowance::cost(token.text)).map(|()| token)).transpose()
    }

    fn flush(&mut self) -> Result<()> {
        self.macros.expand(&self.waiting, &mut self.result.tokens)?;
        self.waiting.clear();
        Ok(())
    }

    fn branch(
        &mut self,
        name: &Token<'a>,
        rest: &[Token<'a>],
        is_active: bool,
        open: &mut Vec<Branch<'a>>,
    ) -> Result<()> {
        if name.text.starts_with("if") {
            open.push(Branch { start: *name, is_active: false, is_decided: !is_active, has_else: false });
        }
        let Some(branch) = open.last_mut().filter(|branch| !branch.has_else || name.text == "endif") else {
            return Err(Fault::new(name, format_args!("this #{} has no #if", name.text)));
        };
        branch.is_active = match name.text {
            "endif" => return Ok(_ = open.pop()),
            _ if branch.is_decided => false,
            "else" => true,
            "if" | "elif" => condition::evaluate(name, &self.macros.expand_condition(rest)?)? != 0,
            _ => self.macros.is_defined(macros::name(name, rest)?) == (name.text == "ifdef"),
        };
        branch.is_decided |= branch.is_active;
        branch.has_else = name.text == "else";
        Ok(())
    }

    fn directive(&mut self, name: &Token<'a>, rest: &[Token<'a>], depth: usize) -> Result<()> {
        self.flush()?;
        match name.text {
            "define" => self.macros.define(name, rest)?,
            "undef" => self.macros.remove(macros::name(name, rest)?),
            "version" => {
                let number = text_at(rest, 0).parse().unwrap_or(0);
                let is_es = ES_VERSIONS.contains(&number);
                if !is_es && !VERSIONS.contains(&number) {
                    return Err(Fault::new(name, "GLSL has no such version"));
                }
                self.result.version = Version { number, is_es };
                self.macros.version = self.result.version;
                self.macros.is_compatibility = text_at(rest, 1) == "compatibility";
            }
            "extension" if extensions::is_absorbed(text_at(rest, 0)) => {
                self.result.has_later_conversions |= extensions::adds_conversions(text_at(rest, 0));
            }
            "pragma" if !["STDGL", "use_vulkan_memory_model"].contains(&text_at(rest, 0)) => {}
            "extension" | "pragma" => self.result.directives.push((*name, format!("#{} {}", name.text, spell(rest)))),
            "line" => {
                let number = condition::evaluate(name, self.macros.expand_condition(rest)?.get(..1).unwrap_or(&[]));
                // Before GLSL 3.30, the number is that of the directive's own line.
                let is_next = self.result.version.is_es || self.result.version.number >= 330;
                self.macros.line_offset = number.unwrap_or(0).wrapping_sub(i64::from(name.line) + i64::from(is_next));
            }
            "include" => {
                let spelled = spell(rest);
                let Some(file) = spelled.split(['"', '<', '>']).nth(1) else {
                    return Err(Fault::new(name, "expected a file's name in quotes or angle brackets"));
                };
                let beside = spelled.starts_with('"').then_some(name.file as usize);
                let (number, text) = self.includes.open(file, beside, depth + 1).map_err(|e| Fault::at(name, e))?;
                let outer = std::mem::take(&mut self.macros.line_offset);
                self.read(Scanner::new(self.arena.alloc_str(&text), number as u32, 1, self.arena), depth + 1)?;
                self.macros.line_offset = outer;
            }
            "error" => return Err(Fault::new(name, format_args!("#error {}", spell(rest)))),
            other => return Err(Fault::new(name, format_args!("#{other} is not a directive"))),
        }
        Ok(())
    }
}

fn spell(tokens: &[Token<'_>]) -> String {
    let parts = tokens.iter().flat_map(|token| [if token.follows_space { " " } else { "" }, token.text]);
    parts.collect::<String>().trim_start().into()
}

fn is_name(token: &Token<'_>) -> bool {
    matches!(token.kind, Kind::Word | Kind::Frozen)
}
