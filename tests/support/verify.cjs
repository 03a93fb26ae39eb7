// Reads {jwk, messages}, and prints what Cloudflare's verifier says of each message.
const { helpers, jwkToKeyID, verify } = require("web-bot-auth");
const { verifierFromJWK } = require("web-bot-auth/crypto");
const { verify: verifyAnyMessage } = require("http-message-sig");

async function main({ jwk, messages }) {
  const id = await jwkToKeyID(jwk, helpers.WEBCRYPTO_SHA256, helpers.BASE64URL_DECODE);
  const check = await verifierFromJWK(jwk);

  function verifier(data, signature, parameters) {
    if (parameters.keyid !== id) throw new Error("unknown keyid");
    return check(data, signature, parameters);
  }

  function verdict({ url, status, headers }) {
    const verified = status
      ? verifyAnyMessage({ request: { url }, response: { status, headers } }, verifier)
      : verify({ url, headers }, verifier);
    return verified.then(() => "ok", (error) => error.message);
  }

  console.log(JSON.stringify(await Promise.all(messages.map(verdict))));
}

main(JSON.parse(require("node:fs").readFileSync(0, "utf8")));
