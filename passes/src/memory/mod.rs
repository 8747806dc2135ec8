//! Shapes loads and stores for the target.
//!
//! Both systems need lowered mid-level IR with its `Uses`, `Uniformity` and `Weight`, keep those right and leave no dead code.
//! The builder has already dropped repeated loads and forwarded stores.

mod editor;
mod legalise;
mod loads;
mod offsets;
mod stores;

use crate::build::{STORAGE_COUNT, storage_of};
use crate::dead_code::{DeadCode, DeadCodeScratch};
use crate::lowering::{MemoryModel, Setup};
use editor::Editor;
use kiln_engine::ir::*;
use kiln_engine::store::{Code, Sieve};
use kiln_engine::{Block, Inst, Result, Shader, System, Value};

type MemoryQuery<'a> = (&'a mut Code, &'a mut Uses, &'a mut Uniformity, &'a mut Weight, &'a mut Bounds);

/// Moves constants from addresses into offsets, and merges accesses to neighbouring bytes.
pub struct CombineMemory<M>(pub M);

/// Splits or pads every access that is not one instruction of the target.
pub struct LegaliseMemory<M>(pub M);

/// Accesses with the same key differ only in their constant offsets, and nothing between them keeps them apart.
///
/// It holds the address, the operation, the access without its offset, alignment and element, and the epoch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key(u128);

impl Key {
    #[inline(always)]
    fn new([base, offset]: [Value; 2], op: Op, Immediate(access): Immediate, epoch: u32) -> Key {
        let MemoryAccess { element, .. } = MemoryAccess::unpack(access);
        let ignored = MemoryAccess { align_log2: u8::MAX, element, ..Default::default() }.pack();
        let kind = (op as u64) << 24 | (access & !ignored) >> 32;
        Key(u128::from(base.0) << 96 | u128::from(offset.0) << 64 | u128::from(kind << 32 | u64::from(epoch)))
    }

    /// A short number that equal keys share, and others mostly do not.
    #[inline]
    fn digest(self) -> u32 {
        let [base, offset] = self.address();
        base.0 ^ offset.0.rotate_left(11) ^ (self.0 as u32).rotate_left(22) ^ (self.0 >> 32) as u32
    }

    #[inline]
    fn address(self) -> [Value; 2] {
        [Value((self.0 >> 96) as u32), Value((self.0 >> 64) as u32)]
    }
}

#[derive(Clone, Copy)]
struct Entry {
    key: Key,
    block: Block,
    /// The range of offsets that is stored, or loaded and used.
    start: u32,
    end: u32,
    /// In `Shader::order`.
    place: u32,
    inst: Inst,
    op: Op,
    element: Element,
    align_log2: u8,
}

impl Entry {
    #[inline(always)]
    fn rank(&self) -> (Key, u128) {
        let pair = |high: u32, low: u32| u128::from(u64::from(high) << 32 | u64::from(low));
        (self.key, pair(self.block.0, self.start) << 64 | pair(self.end, self.place))
    }
}

#[derive(Default)]
pub struct MemoryScratch {
    editor: Editor,
    entries: Vec<Entry>,
    /// Each entry's digest above its index, and the entries of one digest.
    digests: Vec<u64>,
    bucket: Vec<Entry>,
    dominating: Vec<(Block, Inst)>,
    scope_ends: Vec<Block>,
    dead_code: DeadCodeScratch,
}

#[inline(always)]
fn is_access(op: Op) -> bool {
    matches!(op, Op::Load | Op::LoadInvariant | Op::Store | Op::Atomic)
}

#[inline(always)]
fn has_uniform_address(shader: &Shader, [base, offset]: [Value; 2], space: Space) -> bool {
    shader.is_uniform(base) & shader.is_uniform(offset) & (space != Space::Scratch)
}

#[inline(always)]
fn address_of(shader: &Shader, inst: Inst) -> [Value; 2] {
    *shader.operands(inst).first_chunk().expect("an access has a base and an offset")
}

#[inline]
fn can_merge_store(access: MemoryAccess) -> bool {
    access.element != Element::Byte && !access.non_temporal && access.offset & (access.element.bytes() - 1) == 0
}

