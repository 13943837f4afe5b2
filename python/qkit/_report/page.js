// Sorts, filters and groups the table of layers.
(() => {
  const [filter, group, shown] = ["filter", "group", "shown"].map(id => document.getElementById(id));
  const body = document.querySelector("tbody"), headings = [...document.querySelectorAll("thead th")];
  const OWN = 4, TIME = 11;

  const rows = [...body.rows].map(element => {
    const name = element.querySelector(".name").textContent;
    return {
      element,
      keys: [...element.cells].map(cell => "key" in cell.dataset ? +cell.dataset.key : cell.textContent),
      text: [...element.cells].slice(1, OWN).map(cell => cell.textContent).join(" ").toLowerCase(),
      // The start of a name such as /layer1/layer1.0/conv1/Conv, or the stem of conv_12.
      module: name.match(/^\/?[^/]+(\/[^/]+(?=\/))?(?=\/)/)?.[0] ?? name.replace(/[_.]?\d+$/, ""),
      ops: element.querySelector("small").textContent,
      precision: element.cells[2].textContent,
    };
  });
  let column = 0, direction = 1;

  // A cell without a figure comes last.
  function compare(first, second) {
    const a = first.keys[column], b = second.keys[column];
    return (a === "") - (b === "") || direction * ((a > b) - (a < b));
  }

  function summarize(title, members) {
    const worst = members.reduce((a, b) => b.keys[OWN] < a.keys[OWN] ? b : a);
    const time = members.reduce((sum, row) => sum + row.keys[TIME], 0);
    const row = document.createElement("tr"), cell = row.appendChild(document.createElement("th"));
    row.className = "group";
    cell.colSpan = headings.length;
    cell.textContent = `${title}: ${members.length} of the layers, own dB down to ` +
      `${worst.element.cells[OWN].textContent}, ${time.toFixed(1)} µs`;
    return row;
  }

  function arrange() {
    const words = filter.value.toLowerCase().split(" ");
    const kept = rows.filter(row => words.every(word => row.text.includes(word))).sort(compare);
    const groups = new Map();
    for (const row of kept) {
      const title = row[group.value];
      if (!groups.has(title)) groups.set(title, []);
      groups.get(title).push(row);
    }
    body.replaceChildren();
    for (const [title, members] of groups) {
      if (title !== undefined) body.append(summarize(title, members));
      for (const row of members) body.append(row.element);
    }
    shown.textContent = `${kept.length} of ${rows.length} layers`;
  }

  headings.forEach((heading, index) => heading.addEventListener("click", () => {
    direction = index === column ? -direction : 1;
    headings[column].removeAttribute("aria-sort");
    column = index;
    heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    arrange();
  }));
  filter.addEventListener("input", arrange);
  group.addEventListener("change", arrange);
})();
