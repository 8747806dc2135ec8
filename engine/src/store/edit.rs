//! Adding and changing instructions, values and blocks.

use super::{Block, Column, Inst, Row, Shader, Value};
use crate::ir::*;

/// The components of an instruction other than its operands and results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NewInst {
    pub opcode: Opcode,
    pub modifiers: Modifiers,
    pub opsel: Opsel,
    pub immediate: u64,
    pub line: SourceLine,
}

/// The components of a mid-level value other than its definition.
#[derive(Clone, Copy, Debug)]
pub struct NewValue {
    pub ty: Type,
    pub bounds: Bounds,
    pub uses: Uses,
    pub block: DefiningBlock,
}

impl NewInst {
    #[inline]
    pub fn with(mut self, immediate: impl Packed) -> NewInst {
        self.immediate = immediate.pack();
        self
    }

    #[inline]
    pub fn flagged(mut self, modifiers: Modifiers) -> NewInst {
        self.modifiers = self.modifiers | modifiers;
        self
    }
}

impl From<Op> for NewInst {
    #[inline]
    fn from(op: Op) -> NewInst {
        Opcode::from(op).into()
    }
}

impl From<Opcode> for NewInst {
    #[inline]
    fn from(opcode: Opcode) -> NewInst {
        NewInst { opcode, ..NewInst::default() }
    }
}

impl Shader {
    #[inline]
    pub fn get_mut<C: Column>(&mut self, row: C::Row) -> &mut C {
        &mut self.column_mut::<C>()[row.index()]
    }

    #[inline]
    pub fn set<C: Column>(&mut self, row: C::Row, component: C) {
        *self.get_mut(row) = component;
    }

    /// Adds a value that no instruction defines yet.
    #[inline]
    pub fn add_value(&mut self, ty: Type) -> Value {
        self.add_floating(Op::Undef, ty)
    }

    #[inline]
    pub fn add_constant(&mut self, ty: Type, bits: u64) -> Value {
        let value = self.add_floating(Op::Const, ty);
        self.set(value, Constant(bits));
        value
    }

    /// Adds a value that stands outside every block: `op` is `Const`, `Undef` or `Fixed`.
    #[inline]
    pub fn add_floating(&mut self, op: Op, ty: Type) -> Value {
        self.pool.take_row().with(Definition { inst: Inst::NONE, op }).with(ty).row()
    }

    /// Adds an instruction that defines `results`. It is not part of the program until it is put in `order`.
    #[inline(always)]
    pub fn add_inst(&mut self, new: NewInst, operands: &[Value], results: &[Value]) -> Inst {
        let (operands, list) =
            (ValueList::new(operands, &mut self.long_lists), ValueList::new(results, &mut self.long_lists));
        let inst = self.add_inst_row(new, Operands(operands), Results(list));
        for &result in results {
            self.set(result, Definition { inst, op: new.opcode.op });
        }
        inst
    }

    /// Adds a value with all that the builder knows about it.
    #[inline(always)]
    pub fn add_described(&mut self, definition: Definition, new: NewValue) -> Value {
        self.pool.take_row().with(definition).with(new.ty).with(new.bounds).with(new.uses).with(new.block).row()
    }

    /// Adds an instruction and its `count` results, which are consecutive values. Gives the first of those.
    #[inline(always)]
    pub fn add_defining(&mut self, new: NewInst, operands: &[Value], result: NewValue, count: usize) -> (Inst, Value) {
        let (first, operands) = (self.count::<Value>() as u32, ValueList::new(operands, &mut self.long_lists));
        let results = ValueList::of_run(first..first + count as u32, &mut self.long_lists);
        let inst = self.add_inst_row(new, Operands(operands), Results(results));
        for _ in 0..count {
            self.add_described(Definition { inst, op: new.opcode.op }, result);
        }
        (inst, Value(first))
    }

    /// The same for results of which only the type is known.
    #[inline(always)]
    pub fn add_typed(&mut self, new: NewInst, operands: &[Value], ty: Type, count: usize) -> (Inst, Value) {
        let (first, operands) = (self.count::<Value>() as u32, ValueList::new(operands, &mut self.long_lists));
        let results = ValueList::of_run(first..first + count as u32, &mut self.long_lists);
        let inst = self.add_inst_row(new, Operands(operands), Results(results));
        for _ in 0..count {
            self.pool.take_row().with(Definition { inst, op: new.opcode.op }).with(ty);
        }
        (inst, Value(first))
    }

