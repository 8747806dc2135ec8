//! `kiln opt`

use crate::Project;

const LOOP: &str = "workgroup_size 64 1 1
shared_bytes 16
entry:
  loop
header:
  %i:32 = phi 0, %next
  %done:1 = uge %i, 8
  break_if %done
exit:
  break
body:
  store 0, %i, %i [space=Shared align_log2=2]
  %next:32 = iadd %i, 4
  end_loop
after:
  end
";

#[test]
fn runs_the_named_passes_and_those_that_they_need() {
    let project = Project::with_shaders(0);
    project.write("loop.kir", LOOP);
    assert!(project.succeed("opt loop.kir").contains("%0:32 = phi 0, %2"));
    assert!(project.succeed("opt loop.kir -p combine-memory").contains("end_loop"));
    assert!(project.succeed("opt loop.kir -p unroll,combine-memory").contains("store 0, 0, 0, 4 [space=Shared"));
    assert!(project.succeed("opt in/sky.frag.spv").contains("store_output"));
    // As PowerShell saves what a command prints.
    let utf16 =
        format!("\u{feff}{}", LOOP.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    project.write("windows.kir", utf16);
    assert_eq!(project.succeed("opt windows.kir"), project.succeed("opt loop.kir"));
    project.write("mac.kir", LOOP.replace('\n', "\r"));
    assert_eq!(project.succeed("opt mac.kir"), project.succeed("opt loop.kir"));
    let selected = project.succeed("opt loop.kir -p select");
    assert!(selected.contains("/ds_write_b32"));
    project.write("selected.kir", &selected);
    assert_eq!(project.succeed("opt selected.kir"), selected);
}

#[test]
fn names_what_is_wrong() {
    let project = Project::new();
    project.write("loop.kir", LOOP);
    project.write("bad.kir", LOOP.replace("uge %i, 8", "uge %next, 8"));
    for (arguments, status, cause) in [
        ("opt loop.kir -p frob", 2, "unknown pass `frob`; in order, they are dead-code, sign-changes"),
        ("opt bad.kir", 1, "bad.kir: invalid input: an operand's definition does not dominate it"),
        ("opt none.kir", 1, "none.kir"),
    ] {
        let run = project.run(arguments);
        assert!(run.status == Some(status) && run.stderr.contains(cause), "{}", run.stderr);
    }
}
