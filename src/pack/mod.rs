//! One file that holds many compiled shaders, with their SPIR-V, reflection and statistics. `docs/build.md` has its layout.
//!
//! ```
//! # #[cfg(feature = "wgsl")] {
//! use shaderkiln::inputs::{Buffers, Job, LoadOptions, Loader};
//! use shaderkiln::pack::{Pack, PackWriter};
//! use shaderkiln::{Compiler, Options};
//!
//! let source = "@group(0) @binding(3) var<storage, read_write> x: u32; @compute @workgroup_size(8) fn main() { x++; }";
//! let job = Job::from_memory("count", [("count.wgsl", source)]);
//! let pipeline = Loader::new(LoadOptions::default()).load(&job, &mut Buffers::default()).pipelines.remove(0).pipeline?;
//! let mut writer = PackWriter::default();
//! for shader in Compiler::new(Options::default()).compile(&pipeline).remove(0)? {
//!     writer.add_compiled("count", &pipeline, &shader)?;
//! }
//!
//! let pack = Pack::from_bytes(writer.finish())?;
//! let shader = pack.find("count", "comp", "gfx1030").unwrap();
//! assert!(!shader.code.is_empty());
//! assert_eq!(shader.reflection()?.bindings[0].binding, 3);
//! assert_eq!(shader.statistics()?.workgroup_size, [8, 1, 1]);
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod reflection;
mod writer;

pub use reflection::{Descriptor, Reflection, Variable};
pub use writer::PackWriter;

use crate::Statistics;
use std::path::Path;
use std::{fmt, io};
use xxhash_rust::xxh3::xxh3_64;

/// The version that is written. Every earlier one is read.
pub const VERSION: u32 = 1;

/// The first bytes of every pack.
pub const MAGIC: &[u8; 8] = b"KILNPACK";
const HEADER_BYTES: usize = 24;
/// A row of the index has an offset and a length for each of these. The first three are the key.
const FIELDS: usize = 9;
const KEY_FIELDS: usize = 3;
const ROW_BYTES: usize = FIELDS * 16;
/// Rows share their text, so without this limit a crafted pack would take quadratic time to check.
const TEXT_PER_BYTE: usize = 1024;

/// Why a pack cannot be read.
#[derive(Debug)]
#[non_exhaustive]
pub enum PackError {
    Io(io::Error),
    NotAPack,
    /// A later kiln wrote it.
    Version(u32),
    Damaged,
    /// Its shaders' names, reflection and statistics add up to over 1,024 times its size.
    TooMuchText,
}

/// A pack in memory, checked when it was opened.
#[derive(Clone)]
pub struct Pack {
    bytes: Vec<u8>,
    count: usize,
}

/// One shader for one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackedShader<'a> {
    pub name: &'a str,
    pub stage: &'a str,
    pub target: &'a str,
    /// As [`CompiledShader::code`](crate::CompiledShader::code).
    pub code: &'a [u8],
    /// As [`CompiledShader::elf`](crate::CompiledShader::elf).
    pub elf: &'a [u8],
    /// In little-endian words.
    pub spirv: &'a [u8],
    /// Where two stages run as one program, the first one's module. Otherwise empty.
    pub merged_spirv: &'a [u8],
    pub reflection_json: &'a str,
    pub statistics_json: &'a str,
}

impl<'a> PackedShader<'a> {
    pub fn reflection(&self) -> Result<Reflection, PackError> {
        serde_json::from_str(self.reflection_json).map_err(|_| PackError::Damaged)
    }

    pub fn statistics(&self) -> Result<Statistics, PackError> {
        serde_json::from_str(self.statistics_json).map_err(|_| PackError::Damaged)
    }

    fn key(&self) -> [&'a str; KEY_FIELDS] {
        [self.name, self.stage, self.target]
    }

    fn fields(&self) -> [&'a [u8]; FIELDS] {
        let [name, stage, target] = self.key().map(str::as_bytes);
        let [reflection, statistics] = [self.reflection_json, self.statistics_json].map(str::as_bytes);
        [name, stage, target, self.code, self.elf, self.spirv, self.merged_spirv, reflection, statistics]
    }
}

