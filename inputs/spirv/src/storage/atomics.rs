//! Atomic operations and barriers.

use super::{Place, Qualifiers};
use crate::importer::Importer;
use crate::module::Instruction;
use crate::types::Scalar;
use kiln_engine::Result;
use kiln_engine::ir::{AtomicOp, Barrier, MemoryAccess, Op, Scope, Space};
use kiln_engine::pipeline::Stage;
use kiln_engine::store::NewInst;
use kiln_passes::lowering::Values;
use spirv::{MemorySemantics as Semantics, Op as Spv};

impl Importer<'_> {
    fn scope(&mut self, id: u32) -> Result<Scope> {
        Ok(match spirv::Scope::from_u32(self.literal(id)?) {
            Some(spirv::Scope::Invocation) => Scope::Invocation,
            Some(spirv::Scope::Subgroup) => Scope::Subgroup,
            Some(spirv::Scope::Workgroup) => Scope::Workgroup,
            Some(_) => Scope::Device,
            None => return Err(invalid!("%{id} is not a scope")),
        })
    }

    /// The ordering that the operands at word `first` ask for: a scope, then semantics.
    fn ordering(&mut self, inst: Instruction<'_>, first: usize) -> Result<Barrier> {
        let memory = self.scope(inst.word(first))?;
        let semantics = Semantics::from_bits_retain(self.literal(inst.word(first + 1))?);
        let both = Semantics::ACQUIRE_RELEASE | Semantics::SEQUENTIALLY_CONSISTENT;
        let device = Semantics::UNIFORM_MEMORY | Semantics::IMAGE_MEMORY | Semantics::CROSS_WORKGROUP_MEMORY;
        Ok(Barrier {
            execution: Scope::Invocation,
            memory,
            acquire: semantics.intersects(both | Semantics::ACQUIRE),
            release: semantics.intersects(both | Semantics::RELEASE),
            shared: semantics.intersects(Semantics::WORKGROUP_MEMORY | Semantics::OUTPUT_MEMORY),
            // A task shader's payload counts as its workgroup's memory.
            device: semantics.intersects(device)
                || self.source.stage == Stage::Task && semantics.intersects(Semantics::WORKGROUP_MEMORY),
        })
    }

    fn emit_barrier(&mut self, mut barrier: Barrier) {
        let orders = (barrier.acquire || barrier.release) && (barrier.shared || barrier.device);
        if !orders || barrier.memory == Scope::Invocation {
            barrier = Barrier { execution: barrier.execution, ..Barrier::default() };
        }
        if barrier != Barrier::default() {
            self.ir.effect(NewInst::from(Op::Barrier).with(barrier), &[]);
        }
    }

    pub fn barrier(&mut self, inst: Instruction<'_>) -> Result<()> {
        let mut barrier = match inst.op() {
            Spv::ControlBarrier => Barrier { execution: self.scope(inst.word(0))?, ..self.ordering(inst, 1)? },
            _ => self.ordering(inst, 0)?,
        };
        // In a control shader it orders the outputs without being asked.
        if inst.is(Spv::ControlBarrier) && self.source.stage == Stage::TessControl {
            barrier = Barrier {
                memory: barrier.memory.max(Scope::Workgroup),
                acquire: true,
                release: true,
                shared: true,
                ..barrier
            };
        }
        self.emit_barrier(barrier);
        Ok(())
    }

    /// Runs an atomic access between the barriers that its semantics ask for. The pointer is at word `first`.
    fn ordered(
        &mut self,
        inst: Instruction<'_>,
        first: usize,
        access: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut ordering = self.ordering(inst, first + 1)?;
        let is_shared = self.pointer(inst.word(first))?.place == Place::Memory(Space::Shared);
        ordering.shared |= is_shared;
        ordering.device |= !is_shared;
        self.emit_barrier(Barrier { acquire: false, ..ordering });
        access(self)?;
        self.emit_barrier(Barrier { release: false, ..ordering });
        Ok(())
    }

    /// An atomic load or store.
    pub fn atomic_move(&mut self, inst: Instruction<'_>) -> Result<()> {
        let first = if inst.is(Spv::AtomicLoad) { 2 } else { 0 };
        let mut pointer = self.pointer(inst.word(first))?;
        pointer.qualifiers = pointer.qualifiers.with(Qualifiers::VOLATILE);
        pointer.promised_alignment = self.tables.types[pointer.ty].scalar.bytes() as u8;
        self.ordered(inst, first, |importer| {
            let scalar = importer.tables.types[pointer.ty].scalar;
            match (pointer.place, inst.is(Spv::AtomicLoad)) {
                // Neither an `or` with zero nor an exchange whose result is dropped does more than move the texel.
                (Place::Texel, true) => {
                    let zero = importer.ir.constant(scalar.ir(), 0);
                    let value = importer.image_atomic(pointer.root, AtomicOp::Or, &[zero])?;
                    importer.define(inst, &[value])
                }
                (Place::Texel, false) => {
                    let value = importer.scalar_of(inst.word(3), scalar)?;
                    importer.image_atomic(pointer.root, AtomicOp::Exchange, &[value]).map(drop)
                }
                (_, true) => {
                    let run = importer.load(&pointer)?;
                    importer.bind(inst.result(), run)
                }
                (_, false) => {
                    let run = importer.run_of(inst.word(3), pointer.ty)?;
                    importer.store(&pointer, run)
                }
            }
        })
    }

    pub fn atomic(&mut self, inst: Instruction<'_>, atomic: AtomicOp) -> Result<()> {
        let mut pointer = self.pointer(inst.word(2))?;
        let pointee = &self.tables.types[pointer.ty];
        let scalar = pointee.scalar;
        if pointee.len != 1 || !matches!(scalar, Scalar::I32 | Scalar::I64 | Scalar::F32 | Scalar::F64) {
            return Err(unsupported!("atomic operations on anything but a number of 32 or 64 bits"));
        }
        pointer.promised_alignment = scalar.bytes() as u8;
        let mut data = Values::new();
        match inst.op() {
            Spv::AtomicIIncrement | Spv::AtomicIDecrement => data.push(self.ir.constant(scalar.ir(), 1)),
            _ if atomic == AtomicOp::CompareExchange => {
                data.extend([self.scalar_of(inst.word(6), scalar)?, self.scalar_of(inst.word(7), scalar)?]);
            }
            _ => data.push(self.scalar_of(inst.word(5), scalar)?),
        }
        self.ordered(inst, 2, |importer| {
            let old = match pointer.place {
                Place::Texel => importer.image_atomic(pointer.root, atomic, &data)?,
                Place::Memory(space) if space != Space::PushConstant => {
                    data.insert_from_slice(0, &importer.memory_operands(&pointer, space));
                    let access = MemoryAccess { atomic, ..importer.memory_access(&pointer, space) };
                    importer.ir.value(NewInst::from(Op::Atomic).with(access), scalar.ir(), &data)
                }
                _ => return Err(invalid!("the pointer is not into a buffer, an image or shared memory")),
            };
            importer.define(inst, &[old])
        })
    }
}
