//! Writes programs as C, one scalar at a time, for GCC or clang with `-fno-strict-aliasing -ffp-contract=off`.

use crate::layout::Location;
use crate::ops::Op;
use crate::program::{Action, Builtin, Collective, Expr, Node, Program, Source, Space, Span, Stmt};
use crate::types::Scalar;

/// One C file that runs each program with each of its subgroup sizes. It reads a [`c_input`] for every run, and writes
/// the output buffers one after another.
pub fn to_c(programs: &[(&Program, &[usize])]) -> String {
    let (mut text, mut runs) = (include_str!("runtime.c").to_string(), String::new());
    for (index, &(program, subgroup_sizes)) in programs.iter().enumerate() {
        text += &Writer::write(program, format!("p{index}_"));
        let (Program { workgroup_size: [x, y, z], groups, .. }, entry) = (program, program.functions.len() - 1);
        for size in subgroup_sizes {
            runs += &format!("    run(p{index}_f{entry}, {x}, {y}, {z}, {groups}, {size});\n");
        }
    }
    format!("{text}int main(void) {{\n{runs}}}\n")
}

pub fn c_input(program: &Program) -> Vec<u8> {
    program.buffers().0.map(|buffer| [&(buffer.len() as u32).to_le_bytes(), &buffer[..]].concat()).concat()
}

/// The program's C alone, for reading.
pub fn listing(program: &Program) -> String {
    Writer::write(program, String::new())
}

struct Writer<'a> {
    program: &'a Program,
    locations: Vec<Option<Location>>,
    /// Starts each global name.
    prefix: String,
    text: String,
    indent: usize,
    /// Numbers statements in the order of the text.
    site: usize,
    /// The sites of the enclosing loops.
    loops: Vec<usize>,
}

macro_rules! line {
    ($writer:expr, $($text:tt)+) => {{
        let line = format!($($text)+);
        $writer.line(&line)
    }};
}

