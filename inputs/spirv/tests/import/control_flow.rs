use crate::common::random_programs::Program;
use crate::{compute, import_text, outline, result};
use kiln_engine::ir::{Modifiers, Op};
use kiln_engine::pipeline::Stage;

/// `KILN_PROGRAMS` changes their number.
#[test]
fn random_programs_keep_their_behaviour() {
    for seed in 0..std::env::var("KILN_PROGRAMS").map_or(300, |count| count.parse().unwrap()) {
        let program = Program::new(seed);
        program.check(&program.module(), seed);
    }
}

fn looping(body: &str) -> String {
    format!(
        "OpBranch %header; %header = OpLabel; OpLoopMerge %after %repeat Unroll; OpBranch %body; %body = OpLabel
        OpSelectionMerge %rest None; OpBranchConditional %is_small %then %rest; %then = OpLabel
        {body}
        %rest = OpLabel; OpStore %first %1; OpBranch %repeat; %repeat = OpLabel; OpBranch %header; %after = OpLabel"
    )
}

#[test]
fn a_plain_break_is_one_marker() {
    let shader = compute("", "", &looping("OpBranch %after"));
    assert_eq!(outline(&shader), "loop break_if break store end_loop end");
    let marker = |op| *shader.order.iter().find(|&&inst| shader.op(inst) == op).unwrap();
    assert_eq!(shader.producer(shader.operand(marker(Op::BreakIf), 0)), Op::ULt);
    assert!(shader.has(marker(Op::Loop), Modifiers::FLATTEN));
}

#[test]
fn a_break_after_code_follows_its_branch() {
    let shader = compute("", "", &looping("OpStore %second %1; OpBranch %after"));
    assert_eq!(outline(&shader), "loop if store else end_if break_if break store end_loop end");
}

#[test]
fn code_after_an_early_exit_joins_the_other_branch() {
    let selection = |then: &str| {
        let head = "OpSelectionMerge %rest None; OpBranchConditional %is_small %then %rest; %then = OpLabel";
        outline(&compute("", "", &format!("{head}; {then}; OpReturn; %rest = OpLabel; OpStore %second %2")))
    };
    assert_eq!(selection(""), "if store else end_if end");
    assert_eq!(selection("OpStore %first %1"), "if store else store end_if end");
}

#[test]
fn branches_may_meet_before_their_merge() {
    for (target, other, from) in [("%else", "%else = OpLabel; OpBranch %join", "%else"), ("%join", "", "%start")] {
        let code = format!(
            "OpSelectionMerge %after None; OpBranchConditional %is_small %then {target}
            %then = OpLabel; OpStore %first %0; OpBranch %join; {other}
            %join = OpLabel; %picked = OpPhi %uint %1 %then %2 {from}; OpBranch %after
            %after = OpLabel; OpStore %second %picked"
        );
        let shader = compute("", "", &code);
        assert_eq!([0, 7].map(|x| result(&shader, x)), [1, 2]);
    }
}

#[test]
fn phis_take_their_values_at_once() {
    let code = "OpBranch %header; %header = OpLabel
        %a = OpPhi %uint %1 %start %b %header; %b = OpPhi %uint %2 %start %a %header
        %count = OpPhi %uint %0 %start %next %header
        %next = OpIAdd %uint %count %1; %again = OpULessThan %bool %count %x
        OpLoopMerge %after %header None; OpBranchConditional %again %header %after
        %after = OpLabel; OpStore %second %a";
    let shader = compute("", "", code);
    assert_eq!([0, 1, 2, 3].map(|x| result(&shader, x)), [1, 2, 1, 2]);
}

#[test]
fn the_dead_side_of_a_constant_branch_is_not_read() {
    let code = "OpSelectionMerge %rest None; OpBranchConditional %false %dead %rest
        %dead = OpLabel; OpEmitVertex; OpBranch %rest; %rest = OpLabel";
    assert_eq!(outline(&compute("", "", code)), "end");
}

#[test]
fn discarding_demotes_and_leaves_only_what_it_must() {
    let fragment = |code: &str| {
        let text =
            crate::module("", "", code).replace("GLCompute", "Fragment").replace("LocalSize 1 1 1", "OriginUpperLeft");
        outline(&import_text(Stage::Fragment, &text).unwrap())
    };
    let once = |end: &str| {
        let head = "OpSelectionMerge %rest None; OpBranchConditional %is_small %then %rest; %then = OpLabel";
        fragment(&format!("{head}; {end}; %rest = OpLabel; OpStore %second %2"))
    };
    assert_eq!(once("OpKill"), "demote store end");
    assert_eq!(once("OpDemoteToHelperInvocation; OpBranch %rest"), "demote store end");
    assert_eq!(once("OpTerminateInvocation"), "if demote else store end_if end");
    assert_eq!(fragment(&looping("OpKill")), "loop demote break_if break store end_loop end");
}

#[test]
fn deep_nesting_needs_no_deep_stack() {
    let open = |level| {
        format!(
            "OpSelectionMerge %m{level} None; OpBranchConditional %is_small %t{level} %m{level}; %t{level} = OpLabel;"
        )
    };
    let nested = move |depth: u32| {
        let closes: String =
            (0..depth).rev().map(|level| format!("OpBranch %m{level}; %m{level} = OpLabel;")).collect();
        crate::module("", "", &format!("{} OpStore %second %2; {closes}", (0..depth).map(open).collect::<String>()))
    };
    let check = move || {
        assert_eq!(result(&import_text(Stage::Compute, &nested(4000)).unwrap(), 0), 2);
        let error = import_text(Stage::Compute, &nested(4100)).err().unwrap();
        assert!(error.message().contains("more than 4096 levels"), "{error}");
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap().join().unwrap();
}

#[test]
fn long_rows_of_exits_and_cases_stay_shallow() {
    let depth = |shader: &kiln_engine::Shader| {
        let steps = shader
            .order
            .iter()
            .map(|&inst| i32::from(shader.op(inst) == Op::If) - i32::from(shader.op(inst) == Op::EndIf));
        steps.fold((0, 0), |(now, most), step| (now + step, most.max(now + step))).1
    };
    let constants: String = (0..2000).map(|n| format!("%c{n} = OpConstant %uint {n};")).collect();
    let exit = |n| {
        format!(
            "%e{n} = OpIEqual %bool %x %c{n}; OpSelectionMerge %m{n} None; OpBranchConditional %e{n} %t{n} %m{n}
            %t{n} = OpLabel; OpStore %second %c{n}; OpReturn; %m{n} = OpLabel;"
        )
    };
    let pairs: String = (0..2000).map(|n| format!(" {n} %t{n}")).collect();
    let cases: String =
        (0..2000).map(|n| format!("%t{n} = OpLabel; OpStore %second %c{n}; OpBranch %after;")).collect();
    let switch = format!("OpSelectionMerge %after None; OpSwitch %x %after{pairs}; {cases} %after = OpLabel");
    for code in [(0..2000).map(exit).collect(), switch] {
        let shader = compute("", &constants, &code);
        assert!(depth(&shader) <= 20);
        assert_eq!([17, 1234, 1999, 2000].map(|x| result(&shader, x)), [17, 1234, 1999, 0]);
    }
}
