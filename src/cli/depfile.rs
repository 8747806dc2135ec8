//! Dependency files, as Make and Ninja read them.

use super::console;
use shaderkiln::batch::{AtomicFile, JobReport};
use std::io::{self, BufWriter, Write};
use std::path::Path;

pub struct Depfile<'a> {
    out: BufWriter<AtomicFile>,
    /// The statistics file, which depends on every input.
    common: Option<&'a Path>,
    /// The state file, on which every output depends.
    state: Option<&'a Path>,
}

impl<'a> Depfile<'a> {
    pub fn create(path: &Path, common: Option<&'a Path>, state: Option<&'a Path>) -> io::Result<Depfile<'a>> {
        Ok(Depfile { out: BufWriter::new(AtomicFile::create(path)?), common, state })
    }

    /// Adds a rule for the job's outputs, and an empty one for each included file, so that deleting it breaks no build.
    pub fn add(&mut self, report: &JobReport) -> io::Result<()> {
        let outputs = report.pipelines.iter().flat_map(|pipeline| &pipeline.outputs).map(AsRef::as_ref);
        let mut outputs: Vec<&Path> = outputs.chain(self.common).collect();
        if outputs.is_empty() || report.pipelines.is_empty() {
            return Ok(());
        }
        let mut sources = report.job.paths().into_vec();
        let mut includes: Vec<&Path> = report.loaded.includes.iter().map(AsRef::as_ref).collect();
        let mut state = Vec::from_iter(self.state);
        let lists = [&mut sources, &mut includes, &mut state, &mut outputs];
        let left_out: Vec<_> =
            lists.into_iter().flat_map(|paths| paths.extract_if(.., |path| is_syntax(path))).collect();
        if let Some(path) = left_out.first() {
            console::complain(format_args!("warning: --depfile leaves out {path:?}, which Make would misread"));
        }
        if outputs.is_empty() {
            return Ok(());
        }
        self.rule(&outputs, sources.iter().chain(&includes).chain(&state).copied())?;
        includes.into_iter().try_for_each(|include| self.rule(&[include], std::iter::empty()))
    }

    fn rule<'p>(&mut self, outputs: &[&Path], inputs: impl Iterator<Item = &'p Path>) -> io::Result<()> {
        self.out.write_all(&outputs.iter().map(|path| escape(path)).collect::<Vec<_>>().join(&b' '))?;
        self.out.write_all(b":")?;
        for input in inputs {
            self.out.write_all(&[b" ", &escape(input)[..]].concat())?;
        }
        writeln!(self.out)
    }

    pub fn finish(self) -> io::Result<()> {
        self.out.into_inner()?.commit()
    }
}

/// Whether the path has what would end a rule or start a command, and has no escape that both Make and Ninja read.
fn is_syntax(path: &Path) -> bool {
    let text = path.to_string_lossy();
    text.contains([';', '|']) || text.contains(char::is_control) || text.contains("!=")
}

fn escape(path: &Path) -> Vec<u8> {
    let mut text = Vec::new();
    for &byte in path.as_os_str().as_encoded_bytes() {
        match byte {
            b' ' | b'#' | b':' => text.push(b'\\'),
            b'$' => text.push(b'$'),
            _ => {}
        }
        text.push(byte);
    }
    text
}
