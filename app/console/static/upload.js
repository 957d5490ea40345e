// Gathers dropped or chosen files, and sends them one at a time once Send is pressed.
// A row's class is its state: ready, sending, stored, refused, or locked (it needs a password).

const form = document.querySelector("#upload");
const { extractor, locale } = form.elements;
const [picker, batch, send, stop, tally, halted, refusals, uploads] = [
  "[type=file]", "#batch", "#send", "#stop", "#tally", "#halted", "#refusals", "#uploads",
].map((selector) => form.querySelector(selector));
// These refusals are no fault of the file, and every later one would meet them too.
const BOXES = { unknown_locale: locale, unknown_extractor: extractor, extractor_retired: extractor };
const HALTING_STATUSES = [0, 401, 403, 409, 429, 502, 503, 504, 507];
const LAST_CHOICE = `extractor ${form.action} ${form.dataset.person}`;

let isSending = false;
let isStopping = false;

const rows = (selector) => [...batch.querySelectorAll(`li:is(${selector})`)];
const password = (row) => row.querySelector("input");
const sendable = () => [...rows(".locked").filter((row) => password(row).value), ...rows(".ready")];

if ([...(extractor.options ?? [])].some((each) => each.value === localStorage[LAST_CHOICE])) {
  extractor.value = localStorage[LAST_CHOICE];
}
picker.addEventListener("change", () => {
  add(picker.files);
  picker.value = "";
});
// The whole page accepts drops; otherwise a near miss would make the browser open the file.
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    form.classList.toggle("over", type === "dragover");
    if (type === "drop") add(event.dataTransfer.files);
  });
}
form.addEventListener("input", ({ target }) => {
  target.removeAttribute("aria-invalid");
  showTally();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!isSending && sendable().length && extractor.reportValidity()) sendAll();
});
stop.addEventListener("click", () => (isStopping = true));
addEventListener("beforeunload", (event) => {
  if (rows(".ready, .sending, .locked").length) event.preventDefault();
});

function add(files) {
  for (const file of [...files]) {
    const row = form.querySelector("template").content.firstElementChild.cloneNode(true);
    // With one key for all attempts, a file whose answer was lost is not stored twice.
    Object.assign(row, { file, key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
    row.querySelector("bdi").textContent = file.name;
    password(row).ariaLabel = `Password of ${file.name}`;
    const remove = row.querySelector("button");
    remove.ariaLabel = `Remove ${file.name}`;
    remove.addEventListener("click", () => {
      const neighbour = row.nextElementSibling ?? row.previousElementSibling;
      row.remove();
      showTally();
      (neighbour?.querySelector("button") ?? picker).focus();
    });
    if (file.size > form.dataset.maxBytes) setState(row, "refused", "It is over the limit. Split it, or save a smaller copy.");
    else setState(row, "ready", "Not sent yet");
  }
  showTally();
}

function setState(row, state, text) {
  const list = state === "refused" || state === "locked" ? refusals : uploads;
  row.className = state;
  row.querySelector(".outcome").textContent = text;
  row.querySelector("label").hidden = state !== "locked";
  if (row.parentNode !== list) list.append(row);
}

function showTally() {
  const counts = { "on record": ".stored", refused: ".refused, .locked", "not sent yet": ".ready, .sending" };
  const parts = Object.entries(counts).map(([words, selector]) => [rows(selector).length, words]);
  const count = sendable().length;
  tally.textContent = parts.filter(([number]) => number).map((part) => part.join(" ")).join(", ");
  const how = !extractor.value ? "" : extractor.value.match(/^auto:?$/) ? " to be sorted" : ` as ${extractor.value}`;
  send.textContent = `Send ${count} ${count === 1 ? "file" : "files"}${how}`;
  send.hidden = isSending || !count;
  stop.hidden = !isSending;
  batch.hidden = !tally.textContent;
}

async function sendAll() {
  // Files that are added meanwhile, and later changes to the boxes, wait for the next Send.
  const [chosen, query] = [sendable(), new URLSearchParams(new FormData(form))];
  if (extractor.options) localStorage[LAST_CHOICE] = extractor.value;
  [isSending, isStopping, halted.hidden] = [true, false, true];
  showTally();
  tally.focus();
  // The page's own token may be from an earlier session.
  const token = await fetch(form.dataset.token).then((found) => (found.ok ? found.text() : ""), () => "");
  for (const row of chosen) {
    if (row.isConnected && !isStopping) settle(row, await post(row, query, token));
    showTally();
  }
  isSending = false;
  showTally();
}

function post(row, query, token) {
  const body = new FormData();
  if (password(row).value) body.append("password", password(row).value);
  body.append("file", row.file);
  // Unlike fetch, this reports an upload's progress.
  const request = new XMLHttpRequest();
  request.open("POST", `${form.action}?${query}`);
  request.responseType = "json";
  request.setRequestHeader("X-CSRF-Token", token);
  request.setRequestHeader("Idempotency-Key", row.key);
  request.upload.onprogress = ({ loaded, total }) =>
    setState(row, "sending", loaded < total ? `Sending, ${Math.floor((100 * loaded) / total)}%` : "Reading");
  setState(row, "sending", "Sending");
  return new Promise((resolve) => {
    request.onloadend = () => resolve(request);
    request.send(body);
  });
}

function settle(row, { status, response }) {
  const { code, detail = `The server answered ${status}.`, document_id } = response ?? {};
  const cause = detail.replace(`${row.file.name}: `, "");
  if (status === 202) {
    setState(row, "stored", "On record");
    row.querySelector("a").href = `${form.action}/${document_id}`;
    document.dispatchEvent(new Event("uploaded"));
  } else if (code in BOXES || HALTING_STATUSES.includes(status)) {
    setState(row, "ready", "Not sent yet");
    halt(status ? detail : `The server cannot be reached, or ${row.file.name} cannot be read.`, status, BOXES[code]);
  } else if (code === "encrypted" && /PDF needs a password|not open the PDF/.test(cause)) {
    setState(row, "locked", password(row).value ? "That password does not open it." : "It needs a password, which is not kept.");
    password(row).value = "";
  } else {
    setState(row, "refused", `Refused: ${cause}`);
  }
}

function halt(detail, status, box) {
  isStopping = true;
  halted.firstChild.textContent = `${detail.replace(/\.?$/, ".")} The files are still here, to send again.`;
  halted.querySelector("a").hidden = status !== 401;
  halted.hidden = false;
  box?.setAttribute("aria-invalid", "true");
  box?.setAttribute("aria-errormessage", halted.id);
  box?.focus();
}
