//! Optimises the varyings between a stage and the next. This file does so before a fragment shader.
//!
//! Needs and leaves mid-level IR without dead code and with its `Uses`. Outputs that nothing reads go, inputs that are
//! constant or never written become constants, equal outputs share a slot, and the slots that remain are packed from
//! location 0. Only inputs that are read in the same way share a location.

mod apart;
mod merge;
mod primitives;

pub use apart::{emitted_slots, feed, write_copy_shader};
pub use merge::merge;

use crate::dead_code::DeadCode;
use kiln_engine::ir::*;
use kiln_engine::pipeline::Stage;
use kiln_engine::store::Sieve;
use kiln_engine::system::AnySystem;
use kiln_engine::{Block, Error, Inst, Result, Shader, Value, Workspace};

const SLOTS: usize = slot::GENERIC_COUNT as usize;

pub(crate) static INPUTS: OpSet = OpSet::of(&[Op::LoadInput, Op::Interpolate]);

/// How the fragment shader reads a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Interpolated,
    InterpolatedHalf,
    Flat,
    PerVertex,
    PerPrimitive,
}

#[derive(Clone, Copy)]
struct Slot {
    written: Value,
    /// A geometry or mesh shader stores other values too.
    varies: bool,
    stores: u32,
    read_as: Option<Class>,
    moved_to: u16,
    /// An earlier slot holds the same value.
    is_copy: bool,
}

/// Copying these is quicker than filling them field by field.
static UNUSED_SLOTS: [Slot; SLOTS] =
    [Slot { written: Value::NONE, varies: false, stores: 0, read_as: None, moved_to: 0, is_copy: false }; SLOTS];

#[derive(Default)]
struct Accesses {
    inputs: Vec<Inst>,
    outputs: Vec<Inst>,
}

fn generic_slot(shader: &Shader, inst: Inst) -> Option<usize> {
    Some(usize::from(shader.immediate::<Varying>(inst).slot)).filter(|&slot| slot < SLOTS)
}

fn move_slot(shader: &mut Shader, inst: Inst, slot: u16) {
    shader.set(inst, Immediate(Varying { slot, ..shader.immediate(inst) }.pack()));
}

fn first_storing_block(shader: &Shader) -> Block {
    match shader.info.stage {
        Stage::Geometry | Stage::TessControl | Stage::Mesh => Block(0),
        _ => Block(shader.count::<Block>() as u32 - 1),
    }
}

/// Turns an instruction's result into a constant, and leaves the instruction dead.
fn make_constant(shader: &mut Shader, inst: Inst, bits: u64) {
    let result = shader.result(inst);
    let unused = shader.add_value(shader.ty(result));
    shader.set_results(inst, &[unused]);
    shader.set(result, Definition { inst: Inst::NONE, op: Op::Const });
    shader.set(result, Constant(bits));
    shader.set(result, Bounds { max: bits as u32, bits: bits as u32 });
}

/// Cull distances follow the clip distances, of which the fragment shader may declare another number.
fn align_cull_distances(producer: &Shader, fragment: &mut Shader) {
    let [written, read] = [producer, &*fragment].map(|shader| slot::CLIP_CULL + u16::from(shader.info.clip_distances));
    if fragment.info.cull_distances == 0 || written == read {
        return;
    }
    for place in 0..fragment.order.len() {
        let inst = fragment.order[place];
        let (Op::LoadInput | Op::Interpolate) = fragment.op(inst) else { continue };
        let own = fragment.immediate::<Varying>(inst).slot;
        if (read..slot::CLIP_CULL + 8).contains(&own) {
            move_slot(fragment, inst, (own - read + written).min(slot::CLIP_CULL + 7));
        }
    }
}

pub fn link(producer: &mut Shader, consumer: &mut Shader, workspace: &mut Workspace) -> Result<()> {
    match (producer.info.stage, consumer.info.stage) {
        // Both see the payload as memory.
        (Stage::Task, Stage::Mesh) => return Ok(()),
        (Stage::Mesh, Stage::Fragment) => mark_primitive_inputs(producer, consumer)?,
        (_, Stage::Fragment) => {}
        _ => return primitives::link(producer, consumer, workspace),
    }
    align_cull_distances(producer, consumer);
    let (mut slots, Accesses { inputs, outputs }) = (UNUSED_SLOTS, workspace.scratch());
    let store = if producer.info.stage == Stage::Mesh { Op::StorePatch } else { Op::StoreOutput };
    let first = first_storing_block(producer);
    let mut stores = Sieve::new(producer.span(first).start..producer.order.len());
    outputs.clear();
    while let Some(place) = stores.first(producer, |inst| producer.op(inst) == store) {
        let inst = producer.order[place];
        if let Some(slot) = generic_slot(producer, inst).map(|slot| &mut slots[slot]) {
            let value = producer.operand(inst, usize::from(store == Op::StorePatch));
            slot.varies |= slot.written.is_some() && slot.written != value;
            slot.varies |= store == Op::StorePatch && producer.constant(value).is_none();
            (slot.written, slot.stores) = (value, slot.stores + 1);
            outputs.push(inst);
        }
    }
    if producer.info.stage == Stage::Geometry {
        // A slot that some vertices lack cannot stand in for another.
        let vertices = producer.order.iter().filter(|&&inst| producer.op(inst) == Op::EmitVertex).count();
        slots.iter_mut().for_each(|slot| slot.varies |= slot.stores != 0 && slot.stores as usize != vertices);
    }
    let (any_constant, read) = find_inputs(producer, consumer, &mut slots, inputs);
    pack(&mut slots, read);
    for &inst in inputs.iter() {
        move_slot(consumer, inst, slots[usize::from(consumer.immediate::<Varying>(inst).slot)].moved_to);
    }
    let goes = |producer: &Shader, inst| {
        generic_slot(producer, inst).is_some_and(|slot| slots[slot].read_as.is_none() || slots[slot].is_copy)
    };
    let any_removed = outputs.iter().any(|&inst| goes(producer, inst))
        && producer.retain_from(first, |producer, inst| producer.op(inst) != store || !goes(producer, inst));
    for &inst in outputs.iter() {
        move_slot(producer, inst, slots[usize::from(producer.immediate::<Varying>(inst).slot)].moved_to);
    }
    if any_removed {
        DeadCode.run_in(producer, workspace)?;
    }
    if any_constant { DeadCode.run_in(consumer, workspace) } else { Ok(()) }
}

