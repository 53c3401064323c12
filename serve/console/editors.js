// An editor for each kind of JSON Schema. It is `{node, read}`, and `read` gives its value.
//
// A place says where an editor stands: `{form, name, depth, blank}`. With `blank`, it may be left
// empty, and then gives `blank.value`, which is null, or undefined to be left out.

import { button, fill, h, isRecord } from "./dom.js"

const MAX_DEPTH = 8 // a recursive type may have no end
const EXAMPLES = { "date-time": "2030-01-31T09:00:00Z", date: "2030-01-31", time: "09:00:00" }

export class Mistake extends Error {
  constructor(control, message) {
    super(message)
    this.control = control
  }
}

/** While the form is `lenient`, what was typed stands in for the value. */
function refuse(place, control, message, typed) {
  if (place.form.lenient) return typed || null
  throw new Mistake(control, message)
}

/** Whether an editor gives this very value. */
export function holds({ read }, value) {
  const byName = ([one], [other]) => (one < other ? -1 : 1)
  const sorted = (_, v) => (isRecord(v) ? Object.fromEntries(Object.entries(v).sort(byName)) : v)
  try {
    return JSON.stringify(read(), sorted) === JSON.stringify(value, sorted)
  } catch (error) {
    if (error instanceof Mistake) return false
    throw error
  }
}

const resolve = (schema, root) =>
  schema.$ref ? (root.$defs?.[lastPart(schema.$ref)] ?? {}) : schema
const lastPart = (reference) => reference.split("/").pop()

const inside = (place, step, blank) => ({
  name: `${place.name} ${step}`.trim(),
  form: place.form,
  depth: place.depth + 1,
  blank,
})

export function editor(given, value, place) {
  const schema = resolve(given, place.form.schema)
  if (place.depth > MAX_DEPTH) return anyJson(value, place)
  if (schema.anyOf) return union(schema, value, place)
  if (schema.enum) return choice(schema.enum, value, place)
  switch (schema.type) {
    case "null":
      return { node: h("span"), read: () => null }
    case "boolean":
      return choice([false, true], value, place)
    case "string":
      return text(schema, value, place)
    case "integer":
    case "number":
      return number(schema, value, place)
    case "array":
    case "object":
      return place.blank ? optional(schema, value, place) : compound(schema, value, place)
    default:
      return anyJson(value, place)
  }
}

function compound(schema, value, place) {
  if (schema.properties) return record(schema, isRecord(value) ? value : {}, place)
  if (schema.type === "object") return mapping(schema, isRecord(value) ? value : {}, place)
  const items = Array.isArray(value) ? value : []
  if (schema.prefixItems) return tuple(schema.prefixItems, items, place)
  const item = (each, n) => editor(schema.items ?? {}, each, inside(place, n))
  return rows(items, item, place)
}

/** Enter submits, and Shift-Enter begins a line. */
function textBox(initial, place, parse, hint) {
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return
    if (!place.depth && !event.ctrlKey && !event.metaKey) return // the JSON of all the arguments
    event.preventDefault()
    node.form.requestSubmit()
  }
  const placeholder = place.blank?.hint ?? hint
  const attributes = { rows: 1, spellcheck: "false", "aria-label": place.name, placeholder }
  const node = h("textarea", { ...attributes, onkeydown }, initial)
  return { node, read: () => (place.blank && !node.value ? place.blank.value : parse(node)) }
}

function text(schema, value, place) {
  const initial = typeof value === "string" ? value : ""
  return textBox(initial, place, (node) => node.value, EXAMPLES[schema.format])
}

function number({ type }, value, place) {
  const whole = type === "integer"
  return textBox(["number", "string"].includes(typeof value) ? `${value}` : "", place, (node) => {
    const found = node.value.trim() ? Number(node.value) : NaN
    if (whole ? Number.isSafeInteger(found) : Number.isFinite(found)) return found
    const wanted = whole ? "a whole number, below 2⁵³ in size" : "a number"
    return refuse(place, node, `Give ${wanted}.`, node.value)
  })
}

export function anyJson(value, place) {
  // JSON.parse makes Infinity of 1e999, which would then be sent as null.
  function finite(_, each) {
    if (each === Infinity || each === -Infinity) throw new Error("a number is too large")
    return each
  }
  function parse(node) {
    try {
      return JSON.parse(node.value, finite)
    } catch (error) {
      return refuse(place, node, `Give JSON, with text in quotes (${error.message}).`, node.value)
    }
  }
  return textBox(JSON.stringify(value, null, 2) ?? "", place, parse, "JSON")
}

/** `valueOf` takes the number of what is chosen. */
function menu(labels, chosen, place, valueOf) {
  const option = (label, n) => h("option", { selected: n - 1 === chosen }, label)
  const node = h(
    "select",
    { "aria-label": place.name },
    [place.blank?.hint ?? "choose", ...labels].map(option),
  )
  function read() {
    if (node.selectedIndex > 0) return valueOf(node.selectedIndex - 1)
    return place.blank ? place.blank.value : refuse(place, node, "Choose one.")
  }
  return { node, read }
}

function choice(options, value, place) {
  const chosen = options.length === 1 && !place.blank ? 0 : options.indexOf(value)
  return menu(options.map(String), chosen, place, (n) => options[n])
}

