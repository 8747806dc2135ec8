//! Reads statistics files back, and compares two of them.
//!
//! ```
//! use shaderkiln::compare::{Comparison, Metric, Table};
//!
//! let before = Table::parse(b"name,stage,instructions\nsky,frag,100\n").unwrap();
//! let after = Table::parse(b"name,stage,instructions\nsky,frag,90\n").unwrap();
//! let total = Comparison::new(&before, &after).total(Metric::INSTRUCTIONS);
//! assert_eq!((total.before, total.after, total.helped), (100, 90, 1));
//! ```

mod comparison;
mod html;
mod json;
mod metric;
mod number;
mod summary;
mod table;

pub use comparison::{Comparison, Pair, Total};
pub use html::{ListingChange, page};
pub use metric::Metric;
pub use summary::{Section, Summary};
pub use table::{Key, Record, Table};
