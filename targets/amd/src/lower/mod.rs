//! Rewrites descriptors, images, inputs and outputs in the hardware's terms, while the IR is still mid-level, so that
//! the optimiser sees the arithmetic behind them.

mod descriptors;
mod features;
mod fragment_inputs;
mod fragment_outputs;
mod geometry;
mod geometry_rings;
mod image;
mod lds;
mod mesh;
mod primitive_id;
mod subgroup;
mod system_values;
mod task;
mod tessellation;
mod vertex_inputs;
mod vertex_outputs;

use crate::Amd;
use crate::abi::{Abi, Argument};
use crate::code::native;
use crate::isa::program::{self, ADDRESS_HIGH, UserData};
use crate::isa::{self, Device, Generation, Program};
use kiln_engine::ir::*;
use kiln_engine::pipeline::Stage;
use kiln_engine::store::NewInst;
use kiln_engine::{Error, Result, Shader, System, Value};
use kiln_passes::build::{Builder, NativeArithmetic, Variable};
use kiln_passes::lowering::{Abstract, Lowering, Setup, Values};
use kiln_passes::rebuild::{self, RebuildQuery, RebuildScratch};

pub struct Lower {
    device: &'static Device,
    arithmetic: NativeArithmetic,
}

impl Lower {
    pub fn new(Amd { device }: Amd) -> Lower {
        Lower { device, arithmetic: NativeArithmetic::new(|op, result, first| is_native(device, op, result, first)) }
    }
}

impl System for Lower {
    const NAME: &'static str = "lower";
    const REBUILDS: bool = true;
    type Query<'a> = RebuildQuery<'a>;
    type Scratch = RebuildScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut RebuildScratch, spare: &mut Shader) -> Result<()> {
        let device = self.device;
        shader.with_resource(|shader, setup: &mut Setup| {
            let program = start_program(device, &shader.info, setup)?;
            shader.info.subgroup_size = program.wave_size;
            let mut lowerer = Lowerer {
                device,
                setup,
                arithmetic: &self.arithmetic,
                abi: Abi { arguments: Vec::with_capacity(16), ..Abi::new(program) },

                descriptors: Default::default(),
                last_buffer: None,
                vertex_inputs: [Value::NONE; slot::GENERIC_COUNT as usize],
                slots: [Value::NONE; slot::COUNT as usize],
                output_kinds: [ScalarKind::Float; 8],
                centre_is_used: [None; 2],
                stage: shader.info.merged_with.unwrap_or(shader.info.stage),
                patches: Default::default(),
                emitter: Default::default(),
                meshlet: Default::default(),
                counts: None,
            };
            rebuild::lower(shader, spare, scratch, &mut lowerer)?;
            let abi = lowerer.abi;
            shader.with_resource(|_, resource: &mut Abi| *resource = abi);
            Ok(())
        })
    }
}

