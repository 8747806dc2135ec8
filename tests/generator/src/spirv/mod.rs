//! Writes a program as a SPIR-V 1.3 module. Types, constants and variables are declared when they are first used.

mod control;
mod values;

use crate::layout::Location;
use crate::program::{Builtin, Program, Space};
use crate::types::{Scalar, Ty, U32, U64};
use spirv::{AddressingModel, BuiltIn, Capability, Decoration, ExecutionMode, Op, StorageClass};
use std::collections::HashMap;

type Id = u32;

/// The id of the GLSL.std.450 instruction set.
const GLSL: Id = 1;

pub fn to_spirv(program: &Program) -> Vec<u32> {
    let mut module = Module {
        program,
        locations: program.locations(),
        last_id: GLSL,
        annotations: Vec::new(),
        declarations: Vec::new(),
        declared: HashMap::new(),
        interface: Vec::new(),
        variables: vec![0; program.variables.len()],
        blocks: [None; 4],
        functions: Vec::new(),
        code: Vec::new(),
        body: control::Body::default(),
    };
    (0..program.functions.len()).for_each(|index| module.function(index));
    let (entry, mut words) = (module.functions[program.functions.len() - 1], Vec::new());
    words.extend([spirv::MAGIC_NUMBER, 0x0001_0300, 0, module.last_id + 1, 0]);
    for capability in CAPABILITIES {
        encode(&mut words, Op::Capability, &[capability as u32]);
    }
    for name in ["SPV_KHR_8bit_storage", "SPV_KHR_float_controls", "SPV_KHR_physical_storage_buffer"] {
        encode(&mut words, Op::Extension, &string(name));
    }
    encode(&mut words, Op::ExtInstImport, &[vec![GLSL], string("GLSL.std.450")].concat());
    encode(&mut words, Op::MemoryModel, &[AddressingModel::PhysicalStorageBuffer64 as u32, 1]);
    let start = vec![spirv::ExecutionModel::GLCompute as u32, entry];
    encode(&mut words, Op::EntryPoint, &[start, string("main"), module.interface].concat());
    let [x, y, z] = program.workgroup_size.map(|size| size as u32);
    encode(&mut words, Op::ExecutionMode, &[entry, ExecutionMode::LocalSize as u32, x, y, z]);
    let modes =
        [ExecutionMode::DenormPreserve, ExecutionMode::SignedZeroInfNanPreserve, ExecutionMode::RoundingModeRTE];
    for mode in modes.into_iter().filter(|_| program.strict_floats) {
        [16, 32, 64].into_iter().for_each(|bits| encode(&mut words, Op::ExecutionMode, &[entry, mode as u32, bits]));
    }
    [words, module.annotations, module.declarations, module.code].concat()
}

#[rustfmt::skip]
const CAPABILITIES: [Capability; 25] = {
    use Capability::*;
    [
        Shader, Int8, Int16, Int64, Int64Atomics, Float16, Float64, PhysicalStorageBufferAddresses,
        StorageBuffer8BitAccess, UniformAndStorageBuffer8BitAccess, StoragePushConstant8,
        StorageBuffer16BitAccess, UniformAndStorageBuffer16BitAccess, StoragePushConstant16,
        DenormPreserve, SignedZeroInfNanPreserve, RoundingModeRTE,
        GroupNonUniform, GroupNonUniformVote, GroupNonUniformBallot, GroupNonUniformArithmetic,
        GroupNonUniformShuffle, GroupNonUniformShuffleRelative, GroupNonUniformClustered, GroupNonUniformQuad,
    ]
};

fn encode(words: &mut Vec<u32>, op: Op, operands: &[u32]) {
    words.push((operands.len() as u32 + 1) << 16 | op as u32);
    words.extend(operands);
}

fn string(text: &str) -> Vec<u32> {
    let bytes = [text.as_bytes(), &[0; 4]].concat();
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

fn literal(scalar: Scalar, bits: u64) -> Vec<u32> {
    [bits as u32, (bits >> 32) as u32][..scalar.bits().div_ceil(32) as usize].to_vec()
}

struct Module<'a> {
    program: &'a Program,
    locations: Vec<Option<Location>>,
    last_id: Id,
    annotations: Vec<u32>,
    declarations: Vec<u32>,
    /// Keyed by opcode, a tag that keeps apart what is decorated differently, and operands.
    declared: HashMap<(Op, u32, Vec<u32>), Id>,
    interface: Vec<Id>,
    /// Zero until declared.
    variables: Vec<Id>,
    /// The struct type of each buffer.
    blocks: [Option<Id>; 4],
    functions: Vec<Id>,
    code: Vec<u32>,
    body: control::Body,
}