function union({ anyOf, default: otherwise = null }, value, place) {
  let options = anyOf.flatMap((each) => each.anyOf ?? [each])
  // A blank will do for null, unless it stands for a default that is something else.
  if (otherwise === null && options.some((each) => each.type === "null")) {
    options = options.filter((each) => each.type !== "null")
    place = { ...place, blank: place.blank ?? { value: null, hint: "null" } }
  }
  if (options.length === 1) return editor(options[0], value, place)

  const build = (option, given) => editor(option, given, inside(place, "value"))
  const fits = (option) => holds(build(option, value), value)
  const chosen = value === undefined ? -1 : options.findIndex(fits)
  const { node, read } = menu(options.map(typeName), chosen, place, () => inner.read())
  let inner = chosen >= 0 && build(options[chosen], value)
  const slot = h("div", inner.node)
  node.onchange = () => {
    inner = node.selectedIndex > 0 && build(options[node.selectedIndex - 1])
    fill(slot, inner.node)
  }
  return { node: h("div.stack.tight", node, slot), read }
}

/** Its editor is made only when it is wanted, which is where a recursive type ends. */
function optional(schema, value, place) {
  let inner
  const slot = h("div")
  const checked = value !== undefined && value !== null
  const box = h("input", { type: "checkbox", checked, "aria-label": `Give ${place.name}` })
  const hint = h("span")
  box.onchange = () => {
    if (box.checked) inner ??= compound(schema, value, place)
    fill(hint, box.checked ? " given" : ` ${place.blank.hint}`)
    fill(slot, box.checked && inner.node)
  }
  box.onchange()
  return {
    node: h("div.stack.tight", h("label.quiet", box, hint), slot),
    read: () => (box.checked ? inner.read() : place.blank.value),
  }
}

function record({ properties, required = [] }, value, place) {
  const fields = Object.entries(properties).map(([name, schema]) => {
    const hint = "default" in schema ? `default: ${JSON.stringify(schema.default)}` : "left out"
    const blank = required.includes(name) ? undefined : { value: undefined, hint }
    const given = Object.hasOwn(value, name) ? value[name] : undefined
    const field = editor(schema, given, inside(place, name, blank))
    const label = h("div.label", h("code", name), h("span.quiet", typeName(schema)))
    return { name, field, node: h("div.field", label, field.node) }
  })
  function read() {
    const pairs = fields.map(({ name, field }) => [name, field.read()])
    return Object.fromEntries(pairs.filter(([, each]) => each !== undefined))
  }
  const nodes = fields.length ? fields.map((each) => each.node) : h("p.quiet", "Nothing to give.")
  return { node: h(place.depth ? "div.stack.nested" : "div.stack", nodes), read }
}

function tuple(schemas, items, place) {
  const parts = schemas.map((schema, n) => editor(schema, items[n], inside(place, n + 1)))
  const nodes = parts.map((part) => part.node)
  return { node: h("div.parts", nodes), read: () => parts.map((part) => part.read()) }
}

function mapping({ propertyNames = { type: "string" }, additionalProperties }, value, place) {
  function pair([name, each] = [], n) {
    const key = editor(propertyNames, name, inside(place, `${n} key`))
    const item = editor(additionalProperties ?? {}, each, inside(place, `${n} value`))
    key.node.placeholder ||= "key"
    item.node.placeholder ||= "value"
    return { node: h("div.parts", key.node, item.node), read: () => [key, item.read()] }
  }
  const pairs = rows(Object.entries(value), pair, place)
  function read() {
    const found = new Map()
    for (const [key, item] of pairs.read()) {
      if (found.has(key.read())) throw new Mistake(key.node, "This key is given twice.")
      found.set(key.read(), item)
    }
    return Object.fromEntries(found)
  }
  return { node: pairs.node, read }
}

/** Editors that can be added and removed. `make` takes a value and a number. */
function rows(values, make, place) {
  const editors = new Set()
  const more = button("Add", () => add().querySelector("textarea, select, input, button").focus(), {
    "aria-label": `Add to ${place.name}`,
  })
  const node = h("div.stack.tight.rows", more)
  let made = 0
  function add(value) {
    const one = make(value, ++made)
    function remove() {
      editors.delete(one)
      line.remove()
      more.focus()
    }
    const line = h(
      "div.row",
      one.node,
      button("×", remove, { "aria-label": `Remove ${place.name} ${made}` }),
    )
    editors.add(one)
    more.before(line)
    return line
  }
  values.forEach((value) => add(value))
  return { node, read: () => [...editors].map((each) => each.read()) }
}

function typeName(schema) {
  if (schema.$ref) return lastPart(schema.$ref)
  if (schema.anyOf) return schema.anyOf.map(typeName).join(" or ")
  if (schema.enum) return "choice"
  if (schema.prefixItems) return `[${schema.prefixItems.map(typeName).join(", ")}]`
  if (schema.items) return `list of ${typeName(schema.items)}`
  if (schema.additionalProperties) return `map of ${typeName(schema.additionalProperties)}`
  return `${schema.title ?? schema.format ?? schema.contentEncoding ?? schema.type ?? "any"}`
}
