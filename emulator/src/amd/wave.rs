//! The state of one wave.

use std::rc::Rc;

use kiln_amd_isa::control::Export;
use kiln_amd_isa::{Device, Location, Program, Type};

use super::alu::{MAX_LANES, Plane};
use super::mode::Mode;
use super::scoreboard::Scoreboard;
use crate::Fault;
use crate::junk::Junk;

/// The high words of flat addresses that lead to LDS and to scratch.
pub const SHARED_APERTURE: u32 = 0x1_0000;
pub const PRIVATE_APERTURE: u32 = 0x2_0000;
const DX10_CLAMP: u32 = 1 << 8;

/// For each attribute and channel of a primitive: P0, P10 and P20.
pub type Parameters = Rc<[[[u32; 3]; 4]]>;

pub struct Exported {
    pub control: Export,
    pub lanes: u64,
    pub data: [Plane; 4],
}

pub struct Message {
    pub immediate: u16,
    pub m0: u32,
    pub lanes: u64,
}

pub struct Wave {
    pub device: &'static Device,
    pub size: usize,
    /// Names the wave in traces and errors.
    pub label: String,
    /// The offset of the next instruction, from when the current one starts.
    pub pc: u32,
    pub executed: u64,
    pub ended: bool,
    pub barriers_signalled: u32,
    pub barriers_awaited: u32,

    /// Indexed by [`Location`], so with VCC, M0 and EXEC.
    pub sgprs: [u32; 128],
    pub vgprs: Vec<Plane>,
    pub scc: bool,
    pub mode: Mode,
    /// The hardware register of GFX10 and later. Earlier chips keep it in SGPRs.
    pub flat_scratch: u64,
    /// `s_set_gpr_idx_on` is in force.
    pub indexes_vgprs: bool,
    pub scoreboard: Scoreboard,

    pub exports: Vec<Exported>,
    pub messages: Vec<Message>,
    /// What M0 must hold for interpolation, and each quad's primitive.
    pub primitive_mask: u32,
    pub parameters: Vec<Parameters>,
}

/// The lanes of a mask, in rising order.
#[inline]
pub fn lanes(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % MAX_LANES)?;
        mask &= mask - 1;
        Some(lane)
    })
}

pub fn first_lanes(count: usize) -> u64 {
    u64::MAX.checked_shr((MAX_LANES - count) as u32).unwrap_or(0)
}

/// Every lane of each quad that has a lane in `mask`.
pub fn whole_quads(mask: u64) -> u64 {
    ((mask | mask >> 1 | mask >> 2 | mask >> 3) & 0x1111_1111_1111_1111) * 15
}

impl Wave {
    /// A wave with junk in all its registers.
    pub fn new(program: &Program, label: String, junk: &mut Junk) -> Wave {
        let mut vgprs = vec![[0; MAX_LANES]; program.vgprs as usize];
        vgprs.as_flattened_mut().fill_with(|| junk.word());
        Wave {
            device: program.device,
            size: program.wave_size as usize,
            label,
            pc: 0,
            executed: 0,
            ended: false,
            barriers_signalled: 0,
            barriers_awaited: 0,
            sgprs: std::array::from_fn(|_| junk.word()),
            vgprs,
            scc: junk.word() & 1 != 0,
            mode: Mode(u32::from(program.float_mode) | DX10_CLAMP),
            flat_scratch: junk.word().into(),
            indexes_vgprs: false,
            scoreboard: Scoreboard::new(program.device.generation),
            exports: Vec::new(),
            messages: Vec::new(),
            primitive_mask: 0,
            parameters: Vec::new(),
        }
    }

    /// Fills an input VGPR, unless the program has too few to hold it.
    pub fn provide(&mut self, vgpr: usize, lanes: usize, value: impl Fn(usize) -> u32) {
        if let Some(plane) = self.vgprs.get_mut(vgpr) {
            (0..lanes).for_each(|lane| plane[lane] = value(lane));
        }
    }

    #[inline]
    pub fn exec(&self) -> u64 {
        self.mask(Location::EXEC)
    }

    pub fn m0(&self) -> u32 {
        self.sgprs[usize::from(Location::M0.0)]
    }

    #[inline]
    pub fn mask(&self, register: Location) -> u64 {
        self.scalar(register, self.size == 64)
    }

    #[inline]
    pub fn set_mask(&mut self, register: Location, mask: u64) {
        self.set_scalar(register, self.size == 64, mask);
    }

    #[inline]
    pub fn scalar(&self, register: Location, wide: bool) -> u64 {
        let word = |index: u16| u64::from(self.sgprs[usize::from(index) % 128]);
        if wide { word(register.0 + 1) << 32 | word(register.0) } else { word(register.0) }
    }

