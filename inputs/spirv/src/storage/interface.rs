//! The ports of inputs and outputs. Inputs are read where they are used.

use super::locals::Lifetime;
use super::outputs::Output;
use super::{Place, Pointer};
use crate::importer::{Importer, Run};
use crate::math::{resize_float, truncate};
use crate::module::{Instruction, Kind, Module, NONE};
use crate::types::{Class, Scalar, TypeRef};
use kiln_engine::ir::{Interpolation, Op, SamplePoint, ScalarKind, Type, Varying, VertexInput, slot};
use kiln_engine::pipeline::Stage;
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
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
    is_attribute: bool,
    /// Of an input, or of an output that is written: its value when it was last read.
    pub value: Value,
}

impl Port {
    pub fn is_distance(&self) -> bool {
        matches!(self.builtin, Some(BuiltIn::ClipDistance | BuiltIn::CullDistance))
    }
}

/// A place to interpolate at, with the operands that it takes.
pub type At = (SamplePoint, [Value; 2]);

/// How far locations have been handed out.
#[derive(Clone, Copy, Default)]
struct Cursor {
    location: Option<u32>,
    component: u32,
}

fn decorate(module: &Module<'_>, id: u32, member: u32, port: &mut Port, cursor: &mut Cursor) -> Result<()> {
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
            Some(Decoration::ViewportRelativeNV) => return Err(unsupported!("a layer relative to the viewport")),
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
        Ok(())
    }

    /// Notes that a vertex shader has an input in these slots.
    fn add_attribute(&mut self, slots: std::ops::Range<u16>, kind: ScalarKind) {
        let inputs = &mut self.ir.info().vertex_inputs;
        for location in slots.start / 4..slots.end.div_ceil(4) {
            let input =
                VertexInput { location: location.into(), components: (slots.end - location * 4).min(4) as u8, kind };
            match inputs.binary_search_by_key(&input.location, |known| known.location) {
                Ok(place) => inputs[place].components = inputs[place].components.max(input.components),
                Err(place) => inputs.insert(place, input),
            }
        }
    }

    pub(super) fn interface_variable(&mut self, inst: Instruction<'_>, ty: TypeRef, class: StorageClass) -> Result<()> {
        let (mut port, mut cursor, first) = (Port::default(), Cursor::default(), self.tables.storage.ports.len());
        decorate(&self.module, inst.result(), NONE, &mut port, &mut cursor)?;
        port.linked = super::linked::reading_operation(self.source.stage, class, port.builtin);
        port.is_attribute = self.source.stage == Stage::Vertex && class == StorageClass::Input;
        if port.linked.is_some() {
            let block = self.tables.types.without_arrays(ty).0.id;
            port.is_per_patch |= matches!(port.builtin, Some(BuiltIn::TessLevelOuter | BuiltIn::TessLevelInner))
                || self.module.decorations(block).any(|found| found.decoration() == Some(Decoration::Patch));
        }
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
        let end = self.tables.storage.ports.len();
        if port.linked.is_some() {
            let place = if has_vertices { Place::Vertices } else { Place::Ports };
            return self.bind_pointer(inst, Pointer::new(place, ty, first as u32));
        }
        if class == StorageClass::Input {
            if !ty.is_scalar_or_vector() || port.is_distance() {
                self.count_distances(first..end, |_| true)?;
            }
            return self.bind_as(inst.result(), Kind::Inputs, ty, first as u32);
        }
        ensure!(!self.source.stage.has_workgroups(), "compute and task shaders have no outputs");
        self.tables.storage.outputs.push(Output { variable: inst.result(), ty, ports: first..end });
        self.scalar_variable(inst, ty, Lifetime::SHADER)?;
        // A loop can emit a vertex before the store and again after it.
        if self.source.stage == Stage::Geometry { self.end_unwritten(inst.result()) } else { Ok(()) }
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
                    decorate(&self.module, ty.id, index, &mut member, cursor)?;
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
                let mut first = port.varying.slot;
                if port.builtin.is_none() {
                    first = self.place(port, cursor, ty.len * u32::from(slots))?;
                    ensure!(scalar != Scalar::Bool, "a Boolean cannot be an input or output");
                    if port.is_attribute {
                        self.add_attribute(first..first + ty.len as u16 * slots, kind);
                    }
                }
                // Four at once are quicker than the exact number, and a port is slow to copy just after a change.
                let ports = &mut self.tables.storage.ports;
                let start = ports.len();
                ports.extend(std::iter::repeat_n(&*port, 4));
                for (index, added) in (0..).zip(&mut ports[start..][..4]) {
                    (added.varying.kind, added.varying.wide, added.scalar) = (kind, wide, scalar);
                    added.varying.slot = first + index * slots;
                }
                ports.truncate(start + ty.len as usize);
                port.varying.slot = first + ty.len as u16 * slots;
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
        is_used: impl Fn(&Port) -> bool,
    ) -> Result<()> {
        for builtin in [BuiltIn::ClipDistance, BuiltIn::CullDistance] {
            let (mut count, mut any_used) = (0, false);
            for port in self.tables.storage.ports[ports.clone()].iter().filter(|port| port.builtin == Some(builtin)) {
                (count, any_used) = (count.max(port.varying.slot + 1), any_used || is_used(port));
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

    #[inline(never)]
    pub(super) fn load_ports(&mut self, first: u32, ty: TypeRef, vertex: Value, at: Option<At>) -> Result<Run> {
        let run = self.next_run(ty);
        for index in first..first + self.spend_on(ty)? {
            let value = self.load_port(index, vertex, at)?;
            self.scalars.push(value);
        }
        Ok(run)
    }

    #[inline(always)]
    pub(super) fn load_port(&mut self, index: u32, vertex: Value, at: Option<At>) -> Result<Value> {
        let known = self.tables.storage.ports[index as usize].value;
        if at.is_none() && known.is_some() && self.ir.is_in_scope(known) {
            return Ok(known);
        }
        let port = self.tables.storage.ports[index as usize];
        if let Some(op) = port.linked {
            return self.load_linked(op, port, vertex);
        }
        let value = match port.builtin {
            Some(builtin) => self.load_builtin(builtin, port, at)?,
            None if !matches!(self.source.stage, Stage::Vertex | Stage::Fragment) => {
                return Err(invalid!("this stage has no such input"));
            }
            None => self.load_varying(port, at),
        };
        if at.is_none() && port.builtin != Some(BuiltIn::HelperInvocation) {
            self.tables.storage.ports[index as usize].value = value;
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

    #[inline]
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
        ensure!(pointer.place == Place::Inputs, "only inputs can be interpolated");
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
}