impl Writer<'_> {
    fn write(program: &Program, prefix: String) -> String {
        let (locations, text) = (program.locations(), String::new());
        let mut writer = Writer { program, locations, prefix, text, indent: 0, site: 0, loops: Vec::new() };
        writer.declare(Space::Shared, "static ", "");
        writer.declare(Space::Private, "static ", "[MAX_INVOCATIONS]");
        for (index, function) in program.functions.iter().enumerate().filter(|(_, function)| !function.body.is_empty())
        {
            let type_of = |variable: usize| program.variables[variable].ty;
            let result = function.result.map(|ty| format!(", {} *result", ty.0.name())).unwrap_or_default();
            let parameters: String = (function.parameters.iter())
                .map(|&variable| format!(", {} {}v{variable}[]", type_of(variable).0.name(), writer.prefix))
                .collect();
            line!(writer, "static void {}f{index}(u32 *path{result}{parameters}) {{", writer.prefix);
            writer.indent += 1;
            writer.declare(Space::Local(index), "", "");
            writer.indent -= 1;
            writer.block(&function.body);
            writer.line("}");
        }
        writer.text
    }

    fn line(&mut self, line: &str) {
        self.text.extend(std::iter::repeat_n("  ", self.indent).chain([line, "\n"]));
    }

    fn declare(&mut self, space: Space, storage: &str, outer: &str) {
        let program = self.program;
        for (name, variable) in program.variables.iter().enumerate().filter(|(_, variable)| variable.space == space) {
            if !program.functions.iter().any(|function| function.parameters.contains(&name)) {
                let length = variable.length.map(|length| format!("[{length}]")).unwrap_or_default();
                line!(
                    self,
                    "{storage}{} {}v{name}{outer}{length}[{}];",
                    variable.ty.0.name(),
                    self.prefix,
                    variable.ty.1
                );
            }
        }
    }

    fn block(&mut self, block: &[Stmt]) {
        self.indent += 1;
        block.iter().for_each(|stmt| self.statement(stmt));
        self.indent -= 1;
    }

    fn statement(&mut self, stmt: &Stmt) {
        self.site += 1;
        let (Stmt { action, args, blocks }, site, depth) = (stmt, self.site, 2 * self.loops.len());
        let innermost = self.loops.last().copied().unwrap_or_default();
        match action {
            Action::Assign if args[0].ty.1 == 1 => {
                line!(self, "{} = {};", self.scalar(&args[0]), self.scalar(&args[1]))
            }
            Action::Assign => {
                let (ty, values) = (args[0].ty.0.name(), self.list(&args[1]));
                line!(self, "{{ {ty} t[] = {{{values}}}; memcpy(&{}, t, sizeof t); }}", self.scalar(&args[0]));
            }
            Action::If { .. } => {
                line!(self, "if ({}) {{", self.scalar(&args[0]));
                self.block(&blocks[0]);
                if !blocks[1].is_empty() {
                    self.line("} else {");
                    self.block(&blocks[1]);
                }
                self.line("}");
            }
            Action::Loop { tests_first, .. } => {
                let test = format!("  if (!{}) break;", self.scalar(&args[0]));
                line!(self, "for (path[{depth}] = {site}, path[{0}] = 0;; path[{0}]++) {{", depth + 1);
                if *tests_first {
                    self.line(&test);
                }
                self.loops.push(site);
                self.block(&blocks[0]);
                line!(self, "next{site}:;");
                self.block(&blocks[1]);
                self.loops.pop();
                if !tests_first {
                    self.line(&test);
                }
                line!(self, "}} end{site}:;");
            }
            Action::Switch(cases) => {
                line!(self, "switch ({}) {{", self.scalar(&args[0]));
                for (case, block) in cases.iter().zip(blocks) {
                    let labels: String = case.labels.iter().map(|label| format!("case {label}u: ")).collect();
                    line!(self, "{labels}{};", if case.is_default { "default:" } else { "" });
                    self.block(block);
                    if !case.falls_through {
                        self.line("  break;");
                    }
                }
                self.line("}");
            }
            Action::Break => line!(self, "goto end{innermost};"),
            Action::Continue => line!(self, "goto next{innermost};"),
            Action::LeaveSwitch => self.line("break;"),
            Action::Return => {
                for (value, index) in args.iter().flat_map(|value| (0..value.ty.1).map(move |index| (value, index))) {
                    line!(self, "result[{index}] = {};", self.component(value, index));
                }
                self.line("return;");
            }
            Action::Call(function) => {
                let values = args[1..].iter().map(|arg| format!(", ({}[]){{{}}}", arg.ty.0.name(), self.list(arg)));
                let (values, result): (String, _) = (values.collect(), self.scalar(&args[0]));
                line!(
                    self,
                    "path[{depth}] = {site}, {}f{function}(path + {}, &{result}{values});",
                    self.prefix,
                    depth + 1
                );
            }
            Action::Barrier => line!(self, "meet(path + {depth}, {site}, 0);"),
            Action::Atomic(_) | Action::CompareExchange => {
                let (ty, operands) = (args[0].ty.0, ["old".to_string(), self.scalar(&args[1])]);
                let new = match action {
                    Action::Atomic(Some(op)) => apply(*op, ty, ty, &operands),
                    Action::Atomic(None) => operands[1].clone(),
                    _ => format!("old == {} ? {} : old", self.scalar(&args[3]), operands[1]),
                };
                let keep = args.get(2).map(|place| format!(" {} = old;", self.scalar(place))).unwrap_or_default();
                line!(
                    self,
                    "{{ {} *atomic = &{}, old = *atomic; *atomic = {new};{keep} }}",
                    ty.name(),
                    self.scalar(&args[0])
                );
            }
            Action::Subgroup(collective) => self.collective(*collective, args, &format!("path + {depth}, {site}")),
        }
    }

    fn collective(&mut self, collective: Collective, args: &[Expr], place: &str) {
        let (scalar, name) = (args[1].ty.0, args[1].ty.0.name());
        let within = |span| match span {
            Span::All => "true".to_string(),
            Span::Inclusive => "other <= lane".into(),
            Span::Exclusive => "other < lane".into(),
            Span::Cluster(size) => format!("(other ^ lane) < {size}"),
        };
        let work = match collective {
            Collective::Elect => "= lane == first_lane()".to_string(),
            Collective::All => "= 1; EACH(!SEEN(other)) r = 0".into(),
            Collective::Any => "= 0; EACH(SEEN(other)) r = 1".into(),
            Collective::AllEqual => "= 1; EACH(SEEN(other) != SEEN(lane)) r = 0".into(),
            Collective::Ballot => "= 0; EACH(true) r |= SEEN(other) << other".into(),
            Collective::Count(span) => format!("= 0; EACH({}) r += SEEN(other)", within(span)),
            Collective::Reduce(op, span) => {
                let step = apply(op, scalar, scalar, &["r".into(), format!("as_{name}(SEEN(other))")]);
                format!("= as_{name}({}u); EACH({}) r = {step}", op.identity(scalar), within(span))
            }
            Collective::First => format!("= as_{name}(SEEN(first_lane()))"),
            Collective::Read(source) => {
                let start = match source {
                    Source::Shuffle | Source::Broadcast => "",
                    Source::Xor => "lane ^ ",
                    Source::Up => "lane - ",
                    Source::Down => "lane + ",
                    Source::QuadBroadcast => "lane / 4 * 4 + ",
                    Source::QuadSwap => "lane ^ 1 + ",
                };
                format!("= as_{name}(SEEN({start}{}))", self.scalar(&args[2]))
            }
        };
        for index in 0..args[0].ty.1 {
            line!(self, "meet({place}, bits_{name}({}));", self.component(&args[1], index));
            line!(self, "{{ {} r {work}; {} = r; }}", args[0].ty.0.name(), self.component(&args[0], index));
        }
    }

    fn list(&self, expr: &Expr) -> String {
        self.join(expr.ty.1, ", ", |index| self.component(expr, index))
    }

    fn join(&self, count: usize, separator: &str, part: impl Fn(usize) -> String) -> String {
        (0..count).map(part).collect::<Vec<_>>().join(separator)
    }

    fn scalar(&self, expr: &Expr) -> String {
        self.component(expr, 0)
    }

    fn component(&self, expr: &Expr, index: usize) -> String {
        let (Expr { ty, node, args }, name) = (expr, expr.ty.0.name());
        let flat = |position| {
            let mut components = args.iter().flat_map(|arg| (0..arg.ty.1).map(move |index| (arg, index)));
            components.nth(position).map(|(arg, index)| self.component(arg, index)).expect("the component exists")
        };
        match *node {
            Node::Constant(bits) if ty.0.is_float() => format!("as_{name}({:#x}u)", bits[index]),
            Node::Constant(bits) if ty.0 == Scalar::U32 => format!("{}u", bits[index]),
            Node::Constant(bits) => format!("({name}){}u", bits[index]),
            Node::Variable(variable) => self.place(variable, args, index),
            Node::Builtin(builtin) => {
                let local = ["(self % width)", "(self / width % height)", "(self / width / height)"];
                let text = match builtin {
                    Builtin::LocalIndex => "self",
                    Builtin::GlobalId if index == 0 => "(group * width + self % width)",
                    Builtin::LocalId | Builtin::GlobalId => local[index],
                    Builtin::GroupId => ["group", "0u", "0u"][index],
                    Builtin::GroupCount => ["groups", "1u", "1u"][index],
                    Builtin::Lane => "lane",
                    Builtin::SubgroupId => "(self / subgroup_size)",
                    Builtin::SubgroupSize => "subgroup_size",
                };
                text.into()
            }
            Node::Apply(op) => {
                apply(op, args[0].ty.0, ty.0, &args.iter().map(|arg| self.component(arg, index)).collect::<Vec<_>>())
            }
            Node::Swizzle(picks) => flat(picks[index]),
            Node::Construct => flat(index),
            Node::Extract => format!("(({name}[]){{{}}})[{}]", self.list(&args[0]), self.scalar(&args[1])),
            Node::Bitcast => {
                let (from, to) = (args[0].ty.0.bits() as usize, ty.0.bits() as usize);
                let (first, source) = (index * to / from, args[0].ty.0.name());
                let part = |part| format!("bits_{source}({}) << {}", flat(first + part), part * from);
                format!("as_{name}(({}) >> {})", self.join(to.div_ceil(from), " | ", part), index * to % from)
            }
            Node::PackHalves => format!("(u32)(bits_f16({}) | bits_f16({}) << 16)", flat(0), flat(1)),
            Node::UnpackHalves => format!("(f32)as_f16({} >> {})", flat(0), 16 * index),
            Node::Dot => {
                let count = args[0].ty.1;
                format!("({name})({})", self.join(count, " + ", |index| flat(index) + " * " + &flat(count + index)))
            }
            Node::Any => format!("({})", self.join(args[0].ty.1, " || ", flat)),
            Node::All => format!("({})", self.join(args[0].ty.1, " && ", flat)),
        }
    }

    fn place(&self, name: usize, indices: &[Expr], component: usize) -> String {
        let (variable, mut indices) = (self.program.variables[name], indices.iter().map(|index| self.scalar(index)));
        let element = variable.length.and_then(|_| indices.next());
        let component = indices.next().unwrap_or(component.to_string());
        if let Some(Location { buffer, offset, stride }) = self.locations[name] {
            let element = element.map(|element| format!(" + {stride} * {element}")).unwrap_or_default();
            return format!("(({} *)(buffers[{buffer}] + {offset}{element}))[{component}]", variable.ty.0.name());
        }
        let owner = if variable.space == Space::Private { "[self]" } else { "" };
        let element = element.map(|element| format!("[{element}]")).unwrap_or_default();
        format!("{}v{name}{owner}{element}[{component}]", self.prefix)
    }
}

fn apply(op: Op, from: Scalar, to: Scalar, operands: &[String]) -> String {
    let mut text = op.c().to_string();
    for (index, operand) in operands.iter().enumerate() {
        text = text.replace(&format!("${index}"), operand);
        text = text.replace(&format!("#{index}"), &format!("(i{}){operand}", from.bits()));
    }
    format!("({})({text})", to.name())
}
