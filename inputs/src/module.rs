//! A SPIR-V module's header and entry points. The rest is left to the importer.

use crate::Error;
use crate::words::{HEADER_WORDS, stage, string};
use kiln_engine::pipeline::Stage;
use smallvec::SmallVec;
use spirv::{MAGIC_NUMBER, Op};
use std::sync::Arc;

pub(crate) const NO_RAY_TRACING: &str = "ray tracing shaders are not supported";

const OP_ENTRY_POINT: u32 = Op::EntryPoint as u32;
const BEFORE_ENTRY_POINTS: [u32; 5] =
    [Op::Nop as u32, Op::Extension as u32, Op::ExtInstImport as u32, Op::MemoryModel as u32, Op::Capability as u32];

/// SPIR-V words in the host's byte order, with a sound header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module(Arc<[u32]>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryPoint<'a> {
    model: u32,
    name: &'a [u32],
}

impl Module {
    /// Takes a module of either byte order.
    pub fn from_bytes(bytes: &[u8]) -> Result<Module, Error> {
        let (words, rest) = bytes.as_chunks::<4>();
        let module = match words.first().map(|&word| u32::from_ne_bytes(word)) {
            Some(MAGIC_NUMBER) => words.iter().map(|&word| u32::from_ne_bytes(word)).collect(),
            Some(magic) if magic.swap_bytes() == MAGIC_NUMBER => {
                words.iter().map(|&word| u32::from_ne_bytes(word).swap_bytes()).collect()
            }
            _ if bytes.is_empty() => return Err(Error::malformed("the file is empty")),
            _ if bytes.starts_with(b"; SPIR-V") => {
                return Err(Error::malformed("this is SPIR-V assembly text; assemble it with spirv-as"));
            }
            _ if bytes.starts_with(b"version https://git-lfs") => {
                return Err(Error::malformed("this is a Git LFS pointer; run `git lfs pull`"));
            }
            _ => return Err(Error::malformed("not SPIR-V: the magic number is missing")),
        };
        if !rest.is_empty() {
            return Err(Error::malformed("the SPIR-V ends in the middle of a word"));
        }
        Module::from_words(module)
    }

    pub fn from_words(words: Arc<[u32]>) -> Result<Module, Error> {
        if words.len() < HEADER_WORDS || words[0] != MAGIC_NUMBER {
            return Err(Error::malformed("the SPIR-V header is damaged or cut short"));
        }
        Ok(Module(words))
    }

    pub fn words(&self) -> &Arc<[u32]> {
        &self.0
    }

    /// In the module's order. There is at least one.
    pub fn entry_points(&self) -> Result<SmallVec<[EntryPoint<'_>; 2]>, Error> {
        let mut entries = SmallVec::new();
        let mut rest = &self.0[HEADER_WORDS..];
        while let Some(&first) = rest.first() {
            let (opcode, length) = (first & 0xffff, first as usize >> 16);
            if opcode != OP_ENTRY_POINT && !BEFORE_ENTRY_POINTS.contains(&opcode) {
                break;
            }
            let shortest = if opcode == OP_ENTRY_POINT { 4 } else { 1 };
            if length < shortest || length > rest.len() {
                let at = self.0.len() - rest.len();
                return Err(Error::malformed(format_args!("the SPIR-V instruction at word {at} is cut short")));
            }
            if opcode == OP_ENTRY_POINT {
                entries.push(EntryPoint { model: rest[1], name: &rest[3..length] });
            }
            rest = &rest[length..];
        }
        if entries.is_empty() {
            return Err(Error::malformed("the SPIR-V module has no entry point"));
        }
        Ok(entries)
    }
}

impl EntryPoint<'_> {
    pub fn stage(&self) -> Result<Stage, Error> {
        stage(self.model).ok_or_else(|| {
            Error::unsupported(match self.model {
                6 => "OpenCL kernels are not supported".into(),
                5267 | 5268 => "NVIDIA's task and mesh shaders are not supported".into(),
                5313..=5318 => NO_RAY_TRACING.into(),
                model => format!("execution model {model} is not supported"),
            })
        })
    }

    pub fn name(&self) -> String {
        string(self.name)
    }
}
