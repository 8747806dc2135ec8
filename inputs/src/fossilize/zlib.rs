//! Decompression and checksums, by libdeflate or, in a build without C, by zlib-rs.
//!
//! Records are short, so most of the time goes into building Huffman tables. libdeflate is over twice as fast at that.

#[cfg(feature = "libdeflate")]
pub(super) use libdeflater::{Decompressor, crc32};

#[cfg(not(feature = "libdeflate"))]
pub(super) use pure::{Decompressor, crc32};

/// The part of libdeflate's interface that records need.
#[cfg(not(feature = "libdeflate"))]
mod pure {
    use zlib_rs::{Inflate, InflateFlush, Status};

    pub(crate) struct Decompressor(Inflate);

    impl Decompressor {
        pub(crate) fn new() -> Decompressor {
            Decompressor(Inflate::new(true, 15))
        }

        /// Gives the number of bytes written.
        pub(crate) fn zlib_decompress(&mut self, stored: &[u8], full: &mut [u8]) -> Result<usize, ()> {
            self.0.reset(true);
            match self.0.decompress(stored, full, InflateFlush::Finish) {
                Ok(Status::StreamEnd) => Ok(self.0.total_out() as usize),
                _ => Err(()),
            }
        }
    }

    pub(crate) fn crc32(bytes: &[u8]) -> u32 {
        zlib_rs::crc32::crc32(0, bytes)
    }
}
