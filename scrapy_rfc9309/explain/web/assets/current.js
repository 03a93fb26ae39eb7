// Keeps the live pages current. A wait that has ended must not go on reading as one.

const SHORTEST_INTERVAL = 2000;
const served = new WeakMap(); // each part's HTML as the server sent it, before scripts changed it

async function askForUpdate(path, parameters) {
  return parsed(await (await ask(path, [...parameters, ["update", "1"]])).text());
}

// Puts in those of the answer's parts that have changed, and leaves the user where they were.
function replaceParts(answer, ids) {
  for (const id of ids) {
    const [old, fresh] = [document.getElementById(id), answer.getElementById(id)];
    if (!old || !fresh) return location.reload(); // the first crawl has begun, or the store is gone
    if (served.get(old) === fresh.outerHTML) continue;
    served.set(fresh, fresh.outerHTML);
    const focused = old.contains(document.activeElement) ? nameOf(document.activeElement) : null;
    old.replaceWith(fresh);
    fresh.dispatchEvent(new Event("replaced", { bubbles: true }));
    const controls = [...fresh.querySelectorAll("a, button, summary")];
    controls.find((control) => nameOf(control) === focused)?.focus({ preventScroll: true });
  }
}

const nameOf = (control) => control.getAttribute("href") ?? control.textContent;

function keepCurrent(ids, address) {
  const parts = () => ids.map((id) => document.getElementById(id));
  if (parts().includes(null)) return;
  for (const part of parts()) served.set(part, part.outerHTML);
  // Replacing what the user is selecting would make it impossible to copy.
  const isSelecting = () => String(getSelection()) && parts().some((part) => getSelection().containsNode(part, true));

  async function update() {
    const [began, asked] = [performance.now(), address()];
    if (!document.hidden && !isSelecting()) {
      try {
        const answer = await askForUpdate(asked.pathname, asked.searchParams);
        if (String(address()) === String(asked)) replaceParts(answer, ids);
        document.getElementById("stale").replaceChildren();
      } catch (error) {
        document.getElementById("stale").replaceChildren(notice(`This page may be out of date. ${error.message}`));
      }
    }
    // A large store takes seconds to read, and its crawls need the machine more than this page does.
    setTimeout(update, Math.max(SHORTEST_INTERVAL, 10 * (performance.now() - began)));
  }
  setTimeout(update, SHORTEST_INTERVAL);
}

if (document.getElementById("stale")) {
  const thisPage = () => new URL(location);
  keepCurrent(["runs"], () => new URL("/runs", location));
  keepCurrent(["summary", "found"], thisPage);
  keepCurrent(["facts", "remarks"], thisPage);
  keepCurrent(["first-crawl"], thisPage);
}
