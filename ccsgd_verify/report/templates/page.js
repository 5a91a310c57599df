"use strict";
const filter = document.getElementById("filter");
if (filter) {
  const [search, verdict, shown] = ["input", "select", "output"].map((tag) => filter.querySelector(tag));
  const cases = [...document.querySelectorAll(".case")];
  const texts = cases.map((c) => `${c.dataset.id} ${c.firstElementChild.textContent}`.toLowerCase());

  const apply = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    cases.forEach((c, i) => {
      const hasVerdict = !verdict.value || c.dataset.statuses.split(" ").includes(verdict.value);
      c.hidden = !(hasVerdict && words.every((word) => texts[i].includes(word)));
    });
    for (const subject of document.querySelectorAll(".subject")) {
      subject.hidden = !subject.querySelector(".case:not([hidden])");
    }
    shown.textContent = `Showing ${cases.filter((c) => !c.hidden).length} of ${cases.length}`;
  };

  const reveal = (hash) => {
    const target = cases.find((c) => `#${c.id}` === hash);
    if (!target) return;
    if (target.hidden) {
      search.value = verdict.value = "";
      apply();
    }
    target.open = true;
    target.scrollIntoView();
  };

  filter.addEventListener("input", apply);
  for (const button of filter.querySelectorAll("button")) {
    button.addEventListener("click", () => cases.forEach((c) => (c.open = Boolean(button.dataset.open))));
  }
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (!link) return;
    // In a notebook's frame, following the link would load the notebook into the frame.
    if (location.protocol === "about:") event.preventDefault();
    reveal(link.getAttribute("href"));
  });
  filter.hidden = false;
  apply();
  reveal(location.hash);
}
