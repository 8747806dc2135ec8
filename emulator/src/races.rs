//! Finds data races within a workgroup: two invocations reach one byte with no barrier between, and one of them changes it.

use std::collections::HashMap;

use crate::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Atomic,
    /// A store of what is there already, as when all invocations write one value.
    Repeat,
}

impl Access {
    /// The earlier accesses by other invocations that this one races with.
    fn rivals(self) -> &'static [Access] {
        use Access::*;
        match self {
            Read => &[Write, Atomic],
            Write => &[Read, Write, Atomic, Repeat],
            Atomic => &[Read, Write, Repeat],
            Repeat => &[Atomic],
        }
    }
}

/// Who has done one kind of access to a byte.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Users {
    #[default]
    None,
    One(u16),
    Several,
}

/// The accesses since the last barrier.
#[derive(Default)]
pub struct Races {
    /// By whether it is shared memory and by word; then by byte and by `Access`.
    words: HashMap<(bool, u64), [[Users; 4]; 4]>,
}

impl Races {
    pub fn pass_barrier(&mut self) {
        self.words.clear();
    }

    pub fn note(
        &mut self,
        invocation: u16,
        access: Access,
        is_shared: bool,
        address: u64,
        size: usize,
    ) -> Result<(), Fault> {
        let (own, mut start, end) = (Users::One(invocation), address, address.saturating_add(size as u64));
        while start < end {
            let length = (end - start).min(4 - start % 4);
            let word = self.words.entry((is_shared, start / 4)).or_default();
            for users in &mut word[(start % 4) as usize..][..length as usize] {
                let is_foreign = |&other: &Access| users[other as usize] != Users::None && users[other as usize] != own;
                if access.rivals().iter().any(is_foreign) {
                    return Err(Fault::Race { space: if is_shared { "LDS" } else { "memory" }, address });
                }
                let same = &mut users[access as usize];
                *same = if *same == Users::None || *same == own { own } else { Users::Several };
            }
            start += length;
        }
        Ok(())
    }
}
