//! Why an input could not be loaded.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

/// A fault in one input. It prints as `file: message`, or as `file:line: message` and the source line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub path: PathBuf,
    /// The line's number, counted from 1, and its text.
    pub line: Option<(u32, String)>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The operating system refused.
    Io,
    /// The file is damaged, or is not what its name says.
    Malformed,
    /// The file is sound, but needs something that kiln or this build of it lacks.
    Unsupported,
    /// The file passes one of the [`limits`](crate::limits).
    Limit,
    /// A front end rejected the source text.
    Source,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error { kind, path: PathBuf::new(), line: None, message: message.to_string() }
    }

    pub(crate) fn malformed(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Malformed, message)
    }

    pub(crate) fn unsupported(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn limit(what: &str, limit: usize) -> Error {
        Error::new(ErrorKind::Limit, format_args!("more than {limit} {what}"))
    }

    pub(crate) fn no_front_end(language: crate::Language) -> Error {
        let feature = if language == crate::Language::Wgsl { "wgsl" } else { "glslang" };
        Error::unsupported(format_args!("kiln was built without the `{feature}` feature, which this file needs"))
    }

    /// Names the file, unless the error already names one, such as an included file.
    pub(crate) fn in_file(mut self, path: &Path) -> Error {
        if self.path.as_os_str().is_empty() {
            self.path = path.into();
        }
        self
    }

    pub(crate) fn within(mut self, part: impl fmt::Display) -> Error {
        self.message = format!("{part}: {}", self.message);
        self
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::new(ErrorKind::Io, error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        match &self.line {
            None if self.path.as_os_str().is_empty() => f.write_str(&self.message),
            None => write!(f, "{path}: {}", self.message),
            Some((line, text)) if text.is_empty() => write!(f, "{path}:{line}: {}", self.message),
            Some((line, text)) => write!(f, "{path}:{line}: {}\n{line:5} | {text}", self.message),
        }
    }
}

impl std::error::Error for Error {}
