//! Where variables lie in their buffers, and what the buffers hold.

use crate::program::{Program, Space, Variable};

/// The bytes of the input, output and uniform buffers, which are bindings 0 to 2, of the push constants, and of the tables.
#[derive(Clone, Debug)]
pub struct Buffers(pub [Vec<u8>; 5]);

#[derive(Clone, Copy)]
pub struct Location {
    /// An index into [`Buffers`].
    pub buffer: usize,
    pub offset: usize,
    pub stride: usize,
}

impl Location {
    /// The byte offset of each of the variable's scalars.
    pub fn offsets(self, variable: Variable) -> impl Iterator<Item = usize> {
        let (count, size) = (variable.ty.1, variable.ty.0.bytes());
        (0..variable.scalars()).map(move |index| self.offset + index / count * self.stride + index % count * size)
    }
}

impl Program {
    /// By variable.
    pub(crate) fn locations(&self) -> Vec<Option<Location>> {
        let mut ends: [usize; 5] = [0, 0, 0, 16, 0];
        let locate = |variable: &Variable| {
            let spaces = [Space::Input, Space::Output, Space::Uniform, Space::Push, Space::Table];
            let buffer = spaces.iter().position(|&space| space == variable.space)?;
            let (scalar, count) = (variable.ty.0.bytes(), variable.ty.1);
            let alignment = match variable.space {
                _ if self.scalar_layout => scalar,
                Space::Uniform if variable.length.is_some() => (scalar * count.next_power_of_two()).max(16),
                _ => scalar * count.next_power_of_two(),
            };
            let (offset, stride) =
                (ends[buffer].next_multiple_of(alignment), (scalar * count).next_multiple_of(alignment));
            ends[buffer] = offset + variable.length.map_or(scalar * count, |length| length * stride);
            Some(Location { buffer, offset, stride })
        };
        self.variables.iter().map(locate).collect()
    }

    /// The scalars that a variable in a buffer or table starts with.
    pub(crate) fn contents(&self, variable: Variable) -> impl Iterator<Item = u64> {
        let mut rng = fastrand::Rng::with_seed(variable.seed.into());
        (0..variable.scalars()).map(move |_| variable.ty.0.sample(self.strict_floats, &mut rng))
    }

    /// The buffers before the program runs.
    pub fn buffers(&self) -> Buffers {
        let mut buffers = Buffers(std::array::from_fn(|_| vec![0; 16]));
        for (&variable, location) in self.variables.iter().zip(self.locations()) {
            if let Some(location) = location {
                write(&mut buffers.0[location.buffer], variable, location, self.contents(variable));
            }
        }
        buffers
    }

    /// Describes the first difference between two output buffers that Vulkan does not allow.
    pub fn difference(&self, expected: &[u8], found: &[u8]) -> Option<String> {
        if expected == found {
            return None;
        }
        let mut found = found.to_vec();
        for (name, (&variable, location)) in self.variables.iter().zip(self.locations()).enumerate() {
            let (Space::Output, Some(location), scalar) = (variable.space, location, variable.ty.0) else { continue };
            for (index, offset) in location.offsets(variable).enumerate() {
                let range = offset..offset + scalar.bytes();
                let read =
                    |bytes: &[u8]| bytes[range.clone()].iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
                let (wanted, got) = (read(expected), read(&found));
                let (a, b) = (scalar.float(wanted), scalar.float(got));
                let is_equivalent =
                    scalar.is_float() && if self.strict_floats { a.is_nan() && b.is_nan() } else { a == b };
                if wanted != got && !is_equivalent {
                    let (element, component) = (index / variable.ty.1, index % variable.ty.1);
                    return Some(format!("v{name}[{element}][{component}] is {got:#x}, not {wanted:#x}"));
                }
                found[range.clone()].copy_from_slice(&expected[range]);
            }
        }
        (expected != found).then(|| "the padding between variables was written".into())
    }
}

pub fn write(buffer: &mut Vec<u8>, variable: Variable, location: Location, scalars: impl Iterator<Item = u64>) {
    let size = variable.ty.0.bytes();
    for (offset, bits) in location.offsets(variable).zip(scalars) {
        buffer.resize(buffer.len().max((offset + size).next_multiple_of(16)), 0);
        buffer[offset..offset + size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }
}
