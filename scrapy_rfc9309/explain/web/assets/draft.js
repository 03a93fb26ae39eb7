// The file in the editor: where it came from, its exact bytes, and keeping it for this tab.

const SENT_BYTES = 512001; // one past the limit shows that the file is cut
const KEPT_FIELDS = ["robots", "target", "agent", "site"];
const byId = (id) => document.getElementById(id);
const editor = byId("robots");
const isBlank = (text) => !/[^\s\p{Cf}]/u.test(text);

const draft = {
  fetched: null, // what /tester/fetch said of the last file that was put in the editor
  typedOver: false, // all of that file has been replaced since
  earlier: [], // the drafts that fetches have pushed aside, oldest first

  get source() { return this.typedOver ? null : this.fetched; },
  // Spaces alone are no file, so they leave a fetch that brought none as it was.
  get unedited() {
    if (!this.source) return false;
    return editor.value === this.source.text || (isBlank(editor.value) && isBlank(this.source.text));
  },

  bytes() {
    const text = editor.value;
    if (this.unedited) return Uint8Array.from(atob(this.fetched.bytes), (char) => char.charCodeAt(0));
    let parts = [text];
    if (this.source?.encoding === "utf-16") {
      parts = [Uint16Array.from(`\ufeff${text}`.split(""), (char) => char.charCodeAt(0))];
    } else if (this.source?.encoding === "escapes") {
      parts = text.split(/\\x([89a-f][0-9a-f]|5c)/)
        .map((part, index) => (index % 2 ? Uint8Array.of(parseInt(part, 16)) : part));
    }
    return new Blob(parts).slice(0, SENT_BYTES);
  },

  replace(text, fetched) {
    if (!this.unedited && editor.value.trim()) this.earlier.push({ text: editor.value, fetched: this.source });
    editor.value = text;
    editor.scrollTo(0, 0);
    Object.assign(this, { fetched, typedOver: false });
  },

  // The present draft goes to the far end, so that stepping back loses nothing either.
  stepBack() {
    const { text, fetched } = this.earlier.pop();
    const waiting = this.earlier.splice(0);
    this.replace(text, fetched);
    this.earlier.push(...waiting);
  },

  save() {
    const { fetched, typedOver, earlier } = this;
    const fields = KEPT_FIELDS.map((id) => byId(id).value);
    try {
      sessionStorage.draft = JSON.stringify({ fields, fetched, typedOver, earlier });
      return true;
    } catch {
      return false;
    }
  },

  restore() {
    if (!sessionStorage.draft) return;
    const { fields, ...rest } = JSON.parse(sessionStorage.draft);
    KEPT_FIELDS.forEach((id, index) => { byId(id).value = fields[index]; });
    Object.assign(this, rest);
  },
};

// A key that changes nothing, as Backspace in an empty editor, fires "beforeinput" but no "input".
let keepsNothing = false;
editor.addEventListener("beforeinput", () => {
  keepsNothing = isBlank(editor.value.slice(0, editor.selectionStart) + editor.value.slice(editor.selectionEnd));
});
editor.addEventListener("input", (event) => {
  if (event.inputType === "historyUndo" && editor.value === draft.fetched?.text) draft.typedOver = false;
  else if (keepsNothing && !draft.unedited) draft.typedOver = true;
});
