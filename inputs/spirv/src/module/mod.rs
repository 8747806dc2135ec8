//! The index of a module: where its ids and blocks are, how they are decorated, and how its variables are used.

mod capabilities;
mod declarations;
mod functions;
mod instruction;
mod sort;
mod usage;

pub use instruction::Instruction;
pub use sort::List;

use crate::limits;
use crate::types::TypeRef;
use kiln_engine::{Error, Result};
use sort::Lists;
use spirv::Decoration;

pub const NONE: u32 = u32::MAX;
const HEADER_WORDS: usize = 5;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u16)]
pub enum Kind {
    #[default]
    Undefined,
    /// A type, constant or global variable that nothing has needed yet.
    Declared,
    /// `ty` is the type.
    Type,
    /// `data` is where its scalars start.
    Value,
    /// A pointer to a fixed run of builder variables. `data` is the first, and `ty` the pointee.
    Variables,
    /// A pointer to a run of scalars that nothing writes again, which `data` is the start of.
    Held,
    /// A pointer to a fixed run of input ports. `data` is the first.
    Inputs,
    /// A variable with at most one store, which the walk has not met. `data` is its nesting, and `home` its loop depth.
    Unwritten,
    /// A product of matrices that is not computed until something needs its elements. `data` indexes the products.
    Product,
    /// Any other symbolic pointer, which `data` indexes.
    Pointer,
    /// `data` indexes the blocks.
    Label,
    /// `data` indexes the functions.
    Function,
    /// `data` is its index in `Info::files` plus one, once it has one.
    String,
    GlslInstructions,
    BallotInstructions,
    GcnInstructions,
    TrinaryInstructions,
    NonSemanticInstructions,
    OtherInstructions,
}

impl Kind {
    pub fn is_pointer(self) -> bool {
        self.is_fixed_pointer() || matches!(self, Kind::Unwritten | Kind::Pointer)
    }

    /// Whether the id is a pointer to the scalars from number `data` on, of whatever kind.
    #[inline(always)]
    pub fn is_fixed_pointer(self) -> bool {
        matches!(self, Kind::Variables | Kind::Held | Kind::Inputs)
    }
}

/// Bits of `Id::flags`.
pub mod flag {
    pub const CONSTANT: u16 = 1;
    /// May not be contracted or reassociated.
    pub const EXACT: u16 = 2;
    // These are set on variables and parameters, for all the pointers that derive from them.
    /// Has an index that is no constant.
    pub const INDEXED: u16 = 4;
    /// Is written, other than by the one store or initialiser that `Id::content` records.
    pub const WRITTEN: u16 = 8;
    /// Is an argument of a call.
    pub const PASSED: u16 = 16;
    /// A pointer type, whose pointee is in `Id::content`.
    pub const POINTER_TYPE: u16 = 32;
    /// A function that is being inlined.
    pub const ACTIVE: u16 = 64;
    /// A constant of one word, which is in `Id::content`.
    pub const LITERAL: u16 = 128;
}

#[derive(Clone, Copy, Default)]
pub struct Id {
    pub kind: Kind,
    pub flags: u16,
    pub ty: TypeRef,
    pub data: u32,
    /// Where a declaration or function is in the module.
    pub position: u32,
    /// The first of its decorations, counted from one.
    decorations: u32,
    /// Of a pointer: the variable or parameter that it derives from.
    pub root: u32,
    /// Of a variable: the id that initialises it, or else that the first store to the whole of it writes.
    pub content: u32,
    /// Of a descriptor: its resource plus one. Of a constant: its table plus one.
    pub home: u32,
}

#[derive(Clone, Copy)]
pub struct Decorated {
    /// The struct member, or `NONE`.
    pub member: u32,
    decoration: u32,
    pub value: u32,
    next: u32,
}

impl Decorated {
    #[inline(always)]
    pub fn is(self, decoration: Decoration) -> bool {
        self.decoration == decoration as u32
    }

    #[inline]
    pub fn decoration(self) -> Option<Decoration> {
        Decoration::from_u32(self.decoration)
    }
}

/// A block's positions in the module, and its state in the walk.
#[derive(Clone, Copy, Default)]
pub struct Block {
    pub label: u32,
    pub start: u32,
    /// What follows the last phi.
    pub body: u32,
    /// Zero without a merge instruction.
    pub merge: u32,
    pub terminator: u32,
    /// The open scope that a branch to this block leaves, or zero.
    pub scope: u32,
    /// The call in which the block was last entered.
    pub entered_in: u32,
    /// The call for which `first_phi_variable` was made.
    pub phis_made_in: u32,
    pub first_phi_variable: u32,
    /// Where the walk goes on after a call.
    pub after_call: u32,
    /// The pair of phi operands after the one that was used last.
    pub next_phi_pair: u32,
    /// While a switch is being ordered: the case that starts here, counted from one.
    pub case: u32,
}

#[derive(Clone, Copy)]
pub struct Function {
    /// `NONE` without a body.
    pub first_block: u32,
    /// The number of its `OpReturnValue` instructions.
    pub returns: u32,
    first_parameter: u32,
    parameter_count: u32,
}

impl Function {
    /// A range of `List::Parameters`.
    pub fn parameters(self) -> std::ops::Range<usize> {
        self.first_parameter as usize..(self.first_parameter + self.parameter_count) as usize
    }
}

