//! Every check that applies to an AGX shader in its current phase.
//!
//! The shared validator covers blocks, edges, phis and SSA form. The instruction table is the authority on operands: an
//! instruction is valid if it has an encoding.

use crate::Agx;
use crate::abi::Abi;
use crate::code::{self, EXPORT, machine_op};
use crate::isa::{self, Field, Program, Unit, device, special};
use kiln_engine::ir::*;
use kiln_engine::machine::RegisterPlan;
use kiln_engine::{Block, Error, Inst, Result, Shader, System, Value};
use kiln_passes::backend::check_allocation;
use kiln_passes::validate::{ValidateQuery, validate_structure, violation};

pub struct Validate;

impl System for Validate {
    const NAME: &'static str = "validate";
    type Query<'a> = (ValidateQuery<'a>, &'a Uses);
    type Scratch = ();

    fn run(&self, shader: &mut Shader, _: &mut (), _: &mut Shader) -> Result<()> {
        validate_structure(shader, &Agx)?;
        match shader.phase {
            Phase::Mid => Ok(()),
            Phase::Linear => shader.with_resource(|_, abi: &mut Abi| check_code(&abi.program)),
            _ => shader.with_resource(|shader, plan: &mut RegisterPlan| {
                let mut checked = check_order(shader);
                for &inst in &shader.order {
                    checked = checked.and_then(|()| check_instruction(shader, plan, inst).map_err(|rule| (inst, rule)));
                }
                checked.map_err(|(inst, rule)| violation(shader, &Agx, inst, rule))?;
                let placed = if shader.phase == Phase::Allocated { check_allocation(shader, plan) } else { Ok(()) };
                placed.map_err(|(inst, rule)| violation(shader, &Agx, inst, rule))
            }),
        }
    }
}

fn require(holds: bool, rule: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(rule.into()) }
}

/// Where the preamble's instructions, `start` and an export may stand.
fn check_order(shader: &Shader) -> Result<(), (Inst, String)> {
    let entry = shader.insts(Block(0));
    let start = entry.iter().position(|&inst| shader.op(inst) == Op::Start);
    let start = start.ok_or_else(|| (entry[0], "the first block has no `start`".to_string()))?;
    let mut in_preamble = vec![false; shader.count::<Value>()];
    for (position, &inst) in shader.order.iter().enumerate() {
        let opcode = shader.get::<Opcode>(inst);
        let fills_state =
            matches!(machine_op(opcode), Some(isa::Op::UniformStore | isa::Op::BindTexture | isa::Op::BindSampler));
        let reads_preamble = shader.operands(inst).iter().any(|operand| in_preamble[operand.index()]);
        shader.results(inst).iter().for_each(|result| in_preamble[result.index()] = position < start);
        require(opcode.op != Op::Start || position == start, "registers are preloaded only once, at the start")
            .and(require(!fills_state || position < start, "only the preamble writes uniforms and state registers"))
            .and(require(!reads_preamble || position < start, "no register outlives the preamble"))
            .and(require(
                opcode != EXPORT.into() || position + 2 == shader.order.len(),
                "an export directly precedes the end",
            ))
            .map_err(|rule| (inst, rule))?;
    }
    Ok(())
}

