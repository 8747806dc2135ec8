//! The inputs and outputs of tessellation and geometry shaders, and the outputs of mesh shaders.

use super::interface::Port;
use super::{Place, Pointer, Storage};
use crate::importer::{Importer, Run};
use crate::math::{resize_float, truncate};
use crate::module::Instruction;
use crate::types::Scalar;
use kiln_engine::ir::{Immediate, Modifiers, Op, Packed, Type, Varying, slot};
use kiln_engine::pipeline::Stage;
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Shader, Value};
use spirv::{BuiltIn, Op as Spv, StorageClass};

/// The first slot and the number of floats of a built-in that passes from stage to stage.
fn describe(builtin: BuiltIn) -> Option<(u16, u16)> {
    Some(match builtin {
        BuiltIn::Position => (slot::POSITION, 4),
        BuiltIn::PointSize => (slot::POINT_SIZE, 1),
        BuiltIn::ClipDistance => (slot::CLIP_CULL, 8),
        BuiltIn::CullDistance => (slot::CULL, 8),
        BuiltIn::TessLevelOuter => (slot::PATCH, 4),
        BuiltIn::TessLevelInner => (slot::INNER_LEVELS, 2),
        _ => return None,
    })
}

/// How a variable is read, if it lives outside the invocation.
pub fn reading_operation(stage: Stage, class: StorageClass, builtin: Option<BuiltIn>) -> Option<Op> {
    match (stage, class) {
        (Stage::TessControl | Stage::Mesh, StorageClass::Output) => Some(Op::LoadPatch),
        _ if builtin.is_some_and(|builtin| describe(builtin).is_none()) => None,
        (Stage::TessControl | Stage::TessEval | Stage::Geometry, StorageClass::Input) => Some(Op::LoadLinked),
        _ => None,
    }
}

fn first_slot(port: Port) -> Result<u16> {
    let Some(builtin) = port.builtin else { return Ok(port.varying.slot) };
    let (first, len) = describe(builtin).ok_or_else(|| unsupported!("passing on the built-in {builtin:?}"))?;
    ensure!(port.scalar == Scalar::F32 && port.varying.slot < len, "the built-in {builtin:?} has the wrong type");
    Ok(first + port.varying.slot)
}

fn at_slot(op: Op, slot: u16) -> NewInst {
    NewInst::from(op).with(Varying { slot, ..Varying::default() })
}

