//! The TOML file that lists a project's sources, targets and permutations.

use crate::batch::{Emit, check_destinations, without_outputs};
use crate::{Error, Level, Result, Target};
use kiln_engine::pipeline::{Specialization, SpecializationValue, Stage};
use kiln_inputs::{LoadOptions, Search, SourceOptions, StateOverrides};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Of one `[[shader]]` before its exclusions, and of the whole manifest.
pub(super) const MOST_VARIANTS: usize = 1_000_000;

/// A manifest that has been read and checked. Its paths are absolute.
#[derive(Debug)]
pub struct Manifest {
    pub path: PathBuf,
    pub targets: Vec<Target>,
    pub wave_size: Option<u8>,
    pub level: Level,
    pub pack: Option<PathBuf>,
    pub stats: Option<PathBuf>,
    pub output: Option<PathBuf>,
    pub emit: Vec<Emit>,
    pub(super) groups: Vec<Group>,
}

/// One `[[shader]]` table.
#[derive(Debug)]
pub(super) struct Group {
    sources: Vec<PathBuf>,
    pub prefix: String,
    /// Without macros and constants.
    pub options: LoadOptions,
    pub state_file: Option<PathBuf>,
    defines: Settings,
    axes: Vec<(String, Vec<Option<String>>)>,
    exclude: Vec<Settings>,
}

/// Macros, and specialization constants under their ids. `None` leaves one unset.
type Settings = BTreeMap<String, Option<String>>;

/// The value that one variant has on each axis where it has any.
pub(super) type Choice<'a> = Vec<(&'a str, &'a str)>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    targets: Option<Vec<String>>,
    wave: Option<u8>,
    level: Option<u32>,
    pack: Option<String>,
    stats: Option<String>,
    output: Option<String>,
    emit: Option<Vec<String>>,
    #[serde(default)]
    include: Vec<String>,
    #[serde(default)]
    defines: toml::Table,
    #[serde(default)]
    shader: Vec<ShaderTable>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ShaderTable {
    sources: Vec<String>,
    prefix: String,
    stage: Option<String>,
    entry: Option<String>,
    state: Option<String>,
    defines: toml::Table,
    permutations: BTreeMap<String, Vec<toml::Value>>,
    exclude: Vec<toml::Table>,
}

fn constant_id(key: &str) -> Option<u32> {
    key.parse().ok()
}

fn setting(key: &str, value: &toml::Value) -> Result<Option<String>> {
    let is_name = key.starts_with(|first: char| !first.is_ascii_digit())
        && key.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    match value {
        _ if !is_name && constant_id(key).is_none() => {
            Err(Error::invalid(format_args!("`{key}` is neither a macro's name nor a specialization constant's id")))
        }
        toml::Value::Boolean(set) if is_name => Ok(set.then(|| "1".into())),
        toml::Value::Boolean(set) => Ok(Some(set.to_string())),
        toml::Value::Integer(number) => Ok(Some(number.to_string())),
        toml::Value::Float(number) => Ok(Some(format!("{number:?}"))),
        toml::Value::String(text) if !text.contains(['\n', '\r']) => Ok(Some(text.clone())),
        _ => Err(Error::invalid(format_args!("`{key}` takes a number, true, false, or a string of one line"))),
    }
}

fn settings(table: &toml::Table) -> Result<Settings> {
    table.iter().map(|(key, value)| Ok((key.clone(), setting(key, value)?))).collect()
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Manifest> {
        let read = || {
            let text = kiln_inputs::read_text(path).map_err(Error::invalid)?;
            let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
            let real = folder.canonicalize().map_err(Error::invalid)?.join(path.file_name().unwrap_or_default());
            Manifest::parse(real, &text)
        };
        read().map_err(|error| Error::invalid(format_args!("{}: {}", path.display(), error.message().trim_end())))
    }

    fn parse(path: PathBuf, text: &str) -> Result<Manifest> {
        let file: File = toml::from_str(text).map_err(Error::invalid)?;
        let resolve =
            |name: &String| PathBuf::from_iter(path.with_file_name("").join(name.replace('\\', "/")).components());
        let mut targets = Vec::new();
        for name in file.targets.clone().unwrap_or_else(|| vec![Target::default().name()]) {
            targets.extend(Some(Target::find(&name)?).filter(|target| !targets.contains(target)));
        }
        let kind = |name: &String| match name.to_ascii_lowercase().as_str() {
            "elf" => Ok(Emit::Elf),
            "bin" => Ok(Emit::Bin),
            "spirv" => Ok(Emit::Spirv),
            _ => Err(Error::invalid(format_args!("`emit` takes elf, bin and spirv, not `{name}`"))),
        };
        for (is_wrong, message) in [
            (targets.is_empty(), "`targets` is empty"),
            (file.wave.is_some_and(|size| size != 32 && size != 64), "`wave` is 32 or 64"),
            (file.emit.is_some() && file.output.is_none(), "`emit` needs an `output` folder"),
            (
                file.pack.iter().chain(&file.stats).any(|name| resolve(name).is_dir()),
                "`pack` and `stats` name files, not folders",
            ),
            (file.shader.is_empty(), "there is no [[shader]] table"),
        ] {
            if is_wrong {
                return Err(Error::invalid(message));
            }
        }
        let group = |(table, number): (&ShaderTable, u32)| {
            Group::new(table, &file, &resolve)
                .map_err(|error| error.context(format_args!("[[shader]] number {number}")))
        };
        let manifest = Manifest {
            targets,
            wave_size: file.wave,
            level: file.level.map(Level::find).transpose()?.unwrap_or_default(),
            pack: file.pack.as_ref().map(resolve),
            stats: file.stats.as_ref().map(resolve),
            output: file.output.as_ref().map(resolve),
            emit: file.emit.as_ref().map_or(Ok(vec![Emit::Elf]), |names| names.iter().map(kind).collect())?,
            groups: file.shader.iter().zip(1..).map(group).collect::<Result<_>>()?,
            path: path.clone(),
        };
        let states = manifest.groups.iter().map(|group| group.state_file.as_deref());
        let read: Vec<_> = states.chain([Some(path.as_path())]).collect();
        check_destinations(&[("`pack`", manifest.pack.as_deref()), ("`stats`", manifest.stats.as_deref())], &read)?;
        Ok(manifest)
    }

    pub(super) fn search(&self, group: &Group) -> Search {
        let search = Search::new(&group.sources).with_stageless_sources(group.options.stage.is_some());
        self.output.as_deref().into_iter().fold(search, without_outputs)
    }
}

