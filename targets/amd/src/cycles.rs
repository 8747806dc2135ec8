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

pub(crate) const CLASSES: usize = Class::ALL.len();

/// All times count from the start of the instruction.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub(crate) struct Cost {
    /// Until the next instruction can start.
    pub issue: u8,
    /// Until an ALU result is ready.
    pub latency: u8,
    pub unit: Unit,
    /// How long it holds the unit, and [`Unit::Complex`].
    pub cycles: u8,
    pub complex: u8,
}

#[derive(Clone, Copy)]
enum Model {
    /// Before GFX10 an instruction starts when the last has finished.
    Serial { fast_fma: bool },
    /// A wave64 goes through the vector units in two passes.
    Pipelined { two_passes: bool },
}

/// The cost of each [`Class`].
pub(crate) fn costs(device: &Device, two_passes: bool) -> &'static [Cost; CLASSES] {
    const fn table(model: Model) -> [Cost; CLASSES] {
        let (mut costs, mut index) = ([cost(Class::Other, model); CLASSES], 0);
        while index < CLASSES {
            costs[Class::ALL[index] as usize] = cost(Class::ALL[index], model);
            index += 1;
        }
        costs
    }
    match (device.generation >= Generation::Gfx10, two_passes) {
        (true, true) => &const { table(Model::Pipelined { two_passes: true }) },
        (true, false) => &const { table(Model::Pipelined { two_passes: false }) },
        _ if device.fast_fma32 => &const { table(Model::Serial { fast_fma: true }) },
        _ => &const { table(Model::Serial { fast_fma: false }) },
    }
}

const fn cost(class: Class, model: Model) -> Cost {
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
    if let Model::Serial { fast_fma } = model {
        let cycles = match class {
            Valu64 => 8,
            Fma if !fast_fma => 16,
            Convert | QuarterRate | Transcendental | DoubleConvert | Export => 16,
            DoubleAdd => 32,
            Double | DoubleTranscendental => 64,
            _ => 4,
        };
        return Cost {
            issue: cycles,
            latency: cycles,
            unit,
            cycles: if matches!(unit, Unit::None) { 0 } else { cycles },
            complex: 0,
        };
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
    if !matches!(model, Model::Pipelined { two_passes: true }) || (unit as u8) < Unit::Valu as u8 {
        return Cost { issue: 1, latency, unit, cycles, complex };
    }
    let first_pass = if complex > cycles { complex } else { cycles };
    Cost { issue: first_pass + 1, latency: first_pass + latency, unit, cycles: 2 * cycles, complex: 2 * complex }
}
