//! Packs quads into pixel waves, and takes their exports to the output merger.

use kiln_amd_isa::control::Export;
use kiln_amd_isa::program::{Attribute, ExportFormat, Pixel, Stage, Vertex};
use kiln_amd_isa::{Generation, Location};

use super::broke_protocol;
use super::exports::Shaded;
use crate::amd::loader::Loaded;
use crate::amd::machine::Machine;
use crate::amd::wave::{Exported, Parameters, Wave, lanes};
use crate::float::{F16, Rounding};
use crate::format::decode_channel;
use crate::junk::Junk;
use crate::raster::{Fragment, Point, Quad, Setup};
use crate::{Draw, Error, Numeric, Texel};

/// A quad that waits for its wave to fill.
struct Queued {
    quad: Quad,
    points: [Point; 4],
    layer: u32,
    is_front: bool,
    /// The place of the triangle's first vertex among those that `points` and `parameters` go by.
    rotation: usize,
    parameters: Parameters,
}

impl Queued {
    fn fragment(&self, lane: usize) -> Fragment {
        Fragment { pixel: self.quad.pixel(lane % 4), layer: self.layer }
    }

    /// An input VGPR. With one sample, the centre, the centroid and the sample are the same place.
    fn input(&self, bit: u32, index: usize, lane: usize) -> u32 {
        let (point, [x, y]) = (self.points[lane % 4], self.quad.pixel(lane % 4));
        let float = match bit {
            Pixel::PERSPECTIVE_SAMPLE | Pixel::PERSPECTIVE_CENTER | Pixel::PERSPECTIVE_CENTROID => {
                point.perspective[index]
            }
            Pixel::PERSPECTIVE_PULL_MODEL => point.perspective.get(index).unwrap_or(&1.0) * point.inverse_w,
            Pixel::LINEAR_SAMPLE | Pixel::LINEAR_CENTER | Pixel::LINEAR_CENTROID => point.linear[index],
            Pixel::POSITION_X => x as f32 + 0.5,
            Pixel::POSITION_Y => y as f32 + 0.5,
            Pixel::POSITION_Z => point.depth,
            Pixel::POSITION_W => point.inverse_w.recip(),
            Pixel::FRONT_FACE => [-1.0, 1.0][usize::from(self.is_front)],
            Pixel::ANCILLARY => return self.layer << 16,
            Pixel::SAMPLE_COVERAGE => return (self.quad.covered >> (lane % 4) & 1).into(),
            Pixel::POSITION_FIXED => return y << 16 | x,
            _ => 0.0,
        };
        float.to_bits()
    }
}

/// The same point after each vertex has moved on by `rotation` places.
fn rotate(point: Point, rotation: usize) -> Point {
    let rotated = |[i, j]: [f32; 2]| [1, 2].map(|place: usize| [1.0 - i - j, i, j][(place + 3 - rotation) % 3]);
    Point { perspective: rotated(point.perspective), linear: rotated(point.linear), ..point }
}

pub struct PixelStage<'a> {
    shader: Option<(Loaded<'a>, &'a Pixel)>,
    /// For each attribute's channels, the vertex parameter and channel that carry the same varying.
    links: Vec<[Option<(usize, usize)>; 4]>,
    tests_early: bool,
    draw: &'a Draw,
    queue: Vec<Queued>,
    junk: Junk,
}

impl<'a> PixelStage<'a> {
    pub fn new(loaded: Option<Loaded<'a>>, vertex: &Vertex, draw: &'a Draw) -> Result<Self, Error> {
        let shader = loaded.map(|loaded| match &loaded.code.program.stage {
            Stage::Pixel(state) => Ok((loaded, state)),
            _ => Err(Error::Setup("a draw must end with a pixel program".into())),
        });
        let shader = shader.transpose()?;
        let find = |varying: Option<u16>| {
            let index =
                vertex.parameters.as_flattened().iter().position(|&carried| carried.is_some() && carried == varying)?;
            Some((index / 4, index % 4))
        };
        let state = shader.as_ref().map(|(_, state)| *state);
        if state.is_some_and(|state| !state.attributes.is_sorted_by_key(|attribute| attribute.per_primitive)) {
            return Err(Error::Setup("the attributes of primitives must follow those of vertices".into()));
        }
        let links =
            state.iter().flat_map(|state| &state.attributes).map(|attribute| attribute.channels.map(find)).collect();
        let tests_early = state.is_none_or(|state| {
            state.early_tests || !(state.writes_depth || state.writes_sample_mask || state.kills || state.writes_memory)
        });
        Ok(PixelStage { shader, links, tests_early, draw, queue: Vec::new(), junk: Junk::new(2) })
    }

