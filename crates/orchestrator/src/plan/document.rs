//! An experiment file split into its parts, on which `--set` and the sweep lay their values.

use indexmap::IndexMap;
use itertools::Itertools;
use settings::{Json, Keys, Node, Origin, Result, Setting, Table, Value, json, schema, suggest};

use super::limits::{self, MOST_NAME_BYTES};
use crate::keys::{EXPECT_KEYS, NAME, POINT_KEYS, TASK_KEYS};
use workloads::TaskSpec;

// The top-level keys that are the same at every point.
settings::keys! { FIXED_KEYS:
    TITLE: String = "name", "For the heading and the run folder's name";
    DESCRIPTION: String = "description", "The question that it asks";
    FOLDER: String = "folder", "What paths are relative to";
    TASK: Vec<Node> = "task", "The tasks that run together", tasks_schema;
    SWEEP: Table = "sweep", "KEY or TASK.KEY, each with a list of values. They are crossed",
        || json!({ "type": "object", "additionalProperties": { "type": ["array", "object"] } });
    VARIANT: Table = "variant", "Named sets of keys that change together",
        || json!({ "type": "object", "additionalProperties": Table::schema() });
    EXPECT: Vec<Node> = "expect", "Limits that the figures must keep",
        || schema::list(schema::table(EXPECT_KEYS));
}

fn tasks_schema() -> Json {
    let mut task = TaskSpec::schema(TASK_KEYS);
    // A sweep can give any other key.
    task["required"] = json!(["name"]);
    schema::list(task)
}

/// The JSON Schema of an experiment file.
pub fn schema() -> Json {
    let mut file = schema::table(&[FIXED_KEYS, POINT_KEYS].concat());
    file["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    file["title"] = "A Jostle experiment".into();
    file["required"] = json!(["task"]);
    file
}

fn can_vary(key: &str) -> bool {
    POINT_KEYS.iter().any(|known| known.name == key)
}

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
fn flatten(table: Table) -> Vec<(String, Node)> {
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
        let mut top = Node::parse(text)?.lowercase_table("the file")?;
        let mut keys = Keys::new(top.clone(), Origin::File(0));
        let known = [FIXED_KEYS, POINT_KEYS].concat();
        keys.reject_unknown(&known, &known)?;
        top.retain(|key, _| can_vary(key));

        let mut tasks = IndexMap::new();
        for task in tables(&mut keys, TASK.as_ref())? {
            let mut table = task.lowercase_table("task")?;
            table.get_mut("env").into_iter().for_each(Node::keep_spelling);
            let mut keys = Keys::new(table.clone(), task.at.clone());
            let name: String = keys.require(NAME)?;
            if name.trim().is_empty() || name.contains(char::is_control) {
                return Err(keys.error("name", "a task's name must be visible text on one line"));
            }
            if name.len() > MOST_NAME_BYTES {
                return Err(keys
                    .error("name", format!("a task's name has {MOST_NAME_BYTES} bytes at most")));
            }
            limits::check_tasks(tasks.len() + 1, &task.at)?;
            if tasks.insert(name.clone(), (table, task.at)).is_some() {
                return Err(keys.error("name", format!("two tasks are named {name:?}")));
            }
        }
        Ok(Self {
            name: keys.get(TITLE)?,
            description: keys.get(DESCRIPTION)?,
            folder: keys.get(FOLDER)?.unwrap_or_default(),
            sweep: keys.node(SWEEP).cloned(),
            variants: keys.node(VARIANT).cloned(),
            expects: tables(&mut keys, EXPECT.as_ref())?,
            top,
            tasks,
        })
    }

    /// A dotted key with Jostle's words in lower case. The names of tasks and variables are the user's.
    pub(super) fn spell(&self, key: &str) -> String {
        match split_name(key, self.tasks.keys()) {
            Some((task, rest)) => {
                let (word, variable) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
                format!("{task}.{}{variable}", word.to_ascii_lowercase())
            }
            None if key.contains('.') => key.into(),
            None => key.to_ascii_lowercase(),
        }
    }

    /// The leaves of a table in the file's order, by their dotted keys as [`spell`](Self::spell) has them.
    pub(super) fn leaves(&self, table: Table) -> Vec<(String, Node)> {
        let leaves = flatten(table).into_iter().sorted_by(|(_, a), (_, b)| a.key_at.cmp(&b.key_at));
        let leaf = |(key, mut node): (String, Node)| {
            let key = self.spell(&key);
            if self.task_key(&key).is_some_and(|own| own == "env" || own.starts_with("env.")) {
                node.keep_spelling();
            }
            (key, node)
        };
        leaves.map(leaf).collect()
    }

    /// What follows the task's name in a dotted key.
    fn task_key<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        split_name(key, self.tasks.keys()).map(|(_, own)| own)
    }

    /// The value of `--set`. A variable, or a key that takes text, gets what was typed.
    pub(super) fn option_value(&self, key: &str, text: &str, at: &Origin) -> Result<Node> {
        let parsed = Node::from_option(text, at);
        let mut node = match (self.task_key(key), parsed) {
            (Some("env"), parsed) => parsed?,
            // A plain number stays one, so that it equals that number in a `where`.
            (Some(own), Ok(number @ Node { value: Value::Integer(_) | Value::Float(_), .. }))
                if own.starts_with("env.") =>
            {
                number
            }
            (Some(own), _) if own.starts_with("env.") || TaskSpec::takes_text(own, TASK_KEYS) => {
                Node::from_text_option(text, at)
            }
            (_, parsed) => return parsed,
        };
        node.keep_spelling();
        Ok(node)
    }

    /// Every key of a point, as `KEY`, `TASK.KEY` or `TASK.env.VARIABLE`, with its value.
    pub(super) fn settings(&self) -> IndexMap<String, Json> {
        let of_tasks = self.tasks.iter().flat_map(|(name, (table, _))| {
            let keys = flatten(table.clone()).into_iter().filter(|(key, _)| key != "name");
            keys.map(move |(key, node)| (format!("{name}.{key}"), node))
        });
        let all = self.top.clone().into_iter().chain(of_tasks);
        all.map(|(key, node)| (key, node.value.to_json())).collect()
    }

    /// Sets a top-level key, `task.key`, or a key of a task's table, such as `task.env.VARIABLE`.
    pub(super) fn set(&mut self, key: &str, node: Node) -> Result<()> {
        if can_vary(key) {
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
        match rest.split_once('.') {
            Some((outer, inner)) => {
                let empty = || Node { value: Value::Table(Table::new()), ..node.clone() };
                let parent = table.entry(outer.into()).or_insert_with(empty);
                let Value::Table(keys) = &mut parent.value else {
                    return parent.read::<Table>(outer).map(drop);
                };
                (parent.at, parent.key_at) = (node.at.clone(), node.key_at.clone());
                keys.insert(inner.into(), node)
            }
            None if rest == "name" => {
                return Err(node.key_at.error("a task's name cannot be changed"));
            }
            None => table.insert(rest, node),
        };
        Ok(())
    }
}
