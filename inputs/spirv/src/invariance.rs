//! Makes exact whatever feeds an `Invariant` output, so that other uses of a value cannot change how it is computed.

use kiln_engine::ir::{Modifiers, Op, Traits};
use kiln_engine::{Inst, Shader, Value};

#[derive(Default)]
pub struct Invariance {
    /// The invariant outputs' values, and then the work list.
    pub outputs: Vec<Value>,
    visited: Vec<bool>,
}

impl Invariance {
    pub fn mark_exact(&mut self, shader: &mut Shader) {
        if self.outputs.is_empty() {
            return;
        }
        self.visited.clear();
        self.visited.resize(shader.count::<Inst>(), false);
        // A phi may depend on any branch, and a load on any store.
        let mut hidden = [(Op::Phi, Some([Op::If, Op::BreakIf])), (Op::Load, Some([Op::Store, Op::Atomic]))];
        while let Some(value) = self.outputs.pop() {
            let (inst, op) = (shader.definition(value), shader.producer(value));
            if matches!(op, Op::Const | Op::Undef) || std::mem::replace(&mut self.visited[inst.index()], true) {
                continue;
            }
            let modifiers = shader.get_mut::<Modifiers>(inst);
            *modifiers = *modifiers | Modifiers::EXACT.when(op.is(Traits::FLOAT));
            self.outputs.extend(shader.operands(inst));
            if let Some(causes) = hidden.iter_mut().find(|entry| entry.0 == op).and_then(|entry| entry.1.take()) {
                let causes = shader.order.iter().filter(|&&inst| causes.contains(&shader.op(inst)));
                self.outputs.extend(causes.flat_map(|&inst| shader.operands(inst)));
            }
        }
    }
}
