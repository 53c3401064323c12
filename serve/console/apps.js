// The list of apps, and the frame around the pages of one.

import { eventsTab, logsTab } from "./activity.js"
import { address, badge, empty, h, link, row, table } from "./dom.js"
import { methodsTab } from "./methods.js"
import { parkedList } from "./parked.js"
import { get } from "./session.js"
import { load, polled } from "./show.js"
import { stateTab } from "./state.js"

const TABS = [
  { name: "methods", title: "Methods", draw: methodsTab },
  { name: "state", title: "State", draw: stateTab, managed: true },
  { name: "events", title: "Events", draw: eventsTab },
  { name: "logs", title: "Logs", draw: logsTab, managed: true },
  { name: "parked", title: "Parked", draw: (app) => parkedList(`apps/${app}`), managed: true },
]

/** The list asks only the directory, so it wakes no app. */
export async function appsPage(at, signal) {
  if (at[0]) return appPage(at, signal)
  return [h("h1", "Apps"), await polled(signal, () => get("apps"), list)]
}

function list({ apps }) {
  if (!apps.length) {
    return empty("This account reaches no app yet. Try ", h("code", "shoal deploy app.py"), ".")
  }
  const rows = apps.map((app) =>
    row(
      h("a.strong", { href: address("apps", app.name) }, app.name),
      app.asleep ? badge("asleep") : badge("awake", "good"),
      app.organization ?? app.owner,
      app.access,
      app.replicas.join(", "),
      bundle(app),
    ),
  )
  return table(["App", "Status", "Owner", "Access", "Replicas", "Bundle"], rows)
}

const bundle = (app) => h("code.quiet", { title: app.bundle }, app.bundle.slice(0, 10))

async function appPage([name, tabName = "methods", chosen], signal) {
  const [app, graph] = await Promise.all([get(`apps/${encodeURIComponent(name)}`), get("graph")])
  const tabs = TABS.filter((tab) => !tab.managed || graph.apps.includes(app.name))
  const tab = tabs.find((each) => each.name === tabName)
  const facts = {
    Owner: app.organization ?? app.owner,
    Access: app.access,
    Replicas: app.replicas.join(", "),
    Bundle: bundle(app),
  }
  const fact = ([term, value]) => h("div", h("dt", term), h("dd", value))
  const tabLink = (each) => link(address("apps", app.name, each.name), each === tab, each.title)
  return [
    h("div.heading", h("h1", app.name), h("dl.facts", Object.entries(facts).map(fact))),
    h("nav.tabs", { "aria-label": "App" }, tabs.map(tabLink)),
    await load(h("div.stack"), () =>
      tab ? tab.draw(app.name, chosen, signal) : empty("This account has no such page here."),
    ),
  ]
}
