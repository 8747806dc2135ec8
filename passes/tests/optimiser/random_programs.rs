//! Random structured programs must store the same bytes when run as written, and after the builder and each pass.

use crate::interpreter::{Memory, interpret};
use crate::{PIPELINE, run_validated};
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::{Shader, Value, Workspace};
use kiln_passes::build::{BuildScratch, Builder, Variable};
use kiln_passes::evaluate::evaluate;

const VARIABLES: usize = 6;
/// One stays in registers, one goes to scratch memory, and one is only given constants.
const ARRAY_LENGTHS: [u32; 3] = [13, 70, 19];

enum Expression {
    Constant(u32),
    Variable(usize),
    Apply(Op, Vec<Expression>),
}

struct Place {
    access: MemoryAccess,
    base: u32,
    offset: Expression,
}

enum Statement {
    Assign(usize, Expression),
    /// Into this variable and those after it.
    Load(usize, usize, Op, Place),
    Store(Place, Vec<Expression>),
    Barrier,
    If(Expression, Vec<Statement>, Vec<Statement>),
    Loop(Vec<Statement>),
    BreakIf(Expression),
}

fn apply(op: Op, a: Expression, b: u32) -> Expression {
    Expression::Apply(op, vec![a, Expression::Constant(b)])
}

struct Generator {
    state: u64,
    /// The variables of the open loops' counters follow the ordinary ones.
    loop_depth: usize,
}

impl Generator {
    fn below(&mut self, count: u32) -> u32 {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (((self.state >> 32) * u64::from(count)) >> 32) as u32
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u32) as usize]
    }

    fn number(&mut self, depth: u32) -> Expression {
        use Op::*;
        match self.below(if depth == 0 { 4 } else { 9 }) {
            0 => Expression::Constant(self.pick(&[0, 1, 2, 3, 4, 8, 16, 31, 255, u32::MAX])),
            1 if self.loop_depth > 0 => Expression::Variable(VARIABLES + self.below(self.loop_depth as u32) as usize),
            1..4 => Expression::Variable(self.below(VARIABLES as u32) as usize),
            4 => Expression::Apply(
                Select,
                vec![self.condition(depth - 1), self.number(depth - 1), self.number(depth - 1)],
            ),
            5 => apply(self.pick(&[UDiv, URem, IDiv, IMod]), self.number(depth - 1), 1 + self.below(9)),
            _ => {
                let op = self.pick(&[IAdd, IAdd, ISub, IMul, And, Or, Xor, Shl, UShr, IShr, UMin, IMax]);
                Expression::Apply(op, vec![self.number(depth - 1), self.number(depth - 1)])
            }
        }
    }

    fn condition(&mut self, depth: u32) -> Expression {
        use Op::*;
        match self.below(if depth == 0 { 2 } else { 5 }) {
            0 => apply(INe, apply(And, self.number(0), 1 << self.below(3)), 0),
            1 | 2 => {
                Expression::Apply(self.pick(&[IEq, INe, ILt, IGe, ULt, UGe]), vec![self.number(depth), self.number(0)])
            }
            3 => Expression::Apply(Not, vec![self.condition(depth - 1)]),
            _ => Expression::Apply(self.pick(&[And, Or]), vec![self.condition(depth - 1), self.condition(depth - 1)]),
        }
    }

    fn local_place(&mut self, arrays: u32) -> Place {
        let base = self.below(arrays);
        let (length, stride) = (ARRAY_LENGTHS[base as usize], 1 + self.below(2));
        let offset = apply(Op::IMul, apply(Op::URem, self.number(0), length / 2), stride);
        Place {
            access: MemoryAccess { space: Space::Local, offset: self.below(2), ..Default::default() },
            base,
            offset,
        }
    }

    /// Accesses near each other, so that they merge and alias.
    fn accesses(&mut self, out: &mut Vec<Statement>) {
        let (space, index) = (self.pick(&[Space::Buffer, Space::Shared, Space::PushConstant]), self.below(3) as usize);
        let (stride, stores) = (self.pick(&[0, 1, 2, 4, 4, 16]), self.below(4));
        for _ in 0..1 + self.below(5) {
            let element = self.pick(&[Element::Word, Element::Word, Element::Word, Element::Short, Element::Byte]);
            let count = if element == Element::Word { 1 + self.below(3) as usize } else { 1 };
            let scaled = apply(Op::IMul, apply(Op::And, Expression::Variable(index), 3), stride);
            let offset = apply(Op::IAdd, scaled, self.pick(&[0, 0, 4, 8]));
            let access = MemoryAccess { space, element, offset: self.below(6) * element.bytes(), ..Default::default() };
            let place = Place { access, base: 0, offset };
            out.push(match space {
                Space::PushConstant => Statement::Load(3, count, Op::LoadInvariant, place),
                _ if self.below(3) < stores => Statement::Store(place, (0..count).map(|_| self.number(1)).collect()),
                _ => Statement::Load(3, count, Op::Load, place),
            });
            let (target, loaded) = (2, Expression::Variable(3 + self.below(count as u32) as usize));
            out.push(Statement::Assign(target, Expression::Apply(Op::Xor, vec![Expression::Variable(target), loaded])));
        }
    }

    fn counted_loop(&mut self, depth: u32, out: &mut Vec<Statement>) {
        let counter = VARIABLES + self.loop_depth;
        let [start, limit] = [3, 5].map(|bound| match self.below(3) {
            0 => apply(Op::URem, self.number(0), bound),
            _ => Expression::Constant(self.below(bound)),
        });
        self.loop_depth += 1;
        let mut body = self.statements(depth - 1);
        let (limit, step) = (Expression::Apply(Op::IGe, vec![Expression::Variable(counter), limit]), 1 + self.below(2));
        for exit in [Some(limit), (self.below(2) == 0).then(|| self.condition(1))].into_iter().flatten() {
            body.insert(self.below(2) as usize * self.below(body.len() as u32 + 1) as usize, Statement::BreakIf(exit));
        }
        body.push(Statement::Assign(counter, apply(Op::IAdd, Expression::Variable(counter), step)));
        self.loop_depth -= 1;
        out.extend([Statement::Assign(counter, start), Statement::Loop(body)]);
    }

    fn statements(&mut self, depth: u32) -> Vec<Statement> {
        let mut out = Vec::new();
        for _ in 0..self.below(4) {
            let target = self.below(VARIABLES as u32) as usize;
            match self.below(if depth == 0 { 7 } else { 14 }) {
                0..3 => out.push(Statement::Assign(target, self.number(2))),
                3 => out.push(Statement::Load(target, 1, Op::Load, self.local_place(3))),
                4 => out.push(Statement::Store(self.local_place(2), vec![self.number(1)])),
                5 | 6 => self.accesses(&mut out),
                7 => out.push(Statement::Barrier),
                8 | 9 => {
                    out.push(Statement::If(self.condition(1), self.statements(depth - 1), self.statements(depth - 1)))
                }
                10 | 11 => out.push(Statement::If(self.condition(1), self.statements(depth - 1), Vec::new())),
                _ => self.counted_loop(depth, &mut out),
            }
        }
        out
    }

    fn program(&mut self) -> Vec<Statement> {
        let at = |space, base, offset| Place {
            access: MemoryAccess { space, offset, ..Default::default() },
            base,
            offset: Expression::Constant(0),
        };
        let slots = (0..).zip(ARRAY_LENGTHS).flat_map(|(array, length)| (0..length).map(move |slot| (array, slot)));
        let mut out: Vec<_> = slots
            .map(|(array, slot)| Statement::Store(at(Space::Local, array, slot), vec![Expression::Constant(slot * 7)]))
            .collect();
        (0..3).for_each(|_| out.extend(self.statements(3)));
        for variable in 0..1 + self.below(VARIABLES as u32) {
            out.push(Statement::Store(
                at(Space::Buffer, 0, 1000 + 4 * variable),
                vec![Expression::Variable(variable as usize)],
            ));
        }
        out
    }
}

