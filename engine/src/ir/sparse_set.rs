//! A set of small numbers whose size follows its members and not their range.

/// The words of a bit set that may have members. A plain bit set for each block would grow with the square of a
/// shader's size.
#[derive(Clone, Debug, Default)]
pub struct SparseSet {
    /// Most sets need no other.
    first: u64,
    /// Each with its place, in order.
    rest: Vec<(u32, u64)>,
}

impl SparseSet {
    #[inline]
    pub fn clear(&mut self) {
        self.first = 0;
        self.rest.clear();
    }

    #[inline]
    fn find(&self, place: u32) -> Result<usize, usize> {
        // The usual set has no gaps.
        match self.rest.get(place as usize - 1) {
            Some(&(found, _)) if found == place => Ok(place as usize - 1),
            _ => self.rest.binary_search_by_key(&place, |&(place, _)| place),
        }
    }

    #[inline(never)]
    fn later_word(&mut self, place: u32) -> &mut u64 {
        let index = self.find(place).unwrap_or_else(|index| {
            self.rest.insert(index, (place, 0));
            index
        });
        &mut self.rest[index].1
    }

    #[inline(always)]
    fn word(&mut self, member: u32) -> &mut u64 {
        if member < 64 { &mut self.first } else { self.later_word(member / 64) }
    }

    #[inline]
    pub fn contains(&self, member: u32) -> bool {
        let word = if member < 64 { self.first } else { self.find(member / 64).map_or(0, |index| self.rest[index].1) };
        word >> (member % 64) & 1 != 0
    }

    #[inline(always)]
    pub fn insert(&mut self, member: u32) {
        *self.word(member) |= 1 << (member % 64);
    }

    #[inline(always)]
    pub fn remove(&mut self, member: u32) {
        *self.word(member) &= !(1 << (member % 64));
    }

    /// Takes the members of `other`, and none of its empty words.
    #[inline(always)]
    pub fn copy_from(&mut self, other: &SparseSet) {
        self.first = other.first;
        self.rest.clear();
        if !other.rest.is_empty() {
            self.rest.extend_from_slice(&other.rest);
            self.rest.retain(|(_, bits)| *bits != 0);
        }
    }

    /// Adds the members of `other` that `mask` lets through. It takes the place of a word of 64.
    #[inline(always)]
    pub fn add_masked(&mut self, other: &SparseSet, mask: impl Fn(usize) -> u64) {
        self.first |= other.first & mask(0);
        let mut index = 0;
        for &(place, bits) in &other.rest {
            while self.rest.get(index).is_some_and(|own| own.0 < place) {
                index += 1;
            }
            let bits = bits & mask(place as usize);
            match self.rest.get_mut(index) {
                Some(own) if own.0 == place => own.1 |= bits,
                Some(_) => self.rest.insert(index, (place, bits)),
                None => self.rest.push((place, bits)),
            }
        }
    }

    /// Calls `visit`, in order, with each member that `other` lacks.
    #[inline(always)]
    pub fn for_each_outside(&self, other: &SparseSet, mut visit: impl FnMut(usize)) {
        let (mut place, mut bits) = (0, self.first & !other.first);
        let (mut own, mut others) = (self.rest.iter(), &other.rest[..]);
        loop {
            while bits != 0 {
                visit(place as usize * 64 + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
            let Some(&next) = own.next() else { return };
            (place, bits) = next;
            while let [(other_place, other_bits), later @ ..] = others
                && *other_place <= place
            {
                bits &= if *other_place == place { !other_bits } else { u64::MAX };
                others = later;
            }
        }
    }

    pub fn for_each(&self, visit: impl FnMut(usize)) {
        self.for_each_outside(&SparseSet::default(), visit);
    }
}
