//! An experiment file split into its parts, on which `--set` and the sweep lay their values.

use indexmap::IndexMap;
use settings::{Keys, Node, Origin, Result, Table, Value, suggest};

use super::point::POINT_KEYS;
use super::sweep::{Sweep, VARIANT};

/// The top-level keys that are the same at every point.
const FIXED_KEYS: &[&str] =
    &["name", "description", "folder", "task", "sweep", "variant", "expect"];

#[derive(Clone, Debug)]
pub(super) struct Document {
    pub(super) name: Option<String>,
    pub(super) description: Option<String>,
    /// Paths are relative to this, and it to the file.
    pub(super) folder: String,
    /// The top-level keys that may differ from point to point.
    pub(super) top: Table,
    /// By name, each with the place where it begins.
    pub(super) tasks: IndexMap<String, (Table, Origin)>,
    pub(super) sweep: Option<Node>,
    pub(super) variants: Option<Node>,
    pub(super) expects: Vec<Node>,
}

/// The tables of `[[key]]`.
fn tables(keys: &mut Keys, key: &str) -> Result<Vec<Node>> {
    keys.get(key)
        .map(Option::unwrap_or_default)
        .map_err(|error| error.at.error(format!("write each as [[{key}]]")))
}

/// The leaves of a table by dotted key, so that `a.b = 1` and `"a.b" = 1` are one thing.
pub(super) fn flatten(table: Table) -> Vec<(String, Node)> {
    let leaves = |(key, node): (String, Node)| match node.value {
        Value::Table(inner) => {
            flatten(inner).into_iter().map(|(rest, leaf)| (format!("{key}.{rest}"), leaf)).collect()
        }
        _ => vec![(key, node)],
    };
    table.into_iter().flat_map(leaves).collect()
}

/// The longest of `names` that starts `path`, and what follows its dot. Names may hold dots.
pub(super) fn split_name<'a>(
    path: &'a str,
    names: impl IntoIterator<Item = &'a String>,
) -> Option<(&'a String, &'a str)> {
    let splits = names
        .into_iter()
        .filter_map(|name| Some((name, path.strip_prefix(name.as_str())?.strip_prefix('.')?)));
    splits.max_by_key(|(name, _)| name.len())
}

impl Document {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let mut top: Table = Node::parse(text)?.read("the file")?;
        let mut keys = Keys::new(top.clone(), Origin::File(0));
        let known = [FIXED_KEYS, POINT_KEYS].concat();
        keys.reject_unknown(&known, &known)?;
        top.retain(|key, _| POINT_KEYS.contains(&key.as_str()));

        let mut tasks = IndexMap::new();
        for task in tables(&mut keys, "task")? {
            let table: Table = task.read("task")?;
            let mut keys = Keys::new(table.clone(), task.at.clone());
            let name: String = keys.require("name")?;
            if name.trim().is_empty() || name.contains(char::is_control) {
                return Err(keys.error("name", "a task's name must be visible text on one line"));
            }
            if tasks.insert(name.clone(), (table, task.at)).is_some() {
                return Err(keys.error("name", format!("two tasks are named {name:?}")));
            }
        }
        Ok(Self {
            name: keys.get("name")?,
            description: keys.get("description")?,
            folder: keys.get("folder")?.unwrap_or_default(),
            sweep: keys.node("sweep").cloned(),
            variants: keys.node("variant").cloned(),
            expects: tables(&mut keys, "expect")?,
            top,
            tasks,
        })
    }

    /// Applies one `--set KEY=VALUE`, and takes its key out of `sweep`. True if it was swept.
    pub(super) fn set_option(&mut self, option: &str, sweep: &mut Sweep) -> Result<bool> {
        let at = Origin::Option(format!("--set {option}").into());
        let (key, value) = option.split_once('=').ok_or_else(|| at.error("expected KEY=VALUE"))?;
        let (key, value) = (key.trim(), value.trim());
        match key {
            "name" => self.name = Some(value.into()),
            "description" => self.description = Some(value.into()),
            "folder" => self.folder = value.into(),
            VARIANT => return sweep.pick(value, &at).map(|()| true),
            _ => self.set(key, Node::from_option(value, &at)?)?,
        }
        Ok(sweep.remove(key))
    }

    /// Sets a top-level key, `task.key` or `task.env.VARIABLE`.
    pub(super) fn set(&mut self, key: &str, node: Node) -> Result<()> {
        if POINT_KEYS.contains(&key) {
            self.top.insert(key.into(), node);
            return Ok(());
        }
        let Some((task, rest)) =
            split_name(key, self.tasks.keys()).map(|(task, rest)| (task.clone(), rest.to_owned()))
        else {
            return Err(node.key_at.error(match key.split_once('.') {
                Some((task, _)) => {
                    format!("there is no task `{task}`{}", suggest(task, self.tasks.keys()))
                }
                None => format!(
                    "`{key}` is neither TASK.KEY nor a top-level key that can vary{}",
                    suggest(key, POINT_KEYS)
                ),
            }));
        };
        let table = &mut self.tasks[&task].0;
        match rest.strip_prefix("env.") {
            Some(variable) => {
                let mut env = table
                    .get("env")
                    .map(|env| env.read::<Table>("env"))
                    .transpose()?
                    .unwrap_or_default();
                env.insert(variable.into(), node.clone());
                table.insert("env".into(), Node { value: Value::Table(env), ..node })
            }
            None if rest == "name" => {
                return Err(node.key_at.error("a task's name cannot be changed"));
            }
            None => table.insert(rest, node),
        };
        Ok(())
    }
}
