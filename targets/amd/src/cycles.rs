//! How long instructions take. The figures are those of Mesa's model, so that the estimates compare with RADV's.

use crate::isa::{Class, Device, Generation};

/// What instructions compete for.
#[derive(Clone, Copy)]
pub(crate) enum Unit {
    None,
    Scalar,
    Branch,
    Valu,
    /// The part of the VALU for slow operations.
    Complex,
    Lds,
    Export,
    Vmem,
}

pub(crate) const UNITS: usize = Unit::Vmem as usize + 1;

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    /// Cycles until an ALU result is ready. Before GFX10, until the next instruction starts.
    pub latency: u8,
    pub unit: Unit,
    /// How long it holds the unit, and [`Unit::Complex`].
    pub cycles: u8,
    pub complex: u8,
}

#[inline]
pub(crate) fn cost(class: Class, device: &Device) -> Cost {
    use Class::*;
    let unit = match class {
        Salu | ScalarFloat | Smem => Unit::Scalar,
        Branch | Message => Unit::Branch,
        Ds | LdsDirect => Unit::Lds,
        Export => Unit::Export,
        Vmem | Sample => Unit::Vmem,
        Wait | Barrier | Other => Unit::None,
        _ => Unit::Valu,
    };
    if device.generation < Generation::Gfx10 {
        let cycles = match class {
            Valu64 => 8,
            Fma if !device.fast_fma32 => 16,
            Convert | QuarterRate | Transcendental | DoubleConvert | Export => 16,
            DoubleAdd => 32,
            Double | DoubleTranscendental => 64,
            _ => 4,
        };
        return Cost { latency: cycles, unit, cycles: if matches!(unit, Unit::None) { 0 } else { cycles }, complex: 0 };
    }
    let (latency, cycles, complex) = match class {
        Valu | Convert | Fma => (5, 1, 0),
        Valu64 => (6, 2, 2),
        QuarterRate => (8, 4, 4),
        Transcendental => (10, 1, 4),
        Double | DoubleAdd | DoubleConvert => (22, 16, 16),
        DoubleTranscendental => (24, 16, 16),
        ScalarTranscendental => (7, 1, 1),
        Wmma => (32, 32, 0),
        Salu => (2, 1, 0),
        ScalarFloat => (4, 1, 0),
        Branch | Message => (0, 3, 0),
        Smem | Vmem | Sample | Ds | LdsDirect | Export => (0, 1, 0),
        Wait | Barrier | Other => (0, 0, 0),
    };
    Cost { latency, unit, cycles, complex }
}
