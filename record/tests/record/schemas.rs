use std::path::Path;

use schemars::generate::SchemaSettings;

use crate::*;

#[test]
fn the_published_schemas_are_current() {
    // A journal is read more leniently than it is written; `log --json` is only ever written.
    let journal = SchemaSettings::default().into_generator().into_root_schema_for::<Entry>();
    let log = SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<LogLine>();
    for (name, schema) in [("journal", journal), ("log", log)] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../docs/schemas/{name}.schema.json"));
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            fs::write(&path, serde_json::to_string_pretty(&schema).unwrap() + "\n").unwrap();
        }
        let published: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        assert!(published == schema.to_value(), "{} is stale; run this test with UPDATE_SCHEMAS=1", path.display());
    }
}
