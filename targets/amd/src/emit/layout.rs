//! The places in encoded code that depend on addresses: branches, and the distance to the constant data.

use crate::isa::{self, Device, Hazard, Instruction, Location, Op};
use kiln_engine::{Error, Result};

/// A branch reaches 32,767 dwords. In longer code, islands of relaying branches lie this far apart, and a branch over
/// more than two such stretches goes from island to island. That leaves half of the reach for the islands themselves.
const ISLAND_SPACING: usize = 8000;

#[derive(Clone, Copy)]
struct Branch {
    at: usize,
    label: usize,
}

/// All positions count dwords.
#[derive(Default)]
pub(super) struct Layout {
    pub words: Vec<u32>,
    /// The blocks, then the entries of islands.
    labels: Vec<usize>,
    branches: Vec<Branch>,
    /// Where an `s_getpc_b64` lies, and where the addition that follows it.
    data_addresses: Vec<[usize; 2]>,
    last_program_counter: usize,
}

impl Layout {
    pub fn clear(&mut self) {
        self.words.clear();
        self.labels.clear();
        self.branches.clear();
        self.data_addresses.clear();
    }

    /// These four are about the instruction that is encoded next.
    pub fn add_label(&mut self) {
        self.labels.push(self.words.len());
    }

    pub fn add_branch(&mut self, block: u32) {
        self.branches.push(Branch { at: self.words.len(), label: block as usize });
    }

    pub fn add_program_counter(&mut self) {
        self.last_program_counter = self.words.len();
    }

    pub fn add_data_address(&mut self) {
        self.data_addresses.push([self.last_program_counter, self.words.len()]);
    }

    /// Fills in all distances. Returns the number of instructions that this took.
    pub fn resolve(&mut self, device: &Device) -> Result<u32> {
        let size = self.words.len();
        if self.branches.iter().any(|&branch| self.offset(branch).abs() > isize::from(i16::MAX) - 1024) {
            self.add_islands(device)?;
        }
        while device.has_hazard(Hazard::BranchOffset3f)
            && let Some(branch) = self.branches.iter().find(|&&branch| self.offset(branch) == 0x3f)
        {
            self.insert(branch.at + 1, &[Instruction::new(Op::s_nop)], device);
        }
        for &branch in &self.branches {
            let offset =
                i16::try_from(self.offset(branch)).map_err(|_| Error::limit("the code has too many long branches"))?;
            self.words[branch.at] |= u32::from(offset as u16);
        }
        let code_bytes = 4 * self.words.len() as u32;
        let data = code_bytes + device.padding_bytes(code_bytes);
        for &[program_counter, addition] in &self.data_addresses {
            let literal = &mut self.words[addition + 1];
            *literal = literal.wrapping_add(data - 4 * (program_counter as u32 + 1));
        }
        Ok((self.words.len() - size) as u32)
    }

    fn offset(&self, branch: Branch) -> isize {
        self.labels[branch.label] as isize - branch.at as isize - 1
    }

    /// Puts instructions of one dword each before whatever is at `position`.
    fn insert(&mut self, position: usize, instructions: &[Instruction], device: &Device) {
        let mut words = Vec::new();
        instructions.iter().for_each(|instruction| isa::encode(instruction, device, &mut words));
        let branches = self.branches.iter_mut().map(|branch| &mut branch.at);
        let places = self.labels.iter_mut().chain(branches).chain(self.data_addresses.iter_mut().flatten());
        places.filter(|place| **place >= position).for_each(|place| *place += words.len());
        self.words.splice(position..position, words);
    }

    #[cold]
    fn add_islands(&mut self, device: &Device) -> Result<()> {
        // `shadow` counts the coming instructions that an `s_clause` or `s_delay_alu` refers to.
        let (mut position, mut last_island, mut shadow) = (0, 0, 0u16);
        while position < self.words.len() {
            if position >= last_island + ISLAND_SPACING && shadow == 0 {
                position += self.add_island(position, device);
                last_island = position;
            }
            let (instruction, size) = isa::decode(&self.words[position..], device).map_err(Error::internal)?;
            shadow = shadow.saturating_sub(1).max(match instruction.op {
                Op::s_clause => instruction.immediate() + 1,
                Op::s_delay_alu => (instruction.immediate() >> 4 & 7) + 1,
                _ => 0,
            });
            position += size;
        }
        Ok(())
    }

    /// Relays the long branches that cross `position`. Returns the island's size.
    fn add_island(&mut self, position: usize, device: &Device) -> usize {
        let crosses = |branch: Branch| (branch.at < position) != (self.labels[branch.label] < position);
        let is_relayed = |&index: &usize| {
            crosses(self.branches[index]) && self.offset(self.branches[index]).unsigned_abs() > 2 * ISLAND_SPACING
        };
        let relayed: Vec<usize> = (0..self.branches.len()).filter(is_relayed).collect();
        let mut targets: Vec<usize> = relayed.iter().map(|&index| self.branches[index].label).collect();
        targets.sort_unstable();
        targets.dedup();
        if targets.is_empty() {
            return 0;
        }
        // The jump over the island is a new branch between the accesses around it.
        let mut island = vec![
            Instruction::with_operands(Op::s_waitcnt_vscnt, &[], &[Location::NULL]);
            device.has_hazard(Hazard::LdsBranchVmemWar).into()
        ];
        let jump = position + island.len();
        island.resize(island.len() + 1 + targets.len(), Instruction::new(Op::s_branch));
        self.insert(position, &island, device);
        self.branches.push(Branch { at: jump, label: self.labels.len() });
        self.labels.push(position + island.len());
        let first_entry = self.labels.len();
        for index in relayed {
            let label = &mut self.branches[index].label;
            *label = first_entry + targets.partition_point(|target| target < label);
        }
        for (at, label) in (jump + 1..).zip(targets) {
            self.labels.push(at);
            self.branches.push(Branch { at, label });
        }
        island.len()
    }
}
