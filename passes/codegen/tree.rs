//! Turns rules into one decision tree per operation, which reads each operand's producer once.

use crate::syntax::{Rule, Term};
use std::collections::BTreeSet;

/// A test checks this list against the table of operations.
const COMMUTATIVE: &str = "IADD IMUL UMUL_HIGH IMUL_HIGH IMIN IMAX UMIN UMAX UADD_SAT IADD_SAT SDOT4 UDOT4 AND OR XOR \
                           IEQ INE FEQ FNEU FNE FADD FMUL FFMA FMIN FMAX";

/// One order of a pattern's commutative operands. A place such as `x10` is operand 0 of the root's operand 1.
#[derive(Clone, Default)]
struct Variant {
    rule: usize,
    /// The producer that each place must have, parents first.
    shape: Vec<(String, String)>,
    conditions: Vec<String>,
    /// Name, place, and whether it is a constant.
    names: Vec<(String, String, bool)>,
    /// The places of the operations below the root.
    inner: Vec<String>,
}

fn is_constant(term: &Term) -> bool {
    matches!(term, Term::Integer(_) | Term::Float(_) | Term::Name { constant: true, .. })
}

/// Extends `variant` in every way in which `term` can match at `place`.
fn match_at(term: &Term, place: &str, mut variant: Variant) -> Vec<Variant> {
    if is_constant(term) {
        variant.shape.push((place.into(), "CONST".into()));
    }
    match term {
        Term::Name { name, constant } => match variant.names.iter().find(|(known, ..)| known == name) {
            Some((_, first, _)) => variant.conditions.push(format!("{first} == {place}")),
            None => variant.names.push((name.clone(), place.into(), *constant)),
        },
        Term::Undef => variant.shape.push((place.into(), "UNDEF".into())),
        Term::Integer(number) => variant.conditions.push(format!("self.is_integer({place}, {number})")),
        Term::Float(number) => variant.conditions.push(format!("self.is_float({place}, {number:?})")),
        Term::Computed(_) => panic!("a pattern computes nothing"),
        Term::Apply { op, width, once, operands } => {
            variant.shape.push((place.into(), op.clone()));
            let ty = if place == "x" { "ty".into() } else { format!("self.ty({place})") };
            variant.conditions.extend(width.map(|bits| format!("{ty} == Type::of_bits({bits})")));
            variant.conditions.extend(once.then(|| format!("self.is_used_once({place})")));
            variant.inner.extend((place != "x").then(|| place.into()));
            // The builder puts constants last. Two names that are new here match in either order alike.
            let is_new = |term: &Term| matches!(term, Term::Name { name, .. } if variant.names.iter().all(|known| known.0 != *name));
            let symmetric = place == "x" && operands.iter().all(is_new);
            let swaps = COMMUTATIVE.split(' ').any(|name| name == op) && !is_constant(&operands[1]) && !symmetric;
            let in_order = |order: &[usize; 3]| {
                operands.iter().zip(order).fold(vec![variant.clone()], |variants, (operand, index)| {
                    variants
                        .into_iter()
                        .flat_map(|variant| match_at(operand, &format!("{place}{index}"), variant))
                        .collect()
                })
            };
            return [[0, 1, 2], [1, 0, 2]][..1 + usize::from(swaps)].iter().flat_map(in_order).collect();
        }
    }
    vec![variant]
}

/// Makes each call of a plain function in a rule's Rust expression a call of the builder's method.
fn expression(text: &str) -> String {
    let is_name = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '.' | ':');
    let qualify = |piece: &str| {
        let is_call = piece.ends_with('(') && piece.starts_with(char::is_lowercase) && !piece.contains(['.', ':']);
        format!("{}{piece}", if is_call { "self." } else { "" })
    };
    text.split_inclusive(|letter| !is_name(letter)).map(qualify).collect()
}

