// Keeps live parts fresh without disturbing the person using them, and says when something fails.
const toast = document.getElementById("toast");
const lastSeen = new Map();
let pressing = false;
let toastTimer;

function tell(message) {
  toast.textContent = message;
  toast.hidden = !message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), 8000);
}

function inUse(part) {
  const selection = getSelection();
  return (
    part.querySelector("input:focus, details[open], :focus-visible") ||
    [...part.querySelectorAll("input")].some((input) => input.value !== input.defaultValue) ||
    (!selection.isCollapsed && selection.containsNode(part, true)) ||
    (pressing && part.matches(":hover"))
  );
}

addEventListener("pointerdown", () => (pressing = true));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (pressing = false));

addEventListener("htmx:beforeRequest", (event) => {
  if (document.hidden && event.target.id === "refresh") event.preventDefault();
});

addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
  const fresh = detail.fragment.firstElementChild.innerHTML;
  detail.shouldSwap = fresh !== lastSeen.get(detail.target.id) && !inUse(detail.target);
  if (detail.shouldSwap) lastSeen.set(detail.target.id, fresh);
});

// The server has taken a form, so what was typed there no longer holds its part back.
addEventListener("saved", ({ target }) => {
  for (const input of target.querySelectorAll("input")) input.defaultValue = input.value;
  for (const details of target.parentElement.querySelectorAll("details")) details.open = false;
  lastSeen.clear();
  document.activeElement.blur();
});

addEventListener("htmx:responseError", ({ detail: { xhr } }) =>
  tell(xhr.status === 400 ? xhr.responseText : `The server answered ${xhr.status}. Try reloading the page.`),
);
for (const failure of ["htmx:sendError", "htmx:timeout"]) {
  addEventListener(failure, () => tell("The server cannot be reached, so this page is not current."));
}
