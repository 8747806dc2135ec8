//! Numbers whose bits are scattered over an instruction.

/// Runs of bits as position and length, from the number's lowest bit up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bits {
    pub runs: [(u8, u8); 4],
    pub count: u8,
}

/// Lies past the end of every instruction, so it stands for a bit that must be zero.
const ABSENT: u8 = 127;

/// Reads ranges such as `"16-21 42-43 _"`, where `_` is a bit that the instruction lacks.
pub(crate) const fn bits(text: &str) -> Bits {
    let (text, mut at) = (text.as_bytes(), 0);
    let mut result = Bits { runs: [(0, 0); 4], count: 0 };
    while at < text.len() {
        let (mut ends, mut side) = ([0, 0], 0);
        while at < text.len() && text[at] != b' ' {
            match text[at] {
                b'-' => side = 1,
                b'_' => ends[0] = ABSENT,
                digit => ends[side] = ends[side] * 10 + (digit - b'0'),
            }
            at += 1;
        }
        result.runs[result.count as usize] = (ends[0], ends[side] - ends[0] + 1);
        result.count += 1;
        at += 1;
    }
    result
}

impl Bits {
    /// Those of `number`'s bits that have a place, in their places.
    #[inline]
    pub const fn scatter(&self, mut number: u64) -> u128 {
        let (mut word, mut index) = (0, 0);
        while number != 0 && index < self.count as usize {
            let (position, length) = self.runs[index];
            word |= ((number & ((1 << length) - 1)) as u128) << position;
            number >>= length;
            index += 1;
        }
        word
    }

    pub fn gather(&self, word: u128) -> u32 {
        let runs = self.runs.iter().rev();
        runs.fold(0, |number, &(position, length)| number << length | (word >> position) as u64 & ((1 << length) - 1))
            as u32
    }

    pub const fn mask(&self) -> u128 {
        self.scatter(u64::MAX)
    }

    #[inline]
    pub const fn width(&self) -> u32 {
        (self.runs[0].1 + self.runs[1].1 + self.runs[2].1 + self.runs[3].1) as u32
    }
}
