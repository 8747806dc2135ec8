//! Subgroup instructions, expanded onto ballots, moves of words between lanes, and reductions.

use crate::importer::{Importer, Vector};
use crate::math::{compare_uint, from_words, one_if, to_words, truncate};
use crate::module::Instruction;
use crate::types::Scalar;
use kiln_engine::ir::{Builtin, Op, ReduceOp, Reduction, Scan, Type};
use kiln_engine::pipeline::Stage;
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;
use spirv::{GroupOperation, Op as Spv, Scope};

/// The ranges of instructions whose first operand is a scope.
const SCOPED: [(Spv, Spv); 4] = [
    (Spv::GroupNonUniformElect, Spv::GroupNonUniformQuadSwap),
    (Spv::GroupNonUniformRotateKHR, Spv::GroupNonUniformRotateKHR),
    (Spv::GroupAll, Spv::GroupSMax),
    (Spv::GroupIAddNonUniformAMD, Spv::GroupSMaxNonUniformAMD),
];

fn vote(ir: &mut Builder<'_>, condition: Value, needs_all: bool) -> Value {
    if !needs_all {
        return ir.value(Op::VoteAny, Type::BOOL, &[condition]);
    }
    let fails = ir.unary(Op::Not, condition);
    let any_fails = vote(ir, fails, false);
    ir.unary(Op::Not, any_fails)
}

pub fn move_between_lanes(ir: &mut Builder<'_>, vector: Vector, inst: NewInst, lane: Option<Value>) -> Vector {
    let mut words = to_words(ir, vector.scalar, &vector);
    for word in &mut words {
        *word = ir.value(inst, Type::B32, &[*word, lane.unwrap_or_default()][..1 + usize::from(lane.is_some())]);
    }
    Vector::from_fn(vector.scalar, vector.len(), |index| from_words(ir, vector.scalar, &words, index))
}

pub fn has_bit(ir: &mut Builder<'_>, mask: Value, index: Value) -> Value {
    let shifted = ir.binary(Op::UShr, mask, index);
    let low = ir.convert(Op::Low, Type::B32, shifted);
    let bit = ir.with_uint(Op::And, low, 1);
    compare_uint(ir, Op::INe, bit, 0)
}

fn reduce(ir: &mut Builder<'_>, value: Value, scalar: Scalar, reduction: Reduction) -> Value {
    let inst = NewInst::from(Op::Reduce).with(reduction);
    match (scalar, reduction.op) {
        (Scalar::Bool, op) if reduction.scan == Scan::Whole && reduction.cluster == 0 && op != ReduceOp::Xor => {
            vote(ir, value, op == ReduceOp::And)
        }
        (Scalar::Bool, _) => {
            let number = one_if(ir, value, Type::B32);
            let reduced = ir.value(inst, Type::B32, &[number]);
            compare_uint(ir, Op::INe, reduced, 0)
        }
        // At the top of a word, narrow integers have their signs and the right identity.
        (Scalar::I8 | Scalar::I16, ReduceOp::IMin | ReduceOp::IMax) => {
            let raised = ir.with_uint(Op::Shl, value, 32 - scalar.bits());
            let reduced = ir.value(inst, Type::B32, &[raised]);
            ir.with_uint(Op::UShr, reduced, 32 - scalar.bits())
        }
        _ => {
            let reduced = ir.value(inst, scalar.ir(), &[value]);
            truncate(ir, reduced, scalar)
        }
    }
}

type ScalarTest = fn(Scalar) -> bool;

