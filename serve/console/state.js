// An app's collections, a page at a time, and whether its replicas agree.

import { address, badge, button, empty, h, isRecord, link, row, table } from "./dom.js"
import { get } from "./session.js"
import { json, load, preview } from "./show.js"

const PAGE = 50
const MAX_COLUMNS = 16

export async function stateTab(name, chosen) {
  const { collections } = await get(`apps/${name}/collections`)
  if (!collections.length) return empty("This app has no collections.")
  const collection = chosen ? collections.find((each) => each.name === chosen) : collections[0]
  const item = (each) => {
    const keys = h("span.quiet", each.keys.toLocaleString())
    return link(address("apps", name, "state", each.name), each === collection, each.name, keys)
  }
  return h(
    "div.split",
    h("nav.list", { "aria-label": "Collections" }, h("h3", "Collections"), collections.map(item)),
    collection ? await browser(name, collection) : empty(`There is no collection ${chosen}.`),
  )
}

async function browser(name, collection) {
  const [page, compared, note] = [h("div"), h("div.stack"), h("span.quiet")]
  const prefix = h("input", {
    type: "search",
    placeholder: "Key prefix",
    "aria-label": "Key prefix",
  })
  const reverse = h("input", { type: "checkbox" })
  let afters = [] // the last key of each earlier page
  let next = null
  const previous = button("Previous", () => turnTo(afters.slice(0, -1)))
  const following = button("Next", () => next !== null && turnTo([...afters, next]))
  prefix.oninput = reverse.onchange = () => turnTo([])

  function turnTo(wanted) {
    afters = wanted
    const query = new URLSearchParams({
      prefix: prefix.value,
      reverse: reverse.checked,
      limit: PAGE,
    })
    if (afters.length) query.set("after", afters.at(-1))
    next = null
    return load(page, async () => {
      const found = await get(`apps/${name}/collections/${collection.name}?${query}`)
      if (afters !== wanted) return
      next = found.next
      previous.disabled = !afters.length
      following.disabled = next === null
      note.textContent = `Page ${afters.length + 1}, at index ${found.index}`
      return found.entities.length ? entities(found.entities) : empty("There is nothing here.")
    })
  }

  const compare = () => load(compared, async () => digests(await get(`apps/${name}/digests`)))
  return h(
    "div.stack",
    h(
      "div.bar",
      prefix,
      h("label.quiet", reverse, " Last first"),
      button("Refresh", () => turnTo([...afters]), { class: "end" }),
      button("Compare replicas", compare),
    ),
    compared,
    collection.private && h("p.quiet", "This collection is private: these are only your own."),
    await turnTo([]),
    h("div.bar", previous, following, note),
  )
}

/** Records get a column for each field. */
function entities(found) {
  const values = found.map((each) => each.value)
  const fields = values.every(isRecord) ? [...new Set(values.flatMap(Object.keys))] : []
  const spread = fields.length > 0 && fields.length <= MAX_COLUMNS
  const cells = (value) =>
    spread ? fields.map((name) => Object.hasOwn(value, name) && cell(value[name])) : [cell(value)]
  const rows = found.map(({ key, value }) => entity(key, value, cells(value)))
  return table(["Key", ...(spread ? fields : ["Value"])], rows)
}

/** Its key opens the whole of it. */
function entity(key, value, cells) {
  let whole
  function onclick() {
    whole ??= h("tr.whole", h("td", { colspan: cells.length + 1 }, h("code", key), json(value)))
    opener.ariaExpanded = `${!whole.isConnected}`
    if (whole.isConnected) whole.remove()
    else line.after(whole)
  }
  const attributes = { type: "button", "aria-expanded": "false", onclick }
  const opener = h("button.key.clipped", attributes, key || '""')
  const line = row(opener, ...cells)
  return line
}

function cell(value) {
  if (typeof value === "string") return h("span.clipped", value.slice(0, 200))
  return h(value === null ? "code.clipped.quiet" : "code.clipped", preview(value))
}

function digests({ replicas, agree }) {
  const verdict = {
    true: [badge("agree", "good"), "All replicas hold the same state."],
    false: [badge("differ", "bad"), "Two replicas hold different states at the same index."],
    null: [badge("open", "warn"), "A replica is silent, or writes came between the readings."],
  }
  const rows = replicas.map(({ node, appliedIndex, rows, digest }) =>
    row(node, appliedIndex, rows, digest ? h("code", digest.slice(0, 16)) : badge("silent", "bad")),
  )
  return [h("p.bar", verdict[agree]), table(["Node", "Applied", "Rows", "Digest"], rows)]
}
