//! Statistics files, in kiln's own formats and in those that other tools' scripts read.

mod columns;
mod formats;
mod writer;

pub use formats::{Row, StatsFormat};
pub use writer::StatsWriter;
