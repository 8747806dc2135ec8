//! What the threads of a fragment shader have beside their registers: coefficients, coverage and the tilebuffer.

use super::alu::{float_bits, float_value};
use super::machine::Step;
use super::threads::{LANES, Plane, illegal, lanes, mask_of};
use crate::raster::Quad;
use crate::{Fault, Texel};
use kiln_agx_isa::{Field, Format, Kind, Op, special};
use std::array::from_fn;
use std::collections::BTreeMap;
use std::rc::Rc;

const TILE_SIZE: u32 = 32;
/// The bits of `pixwait`.
const DEPTH_TEST: u32 = 1;
const COLOR_STORE: u32 = 12;

#[derive(Clone, Copy)]
pub enum Coefficient {
    /// A function of the window's (x, y, 1).
    Plane([f64; 3]),
    /// The three words as they are.
    Flat([u32; 3]),
}

#[derive(Clone)]
pub struct Shaded {
    pub quad: Quad,
    pub layer: u32,
    pub is_front: bool,
    pub depths: [f32; 4],
    pub coefficients: Rc<[Coefficient]>,
}

#[derive(Default)]
pub struct Pixels {
    pub quads: Vec<Shaded>,
    /// Covered and not killed.
    pub alive: u32,
    /// Those whose depth test has started.
    pub tested: u32,
    waited: u32,
    /// By offset in the sample and thread: the colour, and the channels that are stored.
    pub tile: BTreeMap<(u32, usize), (Texel, u8)>,
}

impl Pixels {
    pub fn new(quads: Vec<Shaded>, tests_early: bool) -> Pixels {
        let alive = quads.iter().rev().fold(0, |mask, shaded| mask << 4 | u32::from(shaded.quad.covered));
        Pixels { quads, alive, tested: if tests_early { alive } else { 0 }, ..Pixels::default() }
    }

    /// Threads that were not launched take the last quad's.
    fn quad(&self, lane: usize) -> &Shaded {
        &self.quads[(lane / 4).min(self.quads.len() - 1)]
    }

    pub fn special(&self, register: u32, lane: usize) -> Option<u32> {
        let shaded = self.quad(lane);
        Some(match register {
            special::BACK_FACING => (!shaded.is_front).into(),
            special::IS_COVERED => self.alive >> lane & 1,
            special::INPUT_SAMPLE_MASK => (shaded.quad.covered >> (lane % 4) & 1).into(),
            _ if register == special::GROUP + 2 => shaded.layer,
            _ => *shaded.quad.pixel(lane % 4).get(register.wrapping_sub(special::THREAD_IN_GRID) as usize)?,
        })
    }

    fn at_centre(&self, register: usize, lane: usize) -> f64 {
        let [x, y] = self.quad(lane).quad.pixel(lane % 4).map(|position| f64::from(position) + 0.5);
        match self.quad(lane).coefficients[register] {
            Coefficient::Plane([a, b, c]) => a * x + b * y + c,
            Coefficient::Flat([.., bits]) => f32::from_bits(bits).into(),
        }
    }

    fn words(&self, register: usize, lane: usize) -> [u32; 3] {
        let [x, y] = self.quad(lane).quad.origin.map(|position| f64::from(position - position % TILE_SIZE));
        match self.quad(lane).coefficients[register] {
            Coefficient::Plane([a, b, c]) => [a, b, a * x + b * y + c].map(|term| (term as f32).to_bits()),
            Coefficient::Flat(words) => words,
        }
    }

    fn start_tests(&mut self, mask: u32) -> Result<(), Fault> {
        let mask = mask & self.alive;
        if mask != 0 && (self.waited & DEPTH_TEST == 0 || self.tested & mask != 0) {
            return Err(illegal("the depth test runs once, after a `pixwait`"));
        }
        self.tested |= mask;
        Ok(())
    }
}

