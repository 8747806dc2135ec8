//! Inputs and outputs. Inputs are read where they are used; outputs are variables that the last block stores.

use super::{Place, Pointer};
use crate::importer::Importer;
use crate::math::{resize_float, sign_extend, truncate};
use crate::module::{Instruction, Module, NONE};
use crate::types::{Class, Scalar, TypeRef};
use kiln_engine::ir::{Interpolation, Op, SamplePoint, ScalarKind, Type, Varying, VertexInput, slot};
use kiln_engine::pipeline::Stage;
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
use kiln_passes::build::Variable;
use spirv::{BuiltIn, Decoration, GlslStd450Op as Glsl, StorageClass};

/// One scalar of an input or output, or what decorations say about the scalars to come.
#[derive(Clone, Copy, Default)]
pub struct Port {
    pub builtin: Option<BuiltIn>,
    /// For a built-in, `slot` counts its scalars.
    pub varying: Varying,
    pub scalar: Scalar,
    pub interpolation: Interpolation,
    is_flat: bool,
    is_per_vertex: bool,
    pub is_invariant: bool,
    is_second_source: bool,
    is_per_patch: bool,
    /// The operation that reads it, if it passes between the stages before the rasteriser by way of memory.
    pub linked: Option<Op>,
    /// Of any other output.
    pub variable: Option<Variable>,
    /// Of an input: its value when it was last read.
    loaded: Value,
}

/// A place to interpolate at, with the operands that it takes.
pub type At = (SamplePoint, [Value; 2]);

/// How far locations have been handed out.
#[derive(Clone, Copy, Default)]
struct Cursor {
    location: Option<u32>,
    component: u32,
}

fn decorate(module: &Module, id: u32, member: u32, port: &mut Port, cursor: &mut Cursor) -> Result<()> {
    for decorated in module.decorations(id).filter(|decorated| decorated.member == member) {
        match decorated.decoration() {
            Some(Decoration::Location) => cursor.location = Some(decorated.value),
            Some(Decoration::Component) => cursor.component = decorated.value.min(3),
            Some(Decoration::Index) => port.is_second_source = decorated.value != 0,
            Some(Decoration::BuiltIn) => {
                let builtin =
                    BuiltIn::from_u32(decorated.value).ok_or_else(|| unsupported!("built-in {}", decorated.value))?;
                (port.builtin, port.varying.slot) = (Some(builtin), 0);
            }
            Some(Decoration::Patch) => port.is_per_patch = true,
            Some(Decoration::Flat) => port.is_flat = true,
            Some(Decoration::PerPrimitiveEXT) => (port.varying.per_primitive, port.is_flat) = (true, true),
            Some(Decoration::NoPerspective) => port.interpolation.no_perspective = true,
            Some(Decoration::Centroid) => port.interpolation.point = SamplePoint::Centroid,
            Some(Decoration::Sample) => port.interpolation.point = SamplePoint::Sample,
            Some(Decoration::PerVertexKHR) => port.is_per_vertex = true,
            Some(Decoration::Invariant) => port.is_invariant = true,
            _ => {}
        }
    }
    Ok(())
}

