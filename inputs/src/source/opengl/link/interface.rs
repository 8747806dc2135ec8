//! Reads the global variables of a module that glslang wrote, and writes it again with their new places.

use crate::source::opengl::reflection::{Member, Scalar, Shape, Type};
use crate::source::opengl::{INITIALIZER_PREFIX, INPUT_SUFFIX, original_names};
use crate::words::{HEADER_WORDS, instructions, string};
use crate::{Error, Module};
use kiln_engine::pipeline::Stage;
use spirv::{Decoration, Op, StorageClass};
use std::sync::Arc;

/// What is known of one id.
#[derive(Clone, Default)]
struct Id<'a> {
    /// The instruction that defines a constant, a pointer type or an array type.
    definition: &'a [u32],
    name: &'a [u32],
    /// A member's number, its decoration and the decoration's operands. `None` is the id itself.
    decorations: Vec<(Option<u32>, Decoration, &'a [u32])>,
    member_names: Vec<&'a [u32]>,
    kind: Option<Arc<Type>>,
    /// The slots that a variable of this type takes between stages.
    locations: u32,
    is_used: bool,
    /// The constant that a private variable starts with.
    value: u32,
}

pub(super) struct Global {
    pub(super) id: u32,
    pub(super) class: StorageClass,
    /// The block's name for a block.
    pub(super) name: String,
    pub(super) kind: Arc<Type>,
    pub(super) location: Option<u32>,
    pub(super) locations: u32,
    pub(super) index: u32,
    pub(super) binding: u32,
    /// A storage block with the same OpenGL binding as another, which its own `binding` no longer shows.
    pub(super) is_aliased: bool,
    pub(super) is_used: bool,
    pub(super) is_block: bool,
    pub(super) is_per_patch: bool,
    /// It is a block whose members have their own locations, from `location` on.
    has_placed_members: bool,
}

pub(super) struct Interface<'a> {
    pub(super) words: &'a [u32],
    pub(super) stage: Stage,
    /// Inputs, outputs and resources, without built-in variables.
    pub(super) globals: Vec<Global>,
    /// The names of uniforms, and the bits of their initialisers' scalars.
    pub(super) initializers: Vec<(String, Vec<u64>)>,
}

impl<'a> Interface<'a> {
    pub(super) fn read(stage: Stage, module: &'a Module) -> Interface<'a> {
        let words = &**module.words();
        let mut ids = Ids(vec![Id::default(); words[3] as usize]);
        let (mut variables, mut in_function) = (Vec::new(), false);
        for (op, instruction) in instructions(words) {
            in_function |= op == Op::Function;
            if in_function {
                ids.note_uses(op, instruction);
            } else if op == Op::Variable {
                ids.0[instruction[2] as usize].value = instruction.get(4).copied().unwrap_or(0);
                variables.push(instruction);
            } else {
                ids.define(op, instruction);
            }
        }
        let mut interface = Interface { words, stage, globals: Vec::new(), initializers: Vec::new() };
        for variable in variables {
            let own = ids.get(variable[2]);
            match string(own.name).strip_prefix(INITIALIZER_PREFIX) {
                Some(name) if own.value != 0 => {
                    let mut scalars = Vec::new();
                    ids.flatten(own.value, &mut scalars);
                    interface.initializers.push((name.into(), scalars));
                }
                _ => interface.globals.extend(ids.global(stage, variable)),
            }
        }
        interface
    }

    /// Gives each global the location or binding that it has now, and drops the inputs and outputs that are not used.
    pub(super) fn write(&self) -> Result<Module, Error> {
        let mut by_id = vec![None; self.words[3] as usize];
        let mut decorations = Vec::new();
        for global in &self.globals {
            by_id[global.id as usize] = Some(global);
            let places: &[_] = match global.location {
                _ if !global.is_varying() => &[(Decoration::DescriptorSet, 0), (Decoration::Binding, global.binding)],
                Some(_) if global.has_placed_members || !global.is_used => &[],
                Some(location) if global.index != 0 => {
                    &[(Decoration::Location, location), (Decoration::Index, global.index)]
                }
                Some(location) => &[(Decoration::Location, location)],
                None => &[],
            };
            decorations.extend(
                places.iter().flat_map(|&(kind, value)| [4 << 16 | Op::Decorate as u32, global.id, kind as u32, value]),
            );
            if global.is_aliased {
                decorations.extend([3 << 16 | Op::Decorate as u32, global.id, Decoration::Aliased as u32]);
            }
        }
        let is_dropped = |id: u32| by_id[id as usize].is_some_and(|global| global.is_varying() && !global.is_used);
        let is_replaced = |instruction: &[u32]| {
            use Decoration::{Binding, DescriptorSet, Index, Location};
            let is_place =
                matches!(Decoration::from_u32(instruction[2]), Some(Location | Index | Binding | DescriptorSet));
            is_place && by_id[instruction[1] as usize].is_some()
        };
        let mut out = self.words[..HEADER_WORDS].to_vec();
        for (op, instruction) in instructions(self.words) {
            match op {
                Op::EntryPoint => {
                    let (start, head) = (out.len(), 3 + string(&instruction[3..]).len() / 4 + 1);
                    out.extend(
                        instruction[..head].iter().chain(instruction[head..].iter().filter(|&&id| !is_dropped(id))),
                    );
                    out[start] = ((out.len() - start) as u32) << 16 | op as u32;
                }
                Op::Name | Op::Decorate if is_dropped(instruction[1]) => {}
                Op::Variable if is_dropped(instruction[2]) => {}
                Op::Decorate if is_replaced(instruction) => {}
                _ => {
                    // glslang's first type is `void`, which ends the decorations.
                    if op == Op::TypeVoid {
                        out.append(&mut decorations);
                    }
                    out.extend(instruction);
                }
            }
        }
        Module::from_words(out.into())
    }
}

impl Global {
    /// An input or an output, rather than a resource.
    pub(super) fn is_varying(&self) -> bool {
        matches!(self.class, StorageClass::Input | StorageClass::Output)
    }
}

struct Ids<'a>(Vec<Id<'a>>);