fn reduce_op(op: Spv) -> Option<(ReduceOp, ScalarTest)> {
    use Spv::*;
    let is_boolean = |scalar| scalar == Scalar::Bool;
    Some(match op {
        GroupNonUniformIAdd | GroupIAdd | GroupIAddNonUniformAMD => (ReduceOp::IAdd, Scalar::is_integer),
        GroupNonUniformIMul => (ReduceOp::IMul, Scalar::is_integer),
        GroupNonUniformSMin | GroupSMin | GroupSMinNonUniformAMD => (ReduceOp::IMin, Scalar::is_integer),
        GroupNonUniformSMax | GroupSMax | GroupSMaxNonUniformAMD => (ReduceOp::IMax, Scalar::is_integer),
        GroupNonUniformUMin | GroupUMin | GroupUMinNonUniformAMD => (ReduceOp::UMin, Scalar::is_integer),
        GroupNonUniformUMax | GroupUMax | GroupUMaxNonUniformAMD => (ReduceOp::UMax, Scalar::is_integer),
        GroupNonUniformBitwiseAnd => (ReduceOp::And, Scalar::is_integer),
        GroupNonUniformBitwiseOr => (ReduceOp::Or, Scalar::is_integer),
        GroupNonUniformBitwiseXor => (ReduceOp::Xor, Scalar::is_integer),
        GroupNonUniformFAdd | GroupFAdd | GroupFAddNonUniformAMD => (ReduceOp::FAdd, Scalar::is_float),
        GroupNonUniformFMul => (ReduceOp::FMul, Scalar::is_float),
        GroupNonUniformFMin | GroupFMin | GroupFMinNonUniformAMD => (ReduceOp::FMin, Scalar::is_float),
        GroupNonUniformFMax | GroupFMax | GroupFMaxNonUniformAMD => (ReduceOp::FMax, Scalar::is_float),
        GroupNonUniformLogicalAnd => (ReduceOp::And, is_boolean),
        GroupNonUniformLogicalOr => (ReduceOp::Or, is_boolean),
        GroupNonUniformLogicalXor => (ReduceOp::Xor, is_boolean),
        _ => return None,
    })
}

fn scan(operation: u32) -> Result<Scan> {
    match GroupOperation::from_u32(operation) {
        Some(GroupOperation::Reduce | GroupOperation::ClusteredReduce) => Ok(Scan::Whole),
        Some(GroupOperation::InclusiveScan) => Ok(Scan::Inclusive),
        Some(GroupOperation::ExclusiveScan) => Ok(Scan::Exclusive),
        _ => Err(unsupported!("group operation {operation}")),
    }
}