impl Importer<'_> {
    pub(super) fn load_linked(&mut self, op: Op, port: Port, vertex: Value) -> Result<Value> {
        ensure!(self.source.stage != Stage::Mesh, "a mesh shader cannot read its outputs");
        let (slot, vertex) = (first_slot(port)?, self.reach_or_zero(vertex));
        ensure!(
            slot < slot::PATCH || op == Op::LoadPatch || self.source.stage == Stage::TessEval,
            "this stage has no patch input"
        );
        let word = self.ir.value(at_slot(op, slot), Type::B32, &[vertex]);
        Ok(match port.scalar {
            _ if port.varying.wide => {
                let high = self.ir.value(at_slot(op, slot + 1), Type::B32, &[vertex]);
                self.ir.pack(word, high)
            }
            Scalar::F16 => resize_float(&mut self.ir, word, Type::B16),
            scalar => truncate(&mut self.ir, word, scalar),
        })
    }

    /// Other invocations write the neighbouring slots, so a dynamic index picks a store and never a value.
    pub(super) fn store_ports(&mut self, pointer: &Pointer, run: Run) -> Result<()> {
        let (len, vertex) = (self.spend_on(run.ty)?, self.reach_or_zero(pointer.base));
        for choice in self.choices(pointer)? {
            self.spend(len as usize)?;
            if pointer.dynamic.is_some() {
                let chosen = self.is_chosen(pointer, choice);
                self.ir.begin_if(chosen, Modifiers::NONE);
            }
            for index in 0..len {
                let port = self.tables.storage.ports[(pointer.root + pointer.offset + choice + index) as usize];
                ensure!(port.linked == Some(Op::LoadPatch), "an input cannot be written");
                let value = self.scalar_in(run, index);
                if self.ir.ty(value) == port.scalar.ir() {
                    self.store_port(port, vertex, value)?;
                }
            }
            if pointer.dynamic.is_some() {
                self.ir.end_if();
            }
        }
        Ok(())
    }

    fn store_port(&mut self, port: Port, vertex: Value, mut value: Value) -> Result<()> {
        let is_mesh = self.source.stage == Stage::Mesh;
        let first = match super::mesh::primitive_output(port).filter(|_| is_mesh) {
            Some(place) => place,
            None => {
                Varying { slot: first_slot(port)?, per_primitive: port.varying.per_primitive, ..Varying::default() }
            }
        };
        if is_mesh && port.is_distance() {
            let ports = 0..self.tables.storage.ports.len();
            self.spend(ports.len())?;
            self.count_distances(ports, |other| other.builtin == port.builtin)?;
        }
        if port.scalar == Scalar::Bool {
            let one = self.ir.uint(1);
            value = self.ir.select(value, one, self.zero);
        }
        self.each_slot(port, first.slot, value, |importer, slot, value| {
            let word = resize_float(&mut importer.ir, value, Type::B32);
            importer.ir.effect(NewInst::from(Op::StorePatch).with(Varying { slot, ..first }), &[vertex, word]);
        });
        Ok(())
    }

    /// Pointers to each vertex of an array, with the number of scalars before it.
    fn each_vertex(&mut self, pointer: &Pointer) -> Result<Vec<(Pointer, u32)>> {
        let (len, whole) = (self.spend_on(pointer.ty)?, self.tables.types[pointer.ty]);
        let at = |vertex| Pointer { place: Place::Ports, ty: whole.element, base: self.ir.uint(vertex), ..*pointer };
        Ok((0..whole.count.min(len)).map(at).zip((0..len).step_by((len / whole.count).max(1) as usize)).collect())
    }

    #[inline(never)]
    pub(super) fn load_vertices(&mut self, pointer: &Pointer) -> Result<Run> {
        let (vertices, run) = (self.each_vertex(pointer)?, self.next_run(pointer.ty));
        vertices.iter().try_for_each(|(vertex, _)| self.load_slots(vertex, None).map(drop))?;
        Ok(run)
    }

    #[inline(never)]
    pub(super) fn store_vertices(&mut self, pointer: &Pointer, run: Run) -> Result<()> {
        let vertices = self.each_vertex(pointer)?;
        vertices
            .iter()
            .try_for_each(|(vertex, first)| self.store_ports(vertex, Run { ty: vertex.ty, start: run.start + first }))
    }

    /// Ends a vertex or a primitive.
    pub fn emit_geometry(&mut self, inst: Instruction<'_>) -> Result<()> {
        self.expect_stage(Stage::Geometry, "emitting")?;
        // Only the first stream is rasterised, and nothing else could see the others.
        if matches!(inst.op(), Spv::EmitStreamVertex | Spv::EndStreamPrimitive) && self.literal(inst.word(0))? != 0 {
            return Ok(());
        }
        if matches!(inst.op(), Spv::EndPrimitive | Spv::EndStreamPrimitive) {
            self.ir.effect(Op::EndPrimitive, &[]);
            return Ok(());
        }
        let count = self.tables.storage.ports.len();
        self.spend(count)?;
        ensure!(count < usize::from(u16::MAX / 2), "there are too many inputs and outputs");
        self.tables.storage.emitted_slots.resize(count, None);
        self.read_outputs()?;
        for place in 0..self.tables.storage.written.len() {
            let index = self.tables.storage.written[place];
            self.store_output(self.tables.storage.ports[index], 2 * index as u16);
        }
        self.ir.effect(Op::EmitVertex, &[]);
        Ok(())
    }
}

impl Storage {
    /// Only at the end is it known which outputs a geometry shader writes, and so where the cull distances start. Until
    /// then its stores name half-ports in place of slots.
    pub fn settle_emitted_outputs(&self, shader: &mut Shader) {
        if self.emitted_slots.is_empty() {
            return;
        }
        shader.rewrite_order(&mut Vec::new(), |shader, _, insts| {
            for &inst in insts {
                if shader.op(inst) == Op::StoreOutput {
                    let varying = shader.immediate::<Varying>(inst);
                    let Some(first) = self.emitted_slots[usize::from(varying.slot / 2)] else { continue };
                    shader.set(inst, Immediate(Varying { slot: first + varying.slot % 2, ..varying }.pack()));
                }
                shader.order.push(inst);
            }
        });
    }
}
