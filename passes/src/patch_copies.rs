//! Reads the input vertices in place of a local array that is a copy of them.
//!
//! HLSL and Slang hand a patch to its shader as such an array. Indexing the copy would load every vertex, and select among them.
//! Needs and leaves mid-level IR without dead code and with its `Uses`.

use crate::dead_code::{DeadCode, DeadCodeScratch};
use crate::local_arrays::{Place, local_access, slot_types};
use kiln_engine::ir::*;
use kiln_engine::store::{Code, NewInst};
use kiln_engine::{Inst, Result, Shader, System, Value};

pub struct ForwardPatchCopies;

/// A word of an input vertex.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Input {
    vertex: Value,
    word: Immediate,
}

/// By local array: the only input that each slot is ever given, unless the array is no copy.
struct Copies(Vec<Option<Vec<Option<Input>>>>);

impl System for ForwardPatchCopies {
    const NAME: &'static str = "patch-copies";
    const BRIEF: bool = true;
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a mut Code, &'a mut Uses, &'a Bounds);
    type Scratch = DeadCodeScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut DeadCodeScratch, spare: &mut Shader) -> Result<()> {
        if shader.info.local_arrays.is_empty() || !shader.order.iter().any(|&inst| shader.op(inst) == Op::LoadLinked) {
            return Ok(());
        }
        let copies = Copies::find(shader);
        shader.rewrite_order(&mut Vec::new(), |shader, _, insts| {
            for &inst in insts {
                if local_access(shader, inst).is_none_or(|(array, _)| copies.0[array].is_none()) {
                    shader.order.push(inst);
                } else if let Some(Input { vertex, word }) = copies.read_by(shader, inst) {
                    let load = NewInst { immediate: word.0, line: shader.get(inst), ..Op::LoadLinked.into() };
                    let load = shader.add_inst(load, &[vertex], &[shader.result(inst)]);
                    shader.order.push(load);
                }
            }
        });
        DeadCode.run(shader, scratch, spare)
    }
}

impl Copies {
    fn find(shader: &Shader) -> Copies {
        let mut copies = Copies(vec![Some(Vec::new()); shader.info.local_arrays.len()]);
        let accesses = || shader.order.iter().filter_map(|&inst| Some((inst, local_access(shader, inst)?)));
        for (store, (array, access)) in accesses().filter(|&(inst, _)| shader.op(inst) == Op::Store) {
            if copies.note_store(shader, store, array, access).is_none() {
                copies.0[array] = None;
            }
        }
        for (load, (array, _)) in accesses().filter(|&(inst, _)| shader.op(inst) != Op::Store) {
            if copies.read_by(shader, load).is_none() {
                copies.0[array] = None;
            }
        }
        copies
    }

    /// Gives `None` unless the store puts one word of a known vertex in a known slot that gets nothing else.
    fn note_store(&mut self, shader: &Shader, store: Inst, array: usize, access: MemoryAccess) -> Option<()> {
        let &[_, offset, datum] = shader.operands(store) else { return None };
        let load = (shader.producer(datum) == Op::LoadLinked).then(|| shader.definition(datum))?;
        let input = Input { vertex: shader.operand(load, 0), word: shader.get(load) };
        let (slot, _) = shader.constant(offset).zip(shader.constant(input.vertex))?;
        let slots = self.0[array].as_mut()?;
        slots.resize(slot_types(&shader.info, array).len(), None);
        (*slots.get_mut(access.offset.wrapping_add(slot as u32) as usize)?.get_or_insert(input) == input).then_some(())
    }

    /// The input that a load gives wherever it is defined. A run-time index must pick the vertex of the same number.
    fn read_by(&self, shader: &Shader, load: Inst) -> Option<Input> {
        let ((array, access), &[_, offset]) = (local_access(shader, load)?, shader.operands(load)) else { return None };
        let slots = self.0[array].as_ref().filter(|_| shader.ty(shader.result(load)) == Type::B32)?;
        if let Some(slot) = shader.constant(offset) {
            return *slots.get(access.offset.wrapping_add(slot as u32) as usize)?;
        }
        let place = Some(Place::of(shader, offset, access)).filter(|place| place.mask == u32::MAX)?;
        let reached = place.slots(Bounds::default(), slot_types(&shader.info, array), Type::B32);
        let mut inputs = reached.map(|(slot, index)| {
            let input = (*slots.get(slot as usize)?)?;
            (shader.constant(input.vertex) == Some(index.into())).then_some(Input { vertex: place.index, ..input })
        });
        inputs.next()?.filter(|&first| inputs.all(|other| other == Some(first)))
    }
}
