//! Reuses what was just loaded or stored, as long as nothing can have written there since.

use super::Builder;
use kiln_engine::ir::{Element, MemoryAccess, Op, Packed, Space, Type};
use kiln_engine::store::NewInst;
use kiln_engine::{Block, Inst, Value};

/// How many of the latest stores a load looks at.
const STORE_WINDOW: usize = 16;

/// Spaces that can hold the same bytes share a number. Those that nothing writes, and local arrays, have none.
#[inline]
pub(crate) fn storage_of(space: Space) -> Option<usize> {
    match space {
        Space::Buffer | Space::Global => Some(0),
        Space::Shared => Some(1),
        Space::Scratch => Some(2),
        _ => None,
    }
}

pub(crate) const STORAGE_COUNT: usize = 3;

#[derive(Default)]
pub(super) struct Memory {
    /// By storage: instructions from this one on have seen the last write.
    fresh_from: [Inst; STORAGE_COUNT],
    stores: [Stores; STORAGE_COUNT],
}

/// The latest stores to one storage, which all have the same space and address operands.
#[derive(Default)]
struct Stores {
    address: (Space, [Value; 2]),
    /// With their blocks.
    insts: Vec<(Inst, Block)>,
}

/// The access of a load or store that may be combined with others.
#[inline(always)]
fn plain_access(new: NewInst) -> Option<(MemoryAccess, usize)> {
    let access = MemoryAccess::unpack(new.immediate);
    Some(access)
        .zip(storage_of(access.space))
        .filter(|_| !new.opcode.is_machine() && !access.volatile && !access.coherent)
}

impl Builder<'_> {
    /// Makes all that is known about memory stale.
    pub(super) fn forget_memory(&mut self) {
        self.scratch.memory.fresh_from.fill(Inst(self.shader.count::<Inst>() as u32));
        self.scratch.memory.stores.iter_mut().for_each(|stores| stores.insts.clear());
    }

    /// The first instruction whose results a load may share, if it may share any.
    #[inline]
    pub(super) fn fresh_from(&self, load: NewInst) -> Option<Inst> {
        plain_access(load).map(|(_, storage)| self.scratch.memory.fresh_from[storage])
    }

    /// Takes note of an instruction with an effect.
    #[inline(always)]
    pub(super) fn note_effect(&mut self, inst: Inst, new: &NewInst, operands: &[Value]) {
        match new.opcode.op {
            Op::StoreOutput => {}
            Op::Store => self.note_store(inst, new, operands),
            _ => self.forget_memory(),
        }
    }

    #[inline(always)]
    fn note_store(&mut self, inst: Inst, store: &NewInst, operands: &[Value]) {
        if let Some((access, storage)) = plain_access(*store) {
            let (memory, address) = (&mut self.scratch.memory, (access.space, [operands[0], operands[1]]));
            memory.fresh_from[storage] = inst;
            let stores = &mut memory.stores[storage];
            if std::mem::replace(&mut stores.address, address) != address {
                stores.insts.clear();
            }
            stores.insts.push((inst, self.block));
        } else if store.opcode.is_machine() || MemoryAccess::unpack(store.immediate).space != Space::Local {
            self.forget_memory();
        }
    }

    pub(super) fn store(&mut self, store: &NewInst, operands: &[Value]) {
        let element = MemoryAccess::unpack(store.immediate).element;
        let operands = match (operands, plain_access(*store)) {
            (&[base, offset, datum], _) if element != Element::Word && !store.opcode.is_machine() => {
                &[base, offset, self.stored_part(element, datum)]
            }
            (_, Some((_, storage))) if element == Element::Word && self.changes_nothing(store, storage, operands) => {
                return;
            }
            _ => operands,
        };
        let inst = self.append(*store, operands);
        self.note_store(inst, store, operands);
    }

    /// Whether a plain store of words writes undefined ones, or those that memory is known to hold.
    #[inline(always)]
    fn changes_nothing(&self, store: &NewInst, storage: usize, operands: &[Value]) -> bool {
        let (shader, (address, data)) = (&*self.shader, operands.split_at(2));
        match shader.producer(data[0]) {
            Op::Undef => data.iter().all(|&datum| datum == data[0]),
            Op::Load => {
                let load = shader.definition(data[0]);
                load >= self.scratch.memory.fresh_from[storage]
                    && plain_access(shader.describe(load)) == plain_access(*store)
                    && (shader.operands(load), shader.results(load)) == (address, data)
            }
            _ => false,
        }
    }

    /// A datum without the work that only clears bits which the store drops.
    #[inline(never)]
    fn stored_part(&mut self, element: Element, datum: Value) -> Value {
        let op @ (Op::And | Op::Pack) = self.shader.producer(datum) else { return datum };
        let &[kept, other] = self.shader.operands(self.shader.definition(datum)) else { return datum };
        match self.as_constant(other) {
            Some(_) if op == Op::Pack => {
                let padding = self.undef(Type::B16);
                self.pack(kept, padding)
            }
            Some(mask) if mask.trailing_ones() >= 8 * element.bytes() => kept,
            _ => datum,
        }
    }

    /// The data of the store that a load would read back.
    pub(super) fn stored_values(&self, load: NewInst, address: &[Value], ty: Type, count: usize) -> Option<&[Value]> {
        let (access, storage) =
            plain_access(load).filter(|(access, _)| access.element == Element::Word && ty == Type::B32)?;
        let (start, end) = (u64::from(access.offset), u64::from(access.offset) + 4 * count as u64);
        let stores = &self.scratch.memory.stores[storage];
        if stores.address != (access.space, *address.first_chunk()?) {
            return None;
        }
        for &(store, block) in stores.insts.iter().rev().take(STORE_WINDOW) {
            let (data, stored) = (&self.shader.operands(store)[2..], self.shader.immediate::<MemoryAccess>(store));
            let first = u64::from(stored.offset);
            if first < end && start < first + 4 * data.len() as u64 {
                let skipped = start.checked_sub(first).filter(|bytes| bytes % 4 == 0)? as usize / 4;
                let is_whole = stored.element == Element::Word && self.dominates_here(block);
                return data.get(skipped..skipped + count).filter(|_| is_whole);
            }
        }
        None
    }
}
