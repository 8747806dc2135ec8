//! Assembles a recorded pipeline from its own record, its libraries and the records that they refer to.

use super::archive::{Archive, Record, RecordedPipeline};
use super::graphics::{self, Subpass};
use super::json::{self, Hash, extension, structure};
use super::record::{RecordBuffers, Tag};
use crate::{Error, Module, limits};
use base64::Engine;
use kiln_engine::pipeline::{
    Binding, DescriptorKind, Pipeline, PipelineLayout, Specialization, SpecializationValue, Stage, StageSource,
};

/// `VkShaderStageFlagBits`, from bit 0.
const STAGES: [Stage; 8] = {
    use Stage::*;
    [Vertex, TessControl, TessEval, Geometry, Fragment, Compute, Task, Mesh]
};

const CREATE_LIBRARY: u64 = 0x800;
/// `VkPipelineRobustnessBufferBehavior`: the device's setting, and the first that is robust.
const DEVICE_DEFAULT: u32 = 0;
const ROBUST_ACCESS: u32 = 2;

/// A record that is decoded once for all pipelines.
pub(super) enum Shared {
    Sampler { converts_ycbcr: bool },
    Layout(Layout),
    RenderPass(Vec<Subpass>),
    Module(Module),
}

pub(super) struct Layout {
    /// `None` if it has a kind of descriptor that the compiler's layouts lack, such as a mutable one.
    known: Option<PipelineLayout>,
    ycbcr_bindings: Vec<(u32, u32)>,
}

struct Assembler<'a> {
    archive: &'a Archive,
    buffers: &'a mut RecordBuffers,
    pipeline: Pipeline,
    derives_layout: bool,
    libraries: usize,
    /// The parts of a pipeline that have been added.
    parts: u64,
}

impl RecordedPipeline {
    /// `None` for a library that holds state but no shader.
    pub(crate) fn load(&self, buffers: &mut RecordBuffers) -> Result<Option<Pipeline>, Error> {
        let (archive, pipeline) = (&*self.archive, Pipeline::default());
        let mut assembler = Assembler { archive, buffers, pipeline, derives_layout: false, libraries: 0, parts: 0 };
        let is_library = assembler.add(self.record(), 0).map_err(|error| error.in_file(self.path()))?;
        let Assembler { mut pipeline, derives_layout, parts, .. } = assembler;
        graphics::leave_open(parts, &mut pipeline.state);
        if derives_layout {
            pipeline.state.layout = None;
        }
        pipeline.stages.sort_by_key(|source| source.stage);
        let fault = match &pipeline.stages[..] {
            [] if is_library => return Ok(None),
            [] => "it has no shaders",
            [_, .., last] if last.stage == Stage::Compute => "it mixes compute and graphics stages",
            _ => return Ok(Some(pipeline)),
        };
        Err(self.record().blame(Error::malformed(fault)).in_file(self.path()))
    }
}

impl<'a> Assembler<'a> {
    /// Adds what a pipeline or library holds. Returns whether it is a library.
    fn add(&mut self, record: &Record, depth: usize) -> Result<bool, Error> {
        self.add_parts(record, depth).map_err(|error| record.blame(error))
    }

    fn add_parts(&mut self, record: &Record, depth: usize) -> Result<bool, Error> {
        if record.tag == Tag::RayTracing {
            return Err(Error::unsupported("ray tracing pipelines are not supported"));
        }
        let mut info: json::Pipeline = self.archive.object(record, self.buffers)?;
        let flags = extension(&info.p_next, structure::CREATE_FLAGS).map_or(info.flags, |wide| wide.flags);
        let is_library = flags & CREATE_LIBRARY != 0;
        let libraries = extension(&info.p_next, structure::LIBRARIES).map_or(&[][..], |list| &list.libraries);
        for library in libraries {
            self.libraries += 1;
            if depth == limits::LIBRARY_DEPTH {
                return Err(Error::limit("levels of libraries", limits::LIBRARY_DEPTH));
            } else if self.libraries > limits::LIBRARIES {
                return Err(Error::limit("libraries", limits::LIBRARIES));
            }
            self.add(self.archive.find(Tag::Graphics, library.0)?, depth + 1)?;
        }
        let implied = if is_library || !libraries.is_empty() { 0 } else { graphics::ALL_PARTS };
        let parts = extension(&info.p_next, structure::LIBRARY_PARTS).map_or(implied, |given| given.flags);
        self.parts |= parts;

        if record.tag == Tag::Graphics {
            let subpass = self.subpass(&info, parts)?;
            graphics::apply(&info, parts, subpass, &mut self.pipeline.state)?;
        }
        self.add_layout(info.layout)?;
        for stage in info.stage.take().into_iter().chain(std::mem::take(&mut info.stages)) {
            let is_robust = self.is_robust(&stage.p_next, &info.p_next);
            let kind = STAGES.get(stage.stage.trailing_zeros() as usize).filter(|_| stage.stage.is_power_of_two());
            let kind = *kind.ok_or_else(|| Error::unsupported(format_args!("stage {:#x} is unknown", stage.stage)))?;
            if parts & graphics::part_of(kind) != 0 {
                self.pipeline.state.robust_buffer_access |= is_robust;
                self.add_stage(kind, stage)?;
            }
        }
        Ok(is_library)
    }

