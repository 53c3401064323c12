// The frame around every page, and which page an address leads to.

import { appsPage } from "./apps.js"
import { clusterPage } from "./cluster.js"
import { address, button, empty, fill, h, link } from "./dom.js"
import { passkeysPage } from "./passkeys.js"
import { isSignedIn, session, shareWithTabs, signIn, signInByLink, signOut } from "./session.js"
import { load, problem } from "./show.js"
import { wiringPage } from "./wiring.js"

// A page takes the rest of its address, and a signal that aborts when it is left.
const SECTIONS = [
  { name: "apps", title: "Apps", needs: "key", page: appsPage },
  { name: "wiring", title: "Wiring", needs: "key", page: wiringPage },
  { name: "passkeys", title: "Passkeys", needs: "key", page: passkeysPage },
  { name: "cluster", title: "Cluster", needs: "opsKey", page: clusterPage },
]

const [nav, who, main] = ["nav", ".who", "main"].map((each) => document.querySelector(each))
let leaving = new AbortController()

async function navigate() {
  const codes = location.hash.match(/^#link=(.*)/)?.[1]
  if (!codes) return draw()
  history.replaceState(null, "", "#/")
  draw(await signInByLink(codes.split(".")).catch((error) => error))
}

async function draw(refusal) {
  leaving.abort()
  const { signal } = (leaving = new AbortController())
  const [name, ...at] = location.hash.slice(2).split("/")
  const first = session.opsKey && !session.key ? "cluster" : "apps"
  const section = SECTIONS.find((each) => each.name === (name || first))
  const followed = document.activeElement.getAttribute("href")

  const tab = (each) => link(address(each.name), each === section, each.title)
  fill(nav, isSignedIn() && SECTIONS.map(tab))
  fill(who, isSignedIn() && [h("span", session.account ?? "operator"), button("Sign out", signOut)])
  document.title = [at[0] || section?.title, "shoal"].filter(Boolean).join(" · ")
  await load(main, () => {
    if (!section) return empty("There is no such page.")
    if (!session[section.needs]) return signInPage(section, refusal)
    return section.page(at.map(decodeURIComponent), signal)
  })

  // The link that was followed has been drawn anew, and the keyboard goes on from there.
  if (signal.aborted || !followed) return
  const links = [...document.querySelectorAll("a[aria-current]")]
  const again = links.findLast((each) => each.getAttribute("href") === followed)
  ;(again ?? main).focus({ preventScroll: true })
  if (!again) scrollTo(0, 0)
}

function signInPage(section, refusal) {
  const wanted = section.needs === "key" ? "an account's key" : "the ops key"
  const key = h("input", { id: "key", type: "password", autocomplete: "off", required: true })
  const outcome = h("div", refusal && problem(refusal))
  function onsubmit(event) {
    event.preventDefault()
    load(outcome, async () => {
      await signIn(key.value.trim())
      if (!session[section.needs]) history.replaceState(null, "", "#/")
      draw()
    })
  }
  return h(
    "form.card.padded.stack.sign-in",
    { onsubmit },
    h("h1", isSignedIn() ? `This takes ${wanted}` : "Sign in"),
    h("p", "Run ", h("code", "shoal console"), " and open the link that it prints."),
    h(
      "label.quiet",
      { for: "key" },
      `Or paste ${isSignedIn() ? "it" : "an account's key or the ops key"}:`,
    ),
    h("div.bar", key, h("button.primary", "Sign in")),
    outcome,
  )
}

addEventListener("hashchange", navigate)
shareWithTabs(draw)
navigate()
