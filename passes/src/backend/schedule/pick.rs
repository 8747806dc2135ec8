//! Picks the order of one region against a simple clock.

use super::graph::{CHUNK, Edge, Graph};
use kiln_engine::Shader;
use kiln_engine::ir::Kills;
use kiln_engine::machine::Pressure;

/// A node whose operands are further away than this many cycles waits for memory, and is not looked at until then.
const NEAR: u32 = 24;
/// How many words of the ready set, from the oldest node on, may offer loads.
const LOAD_WINDOW: usize = 3;
/// How many ready nodes are tried when the oldest would stall.
const TRIES: usize = 8;

#[derive(Default)]
pub(super) struct Picker {
    /// Sets of nodes, with room to read a window past the end.
    ready: Vec<u64>,
    urgent: Vec<u64>,
    done: Vec<u64>,
    /// Ready but for memory, and the first cycle at which one of them is not.
    far: Vec<u32>,
    far_until: u32,
    /// The first node that is not yet scheduled.
    oldest: usize,
    clock: u32,
    pressure: Pressure,
}

/// 64 bits from `start` on.
#[inline]
fn window(set: &[u64], start: usize) -> u64 {
    ((u128::from(set[start / 64]) | u128::from(set[start / 64 + 1]) << 64) >> (start % 64)) as u64
}

impl Picker {
    pub fn run(&mut self, shader: &mut Shader, graph: &mut Graph, limit: Pressure) {
        let count = graph.nodes.len();
        let movable = count - usize::from(graph.has_boundary);
        for set in [&mut self.ready, &mut self.urgent, &mut self.done] {
            set.clear();
            set.resize(count / 64 + LOAD_WINDOW + 2, 0);
        }
        for (index, node) in graph.nodes[..movable].iter().enumerate() {
            self.ready[index / 64] |= u64::from(node.blockers == 0) << (index % 64);
            self.urgent[index / 64] |= u64::from(node.urgent) << (index % 64);
        }
        if graph.has_boundary {
            graph.nodes[movable].blockers += 1;
        }
        (self.oldest, self.clock, self.far_until) = (0, 0, u32::MAX);
        self.pressure = graph.nodes[0].pressure;
        let mut position = graph.start;
        while self.oldest < count {
            let index = if self.oldest < movable { self.pick(shader, graph, limit) } else { self.oldest };
            self.issue(shader, graph, index, &mut position);
        }
    }

    fn pick(&mut self, shader: &Shader, graph: &Graph, limit: Pressure) -> usize {
        loop {
            if self.far_until <= self.clock + NEAR {
                self.bring_near(graph);
            }
            // What runs ahead of the oldest node adds to the pressure of everything that it passes.
            let room = limit - (self.pressure - graph.nodes[self.oldest].pressure);
            let mut best = (u32::MAX, 0);
            for word in 0..LOAD_WINDOW {
                let start = self.oldest + word * 64;
                let candidates = window(&self.ready, start) & window(&self.urgent, start);
                if let Some(index) = self.search(shader, graph, start, candidates, room, &mut best) {
                    return index;
                }
            }
            let others = window(&self.ready, self.oldest) & !window(&self.urgent, self.oldest);
            match self.search(shader, graph, self.oldest, others, room, &mut best) {
                Some(index) => return index,
                None if best.0 != u32::MAX => return best.1,
                None => self.clock = self.far_until,
            }
        }
    }

    /// The first candidate that fits and can issue now. `best` keeps the one that fits and stalls least.
    #[inline]
    fn search(
        &self,
        shader: &Shader,
        graph: &Graph,
        start: usize,
        mut candidates: u64,
        room: Pressure,
        best: &mut (u32, usize),
    ) -> Option<usize> {
        for _ in 0..TRIES {
            if candidates == 0 {
                break;
            }
            let index = start + candidates.trailing_zeros() as usize;
            candidates &= candidates - 1;
            let earliest = graph.nodes[index].earliest;
            if earliest < best.0 && (index == self.oldest || self.fits(shader, graph, index, room)) {
                if earliest <= self.clock {
                    return Some(index);
                }
                *best = (earliest, index);
            }
        }
        None
    }

    #[inline]
    fn fits(&self, shader: &Shader, graph: &Graph, index: usize, room: Pressure) -> bool {
        let node = &graph.nodes[index];
        let passed =
            graph.peaks[self.oldest / CHUNK..=index / CHUNK].iter().fold(Pressure::default(), |a, &b| a.max(b));
        if (passed + node.need).fits(room) {
            return true;
        }
        let mut growth = node.need;
        for &value in shader.operands(graph.insts[node.first as usize]) {
            let state = graph.values[value.index()];
            if state.dies && state.pending_uses == 1 {
                growth -= Pressure::of(shader.ty(value));
            }
        }
        (0..2).all(|file| growth.0[file] <= 0 || passed.0[file] + growth.0[file] <= room.0[file])
    }

    fn bring_near(&mut self, graph: &Graph) {
        self.far_until = u32::MAX;
        let mut far = std::mem::take(&mut self.far);
        far.retain(|&index| {
            let earliest = graph.nodes[index as usize].earliest;
            let is_near = earliest <= self.clock + NEAR;
            self.ready[index as usize / 64] |= u64::from(is_near) << (index % 64);
            self.far_until = self.far_until.min(if is_near { u32::MAX } else { earliest });
            !is_near
        });
        self.far = far;
    }

    #[inline]
    fn issue(&mut self, shader: &mut Shader, graph: &mut Graph, index: usize, position: &mut usize) {
        let node = graph.nodes[index];
        self.ready[index / 64] &= !(1 << (index % 64));
        self.done[index / 64] |= 1 << (index % 64);
        loop {
            let skipped = window(&self.done, self.oldest).trailing_ones();
            self.oldest += skipped as usize;
            if skipped < 64 {
                break;
            }
        }
        for &inst in &graph.insts[node.first as usize..node.end as usize] {
            shader.order[*position] = inst;
            *position += 1;
            let mut kill_bits = 0;
            for (place, &value) in shader.operands(inst).iter().enumerate() {
                let state = &mut graph.values[value.index()];
                state.pending_uses = state.pending_uses.wrapping_sub(1);
                let is_last = state.dies & (state.pending_uses == 0);
                state.dies &= !is_last;
                kill_bits |= u32::from(is_last) << place;
                self.pressure -= if is_last { Pressure::of(shader.ty(value)) } else { Pressure::default() };
            }
            for &value in shader.results(inst).iter().filter(|&&value| shader.use_count(value) != 0) {
                self.pressure += Pressure::of(shader.ty(value));
            }
            shader.set(inst, Kills(kill_bits));
        }
        let issued = self.clock.max(node.earliest);
        self.clock = issued + u32::from(node.issue);
        let mut edge = node.first_edge;
        while let Some(&Edge { to, next, is_data }) = graph.edges.get(edge as usize) {
            let successor = &mut graph.nodes[to as usize];
            successor.earliest = successor.earliest.max(issued + if is_data { node.latency.into() } else { 0 });
            successor.blockers -= 1;
            if successor.blockers == 0 && successor.earliest > self.clock + NEAR {
                self.far.push(to);
                self.far_until = self.far_until.min(successor.earliest);
            } else {
                self.ready[to as usize / 64] |= u64::from(successor.blockers == 0) << (to % 64);
            }
            edge = next;
        }
    }
}
