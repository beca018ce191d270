//! `[sweep]`: keys with lists of values, crossed.

use indexmap::IndexMap;
use itertools::Itertools;
use model::run::Params;
use settings::{Node, Origin, Result};

use super::document::{Document, flatten};

const MOST_POINTS: usize = 10_000;

pub(super) struct Sweep {
    axes: IndexMap<String, Vec<Node>>,
    pub(super) at: Origin,
}

impl Sweep {
    pub(super) fn read(document: &Document) -> Result<Self> {
        let mut axes = IndexMap::new();
        let Some(sweep) = &document.sweep else { return Ok(Self { axes, at: Origin::File(0) }) };
        for (key, list) in flatten(sweep.read("sweep")?) {
            let mut values: Vec<Node> = list.read(&key)?;
            if values.is_empty() {
                return Err(list.at.error(format!("`{key}` is swept over no values")));
            }
            if let Some(again) =
                values.iter().duplicates_by(|node| node.value.to_json().to_string()).next()
            {
                return Err(again
                    .at
                    .error("this value is listed twice; `repeat` measures a point again"));
            }
            values.iter_mut().for_each(|value| value.key_at = list.key_at.clone());
            if axes.insert(key.clone(), values).is_some() {
                return Err(list.key_at.error(format!("`{key}` is swept twice")));
            }
        }
        Ok(Self { axes, at: sweep.key_at.clone() })
    }

    /// A key that is set on the command line is no longer swept. True if it was.
    pub(super) fn remove(&mut self, key: &str) -> bool {
        self.axes.shift_remove(key).is_some()
    }

    /// The document as it reads at each point. The last key varies fastest.
    pub(super) fn expand<'a>(
        &'a self,
        document: &Document,
    ) -> Result<impl Iterator<Item = (Params, Document)> + use<'a>> {
        if self.axes.values().map(Vec::len).fold(1, usize::saturating_mul) > MOST_POINTS {
            return Err(self.at.error(format!("the sweep has more than {MOST_POINTS} points")));
        }
        let mut base =
            Document { sweep: None, expects: Vec::new(), description: None, ..document.clone() };
        self.axes.iter().try_for_each(|(key, values)| base.set(key, values[0].clone()))?;

        Ok(self.axes.values().multi_cartesian_product().map(move |values| {
            let (mut params, mut point) = (Params::default(), base.clone());
            for (key, node) in self.axes.keys().zip(values) {
                params.0.insert(key.clone(), node.value.to_json());
                point.set(key, node.clone()).expect("every key was set once already");
            }
            (params, point)
        }))
    }
}
