//! Sets of registers.

use kiln_engine::ir::Register;

const WORDS: usize = Register::COUNT / 64;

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

impl Mask {
    /// The word in which a run starts, its bits there, and those in the next word.
    #[inline(always)]
    fn run(start: Register, halves: usize) -> (usize, u64, u64) {
        let (bits, shift) = (u64::MAX >> (64 - halves), start.index() % 64);
        (
            start.index() / 64 % WORDS,
            bits << shift,
            if halves <= 2 && shift != 63 { 0 } else { bits >> 1 >> (63 - shift) },
        )
    }

    #[inline]
    pub fn insert(&mut self, start: Register, halves: usize) {
        let (word, low, high) = Mask::run(start, halves);
        self.0[word] |= low;
        self.0[word + 1] |= high;
    }

    #[inline]
    pub fn remove(&mut self, start: Register, halves: usize) {
        let (word, low, high) = Mask::run(start, halves);
        self.0[word] &= !low;
        self.0[word + 1] &= !high;
    }

    #[inline]
    pub fn contains(&self, start: Register, halves: usize) -> bool {
        let (word, low, high) = Mask::run(start, halves);
        !self.0[word] & low | !self.0[word + 1] & high == 0
    }

    #[inline]
    pub fn overlaps(&self, start: Register, halves: usize) -> bool {
        let (word, low, high) = Mask::run(start, halves);
        self.0[word] & low | self.0[word + 1] & high != 0
    }

    /// Inserts a run of any length.
    pub fn insert_range(&mut self, range: std::ops::Range<usize>) {
        for start in range.clone().step_by(64) {
            self.insert(Register(start as u16), (range.end - start).min(64));
        }
    }

    pub fn union(&self, other: &Mask) -> Mask {
        Mask(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn minus(&self, other: &Mask) -> Mask {
        Mask(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }

    /// The lowest place of that shape which lies in this set and outside `avoid`.
    #[inline]
    pub fn find(&self, avoid: &Mask, shape: Shape) -> Option<Register> {
        const STARTS: [u64; 5] =
            [u64::MAX, 0x5555_5555_5555_5555, 0x1111_1111_1111_1111, 0x0101_0101_0101_0101, 0x0001_0001_0001_0001];
        let starts = STARTS[shape.alignment.trailing_zeros() as usize];
        for word in shape.first_word..shape.end_word {
            let low = self.0[word] & !avoid.0[word];
            let found = {
                let mut runs = u128::from(low) | u128::from(self.0[word + 1] & !avoid.0[word + 1]) << 64;
                let mut length = 1;
                while length < shape.halves {
                    let step = length.min(shape.halves - length);
                    runs &= runs >> step;
                    length += step;
                }
                runs as u64
            } & starts;
            if found != 0 {
                return Some(Register((word * 64) as u16 + found.trailing_zeros() as u16));
            }
        }
        None
    }

    /// As `find`, for one whole register.
    #[inline]
    pub fn find_word(&self, avoid: &Mask, words: std::ops::Range<usize>) -> Option<Register> {
        words.into_iter().find_map(|word| {
            let open = self.0[word % WORDS] & !avoid.0[word % WORDS];
            let found = open & open >> 1 & 0x5555_5555_5555_5555;
            (found != 0).then(|| Register((word * 64) as u16 + found.trailing_zeros() as u16))
        })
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
