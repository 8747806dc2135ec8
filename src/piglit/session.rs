//! OpenGL's state while a test runs, and the commands that change it.

use super::draw::Graphics;
use super::probe::Window;
use super::script::{Binding, Command, bits, scalar_of};
use super::textures::{Pattern, Texture};
use super::uniforms::{self, Uniforms};
use super::{Result, failure, skip};
use crate::{CompiledShader, Compiler};
use kiln_emulator::{Buffer, Descriptor, Format, Image, Options, Resources};
use kiln_engine::pipeline::PipelineState;
use kiln_inputs::reflection::Role;
use kiln_inputs::{Program, ShaderTest};
use std::cmp::Ordering;
use std::collections::BTreeMap;

const LARGEST_BUFFER: u32 = 256 << 20;
/// Of one command. Billions would keep the emulator busy for days.
const MOST_REPEATS: u32 = 1 << 16;

pub(super) struct Session<'a> {
    compiler: &'a Compiler,
    pub(super) program: &'a Program,
    pub(super) resources: Resources,
    pub(super) graphics: Graphics<'a>,
    uniforms: Uniforms<'a>,
    compute: Option<CompiledShader>,
    pub(super) color_target: Image,
    pub(super) depth_target: Image,
    clear_color: [f32; 4],
    clear_depth: f32,
    tolerance: [f32; 4],
    textures: BTreeMap<u32, Texture>,
    /// The unit that `texparameter` applies to.
    active_unit: u32,
    images: BTreeMap<u32, Image>,
    buffers: BTreeMap<Binding, Buffer>,
    /// Whether any code was compiled.
    has_compiled: bool,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        compiler: &'a Compiler,
        test: &'a ShaderTest,
        program: &'a Program,
        window: Window,
    ) -> Result<Session<'a>> {
        let mut resources = Resources::default();
        let color_target = Pattern::Blank(window.size, Format::RGBA8_UNORM).create(&mut resources)?.image;
        let depth_target = Pattern::Blank(window.size, Format::R32_FLOAT).create(&mut resources)?.image;
        let uniforms = Uniforms::new(&program.reflection, &mut resources)?;
        uniforms.set_fixed_state(uniforms::IDENTITY, window.size[1], &mut resources)?;
        let (textures, images, buffers) = Default::default();
        Ok(Session {
            compiler,
            program,
            resources,
            graphics: Graphics::new(test, window)?,
            uniforms,
            compute: None,
            color_target,
            depth_target,
            clear_color: [0.0; 4],
            clear_depth: 1.0,
            tolerance: [0.01; 4],
            textures,
            active_unit: 0,
            images,
            buffers,
            has_compiled: false,
        })
    }

    pub(super) fn execute(&mut self, command: &Command<'_>) -> Result {
        let [width, height, _] = self.color_target.size(0);
        let mut project = |matrix| self.uniforms.set_fixed_state(matrix, height, &mut self.resources);
        match *command {
            Command::DrawRect { instances, .. } | Command::DrawArrays { instances, .. } if instances > MOST_REPEATS => {
                return Err(failure(format_args!("more than {MOST_REPEATS} instances")));
            }
            Command::Compute(groups) if groups.into_iter().fold(1, u32::saturating_mul) > MOST_REPEATS => {
                return Err(failure(format_args!("more than {MOST_REPEATS} workgroups")));
            }
            Command::Nothing | Command::LinkError => {}
            Command::Ortho(sides) => {
                project(uniforms::orthographic(sides.unwrap_or([0.0, width as f32, 0.0, height as f32])))?
            }
            Command::Frustum(sides) => project(uniforms::perspective(sides))?,
            Command::Uniform(kind, name, ref values) => self.uniforms.set(kind, name, values, &mut self.resources)?,
            Command::BlockIndex(index) => self.uniforms.block_index = index,
            Command::ClearColor(color) => self.clear_color = color,
            Command::ClearDepth(depth) => self.clear_depth = depth,
            Command::Clear => {
                self.fill(self.color_target, self.clear_color)?;
                self.fill(self.depth_target, [self.clear_depth; 4])?;
            }
            Command::Color(color) => self.graphics.set_color(color),
            Command::DrawRect { area, in_pixels, is_patch, texture_area, instances } => {
                let [x, y] = [width, height].map(|size| 2.0 / size as f32);
                let scaled = [area[0] * x - 1.0, area[1] * y - 1.0, area[2] * x, area[3] * y];
                self.draw_rect(if in_pixels { scaled } else { area }, texture_area, is_patch, instances)?;
            }
            Command::DrawArrays { mode, first, count, instances } => self.draw_arrays(mode, first, count, instances)?,
            Command::PatchVertices(count) => self.graphics.patch_vertices = count,
            Command::Compute(groups) => self.dispatch(groups)?,
            Command::Enable(name, is_on) => self.graphics.enable(name, is_on)?,
            Command::ProvokingLast(is_last) => self.graphics.provoking_last = is_last,
            Command::ShadeFlat(is_flat) => self.graphics.shade_flat(is_flat)?,
            Command::Tolerance(tolerance) => self.tolerance = tolerance,
            Command::Probe(ref probe) => {
                let image = if probe.is_depth { self.depth_target } else { self.color_target };
                probe.check(image, &self.resources, self.tolerance)?;
            }
            Command::Texture(unit, pattern) => {
                self.textures.insert(unit, pattern.create(&mut self.resources)?);
                self.active_unit = unit;
            }
            Command::TextureParameter(name, value) => self.texture(self.active_unit)?.set(name, value)?,
            Command::Image(unit) => {
                let image = self.texture(unit)?.image;
                self.images.insert(unit, image);
            }
            Command::Framebuffer(unit) => self.color_target = self.texture(unit)?.image,
            Command::Allocate(_, size) if size > LARGEST_BUFFER => return Err(failure("the buffer is too large")),
            Command::Allocate(binding, size) => {
                _ = self.buffers.insert(binding, self.resources.add_buffer(vec![0; size as usize]))
            }
            Command::Store(binding, offset, kind, ref values) => {
                let (is_float, width) = scalar_of(kind);
                for (index, word) in values.iter().enumerate() {
                    let bytes = self.scalar(binding, offset as usize + index * width as usize / 8, width)?;
                    bytes.copy_from_slice(&bits(word, is_float, width)?.to_le_bytes()[..bytes.len()]);
                }
            }
            Command::ProbeBuffer(binding, offset, words) => self.probe_buffer(binding, offset, words)?,
        }
        Ok(())
    }

    /// A test that draws nothing still has its program compiled.
    pub(super) fn finish(mut self) -> Result {
        for is_compute in [false, true].into_iter().filter(|_| !self.has_compiled).collect::<Vec<_>>() {
            self.compile(is_compute, PipelineState::default())?;
        }
        Ok(())
    }

    /// The graphics stages or the compute stage.
    pub(super) fn compile(&mut self, is_compute: bool, state: PipelineState) -> Result<Vec<CompiledShader>> {
        let Some(pipeline) = self.program.pipeline(is_compute, state) else { return Ok(Vec::new()) };
        self.has_compiled = true;
        Ok(self.compiler.compile(&pipeline).into_iter().next().ok_or_else(|| failure("there is no target"))??)
    }

    fn dispatch(&mut self, groups: [u32; 3]) -> Result {
        if self.compute.is_none() {
            self.compute = self.compile(true, PipelineState::default())?.pop();
        }
        self.bind_units()?;
        let code = self.compute.as_ref().ok_or_else(|| failure("the program has no compute shader"))?;
        code.run(groups, &mut self.resources, &mut emulator_options()).map_err(|error| failure(error.message()))?;
        Ok(())
    }

    /// Gives each sampler, image and storage block the object of its unit.
    pub(super) fn bind_units(&mut self) -> Result {
        for (slot, (role, unit)) in self.uniforms.units.clone() {
            let buffer = |binding| self.buffers.get(&binding).copied().map(Descriptor::Buffer);
            let descriptor = match role {
                Role::Image => self.images.get(&unit).copied().map(Descriptor::Image),
                Role::StorageBlock => buffer(Binding::Storage(unit)),
                Role::AtomicCounters => buffer(Binding::Counters(unit)),
                _ => {
                    self.texture(unit).map(|texture| Some(Descriptor::ImageSampler(texture.image, texture.sampler)))?
                }
            };
            self.resources.descriptors.extend(descriptor.map(|descriptor| (slot, descriptor)));
        }
        Ok(())
    }

    fn texture(&mut self, unit: u32) -> Result<&mut Texture> {
        use std::collections::btree_map::Entry;
        Ok(match self.textures.entry(unit) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Pattern::Black.create(&mut self.resources)?),
        })
    }

    fn fill(&mut self, image: Image, value: [f32; 4]) -> Result {
        let mut texel = vec![0; image.layout.format.bytes()];
        image.layout.format.encode(value.map(f32::to_bits), &mut texel);
        let bytes = self.resources.bytes_mut(image)?;
        bytes.copy_from_slice(&texel.repeat(bytes.len() / texel.len()));
        Ok(())
    }

    fn scalar(&mut self, binding: Binding, offset: usize, width: u32) -> Result<&mut [u8]> {
        let buffer = *self.buffers.get(&binding).ok_or_else(|| failure("there is no such buffer"))?;
        let bytes = self.resources.bytes_mut(buffer)?.get_mut(offset..offset + width as usize / 8);
        bytes.ok_or_else(|| failure("the offset is outside the buffer"))
    }

    fn probe_buffer(&mut self, binding: Binding, offset: u32, [kind, relation, word]: [&str; 3]) -> Result {
        let (is_float, width) = scalar_of(kind);
        let seen = self
            .scalar(binding, offset as usize, width)?
            .iter()
            .rev()
            .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let expected = bits(word, is_float, width)?;
        let (spare, real) =
            (64 - width, |bits| if width == 64 { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() });
        let order = match kind {
            _ if is_float => real(seen).partial_cmp(&real(expected)),
            "int" | "int64" => Some(((seen << spare) as i64).cmp(&((expected << spare) as i64))),
            _ => Some((seen << spare).cmp(&(expected << spare))),
        };
        let holds = match relation {
            "==" => order.is_some_and(Ordering::is_eq),
            "!=" => order.is_none_or(Ordering::is_ne),
            "<" => order.is_some_and(Ordering::is_lt),
            "<=" => order.is_some_and(Ordering::is_le),
            ">" => order.is_some_and(Ordering::is_gt),
            ">=" => order.is_some_and(Ordering::is_ge),
            _ => return skip(format_args!("the comparison {relation}")),
        };
        if holds {
            Ok(())
        } else {
            Err(failure(format_args!("the buffer has the bits {seen:#x}, which is not {relation} {word}")))
        }
    }
}

/// OpenGL lets a shader index past an array as long as it goes on, and some tests do.
pub(super) fn emulator_options() -> Options<'static> {
    Options { forgive_array_overruns: true, ..Options::default() }
}
