//! Takes a pipeline from SPIR-V to machine code for each target.

mod group;
mod output;
mod search;
mod stages;
mod state_limits;
mod target;

pub use group::Compiled;
pub use output::{CompiledShader, Program, Statistics};
pub use target::{Properties, Target};

use kiln_agx::Agx;
use kiln_amd::Amd;
use kiln_engine::error::ErrorKind;
use kiln_engine::pipeline::{Pipeline, Stage};
use kiln_engine::schedule::Observer;
use kiln_engine::system::AnySystem;
use kiln_engine::{Error, Result, RunOptions, Schedule, Shader, System, Timings, Workspace};
use kiln_passes::dead_code::DeadCode;
use kiln_passes::link::link;
use kiln_passes::lowering::Setup;
use kiln_passes::patch_copies::ForwardPatchCopies;
use kiln_passes::sign_changes::FindSignChanges;
use kiln_passes::unread_shared::DropUnreadShared;
use kiln_passes::unroll::Unroll;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Level {
    #[default]
    O2,
    /// Tries several tunings of each shader, and keeps the one of the lowest [`Statistics::cost`].
    O3,
}

impl Level {
    /// The number is that of `-O`.
    pub fn find(number: u32) -> Result<Level> {
        match number {
            2 => Ok(Level::O2),
            3 => Ok(Level::O3),
            _ => Err(Error::invalid("the level is 2 or 3")),
        }
    }
}

#[derive(Clone)]
pub struct Options {
    pub targets: Vec<Target>,
    /// Where the chip has both sizes. By default 32 for workgroups of at most 32 invocations, and otherwise 64.
    pub wave_size: Option<u8>,
    pub level: Level,
    /// Runs every validator after every system.
    pub validate: bool,
    /// Fills [`CompiledShader::ir`].
    pub keep_ir: bool,
    /// Fills [`Compiler::timings`].
    pub time_passes: bool,
    /// The names of optional systems to leave out.
    pub skip: Vec<String>,
    /// Allows so few registers that most shaders spill, for tests.
    pub force_spills: bool,
    /// Sees each shader after each system.
    pub observer: Option<Arc<Observer>>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            targets: vec![Target::default()],
            wave_size: None,
            level: Level::default(),
            validate: false,
            keep_ir: false,
            time_passes: false,
            skip: Vec::new(),
            force_spills: false,
            observer: None,
        }
    }
}

/// Systems with the options under which they run.
pub struct Stretch {
    pub schedule: Schedule,
    pub run: RunOptions,
}

impl Stretch {
    /// Runs some of the systems over the stages of a pipeline.
    #[inline]
    fn apply(&self, systems: &[&dyn AnySystem], stages: &mut [Shader], workspace: &mut Workspace) -> Result<()> {
        let RunOptions { validator, observer, skip, timed } = &self.run;
        let is_bare = validator.is_none() && observer.is_none() && skip.is_empty() && !timed;
        for &system in systems {
            for shader in &mut *stages {
                let result =
                    if is_bare { system.run_in(shader, workspace) } else { self.run.run(system, shader, workspace) };
                result.map_err(|error| in_stage(error, shader.info.stage))?;
            }
        }
        Ok(())
    }
}

/// Shared between threads, each of which keeps its own working memory.
pub struct Compiler {
    options: Options,
    /// What all targets share.
    front: Stretch,
    /// By target.
    back_ends: Vec<Stretch>,
    /// The names of the targets, if none has cooperative matrices.
    without_matrices: Option<String>,
    timings: Mutex<Timings>,
}

impl Compiler {
    pub fn new(options: Options) -> Compiler {
        let run = |validator: Arc<dyn AnySystem>| RunOptions {
            validator: options.validate.then_some(validator),
            observer: options.observer.clone(),
            skip: options.skip.clone(),
            timed: options.time_passes,
        };
        let back_end = |target: &Target| match *target {
            Target::Agx => Stretch {
                schedule: Agx.schedule(options.force_spills),
                run: run(Arc::new(kiln_agx::validate::Validate)),
            },
            Target::Amd(device) => {
                let amd = Amd { device };
                Stretch {
                    schedule: amd.schedule(options.force_spills),
                    run: run(Arc::new(kiln_amd::validate::Validate(amd))),
                }
            }
        };
        let schedule = Schedule::default()
            .then(DeadCode)
            .then(FindSignChanges)
            .then(Unroll)
            .then(ForwardPatchCopies)
            .then(DropUnreadShared);
        let front = Stretch { schedule, run: run(Arc::new(kiln_passes::validate::Validate(()))) };
        let names = || Vec::from_iter(options.targets.iter().map(|target| target.name())).join(", ");
        Compiler {
            without_matrices: options.targets.iter().all(|target| target.tile_layout().is_none()).then(names),
            front,
            back_ends: options.targets.iter().map(back_end).collect(),
            options,
            timings: Mutex::default(),
        }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The systems that run before linking.
    pub fn front(&self) -> &Stretch {
        &self.front
    }

    /// The systems of each target, which take up where [`Compiler::prepare`] ends.
    pub fn back_ends(&self) -> &[Stretch] {
        &self.back_ends
    }

    /// The names that [`Options::skip`] takes.
    pub fn optional_systems(&self) -> BTreeSet<&'static str> {
        let systems = self.back_ends.iter().chain([&self.front]).flat_map(|part| part.schedule.systems());
        systems.filter(|system| system.is_optional()).map(|system| system.name()).collect()
    }

