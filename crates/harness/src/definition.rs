//! A benchmark of a built-in workload or a kernel file, as a command line or a file gives it.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use model::facts::DeviceId;
use settings::{Bytes, Keys, Node, Origin, Table, Value, table_of};
use workloads::{TaskSpec, standalone};

use crate::{Axis, BadInput, Override};

/// Keys that say what a launch gets through.
const LOAD_KEYS: [&str; 5] =
    ["elements", "bytes_read", "bytes_written", "read_per_element", "written_per_element"];
/// Inside these keys and those above, an axis's name stands for its value.
const TEMPLATE_KEYS: [&str; 2] = ["args", "steps"];

/// What `jostle bench memory` crosses, but for the keys that it is given.
const MEMORY_SWEEP: [&str; 8] = [
    "pattern=[sequential,random,chase,hotspot]",
    "op=[read,write,copy,cas,add]",
    "item=[4,8,16]",
    "tile=[1,32]",
    "aligned=true",
    "blocks=[2x,32x]",
    "threads=[128,1024]",
    "repeats=1",
];

/// Where a definition was written.
#[derive(Debug, Default)]
struct Source {
    label: String,
    text: String,
    folder: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub(crate) name: String,
    pub(crate) axes: Vec<Axis>,
    table: Table,
    at: Origin,
    source: Rc<Source>,
}

/// One configuration of a definition.
pub(crate) struct Configuration {
    pub(crate) spec: TaskSpec,
    pub(crate) elements: Option<u64>,
    pub(crate) bytes: [Option<u64>; 2],
    /// Keys and axes that change nothing here.
    pub(crate) inactive: Vec<settings::Inactive>,
}

/// Parses `KEY=VALUE`.
fn pair(text: &str, at: &Origin) -> settings::Result<(String, Node)> {
    let (key, value) = text.split_once('=').ok_or_else(|| at.error("expected KEY=VALUE"))?;
    Ok((key.trim().to_ascii_lowercase(), Node::from_option(value.trim(), at)?))
}

/// Calls `visit` on each piece of text in `node`.
fn each_text(node: &mut Node, visit: &mut dyn FnMut(&mut Node)) {
    match &mut node.value {
        Value::List(items) => items.iter_mut().for_each(|item| each_text(item, visit)),
        Value::Table(table) => table.values_mut().for_each(|item| each_text(item, visit)),
        Value::Text(_) => visit(node),
        _ => {}
    }
}

impl Definition {
    /// Reads a command line: a kind or a kernel file, its `KEY=VALUE`s, and each of its arguments.
    pub fn from_words(subject: &Path, keys: &[String], args: &[String]) -> Result<Self, BadInput> {
        let (word, source) = (subject.to_string_lossy(), Rc::<Source>::default());
        let option = |text: &str| Origin::Option(text.into());
        let text = |text: &str| Node::new(Value::Text(text.into()), option(&word));
        let read = || {
            let mut pairs = match word.contains(['.', '/']) {
                true => vec![("kind".into(), text("kernel")), ("file".into(), text(&word))],
                false => vec![("kind".into(), text(&word))],
            };
            for key in keys {
                pairs.push(pair(key, &option(key))?);
            }
            let argument = |text: &String| {
                let at = option(&format!("--arg {text}"));
                let pairs: settings::Result<Vec<_>> =
                    text.split(',').map(|part| pair(part, &at)).collect();
                Ok(Node::new(Value::Table(table_of(pairs?)?), at))
            };
            if !args.is_empty() {
                let list = args.iter().map(argument).collect::<settings::Result<_>>()?;
                pairs.push(("args".into(), Node::new(Value::List(list), option("--arg"))));
            }
            Self::new(table_of(pairs)?, option(&word), &source)
        };
        read().map_err(|error| BadInput(error.locate("", "")))
    }

    /// The `[[bench]]` tables of a file, whose paths are relative to `folder`.
    pub fn from_file(label: &str, text: &str, folder: &Path) -> Result<Vec<Self>, BadInput> {
        let source =
            Rc::new(Source { label: label.into(), text: text.into(), folder: folder.into() });
        let read = || -> settings::Result<Vec<Self>> {
            let mut keys = Node::parse(text)?.keys("the file")?;
            let tables: Vec<Node> = keys.get("bench")?.unwrap_or_default();
            if tables.is_empty() {
                return Err(Origin::File(0).error(
                    "there is no [[bench]] table; an experiment is for `jostle run` or --beside",
                ));
            }
            keys.reject_unknown(&["bench"], &["bench"])?;
            tables
                .into_iter()
                .map(|node| Self::new(node.lowercase_table("bench")?, node.at, &source))
                .collect()
        };
        read().map_err(|error| BadInput(error.locate(label, text)))
    }

