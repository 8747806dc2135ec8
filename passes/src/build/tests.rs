//! Checks every rule and every expansion against the evaluator.

use super::expand::typed_operations;
use super::simplify::{COMMUTATIVE, RULES, Term, breaks, named};
use super::{BuildScratch, Builder, NativeArithmetic, bounds};
use crate::evaluate::{evaluate, from_f64, to_f64};
use crate::signature::Signature;
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::{Shader, Value};

pub(crate) struct Random(pub u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, count: u64) -> u64 {
        self.next() % count
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }

    /// Bits that favour the edges of both integers and floats.
    pub(crate) fn bits(&mut self, ty: Type) -> u64 {
        let power = 1u64 << self.below(ty.bits().into());
        let floats = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 65504.0, f64::INFINITY, f64::NAN];
        let bits = match self.below(10) {
            0 => self.below(4),
            1 => self.below(34),
            2 => self.below(3).wrapping_neg(),
            3 => power,
            4 => power - 1,
            5 => self.next() & (power - 1),
            6 => self.pick(&[0, 1, u64::MAX]).wrapping_add(1 << (ty.bits() - 1)),
            7 | 8 if ty != Type::BOOL => from_f64(ty, self.pick(&floats) * self.pick(&[1.0, -1.0]), false),
            _ => self.next(),
        };
        bits & ty.mask()
    }

    /// A float that no rule's rounding can change much.
    fn tame(&mut self, ty: Type) -> u64 {
        from_f64(ty, self.pick(&[0.25, 0.75, 1.25, 1.5, 3.0]), false)
    }
}

/// An expression as written, next to the value that the builder made of it.
struct Node {
    value: Value,
    ty: Type,
    op: Op,
    operands: Vec<Node>,
}

/// One float environment, and a few unknown inputs.
struct Trial<'a> {
    builder: Builder<'a>,
    random: &'a mut Random,
    inputs: Vec<(Value, u64)>,
    /// Whether constants and inputs avoid the edges.
    tame: bool,
}

impl<'a> Trial<'a> {
    fn new(
        shader: &'a mut Shader,
        scratch: &'a mut BuildScratch,
        random: &'a mut Random,
        native: &'a NativeArithmetic,
    ) -> Self {
        shader.reset();
        scratch.fired.clear();
        let [toward_zero, keep, preserve, must_flush] = [(); 4].map(|()| random.below(3) == 0);
        shader.info.fp_mode = FpMode {
            toward_zero_32: toward_zero,
            toward_zero_16_64: toward_zero,
            keep_denormals_32: keep,
            keep_denormals_16_64: !must_flush,
        };
        shader.info.preserve_specials = 7 * u8::from(preserve);
        shader.info.must_flush = u8::from(must_flush) * if keep { 5 } else { 7 };
        Trial {
            builder: Builder::new(shader, scratch, 0).for_lowering(native),
            random,
            inputs: Vec::new(),
            tame: false,
        }
    }

    fn draw(&mut self, ty: Type) -> u64 {
        if self.tame && ty != Type::BOOL { self.random.tame(ty) } else { self.random.bits(ty) }
    }

    fn leaf(&mut self, ty: Type, constant: bool, float: bool) -> Node {
        let bits = self.draw(ty);
        let mut value = self.builder.constant(ty, bits);
        if !constant {
            value = self.builder.value(NewInst::from(Op::Argument).with(self.inputs.len() as u64), ty, &[]);
            if ty == Type::B32 && !float && self.random.below(2) == 0 {
                let mask = if self.random.below(2) == 0 { u32::MAX } else { u32::MAX << self.random.below(20) };
                self.builder.assume(value, bounds::bounded(bits.max(1) as u32, mask));
            }
            self.builder.shader.get_mut::<Uses>(value).count = self.random.below(4) as u32;
            self.inputs.push((value, 0));
        }
        let leaf = Node { value, ty, op: Op::Argument, operands: Vec::new() };
        if ty == Type::BOOL && !constant && self.random.below(4) == 0 {
            let operands = vec![self.leaf(Type::B32, false, false), self.leaf(Type::B32, false, false)];
            return self.apply(Op::ILt, ty, operands);
        }
        if float && !constant && self.random.below(8) == 0 {
            let factor = self.leaf(ty, false, false);
            return self.apply(Op::FMul, ty, vec![leaf, factor]);
        }
        // Some rules ask for floats of a known range.
        let wrappers = [Op::FAbs, Op::FSat, Op::FFract];
        let op = self.random.pick(&wrappers);
        if float && !constant && self.random.below(4) == 0 { self.apply(op, ty, vec![leaf]) } else { leaf }
    }

