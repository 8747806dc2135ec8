//! Random programs with every kind of structured control flow, with a direct interpreter to check their import against.

use super::assembler::{assemble, compute_shader};
use std::fmt::Write;

const VARIABLES: u32 = 3;
/// The buffer holds the inputs, then a hash of all that the program shows, then the loop iterations that remain.
const TRACE: u32 = VARIABLES;
const FUEL: u32 = VARIABLES + 1;

#[derive(Clone, Copy)]
enum Condition {
    Constant(bool),
    Bit(u32, u32),
}

#[derive(Clone, Copy, PartialEq)]
enum Jump {
    Break,
    Continue,
    Return(u32),
}

enum Statement {
    /// `to = from * 5 + to + 1`
    Mix(u32, u32),
    Show(u32),
    Call(u32, usize),
    Jump(Jump),
    /// Has no merge block, and jumps where the condition equals the flag.
    JumpIf(Condition, bool, Jump),
    If(Condition, Vec<Statement>, Option<Vec<Statement>>),
    /// The flag puts the test last. The second list is the continue construct.
    Loop(Condition, bool, Vec<Statement>, Vec<Statement>),
    /// Each case has its literals and falls into the next. The one without literals is the default.
    Switch(u32, Vec<(Vec<u32>, Vec<Statement>)>),
}

pub struct Program(Vec<Vec<Statement>>);

struct Generator {
    random: fastrand::Rng,
    callable: usize,
}

impl Generator {
    fn variable(&mut self) -> u32 {
        self.random.u32(..VARIABLES)
    }

    fn condition(&mut self) -> Condition {
        match self.random.u8(..12) {
            0 => Condition::Constant(self.random.bool()),
            _ => Condition::Bit(self.variable(), self.random.u32(..4)),
        }
    }

    fn statements(&mut self, depth: u32, jumps: &[Jump]) -> Vec<Statement> {
        // Now and then a long row, to pass the limit on open branches.
        let (most, depth) = if depth > 1 && self.random.u8(..25) == 0 { (90, 1) } else { (4, depth) };
        let mut list: Vec<_> = (0..self.random.u32(..=most)).map(|_| self.statement(depth, jumps)).collect();
        if self.random.u8(..3) == 0 {
            let result = Jump::Return(self.variable());
            list.push(Statement::Jump(*jumps.get(self.random.usize(..=jumps.len())).unwrap_or(&result)));
        }
        list
    }

    fn statement(&mut self, depth: u32, jumps: &[Jump]) -> Statement {
        match self.random.u8(..if depth == 0 { 5 } else { 10 }) {
            0 | 1 => Statement::Mix(self.variable(), self.variable()),
            3 if self.callable > 0 => Statement::Call(self.variable(), self.random.usize(..self.callable)),
            4 if !jumps.is_empty() => {
                Statement::JumpIf(self.condition(), self.random.bool(), *self.random.choice(jumps).unwrap())
            }
            2..=4 => Statement::Show(self.variable()),
            5..=7 => {
                let otherwise = self.random.bool().then(|| self.statements(depth - 1, jumps));
                Statement::If(self.condition(), self.statements(depth - 1, jumps), otherwise)
            }
            8 => {
                let body = self.statements(depth - 1, &[Jump::Break, Jump::Continue]);
                Statement::Loop(self.condition(), self.random.bool(), body, vec![self.statement(0, &[])])
            }
            _ => {
                let jumps = [Jump::Break, *jumps.last().unwrap_or(&Jump::Break)];
                let mut literals: Vec<_> = (0..8).collect();
                self.random.shuffle(&mut literals);
                let (count, default) = (self.random.usize(1..5), self.random.usize(..6));
                let case = |index| {
                    let own = if index == default { 0 } else { self.random.usize(1..3) };
                    (literals.drain(..own).collect(), self.statements(depth - 1, &jumps))
                };
                let cases = (0..count).map(case).collect();
                Statement::Switch(self.variable(), cases)
            }
        }
    }
}

impl Program {
    pub fn new(seed: u64) -> Program {
        let mut generator = Generator { random: fastrand::Rng::with_seed(seed), callable: 0 };
        let function = |callable| {
            generator.callable = callable;
            generator.statements(2 + callable as u32 / 2, &[])
        };
        Program((0..3).map(function).collect())
    }

    /// Asserts that a module with this program's behaviour imports as IR that has it too.
    pub fn check(&self, module: &[u32], seed: u64) {
        let source = super::source(kiln_engine::pipeline::Stage::Compute, module);
        let shader = super::import(&source).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..8 {
            let before = [random.u32(..), random.u32(..), random.u32(..), 0, 12];
            let mut expected = before;
            expected[0] = self.call(self.0.len() - 1, before[0], &mut expected);
            assert_eq!(super::interpreter::run(&shader, &before), expected, "seed {seed}");
        }
    }

    fn call(&self, function: usize, argument: u32, buffer: &mut [u32]) -> u32 {
        let mut variables = [argument, buffer[1], buffer[2]];
        match self.run(&self.0[function], &mut variables, buffer) {
            Err(Jump::Return(variable)) => variables[variable as usize],
            _ => variables[0],
        }
    }

