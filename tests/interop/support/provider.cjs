// The OpenID provider `oidc-provider` on loopback, with its own login pages, which take any password.
//
//   node provider.cjs SETTINGS-FILE
const { readFileSync } = require("node:fs");

const { Provider } = require("oidc-provider");

const { port, keys, clients, scopes, groups, lifetime, describesAgents } = JSON.parse(
  readFileSync(process.argv[2], "utf8"),
);

// A subject has nothing of the name in it, as at most providers, so that neither can stand in for the other.
const subject = (login) => Buffer.from(login).toString("hex");
const about = (login) => ({
  email: `${login}@example.com`,
  email_verified: login !== "unverified",
  groups: groups[login],
});

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys },
  clients,
  scopes: ["openid", "offline_access", ...scopes],
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  conformIdTokenClaims: false,
  subjectTypes: ["pairwise"],
  pairwiseIdentifier: (_, login) => subject(login),
  findAccount: (_, login) => ({ accountId: login, claims: () => ({ sub: login, ...about(login) }) }),
  extraTokenClaims: (_, token) => (describesAgents ? about(token.accountId) : undefined),
  ttl: { AccessToken: lifetime, IdToken: lifetime, Grant: 600, Interaction: 600, Session: 600 },
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, audience) => ({ audience, scope: scopes.join(" "), accessTokenFormat: "jwt" }),
    },
  },
});

// Its pages would fetch a font from the web.
provider.use(async (context, next) => {
  await next();
  if (context.response.is("html")) context.body = context.body.replaceAll(/@import url\(.*?\);/g, "");
});

provider.listen(port, "127.0.0.1");
