//! `kiln run`, called as a user would.

use crate::cases::{expected, folder, input, words};
use std::fs;
use std::process::Command;

/// Runs a case in a fresh folder. Returns the exit status, standard output, standard error and the output buffer.
fn kiln_run(case: &str, arguments: &str) -> (i32, String, String, Option<Vec<u32>>) {
    let place = tempfile::tempdir().unwrap();
    fs::write(place.path().join("in"), input()).unwrap();
    fs::write(place.path().join("zeros"), [0; 1024]).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kiln"));
    command.current_dir(&place).arg("run").arg(folder().join(case)).args(["--out", "out"]).args(arguments.split(' '));
    let (output, text) = (command.output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    let buffer = fs::read(place.path().join("out/0-1.bin")).ok().map(|bytes| words(&bytes));
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr), buffer)
}

const BUFFERS: &str = "--buffer 0:0=in --buffer 0:1=zeros";

#[test]
fn it_writes_the_buffers_back_and_traces() {
    let (status, trace, _, buffer) =
        kiln_run("pack16.spv", &format!("{BUFFERS} -t navi21 --wave 32 --groups 1,1,1 --trace"));
    assert_eq!((status, buffer), (0, Some(expected(&folder().join("pack16")))));
    assert!(trace.contains("wave 1") && trace.trim_end().ends_with("s_endpgm"), "{trace}");
}

#[test]
fn it_takes_specialization_constants() {
    let result = |value| kiln_run("spec_constants.spv", &format!("{BUFFERS} --spec 1={value}")).3.unwrap();
    assert_eq!(result("-22"), expected(&folder().join("spec_constants")));
    assert_ne!(result("-22"), result("5"));
}

#[test]
fn it_names_what_is_wrong_and_writes_nothing() {
    for (case, arguments, wanted_status, message) in [
        ("pack16.spv", "--buffer 0:0=in", 2, "needs --buffer 0:1=FILE"),
        ("pack16.spv", &format!("{BUFFERS} --buffer 0:1=in"), 2, "given twice"),
        ("pack16.spv", "--buffer 0=in", 2, "expected SET:BINDING=FILE"),
        ("pack16.spv", &format!("{BUFFERS} --groups 1,1,1,1"), 2, "up to three numbers"),
        ("pack16.spv", &format!("{BUFFERS} -t gfx900,gfx1030"), 2, "one target"),
        ("pack16.spv", "--buffer 0:0=absent --buffer 0:1=zeros", 1, "cannot read absent"),
        ("pack16.spv", &format!("{BUFFERS} --instruction-limit 5"), 1, "endless loop"),
        ("absent.spv", BUFFERS, 1, "absent.spv"),
    ] {
        let (status, _, complaint, buffer) = kiln_run(case, arguments);
        assert!((status, buffer) == (wanted_status, None) && complaint.contains(message), "{arguments}: {complaint}");
    }
}
