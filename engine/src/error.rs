//! Why a shader did not compile.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The input breaks its format's rules.
    Invalid,
    /// The input is valid, but kiln or the target lacks a feature that it uses.
    Unsupported,
    /// The input passes one of the documented limits.
    Limit,
    /// A fault in kiln itself, such as IR that fails validation.
    Internal,
}

/// Boxed, so that the results of hot functions stay one word wide.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error(Box::new((kind, message.to_string())))
    }

    pub fn invalid(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Invalid, message)
    }

    pub fn unsupported(feature: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Unsupported, feature)
    }

    pub fn limit(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Limit, message)
    }

    pub fn internal(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Internal, message)
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    pub fn message(&self) -> &str {
        &self.0.1
    }

    /// Puts where the error arose in front of its message.
    pub fn context(self, place: impl fmt::Display) -> Error {
        Error::new(self.kind(), format_args!("{place}: {}", self.message()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.kind() {
            ErrorKind::Invalid => "invalid input",
            ErrorKind::Unsupported => "unsupported",
            ErrorKind::Limit => "past a limit",
            ErrorKind::Internal => "internal error",
        };
        write!(f, "{label}: {}", self.message())
    }
}

impl std::error::Error for Error {}
