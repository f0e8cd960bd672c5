//! `sint inspect`

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::Place;
use super::print::{self, BOLD, paint};
use super::target::Launch;
use crate::json::Document;
use crate::lock::Lock;
use crate::mcp::Section;
use crate::text::{brief, visible, visible_lines};

#[derive(Args)]
#[command(
    after_help = "It calls no tool and writes no lock.\n\nExample:\n  sint inspect files\n  sint inspect --json -- uvx mcp-server-git"
)]
pub struct Inspect {
    /// A configured server, or the name for the one after `--`
    name: Option<String>,
    /// Print what a lock would hold, and the resources
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    launch: Launch,
}

impl Inspect {
    pub async fn run(self, place: &Place) -> Result<()> {
        let config = place.config()?;
        let named = self.launch.named(&config, self.name.as_deref())?;
        let (lock, survey) = named.look(&config, None, &[], &[]).await?;
        let masker = named.server.masker(&config);
        let masked = |resource: &Value| {
            Document::parse(resource.to_string()).and_then(|own| Document::parse(masker.json(own.root(), usize::MAX).0))
        };
        let resources: Vec<_> =
            survey.resources.iter().filter_map(|resource| Some(masked(resource).ok()?.root().to_value())).collect();
        if self.json {
            let mut whole = lock.to_value();
            whole.as_object_mut().map(|whole| whole.insert("resources".into(), json!(resources)));
            print::out(crate::text::visible_json(&masker.given_only(&crate::json::to_pretty(&whole))));
        } else {
            print::out(masker.given_only(&describe(&lock, &resources)));
        }
        Ok(())
    }
}

fn describe(lock: &Lock, resources: &[Value]) -> String {
    let field =
        |item: Option<&Value>, key| item.and_then(|item| item.get(key)?.as_str()).unwrap_or_default().to_owned();
    let about = |item| brief(field(item, "description").trim().lines().next().unwrap_or_default(), 70);
    let eras = lock.eras.iter().map(|era| era.revisions()).collect::<Vec<_>>().join(" and ");
    let mut parts =
        vec![format!("{}  {}\nSpeaks {eras}", paint(BOLD, visible(&lock.server)), visible(&lock.launch.to_string()))];
    let instructions = lock.item(Section::Instructions, "").and_then(|item| item.definitions.first()?.as_str());
    parts.extend(instructions.map(|text| format!("{}\n{}", paint(BOLD, "INSTRUCTIONS"), visible_lines(text.trim()))));

    let tools = lock.tools.iter().map(|(name, item)| {
        let can = item.capabilities.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        [item.tier.map(|tier| tier.to_string()).unwrap_or_default(), name.clone(), can, about(item.definitions.first())]
    });
    parts.push(print::table(["TIER", "TOOL", "CAN", "DESCRIPTION"], tools));
    for (section, title) in [(Section::Prompts, "PROMPT"), (Section::ResourceTemplates, "RESOURCE TEMPLATE")] {
        let items = lock.items().filter(|(own, ..)| *own == section);
        let rows: Vec<_> = items.map(|(_, name, item)| [name.to_owned(), about(item.definitions.first())]).collect();
        parts.extend((!rows.is_empty()).then(|| print::table([title, "DESCRIPTION"], rows)));
    }
    let rows = resources.iter().map(|resource| [field(Some(resource), "uri"), field(Some(resource), "name")]);
    parts.extend((!resources.is_empty()).then(|| print::table(["RESOURCE", "NAME"], rows)));
    parts.join("\n\n")
}
