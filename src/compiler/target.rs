//! The GPUs that kiln compiles for.

use kiln_agx::isa::device as agx;
use kiln_amd::isa::Device;
use kiln_engine::ir::TileLayout;
use kiln_engine::ir::text::Dialect;
use kiln_engine::{Error, Result};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    Amd(&'static Device),
    /// Apple's G13, in the M1.
    Agx,
}

/// What a target offers, in the units of [`Statistics`](super::Statistics).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Properties {
    pub family: &'static str,
    /// The other names that [`Target::find`] takes.
    pub chips: &'static [&'static str],
    pub wave_sizes: &'static [u32],
    /// What one wave or workgroup can have.
    pub vgprs: u32,
    pub sgprs: u32,
    pub lds_bytes: u32,
    pub max_waves: u32,
    pub graphics: bool,
}

impl Target {
    /// Looks up LLVM's name or a chip's name, in any letter case.
    pub fn find(name: &str) -> Result<Target> {
        let unknown = || Error::invalid(format_args!("unknown target `{name}`; `kiln targets` lists them"));
        let is_apple = [agx::NAME].iter().chain(agx::CHIPS).any(|known| known.eq_ignore_ascii_case(name));
        Device::find(name).map(Target::Amd).or(is_apple.then_some(Target::Agx)).ok_or_else(unknown)
    }

    pub fn all() -> impl Iterator<Item = Target> {
        Device::all().iter().map(Target::Amd).chain([Target::Agx])
    }

    /// The name that [`Target::find`] takes.
    pub fn name(self) -> String {
        self.to_string()
    }

    pub(super) fn has_preamble(self) -> bool {
        self == Target::Agx
    }

    /// The names of its instructions and registers in IR text.
    pub fn dialect(self) -> Box<dyn Dialect> {
        match self {
            Target::Amd(device) => Box::new(kiln_amd::Amd { device }),
            Target::Agx => Box::new(kiln_agx::Agx),
        }
    }

    /// A target without cooperative matrices refuses them in any layout.
    pub(super) fn tile_layout(self) -> Option<TileLayout> {
        match self {
            Target::Amd(device) => kiln_amd::Amd { device }.tile_layout(),
            Target::Agx => None,
        }
    }

    pub fn properties(self) -> Properties {
        match self {
            Target::Amd(device) => Properties {
                family: device.generation.name(),
                chips: device.aliases,
                wave_sizes: if device.wave32 { &[32, 64] } else { &[64] },
                vgprs: device.vgpr_limit,
                sgprs: device.sgpr_limit,
                lds_bytes: device.lds_limit,
                max_waves: device.max_waves,
                graphics: device.graphics,
            },
            Target::Agx => Properties {
                family: "G13",
                chips: agx::CHIPS,
                wave_sizes: &[agx::SIMD_WIDTH],
                vgprs: agx::REGISTERS,
                sgprs: agx::UNIFORMS,
                lds_bytes: agx::SHARED_BYTES,
                max_waves: agx::MOST_THREADS / agx::SIMD_WIDTH,
                graphics: true,
            },
        }
    }
}

impl Default for Target {
    fn default() -> Target {
        Target::find("gfx1030").expect("it is in the table")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Target::Amd(device) => device.fmt(f),
            Target::Agx => f.write_str(agx::NAME),
        }
    }
}