/// What holds for the module as a whole.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    pub has_exact_results: bool,
    pub has_invariant_outputs: bool,
    pub has_non_uniform: bool,
    pub has_variable_pointers: bool,
    pub has_explicit_shared_layout: bool,
    /// Cooperative matrices or bfloat16.
    pub has_rare_types: bool,
    pub writes_images: bool,
    /// Killed lanes must not go on as helpers. They would load through stray addresses, count in subgroup operations, or
    /// take demoted lanes along when they leave a loop.
    pub ends_killed_lanes: bool,
    /// The constant that is decorated as the workgroup's size.
    pub workgroup_size: u32,
}

/// What one module's index leaves to the next.
#[derive(Default)]
pub struct ModuleMemory {
    ids: Vec<Id>,
    blocks: Vec<Block>,
    decorations: Vec<Decorated>,
    functions: Vec<Function>,
    lists: Lists,
}

pub struct Module<'a> {
    pub ids: &'a mut [Id],
    pub blocks: &'a mut [Block],
    decorations: &'a mut Vec<Decorated>,
    functions: &'a mut Vec<Function>,
    pub lists: &'a Lists,
    pub facts: Facts,
}

impl<'a> Module<'a> {
    pub fn index(words: &[u32], memory: &'a mut ModuleMemory) -> Result<Module<'a>> {
        ensure!(words.len() >= HEADER_WORDS && words[0] == spirv::MAGIC_NUMBER, "not a SPIR-V module");
        let [_, minor, major, _] = words[1].to_le_bytes();
        if major != 1 || minor > 6 {
            return Err(unsupported!("SPIR-V version {major}.{minor}"));
        }
        limits::MODULE_WORDS.check(words.len())?;
        limits::ID_BOUND.check(words[3] as usize)?;
        let ModuleMemory { ids, blocks, decorations, functions, lists } = memory;
        ids.clear();
        ids.resize(words[3].max(1) as usize, Id::default());
        blocks.clear();
        decorations.clear();
        functions.clear();
        lists.clear();
        let mut module =
            Module { ids, blocks: &mut [], decorations, functions, lists: Lists::EMPTY, facts: Facts::default() };
        module.index_outline(words, lists, blocks).map_err(|error| wrong_length(words).unwrap_or(error))?;
        (module.blocks, module.lists) = (blocks, lists);
        module.find_usage(words)?;
        limits::DECORATIONS.check(module.decorations.len())?;
        Ok(module)
    }

    fn index_outline(&mut self, words: &[u32], lists: &mut Lists, blocks: &mut Vec<Block>) -> Result<()> {
        let mut position = HEADER_WORDS;
        while let Some(start) = self.index_declarations(words, position, lists)? {
            position = self.index_function(words, start, lists, blocks)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn declare(&mut self, id: u32, kind: Kind, position: u32) -> Result<&mut Id> {
        let entry = self.id_mut(id)?;
        ensure!(entry.kind == Kind::Undefined, "%{id} is defined twice");
        (entry.kind, entry.position) = (kind, position);
        Ok(entry)
    }

    #[inline(always)]
    pub fn id(&self, id: u32) -> Result<&Id> {
        self.ids.get(id as usize).ok_or_else(|| out_of_bounds(id))
    }

    /// Id zero stays undefined.
    #[inline(always)]
    pub fn id_mut(&mut self, id: u32) -> Result<&mut Id> {
        if id == 0 {
            return Err(out_of_bounds(0));
        }
        self.ids.get_mut(id as usize).ok_or_else(|| out_of_bounds(id))
    }

    /// The word of a plain constant.
    #[inline(always)]
    pub fn literal(&self, id: u32) -> Option<u32> {
        self.ids.get(id as usize).filter(|id| id.flags & flag::LITERAL != 0).map(|id| id.content)
    }

    /// The index of the block with a label.
    #[inline(always)]
    pub fn block(&self, label: u32) -> Result<usize> {
        let id = self.id(label)?;
        ensure!(id.kind == Kind::Label, "%{label} is not a label");
        Ok(id.data as usize)
    }

    #[inline]
    pub fn function(&self, id: u32) -> Option<Function> {
        self.ids.get(id as usize).filter(|id| id.kind == Kind::Function).map(|id| self.functions[id.data as usize])
    }

    /// The decorations of an id and of its members.
    #[inline]
    pub fn decorations(&self, id: u32) -> impl Iterator<Item = Decorated> {
        let entry = |number: u32| self.decorations.get((number as usize).wrapping_sub(1)).copied();
        let first = self.ids.get(id as usize).and_then(|id| entry(id.decorations));
        std::iter::successors(first, move |decorated| entry(decorated.next))
    }

    #[inline]
    pub fn decoration(&self, id: u32, wanted: Decoration) -> Option<u32> {
        let found = self.decorations(id).find(|found| found.is(wanted) && found.member == NONE);
        found.map(|found| found.value)
    }
}

/// A wrong length makes nonsense of the words after it, so it is the likely cause of any other fault.
#[cold]
fn wrong_length(words: &[u32]) -> Option<Error> {
    let mut position = HEADER_WORDS;
    while position < words.len() {
        match Instruction::checked(words, position) {
            Ok(inst) => position += inst.0.len(),
            Err(error) => return Some(error),
        }
    }
    None
}

#[cold]
fn out_of_bounds(id: u32) -> Error {
    if id == 0 { invalid!("an operand is missing or zero") } else { invalid!("%{id} is past the module's id bound") }
}
