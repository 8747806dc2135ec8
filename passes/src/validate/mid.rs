//! The rules of mid-level IR: operand counts, widths and vector sizes.

use super::{Fault, require};
use crate::shrink_vectors::legal_size;
use crate::signature::{Signature, is_well_typed};
use kiln_engine::ir::*;
use kiln_engine::{Inst, Shader, Value};

const WIDTHS: &str = "an operand or result has the wrong width";

pub(super) fn check(shader: &Shader) -> Result<(), Fault> {
    for block in shader.blocks() {
        let marker = shader.terminator(block);
        require(shader.op(marker) != Op::Break || shader.insts(block).len() == 1, marker, "`break` stands alone")?;
        for &inst in shader.insts(block) {
            let is_last = shader.op(marker) == Op::End;
            let opcode = shader.get::<Opcode>(inst);
            let stores_anywhere =
                shader.info.stage == kiln_engine::pipeline::Stage::Geometry || shader.info.merged_with.is_some();
            require(
                opcode != Op::StoreOutput.into() || is_last || stores_anywhere,
                inst,
                "outputs are stored in the last block",
            )?;
            require(opcode.op < Op::Start, inst, "this operation belongs to machine code")?;
            if !opcode.is_machine() {
                check_counts(shader, inst)?;
                require(has_right_widths(shader, inst), inst, WIDTHS)?;
                check_references(shader, inst)?;
            }
        }
    }
    Ok(())
}

fn check_counts(shader: &Shader, inst: Inst) -> Result<(), Fault> {
    let (op, operands, results) = (shader.op(inst), shader.operands(inst).len(), shader.results(inst).len());
    let operands_fit = match op {
        Op::If | Op::BreakIf => operands == 1,
        Op::Else | Op::EndIf | Op::Loop | Op::Break | Op::EndLoop => operands == 0,
        Op::Store => operands > 2,
        Op::Atomic => {
            operands == 3 + usize::from(shader.immediate::<MemoryAccess>(inst).atomic == AtomicOp::CompareExchange)
        }
        Op::Vector => operands == results,
        _ => op.info().operands.is_none_or(|count| operands == count.into()),
    };
    require(operands_fit, inst, "wrong number of operands")?;
    let size = match op {
        Op::Vector | Op::Load | Op::LoadInvariant | Op::ImageSample | Op::ImageRead | Op::ImageLoad => results,
        Op::Store => operands - 2,
        _ => 1,
    };
    require(size > 0 && legal_size(size) == Some(size), inst, "a vector has 1 to 5, 8 or 16 channels")?;
    let results_fit = match op {
        _ if op.is(Traits::TERMINATOR) => results == 0,
        Op::Store | Op::ImageStore | Op::StoreOutput | Op::Barrier | Op::Demote => results == 0,
        Op::StorePatch | Op::EmitVertex | Op::EndPrimitive | Op::SetCounts | Op::NextStage => results == 0,
        Op::Barycentric => results == 2,
        Op::MatrixProduct => results > 0 && operands > results,
        Op::Atomic | Op::ImageAtomic => results <= 1,
        Op::SystemValue | Op::Descriptor => true,
        _ if op >= Op::Argument => true,
        _ => results == size,
    };
    require(results_fit, inst, "wrong number of results")
}

fn has_right_widths(shader: &Shader, inst: Inst) -> bool {
    let (op, operands, results) = (shader.op(inst), shader.operands(inst), shader.results(inst));
    let all = |values: &[Value], ty| values.iter().all(|&value| shader.ty(value) == ty);
    let is_slot = |value| matches!(shader.ty(value), Type::B16 | Type::B32);
    match op {
        _ if op.is(Traits::ARITHMETIC) => {
            let (result, first, signature) = (shader.ty(results[0]), shader.ty(operands[0]), Signature::of(op));
            let fits = |(index, &operand)| shader.ty(operand) == signature.operand_type(index, result, first);
            is_well_typed(op, result, first) && operands.iter().enumerate().all(fits)
        }
        Op::Phi | Op::Derivative | Op::ReadFirstLane | Op::QuadSwizzle => all(operands, shader.ty(results[0])),
        Op::Reduce => all(operands, shader.ty(results[0])) && !all(results, Type::BOOL),
        Op::Vector => all(operands, shader.ty(results[0])) && all(results, shader.ty(results[0])),
        Op::If | Op::BreakIf | Op::Demote | Op::VoteAny | Op::Elect | Op::IsHelper => {
            all(operands, Type::BOOL) && all(results, Type::BOOL)
        }
        Op::Ballot => all(operands, Type::BOOL),
        Op::InverseBallot => all(results, Type::BOOL),
        Op::MatrixProduct
        | Op::ReadLane
        | Op::Shuffle
        | Op::LoadLinked
        | Op::LoadPatch
        | Op::StorePatch
        | Op::SetCounts => all(operands, Type::B32) && all(results, Type::B32),
        Op::LoadInput | Op::Interpolate => all(operands, Type::B32) && is_slot(results[0]),
        Op::StoreOutput => is_slot(operands[0]),
        Op::Load | Op::LoadInvariant | Op::Store | Op::Atomic => {
            let (access, data) = (shader.immediate::<MemoryAccess>(inst), &operands[2..]);
            let single = data.len() + results.len() == 1;
            let data_fits = match op {
                Op::Atomic => all(data, shader.ty(data[0])) && all(results, shader.ty(data[0])),
                _ if access.space == Space::Local => single,
                _ => all(data, Type::B32) && all(results, Type::B32) && (single || access.element == Element::Word),
            };
            let base_fits = access.space != Space::Global || shader.ty(operands[0]) == Type::B64;
            data_fits && base_fits && shader.ty(operands[1]) == Type::B32
        }
        _ => true,
    }
}

fn check_references(shader: &Shader, inst: Inst) -> Result<(), Fault> {
    let info = &shader.info;
    let exists = match shader.op(inst) {
        Op::Descriptor => (shader.immediate::<DescriptorUse>(inst).resource as usize) < info.resources.len(),
        Op::LoadInput | Op::Interpolate | Op::StoreOutput => shader.immediate::<Varying>(inst).slot < slot::COUNT,
        Op::LoadLinked | Op::LoadPatch | Op::StorePatch => shader.immediate::<Varying>(inst).slot < slot::LINKED_COUNT,
        Op::Load | Op::LoadInvariant | Op::Store if shader.immediate::<MemoryAccess>(inst).space == Space::Local => {
            let index = shader.constant(shader.operand(inst, 0));
            let array = index.and_then(|index| info.local_arrays.get(index as usize));
            array.is_some_and(|array| {
                info.local_slots.get(array.slots.start as usize..array.slots.end as usize).is_some()
            })
        }
        _ => true,
    };
    require(exists, inst, "the resource, slot or array does not exist")
}