    fn add_stage(&mut self, stage: Stage, info: json::Stage) -> Result<(), Error> {
        if self.pipeline.stages.iter().any(|source| source.stage == stage) {
            return Err(Error::malformed("it has a stage twice"));
        }
        let module = self.module(info.module)?;
        let specialization = specialization(&info.specialization_info)?;
        self.pipeline.state.subgroup_sizes[stage as usize] =
            extension(&info.p_next, structure::SUBGROUP_SIZE).map_or(0, |given| given.required_subgroup_size);
        let (spirv, entry) = (module.words().clone(), Some(info.name));
        self.pipeline.stages.push(StageSource { stage, spirv, entry, specialization });
        Ok(())
    }

    fn module(&mut self, hash: Hash) -> Result<Module, Error> {
        if self.archive.shares_modules
            && let Shared::Module(module) = self.shared(Tag::Module, hash)?
        {
            return Ok(module.clone());
        }
        let record = self.archive.find(Tag::Module, hash.0)?;
        self.archive.module(record, self.buffers).map_err(|error| record.blame(error))
    }

    fn is_robust(&mut self, stage: &[json::Extension], pipeline: &[json::Extension]) -> bool {
        let by_device = *self.archive.robust_buffer_access.get_or_init(|| {
            self.archive.applications().any(|record| {
                let application = self.archive.json::<json::Application>(record, self.buffers);
                application.is_ok_and(|application| application.physical_device_features.robust_buffer_access != 0)
            })
        });
        let given = extension(stage, structure::ROBUSTNESS).or(extension(pipeline, structure::ROBUSTNESS));
        let behaviors = given.map_or([DEVICE_DEFAULT; 2], |given| [given.storage_buffers, given.uniform_buffers]);
        behaviors.iter().any(|&behavior| behavior >= ROBUST_ACCESS || (behavior == DEVICE_DEFAULT && by_device))
    }

    /// Libraries may each know only some of the sets, so their layouts are united.
    fn add_layout(&mut self, hash: Hash) -> Result<(), Error> {
        if hash.0 == 0 {
            return Ok(());
        }
        let Shared::Layout(recorded) = self.shared(Tag::PipelineLayout, hash)? else { return Ok(()) };
        self.pipeline.state.ycbcr_bindings.extend(&recorded.ycbcr_bindings);
        match (&recorded.known, &mut self.pipeline.state.layout) {
            (Some(new), Some(layout)) => {
                layout.bindings.extend(&new.bindings);
                layout.bindings.sort_by_key(|binding| (binding.set, binding.binding));
                layout.bindings.dedup_by_key(|binding| (binding.set, binding.binding));
                layout.push_constant_bytes = layout.push_constant_bytes.max(new.push_constant_bytes);
            }
            (Some(new), layout) => *layout = Some(new.clone()),
            _ => self.derives_layout = true,
        }
        Ok(())
    }

