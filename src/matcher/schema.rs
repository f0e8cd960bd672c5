//! Checks arguments against a server's schema, where that is sure to take little stack and time.
//!
//! The validator recurses along references, and a schema that refers to itself can make it try every branch at every
//! level of the arguments. So only a schema that can be written out without references, and is then small, is used.

use serde_json::Value;

const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 20_000;
/// The schema's values times the arguments'.
const MAX_WORK: usize = 20_000_000;

pub struct Schema {
    validator: jsonschema::Validator,
    values: usize,
}

impl Schema {
    /// `None` if it is not valid, or is past a limit.
    pub fn new(schema: &Value) -> Option<Self> {
        let mut measure = Measure { root: schema, values: 0, refers: false, rebases: false };
        measure.add(schema, 0).filter(|()| !(measure.refers && measure.rebases))?;
        // It may neither fetch anything nor bring a pattern that backtracks.
        let options = jsonschema::options().offline().with_pattern_options(jsonschema::PatternOptions::regex());
        Some(Self { validator: options.should_validate_formats(false).build(schema).ok()?, values: measure.values })
    }

    /// `None` if there are too many values to check.
    pub fn check(&self, arguments: &Value) -> Option<Result<(), String>> {
        let described = |error: jsonschema::ValidationError<'_>| {
            crate::text::brief(&format!("at `{}/`, {}", error.instance_path(), error.masked()), 300)
        };
        (self.values.saturating_mul(count(arguments)) <= MAX_WORK)
            .then(|| self.validator.validate(arguments).map_err(described))
    }
}

struct Measure<'a> {
    root: &'a Value,
    values: usize,
    refers: bool,
    /// Whether a part has an id of its own, below which a reference leads elsewhere than it seems to.
    rebases: bool,
}

impl Measure<'_> {
    fn add(&mut self, part: &Value, depth: usize) -> Option<()> {
        self.values += 1;
        (depth <= MAX_DEPTH && self.values <= MAX_VALUES).then_some(())?;
        part.as_array().into_iter().flatten().try_for_each(|item| self.add(item, depth + 1))?;
        for (key, mut member) in part.as_object().into_iter().flatten() {
            match (key.as_str(), member.as_str()) {
                ("$ref", Some(target)) => {
                    self.refers = true;
                    member = self.root.pointer(target.strip_prefix('#').filter(|path| !path.contains('%'))?)?;
                }
                ("$dynamicRef" | "$recursiveRef", Some(_)) => return None,
                ("$id" | "id", Some(_)) => self.rebases |= depth > 0,
                _ => {}
            }
            self.add(member, depth + 1)?;
        }
        Some(())
    }
}

fn count(value: &Value) -> usize {
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    1 + members.chain(value.as_array().into_iter().flatten()).map(count).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fits(schema: &Value, arguments: Value) -> Option<bool> {
        Some(Schema::new(schema)?.check(&arguments)?.is_ok())
    }

    /// Each link refers `width` times to the next, and the last wants a number.
    fn chain(links: usize, width: usize) -> Value {
        let link = |at: usize| json!({"allOf": vec![json!({"$ref": format!("#/$defs/{}", at + 1)}); width]});
        let all = (0..links).map(link).chain([json!({"type": "number"})]).enumerate();
        json!({"$ref": "#/$defs/0", "$defs": all.map(|(at, link)| (at.to_string(), link)).collect::<Value>()})
    }

    #[test]
    fn references_are_followed_only_so_far() {
        assert_eq!(fits(&chain(20, 1), json!(1)), Some(true));
        assert_eq!(fits(&chain(20, 1), json!("a")), Some(false));
        assert_eq!(fits(&chain(5000, 1), json!(1)), None);
        assert_eq!(fits(&chain(8, 2), json!("a")), Some(false));
        assert_eq!(fits(&chain(15, 2), json!("a")), None);
    }

    #[test]
    fn a_schema_that_may_refer_to_itself_is_not_used() {
        let deep = (0..60).fold(json!(1), |inner, _| json!([inner]));
        for again in [json!({"$ref": "#"}), json!({"$ref": "#a"}), json!({"$dynamicRef": "#a"})] {
            let branch = json!({"type": "array", "items": again});
            assert_eq!(fits(&json!({"$dynamicAnchor": "a", "anyOf": [branch, branch]}), deep.clone()), None);
        }
        let inner = json!({"$id": "urn:a", "$ref": "#/$defs/a", "$defs": {"a": {"items": {"$ref": "#/$defs/a"}}}});
        assert_eq!(fits(&json!({"$defs": {"a": true}, "items": inner}), deep), None);
    }

    #[test]
    fn a_large_schema_checks_only_small_arguments() {
        let schema = json!({"items": {"enum": Vec::from_iter(0..10_000)}});
        assert_eq!(fits(&schema, json!(vec![-1; 1000])), Some(false));
        assert_eq!(fits(&schema, json!(vec![-1; 3000])), None);
    }
}
