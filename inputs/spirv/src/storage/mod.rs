//! Variables, pointers, loads and stores.

mod atomics;
mod builtins;
mod interface;
mod linked;
mod locals;
mod memory;
mod mesh;
mod outputs;
mod pointer;
mod resources;
mod roots;

pub use pointer::{Place, Pointer};

use crate::importer::{Importer, Run};
use crate::module::{Id, Instruction, Kind, List};
use interface::Port;
use kiln_engine::ir::{Interpolation, Space};
use kiln_engine::{Result, Value};
use locals::{Lifetime, Part};
use outputs::Output;
use spirv::{Decoration, MemoryAccess, StorageClass};

/// What decorations and memory operands say about an access.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Qualifiers(u8);

impl Qualifiers {
    pub const READ_ONLY: Qualifiers = Qualifiers(1);
    pub const COHERENT: Qualifiers = Qualifiers(2);
    pub const VOLATILE: Qualifiers = Qualifiers(4);
    pub const NON_TEMPORAL: Qualifiers = Qualifiers(8);
    /// Another view or another invocation may write it, even if this binding is never written.
    pub const ALIASED: Qualifiers = Qualifiers(16);

    #[inline]
    pub fn has(self, any: Qualifiers) -> bool {
        self.0 & any.0 != 0
    }

    #[inline]
    pub fn with(self, other: Qualifiers) -> Qualifiers {
        Qualifiers(self.0 | other.0)
    }

    #[inline]
    pub fn when(self, condition: bool) -> Qualifiers {
        if condition { self } else { Qualifiers::default() }
    }

    #[inline]
    pub fn without(self, other: Qualifiers) -> Qualifiers {
        Qualifiers(self.0 & !other.0)
    }

    #[inline]
    pub fn add(&mut self, decoration: Decoration) {
        *self = self.with(match decoration {
            Decoration::NonWritable => Qualifiers::READ_ONLY,
            Decoration::Coherent => Qualifiers::COHERENT,
            Decoration::Volatile => Qualifiers::VOLATILE,
            Decoration::Aliased => Qualifiers::ALIASED,
            _ => return,
        });
    }

    pub fn is_coherent(self) -> bool {
        self.has(Qualifiers::COHERENT.with(Qualifiers::VOLATILE))
    }

    /// Whether a load gives the same result wherever it runs.
    pub fn is_invariant(self) -> bool {
        self.has(Qualifiers::READ_ONLY) && !self.is_coherent() && !self.has(Qualifiers::ALIASED)
    }
}

#[derive(Default)]
pub struct Storage {
    /// The first is a place for any operand that is not kept as a `Pointer`.
    pointers: Vec<Pointer>,
    parts: Vec<Part>,
    ports: Vec<Port>,
    outputs: Vec<Output>,
    /// The ports of `outputs` that held a value when they were last read.
    written: Vec<usize>,
    /// For each of `Info::resources`, what its variables say together.
    resources: Vec<Qualifiers>,
    declared: Vec<resources::Declared>,
    /// Descriptors by resource and index. These and the weights are found sooner here than by value numbering.
    recent_descriptors: [((u32, Value), Value); resources::RECENT_DESCRIPTORS],
    recent_weights: Option<(Interpolation, [Value; 2])>,
    /// Roots that were not constant when they were used, with the value that they were taken to have.
    assumed_roots: Vec<(Value, u32)>,
    /// The memory of the search for a root's value: a work list, and when each value was last seen.
    root_search: (Vec<Value>, Vec<u32>, u32),
    /// Whether the shared variables are blocks with explicit layouts.
    has_shared_blocks: bool,
    /// The slot in which each port of a geometry shader ends up, if it is ever written.
    emitted_slots: Vec<Option<u16>>,
}

impl Storage {
    pub fn reset(&mut self) {
        self.pointers.clear();
        self.pointers.push(Pointer::new(Place::Held, Default::default(), 0));
        self.parts.clear();
        self.ports.clear();
        self.outputs.clear();
        self.emitted_slots.clear();
        self.resources.clear();
        self.declared.clear();
        self.recent_descriptors = [((0, Value::NONE), Value::NONE); _];
        self.recent_weights = None;
        self.assumed_roots.clear();
        self.root_search.1.clear();
        self.root_search.2 = 0;
        self.has_shared_blocks = false;
    }
}