    fn apply(&mut self, op: Op, ty: Type, operands: Vec<Node>) -> Node {
        let values = std::array::from_fn(|index| operands.get(index).map_or(Value::NONE, |node| node.value));
        Node { value: self.builder.arithmetic(op, ty, values, Modifiers::NONE), ty, op, operands }
    }

    /// Writes a pattern with types of its choice, unless those turn out not to fit.
    fn write(
        &mut self,
        term: &Term,
        ty: Type,
        float: bool,
        constants: &[bool],
        bound: &mut [Option<Value>],
    ) -> Option<Node> {
        let value = match *term {
            Term::Bound(index) if bound[index].is_none() => {
                let node = self.leaf(ty, constants[index], float);
                bound[index] = Some(node.value);
                node.value
            }
            Term::Bound(index) => bound[index].filter(|&value| self.builder.ty(value) == ty)?,
            Term::Integer(number) => self.builder.constant(ty, number as u64),
            Term::Float(number) if ty != Type::BOOL => self.builder.float(ty, number),
            Term::Apply(Op::Undef, ..) => self.builder.undef(ty),
            Term::Apply(op, width, terms) if width.is_none_or(|width| width == ty) => {
                let firsts: Vec<_> =
                    TYPES.into_iter().filter(|&first| crate::signature::is_well_typed(op, ty, first)).collect();
                let first = (!firsts.is_empty()).then(|| self.random.pick(&firsts))?;
                let operands = terms.iter().enumerate().map(|(index, term)| {
                    let float =
                        op.is(Traits::FLOAT) && !matches!(op, Op::IToF | Op::UToF) && (op, index) != (Op::FLdexp, 1);
                    self.write(term, Signature::of(op).operand_type(index, ty, first), float, constants, bound)
                });
                let operands = operands.collect::<Option<_>>()?;
                return Some(self.apply(op, ty, operands));
            }
            _ => return None,
        };
        Some(Node { value, ty, op: Op::Argument, operands: Vec::new() })
    }

    /// Draws new inputs, and gives the bits of every value that was built. Each must lie within its bounds.
    fn run(&mut self) -> Vec<u64> {
        for index in 0..self.inputs.len() {
            let value = self.inputs[index].0;
            let (bits, Bounds { max, bits: mask }) =
                (self.draw(self.builder.ty(value)), self.builder.shader.get(value));
            self.inputs[index].1 =
                if self.builder.ty(value) == Type::B32 { ((bits as u32).min(max) & mask).into() } else { bits };
        }
        let shader = &*self.builder.shader;
        let mut all: Vec<_> =
            (0..shader.count::<Value>() as u32).map(|row| shader.constant(Value(row)).unwrap_or(0)).collect();
        self.inputs.iter().for_each(|&(value, bits)| all[value.index()] = bits);
        for &inst in shader.order.iter().filter(|&&inst| shader.op(inst) != Op::Argument) {
            let (op, result, operands) =
                (shader.op(inst), shader.result(inst), shader.get::<Operands>(inst).0.padded());
            let (ty, first) = (shader.ty(result), shader.ty(operands[0]));
            let operands = operands.map(|operand| all.get(operand.index()).copied().unwrap_or(0));
            let mut bits = evaluate(op, ty, first, operands, shader.info.fp_mode);
            if !self.builder.is_native(op, ty, first) {
                assert!(matches!(op, Op::FRcp | Op::FRsq), "`{}` was not expanded", op.name());
                bits &= u64::MAX << 30;
            }
            let known = shader.get::<Bounds>(result);
            assert!(
                ty != Type::B32 || bits <= known.max.into() && bits & !u64::from(known.bits) == 0,
                "{op:?} {operands:x?} {known:x?}"
            );
            all[result.index()] = bits;
        }
        all
    }

