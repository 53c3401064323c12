// Drawing values, errors and trails, and the outcome of work that takes a while.

import { badge, button, fill, h } from "./dom.js"

const PREVIEW_CHARACTERS = 160
const SHOWN_CHARACTERS = 50_000 // laying out megabytes would stall the page
const TOKEN = /("(?:[^"\\]|\\.)*":?|-?\d[\d.e+-]*|true|false|null)/
const POLL_MS = 2000

export function json(value) {
  const text = JSON.stringify(value, null, 2)
  const more = `Show all ${text.length.toLocaleString()} characters`
  const rest = text.length > SHOWN_CHARACTERS && ["…\n", button(more, () => fill(shown, text))]
  const shown = h("pre.json", coloured(text.slice(0, SHOWN_CHARACTERS)), rest)
  return shown
}

function coloured(text) {
  const kind = (token) => (token.endsWith(":") ? "name" : token[0] === '"' ? "text" : "atom")
  return text.split(TOKEN).map((part, n) => (n % 2 ? h(`span.${kind(part)}`, part) : part))
}

export const preview = (value) => JSON.stringify(value).slice(0, PREVIEW_CHARACTERS)

/** One line, which opens to the whole value. */
export function folded(value) {
  const line = h("code", coloured(preview(value)))
  if (line.textContent.length < 60) return h("span.line", line)
  const details = h("details", h("summary", line))
  details.addEventListener("toggle", () => details.append(json(value)), { once: true })
  return details
}

/** A hop that comes again shows which visit it is. With `refused`, the last one did not run. */
export function trail(hops, { refused = false } = {}) {
  const drawn = hops.map((hop, n) => {
    const visit = hops.slice(0, n + 1).filter((other) => other === hop).length
    const kind = hop.startsWith("~") ? "event" : hop.includes(".") ? "method" : "origin"
    const state = refused && n === hops.length - 1 ? "bad" : visit > 1 ? "warn" : "plain"
    const name = hop.replace(/^(~?)default\./, "$1")
    return h("li", h(`span.hop.${kind}.${state}`, name, visit > 1 && h("b", ` ×${visit}`)))
  })
  return h("ol.trail", { "aria-label": "Trail" }, drawn)
}

/** An error that was thrown, or one in the JSON form of an answer. */
export function problem(error) {
  const { code, message, details = {}, ...rest } = error
  const { appCode, trail: hops, committed } = { ...rest, ...details }
  const codes = [appCode, code].filter((each) => typeof each === "string")
  return h(
    "div.problem",
    { role: "alert" },
    h(
      "p",
      codes.map((each) => badge(each, "bad")),
      message,
    ),
    hops && trail(hops, { refused: true }),
    committed && [h("p", "These calls had committed by then:"), json(committed)],
  )
}

const latest = new WeakMap()

/** Fill `target` with what `work` gives, or with its error, unless later work has begun on it. */
export async function load(target, work) {
  const mine = Promise.resolve().then(work).catch(problem)
  latest.set(target, mine)
  target.ariaBusy = "true"
  const content = await mine
  if (latest.get(target) !== mine) return target
  target.ariaBusy = "false"
  return fill(target, content)
}

/** An element that follows `read` while the tab is in sight, until `signal` aborts. */
export async function polled(signal, read, draw) {
  const target = h("div.stack")
  let shown
  async function refresh() {
    const value = await read().catch((error) => error)
    const text = value instanceof Error ? value.message : JSON.stringify(value)
    // Drawing the same again would drop the focus and the selection.
    if (text === shown) return
    shown = text
    const left = target.querySelector(".scrolls")?.scrollLeft
    fill(target, value instanceof Error ? problem(value) : draw(value))
    target.querySelector(".scrolls")?.scrollTo({ left })
  }
  async function again() {
    if (signal.aborted) return
    if (!document.hidden) await refresh()
    setTimeout(again, POLL_MS)
  }
  await refresh()
  setTimeout(again, POLL_MS)
  return target
}
