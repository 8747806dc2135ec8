//! Folding and the algebraic rules, which `rules/README.md` describes.

use super::Builder;
use super::bounds::Range;
use crate::evaluate::{evaluate, from_f64, to_f64};
use crate::signature::{Role, Signature};
use kiln_engine::Value;
use kiln_engine::ir::{Constant, Definition, Modifiers, Op, Operands, Traits, Type};
use std::hint::select_unpredictable;

/// How deep the results of rules may themselves be rewritten.
const MAX_REWRITE_DEPTH: u32 = 5;

const RECENT_VALUES: usize = 100;

/// The float guarantees that a rule can break.
pub(super) mod breaks {
    pub const ROUNDING: u8 = 1;
    pub const SPECIALS: u8 = 2;
    pub const DENORMALS: u8 = 4;
}

/// One side of a rule.
#[derive(Debug)]
pub(super) enum Term {
    /// A matched value, by its number.
    Bound(usize),
    Integer(i64),
    Float(f64),
    /// A constant that the rule computes, by its number.
    Computed(usize),
    /// An operation, with its width where the rule gives one.
    Apply(Op, Option<Type>, &'static [Term]),
}

/// What a rule's pattern found.
struct Match<'a> {
    bound: &'a [Value],
    computed: &'a [u64],
    flags: Modifiers,
}

/// The operation that a rule calls `name`.
pub(super) const fn named(name: &str) -> Op {
    let mut index = 0;
    while !Op::ALL[index].info().name.eq_ignore_ascii_case(name) {
        index += 1;
    }
    Op::ALL[index]
}

/// What one form of a rule asks of the operands.
struct FirstTest {
    op: Op,
    producers: [Option<Op>; 3],
    /// The first two operands are one value.
    needs_equal: bool,
    counts_uses: bool,
}

/// Bits of `RULE_STARTS`. The lowest three stand for the rules that this producer at that operand is enough for.
/// Of the rules that test the first two operands, the first has one of `PAIRS` and the second the bit above it.
const PAIRS: u8 = 1 << 3 | 1 << 5;
/// A rule needs the first two operands to be equal.
const EQUAL: u8 = 1 << 7;

/// By whether use counts are known, operation and producer: how a rule can match with that producer at an operand.
static RULE_STARTS: [[[u8; Op::ALL.len()]; Op::Vector as usize]; 2] = {
    let (mut table, mut index) = ([[[0; Op::ALL.len()]; Op::Vector as usize]; 2], 0);
    while index < FIRST_TESTS.len() * 2 * Op::ALL.len() {
        let FirstTest { op, producers, needs_equal, counts_uses } = FIRST_TESTS[index / 2 / Op::ALL.len()];
        let (knows_uses, producer) = (index % 2, index / 2 % Op::ALL.len());
        const fn bit(wanted: Op, producer: usize, place: u8) -> u8 {
            ((wanted as usize == producer) as u8) << place
        }
        table[knows_uses][op as usize][producer] |= match producers {
            _ if counts_uses && knows_uses == 0 => 0,
            _ if needs_equal => EQUAL,
            [Some(a), Some(Op::Const), _] => bit(a, producer, 3) | bit(Op::Const, producer, 4),
            [Some(a), Some(b), _] => bit(a, producer, 5) | bit(b, producer, 6),
            [_, _, Some(c)] => bit(c, producer, 2),
            [Some(a), ..] => bit(a, producer, 0),
            [_, Some(b), _] => bit(b, producer, 1),
            _ => 1,
        };
        index += 1;
    }
    table
};

