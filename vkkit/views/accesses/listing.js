// The page's half of listing.py. The source only ever goes into textContent.

function element(tag, className, textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

function render({ model, el }) {
  const box = element("div", "vkkit-listing");
  Object.assign(box, { role: "group", ariaLabel: "source", tabIndex: -1 });
  el.append(box);
  let buttons = new Map(); // by line number

  function pick(number) {
    model.set("value", number);
    model.save_changes();
  }

  function line(tag, ...cells) {
    const made = element(tag, "vkkit-line");
    made.append(...["count", "cost", "number", "code"].map((kind, i) => element("span", `vkkit-${kind}`, cells[i])));
    return made;
  }

  function fill() {
    const rows = element("div", "vkkit-rows");
    rows.append(line("header", "count", "cost", "line", ""));
    buttons = new Map();
    for (const { number, text, count, cost, findings } of model.get("rows")) {
      const made = line(count ? "button" : "div", count, cost, number, text);
      made.classList.toggle("vkkit-faulty", findings.length > 0);
      rows.append(made, ...findings.map((finding) => element("div", "vkkit-finding", finding)));
      if (count) buttons.set(number, Object.assign(made, { onclick: () => pick(number) }));
    }
    box.replaceChildren(rows);
    mark();
  }

  function mark() {
    const picked = buttons.get(model.get("value"));
    for (const button of buttons.values())
      Object.assign(button, { ariaPressed: button === picked, tabIndex: button === picked ? 0 : -1 });
    if (!picked) return;
    const top = picked.offsetTop - box.scrollTop; // scrollIntoView would move the notebook too
    if (top < picked.offsetHeight || top + picked.offsetHeight > box.clientHeight)
      box.scrollTop = picked.offsetTop - box.clientHeight / 3;
  }

  box.addEventListener("keydown", (event) => {
    const numbers = [...buttons.keys()];
    const at = numbers.indexOf(model.get("value"));
    const to = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: numbers.length - 1 }[event.key];
    if (to === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (!(to in numbers)) return;
    pick(numbers[to]);
    buttons.get(numbers[to]).focus({ preventScroll: true });
  });

  model.on("change:rows", fill);
  model.on("change:value", mark);
  fill();
  const placed = new ResizeObserver(mark); // until it is on the page, it cannot scroll
  placed.observe(box);
  return () => placed.disconnect();
}

export default { render };