impl Group {
    fn new(table: &ShaderTable, file: &File, resolve: &dyn Fn(&String) -> PathBuf) -> Result<Group> {
        if table.sources.is_empty() {
            return Err(Error::invalid("`sources` is missing or empty"));
        }
        let stage =
            |name: &String| Stage::from_name(name).ok_or(Error::invalid(format_args!("unknown stage `{name}`")));
        let state_file = table.state.as_ref().map(resolve);
        let state = state_file.as_deref().map(|path| StateOverrides::read(path)?.state()).transpose();
        let options = LoadOptions {
            stage: table.stage.as_ref().map(stage).transpose()?,
            entry: table.entry.clone(),
            state: state.map_err(Error::invalid)?.unwrap_or_default(),
            sources: SourceOptions {
                include_folders: file.include.iter().map(resolve).collect(),
                ..Default::default()
            },
            ..LoadOptions::default()
        };
        let (mut axes, mut count) = (Vec::new(), 1usize);
        for (key, values) in &table.permutations {
            let values: Vec<_> = values.iter().map(|value| setting(key, value)).collect::<Result<_>>()?;
            if values.is_empty() || std::collections::BTreeSet::from_iter(&values).len() != values.len() {
                return Err(Error::invalid(format_args!("`{key}` needs a list of values that all differ")));
            }
            count = count.saturating_mul(values.len());
            axes.push((key.clone(), values));
        }
        if count > MOST_VARIANTS {
            return Err(Error::limit(format_args!("more than {MOST_VARIANTS} permutations")));
        }
        let exclude: Vec<_> = table.exclude.iter().map(settings).collect::<Result<_>>()?;
        let occurs = |key, value| axes.iter().any(|(axis, values)| axis == key && values.contains(value));
        if let Some((key, _)) = exclude.iter().flatten().find(|(key, value)| !occurs(*key, *value)) {
            return Err(Error::invalid(format_args!("`exclude` has a value of `{key}` that no permutation has")));
        }
        let mut defines: Settings = settings(&file.defines)?.into_iter().chain(settings(&table.defines)?).collect();
        defines.retain(|key, _| !table.permutations.contains_key(key));
        let (sources, prefix) = (table.sources.iter().map(resolve).collect(), table.prefix.clone());
        Ok(Group { sources, prefix, options, state_file, defines, axes, exclude })
    }

    /// Every combination that is not excluded.
    pub fn choices(&self) -> impl Iterator<Item = Choice<'_>> {
        let count: usize = self.axes.iter().map(|(_, values)| values.len()).product();
        (0..count).filter_map(|mut number| {
            let mut picked = Vec::with_capacity(self.axes.len());
            for (key, values) in self.axes.iter().rev() {
                picked.push((key, &values[number % values.len()]));
                number /= values.len();
            }
            let is_excluded = self.exclude.iter().any(|rule| rule.iter().all(|pair| picked.contains(&pair)));
            let set = picked.into_iter().filter_map(|(key, value)| Some((key.as_str(), value.as_deref()?)));
            (!is_excluded).then(|| set.collect())
        })
    }

    /// `host` gives the front ends' cache and helper.
    pub fn load_options(&self, choice: &[(&str, &str)], host: &SourceOptions) -> LoadOptions {
        let mut options = self.options.clone();
        (options.sources.cache, options.sources.helper) = (host.cache.clone(), host.helper.clone());
        let fixed = self.defines.iter().filter_map(|(key, value)| Some((key.as_str(), value.as_deref()?)));
        for (key, value) in fixed.chain(choice.iter().copied()) {
            match constant_id(key) {
                Some(id) => {
                    options.specialization.push(Specialization { id, value: SpecializationValue::Text(value.into()) })
                }
                None => options.sources.defines.push((key.into(), value.into())),
            }
        }
        options
    }

    /// Covers all that shapes a variant's SPIR-V and state, but for its files and its choice.
    pub fn key(&self) -> u128 {
        let LoadOptions { stage, entry, state, sources, .. } = &self.options;
        super::hash((stage, entry, state, &sources.include_folders, &self.defines))
    }
}
