//! The state of the register files as allocation goes, and the search for a free place.

use super::hints::{Hint, Web};
use super::mask::{Mask, Shape};
use kiln_engine::ir::{Constraints, File, Register, Type};
use kiln_engine::machine::{Pressure, RegFile, RegisterPlan};
use kiln_engine::store::ValueTable;
use kiln_engine::{Block, Error, Result, Shader, Value};
use std::hint::cold_path;

/// All that allocation knows about a value.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Slot {
    /// The register of this name, and the one in which the value is now.
    pub home: Register,
    pub register: Register,
    pub ty: Type,
    pub is_unused: bool,
    /// Its [`Hint`].
    pub offset: u8,
    pub web: u32,
    /// `Block::NONE` until it has a register.
    pub defined_in: Block,
}

impl Slot {
    #[inline(always)]
    pub fn new(ty: Type, home: Register) -> Slot {
        Slot { home, register: home, ty, is_unused: false, offset: 0, web: 0, defined_in: Block::NONE }
    }

    #[inline(always)]
    pub fn halves(&self) -> usize {
        self.ty.halves.into()
    }

    #[inline(always)]
    pub fn hint(&self) -> Hint {
        Hint { web: self.web, offset: self.offset }
    }
}

pub(super) struct Registers {
    pub slots: ValueTable<Slot>,
    pub webs: Vec<Web>,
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
    /// The value in each occupied unit, under its first name. The extra entry spares a word its bounds check.
    pub owner: [Value; Register::COUNT + 1],
}

impl Default for Registers {
    fn default() -> Registers {
        Registers {
            slots: ValueTable::default(),
            webs: Vec::new(),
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
    pub fn reset(&mut self, shader: &Shader, plan: &RegisterPlan, limit: Pressure) {
        let RegisterPlan { files, capacity, .. } = *plan;
        let slots = shader.column::<Type>().iter().zip(shader.column()).map(|(&ty, &home)| Slot::new(ty, home));
        self.slots.collect(Slot::new(Type::BOOL, Register::NONE), slots);
        plan.unused.iter().for_each(|&value| self.slots[value].is_unused = true);
        super::hints::collect(shader, self.slots.view(), &mut self.webs);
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
        self.slots[value].defined_in.is_some()
    }

    #[inline(always)]
    fn set_owner(&mut self, value: Value, register: Register, halves: usize) {
        let unit = register.index() % Register::COUNT;
        match halves {
            2 => (self.owner[unit], self.owner[unit + 1]) = (value, value),
            _ => self.owner[unit..][..halves].fill(value),
        }
    }

    /// Marks registers as holding `value`.
    #[inline(always)]
    pub fn occupy(&mut self, value: Value, register: Register, halves: usize) {
        self.free.remove(register, halves);
        self.set_owner(value, register, halves);
    }

    /// Marks the registers in which the value is as holding it.
    #[inline(always)]
    pub fn restore(&mut self, value: Value) {
        self.occupy(value, self.slots[value].register, self.slots[value].halves());
    }

    #[inline(always)]
    pub fn note_use(&mut self, file: File, register: Register, halves: usize) {
        let end = &mut self.ends[file as usize];
        let reached = register.offset(halves).0 * u16::from(!self.favoured.has(register));
        *end = reached.max(*end);
    }

    #[inline(always)]
    pub fn release(&mut self, value: Value) {
        let slot = &self.slots[value];
        self.free.insert(slot.register, slot.halves());
    }

    /// Puts a result into registers that were taken for it, and gives its size.
    #[inline(always)]
    pub fn settle(&mut self, value: Value, register: Register) -> usize {
        let Slot { ty, is_unused, .. } = self.slots[value];
        self.assign(value, register);
        self.set_owner(value, register, ty.halves.into());
        if is_unused {
            cold_path();
            self.free.insert(register, ty.halves.into());
        }
        ty.halves.into()
    }

    /// Gives a value its first register, without occupying that.
    #[inline(always)]
    pub fn assign(&mut self, value: Value, register: Register) {
        let slot = &mut self.slots[value];
        (slot.home, slot.register, slot.defined_in) = (register, register, self.block);
        if slot.web != 0 {
            cold_path();
            let (hint, file) = (slot.hint(), slot.ty.file);
            self.advance_web(hint, file, register);
        }
    }

    /// Notes that a member of a web has got this register.
    #[inline(always)]
    fn advance_web(&mut self, hint: Hint, file: File, register: Register) {
        let web = &mut self.webs[hint.web as usize];
        if web.base == Register::NONE
            && let Some(base) = register.0.checked_sub(hint.offset.into())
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

    /// The size of a run of results, and the room that it needs.
    #[inline(always)]
    pub fn result_shape(&self, results: &[Value], constraints: Constraints) -> (usize, Shape) {
        let mut halves = 0;
        for &result in results {
            halves += self.slots[result].halves();
        }
        let mut shape = self.shape(self.slots[results[0]].ty.file, halves);
        if constraints.flags & (Constraints::LOW_RESULT | Constraints::WIDE_WRITE) != 0 {
            shape.alignment = shape.alignment.max(2);
            shape.halves += halves & usize::from(constraints.flags & Constraints::WIDE_WRITE != 0);
        }
        (halves, shape)
    }

    /// Where the web of one of the results wants the run.
    #[inline(always)]
    pub fn hinted(&self, results: &[Value]) -> Option<Register> {
        let mut before = 0;
        for &result in results {
            let Slot { ty: Type { halves, file }, web, offset, .. } = self.slots[result];
            if web != 0 {
                let web = &self.webs[web as usize];
                let base = match web.base {
                    Register::NONE if web.halves == halves.into() => return None,
                    // If its partner's neighbour is taken, a value goes where only the partner must move.
                    base if base != Register::NONE && (!web.is_pair || self.free.has(base.offset(offset.into()))) => {
                        base
                    }
                    _ => self.free.find(&self.wanted, self.shape(file, web.halves.into()))?,
                };
                // A mask takes a place past the last register for one of the first.
                let valid = self.files[file as usize].first.0..Register::COUNT as u16;
                return (base.0 + u16::from(offset))
                    .checked_sub(before)
                    .filter(|start| valid.contains(start))
                    .map(Register);
            }
            before += u16::from(halves);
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