    fn subpass(&mut self, info: &json::Pipeline, parts: u64) -> Result<Option<&'a Subpass>, Error> {
        if info.render_pass.0 == 0 || parts & !graphics::VERTEX_INPUT == 0 {
            return Ok(None);
        }
        match self.shared(Tag::RenderPass, info.render_pass)? {
            Shared::RenderPass(subpasses) if info.subpass < subpasses.len() => Ok(Some(&subpasses[info.subpass])),
            _ => Err(Error::malformed(format_args!("its render pass has no subpass {}", info.subpass))),
        }
    }

    fn shared(&mut self, tag: Tag, hash: Hash) -> Result<&'a Shared, Error> {
        shared(self.archive, self.archive.find(tag, hash.0)?, self.buffers)
    }
}

fn shared<'a>(archive: &Archive, record: &'a Record, buffers: &mut RecordBuffers) -> Result<&'a Shared, Error> {
    let shared = record.shared.get_or_init(|| {
        Box::new(match record.tag {
            Tag::Sampler => archive.object(record, buffers).map(|sampler: json::Sampler| Shared::Sampler {
                converts_ycbcr: extension(&sampler.p_next, structure::YCBCR_CONVERSION).is_some(),
            }),
            Tag::RenderPass => archive.object(record, buffers).and_then(graphics::subpasses).map(Shared::RenderPass),
            Tag::Module => archive.module(record, buffers).map(Shared::Module),
            _ => layout(archive, record, buffers).map(Shared::Layout),
        })
    });
    shared.as_ref().as_ref().map_err(|error| record.blame(error.clone()))
}

/// A sampler that the archive lacks is taken for a plain one.
fn converts_ycbcr(archive: &Archive, samplers: &[Hash], buffers: &mut RecordBuffers) -> Result<bool, Error> {
    for record in samplers.iter().filter_map(|hash| archive.find(Tag::Sampler, hash.0).ok()) {
        if matches!(shared(archive, record, buffers)?, Shared::Sampler { converts_ycbcr: true }) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn layout(archive: &Archive, record: &Record, buffers: &mut RecordBuffers) -> Result<Layout, Error> {
    let info: json::PipelineLayout = archive.object(record, buffers)?;
    if info.set_layouts.len() > limits::DESCRIPTOR_SETS {
        return Err(Error::limit("descriptor sets", limits::DESCRIPTOR_SETS));
    }
    let (mut bindings, mut ycbcr_bindings, mut is_known) = (Vec::new(), Vec::new(), true);
    for (set, hash) in (0..).zip(&info.set_layouts).filter(|(_, hash)| hash.0 != 0) {
        let record = archive.find(Tag::SetLayout, hash.0)?;
        let info: json::SetLayout = archive.object(record, buffers).map_err(|error| record.blame(error))?;
        for given in info.bindings.iter().filter(|binding| binding.descriptor_count != 0) {
            let Some(&kind) = DescriptorKind::ALL.get(given.descriptor_type as usize) else {
                is_known = false;
                continue;
            };
            if kind == DescriptorKind::CombinedImageSampler
                && converts_ycbcr(archive, &given.immutable_samplers, buffers)?
            {
                ycbcr_bindings.push((set, given.binding));
            }
            bindings.push(Binding { set, binding: given.binding, kind, count: given.descriptor_count });
        }
        if bindings.len() > limits::BINDINGS {
            return Err(Error::limit("bindings", limits::BINDINGS));
        }
    }
    bindings.sort_by_key(|binding| (binding.set, binding.binding));
    let ends = info.push_constant_ranges.iter().map(|range| range.offset.saturating_add(range.size));
    let layout = PipelineLayout { bindings, push_constant_bytes: ends.max().unwrap_or(0) };
    Ok(Layout { known: is_known.then_some(layout), ycbcr_bindings })
}

fn specialization(info: &json::Specialization) -> Result<Vec<Specialization>, Error> {
    let data = base64::engine::general_purpose::STANDARD.decode(&info.data);
    let data = data.map_err(|_| Error::malformed("its specialization data is not base64"))?;
    let constant = |entry: &json::MapEntry| {
        let bytes = data.get(entry.offset..).and_then(|rest| rest.get(..entry.size)).filter(|bytes| bytes.len() <= 8);
        let outside = || Error::malformed(format_args!("specialization constant {} lies outside its data", entry.id));
        let bits = bytes.ok_or_else(outside)?.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Ok(Specialization { id: entry.id, value: SpecializationValue::Bits(bits) })
    };
    info.map_entries.iter().map(constant).collect()
}