fn start_program(device: &'static Device, info: &Info, setup: &Setup) -> Result<Program> {
    let is_dispatched = matches!(info.stage, Stage::Compute | Stage::Task);
    let small = is_dispatched && info.workgroup_invocations() <= 32;
    let ngg = match info.stage {
        Stage::Geometry if info.is_copy_shader => false,
        Stage::Geometry => Amd { device }.has_ngg_for(info.geometry, info.merged_with == Some(Stage::TessEval)),
        stage => device.ngg && stage != Stage::TessControl,
    };
    // The rings of a geometry shader without NGG are laid out for 64 lanes.
    let has_choice = device.wave32 && (ngg || info.stage != Stage::Geometry);
    let wanted = setup.required_wave_size(info.stage, if has_choice { &[32, 64] } else { &[64] })?.or(setup.wave_size);
    let wave_size = if has_choice { wanted.unwrap_or(if small { 32 } else { 64 }) } else { 64 };
    let wave_size = features::matrix_wave_size(device, info)?.unwrap_or(wave_size);
    let stage = match info.stage {
        stage if !features::has_stage(device, stage) => {
            return Err(Error::unsupported(format_args!("{} shaders on {device}", stage.name())));
        }
        Stage::Compute | Stage::Task => program::Stage::Compute(program::Compute {
            workgroup_size: info.workgroup_size,
            wgp_mode: device.wgp,
            is_task: info.stage == Stage::Task,
            ..Default::default()
        }),
        Stage::Vertex | Stage::TessControl | Stage::TessEval | Stage::Geometry | Stage::Mesh => {
            check_arrangement(device, info)?;
            program::Stage::Vertex(program::Vertex {
                ngg,
                tessellation: tessellation::modes(info)?,
                feeds: info.feeds.map(|stage| match stage {
                    Stage::TessControl => program::Feeds::Hull,
                    _ => program::Feeds::Geometry(info.output_words.into()),
                }),
                ..Default::default()
            })
        }
        Stage::Fragment => program::Stage::Pixel(program::Pixel {
            early_tests: info.fragment.early_tests,
            post_depth_coverage: info.fragment.post_depth_coverage,
            per_sample: setup.state.may_multisample() && (info.fragment.per_sample || setup.state.sample_shading),
            ..Default::default()
        }),
    };
    if is_dispatched && info.workgroup_invocations() > 1024 {
        return Err(Error::limit(format_args!(
            "a workgroup of {} invocations; 1024 fit",
            info.workgroup_invocations()
        )));
    }
    if info.shared_bytes > device.lds_limit {
        let (needed, limit) = (info.shared_bytes, device.lds_limit);
        return Err(Error::limit(format_args!("{needed} bytes of shared memory; {device} has {limit}")));
    }
    let float_mode = crate::code::float_mode(info.fp_mode);
    Ok(Program { lds_bytes: info.shared_bytes, float_mode, ..Program::new(device, stage, wave_size) })
}

/// IR text may have its stages merged or apart in another way than the chip runs them.
fn check_arrangement(device: &Device, info: &Info) -> Result<()> {
    let follows = matches!(info.stage, Stage::TessControl | Stage::Geometry) && !info.is_copy_shader;
    let fits = info.merged_with.is_some() == (follows && device.merged_stages)
        && (info.feeds.is_none() || !device.merged_stages && matches!(info.stage, Stage::Vertex | Stage::TessEval))
        && (!info.is_copy_shader || !device.attribute_ring && info.stage == Stage::Geometry);
    if fits { Ok(()) } else { Err(Error::invalid(format_args!("the shader has not been linked for {device}"))) }
}

struct Lowerer<'a> {
    device: &'static Device,
    setup: &'a Setup,
    arithmetic: &'a NativeArithmetic,
    abi: Abi,
    descriptors: descriptors::Descriptors,
    last_buffer: Option<vertex_inputs::VertexBuffer>,
    vertex_inputs: [Value; slot::GENERIC_COUNT as usize],
    /// The outputs, or `Value::NONE`.
    slots: [Value; slot::COUNT as usize],
    output_kinds: [ScalarKind; 8],
    /// With perspective and without, once it is known.
    centre_is_used: [Option<bool>; 2],
    /// The stage whose code is being lowered.
    stage: Stage,
    patches: tessellation::Patches,
    emitter: geometry::Emitter,
    meshlet: mesh::Meshlet,
    /// What a task or mesh shader has given `set_counts`.
    counts: Option<[Variable; 3]>,
}

