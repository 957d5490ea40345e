// The review form as a whole: shows Save or Approve, adds rows, and sends what was edited.

const form = document.querySelector("#fields");
const [reason, correct, approve, approval, unsent] = ["reason", "correct", "approve", "approval", "unsent"].map((id) => document.getElementById(id));
const PICKED = "Chosen from the candidates.";
const typedReason = reason.placeholder;
const all = (selector) => [...form.querySelectorAll(selector)];
let isEdited = false;
let isSent = false;
let action;

function update() {
  for (const box of all("[data-was]")) {
    box.classList.toggle("edited", Boolean(box.value.trim() !== box.dataset.was || box.dataset.place || box.dataset.exact));
  }
  const edits = all(".edited, [type=checkbox][name]:checked");
  isEdited = edits.length > 0;
  const isOnlyPicked = isEdited && edits.every((box) => box.dataset.picked);
  reason.required = !isOnlyPicked && (isEdited || !approve);
  reason.placeholder = isOnlyPicked ? PICKED : typedReason;
  if (!approve) return;
  correct.hidden = reason.parentElement.hidden = !isEdited;
  approve.hidden = form.querySelector("#unchanged").hidden = isEdited;
}
form.addEventListener("input", update);
update();

form.addEventListener("click", ({ target }) => {
  if (!target.closest("[data-add-row]")) return;
  const entry = target.closest(".entry");
  const rows = entry.querySelector("tbody");
  rows.append(entry.querySelector("template").content.cloneNode(true));
  rows.lastElementChild.querySelector("[data-cell]").focus();
});

// Enter moves to the reason, and from there saves. It never approves: Ctrl+Enter does, once asked.
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  const isChord = event.ctrlKey || event.metaKey;
  if (!isChord && !(form.contains(event.target) && event.target.matches("input"))) return;
  event.preventDefault();
  if (event.repeat) return;
  if (approval?.matches(":popover-open")) {
    const confirm = form.querySelector("#confirm");
    return isChord ? confirm.click() : confirm.focus();
  }
  if (correct.hidden) return isChord && approve.click();
  if (isChord || event.target === reason || reason.value) form.requestSubmit(correct);
  else reason.focus();
}, true);

// A question or a session that has ended is found first, since sending would lose what was typed.
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (isSent) return;
  isSent = true;
  action = event.submitter.value;
  const response = await fetch(form.dataset.token).catch(() => null);
  if (response?.ok) form.elements.csrf.value = await response.text();
  await Promise.all(all("[data-was]").map((box) => box.reading));
  unsent.hidden = Boolean(response?.ok);
  isSent = unsent.hidden && form.reportValidity();
  if (isSent) return form.submit();
  approval?.hidePopover();
  if (!unsent.hidden) unsent.querySelector("a").focus();
});

// Send only edited values, because a long list would exceed the request size limit.
form.addEventListener("formdata", ({ formData }) => {
  formData.set("action", action);
  if (!reason.value && !reason.required) formData.set("reason", PICKED);
  for (const box of all("[name^='value:']:not(.edited)")) formData.delete(box.name);
  for (const box of all("[name^='value:'].edited, [name^='new:']")) {
    for (const note of ["place", "exact"]) formData.append(`${note}:${box.name}`, box.dataset[note]);
  }
});
addEventListener("pageshow", () => (isSent = false));
addEventListener("beforeunload", (event) => {
  if (!isSent && (isEdited || form.querySelector("#unplaced :invalid"))) event.preventDefault();
});

document.querySelector("#edit").addEventListener("click", () => form.querySelector("[data-cell].chosen")?.focus());
