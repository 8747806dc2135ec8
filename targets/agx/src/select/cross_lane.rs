//! Instructions that see other threads: votes, shuffles, derivatives and barriers.

use super::Selector;
use super::condition::Test;
use super::source::{Source, Sources};
use crate::code::{HALF, WORD, native};
use crate::isa::{self, Condition, Control, Field, special};
use kiln_engine::Inst;
use kiln_engine::ir::*;

impl Selector<'_> {
    fn is_zero(&mut self, source: Source) -> Test {
        Test { is_float: false, condition: Condition::EQUAL, sources: [source, self.immediate(0)] }
    }

    fn special_is_zero(&mut self, register: u32) -> Test {
        // Whether a thread is covered changes with each discard, so the read keeps its place among them.
        let kind = if register == special::IS_COVERED { Op::NativeEffect } else { Op::NativeCrossLane };
        let value = self.compute(kind, isa::Op::ReadSpecial, HALF, &[], Field::Special.is(register));
        self.is_zero(value)
    }

    fn ballot(&mut self, test: Test) -> Source {
        // A ballot cannot read a uniform.
        let sources = test.sources.map(|source| match self.out.producer(source.value) {
            Op::Fixed => {
                let ty = if source.half != 0 { HALF } else { self.out.ty(source.value).in_file(File::Vector) };
                Source { flags: source.flags, ..self.in_register(Source { flags: 0, ..source }, ty).into() }
            }
            _ => source,
        });
        let op = if test.is_float { isa::Op::FloatBallot } else { isa::Op::IntegerBallot };
        self.compute(
            Op::NativeCrossLane,
            op,
            WORD,
            &sources,
            Field::IntegerCondition.is(test.condition).with(Field::Wide, 1),
        )
    }

    #[inline(never)]
    pub(super) fn cross_lane(&mut self, inst: Inst) -> Option<Source> {
        let (op, [first, second, _]) = (self.mid.op(inst), self.mid.get::<Operands>(inst).0.padded());
        let (index, control) = match op {
            Op::IsHelper | Op::Elect => {
                let test =
                    self.special_is_zero(if op == Op::Elect { special::ACTIVE_INDEX } else { special::IS_COVERED });
                return Some(self.truth(test));
            }
            Op::Ballot | Op::VoteAny => {
                let test = self.condition(first);
                let mask = self.ballot(test);
                if op == Op::Ballot {
                    self.known[self.mid.result(inst).index()].words[1] = self.immediate(0);
                    return Some(mask);
                }
                let test = self.is_zero(mask).negated();
                return Some(self.truth(test));
            }
            Op::Derivative => {
                let op = if self.mid.immediate::<Derivative>(inst).vertical { isa::Op::Dfdy } else { isa::Op::Dfdx };
                let source = self.float(first);
                return Some(self.compute(
                    Op::NativeCrossLane,
                    op,
                    self.register_type(first),
                    &[source],
                    Control::NONE,
                ));
            }
            Op::ReadFirstLane => {
                let is_first = self.special_is_zero(special::ACTIVE_INDEX);
                let mask = self.ballot(is_first);
                (self.alu(isa::Op::FindMsb, HALF, &[mask]), Field::Wide.is(1))
            }
            Op::ReadLane => (self.small(second), Field::Wide.is(1)),
            Op::QuadSwizzle => {
                let (index, flips) = crate::code::quad_shuffle(self.mid.immediate(inst))?;
                (self.immediate(index), Field::Shuffle.is(flips.into()))
            }
            _ => return None,
        };
        let value = self.register(first).into();
        Some(self.compute(Op::NativeCrossLane, isa::Op::Shuffle, self.register_type(first), &[value, index], control))
    }

    /// The sequences are those that Mesa found to work; what each instruction does alone is unknown.
    pub(super) fn barrier(&mut self, barrier: Barrier) {
        use isa::Op::*;
        let orders = barrier.device && barrier.memory > Scope::Invocation;
        let images = orders && self.abi.has_storage_images;
        let steps: [(bool, &[isa::Op]); 5] = [
            (orders, &[MemoryBarrier]),
            (
                orders && barrier.memory == Scope::Device,
                &[UnknownBarrier1, MemoryBarrier2, DeviceBarrier2, UnknownBarrier2, MemoryBarrier3, DeviceBarrier1],
            ),
            (images, &[ImageBarrier1, ImageBarrier2]),
            (barrier.execution >= Scope::Workgroup, &[Barrier]),
            (images, &[ImageBarrier3, ImageBarrier4]),
        ];
        // Even a barrier without instructions keeps the scheduler from moving accesses across it.
        self.push(Op::Barrier.into(), &[], &[], Constraints::default());
        for &op in steps.iter().filter(|(needed, _)| *needed).flat_map(|(_, ops)| *ops) {
            self.emit(native(Op::Barrier, op, Control::NONE), &Sources::default(), &[]);
        }
    }
}