    fn run(&self, list: &[Statement], variables: &mut [u32], buffer: &mut [u32]) -> Result<(), Jump> {
        let mix = |to: &mut u32, from: u32| *to = from.wrapping_mul(5).wrapping_add(*to).wrapping_add(1);
        let holds = |condition, variables: &[u32]| match condition {
            Condition::Constant(truth) => truth,
            Condition::Bit(variable, bit) => variables[variable as usize] >> bit & 1 != 0,
        };
        for statement in list {
            match *statement {
                Statement::Mix(to, from) => {
                    let from = variables[from as usize];
                    mix(&mut variables[to as usize], from);
                }
                Statement::Show(variable) => {
                    let mut shown = variables[variable as usize];
                    mix(&mut shown, buffer[TRACE as usize]);
                    buffer[TRACE as usize] = shown;
                }
                Statement::Call(to, function) => {
                    variables[to as usize] = self.call(function, variables[to as usize], buffer)
                }
                Statement::Jump(jump) => return Err(jump),
                Statement::JumpIf(condition, flag, jump) if holds(condition, variables) == flag => return Err(jump),
                Statement::JumpIf(..) => {}
                Statement::If(condition, ref then, _) if holds(condition, variables) => {
                    self.run(then, variables, buffer)?
                }
                Statement::If(_, _, ref otherwise) => {
                    self.run(otherwise.as_deref().unwrap_or(&[]), variables, buffer)?
                }
                Statement::Loop(condition, tests_last, ref body, ref step) => {
                    for iteration in 0.. {
                        if iteration > 0 || !tests_last {
                            buffer[FUEL as usize] = buffer[FUEL as usize].wrapping_sub(1);
                            if buffer[FUEL as usize] as i32 <= 0 || !holds(condition, variables) {
                                break;
                            }
                        }
                        match self.run(body, variables, buffer) {
                            Err(Jump::Break) => break,
                            Ok(()) | Err(Jump::Continue) => self.run(step, variables, buffer)?,
                            leaves => return leaves,
                        }
                    }
                }
                Statement::Switch(selector, ref cases) => {
                    let named = cases.iter().position(|case| case.0.contains(&(variables[selector as usize] % 8)));
                    let first = named.or(cases.iter().position(|case| case.0.is_empty())).unwrap_or(cases.len());
                    match cases[first..].iter().try_for_each(|case| self.run(&case.1, variables, buffer)) {
                        Err(Jump::Break) => {}
                        other => other?,
                    }
                }
            }
        }
        Ok(())
    }

    pub fn module(&self) -> Vec<u32> {
        let mut writer = Writer::default();
        for (index, body) in self.0.iter().enumerate() {
            writer.function = index;
            writer.line(&format!("%f{index} = OpFunction %uint None %mapping; %a{index} = OpFunctionParameter %uint"));
            writer.value("OpLabel");
            (0..VARIABLES).for_each(|number| writer.line(&format!("%v{index}_{number} = OpVariable %local Function")));
            writer.store(0, &format!("%a{index}"));
            for number in 1..VARIABLES {
                let input = writer.load_word(number).1;
                writer.store(number, &input);
            }
            if writer.statements(body, "", "") {
                writer.statements(&[Statement::Jump(Jump::Return(0))], "", "");
            }
            writer.line("OpFunctionEnd");
        }
        writer.line("%main = OpFunction %void None %action; %start = OpLabel");
        let (pointer, argument) = writer.load_word(0);
        let result = writer.value(&format!("OpFunctionCall %uint %f{} {argument}", self.0.len() - 1));
        writer.line(&format!("OpStore {pointer} {result}; OpReturn; OpFunctionEnd"));
        let constants: String = (4..9).map(|number| format!("%{number} = OpConstant %uint {number};")).collect();
        assemble(&compute_shader("", &format!("{constants} %mapping = OpTypeFunction %uint %uint"), &writer.text))
    }
}

#[derive(Default)]
struct Writer {
    text: String,
    names: u32,
    function: usize,
}

