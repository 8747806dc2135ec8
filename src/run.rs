//! Runs a compiled shader's machine code on the emulator.

use crate::{CompiledShader, Error, Program, Result};
use kiln_agx::isa::program::{Input, Layout};
use kiln_amd::isa::program::DescriptorKind::*;
use kiln_amd::isa::program::Stage;
use kiln_emulator::{Counts, Draw, Options, Resources, agx, amd};

/// Descriptors that a run must bind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    pub set: u32,
    pub binding: u32,
    pub count: u32,
    /// A uniform or storage buffer.
    pub is_buffer: bool,
}

impl CompiledShader {
    pub fn bindings(&self) -> Vec<Binding> {
        let binding = |set, binding, count, is_buffer| Binding { set, binding, count, is_buffer };
        let is_buffer =
            |kind| matches!(kind, UniformBuffer | StorageBuffer | DynamicUniformBuffer | DynamicStorageBuffer);
        match &self.program {
            Program::Amd(program) => program
                .bindings
                .iter()
                .map(|own| binding(own.set, own.binding, own.count, is_buffer(own.kind)))
                .collect(),
            Program::Agx(program) => program
                .bindings
                .iter()
                .map(|own| binding(own.set, own.binding, own.count, own.layout == Layout::Buffer))
                .collect(),
        }
    }

    pub fn push_constant_bytes(&self) -> u32 {
        match &self.program {
            Program::Amd(program) => program.push_constant_bytes,
            Program::Agx(program) => program.push_constant_bytes,
        }
    }

    pub fn reads_vertex_buffers(&self) -> bool {
        match &self.program {
            Program::Amd(program) => matches!(&program.stage, Stage::Vertex(state) if !state.buffers.is_empty()),
            Program::Agx(program) => program.inputs.iter().any(|input| matches!(input.1, Input::VertexBuffers)),
        }
    }

    /// Makes one dispatch.
    pub fn run(&self, groups: [u32; 3], resources: &mut Resources, options: &mut Options) -> Result<Counts> {
        match self.load()? {
            Program::Amd(program) => amd::dispatch(&program, groups, resources, options),
            Program::Agx(program) => agx::dispatch(&program, groups, resources, options),
        }
        .map_err(Error::invalid)
    }

    /// Makes one draw with this vertex shader.
    pub fn draw(
        &self,
        fragment: &CompiledShader,
        draw: &Draw,
        resources: &mut Resources,
        options: &mut Options,
    ) -> Result<Counts> {
        match (self.load()?, fragment.load()?) {
            (Program::Amd(vertex), Program::Amd(pixel)) => amd::draw(&vertex, Some(&pixel), draw, resources, options),
            (Program::Agx(vertex), Program::Agx(pixel)) => agx::draw(&vertex, Some(&pixel), draw, resources, options),
            _ => return Err(Error::invalid("the two shaders are for different GPUs")),
        }
        .map_err(Error::invalid)
    }

    /// Makes one draw with a pipeline's shaders, which may include tessellation and geometry shaders.
    pub fn draw_pipeline(
        shaders: &[CompiledShader],
        draw: &Draw,
        resources: &mut Resources,
        options: &mut Options,
    ) -> Result<Counts> {
        if let [vertex, fragment] = shaders {
            return vertex.draw(fragment, draw, resources, options);
        }
        let load = |shader: &CompiledShader| match shader.load()? {
            Program::Amd(program) => Ok(program),
            Program::Agx(_) => Err(Error::invalid("Apple's GPU draws with a vertex and a fragment shader")),
        };
        let programs = shaders.iter().map(load).collect::<Result<Vec<_>>>()?;
        let (pixel, earlier) =
            programs.split_last().ok_or_else(|| Error::invalid("there are no shaders to draw with"))?;
        amd::draw_stages(earlier, Some(pixel), draw, resources, options).map_err(Error::invalid)
    }

    /// The emulator sees only the output file, so a run also shows that a loader needs nothing else.
    fn load(&self) -> Result<Program> {
        match self.program {
            Program::Amd(_) => kiln_amd::isa::Program::from_elf(&self.elf()).map(Program::Amd).map_err(Error::internal),
            Program::Agx(_) => {
                kiln_agx::isa::Program::from_container(&self.elf()).map(Program::Agx).map_err(Error::internal)
            }
        }
    }
}
