// The table of origins. A file is filtered here. The live report asks the server, which has them all.

function setUpTable(form) {
  const live = form.hasAttribute("action");
  const { filter, outcome, sort } = form.elements;
  const byId = (id) => document.getElementById(id);
  const pageSize = Number(form.dataset.pageSize);
  let limit = history.state?.limit ?? pageSize;

  // As the server reads it: a page's URL stands for its origin.
  function searchedPage() {
    const text = filter.value.replace(/^[\s\p{Cf}]+|[\s\p{Cf}]+$/gu, "").toLowerCase().replace("/robots.txt", "/");
    const parts = /^(https?:\/\/)?[^\s/]+[.:][^\s/]+(?=\/)/.exec(text);
    if (!parts || !URL.canParse(parts[1] ? text : `http://${text}`)) return { text, whole: false };
    const url = new URL(parts[1] ? text : `http://${text}`);
    return { text: `${parts[1] ? url.protocol : ""}//${url.host}/`, whole: true };
  }

  // As the server compares them: letters of a host's name are the same however they were typed.
  const folded = (text) => text.normalize("NFKC").toLowerCase().replaceAll("ß", "ss").replaceAll("ς", "σ");

  function hideWhatDoesNotMatch(table) {
    const { text, whole } = searchedPage();
    byId("page-search").hidden = !whole;
    for (const row of table.querySelectorAll("[data-url]")) {
      const { url, letters } = row.dataset;
      const matches = [url, letters].some((address) => folded(address).includes(folded(text)));
      row.hidden = !matches || ![row.dataset.outcome, ""].includes(outcome.value);
    }
  }

  // `sort` holds a column's name, after a minus if the largest come first.
  function sortHosts(table) {
    const [column, sign] = [sort.value.replace("-", ""), sort.value.startsWith("-") ? -1 : 1];
    const heads = [...table.tHead.rows[0].cells];
    const index = heads.findIndex((head) => head.dataset.column === column);
    for (const head of heads) head.ariaSort = head === heads[index] ? (sign < 0 ? "descending" : "ascending") : null;
    if (index < 0) return;
    const compare = heads[index].matches(".text") ? (a, b) => a.localeCompare(b) : (a, b) => a - b;
    const order = (a, b) => sign * compare(a, b);
    const keyOf = (host) => [...host.querySelectorAll("tr:not(.remarks)")].map((row) => row.cells[index].dataset.key).sort(order)[0];
    const keyed = [...table.tBodies].map((host) => ({ host, key: keyOf(host) }));
    table.append(...keyed.sort((a, b) => order(a.key, b.key)).map(({ host }) => host));
  }

  function show() {
    const table = byId("origins");
    if (!table) return; // an error stands in its place
    if (!live) hideWhatDoesNotMatch(table);
    sortHosts(table);
    let matching = 0;
    for (const host of table.tBodies) {
      host.hidden = [...host.rows].every((row) => row.hidden) || ++matching > limit;
    }
    const hidden = table.tBodies.length - matching;
    byId("more").hidden = matching <= limit;
    byId("shown").textContent =
      (matching ? `Showing ${Math.min(limit, matching)} of ${hosts(matching)}.` : "No origin matches.") +
      (hidden ? ` The filters hide ${hosts(hidden)}.` : "");
  }

  const hosts = (count) => `${count.toLocaleString("en")} ${count === 1 ? "host" : "hosts"}`;
  const parameters = () => new URLSearchParams([...new FormData(form)].filter(([, value]) => value));

  const search = oneAtATime(async () => {
    try {
      replaceParts(await askForUpdate("/", parameters()), ["summary", "found"]);
      show();
    } catch (error) {
      served.delete(byId("found"));
      byId("found").replaceChildren(notice(error.message));
    }
  });

  function remember() {
    history.replaceState({ limit }, "", live ? `/?${parameters()}` : undefined);
    if (live) sessionStorage.filters = parameters();
  }

  function changed() {
    limit = pageSize;
    remember();
    if (live) search();
    else show();
  }

  form.addEventListener("input", changed);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    changed();
  });
  byId("overview").addEventListener("click", ({ target }) => {
    const head = target.closest("[data-column]");
    if (head) {
      const { column } = head.dataset;
      const [first, second] = head.matches(".text") ? [column, `-${column}`] : [`-${column}`, column];
      sort.value = sort.value === first ? second : first;
      changed();
    } else if (target.id === "more") {
      const next = byId("origins").querySelector("tbody[hidden] tr:not([hidden]) a");
      limit += 5 * pageSize;
      remember();
      show();
      next?.focus();
    } else if (target.id === "clear") {
      filter.value = outcome.value = "";
      filter.focus();
      changed();
    }
  });
  addEventListener("pageshow", show);
  addEventListener("replaced", ({ target }) => target.id === "found" && show());
  if (live) sessionStorage.filters = parameters();
  show();
}

if (document.getElementById("filters")) setUpTable(document.getElementById("filters"));