/// Runs a program as written.
struct Reference {
    variables: [u32; VARIABLES + 3],
    memory: Memory,
}

impl Reference {
    fn value(&self, expression: &Expression) -> u32 {
        match expression {
            Expression::Constant(bits) => *bits,
            Expression::Variable(index) => self.variables[*index],
            Expression::Apply(Op::Not, operands) => self.value(&operands[0]) ^ 1,
            Expression::Apply(op, operands) => {
                let operands =
                    std::array::from_fn(|index| operands.get(index).map_or(0, |operand| self.value(operand).into()));
                evaluate(*op, Type::B32, Type::B32, operands, FpMode::default()) as u32
            }
        }
    }

    fn address(&self, place: &Place, word: usize) -> u32 {
        (self.value(&place.offset) + place.access.offset) * if place.access.space == Space::Local { 4 } else { 1 }
            + 4 * word as u32
    }

    /// Tells whether it ran to the end, without a break.
    fn run(&mut self, statements: &[Statement]) -> bool {
        statements.iter().all(|statement| {
            match statement {
                Statement::Assign(target, expression) => self.variables[*target] = self.value(expression),
                Statement::Load(first, count, _, place @ Place { access, base, .. }) => {
                    let load =
                        |word| self.memory.load(access.space, *base, self.address(place, word), access.element.bytes());
                    let words: Vec<_> = (0..*count).map(load).collect();
                    self.variables[*first..][..*count].copy_from_slice(&words);
                }
                Statement::Store(place @ Place { access, base, .. }, data) => {
                    for (word, datum) in data.iter().enumerate() {
                        self.memory.store(
                            access.space,
                            *base,
                            self.address(place, word),
                            access.element.bytes(),
                            self.value(datum),
                        );
                    }
                }
                Statement::Barrier => {}
                Statement::If(condition, then, otherwise) => {
                    return self.run(if self.value(condition) != 0 { then } else { otherwise });
                }
                Statement::Loop(body) => while self.run(body) {},
                Statement::BreakIf(condition) => return self.value(condition) == 0,
            }
            true
        })
    }
}

