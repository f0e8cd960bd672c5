//! Gathers effects into an assessment. Evidence only adds up: nothing here can lower a tier.

use std::collections::BTreeSet;

use super::effect::{Act, Effect};
use super::word::Word;
use super::{Assessment, Capability, Tier};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Name,
    Description,
    Parameter,
    Action,
    Annotation(&'static str),
    /// The declaration as a whole.
    Whole,
}

struct Ground {
    source: Source,
    word: &'static str,
    does: &'static str,
}

#[derive(Default)]
pub(super) struct Evidence {
    tier: Option<Tier>,
    /// Only those for the highest tier so far, and one for each effect.
    grounds: Vec<Ground>,
    capabilities: BTreeSet<Capability>,
    outward: bool,
}

impl Evidence {
    pub fn tier(&self) -> Option<Tier> {
        self.tier
    }

    pub fn add(&mut self, source: Source, word: Word, effect: Effect) {
        self.capabilities.extend(effect.capability);
        self.outward |= effect.outward;
        if Some(effect.tier) > self.tier {
            self.tier = Some(effect.tier);
            self.grounds.clear();
        }
        if Some(effect.tier) == self.tier && self.grounds.iter().all(|ground| ground.does != effect.does) {
            self.grounds.push(Ground { source, word: word.text, does: effect.does });
        }
    }

    pub fn add_act(&mut self, source: Source, act: Act) {
        self.capabilities.extend(act.file_access());
        act.effects().for_each(|(word, effect)| self.add(source, word, effect));
    }

    pub fn can(&mut self, capability: Capability) {
        self.capabilities.insert(capability);
    }

    pub fn note(&mut self, source: Source, effect: Effect) {
        self.add(source, Word::default(), effect);
    }

    pub fn into_assessment(self) -> Assessment {
        Assessment {
            tier: self.tier.unwrap_or(Tier::T2),
            reasons: self.grounds.iter().map(Ground::sentence).collect(),
            capabilities: self.capabilities,
            outward: self.outward,
        }
    }
}

impl Ground {
    fn sentence(&self) -> String {
        let (does, word) = (self.does, self.word.replace('_', " "));
        match self.source {
            Source::Name => format!("It {does} (\"{word}\" in its name)."),
            Source::Description => format!("It {does} (\"{word}\" in its description)."),
            Source::Parameter if word.is_empty() => format!("It {does} (one of its parameters)."),
            Source::Parameter => format!("It {does} (its \"{word}\" parameter)."),
            Source::Action => format!("It {does} (its \"{word}\" action)."),
            Source::Annotation(hint) => format!("It {does} ({hint})."),
            Source::Whole => format!("It {does}."),
        }
    }
}
