//! The limits of the G13. Registers count in 16-bit halves.

pub const NAME: &str = "agx-g13";
pub const CHIPS: &[&str] = &["m1", "g13g"];
pub const SIMD_WIDTH: u32 = 32;
pub const REGISTERS: u32 = 256;
pub const UNIFORMS: u32 = 512;
/// Memory and texture instructions reach only the uniforms below this.
pub const LOW_UNIFORMS: u32 = 256;
/// A descriptor heap's address must be in a uniform below this.
pub const HEAP_UNIFORMS: u32 = 128;
pub const SHARED_BYTES: u32 = 32768;
pub const MOST_THREADS: u32 = 1024;
/// How many operations each of the two scoreboard slots holds.
pub const SLOT_DEPTH: u8 = 8;
pub const CODE_ALIGNMENT: usize = 128;

/// The most registers with which a core runs this many threads.
const OCCUPANCY: [(u32, u32); 10] = [
    (104, 1024),
    (112, 896),
    (128, 832),
    (136, 768),
    (144, 704),
    (160, 640),
    (184, 576),
    (208, 512),
    (232, 448),
    (256, 384),
];

/// How many threads a core runs if each has this many registers.
pub fn threads(registers: u32) -> u32 {
    OCCUPANCY.iter().find(|&&(most, _)| registers <= most).map_or(0, |&(_, threads)| threads)
}

/// The most registers with which a core runs at least this many threads.
pub fn registers_for(threads: u32) -> u32 {
    OCCUPANCY.iter().rfind(|&&(_, most)| threads <= most).map_or(0, |&(registers, _)| registers)
}
