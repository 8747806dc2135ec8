//! The state of the register files as allocation goes, and the search for a free place.

use super::hints::Hints;
use super::mask::{Mask, Shape};
use crate::backend::demand::halves_of_all;
use kiln_engine::ir::{Constraints, File, Register, Type};
use kiln_engine::machine::{Pressure, RegFile};
use kiln_engine::store::ValueTable;
use kiln_engine::{Block, Error, Result, Shader, Value};

/// Where a value is under one of its names. All zero until it has a register.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    /// Its units in the word of a mask where it starts.
    pub bits: u64,
    pub defined_in: Block,
    pub register: Register,
    pub word: u8,
    pub halves: u8,
}

impl Slot {
    const EMPTY: Slot = Slot { bits: 0, defined_in: Block(0), register: Register(0), word: 0, halves: 0 };

    #[inline(always)]
    pub fn new(register: Register, halves: u8, defined_in: Block) -> Slot {
        let bits = Mask::bits(register, halves.into());
        Slot { bits, defined_in, register, word: (register.0 / 64) as u8, halves }
    }

    /// Whether a value with these `bits` reaches the end of its word, and so may go on in the next.
    #[inline(always)]
    pub fn may_straddle(bits: u64) -> bool {
        bits >> 63 != 0
    }
}

pub(super) struct Registers {
    pub slots: ValueTable<Slot>,
    pub hints: Hints,
    pub block: Block,
    pub files: [RegFile; 2],
    pub limit: Pressure,
    capacity: Pressure,
    /// The words of a mask that each file's limit covers.
    pub words: [[usize; 2]; 2],
    /// Where the registers end that each file has had in use.
    pub ends: [u16; 2],
    /// The registers that may be handed out, and those of them that are free.
    pub allowed: Mask,
    pub free: Mask,
    /// Kept for webs whose members are yet to come.
    pub wanted: Mask,
    /// Handed out only on request.
    pub favoured: Mask,
    /// The value in each occupied unit, under its first name.
    pub owner: [Value; Register::COUNT + 1],
}

impl Default for Registers {
    fn default() -> Registers {
        Registers {
            slots: ValueTable::default(),
            hints: Hints::default(),
            block: Block(0),
            files: Default::default(),
            limit: Pressure::default(),
            capacity: Pressure::default(),
            words: [[0; 2]; 2],
            ends: [0; 2],
            allowed: Mask::default(),
            free: Mask::default(),
            wanted: Mask::default(),
            favoured: Mask::default(),
            owner: [Value::NONE; _],
        }
    }
}

impl Registers {
    pub fn reset(&mut self, shader: &Shader, files: [RegFile; 2], limit: Pressure, capacity: Pressure) {
        self.slots.fill(shader, Slot::EMPTY);
        self.hints.collect(shader);
        (self.files, self.limit, self.capacity) = (files, Pressure::default(), capacity);
        self.favoured = Mask::default();
        for (end, RegFile { first, favoured: (start, halves), .. }) in self.ends.iter_mut().zip(files) {
            *end = first.0;
            if halves != 0 {
                self.favoured.insert(start, halves.into());
            }
        }
        (self.allowed, self.free, self.wanted) = (self.favoured, self.favoured, self.favoured);
        self.raise_limit(File::Scalar, limit[File::Scalar]);
        self.raise_limit(File::Vector, limit[File::Vector]);
    }

    fn raise_limit(&mut self, file: File, limit: i32) {
        let RegFile { first, reserved: (reserved, length), .. } = self.files[file as usize];
        let end = first.index() + limit as usize;
        for word in first.index() / 64..end.div_ceil(64) {
            let below = |unit: usize| !u64::MAX.unbounded_shl(unit.saturating_sub(word * 64) as u32);
            let barred = below(reserved.index() + usize::from(length)) & !below(reserved.index());
            let added = below(end) & !barred & !self.allowed[word];
            self.allowed[word] |= added;
            self.free[word] |= added;
        }
        self.limit[file] = limit;
        self.words[file as usize] = [first.index() / 64, end.div_ceil(64)];
    }

    #[cold]
    pub fn grow(&mut self, file: File) -> Result<()> {
        if self.limit[file] >= self.capacity[file] {
            return Err(Error::limit(format_args!("the {file:?} registers are too fragmented in {:?}", self.block)));
        }
        self.raise_limit(file, (self.limit[file] + 4).min(self.capacity[file]));
        Ok(())
    }

    /// How far into each file's ordinary range allocation has reached.
    pub fn used(&self) -> Pressure {
        Pressure([0, 1].map(|file| i32::from(self.ends[file] - self.files[file].first.0)))
    }

    #[inline(always)]
    pub fn shape(&self, file: File, halves: usize) -> Shape {
        let ([first_word, end_word], alignment) =
            (self.words[file as usize], self.files[file as usize].alignment(halves));
        Shape { halves, alignment, first_word, end_word }
    }

    #[inline(always)]
    pub fn is_defined(&self, value: Value) -> bool {
        self.slots[value].bits != 0
    }

