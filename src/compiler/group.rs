//! Takes a group of pipelines through the compiler one system at a time.
//!
//! The compiler's code is larger than a core's caches, and a small shader's data is not. So a system that runs over several
//! shaders in a row is much faster than one that runs once and then gives way to all the others.

use super::search::search;
use super::{CompiledShader, Compiler, Level, Stretch, in_stage};
use kiln_engine::error::ErrorKind;
use kiln_engine::ir::{Phase, text};
use kiln_engine::pipeline::Pipeline;
use kiln_engine::{Error, Inst, Result, Shader, Workspace};

use std::sync::PoisonError;
use std::time::{Duration, Instant};

/// A group has at most this many pipelines and, unless it has only one, this many words of SPIR-V.
const GROUP_PIPELINES: usize = 32;
const GROUP_WORDS: usize = 64 << 10;

/// What became of one pipeline.
#[derive(Debug, Default)]
pub struct Compiled {
    /// The pipeline's shaders, or what went wrong, for each target in turn.
    pub targets: Vec<Result<Vec<CompiledShader>>>,
    pub time: Duration,
}

/// A pipeline on its way.
struct Member<'a> {
    pipeline: &'a Pipeline,
    output: &'a mut Compiled,
    shaders: Vec<Shader>,
    /// Whether the shaders are whole.
    status: Result<()>,
    /// Both as they were after linking, for the targets that are still to come.
    linked: Option<(Vec<Shader>, Result<()>)>,
    ir: Vec<String>,
}

struct Group<'a> {
    members: Vec<Member<'a>>,
    workspace: &'a mut Workspace,
    /// When the last step ended.
    clock: Instant,
}

