//! Catches the slips that would cost a user a file, such as `--stats *.frag`.

use crate::{Error, Result};
use std::path::{Path, PathBuf};

/// Checks that no file in `written` is named like a shader, is in `read`, or comes twice. Each has the option or key
/// that asks for it.
pub(crate) fn check_destinations(written: &[(&str, Option<&Path>)], read: &[Option<&Path>]) -> Result<()> {
    let mut taken: Vec<_> = read.iter().flatten().copied().filter_map(place).collect();
    for &(option, path) in written {
        let Some((path, place)) = path.zip(path.and_then(place)) else { continue };
        let shown = path.display();
        if kiln_inputs::is_input_name(path) {
            return Err(Error::invalid(format_args!("{option} names a file to write, but {shown} is a shader's name")));
        }
        if taken.contains(&place) {
            return Err(Error::invalid(format_args!("{option} would overwrite {shown}, which has another use here")));
        }
        taken.push(place);
    }
    Ok(())
}

/// The same for each spelling of a file's path. `None` for a folder, a device or a pipe, which are never replaced.
fn place(path: &Path) -> Option<PathBuf> {
    match path.metadata() {
        Ok(metadata) if metadata.is_file() => path.canonicalize().ok(),
        Ok(_) => None,
        Err(_) => std::path::absolute(path).ok(),
    }
}
