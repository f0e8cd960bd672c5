"""`sint serve` with single sign-on, in front of a server that counts its calls."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import httpx2
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from support import Json
from support.daemon import listening
from support.exchange import SERVER, Answer, call, call_of, exchange
from support.installation import Installation, free_port
from support.process import eventually
from support.provider import APPROVERS, CLIENT_SECRET, CONFIDENTIAL, CONSOLE, Provider, base64url, new_key
from support.witness import FETCH, Witness, witnessing

OTHER_SERVER = "archive"
# The one listed approver who also signs in.
KEY_HOLDER = "ops"
POLICY = f"""
[[rule]]
name = "fetches need finance"
tool = "{SERVER}/{FETCH}"
approval = {{ needed = 1, of = "finance" }}
"""


@dataclass(frozen=True)
class Session:
    """What a browser holds once it has signed in. Made here, it can hold an ID token that sint would never hand out."""

    key: Ed25519PrivateKey
    public_key: str
    id_token: str

    @property
    def certificate(self) -> Json:
        statement, _, signature = self.id_token.rpartition(".")
        return {"key": self.public_key, "id_token": {"statement": statement, "signature": signature}}

    def sign(self, purpose: str, claims: Json) -> Json:
        statement = json.dumps(claims)
        return {"statement": statement, "signature": base64url(self.key.sign(f"{purpose}\n{statement}".encode()))}

    @property
    def bearer(self) -> str:
        proof = self.sign("sint session 1", {"expires_at": _from_now(minutes=5)})
        return "sint_ses_" + base64url(json.dumps([self.certificate, proof]).encode())


def _from_now(minutes: int) -> str:
    return (datetime.now(UTC) + timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True)
class Team:
    sint: Installation
    provider: Provider
    witness: Witness
    port: int

    def url(self, server: str = SERVER) -> str:
        return f"http://127.0.0.1:{self.port}/mcp/{server}"

    def agent(self, login: str = "visitor") -> str:
        """The access token of that person's agent."""
        return self.provider.access_token(login, self.url())

    def call(self, token: str, tool: str, argument: str = "plan") -> Answer:
        return call(self.port, token, call_of(tool, argument))

    def admin(self, method: str, path: str, bearer: str | None = None, body: Json | None = None) -> httpx2.Response:
        headers = {"Authorization": f"Bearer {bearer}"} if bearer else {}
        return httpx2.request(method, self.sint.admin_url + path, headers=headers, json=body, trust_env=False)

    def session(self, login: str, *, client: str = CONSOLE, at: Provider | None = None, **asked: str) -> Session:
        key = Ed25519PrivateKey.generate()
        blob = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + key.public_key().public_bytes_raw()
        public_key = f"ssh-ed25519 {base64.b64encode(blob).decode()}"
        begin = {"key": public_key, "redirect_uri": "", "state": "", "code_challenge": ""}
        nonce = httpx2.URL(self.admin("POST", "/v1/sign-in", body=begin).raise_for_status().json()).params["nonce"]
        tokens = (at or self.provider).tokens(login, client, scope="openid email profile", nonce=nonce, **asked)
        return Session(key, public_key, tokens["id_token"])

    def approve(self, request: str, session: Session, name: str, bearer: str | None = None) -> httpx2.Response:
        path, bearer = f"/v1/approvals/{request}", bearer or session.bearer
        digest = self.admin("GET", path, bearer).raise_for_status().json()["digest"]
        ballot = {"request": request, "digest": digest, "approver": name, "decision": "approve", "at": _from_now(0)}
        statement = {"ballot": session.sign("sint vote 1", ballot), "certificate": session.certificate}
        return self.admin("POST", f"{path}/approve", bearer, {"statement": statement})

    def approve_as(self, request: str, login: str) -> httpx2.Response:
        return self.approve(request, self.session(login), f"{login}@example.com")


def _configure(team: Team, client: str) -> None:
    sint = team.sint
    for server in (SERVER, OTHER_SERVER):
        sint.run("add", server, "--url", team.witness.url)
    sint.run("approver", "add", KEY_HOLDER)
    config, policy = sint.home / "sint.toml", sint.home / "policy.toml"
    policy.write_text(POLICY)

    def with_names(table: re.Match[str]) -> str:
        return (
            f"{table[0]}signs_in_as = {json.dumps([f'{KEY_HOLDER}@example.com'] if table[1] == KEY_HOLDER else [])}\n"
        )

    listed = re.sub(r"\[approvers\.(.+)\]\n", with_names, config.read_text())
    secret = 'client_secret = { env = "CLIENT_SECRET" }' if client == CONFIDENTIAL else ""
    config.write_text(f"""policy = {json.dumps(str(policy))}
{listed}
[oidc]
issuer = "{team.provider.issuer}"

[oidc.approvers]
client_id = "{client}"
group = "{APPROVERS}"
{secret}

[oidc.agents]
url = "http://127.0.0.1:{team.port}"
groups = {{ engineers = ["mcp://*"] }}

[oidc.agents.scopes]
"notes:read" = ["mcp://{SERVER}/read_*"]
"notes:write" = ["mcp://{SERVER}/delete_*", "mcp://{SERVER}/run_*", "mcp://{SERVER}/fetch_*"]
"archive:read" = ["mcp://{OTHER_SERVER}/read_*"]
""")


@contextmanager
def working(sint: Installation, client: str = CONSOLE) -> Iterator[Team]:
    """A held call is answered at once, and runs when it is made again."""
    with witnessing() as witness, closing(Provider(sint, [new_key()])) as provider:
        provider.start()
        team = Team(sint, provider, witness, free_port())
        _configure(team, client)
        settings = {"SINT_MCP__LISTEN": f"127.0.0.1:{team.port}", "SINT_APPROVAL__WAIT": "1ms"}
        with listening(sint.command("serve").with_env(CLIENT_SECRET=CLIENT_SECRET, **settings), team.port):
            eventually(lambda: exchange(team.port, "GET", "/readyz", {}).status == 200, "`sint serve` to be ready")
            yield team
