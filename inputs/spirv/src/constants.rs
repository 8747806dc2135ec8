//! Declarations on demand, and the values of constants and specialization constants.

use crate::importer::{Importer, Run, Shape};
use crate::module::{Id, Instruction, Kind, flag};
use crate::types::{Scalar, TypeRef};
use kiln_engine::Result;
use kiln_engine::ir::Op;
use kiln_engine::pipeline::SpecializationValue;
use smallvec::SmallVec;
use spirv::{Decoration, Op as Spv};

/// How many declarations may wait for their operands on the call stack.
const MAX_RECURSION: u32 = 8;

/// The operands of a declaration that must be worked out before it.
fn dependencies(inst: Instruction<'_>) -> &[u32] {
    use Spv::*;
    let (first, most) = match inst.op() {
        TypeVector | TypeMatrix | TypeImage | TypeSampledImage | TypeRuntimeArray => (1, 1),
        TypeArray | TypeStruct | TypeCooperativeMatrixKHR => (1, usize::MAX),
        ConstantComposite
        | SpecConstantComposite
        | ConstantCompositeReplicateEXT
        | SpecConstantCompositeReplicateEXT => (2, usize::MAX),
        SpecConstantOp => match Spv::from_u32(inst.word(2)) {
            Some(CompositeExtract) => (3, 1),
            Some(CompositeInsert | VectorShuffle) => (3, 2),
            _ => (3, 3),
        },
        Variable => (3, 1),
        _ => (0, 0),
    };
    let rest = inst.words_from(first);
    &rest[..rest.len().min(most)]
}

/// The result type of a declaration that has one.
fn result_type(inst: Instruction<'_>) -> Option<u32> {
    (!is_type(inst)).then(|| inst.word(0))
}

pub fn is_type(inst: Instruction<'_>) -> bool {
    (Spv::TypeVoid as u16..=Spv::TypeFunction as u16).contains(&inst.opcode())
        || inst.is(Spv::TypeAccelerationStructureKHR)
        || inst.is(Spv::TypeCooperativeMatrixKHR)
}

