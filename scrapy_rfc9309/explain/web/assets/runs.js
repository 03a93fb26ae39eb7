// The runs at the top of the live report, kept current.

async function keepRunsCurrent() {
  const runs = document.getElementById("runs");
  // Replacing what the user is selecting would make it impossible to copy.
  if (!document.hidden && !(String(getSelection()) && getSelection().containsNode(runs, true))) {
    try {
      runs.replaceWith(parsed(await (await ask("/runs", {})).text()).getElementById("runs"));
    } catch (error) {
      runs.replaceChildren(notice(error.message));
    }
  }
  setTimeout(keepRunsCurrent, 2000);
}

if (document.querySelector("#filters[action]")) setTimeout(keepRunsCurrent, 2000);
