//! Optimises the varyings between a stage and the fragment shader that follows it.
//!
//! Needs and leaves mid-level IR without dead code and with its `Uses`. Outputs that nothing reads go, inputs that are
//! constant or never written become constants, equal outputs share a slot, and the slots that remain are packed from
//! location 0. Only inputs that are read in the same way share a location.

use crate::dead_code::DeadCode;
use kiln_engine::ir::*;
use kiln_engine::pipeline::Stage;
use kiln_engine::system::AnySystem;
use kiln_engine::{Block, Inst, Result, Shader, Value, Workspace};

const SLOTS: usize = slot::GENERIC_COUNT as usize;

/// How the fragment shader reads a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Interpolated,
    InterpolatedHalf,
    Flat,
    PerVertex,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    written: Value,
    read_as: Option<Class>,
    moved_to: u16,
    /// An earlier slot holds the same value.
    is_copy: bool,
}

#[derive(Default)]
struct Inputs(Vec<Inst>);

fn generic_slot(shader: &Shader, inst: Inst) -> Option<usize> {
    Some(usize::from(shader.immediate::<Varying>(inst).slot)).filter(|&slot| slot < SLOTS)
}

fn move_slot(shader: &mut Shader, inst: Inst, slot: u16) {
    shader.set(inst, Immediate(Varying { slot, ..shader.immediate(inst) }.pack()));
}

pub fn link(producer: &mut Shader, consumer: &mut Shader, workspace: &mut Workspace) -> Result<()> {
    if consumer.info.stage != Stage::Fragment {
        return Ok(());
    }
    let mut slots = [Slot::default(); SLOTS];
    let last = Block(producer.count::<Block>() as u32 - 1);
    let output_slot = |shader: &Shader, inst| generic_slot(shader, inst).filter(|_| shader.op(inst) == Op::StoreOutput);
    for &inst in producer.insts(last) {
        if let Some(slot) = output_slot(producer, inst) {
            slots[slot].written = producer.operand(inst, 0);
        }
    }
    let Inputs(inputs) = workspace.scratch();
    let any_constant = find_inputs(producer, consumer, &mut slots, inputs);
    pack(&mut slots);
    for &inst in inputs.iter() {
        move_slot(consumer, inst, slots[usize::from(consumer.immediate::<Varying>(inst).slot)].moved_to);
    }
    let (span, mut end) = (producer.span(last), producer.span(last).start);
    for place in span.clone() {
        let inst = producer.order[place];
        match output_slot(producer, inst).map(|slot| slots[slot]) {
            Some(slot) if slot.read_as.is_none() || slot.is_copy => continue,
            Some(slot) => move_slot(producer, inst, slot.moved_to),
            None => {}
        }
        producer.order[end] = inst;
        end += 1;
    }
    producer.order.truncate(end);
    producer.close_block(last);
    if end != span.end {
        DeadCode.run_in(producer, workspace)?;
    }
    if any_constant { DeadCode.run_in(consumer, workspace) } else { Ok(()) }
}

/// Lists the reads that stay, and turns the others into constants. Tells whether there were such.
fn find_inputs(producer: &Shader, consumer: &mut Shader, slots: &mut [Slot], inputs: &mut Vec<Inst>) -> bool {
    let mut any_constant = false;
    inputs.clear();
    for place in 0..consumer.order.len() {
        let inst = consumer.order[place];
        let op @ (Op::LoadInput | Op::Interpolate) = consumer.op(inst) else { continue };
        let Some(slot) = generic_slot(consumer, inst).map(|slot| &mut slots[slot]) else { continue };
        let (result, ty) = (consumer.result(inst), consumer.ty(consumer.result(inst)));
        let constant = match slot.written {
            written if written.is_none() || producer.producer(written) == Op::Undef => Some(0),
            written => producer.constant(written).filter(|_| producer.ty(written) == ty),
        };
        if let Some(bits) = constant {
            let unused = consumer.add_value(ty);
            consumer.set_results(inst, &[unused]);
            consumer.set(result, Definition { inst: Inst::NONE, op: Op::Const });
            consumer.set(result, Constant(bits));
            consumer.set(result, Bounds { max: bits as u32, bits: bits as u32 });
            any_constant = true;
            continue;
        }
        slot.read_as = Some(match (op, ty) {
            (Op::Interpolate, Type::B16) => Class::InterpolatedHalf,
            (Op::Interpolate, _) => Class::Interpolated,
            _ if consumer.immediate::<Varying>(inst).vertex == 0 => Class::Flat,
            _ => Class::PerVertex,
        });
        inputs.push(inst);
    }
    any_constant
}

fn pack(slots: &mut [Slot]) {
    let used = slots.iter().rposition(|slot| slot.read_as.is_some()).map_or(0, |last| last + 1);
    let (slots, mut next) = (&mut slots[..used], 0u16);
    for class in [Class::Interpolated, Class::InterpolatedHalf, Class::Flat, Class::PerVertex].map(Some) {
        next = next.next_multiple_of(4);
        for index in 0..used {
            if slots[index].read_as == class {
                let original =
                    slots[..index].iter().find(|slot| slot.read_as == class && slot.written == slots[index].written);
                (slots[index].moved_to, slots[index].is_copy) =
                    original.map_or((next, false), |slot| (slot.moved_to, true));
                next += u16::from(!slots[index].is_copy);
            }
        }
    }
    // Classes that shared locations may not fit once they are apart.
    if next > slot::GENERIC_COUNT {
        (0..).zip(slots).for_each(|(index, slot)| (slot.moved_to, slot.is_copy) = (index, false));
    }
}
