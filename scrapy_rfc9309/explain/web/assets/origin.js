// An origin's page: stepping through its findings, and "Fetch again".

let currentFinding = null;

function stepThroughFindings(step) {
  const findings = [...document.querySelectorAll(".finding")].filter((finding) => finding.offsetParent);
  if (!findings.length) return false;
  const at = findings.indexOf(findings.includes(document.activeElement) ? document.activeElement : currentFinding);
  currentFinding = findings.at(at < 0 ? Math.min(step, 0) : (at + step) % findings.length);
  currentFinding.focus();
  return true;
}

addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  // Up and down go on scrolling the page until a finding has the focus.
  const vertical = event.target.matches(".finding") ? { ArrowUp: -1, ArrowDown: 1 } : {};
  const step = { ArrowLeft: -1, ArrowRight: 1, ...vertical }[event.key];
  if (step && stepThroughFindings(step)) event.preventDefault();
  if (event.key === "Escape" && event.target.matches(".finding")) event.target.blur();
});

addEventListener("click", (event) => {
  if (event.target.dataset.step) stepThroughFindings(Number(event.target.dataset.step));
  // The second half of a double click would stop the fetch, or fetch once more.
  if (event.detail > 1 && event.target.closest(".refresh")) event.preventDefault();
});

// The page stays where it is until the answer has come, so a failure leaves the user on it.
let refreshing = null;

addEventListener("submit", async (event) => {
  if (!event.target.matches(".refresh")) return;
  event.preventDefault();
  if (refreshing) return refreshing.abort();
  refreshing = new AbortController();
  const [button, news] = [event.target.querySelector("button"), document.getElementById("news")];
  button.textContent = "Stop waiting";
  news.replaceChildren(notice("Fetching…"));
  try {
    const answer = await ask("/refresh", new FormData(event.target), { method: "POST", signal: refreshing.signal });
    document.querySelector("main").replaceWith(parsed(await answer.text()).querySelector("main"));
    document.querySelector(".refresh button").focus();
    leadBackToTheFilters();
  } catch (error) {
    button.textContent = "Fetch again";
    const outcome = error.cause === "server" ? "Nothing was stored." : "The fetch may still finish: reload the page to see.";
    news.replaceChildren(notice(`${error.message} ${outcome}`));
  }
  refreshing = null;
});

function leadBackToTheFilters() {
  const link = document.querySelector(".back a[href='/']");
  if (link) link.search = sessionStorage.filters ?? "";
}

leadBackToTheFilters();

// A link to a version is a link to its diff, which may be folded.
function openLinkedVersion() {
  document.querySelector(".timeline li:target details")?.setAttribute("open", "");
}

addEventListener("hashchange", openLinkedVersion);
addEventListener("load", openLinkedVersion);
