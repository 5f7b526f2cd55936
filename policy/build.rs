//! Turns `known/*.toml` into static data, so that a launch parses nothing.
//!
//! Each key of an entry adds to the static of that name, and a table becomes a literal of a struct in
//! `src/known/types.rs`. So the compiler checks the fields and their types, and `docs/known.md` says what they mean.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use toml::{Table, Value};

/// The keys that an entry may have, besides `examples`, and the type of their items.
const KEYS: &[(&str, &str)] = &[
    ("acp_commands", "AcpCommand"),
    ("agent", "Agent"),
    ("agent_documents", "Name"),
    ("agent_homes", "PathTemplate"),
    ("agent_runtimes", "Name"),
    ("agent_state", "PathTemplate"),
    ("agent_state_in_git", "Name"),
    ("caches", "PathTemplate"),
    ("caches_anywhere", "Name"),
    ("commands", "Command"),
    ("compiled", "Name"),
    ("credentials", "Credentials"),
    ("dependency_folders", "Name"),
    ("devices", "PathTemplate"),
    ("env_loaders", "Name"),
    ("git_edited_files", "Name"),
    ("git_looking_commands", "Name"),
    ("git_maintenance_commands", "Name"),
    ("git_programs", "Name"),
    ("go_betweens", "Name"),
    ("in_place_editors", "InPlaceEditor"),
    ("installers", "Name"),
    ("installs", "Install"),
    ("interpreters", "Name"),
    ("launchers", "Launcher"),
    ("migration_tables", "Name"),
    ("name_services", "Name"),
    ("not_caches", "PathTemplate"),
    ("not_env_files", "Name"),
    ("not_ssh_keys", "Name"),
    ("project_tools", "ProjectTool"),
    ("real_programs", "RealProgram"),
    ("regenerable", "Name"),
    ("regenerable_if_ignored", "Name"),
    ("risks", "RiskInfo"),
    ("script_frames", "ScriptFrame"),
    ("servers", "Server"),
    ("shells", "Name"),
    ("ssh_keys", "Name"),
    ("ssh_programs", "Name"),
    ("start_up", "PathTemplate"),
    ("starters", "Starter"),
    ("state_homes", "PathTemplate"),
    ("task_runners", "Name"),
    ("task_words", "Name"),
    ("temp", "PathTemplate"),
    ("test_databases", "Name"),
    ("test_runners", "Name"),
    ("tool_state", "PathTemplate"),
    ("usual_env_files", "Name"),
    ("variables", "Variable"),
    ("viewers", "Name"),
    ("virtual_machines", "Name"),
    ("wrappers", "Wrapper"),
];

/// The fields that hold paths or further tables, and the type of their items.
const FIELDS: &[(&str, &str)] = &[
    ("default", "PathTemplate"),
    ("files", "PathTemplate"),
    ("folders", "PathTemplate"),
    ("key_folders", "PathTemplate"),
    ("pending_migrations", "PendingMigrations"),
    ("rules", "CommandRule"),
];

/// The fields whose text names a variant of the enum that has the field's name.
const ENUMS: &[&str] = &["check", "integration", "only_if", "probe", "profile", "protocol", "risk"];

type Result<T> = std::result::Result<T, String>;

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=known");
    let out = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("known.rs");
    match generate().and_then(|code| fs::write(out, code).map_err(|error| error.to_string())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("{problem}");
            ExitCode::FAILURE
        }
    }
}

#[derive(Default)]
struct Output {
    /// The items of each key's static, as code.
    items: BTreeMap<String, String>,
    risks: Vec<String>,
    /// What may be defined only once, such as a program's command line.
    defined: Vec<String>,
}

fn generate() -> Result<String> {
    let listing = fs::read_dir("known").map_err(|error| format!("known: {error}"))?;
    let mut files: Vec<_> = listing.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    let mut output = Output::default();
    for file in files {
        let text = fs::read_to_string(&file).map_err(|error| format!("{}: {error}", file.display()))?;
        for (name, entry) in text.parse::<Table>().map_err(|error| format!("{}: {error}", file.display()))? {
            let origin = format!("{} [{name}]", file.display());
            output.add(&entry, &origin).map_err(|problem| format!("{origin}: {problem}"))?;
        }
    }
    let mut code = format!(
        "/// What a command may destroy beyond the reach of undo, or of git.\n\
         #[derive(Clone, Copy, Debug, PartialEq, Eq)]\npub enum Risk {{ {} }}\n",
        output.risks.join(", ")
    );
    for (key, item) in KEYS {
        let name = if *key == "agent" { "AGENTS".into() } else { key.to_uppercase() };
        let _ =
            writeln!(code, "pub static {name}: &[{item}] = &[\n{}];", output.items.remove(*key).unwrap_or_default());
    }
    Ok(code)
}