fn check_instruction(shader: &Shader, plan: &RegisterPlan, inst: Inst) -> Result<(), String> {
    let (opcode, operands, results) = (shader.get::<Opcode>(inst), shader.operands(inst), shader.results(inst));
    let (constraints, halves) = (shader.get::<Constraints>(inst), |value: Value| shader.ty(value).halves);
    let are_alike = |values: &[Value]| {
        values.iter().all(|&value| shader.ty(value) == shader.ty(values[0]) && shader.ty(value).is_allocated())
    };
    require(results.iter().all(|&result| shader.ty(result).file == File::Vector), "results are in registers")?;
    let mut joined = (1..operands.len().min(32)).filter(|index| constraints.joined_operands >> index & 1 != 0);
    require(
        joined.all(|index| are_alike(&operands[index - 1..=index])),
        "the members of a vector are registers of one size",
    )?;
    let Some(op) = machine_op(opcode) else {
        return match opcode.op {
            Op::Phi => require(
                operands.iter().all(|&operand| halves(operand) == halves(results[0])),
                "a phi's operands have the size of its result",
            ),
            Op::Copy => require(
                operands.iter().map(|&value| halves(value)).eq(results.iter().map(|&value| halves(value))),
                "a copy keeps each size",
            ),
            Op::Regroup => {
                let [read, written] =
                    [operands, results].map(|values| values.iter().map(|&value| halves(value)).sum::<u8>());
                require(read == 0 || read == written, "joining or splitting keeps the width")
            }
            Op::Spill | Op::Reload => {
                let size: u64 = operands.iter().chain(results).map(|&value| u64::from(halves(value))).sum();
                let fits = shader.immediate::<u64>(inst).saturating_add(size) <= plan.spill_space[File::Vector] as u64;
                require(
                    fits && operands.len() + results.len() == 1,
                    "a spill or reload moves one value within the spill space",
                )
            }
            Op::Start | Op::Barrier | EXPORT | Op::Else | Op::EndIf | Op::Loop | Op::Break | Op::EndLoop | Op::End => {
                Ok(())
            }
            _ => Err("this is no machine instruction".into()),
        };
    };
    let is_test = matches!(op, isa::Op::IntegerIf | isa::Op::FloatIf);
    let is_marker = matches!(opcode.op, Op::If | Op::BreakIf);
    require(
        is_test == is_marker && (is_test || op.info().unit != Unit::Flow && op != isa::Op::Stop),
        "control flow only closes a block",
    )?;
    let is_joined = constraints.flags & Constraints::JOINED_RESULTS != 0;
    require(results.len() < 2 || is_joined && are_alike(results), "several results are one vector")?;
    let sources = operands.len() - constraints.joined_operands.count_ones() as usize;
    let fits = sources + usize::from(op.info().has_result) <= op.info().operand_count()
        && (op.info().has_result || results.is_empty());
    require(fits, "the instruction has too many operands or results")?;
    require(operands.iter().all(|&operand| shader.producer(operand) != Op::Undef), "an operand is undefined")?;
    require(
        operands.iter().all(|&operand| shader.producer(operand) != Op::Const || halves(operand) == 1),
        "an immediate has the size of a half",
    )?;
    let instruction = code::instruction(shader, inst, op, shader.phase == Phase::Allocated);
    instruction.encode().map_err(|misfit| misfit.to_string())?;
    if op == isa::Op::ReadSpecial {
        let allowed: &[Op] = match instruction.control.get(Field::Special) {
            register if special::is_volatile(register) => &[Op::Barrier],
            register if special::follows_coverage(register) => &[Op::NativeCrossLane, Op::NativeEffect],
            _ => &[Op::NativeVarying],
        };
        require(allowed.contains(&opcode.op), "this special register needs another variant of the read")?;
    }
    Ok(())
}

/// Decodes the final bytes, and checks their waits, their jumps and the registers that the program declares.
pub fn check_code(program: &Program) -> Result<()> {
    let code = isa::decode_all(&program.code)
        .map_err(|offset| Error::internal(format_args!("there is no instruction at {offset:#x}")))?;
    let mut slots: [Vec<std::ops::Range<usize>>; 2] = Default::default();
    for &(offset, instruction) in &code {
        let (info, slot) = (instruction.op.info(), instruction.control.get(Field::Slot) as usize);
        let declared =
            if offset < program.main as usize { program.preamble_registers } else { program.registers } as usize;
        let mut halves = instruction.operands().iter().flat_map(|operand| operand.registers());
        let target = (offset as u32).wrapping_add(instruction.control.get(Field::Distance)) as usize;
        let lands = !matches!(instruction.op, isa::Op::JumpIfAny | isa::Op::JumpIfNone)
            || code.binary_search_by_key(&target, |each| each.0).is_ok();
        let must_be_idle = info.unit == Unit::Flow || instruction.op == isa::Op::Barrier;
        require(halves.clone().all(|half| half < declared), "the program does not declare this register")
            .and(require(
                !halves.any(|half| slots.iter().flatten().any(|range| range.contains(&half))),
                "a register is used before its wait",
            ))
            .and(require(
                !must_be_idle || slots.iter().all(Vec::is_empty),
                "control flow or a barrier comes before a wait",
            ))
            .and(require(
                info.unit != Unit::Async || slots[slot].len() < device::SLOT_DEPTH.into(),
                "the scoreboard slot is full",
            ))
            .and(require(lands, "the jump reaches no instruction"))
            .map_err(|rule| Error::internal(format_args!("{rule}: `{instruction}` at {offset:#x}")))?;
        match instruction.op {
            isa::Op::Wait => slots[slot].clear(),
            isa::Op::Stop => slots = Default::default(),
            _ if info.unit == Unit::Async => {
                slots[slot].push(if info.has_result { instruction.operands[0].registers() } else { 0..0 })
            }
            _ => {}
        }
    }
    Ok(())
}