impl Writer {
    fn line(&mut self, line: &str) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("%n{}", self.names)
    }

    fn value(&mut self, instruction: &str) -> String {
        let name = self.name();
        self.line(&format!("{name} = {instruction}"));
        name
    }

    fn load(&mut self, variable: u32) -> String {
        self.value(&format!("OpLoad %uint %v{}_{variable}", self.function))
    }

    fn store(&mut self, variable: u32, value: &str) {
        self.line(&format!("OpStore %v{}_{variable} {value}", self.function));
    }

    fn load_word(&mut self, index: u32) -> (String, String) {
        let pointer = self.value(&format!("OpAccessChain %word_pointer %data %0 %{index}"));
        let word = self.value(&format!("OpLoad %uint {pointer}"));
        (pointer, word)
    }

    fn mix(&mut self, to: &str, from: &str) -> String {
        let product = self.value(&format!("OpIMul %uint {from} %5"));
        let sum = self.value(&format!("OpIAdd %uint {product} {to}"));
        self.value(&format!("OpIAdd %uint {sum} %1"))
    }

    fn condition(&mut self, condition: Condition) -> String {
        match condition {
            Condition::Constant(truth) => format!("%{truth}"),
            Condition::Bit(variable, bit) => {
                let word = self.load(variable);
                let masked = self.value(&format!("OpBitwiseAnd %uint {word} %{}", 1 << bit));
                self.value(&format!("OpINotEqual %bool {masked} %0"))
            }
        }
    }

    fn loop_test(&mut self, condition: Condition, again: &str, merge: &str) {
        let ((pointer, fuel), holds) = (self.load_word(FUEL), self.condition(condition));
        let less = self.value(&format!("OpISub %uint {fuel} %1"));
        let remains = self.value(&format!("OpSGreaterThan %bool {less} %0"));
        let both = self.value(&format!("OpLogicalAnd %bool {remains} {holds}"));
        self.line(&format!("OpStore {pointer} {less}; OpBranchConditional {both} {again} {merge}"));
    }

    /// Writes a list as the blocks from `label` on, which go on to `next`.
    fn blocks(&mut self, label: &str, list: &[Statement], next: &str, on_break: &str, on_continue: &str) {
        self.line(&format!("{label} = OpLabel"));
        if self.statements(list, on_break, on_continue) {
            self.line(&format!("OpBranch {next}"));
        }
    }

    /// Tells whether the last block is still open.
    fn statements(&mut self, list: &[Statement], on_break: &str, on_continue: &str) -> bool {
        let target = |jump| if jump == Jump::Break { on_break } else { on_continue };
        for statement in list {
            let [first, second, third, after] = [(); 4].map(|()| self.name());
            match *statement {
                Statement::Mix(to, from) => {
                    let (old, from) = (self.load(to), self.load(from));
                    let new = self.mix(&old, &from);
                    self.store(to, &new);
                    continue;
                }
                Statement::Show(variable) => {
                    let (shown, (pointer, trace)) = (self.load(variable), self.load_word(TRACE));
                    let new = self.mix(&shown, &trace);
                    self.line(&format!("OpStore {pointer} {new}"));
                    continue;
                }
                Statement::Call(to, function) => {
                    let argument = self.load(to);
                    let result = self.value(&format!("OpFunctionCall %uint %f{function} {argument}"));
                    self.store(to, &result);
                    continue;
                }
                Statement::Jump(jump) => {
                    let line = match jump {
                        Jump::Return(variable) => format!("OpReturnValue {}", self.load(variable)),
                        _ => format!("OpBranch {}", target(jump)),
                    };
                    self.line(&line);
                    return false;
                }
                Statement::JumpIf(condition, flag, jump) => {
                    let (holds, away) = (self.condition(condition), target(jump));
                    let (yes, no) = if flag { (away, &*after) } else { (&*after, away) };
                    self.line(&format!("OpBranchConditional {holds} {yes} {no}"));
                }
                Statement::If(condition, ref then, ref otherwise) => {
                    let (holds, no) = (self.condition(condition), if otherwise.is_some() { &second } else { &after });
                    self.line(&format!("OpSelectionMerge {after} None; OpBranchConditional {holds} {first} {no}"));
                    self.blocks(&first, then, &after, on_break, on_continue);
                    otherwise.iter().for_each(|list| self.blocks(&second, list, &after, on_break, on_continue));
                }
                Statement::Loop(condition, tests_last, ref body, ref step) => {
                    let test = self.name();
                    self.line(&format!("OpBranch {first}; {first} = OpLabel; OpLoopMerge {after} {third} None"));
                    self.line(&format!("OpBranch {test}; {test} = OpLabel"));
                    let test = |writer: &mut Writer, is_here: bool, next: &str| match is_here {
                        true => writer.loop_test(condition, next, &after),
                        false => writer.line(&format!("OpBranch {next}")),
                    };
                    test(self, !tests_last, &second);
                    self.blocks(&second, body, &third, &after, &third);
                    self.line(&format!("{third} = OpLabel"));
                    self.statements(step, "", "");
                    test(self, tests_last, &first);
                }
                Statement::Switch(selector, ref cases) => {
                    let mut labels: Vec<_> = cases.iter().map(|_| self.name()).collect();
                    labels.push(after.clone());
                    let default = &labels[cases.iter().position(|case| case.0.is_empty()).unwrap_or(cases.len())];
                    let pairs =
                        cases.iter().zip(&labels).flat_map(|(case, label)| case.0.iter().map(move |n| (n, label)));
                    let pairs: String = pairs.map(|(literal, label)| format!(" {literal} {label}")).collect();
                    let word = self.load(selector);
                    let selector = self.value(&format!("OpUMod %uint {word} %8"));
                    self.line(&format!("OpSelectionMerge {after} None; OpSwitch {selector} {default}{pairs}"));
                    for (case, labels) in cases.iter().zip(labels.windows(2)) {
                        self.blocks(&labels[0], &case.1, &labels[1], &after, on_continue);
                    }
                }
            }
            self.line(&format!("{after} = OpLabel"));
        }
        true
    }
}
