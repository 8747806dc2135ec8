//! Streams the rows of a batch into statistics files.

use super::{Row, StatsFormat};
use crate::Target;
use crate::batch::{AtomicFile, JobReport, below};
use kiln_inputs::Language;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

const BUFFER_BYTES: usize = 64 << 10;

/// Files appear only on [`finish`](StatsWriter::finish), so an interrupted run leaves the earlier ones.
pub struct StatsWriter<'a> {
    format: StatsFormat,
    streams: Vec<Stream<'a>>,
    /// Where RGA's files go, one for each shader.
    folder: Option<PathBuf>,
}

struct Stream<'a> {
    /// `None` takes all targets.
    target: Option<Target>,
    destination: Destination<'a>,
    buffer: Vec<u8>,
    rows: u64,
    time: Duration,
}

enum Destination<'a> {
    File(AtomicFile),
    Borrowed(&'a mut (dyn Write + Send)),
}

impl<'a> StatsWriter<'a> {
    /// Writes to `path`. A format that cannot tell several targets apart gets a file for each, `STEM.TARGET.EXTENSION`.
    /// In RGA's format, a path that is a folder gets `NAME/TARGET_stats_STAGE.csv` for each shader.
    pub fn create(path: &Path, format: StatsFormat, targets: &[Target]) -> io::Result<StatsWriter<'a>> {
        let mut writer = StatsWriter { format, streams: Vec::new(), folder: None };
        if format == StatsFormat::Rga && (path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator)) {
            writer.folder = Some(path.into());
        } else if format.is_for_one_target() && targets.len() > 1 {
            for target in targets {
                let mut own = path.with_extension(target.name());
                own.add_extension(path.extension().unwrap_or_default());
                writer.add_stream(Some(*target), Destination::File(AtomicFile::create(&own)?))?;
            }
        } else {
            writer.add_stream(None, Destination::File(AtomicFile::create(path)?))?;
        }
        Ok(writer)
    }

    /// Writes the rows of all targets to `out`.
    pub fn new(out: &'a mut (dyn Write + Send), format: StatsFormat) -> io::Result<StatsWriter<'a>> {
        let mut writer = StatsWriter { format, streams: Vec::new(), folder: None };
        writer.add_stream(None, Destination::Borrowed(out)).map(|()| writer)
    }

    fn add_stream(&mut self, target: Option<Target>, destination: Destination<'a>) -> io::Result<()> {
        let mut buffer = Vec::new();
        self.format.header(&mut buffer)?;
        self.streams.push(Stream { target, destination, buffer, rows: 0, time: Duration::ZERO });
        Ok(())
    }

    /// Adds a row for each of the job's shaders.
    pub fn add(&mut self, report: &JobReport) -> io::Result<()> {
        let is_shader_test = matches!(report.job.files(), [file] if file.language == Language::ShaderTest);
        for pipeline in &report.pipelines {
            let (name, pipeline_time) = (&pipeline.name, pipeline.time);
            let time = pipeline_time / pipeline.shaders().count().max(1) as u32;
            for shader in pipeline.shaders() {
                self.add_row(Row { name, shader, is_shader_test, pipeline_time, time })?;
            }
        }
        Ok(())
    }

    pub fn add_row(&mut self, row: Row<'_>) -> io::Result<()> {
        if let Some(folder) = &self.folder {
            let file = format!("{}/{}_stats_{}.csv", row.name, row.shader.target.name(), row.shader.stage_name());
            let mut text = Vec::new();
            self.format.header(&mut text)?;
            self.format.row(&mut text, row, true)?;
            below(&file).and_then(|()| AtomicFile::put(folder.join(file), &text))?;
        }
        for stream in self.streams.iter_mut().filter(|stream| stream.target.is_none_or(|own| own == row.shader.target))
        {
            self.format.row(&mut stream.buffer, row, stream.rows == 0)?;
            stream.rows += 1;
            stream.time += row.time;
            if stream.buffer.len() >= BUFFER_BYTES {
                stream.flush()?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        for mut stream in self.streams {
            self.format.footer(&mut stream.buffer, stream.time)?;
            stream.flush()?;
            match stream.destination {
                Destination::File(file) => file.commit()?,
                Destination::Borrowed(out) => out.flush()?,
            }
        }
        Ok(())
    }
}

impl Stream<'_> {
    fn flush(&mut self) -> io::Result<()> {
        match &mut self.destination {
            Destination::File(file) => file.write_all(&self.buffer)?,
            Destination::Borrowed(out) => out.write_all(&self.buffer)?,
        }
        self.buffer.clear();
        Ok(())
    }
}