    /// Marks the slot's registers as holding `value`.
    #[inline(always)]
    pub fn occupy(&mut self, value: Value, Slot { bits, register, word, halves, .. }: Slot) {
        self.free[word.into()] &= !bits;
        if Slot::may_straddle(bits) {
            self.free.remove(register, halves.into());
        }
        match &mut self.owner[register.index()..][..halves.into()] {
            [low, high] => (*low, *high) = (value, value),
            units => units.fill(value),
        }
    }

    #[inline(always)]
    pub fn note_use(&mut self, file: File, register: Register, halves: usize) {
        let end = &mut self.ends[file as usize];
        if register.offset(halves).0 > *end && !self.favoured.has(register) {
            *end = register.offset(halves).0;
        }
    }

    /// Frees the registers that go with a name.
    #[inline(always)]
    pub fn release(&mut self, name: Value) {
        let Slot { bits, register, word, halves, .. } = self.slots[name];
        self.free[word.into()] |= bits;
        if Slot::may_straddle(bits) {
            self.free.insert(register, halves.into());
        }
    }

    /// Puts a value into its first register.
    #[inline(always)]
    pub fn settle(&mut self, value: Value, ty: Type, register: Register) {
        let slot = Slot::new(register, ty.halves, self.block);
        self.slots[value] = slot;
        self.occupy(value, slot);
        self.note_use(ty.file, register, ty.halves.into());
    }

    /// Tells the value's web, if it has one, where the value went.
    #[inline(always)]
    pub fn tell_web(&mut self, value: Value, file: File, register: Register) {
        let hint = self.hints.of[value];
        if hint.web == 0 {
            return;
        }
        let web = &mut self.hints.webs[hint.web as usize];
        if web.base == Register::NONE
            && let Some(base) = register.0.checked_sub(hint.offset)
            && usize::from(base) & (self.files[file as usize].alignment(web.halves.into()) - 1) == 0
        {
            web.base = Register(base);
            self.wanted.insert(web.base, web.halves.into());
        }
        web.pending -= 1;
        if web.pending == 0 && web.base != Register::NONE {
            self.wanted.remove(web.base, web.halves.into());
            let word = web.base.index() / 64;
            self.wanted[word] |= self.favoured[word];
            self.wanted[word + 1] |= self.favoured[word + 1];
        }
    }

    /// The room that a run of results needs.
    #[inline(always)]
    pub fn result_shape(&self, shader: &Shader, results: &[Value], constraints: Constraints) -> Shape {
        let halves = halves_of_all(shader, results);
        let mut shape = self.shape(shader.ty(results[0]).file, halves);
        if constraints.flags & (Constraints::LOW_RESULT | Constraints::WIDE_WRITE) != 0 {
            shape.alignment = shape.alignment.max(2);
            shape.halves += halves & usize::from(constraints.flags & Constraints::WIDE_WRITE != 0);
        }
        shape
    }

    /// Where the web of one of the results wants the run.
    #[inline(always)]
    pub fn hinted(&self, shader: &Shader, results: &[Value], file: File) -> Option<Register> {
        let mut before = 0;
        for &result in results {
            let (hint, halves) = (self.hints.of[result], u16::from(shader.ty(result).halves));
            if hint.web != 0 {
                let web = self.hints.webs[hint.web as usize];
                let base = match web.base {
                    Register::NONE if web.halves == halves => return None,
                    // If its partner's neighbour is taken, a value goes where only the partner must move.
                    base if base != Register::NONE
                        && (!web.is_pair || self.free.has(base.offset(hint.offset.into()))) =>
                    {
                        base
                    }
                    _ => self.free.find(&self.wanted, self.shape(file, web.halves.into()))?,
                };
                // A mask takes a place past the last register for one of the first.
                let valid = self.files[file as usize].first.0..Register::COUNT as u16;
                return (base.0 + hint.offset).checked_sub(before).filter(|start| valid.contains(start)).map(Register);
            }
            before += halves;
        }
        None
    }

    #[inline]
    pub fn any_place(&self, free: &Mask, shape: Shape) -> Option<Register> {
        if shape.halves == 1 {
            return self.any_half(free, shape);
        }
        free.find(&self.wanted, shape).or_else(|| free.find(&self.favoured, shape))
    }

    /// A high half can cost a longer encoding or a copy, so halves share registers only once those run short.
    fn any_half(&self, free: &Mask, shape: Shape) -> Option<Register> {
        const PLENTY: u32 = 16;
        let whole = Shape { halves: 2, alignment: 2, ..shape };
        let shares = shape.alignment == 1 && free.count(shape) < PLENTY + self.limit[File::Vector] as u32 / 4;
        (shares.then(|| free.find_lone_half(&self.wanted, shape)).flatten())
            .or_else(|| free.find(&self.wanted, whole))
            .or_else(|| free.find(&self.wanted, shape))
            .or_else(|| free.find(&self.favoured, shape))
    }
}