    /// What the hardware keeps in LDS for a primitive. A varying that no vertex has is zero.
    fn parameters(
        &self,
        attributes: &[Attribute],
        vertices: [&Shaded; 3],
        provoking: usize,
        rotation: usize,
    ) -> Parameters {
        let channel = |attribute: &Attribute, channel: usize, link: Option<(usize, usize)>| {
            let [a, b, c] =
                vertices.map(|vertex| link.map_or(0, |(parameter, channel)| vertex.parameters[parameter][channel]));
            let [origin, second, third] = [0, 1, 2].map(|place: usize| [a, b, c][(place + 3 - rotation) % 3]);
            let difference = |to: u32| match attribute.fp16 {
                true => [0, 16]
                    .map(|shift| {
                        let [to, minus_a] = [to, origin ^ 0x8000_8000].map(|word| u64::from(word >> shift & 0xffff));
                        (F16.add(to, minus_a, Rounding::NearestEven) as u32) << shift
                    })
                    .iter()
                    .sum(),
                false => (f32::from_bits(to) - f32::from_bits(origin)).to_bits(),
            };
            match attribute {
                Attribute { point_coord: true, .. } => {
                    [channel == 3, channel == 0, channel == 1].map(|one| f32::from(one).to_bits())
                }
                Attribute { explicit: true, .. } => [a, b, c],
                Attribute { flat: true, .. } => [[a, b, c][provoking], 0, 0],
                _ => [origin, difference(second), difference(third)],
            }
        };
        attributes
            .iter()
            .zip(&self.links)
            .map(|(attribute, links)| [0, 1, 2, 3].map(|at| channel(attribute, at, links[at])))
            .collect()
    }

    /// Rasterises a primitive, and runs each wave that its quads fill.
    pub fn add(&mut self, corners: &[&Shaded], machine: &mut Machine) -> Result<(), Error> {
        let outline: Vec<_> = corners.iter().map(|vertex| vertex.corner).collect();
        let Some(setup) = Setup::new(&outline, self.draw) else { return Ok(()) };
        let vertices = [0, 1, 2].map(|at: usize| corners[at.min(corners.len() - 1)]);
        let provoking = if self.draw.provoking_last { 2 } else { 0 };
        let attributes = self.shader.as_ref().map_or(&[][..], |(_, state)| &state.attributes);
        // Only for a shader that asks, since a rotation changes how varyings are rounded.
        let rotates = corners.len() == 3 && self.shader.as_ref().is_some_and(|(_, state)| state.loads_provoking_vertex);
        let rotation = if rotates { self.junk.word() as usize % 3 } else { 0 };
        let (parameters, layer) =
            (self.parameters(attributes, vertices, provoking, rotation), vertices[provoking].corner.layer);
        for quad in setup.quads(self.draw) {
            let points = [0, 1, 2, 3].map(|index| rotate(setup.at(quad.pixel(index)), rotation));
            let mut queued =
                Queued { quad, points, layer, is_front: setup.is_front, rotation, parameters: parameters.clone() };
            for index in lanes(quad.covered.into()).filter(|_| self.tests_early) {
                let passes = queued.fragment(index).test_depth(points[index].depth, self.draw, machine.memory);
                queued.quad.covered &= !(u8::from(!passes?) << index);
            }
            let Some((loaded, _)) = self.shader.as_ref().filter(|_| queued.quad.covered != 0) else { continue };
            self.queue.push(queued);
            if 4 * self.queue.len() == loaded.code.program.wave_size as usize {
                self.flush(machine)?;
            }
        }
        Ok(())
    }

    /// Runs the queued quads as one wave.
    pub fn flush(&mut self, machine: &mut Machine) -> Result<(), Error> {
        let (Some((loaded, state)), Some(first)) = (&self.shader, self.queue.first()) else { return Ok(()) };
        let label = format!("pixel wave at {},{}", first.quad.origin[0], first.quad.origin[1]);
        let (mut wave, scratch_offset) = loaded.new_wave(0, label, machine.memory, &mut self.junk);
        let covered = self.queue.iter().rev().fold(0, |mask, queued| mask << 4 | u64::from(queued.quad.covered));
        wave.set_mask(Location::EXEC, covered);
        wave.primitive_mask = self.junk.word() >> 1;
        wave.parameters = self.queue.iter().map(|queued| queued.parameters.clone()).collect();
        let rotations = self.queue.iter().rev().fold(0, |word, queued| word << 2 | queued.rotation as u32);
        let system = [Some(wave.primitive_mask), state.loads_provoking_vertex.then_some(rotations)];
        let sgprs = loaded.user_data.iter().copied().chain(system.into_iter().flatten()).chain(scratch_offset);
        wave.sgprs.iter_mut().zip(sgprs).for_each(|(sgpr, value)| *sgpr = value);
        let placed = lanes((state.input_address & 0xffff).into());
        let inputs = placed.flat_map(|bit| (0..Pixel::INPUT_VGPRS[bit].into()).map(move |index| (1 << bit, index)));
        for (vgpr, (bit, index)) in inputs.enumerate().filter(|(_, (bit, _))| state.input_enable & bit != 0) {
            wave.provide(vgpr, 4 * self.queue.len(), |lane| self.queue[lane / 4].input(bit, index, lane));
        }

        let mut lds = self.junk.bytes(loaded.code.program.lds_bytes as usize);
        machine.run(&loaded.code, std::slice::from_mut(&mut wave), &mut lds)?;
        let survivors = survivors(&wave, state, covered)?;
        lanes(survivors).try_for_each(|lane| self.merge(&wave, state, lane, machine))?;
        self.queue.clear();
        Ok(())
    }

