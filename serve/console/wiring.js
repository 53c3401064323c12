// Which receivers hear which events: publishers on the left, receivers on the right.

import { address, empty, h } from "./dom.js"
import { get } from "./session.js"
import { trail } from "./show.js"

export async function wiringPage() {
  const { apps, wires, waiting, circles } = await get("graph")
  const unheard = waiting.map((each) => ({ ...each, publisher: null, event: each.on }))
  const all = [...wires, ...unheard]
  const apart = apps.filter(
    (name) => !all.some((wire) => [wire.app, wire.publisher].includes(name)),
  )
  return [
    h("h1", "Wiring"),
    h(
      "p.quiet",
      "Which receivers hear which events. A dashed wire has a condition. ",
      "Calls and tasks are chosen as an app runs, so they don't show.",
    ),
    all.length ? diagram(all) : empty("No app of this account has a receiver."),
    circles.length > 0 && [
      h("h2", "These receivers could close a circle"),
      circles.map((hops) => h("div.card.padded", trail(hops))),
    ],
    all.length > 0 && apart.length > 0 && h("p.quiet", `Not wired: ${apart.join(", ")}`),
  ]
}

function diagram(wires) {
  const left = column(wires, "publisher", "event", () => null)
  const hears = (wire) => h("span.unseen", ` hears ${wire.publisher ?? ""} ${wire.event}`)
  const right = column(wires, "app", "method", hears)
  const height = Math.max(left.height, right.height)
  const paths = wires.map((wire) => {
    const [from, to] = [left.middles.get(wire), right.middles.get(wire)]
    const tone = wire.inCircle ? "warn" : wire.publisher ? "accent" : "plain"
    const d = `M0 ${from}C.5 ${from} .5 ${to} 1 ${to}`
    return h(`path.${tone}${wire.conditional ? ".dashed" : ""}`, { d })
  })
  const box = { viewBox: `0 0 1 ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" }
  const drawing = h("div.diagram", left.node, h("svg", box, paths), right.node)
  drawing.style.setProperty("--lines", height)
  return drawing
}

/** A box for each app. Its name and each port take a line, and the gap after it half of one. */
function column(wires, appField, portField, note) {
  const middles = new Map() // of each wire's port, in lines from the top
  let line = 0
  const boxes = [...Map.groupBy(wires, (wire) => wire[appField])].map(([app, own]) => {
    line += 1
    const ports = [...Map.groupBy(own, (wire) => wire[portField])].map(([port, joined]) => {
      for (const wire of joined) middles.set(wire, line + 0.5)
      line += 1
      return h("li", { title: port }, h("code", port), note(joined[0]))
    })
    line += 0.5
    const name = app ? h("a", { href: address("apps", app) }, app) : h("span.quiet", "not deployed")
    return h("section", h("h2", name), h("ul", ports))
  })
  return { node: h(`div.${portField}s`, boxes), middles, height: line - 0.5 }
}
