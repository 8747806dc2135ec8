//! Gives each local array a home: SSA values, a constant table or scratch memory.

use super::Rebuilder;
use crate::build::Variable;
use crate::local_arrays::{Place, local_access, slot_types};
use crate::lowering::{Abstract, Values};
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::{Error, Inst, Result, Shader, Value};

/// An array that is indexed at run time stays in registers up to this size.
const MAX_REGISTER_BYTES: usize = 256;
/// A table is read with selects where an index can reach no more slots than this.
const MAX_TABLE_CHOICES: usize = 4;

const MAX_COMPARED_CHOICES: usize = 5;

/// Values, each with the index that picks it.
type Choices = smallvec::SmallVec<[(u32, Value); 16]>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Home {
    Unused,
    /// One variable per slot, from this one on.
    Variables(u32),
    Memory(Space, u32),
}

#[derive(Clone, Copy)]
struct Array {
    home: Home,
    is_indexed: bool,
    /// Each slot is only ever given one constant, so a load gives that or is undefined.
    is_constant: bool,
    last_load: usize,
}

/// A constant that is stored at a constant index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Stored {
    array: usize,
    slot: u32,
    /// The last load of the array or start of a block, and the store's own place.
    since: usize,
    place: usize,
    bits: u64,
}

#[derive(Default)]
pub(super) struct Locals {
    arrays: Vec<Array>,
    stores: Vec<Stored>,
    /// Values of the source that stand for the words of a load when the target lowers it.
    words: [Value; 2],
}

impl Locals {
    pub(super) fn plan(&mut self, shader: &mut Shader) -> Result<()> {
        self.arrays.clear();
        if shader.info.local_arrays.is_empty() {
            return Ok(());
        }
        self.survey(shader);
        self.words = [(); 2].map(|()| shader.add_value(Type::B32));
        for word in self.words {
            shader.set(word, Uses { count: 1, user: Op::Undef });
        }
        let info = &mut shader.info;
        for (index, array) in self.arrays.iter_mut().enumerate().filter(|(_, array)| array.home != Home::Unused) {
            let (LocalArray { table, slot_bytes, .. }, slots) =
                (info.local_arrays[index].clone(), slot_types(info, index).len());
            let (stride, bytes) = (slot_bytes as usize / 4, slots * slot_bytes as usize);
            if let Some(offset) = table {
                array.home = Home::Memory(Space::Constant, offset);
            } else if array.is_indexed && array.is_constant {
                let start = info.constant_data.len();
                info.constant_data.resize(start + slots * stride, 0);
                let first = self.stores.partition_point(|store| store.array < index);
                for &Stored { slot, bits, .. } in self.stores[first..].iter().take_while(|store| store.array == index) {
                    let words = info.constant_data.iter_mut().skip(start + slot as usize * stride).take(stride);
                    words.zip([bits as u32, (bits >> 32) as u32]).for_each(|(word, bits)| *word = bits);
                }
                array.home = Home::Memory(Space::Constant, start as u32 * 4);
            } else if array.is_indexed && bytes > MAX_REGISTER_BYTES {
                let start = info.scratch_bytes.next_multiple_of(16);
                array.home = Home::Memory(Space::Scratch, start);
                let end = i32::try_from(start as usize + bytes);
                info.scratch_bytes = end.map_err(|_| Error::limit("local arrays take more than 2 GiB"))? as u32;
            }
        }
        Ok(())
    }

    fn survey(&mut self, shader: &Shader) {
        let fresh = Array { home: Home::Unused, is_indexed: false, is_constant: true, last_load: 0 };
        self.arrays.resize(shader.info.local_arrays.len(), fresh);
        self.stores.clear();
        for span in shader.blocks().map(|block| shader.span(block)) {
            for (place, &inst) in span.clone().zip(&shader.order[span.clone()]) {
                let Some((index, access)) = local_access(shader, inst) else { continue };
                let (array, slot) = (&mut self.arrays[index], shader.constant(shader.operand(inst, 1)));
                array.is_indexed |= slot.is_none();
                match shader.operands(inst).get(2).map(|&datum| slot.zip(shader.constant(datum))) {
                    None => (array.home, array.last_load) = (Home::Variables(0), place),
                    Some(Some((slot, bits))) => {
                        let (slot, since) = (access.offset.wrapping_add(slot as u32), array.last_load.max(span.start));
                        self.stores.push(Stored { array: index, slot, since, place, bits });
                    }
                    Some(None) => array.is_constant = false,
                }
            }
        }
        self.stores.retain(|store| self.arrays[store.array].is_indexed && self.arrays[store.array].is_constant);
        self.stores.sort_unstable();
        self.stores.dedup_by(|later, earlier| {
            let overwrites = (later.array, later.slot, later.since) == (earlier.array, earlier.slot, earlier.since);
            earlier.bits = if overwrites { later.bits } else { earlier.bits };
            overwrites
        });
        for [a, b] in self.stores.array_windows() {
            self.arrays[a.array].is_constant &= (a.array, a.slot) != (b.array, b.slot) || a.bits == b.bits;
        }
    }
}

