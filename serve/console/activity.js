// What an app is doing: its events and its log. Neither page keeps it awake.

import { badge, empty, fill, h, row, table } from "./dom.js"
import { app, get } from "./session.js"
import { folded, polled, problem } from "./show.js"

const MAX_EVENTS = 200
const MAX_LINES = 500
const DRAW_MS = 100
const TOGETHER_S = 0.002

export const eventRow = ({ index, seq, kind, data }) =>
  row(h("code.quiet", `${index}:${seq}`), badge(kind, "accent"), folded(data))

export function eventsTab(name, _, signal) {
  const kind = h("input", { type: "search", placeholder: "Only this kind", "aria-label": "Kind" })
  const paused = h("input", { type: "checkbox", onchange: draw })
  const none = empty("No events yet. What the app sends with ctx.emit shows here at once.")
  const [trouble, list] = [h("div"), table(["Event", "Kind", "Data"], [])]
  const body = list.querySelector("tbody")
  let stream, timer
  let undrawn = []

  function draw() {
    timer = null
    if (paused.checked) return
    body.prepend(...undrawn.splice(0).reverse().map(eventRow))
    while (body.children.length > MAX_EVENTS) body.lastChild.remove()
    none.hidden = body.hasChildNodes()
    list.hidden = !none.hidden
  }

  function onEvent(event) {
    if (undrawn.push(event) > MAX_EVENTS) undrawn.shift()
    timer ??= setTimeout(draw, DRAW_MS)
  }

  function onError(error) {
    // A ring that is full has dropped its beginning, which is no news.
    const atStart = error.code === "EVENT_GAP" && !undrawn.length && !body.hasChildNodes()
    if (!atStart) fill(trouble, problem(error))
  }

  function follow() {
    stream?.close()
    undrawn = []
    fill(body)
    draw()
    if (!signal.aborted) {
      stream = app(name).events(onEvent, { from: 0, kind: kind.value || undefined, onError })
    }
  }

  kind.onchange = follow
  signal.addEventListener("abort", () => stream.close())
  follow()
  const note = h("span.quiet.end", `Live: the last ${MAX_EVENTS}, newest first`)
  return [h("div.bar", kind, h("label.quiet", paused, " Pause"), note), trouble, none, list]
}

/** Reading the log doesn't keep an app awake, but would wake it. So that is done only at first. */
export function logsTab(name, _, signal) {
  let lines
  async function read() {
    const asleep = lines !== undefined && (await get(`apps/${name}`)).asleep
    if (!asleep) lines = joined((await get(`apps/${name}/logs`)).lines.slice(-MAX_LINES)).reverse()
    return { asleep, lines }
  }
  return polled(signal, read, ({ asleep, lines }) => [
    asleep && h("p.quiet", "The app is asleep. This goes on when it wakes."),
    lines.length
      ? table(["Time", "Node", "Method", "Text"], lines.map(logRow))
      : empty("Nothing yet. What the app prints or logs shows here, newest first."),
  ])
}

/** The lines of one run stay together, and in their order. */
function joined(lines) {
  const runs = []
  for (const line of lines) {
    const last = runs.at(-1)
    const follows = last?.node === line.node && last.method === line.method
    if (follows && line.time - last.time < TOGETHER_S) last.text += `\n${line.text}`
    else runs.push(line)
  }
  return runs
}

function logRow({ time, node, method, text }) {
  const at = new Date(time * 1000)
  const clock = h("time.quiet", { title: at.toLocaleString() }, at.toLocaleTimeString())
  return row(clock, node, h("code", method), h("pre", text))
}
