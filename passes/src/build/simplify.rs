//! Folding and algebraic rules.

use super::Builder;
use kiln_engine::Value;
use kiln_engine::ir::{Modifiers, Op, Type};

impl Builder<'_> {
    /// A simpler value that equals the operation, if there is one.
    pub(super) fn simplify(&mut self, op: Op, _: Type, operands: [Value; 3], _: Modifiers) -> Option<Value> {
        let [condition, if_true, if_false] = operands;
        (op == Op::Select).then(|| self.as_constant(condition))?.map(|bit| if bit != 0 { if_true } else { if_false })
    }
}