impl<'a> Ids<'a> {
    fn get(&self, id: u32) -> &Id<'a> {
        &self.0[id as usize]
    }

    /// Marks the variables that an instruction may use. Taking a literal for an id only keeps a variable.
    fn note_uses(&mut self, op: Op, instruction: &[u32]) {
        let operands = match op {
            Op::CompositeExtract | Op::CompositeInsert | Op::VectorShuffle | Op::Line | Op::Switch => &[],
            Op::ExtInst => &instruction[5..],
            _ => &instruction[1..],
        };
        for &operand in operands {
            if let Some(id) = self.0.get_mut(operand as usize) {
                id.is_used = true;
            }
        }
        if op == Op::Store && !self.get(instruction[2]).definition.is_empty() {
            self.0[instruction[1] as usize].value = instruction[2];
        }
    }

    fn define(&mut self, op: Op, instruction: &'a [u32]) {
        match (op, instruction) {
            (Op::Name, [_, id, name @ ..]) => self.0[*id as usize].name = name,
            (Op::MemberName, [_, id, _, name @ ..]) => self.0[*id as usize].member_names.push(name),
            (Op::Decorate, [_, id, kind, rest @ ..]) => self.decorate(*id, None, *kind, rest),
            (Op::MemberDecorate, [_, id, member, kind, rest @ ..]) => self.decorate(*id, Some(*member), *kind, rest),
            (
                Op::Constant | Op::SpecConstant | Op::ConstantTrue | Op::ConstantFalse | Op::ConstantComposite,
                [_, _, id, ..],
            ) => self.0[*id as usize].definition = instruction,
            (_, [_, id, operands @ ..]) if (Op::TypeBool as u32..=Op::TypePointer as u32).contains(&(op as u32)) => {
                let (kind, locations) = self.read_type(op, *id, operands).unzip();
                let id = &mut self.0[*id as usize];
                (id.definition, id.kind, id.locations) = (instruction, kind.map(Arc::new), locations.unwrap_or(0));
            }
            _ => {}
        }
    }

    fn decorate(&mut self, id: u32, member: Option<u32>, kind: u32, operands: &'a [u32]) {
        self.0[id as usize].decorations.extend(Decoration::from_u32(kind).map(|kind| (member, kind, operands)));
    }

    /// The type, and the locations that it takes.
    fn read_type(&self, op: Op, id: u32, operands: &[u32]) -> Option<(Type, u32)> {
        let scalar = |scalar, bits| Shape { scalar, bits, rows: 1, columns: 1 };
        let shape_of = |id| match self.get(id).kind.as_deref() {
            Some(&Type::Numbers(shape)) => Some(shape),
            _ => None,
        };
        let shape = match (op, operands) {
            (Op::TypeBool, _) => scalar(Scalar::Unsigned, 32),
            (Op::TypeInt, &[bits, signed]) => scalar(if signed != 0 { Scalar::Signed } else { Scalar::Unsigned }, bits),
            (Op::TypeFloat, &[bits, ..]) => scalar(Scalar::Float, bits),
            (Op::TypeVector, &[element, rows]) => Shape { rows, ..shape_of(element)? },
            (Op::TypeMatrix, &[column, columns]) => Shape { columns, ..shape_of(column)? },
            (Op::TypeImage, &[_, _, _, _, _, 2, ..]) => return Some((Type::Image, 0)),
            (Op::TypeImage | Op::TypeSampler | Op::TypeSampledImage, _) => return Some((Type::Sampler, 0)),
            (Op::TypeArray | Op::TypeRuntimeArray, &[element, ref length @ ..]) => {
                let length = length.first().map_or(0, |&length| self.get(length).definition.get(3).map_or(1, |&n| n));
                let (element, stride) = (self.get(element), self.get(id).find(Decoration::ArrayStride).unwrap_or(0));
                let array = Type::Array { element: element.kind.clone()?, length, stride };
                return Some((array, element.locations.saturating_mul(length)));
            }
            (Op::TypeStruct, members) => {
                let locations =
                    members.iter().fold(0u32, |sum, &member| sum.saturating_add(self.get(member).locations));
                return Some((Type::Struct(self.members(self.get(id), members)?), locations));
            }
            // An address in a buffer.
            (Op::TypePointer, _) => scalar(Scalar::Unsigned, 64),
            _ => return None,
        };
        Some((Type::Numbers(shape), shape.columns * (shape.rows * shape.bits).div_ceil(128)))
    }

    fn members(&self, structure: &Id<'a>, types: &[u32]) -> Option<Vec<Member>> {
        let member = |(index, &id): (usize, &u32)| {
            let name = original_names(&string(structure.member_names.get(index).copied().unwrap_or(&[])));
            Some(Member { name, kind: self.get(id).kind.clone()?, offset: 0, matrix_stride: 0, is_row_major: false })
        };
        let mut members = types.iter().enumerate().map(member).collect::<Option<Vec<_>>>()?;
        for &(index, decoration, operands) in &structure.decorations {
            let Some(member) = index.map(|index| &mut members[index as usize]) else { continue };
            match decoration {
                Decoration::Offset => member.offset = operands[0],
                Decoration::MatrixStride => member.matrix_stride = operands[0],
                Decoration::RowMajor => member.is_row_major = true,
                _ => {}
            }
        }
        Some(members)
    }

    fn global(&self, stage: Stage, variable: &[u32]) -> Option<Global> {
        use StorageClass::{Input, Output, StorageBuffer, Uniform, UniformConstant};
        let (id, class) = (variable[2], StorageClass::from_u32(variable[3])?);
        let (own, whole) = (self.get(id), self.get(self.get(variable[1]).definition[3]));
        let element = |array: &Id<'a>| {
            matches!(array.kind.as_deref(), Some(Type::Array { .. })).then(|| self.get(array.definition[2]))
        };
        let core = std::iter::successors(Some(whole), |array| element(array)).last()?;
        let has = |wanted| own.decorations.iter().chain(&core.decorations).any(|decoration| decoration.1 == wanted);
        if has(Decoration::BuiltIn) || !matches!(class, Input | Output | Uniform | UniformConstant | StorageBuffer) {
            return None;
        }
        let is_per_vertex = match (stage, class) {
            (Stage::TessControl, _) | (Stage::TessEval | Stage::Geometry, Input) | (Stage::Mesh, Output) => {
                !has(Decoration::Patch)
            }
            _ => false,
        };
        let mut locations = element(whole).filter(|_| is_per_vertex).unwrap_or(whole).locations;
        let placed = core.decorations.iter().filter(|decoration| decoration.1 == Decoration::Location);
        let spans = placed.filter_map(|&(member, _, location)| {
            Some((location[0], location[0].saturating_add(self.get(core.definition[2 + member? as usize]).locations)))
        });
        let span = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        locations = span.map_or(locations, |(start, end)| locations.max(end - start));
        let mut name = original_names(&string(if has(Decoration::Block) { core.name } else { own.name }));
        if is_per_vertex && name.starts_with("gl_") {
            name.truncate(name.trim_end_matches(INPUT_SUFFIX).len());
        }
        Some(Global {
            id,
            class,
            name,
            is_per_patch: has(Decoration::Patch),
            kind: whole.kind.clone()?,
            location: own.find(Decoration::Location).or(span.map(|span| span.0)),
            locations,
            index: own.find(Decoration::Index).unwrap_or(0),
            binding: own.find(Decoration::Binding).unwrap_or(0),
            is_aliased: false,
            is_used: own.is_used,
            is_block: has(Decoration::Block),
            has_placed_members: span.is_some() && own.find(Decoration::Location).is_none(),
        })
    }

    fn flatten(&self, constant: u32, scalars: &mut Vec<u64>) {
        let [first, _, _, operands @ ..] = self.get(constant).definition else { return };
        match Op::from_u32(first & 0xffff) {
            Some(Op::ConstantComposite) => operands.iter().for_each(|&part| self.flatten(part, scalars)),
            Some(Op::ConstantTrue) => scalars.push(1),
            _ => scalars.push(operands.iter().rev().fold(0, |bits, &word| bits << 32 | u64::from(word))),
        }
    }
}

impl Id<'_> {
    /// The first operand of a decoration.
    fn find(&self, kind: Decoration) -> Option<u32> {
        self.decorations.iter().find(|own| (own.0, own.1) == (None, kind))?.2.first().copied()
    }
}
