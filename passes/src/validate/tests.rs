use super::validate_structure;
use kiln_engine::ir::{Definition, Edges, Op, Span, text};
use kiln_engine::{Block, Inst, Shader, Value};

/// Parses a shader written on one line: `;` parts instructions and `|` blocks.
fn shader(header: &str, code: &str) -> Shader {
    text::parse(&format!("{header}\nb:\n{}", code.replace(';', "\n").replace('|', "\nb:\n")), &()).expect(code)
}

fn assert_breaks(shader: &Shader, rule: &str) {
    let error = validate_structure(shader, &()).expect_err(rule);
    assert!(error.message().contains(rule), "expected `{rule}`, got `{error}`");
}

#[test]
fn each_rule_of_the_text_can_be_broken() {
    for (code, rule) in [
        ("else; end", "a marker ends each block"),
        ("%a:32 = const; end", "this is no instruction"),
        ("if true | else | end_if | barrier; %a:32 = phi 1, 2; end", "phis come first"),
        ("%a:32 = phi; end", "no paths meet"),
        ("if true | else | end_if | %a:32 = phi 1; end", "one operand per predecessor"),
        ("%a:32 = not %b; %b:32 = not 1; end", "does not dominate"),
        ("if true | %a:1 = elect; else | demote %a; end_if | end", "does not dominate"),
        ("if true | %a:1 = elect; else | end_if | %b:1 = phi true, %a; end", "does not dominate"),
        ("loop | %a:1 = elect; break_if %a | break | end_loop | demote %a; end", "without a phi"),
        ("loop | break_if true | break | %a:1 = elect; end_loop | %b:1 = phi %a; end", "does not dominate"),
        ("%a:1, %a:1 = elect; end", "defined twice"),
        ("loop | break_if true | barrier; break | end_loop | end", "stands alone"),
        ("if true | store_output 1; else | end_if | end", "in the last block"),
        ("%a:32 = copy 1; end", "belongs to machine code"),
        ("%a:32 = iadd 1; end", "number of operands: `%0:32 = iadd 1` in b0"),
        ("iadd 1, 2; end", "number of results"),
        ("%a:32, %b:32, %c:32, %d:32, %e:32, %f:32 = load 0, 0; end", "1 to 5, 8 or 16"),
        ("%a:32 = iadd 1, 2:64; end", "wrong width"),
        ("%a:16 = iadd 1:16, 2:16; end", "wrong width"),
        ("%a:16 = low 1:64; end", "wrong width"),
        ("if 1 | else | end_if | end", "wrong width"),
        ("if true | else | end_if | %a:32 = phi 1, true; end", "wrong width"),
        ("%a:32 = load 0, 0 [space=Global]; end", "wrong width"),
        ("store 0, 0, 1, 2 [element=Byte]; end", "wrong width"),
        ("%a:128 = descriptor 0; end", "does not exist"),
        ("%a:32 = load 0, 0 [space=Local]; end", "does not exist"),
    ] {
        assert_breaks(&shader("", code), rule);
    }
}

#[test]
fn each_rule_of_the_store_can_be_broken() {
    type Damage = fn(&mut Shader);
    let cases: [(Damage, &str); 7] = [
        (|shader| shader.set(Block(1), Span::default()), "does not follow"),
        (|shader| shader.order.push(Inst(0)), "do not cover"),
        (|shader| shader.order[1] = Inst(0), "in the order twice"),
        (|shader| shader.set_operands(Inst(1), &[Value::NONE]), "a value is missing"),
        (|shader| shader.order.swap(2, 3), "do not nest"),
        (|shader| shader.set(Block(1), Edges::default()), "out of date"),
        (|shader| shader.set(Value(0), Definition { inst: Inst(1), op: Op::Elect }), "names another instruction"),
    ];
    for (damage, rule) in cases {
        let mut shader = shader("", "%a:1 = elect; if %a | else | end_if | end");
        validate_structure(&shader, &()).unwrap();
        damage(&mut shader);
        assert_breaks(&shader, rule);
    }
}

#[test]
fn only_scalars_outlive_a_divergent_branch() {
    let code = |file, flag| format!("if [{flag}] | %a:{file}32 = native; else [{flag}] | end_if [{flag}] | end %a");
    validate_structure(&shader("phase Selected", &code("s", "divergent")), &()).unwrap();
    assert_breaks(&shader("phase Selected", &code("v", "divergent")), "does not dominate");
    assert_breaks(&shader("phase Selected", &code("s", "")), "does not dominate");
}