fn build_value(builder: &mut Builder<'_>, expression: &Expression) -> Value {
    match expression {
        Expression::Constant(bits) => builder.uint(*bits),
        Expression::Variable(index) => builder.read(Variable(*index as u32)),
        Expression::Apply(op, operands) => {
            let values = std::array::from_fn(|index| {
                operands.get(index).map_or(Value::NONE, |operand| build_value(builder, operand))
            });
            let ty = if (Op::IEq..=Op::UGe).contains(op) { Type::BOOL } else { builder.ty(values[operands.len() - 1]) };
            builder.arithmetic(*op, ty, values, Modifiers::NONE)
        }
    }
}

fn build(builder: &mut Builder<'_>, statements: &[Statement]) {
    for statement in statements {
        match statement {
            Statement::Assign(target, expression) => {
                let value = build_value(builder, expression);
                builder.write(Variable(*target as u32), value);
            }
            Statement::Load(first, count, op, place) => {
                let address = [builder.uint(place.base), build_value(builder, &place.offset)];
                let values = builder.values(NewInst::from(*op).with(place.access), Type::B32, *count, &address);
                (*first as u32..).zip(values).for_each(|(target, value)| builder.write(Variable(target), value));
            }
            Statement::Store(place, data) => {
                let mut operands = vec![builder.uint(place.base), build_value(builder, &place.offset)];
                operands.extend(data.iter().map(|datum| build_value(builder, datum)));
                builder.effect(NewInst::from(Op::Store).with(place.access), &operands);
            }
            Statement::Barrier => builder.effect(Op::Barrier, &[]),
            Statement::If(condition, then, otherwise) => {
                let condition = build_value(builder, condition);
                builder.begin_if(condition, Modifiers::NONE);
                build(builder, then);
                builder.begin_else();
                build(builder, otherwise);
                builder.end_if();
            }
            Statement::Loop(body) => {
                builder.begin_loop(Modifiers::NONE);
                build(builder, body);
                builder.end_loop();
            }
            Statement::BreakIf(condition) => {
                let condition = build_value(builder, condition);
                builder.break_if(condition);
            }
        }
    }
}

fn shader_of(program: &[Statement], workspace: &mut Workspace) -> Shader {
    let mut shader = workspace.new_shader();
    for length in ARRAY_LENGTHS {
        let start = shader.info.local_slots.len() as u32;
        shader.info.local_slots.extend((0..length).map(|_| Type::B32));
        shader.info.local_arrays.push(LocalArray { slots: start..start + length, table: None, slot_bytes: 4 });
    }
    let mut builder = Builder::new(&mut shader, workspace.scratch::<BuildScratch>(), 0);
    for index in 0..VARIABLES as u64 + 3 {
        let op = if index % 2 == 0 { Op::Argument } else { Op::LaneArgument };
        let (variable, input) =
            (builder.variable(Type::B32), builder.value(NewInst::from(op).with(index), Type::B32, &[]));
        builder.write(variable, input);
    }
    build(&mut builder, program);
    builder.finish().unwrap();
    shader
}

fn has_right_use_counts(shader: &Shader) -> bool {
    let mut counts = vec![0; shader.count::<Value>()];
    shader.order.iter().flat_map(|&inst| shader.operands(inst)).for_each(|operand| counts[operand.index()] += 1);
    shader.order.iter().all(|&inst| {
        let results = shader.results(inst);
        results.iter().all(|&result| shader.use_count(result) == counts[result.index()])
            && (results.is_empty() || results.iter().any(|&result| shader.use_count(result) > 0))
    })
}

/// `KILN_PROGRAMS` sets how many run.
#[test]
fn every_pass_keeps_the_meaning_of_random_programs() {
    let mut workspace = Workspace::default();
    for seed in 0..std::env::var("KILN_PROGRAMS").map_or(1000, |count| count.parse().unwrap()) {
        let mut generator = Generator { state: seed, loop_depth: 0 };
        let program = generator.program();
        let runs = [4, u32::MAX].map(|range| {
            let inputs = std::array::from_fn(|_| generator.below(range));
            let mut reference = Reference { variables: inputs, memory: Memory::default() };
            reference.run(&program);
            (inputs, reference.memory.visible())
        });
        let mut shader = shader_of(&program, &mut workspace);
        for system in PIPELINE {
            run_validated(system, &mut shader, &mut workspace).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            let is_right = runs.iter().all(|(inputs, expected)| interpret(&shader, inputs) == *expected);
            let is_counted = system.name() == "lower" || has_right_use_counts(&shader);
            assert!(
                is_right && is_counted,
                "seed {seed}, {}, counts {is_counted}:\n{}",
                system.name(),
                text::print(&shader, &())
            );
        }
        workspace.recycle(shader);
    }
}