/// Applies the memory operands that `words` starts with, and gives the words after them.
#[inline(always)]
fn apply_memory_operands<'a>(pointer: &mut Pointer, words: &'a [u32]) -> &'a [u32] {
    let Some(&mask) = words.first() else { return words };
    let mask = MemoryAccess::from_bits_retain(mask);
    let scoped = mask & (MemoryAccess::MAKE_POINTER_AVAILABLE | MemoryAccess::MAKE_POINTER_VISIBLE);
    pointer.qualifiers = (pointer.qualifiers.with(Qualifiers::COHERENT.when(!scoped.is_empty())))
        .with(Qualifiers::VOLATILE.when(mask.contains(MemoryAccess::VOLATILE)))
        .with(Qualifiers::ALIASED.when(mask.contains(MemoryAccess::NON_PRIVATE_POINTER)))
        .with(Qualifiers::NON_TEMPORAL.when(mask.contains(MemoryAccess::NONTEMPORAL)));
    let aligned = mask.contains(MemoryAccess::ALIGNED);
    if aligned && let Some(&alignment) = words.get(1) {
        pointer.promised_alignment = 1 << alignment.max(1).trailing_zeros().min(4);
    }
    words.get(1 + usize::from(aligned) + scoped.bits().count_ones() as usize..).unwrap_or_default()
}