impl Group<'_> {
    /// Charges each member the time of its own step.
    fn each(&mut self, mut step: impl FnMut(&mut Member<'_>, &mut Workspace)) {
        for member in &mut self.members {
            step(member, self.workspace);
            let start = std::mem::replace(&mut self.clock, Instant::now());
            member.output.time += self.clock - start;
        }
    }

    /// Passes over the members that have failed.
    fn advance(&mut self, mut step: impl FnMut(&mut Member<'_>, &mut Workspace) -> Result<()>) {
        self.each(|member, workspace| {
            if member.status.is_ok() {
                member.status = step(member, workspace);
            }
        });
    }

    fn run(&mut self, stretch: &Stretch) {
        let systems = Vec::from_iter(stretch.schedule.systems());
        for step in systems.chunk_by(|_, next| next.is_brief()) {
            self.advance(|member, workspace| stretch.apply(step, &mut member.shaders, workspace));
        }
    }
}

fn group_length(pipelines: &[&Pipeline]) -> usize {
    let mut words = 0;
    let fits = |pipeline: &&&Pipeline| {
        words += pipeline.stages.iter().map(|stage| stage.spirv.len()).sum::<usize>();
        words <= GROUP_WORDS
    };
    pipelines.iter().take(GROUP_PIPELINES).take_while(fits).count().max(1)
}

pub(super) fn copy_of(shader: &mut Shader, workspace: &mut Workspace) -> Shader {
    let mut copy = workspace.new_shader_for(shader.count::<Inst>());
    copy.copy_from(shader);
    super::stages::copy_setup(shader, &mut copy);
    copy
}

impl Compiler {
    /// Gives the pipeline's shaders, or what went wrong, for each target in turn.
    pub fn compile(&self, pipeline: &Pipeline) -> Vec<Result<Vec<CompiledShader>>> {
        self.compile_all(&[pipeline]).remove(0).targets
    }

    /// Gives the same as [`Compiler::compile`] on each pipeline, in less time. It runs on the calling thread.
    pub fn compile_all(&self, pipelines: &[&Pipeline]) -> Vec<Compiled> {
        let output = |_| Compiled { targets: Vec::with_capacity(self.back_ends.len()), time: Duration::ZERO };
        let mut outputs: Vec<_> = pipelines.iter().map(output).collect();
        Workspace::with(|workspace| {
            let mut start = 0;
            while start < pipelines.len() {
                let end = start + group_length(&pipelines[start..]);
                self.compile_group(&pipelines[start..end], &mut outputs[start..end], workspace);
                start = end;
            }
            if self.options.time_passes {
                self.timings.lock().unwrap_or_else(PoisonError::into_inner).absorb(&mut workspace.timings);
            }
        });
        outputs
    }

    /// Compiles a pipeline again, with registers to spare.
    #[cold]
    fn compile_with_room(
        &self,
        index: usize,
        pipeline: &Pipeline,
        workspace: &mut Workspace,
    ) -> Result<Vec<CompiledShader>> {
        let (Stretch { schedule, run }, target, mut shaders) =
            (&self.back_ends[index], self.options.targets[index], Vec::new());
        self.prepare_for(index, pipeline, &mut shaders, workspace)?;
        self.arrange(target, &mut shaders, workspace)?;
        let compile = |mut shader: Shader| {
            let (stage, ir) = (shader.info.stage, self.options.keep_ir.then(|| text::print(&shader, &())));
            shader.info.tuning.keeps_room = true;
            schedule.run(&mut shader, workspace, run).map_err(|error| in_stage(error, stage))?;
            Ok(CompiledShader { ir, ..CompiledShader::take(&mut shader, target) })
        };
        shaders.into_iter().map(compile).collect()
    }

    fn compile_group<'a>(&self, pipelines: &[&'a Pipeline], outputs: &mut [Compiled], workspace: &mut Workspace) {
        let member = |(&pipeline, output): (&&'a Pipeline, _)| Member {
            pipeline,
            output,
            shaders: Vec::with_capacity(pipeline.stages.len()),
            status: Ok(()),
            linked: None,
            ir: Vec::new(),
        };
        let members = pipelines.iter().zip(outputs).map(member).collect();
        let mut group = Group { members, workspace, clock: Instant::now() };
        group.advance(|member, workspace| self.import(0, member.pipeline, &mut member.shaders, workspace));
        group.run(&self.front);
        group.advance(|member, workspace| self.link(member.pipeline, &mut member.shaders, workspace));
        for (index, (back_end, &target)) in self.back_ends.iter().zip(&self.options.targets).enumerate() {
            if index + 1 < self.back_ends.len() {
                group.each(|member, workspace| {
                    let copies = member.shaders.iter_mut().map(|shader| copy_of(shader, workspace)).collect();
                    member.linked = Some((std::mem::replace(&mut member.shaders, copies), member.status.clone()));
                });
            }
            // Matrices are the one thing for which targets can need different imports.
            let is_unfit = |Shader { info, .. }: &Shader| {
                info.tile_layout.zip(target.tile_layout()).is_some_and(|(used, own)| used != own)
                    || info.chains_matrices == Some(target.has_preamble())
            };
            if group.members.iter().any(|member| member.shaders.iter().any(is_unfit)) {
                group.advance(|Member { pipeline, shaders, .. }, workspace| {
                    if !shaders.iter().any(is_unfit) {
                        return Ok(());
                    }
                    shaders.drain(..).rev().for_each(|shader| workspace.recycle(shader));
                    self.prepare_for(index, pipeline, shaders, workspace)
                });
            }
            group.advance(|member, workspace| self.arrange(target, &mut member.shaders, workspace));
            if self.options.keep_ir {
                group.advance(|member, _| {
                    member.ir = member.shaders.iter().map(|shader| text::print(shader, &())).collect();
                    Ok(())
                });
            }
            if self.options.level == Level::O2 {
                group.run(back_end);
            }
            group.each(|Member { pipeline, output, shaders, status, linked, ir }, workspace| {
                let (mut ir, mut compiled) = (ir.drain(..), Vec::with_capacity(shaders.len()));
                let finish = |shader: &mut Shader| {
                    let last = match self.options.level {
                        Level::O2 => compiled.push_mut(CompiledShader::take(shader, target)),
                        Level::O3 => compiled.push_mut(search(shader, back_end, target, workspace)?),
                    };
                    last.ir = ir.next();
                    Ok(())
                };
                let mut finished =
                    status.clone().and_then(|()| shaders.iter_mut().try_for_each(finish)).map(|()| compiled);
                // Only a shader that got as far as machine code can have run out of registers.
                if finished.as_ref().is_err_and(|error: &Error| error.kind() == ErrorKind::Limit)
                    && shaders.iter().any(|shader| self.options.level == Level::O3 || shader.phase == Phase::Selected)
                {
                    finished = self.compile_with_room(index, pipeline, workspace);
                }
                output.targets.push(finished.map(CompiledShader::join_copy_shader));
                shaders.drain(..).rev().for_each(|shader| workspace.recycle(shader));
                if let Some(earlier) = linked.take() {
                    (*shaders, *status) = earlier;
                }
            });
        }
    }
}
