//! The shapes of credentials, from their vendors' documented formats.

/// What follows a format's prefix.
#[derive(Clone, Copy)]
pub(super) enum Body {
    /// At least this many letters, digits, `_` or `-`, a digit or a capital among them.
    Token(usize),
    /// Exactly this many capitals and digits.
    Capitals(usize),
    /// Parts of [`Body::Token`]'s alphabet joined by dots: at least this many parts and 30 characters.
    Dotted(usize),
    /// A PEM block whose label names a private key.
    Pem,
    /// As [`Body::Token`], after the end of a variable's name.
    Assigned,
    /// The password in `user:password@host`.
    UrlPassword,
}

pub(super) struct Format {
    pub(super) name: &'static str,
    pub(super) prefix: &'static str,
    pub(super) body: Body,
}

const fn format(name: &'static str, prefix: &'static str, body: Body) -> Format {
    Format { name, prefix, body }
}

/// `{"typ":"sint+jwt"` in base64, less the characters that depend on what follows.
pub const CAPABILITY_PREFIX: &str = "eyJ0eXAiOiJzaW50K2p3dC";

/// How many of [`FORMATS`], from the start, are sint's own.
pub(super) const OWN: usize = 4;

/// Where two prefixes match at one place, the earlier wins.
pub(super) const FORMATS: &[Format] = &[
    format("sint key", "sint_key_", Body::Token(40)),
    format("sint admin bearer", "sint_adm_", Body::Token(40)),
    format("sint admin bearer", "sint_ses_", Body::Token(40)),
    format("sint token", CAPABILITY_PREFIX, Body::Dotted(1)),
    format("JWT", "eyJ", Body::Dotted(3)),
    format("private key", "-----BEGIN ", Body::Pem),
    format("password in a URL", "://", Body::UrlPassword),
    format("AWS access key", "AKIA", Body::Capitals(16)),
    format("AWS access key", "ASIA", Body::Capitals(16)),
    format("GitHub token", "ghp_", Body::Token(30)),
    format("GitHub token", "gho_", Body::Token(30)),
    format("GitHub token", "ghs_", Body::Token(30)),
    format("GitHub token", "ghu_", Body::Token(30)),
    format("GitHub token", "ghr_", Body::Token(30)),
    format("GitHub token", "github_pat_", Body::Token(40)),
    format("GitLab token", "glpat-", Body::Token(20)),
    format("Slack token", "xox", Body::Token(24)),
    format("Slack token", "xapp-", Body::Token(20)),
    format("Stripe key", "sk_live_", Body::Token(16)),
    format("Stripe key", "rk_live_", Body::Token(16)),
    format("Stripe key", "sk_test_", Body::Token(16)),
    format("webhook secret", "whsec_", Body::Token(24)),
    format("model provider key", "sk-", Body::Token(32)),
    format("Google API key", "AIza", Body::Token(35)),
    format("Google OAuth secret", "GOCSPX-", Body::Token(20)),
    format("Google access token", "ya29.", Body::Token(30)),
    format("npm token", "npm_", Body::Token(36)),
    format("PyPI token", "pypi-AgE", Body::Token(40)),
    format("Hugging Face token", "hf_", Body::Token(34)),
    format("SendGrid key", "SG.", Body::Dotted(2)),
    format("Vault token", "hvs.", Body::Token(24)),
    format("DigitalOcean token", "dop_v1_", Body::Token(40)),
    format("Shopify token", "shpat_", Body::Token(32)),
    format("Notion token", "ntn_", Body::Token(36)),
    format("Supabase token", "sbp_", Body::Token(36)),
    format("Atlassian token", "ATATT3", Body::Token(40)),
    format("secret variable", "_KEY=", Body::Assigned),
    format("secret variable", "TOKEN=", Body::Assigned),
    format("secret variable", "SECRET=", Body::Assigned),
    format("secret variable", "PASSWORD=", Body::Assigned),
    format("age key", "AGE-SECRET-KEY-1", Body::Token(40)),
];

/// For each format, where the last run of characters that was no secret ends.
///
/// No later part of that run is one either. Reading it again at each prefix inside would take quadratic time.
pub(super) struct Barren([usize; FORMATS.len()]);

impl Barren {
    pub(super) const NONE: Self = Self([0; FORMATS.len()]);

    /// The secret's range in what follows `at`, where the prefix of that format ends.
    pub(super) fn measure(&mut self, format: usize, text: &str, at: usize) -> Option<std::ops::Range<usize>> {
        let (body, rest) = (FORMATS.get(format)?.body, text.get(at..)?);
        let until = self.0.get_mut(format).filter(|until| **until <= at)?;
        let found = body.measure(rest);
        // Only these can spell their own prefix.
        match (&found, body) {
            (None, Body::Token(_)) => *until = at + rest.bytes().take_while(is_in_token).count(),
            (None, Body::Dotted(_)) => *until = at + rest.bytes().take_while(is_in_dotted).count(),
            _ => {}
        }
        found
    }
}

fn is_in_token(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-".contains(byte)
}

fn is_in_dotted(byte: &u8) -> bool {
    is_in_token(byte) || *byte == b'.'
}

impl Body {
    /// The secret's range within `rest`, the text after the prefix.
    fn measure(self, rest: &str) -> Option<std::ops::Range<usize>> {
        let run = |allowed: fn(&u8) -> bool| rest.get(..rest.bytes().take_while(allowed).count()).unwrap_or_default();
        let random = |text: &str| text.bytes().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
        match self {
            Self::Token(least) => {
                let body = run(is_in_token);
                (body.len() >= least && random(body)).then_some(0..body.len())
            }
            Self::Capitals(length) => {
                let body = run(u8::is_ascii_alphanumeric);
                (body.len() == length && !body.contains(char::is_lowercase)).then_some(0..length)
            }
            Self::Dotted(parts) => {
                let body = run(is_in_dotted).trim_end_matches('.');
                (body.len() >= 30 && body.split('.').count() >= parts && random(body)).then_some(0..body.len())
            }
            Self::Assigned => {
                let start = usize::from(rest.starts_with(['"', '\'']));
                let body =
                    rest.get(start..)?.split(|c: char| !c.is_ascii_alphanumeric() && !"_-+/".contains(c)).next()?;
                let is_mixed = body.contains(|c: char| c.is_ascii_digit())
                    && body.contains(char::is_alphabetic)
                    && !body.starts_with('/');
                (body.len() >= 16 && is_mixed && !super::may_be_in(body)).then_some(start..start + body.len())
            }
            Self::Pem => {
                let (label, _) = crate::text::head(rest, 48).split_once("-----")?;
                let footer = label.contains("PRIVATE KEY").then(|| format!("-----END {label}-----"))?;
                Some(0..rest.find(&footer).map_or(rest.len(), |at| at + footer.len()))
            }
            Self::UrlPassword => {
                let authority = run(|byte| byte.is_ascii_graphic() && !b"/?#\"'<>\\".contains(byte));
                let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
                (!password.is_empty()).then(|| user.len() + 1..user.len() + 1 + password.len())
            }
        }
    }
}
