//! Reads the rule language of `rules/README.md`.

#[derive(Clone)]
pub enum Term {
    /// `x`, or `#x` for a constant.
    Name {
        name: String,
        constant: bool,
    },
    Undef,
    Integer(i64),
    Float(f64),
    /// A Rust expression.
    Computed(String),
    Apply {
        op: String,
        width: Option<u32>,
        once: bool,
        operands: Vec<Term>,
    },
}

pub struct Rule {
    pub text: String,
    pub pattern: Term,
    pub result: Term,
    pub breaks: Vec<String>,
    pub guard: Option<String>,
}

/// The rules of one line: none for a comment, and one per choice for `for A,B in a,b c,d: RULE`.
pub fn parse_line(line: &str) -> Result<Vec<Rule>, String> {
    let line = line.trim();
    if line.is_empty() || line.starts_with(';') {
        return Ok(Vec::new());
    }
    let Some(rest) = line.strip_prefix("for ") else { return parse_rule(line).map(|rule| vec![rule]) };
    let (head, body) = rest.split_once(": ").ok_or("`for` lacks its colon")?;
    let (names, choices) = head.split_once(" in ").ok_or("`for` lacks `in`")?;
    let fill = |choice: &str| {
        names.split(',').zip(choice.split(',')).fold(body.to_string(), |text, (name, word)| text.replace(name, word))
    };
    choices.split_whitespace().map(|choice| parse_rule(&fill(choice))).collect()
}

fn parse_rule(text: &str) -> Result<Rule, String> {
    let (rule, guard) = text.split_once(" if ").map_or((text, None), |(rule, guard)| (rule, Some(guard.into())));
    let (rule, breaks) = rule.split_once(" breaks ").unwrap_or((rule, ""));
    let (pattern, result) = rule.split_once("=>").ok_or("no `=>`")?;
    let whole = |mut side: &str| {
        let term = parse_term(&mut side)?;
        if side.trim().is_empty() { Ok(term) } else { Err(format!("stray `{side}`")) }
    };
    let breaks = breaks.split_whitespace().map(str::to_uppercase).collect();
    Ok(Rule { text: text.into(), pattern: whole(pattern)?, result: whole(result)?, breaks, guard })
}

fn word<'a>(rest: &mut &'a str) -> &'a str {
    let word;
    (word, *rest) = rest.split_at(rest.find([' ', ')']).unwrap_or(rest.len()));
    word
}

fn parse_term(rest: &mut &str) -> Result<Term, String> {
    *rest = rest.trim_start();
    if let Some(inner) = rest.strip_prefix('{') {
        let expression;
        (expression, *rest) = inner.split_once('}').ok_or("no `}`")?;
        return Ok(Term::Computed(expression.into()));
    }
    if let Some(inner) = rest.strip_prefix('(') {
        *rest = inner;
        let head = word(rest);
        let plain = head.replace('!', "");
        let (op, width) = plain.split_once('.').unwrap_or((&plain, ""));
        let mut operands = Vec::new();
        while !rest.starts_with(')') {
            operands.push(parse_term(rest)?);
        }
        *rest = &rest[1..];
        return Ok(Term::Apply {
            op: op.to_uppercase(),
            width: width.parse().ok(),
            once: head.contains('!'),
            operands,
        });
    }
    let word = word(rest);
    let integer = word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| i64::from_str_radix(digits, 16));
    Ok(match (word, integer, word.parse()) {
        ("", ..) => return Err("a term is missing".into()),
        ("undef", ..) => Term::Undef,
        (_, Ok(number), _) => Term::Integer(number),
        (_, _, Ok(number)) => Term::Float(number),
        _ => Term::Name { name: word.trim_start_matches('#').into(), constant: word.starts_with('#') },
    })
}
