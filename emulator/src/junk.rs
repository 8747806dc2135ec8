//! Repeatable garbage for whatever the hardware leaves undefined.

pub(crate) struct Junk(u32);

impl Junk {
    pub fn new(seed: u32) -> Junk {
        Junk(seed.wrapping_mul(0x85eb_ca6b))
    }

    /// A counter through a hash, so that filling a register file vectorises.
    #[inline]
    pub fn word(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9);
        let mixed = (self.0 ^ self.0 >> 16).wrapping_mul(0x7feb_352d);
        let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x846c_a68b);
        mixed ^ mixed >> 16
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count.next_multiple_of(4)];
        for word in bytes.as_chunks_mut().0 {
            *word = self.word().to_le_bytes();
        }
        bytes.truncate(count);
        bytes
    }
}
