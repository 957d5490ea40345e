// The review form: shows Save or Approve, adds rows, and fills a field from selected words.

const form = document.querySelector("#fields");
const [reason, correct, approve] = ["#reason", "#correct", "#approve"].map((id) => form.querySelector(id));
const [hint, selected, use] = ["#selection-hint", "#selected", "#use-selection"].map((id) => document.querySelector(id));
const sheets = document.querySelector(".sheets");
const approval = reason.placeholder;
const chosen = () => form.querySelector("[data-cell].chosen");
let isEdited = false;
let isSent = false;
let action;

function update() {
  for (const box of form.querySelectorAll("[data-was]")) {
    box.classList.toggle("edited", box.value.trim() !== box.dataset.was);
  }
  isEdited = Boolean(form.querySelector(".edited, [type=checkbox]:checked"));
  reason.required = isEdited || !approve;
  reason.placeholder = reason.required ? "Why you changed it" : approval;
  correct.hidden = !reason.required;
  if (approve) approve.hidden = isEdited;
}
form.addEventListener("input", ({ target }) => {
  target.setCustomValidity("");
  update();
});
update();

function fill(box, text) {
  box.value = text;
  box.setCustomValidity("");
  box.focus();
  update();
}

form.addEventListener("click", ({ target }) => {
  const entry = target.closest(".entry");
  if (target.dataset.offer) fill(entry.querySelector("[data-cell]"), target.dataset.offer);
  if (target.closest("[data-add-row]")) {
    const rows = entry.querySelector("tbody");
    rows.append(entry.querySelector("template").content.cloneNode(true));
    rows.lastElementChild.querySelector("[data-cell]").focus();
  }
});

// Enter moves to the reason, and from there submits.
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing || !event.target.matches("input")) return;
  event.preventDefault();
  if (event.repeat) return;
  if (event.target !== reason && !(isEdited && reason.value)) reason.focus();
  else form.requestSubmit(reason.required ? correct : approve);
});

// Check the session first: submitting without one would lose everything typed.
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (isSent) return;
  isSent = true;
  action = event.submitter.value;
  const response = await fetch("/console/token").catch(() => null);
  isSent = document.querySelector("#unsent").hidden = Boolean(response?.ok);
  if (!isSent) return document.querySelector("#unsent a").focus();
  form.elements.csrf.value = await response.text();
  form.submit();
});
// Send only edited values, because a long list would exceed the request size limit.
form.addEventListener("formdata", ({ formData }) => {
  formData.set("action", action);
  for (const box of form.querySelectorAll("[name^='value:']:not(.edited)")) formData.delete(box.name);
});
addEventListener("pageshow", () => (isSent = false));
addEventListener("beforeunload", (event) => isEdited && !isSent && event.preventDefault());

document.querySelector("#edit").addEventListener("click", () => chosen()?.focus());
form.addEventListener("focusin", ({ target }) => {
  if (target.dataset.cell) showSelection(selected.textContent, target);
});

function showSelection(words, box = chosen()) {
  selected.textContent = words.trim().replace(/\s+/g, " ");
  hint.hidden = Boolean(selected.textContent && box?.matches("input"));
  selected.hidden = use.hidden = !hint.hidden;
  use.querySelector("span").textContent = box?.ariaLabel;
}

use.addEventListener("click", () => {
  const words = selected.textContent;
  getSelection().removeAllRanges();
  sheets.querySelector(".band")?.remove();
  showSelection("");
  const box = chosen();
  fill(box, words);
  // A typed point is a decimal point, but a printed one may group thousands.
  const isUnclear = /money|number/.test(box.dataset.type) && /^-?[1-9]\d{0,2}\.\d{3}$/.test(words);
  box.setCustomValidity(isUnclear ? `This could be ${words.replace(".", "")} or ${words}. Type the one that is meant.` : "");
  box.reportValidity();
});

document.addEventListener("selectionchange", () => {
  const selection = getSelection();
  const isInside = [selection.anchorNode, selection.focusNode].every((node) => sheets.contains(node));
  if (isInside && !selection.isCollapsed) showSelection(selection.toString());
});

// On a page image, a dragged box selects the words that it touches. A finger scrolls instead.
for (const picture of sheets.querySelectorAll(".picture")) {
  picture.addEventListener("pointerdown", (down) => {
    if (down.pointerType === "touch" || down.button) return;
    const place = ({ clientX, clientY }) => {
      const { left, top, width, height } = picture.getBoundingClientRect();
      return [(clientX - left) / width, (clientY - top) / height].map((n) => Math.min(Math.max(n, 0), 1));
    };
    const [x, y] = place(down);
    const boxTo = (event) => {
      const [toX, toY] = place(event);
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
      showSelection(response.ok ? await response.text() : "");
    };
  });
}