    fn new(mut table: Table, at: Origin, source: &Rc<Source>) -> settings::Result<Self> {
        let mut keys = Keys::new(table.clone(), at.clone());
        standalone::keys(&mut keys)?;
        let name = match keys.get("name")?.or(keys.get("entry")?) {
            Some(name) => name,
            None => keys.require("kind")?,
        };
        let axes = keys.get::<Table>("axes")?.unwrap_or_default();
        let axis = |(name, node): (String, Node)| Ok(Axis::any(&name, node.read(&name)?));
        let axes = axes.into_iter().map(axis).collect::<settings::Result<_>>()?;
        table.retain(|key, _| key != "name" && key != "axes");
        Ok(Self { name, axes, table, at, source: source.clone() })
    }

    /// Gives a kind that is named alone the sweep that goes with it. `given` are the axes to come.
    pub fn with_default_axes(mut self, given: &[Override], device: DeviceId) -> Self {
        let has =
            |key: &str| self.table.contains_key(key) || given.iter().any(|axis| axis.name == key);
        let defaults: &[&str] =
            match self.table["kind"].value.to_json().as_str().map(str::to_lowercase).as_deref() {
                Some("memory") if device.is_gpu() => &MEMORY_SWEEP,
                Some("memory") => &MEMORY_SWEEP[..3],
                Some("copy") => &["size=[4KiB,64KiB,1MiB,16MiB,256MiB]", "direction=[to,from]"],
                Some("spin") if !["time", "work", "iterations"].into_iter().any(has) => {
                    &["time=[0,10us,100us,1ms]"]
                }
                _ => &[],
            };
        let defaults = defaults.iter().map(|text| Axis::parse(text));
        self.axes = defaults.filter(|axis| !self.table.contains_key(&axis.name)).collect();
        self
    }

    fn keys(&self) -> Vec<&'static str> {
        let own = standalone::keys(&mut Keys::new(self.table.clone(), self.at.clone()));
        [own.expect("its kind has been read"), LOAD_KEYS.into()].concat()
    }

    fn templates(table: &mut Table, visit: &mut dyn FnMut(&mut Node)) {
        let templates = table
            .iter_mut()
            .filter(|(key, _)| TEMPLATE_KEYS.iter().chain(&LOAD_KEYS).any(|known| known == *key));
        templates.for_each(|(_, node)| each_text(node, visit));
    }

    /// What an axis can be named: a key, or a word that stands for a value.
    pub(crate) fn axis_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.keys().into_iter().map(String::from).collect();
        Self::templates(&mut self.table.clone(), &mut |node| names.extend(node.read::<String>("")));
        names
    }

    pub(crate) fn locate(&self, error: &settings::Error) -> BadInput {
        BadInput(error.locate(&self.source.label, &self.source.text))
    }

    pub(crate) fn configuration(
        &self,
        values: &Table,
        device: DeviceId,
    ) -> settings::Result<Configuration> {
        let (mut table, mut unused): (_, IndexMap<_, _>) =
            (self.table.clone(), values.iter().collect());
        Self::templates(&mut table, &mut |node| {
            if let Some((name, value)) =
                node.read::<String>("").ok().and_then(|word| values.get_key_value(&word))
            {
                *node = value.clone();
                unused.shift_remove(name);
            }
        });
        let known = [self.keys(), vec!["kind"]].concat();
        let as_keys = values
            .iter()
            .filter(|(name, _)| unused.contains_key(name) || known.contains(&name.as_str()));
        table.extend(as_keys.map(|(name, node)| (name.clone(), node.clone())));

        let mut keys = Keys::new(table, self.at.clone());
        keys.reject_unknown(&known, &known)?;
        let (spec, elements) =
            (standalone::read(&mut keys, device, &self.source.folder)?, keys.get("elements")?);
        let mut bytes = |whole, each| {
            let no_count = elements.is_none().then_some("`elements` is not given");
            let each = keys
                .get_unless(each, no_count)?
                .zip(elements)
                .map(|(Bytes(each), count)| each.saturating_mul(count));
            Ok(each
                .into_iter()
                .chain(keys.get(whole)?.map(|Bytes(whole)| whole))
                .reduce(u64::saturating_add))
        };
        let bytes = [
            bytes("bytes_read", "read_per_element")?,
            bytes("bytes_written", "written_per_element")?,
        ];
        Ok(Configuration { spec, elements, bytes, inactive: keys.inactive("") })
    }
}
