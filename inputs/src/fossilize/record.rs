//! Checks, decompresses and parses one record.

use super::archive::{Archive, Record};
use super::json::{Document, ShaderModule};
use crate::{Error, Module, limits};
use serde::de::DeserializeOwned;
use std::sync::Arc;
use zlib_rs::{Inflate, InflateFlush, Status};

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
    SetLayout,
    PipelineLayout,
    Module,
    RenderPass,
    Graphics,
    Compute,
    RayTracing,
}

const TAGS: [(u64, Tag, &str); 8] = [
    (0, Tag::Application, "application"),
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
    inflate: Option<Inflate>,
    stored: Vec<u8>,
    full: Vec<u8>,
    words: Vec<u32>,
}

impl Record {
    pub(super) fn blame(&self, error: Error) -> Error {
        error.within(format_args!("{} {:016x}", self.tag.name(), self.hash))
    }
}

impl Archive {
    /// The whole JSON text of a record.
    pub(super) fn json<T: DeserializeOwned>(&self, record: &Record, buffers: &mut RecordBuffers) -> Result<T, Error> {
        Ok(split_json(self.payload(record, buffers)?.0)?.0)
    }

    /// The one object that a record describes.
    pub(super) fn object<T: DeserializeOwned>(&self, record: &Record, buffers: &mut RecordBuffers) -> Result<T, Error> {
        self.json(record, buffers).map(|Document(object)| object)
    }

    /// A module's JSON is followed by its words, each as a little-endian base-128 number.
    pub(super) fn module(&self, record: &Record, buffers: &mut RecordBuffers) -> Result<Module, Error> {
        let (payload, words) = self.payload(record, buffers)?;
        let (Document::<ShaderModule>(module), tail) = split_json(payload)?;
        let packed = tail.get(module.varint_offset..).and_then(|tail| tail.get(..module.varint_size));
        let packed = packed.filter(|packed| !packed.is_empty()).ok_or_else(|| Error::malformed("it has no code"))?;
        if module.code_size > limits::FILE_BYTES {
            return Err(Error::limit("bytes of code", limits::FILE_BYTES));
        }
        // Branch-free: every byte stores the word so far, and only a word's last byte moves on to the next.
        let expected = (module.code_size / 4).min(packed.len());
        words.resize(words.len().max(expected + 1), 0);
        let (mut count, mut word, mut shift) = (0, 0u32, 0u32);
        for &byte in packed {
            word |= u32::from(byte & 0x7f).wrapping_shl(shift);
            words[count.min(expected)] = word;
            let continues = u32::from(byte >> 7).wrapping_neg();
            count += usize::from(byte < 0x80);
            word &= continues;
            shift = (shift + 7) & continues;
        }
        if count * 4 != module.code_size || shift != 0 {
            return Err(Error::malformed("its code does not have the recorded size"));
        }
        Module::from_words(Arc::from(&words[..count]))
    }

    fn payload<'a>(
        &'a self,
        record: &Record,
        buffers: &'a mut RecordBuffers,
    ) -> Result<(&'a [u8], &'a mut Vec<u32>), Error> {
        let RecordBuffers { inflate, stored, full, words } = buffers;
        let size = record.full_size as usize;
        if size.max(record.stored_size as usize) > limits::FILE_BYTES {
            return Err(Error::limit("bytes in one record", limits::FILE_BYTES));
        }
        let stored = self.stored(record, stored)?;
        // Zero stands for no checksum.
        if record.checksum != 0 && zlib_rs::crc32::crc32(0, stored) != record.checksum {
            return Err(Error::malformed("its checksum is wrong"));
        }
        match record.encoding {
            RAW => Ok((stored, words)),
            ZLIB => {
                let room = size.min(stored.len() * BEST_RATIO) + SLACK;
                full.resize(full.len().max(room), 0);
                let inflate = inflate.get_or_insert_with(|| Inflate::new(true, 15));
                inflate.reset(true);
                match inflate.decompress(stored, &mut full[..room], InflateFlush::Finish) {
                    Ok(Status::StreamEnd) if inflate.total_out() == size as u64 => Ok((&full[..size], words)),
                    _ => Err(Error::malformed("it does not decompress to the recorded size")),
                }
            }
            other => Err(Error::unsupported(format_args!("its encoding {other} is unknown"))),
        }
    }
}

/// Parses the JSON before the first zero byte, and returns what follows that.
fn split_json<T: DeserializeOwned>(payload: &[u8]) -> Result<(T, &[u8]), Error> {
    let end = memchr::memchr(0, payload).unwrap_or(payload.len());
    let text = str::from_utf8(&payload[..end]);
    // An application's name is in whatever encoding the application used.
    let text = text.map_or_else(|_| String::from_utf8_lossy(&payload[..end]), Into::into);
    Ok((serde_json::from_str(&text).map_err(Error::malformed)?, payload.get(end + 1..).unwrap_or(&[])))
}
