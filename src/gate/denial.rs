//! What the agent gets when a request does not go.

use serde_json::{Map, Value, json};

use super::Case;
use crate::mcp::{self, Era, Id, Method, RpcError, code};
use crate::policy::Refusal;
use crate::tier::Tier;

#[derive(Debug)]
pub struct Denial {
    pub refusal: Refusal,
    pub tier: Tier,
    id: Id,
    era: Era,
    /// A plain call gets a tool result, which the model can read. For anything else that would be the wrong shape.
    as_result: bool,
}

impl Denial {
    pub(super) fn new(case: &Case, tier: Tier, refusal: Refusal) -> Self {
        let request = &case.request;
        let plain_call = request.method() == Method::CallTool && request.param("task").is_none();
        let as_result = plain_call && !matches!(refusal, Refusal::NotSealed(_));
        Self { refusal, tier, id: request.id().clone(), era: request.era(), as_result }
    }

    /// The answer's text, and its code if it is a JSON-RPC error.
    pub fn answer(&self) -> (String, Option<i64>) {
        let pending = matches!(self.refusal, Refusal::Pending { .. });
        let mut decision = Map::new();
        decision.insert("outcome".into(), if pending { "pending" } else { "denied" }.into());
        decision.insert("code".into(), self.refusal.code().into());
        decision.insert("tier".into(), self.tier.as_str().into());
        decision.extend(self.refusal.approval().map(|id| ("approval".to_owned(), id.into())));
        let meta = json!({"sint/decision": decision});
        let text =
            format!("This was not run. sint {} it because {}", if pending { "holds" } else { "refused" }, self.refusal);
        if self.as_result {
            let mut result = json!({"isError": true, "content": [{"type": "text", "text": text}], "_meta": meta});
            if let (Era::Stateless, Value::Object(result)) = (self.era, &mut result) {
                result.insert("resultType".into(), "complete".into());
            }
            return (mcp::result(&self.id, &result), None);
        }
        let code = match self.refusal {
            Refusal::NotSealed(_) | Refusal::NoSuchTask | Refusal::BadArguments(_) => code::INVALID_PARAMS,
            Refusal::UnknownMethod(_) => code::METHOD_NOT_FOUND,
            _ => code::DENIED,
        };
        (RpcError::new(code, text).with(meta).answering(Some(&self.id)), Some(code))
    }
}
