//! The largest input that the importer accepts. Anything past a limit gets an error of the kind `Limit`.

use kiln_engine::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub what: &'static str,
    pub most: usize,
}

pub const MODULE_WORDS: Limit = Limit { what: "words in a module", most: 1 << 26 };
pub const ID_BOUND: Limit = Limit { what: "ids", most: 4_194_303 };
pub const DECORATIONS: Limit = Limit { what: "decorations", most: 1 << 22 };
pub const TYPE_NESTING: Limit = Limit { what: "levels of nesting in a type", most: 256 };
/// Counts branches, loops and calls together.
pub const NESTING: Limit = Limit { what: "levels of nested control flow and calls", most: 4096 };
pub const SCALARS: Limit = Limit { what: "scalars in one value or variable", most: 1 << 20 };
pub const SHARED_BYTES: Limit = Limit { what: "bytes of shared memory", most: 1 << 24 };
pub const PUSH_CONSTANT_BYTES: Limit = Limit { what: "bytes of push constants", most: 1 << 24 };
pub const WORKGROUP_INVOCATIONS: Limit = Limit { what: "invocations in a workgroup", most: 1 << 16 };
pub const MATRIX_SIDE: Limit = Limit { what: "rows or columns in a cooperative matrix", most: 256 };
pub const PATCH_VERTICES: Limit = Limit { what: "vertices in a patch", most: 32 };
pub const EMITTED_VERTICES: Limit = Limit { what: "vertices from a geometry shader", most: 256 };
pub const GEOMETRY_INVOCATIONS: Limit = Limit { what: "invocations of a geometry shader", most: 32 };
pub const MESH_OUTPUTS: Limit = Limit { what: "vertices or primitives from a mesh shader", most: 256 };
pub const PAYLOAD_BYTES: Limit = Limit { what: "bytes in a task payload", most: 16 << 10 };
/// A step is a word of code that is read, or a scalar that is copied.
pub const INLINED_STEPS: Limit = Limit { what: "words and scalars after inlining", most: 1 << 25 };
pub const INLINED_VALUES: Limit = Limit { what: "values and instructions after inlining", most: 1 << 22 };

impl Limit {
    #[inline]
    pub fn check(self, count: usize) -> Result<()> {
        if count <= self.most { Ok(()) } else { Err(self.error()) }
    }

    #[cold]
    fn error(self) -> Error {
        Error::limit(format_args!("more than {} {}", self.most, self.what))
    }
}
