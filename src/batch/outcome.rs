//! What a batch says about each job.

use crate::{CompiledShader, Error, Target};
use kiln_inputs::{Job, Loaded};
use smallvec::SmallVec;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

/// An entry for each of the compiler's targets.
pub(super) type Results = Arc<Vec<Result<Vec<CompiledShader>, Error>>>;

pub struct JobReport {
    pub job: Job,
    /// The loader's warning, included files and front-end time. Its pipelines have moved to `pipelines`.
    pub loaded: Loaded,
    /// The time spent reading the job's files, front ends included.
    pub load_time: Duration,
    pub pipelines: SmallVec<[PipelineReport; 1]>,
}

#[derive(Debug, Default)]
pub struct PipelineReport {
    pub name: String,
    /// What went wrong. One target's failure leaves the other targets' shaders.
    pub failures: Vec<Failure>,
    /// The time for all targets, with the pipeline's share of the job's load time and without writing files.
    pub time: Duration,
    /// The shaders are those of an identical pipeline.
    pub reused: bool,
    /// The files that were written.
    pub outputs: Vec<PathBuf>,
    pub(super) results: Option<Results>,
}

/// All that a batch gave.
#[derive(Debug, Default)]
pub struct Collected {
    pub pipelines: Vec<PipelineReport>,
    /// Each names a file that was passed over or renamed, or an archive that is cut short.
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub enum Failure {
    Input(kiln_inputs::Error),
    /// `targets` are indices into the compiler's list.
    Compile {
        targets: Vec<usize>,
        error: Error,
    },
    /// A fault in kiln, with the panic's message.
    Panic(String),
    /// The code was made, but it could not be printed.
    Listing(Error),
    Output {
        path: PathBuf,
        error: io::Error,
    },
}

/// The sort of cause, whichever step met it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// A file could not be read or written.
    Io,
    /// A front end rejected the source text.
    Source,
    /// The input breaks its format's rules.
    Invalid,
    /// The input is valid, but kiln or the target lacks a feature that it uses.
    Unsupported,
    /// The input passes one of the documented limits.
    Limit,
    /// A fault in kiln.
    Internal,
}

/// The progress callback ended a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cancelled;

impl Failure {
    /// The message, after the targets that failed if those are not all of the compiler's.
    pub fn describe(&self, all: &[Target]) -> String {
        match self {
            Failure::Compile { targets, error } if targets.len() < all.len() => {
                targets.iter().map(|&index| format!("{}: ", all[index])).chain([error.to_string()]).collect()
            }
            _ => self.to_string(),
        }
    }

    pub fn kind(&self) -> FailureKind {
        use {kiln_engine::error::ErrorKind as Compile, kiln_inputs::ErrorKind as Input};
        match self {
            Failure::Input(error) => match error.kind {
                Input::Io => FailureKind::Io,
                Input::Source => FailureKind::Source,
                Input::Malformed => FailureKind::Invalid,
                Input::Unsupported => FailureKind::Unsupported,
                Input::Limit => FailureKind::Limit,
            },
            Failure::Compile { error, .. } => match error.kind() {
                Compile::Invalid => FailureKind::Invalid,
                Compile::Unsupported => FailureKind::Unsupported,
                Compile::Limit => FailureKind::Limit,
                Compile::Internal => FailureKind::Internal,
            },
            Failure::Panic(_) | Failure::Listing(_) => FailureKind::Internal,
            Failure::Output { .. } => FailureKind::Io,
        }
    }
}

impl PipelineReport {
    pub(super) fn failed(name: String, failure: Failure) -> PipelineReport {
        PipelineReport { name, failures: vec![failure], ..PipelineReport::default() }
    }

    pub(super) fn compiled(results: Results) -> PipelineReport {
        let mut failures = Vec::new();
        for (target, result) in results.iter().enumerate() {
            let Err(new) = result else { continue };
            let same = failures.iter_mut().find_map(|failure| match failure {
                Failure::Compile { targets, error } if error == new => Some(targets),
                _ => None,
            });
            match same {
                Some(targets) => targets.push(target),
                None => failures.push(Failure::Compile { targets: vec![target], error: new.clone() }),
            }
        }
        PipelineReport { failures, results: Some(results), ..PipelineReport::default() }
    }

    /// By target, then in pipeline order.
    pub fn shaders(&self) -> impl Iterator<Item = &CompiledShader> {
        self.results.iter().flat_map(|results| results.iter().flatten().flatten())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Input(error) => error.fmt(f),
            Failure::Compile { error, .. } | Failure::Listing(error) => error.fmt(f),
            Failure::Panic(message) => write!(f, "internal error: {message}"),
            Failure::Output { path, error } => write!(f, "cannot write {}: {error}", path.display()),
        }
    }
}

impl std::error::Error for Failure {}

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the batch was cancelled")
    }
}

impl std::error::Error for Cancelled {}
