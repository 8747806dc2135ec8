//! Rewrites descriptors, images, inputs and outputs in the hardware's terms, while the IR is still mid-level, so that
//! the optimiser sees the arithmetic behind them. An `argument` is the uniform that its immediate names.

mod descriptors;
mod fragment_inputs;
mod fragment_outputs;
mod image;
mod memory;
mod subgroup;
mod vertex;

use crate::abi::{Abi, INSTANCE_ID, VERTEX_ID};
use crate::code::native;
use crate::isa::program::{self, Input};
use crate::isa::{self, Control, Field, device, special};
use kiln_engine::ir::*;
use kiln_engine::pipeline::Stage;
use kiln_engine::store::NewInst;
use kiln_engine::{Error, Result, Shader, System, Value};
use kiln_passes::build::{Builder, NativeArithmetic};
use kiln_passes::lowering::{Abstract, Bindings, Lowering, Setup, Values};
use kiln_passes::rebuild::{self, RebuildQuery, RebuildScratch};

pub struct Lower {
    arithmetic: NativeArithmetic,
}

impl Default for Lower {
    fn default() -> Lower {
        Lower { arithmetic: NativeArithmetic::new(is_native) }
    }
}

impl System for Lower {
    const NAME: &'static str = "lower";
    const REBUILDS: bool = true;
    type Query<'a> = RebuildQuery<'a>;
    type Scratch = RebuildScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut RebuildScratch, spare: &mut Shader) -> Result<()> {
        shader.with_resource(|shader, setup: &mut Setup| {
            let mut abi = Abi::default();
            abi.program.stage = start_stage(&shader.info)?;
            setup.required_wave_size(shader.info.stage, &[device::SIMD_WIDTH])?;
            abi.program.push_constant_bytes = shader.info.push_constant_bytes;
            abi.program.shared_bytes = shader.info.shared_bytes;
            shader.info.subgroup_size = device::SIMD_WIDTH;
            let mut lowerer = Lowerer {
                setup,
                arithmetic: &self.arithmetic,
                abi,
                bindings: setup.bindings(&shader.info),
                slots: [Value::NONE; slot::COUNT as usize],
                float_outputs: 0,
                attributes: [Value::NONE; slot::GENERIC_COUNT as usize],
                inputs: Default::default(),
                has_effects: false,
                kills: false,
                loads_images: false,
            };
            rebuild::lower(shader, spare, scratch, &mut lowerer)?;
            let mut abi = lowerer.abi;
            abi.program.constant_data.clone_from(&shader.info.constant_data);
            shader.with_resource(|_, resource: &mut Abi| *resource = abi);
            Ok(())
        })
    }
}

fn lacks(feature: impl std::fmt::Display) -> Error {
    Error::unsupported(format_args!("{feature} on {}", device::NAME))
}

fn start_stage(info: &Info) -> Result<program::Stage> {
    let (invocations, shared) = (info.workgroup_invocations(), info.shared_bytes);
    Ok(match info.stage {
        _ if info.fp_mode.toward_zero_32 || info.fp_mode.toward_zero_16_64 => {
            return Err(lacks("rounding toward zero"));
        }
        _ if info.fp_mode.keep_denormals_32 => return Err(lacks("preserving 32-bit denormals")),
        _ if info.must_flush & 1 != 0 => return Err(lacks("flushing 16-bit denormals")),
        Stage::Compute if invocations > device::MOST_THREADS => {
            return Err(Error::limit(format_args!(
                "a workgroup of {invocations} invocations; {} fit",
                device::MOST_THREADS
            )));
        }
        Stage::Compute if shared > device::SHARED_BYTES => {
            return Err(Error::limit(format_args!(
                "{shared} bytes of shared memory; {} has {}",
                device::NAME,
                device::SHARED_BYTES
            )));
        }
        Stage::Compute => program::Stage::Compute { workgroup_size: info.workgroup_size },
        Stage::Vertex => program::Stage::Vertex { outputs: Vec::new() },
        Stage::Fragment => program::Stage::Fragment(Default::default()),
        stage => return Err(lacks(format_args!("{} shaders", stage.name()))),
    })
}

/// Whether selection takes the arithmetic as it is.
fn is_native(op: Op, result: Type, first: Type) -> bool {
    use Op::*;
    match op {
        UDiv | IDiv | URem | IRem | IMod | IAbs | SDot4 | UDot4 | SUDot4 | BitSelect | FindLsb | IFindMsb => false,
        FDiv | FPow | FSign | FLdexp | FrexpMantissa | FrexpExponent => false,
        FSin | FCos | FSqrt => result == Type::B32,
        IAdd | ISub | Low | High | Pack => true,
        _ => result != Type::B64 && first != Type::B64,
    }
}

