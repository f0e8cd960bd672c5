"""A real OpenID provider on loopback, and a person who signs in at it without a browser."""

import base64
import hashlib
import json
import re
import secrets
import shutil
from contextlib import ExitStack
from pathlib import Path

import httpx2
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from support import Json
from support.daemon import HERE, listening
from support.installation import Installation, free_port
from support.process import PATIENCE

CONSOLE, CONFIDENTIAL, OTHER_CLIENT = "sint-console", "sint-confidential", "other-client"
# With characters that HTTP Basic authentication must have encoded.
CLIENT_SECRET = "a secret: 100% +/="
SCOPES = ["notes:read", "notes:write", "archive:read"]
APPROVERS = "sint-approvers"
# By login. Each one's address is LOGIN@example.com.
GROUPS = {
    "ops": [APPROVERS],
    "security": [APPROVERS],
    "audit": [APPROVERS],
    "treasury": [APPROVERS, "finance"],
    "unverified": [APPROVERS],
    "engineer": ["engineers"],
    "visitor": [],
}


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def new_key() -> Json:
    key = RSAAlgorithm.to_jwk(rsa.generate_private_key(65537, 2048), as_dict=True)
    return {name: value for name, value in key.items() if name != "key_ops"} | {"kid": secrets.token_hex(8)}


def log_in(url: str, login: str, until: str | None = None) -> httpx2.URL:
    """Fills in the provider's forms, and follows redirects to the end or to one that starts with `until`."""
    with httpx2.Client(timeout=PATIENCE, trust_env=False) as http:
        page = http.get(url)
        for _ in range(12):
            if page.next_request:
                if until and str(page.next_request.url).startswith(until):
                    return page.next_request.url
                page = http.send(page.next_request)
            elif form := re.search(r'action="(.+?)".*?name="prompt" value="(\w+)"', page.text, re.DOTALL):
                page = http.post(page.url.join(form[1]), data={"prompt": form[2], "login": login, "password": "any"})
            else:
                break
    assert (until, page.status_code) == (None, 200), page.text
    return page.url


class Provider:
    def __init__(self, sint: Installation, keys: list[Json]) -> None:
        self.sint, self.port = sint, free_port()
        self.issuer, self.redirect = f"http://127.0.0.1:{self.port}", f"{sint.admin_url}/"
        # The first one signs.
        self.keys = keys
        self._running = ExitStack()

    def start(self, *, lifetime: int = 600, describes_agents: bool = True) -> None:
        """Or starts again. `describes_agents` puts the person's address and groups in access tokens."""
        self.close()
        clients = [{"client_id": name, "token_endpoint_auth_method": "none"} for name in (CONSOLE, OTHER_CLIENT)]
        clients.append({"client_id": CONFIDENTIAL, "client_secret": CLIENT_SECRET})
        settings = {
            "port": self.port,
            "keys": self.keys,
            "clients": [client | {"redirect_uris": [self.redirect]} for client in clients],
            "scopes": SCOPES,
            "groups": GROUPS,
            "lifetime": lifetime,
            "describesAgents": describes_agents,
        }
        file = self.sint.user_home / f"provider-{self.port}.json"
        file.write_text(json.dumps(settings))
        # The package has no program of its own, so it is found beside one that has.
        neighbour = shutil.which("mcp-inspector")
        assert neighbour
        node = self.sint.program("node", HERE / "provider.cjs", file)
        self._running.enter_context(listening(node.with_env(NODE_PATH=str(Path(neighbour).parents[1])), self.port))

    def close(self) -> None:
        self._running.close()

    def tokens(self, login: str, client: str, **asked: str) -> Json:
        """The outcome of a code flow."""
        verifier = secrets.token_urlsafe(32)
        both = {"client_id": client, "redirect_uri": self.redirect}
        challenge = {"code_challenge": base64url(hashlib.sha256(verifier.encode()).digest())}
        query = both | asked | challenge | {"response_type": "code", "code_challenge_method": "S256"}
        answer = log_in(str(httpx2.URL(f"{self.issuer}/auth", params=query)), login, self.redirect).params
        assert "code" in answer, answer
        proof = {"grant_type": "authorization_code", "code": answer["code"], "code_verifier": verifier}
        response = httpx2.post(f"{self.issuer}/token", data=both | proof, timeout=PATIENCE, trust_env=False)
        assert response.status_code == 200, response.text
        return dict(response.json())

    def access_token(self, login: str, resource: str, scope: str = "notes:read notes:write") -> str:
        return str(self.tokens(login, OTHER_CLIENT, resource=resource, scope=scope)["access_token"])
