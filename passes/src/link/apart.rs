//! Prepares linked stages for hardware that runs each as a program of its own.

use crate::dead_code::DeadCode;
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::system::AnySystem;
use kiln_engine::{Result, Shader, Workspace};

/// Tells a shader what the control or geometry shader after it reads.
pub fn feed(producer: &mut Shader, consumer: &Shader) {
    (producer.info.feeds, producer.info.output_words) = (Some(consumer.info.stage), consumer.info.input_words);
}

/// The slots that a geometry shader writes, in order. They are the words of each vertex that it emits.
pub fn emitted_slots(shader: &Shader) -> Vec<u16> {
    let own = shader.order.iter().rev().take_while(|&&inst| shader.op(inst) != Op::NextStage);
    let stores = own.filter(|&&inst| shader.op(inst) == Op::StoreOutput);
    let mut slots: Vec<_> = stores.map(|&inst| shader.immediate::<Varying>(inst).slot).collect();
    slots.sort_unstable();
    slots.dedup();
    slots
}

/// Makes an empty shader the copy shader of `geometry`.
pub fn write_copy_shader(copy: &mut Shader, geometry: &Shader, workspace: &mut Workspace) -> Result<()> {
    let (info, own) = (&geometry.info, &mut copy.info);
    (own.stage, own.is_copy_shader, own.geometry) = (info.stage, true, info.geometry);
    (own.clip_distances, own.cull_distances) = (info.clip_distances, info.cull_distances);
    let (block, vertex) = (copy.add_block(copy.info.fp_mode), copy.add_constant(Type::B32, 0));
    copy.set(vertex, Bounds::default());
    let at = |op: Op, slot| NewInst::from(op).with(Varying { slot, ..Varying::default() });
    for (word, slot) in (0..).zip(emitted_slots(geometry)) {
        let value = copy.add_value(Type::B32);
        copy.set(value, Bounds::default());
        let load = copy.add_inst(at(Op::LoadLinked, word), &[vertex], &[value]);
        let store = copy.add_inst(at(Op::StoreOutput, slot), &[value], &[]);
        copy.order.extend([load, store]);
    }
    let end = copy.add_inst(Op::End.into(), &[], &[]);
    copy.order.push(end);
    copy.close_block(block);
    structure::link_blocks(copy)?;
    DeadCode.run_in(copy, workspace)
}