struct Lowerer<'a> {
    setup: &'a Setup,
    arithmetic: &'a NativeArithmetic,
    abi: Abi,
    /// In the order of the program's.
    bindings: Bindings,
    /// The outputs, or `Value::NONE`.
    slots: [Value; slot::COUNT as usize],
    /// A bit for each four slots, which is set if the shader writes a float to any of them.
    float_outputs: u64,
    attributes: [Value; slot::GENERIC_COUNT as usize],
    inputs: fragment_inputs::Inputs,
    /// Whether a fragment shader writes memory, and whether it discards.
    has_effects: bool,
    kills: bool,
    loads_images: bool,
}

fn read_special(b: &mut Builder<'_>, register: u32, max: u32) -> Value {
    let op = if special::follows_coverage(register) { Op::NativeCrossLane } else { Op::NativeVarying };
    let value = b.value(native(op, isa::Op::ReadSpecial, Field::Special.is(register)), Type::B32, &[]);
    b.assume_at_most(value, max);
    value
}

fn effect(b: &mut Builder<'_>, op: isa::Op, control: Control, operands: &[Value]) {
    b.effect(native(Op::NativeEffect, op, control), operands);
}

fn preloaded(b: &mut Builder<'_>, register: u16) -> Value {
    b.value(NewInst::from(Op::LaneArgument).with(u64::from(register)), Type::B32, &[])
}

impl Lowerer<'_> {
    fn input(&mut self, b: &mut Builder<'_>, input: Input) -> Value {
        let argument = NewInst::from(Op::Argument).with(u64::from(self.abi.input(input)));
        b.value(argument, Type::of_bits(16 * u32::from(input.halves())), &[])
    }

    fn instance_index(&mut self, b: &mut Builder<'_>) -> Value {
        let (id, base) = (preloaded(b, INSTANCE_ID), self.input(b, Input::BaseInstance));
        b.binary(Op::IAdd, id, base)
    }

    fn system_value(&mut self, b: &mut Builder<'_>, SystemValue { builtin, component }: SystemValue) -> Result<Value> {
        let (axis, info) = (component.min(2), &b.shader.info);
        let invocations = info.workgroup_invocations().max(1);
        let (register, count) = match builtin {
            Builtin::LocalInvocationId => {
                (special::THREAD_IN_GROUP + u32::from(axis), info.workgroup_size[usize::from(axis)])
            }
            Builtin::LocalInvocationIndex if info.workgroup_size[0] == invocations => {
                (special::THREAD_IN_GROUP, invocations)
            }
            Builtin::LocalInvocationIndex => (special::INDEX_IN_GROUP, invocations),
            Builtin::WorkgroupId => (special::GROUP + u32::from(axis), if axis == 0 { 0 } else { 1 << 16 }),
            Builtin::SubgroupId => (special::SIMD_GROUP, invocations.div_ceil(device::SIMD_WIDTH)),
            Builtin::LaneId => (special::LANE, device::SIMD_WIDTH),
            Builtin::SampleMask => (special::INPUT_SAMPLE_MASK, 1 << 16),
            Builtin::NumWorkgroups => return Ok(self.input(b, Input::Groups(axis))),
            Builtin::SubgroupSize => return Ok(b.uint(device::SIMD_WIDTH)),
            Builtin::VertexIndex => return Ok(preloaded(b, VERTEX_ID)),
            Builtin::InstanceIndex => return Ok(self.instance_index(b)),
            Builtin::BaseVertex => return Ok(self.input(b, Input::BaseVertex)),
            Builtin::BaseInstance => return Ok(self.input(b, Input::BaseInstance)),
            Builtin::DrawIndex => return Ok(self.input(b, Input::DrawIndex)),
            Builtin::ViewIndex if self.setup.state.view_mask != 0 => return Ok(self.input(b, Input::ViewIndex)),
            Builtin::ViewIndex | Builtin::SampleId | Builtin::ShadingRate => return Ok(b.uint(0)),
            Builtin::SamplePosition => return Ok(b.float(Type::B32, 0.5)),
            Builtin::FragCoord => return Ok(self.frag_coord(b, component)),
            Builtin::FrontFacing => {
                let (back, zero) = (read_special(b, special::BACK_FACING, u32::MAX), b.uint(0));
                return Ok(b.compare(Op::IEq, back, zero));
            }
            Builtin::BaryCoord => return Err(lacks("barycentric coordinates")),
            _ => return Err(lacks(format_args!("{builtin:?} in this stage"))),
        };
        Ok(if count == 1 { b.uint(0) } else { read_special(b, register, count.wrapping_sub(1)) })
    }
}

