//! A statement is `NAME results = sources #control`, or `:` to start a block. Statements end at `;` or a line end.
//! `v4*2` is two registers, `_` an absent operand, and a branch's control is its target block. A statement that starts
//! with `+` is not input: it is what the system must insert there, as assembly.

use kiln_amd::abi::Abi;
use kiln_amd::isa::program::{Compute, Pixel, Stage};
use kiln_amd::isa::{self, Class, Device, Form, Location, Program};
use kiln_amd::{Amd, code};
use kiln_engine::ir::{Barrier, Edges, FpMode, Op, Phase, Scope, Type};
use kiln_engine::store::NewInst;
use kiln_engine::system::AnySystem;
use kiln_engine::{Block, Inst, Shader, Value, Workspace};

/// A chip, then any of `wave32`, `pixel`, `wgp`, `one_wave` and `many_vgprs`.
pub fn program(target: &str) -> Program {
    let has = |word| target.contains(word);
    let workgroup_size = [if has("one_wave") { 32 } else { 256 }, 1, 1];
    let compute = Compute { workgroup_size, wgp_mode: has("wgp"), ..Compute::default() };
    let stage = if has("pixel") { Stage::Pixel(Pixel::default()) } else { Stage::Compute(compute) };
    let device = Device::find(target.split(' ').next().unwrap()).unwrap();
    Program {
        vgprs: if has("many_vgprs") { 200 } else { 16 },
        ..Program::new(device, stage, if has("wave32") { 32 } else { 64 })
    }
}

fn statements(text: &str) -> impl Iterator<Item = &str> {
    text.split([';', '\n']).map(str::trim).filter(|statement| !statement.is_empty())
}

fn operand(shader: &mut Shader, device: &Device, word: &str) -> Value {
    let (name, dwords) = word.split_once('*').map_or((word, 1), |(name, dwords)| (name, dwords.parse().unwrap()));
    if let Ok(constant) = name.parse() {
        return code::add_constant(shader, device, Type::B32, constant);
    }
    let (location, dwords) = match (name, name.split_at(1)) {
        ("_", _) => (Location::NONE, 1),
        ("vcc", _) => (Location::VCC, 2),
        ("exec", _) => (Location::EXEC, 2),
        ("m0", _) => (Location::M0, 1),
        (_, ("v", number)) => (Location::vgpr(number.parse().unwrap()), dwords),
        (_, (_, number)) => (Location::sgpr(number.parse().unwrap()), dwords),
    };
    code::add_fixed(shader, location, dwords)
}

fn add_statement(shader: &mut Shader, device: &Device, statement: &str) -> Inst {
    let (statement, control) = statement.split_once(" #").unwrap_or((statement, "0"));
    let (name, operands) = statement.split_once(' ').unwrap_or((statement, ""));
    if name == "barrier" {
        let memory = if operands.contains("everyone") { Scope::Device } else { Scope::Workgroup };
        let (shared, device) = (operands.contains("shared"), operands.contains("device"));
        let barrier = Barrier { execution: Scope::Workgroup, memory, acquire: true, release: true, shared, device };
        return shader.add_inst(NewInst::from(Op::Barrier).with(barrier), &[], &[]);
    }
    let (name, flags) = match name.split_once('.') {
        Some((name, "dpp")) => (name, code::form_bits(Form::Dpp16)),
        Some((name, "long")) => (name, code::form_bits(Form::Vop3)),
        Some((name, _)) => (name, code::TO_CONSTANT_DATA),
        None => (name, code::form_bits(Form::Native)),
    };
    let immediate =
        control.strip_prefix("0x").map_or_else(|| control.parse(), |hex| u64::from_str_radix(hex, 16)).unwrap();
    let new =
        NewInst { immediate, ..code::native(Op::NativeEffect, isa::Op::from_name(name).expect(name)).flagged(flags) };
    let (results, sources) = operands.split_once('=').unwrap_or(("", operands));
    let [results, sources] = [results, sources]
        .map(|list| list.split_whitespace().map(|word| operand(shader, device, word)).collect::<Vec<_>>());
    shader.add_inst(new, &sources, &results)
}

pub fn build(target: &str, text: &str) -> Shader {
    let (mut shader, program) = (Shader::default(), program(target));
    shader.phase = Phase::Linear;
    let mut block = shader.add_block(FpMode::default());
    for statement in statements(text).filter(|statement| !statement.starts_with('+')) {
        if statement == ":" {
            block = shader.add_block(FpMode::default());
        } else {
            let inst = add_statement(&mut shader, program.device, statement);
            shader.order.push(inst);
            shader.close_block(block);
        }
    }
    for current in shader.blocks() {
        let last = shader.insts(current).last().map(|&inst| shader.describe(inst)).unwrap_or_default();
        let next = if current == block { Block::NONE } else { current.next() };
        shader.get_mut::<Edges>(current).successors = match code::machine_op(last.opcode) {
            Some(isa::Op::s_endpgm) => [Block::NONE; 2],
            Some(isa::Op::s_branch) => [Block(last.immediate as u32), Block::NONE],
            Some(op) if op.info().class == Class::Branch => [Block(last.immediate as u32), next],
            _ => [next, Block::NONE],
        };
    }
    shader.with_resource(|_, abi: &mut Abi| *abi = Abi::new(program));
    shader
}

pub fn run<S: AnySystem>(system: fn(Amd) -> S, target: &str, text: &str) -> Shader {
    let mut shader = build(target, text);
    system(Amd { device: program(target).device }).run_in(&mut shader, &mut Workspace::default()).unwrap();
    shader
}

pub fn assembly(shader: &Shader, inst: Inst, target: &str) -> String {
    let program = program(target);
    let instruction = code::instruction(shader, inst);
    isa::print(&instruction, program.device, program.wave_size)
}

/// The system inserts exactly the `+` statements, and removes only barriers.
#[track_caller]
pub fn expect<S: AnySystem>(system: fn(Amd) -> S, target: &str, text: &str) {
    let given: Vec<&str> =
        statements(text).filter(|statement| *statement != ":" && !statement.starts_with('+')).collect();
    let shader = run(system, target, text);
    let mut found = Vec::new();
    for block in shader.blocks() {
        found.extend((block.0 != 0).then(|| ":".to_string()));
        let describe = |&inst: &Inst| {
            given
                .get(inst.index())
                .map_or_else(|| format!("+{}", assembly(&shader, inst, target)), |text| text.to_string())
        };
        found.extend(shader.insts(block).iter().map(describe));
    }
    let expected: Vec<&str> = statements(text).filter(|statement| !statement.starts_with("barrier")).collect();
    assert_eq!(found.join("; "), expected.join("; "), "{target}");
}

/// The system inserts nothing.
#[track_caller]
pub fn expect_nothing<S: AnySystem>(system: fn(Amd) -> S, target: &str, text: &str) {
    expect(
        system,
        target,
        &statements(text).filter(|statement| !statement.starts_with('+')).collect::<Vec<_>>().join(";"),
    );
}