    /// The bits of the expression as written. `edges` gathers the guarantees that its floats put to the test.
    fn expected(&self, node: &Node, all: &[u64], edges: &mut u8) -> u64 {
        let Some(first) = node.operands.first() else { return all[node.value.index()] };
        let operands = std::array::from_fn(|index| {
            node.operands.get(index).map_or(0, |operand| self.expected(operand, all, edges))
        });
        let bits = evaluate(node.op, node.ty, first.ty, operands, self.builder.fp_mode);
        let typed = node.operands.iter().map(|operand| operand.ty).zip(operands).chain([(node.ty, bits)]);
        for (ty, bits) in typed.filter(|&(ty, _)| ty != Type::BOOL) {
            let number = to_f64(ty, bits);
            let smallest = to_f64(ty, 1 << [0, 10, 23, 0, 52][usize::from(ty.halves)]);
            *edges |= u8::from(!number.is_finite()) * breaks::SPECIALS;
            *edges |= u8::from(number != 0.0 && number.abs() < smallest * 4.0) * breaks::DENORMALS;
        }
        *edges |= u8::from((Op::UDiv..=Op::IMod).contains(&node.op) && operands[1] == 0) * UNDEFINED;
        bits
    }

    fn describe(&self) -> String {
        let (shader, inputs) = (&*self.builder.shader, &self.inputs);
        let code: Vec<_> = shader.order.iter().map(|&inst| text::print_inst(shader, &(), inst)).collect();
        format!("{:?}, inputs {inputs:x?}\n{}", shader.info.fp_mode, code.join("\n"))
    }
}

const TYPES: [Type; 4] = [Type::BOOL, Type::B16, Type::B32, Type::B64];
const UNDEFINED: u8 = 8;

/// Whether two floats are both NaN, or within a relative `tolerance` of each other.
fn are_close(ty: Type, a: u64, b: u64, tolerance: f64) -> bool {
    let (a, b) = (to_f64(ty, a), to_f64(ty, b));
    ty != Type::BOOL
        && (a.is_nan() && b.is_nan() || tolerance > 0.0 && (a == b || (a - b).abs() <= tolerance * a.abs()))
}

fn has_float(term: &Term) -> bool {
    matches!(term, Term::Apply(op, _, terms) if op.is(Traits::FLOAT) || terms.iter().any(has_float))
}

#[test]
fn rules_know_which_operations_commute() {
    let listed: Vec<_> = COMMUTATIVE.split(' ').map(named).collect();
    assert!(Op::ALL.iter().all(|op| op.is(Traits::COMMUTATIVE) == listed.contains(op)));
}

