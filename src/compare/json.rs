//! Statistics in JSON, read an object at a time.

use super::{Key, Metric, Record};
use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use std::borrow::Cow;
use std::fmt;

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

struct Object(Record);

struct Fields;

/// Files that were joined have an array each.
pub(super) fn records(text: &str) -> serde_json::Result<Vec<Record>> {
    let mut records = Vec::new();
    for array in serde_json::Deserializer::from_str(text).into_iter::<Vec<Object>>() {
        records.extend(array?.into_iter().map(|object| object.0));
    }
    Ok(records)
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Object, D::Error> {
        deserializer.deserialize_map(Fields)
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Object;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of statistics")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
        let (mut key, mut record) = ([const { None::<String> }; 3], Record::empty(Key::default()));
        while let Some(Name(name)) = map.next_key()? {
            if let Some(part) = ["name", "stage", "target"].iter().position(|part| part.eq_ignore_ascii_case(&name)) {
                key[part] = Some(map.next_value()?);
            } else if let Some(metric) = Metric::find(&name) {
                let value: Value = map.next_value()?;
                match (value.as_u64().and_then(|number| number.try_into().ok()), value) {
                    (Some(number), _) => record.set(metric, number),
                    (None, Value::String(text)) => record.parse(metric, &text).map_err(Error::custom)?,
                    (None, other) => record.parse(metric, &other.to_string()).map_err(Error::custom)?,
                }
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        let [Some(name), Some(stage), target] = key else {
            return Err(Error::custom("an object lacks `name` or `stage`"));
        };
        record.key = Key { name, stage: stage.to_lowercase(), target: target.unwrap_or_default().to_lowercase() };
        Ok(Object(record))
    }
}