impl Importer<'_> {
    /// Translates a subgroup instruction, and refuses any other.
    pub fn subgroup_instruction(&mut self, inst: Instruction<'_>) -> Result<()> {
        use Spv::*;
        let op = inst.op();
        let has_scope = SCOPED.iter().any(|&(first, last)| (first as u16..=last as u16).contains(&inst.opcode()));
        if has_scope && self.literal(inst.word(2))? != Scope::Subgroup as u32 {
            return Err(unsupported!("{} over more or less than a subgroup", inst.name()));
        }
        let first = 2 + usize::from(has_scope);
        let result = match op {
            GroupNonUniformElect => self.ir.value(Op::Elect, Type::BOOL, &[]),
            GroupNonUniformAll | SubgroupAllKHR | GroupAll | GroupNonUniformAny | SubgroupAnyKHR | GroupAny => {
                let condition = self.scalar_of(inst.word(first), Scalar::Bool)?;
                vote(&mut self.ir, condition, matches!(op, GroupNonUniformAll | SubgroupAllKHR | GroupAll))
            }
            GroupNonUniformQuadAllKHR | GroupNonUniformQuadAnyKHR => self.quad_vote(inst)?,
            GroupNonUniformAllEqual | SubgroupAllEqualKHR => self.all_equal(inst.word(first))?,
            GroupNonUniformBallot | SubgroupBallotKHR => {
                let condition = self.scalar_of(inst.word(first), Scalar::Bool)?;
                let mask = self.ir.value(Op::Ballot, Type::B64, &[condition]);
                let ([low, high], zero) = (self.ir.unpack(mask), self.ir.uint(0));
                return self.define(inst, &[low, high, zero, zero]);
            }
            GroupNonUniformInverseBallot => {
                let mask = self.ballot(inst.word(3))?;
                self.ir.value(Op::InverseBallot, Type::BOOL, &[mask])
            }
            GroupNonUniformBallotBitExtract => {
                let (mask, index) = (self.ballot(inst.word(3))?, self.uint(inst.word(4))?);
                has_bit(&mut self.ir, mask, index)
            }
            GroupNonUniformBallotBitCount => self.count_ballot(inst)?,
            GroupNonUniformBallotFindLSB | GroupNonUniformBallotFindMSB => {
                let mask = self.ballot(inst.word(3))?;
                let mask = self.within_subgroup(mask);
                self.ir.convert(
                    if op == GroupNonUniformBallotFindLSB { Op::FindLsb } else { Op::UFindMsb },
                    Type::B32,
                    mask,
                )
            }
            GroupNonUniformBroadcast
            | GroupBroadcast
            | GroupNonUniformBroadcastFirst
            | SubgroupReadInvocationKHR
            | SubgroupFirstInvocationKHR
            | GroupNonUniformShuffle
            | GroupNonUniformShuffleXor
            | GroupNonUniformShuffleUp
            | GroupNonUniformShuffleDown
            | GroupNonUniformRotateKHR
            | GroupNonUniformQuadBroadcast
            | GroupNonUniformQuadSwap => {
                let vector = self.vector(inst.word(first))?;
                let (movement, lane) = self.movement(inst, first + 1)?;
                let mut moved = move_between_lanes(&mut self.ir, vector, movement, lane);
                if op == GroupNonUniformQuadBroadcast && lane.is_some() {
                    moved = self.with_helpers(moved);
                }
                return self.define(inst, &moved);
            }
            _ => return self.reduction(inst),
        };
        self.define(inst, &[result])
    }

    fn ballot(&mut self, id: u32) -> Result<Value> {
        let words = self.vector_of(id, Scalar::I32, 4)?;
        Ok(self.ir.pack(words[0], words[1]))
    }

    /// Clears the bits of a mask that belong to no lane.
    pub fn within_subgroup(&mut self, mask: Value) -> Value {
        let size = self.system_value(Builtin::SubgroupSize, 0);
        let (width, all) = (self.ir.uint(64), self.ir.constant(Type::B64, u64::MAX));
        let spare = self.ir.binary(Op::ISub, width, size);
        let lanes = self.ir.binary(Op::UShr, all, spare);
        self.ir.binary(Op::And, mask, lanes)
    }

    fn count_ballot(&mut self, inst: Instruction<'_>) -> Result<Value> {
        let (scan, mask) = (scan(inst.word(3))?, self.ballot(inst.word(4))?);
        if scan == Scan::Whole {
            let mask = self.within_subgroup(mask);
            return Ok(self.ir.convert(Op::BitCount, Type::B32, mask));
        }
        let below = self.ir.value(Op::CountLowerLanes, Type::B32, &[mask]);
        if scan == Scan::Exclusive {
            return Ok(below);
        }
        let lane = self.system_value(Builtin::LaneId, 0);
        let is_set = has_bit(&mut self.ir, mask, lane);
        let own = one_if(&mut self.ir, is_set, Type::B32);
        Ok(self.ir.binary(Op::IAdd, below, own))
    }

    fn all_equal(&mut self, id: u32) -> Result<Value> {
        let vector = self.vector(id)?;
        let ir = &mut self.ir;
        let first = move_between_lanes(ir, vector, Op::ReadFirstLane.into(), None);
        let mut differs = ir.boolean(false);
        for (&own, &first) in vector.iter().zip(first.iter()) {
            let here = match vector.scalar {
                Scalar::Bool => ir.binary(Op::Xor, own, first),
                scalar => ir.compare(if scalar.is_float() { Op::FNeu } else { Op::INe }, own, first),
            };
            differs = ir.binary(Op::Or, differs, here);
        }
        let any_differs = vote(ir, differs, false);
        Ok(ir.unary(Op::Not, any_differs))
    }

    fn quad_vote(&mut self, inst: Instruction<'_>) -> Result<Value> {
        let condition = self.scalar_of(inst.word(2), Scalar::Bool)?;
        let op = if inst.is(Spv::GroupNonUniformQuadAllKHR) { ReduceOp::And } else { ReduceOp::Or };
        let result = reduce(&mut self.ir, condition, Scalar::Bool, Reduction { op, scan: Scan::Whole, cluster: 4 });
        Ok(self.with_helpers(Vector::from_fn(Scalar::Bool, 1, |_| result))[0])
    }

    /// Helper lanes take part in every quad operation. A swizzle that moves nothing keeps them running up to a result.
    fn with_helpers(&mut self, result: Vector) -> Vector {
        if self.source.stage != Stage::Fragment {
            return result;
        }
        move_between_lanes(&mut self.ir, result, NewInst::from(Op::QuadSwizzle).with(0b11_10_01_00u64), None)
    }

    /// The operation that moves a word between lanes, and its lane operand, from the operands at word `first`.
    fn movement(&mut self, inst: Instruction<'_>, first: usize) -> Result<(NewInst, Option<Value>)> {
        use Spv::*;
        let op = inst.op();
        if matches!(op, GroupNonUniformBroadcastFirst | SubgroupFirstInvocationKHR) {
            return Ok((Op::ReadFirstLane.into(), None));
        }
        let (operand, own) = (self.uint(inst.word(first))?, self.system_value(Builtin::LaneId, 0));
        let swizzle = |pattern: u64| Ok((NewInst::from(Op::QuadSwizzle).with(pattern), None));
        let lane = match (op, self.ir.as_constant(operand)) {
            (GroupNonUniformBroadcast | GroupBroadcast | SubgroupReadInvocationKHR, _) => {
                return Ok((Op::ReadLane.into(), Some(operand)));
            }
            (GroupNonUniformQuadBroadcast, Some(lane)) => return swizzle(lane % 4 * 0b01_01_01_01),
            (GroupNonUniformQuadSwap, Some(way @ 0..3)) => return swizzle(0b11_10_01_00 ^ ((way + 1) * 0b01_01_01_01)),
            (GroupNonUniformQuadSwap, _) => return Err(invalid!("the direction is not a constant below three")),
            (GroupNonUniformQuadBroadcast, None) => {
                let within_quad = self.ir.uint(3);
                self.ir.ternary(Op::BitSelect, within_quad, operand, own)
            }
            (GroupNonUniformShuffleXor, _) => self.ir.binary(Op::Xor, own, operand),
            (GroupNonUniformShuffleUp, _) => self.ir.binary(Op::ISub, own, operand),
            (GroupNonUniformShuffleDown, _) => self.ir.binary(Op::IAdd, own, operand),
            (GroupNonUniformRotateKHR, _) => {
                let size = match inst.word(first + 1) {
                    0 => self.system_value(Builtin::SubgroupSize, 0),
                    cluster => self.uint(cluster)?,
                };
                let (within, ahead) = (self.ir.with_uint(Op::ISub, size, 1), self.ir.binary(Op::IAdd, own, operand));
                self.ir.ternary(Op::BitSelect, within, ahead, own)
            }
            _ => operand,
        };
        Ok((Op::Shuffle.into(), Some(lane)))
    }

    fn reduction(&mut self, inst: Instruction<'_>) -> Result<()> {
        let (op, takes) = reduce_op(inst.op()).ok_or_else(|| unsupported!("the instruction {}", inst.name()))?;
        let (shape, scan) = (self.shape(inst)?, scan(inst.word(3))?);
        ensure!(takes(shape.scalar), "the result has the wrong type");
        let vector = self.vector_like(inst.word(4), shape)?;
        let is_clustered = inst.word(3) == GroupOperation::ClusteredReduce as u32;
        let cluster = if is_clustered { self.literal(inst.word(5))? } else { 64 };
        ensure!(cluster.is_power_of_two(), "the cluster's size is not a power of two");
        let reduction = Reduction { op, scan, cluster: if cluster < 64 { cluster as u8 } else { 0 } };
        self.define_each(inst, shape, |ir, index| match cluster {
            1 => vector[index],
            _ => reduce(ir, vector[index], shape.scalar, reduction),
        })
    }
}
