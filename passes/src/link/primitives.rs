//! Links a tessellation or geometry shader to the stage before it.
//!
//! Outputs that nothing reads go, and inputs that nothing writes become zero. The slots that remain are renumbered as
//! the words of a vertex, from zero, and of a patch, from `slot::PATCH_GENERIC`. Words that a control shader writes only
//! to read them back come last.

use super::{first_storing_block, make_constant, move_slot};
use crate::dead_code::DeadCode;
use kiln_engine::ir::*;
use kiln_engine::pipeline::Stage;
use kiln_engine::system::AnySystem;
use kiln_engine::{Block, Error, Inst, Result, Shader, Workspace};
use std::ops::Range;

const SLOTS: usize = slot::LINKED_COUNT as usize;
const LEVELS: Range<u16> = slot::PATCH..slot::PATCH_GENERIC;

static STORES: OpSet = OpSet::of(&[Op::StoreOutput, Op::StorePatch]);
static LOADS_BACK: OpSet = OpSet::of(&[Op::LoadPatch]);
static OUTPUTS: OpSet = OpSet::of(&[Op::StoreOutput, Op::StorePatch, Op::LoadPatch]);
static INPUTS: OpSet = OpSet::of(&[Op::LoadLinked]);

/// The slot that an instruction names if it has one of some operations, with cull distances apart from clip distances.
fn slot_of(shader: &Shader, inst: Inst, ops: &OpSet) -> Option<u16> {
    let slot = ops.has(shader.op(inst)).then(|| shader.immediate::<Varying>(inst).slot)?;
    let first_cull = slot::CLIP_CULL + u16::from(shader.info.clip_distances);
    let is_cull = shader.op(inst) == Op::StoreOutput && (first_cull..slot::CLIP_CULL + 8).contains(&slot);
    Some(if is_cull { slot - first_cull + slot::CULL } else { slot })
}

fn slots_named(shader: &Shader, ops: &OpSet) -> [bool; SLOTS] {
    let mut named = [false; SLOTS];
    shader.order.iter().filter_map(|&inst| slot_of(shader, inst, ops)).for_each(|slot| named[usize::from(slot)] = true);
    named
}

pub(super) fn link(producer: &mut Shader, consumer: &mut Shader, workspace: &mut Workspace) -> Result<()> {
    use Stage::*;
    let stages = (producer.info.stage, consumer.info.stage);
    if !matches!(stages, (Vertex, TessControl | Geometry) | (TessControl, TessEval) | (TessEval, Geometry)) {
        return Err(Error::invalid(format_args!(
            "a {} shader cannot follow a {} shader",
            stages.1.name(),
            stages.0.name()
        )));
    }
    let written = slots_named(producer, &STORES);
    let (read, read_back) = (slots_named(consumer, &INPUTS), slots_named(producer, &LOADS_BACK));
    let mut words = [None; SLOTS];
    LEVELS.for_each(|slot| words[usize::from(slot)] = Some(slot));
    let [vertex_words, patch_words] = [0..slot::PATCH, slot::PATCH_GENERIC..slot::LINKED_COUNT].map(|slots| {
        let passed = slots.clone().map(usize::from).filter(|&slot| written[slot] && read[slot]);
        let kept = slots.clone().map(usize::from).filter(|&slot| written[slot] && !read[slot] && read_back[slot]);
        passed.clone().chain(kept).zip(slots).for_each(|(slot, word)| words[slot] = Some(word));
        passed.count() as u16
    });
    renumber(producer, first_storing_block(producer), &OUTPUTS, &words);
    renumber(consumer, Block(0), &INPUTS, &words);
    if stages.0 == TessControl {
        let levels_are_read = LEVELS.into_iter().any(|slot| read[usize::from(slot)]);
        let modes = both_modes(producer.info.tessellation, consumer.info.tessellation)?;
        producer.info.tessellation = TessellationInfo { vertex_words, patch_words, levels_are_read, ..modes };
        consumer.info.tessellation = producer.info.tessellation;
    } else {
        consumer.info.input_words = vertex_words;
    }
    DeadCode.run_in(producer, workspace)?;
    DeadCode.run_in(consumer, workspace)
}

fn renumber(shader: &mut Shader, first: Block, ops: &OpSet, words: &[Option<u16>]) {
    shader.retain_from(first, |shader, inst| {
        match slot_of(shader, inst, ops).map(|slot| words[usize::from(slot)]) {
            Some(Some(word)) => move_slot(shader, inst, word),
            Some(None) if shader.results(inst).is_empty() => return false,
            Some(None) => make_constant(shader, inst, 0),
            None => {}
        }
        true
    });
}

/// GLSL declares most modes in the evaluation shader, and HLSL in the control shader.
fn both_modes(control: TessellationInfo, evaluation: TessellationInfo) -> Result<TessellationInfo> {
    let modes = TessellationInfo {
        domain: control.domain.max(evaluation.domain),
        spacing: control.spacing.max(evaluation.spacing).max(Spacing::Equal),
        clockwise: control.clockwise || evaluation.clockwise,
        point_mode: control.point_mode || evaluation.point_mode,
        vertices: if control.vertices != 0 { control.vertices } else { evaluation.vertices },
        ..control
    };
    if modes.domain == Shape::Unspecified || modes.vertices == 0 {
        return Err(Error::invalid("the tessellation shaders do not give the domain and the size of a patch"));
    }
    Ok(modes)
}
