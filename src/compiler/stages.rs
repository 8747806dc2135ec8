//! How a pipeline's stages become a target's programs: merged in pairs or apart, and with a copy shader or without.

use super::{CompiledShader, Compiler, Program, Statistics, Target};
use kiln_amd::Amd;
use kiln_amd::isa::program;
use kiln_engine::pipeline::{Pipeline, Stage};
use kiln_engine::{Error, Result, Shader, Workspace};
use kiln_passes::link::{feed, merge, write_copy_shader};
use kiln_passes::lowering::Setup;

/// Tessellation and geometry shaders take their inputs in a layout that only linking gives them.
pub(super) fn check(pipeline: &Pipeline) -> Result<()> {
    use Stage::*;
    let has = |stage| pipeline.stages.iter().any(|source| source.stage == stage);
    let needs = [(TessControl, TessEval), (TessEval, TessControl), (TessControl, Vertex), (Geometry, Vertex)];
    let lacks_mesh = (has(Task) && has(Fragment)).then_some((Task, Mesh));
    match needs.into_iter().chain(lacks_mesh).find(|&(stage, needed)| has(stage) && !has(needed)) {
        Some((stage, needed)) => Err(Error::invalid(format_args!(
            "a {} shader needs a {} shader in its pipeline",
            stage.name(),
            needed.name()
        ))),
        None => Ok(()),
    }
}

pub(super) fn copy_setup(from: &mut Shader, to: &mut Shader) {
    from.with_resource(|_, setup: &mut Setup| to.with_resource(|_, own: &mut Setup| own.clone_from(setup)));
}

impl Compiler {
    /// Turns linked stages into one shader for each program of the target.
    pub(super) fn arrange(&self, target: Target, shaders: &mut Vec<Shader>, workspace: &mut Workspace) -> Result<()> {
        let (merges, amd) = match target {
            Target::Amd(device) => (device.merged_stages, Some(Amd { device })),
            Target::Agx => (true, None),
        };
        let run = &self.front.run;
        for index in (1..shaders.len()).rev() {
            let info = &shaders[index].info;
            if !matches!(info.stage, Stage::TessControl | Stage::Geometry) || info.merged_with.is_some() {
                continue;
            }
            let follows_tessellation = shaders[index - 1].info.stage == Stage::TessEval;
            if info.stage == Stage::Geometry
                && amd.is_some_and(|amd| !amd.has_ngg_for(info.geometry, follows_tessellation))
            {
                let (mut copy, geometry) = (workspace.new_shader(), &mut shaders[index]);
                copy_setup(geometry, &mut copy);
                run.step("link", &mut copy, workspace, |copy, workspace| write_copy_shader(copy, geometry, workspace))?;
                shaders.insert(index + 1, copy);
            }
            if merges {
                let (mut second, first) = (shaders.remove(index), &mut shaders[index - 1]);
                copy_setup(&mut second, first);
                run.step("link", first, workspace, |first, workspace| merge(first, &second, workspace))?;
                workspace.recycle(second);
            } else {
                let (earlier, later) = shaders.split_at_mut(index);
                feed(&mut earlier[index - 1], &later[0]);
            }
        }
        Ok(())
    }
}

impl CompiledShader {
    /// Makes a copy shader part of the geometry shader before it: of its code, its files and its statistics.
    pub fn join_copy_shader(mut shaders: Vec<CompiledShader>) -> Vec<CompiledShader> {
        let lacks_copy = |pair: &[CompiledShader]| {
            matches!(&pair[0].program, Program::Amd(own) if own.copy_shader.is_none()
                && matches!(&own.stage, program::Stage::Vertex(vertex) if vertex.needs_copy_shader()))
        };
        let Some(index) = shaders.windows(2).position(lacks_copy) else { return shaders };
        let (copy, geometry) = (shaders.remove(index + 1), &mut shaders[index]);
        if let (Program::Amd(own), Program::Amd(other)) = (&mut geometry.program, copy.program) {
            own.attach_copy_shader(other);
            geometry.statistics.hash = xxhash_rust::xxh3::xxh3_64(&own.code);
            geometry.statistics.include(&copy.statistics);
        }
        shaders
    }
}

impl Statistics {
    /// Adds the work of a program that runs apart, and keeps the greater need for registers.
    fn include(&mut self, other: &Statistics) {
        macro_rules! add {
            ($($field:ident)*) => { $(self.$field += other.$field;)* };
        }
        macro_rules! keep_greater {
            ($($field:ident)*) => { $(self.$field = self.$field.max(other.$field);)* };
        }
        add!(instructions code_size spilled_vgprs spilled_sgprs latency inv_throughput valu salu vmem smem);
        add!(copies branches vmem_clauses smem_clauses);
        keep_greater!(vgprs sgprs used_vgprs used_sgprs scratch);
        self.waves = self.waves.min(other.waves);
    }
}