impl Output {
    fn add(&mut self, entry: &Value, origin: &str) -> Result<()> {
        for (key, value) in entry.as_table().ok_or("an entry is a table")?.iter().filter(|(key, _)| *key != "examples")
        {
            let item_type = type_of(KEYS, key).ok_or_else(|| format!("unknown key `{key}`"))?;
            for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                self.define(key, item)?;
                let code = literal(key, item_type, item).map_err(|problem| format!("{key}: {problem}"))?;
                // The compiler's messages then show where the item came from.
                let _ = writeln!(self.items.entry(key.clone()).or_default(), "    // {origin}\n    {code},");
            }
        }
        Ok(())
    }

    /// Only the first of two definitions would ever be found.
    fn define(&mut self, key: &str, item: &Value) -> Result<()> {
        let names = match (key, item.get("programs").or(item.get("program")).or(item.get("name"))) {
            ("real_programs", _) | (_, None) => return Ok(()),
            (_, Some(names)) => names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice),
        };
        for name in names.iter().filter_map(Value::as_str) {
            let definition = format!("{key}: `{name}`");
            if self.defined.contains(&definition) {
                return Err(format!("{definition} is defined twice"));
            }
            self.defined.push(definition);
            if key == "risks" {
                self.risks.push(camel_case(name));
            }
        }
        Ok(())
    }
}

fn type_of(table: &[(&str, &'static str)], key: &str) -> Option<&'static str> {
    table.iter().find(|(known, _)| *known == key).map(|(_, item_type)| *item_type)
}

fn literal(key: &str, item_type: &str, value: &Value) -> Result<String> {
    Ok(match value {
        Value::String(text) if ENUMS.contains(&key) => format!("Some({}::{})", camel_case(key), camel_case(text)),
        Value::String(text) => {
            check_text(key, item_type, text)?;
            format!("{:?}", text.split_whitespace().collect::<Vec<_>>().join(" "))
        }
        Value::Boolean(flag) => flag.to_string(),
        Value::Integer(number) => number.to_string(),
        Value::Array(items) => {
            let items: Result<Vec<_>> = items.iter().map(|item| literal(key, item_type, item)).collect();
            format!("&[{}]", items?.join(", "))
        }
        Value::Table(_) if item_type == "Name" => return Err(format!("`{key}` takes no table")),
        Value::Table(table) => {
            let mut fields = String::new();
            for (field, value) in table {
                let code = literal(field, type_of(FIELDS, field).unwrap_or("Name"), value)?;
                let code = if value.is_table() { format!("Some(&{code})") } else { code };
                let _ = write!(fields, "{field}: {code}, ");
            }
            let needed = match item_type {
                "CommandRule" => &["risk"][..],
                "RiskInfo" => &["name", "reason"],
                "Agent" | "Install" | "Wrapper" => &["program"],
                "Command" | "Starter" | "Launcher" | "ProjectTool" | "InPlaceEditor" => &["programs"],
                _ => &[],
            };
            if let Some(missing) = needed.iter().find(|field| !table.contains_key(**field)) {
                return Err(format!("`{missing}` is missing"));
            }
            format!("{item_type} {{ {fields}..{item_type}::DEFAULT }}")
        }
        other => return Err(format!("no field takes a {}", other.type_str())),
    })
}

fn check_text(key: &str, item_type: &str, text: &str) -> Result<()> {
    let is_path = item_type == "PathTemplate";
    if is_path && !(text == "~" || ["/", "~/", "$"].iter().any(|start| text.starts_with(start))) {
        return Err(format!("the path `{text}` must start with `/`, `~/` or a variable"));
    }
    if key == "default" && !text.starts_with('~') {
        return Err(format!("the default `{text}` must start with `~`"));
    }
    if text.split([' ', '|']).any(|pattern| pattern.trim_matches('*').contains('*')) {
        return Err(format!("`{text}` has a `*` in the middle, where it is no wildcard"));
    }
    Ok(())
}

fn camel_case(text: &str) -> String {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect::<String>()
    };
    text.split(['-', '_']).map(capitalised).collect()
}
