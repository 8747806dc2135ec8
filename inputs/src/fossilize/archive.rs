//! The container: a 16-byte header, then records of 40 hex digits (tag and hash), four words and a payload.

use super::pipeline::Shared;
use super::record::Tag;
use crate::Error;
use crate::job::{Job, Source};
use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

const MAGIC: &[u8] = b"\x81FOSSILIZEDB";
const VERSIONS: [u8; 2] = [5, 6];
const HEADER_BYTES: u64 = 16;
const RECORD_HEADER_BYTES: u64 = 56;

/// An archive up to this size is read at once. A larger one is read a record at a time.
const RESIDENT_BYTES: u64 = 1 << 20;

/// Modules of up to this size in all stay decoded while their archive is open. Their words take up to four times as much.
const SHARED_MODULE_BYTES: u64 = 4 << 20;

pub(crate) struct Archive {
    path: PathBuf,
    storage: Storage,
    /// Sorted by tag and hash.
    records: Vec<Record>,
    /// What is wrong with the end of the file.
    damage: Option<Error>,
    opening_time: Duration,
    pub(super) shares_modules: bool,
    pub(super) robust_buffer_access: OnceLock<bool>,
}

enum Storage {
    Resident(Vec<u8>),
    Streamed(Mutex<File>),
}

pub(super) struct Record {
    pub(super) tag: Tag,
    pub(super) hash: u64,
    offset: u64,
    pub(super) stored_size: u32,
    pub(super) encoding: u32,
    pub(super) checksum: u32,
    pub(super) full_size: u32,
    /// The decoded form of a record that many pipelines refer to.
    pub(super) shared: OnceLock<Box<Result<Shared, Error>>>,
}

pub(crate) struct RecordedPipeline {
    pub(super) archive: Arc<Archive>,
    index: usize,
    pipelines: u32,
}

impl Archive {
    pub(crate) fn open(path: &Path) -> Result<Archive, Error> {
        let start = Instant::now();
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let mut records = Vec::new();
        let (damage, storage) = if size <= RESIDENT_BYTES {
            let mut bytes = Vec::with_capacity(size as usize);
            let size = file.take(size).read_to_end(&mut bytes)? as u64;
            (index(&mut Cursor::new(&bytes), size, &mut records)?, Storage::Resident(bytes))
        } else {
            (index(&mut BufReader::new(&file), size, &mut records)?, Storage::Streamed(Mutex::new(file)))
        };
        records.sort_unstable_by_key(|record| (record.tag, record.hash, record.offset));
        records.dedup_by_key(|record| (record.tag, record.hash));
        let modules = records.iter().filter(|record| record.tag == Tag::Module);
        let module_bytes: u64 = modules.map(|record| u64::from(record.full_size.max(record.stored_size))).sum();
        let shares_modules = module_bytes <= SHARED_MODULE_BYTES;
        let (path, robust_buffer_access) = (path.into(), OnceLock::new());
        Ok(Archive {
            path,
            storage,
            records,
            damage,
            opening_time: start.elapsed(),
            shares_modules,
            robust_buffer_access,
        })
    }

    /// A job for each pipeline, called `name:HASH`, after the report of any damage.
    pub(crate) fn into_jobs(mut self, name: String) -> impl Iterator<Item = Job> + Send {
        let damage = self.damage.take().map(|damage| {
            // A recording that was interrupted ends in half a record. Anything else has lost pipelines.
            let is_cut = damage.kind == crate::ErrorKind::Io;
            let damage = damage.in_file(&self.path);
            Job { name: name.clone(), source: if is_cut { Source::Warning(damage) } else { Source::Failure(damage) } }
        });
        let range = self.records.partition_point(|record| record.tag < Tag::Graphics)..self.records.len();
        let (archive, pipelines) = (Arc::new(self), range.len() as u32);
        damage.into_iter().chain(range.map(move |index| {
            let name = format!("{name}:{:016x}", archive.records[index].hash);
            Job { name, source: Source::Recorded(RecordedPipeline { archive: archive.clone(), index, pipelines }) }
        }))
    }

