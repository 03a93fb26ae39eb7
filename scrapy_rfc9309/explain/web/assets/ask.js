"use strict";
// Talking to the server.

async function ask(path, parameters, options) {
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, options).catch((error) => {
    if (error.name === "AbortError") throw new Error("You stopped waiting for the answer.");
    // The browser's own Stop button gives the same error as a server that is gone.
    throw new Error("The server does not answer, or the browser was stopped. Is scrapy-rfc9309 serve still running?");
  });
  if (response.ok) return response;
  const text = await response.text();
  const isPage = response.headers.get("Content-Type")?.startsWith("text/html");
  throw new Error(isPage ? parsed(text).querySelector(".notice").textContent : text, { cause: "server" });
}

function parsed(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

function notice(text) {
  return Object.assign(document.createElement("p"), { className: "notice", textContent: text });
}

// Runs `job` again if it was called for meanwhile, so a slow answer never overwrites a newer one.
function oneAtATime(job) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    while (again) {
      again = false;
      await job();
    }
    running = false;
  };
}
