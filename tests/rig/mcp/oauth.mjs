// Guards the server: with `setup.key`, by that bearer token, and with `setup.oauth`, by its own authorization server.
// That one approves at once. Its refresh tokens are good once, and raising `setup.oauth.epoch` ends all access tokens.
import { createHash, randomUUID } from "node:crypto";
import { setup } from "./state.mjs";

const [redirects, codes, refreshTokens, accessTokens] = [new Set(), new Map(), new Set(), new Map()];

export function authorize({ url, headers, body, reply }) {
  const { key, oauth } = setup();
  const bearer = headers.authorization?.replace("Bearer ", "");
  if (!oauth) return key && bearer !== key && reply(401);
  const [issuer, resource] = [`${url.origin}/auth`, `${url.origin}/mcp`];
  switch (url.pathname) {
    case "/about":
      return reply(200, { resource, authorization_servers: [issuer], scopes_supported: ["tools"], ...oauth.resource });
    case "/.well-known/oauth-authorization-server/auth":
      return reply(200, {
        issuer,
        authorization_endpoint: `${issuer}/authorize`,
        token_endpoint: `${issuer}/token`,
        registration_endpoint: `${issuer}/register`,
        code_challenge_methods_supported: ["S256"],
        ...oauth.metadata,
      });
    case "/auth/register":
      if (JSON.parse(body).scope !== "tools") return reply(400, { error: "invalid_client_metadata" });
      redirects.add(JSON.parse(body).redirect_uris[0]);
      return reply(201, { client_id: "registered" });
    case "/auth/authorize": {
      const [asked, code] = [Object.fromEntries(url.searchParams), randomUUID()];
      if (asked.resource !== resource || !(redirects.has(asked.redirect_uri) || asked.client_id === "by-hand")) return reply(400);
      codes.set(code, asked.code_challenge);
      const answer = new URLSearchParams({ code, state: asked.state, iss: issuer, ...oauth.answer });
      return reply(302, null, { location: `${asked.redirect_uri}?${answer}` });
    }
    case "/auth/token": {
      const form = Object.fromEntries(new URLSearchParams(body));
      const challenge = createHash("sha256").update(form.code_verifier ?? "").digest("base64url");
      const isGood = form.code ? codes.get(form.code) === challenge : refreshTokens.delete(form.refresh_token);
      if (!isGood || form.resource !== resource || oauth.revoked) return reply(400, { error: "invalid_grant" });
      const tokens = { access_token: `FAKE-access-${randomUUID()}`, refresh_token: `FAKE-refresh-${randomUUID()}` };
      accessTokens.set(tokens.access_token, oauth.epoch);
      refreshTokens.add(tokens.refresh_token);
      return reply(200, { ...tokens, token_type: "Bearer", expires_in: 3600 });
    }
    default:
      if (accessTokens.has(bearer) && accessTokens.get(bearer) === oauth.epoch) return false;
      return reply(401, null, { "www-authenticate": `Bearer resource_metadata="${url.origin}/about"` });
  }
}
