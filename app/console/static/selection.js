// Takes words that are selected in the document as the chosen field's value, and their place as its evidence.

const [hint, selected, use] = ["selection-hint", "selected", "use-selection"].map((id) => document.getElementById(id));
const sheets = document.querySelector(".sheets");
const chosen = () => document.querySelector("#fields [data-cell].chosen");
let place = "";

function select(words, at) {
  selected.textContent = words.trim().replace(/\s+/g, " ");
  place = at;
  showSelection();
}

function showSelection() {
  const box = chosen();
  hint.hidden = Boolean(selected.textContent && box?.matches("input"));
  selected.hidden = use.hidden = !hint.hidden;
  use.querySelector("span").textContent = box?.ariaLabel;
}
document.addEventListener("chosen", showSelection);

use.addEventListener("click", () => {
  const detail = { text: selected.textContent, place };
  getSelection().removeAllRanges();
  const band = sheets.querySelector(".band");
  if (band) [band.className, band.dataset.at] = ["placed", place];
  select("", "");
  const box = chosen();
  box.dispatchEvent(new CustomEvent("fill", { bubbles: true, detail }));
  box.focus();
});

// The stored text is counted in code points, and a browser's in UTF-16 units.
const length = (text) => [...text].length;

document.addEventListener("selectionchange", () => {
  const selection = getSelection();
  if (selection.isCollapsed || ![selection.anchorNode, selection.focusNode].every((node) => sheets.contains(node))) return;
  const range = selection.getRangeAt(0);
  const pages = [...sheets.querySelectorAll(".text")].filter((page) => range.intersectsNode(page));
  if (!pages.length) return;
  let [words, start] = ["", null];
  for (const page of pages) {
    const [before, part] = [new Range(), new Range()];
    for (const each of [before, part]) each.selectNodeContents(page);
    if (page.contains(range.startContainer)) part.setStart(range.startContainer, range.startOffset);
    if (page.contains(range.endContainer)) part.setEnd(range.endContainer, range.endOffset);
    before.setEnd(part.startContainer, part.startOffset);
    start ??= Number(page.dataset.start) + length(before.toString());
    words += part.toString();
  }
  sheets.querySelector(".band")?.remove();
  start += length(words) - length(words.trimStart());
  select(words, `${start}:${start + length(words.trim())}`);
});

// On a page image, a dragged box selects the words that it touches. A finger scrolls instead.
for (const picture of sheets.querySelectorAll(".picture")) {
  picture.addEventListener("pointerdown", (down) => {
    if (down.pointerType === "touch" || down.button) return;
    const point = ({ clientX, clientY }) => {
      const { left, top, width, height } = picture.getBoundingClientRect();
      return [(clientX - left) / width, (clientY - top) / height].map((n) => Math.min(Math.max(n, 0), 1));
    };
    const [x, y] = point(down);
    const boxTo = (event) => {
      const [toX, toY] = point(event);
      return { left: Math.min(x, toX), top: Math.min(y, toY), right: Math.max(x, toX), bottom: Math.max(y, toY) };
    };
    sheets.querySelector(".band")?.remove();
    const band = picture.appendChild(Object.assign(document.createElement("div"), { className: "band" }));
    picture.setPointerCapture(down.pointerId);
    picture.onpointermove = (event) => {
      const { left, top, right, bottom } = boxTo(event);
      band.style.inset = [top, 1 - right, 1 - bottom, left].map((n) => `${n * 100}%`).join(" ");
    };
    picture.onpointerup = async (event) => {
      picture.onpointermove = picture.onpointerup = null;
      const response = await fetch(`${picture.querySelector("img").src}/words?${new URLSearchParams(boxTo(event))}`);
      const { words = "", start, end } = response.ok ? await response.json() : {};
      select(words, `${start}:${end}`);
    };
  });
}
