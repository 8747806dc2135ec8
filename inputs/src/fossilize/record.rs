//! Checks, decompresses and parses one record.

use super::archive::{Archive, Record};
use super::json::{Document, ShaderModule};
use super::zlib::{Decompressor, crc32};
use crate::{Error, Module, limits};
use serde::de::DeserializeOwned;
use std::sync::Arc;

const RAW: u32 = 1;
const ZLIB: u32 = 2;
/// No deflate stream expands further.
const BEST_RATIO: usize = 1032;
/// Room past the end of the output, which lets the decompressor stay in its fast loop.
const SLACK: usize = 512;

/// The kinds of record that shape code. Pipelines come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tag {
    Application,
    Sampler,
    SetLayout,
    PipelineLayout,
    Module,
    RenderPass,
    Graphics,
    Compute,
    RayTracing,
}

const TAGS: [(u64, Tag, &str); 9] = [
    (0, Tag::Application, "application"),
    (1, Tag::Sampler, "sampler"),
    (2, Tag::SetLayout, "descriptor set layout"),
    (3, Tag::PipelineLayout, "pipeline layout"),
    (4, Tag::Module, "shader module"),
    (5, Tag::RenderPass, "render pass"),
    (6, Tag::Graphics, "pipeline"),
    (7, Tag::Compute, "pipeline"),
    (9, Tag::RayTracing, "pipeline"),
];

impl Tag {
    pub(super) fn from_number(number: u64) -> Option<Tag> {
        TAGS.iter().find(|row| row.0 == number).map(|row| row.1)
    }

    pub(super) fn name(self) -> &'static str {
        TAGS[self as usize].2
    }
}

#[derive(Default)]
pub(crate) struct RecordBuffers {
    decompressor: Option<Decompressor>,
    stored: Vec<u8>,
    full: Vec<u8>,
}

impl Record {
    pub(super) fn blame(&self, error: Error) -> Error {
        error.within(format_args!("{} {:016x}", self.tag.name(), self.hash))
    }
}

impl Archive {
    /// The whole JSON text of a record.
    pub(super) fn json<T: DeserializeOwned>(&self, record: &Record, buffers: &mut RecordBuffers) -> Result<T, Error> {
        Ok(split_json(self.payload(record, buffers)?)?.0)
    }

    /// The one object that a record describes.
    pub(super) fn object<T: DeserializeOwned>(&self, record: &Record, buffers: &mut RecordBuffers) -> Result<T, Error> {
        self.json(record, buffers).map(|Document(object)| object)
    }

    /// A module's JSON is followed by its words, each as a little-endian base-128 number.
    pub(super) fn module(&self, record: &Record, buffers: &mut RecordBuffers) -> Result<Module, Error> {
        let (Document::<ShaderModule>(module), tail) = split_json(self.payload(record, buffers)?)?;
        let packed = tail.get(module.varint_offset..).and_then(|tail| tail.get(..module.varint_size));
        let packed = packed.filter(|packed| !packed.is_empty()).ok_or_else(|| Error::malformed("it has no code"))?;
        if module.code_size > limits::FILE_BYTES {
            return Err(Error::limit("bytes of code", limits::FILE_BYTES));
        }
        let words = unpack_words(packed, module.code_size);
        Module::from_words(words.ok_or_else(|| Error::malformed("its code does not have the recorded size"))?)
    }

    fn payload<'a>(&'a self, record: &Record, buffers: &'a mut RecordBuffers) -> Result<&'a [u8], Error> {
        let RecordBuffers { decompressor, stored, full } = buffers;
        let size = record.full_size as usize;
        if size.max(record.stored_size as usize) > limits::FILE_BYTES {
            return Err(Error::limit("bytes in one record", limits::FILE_BYTES));
        }
        let stored = self.stored(record, stored)?;
        // Zero stands for no checksum.
        if record.checksum != 0 && crc32(stored) != record.checksum {
            return Err(Error::malformed("its checksum is wrong"));
        }
        match record.encoding {
            RAW => Ok(stored),
            ZLIB => {
                let room = size.min(stored.len() * BEST_RATIO) + SLACK;
                full.resize(full.len().max(room), 0);
                match decompressor.get_or_insert_with(Decompressor::new).zlib_decompress(stored, &mut full[..room]) {
                    Ok(written) if written == size => Ok(&full[..size]),
                    _ => Err(Error::malformed("it does not decompress to the recorded size")),
                }
            }
            other => Err(Error::unsupported(format_args!("its encoding {other} is unknown"))),
        }
    }
}

/// Decodes base-128 numbers, if they are whole and make `code_size` bytes.
fn unpack_words(packed: &[u8], code_size: usize) -> Option<Arc<[u32]>> {
    /// How far each byte moves the bytes after it. A number's last byte moves them out of the word.
    static SHIFTS: [u8; 256] = {
        let mut shifts = [7; 256];
        *shifts.first_chunk_mut().unwrap() = [32; 0x80];
        shifts
    };
    // Sums that fit in a byte take one vector instruction for many.
    let count_ends = |bytes: &[u8]| usize::from(bytes.iter().map(|&byte| u8::from(byte < 0x80)).sum::<u8>());
    let mut place: usize = packed.chunks(128).map(count_ends).sum();
    if place * 4 != code_size || *packed.last()? >= 0x80 {
        return None;
    }
    let mut unpacked: Arc<[u32]> = std::iter::repeat_n(0, place).collect();
    let (words, mut word) = (Arc::get_mut(&mut unpacked)?, 0u64);
    // Backwards and without a branch: a number's last byte starts a word, and every byte stores the word so far.
    let mut take = |&byte: &u8| {
        let shift = SHIFTS[usize::from(byte)];
        place -= usize::from(shift / 32);
        word = word << shift | u64::from(byte & 0x7f);
        words[place] = word as u32;
    };
    let (rows, rest) = packed.as_chunks::<8>();
    rest.iter().rev().for_each(&mut take);
    rows.iter().rev().for_each(|row| row.iter().rev().for_each(&mut take));
    Some(unpacked)
}

/// Parses the JSON before the first zero byte, and returns what follows that.
fn split_json<T: DeserializeOwned>(payload: &[u8]) -> Result<(T, &[u8]), Error> {
    let end = memchr::memchr(0, payload).unwrap_or(payload.len());
    if end > limits::JSON_BYTES {
        return Err(Error::limit("bytes of JSON in one record", limits::JSON_BYTES));
    }
    let text = str::from_utf8(&payload[..end]);
    // An application's name is in whatever encoding the application used.
    let text = text.map_or_else(|_| String::from_utf8_lossy(&payload[..end]), Into::into);
    Ok((serde_json::from_str(&text).map_err(Error::malformed)?, payload.get(end + 1..).unwrap_or(&[])))
}
