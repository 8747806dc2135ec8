//! Marks runs of vector memory instructions with `s_clause`, so that other waves do not come between accesses that
//! probably share cache lines.
//!
//! Needs `Linear` code with its waits and hazard cures, which end a run. Scalar loads get no clause: all waves read the
//! same addresses, so their order cannot hurt.

use crate::Amd;
use crate::flow::{Edits, Site};
use crate::isa::{Class, Device, Format, Generation, Hazard, Instruction, Op};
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
        for block in shader.blocks() {
            let accesses = Site::those(shader, shader.span(block), |op| op.info().format.is_vmem());
            let mut members =
                accesses.filter(|site| may_join(site, device)).map(|site| (site.position, Key::of(&site))).peekable();
            while let Some((start, key)) = members.next() {
                let others =
                    (start + 1..start + LONGEST).map_while(|position| members.next_if_eq(&(position, key))).count();
                if others != 0 {
                    edits.insert(start, Instruction::with_immediate(Op::s_clause, others as u16));
                }
            }
        }
        edits.apply(shader, device, 64);
        Ok(())
    }
}

#[inline]
fn may_join(site: &Site, device: &Device) -> bool {
    (site.info.loads || (site.info.stores && device.generation >= Generation::Gfx11))
        && !(device.has_hazard(Hazard::NsaInClause) && site.nsa_dwords() != 0)
}

/// Memory instructions with equal keys belong together: they are of one kind and use one descriptor, if any.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key(Format, Class, bool, u16);

impl Key {
    pub(crate) fn of(site: &Site) -> Key {
        let (format, base) = (site.info.format, site.source(0));
        Key(format, site.info.class, site.returns(), if base.count > 2 { base.first } else { 0 })
    }
}
