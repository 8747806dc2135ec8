//! Which code translates each instruction.

use crate::importer::Importer;
use crate::math::{Compared, Integers};
use crate::module::{Instruction, Kind, flag};
use kiln_engine::Result;
use kiln_engine::ir::{AtomicOp, Modifiers, Op, SourceLine, Type};
use kiln_engine::pipeline::Stage;
use spirv::Op as Spv;

impl Importer<'_> {
    /// Translates any instruction but a phi, a call or a terminator.
    #[inline(always)]
    pub fn execute(&mut self, inst: Instruction<'_>) -> Result<()> {
        let facts = &self.module.facts;
        if facts.has_rare_types | facts.has_exact_results { self.execute_with_care(inst) } else { self.dispatch(inst) }
    }

    /// Heeds decorations, and cooperative matrices and bfloat16, which give common instructions another meaning.
    #[inline(never)]
    pub fn execute_with_care(&mut self, inst: Instruction<'_>) -> Result<()> {
        // Loads and stores make no float operation of their own, and a store has no result.
        if !inst.is(Spv::Load) && !inst.is(Spv::Store) {
            let exact = self.module.ids.get(inst.result() as usize).is_some_and(|id| id.flags & flag::EXACT != 0);
            self.ir.float_flags = self.float_flags | Modifiers::EXACT.when(exact);
            let is_rare = self.module.facts.has_rare_types;
            if is_rare && (self.cooperative_instruction(inst)? || self.bfloat_instruction(inst)?) {
                return Ok(());
            }
        }
        self.dispatch(inst)
    }

    /// Hands an instruction to its translator.
    #[inline(always)]
    fn dispatch(&mut self, inst: Instruction<'_>) -> Result<()> {
        use Compared::{Negated, NegatedSwapped, Plain, Swapped};
        use Integers::{Signed, Unsigned, Wrapping};
        by_opcode! { inst;
            Nop | SelectionMerge | LoopMerge | AssumeTrueKHR => Ok(()),
            Line => self.source_line(inst),
            NoLine => {
                self.ir.line = SourceLine::default();
                Ok(())
            },
            ExtInst | ExtInstWithForwardRefsKHR => match self.module.id(inst.word(2))?.kind {
                Kind::GlslInstructions => self.glsl(inst),
                Kind::NonSemanticInstructions => Ok(()),
                set @ (Kind::BallotInstructions | Kind::GcnInstructions | Kind::TrinaryInstructions) => {
                    self.amd_instruction(inst, set)
                }
                Kind::OtherInstructions => {
                    let import = self.declaration(inst.word(2))?;
                    Err(unsupported!("the instruction set {}", import.text(1)))
                }
                _ => Err(invalid!("%{} is not an instruction set", inst.word(2))),
            },

            Variable => self.function_variable(inst),
            Load => self.load_instruction(inst),
            Store => self.store_instruction(inst),
            CopyMemory => self.copy_memory(inst),
            AccessChain | InBoundsAccessChain => self.access_chain(inst),
            PtrAccessChain | InBoundsPtrAccessChain => self.element_chain(inst),
            ArrayLength => self.array_length(inst),
            PtrEqual | PtrNotEqual | PtrDiff => self.compare_pointers(inst),

            Undef => self.undef(inst),
            CopyObject | ExpectKHR => self.alias(inst.result(), inst.word(2)),
            CopyLogical => self.copy_logical(inst),
            CompositeConstruct => self.construct(inst),
            CompositeConstructReplicateEXT => self.replicate(inst),
            CompositeExtract => self.extract(inst),
            CompositeInsert => self.insert(inst),
            VectorShuffle => self.shuffle(inst),
            VectorExtractDynamic => self.extract_dynamic(inst),
            VectorInsertDynamic => self.insert_dynamic(inst),
            Select => self.select(inst),

            IAdd => self.integer_binary(inst, 2, Op::IAdd, Wrapping),
            ISub => self.integer_binary(inst, 2, Op::ISub, Wrapping),
            IMul => self.integer_binary(inst, 2, Op::IMul, Wrapping),
            UDiv => self.integer_binary(inst, 2, Op::UDiv, Unsigned),
            UMod => self.integer_binary(inst, 2, Op::URem, Unsigned),
            SDiv => self.integer_binary(inst, 2, Op::IDiv, Signed),
            SRem => self.integer_binary(inst, 2, Op::IRem, Signed),
            SMod => self.integer_binary(inst, 2, Op::IMod, Signed),
            BitwiseAnd => self.integer_binary(inst, 2, Op::And, Unsigned),
            BitwiseOr => self.integer_binary(inst, 2, Op::Or, Unsigned),
            BitwiseXor => self.integer_binary(inst, 2, Op::Xor, Unsigned),
            ShiftLeftLogical => self.shift(inst, Op::Shl, Wrapping),
            ShiftRightLogical => self.shift(inst, Op::UShr, Unsigned),
            ShiftRightArithmetic => self.shift(inst, Op::IShr, Signed),
            SNegate | Not | BitReverse => self.integer_unary(inst),
            BitCount => self.count_bits(inst, 2, Op::BitCount),
            BitFieldInsert => self.insert_bit_field(inst),
            BitFieldUExtract => self.extract_bit_field(inst, Unsigned),
            BitFieldSExtract => self.extract_bit_field(inst, Signed),
            IAddCarry | ISubBorrow | UMulExtended | SMulExtended => self.extended_arithmetic(inst),
            SDot | UDot | SUDot | SDotAccSat | UDotAccSat | SUDotAccSat => self.integer_dot(inst),

            IEqual => self.compare_integers(inst, Op::IEq, Plain),
            INotEqual => self.compare_integers(inst, Op::INe, Plain),
            ULessThan => self.compare_integers(inst, Op::ULt, Plain),
            UGreaterThan => self.compare_integers(inst, Op::ULt, Swapped),
            UGreaterThanEqual => self.compare_integers(inst, Op::UGe, Plain),
            ULessThanEqual => self.compare_integers(inst, Op::UGe, Swapped),
            SLessThan => self.compare_integers(inst, Op::ILt, Plain),
            SGreaterThan => self.compare_integers(inst, Op::ILt, Swapped),
            SGreaterThanEqual => self.compare_integers(inst, Op::IGe, Plain),
            SLessThanEqual => self.compare_integers(inst, Op::IGe, Swapped),
            FOrdEqual => self.compare_floats(inst, Op::FEq, Plain),
            FOrdNotEqual => self.compare_floats(inst, Op::FNe, Plain),
            FOrdLessThan => self.compare_floats(inst, Op::FLt, Plain),
            FOrdGreaterThan => self.compare_floats(inst, Op::FLt, Swapped),
            FOrdGreaterThanEqual => self.compare_floats(inst, Op::FGe, Plain),
            FOrdLessThanEqual => self.compare_floats(inst, Op::FGe, Swapped),
            FUnordEqual => self.compare_floats(inst, Op::FNe, Negated),
            FUnordNotEqual => self.compare_floats(inst, Op::FNeu, Plain),
            FUnordLessThan => self.compare_floats(inst, Op::FGe, Negated),
            FUnordGreaterThan => self.compare_floats(inst, Op::FGe, NegatedSwapped),
            FUnordGreaterThanEqual => self.compare_floats(inst, Op::FLt, Negated),
            FUnordLessThanEqual => self.compare_floats(inst, Op::FLt, NegatedSwapped),
            IsNan | IsInf => self.classify_float(inst),
            LogicalAnd | LogicalOr | LogicalEqual | LogicalNotEqual | LogicalNot => self.logical(inst),
            Any => self.reduce_booleans(inst, Op::Or),
            All => self.reduce_booleans(inst, Op::And),

            FAdd => self.float_binary(inst, 2, Op::FAdd),
            FMul => self.float_binary(inst, 2, Op::FMul),
            FDiv => self.float_binary(inst, 2, Op::FDiv),
            FmaKHR => self.fused_multiply_add(inst),
            FSub => self.subtract_floats(inst),
            FNegate => self.change_sign(inst, 2, Op::FNeg),
            FMod => self.float_remainder(inst, Op::FFloor),
            FRem => self.float_remainder(inst, Op::FTrunc),
            QuantizeToF16 => self.quantize(inst),
            DPdx | DPdy | Fwidth | DPdxFine | DPdyFine | FwidthFine | DPdxCoarse | DPdyCoarse | FwidthCoarse => {
                self.derivative(inst)
            },
            VectorTimesScalar | MatrixTimesScalar => self.scale(inst),
            Dot => self.dot_instruction(inst),
            MatrixTimesVector | VectorTimesMatrix | MatrixTimesMatrix | OuterProduct => self.matrix_product(inst),
            Transpose => self.transpose(inst),

            UConvert | SConvert | FConvert | ConvertFToU | ConvertFToS | ConvertUToF | ConvertSToF => {
                self.convert(inst)
            },
            ConvertPtrToU | ConvertUToPtr => self.convert_pointer(inst),
            Bitcast => self.bitcast(inst),

            AtomicLoad | AtomicStore => self.atomic_move(inst),
            AtomicIAdd | AtomicIIncrement => self.atomic(inst, AtomicOp::Add),
            AtomicISub | AtomicIDecrement => self.atomic(inst, AtomicOp::Sub),
            AtomicSMin => self.atomic(inst, AtomicOp::IMin),
            AtomicSMax => self.atomic(inst, AtomicOp::IMax),
            AtomicUMin => self.atomic(inst, AtomicOp::UMin),
            AtomicUMax => self.atomic(inst, AtomicOp::UMax),
            AtomicAnd => self.atomic(inst, AtomicOp::And),
            AtomicOr => self.atomic(inst, AtomicOp::Or),
            AtomicXor => self.atomic(inst, AtomicOp::Xor),
            AtomicExchange => self.atomic(inst, AtomicOp::Exchange),
            AtomicCompareExchange | AtomicCompareExchangeWeak => self.atomic(inst, AtomicOp::CompareExchange),
            AtomicFAddEXT => self.atomic(inst, AtomicOp::FAdd),
            AtomicFMinEXT => self.atomic(inst, AtomicOp::FMin),
            AtomicFMaxEXT => self.atomic(inst, AtomicOp::FMax),
            ControlBarrier | MemoryBarrier => self.barrier(inst),

            EmitVertex | EmitStreamVertex | EndPrimitive | EndStreamPrimitive => self.emit_geometry(inst),
            SetMeshOutputsEXT => self.set_counts(inst),
            DemoteToHelperInvocation => self.demote(),
            IsHelperInvocationEXT => {
                self.expect_stage(Stage::Fragment, "a test for helper lanes")?;
                let is_helper = self.ir.value(Op::IsHelper, Type::BOOL, &[]);
                self.define(inst, &[is_helper])
            },
            _ => match crate::image::translates(inst.opcode()) {
                true => self.image_instruction(inst),
                false => self.subgroup_instruction(inst),
            },
        }
    }

    #[inline(never)]
    fn source_line(&mut self, inst: Instruction<'_>) -> Result<()> {
        let file = *self.module.id(inst.word(0))?;
        ensure!(file.kind == Kind::String, "%{} is not a string", inst.word(0));
        if file.data == 0 {
            let name = self.instruction(file.position).text(1);
            self.ir.info().files.push(name);
            self.module.ids[inst.word(0) as usize].data = self.ir.info().files.len() as u32;
        }
        let place = (self.module.ids[inst.word(0) as usize].data - 1, inst.word(1));
        let lines = &mut self.ir.info().lines;
        if lines.last() != Some(&place) {
            lines.push(place);
        }
        self.ir.line = SourceLine(lines.len() as u32);
        Ok(())
    }
}