impl Rebuilder<'_> {
    pub(super) fn declare_locals(&mut self) {
        for (index, array) in self.state.locals.arrays.iter_mut().enumerate() {
            if let Home::Variables(first) = &mut array.home {
                for (slot, &ty) in slot_types(&self.source.info, index).iter().enumerate() {
                    *first = self.builder.variable(ty).0 - slot as u32;
                }
            }
        }
    }

    /// Copies a load or store of a local array, and gives the loaded value.
    #[inline(never)]
    pub(super) fn access_local(&mut self, inst: Inst, operands: &[Value]) -> Result<Option<Value>> {
        let (source, datum) = (self.source, operands.get(2).copied());
        let (array, access) = local_access(source, inst).expect("the caller checked");
        let ty = datum.map_or_else(|| source.ty(source.result(inst)), |datum| self.builder.ty(datum));
        let (home, slot_bytes) = (self.state.locals.arrays[array].home, source.info.local_arrays[array].slot_bytes);
        if let (Home::Variables(first), Some(slot)) = (home, self.builder.as_constant(operands[1]))
            && let slot = access.offset.wrapping_add(slot as u32)
            && slot_types(&source.info, array).get(slot as usize) == Some(&ty)
        {
            let Some(datum) = datum else { return Ok(Some(self.builder.read(Variable(first + slot)))) };
            self.builder.write(Variable(first + slot), datum);
            return Ok(None);
        }
        let mut place = Place::of(self.builder.shader, operands[1], access);
        place.index = self.builder.with_uint(Op::And, place.index, place.mask);
        let slots = place.slots(self.builder.shader.get(place.index), slot_types(&source.info, array), ty);
        let mut loaded = self.builder.undef(ty);
        match (home, datum) {
            (Home::Unused, _) | (Home::Memory(Space::Constant, _), Some(_)) => {}
            (Home::Variables(first), Some(datum)) => {
                for (slot, index) in slots {
                    let old = self.builder.read(Variable(first + slot));
                    let new = self.choose(place, index, datum, old);
                    self.builder.write(Variable(first + slot), new);
                }
            }
            (Home::Variables(first), None) => {
                let choices: Choices =
                    slots.map(|(slot, index)| (index, self.builder.read(Variable(first + slot)))).collect();
                loaded = self.look_up(place, choices).unwrap_or(loaded);
            }
            (Home::Memory(Space::Constant, start), None) if slots.clone().nth(MAX_TABLE_CHOICES).is_none() => {
                for (slot, index) in slots {
                    let words = source
                        .info
                        .constant_data
                        .iter()
                        .skip((start as usize + slot as usize * slot_bytes as usize) / 4);
                    let value = self
                        .builder
                        .constant(ty, words.take(2).rev().fold(0, |bits, &word| bits << 32 | u64::from(word)));
                    loaded = self.choose(place, index, value, loaded);
                }
            }
            (Home::Memory(space, start), _) => {
                let offset = start.wrapping_add(access.offset.wrapping_mul(slot_bytes));
                let access = MemoryAccess { offset, space, align_log2: 2, ..MemoryAccess::default() };
                let address = [self.builder.uint(0), self.builder.with_uint(Op::IMul, operands[1], slot_bytes)];
                match datum {
                    Some(datum) => self.store_slot(access, address, datum)?,
                    None => loaded = self.load_slot(access, address, ty)?,
                }
            }
        }
        Ok(datum.is_none().then_some(loaded))
    }

    /// The value that the place's index picks. Many choices are halved by each of its bits in turn.
    fn look_up(&mut self, place: Place, mut choices: Choices) -> Option<Value> {
        if choices.len() <= MAX_COMPARED_CHOICES || !choices.is_sorted_by_key(|choice| choice.0) {
            let (&(_, first), rest) = choices.split_first()?;
            return Some(rest.iter().fold(first, |other, &(index, chosen)| self.choose(place, index, chosen, other)));
        }
        for bit in 0..32 {
            choices.dedup_by(|(odd_index, odd), (even_index, even)| {
                let is_pair = (*odd_index ^ *even_index) >> bit == 1;
                if is_pair {
                    let (masked, zero) = (self.builder.with_uint(Op::And, place.index, 1 << bit), self.builder.uint(0));
                    let is_odd = self.builder.compare(Op::INe, masked, zero);
                    *even = self.builder.select(is_odd, *odd, *even);
                }
                is_pair
            });
        }
        Some(choices[0].1)
    }

    /// `chosen` where the place has this index, otherwise `other`.
    fn choose(&mut self, place: Place, index: u32, chosen: Value, other: Value) -> Value {
        if self.builder.shader.producer(other) == Op::Undef {
            return chosen;
        }
        let index = self.builder.uint(index);
        let matches = self.builder.compare(Op::IEq, place.index, index);
        self.builder.select(matches, chosen, other)
    }

    fn store_slot(&mut self, access: MemoryAccess, address: [Value; 2], datum: Value) -> Result<()> {
        let (mut operands, builder) = (Values::from_slice(&address), &mut self.builder);
        let (padding, one) = (builder.undef(Type::B16), builder.uint(1));
        match builder.ty(datum) {
            Type::B64 => operands.extend(builder.unpack(datum)),
            Type::B16 => operands.push(builder.pack(datum, padding)),
            Type::BOOL => operands.push(builder.select(datum, one, address[0])),
            _ => operands.push(datum),
        }
        let inst = NewInst::from(Op::Store).with(access);
        self.emit(&Abstract { inst, operands: &operands, results: &[], source: self.source }, &mut Values::new())
    }

    fn load_slot(&mut self, access: MemoryAccess, address: [Value; 2], ty: Type) -> Result<Value> {
        let op = if access.space == Space::Constant { Op::LoadInvariant } else { Op::Load };
        let (words, mut loaded) = (self.state.locals.words, Values::new());
        let (inst, results) = (NewInst::from(op).with(access), &words[..1 + usize::from(ty == Type::B64)]);
        self.emit(&Abstract { inst, operands: &address, results, source: self.source }, &mut loaded)?;
        Ok(match ty {
            Type::B64 => self.builder.pack(loaded[0], loaded[1]),
            Type::B16 => self.builder.convert(Op::Low, ty, loaded[0]),
            Type::BOOL => self.builder.compare(Op::INe, loaded[0], address[0]),
            _ => loaded[0],
        })
    }
}
