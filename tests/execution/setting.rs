//! One way to compile and run a shader.

use shaderkiln::amd::Amd;
use shaderkiln::emulator::{self, Resources};
use shaderkiln::engine::Shader;
use shaderkiln::engine::ir::text;
use shaderkiln::pipeline::{Stage, StageSource};
use shaderkiln::{CompiledShader, Compiler, Level, Options, Pipeline, Target};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::str::FromStr;
use std::sync::{Arc, Mutex};

/// The value of an environment variable, if it is set.
pub fn variable<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} cannot be `{text}`")))
}

pub fn targets() -> Vec<Target> {
    let names = variable("KILN_TARGET").unwrap_or_else(|| "gfx1030,agx-g13".to_string());
    names.split(',').map(|name| Target::find(name).unwrap()).collect()
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub target: Target,
    pub wave_size: u8,
    pub force_spills: bool,
    pub validate: bool,
    pub robust: bool,
    /// `-O3`.
    pub searches: bool,
    pub skip: Vec<String>,
}

impl Setting {
    /// Each wave size of the target, with and without forced spills.
    pub fn all(target: Target) -> Vec<Setting> {
        let validate = variable("KILN_VALIDATE").unwrap_or(true);
        let sizes = target.properties().wave_sizes.iter().map(|&size| size as u8);
        let setting = |wave_size, force_spills| Setting {
            target,
            wave_size,
            force_spills,
            validate,
            robust: false,
            searches: false,
            skip: Vec::new(),
        };
        sizes.flat_map(|size| [setting(size, false), setting(size, true)]).collect()
    }

    pub fn compiler(&self) -> Compiler {
        Compiler::new(self.options())
    }

    fn options(&self) -> Options {
        Options {
            targets: vec![self.target],
            wave_size: Some(self.wave_size),
            validate: self.validate,
            level: if self.searches { Level::O3 } else { Level::O2 },
            force_spills: self.force_spills,
            skip: self.skip.clone(),
            ..Options::default()
        }
    }

    pub fn compile(&self, spirv: &[u32]) -> Result<CompiledShader, String> {
        self.compile_with(&self.compiler(), spirv)
    }

    /// A panic is an error like any other, so that its program can be shrunk.
    fn compile_with(&self, compiler: &Compiler, spirv: &[u32]) -> Result<CompiledShader, String> {
        let source = StageSource { stage: Stage::Compute, spirv: spirv.into(), entry: None, specialization: vec![] };
        let mut pipeline = Pipeline { stages: vec![source], ..Pipeline::default() };
        pipeline.state.robust_buffer_access = self.robust;
        match catch_unwind(AssertUnwindSafe(|| compiler.compile(&pipeline).remove(0))) {
            Ok(result) => result.map(|mut shaders| shaders.remove(0)).map_err(|error| format!("compiling: {error}")),
            Err(_) => Err("panic: in the compiler".into()),
        }
    }

    /// The IR after each pass, and then the listing or the error.
    pub fn log(&self, spirv: &[u32]) -> String {
        let (log, target) = (Arc::new(Mutex::new(String::new())), self.target);
        let sink = Arc::clone(&log);
        let observer = move |name, shader: &Shader| {
            let ir = match target {
                Target::Amd(device) => text::print(shader, &Amd { device }),
                _ => text::print(shader, &shaderkiln::agx::Agx),
            };
            sink.lock().unwrap().extend(["; after ", name, "\n", &ir]);
        };
        let compiler = Compiler::new(Options { observer: Some(Arc::new(observer)), ..self.options() });
        let end = self.compile_with(&compiler, spirv).map_or_else(|why| why, |shader| shader.assembly().unwrap());
        let end: String = end.split_inclusive('\n').filter(|line| !line.contains("s_code_end")).collect();
        format!("{}; result\n{end}", log.lock().unwrap())
    }
}

/// Binds `buffers` in order in set 0, and returns what binding 1 holds afterwards. The first 16 bytes of any push constants
/// become the addresses of bindings 0 and 1.
pub fn run(shader: &CompiledShader, groups: u32, buffers: &[Vec<u8>], push: &[u8]) -> Result<Vec<u8>, String> {
    let mut resources = Resources { push_constants: push.to_vec(), ..Resources::default() };
    let bound: Vec<_> =
        (0..).zip(buffers).map(|(binding, bytes)| resources.bind_buffer(0, binding, bytes.clone())).collect();
    let addresses = bound[..2].iter().flat_map(|buffer| buffer.address.to_le_bytes());
    resources.push_constants.iter_mut().zip(addresses).for_each(|(byte, address)| *byte = address);
    let mut options = emulator::Options { instruction_limit: 2_000_000, ..emulator::Options::default() };
    shader.run([groups, 1, 1], &mut resources, &mut options).map_err(|error| format!("running: {error}"))?;
    Ok(resources.bytes(bound[1]).unwrap().to_vec())
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} wave{}", self.target, self.wave_size)?;
        let flags = [
            (self.force_spills, "forced spills"),
            (self.validate, "validated"),
            (self.robust, "robust"),
            (self.searches, "-O3"),
        ];
        flags.iter().filter(|(set, _)| *set).try_for_each(|(_, name)| write!(f, ", {name}"))?;
        self.skip.iter().try_for_each(|name| write!(f, ", without {name}"))
    }
}
