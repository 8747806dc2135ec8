//! Writes a pack. Equal parts are stored once, and the bytes do not depend on the order in which shaders are added.

use super::{FIELDS, HEADER_BYTES, KEY_FIELDS, MAGIC, PackedShader, ROW_BYTES, Reflection, VERSION};
use crate::{CompiledShader, Error, Pipeline, Result};
use ahash::AHashMap;
use std::collections::BTreeMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

#[derive(Default)]
pub struct PackWriter {
    /// Each field is the hash of a part.
    rows: BTreeMap<[String; KEY_FIELDS], [u128; FIELDS]>,
    parts: AHashMap<u128, Vec<u8>>,
}

impl PackWriter {
    /// Takes the place of a shader with the same name, stage and target.
    pub fn add(&mut self, shader: PackedShader<'_>) {
        let store = |part: &[u8]| {
            let hash = xxh3_128(part);
            self.parts.entry(hash).or_insert_with(|| part.into());
            hash
        };
        let row = shader.fields().map(store);
        self.rows.insert(shader.key().map(String::from), row);
    }

    /// Adds one of the shaders that `pipeline` compiled to.
    pub fn add_compiled(&mut self, name: &str, pipeline: &Pipeline, shader: &CompiledShader) -> Result<()> {
        let source = |stage| {
            let found = pipeline.stages.iter().find(|source| source.stage == stage);
            found.ok_or_else(|| Error::invalid("the shader was compiled from another pipeline"))
        };
        let sources = shader.merged_with.into_iter().chain([shader.stage]).map(source).collect::<Result<Vec<_>>>()?;
        let modules = sources.iter().map(|source| source.spirv.iter().flat_map(|word| word.to_le_bytes()).collect());
        let mut modules: Vec<Vec<u8>> = modules.collect();
        self.add(PackedShader {
            name,
            stage: shader.stage_name(),
            target: &shader.target.name(),
            code: shader.code(),
            elf: &shader.elf(),
            spirv: &modules.pop().unwrap_or_default(),
            merged_spirv: &modules.pop().unwrap_or_default(),
            reflection_json: &serde_json::to_string(&Reflection::of(&sources)?).map_err(Error::internal)?,
            statistics_json: &serde_json::to_string(&shader.statistics).map_err(Error::internal)?,
        });
        Ok(())
    }

    /// Adds all that `other` has.
    pub fn append(&mut self, other: PackWriter) {
        self.rows.extend(other.rows);
        self.parts.extend(other.parts);
    }

    pub fn finish(mut self) -> Vec<u8> {
        let mut bytes = vec![0; HEADER_BYTES + self.rows.len() * ROW_BYTES];
        let mut places = AHashMap::<u128, [usize; 2]>::new();
        for (field, hash) in self.rows.values().flatten().enumerate() {
            let place = places.entry(*hash).or_insert_with(|| {
                // SPIR-V and code can then be used in place, and text from C.
                let (start, part) = (bytes.len(), self.parts.remove(hash).unwrap_or_default());
                bytes.extend(&part);
                bytes.resize((bytes.len() + 1).next_multiple_of(8), 0);
                [start, part.len()]
            });
            let numbers = place.map(|number| (number as u64).to_le_bytes());
            bytes[HEADER_BYTES + 16 * field..][..16].copy_from_slice(numbers.as_flattened());
        }
        bytes[20..HEADER_BYTES].copy_from_slice(&(self.rows.len() as u32).to_le_bytes());
        let start = [&MAGIC[..], &VERSION.to_le_bytes(), &xxh3_64(&bytes[20..]).to_le_bytes()].concat();
        bytes[..20].copy_from_slice(&start);
        bytes
    }
}
