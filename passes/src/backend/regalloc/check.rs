//! A symbolic check of an allocation, after regalloc2's checker.
//!
//! It runs the program on names instead of numbers: each register unit holds one half of an SSA value, or nothing known.
//! Every operand must find its own value in its registers on every path. It does not rely on liveness.

use super::edges::before_flip;
use crate::backend::demand::{groups, halves_of_all, is_tied};
use kiln_engine::ir::*;
use kiln_engine::machine::RegisterPlan;
use kiln_engine::{Block, Inst, Shader, Value};

/// An instruction, and the rule that it breaks.
pub type Violation = (Inst, String);

/// The value in a unit and which of its halves. `Value::NONE` is unknown.
type Content = (Value, u8);
type State = Vec<Content>;

pub fn check_allocation(shader: &Shader, plan: &RegisterPlan) -> Result<(), Violation> {
    let mut checker = Checker {
        shader,
        is_unused: vec![true; shader.count::<Value>()],
        entries: vec![None; shader.count::<Block>()],
        defined_in: vec![Block(0); shader.count::<Value>()],
        vector_start: plan.files[File::Vector as usize].first.index(),
    };
    for block in shader.blocks() {
        for &inst in shader.insts(block) {
            shader.results(inst).iter().for_each(|result| checker.defined_in[result.index()] = block);
            shader.operands(inst).iter().for_each(|operand| checker.is_unused[operand.index()] = false);
            check_constraints(shader, plan, inst).map_err(|rule| (inst, rule.to_string()))?;
        }
    }
    checker.entries[0] = Some([0, 1].map(|file| Some(vec![(Value::NONE, 0); checker.units(file).len()])));
    // Knowledge only shrinks, so a use that fails in one round fails in the last.
    while checker.round()? {}
    Ok(())
}

fn check_constraints(shader: &Shader, plan: &RegisterPlan, inst: Inst) -> Result<(), &'static str> {
    let (operands, results) = (shader.operands(inst), shader.results(inst));
    let constraints = shader.get::<Constraints>(inst);
    let units =
        |value: Value| shader.register(value).index()..shader.register(value).index() + halves_of_all(shader, &[value]);
    let check_run = |run: &[Value], low: bool| {
        let file = shader.ty(run[0]).file;
        if file == File::None || shader.op(inst) == Op::Start {
            return Ok(());
        }
        let alignment = plan.files[file as usize].alignment(halves_of_all(shader, run)).max(1 + usize::from(low));
        match () {
            _ if !units(run[0]).start.is_multiple_of(alignment) => Err("a register is misaligned"),
            _ if run.windows(2).any(|pair| units(pair[0]).end != units(pair[1]).start) => {
                Err("a group is not adjacent")
            }
            _ => Ok(()),
        }
    };
    if shader.op(inst) != Op::Copy && shader.op(inst) != Op::Phi {
        for group in groups(constraints, operands.len()) {
            check_run(&operands[group.clone()], u32::from(constraints.low_operands) >> group.start & 1 != 0)?;
            if is_tied(constraints, &group) && shader.register(operands[group.start]) != shader.register(results[0]) {
                return Err("the result is not in the registers of its tied operand");
            }
        }
    }
    let low = constraints.flags & (Constraints::LOW_RESULT | Constraints::WIDE_WRITE) != 0;
    let run = if constraints.flags & Constraints::JOINED_RESULTS != 0 { results.len() } else { 1 };
    results.chunks(run).try_for_each(|run| check_run(run, low))?;
    let allocated =
        |values: &[Value]| values.iter().copied().filter(|&v| shader.ty(v).is_allocated()).collect::<Vec<_>>();
    let overlap = |a: Value, b: Value| units(a).start < units(b).end && units(b).start < units(a).end;
    if constraints.flags & Constraints::EARLY_CLOBBER != 0
        && allocated(results).iter().any(|&result| allocated(operands).iter().any(|&operand| overlap(result, operand)))
    {
        return Err("an early result overlaps an operand");
    }
    Ok(())
}

struct Checker<'a> {
    shader: &'a Shader,
    is_unused: Vec<bool>,
    /// For each block that some path has reached, each file's state if a path of its kind has.
    entries: Vec<Option<[Option<State>; 2]>>,
    defined_in: Vec<Block>,
    vector_start: usize,
}