impl Lowering for Lowerer<'_> {
    fn arithmetic(&self) -> &NativeArithmetic {
        self.arithmetic
    }

    fn begin(&mut self, b: &mut Builder<'_>, source: &Shader) -> Result<()> {
        if source.info.tile_layout.is_some() {
            return Err(Error::unsupported(format_args!("cooperative matrices on {}", crate::isa::device::NAME)));
        }
        self.place_bindings()?;
        let has_wide = source.column::<Type>().iter().fold(false, |any, ty| any | (ty.halves == Type::B64.halves));
        for &inst in &source.order {
            let is_wide = |value: Value| source.ty(value) == Type::B64;
            let is_double = match source.op(inst) {
                op if op.is(Traits::ARITHMETIC) && !has_wide => continue,
                Op::Derivative | Op::ImageSample if source.info.stage != Stage::Fragment => {
                    return Err(lacks("derivatives outside fragment shaders"));
                }
                Op::IToF | Op::UToF => is_wide(source.result(inst)),
                Op::FToI | Op::FToU => is_wide(source.operand(inst, 0)),
                op if op.is(Traits::FLOAT) => is_wide(source.operand(inst, 0)) || is_wide(source.result(inst)),
                Op::Descriptor => self.prepare_descriptor(b, source, inst).map(|()| false)?,
                op => {
                    self.kills |= op == Op::Demote;
                    self.abi.has_storage_images |= matches!(op, Op::ImageLoad | Op::ImageStore | Op::ImageAtomic);
                    self.loads_images |= op == Op::ImageLoad;
                    false
                }
            };
            if is_double {
                return Err(lacks("64-bit floats"));
            }
        }
        match source.info.stage {
            Stage::Vertex => self.fetch_vertex(b, source),
            Stage::Fragment => self.assign_coefficients(source).map(|()| self.run_early_tests(b, source)),
            _ => Ok(()),
        }
    }

    fn lower(&mut self, b: &mut Builder<'_>, inst: &Abstract<'_>, results: &mut Values) -> Result<()> {
        let (new, operands) = (inst.inst, inst.operands);
        let ty = inst.results.first().map_or(Type::B32, |&result| inst.source.ty(result));
        let value = match new.opcode.op {
            Op::LoadInvariant | Op::Load | Op::Store | Op::Atomic => return self.memory(b, inst, ty, results),
            Op::ImageSample | Op::ImageRead | Op::ImageLoad | Op::ImageStore | Op::ImageAtomic => {
                return self.image(b, inst, ty, results);
            }
            Op::Descriptor => self.descriptor(b, Packed::unpack(new.immediate), operands[0])?,
            Op::BufferSize => self.open(b, operands[0])?.word(b, program::descriptor::BUFFER_SIZE),
            Op::SystemValue => self.system_value(b, Packed::unpack(new.immediate))?,
            Op::LoadInput | Op::Interpolate => {
                let varying = Varying::unpack(new.immediate);
                let value = match inst.source.info.stage {
                    Stage::Vertex => self.attributes[usize::from(varying.slot % slot::GENERIC_COUNT)],
                    _ => self.fragment_input(b, inst),
                };
                if ty == Type::B16 { b.convert(Op::FToF, ty, value) } else { value }
            }
            Op::Barycentric => {
                // Its users look at the instruction itself, and take only its operands from here.
                results.extend([0, 1].map(|index| operands.get(index).copied().unwrap_or_else(|| b.uint(0))));
                return Ok(());
            }
            Op::StoreOutput => {
                let value = if b.ty(operands[0]) == Type::B16 {
                    b.convert(Op::FToF, Type::B32, operands[0])
                } else {
                    operands[0]
                };
                if b.shader.producer(value) != Op::Undef {
                    let varying = Varying::unpack(new.immediate);
                    self.slots[usize::from(varying.slot)] = value;
                    self.float_outputs |= u64::from(varying.kind == ScalarKind::Float) << (varying.slot / 4);
                }
                return Ok(());
            }
            _ => subgroup::lower(b, new, ty, operands),
        };
        results.push(value);
        Ok(())
    }

    fn end(&mut self, b: &mut Builder<'_>) -> Result<()> {
        match b.shader.info.stage {
            Stage::Vertex => self.store_vertex(b),
            Stage::Fragment => self.store_fragment(b),
            _ => Ok(()),
        }
    }
}
