//! Gathers changes to a shader, keeps its analyses right, and writes the new order once.

use super::Key;
use crate::build::bounds::bounded;
use crate::dead_code::count_use;
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::{Inst, Shader, Value};

#[derive(Default)]
pub(super) struct Editor {
    /// New instructions, each with the place in the old order before which it goes.
    inserted: Vec<(u32, Inst)>,
    /// By instruction and by value; each is as long as its last entry needs.
    removed: Vec<bool>,
    replacements: Vec<Value>,
    /// Instructions that have lost a use.
    suspects: Vec<Inst>,
    zero: Value,
    new_order: Vec<Inst>,
}

impl Editor {
    #[inline]
    pub(super) fn reset(&mut self) {
        self.inserted.clear();
        self.removed.clear();
        self.replacements.clear();
        self.zero = Value::NONE;
    }

    pub(super) fn value(shader: &mut Shader, uniformity: Uniformity) -> Value {
        let value = shader.add_value(Type::B32);
        shader.set(value, Uses::default());
        shader.set(value, Bounds::default());
        shader.set(value, uniformity);
        // What is new and uniform is nearly always a word of invariant memory.
        shader.set(value, if uniformity == Uniformity::Uniform { Weight::Light } else { Weight::Heavy });
        value
    }

    pub(super) fn constant(shader: &mut Shader, bits: u32) -> Value {
        let value = Editor::value(shader, Uniformity::Uniform);
        shader.set(value, Definition { inst: Inst::NONE, op: Op::Const });
        shader.set(value, Constant(bits.into()));
        shader.set(value, bounded(bits, bits));
        value
    }

    #[inline]
    pub(super) fn zero(&mut self, shader: &mut Shader) -> Value {
        if self.zero.is_none() {
            self.zero = Editor::constant(shader, 0);
        }
        self.zero
    }

    pub(super) fn insert(
        &mut self,
        shader: &mut Shader,
        place: u32,
        new: NewInst,
        operands: &[Value],
        results: &[Value],
    ) -> Inst {
        let line = shader.get(shader.order[place as usize]);
        let inst = shader.add_inst(NewInst { line, ..new }, operands, results);
        operands.iter().for_each(|&operand| count_use(shader, operand, new.opcode.op));
        self.inserted.push((place, inst));
        inst
    }

    /// Inserts `op` on a value and a constant.
    pub(super) fn with_uint(&mut self, shader: &mut Shader, place: u32, op: Op, value: Value, bits: u32) -> Value {
        let (constant, result) = (Editor::constant(shader, bits), Editor::value(shader, shader.get(value)));
        self.insert(shader, place, op.into(), &[value, constant], &[result]);
        result
    }

    pub(super) fn remove(&mut self, shader: &mut Shader, inst: Inst) {
        if self.removed.len() <= inst.index() {
            self.removed.resize(shader.count::<Inst>(), false);
        }
        if !std::mem::replace(&mut self.removed[inst.index()], true) {
            match shader.get::<Operands>(inst).0.short() {
                Some(operands) => operands
                    .into_iter()
                    .take_while(|value| value.is_some())
                    .for_each(|value| self.release(shader, value)),
                None => {
                    (0..shader.operands(inst).len()).for_each(|index| self.release(shader, shader.operand(inst, index)))
                }
            }
        }
    }

    #[inline(always)]
    fn release(&mut self, shader: &mut Shader, value: Value) {
        let value = self.replacement(value);
        shader.get_mut::<Uses>(value).count -= 1;
        if (shader.use_count(value) == 0) & shader.definition(value).is_some() {
            self.suspects.push(shader.definition(value));
        }
    }

    #[inline(always)]
    pub(super) fn set_operand(&mut self, shader: &mut Shader, inst: Inst, index: usize, value: Value) {
        count_use(shader, value, shader.op(inst));
        let old = std::mem::replace(&mut shader.operands_mut(inst)[index], value);
        self.release(shader, old);
    }

    #[inline]
    pub(super) fn replacement(&self, value: Value) -> Value {
        self.replacements.get(value.index()).copied().filter(|other| other.is_some()).unwrap_or(value)
    }

    #[inline]
    pub(super) fn address(&self, key: Key) -> [Value; 2] {
        let [base, offset] = key.address();
        [self.replacement(base), self.replacement(offset)]
    }

    /// Gives all uses of `old` to `new`, which is never replaced itself.
    pub(super) fn replace(&mut self, shader: &mut Shader, old: Value, new: Value) {
        let (moved, uses) = (shader.get::<Uses>(old), shader.get_mut::<Uses>(new));
        if moved.count > 0 {
            uses.user = if uses.count == 0 || uses.user == moved.user { moved.user } else { Op::Undef };
            uses.count += moved.count;
            self.replacements.resize(shader.count::<Value>(), Value::NONE);
            self.replacements[old.index()] = new;
        }
    }

    /// Tells whether dead code may be left, which takes an unused phi or load.
    pub(super) fn apply(&mut self, shader: &mut Shader) -> bool {
        let mut leaves_dead_code = false;
        while let Some(inst) = self.suspects.pop() {
            let is_unused = shader.results(inst).iter().all(|&result| shader.use_count(result) == 0);
            if is_unused && shader.op(inst).is(Traits::NUMBERED) {
                self.remove(shader, inst);
            } else {
                leaves_dead_code |= is_unused;
            }
        }
        if self.removed.is_empty() && self.inserted.is_empty() {
            return leaves_dead_code;
        }
        self.removed.resize(shader.count::<Inst>(), false);
        self.write_order(shader);
        for place in 0..if self.replacements.is_empty() { 0 } else { shader.order.len() } {
            shader.map_operands(shader.order[place], |operand| self.replacement(operand));
        }
        leaves_dead_code
    }

    fn write_order(&mut self, shader: &mut Shader) {
        self.inserted.sort_unstable_by_key(|&(place, inst)| u64::from(place) << 32 | u64::from(inst.0));
        let (order, removed) = (&mut self.new_order, &self.removed[..]);
        order.resize(shader.order.len() + self.inserted.len(), Inst::NONE);
        let keep = |order: &mut [Inst], mut end: usize, insts: &[Inst]| {
            for &inst in insts {
                order[end] = inst;
                end += usize::from(!removed[inst.index()]);
            }
            end
        };
        let (mut inserted, mut end) = (&self.inserted[..], 0);
        for block in shader.blocks() {
            let (mut rest, start) = (shader.span(block), end as u32);
            while let [(place, new), later @ ..] = inserted
                && (*place as usize) < rest.end
            {
                end = keep(order, end, &shader.order[rest.start..*place as usize]);
                end = keep(order, end, &[*new]);
                (rest.start, inserted) = (*place as usize, later);
            }
            end = keep(order, end, &shader.order[rest]);
            shader.set(block, Span { start, end: end as u32 });
        }
        order.truncate(end);
        std::mem::swap(order, &mut shader.order);
    }
}
