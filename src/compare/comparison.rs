//! Joins the rows of two tables, and adds up what changed.

use super::{Metric, Record, Table};
use ahash::AHashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// One shader in both tables.
#[derive(Clone, Copy, Debug)]
pub struct Pair<'a> {
    pub before: &'a Record,
    pub after: &'a Record,
}

/// One metric over the shaders that have it on both sides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Total {
    pub shaders: u64,
    pub before: u64,
    pub after: u64,
    pub helped: u64,
    pub hurt: u64,
}

#[derive(Debug, Default)]
pub struct Comparison<'a> {
    pub pairs: Vec<Pair<'a>>,
    pub lost: Vec<&'a Record>,
    pub gained: Vec<&'a Record>,
}

impl Pair<'_> {
    pub fn get(&self, metric: Metric) -> Option<(u32, u32)> {
        self.before.get(metric).zip(self.after.get(metric))
    }
}

impl Total {
    fn add(&mut self, pair: &Pair<'_>, metric: Metric) {
        let Some((before, after)) = pair.get(metric) else { return };
        let worsening = metric.worsening(before, after);
        self.shaders += 1;
        self.before += u64::from(before);
        self.after += u64::from(after);
        self.helped += u64::from(worsening < 1.0);
        self.hurt += u64::from(worsening > 1.0);
    }
}

impl<'a> Comparison<'a> {
    /// Two tables of one target each are joined even if the targets differ.
    pub fn new(before: &'a Table, after: &'a Table) -> Comparison<'a> {
        let is_mixed = |table: &Table| table.records.windows(2).any(|two| two[0].key.target != two[1].key.target);
        Comparison::join(before, after, is_mixed(before) || is_mixed(after))
    }

    /// Rows with one key are paired in their order.
    pub fn join(before: &'a Table, after: &'a Table, by_target: bool) -> Comparison<'a> {
        let key = |Record { key, .. }: &'a Record| (&*key.name, &*key.stage, if by_target { &*key.target } else { "" });
        let mut places: AHashMap<_, SmallVec<[usize; 1]>> = AHashMap::with_capacity(before.records.len());
        for (place, record) in before.records.iter().enumerate().rev() {
            places.entry(key(record)).or_default().push(place);
        }
        let mut unpaired: Vec<_> = before.records.iter().map(Some).collect();
        let mut comparison = Comparison::default();
        for after in &after.records {
            match places.get_mut(&key(after)).and_then(|places| unpaired[places.pop()?].take()) {
                Some(before) => comparison.pairs.push(Pair { before, after }),
                None => comparison.gained.push(after),
            }
        }
        Comparison { lost: unpaired.into_iter().flatten().collect(), ..comparison }
    }

    pub fn total(&self, metric: Metric) -> Total {
        let mut total = Total::default();
        self.pairs.iter().for_each(|pair| total.add(pair, metric));
        total
    }

    pub fn by_application(&self, metric: Metric) -> BTreeMap<&'a str, Total> {
        let mut totals = BTreeMap::<_, Total>::new();
        for pair in &self.pairs {
            totals.entry(pair.after.key.application()).or_default().add(pair, metric);
        }
        totals
    }

    /// At most `count` shaders that were hurt, worst first, and as many that were helped, best first.
    pub fn extremes(&self, metric: Metric, count: usize) -> [Vec<Pair<'a>>; 2] {
        let change = |pair: &Pair<'a>| {
            let (before, after) = pair.get(metric).filter(|(before, after)| before != after)?;
            Some((metric.worsening(before, after), *pair))
        };
        let mut changes: Vec<_> = self.pairs.iter().filter_map(change).collect();
        changes.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (hurt, helped) = changes.split_at(changes.partition_point(|change| change.0 > 1.0));
        let pair = |change: &(f64, Pair<'a>)| change.1;
        [hurt.iter().take(count).map(pair).collect(), helped.iter().rev().take(count).map(pair).collect()]
    }
}
