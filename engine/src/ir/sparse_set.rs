//! A set of small numbers whose size follows its members and not their range.

/// The words of a bit set that may have members, each with its place, in order.
///
/// A plain bit set for each block would grow with the square of a shader's size.
#[derive(Clone, Debug, Default)]
pub struct SparseSet(Vec<(u32, u64)>);

impl SparseSet {
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    fn find(&self, place: u32) -> Result<usize, usize> {
        // The usual set has no gaps.
        match self.0.get(place as usize) {
            Some(&(found, _)) if found == place => Ok(place as usize),
            _ => self.0.binary_search_by_key(&place, |&(place, _)| place),
        }
    }

    #[inline]
    fn add_word(&mut self, place: u32, bits: u64) {
        match self.find(place) {
            Ok(index) => self.0[index].1 |= bits,
            Err(index) => self.0.insert(index, (place, bits)),
        }
    }

    #[inline]
    pub fn contains(&self, member: u32) -> bool {
        self.find(member / 64).is_ok_and(|index| self.0[index].1 >> (member % 64) & 1 != 0)
    }

    #[inline]
    pub fn insert(&mut self, member: u32) {
        self.add_word(member / 64, 1 << (member % 64));
    }

    #[inline]
    pub fn remove(&mut self, member: u32) {
        if let Ok(index) = self.find(member / 64) {
            self.0[index].1 &= !(1 << (member % 64));
        }
    }

    /// Takes the members of `other`, and none of its empty words.
    #[inline]
    pub fn copy_from(&mut self, other: &SparseSet) {
        self.0.clear();
        self.0.extend(other.0.iter().filter(|(_, bits)| *bits != 0));
    }

    /// Adds the members of `other` that `mask` lets through. It takes the place of a word of 64.
    #[inline]
    pub fn add_masked(&mut self, other: &SparseSet, mask: impl Fn(usize) -> u64) {
        for &(place, bits) in &other.0 {
            let bits = bits & mask(place as usize);
            if bits != 0 {
                self.add_word(place, bits);
            }
        }
    }

    /// Calls `visit`, in order, with each number that is in only one of the sets, and whether that is `new`.
    #[inline]
    pub fn for_each_change(&self, new: &SparseSet, mut visit: impl FnMut(usize, bool)) {
        let (mut old, mut new) = (&self.0[..], &new.0[..]);
        let next_place = |words: &[(u32, u64)]| words.first().map_or(u32::MAX, |word| word.0);
        while !(old.is_empty() && new.is_empty()) {
            let place = next_place(old).min(next_place(new));
            let take = |words: &mut &[(u32, u64)]| match **words {
                [(own, bits), ..] if own == place => {
                    *words = &words[1..];
                    bits
                }
                _ => 0,
            };
            let word = take(&mut new);
            let mut changed = word ^ take(&mut old);
            while changed != 0 {
                let bit = changed.trailing_zeros();
                visit((place * 64 + bit) as usize, word >> bit & 1 != 0);
                changed &= changed - 1;
            }
        }
    }

    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        SparseSet::default().for_each_change(self, |member, _| visit(member));
    }
}