impl Module<'_> {
    fn id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    fn decorate(&mut self, id: Id, decoration: Decoration, operands: &[u32]) {
        encode(&mut self.annotations, Op::Decorate, &[&[id, decoration as u32], operands].concat());
    }

    /// Also tells whether the declaration is new. Unless it declares a type, the first operand is its type.
    fn declare_tagged(&mut self, op: Op, tag: u32, operands: &[u32]) -> (Id, bool) {
        let key = (op, tag, operands.to_vec());
        if let Some(&id) = self.declared.get(&key) {
            return (id, false);
        }
        let (id, mut operands) = (self.id(), operands.to_vec());
        operands.insert(usize::from(!(Op::TypeVoid as u32..=Op::TypeFunction as u32).contains(&(op as u32))), id);
        encode(&mut self.declarations, op, &operands);
        self.declared.insert(key, id);
        (id, true)
    }

    fn declare(&mut self, op: Op, operands: &[u32]) -> Id {
        self.declare_tagged(op, 0, operands).0
    }

    fn ty(&mut self, ty: Ty) -> Id {
        let scalar = match ty.0 {
            Scalar::Bool => self.declare(Op::TypeBool, &[]),
            scalar if scalar.is_float() => self.declare(Op::TypeFloat, &[scalar.bits()]),
            scalar => self.declare(Op::TypeInt, &[scalar.bits(), 0]),
        };
        if ty.1 == 1 { scalar } else { self.declare(Op::TypeVector, &[scalar, ty.1 as u32]) }
    }

    fn pointer(&mut self, class: StorageClass, ty: Id) -> Id {
        self.declare(Op::TypePointer, &[class as u32, ty])
    }

    fn constant(&mut self, ty: Ty, bits: &[u64]) -> Id {
        let id = self.ty(ty);
        match ty {
            Ty(Scalar::Bool, 1) => self.declare(if bits[0] == 0 { Op::ConstantFalse } else { Op::ConstantTrue }, &[id]),
            Ty(scalar, 1) => self.declare(Op::Constant, &[vec![id], literal(scalar, bits[0])].concat()),
            _ => self.composite(id, ty.component(), &bits[..ty.1]),
        }
    }

    fn composite(&mut self, ty: Id, part: Ty, bits: &[u64]) -> Id {
        let parts = bits.chunks(part.1).map(|bits| self.constant(part, bits)).collect();
        self.declare(Op::ConstantComposite, &[vec![ty], parts].concat())
    }

    fn number(&mut self, number: usize) -> Id {
        self.constant(U32, &[number as u64])
    }

    fn variable_type(&mut self, name: usize) -> Id {
        let variable = self.program.variables[name];
        let element = self.ty(variable.ty);
        let Some(length) = variable.length.map(|length| self.number(length)) else { return element };
        let stride = self.locations[name].filter(|_| variable.space != Space::Table).map_or(0, |at| at.stride as u32);
        let (array, is_new) = self.declare_tagged(Op::TypeArray, stride, &[element, length]);
        if is_new && stride != 0 {
            self.decorate(array, Decoration::ArrayStride, &[stride]);
        }
        array
    }

    fn class(&self, space: Space) -> StorageClass {
        match space {
            Space::Input | Space::Output if self.program.by_address => StorageClass::PhysicalStorageBuffer,
            Space::Input | Space::Output => StorageClass::StorageBuffer,
            Space::Uniform => StorageClass::Uniform,
            Space::Push => StorageClass::PushConstant,
            Space::Shared => StorageClass::Workgroup,
            Space::Table | Space::Private => StorageClass::Private,
            Space::Local(_) => StorageClass::Function,
        }
    }

    /// The variables of a space, in the order of their buffer.
    fn members(&self, space: Space) -> Vec<usize> {
        (0..self.variables.len()).filter(|&name| self.program.variables[name].space == space).collect()
    }

    /// The push constants start with two addresses.
    fn block_type(&mut self, space: Space, buffer: usize) -> Id {
        if let Some(known) = self.blocks[buffer] {
            return known;
        }
        let mut members = if space == Space::Push { vec![(self.ty(U64), 0), (self.ty(U64), 8)] } else { Vec::new() };
        for name in self.members(space) {
            members.push((self.variable_type(name), self.locations[name].map_or(0, |at| at.offset as u32)));
        }
        let types: Vec<_> = members.iter().map(|member| member.0).collect();
        let block = self.declare_tagged(Op::TypeStruct, 1 + buffer as u32, &types).0;
        self.decorate(block, Decoration::Block, &[]);
        for (index, (_, offset)) in (0..).zip(members) {
            encode(&mut self.annotations, Op::MemberDecorate, &[block, index, Decoration::Offset as u32, offset]);
            // Some programs leave the compiler to find out that the input is never written.
            if space == Space::Input && self.program.groups == 1 {
                encode(&mut self.annotations, Op::MemberDecorate, &[block, index, Decoration::NonWritable as u32]);
            }
        }
        *self.blocks[buffer].insert(block)
    }

    /// A pointer to a whole buffer.
    fn block(&mut self, space: Space, buffer: usize) -> Id {
        let (class, block) = (self.class(space), self.block_type(space, buffer));
        let pointer = self.pointer(class, block);
        if class == StorageClass::PhysicalStorageBuffer {
            let chain = [self.block(Space::Push, 3), self.number(buffer)];
            let slot = self.access_chain(StorageClass::PushConstant, U64, &chain);
            let address = self.value(Op::Load, U64, &[slot]);
            return self.typed(Op::ConvertUToPtr, pointer, &[address]);
        }
        let (variable, is_new) = self.declare_tagged(Op::Variable, 0, &[pointer, class as u32]);
        if is_new && space != Space::Push {
            self.decorate(variable, Decoration::DescriptorSet, &[0]);
            self.decorate(variable, Decoration::Binding, &[buffer as u32]);
        }
        variable
    }

    /// The start of an access chain to a variable.
    fn root(&mut self, name: usize) -> Vec<Id> {
        let variable = self.program.variables[name];
        if let Some(location) = self.locations[name].filter(|_| variable.space != Space::Table) {
            let before = self.members(variable.space).iter().take_while(|&&other| other != name).count();
            let addresses = if variable.space == Space::Push { 2 } else { 0 };
            return vec![self.block(variable.space, location.buffer), self.number(addresses + before)];
        }
        if self.variables[name] == 0 {
            let (class, ty) = (self.class(variable.space), self.variable_type(name));
            let mut operands = vec![self.pointer(class, ty), class as u32];
            if variable.space == Space::Table {
                operands.push(self.composite(ty, variable.ty, &self.program.contents(variable).collect::<Vec<_>>()));
            }
            self.variables[name] = match class {
                StorageClass::Function => self.local(ty),
                _ => self.declare_tagged(Op::Variable, name as u32, &operands).0,
            };
        }
        vec![self.variables[name]]
    }

    fn builtin(&mut self, builtin: Builtin, ty: Ty) -> Id {
        let name = match builtin {
            Builtin::LocalIndex => BuiltIn::LocalInvocationIndex,
            Builtin::LocalId => BuiltIn::LocalInvocationId,
            Builtin::GlobalId => BuiltIn::GlobalInvocationId,
            Builtin::GroupId => BuiltIn::WorkgroupId,
            Builtin::GroupCount => BuiltIn::NumWorkgroups,
            Builtin::Lane => BuiltIn::SubgroupLocalInvocationId,
            Builtin::SubgroupId => BuiltIn::SubgroupId,
            Builtin::SubgroupSize => BuiltIn::SubgroupSize,
        };
        let id = self.ty(ty);
        let operands = [self.pointer(StorageClass::Input, id), StorageClass::Input as u32];
        let (variable, is_new) = self.declare_tagged(Op::Variable, name as u32, &operands);
        if is_new {
            self.decorate(variable, Decoration::BuiltIn, &[name as u32]);
            self.interface.push(variable);
        }
        self.value(Op::Load, ty, &[variable])
    }
}
