// Building the page. Whatever comes from the cluster becomes a text node, never markup.

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child !== null && child !== undefined && child !== false));
  return made;
}

// The part of the address after `#` says what is shown, so that links and the back button work.
export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function addressOf(parts) {
  const { tenant } = place();
  return `#${new URLSearchParams({ ...(tenant && { tenant }), ...parts })}`;
}

export const link = (parts, text, className = "") => element("a", { href: addressOf(parts), className }, text);
export const faint = (text) => element("p", { className: "faint" }, text);
export const card = (title, ...body) => element("section", {}, element("h2", {}, title), ...body);

export function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, element("thead", {}, row("th", headings)), element("tbody", {}, rows.map((cells) => row("td", cells))));
}

export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value);
  return element("dl", {}, given.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

// Changes only what differs, so that a selection or a click survives the next refresh.
export function update(shown, wanted) {
  wanted.forEach((node, at) => {
    const old = shown.childNodes[at];
    if (!old) shown.append(node);
    else if (!old.cloneNode().isEqualNode(node.cloneNode())) old.replaceWith(node);
    else update(old, [...node.childNodes]);
  });
  while (shown.childNodes.length > wanted.length) shown.lastChild.remove();
}

export const count = (number) => Math.round(number).toLocaleString("en");

export function size(bytes) {
  const [scale, unit] = bytes >= 1e9 ? [1e9, "GB"] : [1e6, "MB"];
  return `${(bytes / scale).toFixed(1)} ${unit}`;
}

export function span(seconds) {
  const units = [[86400, "days"], [3600, "h"], [60, "min"], [1, "s"]];
  const [scale, unit] = units.find(([length]) => seconds >= 2 * length) ?? units.at(-1);
  return `${(seconds / scale).toFixed(seconds < 10 ? 1 : 0)} ${unit}`;
}
