//! What must hold for any bytes in IR text, a pack or a statistics file. `tests/library/parsers.rs` checks it too.
//!
//! Each function says whether the input was accepted.

use shaderkiln::Target;
use shaderkiln::compare::{Comparison, Metric, Summary, Table, page};
use shaderkiln::engine::error::ErrorKind;
use shaderkiln::engine::ir::text::{parse, print};
use shaderkiln::pack::Pack;
use shaderkiln::passes::validate::validate_structure;

/// Whatever parses and validates must print, and parse again.
pub fn ir_text(text: &str, target: Target) -> bool {
    let dialect = target.dialect();
    let shader = parse(text, &*dialect).ok().filter(|shader| validate_structure(shader, &*dialect).is_ok());
    let Some(printed) = shader.map(|shader| print(&shader, &*dialect)) else { return false };
    parse(&printed, &*dialect).unwrap_or_else(|error| panic!("{error} in\n{printed}"));
    true
}

/// The checksum is put right, so that damage reaches the index and the parts.
pub fn pack(input: &[u8]) -> bool {
    let mut bytes = input.to_vec();
    if let Some((header, rest)) = bytes.split_at_mut_checked(20) {
        header[12..].copy_from_slice(&xxhash_rust::xxh3::xxh3_64(rest).to_le_bytes());
    }
    let Ok(pack) = Pack::from_bytes(bytes) else { return false };
    assert_eq!(pack.iter().count(), pack.len());
    for shader in pack.iter() {
        assert_eq!(pack.find(shader.name, shader.stage, shader.target), Some(shader));
        let _ = (shader.reflection(), shader.statistics());
    }
    true
}

/// Goes through to the reports, which compare the file's halves.
pub fn statistics(input: &[u8]) -> bool {
    let table = Table::parse(input).inspect_err(|error| assert!(error.kind() != ErrorKind::Internal, "{error}"));
    let Ok(mut before) = table else { return false };
    before.to_baseline();
    let after = Table { records: before.records.split_off(before.records.len() / 2) };
    let comparison = Comparison::join(&before, &after, false);
    let summary = Summary::new(&comparison, Metric::INSTRUCTIONS, 3);
    summary.to_text();
    summary.to_markdown();
    page(&comparison, &summary, Metric::INSTRUCTIONS, &[]);
    true
}
