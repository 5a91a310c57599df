"use strict";

// Copying. The Clipboard API is refused in a notebook's frame and over plain http; a selection can be copied anywhere.
for (const button of document.querySelectorAll(".command button")) {
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  button.hidden = false;
}

// Filtering.
const filter = document.getElementById("filter");
const listTop = filter.previousElementSibling;
const [search, verdict, claim, differing, count] = filter.querySelectorAll("input, select, output");
const longOverview = document.querySelector("#evidence #overview");
// Without case or accents. Upper case, because it also makes ß and ss alike.
const plain = (text) => text.normalize("NFKD").replace(/\p{Diacritic}/gu, "").toUpperCase();
const cases = [...document.querySelectorAll(".case")].map((card) => {
  const name = plain(`${card.querySelector(".name").textContent} ${card.dataset.id}`);
  const messages = [...card.querySelectorAll("summary .text, .runs .text")].map((message) => message.textContent);
  return { card, name, text: `${name} ${plain(messages.join(" "))}` };
});

function matching(query) {
  const words = plain(query).split(/[\s:/]+/);
  const holdsAll = (text) => words.every((word) => text.includes(word));
  // "tanh: identity" names a case. Subjects with longer names, and messages that mention it, are not wanted.
  const subject = plain(query).match(/^\s*(.+?)\s*[:/]/)?.[1];
  const named = cases.filter(({ name }) => subject && name.startsWith(`${subject}:`) && holdsAll(name));
  return new Set(named.length ? named : cases.filter(({ text }) => holdsAll(text)));
}

function applyFilter() {
  const matches = matching(search.value);
  const checks = document.getElementById(claim.value)?.dataset.checks.split(" ");
  for (const entry of cases) {
    const { statuses, differs, check } = entry.card.dataset;
    const hasVerdict = !verdict.value || statuses.split(" ").includes(verdict.value);
    const hasClaim = !checks || checks.includes(check);
    entry.card.hidden = !(matches.has(entry) && hasVerdict && hasClaim && (!differing.checked || differs !== undefined));
  }
  for (const subject of document.querySelectorAll(".subject")) {
    subject.hidden = !subject.querySelector(".case:not([hidden])");
  }
  if (longOverview) longOverview.hidden = Boolean(search.value || verdict.value || checks || differing.checked);
  count.textContent = `Showing ${cases.filter(({ card }) => !card.hidden).length} of ${cases.length}`;
  measureFilter();
}

function setFilter({ text = "", status = "", about = "", onlyDiffering = false }) {
  claim.value = about;
  search.value = text;
  verdict.value = status;
  differing.checked = onlyDiffering;
  applyFilter();
}

function measureFilter() {
  filter.parentElement.style.setProperty("--filter-height", `${filter.offsetHeight}px`);
}

// History. Each entry keeps its filter and the link by which it was left, so that Back restores both.
const links = [...document.links];

function remember(link) {
  const state = { text: search.value, status: verdict.value, about: claim.value, onlyDiffering: differing.checked, link: links.indexOf(link) };
  history.replaceState(state, "");
}

function goTo(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target?.id === "differences") setFilter({ onlyDiffering: true });
  if (target?.dataset.checks) setFilter({ about: target.id });
  if (target?.hidden) setFilter({});
  if (target?.matches(".case")) target.open = true;
  (target?.matches(".case") ? target.firstElementChild : target)?.focus({ preventScroll: true });
  target?.scrollIntoView();
  remember();
}

function arrive() {
  if (!history.state) return goTo(location.hash);
  setFilter(history.state);
  document.querySelector(".case:target")?.setAttribute("open", "");
  links[history.state.link]?.focus({ preventScroll: true });
}

for (const link of links) {
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    remember(link);
    // The new entry comes before any scrolling, or the old one would keep the new position. In a notebook's frame
    // there is none: it would load the notebook into the frame.
    if (location.protocol !== "about:") location.hash = link.getAttribute("href");
    goTo(link.getAttribute("href"));
  });
}
filter.addEventListener("input", () => {
  applyFilter();
  // The list has shrunk under a reader who was far down it, so its first match is now above the screen.
  if (listTop.getBoundingClientRect().top < 0) listTop.scrollIntoView();
  remember();
});
for (const button of filter.querySelectorAll("button")) {
  button.addEventListener("click", () => cases.forEach(({ card }) => (card.open = Boolean(button.dataset.open))));
}
addEventListener("resize", measureFilter);
addEventListener("popstate", arrive);
filter.hidden = false;
applyFilter();
arrive();