#[test]
fn rules_fire_and_keep_what_they_promise() {
    let (mut shader, mut scratch, mut random) = (Shader::default(), BuildScratch::default(), Random(1));
    let mut faults = Vec::new();
    for (index, (text, pattern, constants, _)) in RULES.iter().enumerate() {
        let mut checked = 0;
        'attempts: for _ in 0..400_000 {
            let mut trial = Trial::new(&mut shader, &mut scratch, &mut random, &NativeArithmetic::ALL);
            trial.tame = has_float(pattern) && trial.random.below(2) == 0;
            let (ty, exact) = (trial.random.pick(&TYPES), trial.random.below(4) == 0);
            trial.builder.float_flags = Modifiers::EXACT.when(exact);
            trial.builder.assumed_uses = trial.random.pick(&[0, 0, 2]);
            trial.builder.counts_uses = trial.builder.assumed_uses == 0;
            let Some(root) = trial.write(pattern, ty, false, constants, &mut [None; 8]) else { continue };
            let broken = trial.builder.scratch.fired.iter().fold(0, |broken, &rule| broken | RULES[rule].3);
            let is_strict = exact || trial.builder.shader.info.preserve_specials != 0;
            assert!(!is_strict || broken & !breaks::DENORMALS == 0, "{text} ignores a guarantee");
            if !trial.builder.scratch.fired.contains(&index) || broken & breaks::ROUNDING != 0 && !trial.tame {
                continue;
            }
            for _ in 0..24 {
                let (all, mut edges) = (trial.run(), 0);
                let (expected, actual) = (trial.expected(&root, &all, &mut edges), all[root.value.index()]);
                let is_special = |&(input, bits): &(Value, u64)| !to_f64(trial.builder.ty(input), bits).is_finite();
                edges |= u8::from(trial.inputs.iter().any(is_special)) * breaks::SPECIALS;
                let tolerance = [0.0, 0.02, 1e-300, 0.02][usize::from(broken & 3)];
                let is_excused = edges & (broken | UNDEFINED) != 0 || text.contains("undef");
                if !(expected == actual
                    || is_excused
                    || has_float(pattern) && are_close(ty, expected, actual, tolerance))
                {
                    faults.push(format!("{text}: {expected:#x} became {actual:#x}; {}", trial.describe()));
                    break 'attempts;
                }
            }
            checked += 1;
            if checked == 100 {
                break;
            }
        }
        if checked == 0 {
            faults.push(format!("{text}: never passes"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

/// A target with as little as the expansions need.
fn is_basic(op: Op, result: Type, first: Type) -> bool {
    use Op::*;
    let widths = [result, first];
    match op {
        Low | High | Pack => true,
        FToF | FToHalfEven | FToHalfZero => widths.contains(&Type::B32),
        FToI | FToU => result == Type::B32 && first != Type::B16,
        IToF | UToF => first == Type::B32 && result != Type::B16,
        Select => result != Type::B64,
        FDiv | FPow | FSign | FSat | FFract => false,
        FRcp | FRsq | FSqrt | FFloor | FCeil | FTrunc | FRoundEven => first == Type::B32,
        _ if op.is(Traits::FLOAT) => first != Type::B16,
        UDiv | IDiv | URem | IRem | IMod | IAbs | IMulHigh | UAddSat | USubSat | IAddSat => false,
        SDot4 | UDot4 | SUDot4 | BitSelect | FindLsb | UFindMsb | IFindMsb => false,
        _ => !widths.contains(&Type::B64),
    }
}

#[test]
fn expansions_equal_their_operations() {
    let (mut shader, mut scratch, mut random) = (Shader::default(), BuildScratch::default(), Random(2));
    let (native, mut faults) = (NativeArithmetic::new(is_basic), Vec::new());
    for (op, ty, first) in typed_operations().filter(|&(op, ty, first)| !is_basic(op, ty, first)) {
        let is_float = op.is(Traits::FLOAT) && !matches!(op, Op::FToI | Op::FToU | Op::FrexpExponent);
        let is_estimate = matches!(op, Op::FDiv | Op::FPow | Op::FRcp | Op::FRsq | Op::FSqrt);
        // Two roundings may differ from one in the last place.
        let is_rounded_twice =
            ty == Type::B16 && (Op::FExp2..=Op::FCos).contains(&op) || (op, ty) == (Op::FFma, Type::B16);
        let ulp = [0.0, 1e-3, 1.2e-7, 0.0, 2.3e-16][usize::from(ty.halves)];
        let tolerance = if is_estimate {
            ulp * 4.0
        } else if is_rounded_twice {
            ulp
        } else {
            0.0
        };
        'attempts: for _ in 0..if op <= Op::IMod { 1500 } else { 100 } {
            let mut trial = Trial::new(&mut shader, &mut scratch, &mut random, &native);
            trial.builder.float_flags = Modifiers::EXACT;
            trial.tame = matches!(op, Op::FDiv | Op::FPow);
            let operands = (0..op.info().operands.unwrap().into()).map(|index| {
                let constant = index > 0 && trial.random.below(2) == 0;
                trial.leaf(Signature::of(op).operand_type(index, ty, first), constant, false)
            });
            let operands = operands.collect();
            let root = trial.apply(op, ty, operands);
            assert_eq!(trial.builder.inexpressible, None);
            for _ in 0..40 {
                let (all, mut edges) = (trial.run(), 0);
                let (expected, actual) = (trial.expected(&root, &all, &mut edges), all[root.value.index()]);
                let is_excused = match op {
                    // The residue of the last step is a denormal.
                    Op::FSqrt if to_f64(ty, expected) < 1e-140 && are_close(ty, expected, actual, 1e-12) => true,
                    Op::FSign => edges & breaks::SPECIALS != 0 && to_f64(ty, trial.inputs[0].1).is_nan(),
                    _ if is_estimate || is_float && ty == Type::B16 && op < Op::FSat => edges & breaks::DENORMALS != 0,
                    _ => edges & UNDEFINED != 0,
                };
                if !(expected == actual || is_excused || is_float && are_close(ty, expected, actual, tolerance)) {
                    faults.push(format!(
                        "{op:?} {} from {}: {expected:#x} became {actual:#x}; {}",
                        ty.bits(),
                        first.bits(),
                        trial.describe()
                    ));
                    break 'attempts;
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn division_allows_for_a_reciprocal_that_is_one_place_off() {
    let (mut shader, mut scratch, mut random) = (Shader::default(), BuildScratch::default(), Random(4));
    let native = NativeArithmetic::new(is_basic);
    let mut trial = Trial::new(&mut shader, &mut scratch, &mut random, &native);
    let b = &mut trial.builder;
    let [x, y] = [0u64, 1].map(|index| b.value(NewInst::from(Op::Argument).with(index), Type::B32, &[]));
    let quotient = b.binary(Op::UDiv, x, y);
    let (shader, dividend) = (&*b.shader, u64::from(u32::MAX));
    for (divisor, error) in (1..2000u64).flat_map(|divisor| [(divisor, -1i64), (divisor, 1)]) {
        let mut all: Vec<_> =
            (0..shader.count::<Value>() as u32).map(|row| shader.constant(Value(row)).unwrap_or(0)).collect();
        (all[x.index()], all[y.index()]) = (dividend, divisor);
        for &inst in shader.order.iter().filter(|&&inst| shader.op(inst) != Op::Argument) {
            let (op, result, operands) =
                (shader.op(inst), shader.result(inst), shader.get::<Operands>(inst).0.padded());
            let (ty, first) = (shader.ty(result), shader.ty(operands[0]));
            let operands = operands.map(|operand| all.get(operand.index()).copied().unwrap_or(0));
            let bits = evaluate(op, ty, first, operands, shader.info.fp_mode);
            all[result.index()] = if op == Op::FRcp { bits.wrapping_add_signed(error) } else { bits };
        }
        assert_eq!(all[quotient.index()], dividend / divisor, "by {divisor}, with an error of {error}");
    }
}

#[test]
fn arithmetic_without_an_expansion_is_refused() {
    let (mut shader, mut scratch, mut random) = (Shader::default(), BuildScratch::default(), Random(3));
    let native = NativeArithmetic::new(|op, _, _| op != Op::FAdd);
    let mut trial = Trial::new(&mut shader, &mut scratch, &mut random, &native);
    let operands = vec![trial.leaf(Type::B64, false, false), trial.leaf(Type::B64, false, false)];
    trial.apply(Op::FAdd, Type::B64, operands);
    assert_eq!(trial.builder.finish().unwrap_err().to_string(), "unsupported: 64-bit `fadd` on this target");
}

#[test]
fn a_constant_keeps_nothing_of_an_earlier_shader() {
    let (mut shader, mut scratch) = (Shader::default(), BuildScratch::default());
    for _ in 0..8 {
        let value = shader.add_value(Type::B32);
        shader.get_mut::<Uses>(value).count = 9;
    }
    shader.reset();
    let constant = Builder::new(&mut shader, &mut scratch, 0).uint(77);
    assert_eq!(shader.use_count(constant), 0);
}
