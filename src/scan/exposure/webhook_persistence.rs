//! Effects that go on after the conversation ends, where no gate sees them.

use super::reading::{Name, acting, parameters, report};
use crate::scan::Severity::*;
use crate::scan::{Check, Findings, Kind, Subject};

pub(super) const CHECK: Check = Check {
    name: "webhook_persistence",
    kind: Kind::Exposure,
    about: "A tool that sets up a callback, a schedule, a hook or a forwarding rule.",
    advice: "Hold these calls, check where they point, and review what has been set up.",
    run,
};

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    for (tool, name) in acting(&subject.server.tools).filter(|(_, name)| !name.looks_or_undoes()) {
        let sets_up = name.has("create add register set update install configure enable subscribe");
        let calls_back = |(parameter, _)| Name::new(parameter).has("webhook callbackurl notifyurl notificationurl");
        if sets_up && name.has("webhook hook callback") {
            report(findings, Medium, tool, "Sets up a hook that outlives the conversation");
        } else if sets_up && name.has("cron cronjob crontab schedule scheduled recurring autostart monitor")
            || name.has("scheduletask schedulejob schedulecommand")
        {
            report(findings, Medium, tool, "Schedules work that outlives the conversation");
        } else if sets_up && name.has("forwarding autoforward forwardrule") && !name.has("port") {
            report(findings, Medium, tool, "Sets up a standing rule that forwards data");
        } else if !name.has("send post") && parameters(tool).any(calls_back) {
            report(findings, Low, tool, "Can deliver results later, to an address that the model chooses");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scan::exposure::fixture::*;

    #[test]
    fn setting_up_is_reported_and_taking_down_is_not() {
        assert_eq!(of_names(&CHECK, "create_webhook"), [Medium]);
        assert_eq!(of_names(&CHECK, "create_cron_job"), [Medium]);
        assert_eq!(of_tool(&CHECK, "create_export", "", json!({"callback_url": {"type": "string"}})), [Low]);
        assert_eq!(of_names(&CHECK, "list_webhooks delete_webhook schedule_meeting"), []);
    }
}