    /// Adds a system of the caller's after the last one called `name`, for every target.
    pub fn add_system_after(&mut self, name: &str, system: impl System + 'static) -> Result<()> {
        let system: Arc<dyn AnySystem> = Arc::new(system);
        let mut added = false;
        for back_end in &mut self.back_ends {
            let names = back_end.schedule.systems().map(AnySystem::name);
            if names.skip_while(|&known| known != kiln_amd::linearize::Linearize::NAME).any(|known| known == name) {
                back_end.schedule.insert_after(name, Arc::new(kiln_amd::ForgetSummaries));
            }
            added |= back_end.schedule.insert_after(name, Arc::clone(&system));
        }
        match added || self.front.schedule.insert_after(name, system) {
            true => Ok(()),
            false => Err(Error::invalid(format_args!("there is no system called `{name}`"))),
        }
    }

    /// The time that each system has taken so far, over all threads.
    pub fn timings(&self) -> Vec<(&'static str, Duration)> {
        self.timings.lock().unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    /// Imports, optimises and links the pipeline's shaders. Any back end's systems can then take them on, one shader at a
    /// time or in a [`Batch`](kiln_engine::Batch), and [`CompiledShader::take`] collects the result. Cooperative
    /// matrices are laid out for the first target, and stages merged as it runs them. Where that gives a copy shader, see
    /// [`CompiledShader::join_copy_shader`].
    pub fn prepare(&self, pipeline: &Pipeline) -> Result<Vec<Shader>> {
        Workspace::with(|workspace| {
            let mut shaders = Vec::new();
            self.prepare_for(0, pipeline, &mut shaders, workspace)?;
            let target = self.options.targets.first().copied().unwrap_or_default();
            self.arrange(target, &mut shaders, workspace).map(|()| shaders)
        })
    }

    /// `target` is an index into the options' targets, here and in `import`.
    fn prepare_for(
        &self,
        target: usize,
        pipeline: &Pipeline,
        shaders: &mut Vec<Shader>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        self.import(target, pipeline, shaders, workspace)?;
        self.front.schedule.systems().try_for_each(|system| self.front.apply(&[system], shaders, workspace))?;
        self.link(pipeline, shaders, workspace)
    }

    fn import(
        &self,
        target: usize,
        pipeline: &Pipeline,
        shaders: &mut Vec<Shader>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        stages::check(pipeline)?;
        state_limits::check(&pipeline.state)?;
        let required =
            Some(pipeline.state.subgroup_sizes[Stage::Compute as usize]).filter(|size| [32, 64].contains(size));
        let target = self.options.targets.get(target).copied().unwrap_or_default();
        let facts = kiln_spirv::TargetFacts {
            has_preamble: target.has_preamble(),
            layout: target.tile_layout().unwrap_or_default(),
            without_matrices: self.without_matrices.as_deref(),
            subgroup_size: required.or(self.options.wave_size.map(u32::from)),
        };
        pipeline.stages.iter().try_for_each(|source| {
            let shader = shaders.push_mut(workspace.new_shader_for(kiln_spirv::expected_size(source)));
            let import = |shader: &mut Shader, workspace: &mut Workspace| {
                kiln_spirv::import_with(source, facts, shader, workspace)
            };
            let imported = self.front.run.step("import", shader, workspace, import);
            let imported = imported.and_then(|()| state_limits::check_samplers(&pipeline.state, shader));
            imported.map_err(|error| in_stage(blame_glslang(error, &source.spirv), source.stage))
        })
    }

    fn link(&self, pipeline: &Pipeline, shaders: &mut [Shader], workspace: &mut Workspace) -> Result<()> {
        let run = &self.front.run;
        let (mut builtins_read, generated) = (u32::MAX, Setup::generated_by(shaders));
        for index in (0..shaders.len()).rev() {
            let (earlier, [shader, ..]) = shaders.split_at_mut(index) else { unreachable!("the index is in range") };
            shader.with_resource(|_, setup: &mut Setup| {
                setup.state.clone_from(&pipeline.state);
                setup.generated = generated;
                (setup.wave_size, setup.builtins_read) = (self.options.wave_size.map(u32::from), builtins_read);
            });
            if let Some(producer) = earlier.last_mut() {
                run.step("link", shader, workspace, |consumer, workspace| link(producer, consumer, workspace))?;
                builtins_read = Setup::builtins_read_by(shader);
            }
        }
        Ok(())
    }
}

/// glslang accepts some HLSL for which it has no valid SPIR-V.
#[cold]
fn blame_glslang(error: Error, module: &[u32]) -> Error {
    const GLSLANG: u32 = 8;
    let is_hlsl = |(op, words): (_, &[u32])| {
        op == spirv::Op::Source && words.first() == Some(&(spirv::SourceLanguage::HLSL as u32))
    };
    let is_glslangs = module.get(2).is_some_and(|generator| generator >> 16 == GLSLANG);
    if error.kind() != ErrorKind::Invalid || !is_glslangs || !kiln_inputs::words::operations(module).any(is_hlsl) {
        return error;
    }
    Error::invalid(format_args!(
        "{} (glslang gets some HLSL wrong; try --hlsl-compiler dxc or slangc)",
        error.message()
    ))
}

fn in_stage(error: Error, stage: Stage) -> Error {
    error.context(format_args!("{} shader", stage.name()))
}
