// Highlights the chosen field's evidence. The server marks the text, so no offsets are used here.

const viewer = document.querySelector("#viewer");
const sheets = viewer?.querySelector(".sheets");
const all = (selector) => [...document.querySelectorAll(selector)];

function choose(cell) {
  const { cell: number, picked, place } = cell.dataset;
  for (const each of all(".chosen")) each.classList.remove("chosen");
  const related = ["about", "cites", "also"].map((name) => `[data-${name}~="${number}"]`);
  const candidates = all(`[data-about="${number}"] [data-number]`).map((each) => `[data-also~="${each.dataset.number}"]`);
  for (const each of [cell, ...all([...related, ...candidates].join())]) each.classList.add("chosen");
  for (const each of all(".likeliest")) each.classList.remove("likeliest");
  // A value that was selected elsewhere no longer rests on its old evidence.
  const evidence = picked ? all(`[data-also~="${picked}"]`) : all(place ? `.placed[data-at="${place}"]` : `[data-cites~="${number}"]`);
  for (const each of evidence) each.classList.add("likeliest");
  scrollToEvidence();
  document.dispatchEvent(new Event("chosen"));
}
document.addEventListener("choose", ({ target }) => choose(target));

// Scrolls the document alone, and only if the evidence is out of sight.
function scrollToEvidence() {
  const target = sheets?.querySelector(`${viewer.dataset.view === "pages" ? ":is(rect, .placed)" : "mark"}.likeliest`);
  if (!target) return;
  const [at, frame] = [target.getBoundingClientRect(), sheets.getBoundingClientRect()];
  const bottom = frame.top < innerHeight / 2 ? Math.min(frame.bottom, innerHeight) : frame.bottom;
  if (at.top < frame.top + 24 || at.bottom > bottom - 24) {
    sheets.scrollTop += at.top - frame.top - (bottom - frame.top) / 3;
  }
  if (at.left < frame.left || at.right > frame.right) {
    sheets.scrollLeft += at.left - frame.left - Math.max(24, (frame.width - at.width) / 2);
  }
}

function show(view) {
  viewer.dataset.view = view;
  for (const button of all("[data-show]")) button.ariaPressed = button.dataset.show === view;
  scrollToEvidence();
}

for (const type of ["focusin", "click"]) {
  document.addEventListener(type, ({ target }) => {
    const cell = target.closest("[data-cell]");
    if (cell && !cell.matches(".chosen")) choose(cell);
  });
}

viewer?.addEventListener("click", ({ target }) => {
  if (target.dataset.show) show(target.dataset.show);
  if (target.id === "zoom") {
    const place = sheets.scrollTop / sheets.scrollHeight;
    target.ariaPressed = target.ariaPressed !== "true";
    sheets.scrollTop = place * sheets.scrollHeight;
    scrollToEvidence();
  }
  // In a form, a click in the document is the start of a selection for the field already chosen.
  if (target.dataset.cites && document.querySelector("section#fields")) {
    const cell = document.querySelector(`[data-cell="${target.dataset.cites.split(" ")[0]}"]`);
    choose(cell);
    cell.scrollIntoView({ block: "nearest" });
  }
});

for (const image of all(".picture img")) {
  const picture = image.parentElement;
  const [frame, text] = [picture.closest(".viewer"), picture.nextElementSibling];
  // Until a page is drawn, its stored text stands in for it.
  if (frame) picture.querySelector(".drawing").append(text.textContent);
  picture.classList.add("loading");
  const onSettled = () => {
    if (!image.naturalWidth) {
      picture.querySelector(".drawing strong").textContent = "This page cannot be drawn.";
      if (!frame) return;
      frame.querySelector(".no-picture").hidden = false;
      return frame === viewer ? show("text") : (frame.dataset.view = "text");
    }
    picture.classList.remove("loading");
    // Unloaded pages probably have this aspect ratio, which keeps scroll positions stable.
    if (frame && !frame.style.length) frame.style.setProperty("--shape", image.naturalWidth / image.naturalHeight);
    if (picture.querySelector(".likeliest")) scrollToEvidence();
  };
  if (image.complete && image.currentSrc) onSettled();
  image.onload = image.onerror = onSettled;
}

// While a question is open, no shortcut acts on the page behind it.
for (const dialog of all("dialog.confirm")) dialog.addEventListener("keydown", (event) => event.stopPropagation());

const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true, ariaHidden: "true" });
document.querySelector("main").append(tip);
for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    tip.hidden = !target.dataset.tip;
    if (tip.hidden) return;
    tip.textContent = target.dataset.tip;
    const at = target.getBoundingClientRect();
    tip.style.left = `${Math.max(8, Math.min(at.left, document.body.clientWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${scrollY + at.top - tip.offsetHeight - 6}px`;
  });
}
document.addEventListener("keydown", ({ key }) => key === "Escape" && (tip.hidden = true));

const now = document.querySelector(".timeline [aria-current]");
if (now) now.closest("ol").scrollLeft = now.parentElement.offsetLeft - now.closest("ol").clientWidth / 2;

const first = document.querySelector(".doubtful[data-cell], .flagged [data-cell]") ?? document.querySelector("[data-cell]");
if (first) choose(first);
