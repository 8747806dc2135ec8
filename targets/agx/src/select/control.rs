//! Markers and phis. An `if` or a `break_if` carries the instruction that tests its condition.

use super::Selector;
use super::source::Sources;
use crate::code::native;
use crate::isa::{self, Field};
use kiln_engine::ir::*;
use kiln_engine::{Block, Inst, Value};
use kiln_passes::lowering::Values;

impl Selector<'_> {
    pub(super) fn terminator(&mut self, block: Block, inst: Inst) {
        let marker = self.mid.op(inst);
        match marker {
            Op::Else | Op::EndIf | Op::Loop | Op::EndLoop => self.feed_phis(block),
            Op::BreakIf => self.feed_phis(block.next()),
            _ => {}
        }
        if !matches!(marker, Op::If | Op::BreakIf) {
            return self.push(marker.into(), &[], &[], Constraints::default());
        }
        let test = self.condition(self.mid.operand(inst, 0));
        let op = if test.is_float { isa::Op::FloatIf } else { isa::Op::IntegerIf };
        let control = Field::IntegerCondition.is(test.condition).with(Field::Nest, 1);
        self.emit(native(marker, op, control), &Sources::of(&test.sources), &[]);
    }

    pub(super) fn place_phis(&mut self, block: Block) {
        for &phi in self.mid.phis(block) {
            for word in self.known[self.mid.result(phi).index()].words.iter().filter(|word| word.value.is_some()) {
                self.out.order.push(self.out.definition(word.value));
            }
        }
    }

    /// The words of a value as a parallel copy takes them: whole registers, whole uniforms or constants of any size.
    pub(super) fn edge_operand(&mut self, value: Value) -> [Value; 2] {
        let (ty, is_wide) = (self.register_type(value), self.mid.ty(value) == Type::B64);
        let plain = ty.in_file(File::None);
        match self.mid.producer(value) {
            Op::Undef => [self.out.add_floating(Op::Undef, plain); 2],
            Op::Const => [0, 32]
                .map(|shift| self.out.add_constant(plain, self.mid.get::<Constant>(value).0 >> shift & plain.mask())),
            _ => (if is_wide { self.words(value) } else { [self.get(value); 2] }).map(|source| {
                match self.out.constant(source.value) {
                    Some(bits) => self.out.add_constant(plain, bits),
                    None if source.half == 0 => source.value,
                    None => self.register(value),
                }
            }),
        }
    }

    /// Gives the phis that follow `from` their operands. The first edge makes them, and their block places them.
    fn feed_phis(&mut self, from: Block) {
        let mid = self.mid;
        let Edges { successors: [successor, _], phi_slot, .. } = mid.get(from);
        for &phi in mid.phis(successor) {
            let (result, operands) = (mid.result(phi), self.edge_operand(mid.operand(phi, phi_slot as usize)));
            for (index, &operand) in operands.iter().enumerate().take(1 + usize::from(mid.ty(result) == Type::B64)) {
                if phi_slot == 0 {
                    let word = self.out.add_value(self.register_type(result));
                    let inst = self.out.add_inst(
                        Op::Phi.into(),
                        &Values::from_elem(operand, mid.operands(phi).len()),
                        &[word],
                    );
                    self.out.set(inst, Constraints::default());
                    self.known[result.index()].words[index] = word.into();
                }
                let inst = self.out.definition(self.known[result.index()].words[index].value);
                self.out.operands_mut(inst)[phi_slot as usize] = operand;
            }
        }
    }
}
