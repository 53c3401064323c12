// Building elements. A string only ever becomes a text node or an attribute's value.

/** `h("a.quiet", {href, onclick}, "text", child)`. What is false or missing is left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".")
  const element = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag)
  element.classList.add(...classes)
  const attributes = isRecord(children[0]) ? children.shift() : {}
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value
    else if (isGiven(value)) element.setAttribute(name, value === true ? "" : value)
  }
  return fill(element, children)
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isGiven))
  return element
}

export const isRecord = (value) => Object.getPrototypeOf(value ?? 0) === Object.prototype

const isGiven = (value) => value !== false && value !== null && value !== undefined

/** The address of one of the console's pages. */
export const address = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`

export const link = (href, current, ...children) =>
  h("a", { href, "aria-current": current && "page" }, children)

export const button = (text, onclick, attributes) =>
  h("button", { type: "button", onclick, ...attributes }, text)

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text)

export const empty = (...text) => h("p.empty", text)

export const row = (...cells) => h("tr", ...cells.map((cell) => h("td", [cell])))

export function table(heads, rows) {
  const head = h("tr", ...heads.map((text) => h("th", { scope: "col" }, text)))
  return h("div.card.scrolls", h("table", h("thead", head), h("tbody", rows)))
}

export const count = (n, one, many = `${one}s`) => `${n.toLocaleString()} ${n === 1 ? one : many}`