impl Pack {
    pub fn open(path: impl AsRef<Path>) -> Result<Pack, PackError> {
        Pack::from_bytes(std::fs::read(path).map_err(PackError::Io)?)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Pack, PackError> {
        let rest = bytes.strip_prefix(MAGIC).ok_or(PackError::NotAPack)?;
        let (version, rest) = rest.split_first_chunk().ok_or(PackError::Damaged)?;
        let version = u32::from_le_bytes(*version);
        if version > VERSION {
            return Err(PackError::Version(version));
        }
        let (checksum, rest) = rest.split_first_chunk().ok_or(PackError::Damaged)?;
        let count = rest.first_chunk().filter(|_| version != 0 && u64::from_le_bytes(*checksum) == xxh3_64(rest));
        let pack = Pack { count: u32::from_le_bytes(*count.ok_or(PackError::Damaged)?) as usize, bytes };
        let (mut last, mut text_left) = (None, pack.bytes.len().saturating_mul(TEXT_PER_BYTE));
        for index in 0..pack.count {
            let shader = pack.get(index).ok_or(PackError::Damaged)?;
            if last.replace(shader.key()) >= Some(shader.key()) {
                return Err(PackError::Damaged);
            }
            let texts = [shader.name, shader.stage, shader.target, shader.reflection_json, shader.statistics_json];
            text_left = text_left.checked_sub(texts.map(str::len).iter().sum()).ok_or(PackError::TooMuchText)?;
        }
        Ok(pack)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Shaders are sorted by name, stage and target.
    pub fn get(&self, index: usize) -> Option<PackedShader<'_>> {
        let rows = self.bytes[HEADER_BYTES..].as_chunks::<ROW_BYTES>().0;
        let numbers = rows.get(..self.count)?.get(index)?.as_chunks().0;
        let number = |index: usize| usize::try_from(u64::from_le_bytes(numbers[index])).ok();
        let bytes = |field: usize| self.bytes.get(number(2 * field)?..)?.get(..number(2 * field + 1)?);
        let text = |field| str::from_utf8(bytes(field)?).ok();
        Some(PackedShader {
            name: text(0)?,
            stage: text(1)?,
            target: text(2)?,
            code: bytes(3)?,
            elf: bytes(4)?,
            spirv: bytes(5)?,
            merged_spirv: bytes(6)?,
            reflection_json: text(7)?,
            statistics_json: text(8)?,
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = PackedShader<'_>> {
        (0..self.count).map_while(|index| self.get(index))
    }

    /// `stage` and `target` are spelled as in statistics: `frag`, `gfx1030`.
    pub fn find(&self, name: &str, stage: &str, target: &str) -> Option<PackedShader<'_>> {
        self.pipeline(name).find(|shader| shader.stage == stage && shader.target == target)
    }

    /// All stages and targets of one name, found by binary search.
    pub fn pipeline<'a>(&'a self, name: &str) -> impl Iterator<Item = PackedShader<'a>> {
        let (mut first, mut end) = (0, self.count);
        while first < end {
            let middle = first.midpoint(end);
            match self.get(middle) {
                Some(shader) if shader.name < name => first = middle + 1,
                _ => end = middle,
            }
        }
        (first..).map_while(move |index| self.get(index).filter(|shader| shader.name == name))
    }
}

/// The name that `kiln build` gives a permutation. Leave out the macros that are not defined.
///
/// ```
/// assert_eq!(shaderkiln::pack::variant_name("lit", [("SHADOWS", "1"), ("LIGHTS", "4")]), "lit+LIGHTS=4+SHADOWS=1");
/// ```
pub fn variant_name<'a>(pipeline: &str, choices: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let (mut name, mut choices) = (String::from(pipeline), Vec::from_iter(choices));
    choices.sort_unstable();
    for (key, value) in choices {
        name.extend(["+", key, "=", &kiln_inputs::escape_name(value)]);
    }
    name
}

impl fmt::Debug for Pack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|shader| shader.key())).finish()
    }
}

impl fmt::Display for PackError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PackError::Io(error) => error.fmt(f),
            PackError::NotAPack => f.write_str("not a pack of kiln's"),
            PackError::Version(version) => write!(f, "the pack has version {version}; this kiln reads up to {VERSION}"),
            PackError::Damaged => f.write_str("the pack is damaged or cut short"),
            PackError::TooMuchText => write!(f, "the pack's text expands to over {TEXT_PER_BYTE} times its size"),
        }
    }
}

impl std::error::Error for PackError {}
