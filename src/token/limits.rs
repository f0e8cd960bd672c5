//! Limits on a token's arguments and rate, each kept as the text that was given for it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::Json;
use crate::matcher::{Places, Test, Truth, Values};
use crate::text::brief;

const UNITS: [(&str, u64); 4] = [("s", 1), ("min", 60), ("h", 3600), ("day", 86_400)];

/// At most so many calls in any stretch of that length, written like `10/min`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rate {
    pub calls: u32,
    pub per: Duration,
}

impl Rate {
    pub(super) fn exceeds(self, other: Self) -> bool {
        u64::from(self.calls) * other.per.as_secs() > u64::from(other.calls) * self.per.as_secs()
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rate = text.split_once('/').and_then(|(calls, unit)| {
            let (_, seconds) = UNITS.iter().find(|(name, _)| *name == unit.trim() || (*name, unit) == ("h", "hour"))?;
            Some(Self {
                calls: calls.trim().parse().ok().filter(|calls| *calls > 0)?,
                per: Duration::from_secs(*seconds),
            })
        });
        rate.ok_or_else(|| {
            format!("`{}` is not a rate; write one like 5/s, 60/min, 500/h or 1000/day", brief(text, 40))
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = UNITS.iter().find(|(_, seconds)| *seconds == self.per.as_secs()).map_or("s", |(name, _)| name);
        write!(f, "{}/{unit}", self.calls)
    }
}

/// `ARGUMENT.TEST=VALUE`, such as `path.under=/srv/docs`. With `TOOL:` before it, only for the tools that match.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Limit {
    text: String,
    tools: String,
    argument: String,
    test: Test,
}

impl Limit {
    /// An argument that is absent or not understood breaks the limit.
    pub(super) fn is_broken(&self, tool: &str, arguments: Option<Json<'_>>, places: &Places) -> bool {
        super::scope::matches(&self.tools, tool)
            && self.test.on(&Values::of(arguments, &self.argument), places) != Truth::Yes
    }
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = || {
            format!(
                "`{}` is not a limit; write one like path.under=/srv/docs or refund:amount.at_most=50",
                brief(text, 80)
            )
        };
        let (left, given) = text.split_once('=').filter(|_| text.len() <= 512).ok_or_else(form)?;
        let (tools, left) = left.rsplit_once(':').unwrap_or(("*", left));
        let (argument, test) = left.rsplit_once('.').filter(|(argument, _)| !argument.is_empty()).ok_or_else(form)?;
        let test = Test::new(test, &serde_json::from_str(given).unwrap_or_else(|_| Value::from(given)))?;
        Ok(Self { text: text.to_owned(), tools: tools.to_owned(), argument: argument.to_owned(), test })
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl PartialEq for Limit {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

macro_rules! stored_as_text {
    ($($name:ty),*) => {$(
        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    )*};
}

stored_as_text!(Rate, Limit);