/// A term as a Rust constant. Its Rust expressions go to `computed`.
fn term_data(term: &Term, variant: &Variant, computed: &mut Vec<String>) -> String {
    match term {
        Term::Name { name, .. } => {
            let index = variant.names.iter().position(|known| known.0 == *name);
            format!("Term::Bound({})", index.unwrap_or_else(|| panic!("`{name}` is not in its pattern")))
        }
        Term::Undef => "Term::Apply(UNDEF, None, &[])".into(),
        Term::Integer(number) => format!("Term::Integer({number})"),
        Term::Float(number) => format!("Term::Float({number:?})"),
        Term::Computed(text) => {
            computed.push(format!("({}) as u64", expression(text)));
            format!("Term::Computed({})", computed.len() - 1)
        }
        Term::Apply { op, width, operands, .. } => {
            let operands: Vec<_> = operands.iter().map(|operand| term_data(operand, variant, computed)).collect();
            let width = width.map_or("None".into(), |bits| format!("Some(Type::of_bits({bits}))"));
            format!("Term::Apply({op}, {width}, &[{}])", operands.join(", "))
        }
    }
}

fn broken(rule: &Rule) -> String {
    rule.breaks.iter().fold("0".into(), |bits, name| format!("{bits} | breaks::{name}"))
}

/// The code that checks what the tree has not, and rewrites.
fn leaf(rule: &Rule, variant: &Variant) -> String {
    let bind = |(name, place, constant): &(String, String, bool)| {
        if *constant {
            format!("let {name} = self.constant_bits({place}); ")
        } else {
            format!("let {name} = {place}; ")
        }
    };
    let bindings: String = variant.names.iter().map(bind).collect();
    let places: Vec<_> = variant.names.iter().map(|(_, place, _)| place.as_str()).collect();
    let mut conditions = variant.conditions.clone();
    conditions.extend(rule.guard.iter().map(|guard| format!("({})", expression(guard))));
    let is_float = |op: &str| op.starts_with('F') && op != "FIND_LSB" || op.ends_with("_TO_F");
    let mut flags = "Modifiers::NONE";
    if let Some((place, op)) = variant.shape.iter().find(|(_, op)| is_float(op)) {
        let sample = if op.starts_with('F') || place == "x" { format!("{place}0") } else { place.clone() };
        let inner = variant.inner.join(", ");
        conditions.push(format!(
            "let Some(flags) = self.permit({}, flags, &[{inner}], [ty, self.ty({sample})])",
            broken(rule)
        ));
        flags = "flags";
    }
    let mut computed = Vec::new();
    let result = match term_data(&rule.result, variant, &mut computed) {
        _ if let Term::Name { name, .. } = &rule.result => {
            format!("Some({})", variant.names.iter().find(|known| known.0 == *name).expect("it has a number").1)
        }
        data => format!("self.rewrite(&{data}, ty, &[{}], &[{}], {flags})", places.join(", "), computed.join(", ")),
    };
    let conditions = if conditions.is_empty() { "true".into() } else { conditions.join(" && ") };
    let note = format!("#[cfg(test)] self.scratch.fired.push({});", variant.rule);
    format!("{{ {bindings}if {conditions} {{ {note} return {result}; }} }}\n")
}

/// Tries `variants` in order, except that all which next test the same place share one `match`.
fn decide(rules: &[Rule], mut variants: Vec<(usize, &Variant)>, out: &mut String) {
    while let Some(&(tested, first)) = variants.first() {
        let Some((place, _)) = first.shape.get(tested) else {
            *out += &leaf(&rules[first.rule], variants.remove(0).1);
            continue;
        };
        let next = |&(tested, variant): &(usize, &Variant)| variant.shape.get(tested).cloned();
        let mut group: Vec<_> =
            variants.extract_if(.., |entry| next(entry).is_some_and(|test| test.0 == *place)).collect();
        *out += &format!("match self.shader.producer({place}) {{\n");
        while let Some(test) = group.first().and_then(next) {
            let arm = group.extract_if(.., |entry| next(entry).as_ref() == Some(&test));
            let arm = arm.map(|(tested, variant)| (tested + 1, variant)).collect();
            *out += &format!("{} => {{\n", test.1);
            if !matches!(test.1.as_str(), "CONST" | "UNDEF") {
                *out += &format!("let [{place}0, {place}1, {place}2] = self.operands_of({place});\n");
            }
            decide(rules, arm, out);
            *out += "}\n";
        }
        *out += "_ => {}\n}\n";
    }
}