type RuleTree = fn(&mut Builder<'_>, Type, Value, Value, Value, Modifiers) -> Option<Value>;

/// By operation.
static RULE_TREES: [RuleTree; Op::Vector as usize] = {
    let (mut table, mut index) = ([(|_, _, _, _, _, _| None) as RuleTree; Op::Vector as usize], 0);
    while index < ROOTS.len() {
        table[ROOTS[index].0 as usize] = ROOTS[index].1;
        index += 1;
    }
    table
};

include!(concat!(env!("OUT_DIR"), "/rules.rs"));

impl Builder<'_> {
    /// Folds, rewrites, expands or appends arithmetic. All but the last are out of line, which keeps the usual path short.
    pub(super) fn compute(&mut self, op: Op, ty: Type, a: Value, b: Value, c: Value, flags: Modifiers) -> Value {
        let (traits, definitions) = (op.traits(), self.shader.column::<Definition>());
        let flags = flags | select_unpredictable(traits.has(Traits::FLOAT), self.float_flags, Modifiers::NONE);
        let producer = |value: Value| definitions.get(value.index()).map_or(Op::Undef, |definition| definition.op);
        let (a, b, third) = ((a, definitions[a.index()].op), (b, producer(b)), producer(c));
        // Older values go first, and constants last.
        let rank = |(value, producer): (Value, Op)| value.0 | u32::from(producer == Op::Const) << 31;
        let swaps = traits.has(Traits::COMMUTATIVE) & (rank(a) > rank(b));
        let (a, b) = (select_unpredictable(swaps, b, a), select_unpredictable(swaps, a, b));
        let (operands, [first, second, third]) = ([a.0, b.0, c], [a.1, b.1, third].map(|producer| producer as usize));
        let starts = &RULE_STARTS[usize::from(self.counts_uses)][op as usize];
        let (x, y) = (starts[first], starts[second]);
        let kinds = x & (1 | y >> 1 & PAIRS | (EQUAL * u8::from(a.0 == b.0))) | y & 2 | starts[third] & 4;
        let simpler = if first | second | third <= Op::Const as usize {
            return self.fold(op, ty, a.0, b.0, c);
        } else if kinds == 0 || self.rewrite_depth == MAX_REWRITE_DEPTH {
            None
        } else {
            RULE_TREES[op as usize](self, ty, a.0, b.0, c, flags)
        };
        if let Some(simpler) = simpler {
            return simpler;
        }
        if self.native.may_expand(op, ty) && self.needs_expansion(op, ty, a.0, b.0) {
            return self.expand(op, ty, a.0, b.0, c, flags);
        }
        self.number(op, ty, operands, flags)
    }

    /// An undefined operand counts as zero, unless the operation only moves bits.
    #[inline(never)]
    fn fold(&mut self, op: Op, ty: Type, a: Value, b: Value, c: Value) -> Value {
        let known = |value: Value| if value.is_some() { self.as_constant(value) } else { None };
        let (x, y, z) = (known(a), known(b), known(c));
        match op {
            Op::Select if x == Some(1) => b,
            Op::Select => c,
            Op::Low | Op::High | Op::Pack if x.or(y).is_none() => self.undef(ty),
            _ => {
                let bits = [x.unwrap_or(0), y.unwrap_or(0), z.unwrap_or(0)];
                self.constant(ty, evaluate(op, ty, self.ty(a), bits, self.fp_mode))
            }
        }
    }

    #[inline(always)]
    fn operands_of(&self, value: Value) -> [Value; 3] {
        self.shader.get::<Operands>(self.shader.definition(value)).0.padded()
    }

    #[inline(always)]
    fn constant_bits(&self, value: Value) -> u64 {
        self.shader.get::<Constant>(value).0
    }

    #[inline(always)]
    fn is_integer(&self, constant: Value, number: i64) -> bool {
        self.constant_bits(constant)
            == if number < 0 { number as u64 & self.ty(constant).mask() } else { number as u64 }
    }

    #[inline(always)]
    fn is_float(&self, constant: Value, number: f64) -> bool {
        let (ty, bits) = (self.ty(constant), self.constant_bits(constant));
        if ty == Type::B32 { bits == (number as f32).to_bits().into() } else { is_other_float(ty, bits, number) }
    }

    /// Whether nothing else uses the value, which is only known while lowering. It must also be recent: a rule computes it again
    /// here, and so keeps its operands alive until here.
    #[inline(always)]
    fn is_used_once(&self, value: Value) -> bool {
        self.shader.use_count(value) <= 1 && self.shader.count::<Value>() - value.index() <= RECENT_VALUES
    }

    /// The flags for a rule's result, if it may break the guarantees `broken` for floats of these two types.
    fn permit(&self, broken: u8, flags: Modifiers, inner: &[Value], types: [Type; 2]) -> Option<Modifiers> {
        let is_exact = |&value: &Value| self.shader.has(self.shader.definition(value), Modifiers::EXACT);
        let exact = flags.has(Modifiers::EXACT) || inner.iter().any(is_exact);
        let (info, width) = (&self.shader.info, types[0].halves | types[1].halves);
        let kept = u8::from(exact || info.preserve_specials & width != 0) * (breaks::ROUNDING | breaks::SPECIALS)
            + u8::from(info.must_flush & width != 0) * breaks::DENORMALS;
        (broken & kept == 0).then(|| Modifiers(flags.0 & Modifiers::RELAXED.0) | Modifiers::EXACT.when(exact))
    }

    #[inline(never)]
    fn rewrite(&mut self, term: &Term, ty: Type, bound: &[Value], computed: &[u64], flags: Modifiers) -> Option<Value> {
        self.rewrite_depth += 1;
        let value = self.instantiate(term, ty, &Match { bound, computed, flags });
        self.rewrite_depth -= 1;
        Some(value)
    }

    #[inline(always)]
    fn instantiate(&mut self, term: &Term, ty: Type, found: &Match<'_>) -> Value {
        match *term {
            Term::Bound(index) => found.bound[index],
            Term::Integer(number) => self.constant(ty, number as u64),
            Term::Float(number) => self.float(ty, number),
            Term::Computed(index) => self.constant(ty, found.computed[index]),
            Term::Apply(op, _, terms) => self.apply(op, ty, terms, found),
        }
    }

    fn apply(&mut self, op: Op, ty: Type, terms: &[Term], found: &Match<'_>) -> Value {
        let signature = Signature::of(op);
        let source = match op {
            Op::Pack => Some(Type::of_bits(ty.bits() / 2)),
            _ if signature.sources.is_empty() => None,
            _ => terms.iter().find_map(|term| self.type_of(term, found)),
        };
        let mut operands = [Value::NONE; 3];
        for (index, (operand, term)) in operands.iter_mut().zip(terms).enumerate() {
            *operand = match *term {
                Term::Bound(index) => found.bound[index],
                _ => self.instantiate(term, signature.operand_type(index, ty, source.unwrap_or(ty)), found),
            };
        }
        let separable =
            Modifiers::SEPARABLE.when(op == Op::FFma && ty == Type::B32 && !found.flags.has(Modifiers::EXACT));
        self.arithmetic(op, ty, operands, found.flags.when(op.is(Traits::FLOAT)) | separable)
    }

    /// The type of a term where it does not depend on the context.
    fn type_of(&self, term: &Term, found: &Match<'_>) -> Option<Type> {
        match *term {
            Term::Bound(index) => Some(self.ty(found.bound[index])),
            Term::Apply(op, None, terms) => match Signature::of(op) {
                &Signature { results: &[only], .. } => Some(only),
                Signature { roles, .. } => {
                    let mut alike = terms.iter().zip(roles).filter(|(_, role)| **role == Role::Result);
                    alike.find_map(|(term, _)| self.type_of(term, found))
                }
            },
            Term::Apply(_, width, _) => width,
            _ => None,
        }
    }

    /// Whether two constants as wide as `like` can be combined first. Huge ones are there to round or to scale.
    fn is_tame(&self, first: u64, second: u64, like: Value) -> bool {
        let ty = self.ty(like);
        let (least, most) = if ty == Type::B16 { (1.0 / 64.0, 128.0) } else { (1e-15, 1e6) };
        [first, second].iter().all(|&bits| (least..most).contains(&to_f64(ty, bits).abs()))
    }

    /// Whether a value is a product that nothing else uses, and so can fuse with its user.
    fn is_product(&self, value: Value) -> bool {
        self.shader.producer(value) == Op::FMul && self.is_used_once(value)
    }

    /// Whether a value is a short sum of such products alone.
    fn sums_products(&self, mut value: Value) -> bool {
        for _ in 0..MAX_REWRITE_DEPTH - 1 - self.rewrite_depth.min(MAX_REWRITE_DEPTH - 1) {
            let op = self.shader.producer(value);
            if !matches!(op, Op::FAdd | Op::FFma) || !self.is_used_once(value) {
                break;
            }
            value = match self.operands_of(value) {
                [_, _, rest] if op == Op::FFma => rest,
                [rest, last, _] | [last, rest, _] if self.is_product(last) => rest,
                _ => return false,
            };
        }
        self.is_product(value)
    }

    pub(super) fn is_invertible_comparison(&self, value: Value) -> bool {
        (Op::IEq..=Op::FNeu).contains(&self.shader.producer(value))
    }

    /// Whether the opposite of a Boolean takes no more instructions than the Boolean, which it replaces.
    fn inverts_freely(&self, value: Value, depth: u32) -> bool {
        self.is_used_once(value)
            && match self.shader.producer(value) {
                Op::And | Op::Or if depth > 0 => {
                    self.operands_of(value)[..2].iter().all(|&part| self.inverts_freely(part, depth - 1))
                }
                _ => self.is_invertible_comparison(value),
            }
    }

    /// Whether a factor has more users than `other`.
    fn is_shared(&self, factor: Value, other: Value) -> bool {
        !self.is_constant(other) && self.shader.use_count(factor) > self.shader.use_count(other).max(1)
    }

    fn is_constant(&self, value: Value) -> bool {
        self.shader.producer(value) == Op::Const
    }

    fn width(&self, value: Value) -> u64 {
        self.ty(value).bits().into()
    }
}

#[cold]
fn is_other_float(ty: Type, bits: u64, number: f64) -> bool {
    ty != Type::BOOL && bits == from_f64(ty, number, false)
}