    /// Adds an instruction with at most three operands, padded with `Value::NONE`, and its one result.
    #[inline(always)]
    pub fn add_arithmetic(&mut self, new: NewInst, operands: [Value; 3], result: NewValue) -> (Inst, Value) {
        let value =
            self.add_described(Definition { inst: Inst(self.count::<Inst>() as u32), op: new.opcode.op }, result);
        let (operands, results) = (ValueList::from_padded(operands), ValueList::from_padded([value]));
        (self.add_inst_row(new, Operands(operands), Results(results)), value)
    }

    #[inline(always)]
    fn add_inst_row(&mut self, new: NewInst, operands: Operands, results: Results) -> Inst {
        let row = self.pool.take_row().with(new.opcode).with(new.modifiers).with(new.opsel);
        row.with(Immediate(new.immediate)).with(new.line).with(operands).with(results).row()
    }

    /// What `add_inst` needs to make a copy of the instruction.
    #[inline]
    pub fn describe(&self, inst: Inst) -> NewInst {
        NewInst {
            opcode: self.get(inst),
            modifiers: self.get(inst),
            opsel: self.get(inst),
            immediate: self.get::<Immediate>(inst).0,
            line: self.get(inst),
        }
    }

    #[inline(always)]
    pub fn set_operands(&mut self, inst: Inst, operands: &[Value]) {
        let list = ValueList::new(operands, &mut self.long_lists);
        self.set(inst, Operands(list));
    }

    /// Makes the instruction the definition of `results`.
    #[inline(always)]
    pub fn set_results(&mut self, inst: Inst, results: &[Value]) {
        let list = ValueList::new(results, &mut self.long_lists);
        self.set(inst, Results(list));
        let op = self.op(inst);
        for &result in results {
            self.set(result, Definition { inst, op });
        }
    }

    #[inline]
    pub fn operands_mut(&mut self, inst: Inst) -> &mut [Value] {
        match self.get::<Operands>(inst).0.long_range() {
            Some(range) => &mut self.long_lists[range],
            None => self.get_mut::<Operands>(inst).0.inline_mut(),
        }
    }

    /// Replaces each operand by what `map` gives, which must leave `Value::NONE` as it is.
    #[inline(always)]
    pub fn map_operands(&mut self, inst: Inst, map: impl Fn(Value) -> Value) {
        match self.get_mut::<Operands>(inst).0.padded_mut() {
            Some([a, b, c]) => (*a, *b, *c) = (map(*a), map(*b), map(*c)),
            None => self.operands_mut(inst).iter_mut().for_each(|operand| *operand = map(*operand)),
        }
    }

    /// Adds an empty block that starts at the end of `order`.
    #[inline]
    pub fn add_block(&mut self, fp_mode: FpMode) -> Block {
        let block = self.pool.take_row().row();
        let start = self.order.len() as u32;
        self.set(block, Span { start, end: start });
        self.set(block, fp_mode);
        block
    }

    /// Ends the block at the end of `order`.
    #[inline]
    pub fn close_block(&mut self, block: Block) {
        self.get_mut::<Span>(block).end = self.order.len() as u32;
    }

    /// Drops the blocks from `first` on.
    pub fn truncate_blocks(&mut self, first: Block) {
        self.pool.truncate::<Block>(first.index());
    }

    /// Removes the instructions from block `first` on that `keep` refuses, and tells whether there were any.
    pub fn retain_from(&mut self, first: Block, mut keep: impl FnMut(&mut Shader, Inst) -> bool) -> bool {
        let (length, mut end) = (self.order.len(), self.span(first).start);
        for block in self.blocks().skip(first.index()) {
            let start = end as u32;
            for place in self.span(block) {
                let inst = self.order[place];
                self.order[end] = inst;
                end += usize::from(keep(self, inst));
            }
            self.set(block, Span { start, end: end as u32 });
        }
        self.order.truncate(end);
        end != length
    }

    /// Writes a new order, block by block: `rewrite` gets each block's old instructions and appends to `shader.order`.
    ///
    /// `old` is scratch space. While this runs, the spans of later blocks refer to `old`.
    pub fn rewrite_order(&mut self, old: &mut Vec<Inst>, mut rewrite: impl FnMut(&mut Shader, Block, &[Inst])) {
        std::mem::swap(old, &mut self.order);
        self.order.clear();
        for block in self.blocks() {
            let start = self.order.len() as u32;
            rewrite(self, block, &old[self.span(block)]);
            self.set(block, Span { start, end: self.order.len() as u32 });
        }
    }
}
