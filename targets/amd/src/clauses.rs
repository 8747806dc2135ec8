//! Marks runs of vector memory instructions with `s_clause`, so that other waves do not come between accesses that
//! probably share cache lines.
//!
//! Needs `Linear` code with its waits and hazard cures, which end a run. Scalar loads get no clause: all waves read the
//! same addresses, so their order cannot hurt.

use crate::Amd;
use crate::flow::{Edits, Linear, Site};
use crate::isa::{Class, Device, Format, Generation, Hazard, Instruction, Op};
use crate::summary::{Summaries, Summary};
use kiln_engine::ir::Register;
use kiln_engine::store::Code;
use kiln_engine::{Result, Shader, System};

/// Longer clauses are unreliable from GFX11.
const LONGEST: usize = 32;

pub struct FormClauses(pub Amd);

impl System for FormClauses {
    const NAME: &'static str = "clauses";
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a mut Code, &'a mut Register);
    type Scratch = Edits;

    fn run(&self, shader: &mut Shader, edits: &mut Edits, _: &mut Shader) -> Result<()> {
        let device = self.0.device;
        if !device.has(Op::s_clause) {
            return Ok(());
        }
        edits.clear();
        Summaries::with(shader, |shader, summaries| {
            find_runs(Linear::new(shader, summaries), device, edits);
            edits.apply(shader, summaries, device, 64);
        });
        Ok(())
    }
}

fn find_runs(code: Linear, device: &Device, edits: &mut Edits) {
    for block in code.shader.blocks() {
        let mut span = code.shader.span(block);
        while let Some(first) = code.find(&mut span, |summary| summary.format().is_vmem()) {
            let joins = |position: &usize| {
                let site = code.site(*position);
                site.format() == first.format() && Key::of(&site) == Key::of(&first) && may_join(&site, device)
            };
            let others = span.clone().take(LONGEST - 1).take_while(joins).count();
            if others != 0 && may_join(&first, device) {
                edits.insert(first.position, Instruction::with_immediate(Op::s_clause, others as u16));
                span.start += others;
            }
        }
    }
}

#[inline]
fn may_join(site: &Site, device: &Device) -> bool {
    (site.info().loads || (site.info().stores && device.generation >= Generation::Gfx11))
        && !(device.has_hazard(Hazard::NsaInClause) && site.nsa_dwords() != 0)
}

/// Memory instructions with equal keys belong together: they are of one kind and use one descriptor, if any.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key(Format, Class, bool, u16);

impl Key {
    #[inline]
    pub(crate) fn of(access: &Summary) -> Key {
        let base = access.slots.source(0);
        Key(access.format(), access.class(), access.returns(), if base.count > 2 { base.first } else { 0 })
    }
}
