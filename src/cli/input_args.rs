//! The options that choose the inputs and say how to read them.

use super::Fatal;
use crate::batch::without_outputs;
use kiln_engine::pipeline::{Specialization, SpecializationValue, Stage};
use shaderkiln::inputs::{Job, LoadOptions, Loader, Search, SourceOptions, StateOverrides};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(next_help_heading = "Inputs")]
pub struct InputArgs {
    /// Shader files, Fossilize archives, and folders to search for both
    #[arg(required = true, value_name = "PATH", help_heading = None)]
    paths: Vec<PathBuf>,
    /// Take only the I-th of N stable parts of the inputs, counted from 1
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<(u32, NonZeroU32)>,
    /// Take only the pipeline with this name, or with this hash in an archive. May be repeated
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// The stage of files whose names give none: vert, tesc, tese, geom, frag, comp, task or mesh
    #[arg(short = 'S', long, value_parser = stage)]
    stage: Option<Stage>,
    /// The function that HLSL starts in, or the one entry point to take from SPIR-V and WGSL
    #[arg(short, long, value_name = "NAME")]
    entry: Option<String>,
    /// Set a specialization constant to true, -7, 0.25, or raw bits as 0x3c00
    #[arg(long, value_name = "ID=VALUE", value_parser = numbered)]
    spec: Vec<(u32, String)>,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    state: StateArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Source files")]
pub struct SourceArgs {
    /// Define a macro; the value is 1 by default
    #[arg(short = 'D', long = "define", value_name = "NAME[=VALUE]", value_parser = define)]
    defines: Vec<(String, String)>,
    /// Look for included files in this folder too
    #[arg(short = 'I', long = "include", value_name = "DIR")]
    include_folders: Vec<PathBuf>,
    /// Compile HLSL with an installed dxc or slangc in glslang's place
    #[arg(long, value_name = "PROGRAM")]
    hlsl_compiler: Option<PathBuf>,
    /// Where SPIR-V from source is kept [default: $KILN_CACHE_DIR, or kiln in the user's cache folder]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// Keep that folder near this size, by removing what was used longest ago
    #[arg(long, value_name = "MIB", default_value_t = shaderkiln::inputs::limits::CACHE_BYTES >> 20)]
    cache_size: u64,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pipeline state of loose shaders")]
struct StateArgs {
    /// A TOML file of state, which the options below override
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// A vertex attribute's format, as in 0=R16G16_SFLOAT. The others keep their defaults
    #[arg(long, value_name = "LOCATION=FORMAT", value_delimiter = ',', value_parser = numbered)]
    vertex: Vec<(u32, String)>,
    /// The colour targets' formats in order, as in R8G8B8A8_UNORM,none,R32_UINT
    #[arg(long, value_name = "FORMAT", value_delimiter = ',')]
    color: Vec<String>,
    /// Samples per pixel
    #[arg(long, value_name = "N")]
    samples: Option<u32>,
    /// Compile with robust buffer access
    #[arg(long)]
    robust: bool,
}

impl InputArgs {
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    pub fn state_file(&self) -> Option<&Path> {
        self.state.state.as_deref()
    }

    pub fn loader(&self, uses_cache: bool) -> Result<Loader, Fatal> {
        self.load_options(uses_cache).map(Loader::new)
    }

    pub fn load_options(&self, uses_cache: bool) -> Result<LoadOptions, Fatal> {
        Ok(LoadOptions {
            stage: self.stage,
            entry: self.entry.clone(),
            specialization: specialization(&self.spec),
            state: self.state.overrides().and_then(|overrides| overrides.state()).map_err(Fatal::usage)?,
            sources: self.sources.options(uses_cache),
        })
    }

    pub fn jobs(&self, output: Option<&Path>) -> Box<dyn Iterator<Item = Job> + Send> {
        let search = Search::new(&self.paths).with_stageless_sources(self.stage.is_some());
        let (shard, only) = (self.shard, self.only.clone());
        Box::new(output.into_iter().fold(search, without_outputs).filter(move |job| {
            let is_named = || only.is_empty() || only.iter().any(|wanted| is_called(job.name(), wanted));
            // What the search could not read may have held pipelines of any shard.
            job.is_notice() || (shard.is_none_or(|(index, parts)| job.shard(parts) == index) && is_named())
        }))
    }

