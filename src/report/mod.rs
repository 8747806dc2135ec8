//! Statistics files, in kiln's own formats and in those that other tools' scripts read.

mod columns;
mod formats;
mod writer;

pub(crate) use columns::STAGES;
pub(crate) use formats::csv_text;
pub use formats::{Row, StatsFormat};
pub use writer::StatsWriter;
