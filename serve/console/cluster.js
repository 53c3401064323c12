// The operator's pages: names, counts and positions, and no app's data.

import { address, badge, count, h, link, row, table } from "./dom.js"
import { parkedList } from "./parked.js"
import { get } from "./session.js"
import { polled } from "./show.js"

const TONES = { leader: "accent", follower: "plain", asleep: "plain", down: "bad" }

export async function clusterPage([tab], signal) {
  const parked = tab === "parked"
  return [
    h("h1", "Cluster"),
    h(
      "nav.tabs",
      { "aria-label": "Cluster" },
      link(address("cluster"), !parked, "Status"),
      link(address("cluster", "parked"), parked, "Parked"),
    ),
    await (parked ? parkedList("ops") : polled(signal, () => get("ops/status"), status)),
  ]
}

function status({ nodes, coordinator, directory, apps }) {
  const groups = [{ app: "(directory)", settled: true, ...directory }, ...apps]
  const asleep = apps.filter((app) => app.asleep).length
  const names = nodes.map((each) => each.node)
  return [
    h(
      "div.nodes",
      nodes.map((node) => nodeCard(node, apps)),
    ),
    h(
      "div.bar",
      h("h2", "Replicas"),
      !coordinator.pid && badge("the coordinator is silent", "bad"),
      h(
        "span.quiet.end",
        `${count(apps.length, "app")}, ${asleep} asleep. The numbers are applied indexes.`,
      ),
    ),
    table(
      ["App", "Status", "Term", ...names, "Outbox", "Parked"],
      groups.map((group) => groupRow(group, names)),
    ),
  ]
}

function nodeCard({ node, url, alive, drained, lost }, apps) {
  const held = apps.filter((app) => app.replicas.some((replica) => replica.node === node))
  const led = apps.filter((app) => app.leader === node)
  return h(
    "div.card.padded.stack.tight",
    h(
      "div.bar",
      h("h2", node),
      alive ? badge("up", "good") : badge(lost ? "lost" : "down", "bad"),
      drained && badge("drained", "warn"),
    ),
    h("code.quiet", url),
    h("span", `${count(held.length, "replica")}, leading ${led.length}`),
  )
}

function groupRow(group, nodes) {
  const most = (field) => Math.max(0, ...group.replicas.map((replica) => replica[field] ?? 0))
  const on = (node) => group.replicas.find((replica) => replica.node === node)
  return row(
    h("span.strong", group.app),
    standing(group),
    group.term,
    ...nodes.map((node) => on(node) && replicaCell(on(node), most("commitIndex"))),
    most("outbox"),
    most("parked") > 0 ? badge(most("parked"), "warn") : 0,
  )
}

function standing({ asleep, leader, settled }) {
  if (asleep) return badge("asleep")
  if (!leader) return badge("no leader", "bad")
  return settled ? badge("awake", "good") : badge("moving", "warn")
}

function replicaCell({ role, appliedIndex, problem }, committed) {
  const lag = committed - (appliedIndex ?? committed)
  return [
    h(
      "div.replica",
      badge(role, TONES[role] ?? "warn"),
      appliedIndex,
      lag > 0 && badge(`${lag} behind`, "warn"),
    ),
    problem && h("p.quiet.prose", problem),
  ]
}
