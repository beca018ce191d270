//! `[sweep]`: keys with lists of values, crossed with each other and with any `[variant.NAME]` tables.

use indexmap::IndexMap;
use itertools::Itertools;
use model::run::Params;
use settings::{Node, Origin, Result, Table, Value, suggest, table_of};

use super::document::Document;
use super::limits::{MOST_POINTS, MOST_SWEPT_KEYS};

/// The swept key whose values are the variants' names.
pub(crate) const VARIANT: &str = "variant";

pub(super) struct Sweep {
    axes: IndexMap<String, Vec<Node>>,
    /// The keys that each variant sets.
    variants: IndexMap<String, Table>,
    /// The keys that options have set, with their values.
    pub(super) fixed: Params,
    pub(super) at: Origin,
}

impl Sweep {
    pub(super) fn read(document: &Document) -> Result<Self> {
        let (mut axes, mut variants) = (IndexMap::new(), IndexMap::new());
        for (name, node) in
            document.variants.as_ref().map_or(Ok(Table::new()), |all| all.read(VARIANT))?
        {
            let named = Node::new(Value::Text(name.clone()), node.key_at.clone());
            axes.entry(VARIANT.into()).or_insert_with(Vec::new).push(named);
            variants.insert(name, table_of(document.leaves(node.read(VARIANT)?))?);
        }
        let Some(sweep) = &document.sweep else {
            return Ok(Self { axes, variants, fixed: Params::default(), at: Origin::File(0) });
        };
        for (key, list) in document.leaves(sweep.read("sweep")?) {
            if axes.len() == MOST_SWEPT_KEYS {
                return Err(list
                    .key_at
                    .error(format!("a sweep has {MOST_SWEPT_KEYS} keys at most")));
            }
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
            let in_a_variant = variants.values().any(|keys| keys.contains_key(&key));
            if axes.insert(key.clone(), values).is_some() || in_a_variant {
                return Err(list.key_at.error(format!("`{key}` is swept twice")));
            }
        }
        Ok(Self { axes, variants, fixed: Params::default(), at: sweep.key_at.clone() })
    }

    /// Applies one `--set KEY=VALUE` to `document`, and takes its key out of the sweep. True if it was swept.
    pub(super) fn set_option(&mut self, document: &mut Document, option: &str) -> Result<bool> {
        let at = Origin::Option(format!("--set {option}").into());
        let (key, value) = option.split_once('=').ok_or_else(|| at.error("expected KEY=VALUE"))?;
        let (key, value) = (&*document.spell(key.trim()), value.trim());
        match key {
            "name" => document.name = Some(value.into()),
            "description" => document.description = Some(value.into()),
            "folder" => document.folder = value.into(),
            VARIANT => return self.pick(value, &at).map(|()| true),
            _ => {
                let node = document.option_value(key, value, &at)?;
                document.set(key, node.clone())?;
                return Ok(self.fix(key, &node.value));
            }
        }
        Ok(false)
    }

    /// A key that is set on the command line is no longer swept. True if it was.
    fn fix(&mut self, key: &str, value: &Value) -> bool {
        self.fixed.0.insert(key.into(), value.to_json());
        let before = self.variants.values().flatten().count();
        self.variants.values_mut().for_each(|keys| keys.retain(|own, _| own != key));
        self.axes.shift_remove(key).is_some() || self.variants.values().flatten().count() < before
    }

    /// Leaves only the variant of this name.
    fn pick(&mut self, name: &str, at: &Origin) -> Result<()> {
        if !self.variants.contains_key(name) {
            return Err(at.error(format!(
                "there is no variant `{name}`{}",
                suggest(name, self.variants.keys())
            )));
        }
        self.axes.insert(VARIANT.into(), vec![Node::new(Value::Text(name.into()), at.clone())]);
        Ok(())
    }

    fn set(&self, document: &mut Document, key: &str, node: &Node) -> Result<()> {
        match &node.value {
            Value::Text(name) if key == VARIANT && self.variants.contains_key(name) => self
                .variants[name]
                .iter()
                .try_for_each(|(key, node)| document.set(key, node.clone())),
            _ => document.set(key, node.clone()),
        }
    }

    /// The document as it reads at each point. The last key varies fastest.
    pub(super) fn expand<'a>(
        &'a self,
        document: &Document,
    ) -> Result<impl Iterator<Item = Result<(Params, Document)>> + use<'a>> {
        if self.axes.values().map(Vec::len).fold(1, usize::saturating_mul) > MOST_POINTS {
            return Err(self.at.error(format!("the sweep has more than {MOST_POINTS} points")));
        }
        let base = Document {
            sweep: None,
            variants: None,
            expects: Vec::new(),
            name: None,
            description: None,
            folder: document.folder.clone(),
            top: document.top.clone(),
            tasks: document.tasks.clone(),
        };
        Ok(self.axes.values().multi_cartesian_product().map(move |values| {
            let (mut params, mut point) = (Params::default(), base.clone());
            for (key, node) in self.axes.keys().zip(values) {
                params.0.insert(key.clone(), node.value.to_json());
                self.set(&mut point, key, node)?;
            }
            Ok((params, point))
        }))
    }
}
