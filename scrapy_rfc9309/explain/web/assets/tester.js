// No matching happens here: the server answers with the crawl's own matcher.

const NUMBERED_LINES = 100000;
const LONGEST_FIELD = 10000;
const RESULTS = ["verdict", "marks", "about-file", "crawler-table"];
const rowHeight = parseFloat(getComputedStyle(editor).lineHeight);

const check = oneAtATime(async () => {
  const typed = { target: byId("target").value, agent: byId("agent").value };
  if (draft.source) {
    const { origin, outcome, failure, cut } = draft.source;
    Object.assign(typed, { site: origin, outcome, failure, cut: cut ? "1" : "" });
  }
  try {
    if (Math.max(typed.target.length, typed.agent.length) > LONGEST_FIELD) {
      throw new Error(`The tester takes a URL or a crawler of up to ${LONGEST_FIELD.toLocaleString("en")} characters.`);
    }
    show(await (await ask("/tester/check", typed, { method: "POST", body: draft.bytes() })).text());
  } catch (error) {
    for (const id of RESULTS) byId(id).replaceChildren();
    byId("verdict").append(notice(error.message));
  }
});

function show(html) {
  for (const part of parsed(html).body.children) byId(part.id).replaceChildren(...part.childNodes);
  for (const mark of byId("marks").children) mark.style.setProperty("--line-number", mark.dataset.line);
  revealMarks();
}

// The editor is not moved under someone who types. A whole file that was just pasted is not typing.
let justPasted = false;

function revealMarks() {
  if (document.activeElement === editor && !justPasted) return;
  // The rule comes last, so it wins if the editor is too short for both.
  for (const kind of [".group", ".rule"]) {
    const mark = byId("marks").querySelector(kind);
    if (mark) reveal(mark.dataset.line);
  }
}

// Scrolls as little as shows the start of the line, and a few lines around it.
function reveal(line) {
  const [top, margin] = [(line - 1) * rowHeight, 2 * rowHeight];
  const [least, most] = [top + rowHeight + margin - editor.clientHeight, top - margin];
  editor.scrollTo(0, Math.min(Math.max(editor.scrollTop, least), most));
}

function keep() {
  byId("not-kept").hidden = draft.save();
}

function questionChanged() {
  keep();
  check();
}

function fileChanged() {
  const length = Math.min(editor.value.split("\n").length, NUMBERED_LINES);
  byId("numbers").textContent = Array.from({ length }, (_, index) => index + 1).join("\n");
  // What was said of the site's file need not hold for an edited one.
  const { source, unedited } = draft;
  byId("fetched").textContent = unedited ? source.message : source ? `You have edited the file of ${source.origin}.` : "";
  if (fetchFailed) sayOfFetch("");
  byId("undo").hidden = !draft.earlier.length;
  questionChanged();
}

let fetches = 0;
let arrived = null; // a site's file that waits, because the draft was edited during the fetch
let fetchFailed = false;

function sayOfFetch(text, { waiting = null, failed = false } = {}) {
  [arrived, fetchFailed] = [waiting, failed];
  byId("fetching").textContent = text;
  byId("take").hidden = !arrived;
}

function take(found) {
  sayOfFetch("");
  if (found.path) byId("target").value = found.path;
  draft.replace(found.text, found);
  fileChanged();
}

byId("fetch").addEventListener("submit", async (event) => {
  event.preventDefault();
  sayOfFetch("Fetching…");
  const [asked, before, targetBefore] = [++fetches, editor.value, byId("target").value];
  try {
    const found = await (await ask("/tester/fetch", { url: byId("site").value }, { method: "POST" })).json();
    if (asked !== fetches) return; // another site has been asked for since
    if (byId("target").value !== targetBefore) found.path = null; // what was typed meanwhile stays
    if (editor.value === before) take(found);
    else sayOfFetch(`The fetch from ${found.origin} ended while you were typing. Your text is untouched.`, { waiting: found });
  } catch (error) {
    if (asked === fetches) sayOfFetch(`Nothing was fetched: ${error.message}`, { failed: true });
  }
});
byId("take").addEventListener("click", () => {
  take(arrived);
  editor.focus();
});
byId("undo").addEventListener("click", () => {
  draft.stepBack();
  fileChanged();
  editor.focus();
});

editor.addEventListener("input", (event) => {
  justPasted = event.inputType === "insertFromPaste" && keepsNothing;
  fileChanged();
});
editor.addEventListener("blur", revealMarks);
editor.addEventListener("paste", () => {
  if (arrived) sayOfFetch("");
});
editor.addEventListener("scroll", () => {
  byId("backdrop").style.transform = `translateY(${-editor.scrollTop}px)`;
});
byId("target").addEventListener("input", questionChanged);
byId("agent").addEventListener("input", questionChanged);
byId("site").addEventListener("input", keep);

addEventListener("click", (event) => {
  if (!event.target.matches(".jump")) return;
  const line = Number(event.target.dataset.line);
  const start = editor.value.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  editor.setSelectionRange(start, start);
  editor.focus();
  reveal(line);
});

draft.restore();
fileChanged();