impl Lowerer<'_> {
    fn wave_size(&self) -> u32 {
        self.abi.program.wave_size
    }

    fn argument(&mut self, b: &mut Builder<'_>, argument: Argument) -> Value {
        let arguments = &mut self.abi.arguments;
        let index = arguments.iter().position(|&known| known == argument).unwrap_or_else(|| {
            arguments.push(argument);
            arguments.len() - 1
        });
        let op = if argument.is_per_lane() { Op::LaneArgument } else { Op::Argument };
        b.value(NewInst::from(op).with(index as u64), Type::B32, &[])
    }

    fn user(&mut self, b: &mut Builder<'_>, data: UserData) -> Value {
        self.argument(b, Argument::User(data))
    }

    /// The 64-bit address behind a 32-bit pointer.
    fn pointer(&mut self, b: &mut Builder<'_>, data: UserData) -> Value {
        let low = self.user(b, data);
        widen_pointer(b, low)
    }

    #[inline(never)]
    fn rewrite(&mut self, b: &mut Builder<'_>, inst: &Abstract<'_>, results: &mut Values) -> Result<()> {
        let (new, operands) = (inst.inst, inst.operands);
        let ty = inst.results.first().map_or(Type::B32, |&result| inst.source.ty(result));
        let value = match new.opcode.op {
            Op::LoadInvariant | Op::Load | Op::Store | Op::Atomic | Op::BufferSize => {
                return self.memory(b, inst, results);
            }
            Op::ImageSample | Op::ImageRead | Op::ImageLoad | Op::ImageStore | Op::ImageAtomic => {
                return self.with_uniform_descriptors(b, operands, results, |lowerer, b, operands, results| {
                    lowerer.image(b, inst, operands, results)
                });
            }
            Op::Descriptor => self.descriptor(b, new, operands[0])?,
            Op::SystemValue => self.system_value(b, Packed::unpack(new.immediate), operands),
            Op::LoadInput | Op::Interpolate => {
                let varying = Varying::unpack(new.immediate);
                if varying.per_primitive {
                    self.place_vertex_attributes(inst.source);
                }
                let value = match self.stage {
                    Stage::Vertex => self.vertex_inputs[usize::from(varying.slot % slot::GENERIC_COUNT)],
                    _ => self.fragment_input(b, varying, operands)?,
                };
                if ty == Type::B16 { b.convert(Op::FToF, ty, value) } else { value }
            }
            Op::Barycentric => {
                results.extend(self.barycentric(b, inst.source, Packed::unpack(new.immediate), operands));
                return Ok(());
            }
            Op::LoadLinked | Op::LoadPatch => {
                let word = Varying::unpack(new.immediate).slot;
                match self.stage {
                    Stage::Geometry if b.shader.info.is_copy_shader => self.load_emitted(b, word),
                    Stage::Geometry => self.geometry_input(b, operands[0], word),
                    _ if let Some(value) = self.own_input(b, inst.source, inst.results[0]) => value,
                    _ => self.load_from_patch(b, new.opcode.op, operands[0], word),
                }
            }
            op @ (Op::StorePatch | Op::EmitVertex | Op::EndPrimitive | Op::SetCounts | Op::NextStage) => {
                match op {
                    Op::StorePatch if self.stage == Stage::Mesh => {
                        self.store_to_mesh(b, operands[0], Packed::unpack(new.immediate), operands[1])
                    }
                    Op::SetCounts => self.set_counts(b, operands)?,
                    Op::StorePatch => {
                        self.store_to_patch(b, operands[0], Varying::unpack(new.immediate).slot, operands[1])
                    }
                    Op::EmitVertex => self.emit_vertex(b),
                    Op::EndPrimitive => self.end_primitive(b),
                    _ => self.next_stage(b),
                }
                return Ok(());
            }
            _ => self.subgroup(b, new, ty, operands),
        };
        results.push(value);
        Ok(())
    }

    fn store_output(&mut self, b: &mut Builder<'_>, varying: Varying, value: Value) {
        let value = if b.ty(value) == Type::B16 { b.convert(Op::FToF, Type::B32, value) } else { value };
        if b.shader.producer(value) != Op::Undef {
            self.slots[usize::from(varying.slot)] = value;
        }
        if let Some(kind) = self.output_kinds.get_mut(usize::from(varying.slot / 4)) {
            *kind = varying.kind;
        }
    }

    fn vertex_state(&mut self) -> &mut program::Vertex {
        let program::Stage::Vertex(vertex) = &mut self.abi.program.stage else {
            unreachable!("a stage before the rasteriser")
        };
        vertex
    }

    fn slot(&self, slot: u16) -> Value {
        self.slots[usize::from(slot)]
    }

    fn location(&self, first_slot: u16) -> [Value; 4] {
        std::array::from_fn(|channel| self.slot(first_slot + channel as u16))
    }
}

fn widen_pointer(b: &mut Builder<'_>, low: Value) -> Value {
    let high = b.uint(ADDRESS_HIGH);
    b.pack(low, high)
}

/// A vector instruction that the mid-level IR has no name for.
fn alu(b: &mut Builder<'_>, op: isa::Op, operands: &[Value]) -> Value {
    b.value(native(Op::Native, op), Type::of_bits(op.info().dst[0].ty.bits()), operands)
}

