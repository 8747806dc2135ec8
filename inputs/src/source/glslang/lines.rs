//! Line information that names each file.
//!
//! glslang knows files by number, and its `OpLine` follows a `#line` only if that has a name in quotes. So each number goes
//! in as a name, and the module's strings get the files' paths afterwards.

use crate::words::{HEADER_WORDS, instructions, string};
use std::ffi::OsString;

pub(super) const NAMES_EXTENSION: &str = "#extension GL_GOOGLE_cpp_style_line_directive : enable\n";

/// Turns each `#line 7 2` into `#line 7 "2"`.
pub(super) fn quote_file_numbers(text: &str, is_rewritten: bool) -> String {
    // Before GLSL 3.30 the directive numbers its own line, and the OpenGL rewrite always means the next.
    let lag = u32::from(is_rewritten && text.starts_with("#version 140"));
    let quoted = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["#line", number, file] if let (Ok(number), Ok(file)) = (number.parse::<u32>(), file.parse::<u32>()) => {
            format!("#line {} \"{file}\"\n", number.saturating_sub(lag))
        }
        _ => line.into(),
    };
    text.split_inclusive('\n').map(quoted).collect()
}

/// A number that is no file's, as for code that kiln adds, gets an empty name.
pub(super) fn name_files(words: &[u32], files: &[OsString]) -> Vec<u32> {
    let mut named = words[..HEADER_WORDS].to_vec();
    for (op, instruction) in instructions(words) {
        let number = (op == spirv::Op::String).then(|| string(&instruction[2..]).parse::<usize>().ok()).flatten();
        let Some(number) = number else {
            named.extend(instruction);
            continue;
        };
        let mut path = files.get(number).map_or(Vec::new(), |path| path.to_string_lossy().into_owned().into_bytes());
        path.resize((path.len() + 1).next_multiple_of(4), 0);
        named.extend([(2 + path.len() as u32 / 4) << 16 | op as u32, instruction[1]]);
        named.extend(path.as_chunks().0.iter().copied().map(u32::from_le_bytes));
    }
    named
}
