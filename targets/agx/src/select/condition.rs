//! Comparisons, selects and Booleans. Selects, branches and ballots all compare two operands themselves.

use super::Selector;
use super::source::Source;
use crate::code::HALF;
use crate::isa::{self, Condition, Field};
use kiln_engine::ir::{Op, Operands, Type};
use kiln_engine::{Inst, Value};

#[derive(Clone, Copy)]
pub(super) struct Test {
    pub is_float: bool,
    pub condition: u32,
    pub sources: [Source; 2],
}

impl Test {
    pub fn negated(self) -> Test {
        Test { condition: self.condition ^ Condition::NOT, ..self }
    }
}

impl Selector<'_> {
    pub(super) fn comparison(&mut self, op: Op, operands: [Value; 2]) -> Option<Test> {
        let condition = match op {
            Op::IEq | Op::FEq => Condition::EQUAL,
            Op::INe | Op::FNeu => Condition::EQUAL | Condition::NOT,
            Op::ULt | Op::FLt => Condition::LESS,
            Op::UGe => Condition::LESS | Condition::NOT,
            Op::ILt => Condition::LESS | Condition::SIGNED,
            Op::IGe => Condition::LESS | Condition::SIGNED | Condition::NOT,
            Op::FGe => Condition::FLOAT_AT_LEAST,
            _ => return None,
        };
        let sources = operands.map(|operand| match op {
            _ if op >= Op::FEq => self.float(operand),
            Op::ILt | Op::IGe => self.get(operand),
            _ => self.unsigned(operand),
        });
        Some(Test { is_float: op >= Op::FEq, condition, sources })
    }

    /// The test that holds where the Boolean does.
    pub(super) fn condition(&mut self, value: Value) -> Test {
        match self.view(value) {
            (Op::Not, [inner, ..]) if self.view(inner).0 != Op::Not => self.condition(inner).negated(),
            (op, [first, second, _]) => self.comparison(op, [first, second]).unwrap_or_else(|| {
                let sources = [self.get(value), self.immediate(0)];
                Test { is_float: false, condition: Condition::EQUAL | Condition::NOT, sources }
            }),
        }
    }

    pub(super) fn pick(&mut self, ty: Type, test: Test, if_true: Source, if_false: Source) -> Source {
        let [x, y] = if test.condition & Condition::NOT == 0 { [if_true, if_false] } else { [if_false, if_true] };
        let op = if test.is_float { isa::Op::FloatSelect } else { isa::Op::IntegerSelect };
        let control = Field::IntegerCondition.is(test.condition & !Condition::NOT);
        self.compute(Op::Native, op, ty, &[test.sources[0], test.sources[1], x, y], control)
    }

    pub(super) fn select(&mut self, ty: Type, [condition, if_true, if_false]: [Value; 3]) -> Source {
        let (test, if_true, if_false) = (self.condition(condition), self.get(if_true), self.get(if_false));
        self.pick(ty, test, if_true, if_false)
    }

    pub(super) fn truth(&mut self, test: Test) -> Source {
        let (one, zero) = (self.immediate(1), self.immediate(0));
        self.pick(HALF, test, one, zero)
    }

    /// Whether testing the Boolean saves an instruction over reading it.
    fn is_absorbed(&self, value: Value) -> bool {
        let (op, _) = self.view(value);
        self.mid.use_count(value) == 1 && (op == Op::Not || (Op::IEq..=Op::FGe).contains(&op))
    }

    pub(super) fn boolean(&mut self, inst: Inst) -> Source {
        let (op, operands @ [first, second, _]) = (self.mid.op(inst), self.mid.get::<Operands>(inst).0.padded());
        let test = match op {
            Op::Select => return self.select(HALF, operands),
            Op::Not => self.condition(first).negated(),
            Op::Xor => {
                let sources = [self.get(first), self.get(second)];
                return self.alu(isa::Op::Xor, HALF, &sources);
            }
            Op::And | Op::Or => {
                let [tested, other] = if self.is_absorbed(second) { [second, first] } else { [first, second] };
                let (test, other, decided) =
                    (self.condition(tested), self.get(other), self.immediate((op == Op::Or).into()));
                return self.pick(HALF, if op == Op::Or { test } else { test.negated() }, decided, other);
            }
            _ => match self.comparison(op, [first, second]) {
                Some(test) => test,
                // Only the ordered inequality has no condition of its own.
                None => {
                    let less = Test {
                        is_float: true,
                        condition: Condition::LESS,
                        sources: [self.float(first), self.float(second)],
                    };
                    let (greater, one) =
                        (self.truth(Test { condition: Condition::GREATER, ..less }), self.immediate(1));
                    return self.pick(HALF, less, one, greater);
                }
            },
        };
        self.truth(test)
    }
}
