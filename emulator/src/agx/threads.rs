//! The state of one SIMD group, and access to its operands.

use super::pixels::Pixels;
use crate::Fault;
use crate::junk::Junk;
use kiln_agx_isa::{Kind, Operand};
use std::ops::Range;

pub const LANES: usize = 32;
/// A number for each thread.
pub type Plane = [u64; LANES];

pub fn lanes(mask: u32) -> impl Iterator<Item = usize> {
    (0..LANES).filter(move |lane| mask >> lane & 1 != 0)
}

pub fn mask_of(holds: impl Fn(usize) -> bool) -> u32 {
    (0..LANES).fold(0, |mask, lane| mask | u32::from(holds(lane)) << lane)
}

pub fn illegal(why: &str) -> Fault {
    Fault::Illegal(why.into())
}

/// Where the threads of a compute shader are.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub group: [u32; 3],
    pub size: [u32; 3],
    /// The index in the workgroup of the first thread.
    pub first: u32,
}

pub struct Threads {
    pub label: String,
    /// An index into the decoded instructions.
    pub next: usize,
    pub executed: u64,
    pub has_stopped: bool,
    pub launched: u32,
    pub active: u32,
    /// By half. Only the declared ones exist.
    pub registers: Vec<[u16; LANES]>,
    /// For each scoreboard slot: what its operations write, and their offsets.
    pub pending: [Vec<(Range<usize>, u32)>; 2],
    /// Each thread's, one after another.
    pub stack: Vec<u8>,
    pub position: Position,
    /// What a vertex shader has stored at each index, and whether it has marked a store as the last.
    pub varyings: Vec<Option<Plane>>,
    pub stored_last: bool,
    pub pixels: Option<Pixels>,
}

impl Threads {
    pub fn new(label: String, count: usize, registers: u32, next: usize, junk: &mut Junk) -> Threads {
        let launched = mask_of(|lane| lane < count);
        Threads {
            label,
            next,
            executed: 0,
            has_stopped: false,
            launched,
            active: launched,
            registers: (0..registers).map(|_| std::array::from_fn(|_| junk.word() as u16)).collect(),
            pending: Default::default(),
            stack: Vec::new(),
            position: Position::default(),
            varyings: Vec::new(),
            stored_last: false,
            pixels: None,
        }
    }

    /// All of an operand of at most 64 bits, extended with zeros.
    pub fn read(&self, operand: Operand, uniforms: &[u16]) -> Plane {
        let halves = operand.value as usize..operand.value as usize + usize::from(operand.halves);
        match operand.kind {
            Kind::Register => self.registers[halves]
                .iter()
                .rev()
                .fold([0; LANES], |high, low| std::array::from_fn(|lane| high[lane] << 16 | u64::from(low[lane]))),
            Kind::Uniform => [uniforms[halves].iter().rev().fold(0, |high, &low| high << 16 | u64::from(low)); LANES],
            _ => [operand.value.into(); LANES],
        }
    }

    /// Each element of a vector of registers.
    pub fn elements(&self, operand: Operand) -> Vec<Plane> {
        let firsts = operand.registers().step_by(operand.size.max(1).into());
        firsts.map(|first| self.read(Operand::register(first as u32, operand.size), &[])).collect()
    }

    /// Writes the active threads' values.
    pub fn write(&mut self, operand: Operand, values: &Plane) {
        for (index, half) in self.registers[operand.registers()].iter_mut().enumerate() {
            for (lane, bits) in half.iter_mut().enumerate() {
                *bits = if self.active >> lane & 1 != 0 { (values[lane] >> (16 * index)) as u16 } else { *bits };
            }
        }
    }

    pub fn write_elements(&mut self, operand: Operand, elements: &[Plane]) {
        for (first, values) in operand.registers().step_by(operand.size.max(1).into()).zip(elements) {
            self.write(Operand::register(first as u32, operand.size), values);
        }
    }
}