impl Step<'_, '_> {
    fn interpolate(&mut self, pixels: &Pixels) -> Result<(), Fault> {
        let (op, [result, first, divisor, ..]) = (self.instruction.op, self.instruction.operands);
        let count = if op == Op::LoadPlane { 1 } else { result.halves / result.size };
        let registers = first.value as usize..first.value as usize + usize::from(count);
        let last = registers.end.max(if op == Op::Project { divisor.value as usize + 1 } else { 0 });
        if first.kind != Kind::Coefficient || last > pixels.quads[0].coefficients.len() {
            return Err(Fault::UnallocatedRegister(first.to_string()));
        }
        let value = |register: usize, lane: usize| {
            let divisor = if op == Op::Project { pixels.at_centre(divisor.value as usize, lane) } else { 1.0 };
            float_bits(pixels.at_centre(register, lane) / divisor, result.size)
        };
        let elements: Vec<Plane> = match op {
            Op::LoadPlane => {
                (0..3).map(|term| from_fn(|lane| pixels.words(registers.start, lane)[term].into())).collect()
            }
            _ => registers.map(|register| from_fn(|lane| value(register, lane))).collect(),
        };
        self.threads.write_elements(result, &elements);
        Ok(())
    }

    /// A draw has one sample, so only the lowest bit of a mask counts.
    fn with_first_sample(&self, index: usize) -> u32 {
        let masks = self.read(index);
        mask_of(|lane| masks[lane] & 1 != 0) & self.threads.active
    }

    fn store_tile(&mut self, pixels: &mut Pixels) -> Result<(), Fault> {
        let (data, mask, stored) =
            (self.instruction.operands[0], self.field(Field::Mask), self.with_first_sample(2) & pixels.alive);
        if pixels.waited & COLOR_STORE != COLOR_STORE || stored & !pixels.tested != 0 {
            return Err(illegal("a colour is stored before its `pixwait` or its depth test"));
        }
        if (data.size == 1) != (self.field(Field::Format) == Format::I16 as u32) {
            return Err(self.unsupported());
        }
        for (channel, element) in lanes(mask).zip(self.threads.elements(data)) {
            for lane in lanes(stored) {
                let (texel, channels) = pixels.tile.entry((self.field(Field::Number), lane)).or_default();
                texel[channel] = if data.size == 1 {
                    (float_value(element[lane], 1) as f32).to_bits()
                } else {
                    element[lane] as u32
                };
                *channels |= 1 << channel;
            }
        }
        Ok(())
    }

    pub fn pixel(&mut self) -> Result<(), Fault> {
        let mut pixels =
            self.threads.pixels.take().ok_or_else(|| illegal("only a fragment shader has this instruction"))?;
        match self.instruction.op {
            Op::Iterate | Op::Project | Op::LoadPlane => self.interpolate(&pixels)?,
            Op::PixelWait => pixels.waited |= self.field(Field::Number),
            Op::StoreTile => self.store_tile(&mut pixels)?,
            Op::SampleMask => {
                let (chosen, live) = (self.with_first_sample(0), self.with_first_sample(1));
                if chosen & !live & pixels.alive & pixels.tested != 0 {
                    return Err(illegal("a sample is killed after its depth test"));
                }
                pixels.alive &= !chosen | live;
                pixels.start_tests(chosen & live)?;
            }
            Op::EmitDepth => {
                let (chosen, depths) = (self.with_first_sample(0), self.read(1));
                pixels.start_tests(chosen)?;
                for lane in lanes(chosen).filter(|_| self.instruction.operands[1].size == 2) {
                    pixels.quads[lane / 4].depths[lane % 4] = f32::from_bits(depths[lane] as u32);
                }
            }
            _ => return Err(self.unsupported()),
        }
        self.threads.pixels = Some(pixels);
        Ok(())
    }

    pub fn store_varying(&mut self) -> Result<(), Fault> {
        let (values, index) = (self.read(0), self.instruction.operands[1]);
        if index.kind != Kind::Immediate || self.threads.active != self.threads.launched {
            return Err(self.unsupported());
        }
        let (is_last, threads) = (self.field(Field::Last) != 0, &mut *self.threads);
        let place = threads.varyings.get_mut(index.value as usize).filter(|_| !threads.stored_last);
        *place.ok_or_else(|| illegal("the output is not declared, or follows the last"))? =
            Some::<[u64; LANES]>(values);
        threads.stored_last = is_last;
        Ok(())
    }
}
