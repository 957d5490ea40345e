// Shared by every page: keyboard shortcuts, polling while work is pending, and inline results.

const POLL_MILLISECONDS = 1500;
const TEXT_INPUTS = "input:not([type=checkbox], [type=file]), select, textarea";

const useKeys = document.querySelector("#use-keys");
if (useKeys) {
  useKeys.checked = localStorage.shortcuts !== "off";
  useKeys.addEventListener("change", () => (localStorage.shortcuts = useKeys.checked ? "on" : "off"));
}

// A shortcut only focuses or clicks the element that names it in `data-key`.
document.addEventListener("keydown", (event) => {
  if (event.target.matches(TEXT_INPUTS)) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const isChord = event.metaKey || (event.ctrlKey && !event.altKey) || (event.altKey && /\w/.test(event.key));
  if (!useKeys?.checked || isChord) return;
  const key = event.key.toLowerCase();
  const target = document.querySelector(`[data-key="${CSS.escape(key)}"]:not([hidden])`);
  if (key === "j" || key === "k") moveFocus(key === "j" ? 1 : -1);
  else if (!target || event.repeat) return;
  else if (target.matches(TEXT_INPUTS)) target.focus();
  else target.click();
  event.preventDefault();
});

function moveFocus(by) {
  const steps = [...document.querySelectorAll("[data-step]")];
  const here = steps.findIndex((each) => each.matches(".chosen, a:focus"));
  const next = steps[here < 0 ? 0 : here + by];
  next?.focus();
  // A focused input would swallow the next shortcut.
  if (next?.matches(TEXT_INPUTS)) next.blur();
}

async function load(address, options) {
  const response = await fetch(address, options);
  if (response.headers.get("content-type") === "application/problem+json") {
    throw new Error((await response.json()).detail);
  }
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

async function refresh() {
  const fresh = await load(location.href);
  if (document.querySelector("[data-reload]") && !fresh.querySelector("[data-pending]")) {
    return location.reload();
  }
  const focused = document.activeElement.id;
  for (const region of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(region.id);
    if (next && !next.isEqualNode(region)) region.replaceWith(next);
  }
  document.getElementById(focused)?.focus({ preventScroll: true });
}

document.addEventListener("uploaded", refresh);

async function poll() {
  const pending = document.querySelector("[data-pending]");
  if (pending && !document.hidden) {
    await refresh().catch((error) => (pending.textContent = `This page is not up to date. ${describeError(error)}`));
  }
  setTimeout(poll, POLL_MILLISECONDS);
}
setTimeout(poll, POLL_MILLISECONDS);

function describeError(error) {
  return error instanceof TypeError ? "The server cannot be reached." : error.message;
}

function notice(className, textContent) {
  return Object.assign(document.createElement("p"), { className: `notice ${className}`, textContent });
}

for (const form of document.querySelectorAll("form[data-busy]")) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const verdict = document.querySelector("#verdict");
    if (verdict.querySelector(".busy")) return;
    verdict.replaceChildren(notice("busy", form.dataset.busy));
    try {
      const fresh = await load(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
      verdict.replaceChildren(...fresh.querySelector("#verdict").children);
    } catch (error) {
      verdict.replaceChildren(notice("bad", describeError(error)));
    }
  });
}
