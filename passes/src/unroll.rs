//! Unrolls loops whose trip count follows from constants, within the limits of `rebuild::loop_plan`.
//!
//! Needs and leaves mid-level IR without dead code and with its `Uses`. A shader with no such loop is not touched.

use crate::dead_code::{DeadCode, DeadCodeScratch};
use crate::rebuild::{self, RebuildQuery, RebuildScratch};
use kiln_engine::{Result, Shader, System};

pub struct Unroll;

impl System for Unroll {
    const NAME: &'static str = "unroll";
    const OPTIONAL: bool = true;
    const ENLARGES: bool = true;
    type Query<'a> = RebuildQuery<'a>;
    type Scratch = (RebuildScratch, DeadCodeScratch);

    fn run(&self, shader: &mut Shader, scratch: &mut Self::Scratch, spare: &mut Shader) -> Result<()> {
        if rebuild::unroll(shader, spare, &mut scratch.0)? {
            DeadCode.run(shader, &mut scratch.1, spare)
        } else {
            Ok(())
        }
    }
}
