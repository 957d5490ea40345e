// An OpenID provider on loopback. It prints its issuer, and stops when its input closes.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const { Provider } = await import(createRequire(import.meta.url).resolve("oidc-provider"));
const server = createServer();
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
const issuer = `http://127.0.0.1:${server.address().port}`;

// The login "ann+clerks+payers" is Ann, in two groups.
const groups = new Map();
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
const machine = { grant_types: ["client_credentials"], redirect_uris: [], response_types: [] };
const provider = new Provider(issuer, {
  jwks: { keys: [key.export({ format: "jwk" })] },
  clients: [
    { client_id: "console", client_secret: "secret", redirect_uris: process.argv.slice(2) },
    { client_id: "clerks", client_secret: "secret", ...machine },
    { client_id: "strangers", client_secret: "secret", ...machine },
  ],
  pkce: { required: () => true },
  claims: { profile: ["name", "groups"], email: ["email"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, name: sub, email: `${sub}@example.com`, groups: groups.get(sub) }),
  }),
  extraTokenClaims: (_, token) => ({ groups: [token.clientId] }),
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt" }),
    },
  },
});

// The login page: /interaction/ID?login=NAME signs in and consents; without a login, it declines.
async function interact(request, response) {
  const login = new URL(request.url, issuer).searchParams.get("login");
  if (!login) return provider.interactionFinished(request, response, { error: "access_denied" });
  const [accountId, ...memberships] = login.split("+");
  groups.set(accountId, memberships);
  const grant = new provider.Grant({ accountId, clientId: "console" });
  grant.addOIDCScope("openid profile email");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
server.on("request", (request, response) =>
  (request.url.startsWith("/interaction/") ? interact : serve)(request, response),
);
console.log(issuer);
process.stdin.resume().on("end", () => process.exit());
