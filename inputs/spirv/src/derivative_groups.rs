//! Derivatives in workgroups. Hardware takes them over four consecutive lanes, so squares of invocations are dealt to those.

use crate::importer::Importer;
use kiln_engine::ir::{Builtin, Op};
use kiln_engine::pipeline::Stage;
use kiln_engine::{Result, Value};

/// Which four invocations of a workgroup share derivatives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DerivativeGroup {
    Row,
    Square,
}

impl Importer<'_> {
    pub fn expect_derivatives(&self, what: &str) -> Result<()> {
        if self.entry.derivative_group.is_some() { Ok(()) } else { self.expect_stage(Stage::Fragment, what) }
    }

    pub fn check_derivative_groups(&self) -> Result<()> {
        let info = &self.ir.shader.info;
        let fits = match self.entry.derivative_group {
            None => true,
            Some(DerivativeGroup::Row) => info.workgroup_invocations().is_multiple_of(4),
            Some(DerivativeGroup::Square) => info.workgroup_size[..2].iter().all(|size| size.is_multiple_of(2)),
        };
        ensure!(fits, "the workgroup does not divide into derivative groups");
        Ok(())
    }

    /// A system value as the shader sees it.
    pub fn dealt_value(&mut self, builtin: Builtin, component: u8) -> Value {
        match builtin {
            _ if self.entry.derivative_group != Some(DerivativeGroup::Square) => self.system_value(builtin, component),
            Builtin::LocalInvocationId => self.id_by_squares()[usize::from(component)],
            Builtin::LocalInvocationIndex => {
                let (id, size) = (self.id_by_squares(), self.ir.info().workgroup_size);
                [1, 0].into_iter().fold(id[2], |outer, axis| {
                    let first = self.ir.with_uint(Op::IMul, outer, size[axis]);
                    self.ir.binary(Op::IAdd, first, id[axis])
                })
            }
            _ => self.system_value(builtin, component),
        }
    }

    #[cold]
    fn id_by_squares(&mut self) -> [Value; 3] {
        let (place, size) = (self.system_value(Builtin::LocalInvocationIndex, 0), self.ir.info().workgroup_size);
        let (mut rest, ir) = (self.ir.with_uint(Op::UShr, place, 2), &mut self.ir);
        let [x, y] = [0, 1].map(|axis| {
            let squares = size[axis as usize] / 2;
            let square = ir.with_uint(Op::URem, rest, squares);
            rest = ir.with_uint(Op::UDiv, rest, squares);
            let (corner, within) = (ir.with_uint(Op::Shl, square, 1), ir.extract_bits(place, axis, 1));
            ir.binary(Op::IAdd, corner, within)
        });
        [x, y, rest]
    }
}
