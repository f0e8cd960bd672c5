// Preloaded into a Node client that has no option for it: sends BEARER with each request to BEARER_ORIGIN.
const { subscribe } = require("node:diagnostics_channel");
const http = require("node:http");
const { syncBuiltinESMExports } = require("node:module");

const { BEARER, BEARER_ORIGIN } = process.env;

subscribe("undici:request:create", ({ request }) => {
  if (new URL(request.origin).origin === BEARER_ORIGIN) {
    request.addHeader("authorization", `Bearer ${BEARER}`);
  }
});

// That covers `fetch` and undici, but not `node:http`.
const { request: plainRequest } = http;

http.request = (...parameters) => {
  const request = plainRequest(...parameters);
  if (`http://${request.getHeader("host")}` === BEARER_ORIGIN) {
    request.setHeader("authorization", `Bearer ${BEARER}`);
  }
  return request;
};
syncBuiltinESMExports();
