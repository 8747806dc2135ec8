//! Structured control flow.
//!
//! Each block ends in a marker, and the markers nest like brackets:
//!
//! ```text
//! if %c    THEN  else    ELSE  end_if      phis take the value from THEN, then the one from ELSE
//! loop     BODY  end_loop                  the header's phis take the first value, then the repeated one
//! break_if %c    break                     only directly in a loop's BODY, never inside an `if`
//! end
//! ```
//!
//! Both branches of an `if` reach its merge, and there is no `continue` and no early return. The block between
//! `break_if` and `break` runs for the lanes that leave; it is empty until register allocation puts copies there.
//! Phis after a loop have one operand per `break`. A value leaves a branch or a loop only through a phi.

use super::{Construct, Dominator, Edges, LoopDepth, Op};
use crate::{Block, Error, Result, Shader};
use smallvec::SmallVec;

struct Open {
    opener: Block,
    /// The marker that may come next: `Else`, `EndIf`, `Break` or `EndLoop`.
    awaits: Op,
    /// Where the construct's inner markers start in the list of pending blocks.
    first_pending: usize,
}

/// Fills `Edges`, `Construct`, `Dominator` and `LoopDepth` from the blocks' terminators.
pub fn link_blocks(shader: &mut Shader) -> Result<()> {
    let mut open: SmallVec<[Open; 16]> = SmallVec::new();
    let mut pending: SmallVec<[Block; 32]> = SmallVec::new();
    let mut depth = 0;
    let mut entry = (Block::NONE, 0);
    let last = Block(shader.count::<Block>() as u32).previous();
    for block in shader.blocks() {
        let marker = shader.insts(block).last().map_or(Op::Undef, |&inst| shader.op(inst));
        let misplaced = || Error::invalid(format_args!("{block:?} cannot end in `{}` here", marker.name()));
        let (dominator, predecessor_count) = entry;
        shader.set(block, Dominator(dominator));
        shader.set(block, LoopDepth(depth));
        shader.set(block, Edges { successors: [block.next(), Block::NONE], phi_slot: 0, predecessor_count });
        entry = (block, 1);
        if (marker == Op::End) != (block == last) || marker == Op::End && !open.is_empty() {
            return Err(misplaced());
        }
        let awaited = open.last().map(|construct| construct.awaits);
        match (marker, open.last_mut()) {
            (Op::If | Op::Loop, _) if awaited != Some(Op::Break) => {
                let awaits = if marker == Op::If { Op::Else } else { Op::EndLoop };
                open.push(Open { opener: block, awaits, first_pending: pending.len() });
                depth += u32::from(marker == Op::Loop);
                entry.1 += u32::from(marker == Op::Loop);
            }
            (Op::Else, Some(construct)) if construct.awaits == Op::Else => {
                construct.awaits = Op::EndIf;
                shader.get_mut::<Edges>(construct.opener).successors[1] = block.next();
                entry.0 = construct.opener;
                pending.push(block);
            }
            (Op::BreakIf, Some(construct)) if construct.awaits == Op::EndLoop => {
                construct.awaits = Op::Break;
                shader.get_mut::<Edges>(block).successors[1] = block.next().next();
            }
            (Op::Break, Some(construct)) if construct.awaits == Op::Break => {
                construct.awaits = Op::EndLoop;
                entry.0 = block.previous();
                pending.push(block);
            }
            (Op::EndIf | Op::EndLoop, Some(construct)) if construct.awaits == marker => {
                let (opener, first_pending) = (construct.opener, construct.first_pending);
                let exits = &pending[first_pending..];
                let first_exit = *exits.first().ok_or_else(|| Error::invalid("a loop has no `break`"))?;
                close(shader, Construct { opener, after: block.next() }, exits, marker);
                entry = if marker == Op::EndIf { (opener, 2) } else { (first_exit.previous(), exits.len() as u32) };
                depth -= u32::from(marker == Op::EndLoop);
                pending.truncate(first_pending);
                open.pop();
            }
            (Op::End, _) => {
                shader.get_mut::<Edges>(block).successors[0] = Block::NONE;
                shader.set(block, Construct::default());
            }
            _ => return Err(misplaced()),
        }
    }
    Ok(())
}

/// Links the blocks of a finished construct. `exits` end in its `else` or `break` markers.
fn close(shader: &mut Shader, construct: Construct, exits: &[Block], marker: Op) {
    let last = construct.after.previous();
    shader.set(construct.opener, construct);
    shader.set(last, construct);
    let edges = shader.get_mut::<Edges>(last);
    edges.phi_slot = 1;
    if marker == Op::EndLoop {
        edges.successors[0] = construct.opener.next();
    }
    for (slot, &exit) in exits.iter().enumerate() {
        shader.set(exit, construct);
        if marker == Op::EndLoop {
            shader.set(exit.previous(), construct);
        }
        let edges = shader.get_mut::<Edges>(exit);
        edges.successors[0] = construct.after;
        edges.phi_slot = slot as u32;
    }
}
