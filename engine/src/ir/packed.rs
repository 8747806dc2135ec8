//! Typed views of the `Immediate` component, declared once for packing, printing and parsing.

/// Something that fits an `Immediate`.
pub trait Packed: Copy {
    /// The fields from the lowest bit up, for IR text.
    const FIELDS: &'static [FieldInfo];
    fn pack(self) -> u64;
    fn unpack(bits: u64) -> Self;
}

#[derive(Clone, Copy, Debug)]
pub struct FieldInfo {
    pub name: &'static str,
    pub bits: u32,
    /// The names of an enum's variants; empty for numbers and flags.
    pub variants: &'static [&'static str],
}

/// A field of a [`Packed`] struct.
pub trait Field: Copy {
    const BITS: u32;
    const VARIANTS: &'static [&'static str] = &[];
    fn to_bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
}

impl Field for bool {
    const BITS: u32 = 1;

    #[inline]
    fn to_bits(self) -> u64 {
        self.into()
    }

    #[inline]
    fn from_bits(bits: u64) -> bool {
        bits != 0
    }
}

macro_rules! number_fields {
    ($($number:ident)*) => {$(
        impl Field for $number {
            const BITS: u32 = $number::BITS;

            #[inline]
            fn to_bits(self) -> u64 {
                self.into()
            }

            #[inline]
            fn from_bits(bits: u64) -> $number {
                bits as $number
            }
        }
    )*};
}

number_fields!(u8 u16 u32);

impl Packed for u64 {
    const FIELDS: &'static [FieldInfo] = &[FieldInfo { name: "value", bits: 64, variants: &[] }];

    #[inline]
    fn pack(self) -> u64 {
        self
    }

    #[inline]
    fn unpack(bits: u64) -> u64 {
        bits
    }
}

impl Packed for () {
    const FIELDS: &'static [FieldInfo] = &[];

    #[inline]
    fn pack(self) -> u64 {
        0
    }

    #[inline]
    fn unpack(_: u64) {}
}

/// Declares an enum that can be a [`Field`]. Its first variant is the default.
#[macro_export]
macro_rules! field_enum {
    ($(#[$doc:meta])* $name:ident { $(#[$first_doc:meta])* $first:ident, $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            #[default]
            $(#[$first_doc])*
            $first,
            $($(#[$variant_doc])* $variant,)*
        }

        impl $crate::ir::Field for $name {
            const BITS: u32 = usize::BITS - (Self::VARIANTS.len() - 1).leading_zeros();
            const VARIANTS: &'static [&'static str] = &[stringify!($first), $(stringify!($variant)),*];

            #[inline]
            fn to_bits(self) -> u64 {
                self as u64
            }

            #[inline]
            fn from_bits(bits: u64) -> $name {
                // This compiles to one comparison, where a table would be read.
                match bits {
                    $(_ if bits == $name::$variant as u64 => $name::$variant,)*
                    _ => $name::$first,
                }
            }
        }
    };
}

/// Declares a struct of [`Field`]s that is [`Packed`].
#[macro_export]
macro_rules! packed_struct {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $ty:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $ty,)*
        }

        const _: () = assert!(0 $(+ <$ty as $crate::ir::Field>::BITS)* <= 64);

        impl $crate::ir::Packed for $name {
            const FIELDS: &'static [$crate::ir::FieldInfo] = &[$($crate::ir::FieldInfo {
                name: stringify!($field),
                bits: <$ty as $crate::ir::Field>::BITS,
                variants: <$ty as $crate::ir::Field>::VARIANTS,
            }),*];

            #[inline(always)]
            fn pack(self) -> u64 {
                let fields = [$(($crate::ir::Field::to_bits(self.$field), <$ty as $crate::ir::Field>::BITS)),*];
                fields.iter().rev().fold(0, |packed, (bits, width)| packed << width | bits)
            }

            #[inline(always)]
            fn unpack(mut bits: u64) -> $name {
                let mut take = |width: u32| {
                    let field = bits & ((1 << width) - 1);
                    bits >>= width;
                    field
                };
                $name { $($field: $crate::ir::Field::from_bits(take(<$ty as $crate::ir::Field>::BITS)),)* }
            }
        }
    };
}