/// A fragment shader does not say which built-in inputs belong to the primitive, so the mesh shader decides for all.
fn mark_primitive_inputs(mesh: &Shader, fragment: &mut Shader) -> Result<()> {
    let mut per_primitive = [false; slot::LINKED_COUNT as usize];
    for &inst in mesh.order.iter().filter(|&&inst| mesh.op(inst) == Op::StorePatch) {
        let varying = mesh.immediate::<Varying>(inst);
        per_primitive[usize::from(varying.slot)] = varying.per_primitive;
    }
    for place in 0..fragment.order.len() {
        let inst = fragment.order[place];
        let op @ (Op::LoadInput | Op::Interpolate) = fragment.op(inst) else { continue };
        let mut varying = fragment.immediate::<Varying>(inst);
        varying.per_primitive = per_primitive[usize::from(varying.slot)];
        if varying.per_primitive && (op == Op::Interpolate || varying.vertex != 0) {
            let location = varying.slot / 4;
            return Err(Error::invalid(format_args!("location {location} is per primitive in the mesh shader alone")));
        }
        fragment.set(inst, Immediate(varying.pack()));
    }
    Ok(())
}

/// Lists the reads that stay, and turns the others into constants. Tells whether there were such, and has a bit for each
/// slot that is still read.
fn find_inputs(producer: &Shader, consumer: &mut Shader, slots: &mut [Slot], inputs: &mut Vec<Inst>) -> (bool, u128) {
    let (mut any_constant, mut read, mut sieve) = (false, 0, Sieve::new(0..consumer.order.len()));
    inputs.clear();
    while let Some(place) = sieve.first(consumer, |inst| INPUTS.has(consumer.op(inst))) {
        let inst = consumer.order[place];
        let Some(index) = generic_slot(consumer, inst) else { continue };
        let (slot, op, ty) = (&mut slots[index], consumer.op(inst), consumer.ty(consumer.result(inst)));
        let constant = match slot.written {
            _ if slot.varies => None,
            written if written.is_none() || producer.producer(written) == Op::Undef => Some(0),
            written => producer.constant(written).filter(|_| producer.ty(written) == ty),
        };
        if let Some(bits) = constant {
            make_constant(consumer, inst, bits);
            any_constant = true;
            continue;
        }
        slot.read_as = Some(match (op, ty) {
            (Op::Interpolate, Type::B16) => Class::InterpolatedHalf,
            (Op::Interpolate, _) => Class::Interpolated,
            _ if consumer.immediate::<Varying>(inst).per_primitive => Class::PerPrimitive,
            _ if consumer.immediate::<Varying>(inst).vertex == 0 => Class::Flat,
            _ => Class::PerVertex,
        });
        inputs.push(inst);
        read |= 1 << index;
    }
    (any_constant, read)
}

fn pack(slots: &mut [Slot], read: u128) {
    let slots = &mut slots[..read.checked_ilog2().map_or(0, |last| last as usize + 1)];
    let classes = slots.iter().fold(0, |classes, slot| classes | slot.read_as.map_or(0, |class| 1 << class as u8));
    let all = [Class::Interpolated, Class::InterpolatedHalf, Class::Flat, Class::PerVertex, Class::PerPrimitive];
    // A bit for each value so far saves most searches for an equal one.
    let (mut next, mut seen) = (0u16, 0u64);
    for class in all.into_iter().filter(|&class| classes >> class as u8 & 1 != 0).map(Some) {
        next = next.next_multiple_of(4);
        for index in 0..slots.len() {
            if slots[index].read_as == class {
                let Slot { written, varies, .. } = slots[index];
                let is_same =
                    |slot: &&Slot| slot.read_as == class && slot.written == written && !slot.varies && !varies;
                let bit = 1 << (written.0 % 64);
                let original = slots[..if seen & bit != 0 { index } else { 0 }].iter().find(is_same);
                (slots[index].moved_to, slots[index].is_copy) =
                    original.map_or((next, false), |slot| (slot.moved_to, true));
                (next, seen) = (next + u16::from(!slots[index].is_copy), seen | bit);
            }
        }
    }
    // Classes that shared locations may not fit once they are apart.
    if next > slot::GENERIC_COUNT {
        (0..).zip(slots).for_each(|(index, slot)| (slot.moved_to, slot.is_copy) = (index, false));
    }
}