    fn merge(&self, wave: &Wave, state: &Pixel, lane: usize, machine: &mut Machine) -> Result<(), Error> {
        let exported = |target: u8| {
            let export =
                wave.exports.iter().rfind(|export| export.control.target == target && export.lanes >> lane & 1 != 0);
            export.ok_or_else(|| broke_protocol(wave, format!("lane {lane} has not exported to target {target}")))
        };
        let queued = &self.queue[lane / 4];
        let (fragment, mut depth) = (queued.fragment(lane), queued.points[lane % 4].depth);
        if state.writes_depth || state.writes_sample_mask {
            let (values, _) = unpack(exported(Export::MRTZ)?, state.depth_format, lane, wave.device.generation);
            if state.writes_sample_mask && values[2] & 1 == 0 {
                return Ok(());
            }
            depth = if state.writes_depth { f32::from_bits(values[0]) } else { depth };
        }
        if !self.tests_early && !fragment.test_depth(depth, self.draw, machine.memory)? {
            return Ok(());
        }
        // Attachments without a format take no export target.
        let formats = state.color_formats.iter().enumerate().filter(|(_, format)| **format != ExportFormat::Zero);
        for (target, (location, &format)) in (Export::MRT0..).zip(formats) {
            // From GFX11 a pair of lanes has both blend sources of the even one in one export, and then of the odd one.
            let (export, place) = match exported(Export::DUAL_SOURCE0 + lane as u8 % 2) {
                Ok(export) => (export, lane & !1 | usize::from(target & 1)),
                Err(_) => (exported(target)?, lane),
            };
            let (color, channels) = unpack(export, format, place, wave.device.generation);
            if let Some(Some(attachment)) = self.draw.colors.get(location) {
                fragment.write_color(color, channels, attachment, machine.memory)?;
            }
        }
        Ok(())
    }
}

/// The covered lanes that the shader has not discarded.
fn survivors(wave: &Wave, state: &Pixel, covered: u64) -> Result<u64, Error> {
    let generation = wave.device.generation;
    if wave.exports.is_empty() && generation >= Generation::Gfx10 && !state.kills {
        return Ok(covered);
    }
    if wave.exports.iter().position(|export| export.control.done) != Some(wave.exports.len().wrapping_sub(1)) {
        return Err(broke_protocol(wave, "the last export, and no other, must be marked done"));
    }
    let valid = wave.exports.iter().rfind(|export| export.control.vm || generation >= Generation::Gfx11);
    match valid.ok_or_else(|| broke_protocol(wave, "no export has the valid mask"))?.lanes & covered {
        lanes if lanes == covered || state.kills => Ok(lanes),
        _ => Err(broke_protocol(wave, "the shader discards pixels, but its state does not say so")),
    }
}

/// An export's channels as 32-bit values, and a bit for each that it has.
fn unpack(export: &Exported, format: ExportFormat, lane: usize, generation: Generation) -> (Texel, u8) {
    let (words, enable) = (export.data.each_ref().map(|plane| plane[lane]), export.control.enable);
    let numeric = match format {
        ExportFormat::Zero => return (words, 0),
        ExportFormat::R32 => return (words, enable & 1),
        ExportFormat::Gr32 => return (words, enable & 3),
        // From GFX10 alpha moves to the second channel.
        ExportFormat::Ar32 if generation >= Generation::Gfx10 => {
            return ([words[0], 0, 0, words[1]], enable & 1 | (enable & 2) << 2);
        }
        ExportFormat::Ar32 => return (words, enable & 9),
        ExportFormat::Abgr32 => return (words, enable),
        ExportFormat::Fp16 => Numeric::Float,
        ExportFormat::Unorm16 => Numeric::Unorm,
        ExportFormat::Snorm16 => Numeric::Snorm,
        ExportFormat::Uint16 => Numeric::Uint,
        ExportFormat::Sint16 => Numeric::Sint,
    };
    let pairs = if export.control.compr { [enable & 3, enable & 12] } else { [enable & 1, enable & 2] };
    let values =
        [0, 1, 2, 3].map(|channel| decode_channel(numeric, 16, words[channel / 2] >> (channel % 2 * 16) & 0xffff));
    (values, (3 * u8::from(pairs[0] != 0)) | (12 * u8::from(pairs[1] != 0)))
}
