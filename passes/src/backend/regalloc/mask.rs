//! Sets of registers.

use kiln_engine::ir::Register;
use std::hint::cold_path;
use std::ops::{Index, IndexMut};

const WORDS: usize = Register::COUNT / 64;

/// By length: a run at the start of a word.
const RUNS: &[u64; 256] = &{
    let (mut runs, mut halves) = ([u64::MAX; 256], 0);
    while halves < 64 {
        runs[halves] = (1 << halves) - 1;
        halves += 1;
    }
    runs
};

/// One bit per 16-bit unit. The last word stays empty, so that a run can always be read from two words.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Mask([u64; WORDS + 1]);

/// A place to look for in a [`Mask`].
#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// At most 64.
    pub halves: usize,
    pub alignment: usize,
    /// The words of the mask that the file covers.
    pub first_word: usize,
    pub end_word: usize,
}

impl Index<usize> for Mask {
    type Output = u64;

    #[inline(always)]
    fn index(&self, word: usize) -> &u64 {
        &self.0[word % WORDS]
    }
}

impl IndexMut<usize> for Mask {
    #[inline(always)]
    fn index_mut(&mut self, word: usize) -> &mut u64 {
        &mut self.0[word % WORDS]
    }
}

impl Mask {
    pub const EMPTY: Mask = Mask([0; _]);

    /// The word in which a run starts, its bits there, and those in the next word if it gets that far.
    #[inline(always)]
    fn run(start: Register, halves: usize) -> (usize, u64, Option<u64>) {
        let (bits, shift) = (RUNS[halves as u8 as usize], start.index() % 64);
        (start.index() / 64 % WORDS, bits << shift, (shift + halves > 64).then(|| bits >> (64 - shift)))
    }

    #[inline(always)]
    pub fn has(&self, unit: Register) -> bool {
        self[unit.index() / 64] >> (unit.index() % 64) & 1 != 0
    }

    /// Whether a whole register starts here and lies in the set.
    #[inline(always)]
    pub fn has_word(&self, start: Register) -> bool {
        !start.is_high_half() & (self[start.index() / 64] >> (start.index() % 64) & 3 == 3)
    }

    #[inline(always)]
    pub fn insert(&mut self, start: Register, halves: usize) {
        let (word, low, high) = Mask::run(start, halves);
        self.0[word] |= low;
        if let Some(high) = high {
            cold_path();
            self.0[word + 1] |= high;
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, start: Register, halves: usize) {
        let (word, low, high) = Mask::run(start, halves);
        self.0[word] &= !low;
        if let Some(high) = high {
            cold_path();
            self.0[word + 1] &= !high;
        }
    }

    #[inline(always)]
    pub fn contains(&self, start: Register, halves: usize) -> bool {
        let (word, low, high) = Mask::run(start, halves);
        !self.0[word] & low == 0 && high.is_none_or(|high| !self.0[word + 1] & high == 0)
    }

    #[inline(always)]
    pub fn overlaps(&self, start: Register, halves: usize) -> bool {
        let (word, low, high) = Mask::run(start, halves);
        self.0[word] & low != 0 || high.is_some_and(|high| self.0[word + 1] & high != 0)
    }

    pub fn union(&self, other: &Mask) -> Mask {
        Mask(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn minus(&self, other: &Mask) -> Mask {
        Mask(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }

    /// The units in one word at which a place of that shape starts that lies in this set and outside `avoid`.
    #[inline(always)]
    pub fn starts(&self, avoid: &Mask, word: usize, shape: Shape) -> u64 {
        const ALIGNED: [u64; 5] =
            [u64::MAX, 0x5555_5555_5555_5555, 0x1111_1111_1111_1111, 0x0101_0101_0101_0101, 0x0001_0001_0001_0001];
        let word = word % WORDS;
        let (mut low, mut high, mut length) = (self.0[word] & !avoid.0[word], self.0[word + 1] & !avoid.0[word + 1], 1);
        // An aligned place of no more than its alignment lies in one word.
        while length * 2 <= shape.halves && shape.halves <= shape.alignment {
            low &= low >> length;
            length *= 2;
        }
        while length < shape.halves && low != 0 {
            let step = length.min(shape.halves - length);
            low &= low >> step | high << (64 - step);
            high &= high >> step;
            length += step;
        }
        low & ALIGNED[shape.alignment.trailing_zeros() as usize]
    }

    /// The lowest such place.
    #[inline(always)]
    pub fn find(&self, avoid: &Mask, shape: Shape) -> Option<Register> {
        match shape.halves {
            2 => self.find_word(avoid, shape.first_word..shape.end_word),
            _ => self.find_run(avoid, shape),
        }
    }

    #[inline(never)]
    fn find_run(&self, avoid: &Mask, shape: Shape) -> Option<Register> {
        for word in shape.first_word..shape.end_word {
            let found = self.starts(avoid, word, shape);
            if found != 0 {
                return Some(Register((word * 64) as u16 + found.trailing_zeros() as u16));
            }
        }
        None
    }

    /// As `find`, for one whole register.
    #[inline(always)]
    pub fn find_word(&self, avoid: &Mask, words: std::ops::Range<usize>) -> Option<Register> {
        for word in words {
            let open = self[word] & !avoid[word];
            let found = open & open >> 1 & 0x5555_5555_5555_5555;
            if found != 0 {
                return Some(Register((word * 64) as u16 + found.trailing_zeros() as u16));
            }
            cold_path();
        }
        None
    }

    /// The lowest half in the set whose other half is not.
    pub fn find_lone_half(&self, avoid: &Mask, shape: Shape) -> Option<Register> {
        (shape.first_word..shape.end_word).find_map(|word| {
            let bits = self.0[word];
            let partners = bits >> 1 & 0x5555_5555_5555_5555 | bits << 1 & 0xaaaa_aaaa_aaaa_aaaa;
            let lone = bits & !partners & !avoid.0[word];
            (lone != 0).then(|| Register((word * 64) as u16 + lone.trailing_zeros() as u16))
        })
    }

    pub fn count(&self, shape: Shape) -> u32 {
        self.0[shape.first_word..shape.end_word].iter().map(|word| word.count_ones()).sum()
    }
}
