//! Shapes loads and stores for the target.
//!
//! Both systems need lowered mid-level IR with its `Uses` and `Uniformity`, keep those right and leave no dead code.
//! The builder has already dropped repeated loads and forwarded stores.

mod editor;
mod legalise;
mod loads;
mod offsets;
mod stores;

use crate::build::{STORAGE_COUNT, storage_of};
use crate::dead_code::{DeadCode, DeadCodeScratch};
use crate::lowering::MemoryModel;
use editor::Editor;
use kiln_engine::ir::*;
use kiln_engine::store::Code;
use kiln_engine::{Block, Inst, Result, Shader, System, Value};

type MemoryQuery<'a> = (&'a mut Code, &'a mut Uses, &'a mut Uniformity, &'a mut Bounds);

/// Moves constants from addresses into offsets, and merges accesses to neighbouring bytes.
pub struct CombineMemory<M>(pub M);

/// Splits or pads every access that is not one instruction of the target.
pub struct LegaliseMemory<M>(pub M);

/// Accesses with the same key differ only in their constant offsets, and nothing between them keeps them apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    address: [Value; 2],
    op: Op,
    /// The access without its offset, alignment and element.
    kind: u32,
    epoch: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    key: Key,
    block: Block,
    /// The range of offsets that is stored, or loaded and used.
    start: u32,
    end: u32,
    /// In `Shader::order`.
    place: u32,
    inst: Inst,
}

#[derive(Default)]
pub struct MemoryScratch {
    editor: Editor,
    entries: Vec<Entry>,
    dominating: Vec<(Block, Inst)>,
    scope_ends: Vec<Block>,
    dead_code: DeadCodeScratch,
}

fn is_access(opcode: Opcode) -> bool {
    matches!(opcode.op, Op::Load | Op::LoadInvariant | Op::Store | Op::Atomic) && !opcode.is_machine()
}

fn has_uniform_address(shader: &Shader, inst: Inst) -> bool {
    shader.operands(inst)[..2].iter().all(|&operand| shader.is_uniform(operand))
        && shader.immediate::<MemoryAccess>(inst).space != Space::Scratch
}

fn can_merge_store(access: MemoryAccess) -> bool {
    access.element != Element::Byte && !access.non_temporal && access.offset.is_multiple_of(access.element.bytes())
}

/// Counts the points that loads, and stores, may not move across.
#[derive(Default)]
struct Epochs {
    loads: [u32; STORAGE_COUNT],
    stores: [u32; STORAGE_COUNT],
    /// The address, and whether the store was coherent.
    last_stored: [([Value; 2], bool); STORAGE_COUNT],
}

impl Epochs {
    fn fence(&mut self, also_loads: bool) {
        self.stores.iter_mut().for_each(|epoch| *epoch += 1);
        self.loads.iter_mut().for_each(|epoch| *epoch += u32::from(also_loads));
    }

    fn enter(&mut self, op: Op, storage: usize, address: [Value; 2], access: MemoryAccess) -> u32 {
        if op == Op::Load {
            self.stores[storage] += 1;
            return self.loads[storage];
        }
        // A store that cannot join its neighbours parts them.
        let own = (address, access.coherent);
        let key = if can_merge_store(access) { own } else { Default::default() };
        self.stores[storage] += u32::from(std::mem::replace(&mut self.last_stored[storage], key) != own);
        self.loads[storage] += 1;
        self.stores[storage]
    }
}

impl MemoryScratch {
    /// Folds the offsets, and lists the accesses that may merge.
    fn collect(&mut self, shader: &mut Shader, model: &impl MemoryModel) {
        let mut epochs = Epochs::default();
        self.entries.clear();
        for block in shader.blocks() {
            for place in shader.span(block) {
                let inst = shader.order[place];
                let opcode @ Opcode { op, .. } = shader.get(inst);
                if !is_access(opcode) {
                    if !op.is(Traits::REMOVABLE) || matches!(op, Op::Load | Op::ImageLoad) {
                        epochs.fence(!op.is(Traits::REMOVABLE));
                    }
                    continue;
                }
                offsets::fold(shader, &mut self.editor, inst, model);
                let (access, address) =
                    (shader.immediate::<MemoryAccess>(inst), [0, 1].map(|index| shader.operand(inst, index)));
                if access.volatile || op == Op::Atomic {
                    epochs.fence(true);
                    continue;
                }
                let storage = storage_of(access.space).filter(|_| op != Op::LoadInvariant);
                let epoch = storage.map_or(0, |storage| epochs.enter(op, storage, address, access));
                let (results, size) = (shader.results(inst), access.element.bytes());
                let is_read = |&result: &Value| shader.use_count(result) > 0;
                let (first, count) = match results.iter().position(is_read).zip(results.iter().rposition(is_read)) {
                    Some((first, last)) => (first, last + 1),
                    None => (0, shader.operands(inst).len() - 2),
                };
                if count > 0 && access.offset < 1 << 30 && (op != Op::Store || can_merge_store(access)) {
                    let kind = MemoryAccess { align_log2: 0, element: Element::Word, ..access }.pack() >> 32;
                    let key = Key { address, op, kind: kind as u32, epoch };
                    let [start, end] = [first, count].map(|index| access.offset + index as u32 * size);
                    self.entries.push(Entry { key, block, start, end, place: place as u32, inst });
                }
            }
        }
    }
}

impl<M: MemoryModel> System for CombineMemory<M> {
    const NAME: &'static str = "combine-memory";
    const OPTIONAL: bool = true;
    type Query<'a> = MemoryQuery<'a>;
    type Scratch = MemoryScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut MemoryScratch, spare: &mut Shader) -> Result<()> {
        scratch.editor.reset();
        scratch.collect(shader, &self.0);
        let MemoryScratch { editor, entries, dominating, scope_ends, dead_code } = scratch;
        entries.sort_unstable();
        crate::scopes::find_ends(shader, scope_ends);
        for alike in entries.chunk_by_mut(|a, b| a.key == b.key) {
            dominating.clear();
            for run in alike.chunk_by_mut(|a, b| a.block == b.block) {
                let Entry { key, block, .. } = run[0];
                if key.op == Op::Store {
                    stores::merge(shader, editor, run, &self.0);
                    continue;
                }
                while dominating.pop_if(|(earlier, _)| scope_ends[earlier.index()] <= block).is_some() {}
                loads::merge(shader, editor, run, dominating, &self.0);
            }
        }
        if editor.apply(shader) { DeadCode.run(shader, dead_code, spare) } else { Ok(()) }
    }
}

impl<M: MemoryModel> System for LegaliseMemory<M> {
    const NAME: &'static str = "legalise-memory";
    type Query<'a> = MemoryQuery<'a>;
    type Scratch = MemoryScratch;

    fn run(&self, shader: &mut Shader, MemoryScratch { editor, .. }: &mut MemoryScratch, _: &mut Shader) -> Result<()> {
        editor.reset();
        for place in 0..shader.order.len() {
            let opcode = shader.get::<Opcode>(shader.order[place]);
            if is_access(opcode) && opcode.op != Op::Atomic {
                legalise::legalise(shader, editor, place as u32, &self.0);
            }
        }
        editor.apply(shader);
        Ok(())
    }
}