impl Importer<'_> {
    /// Declares the vertex inputs and initialised outputs, whether they are used or not.
    pub(super) fn declare_interface(&mut self) -> Result<()> {
        let is_vertex = self.source.stage == Stage::Vertex;
        for &id in self.entry.interface {
            let inst = self.declaration(id)?;
            let is_distance = || {
                let builtin = self.module.decoration(id, Decoration::BuiltIn);
                builtin == Some(BuiltIn::ClipDistance as u32) || builtin == Some(BuiltIn::CullDistance as u32)
            };
            match StorageClass::from_u32(inst.word(2)) {
                Some(StorageClass::Input) if is_vertex || is_distance() => self.resolve(id)?,
                // A vertex may be emitted before the walk comes to the code that writes it.
                Some(StorageClass::Output) if inst.word(3) != 0 || self.source.stage == Stage::Geometry => {
                    self.resolve(id)?
                }
                _ => {}
            }
        }
        let (inputs, ports) = (&mut self.ir.info().vertex_inputs, &self.tables.storage.ports);
        for port in ports.iter().filter(|port| is_vertex && port.builtin.is_none() && port.variable.is_none()) {
            let Varying { slot, kind, wide, .. } = port.varying;
            let input =
                VertexInput { location: (slot / 4).into(), components: (slot % 4) as u8 + 1 + u8::from(wide), kind };
            match inputs.binary_search_by_key(&input.location, |known| known.location) {
                Ok(place) => inputs[place].components = inputs[place].components.max(input.components),
                Err(place) => inputs.insert(place, input),
            }
        }
        Ok(())
    }

    pub(super) fn interface_variable(
        &mut self,
        inst: Instruction<'_>,
        ty: TypeRef,
        class: StorageClass,
    ) -> Result<Pointer> {
        let (mut port, mut cursor, first) = (Port::default(), Cursor::default(), self.tables.storage.ports.len());
        decorate(self.module, inst.result(), NONE, &mut port, &mut cursor)?;
        port.linked = super::linked::reading_operation(self.source.stage, class, port.builtin);
        let block = self.tables.types.without_arrays(ty).0.id;
        port.is_per_patch |= matches!(port.builtin, Some(BuiltIn::TessLevelOuter | BuiltIn::TessLevelInner))
            || self.module.decorations(block).any(|found| found.decoration() == Some(Decoration::Patch));
        let has_vertices = port.linked.is_some() && !port.is_per_patch;
        let whole = &self.tables.types[ty];
        ensure!(!has_vertices || whole.class == Class::Array, "%{} is not an array of vertices", inst.result());
        let one = if has_vertices { whole.element } else { ty };
        ensure!(
            self.tables.types[one].len <= 3 * u32::from(slot::COUNT),
            "%{} is too large for an input or output",
            inst.result()
        );
        self.add_ports(one, &mut port, &mut cursor)?;
        if port.linked.is_some() {
            return Ok(Pointer::new(if has_vertices { Place::Vertices } else { Place::Ports }, ty, first as u32));
        }
        if class == StorageClass::Input {
            self.count_distances(first..self.tables.storage.ports.len(), |_, _| true)?;
            return Ok(Pointer::new(Place::Ports, ty, first as u32));
        }
        ensure!(!self.source.stage.has_workgroups(), "compute and task shaders have no outputs");
        let variables = self.new_variables(ty, 0)?;
        for (index, port) in (variables..).zip(&mut self.tables.storage.ports[first..]) {
            port.variable = Some(Variable(index));
        }
        self.initialise(inst, Pointer::new(Place::Variables, ty, variables))
    }

    fn add_ports(&mut self, ty: TypeRef, port: &mut Port, cursor: &mut Cursor) -> Result<()> {
        let ty = self.tables.types[ty];
        match ty.class {
            _ if ty.len == 0 => {}
            Class::Struct => {
                self.spend(ty.count as usize * self.module.decorations(ty.id).count())?;
                for index in 0..ty.count {
                    let mut member = *port;
                    cursor.component = 0;
                    decorate(self.module, ty.id, index, &mut member, cursor)?;
                    self.add_ports(self.tables.types.part(ty.this, index)?.0, &mut member, cursor)?;
                }
            }
            Class::Array if port.is_per_vertex => {
                ensure!(ty.count <= 3, "a per-vertex input has more than three vertices");
                let start = *cursor;
                for vertex in 1..=ty.count as u8 {
                    let varying = Varying { vertex, ..port.varying };
                    *cursor = start;
                    self.add_ports(
                        ty.element,
                        &mut Port { varying, is_flat: true, is_per_vertex: false, ..*port },
                        cursor,
                    )?;
                }
            }
            Class::Array | Class::Matrix => (0..ty.count).try_for_each(|_| self.add_ports(ty.element, port, cursor))?,
            Class::Scalar | Class::Vector => {
                let (scalar, wide) = (ty.scalar, ty.scalar.bits() == 64);
                let integer = if ty.signed { ScalarKind::Sint } else { ScalarKind::Uint };
                let kind = if scalar.is_float() { ScalarKind::Float } else { integer };
                let slots = if wide { 2 } else { 1 };
                if port.builtin.is_none() {
                    port.varying.slot = self.place(port, cursor, ty.len * u32::from(slots))?;
                    ensure!(scalar != Scalar::Bool, "a Boolean cannot be an input or output");
                }
                for _ in 0..ty.len {
                    self.tables.storage.ports.push(Port {
                        varying: Varying { kind, wide, ..port.varying },
                        scalar,
                        ..*port
                    });
                    port.varying.slot += slots;
                }
            }
            _ => return Err(invalid!("type %{} cannot be an input or output", ty.id)),
        }
        Ok(())
    }

    /// Gives a vector of `slots` slots its first one.
    fn place(&self, port: &Port, cursor: &mut Cursor, slots: u32) -> Result<u16> {
        let location = cursor.location.ok_or_else(|| invalid!("an input or output has no location"))?;
        let (first, end) = match port.is_second_source {
            _ if port.is_per_patch && port.linked.is_some() => (slot::PATCH_GENERIC, slot::LINKED_COUNT),
            true => (slot::SECOND_COLOR, slot::SECOND_COLOR + 4),
            false => (0, slot::GENERIC_COUNT),
        };
        let first = u64::from(first) + u64::from(location) * 4 + u64::from(cursor.component);
        ensure!(first + u64::from(slots) <= end.into(), "location {location} is out of range");
        cursor.location = Some(location + (cursor.component + slots).div_ceil(4));
        Ok(first as u16)
    }

    /// Counts the clip and cull distances of the arrays that are in use.
    pub(super) fn count_distances(
        &mut self,
        ports: std::ops::Range<usize>,
        is_used: impl Fn(&mut Self, Port) -> bool,
    ) -> Result<()> {
        for builtin in [BuiltIn::ClipDistance, BuiltIn::CullDistance] {
            let (mut count, mut any_used) = (0, false);
            for index in ports.clone() {
                let port = self.tables.storage.ports[index];
                if port.builtin == Some(builtin) {
                    (count, any_used) = (count.max(port.varying.slot + 1), any_used || is_used(self, port));
                }
            }
            let info = self.ir.info();
            if any_used {
                let counted =
                    if builtin == BuiltIn::ClipDistance { &mut info.clip_distances } else { &mut info.cull_distances };
                *counted = count.min(9) as u8;
                ensure!(info.clip_distances + info.cull_distances <= 8, "more than eight clip and cull distances");
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn load_port(&mut self, index: u32, vertex: Value, at: Option<At>) -> Result<Value> {
        let port = self.tables.storage.ports[index as usize];
        if let Some(op) = port.linked {
            return self.load_linked(op, port, vertex);
        }
        if at.is_none() && port.loaded.is_some() && self.ir.is_in_scope(port.loaded) {
            return Ok(port.loaded);
        }
        let value = match port.builtin {
            Some(builtin) => self.load_builtin(builtin, port, at)?,
            None if !matches!(self.source.stage, Stage::Vertex | Stage::Fragment) => {
                return Err(invalid!("this stage has no such input"));
            }
            None => self.load_varying(port, at),
        };
        if at.is_none() && port.builtin != Some(BuiltIn::HelperInvocation) {
            self.tables.storage.ports[index as usize].loaded = value;
        }
        Ok(value)
    }

    pub(super) fn barycentric(&mut self, mut interpolation: Interpolation, at: Option<At>) -> [Value; 2] {
        if let (None, Some((recent, weights))) = (at, self.tables.storage.recent_weights)
            && recent == interpolation
            && self.ir.is_in_scope(weights[0])
        {
            return weights;
        }
        self.ir.info().fragment.per_sample |= interpolation.point == SamplePoint::Sample;
        let (point, operands) = at.unwrap_or((interpolation.point, [Value::NONE; 2]));
        interpolation.point = point;
        let operands = &operands[..operands.iter().filter(|operand| operand.is_some()).count()];
        let weights = self.ir.values(NewInst::from(Op::Barycentric).with(interpolation), Type::B32, 2, operands);
        self.tables.storage.recent_weights = Some((interpolation, [weights[0], weights[1]]));
        [weights[0], weights[1]]
    }

    pub(super) fn load_varying(&mut self, port: Port, at: Option<At>) -> Value {
        let Port { varying, scalar, .. } = port;
        if self.source.stage == Stage::Fragment && !port.is_flat && matches!(scalar, Scalar::F16 | Scalar::F32) {
            let weights = self.barycentric(port.interpolation, at);
            return self.ir.value(NewInst::from(Op::Interpolate).with(varying), scalar.ir(), &weights);
        }
        let mut load =
            |slot, ty| self.ir.value(NewInst::from(Op::LoadInput).with(Varying { slot, ..varying }), ty, &[]);
        if varying.wide {
            let [low, high] = [0, 1].map(|half| load(varying.slot + half, Type::B32));
            return self.ir.pack(low, high);
        }
        let value = load(varying.slot, scalar.ir());
        truncate(&mut self.ir, value, scalar)
    }

    pub fn interpolate_at(&mut self, inst: Instruction<'_>, function: Glsl) -> Result<()> {
        self.expect_stage(Stage::Fragment, "interpolation")?;
        let pointer = self.pointer(inst.word(4))?;
        ensure!(pointer.place == Place::Ports, "only inputs can be interpolated");
        let at = match function {
            Glsl::InterpolateAtCentroid => (SamplePoint::Centroid, [Value::NONE; 2]),
            Glsl::InterpolateAtSample => (SamplePoint::AtSample, [self.uint(inst.word(5))?, Value::NONE]),
            _ => {
                let offset = self.vector(inst.word(5))?;
                ensure!(offset.scalar.is_float() && offset.len() == 2, "the offset is not two floats");
                (SamplePoint::AtOffset, [0, 1].map(|axis| resize_float(&mut self.ir, offset[axis], Type::B32)))
            }
        };
        let run = self.load_slots(&pointer, Some(at))?;
        self.bind(inst.result(), run)
    }

    /// The final value of an output, if anything wrote it.
    pub(super) fn written(&mut self, port: Port) -> Option<Value> {
        let value = self.ir.read(port.variable?);
        (self.ir.shader.producer(value) != Op::Undef).then_some(value)
    }

    pub fn store_outputs(&mut self) -> Result<()> {
        let ports = 0..self.tables.storage.ports.len();
        if self.source.stage != Stage::Fragment {
            self.count_distances(ports.clone(), |importer, port| importer.written(port).is_some())?;
        }
        let mut stored = [false; slot::COUNT as usize];
        for index in ports {
            let port = self.tables.storage.ports[index];
            let Some(value) = self.written(port) else { continue };
            let slot = port.builtin.map_or(Ok(port.varying.slot), |builtin| self.output_slot(builtin, port))?;
            for taken in &mut stored[usize::from(slot)..][..1 + usize::from(port.varying.wide)] {
                ensure!(!std::mem::replace(taken, true), "two outputs overlap");
            }
            match self.tables.storage.emitted_slots.get_mut(index) {
                Some(emitted) => *emitted = Some(slot),
                None if self.source.stage == Stage::Geometry => {}
                None => self.store_output(port, slot, value),
            }
        }
        Ok(())
    }

    /// The one or two values that a port's slots hold.
    pub(super) fn slot_values(&mut self, port: Port, mut value: Value) -> impl Iterator<Item = Value> + use<> {
        if port.is_invariant {
            self.tables.invariance.outputs.push(value);
        }
        if port.varying.kind == ScalarKind::Sint {
            value = sign_extend(&mut self.ir, value, port.scalar);
        }
        let halves = if port.varying.wide { self.ir.unpack(value) } else { [value, Value::NONE] };
        halves.into_iter().filter(|half| half.is_some())
    }

    pub(super) fn store_output(&mut self, port: Port, first_slot: u16, value: Value) {
        for (slot, value) in (first_slot..).zip(self.slot_values(port, value)) {
            self.ir.effect(NewInst::from(Op::StoreOutput).with(Varying { slot, ..port.varying }), &[value]);
        }
    }
}
