//! The costs of each call site and of each distinct stack.

use std::collections::BTreeSet;

use cachesim::Counts;
use recording::{CallGraph, Calls, CodeLog, DEEPEST_STACK, MOST_STACKS, PlaceId, StackNode};
use rustc_hash::FxHashMap;

use super::functions::Functions;

#[derive(Clone)]
pub struct Node {
    pub thread: u32,
    pub parent: Option<u32>,
    pub function: PlaceId,
    pub inclusive: Counts,
}

#[derive(Clone, Default)]
pub struct Graph {
    pub calls: Vec<Calls>,
    call_ids: FxHashMap<(u32, PlaceId, PlaceId), u32>,
    pub nodes: Vec<Node>,
    node_ids: FxHashMap<(u32, PlaceId), u32>,
    /// The functions of visits, which may have no cost of their own in this part of the run.
    pub visited: BTreeSet<PlaceId>,
    is_folded: bool,
}

impl Graph {
    #[inline]
    pub fn calls_id(&mut self, thread: u32, site: PlaceId, callee: PlaceId) -> u32 {
        *self.call_ids.entry((thread, site, callee)).or_insert_with(|| {
            self.calls.push(Calls { thread, site, callee, count: 0, inclusive: Counts::default() });
            self.calls.len() as u32 - 1
        })
    }

    pub fn add_root(&mut self, thread: u32, function: PlaceId) -> u32 {
        self.nodes.push(Node { thread, parent: None, function, inclusive: Counts::default() });
        self.nodes.len() as u32 - 1
    }

    /// The node for `function` on top of `parent`, which is `depth` frames deep, unless it is folded.
    #[inline]
    pub fn child(&mut self, parent: u32, function: PlaceId, depth: usize) -> Option<u32> {
        if let Some(&known) = self.node_ids.get(&(parent, function)) {
            return Some(known);
        }
        if depth >= DEEPEST_STACK || self.nodes.len() >= MOST_STACKS {
            self.is_folded = true;
            return None;
        }
        Some(self.base(parent, function))
    }

    /// The node for `function` on top of `parent`, whatever the limits.
    pub fn base(&mut self, parent: u32, function: PlaceId) -> u32 {
        let (id, thread) = (self.nodes.len() as u32, self.nodes[parent as usize].thread);
        *self.node_ids.entry((parent, function)).or_insert_with(|| {
            self.nodes.push(Node { thread, parent: Some(parent), function, inclusive: Counts::default() });
            id
        })
    }

    /// Moves everything that has a cost into `log`, and leaves it at zero here.
    pub fn drain(&mut self, functions: &Functions, log: &mut CodeLog) {
        let mut graph = CallGraph { is_folded: self.is_folded, ..CallGraph::default() };
        for calls in self.calls.iter_mut().filter(|calls| calls.count != 0 || !calls.inclusive.is_zero()) {
            graph.calls.push(calls.clone());
            (calls.count, calls.inclusive) = (0, Counts::default());
        }
        let mut kept_as = vec![0; self.nodes.len()];
        for (id, node) in self.nodes.iter_mut().enumerate().filter(|(_, node)| !node.inclusive.is_zero()) {
            let (parent, own) =
                (node.parent.map(|parent| kept_as[parent as usize]), std::mem::take(&mut node.inclusive));
            if let Some(parent) = parent {
                graph.stacks[parent as usize].own -= &own;
            }
            kept_as[id] = graph.stacks.len() as u32;
            graph.stacks.push(StackNode { thread: node.thread, parent, function: node.function, own });
        }
        let mut places = std::mem::take(&mut self.visited);
        places.extend(graph.calls.iter().flat_map(|calls| [calls.site, calls.callee]));
        places.extend(graph.stacks.iter().map(|node| node.function));
        for id in places {
            let (mapping, stretch) = functions.stretch(id);
            log.add_mapping(mapping);
            graph.places.insert(id, stretch);
        }
        log.calls = Some(graph);
    }
}