fn collect_ops<'a>(term: &'a Term, ops: &mut BTreeSet<&'a str>) {
    if let Term::Apply { op, operands, .. } = term {
        ops.insert(op);
        operands.iter().for_each(|operand| collect_ops(operand, ops));
    }
}

/// What a variant asks of the root's operands, as a row of `FIRST_TESTS`.
fn first_test(variant: &Variant) -> String {
    let producer = |place: &str| match variant.shape.iter().find(|test| test.0 == place) {
        Some((_, op)) => format!("Some({op})"),
        None => "None".into(),
    };
    let has = |text: &str| variant.conditions.iter().any(|condition| condition.starts_with(text));
    let (op, producers) = (&variant.shape[0].1, ["x0", "x1", "x2"].map(producer).join(", "));
    let (needs_equal, counts_uses) = (variant.conditions.contains(&"x0 == x1".into()), has("self.is_used_once"));
    format!(
        "FirstTest {{ op: {op}, producers: [{producers}], needs_equal: {needs_equal}, counts_uses: {counts_uses} }},\n"
    )
}

pub fn generate(rules: &[Rule]) -> String {
    let (mut ops, mut variants, mut table) = (BTreeSet::from(["CONST", "UNDEF"]), Vec::new(), String::new());
    for (index, rule) in rules.iter().enumerate() {
        [&rule.pattern, &rule.result].into_iter().for_each(|term| collect_ops(term, &mut ops));
        let found = match_at(&rule.pattern, "x", Variant { rule: index, ..Variant::default() });
        let pattern = term_data(&rule.pattern, &found[0], &mut Vec::new());
        let constants: Vec<_> = found[0].names.iter().map(|name| name.2).collect();
        table += &format!("({:?}, {pattern}, &{constants:?}, {}),\n", rule.text, broken(rule));
        variants.extend(found);
    }
    let mut out: String = ops.iter().map(|op| format!("const {op}: Op = named({op:?});\n")).collect();
    let tests: String = variants.iter().map(first_test).collect::<BTreeSet<_>>().into_iter().collect();
    out += &format!("const FIRST_TESTS: &[FirstTest] = &[\n{tests}];\n");
    out += "#[allow(unused, non_snake_case, clippy::all)] impl Builder<'_> {\n";
    let parameters = "ty: Type, x0: Value, x1: Value, x2: Value, flags: Modifiers) -> Option<Value>";
    let mut roots = String::new();
    for root in variants.iter().map(|variant| &variant.shape[0].1).collect::<BTreeSet<_>>() {
        roots += &format!("({root}, |builder, ty, x0, x1, x2, flags| builder.rules_{root}(ty, x0, x1, x2, flags)),\n");
        out += &format!("#[inline(always)] fn rules_{root}(&mut self, {parameters} {{\n");
        let own = variants.iter().filter(|variant| variant.shape[0].1 == *root);
        decide(rules, own.map(|variant| (1, variant)).collect(), &mut out);
        out += "None\n}\n";
    }
    out += &format!("}}\nconst ROOTS: &[(Op, RuleTree)] = &[\n{roots}];\n");
    out += &format!("#[cfg(test)] pub(super) const COMMUTATIVE: &str = {COMMUTATIVE:?};\n");
    out + &format!(
        "#[cfg(test)] #[allow(clippy::all)] pub(super) const RULES: &[(&str, Term, &[bool], u8)] = &[\n{table}];\n"
    )
}
