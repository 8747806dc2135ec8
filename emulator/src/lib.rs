//! Executes GPU machine code without a GPU.
//!
//! Put buffers, images and samplers in [`Resources`], run a program on them with the `dispatch` or `draw` of [`amd`] or
//! [`agx`], and read them back. The emulator is strict: what would be a rare failure on hardware is an [`Error`] here.

pub mod agx;
pub mod amd;
mod error;
pub mod float;
mod format;
mod image;
mod junk;
mod memory;
mod races;
mod raster;
mod resources;

use std::io::Write;

pub use error::{Error, Fault};
pub use format::{Channel, Format, IDENTITY, Numeric, Swizzle, Texel};
pub use image::{AddressMode, Border, Compare, Filter, Image, ImageLayout, Sampler, Shape};
pub use memory::Memory;
pub use raster::{
    Blend, BlendEquation, BlendFactor, BlendOp, ColorTarget, DepthTarget, Draw, Topology, VertexBuffer, Viewport,
};
pub use resources::{Buffer, Descriptor, Resources, Slot};

pub struct Options<'a> {
    /// Receives each instruction with the registers that it changed.
    pub trace: Option<&'a mut dyn Write>,
    /// A wave that runs more instructions than this is taken to be in an endless loop.
    pub instruction_limit: u64,
    /// Out of range, shared and scratch memory read as zero and ignore writes. For shaders that index past an array.
    pub forgive_array_overruns: bool,
    /// A workgroup's waves run last to first, as do the lanes of a memory access, and a dispatch starts with other junk.
    /// A shader whose results change has a race, or reads what it never wrote.
    pub reversed: bool,
    /// On AMD, a data race in buffers or LDS between two invocations of a workgroup is an error. Only a workgroup barrier
    /// counts as ordering them.
    pub detect_races: bool,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Options {
            trace: None,
            instruction_limit: 20_000_000,
            forgive_array_overruns: false,
            reversed: false,
            detect_races: false,
        }
    }
}

/// The work that a dispatch or draw did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub waves: u64,
    pub instructions: u64,
    /// Vector ALU instructions times their active lanes.
    pub lane_operations: u64,
}
