//! Outputs that are variables, which the last block stores.

use super::interface::Port;
use crate::importer::{Importer, Run};
use crate::math::sign_extend;
use crate::module::Kind;
use crate::types::TypeRef;
use kiln_engine::ir::{Op, ScalarKind, Varying, slot};
use kiln_engine::pipeline::Stage;
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
use std::ops::Range;

#[derive(Clone)]
pub struct Output {
    pub variable: u32,
    pub ty: TypeRef,
    pub ports: Range<usize>,
}

impl Importer<'_> {
    /// Gives the ports of outputs their present values, and lists in `Storage::written` those that have one.
    pub(super) fn read_outputs(&mut self) -> Result<()> {
        self.tables.storage.written.clear();
        for index in 0..self.tables.storage.outputs.len() {
            let Output { variable, ty, ports } = self.tables.storage.outputs[index].clone();
            let id = self.module.ids[variable as usize];
            let run = match id.kind {
                Kind::Unwritten => continue,
                Kind::Held if id.ty == ty => Run { ty, start: id.data },
                Kind::Variables if id.ty == ty => self.read_variables(id.data, ty)?,
                _ => return Err(invalid!("%{variable} is defined twice")),
            };
            for (scalar, port) in (0..).zip(ports) {
                let value = self.scalar_in(run, scalar);
                let is_written = self.ir.shader.producer(value) != Op::Undef;
                self.tables.storage.ports[port].value = if is_written { value } else { Value::NONE };
                if is_written {
                    self.tables.storage.written.push(port);
                }
            }
        }
        Ok(())
    }

    /// An output that a vertex took needs a slot, even if it is undefined by now.
    fn list_emitted_outputs(&mut self) {
        let (shader, storage) = (&*self.ir.shader, &mut self.tables.storage);
        let (mut seen_for, mut pending) = (vec![usize::MAX; shader.count::<Value>()], Vec::new());
        for &store in shader.order.iter().filter(|&&inst| shader.op(inst) == Op::StoreOutput) {
            let index = usize::from(shader.immediate::<Varying>(store).slot / 2);
            pending.push(shader.operand(store, 0));
            // Inside a loop, even an output that nothing writes has a phi.
            while let Some(value) = pending.pop() {
                match shader.producer(value) {
                    _ if storage.ports[index].value.is_some() => {}
                    _ if std::mem::replace(&mut seen_for[value.index()], index) == index => {}
                    Op::Undef => {}
                    Op::Phi => pending.extend(shader.operands(shader.definition(value))),
                    _ => {
                        storage.ports[index].value = value;
                        storage.written.push(index);
                    }
                }
            }
        }
    }

    pub fn store_outputs(&mut self) -> Result<()> {
        self.read_outputs()?;
        if self.source.stage == Stage::Geometry {
            self.list_emitted_outputs();
        }
        let storage = &self.tables.storage;
        if self.source.stage != Stage::Fragment && storage.written.iter().any(|&port| storage.ports[port].is_distance())
        {
            self.count_distances(0..storage.ports.len(), |port| port.value.is_some())?;
        }
        let mut stored = [false; slot::COUNT as usize];
        for place in 0..self.tables.storage.written.len() {
            let index = self.tables.storage.written[place];
            let port = self.tables.storage.ports[index];
            let slot = port.builtin.map_or(Ok(port.varying.slot), |builtin| self.output_slot(builtin, port))?;
            for taken in &mut stored[usize::from(slot)..][..1 + usize::from(port.varying.wide)] {
                ensure!(!std::mem::replace(taken, true), "two outputs overlap");
            }
            if self.source.stage != Stage::Geometry {
                self.store_output(port, slot);
            } else if let Some(emitted) = self.tables.storage.emitted_slots.get_mut(index) {
                *emitted = Some(slot);
            }
        }
        Ok(())
    }

    /// Shows `store` the one or two slots of a port, from `first_slot` on, with what each holds of a value.
    #[inline(always)]
    pub(super) fn each_slot(
        &mut self,
        port: Port,
        first_slot: u16,
        mut value: Value,
        mut store: impl FnMut(&mut Self, u16, Value),
    ) {
        if port.is_invariant {
            self.tables.invariance.outputs.push(value);
        }
        if port.varying.kind == ScalarKind::Sint {
            value = sign_extend(&mut self.ir, value, port.scalar);
        }
        if !port.varying.wide {
            return store(self, first_slot, value);
        }
        for (slot, half) in (first_slot..).zip(self.ir.unpack(value)) {
            store(self, slot, half);
        }
    }

    #[inline]
    pub(super) fn store_output(&mut self, port: Port, first_slot: u16) {
        self.each_slot(port, first_slot, port.value, |importer, slot, value| {
            importer.ir.effect(NewInst::from(Op::StoreOutput).with(Varying { slot, ..port.varying }), &[value]);
        });
    }
}