    /// A run that finds nothing is a mistake, unless it is one shard of many.
    pub fn check_found(&self, pipelines: u64, stageless: u64) -> Result<(), Fatal> {
        if pipelines > 0 || self.shard.is_some() {
            return Ok(());
        }
        let paths: Vec<_> = self.paths.iter().map(|path| path.display().to_string()).collect();
        let called = if self.only.is_empty() { String::new() } else { format!(" called {}", self.only.join(" or ")) };
        let hint = if stageless > 0 { "; name the stage as in blur.frag.hlsl, or give --stage" } else { "" };
        Err(Fatal::Failed(format!("found no shaders{called} in {}{hint}", paths.join(", "))))
    }
}

impl SourceArgs {
    pub fn options(&self, uses_cache: bool) -> SourceOptions {
        SourceOptions {
            defines: self.defines.clone(),
            include_folders: self.include_folders.clone(),
            cache: uses_cache.then(|| self.cache_dir.clone().or_else(default_cache)).flatten(),
            cache_bytes: Some(self.cache_size.saturating_mul(1 << 20)),
            hlsl_compiler: self.hlsl_compiler.clone(),
            line_info: false,
            helper: super::host::front_end_command(),
        }
    }
}

pub fn specialization(constants: &[(u32, String)]) -> Vec<Specialization> {
    let constant =
        |(id, text): &(u32, String)| Specialization { id: *id, value: SpecializationValue::Text(text.clone()) };
    constants.iter().map(constant).collect()
}

pub fn default_cache() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = variable(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
    variable("KILN_CACHE_DIR")
        .or_else(|| Some(shared.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("kiln")))
}

impl StateArgs {
    fn overrides(&self) -> Result<StateOverrides, shaderkiln::inputs::Error> {
        let mut overrides = self.state.as_deref().map(StateOverrides::read).transpose()?.unwrap_or_default();
        for (location, format) in &self.vertex {
            overrides.set_vertex_format(*location, format);
        }
        overrides.set_color_formats(&self.color);
        overrides.samples = self.samples.or(overrides.samples);
        overrides.robust_buffer_access |= self.robust;
        Ok(overrides)
    }
}

/// `wanted` is a job's name, an entry point in it, an archive, or the hash of a pipeline in an archive.
fn is_called(name: &str, wanted: &str) -> bool {
    let is_part = |whole: &str, start| whole.strip_prefix(start).is_some_and(|rest: &str| rest.starts_with(':'));
    let is_hash = name.rsplit_once(':').is_some_and(|parts| parts.1.eq_ignore_ascii_case(wanted));
    name == wanted || is_part(wanted, name) || is_part(name, wanted) || is_hash
}

fn shard(text: &str) -> Result<(u32, NonZeroU32), &'static str> {
    let numbers = text.split_once('/').and_then(|(index, parts)| Some((index.parse().ok()?, parts.parse().ok()?)));
    let valid = numbers.filter(|(index, parts): &(NonZeroU32, NonZeroU32)| index <= parts);
    valid.map(|(index, parts)| (index.get() - 1, parts)).ok_or("expected I/N with I from 1 to N, as in 2/8")
}

fn stage(text: &str) -> Result<Stage, String> {
    Stage::from_name(text).ok_or_else(|| format!("expected one of {}", Stage::ALL.map(Stage::name).join(", ")))
}

fn define(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').unwrap_or((text, "1"));
    let is_valid = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') && !text.contains('\n');
    is_valid.then(|| (name.into(), value.into())).ok_or("expected NAME or NAME=VALUE, on one line")
}

pub fn numbered(text: &str) -> Result<(u32, String), &'static str> {
    let pair =
        text.split_once('=').and_then(|(number, value)| Some((number.trim().parse().ok()?, value.trim().into())));
    pair.ok_or("expected a number, `=` and a value")
}
