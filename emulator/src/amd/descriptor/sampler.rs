//! Sampler descriptors.

use kiln_amd_isa::Generation;

use super::{Field, field};
use crate::{AddressMode, Border, Compare, Fault, Filter, Sampler};

const ADDRESS_MODES: [Field; 3] = [field(0, 0, 3), field(0, 3, 3), field(0, 6, 3)];
const COMPARE: Field = field(0, 12, 3);
const UNNORMALIZED: Field = field(0, 15, 1);
const DISABLE_CUBE_WRAP: Field = field(0, 28, 1);
const LOD_BIAS: Field = field(2, 0, 14);
const MAG_FILTER: Field = field(2, 20, 1);
const MIN_FILTER: Field = field(2, 22, 1);
const MIP_FILTER: Field = field(2, 26, 2);
const BORDER: Field = field(3, 30, 2);

const ADDRESS_CODES: [(AddressMode, u32); 5] = {
    use AddressMode::*;
    [(Repeat, 0), (MirroredRepeat, 1), (ClampToEdge, 2), (MirrorClampToEdge, 3), (ClampToBorder, 6)]
};
/// Levels of detail have eight bits of fraction.
const LOD_STEPS: f32 = 256.0;

fn lod_limits(generation: Generation) -> [Field; 2] {
    let width = if generation >= Generation::Gfx12 { 13 } else { 12 };
    [field(1, 0, width), field(1, width, width)]
}

pub fn encode_sampler(sampler: &Sampler, generation: Generation) -> [u32; 4] {
    let mut words = [0; 4];
    for (field, mode) in ADDRESS_MODES.into_iter().zip(sampler.address) {
        field.set(&mut words, ADDRESS_CODES[mode as usize].1);
    }
    for (field, lod) in lod_limits(generation).into_iter().zip([sampler.min_lod, sampler.max_lod]) {
        field.set(&mut words, (lod.min(15.0) * LOD_STEPS) as u32);
    }
    COMPARE.set(&mut words, sampler.compare as u32);
    UNNORMALIZED.set(&mut words, sampler.unnormalized.into());
    DISABLE_CUBE_WRAP.set(&mut words, (!sampler.seamless_cube).into());
    LOD_BIAS.set(&mut words, (sampler.lod_bias.clamp(-32.0, 31.0) * LOD_STEPS) as i32 as u32);
    MAG_FILTER.set(&mut words, sampler.mag_filter as u32);
    MIN_FILTER.set(&mut words, sampler.min_filter as u32);
    MIP_FILTER.set(&mut words, sampler.mip_filter.map_or(0, |filter| 1 + filter as u32));
    BORDER.set(&mut words, sampler.border as u32);
    words
}

pub fn decode_sampler(words: [u32; 4], generation: Generation) -> Result<Sampler, Fault> {
    let filters = [Filter::Nearest, Filter::Linear];
    let sampler = || {
        let [u, v, w] = ADDRESS_MODES.map(|field| ADDRESS_CODES.iter().find(|entry| entry.1 == field.get(&words)));
        let [min_lod, max_lod] = lod_limits(generation).map(|field| field.get(&words) as f32 / LOD_STEPS);
        Some(Sampler {
            mag_filter: filters[MAG_FILTER.get(&words) as usize],
            min_filter: filters[MIN_FILTER.get(&words) as usize],
            mip_filter: *[None, Some(Filter::Nearest), Some(Filter::Linear)].get(MIP_FILTER.get(&words) as usize)?,
            address: [u?.0, v?.0, w?.0],
            border: *[Border::TransparentBlack, Border::OpaqueBlack, Border::OpaqueWhite]
                .get(BORDER.get(&words) as usize)?,
            lod_bias: ((LOD_BIAS.get(&words) << 18) as i32 >> 18) as f32 / LOD_STEPS,
            min_lod,
            max_lod,
            compare: Compare::ALL[COMPARE.get(&words) as usize],
            unnormalized: UNNORMALIZED.get(&words) != 0,
            seamless_cube: DISABLE_CUBE_WRAP.get(&words) == 0,
        })
    };
    sampler().ok_or_else(|| Fault::BadDescriptor(format!("{words:08x?} is no sampler")))
}
