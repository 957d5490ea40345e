// The pages of extractors: forms that take a while, and the editor's rows.

// Delegated, since polling replaces some of these forms.
document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.dataset.working) return;
  if (submitter.ariaDisabled) return event.preventDefault();
  const label = submitter.textContent;
  Object.assign(submitter, { ariaDisabled: "true", textContent: form.dataset.working });
  addEventListener("pageshow", () => Object.assign(submitter, { ariaDisabled: null, textContent: label }), { once: true });
});

const editor = document.querySelector("#editor");
let isEdited = editor?.hasAttribute("data-unsaved");
let isSent = false;
let action;

editor?.addEventListener("input", () => (isEdited = true));
editor?.addEventListener("click", ({ target }) => {
  if (target.dataset.add) {
    const list = target.previousElementSibling;
    list.append(document.querySelector(`#new-${target.dataset.add}`).content.cloneNode(true));
    list.lastElementChild.querySelector("[name='row:name']").focus();
  } else if (target.matches("[data-remove]")) {
    target.closest("ul").nextElementSibling.focus();
    target.closest("li").remove();
    isEdited = true;
  }
});
// Enter in a box would save a half-written version, and a version is on record for good.
editor?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("input, select")) event.preventDefault();
});

// A session that has ended is found first, since sending would lose what was typed.
editor?.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (isSent) return;
  isSent = true;
  action = event.submitter.value;
  const response = await fetch(editor.dataset.token).catch(() => null);
  isSent = document.querySelector("#unsent").hidden = Boolean(response?.ok);
  if (!isSent) return;
  editor.elements.csrf.value = await response.text();
  editor.submit();
});
editor?.addEventListener("formdata", ({ formData }) => formData.set("action", action));
addEventListener("pageshow", () => (isSent = false));
addEventListener("beforeunload", (event) => {
  if (isEdited && !isSent) event.preventDefault();
});
