//! Marks runs of vector memory instructions with `s_clause`, so that other waves do not come between accesses that
//! probably share cache lines.
//!
//! Needs `Linear` code with its waits and hazard cures, which end a run. Scalar loads get no clause: all waves read the
//! same addresses, so their order cannot hurt.

use crate::Amd;
use crate::flow::{Edits, Linear, Site};
use crate::isa::{Device, Generation, Hazard, Instruction, Op};
use crate::summary::{Summaries, Summary};
use kiln_engine::ir::Register;
use kiln_engine::store::Code;
use kiln_engine::{Result, Shader, System};

/// Longer clauses are unreliable from GFX11.
const LONGEST: usize = 32;

pub struct FormClauses(pub Amd);

impl System for FormClauses {
    const NAME: &'static str = "clauses";
    const BRIEF: bool = true;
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
        while let Some(first) = next_pair(code, &mut span) {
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

/// Takes instructions from `span` up to an access that another follows. Every second one is enough to look at.
#[inline(always)]
fn next_pair<'a>(code: Linear<'a>, span: &mut std::ops::Range<usize>) -> Option<Site<'a>> {
    let accesses = |position: usize| code.site(position).format().is_vmem();
    while span.start + 1 < span.end {
        let first = span.start;
        if !accesses(first + 1) {
            span.start += 2;
            continue;
        }
        span.start += 1;
        if accesses(first) {
            return Some(code.site(first));
        }
    }
    None
}

#[inline]
fn may_join(site: &Site, device: &Device) -> bool {
    (site.info().loads || (site.info().stores && device.generation >= Generation::Gfx11))
        && !(device.has_hazard(Hazard::NsaInClause) && site.nsa_dwords() != 0)
}

/// Memory instructions with equal keys belong together: they are of one kind and use one descriptor, if any.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key(u32);

impl Key {
    #[inline(always)]
    pub(crate) fn of(access: &Summary) -> Key {
        let base = access.slots.source(0);
        let kind = access.format() as u32 | (access.class() as u32) << 8 | u32::from(access.returns()) << 15;
        Key(kind | u32::from(if base.count > 2 { base.first } else { 0 }) << 16)
    }
}
