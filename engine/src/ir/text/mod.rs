//! The IR as text. [`print`] and [`parse`] keep everything but the results of analyses.
//!
//! ```text
//! stage frag
//! b0:
//!   %0:32 = load_input [slot=4]
//!   %1:32 = fmul %0, 0.5 [exact]
//!   %2:v16@v1.h = native/v_add_f16 hi(%3@v0), 0x3c00:16 [mods=0x1]
//!   end
//! ```

mod header;
mod parse;
mod print;

pub use parse::parse;
pub use print::{print, print_inst};

use super::{FieldInfo, Opcode, Register};
use crate::{Error, Result};

/// A target's names for its instructions and registers. None may hold white space, a comma or a bracket of any kind.
///
/// Whatever has no name is written as a number, so `()` is a dialect for any shader.
pub trait Dialect: Send + Sync {
    fn opcode_name(&self, _machine: u16) -> Option<&str> {
        None
    }

    fn opcode_by_name(&self, _name: &str) -> Option<u16> {
        None
    }

    /// The name of the place where a value starts.
    fn register_name(&self, _register: Register) -> Option<String> {
        None
    }

    fn register_by_name(&self, name: &str) -> Option<Register> {
        (0..Register::COUNT as u16).map(Register).find(|&place| self.register_name(place).as_deref() == Some(name))
    }
}

impl Dialect for () {}

/// The fields of an instruction's immediate, each with its lowest bit. A machine instruction's are the target's own.
fn fields(opcode: Opcode) -> impl Iterator<Item = (&'static FieldInfo, u32)> {
    let layout = if opcode.is_machine() { &[] } else { opcode.op.info().immediate };
    layout.iter().scan(0, |next, field| Some((field, std::mem::replace(next, *next + field.bits))))
}

fn field_mask(field: &FieldInfo) -> u64 {
    u64::MAX >> (64 - field.bits)
}

/// Reads a decimal or hexadecimal number.
fn number<T: TryFrom<u64>>(word: &str) -> Result<T> {
    let wide = word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| u64::from_str_radix(digits, 16));
    let fitting = wide.ok().and_then(|wide| T::try_from(wide).ok());
    fitting.ok_or_else(|| Error::invalid(format_args!("`{word}` is not a number in range")))
}

fn unknown(what: &str, word: &str) -> Error {
    Error::invalid(format_args!("unknown {what} `{word}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Toy;

    impl Dialect for Toy {
        fn opcode_name(&self, machine: u16) -> Option<&str> {
            (machine == 7).then_some("add")
        }

        fn opcode_by_name(&self, name: &str) -> Option<u16> {
            (name == "add").then_some(7)
        }

        fn register_name(&self, register: Register) -> Option<String> {
            Some(format!("r{}", register.0))
        }
    }

    const MID: &str = "stage comp
workgroup_size 8 4 1
fp_mode keep_denormals_32
shared_bytes 64
early_tests
post_depth_coverage
resource 0 3 StorageBuffer 1
vertex_input 2 4 Sint
local_array 0 2 8 16
local_slots 32 64
constant_data 0x1 0xff
file a dir/a.comp
line 0 12
b0:
  %0:32, %1:32 = load 0, undef:32 [offset=8 space=Shared align_log2=2 coherent line=1]
  loop [flatten]
b1: fp_mode toward_zero_32
  %2:64 = phi -1:64, %4
  %3:1 = flt %0, 0.5 [exact]
  break_if %3
b2:
  break
b3:
  %4:64 = select true, %2, 0x123456789:64
  end_loop
b4:
  end
";

    const MACHINE: &str = "stage frag
phase Allocated
b0:
  %0:v32@r512, %1:s64@r4 = start
  hi(%2:v16@r515), fixed:1@r253 = native/add hi(%0@r512), 0x3c00:16 [glued imm=0x5 mods=0x3 opsel_hi=0x2 tied=0x1]
  %3:s64@r8<%1 = copy %1@r4
  native_effect/9 fixed:64@r252, undef:v32 [joined=0x2]
  end
";

    #[test]
    fn text_survives_a_round_trip() {
        let linear = "stage comp\nphase Linear\nb0: b1\n  native_effect/add %0:v32@r2\nb1:\n  %0:v32@r2 = native/add\n";
        for text in [MID, MACHINE, linear] {
            assert_eq!(print(&parse(text, &Toy).unwrap(), &Toy), text);
            let saved_elsewhere = format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"));
            assert_eq!(print(&parse(&saved_elsewhere, &Toy).unwrap(), &Toy), text);
        }
    }

    #[test]
    fn errors_name_the_cause() {
        for (text, cause) in [
            ("", "no block"),
            ("b0:\n frob\n", "line 2: unknown operation `frob`"),
            ("b0:\n demote %x\n end", "`%x` is never defined"),
            ("b0:\n %a:33 = elect\n end", "unknown width `33`"),
            ("b0:\n barrier [memory=Moon]\n end", "unknown memory `Moon`"),
            ("b0:\n else\nb1:\n end", "cannot end in `else`"),
        ] {
            let error = parse(text, &()).err().expect(text);
            assert!(error.message().contains(cause), "{error}");
        }
    }

    #[test]
    fn text_that_is_cut_short_is_an_error() {
        for text in [MID, MACHINE] {
            assert!((0..text.len() - 1).all(|length| parse(&text[..length], &Toy).is_err()));
        }
    }
}
