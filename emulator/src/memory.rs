//! A GPU's address space: a few mapped regions, far apart, so that a stray address hits none of them.

use crate::Fault;

/// Addresses have 48 bits. The bits above repeat the top one or are zero.
const ADDRESS_BITS: u32 = 48;
const REGION_SPACING: u64 = 1 << 34;
/// Regions start this far below a multiple of 4 GiB, so that address arithmetic that loses a carry goes astray.
const BELOW_BOUNDARY: u64 = 256;

#[derive(Clone, Debug)]
struct Region {
    start: u64,
    bytes: Vec<u8>,
    writable: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// Sorted by address.
    regions: Vec<Region>,
    next_start: u64,
}

fn physical(address: u64) -> u64 {
    if address as i64 >> (ADDRESS_BITS - 1) == -1 { address & ((1 << ADDRESS_BITS) - 1) } else { address }
}

impl Memory {
    /// Maps `bytes` at a fresh address, which is a multiple of 256, and returns it.
    pub fn allocate(&mut self, bytes: Vec<u8>) -> u64 {
        let boundary = (self.next_start + REGION_SPACING / 2).next_multiple_of(REGION_SPACING);
        let start = boundary - BELOW_BOUNDARY;
        self.next_start = start + bytes.len() as u64;
        self.map(start, bytes, true);
        start
    }

    /// Maps `bytes` at an address that the caller knows to be free.
    pub(crate) fn map(&mut self, address: u64, bytes: Vec<u8>, writable: bool) {
        let start = physical(address);
        let place = self.regions.partition_point(|region| region.start < start);
        self.regions.insert(place, Region { start, bytes, writable });
    }

    /// Unmaps every region that starts at `address` or above.
    pub(crate) fn unmap_from(&mut self, address: u64) {
        self.regions.retain(|region| region.start < physical(address));
    }

    #[inline]
    fn find(&self, address: u64, size: usize) -> Result<(usize, usize), Fault> {
        let target = physical(address);
        let index = self.regions.partition_point(|region| region.start <= target).wrapping_sub(1);
        match self.regions.get(index).map(|region| (target - region.start, region.bytes.len() as u64)) {
            Some((offset, length)) if offset.saturating_add(size as u64) <= length => Ok((index, offset as usize)),
            _ => Err(Fault::StrayAddress { space: "memory", address, size }),
        }
    }

    #[inline]
    pub fn read(&self, address: u64, size: usize) -> Result<&[u8], Fault> {
        let (index, offset) = self.find(address, size)?;
        Ok(&self.regions[index].bytes[offset..][..size])
    }

    #[inline]
    pub fn write(&mut self, address: u64, size: usize) -> Result<&mut [u8], Fault> {
        let (index, offset) = self.find(address, size)?;
        let region = &mut self.regions[index];
        if region.writable { Ok(&mut region.bytes[offset..][..size]) } else { Err(Fault::ReadOnly { address }) }
    }
}

/// The little-endian number in up to eight bytes.
#[inline]
pub(crate) fn load(bytes: &[u8]) -> u64 {
    match bytes.try_into() {
        Ok(word) => u32::from_le_bytes(word).into(),
        Err(_) => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)),
    }
}

/// Stores as much of `value` as fits, in little-endian order.
#[inline]
pub(crate) fn store(bytes: &mut [u8], value: u64) {
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mapped_bytes_can_be_reached() {
        let mut memory = Memory::default();
        let first = memory.allocate(vec![1; 512]);
        memory.map(0xffff_8000_0000_1000, vec![2; 4], false);
        assert_eq!(memory.read(first + 508, 4), Ok(&[1; 4][..]));
        assert_eq!(memory.read(0x8000_0000_1000, 4), Ok(&[2; 4][..]));
        assert!(matches!(memory.write(0xffff_8000_0000_1000, 4), Err(Fault::ReadOnly { .. })));
        let lost_carry = first & !0xffff_ffff | u64::from((first as u32).wrapping_add(256));
        for address in [0, first - 1, first + 509, lost_carry, first | 1 << 50, u64::MAX] {
            assert!(matches!(memory.read(address, 4), Err(Fault::StrayAddress { .. })), "{address:#x}");
        }
    }
}