/// Exports the channels that are not `Value::NONE`.
fn export(b: &mut Builder<'_>, mut control: isa::control::Export, channels: [Value; 4]) {
    let lanes_per_value = 1 + u8::from(control.compr);
    for (index, _) in channels.iter().enumerate().filter(|(_, value)| value.is_some()) {
        control.enable |= (2 * lanes_per_value - 1) << (index as u8 * lanes_per_value);
    }
    let operands = channels.map(|value| if value.is_some() { value } else { b.undef(Type::B32) });
    b.effect(native(Op::NativeEffect, isa::Op::exp).with(control.pack()), &operands);
}

/// Whether selection takes the arithmetic as it is.
fn is_native(device: &Device, op: Op, result: Type, first: Type) -> bool {
    use Op::*;
    if (result == Type::B16 || first == Type::B16) && op.is(Traits::FLOAT) && !device.alu16 {
        return matches!(op, FToF | FToHalfEven | FToHalfZero | FNeg | FAbs)
            && result != Type::B64
            && first != Type::B64;
    }
    let narrow = result != Type::B64 && first != Type::B64;
    match op {
        UDiv | IDiv | URem | IRem | IMod | FDiv | FPow | FSign | SUDot4 => false,
        IAdd | ISub | Shl | UShr | IShr | IEq | INe | ILt | IGe | ULt | UGe | Select | Low | High | Pack => true,
        SDot4 => device.has(isa::Op::v_dot4_i32_i8) || device.has(isa::Op::v_dot4_i32_iu8),
        UDot4 => device.has(isa::Op::v_dot4_u32_u8),
        UAddSat | USubSat => device.generation >= Generation::Gfx8,
        IAddSat => device.has(isa::Op::v_add_nc_i32),
        FRcp | FRsq | FSqrt => narrow,
        FFloor | FCeil | FTrunc | FRoundEven | FFract => narrow || device.has(isa::Op::v_floor_f64),
        FToF | FToHalfEven | FToHalfZero => result == Type::B32 || first == Type::B32,
        FToI | FToU => result == Type::B32 && first != Type::B16,
        IToF | UToF => first == Type::B32 && result != Type::B16,
        _ => narrow || op.is(Traits::FLOAT),
    }
}

impl Lowering for Lowerer<'_> {
    fn arithmetic(&self) -> &NativeArithmetic {
        self.arithmetic
    }

    fn begin(&mut self, b: &mut Builder<'_>, source: &Shader) -> Result<()> {
        features::check(self.device, source)?;
        self.plan_descriptors(source)?;
        match source.info.stage {
            Stage::TessControl => self.begin_hull(b, source)?,
            Stage::Geometry if !source.info.is_copy_shader => self.begin_geometry(b, source)?,
            Stage::Vertex | Stage::TessEval if source.info.feeds.is_none() => self.begin_vertex(b),
            Stage::Task => self.begin_counts(b),
            Stage::Mesh => self.begin_mesh(b, source)?,
            _ => {}
        }
        if self.stage == Stage::Vertex {
            self.fetch_vertex(b, source)?;
        }
        Ok(())
    }

    fn lower(&mut self, b: &mut Builder<'_>, inst: &Abstract<'_>, results: &mut Values) -> Result<()> {
        match inst.inst.opcode.op {
            Op::LoadInvariant | Op::Load | Op::Store if descriptors::is_lowered_access(b, inst) => {
                descriptors::copy_access(b, inst, inst.operands, results)
            }
            Op::StoreOutput => self.store_output(b, Packed::unpack(inst.inst.immediate), inst.operands[0]),
            _ => return self.rewrite(b, inst, results),
        }
        Ok(())
    }

    fn end(&mut self, b: &mut Builder<'_>) -> Result<()> {
        match (self.stage, b.shader.info.feeds) {
            (_, Some(Stage::TessControl)) => self.feed_hull(b),
            (_, Some(_)) => self.feed_geometry(b),
            (Stage::TessControl, _) => self.end_hull(b),
            (Stage::Geometry, _) if !b.shader.info.is_copy_shader => return self.end_geometry(b),
            (Stage::Vertex | Stage::TessEval | Stage::Geometry, _) => return self.export_vertex(b),
            (Stage::Task, _) => self.end_task(b),
            (Stage::Mesh, _) => return self.end_mesh(b),
            (Stage::Fragment, _) => return self.export_fragment(b),
            (Stage::Compute, _) => {}
        }
        Ok(())
    }
}