    #[inline]
    pub fn set_scalar(&mut self, register: Location, wide: bool, value: u64) {
        if register != Location::NULL && register.is_some() {
            self.sgprs[usize::from(register.0) % 128] = value as u32;
            if wide {
                self.sgprs[usize::from(register.0 + 1) % 128] = (value >> 32) as u32;
            }
        }
    }

    /// The words of a descriptor.
    pub fn words<const COUNT: usize>(&self, first: Location) -> [u32; COUNT] {
        std::array::from_fn(|index| self.sgprs[(usize::from(first.0) + index) % 128])
    }

    #[inline]
    pub fn plane(&self, register: Location) -> &Plane {
        &self.vgprs[usize::from(register.number())]
    }

    #[inline]
    pub fn plane_mut(&mut self, register: Location) -> &mut Plane {
        &mut self.vgprs[usize::from(register.number())]
    }

    /// One lane of a VGPR or a pair of them.
    #[inline]
    pub fn lane(&self, register: Location, wide: bool, lane: usize) -> u64 {
        let high = if wide { self.plane(register.offset(1))[lane] } else { 0 };
        u64::from(high) << 32 | u64::from(self.plane(register)[lane])
    }

    #[inline]
    pub fn set_lanes(&mut self, register: Location, mask: u64, values: &Plane) {
        let plane = self.plane_mut(register);
        match mask.trailing_ones() {
            64 => *plane = *values,
            32 if mask >> 32 == 0 => plane[..32].copy_from_slice(&values[..32]),
            _ => lanes(mask).for_each(|lane| plane[lane] = values[lane]),
        }
    }

    /// A register that is named by adding `index` to another at run time.
    #[cold]
    pub fn indexed(&self, base: Location, index: u32) -> Result<Location, Fault> {
        let count = if base.is_vgpr() { self.vgprs.len() } else { Location::VCC.0.into() };
        if usize::from(base.number()) + index as usize >= count {
            return Err(Fault::UnallocatedRegister(format!("{base:?} + {index}")));
        }
        let register = base.offset(index as u16);
        self.scoreboard.check_register(register, self.exec())?;
        Ok(register)
    }
}

/// A source that is the same in every lane.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Register { first: Location, wide: bool },
    Constant(u64),
    IsZero(Location),
    Scc,
}

impl Scalar {
    /// An absent source is zero. A 32-bit literal is the high half of an f64, and is sign-extended only if `signed`.
    pub fn new(location: Location, ty: Type, literal: u32, signed: bool) -> Result<Scalar, Fault> {
        let wide = ty.bits() == 64;
        let aperture = |high: u32, low: u32| Scalar::Constant(u64::from(high) << 32 | u64::from(low));
        let scalar = match location {
            Location::NONE | Location::NULL => Scalar::Constant(0),
            Location::LITERAL if ty == Type::F64 => Scalar::Constant(u64::from(literal) << 32),
            Location::LITERAL if signed => Scalar::Constant(literal as i32 as u64),
            Location::LITERAL => Scalar::Constant(literal.into()),
            Location::VCCZ => Scalar::IsZero(Location::VCC),
            Location::EXECZ => Scalar::IsZero(Location::EXEC),
            Location::SCC => Scalar::Scc,
            Location::SHARED_BASE => aperture(SHARED_APERTURE, 0),
            Location::SHARED_LIMIT => aperture(SHARED_APERTURE, u32::MAX),
            Location::PRIVATE_BASE => aperture(PRIVATE_APERTURE, 0),
            Location::PRIVATE_LIMIT => aperture(PRIVATE_APERTURE, u32::MAX),
            first if first.is_scalar_register() => Scalar::Register { first, wide },
            _ => Scalar::Constant(
                location
                    .inline_value(ty)
                    .ok_or_else(|| Fault::Illegal(format!("{location:?} is no scalar operand")))?,
            ),
        };
        Ok(match scalar {
            Scalar::Constant(value) if !wide => Scalar::Constant(value & 0xffff_ffff),
            other => other,
        })
    }

    pub fn word(location: Location, literal: u32) -> Result<Scalar, Fault> {
        Scalar::new(location, Type::I32, literal, false)
    }

    #[inline]
    pub fn read(self, wave: &Wave) -> u64 {
        match self {
            Scalar::Register { first, wide } => wave.scalar(first, wide),
            Scalar::Constant(value) => value,
            Scalar::IsZero(register) => (wave.mask(register) == 0).into(),
            Scalar::Scc => wave.scc.into(),
        }
    }
}