impl Checker<'_> {
    fn units(&self, file: usize) -> std::ops::Range<usize> {
        [0..self.vector_start, self.vector_start..Register::COUNT][file].clone()
    }

    /// Runs every block once, and tells whether a back edge taught its header anything.
    fn round(&mut self) -> Result<bool, Violation> {
        let shader = self.shader;
        let mut changed = false;
        for block in shader.blocks() {
            let Some([Some(scalar), Some(vector)]) = &self.entries[block.index()] else { continue };
            let mut state = [scalar.as_slice(), vector].concat();
            for &inst in &shader.insts(block)[shader.phis(block).len()..] {
                self.execute(inst, &mut state)?;
            }
            let marker = shader.terminator(block);
            let edges = shader.get::<Edges>(block);
            if edges.successors[1].is_none() && edges.successors[0].is_some() {
                self.pass_phis(edges, &mut state)?;
            }
            let wave_runs_both =
                shader.has(marker, Modifiers::DIVERGENT) && matches!(shader.op(marker), Op::If | Op::Else);
            for successor in edges.successors.into_iter().filter(|successor| successor.is_some()) {
                for file in usize::from(wave_runs_both)..2 {
                    changed |= self.flow(successor, file, &state[self.units(file)], Block::NONE) && successor <= block;
                }
            }
            if wave_runs_both {
                self.flow(block.next(), 0, &state[self.units(0)], Block::NONE);
            }
            self.flow_past_branch(block)?;
        }
        Ok(changed)
    }

    /// The wave skips a divergent branch that no lane takes, and only what that branch defines may then be missing.
    fn flow_past_branch(&mut self, last: Block) -> Result<(), Violation> {
        let marker = self.shader.terminator(last);
        let opener = self.shader.get::<Construct>(last).opener;
        let first = match self.shader.op(marker) {
            _ if !self.shader.has(marker, Modifiers::DIVERGENT) => return Ok(()),
            Op::Else => opener.next(),
            Op::EndIf => self.shader.get::<Edges>(opener).successors[1],
            _ => return Ok(()),
        };
        if let Some([Some(scalar), Some(vector)]) = &self.entries[first.index()] {
            let mut state = [scalar.as_slice(), vector].concat();
            for &inst in before_flip(self.shader, first) {
                self.execute(inst, &mut state)?;
            }
            self.flow(last.next(), 0, &state[self.units(0)], first);
        }
        Ok(())
    }

    /// Keeps what the block's entry and `state` agree on, and values defined from `exempt` on.
    fn flow(&mut self, block: Block, file: usize, state: &[Content], exempt: Block) -> bool {
        let entry = self.entries[block.index()].get_or_insert_default()[file].get_or_insert_with(|| state.to_vec());
        let mut changed = false;
        for (known, arriving) in entry.iter_mut().zip(state) {
            if known != arriving && known.0.is_some() && self.defined_in[known.0.index()] < exempt {
                *known = (Value::NONE, 0);
                changed = true;
            }
        }
        changed
    }

    fn contents(&self, name: Value, halves: u8) -> impl Iterator<Item = Content> + use<> {
        let origin = self.shader.get::<Origin>(name).0;
        (0..halves).map(move |half| (origin, half))
    }

    fn expect(&self, inst: Inst, name: Value, holder: Value, state: &State) -> Result<(), Violation> {
        let (start, halves) = (self.shader.register(holder).index(), self.shader.ty(holder).halves);
        if self.contents(name, halves).eq(state[start..].iter().copied().take(halves.into())) {
            return Ok(());
        }
        let origin = self.shader.get::<Origin>(name).0;
        Err((inst, format!("register unit {start} should hold {origin:?}, but holds {:?}", state[start].0)))
    }

    fn write(&self, name: Value, state: &mut State) {
        let start = self.shader.register(name).index();
        state[start..]
            .iter_mut()
            .zip(self.contents(name, self.shader.ty(name).halves))
            .for_each(|(unit, new)| *unit = new);
    }

    fn execute(&self, inst: Inst, state: &mut State) -> Result<(), Violation> {
        let shader = self.shader;
        let (operands, results) = (shader.operands(inst), shader.results(inst));
        for &operand in operands.iter().filter(|&&operand| shader.ty(operand).is_allocated()) {
            self.expect(inst, operand, operand, state)?;
        }
        for (index, &result) in results.iter().enumerate().filter(|(_, result)| shader.ty(**result).is_allocated()) {
            let origin = |name: Value| shader.get::<Origin>(name).0;
            if origin(result) != result && operands.get(index).is_none_or(|&source| origin(source) != origin(result)) {
                return Err((inst, "a moved value does not come from its origin".into()));
            }
            if shader.get::<Constraints>(inst).flags & Constraints::WIDE_WRITE != 0 {
                state[shader.register(result).index() | 1] = (Value::NONE, 0);
            }
            self.write(result, state);
        }
        let holds =
            |&result: &Value| !shader.ty(result).is_allocated() || self.expect(inst, result, result, state).is_ok();
        if results.iter().all(holds) { Ok(()) } else { Err((inst, "two results overlap".into())) }
    }

    fn pass_phis(&self, edges: Edges, state: &mut State) -> Result<(), Violation> {
        let shader = self.shader;
        let used =
            || shader.phis(edges.successors[0]).iter().filter(|&&phi| !self.is_unused[shader.result(phi).index()]);
        for &phi in used() {
            let operand = shader.operand(phi, edges.phi_slot as usize);
            if shader.producer(operand) != Op::Undef {
                self.expect(phi, operand, shader.result(phi), state)?;
            }
        }
        used().for_each(|&phi| self.write(shader.result(phi), state));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kiln_engine::machine::RegFile;

    /// `;` parts instructions and `|` blocks. Scalar units start at 0, and vector units at 512.
    fn check(code: &str) -> Result<(), String> {
        let code = format!("b:\n{}; end", code.replace('|', "\nb:\n")).replace(';', "\n");
        let shader = text::parse(&code, &()).expect(&code);
        let file = |first, max_alignment| RegFile { first: Register(first), max_alignment, ..RegFile::default() };
        let plan = RegisterPlan { files: [file(0, 8), file(512, 2)], ..RegisterPlan::default() };
        check_allocation(&shader, &plan).map_err(|violation| violation.1)
    }

    /// Each program is right with the first text in the place of `?`, and breaks the rule with the second.
    #[test]
    fn each_rule_can_be_broken() {
        const LOST: &str = "should hold";
        let rows = [
            ("%a:s64@? = not 1", "4", "2", "misaligned"),
            ("%a:v32@? = not 1", "514", "513", "misaligned"),
            ("%a:v16@? = not 1 [constraints=4]", "512", "513", "misaligned"),
            ("%a:v16@? = not 1; %b:v32@520 = not %a [low_operands=1]", "512", "513", "misaligned"),
            ("%a:s32@2 = not 1; %b:s32@4 = not 2; %c:s32@8 = iadd %a, %b [joined=?]", "0", "2", "misaligned"),
            ("%a:s32@0 = not 1; %b:s32@? = not 2; %c:s32@8 = iadd %a, %b [joined=2]", "2", "4", "not adjacent"),
            ("%a:v32@512, %b:v32@? = not 1 [constraints=1]", "514", "516", "not adjacent"),
            ("%a:v32@512 = not 1; %b:v32@? = not %a [tied=1]", "512", "514", "tied operand"),
            ("%a:v64@512 = not 1; %b:v32@? = not %a [constraints=2]", "516", "514", "early result"),
            ("%a:v32@512, %b:v32@? = not 1", "514", "512", "two results overlap"),
            ("%a:s32@0 = not 1; %b:s32@2 = not 2; %c:s32@4<%a = copy ?", "%a", "%b", "from its origin"),
            // A value is overwritten: whole, in part, by a wide write, and on one path only.
            ("%a:s32@0 = not 1; %b:s32@? = not 2; %c:s32@4 = not %a", "2", "0", LOST),
            ("%a:v64@512 = not 1; %b:v16@? = not 2; %c:v32@520 = not %a", "516", "515", LOST),
            ("%a:v16@513 = not 1; %b:v16@512 = not 2 [constraints=?]; %c:v32@520 = not %a", "0", "8", LOST),
            ("%a:s32@0 = not 1; if true | else | %b:s32@? = not 2; end_if | %c:s32@4 = not %a", "2", "0", LOST),
            (
                "%a:s32@0 = not 1; loop | %b:s32@2 = not %a; %c:s32@? = not 2; break_if true | break | end_loop |",
                "2",
                "0",
                LOST,
            ),
            // A phi's operand is not in the phi's register.
            (
                "if true | %a:v32@512 = not 1; else | %b:v32@? = not 2; end_if | %c:v32@512 = phi %a, %b; %d:v32@514 = not %c",
                "512",
                "514",
                LOST,
            ),
            (
                "%a:s32@0 = not 1; loop | %b:s32@0 = phi %a, %c; break_if true | break | %c:s32@? = not %b; end_loop |",
                "0",
                "2",
                LOST,
            ),
            // The wave runs both arms of a divergent branch, which share scalar registers but not lanes.
            (
                "%a:s32@0 = not 1; if true [?] | %b:s32@0 = not 2; else [?] | %c:s32@2 = not %a; end_if [?] |",
                "",
                "divergent",
                LOST,
            ),
            (
                "%a:? = not 1; if true [divergent] | %b:? = not 2; else [divergent] | %c:v32@520 = not %a; end_if [divergent] |",
                "v32@512",
                "s32@0",
                LOST,
            ),
            // It may also skip an arm, and with it a move.
            (
                "%a:s32@0 = not 1; if true [divergent] | %b:s32@2<%a = copy %a; else [divergent] | %c:s32@4 = not ?; end_if [divergent] |",
                "%a",
                "%b",
                LOST,
            ),
        ];
        for (code, right, wrong, rule) in rows {
            assert_eq!(check(&code.replace('?', right)), Ok(()), "{code}");
            let error = check(&code.replace('?', wrong)).expect_err(code);
            assert!(error.contains(rule), "{code}: expected `{rule}`, got `{error}`");
        }
    }
}
