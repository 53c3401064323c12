// A method's arguments: as fields or as JSON, with nothing lost on the way between the two.

import { fill, h } from "./dom.js"
import { Mistake, anyJson, editor, holds } from "./editors.js"

/** If there is a mistake, `read` points at it, and gives undefined. */
export function argumentsForm(schema, initial) {
  const form = { schema, lenient: false }
  const node = h("div")
  const raw = h("input", { type: "checkbox", onchange: change })
  let current

  function leniently(work) {
    form.lenient = true
    try {
      return work()
    } finally {
      form.lenient = false
    }
  }

  /** Fields, unless JSON is wanted, or they can't hold all of the value. */
  function show(value) {
    current = editor(schema, value, { form, name: "", depth: 0 })
    raw.checked ||= value !== undefined && !leniently(() => holds(current, value))
    if (raw.checked) current = anyJson(value, { form, name: "Arguments as JSON", depth: 0 })
    fill(node, current.node)
  }

  function change() {
    const toFields = !raw.checked
    const value = toFields ? read() : leniently(read)
    if (value === undefined) raw.checked = toFields
    else {
      show(value)
      if (toFields && raw.checked) point(current.node, "The fields can't hold this.")
    }
  }

  function read() {
    try {
      return current.read()
    } catch (error) {
      if (!(error instanceof Mistake)) throw error
      point(error.control, error.message)
    }
  }

  show(initial)
  return { node, read, toggle: h("label.quiet.end", raw, " JSON") }
}

function point(control, message) {
  control.setCustomValidity(message)
  control.reportValidity()
  control.addEventListener("input", () => control.setCustomValidity(""), { once: true })
}
