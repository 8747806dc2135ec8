//! Compiles shaders with kiln in Bevy's asset processor, and loads the results and the packs of `kiln build`.
//!
//! ```no_run
//! use bevy_app::{App, TaskPoolPlugin};
//! use bevy_asset::{AssetMode, AssetPlugin, AssetServer, Handle};
//! use bevy_kiln::{CompiledShaders, KilnPlugin};
//!
//! let mut app = App::new();
//! app.add_plugins((TaskPoolPlugin::default(), AssetPlugin { mode: AssetMode::Processed, ..Default::default() }));
//! app.add_plugins(KilnPlugin { targets: vec!["gfx1100".into()], ..Default::default() });
//! let blur: Handle<CompiledShaders> = app.world().resource::<AssetServer>().load("blur.comp");
//! ```

use bevy_app::{App, Plugin};
use bevy_asset::io::{Reader, Writer};
use bevy_asset::processor::{Process, ProcessContext, ProcessError};
use bevy_asset::{Asset, AssetApp, AssetLoader, AsyncWriteExt, LoadContext};
use bevy_reflect::TypePath;
use serde::{Deserialize, Serialize};
use shaderkiln::inputs::{Buffers, Job, LoadOptions, Loader};
use shaderkiln::pack::{Pack, PackError, PackWriter};
use shaderkiln::pipeline::Stage;
use shaderkiln::{Compiler, Level, Options, Target};
use std::collections::BTreeMap;
use std::path::Path;

pub use shaderkiln;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Add it after `AssetPlugin`.
pub struct KilnPlugin {
    /// For the shaders whose `.meta` files name none.
    pub targets: Vec<String>,
    /// For the shaders whose `.meta` files give none.
    pub level: Level,
    /// The files that are compiled without a `.meta` file. By default the stages' extensions, `hlsl` and `spv`, but not
    /// `wgsl`, since Bevy's renderer wants those files as they are.
    pub extensions: Vec<String>,
}

impl Default for KilnPlugin {
    fn default() -> KilnPlugin {
        let extensions = Stage::ALL.map(Stage::name).into_iter().chain(["hlsl", "spv"]);
        KilnPlugin {
            targets: vec![Target::default().name()],
            level: Level::default(),
            extensions: extensions.map(String::from).collect(),
        }
    }
}

impl Plugin for KilnPlugin {
    fn build(&self, app: &mut App) {
        app.init_asset::<CompiledShaders>()
            .register_asset_loader(PackLoader)
            .register_asset_processor(ShaderProcessor { targets: self.targets.clone(), level: self.level });
        for extension in &self.extensions {
            app.set_default_asset_processor::<ShaderProcessor>(extension);
        }
    }
}

/// Every stage and target of a processed shader, under its file's name up to the first dot; or a whole `.kpack` file.
#[derive(Asset, TypePath, Debug)]
pub struct CompiledShaders(pub Pack);

#[derive(TypePath)]
pub struct PackLoader;

impl AssetLoader for PackLoader {
    type Asset = CompiledShaders;
    type Settings = ();
    type Error = PackError;

    async fn load(
        &self,
        reader: &mut dyn Reader,
        _: &(),
        _: &mut LoadContext<'_>,
    ) -> Result<CompiledShaders, PackError> {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).await.map_err(PackError::Io)?;
        Pack::from_bytes(bytes).map(CompiledShaders)
    }

    fn extensions(&self) -> &[&str] {
        &["kpack"]
    }
}

/// What a shader's `.meta` file can set.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ShaderSettings {
    /// If it is empty, the plugin's.
    pub targets: Vec<String>,
    /// As `-O`: 2 or 3. By default the plugin's.
    pub level: Option<u32>,
    pub defines: BTreeMap<String, String>,
    /// The function that HLSL starts in, or the one entry point to take from SPIR-V and WGSL.
    pub entry: Option<String>,
}

#[derive(TypePath)]
pub struct ShaderProcessor {
    targets: Vec<String>,
    level: Level,
}

impl ShaderProcessor {
    fn compile(&self, path: &Path, source: Vec<u8>, settings: &ShaderSettings) -> Result<Vec<u8>, Failure> {
        let names = if settings.targets.is_empty() { &self.targets } else { &settings.targets };
        let targets = names.iter().map(|name| Target::find(name)).collect::<Result<_, _>>()?;
        let level = settings.level.map_or(Ok(self.level), Level::find)?;
        let mut options = LoadOptions { entry: settings.entry.clone(), ..LoadOptions::default() };
        options.sources.defines.extend(settings.defines.clone());
        let job = Job::from_memory(path.file_prefix().unwrap_or_default().to_string_lossy(), [(path, source)]);
        let loaded = Loader::new(options).load(&job, &mut Buffers::default());
        if !loaded.dependencies.is_empty() {
            let advice = "Bevy would not see an included file change; build this shader into a pack with `kiln build`";
            return Err(format!("{}: {advice}", path.display()).into());
        }
        let (compiler, mut pack) =
            (Compiler::new(Options { targets, level, ..Options::default() }), PackWriter::default());
        for found in loaded.pipelines {
            let pipeline = found.pipeline?;
            for shaders in compiler.compile(&pipeline) {
                shaders?.iter().try_for_each(|shader| pack.add_compiled(&found.name, &pipeline, shader))?;
            }
        }
        Ok(pack.finish())
    }
}

impl Process for ShaderProcessor {
    type Settings = ShaderSettings;
    type OutputLoader = PackLoader;

    async fn process(
        &self,
        context: &mut ProcessContext<'_>,
        settings: &ShaderSettings,
        writer: &mut Writer,
    ) -> Result<(), ProcessError> {
        let (path, mut source) = (context.path().clone(), Vec::new());
        let read = context.asset_reader().read_to_end(&mut source).await;
        read.map_err(|error| ProcessError::AssetReaderError { path: path.clone(), err: error.into() })?;
        let pack = self.compile(path.path(), source, settings).map_err(ProcessError::AssetTransformError)?;
        writer.write_all(&pack).await.map_err(|error| ProcessError::AssetWriterError { path, err: error.into() })
    }
}
