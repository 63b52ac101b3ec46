//! The order of a graph's blocks, their dominators and their loops. No pass changes those.

use super::nodes::{BlockId, Graph};

pub(super) struct Flow {
    /// Reverse postorder.
    pub order: Vec<BlockId>,
    places: Vec<usize>,
    /// The entry is its own.
    pub dominators: Vec<BlockId>,
    /// Each block's range in a walk of the tree of dominators.
    spans: Vec<(usize, usize)>,
}

/// Of what can be reached from the first.
fn postorder<'a>(count: usize, next: impl Fn(usize) -> &'a [usize]) -> Vec<usize> {
    let (mut is_seen, mut path, mut finished) = (vec![false; count], vec![(0, 0)], Vec::new());
    is_seen[0] = true;
    while let Some((block, index)) = path.last_mut() {
        *index += 1;
        match next(*block).get(*index - 1) {
            Some(&target) if !std::mem::replace(&mut is_seen[target], true) => path.push((target, 0)),
            Some(_) => {}
            None => finished.extend(path.pop().map(|(block, _)| block)),
        }
    }
    finished
}

impl Flow {
    /// By Cooper, Harvey and Kennedy's iteration.
    pub fn of(graph: &Graph) -> Flow {
        let count = graph.blocks.len();
        let mut order = postorder(count, |block| &graph.blocks[block].targets);
        order.reverse();
        let mut places = vec![0; count];
        order.iter().enumerate().for_each(|(place, &block)| places[block] = place);

        let (mut dominators, mut has_changed) = (vec![usize::MAX; count], true);
        dominators[0] = 0;
        while std::mem::take(&mut has_changed) {
            for &block in &order[1..] {
                let common = |mut a: BlockId, mut b: BlockId| {
                    while a != b {
                        let later = if places[a] > places[b] { &mut a } else { &mut b };
                        *later = dominators[*later];
                    }
                    a
                };
                let reached = graph.blocks[block].sources.iter().filter(|&&it| dominators[it] != usize::MAX);
                let nearest = reached.copied().reduce(common).expect("one source comes earlier");
                has_changed |= std::mem::replace(&mut dominators[block], nearest) != nearest;
            }
        }

        let (mut children, mut spans) = (vec![Vec::new(); count], vec![(usize::MAX, 0); count]);
        order[1..].iter().for_each(|&block| children[dominators[block]].push(block));
        for (place, block) in postorder(count, |block| &children[block]).into_iter().enumerate() {
            spans[block] = (spans[block].0.min(place), place);
            spans[dominators[block]].0 = spans[dominators[block]].0.min(spans[block].0);
        }
        Flow { order, places, dominators, spans }
    }

    pub fn dominates(&self, earlier: BlockId, later: BlockId) -> bool {
        (self.spans[earlier].0..=self.spans[earlier].1).contains(&self.spans[later].1)
    }

    pub fn common_dominator(&self, mut block: BlockId, other: BlockId) -> BlockId {
        while !self.dominates(block, other) {
            block = self.dominators[block];
        }
        block
    }

    /// Whether no loop comes back to it.
    pub fn is_join(&self, graph: &Graph, block: BlockId) -> bool {
        graph.blocks[block].sources.iter().all(|&source| self.places[source] < self.places[block])
    }

    /// The blocks of the loop that starts at `head`, unless there is none or it has more than `most`.
    pub fn loop_at(&self, graph: &Graph, head: BlockId, most: usize) -> Option<Vec<BlockId>> {
        let repeats = graph.blocks[head].sources.iter().filter(|&&source| self.dominates(head, source));
        let (mut pending, mut body) = (Vec::from_iter(repeats.copied()), vec![head]);
        pending.first()?;
        while let Some(block) = pending.pop().filter(|_| body.len() <= most) {
            if !body.contains(&block) {
                body.push(block);
                pending.extend(&graph.blocks[block].sources);
            }
        }
        (body.len() <= most).then_some(body)
    }
}
