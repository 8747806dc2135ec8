//! Indexes a function and its blocks, and checks its outline.

use super::{Block, Function, Instruction, Kind, List, Lists, Module, NONE};
use kiln_engine::Result;
use spirv::Op as Spv;

impl Module<'_> {
    /// Gives the position after the function that begins at `start`.
    pub(super) fn index_function(
        &mut self,
        words: &[u32],
        start: usize,
        lists: &mut Lists,
        blocks: &mut Vec<Block>,
    ) -> Result<usize> {
        let (first_block, first_parameter) = (blocks.len(), lists[List::Parameters].len() as u32);
        let end = lists.sort_function(words, start)?;
        let id = Instruction::at(words, start as u32).result();
        self.declare(id, Kind::Function, start as u32)?.data = self.functions.len() as u32;
        let returns = self.index_blocks(words, lists, blocks)?;
        ensure!(
            lists[List::Terminators].len() == lists[List::Labels].len(),
            "%{id} has a branch or return in no block"
        );
        self.functions.push(Function {
            first_block: if blocks.len() > first_block { first_block as u32 } else { NONE },
            returns,
            first_parameter,
            parameter_count: lists[List::Parameters].len() as u32 - first_parameter,
        });
        Ok(end)
    }

    /// Adds the blocks of the function that was sorted last, and counts those that return a value.
    #[inline(never)]
    fn index_blocks(&mut self, words: &[u32], lists: &Lists, blocks: &mut Vec<Block>) -> Result<u32> {
        let (labels, terminators, mut returns) = (&lists[List::Labels], &lists[List::Terminators], 0);
        let (phis, merges, mut next_phi, mut next_merge) = (&lists[List::Phis], &lists[List::Merges], 0, 0);
        let nth = |list: &[u32], index: usize| list.get(index).copied().unwrap_or(u32::MAX);
        let after = |position: u32| position + (words[position as usize] >> 16);
        for (index, &position) in labels.iter().enumerate() {
            let (start, terminator, merge) = (after(position), nth(terminators, index), nth(merges, next_merge));
            let label = if start > position + 1 { words[position as usize + 1] } else { 0 };
            ensure!(terminator < nth(labels, index + 1), "block %{label} does not end in a branch or return");
            ensure!(position < terminator.min(merge), "a branch or merge before block %{label} is out of place");
            self.declare(label, Kind::Label, position)?.data = blocks.len() as u32;
            let mut body = start;
            while nth(phis, next_phi) < terminator {
                (body, next_phi) = (body.max(after(phis[next_phi])), next_phi + 1);
            }
            next_merge += usize::from(merge < terminator);
            let merge = merge * u32::from(merge < terminator);
            returns += u32::from(words[terminator as usize] as u16 == Spv::ReturnValue as u16);
            blocks.push(Block { label, start, body, merge, terminator, ..Block::default() });
        }
        Ok(returns)
    }
}
