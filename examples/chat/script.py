"""The page's script. It shows what two watched views say, and never changes that itself."""

SCRIPT = r"""
import { connect } from "/shoal.js"

const app = connect(location.pathname.split("/")[2])
const $ = (id) => document.getElementById(id)

let me, current, watching
let rooms = [], online = [], shown = []

// Strings become text nodes, so nothing that a user wrote is ever read as HTML.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties)
  element.append(...children)
  return element
}

function onError(error) {
  if (error.code === "UNAUTHENTICATED") return location.reload()
  Object.assign($("problem"), { textContent: error.message, hidden: false })
}
addEventListener("unhandledrejection", (event) => onError(event.reason))
addEventListener("click", () => ($("problem").hidden = true), true)
addEventListener("submit", (event) => {
  event.preventDefault()
  $("problem").hidden = true
})

// Signing in. An app's page has no localStorage, so the token lasts as long as the page does.

$("door").onsubmit = async ({ target, submitter }) => {
  const json = { name: target.user.value.trim().toLowerCase(), password: target.password.value }
  app.key = await app.route("POST", submitter.value, { json })
  if (me) return // the form was sent twice
  $("me").textContent = me = json.name
  $("door").hidden = true
  $("chat").hidden = false
  app.watch("my_rooms", {}, (result) => {
    rooms = result
    showRooms()
  }, { onError })
  app.presence((present) => {
    online = present.map(({ account }) => account)
    showRooms()
  })
  app.announce()
}

$("out").onclick = () => location.reload()

// Rooms

function showRooms() {
  const row = ({ id, name, unread }) =>
    make("button", { ariaCurrent: id === current, onclick: () => enter(id) },
      make("span", {}, name), unread ? make("b", { className: "unread" }, unread) : "")
  const member = (name) =>
    make("span", { className: online.includes(`user:${name}`) ? "online" : "" }, name)
  const room = rooms.find(({ id }) => id === current)
  $("rooms").replaceChildren(...rooms.map(row))
  $("title").textContent = room?.name ?? ""
  $("members").replaceChildren(...(room?.members ?? []).map(member))
}

function enter(room) {
  watching?.close()
  current = room
  shown = []
  $("messages").replaceChildren()
  $("earlier").hidden = true
  $("room").hidden = !room
  showRooms()
  if (room) watching = app.watch("history", { room }, showLatest, { onError })
}

$("back").onclick = () => enter(null)

$("create").onsubmit = async ({ target }) => {
  enter(await app.call("create_room", { name: target.room.value }))
  target.reset()
}

$("invite").onclick = async () => {
  const name = prompt("Whom do you want to invite?")?.trim().toLowerCase()
  if (name) await app.call("invite", { room: current, name })
}

$("leave").onclick = async () => {
  const room = current
  if (!confirm("Leave this room? To come back, you need an invitation.")) return
  enter(null)
  await app.call("leave", { room })
}

// Messages

function showLatest(latest) {
  const last = shown.at(-1)?.number ?? 0
  const added = latest.filter(({ number }) => number > last)
  if (added[0]?.number > last + 1) { // more have come than the view holds
    shown = []
    $("messages").replaceChildren()
  }
  shown.push(...added)
  $("messages").append(...added.map(bubble))
  $("earlier").hidden = !(shown[0]?.number > 1)
  markRead()
}

function markRead() {
  const number = shown.at(-1)?.number
  if (number && !document.hidden) app.call("mark_read", { room: current, number })
}
document.onvisibilitychange = markRead

$("earlier").onclick = async () => {
  const [first] = shown
  const earlier = await app.view("history", { room: current, before: first.number })
  if (shown[0] !== first) return
  shown.unshift(...earlier)
  $("messages").prepend(...earlier.map(bubble))
  $("earlier").hidden = shown[0].number === 1
}

function bubble({ room, number, author, sent, text, file }) {
  const link = () => app.link(`/rooms/${room}/files/${number}`)
  let body = make("p", {}, text)
  if (file?.image_type) {
    link().then((url) => (body.src = url))
    body = make("img", { alt: text })
  } else if (file) {
    body = make("button", { onclick: async () => (location.href = await link()) }, text)
  }
  const time = new Date(sent).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })
  return make("article", { className: author === me ? "mine" : "" },
    make("small", {}, make("b", {}, author), time), body)
}

// Calls that are sent at the same time have no order, so each message waits for the last.
let sending = Promise.resolve()

$("say").onsubmit = ({ target }) => {
  const args = { room: current, text: target.text.value }
  target.reset()
  $("scroll").scrollTop = 0
  sending = sending.then(() => app.call("say", args)).catch((error) => {
    target.text.value ||= args.text
    onError(error)
  })
}

$("attach").onclick = () => $("file").click()

$("file").onchange = async ({ target }) => {
  const [body] = target.files
  target.value = ""
  await app.route("POST", `/rooms/${current}/files`, { query: { name: body.name }, body })
}

// Search

$("search").oninput = async ({ target }) => {
  const text = target.value
  const hits = text.trim() ? await app.view("search", { text }) : null
  if (text !== target.value) return
  const row = ({ room, author, text }) =>
    make("button", { onclick: () => enter(room) },
      make("small", {}, `${author} in ${rooms.find(({ id }) => id === room)?.name}`),
      make("span", {}, text))
  $("hits").replaceChildren(...(hits ?? []).map(row))
  $("hits").hidden = !hits
  $("rooms").hidden = Boolean(hits)
}
"""
