//! The rules of every structured phase.

use super::{Fault, require};
use fixedbitset::FixedBitSet;
use kiln_engine::ir::*;
use kiln_engine::{Block, Inst, Shader, Value};

/// What must hold before instructions can even be read and printed.
pub(super) fn check_spans(shader: &Shader) -> Result<(), String> {
    let mut end = 0;
    for block in shader.blocks() {
        let span = shader.span(block);
        if span.start != end || span.is_empty() || span.end > shader.order.len() {
            return Err(format!("{block:?} is empty or does not follow the block before it"));
        }
        end = span.end;
    }
    let mut seen = FixedBitSet::with_capacity(shader.count::<Inst>());
    if end == 0 || end != shader.order.len() {
        return Err("the blocks do not cover the order".into());
    }
    let stray = shader.order.iter().find(|inst| inst.index() >= seen.len() || seen.put(inst.index()));
    stray.map_or(Ok(()), |inst| Err(format!("{inst:?} is in the order twice, or does not exist")))
}

pub(super) fn check(shader: &Shader) -> Result<(), Fault> {
    shader.blocks().try_for_each(|block| check_form(shader, block))?;
    check_edges(shader)?;
    check_scopes(shader)
}

fn check_form(shader: &Shader, block: Block) -> Result<(), Fault> {
    let marker = shader.terminator(block);
    let phis = shader.phis(block).len();
    for (index, &inst) in shader.insts(block).iter().enumerate() {
        let op = shader.op(inst);
        require(
            op.is(Traits::TERMINATOR) == (inst == marker),
            inst,
            "a marker ends each block, and nothing else does",
        )?;
        require(op != Op::Phi || index < phis, inst, "phis come first")?;
        require(op > Op::Fixed, inst, "this is no instruction")?;
        let exists = |value: &Value| value.index() < shader.count::<Value>();
        require(shader.operands(inst).iter().chain(shader.results(inst)).all(exists), inst, "a value is missing")?;
    }
    Ok(())
}

/// Compares the blocks' components with those of a skeleton that has only the markers.
fn check_edges(shader: &Shader) -> Result<(), Fault> {
    let mut skeleton = Shader::default();
    for block in shader.blocks() {
        skeleton.add_block(FpMode::default());
        let marker = skeleton.add_inst(shader.op(shader.terminator(block)).into(), &[], &[]);
        skeleton.order.push(marker);
        skeleton.close_block(block);
    }
    let nests = structure::link_blocks(&mut skeleton).is_ok();
    require(nests, shader.order[shader.order.len() - 1], "the markers up to here do not nest")?;
    for block in shader.blocks() {
        let links = |of: &Shader| {
            (of.get::<Edges>(block), of.get::<Construct>(block), of.get::<Dominator>(block), of.get::<LoopDepth>(block))
        };
        require(links(shader) == links(&skeleton), shader.terminator(block), "the block's edges are out of date")?;
        for &phi in shader.phis(block) {
            let before = (block.0 > 0).then(|| shader.op(shader.terminator(block.previous())));
            require(matches!(before, Some(Op::EndIf | Op::Loop | Op::EndLoop)), phi, "no paths meet at this phi")?;
            let arity = shader.get::<Edges>(block).predecessor_count as usize;
            let counts = (shader.operands(phi).len(), shader.results(phi).len());
            require(counts == (arity, 1), phi, "a phi has one result, and one operand per predecessor")?;
        }
    }
    Ok(())
}

fn check_scopes(shader: &Shader) -> Result<(), Fault> {
    const UNSEEN: &str = "an operand's definition does not dominate it, or leaves a construct without a phi";
    let mut defined = FixedBitSet::with_capacity(shader.count::<Value>());
    let mut visible = defined.clone();
    let (mut values, mut scopes) = (Vec::<Value>::new(), Vec::new());
    let sees = |visible: &FixedBitSet, value: Value| shader.producer(value) <= Op::Fixed || visible[value.index()];
    for block in shader.blocks() {
        for &inst in shader.insts(block) {
            let op = shader.op(inst);
            require(op == Op::Phi || shader.operands(inst).iter().all(|&value| sees(&visible, value)), inst, UNSEEN)?;
            for &result in shader.results(inst).iter().filter(|&&result| shader.producer(result) != Op::Fixed) {
                require(!defined.put(result.index()), inst, "a value is defined twice")?;
                let recorded = shader.get::<Definition>(result) == Definition { inst, op };
                require(recorded, inst, "a result's `Definition` names another instruction")?;
                visible.insert(result.index());
                values.push(result);
            }
        }
        let marker = shader.terminator(block);
        let (op, edges) = (shader.op(marker), shader.get::<Edges>(block));
        if matches!(op, Op::Else | Op::EndIf | Op::Loop | Op::Break | Op::EndLoop) {
            for &phi in shader.phis(edges.successors[0]) {
                require(sees(&visible, shader.operand(phi, edges.phi_slot as usize)), phi, UNSEEN)?;
            }
        }
        if matches!(op, Op::Else | Op::EndIf | Op::Break | Op::EndLoop) {
            // The wave runs both sides of a divergent `if`, so its scalar registers stay valid.
            let scalars_stay = matches!(op, Op::Else | Op::EndIf) && shader.has(marker, Modifiers::DIVERGENT);
            for value in values.split_off(scopes.pop().expect("the markers nest")) {
                if scalars_stay && shader.ty(value).file == File::Scalar {
                    values.push(value);
                } else {
                    visible.remove(value.index());
                }
            }
        }
        if matches!(op, Op::If | Op::Else | Op::Loop | Op::BreakIf) {
            scopes.push(values.len());
        }
    }
    Ok(())
}
