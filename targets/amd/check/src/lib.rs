//! Finds missing waits and hardware hazards in final AMD machine code.
//!
//! It starts from the bytes and follows every path, so it shares nothing with the passes that insert waits and no-ops.
//! It knows nothing of lanes: a register is in use if any lane may use it. Time is linear in the size of the code.

mod facts;
mod flow;
mod hazards;
mod step;
mod waits;

use std::fmt;

use kiln_amd_isa::{Counter, Hazard, Location, Program};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// The bytes are no instruction, or control goes where there is none.
    BadCode(String),
    MissingWait {
        register: Location,
        counter: Counter,
    },
    /// Without parameter exports, pixel shaders can start while the vertex shader's stores are still on their way.
    StoreBeforePosition,
    Hazard(Hazard),
}

/// Offsets are in bytes from the start of the code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub problem: Problem,
    pub offset: u32,
    pub instruction: String,
    /// The earlier instruction that this one clashes with.
    pub cause: Option<(u32, String)>,
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "at {:#x}, `{}`: ", self.offset, self.instruction)?;
        match &self.problem {
            Problem::BadCode(why) => out.write_str(why),
            Problem::MissingWait { register, counter } => {
                write!(out, "{register:?} needs a wait on the {counter:?} counter")
            }
            Problem::StoreBeforePosition => out.write_str("stores must finish before the last position export"),
            Problem::Hazard(hazard) => write!(out, "hazard {hazard:?}"),
        }?;
        self.cause.iter().try_for_each(|(offset, instruction)| write!(out, ", after `{instruction}` at {offset:#x}"))
    }
}

impl std::error::Error for Finding {}

/// Reports the first problem that it finds.
pub fn check(program: &Program) -> Result<(), Finding> {
    let graph = flow::Graph::new(program)?;
    waits::check(&graph)?;
    hazards::check(&graph)
}
