//! The costs of each call site and of each distinct stack.

use std::collections::BTreeSet;

use cachesim::{Counts, Event};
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
    /// For each site, the entry of `calls` that it last led to. Most sites have only one.
    latest_calls: Vec<u32>,
    pub nodes: Vec<Node>,
    node_ids: FxHashMap<(u32, PlaceId), u32>,
    /// The functions of visits, which may have no cost of their own in this part of the run.
    pub visited: BTreeSet<PlaceId>,
    is_folded: bool,
    kept_last_time: usize,
}

impl Graph {
    #[inline]
    pub fn calls_id(&mut self, thread: u32, site: PlaceId, callee: PlaceId) -> u32 {
        let is_it = |id: &u32| {
            self.calls
                .get(*id as usize)
                .is_some_and(|it| (it.thread, it.site, it.callee) == (thread, site, callee))
        };
        let latest = self.latest_calls.get(site.0 as usize).copied().filter(is_it);
        latest.unwrap_or_else(|| self.find_calls(thread, site, callee))
    }

    fn find_calls(&mut self, thread: u32, site: PlaceId, callee: PlaceId) -> u32 {
        let id = *self.call_ids.entry((thread, site, callee)).or_insert_with(|| {
            self.calls.push(Calls { thread, site, callee, count: 0, inclusive: Counts::default() });
            self.calls.len() as u32 - 1
        });
        self.latest_calls.resize(self.latest_calls.len().max(site.0 as usize + 1), 0);
        self.latest_calls[site.0 as usize] = id;
        id
    }

    pub fn add_root(&mut self, thread: u32, function: PlaceId) -> u32 {
        self.nodes.push(Node { thread, parent: None, function, inclusive: Counts::default() });
        self.nodes.len() as u32 - 1
    }

    /// The node for `function` on top of `parent`, which is `depth` frames deep, unless that is too deep.
    #[inline]
    pub fn child(&mut self, parent: u32, function: PlaceId, depth: usize) -> Option<u32> {
        if depth >= DEEPEST_STACK {
            self.is_folded = true;
            return None;
        }
        Some(*self.node_ids.entry((parent, function)).or_insert_with(|| {
            let thread = self.nodes[parent as usize].thread;
            self.nodes.push(Node { thread, parent: Some(parent), function, inclusive: Counts::default() });
            self.nodes.len() as u32 - 1
        }))
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.nodes.len() >= MOST_STACKS.max(self.kept_last_time + MOST_STACKS / 4)
    }

    /// Drops the cheaper half of the nodes, whose costs their parents then keep as their own, and renumbers
    /// `in_use`, which all stay. Their costs must be up to date.
    pub fn fold_cheap_stacks(&mut self, in_use: Vec<&mut u32>) {
        let mut costs: Vec<u64> = self.nodes.iter().map(|node| node.inclusive[Event::Ir]).collect();
        let median = *costs.select_nth_unstable(self.nodes.len() / 2).1;
        let mut stays: Vec<bool> = self.nodes.iter().map(|node| node.inclusive[Event::Ir] > median).collect();
        in_use.iter().for_each(|id| stays[**id as usize] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent {
                stays[parent as usize] |= stays[id];
            }
        }
        let mut kept_as = vec![0; self.nodes.len()];
        let (mut id, mut kept) = (0, 0);
        self.node_ids.clear();
        self.nodes.retain_mut(|node| {
            (kept_as[id], id) = (kept, id + 1);
            if stays[id - 1] {
                node.parent = node.parent.map(|parent| kept_as[parent as usize]);
                self.node_ids.extend(node.parent.map(|parent| ((parent, node.function), kept)));
                kept += 1;
            } else {
                self.is_folded |= !node.inclusive.is_zero();
            }
            stays[id - 1]
        });
        in_use.into_iter().for_each(|id| *id = kept_as[*id as usize]);
        self.kept_last_time = self.nodes.len();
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
