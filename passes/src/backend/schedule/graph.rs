//! The dependences within a region: a run of instructions that ends with one that nothing may cross.

use super::{is_boundary, is_glued};
use crate::backend::demand::peak;
use kiln_engine::ir::{Kills, Op};
use kiln_engine::machine::{Machine, Pressure, Storage};
use kiln_engine::{Inst, Shader, Value};
use std::ops::Range;

pub(super) const NO_EDGE: u32 = u32::MAX;
/// How many nodes share an entry of `Graph::peaks`.
pub(super) const CHUNK: usize = 8;

/// One instruction, or several that are glued together.
#[derive(Clone, Copy, Default)]
pub(super) struct Node {
    /// A range of `Graph::insts`.
    pub first: u32,
    pub end: u32,
    pub first_edge: u32,
    /// How many predecessors are not yet scheduled.
    pub blockers: u32,
    /// The cycle at which its operands are there.
    pub earliest: u32,
    pub latency: u16,
    pub issue: u8,
    /// A load, or something that a load needs.
    pub urgent: bool,
    /// What is live before it in the original order.
    pub pressure: Pressure,
    /// The most that it needs on top of that if it frees nothing.
    pub need: Pressure,
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub to: u32,
    pub next: u32,
    /// Whether the successor waits for the result, or only for the issue.
    pub is_data: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct ValueState {
    /// The defining node, counted across all regions from one.
    node: u32,
    /// Uses in this region that are not yet scheduled, and whether the last of them ends the value's life.
    pub pending_uses: u16,
    pub dies: bool,
}

#[derive(Default)]
pub(super) struct Graph {
    pub start: usize,
    pub insts: Vec<Inst>,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub values: Vec<ValueState>,
    /// The highest pressure of the original order, by chunk.
    pub peaks: Vec<Pressure>,
    /// The last node ends the region and stays last.
    pub has_boundary: bool,
    earlier_nodes: u32,
    last_write: [Option<u32>; 4],
    reads: [Vec<u32>; 4],
}

impl Graph {
    /// Longer runs are cut, which also keeps the counts of uses small.
    const MOST_NODES: usize = 2048;

    pub fn reset(&mut self, shader: &Shader) {
        self.values.clear();
        self.values.resize(shader.count::<Value>(), ValueState::default());
        self.earlier_nodes = 1;
        self.nodes.clear();
    }

    #[inline]
    fn depend(&mut self, from: u32, is_data: bool) {
        let to = self.nodes.len() as u32 - 1;
        if from != to {
            let next = std::mem::replace(&mut self.nodes[from as usize].first_edge, self.edges.len() as u32);
            self.edges.push(Edge { to, next, is_data });
            self.nodes[to as usize].blockers += 1;
        }
    }

    /// Reads the first region of `positions`, advances `pressure` over it, and returns where it ends.
    pub fn build(
        &mut self,
        shader: &Shader,
        machine: &impl Machine,
        positions: Range<usize>,
        pressure: &mut Pressure,
    ) -> usize {
        self.earlier_nodes += self.nodes.len() as u32;
        self.start = positions.start;
        self.insts.clear();
        self.nodes.clear();
        self.edges.clear();
        self.peaks.clear();
        self.last_write = [None; 4];
        self.reads.iter_mut().for_each(Vec::clear);
        self.has_boundary = false;
        for position in positions {
            if self.nodes.is_empty() || !is_glued(shader, position) {
                if self.has_boundary || self.nodes.len() == Graph::MOST_NODES {
                    break;
                }
                if self.nodes.len().is_multiple_of(CHUNK) {
                    self.peaks.push(*pressure);
                }
                let first = self.insts.len() as u32;
                self.nodes.push(Node { first, first_edge: NO_EDGE, pressure: *pressure, ..Node::default() });
            }
            self.add(shader, machine, shader.order[position], pressure);
        }
        self.mark_urgent();
        self.start + self.insts.len()
    }

    #[inline]
    fn add(&mut self, shader: &Shader, machine: &impl Machine, inst: Inst, pressure: &mut Pressure) {
        self.insts.push(inst);
        let index = self.nodes.len() - 1;
        let Kills(kill_bits) = shader.get(inst);
        let (mut results, mut live_results, mut kills) = Default::default();
        for (place, &value) in shader.operands(inst).iter().enumerate() {
            let state = &mut self.values[value.index()];
            let dies = kill_bits >> place & 1 != 0;
            state.pending_uses = state.pending_uses.wrapping_add(1);
            state.dies |= dies;
            kills += if dies { Pressure::of(shader.ty(value)) } else { Pressure::default() };
            if let Some(from) = state.node.checked_sub(self.earlier_nodes) {
                self.depend(from, true);
            }
        }
        for &value in shader.results(inst) {
            let size = Pressure::of(shader.ty(value));
            self.values[value.index()].node = self.earlier_nodes + index as u32;
            results += size;
            live_results += if shader.use_count(value) != 0 { size } else { Pressure::default() };
        }
        let highest = self.peaks.last_mut().expect("each node has a chunk");
        *highest = highest.max(*pressure + peak(shader, inst, results, kills));
        *pressure = *pressure + live_results - kills;

        let opcode = shader.get(inst);
        let timing = machine.timing(opcode);
        let node = &mut self.nodes[index];
        node.end = self.insts.len() as u32;
        node.issue = node.issue.saturating_add(timing.issue);
        node.latency = node.latency.max(timing.latency);
        node.need += results;
        match opcode.op {
            Op::Native | Op::NativeVarying | Op::NativeCrossLane | Op::Regroup | Op::Copy => {}
            Op::LoadInvariant | Op::ImageSample | Op::ImageRead => node.urgent = true,
            Op::Load | Op::ImageLoad | Op::Reload => {
                node.urgent = timing.storage != Storage::Private || timing.latency > 32;
                self.read(timing.storage as usize);
            }
            Op::Barrier => (0..4).for_each(|storage| self.write(storage)),
            op if is_boundary(op) => self.has_boundary = true,
            _ => self.write(timing.storage as usize),
        }
    }

    fn read(&mut self, storage: usize) {
        if let Some(write) = self.last_write[storage] {
            self.depend(write, false);
        }
        self.reads[storage].push(self.nodes.len() as u32 - 1);
    }

    fn write(&mut self, storage: usize) {
        if let Some(write) = self.last_write[storage].replace(self.nodes.len() as u32 - 1) {
            self.depend(write, false);
        }
        while let Some(read) = self.reads[storage].pop() {
            self.depend(read, false);
        }
    }

    /// Passes urgency from each load on to the nodes that compute its operands.
    fn mark_urgent(&mut self) {
        let Some(last_load) = self.nodes.iter().rposition(|node| node.urgent) else { return };
        for index in (0..last_load).rev() {
            let mut edge = self.nodes[index].first_edge;
            while let Some(&Edge { to, next, is_data }) = self.edges.get(edge as usize) {
                self.nodes[index].urgent |= is_data & self.nodes[to as usize].urgent;
                edge = next;
            }
        }
    }
}
