//! Orders the copies of a `copy` instruction, which happen at once, into moves and swaps.

use kiln_engine::ir::{Op, Register};
use kiln_engine::{Inst, Shader};

/// One step, of one or two 16-bit units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    Copy { to: Register, from: Register, halves: u8 },
    Swap { a: Register, b: Register, halves: u8 },
    Constant { to: Register, bits: u32, halves: u8 },
}

#[derive(Clone, Copy)]
struct Piece {
    to: Register,
    from: Register,
    halves: u8,
    done: bool,
}

impl Piece {
    fn units(self, register: Register) -> std::ops::Range<usize> {
        register.index()..register.index() + usize::from(self.halves)
    }
}

const NO_PIECE: u16 = u16::MAX;

/// Reusable memory. Between calls no register has a reader or a writer.
pub struct Sequencer {
    pieces: Vec<Piece>,
    ready: Vec<u16>,
    readers: Vec<u16>,
    writer: Vec<u16>,
}

impl Default for Sequencer {
    fn default() -> Sequencer {
        let (readers, writer) = (vec![0; Register::COUNT], vec![NO_PIECE; Register::COUNT]);
        Sequencer { pieces: Vec::new(), ready: Vec::new(), readers, writer }
    }
}

impl Sequencer {
    /// Appends the steps that do the allocated `copy` instruction.
    pub fn sequence(&mut self, shader: &Shader, copy: Inst, steps: &mut Vec<Move>) {
        let pairs = || shader.results(copy).iter().zip(shader.operands(copy));
        let words =
            |halves: u8| (0..halves).step_by(2).map(move |offset| (usize::from(offset), (halves - offset).min(2)));
        self.pieces.clear();
        for (&result, &source) in
            pairs().filter(|(_, source)| !matches!(shader.producer(**source), Op::Const | Op::Undef))
        {
            let (to, from) = (shader.register(result), shader.register(source));
            for (offset, halves) in words(shader.ty(result).halves).filter(|_| to != from) {
                self.pieces.push(Piece { to: to.offset(offset), from: from.offset(offset), halves, done: false });
            }
        }
        self.order_pieces(steps);
        for (&result, &source) in pairs() {
            let Some(bits) = shader.constant(source) else { continue };
            for (offset, halves) in words(shader.ty(result).halves) {
                let bits = bits.checked_shr(offset as u32 * 16).unwrap_or(0) as u32;
                steps.push(Move::Constant { to: shader.register(result).offset(offset), bits, halves });
            }
        }
    }

    fn order_pieces(&mut self, steps: &mut Vec<Move>) {
        for (index, piece) in self.pieces.iter().enumerate() {
            self.readers[piece.units(piece.from)].iter_mut().for_each(|count| *count += 1);
            self.writer[piece.units(piece.to)].fill(index as u16);
        }
        self.copy_unblocked(steps);
        if self.pieces.iter().any(|piece| !piece.done && piece.halves == 1) {
            self.split_words();
            self.copy_unblocked(steps);
        }
        // Only cycles remain, each of pieces of one size.
        for first in 0..self.pieces.len() {
            let (mut index, start) = (first, self.pieces[first].to);
            while !self.pieces[index].done {
                let Piece { to, from, halves, .. } = self.pieces[index];
                let next = self.writer[from.index()];
                self.retire(index);
                if from != start {
                    steps.push(Move::Swap { a: to, b: from, halves });
                    index = next.into();
                }
            }
        }
    }

    fn copy_unblocked(&mut self, steps: &mut Vec<Move>) {
        self.ready.extend((0..self.pieces.len() as u16).rev());
        while let Some(index) = self.ready.pop() {
            let piece = self.pieces[usize::from(index)];
            if !piece.done && self.readers[piece.units(piece.to)].iter().all(|&count| count == 0) {
                steps.push(Move::Copy { to: piece.to, from: piece.from, halves: piece.halves });
                self.retire(index.into());
                self.ready.extend(self.writer[piece.units(piece.from)].iter().filter(|&&writer| writer != NO_PIECE));
            }
        }
    }

    fn retire(&mut self, index: usize) {
        self.pieces[index].done = true;
        let piece = self.pieces[index];
        self.readers[piece.units(piece.from)].iter_mut().for_each(|count| *count -= 1);
        self.writer[piece.units(piece.to)].fill(NO_PIECE);
    }

    fn split_words(&mut self) {
        for index in 0..self.pieces.len() {
            let piece = self.pieces[index];
            if !piece.done && piece.halves == 2 {
                self.pieces[index].halves = 1;
                self.writer[piece.to.index() + 1] = self.pieces.len() as u16;
                self.pieces.push(Piece { to: piece.to.offset(1), from: piece.from.offset(1), halves: 1, done: false });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kiln_engine::ir::{File, Type};

    #[test]
    fn random_copies_of_words_and_halves_arrive() {
        let mut seed = 1u64;
        let mut random = |bound: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) as usize % bound
        };
        let mut sequencer = Sequencer::default();
        for _ in 0..2000 {
            let mut shader = Shader::default();
            let (mut sources, mut results, mut to) = (Vec::new(), Vec::new(), 0);
            let mut expected: Vec<usize> = (0..12).collect();
            while to < 12 {
                let halves = if to % 2 == 0 { 1 + random(2) } else { 1 };
                let from = random(12 / halves) * halves;
                for (list, register) in [(&mut sources, from), (&mut results, to)] {
                    let value = shader.add_floating(Op::Fixed, Type { halves: halves as u8, file: File::Vector });
                    shader.set(value, Register(register as u16));
                    list.push(value);
                }
                (0..halves).for_each(|half| expected[to + half] = from + half);
                to += halves;
            }
            let copy = shader.add_inst(Op::Copy.into(), &sources, &results);
            let mut steps = Vec::new();
            sequencer.sequence(&shader, copy, &mut steps);
            let mut file: Vec<usize> = (0..12).collect();
            for step in steps {
                match step {
                    Move::Copy { to, from, halves } => {
                        file.copy_within(from.index()..from.index() + usize::from(halves), to.index());
                    }
                    Move::Swap { a, b, halves } => {
                        (0..usize::from(halves)).for_each(|half| file.swap(a.index() + half, b.index() + half));
                    }
                    Move::Constant { .. } => unreachable!("no source is a constant"),
                }
            }
            assert_eq!(file, expected);
        }
    }
}