impl Importer<'_> {
    /// Reflects the module's interface, and runs the initialisers that cannot wait for a first use.
    pub fn declare_globals(&mut self) -> Result<()> {
        for inst in self.listed(List::Globals) {
            match StorageClass::from_u32(inst.word(2)) {
                Some(StorageClass::UniformConstant | StorageClass::Uniform | StorageClass::StorageBuffer) => {
                    self.declare_resource(inst)?;
                }
                // Its address must be known on every path.
                Some(StorageClass::TaskPayloadWorkgroupEXT) if self.has_payload() => self.resolve(inst.result())?,
                Some(StorageClass::Private | StorageClass::Workgroup) if inst.word(3) != 0 => {
                    self.resolve(inst.result())?
                }
                _ => {}
            }
        }
        self.number_resources();
        self.clear_shared_memory();
        self.declare_interface()
    }

    #[inline(never)]
    pub fn global_variable(&mut self, inst: Instruction<'_>) -> Result<()> {
        let (class, pointee) = self.pointer_declaration(inst.word(0))?;
        ensure!(class as u32 == inst.word(2), "variable %{} and its type differ in storage class", inst.result());
        let declared_before = self.module.id(pointee)?.position < self.module.id(inst.result())?.position;
        ensure!(declared_before && crate::constants::is_type(self.declaration(pointee)?), "%{pointee} is not a type");
        let ty = self.type_ref(pointee)?;
        let pointer = match class {
            StorageClass::Private => return self.local_variable(inst, ty, Lifetime::SHADER),
            StorageClass::Input | StorageClass::Output => return self.interface_variable(inst, ty, class),
            StorageClass::Workgroup => self.shared_variable(inst.result(), ty)?,
            StorageClass::TaskPayloadWorkgroupEXT if self.has_payload() => self.payload_variable(ty)?,
            StorageClass::PushConstant => {
                let bytes = self.explicit_end(ty, Default::default())?.checked_next_multiple_of(4).unwrap_or(u32::MAX);
                crate::limits::PUSH_CONSTANT_BYTES.check(bytes as usize)?;
                let info = self.ir.info();
                info.push_constant_bytes = info.push_constant_bytes.max(bytes);
                Pointer { qualifiers: Qualifiers::READ_ONLY, ..Pointer::new(Place::Memory(Space::PushConstant), ty, 0) }
            }
            StorageClass::UniformConstant | StorageClass::Uniform | StorageClass::StorageBuffer => {
                self.resource_variable(inst.result(), ty)?
            }
            _ => return Err(unsupported!("global variables of the storage class {class:?}")),
        };
        self.bind_pointer(inst, pointer)
    }

    #[inline(always)]
    pub fn function_variable(&mut self, inst: Instruction<'_>) -> Result<()> {
        let ty = self.type_ref(self.pointee(inst.word(0))?)?;
        let control = &self.tables.control;
        self.local_variable(inst, ty, Lifetime { loop_depth: control.loop_depth(), nesting: control.nesting() })
    }

    /// A pointer operand, under the memory operands from word `mask` on.
    #[inline(always)]
    pub fn accessed_pointer(&mut self, inst: Instruction<'_>, word: usize, mask: usize) -> Result<Pointer> {
        let mut pointer = self.pointer(inst.word(word))?;
        apply_memory_operands(&mut pointer, inst.words_from(mask));
        Ok(pointer)
    }

    #[inline(always)]
    pub fn load_instruction(&mut self, inst: Instruction<'_>) -> Result<()> {
        let &Id { kind, ty, data, .. } = self.resolved(inst.word(2))?;
        let run = match kind {
            Kind::Held => Run { ty, start: data },
            Kind::Variables => self.read_variables(data, ty)?,
            Kind::Inputs => self.load_ports(data, ty, Value::NONE, None)?,
            _ => self.load_through_pointer(inst)?,
        };
        self.bind(inst.result(), run)
    }

    #[inline(never)]
    fn load_through_pointer(&mut self, inst: Instruction<'_>) -> Result<Run> {
        let index = self.pointer_index(inst.word(2))?;
        let pointer = &self.tables.storage.pointers[index];
        if let Place::Memory(space @ (Space::Buffer | Space::PushConstant)) = pointer.place
            && inst.size() == 4
            && pointer.is_to_invariant_words()
        {
            return Ok(self.load_invariant_words(&{ *pointer }, space));
        }
        let mut pointer = *pointer;
        apply_memory_operands(&mut pointer, inst.words_from(3));
        self.load(&pointer)
    }

    #[inline(always)]
    pub fn store_instruction(&mut self, inst: Instruction<'_>) -> Result<()> {
        let &Id { kind, ty, data, .. } = self.resolved(inst.word(0))?;
        if kind == Kind::Variables {
            let run = self.run_of(inst.word(1), ty)?;
            self.write_variables(data, run).map(drop)
        } else if kind == Kind::Unwritten && data == self.tables.control.nesting() {
            self.hold(inst.word(0), ty, inst.word(1))
        } else {
            self.store_through_pointer(inst)
        }
    }

    #[inline(never)]
    fn store_through_pointer(&mut self, inst: Instruction<'_>) -> Result<()> {
        let pointer = self.accessed_pointer(inst, 0, 2)?;
        let run = self.run_of(inst.word(1), pointer.ty)?;
        self.store(&pointer, run)
    }

    pub fn copy_memory(&mut self, inst: Instruction<'_>) -> Result<()> {
        let (mut to, mut from) = (self.pointer(inst.word(0))?, self.pointer(inst.word(1))?);
        let second = apply_memory_operands(&mut to, inst.words_from(2));
        apply_memory_operands(&mut from, if second.is_empty() { inst.words_from(2) } else { second });
        self.tables.types.expect_same(from.ty, to.ty)?;
        let run = self.load(&from)?;
        self.store(&to, run)
    }

    #[inline(never)]
    pub fn load(&mut self, pointer: &Pointer) -> Result<Run> {
        match pointer.place {
            Place::Variables if pointer.dynamic.is_none() => {
                self.read_variables(pointer.root + pointer.offset, pointer.ty)
            }
            Place::Variables | Place::Held | Place::Parts | Place::Constant | Place::Inputs | Place::Ports => {
                self.load_slots(pointer, None)
            }
            Place::Vertices => self.load_vertices(pointer),
            Place::Memory(space) => self.load_memory(pointer, space),
            Place::Descriptors => self.load_handles(pointer),
            Place::Component => self.load_component(pointer),
            Place::Texel => Err(invalid!("only atomic operations can use a texel pointer")),
        }
    }

    #[inline]
    pub fn store(&mut self, pointer: &Pointer, run: Run) -> Result<()> {
        match pointer.place {
            Place::Variables if pointer.dynamic.is_none() => {
                self.write_variables(pointer.root + pointer.offset, run).map(drop)
            }
            Place::Variables | Place::Parts => self.store_slots(pointer, run),
            Place::Component => self.store_component(pointer, run),
            Place::Ports | Place::Inputs => self.store_ports(pointer, run),
            Place::Vertices => self.store_vertices(pointer, run),
            // The variable's only store, of the constant that it already stands for.
            Place::Constant => Ok(()),
            Place::Memory(space) if space != Space::PushConstant => self.store_memory(pointer, space, run),
            _ => Err(invalid!("the pointer is to something that cannot be written")),
        }
    }
}