/// Whether merging could make a word that straddles the end of a buffer, and so is out of bounds with all its bytes.
#[inline(never)]
fn may_straddle(shader: &Shader, alike: &[Entry]) -> bool {
    let is_unaligned =
        |entry: &Entry| entry.align_log2 < 2 || entry.element == Element::Word && !entry.start.is_multiple_of(4);
    alike.iter().any(is_unaligned) && shader.immediate::<MemoryAccess>(alike[0].inst).space == Space::Buffer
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
    #[inline]
    fn fence(&mut self, also_loads: bool) {
        self.stores.iter_mut().for_each(|epoch| *epoch += 1);
        self.loads.iter_mut().for_each(|epoch| *epoch += u32::from(also_loads));
    }

    #[inline]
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

/// By operation: whether it is an access, or keeps accesses apart. Markers do.
static MATTERS: [bool; Op::ALL.len()] = {
    let (mut table, mut index) = ([false; Op::ALL.len()], 0);
    while index < Op::ALL.len() {
        let op = Op::ALL[index];
        table[index] = !op.is(Traits::REMOVABLE) || matches!(op, Op::Load | Op::LoadInvariant | Op::ImageLoad);
        index += 1;
    }
    table
};

impl MemoryScratch {
    /// Folds the offsets, and lists the accesses that may merge.
    #[inline(never)]
    fn collect(&mut self, shader: &mut Shader, model: &impl MemoryModel) {
        let (mut epochs, mut block, mut sieve) = (Epochs::default(), Block(0), Sieve::new(0..shader.order.len()));
        self.entries.clear();
        self.digests.clear();
        while let Some(place) = sieve.first(shader, |inst| MATTERS[shader.op(inst) as usize]) {
            let inst = shader.order[place];
            let opcode @ Opcode { op, .. } = shader.get(inst);
            if !is_access(op) | opcode.is_machine() {
                if op != Op::LoadInvariant {
                    epochs.fence(!op.is(Traits::REMOVABLE));
                }
                block.0 += u32::from(op.is(Traits::TERMINATOR));
                continue;
            }
            let (address, access) = offsets::fold(shader, &mut self.editor, inst, model);
            if access.volatile || op == Op::Atomic {
                epochs.fence(true);
                continue;
            }
            let storage = storage_of(access.space).filter(|_| op != Op::LoadInvariant);
            let epoch = storage.map_or(0, |storage| epochs.enter(op, storage, address, access));
            let (results, MemoryAccess { element, align_log2, .. }) = (shader.results(inst), access);
            let is_read = |&result: &Value| shader.use_count(result) > 0;
            let (first, count) = match results {
                [] => (0, shader.operands(inst).len() - 2),
                [result] => (0, usize::from(is_read(result))),
                _ => (
                    results.iter().position(is_read).unwrap_or(0),
                    results.iter().rposition(is_read).map_or(0, |last| last + 1),
                ),
            };
            if count > 0 && access.offset < 1 << 30 && (op != Op::Store || can_merge_store(access)) {
                let (key, place) = (Key::new(address, op, shader.get(inst), epoch), place as u32);
                let at = |index: usize| access.offset + index as u32 * element.bytes();
                let (start, end) = (at(first), at(count));
                self.digests.push(u64::from(key.digest()) << 32 | self.entries.len() as u64);
                self.entries.push(Entry { key, block, start, end, place, inst, op, element, align_log2 });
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
        let is_robust = shader.resource::<Setup>().state.robust_buffer_access;
        let MemoryScratch { editor, entries, digests, bucket, dominating, scope_ends, dead_code } = scratch;
        // Sorting words is cheap, and leaves buckets that are mostly in order.
        digests.sort_unstable();
        scope_ends.clear();
        for indices in digests.chunk_by(|a, b| a >> 32 == b >> 32) {
            let mut members = indices.iter().map(|&index| &entries[index as u32 as usize]);
            // Only a narrow load can change by itself.
            if indices.len() == 1 && members.clone().all(|entry| entry.element == Element::Word) {
                continue;
            }
            bucket.clear();
            bucket.extend(&mut members);
            bucket.sort_unstable_by_key(Entry::rank);
            for alike in bucket.chunk_by_mut(|a, b| a.key == b.key) {
                if is_robust && may_straddle(shader, alike) {
                    continue;
                }
                dominating.clear();
                for run in alike.chunk_by_mut(|a, b| a.block == b.block) {
                    let Entry { op, block, .. } = run[0];
                    if op == Op::Store {
                        stores::merge(shader, editor, run, &self.0);
                        continue;
                    }
                    if scope_ends.is_empty() && !dominating.is_empty() {
                        crate::scopes::find_ends(shader, scope_ends);
                    }
                    while dominating.pop_if(|(earlier, _)| scope_ends[earlier.index()] <= block).is_some() {}
                    loads::merge(shader, editor, run, dominating, &self.0);
                }
            }
        }
        if editor.apply(shader) { DeadCode.run(shader, dead_code, spare) } else { Ok(()) }
    }
}

impl<M: MemoryModel> System for LegaliseMemory<M> {
    const NAME: &'static str = "legalise-memory";
    const BRIEF: bool = true;
    type Query<'a> = MemoryQuery<'a>;
    type Scratch = MemoryScratch;

    fn run(&self, shader: &mut Shader, MemoryScratch { editor, .. }: &mut MemoryScratch, _: &mut Shader) -> Result<()> {
        editor.reset();
        let mut sieve = Sieve::new(0..shader.order.len());
        while let Some(place) = sieve.first(shader, |inst| is_access(shader.op(inst))) {
            let opcode = shader.get::<Opcode>(shader.order[place]);
            if !opcode.is_machine() && opcode.op != Op::Atomic {
                legalise::legalise(shader, editor, place as u32, &self.0);
            }
        }
        editor.apply(shader);
        Ok(())
    }
}
