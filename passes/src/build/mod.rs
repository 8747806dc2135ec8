//! The builder, through which all mid-level IR is written.
//!
//! It optimises as it goes: each instruction is folded, rewritten by the algebraic rules and looked up among its
//! dominators before it takes a row, small branches are flattened as they close, and variables become SSA values. The
//! importer and every rebuilding pass therefore give simplified code without a loop over passes.

pub(crate) mod bounds;
mod control;
mod expand;
mod memory;
mod numbering;
mod simplify;
#[cfg(test)]
pub(crate) mod tests;
mod variables;

pub(crate) use control::speculation_cost;
pub use expand::NativeArithmetic;
pub(crate) use memory::{STORAGE_COUNT, storage_of};
pub use variables::Variable;

use crate::lowering::Values;
use control::Control;
use kiln_engine::ir::{Bounds, DefiningBlock, FpMode, Info, Modifiers, Op, SourceLine, Type, Uses};
use kiln_engine::store::{NewInst, NewValue};
use kiln_engine::{Block, Error, Inst, Result, Shader, Value};
use numbering::Numbering;
use variables::Variables;

/// The builder's reusable memory.
#[derive(Default)]
pub struct BuildScratch {
    numbering: Numbering,
    control: Control,
    variables: Variables,
    memory: memory::Memory,
    /// The rules that were applied.
    #[cfg(test)]
    fired: Vec<usize>,
}

pub struct Builder<'a> {
    /// The shader being written. Its blocks are complete only after [`Builder::finish`].
    pub shader: &'a mut Shader,
    scratch: &'a mut BuildScratch,
    block: Block,
    /// No block is out of scope, which saves asking about each value.
    all_in_scope: bool,
    fp_mode: FpMode,
    /// Given to each float operation: `EXACT` and `RELAXED`.
    pub float_flags: Modifiers,
    /// Given to each instruction.
    pub line: SourceLine,
    native: &'a NativeArithmetic,
    /// An operation and width that is not native and has no expansion.
    inexpressible: Option<(Op, u32)>,
    rewrite_depth: u32,
    /// The use count that rules see on a new value. Lowering starts from zero and adds the old counts.
    assumed_uses: u32,
    /// Whether the rules that need use counts apply.
    counts_uses: bool,
}

