//! Short names for the component reads that every system makes.

use super::{Block, Column, Inst, Row, Shader, Value};
use crate::ir::*;
use std::ops::Range;

impl Shader {
    #[inline]
    pub fn get<C: Column + Copy>(&self, row: C::Row) -> C {
        self.column::<C>()[row.index()]
    }

    /// For a test of a few fields, which then reads only those.
    #[inline(always)]
    pub fn get_ref<C: Column>(&self, row: C::Row) -> &C {
        &self.column::<C>()[row.index()]
    }

    #[inline]
    pub fn op(&self, inst: Inst) -> Op {
        self.get::<Opcode>(inst).op
    }

    #[inline]
    pub fn operands(&self, inst: Inst) -> &[Value] {
        self.column::<Operands>()[inst.index()].0.as_slice(&self.long_lists)
    }

    #[inline]
    pub fn operand(&self, inst: Inst, index: usize) -> Value {
        self.operands(inst)[index]
    }

    #[inline]
    pub fn results(&self, inst: Inst) -> &[Value] {
        self.column::<Results>()[inst.index()].0.as_slice(&self.long_lists)
    }

    /// The operands, padded with `Value::NONE`, and the result of an instruction with at most three and exactly one.
    ///
    /// Most are of this form, and code that knows the lengths has no loops whose ends the processor must guess.
    #[inline(always)]
    pub fn short_form(&self, inst: Inst) -> Option<([Value; 3], Value)> {
        let (operands, results) = (&self.get_ref::<Operands>(inst).0, &self.get_ref::<Results>(inst).0);
        if operands.len() <= 3 && results.len() == 1 { Some((operands.padded(), results.padded()[0])) } else { None }
    }

    /// Visits the operands, and the `Value::NONE` that pads a short list, which spares most instructions a loop.
    #[inline(always)]
    pub fn for_padded_operands(&self, inst: Inst, mut visit: impl FnMut(Value)) {
        match self.get_ref::<Operands>(inst).0.short() {
            Some([a, b, c]) => _ = (visit(a), visit(b), visit(c)),
            None => self.operands(inst).iter().copied().for_each(visit),
        }
    }

    /// The result of an instruction that has exactly one.
    #[inline(always)]
    pub fn only_result(&self, inst: Inst) -> Option<Value> {
        let results = &self.get_ref::<Results>(inst).0;
        (results.len() == 1).then(|| results.padded()[0])
    }

    /// The first result.
    #[inline]
    pub fn result(&self, inst: Inst) -> Value {
        self.results(inst)[0]
    }

    /// The instruction's `Immediate`, read as the fields of `T`.
    #[inline(always)]
    pub fn immediate<T: Packed>(&self, inst: Inst) -> T {
        T::unpack(self.get::<Immediate>(inst).0)
    }

    #[inline]
    pub fn has(&self, inst: Inst, flag: Modifiers) -> bool {
        self.get::<Modifiers>(inst).has(flag)
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.get(value)
    }

    /// The operation that gives the value: `Const`, `Undef` and `Fixed` for those that have no instruction.
    #[inline]
    pub fn producer(&self, value: Value) -> Op {
        self.get::<Definition>(value).op
    }

    #[inline]
    pub fn definition(&self, value: Value) -> Inst {
        self.get::<Definition>(value).inst
    }

    /// The bits of a constant, zero-extended.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<u64> {
        (self.producer(value) == Op::Const).then(|| self.get::<Constant>(value).0)
    }

    #[inline]
    pub fn is_uniform(&self, value: Value) -> bool {
        self.get::<Uniformity>(value) == Uniformity::Uniform
    }

    #[inline]
    pub fn use_count(&self, value: Value) -> u32 {
        self.get::<Uses>(value).count
    }

    #[inline]
    pub fn register(&self, value: Value) -> Register {
        self.get(value)
    }

    /// All blocks, in program order.
    #[inline]
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator + use<> {
        (0..self.count::<Block>() as u32).map(Block)
    }

    /// The block's range of `order`.
    #[inline]
    pub fn span(&self, block: Block) -> Range<usize> {
        let span = self.get::<Span>(block);
        span.start as usize..span.end as usize
    }

    #[inline]
    pub fn insts(&self, block: Block) -> &[Inst] {
        &self.order[self.span(block)]
    }

    /// The phis that open the block.
    #[inline]
    pub fn phis(&self, block: Block) -> &[Inst] {
        let insts = self.insts(block);
        &insts[..insts.iter().take_while(|&&inst| self.op(inst) == Op::Phi).count()]
    }

    /// The structure marker that ends the block. Every block has one until the `Linear` phase.
    #[inline]
    pub fn terminator(&self, block: Block) -> Inst {
        self.order[self.span(block).end - 1]
    }
}
