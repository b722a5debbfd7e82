//! Counts for a profile's events, and the figures that can be shown from them.

use std::ops::{AddAssign, Deref, SubAssign};

use serde::{Deserialize, Serialize};

/// A count for each of a profile's events.
///
/// A file holds counts of up to 64 bits and either sign, so sums and differences cannot overflow here.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Costs(Box<[i128]>);

impl Costs {
    pub fn zero(events: usize) -> Self {
        Self(vec![0; events].into())
    }

    pub fn sum<'a>(events: usize, parts: impl IntoIterator<Item = &'a Costs>) -> Self {
        let mut sum = Self::zero(events);
        parts.into_iter().for_each(|part| sum += part);
        sum
    }

    pub fn is_zero(&self) -> bool {
        self.iter().all(|&count| count == 0)
    }

    /// Whether a file can hold every count.
    pub fn fits(&self) -> bool {
        self.iter().all(|count| count.unsigned_abs() <= u128::from(u64::MAX))
    }

    pub fn add_counts<T: Copy + Into<i128>>(&mut self, counts: &[T]) {
        self.0.iter_mut().zip(counts).for_each(|(sum, &count)| *sum += count.into());
    }
}

impl Deref for Costs {
    type Target = [i128];

    fn deref(&self) -> &[i128] {
        &self.0
    }
}

impl<T: Into<i128>> FromIterator<T> for Costs {
    fn from_iter<I: IntoIterator<Item = T>>(counts: I) -> Self {
        Self(counts.into_iter().map(Into::into).collect())
    }
}

impl AddAssign<&Costs> for Costs {
    fn add_assign(&mut self, other: &Costs) {
        self.add_counts(other);
    }
}

impl SubAssign<&Costs> for Costs {
    fn sub_assign(&mut self, other: &Costs) {
        self.0.iter_mut().zip(other.iter()).for_each(|(sum, count)| *sum -= count);
    }
}

/// An event, or a weighted sum of events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    pub name: String,
    weights: Vec<(usize, i128)>,
}

impl Metric {
    pub fn of<T: Copy + Into<i128>>(&self, counts: &[T]) -> i128 {
        self.weights.iter().map(|&(event, weight)| counts[event].into() * weight).sum()
    }
}

/// The columns of a view. There is at least one, and rows are sorted by the first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metrics(Vec<Metric>);

/// L1 hits + 5 x LL hits + 35 x LL misses, in terms of the events.
const CYCLE_WEIGHTS: [(&str, i128); 9] = [
    ("Ir", 1),
    ("Dr", 1),
    ("Dw", 1),
    ("I1mr", 4),
    ("D1mr", 4),
    ("D1mw", 4),
    ("ILmr", 30),
    ("DLmr", 30),
    ("DLmw", 30),
];

impl Metrics {
    /// Every event, and after the first the estimated `Cycles` where caches were simulated.
    pub fn all(events: &[String]) -> Self {
        let single =
            |(event, name): (usize, &String)| Metric { name: name.clone(), weights: vec![(event, 1)] };
        let mut metrics: Vec<Metric> = events.iter().enumerate().map(single).collect();
        let position = |name: &str| events.iter().position(|event| event == name);
        let weights = CYCLE_WEIGHTS.iter().map(|&(name, weight)| Some((position(name)?, weight))).collect();
        if let (Some(weights), None) = (weights, position("Cycles")) {
            metrics.insert(1, Metric { name: "Cycles".into(), weights });
        }
        Self(metrics)
    }

    pub fn named(&self, name: &str) -> Result<&Metric, String> {
        self.iter().find(|metric| metric.name == name).ok_or_else(|| {
            let known: Vec<&str> = self.iter().map(|metric| metric.name.as_str()).collect();
            format!("there is no event {name}; the profile has {}", known.join(", "))
        })
    }

    /// The metrics in `show`, or all if it is empty, with `sort` moved or added to the front.
    pub fn select(&self, show: &[String], sort: Option<&str>) -> Result<Self, String> {
        let mut chosen = show.iter().map(|name| self.named(name).cloned()).collect::<Result<Vec<_>, _>>()?;
        if chosen.is_empty() {
            chosen.clone_from(&self.0);
        }
        if let Some(sort) = sort {
            chosen.retain(|metric| metric.name != sort);
            chosen.insert(0, self.named(sort)?.clone());
        }
        Ok(Self(chosen))
    }

    pub fn leading(&self) -> &Metric {
        &self.0[0]
    }
}

impl Deref for Metrics {
    type Target = [Metric];

    fn deref(&self) -> &[Metric] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(names: &str) -> Vec<String> {
        names.split(' ').map(String::from).collect()
    }

    #[test]
    fn cycles_weigh_each_access_by_where_it_hit() {
        let metrics = Metrics::all(&events("Ir I1mr ILmr Dr D1mr DLmr Dw D1mw DLmw"));
        let (first_level_hits, last_level_hits, misses) = (90 + 45 + 17, 8 + 4 + 3, 2 + 1);
        assert_eq!(
            metrics.named("Cycles").unwrap().of(&[100, 10, 2, 50, 5, 1, 20, 3, 0]),
            first_level_hits + 5 * last_level_hits + 35 * misses
        );
    }

    #[test]
    fn there_are_no_cycles_without_caches() {
        let error = Metrics::all(&events("Ir Dr Dw")).select(&[], Some("Cycles")).unwrap_err();
        assert_eq!(error, "there is no event Cycles; the profile has Ir, Dr, Dw");
    }
}
