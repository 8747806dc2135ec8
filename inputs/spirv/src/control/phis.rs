//! Phis, as variables that each edge writes and that the block reads as it starts.

use crate::importer::Importer;
use crate::module::{Block, Instruction};
use kiln_engine::Result;
use spirv::Op as Spv;

fn phis<'a>(words: &'a [u32], block: &Block) -> impl Iterator<Item = Instruction<'a>> + use<'a> {
    let (mut position, end) = (block.start, block.body);
    let all = std::iter::from_fn(move || {
        let inst = (position < end).then(|| Instruction::at(words, position))?;
        position += inst.size();
        Some(inst)
    });
    all.filter(|inst| inst.is(Spv::Phi))
}

impl Importer<'_> {
    /// Lanes that do not take the edge may run this too: any other edge to the block overwrites what it writes.
    #[inline(always)]
    pub(super) fn write_phis(&mut self, from: usize, to: usize) -> Result<()> {
        let block = &self.module.blocks[to];
        if block.body == block.start { Ok(()) } else { self.write_phi_operands(from, to) }
    }

    #[inline(never)]
    fn write_phi_operands(&mut self, from: usize, to: usize) -> Result<()> {
        let mut variable = self.phi_variables(to)?;
        let (label, block) = (self.module.blocks[from].label, self.module.blocks[to]);
        let mut pair = block.next_phi_pair as usize;
        for phi in phis(self.words, &block) {
            // Edges tend to come in the order of the operands, which keeps the search short after a huge switch.
            let (pairs, _) = phi.words_from(2).as_chunks::<2>();
            let mut order = (pair.min(pairs.len())..pairs.len()).chain(0..pairs.len()).enumerate();
            let found = order.find(|&(_, pair)| pairs[pair][1] == label);
            let (tries, found) = found.ok_or_else(|| invalid!("phi %{} has no value for %{label}", phi.result()))?;
            pair = found;
            self.spend(1 + tries / 16)?;
            let ty = self.type_ref(phi.word(0))?;
            let run = self.run_of(pairs[pair][0], ty)?;
            variable += self.write_variables(variable, run)?;
        }
        self.module.blocks[to].next_phi_pair = pair as u32 + 1;
        Ok(())
    }

    /// The first variable of a block's phis.
    fn phi_variables(&mut self, index: usize) -> Result<u32> {
        let (block, control) = (self.module.blocks[index], &self.tables.control);
        let call = control.call;
        if block.phis_made_in != call {
            let scope = control.scopes.get(block.scope as usize).filter(|_| block.scope != 0);
            let loop_depth = scope.map_or(control.loop_depth(), |scope| scope.loop_depth);
            phis(self.words, &block).try_for_each(|phi| self.type_ref(phi.word(0)).map(drop))?;
            let first = self.ir.variable_count();
            for phi in phis(self.words, &block) {
                let ty = self.type_ref(phi.word(0))?;
                self.new_variables(ty, loop_depth)?;
            }
            let block = &mut self.module.blocks[index];
            (block.phis_made_in, block.first_phi_variable) = (call, first);
        }
        Ok(self.module.blocks[index].first_phi_variable)
    }

    #[inline(never)]
    pub(super) fn read_phis(&mut self, index: usize) -> Result<()> {
        let block = self.module.blocks[index];
        let mut variable = self.phi_variables(index)?;
        for phi in phis(self.words, &block) {
            let ty = self.type_ref(phi.word(0))?;
            let run = self.read_variables(variable, ty)?;
            variable += self.tables.types[ty].len;
            self.bind(phi.result(), run)?;
        }
        Ok(())
    }
}
