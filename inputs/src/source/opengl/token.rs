//! GLSL's tokens, and the scanner that finds them.

use bumpalo::Bump;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Number,
    Symbol,
    /// In double quotes, which the text includes.
    Quoted,
    /// A macro's name inside its own expansion, which is never expanded.
    Frozen,
    /// Follows the expansion of the macro that the text names.
    MacroEnd,
    /// Text that the rewrite made, and leaves alone.
    Made,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) text: &'a str,
    pub(super) line: u32,
    pub(super) file: u32,
    pub(super) kind: Kind,
    pub(super) starts_line: bool,
    pub(super) follows_space: bool,
}

impl<'a> Token<'a> {
    /// Another token in this one's place.
    pub(super) fn with(self, kind: Kind, text: &'a str) -> Token<'a> {
        Token { kind, text, ..self }
    }
}

/// The text of a token, or nothing past either end.
pub(super) fn text_at<'a>(tokens: &[Token<'a>], index: usize) -> &'a str {
    tokens.get(index).map_or("", |token| token.text)
}

/// The index of the first token that is one of `wanted` and is inside no bracket that `tokens` opens.
pub(super) fn find_outside_brackets(tokens: &[Token<'_>], wanted: &[&str]) -> Option<usize> {
    let mut depth = 0;
    tokens.iter().position(|token| {
        if token.kind != Kind::Symbol {
            return false;
        }
        let is_found = depth <= 0 && wanted.contains(&token.text);
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
        is_found
    })
}

/// Scans a text whose lines end in line feeds. Comments count as spaces.
#[derive(Clone)]
pub(super) struct Scanner<'a> {
    text: &'a str,
    position: usize,
    line: u32,
    file: u32,
    /// Where lines were joined, last first.
    joints: Vec<usize>,
    starts_line: bool,
    /// The line of a comment that never ends.
    pub(super) open_comment: Option<u32>,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(mut text: &'a str, file: u32, line: u32, arena: &'a Bump) -> Scanner<'a> {
        let mut joints = Vec::new();
        if text.contains("\\\n") {
            joints.extend(text.match_indices("\\\n").enumerate().map(|(count, (at, _))| at - 2 * count));
            joints.reverse();
            text = arena.alloc_str(&text.replace("\\\n", ""));
        }
        Scanner { text, position: 0, line, file, joints, starts_line: true, open_comment: None }
    }

    fn skip_space(&mut self) {
        loop {
            let rest = &self.text.as_bytes()[self.position..];
            self.position += match rest {
                [b'\n', ..] => {
                    (self.line, self.starts_line) = (self.line + 1, true);
                    1
                }
                [b' ' | b'\t' | 0x0b | 0x0c, ..] => 1,
                [b'/', b'/', ..] => memchr::memchr(b'\n', rest).unwrap_or(rest.len()),
                [b'/', b'*', comment @ ..] => {
                    let end = memchr::memmem::find(comment, b"*/");
                    self.open_comment = end.is_none().then_some(self.line);
                    let length = end.map_or(rest.len(), |end| end + 4);
                    self.line += memchr::memchr_iter(b'\n', &rest[..length]).count() as u32;
                    length
                }
                _ => return,
            };
        }
    }
}

impl<'a> Iterator for Scanner<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let before = self.position;
        self.skip_space();
        let start = self.position;
        while self.joints.pop_if(|joint| *joint <= start).is_some() {
            self.line += 1;
        }
        let (kind, length) = measure(&self.text[start..])?;
        self.position += length;
        let (text, starts_line) = (&self.text[start..self.position], std::mem::take(&mut self.starts_line));
        Some(Token { text, line: self.line, file: self.file, kind, starts_line, follows_space: start > before })
    }
}

/// The kind and length of the token that `text` starts with.
pub(super) fn measure(text: &str) -> Option<(Kind, usize)> {
    let bytes = text.as_bytes();
    let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    Some(match bytes {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let is_decimal = !matches!(bytes, [b'0', b'x' | b'X', ..]);
            let continues = |pair: &[u8]| match *pair {
                [b'e' | b'E', b'+' | b'-'] => is_decimal,
                _ => is_letter(pair[1]) || pair[1] == b'.',
            };
            (Kind::Number, 1 + bytes.windows(2).take_while(|pair| continues(pair)).count())
        }
        [first, ..] if is_letter(*first) => (Kind::Word, bytes.iter().take_while(|&&byte| is_letter(byte)).count()),
        [b'"', rest @ ..] => match memchr::memchr2(b'"', b'\n', rest) {
            Some(end) if rest[end] == b'"' => (Kind::Quoted, end + 2),
            _ => (Kind::Symbol, 1),
        },
        [b'<', b'<', b'=', ..] | [b'>', b'>', b'=', ..] => (Kind::Symbol, 3),
        [b'+' | b'-' | b'*' | b'/' | b'%' | b'<' | b'>' | b'=' | b'!' | b'&' | b'|' | b'^', b'=', ..] => {
            (Kind::Symbol, 2)
        }
        [first @ (b'+' | b'-' | b'<' | b'>' | b'&' | b'|' | b'^' | b'#'), second, ..] if first == second => {
            (Kind::Symbol, 2)
        }
        _ => (Kind::Symbol, text.chars().next()?.len_utf8()),
    })
}
