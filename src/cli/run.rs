//! `kiln run`: compiles one pipeline and executes its machine code on the emulator.

use super::compiler_args::CompilerArgs;
use super::input_args::{SourceArgs, numbered, specialization};
use super::picture::PictureArgs;
use super::{Fatal, Outcome, console};
use shaderkiln::batch::AtomicFile;
use shaderkiln::emulator::{self, Resources};
use shaderkiln::inputs::{Buffers, LoadOptions, Loader, Search};
use shaderkiln::pipeline::{PipelineState, Stage};
use shaderkiln::{CompiledShader, Pipeline};
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "Examples:
  kiln run blur.comp --groups 4,1,1 --buffer 0:0=in.bin --out result
  kiln run blur.comp -t gfx1100 --buffer 0:0=in.bin --out result --trace";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A compute shader, or a vertex and a fragment shader, as SPIR-V or source
    #[arg(required = true, num_args = 1..=2, value_name = "SHADER")]
    shaders: Vec<PathBuf>,
    /// The number of workgroups
    #[arg(long, value_name = "X,Y,Z", default_value = "1,1,1", value_parser = groups)]
    groups: [u32; 3],
    /// A uniform or storage buffer, as large as its file. Give one for each that the shader uses
    #[arg(long, value_name = "SET:BINDING=FILE", value_parser = buffer)]
    buffer: Vec<BufferFile>,
    /// The bytes of the push constants
    #[arg(long, value_name = "FILE")]
    push: Option<PathBuf>,
    /// Set a specialization constant to true, -7, 0.25, or raw bits as 0x3c00
    #[arg(long, value_name = "ID=VALUE", value_parser = numbered)]
    spec: Vec<(u32, String)>,
    /// The entry point, where there are several
    #[arg(short, long, value_name = "NAME")]
    entry: Option<String>,
    /// Write each buffer back as DIR/SET-BINDING.bin, and a picture as DIR/color.png
    #[arg(short, long, alias = "output", value_name = "DIR")]
    out: PathBuf,
    /// Print each instruction with the registers that it changed
    #[arg(long)]
    trace: bool,
    /// Take a wave that runs more instructions than this to be in an endless loop
    #[arg(long, value_name = "N", default_value_t = emulator::Options::default().instruction_limit)]
    instruction_limit: u64,
    #[command(flatten)]
    picture: PictureArgs,
    #[command(flatten)]
    compiler: CompilerArgs,
    #[command(flatten)]
    sources: SourceArgs,
}

#[derive(Clone)]
pub struct BufferFile {
    pub set: u32,
    pub binding: u32,
    pub path: PathBuf,
}

pub fn run(args: &Args) -> Outcome {
    let compiler = args.compiler.compiler(|_| {})?;
    if compiler.options().targets.len() > 1 {
        return Err(Fatal::usage("`kiln run` takes one target"));
    }
    let shaders = compiler.compile(&args.pipeline()?).remove(0).map_err(|error| args.failed(error))?;
    shaders.iter().try_for_each(|shader| args.check_inputs(shader))?;
    let mut resources = Resources::default();
    let mut buffers = Vec::new();
    for BufferFile { set, binding, path } in &args.buffer {
        buffers.push((format!("{set}-{binding}.bin"), resources.bind_buffer(*set, *binding, read(path)?)));
    }
    resources.push_constants = args.push.as_deref().map(read).transpose()?.unwrap_or_default();

    let mut trace = BufWriter::new(io::stdout().lock());
    let mut options = emulator::Options {
        trace: args.trace.then_some(&mut trace),
        instruction_limit: args.instruction_limit,
        ..emulator::Options::default()
    };
    let result = match &shaders[..] {
        [vertex, fragment] => {
            args.picture.draw([vertex, fragment], &mut resources, &mut options).map(|(counts, png)| (counts, Some(png)))
        }
        _ => match shaders[0].run(args.groups, &mut resources, &mut options) {
            Ok(counts) => Ok((counts, None)),
            Err(error) => Err(args.failed(error.message())),
        },
    };
    trace.flush().map_err(|error| Fatal::cannot_write("to standard output", error))?;
    let (counts, picture) = result?;
    let put = |name: &str, bytes: &[u8]| {
        let path = args.out.join(name);
        AtomicFile::put(path.clone(), bytes).map_err(|error| Fatal::cannot_write(path.display(), error))
    };
    picture.map_or(Ok(()), |png| put("color.png", &png))?;
    for (name, buffer) in buffers {
        put(&name, resources.bytes(buffer).map_err(|error| args.failed(error))?)?;
    }
    let (waves, instructions) =
        (console::count(counts.waves, "wave"), console::count(counts.instructions, "instruction"));
    console::complain(format_args!("ran {waves} ({instructions}) on {}", shaders[0].target));
    Ok(true)
}

