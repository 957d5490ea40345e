// Uploads dropped or chosen files one at a time, and shows each one's status.

const form = document.querySelector("#upload");
let queue = Promise.resolve();
let waiting = [];

if (form) {
  const { extractor } = form.elements;
  const picker = form.querySelector("[type=file]");
  if ([...extractor.options].some((each) => each.value === localStorage.extractor)) {
    extractor.value = localStorage.extractor;
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  extractor.addEventListener("change", () => {
    localStorage.extractor = extractor.value;
    accept([]);
  });
  picker.addEventListener("change", () => {
    accept(picker.files);
    picker.value = "";
  });
  // The whole page accepts drops; otherwise a near miss would make the browser open the file.
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      form.classList.toggle("over", type === "dragover");
      if (type === "drop") accept(event.dataTransfer.files);
    });
  }
}

function accept(files) {
  waiting.push(...[...files].map((file) => ({ file, row: addRow(file.name) })));
  if (!waiting.length) return;
  if (!form.reportValidity()) {
    for (const { row } of waiting) setStatus(row, "", "Waiting for an extractor to be chosen");
    return;
  }
  const query = new URLSearchParams(new FormData(form));
  for (const { file, row } of waiting.splice(0)) {
    setStatus(row, "", "Waiting");
    queue = queue.then(() => send(file, row, query));
  }
}

function addRow(name) {
  const row = document.createElement("li");
  row.append(Object.assign(document.createElement("bdi"), { textContent: name }), document.createElement("span"));
  form.querySelector("#uploads").append(row);
  return row;
}

function setStatus(row, className, text) {
  row.className = className;
  row.lastChild.textContent = text;
}

function send(file, row, query) {
  if (file.size > form.dataset.maxBytes) {
    return setStatus(row, "refused", "It is over the limit. Split it, or save a smaller copy.");
  }
  const body = new FormData();
  body.append("file", file);
  // Unlike fetch, this reports an upload's progress.
  const request = new XMLHttpRequest();
  request.open("POST", `/console/documents?${query}`);
  request.responseType = "json";
  request.setRequestHeader("X-CSRF-Token", document.querySelector("[name=csrf]").value);
  request.upload.onprogress = ({ loaded, total }) =>
    setStatus(row, "", loaded < total ? `Sending, ${Math.floor((100 * loaded) / total)}%` : "Reading");
  return new Promise((resolve) => {
    request.onloadend = () => {
      if (request.status === 202) {
        setStatus(row, "stored", "On record");
        document.dispatchEvent(new Event("uploaded"));
      } else {
        const detail = request.response?.detail ?? "It could not be sent. Check the connection, and try again.";
        setStatus(row, "refused", `Refused: ${detail.replace(`${file.name}: `, "")}`);
      }
      resolve();
    };
    request.send(body);
  });
}