    pub(super) fn find(&self, tag: Tag, hash: u64) -> Result<&Record, Error> {
        let index = self.records.binary_search_by_key(&(tag, hash), |record| (record.tag, record.hash));
        let missing = |_| Error::malformed(format_args!("{} {hash:016x} is not in the archive", tag.name()));
        index.map(|index| &self.records[index]).map_err(missing)
    }

    pub(super) fn applications(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().take_while(|record| record.tag == Tag::Application)
    }

    /// The record's payload as it is stored.
    pub(super) fn stored<'a>(&'a self, record: &Record, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], Error> {
        match &self.storage {
            Storage::Resident(bytes) => Ok(&bytes[record.offset as usize..][..record.stored_size as usize]),
            Storage::Streamed(file) => {
                buffer.resize(record.stored_size as usize, 0);
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(record.offset))?;
                file.read_exact(buffer)?;
                Ok(buffer)
            }
        }
    }
}

impl RecordedPipeline {
    pub(crate) fn path(&self) -> &Path {
        &self.archive.path
    }

    pub(crate) fn preparation(&self) -> Duration {
        self.archive.opening_time / self.pipelines
    }

    pub(super) fn record(&self) -> &Record {
        &self.archive.records[self.index]
    }
}

/// Lists the whole records of the kinds that matter. Returns why it stopped before the end, if it did.
fn index(file: &mut (impl Read + Seek), size: u64, records: &mut Vec<Record>) -> Result<Option<Error>, Error> {
    let mut header = [0; HEADER_BYTES as usize];
    if size < HEADER_BYTES || file.read_exact(&mut header).map(|()| !header.starts_with(MAGIC))? {
        return Err(Error::malformed("not a Fossilize archive"));
    }
    if !VERSIONS.contains(&header[15]) {
        return Err(Error::unsupported(format_args!("Fossilize version {} is not supported", header[15])));
    }
    let cut = || Error::new(crate::ErrorKind::Io, "the last record is cut short and is ignored");
    let mut position = HEADER_BYTES;
    while position < size {
        let offset = position + RECORD_HEADER_BYTES;
        if offset > size {
            return Ok(Some(cut()));
        }
        let mut header = [0; RECORD_HEADER_BYTES as usize];
        file.read_exact(&mut header)?;
        let (Some(tag), Some(hash)) = (hexadecimal(&header[8..24]), hexadecimal(&header[24..40])) else {
            return Ok(Some(Error::malformed(format_args!("the archive is damaged from byte {position} on"))));
        };
        let words = header[40..].as_chunks::<4>().0;
        let [stored_size, encoding, checksum, full_size] = [0, 1, 2, 3].map(|index| u32::from_le_bytes(words[index]));
        position = offset + u64::from(stored_size);
        if position > size {
            return Ok(Some(cut()));
        }
        file.seek_relative(stored_size.into())?;
        if let Some(tag) = Tag::from_number(tag) {
            let shared = OnceLock::new();
            records.push(Record { tag, hash, offset, stored_size, encoding, checksum, full_size, shared });
        }
    }
    Ok(None)
}

fn hexadecimal(digits: &[u8]) -> Option<u64> {
    const VALUES: [u8; 256] = {
        let (mut values, mut byte) = ([u8::MAX; 256], 0);
        while byte < 0x80 {
            if let Some(value) = (byte as u8 as char).to_digit(16) {
                values[byte] = value as u8;
            }
            byte += 1;
        }
        values
    };
    let values = digits.iter().map(|&digit| VALUES[usize::from(digit)]);
    let (number, seen) = values.fold((0, 0), |(number, seen), value| (number << 4 | u64::from(value), seen | value));
    (seen < 16).then_some(number)
}
