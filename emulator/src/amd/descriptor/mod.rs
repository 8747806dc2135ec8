//! The hardware's buffer, image and sampler descriptors, written for the loader and read for instructions.

mod buffer;
mod formats;
mod image;
mod sampler;

pub use buffer::{BufferAddress, BufferView};
pub use formats::format;
pub use image::{decode_image, encode_image};
pub use sampler::{decode_sampler, encode_sampler};

use crate::{Channel, Swizzle};

/// A field of a descriptor: its first bit, counted from the start of the descriptor, and its width.
#[derive(Clone, Copy)]
struct Field(usize, usize);

const fn field(word: usize, bit: usize, width: usize) -> Field {
    Field(32 * word + bit, width)
}

impl Field {
    #[inline]
    fn get(self, words: &[u32]) -> u32 {
        let pair = u64::from(words.get(self.0 / 32 + 1).copied().unwrap_or(0)) << 32 | u64::from(words[self.0 / 32]);
        (pair >> (self.0 % 32) & ((1 << self.1) - 1)) as u32
    }

    fn set(self, words: &mut [u32], value: u32) {
        for bit in 0..self.1 {
            words[(self.0 + bit) / 32] |= (value >> bit & 1) << ((self.0 + bit) % 32);
        }
    }
}

/// The same in buffer and image descriptors.
const SELECTS: Field = field(3, 0, 12);
const CHANNELS: [Channel; 8] = {
    use Channel::*;
    [Zero, One, Zero, Zero, X, Y, Z, W]
};

fn encode_swizzle(words: &mut [u32], swizzle: Swizzle) {
    let codes = swizzle.map(|channel| channel.index().map_or(channel as u32, |index| 4 + index as u32));
    SELECTS.set(words, codes.iter().rev().fold(0, |all, code| all << 3 | code));
}

fn decode_swizzle(words: &[u32]) -> Swizzle {
    [0, 3, 6, 9].map(|shift| CHANNELS[SELECTS.get(words) as usize >> shift & 7])
}