impl Args {
    fn failed(&self, cause: impl Display) -> Fatal {
        let paths: Vec<_> = self.shaders.iter().map(|path| path.display().to_string()).collect();
        Fatal::Failed(format!("{}: {cause}", paths.join(", ")))
    }

    fn pipeline(&self) -> Result<Pipeline, Fatal> {
        if let Some(folder) = self.shaders.iter().find(|path| path.is_dir()) {
            return Err(Fatal::usage(format_args!("{} is a folder; `kiln run` takes shaders", folder.display())));
        }
        let draws = self.shaders.len() > 1 || self.picture.size.is_some();
        let state = PipelineState { robust_buffer_access: true, ..PipelineState::default() };
        let loader = Loader::new(LoadOptions {
            stage: (!draws).then_some(Stage::Compute),
            entry: self.entry.clone(),
            specialization: specialization(&self.spec),
            state: state.clone(),
            sources: self.sources.options(true),
        });
        let mut stages = Vec::new();
        for found in Search::new(&self.shaders).flat_map(|job| loader.load(&job, &mut Buffers::default()).pipelines) {
            let pipeline = found.pipeline.map_err(|error| Fatal::Failed(error.to_string()))?;
            stages.extend(pipeline.stages.into_iter().filter(|source| (source.stage != Stage::Compute) == draws));
        }
        stages.sort_by_key(|source| source.stage);
        match stages.iter().map(|source| source.stage).collect::<Vec<_>>()[..] {
            [Stage::Compute] | [Stage::Vertex, Stage::Fragment] => Ok(Pipeline { stages, state }),
            _ if draws => Err(self.failed("a draw needs one vertex shader and one fragment shader")),
            [] => Err(self.failed("this is no compute shader; to draw, name a vertex and a fragment shader")),
            _ => Err(self.failed("there are several shaders; choose one with --entry")),
        }
    }

    /// What is left out would read as zero, which would hide the mistake.
    fn check_inputs(&self, shader: &CompiledShader) -> Result<(), Fatal> {
        let times_given = |slot| self.buffer.iter().filter(|given| (given.set, given.binding) == slot).count();
        if let Some(BufferFile { set, binding, .. }) =
            self.buffer.iter().find(|one| times_given((one.set, one.binding)) > 1)
        {
            return Err(Fatal::usage(format_args!("--buffer {set}:{binding} is given twice")));
        }
        for used in shader.bindings() {
            let (set, binding) = (used.set, used.binding);
            if shader.stage != Stage::Compute && used.count == 1 && !used.is_buffer {
                if self.picture.texture.iter().any(|given| (given.set, given.binding) == (set, binding)) {
                    continue;
                }
                return Err(Fatal::usage(format_args!("the shader needs --texture {set}:{binding}=FILE")));
            }
            if used.count > 1 || !used.is_buffer {
                return Err(self.failed(format_args!(
                    "{set}:{binding} is not a single buffer, and `kiln run` binds nothing else but a draw's textures"
                )));
            }
            if times_given((set, binding)) == 0 {
                return Err(Fatal::usage(format_args!("the shader needs --buffer {set}:{binding}=FILE")));
            }
        }
        match shader.push_constant_bytes() {
            bytes @ 1.. if self.push.is_none() => {
                Err(Fatal::usage(format_args!("the shader needs --push FILE, with {bytes} bytes of push constants")))
            }
            _ => Ok(()),
        }
    }
}

pub fn read(path: &Path) -> Result<Vec<u8>, Fatal> {
    let failed = |cause: &dyn Display| Fatal::Failed(format!("cannot read {}: {cause}", path.display()));
    match std::fs::metadata(path) {
        Ok(file) if !file.is_file() => Err(failed(&"it is not a regular file")),
        Ok(file) if file.len() > u32::MAX.into() => Err(failed(&"a buffer holds less than 4 GiB")),
        _ => std::fs::read(path).map_err(|error| failed(&error)),
    }
}

fn groups(text: &str) -> Result<[u32; 3], &'static str> {
    let given: Option<Vec<u32>> = text.split([',', 'x']).map(|count| count.trim().parse().ok()).collect();
    let given = given.filter(|given| given.len() <= 3).ok_or("expected up to three numbers, as in 4,2,1")?;
    Ok(std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(1)))
}

pub fn buffer(text: &str) -> Result<BufferFile, &'static str> {
    let parse = || {
        let (slot, path) = text.split_once('=')?;
        let (set, binding) = slot.split_once(':')?;
        Some(BufferFile { set: set.trim().parse().ok()?, binding: binding.trim().parse().ok()?, path: path.into() })
    };
    parse().ok_or("expected SET:BINDING=FILE, as in 0:1=input.bin")
}
