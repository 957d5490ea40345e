// One value of the review form: picks a candidate, and shows how what was typed is read.

const PAUSE_MILLISECONDS = 250;
const form = document.querySelector("#fields");
const notes = new Map();
const element = (name, properties) => Object.assign(document.createElement(name), properties);
const offersOf = (box) => [...form.querySelectorAll(`[data-about="${box.dataset.cell}"] [data-offer]`)];

// Other scripts fill a box by this event. `place` is where in the text the value stands.
form.addEventListener("fill", ({ target: box, detail: { text, place = "", exact = "", picked = "" } }) => {
  box.value = text;
  Object.assign(box.dataset, { place, exact, picked });
  box.dispatchEvent(new CustomEvent("input", { bubbles: true, detail: "filled" }));
});
const fill = (box, detail) => box.dispatchEvent(new CustomEvent("fill", { bubbles: true, detail }));

form.addEventListener("input", ({ target: box, detail }) => {
  if (!box.dataset.path) return;
  const isTyped = detail !== "filled";
  if (isTyped) Object.assign(box.dataset, { place: "", exact: "", picked: "" });
  for (const offer of offersOf(box)) offer.ariaPressed = offer.dataset.number === box.dataset.picked;
  box.dispatchEvent(new Event("choose", { bubbles: true }));
  check(box, isTyped ? PAUSE_MILLISECONDS : 0);
}, true);

form.addEventListener("click", ({ target }) => {
  const offer = target.closest("[data-offer]");
  if (!offer) return;
  const box = form.querySelector(`[data-cell="${offer.parentElement.dataset.about}"]`);
  const { offer: text, place, exact, number } = offer.dataset;
  fill(box, offer.ariaPressed === "true" ? { text: box.dataset.was } : { text, place, exact, picked: number });
  offer.scrollIntoView({ block: "nearest" });
});

// The digits belong to the chosen value: to its open question, or else to its candidates.
function assignKeys() {
  for (const each of form.querySelectorAll("[data-offer], [data-choice]")) delete each.dataset.key;
  const box = form.querySelector("[data-cell].chosen");
  if (!box) return;
  const choices = [...(notes.get(box)?.querySelectorAll("[data-choice]") ?? [])];
  (choices.length ? choices : offersOf(box)).slice(0, 9).forEach((each, index) => (each.dataset.key = index + 1));
}
document.addEventListener("chosen", assignKeys);
assignKeys();

// The form waits for `box.reading` before it is sent.
function check(box, pause) {
  const { value, dataset } = box;
  const isNew = value.trim() !== dataset.was || dataset.place;
  const isCurrent = () => box.reading === reading;
  show(box, {});
  const reading = (box.reading = (async () => {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (!isCurrent() || !isNew || !value.trim() || dataset.exact || (dataset.type ?? "text") === "text") return;
    const body = new URLSearchParams({ csrf: form.elements.csrf.value, path: dataset.path, text: value, place: dataset.place });
    // If this fails, the value is checked when it is saved.
    const response = await fetch(form.dataset.reading, { method: "POST", body }).catch(() => null);
    const answer = response?.ok ? await response.json() : {};
    // A candidate shows its value already.
    if (isCurrent()) show(box, dataset.picked ? { ...answer, read_as: null } : answer);
  })());
}

function show(box, { read_as: readAs, choices = [], problem }) {
  notes.get(box)?.remove();
  notes.delete(box);
  const question = choices.length && `“${box.value}” can be read in more than one way. Which is meant?`;
  box.setCustomValidity(problem || question || "");
  const message = problem || question || (readAs && `Read as ${readAs}`);
  if (message) {
    const note = element("div", { className: problem ? "problem" : question ? "question" : "read-as" });
    note.append(element("span", { textContent: box.closest(".grid") ? `${box.ariaLabel}: ${message}` : message }));
    choices.forEach(({ value, words }, index) => {
      const button = element("button", { type: "button" });
      if (index < 9) button.append(element("kbd", { ariaHidden: "true", textContent: index + 1 }));
      button.append(words);
      button.dataset.choice = value;
      button.onclick = () => {
        const hadFocus = document.activeElement === button;
        fill(box, { text: value, place: box.dataset.place, exact: "yes", picked: box.dataset.picked });
        show(box, { read_as: words });
        if (hadFocus) box.focus();
      };
      note.append(button);
    });
    notes.set(box, note);
    box.closest(".entry").querySelector(".readings").append(note);
  }
  assignKeys();
}

for (const box of form.querySelectorAll(".edited")) check(box, 0);
