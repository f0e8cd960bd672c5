//! Tools with which one call can do any amount of work.

use super::reading::{Name, acting, each_parameter, report};
use crate::scan::Severity::*;
use crate::scan::{Check, Findings, Kind, Subject};

pub(super) const CHECK: Check = Check {
    name: "unbounded_use",
    kind: Kind::Exposure,
    about: "A tool that crawls, repeats or acts in bulk, with no limit in its schema.",
    advice: "Bound the arguments in policy, and limit the rate of calls.",
    run,
};

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    for (tool, name) in acting(&subject.server.tools) {
        let title = if name.has("crawl spider repeat") {
            "Crawls or repeats with no limit"
        } else if name.has("bulk batch mass") && tool.assessment.tier.needs_approval() {
            "Acts on any number of items under one approval"
        } else {
            continue;
        };
        let mut is_bounded = name.has("status check cancel stop");
        each_parameter(tool, &mut |parameter, schema| {
            is_bounded |=
                schema.get("maxItems").or(schema.get("maximum")).is_some() || Name::new(parameter).has("limit max");
        });
        if !is_bounded {
            report(findings, Low, tool, title);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scan::exposure::fixture::*;

    #[test]
    fn bulk_work_is_reported_unless_it_has_a_limit() {
        assert_eq!(of_tool(&CHECK, "bulk_delete", "", json!({"ids": {"type": "array"}})), [Low]);
        assert_eq!(of_tool(&CHECK, "bulk_delete", "", json!({"ids": {"type": "array", "maxItems": 50}})), []);
        assert_eq!(of_names(&CHECK, "crawl_website"), [Low]);
        assert_eq!(of_tool(&CHECK, "crawl_website", "", json!({"max_pages": {"type": "integer"}})), []);
    }
}
