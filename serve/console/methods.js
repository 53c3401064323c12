// Calling an app's methods.

import { eventRow } from "./activity.js"
import { address, badge, button, empty, h, link, table } from "./dom.js"
import { argumentsForm } from "./form.js"
import { confirmed } from "./passkeys.js"
import { app, get } from "./session.js"
import { json, load } from "./show.js"

const isView = (method) => ["observation", "computation"].includes(method.kind)

// By app and method, so that they outlast a look at another page.
const lastArgs = new Map()
const openCalls = new Map()

export async function methodsTab(name, chosen) {
  const methods = (await get(`apps/${name}/abi`)).methods.filter((each) => each.public)
  if (!methods.length) return empty("This app has no method that can be called over HTTP.")
  const method = chosen ? methods.find((each) => each.name === chosen) : methods[0]
  const item = (each) =>
    link(address("apps", name, "methods", each.name), each === method, each.name)
  const group = (title, some) => some.length > 0 && [h("h3", title), some.map(item)]
  const calls = methods.filter((each) => !isView(each))
  return h(
    "div.split",
    h(
      "nav.list",
      { "aria-label": "Methods" },
      group("Calls", calls),
      group("Views", methods.filter(isView)),
    ),
    method ? panel(name, method) : empty(`There is no method ${chosen}.`),
  )
}

function panel(name, method) {
  const endpoint = `${name}.${method.name}`
  const editor = argumentsForm(method.args, lastArgs.get(endpoint))
  const outcome = h(
    "div.stack.outcome",
    { "aria-live": "polite" },
    empty("The answer will show here."),
  )

  async function run(send) {
    const args = outcome.ariaBusy === "true" ? undefined : editor.read()
    if (args === undefined) return
    lastArgs.set(endpoint, args)
    await load(outcome, () => send(args))
    outcome.firstChild.scrollIntoView({ block: "nearest" })
  }

  /** After a TIMEOUT, the same call goes under the same key, and so takes effect once. */
  async function call(args) {
    const same = `${endpoint} ${JSON.stringify(args)}`
    const idempotencyKey = openCalls.get(same) ?? crypto.randomUUID()
    const send = (confirm) => app(name).intent(method.name, args, { idempotencyKey, confirm })
    try {
      const { index, result, events = [], receipt } = await confirmed(send)
      openCalls.delete(same)
      const emitted = events.length > 0 && table(["Event", "Kind", "Data"], events.map(eventRow))
      return [answer(result, `index ${index} on ${receipt.node}`), emitted]
    } catch (error) {
      if (error.code === "TIMEOUT") openCalls.set(same, idempotencyKey)
      throw error
    }
  }

  const dryRun = async (args) => answer(await app(name).view(method.name, args), "nothing was kept")

  function onsubmit(event) {
    event.preventDefault()
    run(call)
  }

  const form = h(
    "form.card.padded.stack",
    { onsubmit, novalidate: true },
    h(
      "div.bar",
      h("h2", h("code", method.name)),
      badge(method.kind),
      method.confirm && badge("passkey", "warn"),
    ),
    method.doc !== "" && h("p.quiet.prose", method.doc),
    editor.node,
    h(
      "div.bar",
      h("button.primary", isView(method) ? "View" : "Call"),
      !isView(method) &&
        !method.confirm &&
        button("Dry run", () => run(dryRun), { title: "Run it, and keep no change" }),
      editor.toggle,
    ),
  )
  return h("div.pair", form, outcome)
}

const answer = (result, note) =>
  h(
    "div.card.padded.stack.answer",
    h("div.bar", h("h2", "Result"), h("span.quiet.end", note)),
    json(result),
  )