impl Importer<'_> {
    /// Works out a declaration if that is still to be done.
    #[inline(always)]
    pub fn resolve(&mut self, id: u32) -> Result<()> {
        let entry = self.module.id(id)?;
        if entry.kind == Kind::Declared { self.resolve_at(id, entry.position) } else { Ok(()) }
    }

    #[inline(always)]
    pub fn resolved(&mut self, id: u32) -> Result<&Id> {
        self.resolve(id)?;
        Ok(&self.module.ids[id as usize])
    }

    /// Works out the commonest declaration, a plain 32-bit constant, if that is what `id` waits to become.
    #[inline(always)]
    pub fn word_constant(&mut self, id: u32) -> Option<Run> {
        let entry = self.module.ids.get(id as usize)?;
        if entry.kind != Kind::Declared || entry.flags & flag::LITERAL == 0 {
            return None;
        }
        let &Id { kind, ty, .. } = self.module.ids.get(self.words[entry.position as usize + 1] as usize)?;
        if kind != Kind::Type || !ty.is_scalar_or_vector() || !ty.has_words() || ty.short_len() != 1 {
            return None;
        }
        let run = self.next_run(ty);
        self.scalars.push(self.ir.uint(entry.content));
        self.bind(id, run).ok().map(|()| run)
    }

    #[inline(never)]
    fn resolve_at(&mut self, id: u32, position: u32) -> Result<()> {
        if self.resolving >= MAX_RECURSION {
            return self.resolve_operands_first(id);
        }
        self.resolving += 1;
        self.define_declaration(self.instruction(position))?;
        self.resolving -= 1;
        Ok(())
    }

    /// Chains of declarations can be of any length, so the long ones wait on a list and not on the call stack.
    #[cold]
    fn resolve_operands_first(&mut self, mut id: u32) -> Result<()> {
        let floor = self.tables.unresolved.len();
        loop {
            let entry = self.module.ids[id as usize];
            if entry.kind == Kind::Declared {
                let inst = self.instruction(entry.position);
                let waiting = self.tables.unresolved.len();
                // A variable needs its pointee and not its pointer type, and only some variables need even that.
                let ty = result_type(inst).filter(|_| !inst.is(Spv::Variable));
                for &operand in dependencies(inst).iter().chain(&ty) {
                    let needed = self.module.id(operand)?;
                    if needed.kind == Kind::Declared {
                        let declaration = self.instruction(needed.position);
                        let is_in_order = needed.position < entry.position || declaration.is(Spv::TypePointer);
                        ensure!(is_in_order, "%{operand} is used before it is declared");
                        ensure!(
                            inst.is(Spv::Variable) || !declaration.is(Spv::Variable),
                            "%{operand} is not a constant"
                        );
                        if self.tables.unresolved.len() == waiting {
                            self.tables.unresolved.push(id);
                        }
                        self.tables.unresolved.push(operand);
                    }
                }
                if self.tables.unresolved.len() == waiting {
                    self.define_declaration(inst)?;
                }
            }
            if self.tables.unresolved.len() == floor {
                return Ok(());
            }
            id = self.tables.unresolved.pop().expect("above the floor");
        }
    }

    #[inline(always)]
    fn define_declaration(&mut self, inst: Instruction<'_>) -> Result<()> {
        by_opcode! { inst;
            Constant | ConstantTrue | ConstantFalse => self.scalar_constant(inst, None),
            SpecConstant | SpecConstantTrue | SpecConstantFalse => {
                let (source, id) = (self.source, self.module.decoration(inst.result(), Decoration::SpecId));
                let given = source.specialization.iter().rev().find(|given| Some(given.id) == id);
                self.scalar_constant(inst, given.map(|given| &given.value))
            },
            ConstantComposite | SpecConstantComposite => self.construct(inst),
            ConstantCompositeReplicateEXT | SpecConstantCompositeReplicateEXT => self.replicate(inst),
            ConstantNull => {
                let ty = self.type_ref(inst.word(0))?;
                let run = self.fill(ty, |ir, _, scalar| ir.constant(scalar.ir(), 0))?;
                self.bind(inst.result(), run)
            },
            Undef => self.undef(inst),
            SpecConstantOp => self.constant_operation(inst),
            Variable => self.global_variable(inst),
            _ => self.define_type(inst),
        }
    }

    pub fn undef(&mut self, inst: Instruction<'_>) -> Result<()> {
        let ty = self.type_ref(inst.word(0))?;
        let run = self.fill(ty, |ir, _, scalar| ir.undef(scalar.ir()))?;
        self.bind(inst.result(), run)
    }

    #[inline(never)]
    fn scalar_constant(&mut self, inst: Instruction<'_>, given: Option<&SpecializationValue>) -> Result<()> {
        let Shape { ty, scalar, len } = self.shape(inst)?;
        ensure!(len == 1, "constant %{} is not of a scalar type", inst.result());
        let bits = match given {
            None if inst.is(Spv::ConstantTrue) || inst.is(Spv::SpecConstantTrue) => 1,
            None => u64::from(inst.word(2)) | u64::from(inst.word(3)) << 32,
            Some(SpecializationValue::Bits(bits)) => *bits,
            Some(SpecializationValue::Text(text)) => self.parse_constant(text.trim(), ty).ok_or_else(|| {
                let id = self.module.decoration(inst.result(), Decoration::SpecId).unwrap_or(0);
                invalid!("`{text}` is no value for specialization constant {id}, whose type is {scalar:?}")
            })?,
        };
        let bits = if scalar == Scalar::Bool { u64::from(bits != 0) } else { bits & u64::MAX >> (64 - scalar.bits()) };
        let run = self.next_run(ty);
        let value = self.ir.constant(scalar.ir(), bits);
        self.scalars.push(value);
        self.bind(inst.result(), run)
    }

    #[cold]
    fn parse_constant(&mut self, text: &str, ty: TypeRef) -> Option<u64> {
        let (text, scalar) = (text.to_ascii_lowercase(), ty.scalar());
        let number = match (text.strip_prefix("0x"), scalar) {
            (Some(digits), _) => u64::from_str_radix(digits, 16).ok()?.into(),
            (_, Scalar::Bool) => ["false", "true", "0", "1"].iter().position(|word| *word == text)? as i128 % 2,
            _ if self.tables.types[ty].is_bfloat => {
                let single = self.ir.uint(text.parse::<f32>().ok()?.to_bits());
                let value = crate::math::bfloat::narrow(&mut self.ir, single);
                self.ir.as_constant(value)?.into()
            }
            _ if scalar.is_float() => {
                let value = self.ir.float(scalar.ir(), text.parse().ok()?);
                self.ir.as_constant(value)?.into()
            }
            _ => text.parse::<i128>().ok()?,
        };
        (-(1 << (scalar.bits() - 1))..1 << scalar.bits()).contains(&number).then_some(number as u64)
    }

    /// Runs the operation as an ordinary instruction, which the builder folds.
    #[inline(never)]
    fn constant_operation(&mut self, inst: Instruction<'_>) -> Result<()> {
        use Spv::*;
        let mut words: SmallVec<[u32; 8]> = SmallVec::from_slice(&[inst.word(2), inst.word(0), inst.result()]);
        words.extend_from_slice(inst.words_from(3));
        let operation = Instruction(&words);
        let is_within = |first: Spv, last: Spv| (first as u32..=last as u32).contains(&inst.word(2));
        let allowed = is_within(ConvertFToU, QuantizeToF16)
            || is_within(Bitcast, FMod)
            || is_within(LogicalEqual, Not)
            || matches!(
                operation.op(),
                VectorShuffle | CompositeExtract | CompositeInsert | CooperativeMatrixLengthKHR
            );
        ensure!(allowed, "{} cannot be a specialization constant", operation.name());
        let float_flags = self.ir.float_flags;
        self.execute_with_care(operation)?;
        self.ir.float_flags = float_flags;
        let run = self.run(inst.result())?;
        let len = self.tables.types[run.ty].len as usize;
        let folded = |&value: &_| matches!(self.ir.shader.producer(value), Op::Const | Op::Undef);
        let values = &self.scalars[run.start as usize..][..len];
        ensure!(values.iter().all(folded), "specialization constant %{} has no constant value", inst.result());
        Ok(())
    }
}
