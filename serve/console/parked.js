// Messages that were given up on. The operator's have neither payload nor message.

import { badge, button, count, empty, h } from "./dom.js"
import { get, request } from "./session.js"
import { folded, load, trail } from "./show.js"

/** `base` is "ops", or an app's path. Listing keeps apps awake, so it is never repeated unasked. */
export async function parkedList(base, after) {
  const query = after ? `?after=${after}` : ""
  const { parked, next, unreachable = [] } = await get(`${base}/parked${query}`)
  const more = h("div.stack")
  if (next)
    more.append(
      h(
        "div",
        button("More", () => load(more, () => parkedList(base, next))),
      ),
    )
  return [
    unreachable.length > 0 && h("p.quiet", `These gave no answer: ${unreachable.join(", ")}`),
    parked.length ? parked.map((each) => card(base, each)) : empty("No message is parked."),
    more,
  ]
}

function card(base, { id, app, endpoint, code, attempts, caller, args, error, trail: hops }) {
  const outcome = h("div", { "aria-live": "polite", tabindex: -1 })
  const settle = (verb, path, done) =>
    load(outcome, async () => {
      await request(verb, `${base}/parked/${id}${path}`)
      actions.remove()
      outcome.focus()
      return badge(done, "good")
    })
  const replay = () => settle("POST", "/replay", "Sent again")
  const discard = () =>
    confirm(`Discard this message to ${endpoint} for good?`) && settle("DELETE", "", "Discarded")
  const actions = h("div.bar.end", button("Replay", replay), button("Discard", discard))
  const origin = `from ${app}${caller ? ` for ${caller}` : ""}, ${count(attempts, "attempt")}`
  return h(
    "article.card.padded.stack",
    h(
      "div.bar",
      h("h2", h("code", endpoint)),
      badge(error?.appCode ?? code, "bad"),
      h("span.quiet", origin),
      actions,
    ),
    error && h("p.prose", error.message),
    trail(hops, { refused: true }),
    args !== undefined && folded(args),
    outcome,
  )
}