impl<'a> Builder<'a> {
    /// Starts the code of `shader`, which has none yet. Its `info` must already hold the float controls.
    ///
    /// `expected_size` is a guess at the number of instructions.
    pub fn new(shader: &'a mut Shader, scratch: &'a mut BuildScratch, expected_size: usize) -> Builder<'a> {
        scratch.numbering.reset(expected_size);
        scratch.control.reset();
        scratch.variables.reset();
        let fp_mode = shader.info.fp_mode;
        let mut builder = Builder {
            shader,
            scratch,
            block: Block::NONE,
            all_in_scope: true,
            fp_mode,
            float_flags: Modifiers::NONE,
            line: SourceLine::default(),
            native: &NativeArithmetic::ALL,
            inexpressible: None,
            rewrite_depth: 0,
            assumed_uses: 2,
            counts_uses: false,
        };
        builder.start_block();
        builder.forget_memory();
        builder
    }

    /// Makes a new builder expand what is not `native`, and apply the rules that need the use counts of a source.
    pub(crate) fn for_lowering(self, native: &'a NativeArithmetic) -> Builder<'a> {
        Builder { native, assumed_uses: 0, counts_uses: true, ..self }
    }

    /// Ends the shader, and fills in its blocks.
    pub fn finish(mut self) -> Result<()> {
        if let Some((op, bits)) = self.inexpressible {
            return Err(Error::unsupported(format_args!("{bits}-bit `{}` on this target", op.name())));
        }
        self.terminate(Op::End.into(), &[]);
        self.place_phis();
        kiln_engine::ir::structure::link_blocks(self.shader)
    }

    pub fn info(&mut self) -> &mut Info {
        &mut self.shader.info
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.shader.ty(value)
    }

    /// The bits of `value` if it is a constant.
    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        self.shader.constant(value)
    }

    #[inline]
    pub fn uint(&mut self, number: u32) -> Value {
        self.constant(Type::B32, number.into())
    }

    pub fn boolean(&mut self, truth: bool) -> Value {
        self.constant(Type::BOOL, truth.into())
    }

    /// The float of type `ty` that is nearest to `number`.
    pub fn float(&mut self, ty: Type, number: f64) -> Value {
        self.constant(ty, crate::evaluate::from_f64(ty, number, false))
    }

    /// Arithmetic whose result has the type of its operand.
    #[inline]
    pub fn unary(&mut self, op: Op, a: Value) -> Value {
        self.arithmetic(op, self.ty(a), [a, Value::NONE, Value::NONE], Modifiers::NONE)
    }

    /// Arithmetic whose result has the type of its first operand.
    #[inline]
    pub fn binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.arithmetic(op, self.ty(a), [a, b, Value::NONE], Modifiers::NONE)
    }

    /// As `binary`, with a 32-bit constant as the second operand.
    #[inline]
    pub fn with_uint(&mut self, op: Op, a: Value, number: u32) -> Value {
        let b = self.uint(number);
        self.binary(op, a, b)
    }

    /// Arithmetic whose result has the type of its last operand.
    #[inline]
    pub fn ternary(&mut self, op: Op, a: Value, b: Value, c: Value) -> Value {
        self.arithmetic(op, self.ty(c), [a, b, c], Modifiers::NONE)
    }

    #[inline]
    pub fn compare(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.arithmetic(op, Type::BOOL, [a, b, Value::NONE], Modifiers::NONE)
    }

    #[inline]
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.ternary(Op::Select, condition, if_true, if_false)
    }

    /// Arithmetic on one operand whose result has another type.
    #[inline]
    pub fn convert(&mut self, op: Op, ty: Type, a: Value) -> Value {
        self.arithmetic(op, ty, [a, Value::NONE, Value::NONE], Modifiers::NONE)
    }

    pub fn pack(&mut self, low: Value, high: Value) -> Value {
        let ty = Type::of_bits(self.ty(low).bits() * 2);
        self.arithmetic(Op::Pack, ty, [low, high, Value::NONE], Modifiers::NONE)
    }

    /// The low and the high half.
    pub fn unpack(&mut self, value: Value) -> [Value; 2] {
        let ty = Type::of_bits(self.ty(value).bits() / 2);
        [Op::Low, Op::High].map(|op| self.convert(op, ty, value))
    }

    pub fn extract_bits(&mut self, value: Value, offset: u32, width: u32) -> Value {
        let (offset, width) = (self.uint(offset), self.uint(width));
        self.ternary(Op::UBitExtract, value, offset, width)
    }

    /// Any `ARITHMETIC` operation. Unused operands are `Value::NONE`.
    #[inline(always)]
    pub fn arithmetic(&mut self, op: Op, ty: Type, [a, b, c]: [Value; 3], flags: Modifiers) -> Value {
        self.compute(op, ty, a, b, c, flags)
    }

    /// An operation that is not arithmetic, with one result.
    #[inline]
    pub fn value(&mut self, inst: impl Into<NewInst>, ty: Type, operands: &[Value]) -> Value {
        let inst = inst.into();
        match inst.opcode.op {
            Op::Load if let Some(&[stored]) = self.stored_values(inst, operands, ty, 1) => stored,
            Op::ReadFirstLane | Op::ReadLane | Op::Shuffle | Op::QuadSwizzle
                if self.as_constant(operands[0]).is_some() =>
            {
                operands[0]
            }
            _ => self.emit(&inst, operands, ty, 1),
        }
    }

    /// An operation with `count` results of one type.
    #[inline]
    pub fn values(&mut self, inst: impl Into<NewInst>, ty: Type, count: usize, operands: &[Value]) -> Values {
        let inst = inst.into();
        if inst.opcode.op == Op::Load
            && let Some(stored) = self.stored_values(inst, operands, ty, count)
        {
            return Values::from_slice(stored);
        }
        run_of(self.emit(&inst, operands, ty, count), count)
    }

    /// As `values`, for an operation other than `load`. Gives the first result, which the others follow.
    #[inline]
    pub fn consecutive_values(&mut self, inst: &NewInst, ty: Type, count: usize, operands: &[Value]) -> Value {
        self.emit(inst, operands, ty, count)
    }

    /// An operation without results.
    #[inline]
    pub fn effect(&mut self, inst: impl Into<NewInst>, operands: &[Value]) {
        let inst = inst.into();
        match (inst.opcode.op, operands) {
            (Op::Demote, &[condition]) if self.as_constant(condition) == Some(0) => {}
            (Op::Store, _) => self.store(&inst, operands),
            _ => self.append_effect(&inst, operands),
        }
    }

    fn append_effect(&mut self, new: &NewInst, operands: &[Value]) {
        let inst = self.append(*new, operands);
        self.note_effect(inst, new, operands);
    }

    /// What is known of a new value in the current block.
    #[inline(always)]
    fn new_values(&self, ty: Type) -> NewValue {
        let uses = Uses { count: self.assumed_uses, user: Op::Undef };
        NewValue { ty, bounds: Bounds::default(), uses, block: DefiningBlock(self.block) }
    }

    /// Appends an instruction without results to the current block, as it is.
    #[inline(always)]
    fn append(&mut self, new: NewInst, operands: &[Value]) -> Inst {
        let inst = self.shader.add_inst(NewInst { line: self.line, ..new }, operands, &[]);
        self.shader.order.push(inst);
        inst
    }
}

/// `count` consecutive values.
#[inline(always)]
fn run_of(first: Value, count: usize) -> Values {
    let at = |index: usize| Value(first.0 + index as u32);
    match count {
        ..=8 => Values::from_buf_and_len(std::array::from_fn(at), count),
        _ => (0..count).map(at).collect(),
    }
}
