//! The GPUs that kiln compiles for.

use kiln_amd::isa::Device;
use kiln_engine::{Error, Result};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    Amd(&'static Device),
}

impl Target {
    /// Looks up LLVM's name or a chip's name, in any letter case.
    pub fn find(name: &str) -> Result<Target> {
        let unknown = || Error::invalid(format_args!("unknown target `{name}`; `kiln targets` lists them"));
        Device::find(name).map(Target::Amd).ok_or_else(unknown)
    }

    pub fn all() -> impl Iterator<Item = Target> {
        Device::all().iter().map(Target::Amd)
    }

    /// The name that [`Target::find`] takes.
    pub fn name(self) -> String {
        self.to_string()
    }

    pub fn device(self) -> &'static Device {
        let Target::Amd(device) = self;
        device
    }
}

impl Default for Target {
    fn default() -> Target {
        Target::find("gfx1030").expect("it is in the table")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.device().fmt(f)
    }
}
