//! Who the approvers are: those whose keys are listed, and those whom a provider vouches for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Ballot, Certificate, CredentialError, Power, Vote};
use crate::digest::Digest;
use crate::key::{PublicKey, Signed, Statement};
use crate::oidc::{OidcError, Provider, is_same_name};
use crate::text::brief;
use crate::time::Timestamp;

/// A person. They count once, whatever their keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approver {
    pub keys: Vec<PublicKey>,
    #[serde(default)]
    pub groups: Vec<String>,
    /// What the provider calls them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signs_in_as: Option<Vec<String>>,
}

pub type Approvers = BTreeMap<String, Approver>;

impl Approver {
    pub fn is_known_as(&self, name: &str) -> bool {
        self.signs_in_as.iter().flatten().any(|own| is_same_name(own, name))
    }
}

/// All the public keys that votes are checked against.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Roster {
    pub approvers: Approvers,
    /// The settings in force, if any; for an auditor, also each that was.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sign_in: Vec<Admission>,
}

/// Whose sign-in makes them an approver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Admission {
    pub provider: Provider,
    pub client_id: String,
    pub group: String,
}

/// Someone whose signature has been checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Person {
    pub name: String,
    /// Every name that they are known to go by. Two people who share one are the same.
    pub names: Vec<String>,
    /// What the provider says, if they signed in.
    pub groups: Option<Vec<String>>,
    pub authority: Authority,
}

/// The key that a person's word rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Authority {
    Key(PublicKey),
    /// With the one key that signed.
    Provider {
        name: String,
        admission: Box<Admission>,
    },
}

/// A vote that was counted, with whom for and on which key, since both may have changed by the time it is audited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counted {
    #[serde(flatten)]
    pub vote: Vote,
    pub approver: String,
    pub signer: Authority,
}

impl Counted {
    pub fn new(vote: Vote, person: Person) -> Self {
        Self { vote, approver: person.name, signer: person.authority }
    }

    /// Its ballot, if it holds against its own signer and `trusted` has that signer for its approver.
    pub fn audit(&self, trusted: &Roster) -> Result<Ballot, CredentialError> {
        let (mut own, mut both) = (Roster::default(), trusted.clone());
        own.remember(self);
        both.remember(self);
        let (ballot, person) = self.vote.verify(&own)?;
        let is_trusted = both == *trusted && person.name == self.approver;
        if is_trusted { Ok(ballot) } else { Err(CredentialError::UnknownKey(brief(&self.approver, 64))) }
    }
}

/// A provider's ID token whose nonce names `key`, which makes it that key's certificate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    #[schema(value_type = String)]
    pub key: PublicKey,
    /// Kept in its two halves, so that nothing takes a ledger's copy for a bearer.
    id_token: Signed,
}

impl SignIn {
    pub fn new(key: PublicKey, id_token: &str) -> Self {
        let (statement, signature) = id_token.rsplit_once('.').unwrap_or_default();
        Self { key, id_token: Signed { statement: statement.to_owned(), signature: signature.to_owned() } }
    }

    pub fn nonce(key: &PublicKey) -> String {
        Digest::of(format!("sint sign-in 1\n{key}")).to_string()
    }

    pub fn id_token(&self) -> String {
        format!("{}.{}", self.id_token.statement, self.id_token.signature)
    }
}

impl Person {
    pub fn is(&self, name: &str) -> bool {
        self.name == name || self.names.iter().any(|own| is_same_name(own, name))
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.name == other.name || self.names.iter().any(|name| other.is(name))
    }
}

impl Roster {
    /// `signed`, if a listed key of `name` signed it.
    pub(super) fn signed_by<S: Statement>(&self, signed: &Signed, name: &str) -> Result<(S, Person), CredentialError> {
        let open = |approver: &Approver| {
            let (statement, key) = approver.keys.iter().find_map(|key| Some((signed.open([key])?, *key)))?;
            let names = approver.signs_in_as.clone().unwrap_or_default();
            Some((statement, Person { name: name.to_owned(), names, groups: None, authority: Authority::Key(key) }))
        };
        self.approvers.get(name).and_then(open).ok_or_else(|| CredentialError::UnknownKey(brief(name, 64)))
    }

    pub fn admit(&self, sign_in: &SignIn, at: Timestamp) -> Result<(Certificate, Person), CredentialError> {
        let outcomes = self.sign_in.iter().map(|admission| self.admit_under(admission, sign_in, at));
        outcomes.reduce(Result::or).unwrap_or(Err(CredentialError::Malformed))
    }

    fn admit_under(
        &self,
        admission: &Admission,
        sign_in: &SignIn,
        at: Timestamp,
    ) -> Result<(Certificate, Person), CredentialError> {
        let Admission { provider, client_id, group } = admission;
        let said = provider.open(&sign_in.id_token(), at)?;
        if !said.all("aud").any(|audience| audience == client_id) || said.all("azp").any(|party| party != client_id) {
            return Err(OidcError::Audience.into());
        }
        if !said.all("nonce").eq([SignIn::nonce(&sign_in.key).as_str()]) {
            return Err(CredentialError::Malformed);
        }
        let own = said.name.clone().ok_or_else(|| OidcError::Lacks(provider.name_claim.clone()))?;
        if provider.name_claim == "email" && !said.is_true("email_verified") {
            return Err(OidcError::Lacks("email_verified".into()).into());
        }
        if !said.groups.contains(group) {
            return Err(CredentialError::NotInGroup { name: brief(&own, 64), group: group.clone() });
        }
        let listed = self.approvers.iter().find(|(_, one)| one.is_known_as(&own) || one.is_known_as(&said.subject));
        if listed.is_none() && self.approvers.keys().any(|name| name.eq_ignore_ascii_case(&own)) {
            return Err(CredentialError::NameTaken(brief(&own, 64)));
        }
        let name = listed.map_or(&own, |(name, _)| name).clone();
        let certificate =
            Certificate { approver: name.clone(), key: sign_in.key, power: Power::Vote, expires_at: said.expires_at };
        let admission =
            Admission { provider: Provider { keys: vec![said.key], ..provider.clone() }, ..admission.clone() };
        let authority = Authority::Provider { name: own.clone(), admission: Box::new(admission) };
        Ok((certificate, Person { name, names: vec![own, said.subject], groups: Some(said.groups), authority }))
    }

    /// Adds what an earlier vote rested on. That is for auditors, and never for a decision.
    pub fn remember(&mut self, Counted { approver, signer, .. }: &Counted) {
        fn add<T: PartialEq>(all: &mut Vec<T>, one: T) {
            all.extend(Some(one).filter(|one| !all.contains(one)));
        }
        match signer.clone() {
            Authority::Key(key) => add(&mut self.approvers.entry(approver.to_owned()).or_default().keys, key),
            Authority::Provider { name, admission } => {
                if name != *approver {
                    add(
                        self.approvers.entry(approver.to_owned()).or_default().signs_in_as.get_or_insert_default(),
                        name,
                    );
                }
                add(&mut self.sign_in, *admission);
            }
        }
    }
}
