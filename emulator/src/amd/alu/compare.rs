//! Comparisons: `cmp_CONDITION_TYPE` and `cmpx_CONDITION_TYPE`.

use super::value::{Integer, Real};
use super::{Alu, Denormals, op2};

/// A condition's index has a bit for each outcome that it accepts: less, equal, greater, unordered.
const CONDITIONS: [&str; 16] =
    ["f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "tru"];

pub fn find(name: &str) -> Option<Alu> {
    // The `cmps` forms differ only in the exceptions that they raise.
    let rest = ["cmp_", "cmpx_", "cmps_", "cmpsx_"].iter().find_map(|prefix| name.strip_prefix(prefix))?;
    let (condition, operand) = rest.split_once('_')?;
    let outcomes = match (condition, operand) {
        ("class", "f16") => return Some(class::<16>()),
        ("class", "f32") => return Some(class::<32>()),
        ("class", "f64") => return Some(class::<64>()),
        ("ne", _) => 5,
        ("t", _) => 15,
        _ => CONDITIONS.iter().position(|&known| known == condition)?,
    };
    let accepts = [0, 1, 2, 3].map(|outcome| outcomes >> outcome & 1 != 0);
    Some(match operand {
        "f16" => floats::<16>(accepts),
        "f32" => floats::<32>(accepts),
        "f64" => floats::<64>(accepts),
        "u16" => integers::<u16>(accepts),
        "i16" => integers::<i16>(accepts),
        "u32" => integers::<u32>(accepts),
        "i32" => integers::<i32>(accepts),
        "u64" => integers::<u64>(accepts),
        "i64" => integers::<i64>(accepts),
        _ => return None,
    })
}

fn integers<T: Integer>([less, equal, greater, _]: [bool; 4]) -> Alu {
    op2(move |a: T, b: T| less & (a < b) | equal & (a == b) | greater & (a > b))
}

fn floats<const BITS: u32>([less, equal, greater, unordered]: [bool; 4]) -> Alu {
    op2(move |a: Real<BITS>, b: Real<BITS>| {
        let (a, b) = (a.value(), b.value());
        less & (a < b) | equal & (a == b) | greater & (a > b) | unordered & (a.is_nan() | b.is_nan())
    })
}

/// The mask's bits are signalling NaN, quiet NaN, and then the classes from minus to plus infinity.
fn class<const BITS: u32>() -> Alu {
    let bit = |a: Real<BITS>| {
        let format = Real::<BITS>::FORMAT;
        let size = [!format.is_zero(a.0), format.exponent(a.0) != 0, format.is_infinite(a.0)].map(u32::from);
        match size.iter().sum::<u32>() {
            _ if a.is_nan() => u32::from(!format.is_signalling(a.0)),
            size if format.is_negative(a.0) => 5 - size,
            size => 6 + size,
        }
    };
    match BITS {
        16 => op2(move |a, classes: u16| classes >> bit(a) & 1 != 0),
        _ => op2(move |a, classes: u32| classes >> bit(a) & 1 != 0),
    }
    .with(Denormals::Kept)
}
