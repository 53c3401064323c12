// shoal's client for browsers. shoal.d.ts describes each export.

// After these, a request may have taken effect, or still may.
const OPEN = ["TIMEOUT", "INTERNAL"]
const PASSING = [...OPEN, "UNAVAILABLE", "OVERLOADED", "TOO_MANY_STREAMS"]
// These stop an attempt at the gate, so they say nothing about an earlier one.
const TURNED_AWAY = ["UNAUTHENTICATED", "FORBIDDEN", "APP_NOT_FOUND"]

const SILENCE_MS = 12_000 // a node sends a comment on a stream at least every ten seconds
const ANNOUNCE_MS = 2500
const LINK_SECONDS = 60
const LINK_REUSE_MS = 30_000

export class ShoalError extends Error {
  constructor({ code, message, ...details }) {
    super(message)
    this.name = "ShoalError"
    this.code = code
    this.details = details
  }
}

export function connect(name, options = {}) {
  return new App(name, options)
}

class App {
  #path
  #nodes // the one in use comes first
  #learnt
  #retryMs
  #attemptMs
  #linking = null

  constructor(name, options) {
    const { url = new URL(".", import.meta.url), nodes, key } = options
    this.key = key
    this.#path = `/apps/${encodeURIComponent(name)}`
    this.#nodes = [...new Set([url, ...(nodes ?? [])].map((n) => `${n}`.replace(/\/$/, "")))]
    this.#learnt = Boolean(nodes)
    this.#retryMs = (options.retrySeconds ?? 30) * 1000
    this.#attemptMs = (options.attemptSeconds ?? 7) * 1000
  }

  async call(method, args, options) {
    return (await this.intent(method, args, options)).result
  }

  async intent(method, args = {}, { idempotencyKey = randomKey(), confirm } = {}) {
    const request = post({ method, args, idempotencyKey, confirm })
    return this.#send("/intents", request, { writes: true })
  }

  async view(method, args = {}, options = {}) {
    return (await this.#send("/views", post({ method, args, ...options }))).result
  }

  route(verb, path, { query, json, body, headers, idempotencyKey = randomKey() } = {}) {
    const request = json === undefined ? { body } : post(json)
    request.method = verb
    request.headers = { ...request.headers, ...headers, "idempotency-key": idempotencyKey }
    const writes = !["GET", "HEAD"].includes(verb)
    return this.#send(`/routes${path}${search(query)}`, request, { writes })
  }

  async link(path, query = {}) {
    if (!this.key) return `${this.#nodes[0]}${this.#path}/routes${path}${search(query)}`
    if (this.#linking?.key !== this.key || this.#linking.until < Date.now()) {
      const minted = this.#send("/tokens", post({ ttl: LINK_SECONDS }))
      this.#linking = { key: this.key, until: Date.now() + LINK_REUSE_MS, minted }
      minted.catch(() => (this.#linking = null))
    }
    const { token } = await this.#linking.minted
    return `${this.#nodes[0]}${this.#path}/routes${path}${search({ ...query, token })}`
  }

  watch(method, args, onResult, { onError } = {}) {
    const path = `/watch${search({ method, args: JSON.stringify(args ?? {}) })}`
    return this.#subscribe(path, "", ({ result, index }) => onResult(result, index), onError)
  }

  events(onEvent, { from, after = "", kind, onError } = {}) {
    return this.#subscribe(`/events${search({ from, kind })}`, after, onEvent, onError)
  }

  presence(onPresent, { onError } = {}) {
    const byAccount = new Map()
    const onFrame = ({ present, changed, left = [] }) => {
      if (present) byAccount.clear()
      for (const entry of present ?? changed) byAccount.set(entry.account, entry)
      for (const account of left) byAccount.delete(account)
      onPresent([...byAccount.keys()].sort().map((account) => byAccount.get(account)))
    }
    return this.#subscribe("/presence/stream", "", onFrame, onError)
  }

  announce(state = null, { onError = console.error } = {}) {
    const say = () =>
      this.#send("/presence", post({ state }), { retryMs: ANNOUNCE_MS }).catch((error) => {
        if (!PASSING.includes(error.code)) onError(error)
      })
    const timer = setInterval(say, ANNOUNCE_MS)
    say()
    return {
      update(next) {
        state = next
        say()
      },
      close: () => clearInterval(timer),
    }
  }

  /** The answer to a request, from whichever node gives one in time. */
  async #send(path, request, { writes = false, retryMs = this.#retryMs } = {}) {
    const deadline = performance.now() + retryMs
    let doubt = null // why an attempt may have taken effect
    for (let misses = 1; ; misses++) {
      const node = this.#nodes[0]
      try {
        const signal = AbortSignal.timeout(this.#attemptMs)
        return await content(await this.#attempt(node, path, { ...request, signal }))
      } catch (cause) {
        const error = explain(cause, node)
        if (writes && OPEN.includes(error.code)) doubt = error
        if (!PASSING.includes(error.code)) {
          throw doubt && TURNED_AWAY.includes(error.code) ? unknown(doubt) : error
        }
        await this.#leave(node, misses)
        if (performance.now() < deadline) continue
        if (doubt) throw unknown(doubt)
        // A read leaves nothing open.
        throw error.code === "TIMEOUT" ? failure("UNAVAILABLE", error.message) : error
      }
    }
  }

  /** A stream that resumes on any node. EventSource can't send a key, and gives up on a 503. */
  #subscribe(path, lastId, onData, onError = console.error) {
    let connection, opened
    const subscription = {
      ready: new Promise((resolve) => (opened = resolve)),
      closed: false,
      close() {
        subscription.closed = true
        connection.abort()
        opened()
      },
    }
    // As a task of its own, a callback that throws is not taken for a broken connection.
    const tell = (callback, value) => queueMicrotask(() => subscription.closed || callback(value))

    const read = async (node, onBlock) => {
      connection = new AbortController()
      const headers = lastId ? { "last-event-id": lastId } : {}
      const response = await unlessSilent(connection, this.#attemptMs, (signal) =>
        this.#attempt(node, path, { headers, signal }),
      )
      for await (const { id = lastId, event, data } of blocks(response, connection)) {
        lastId = id
        onBlock()
        if (event === "gap") tell(onError, gap(JSON.parse(data)))
        else if (event === "failure") tell(onError, new ShoalError(JSON.parse(data).error))
        else if (data) tell(onData, JSON.parse(data))
        opened()
      }
    }

    const follow = async () => {
      for (let misses = 0; !subscription.closed; ) {
        const node = this.#nodes[0]
        try {
          await read(node, () => (misses = 0))
          await sleep(100)
        } catch (cause) {
          if (subscription.closed) return
          const error = explain(cause, node)
          if (PASSING.includes(error.code)) await this.#leave(node, ++misses)
          else {
            subscription.close()
            onError(error)
          }
        }
      }
    }
    follow()
    return subscription
  }

  async #attempt(node, path, request) {
    const headers = { ...request.headers }
    if (this.key) headers.authorization = `Bearer ${this.key}`
    const response = await fetch(node + this.#path + path, { ...request, headers })
    if (!response.ok) throw await refusal(response)
    if (this.key && !this.#learnt) this.#learn(node)
    return response
  }

  async #learn(node) {
    this.#learnt = true
    try {
      const { nodes } = await this.#send("/nodes", {})
      // Behind a proxy or a tunnel, the nodes' own addresses may lead somewhere else.
      if (nodes.includes(node)) this.#nodes = [...new Set([node, ...nodes])]
    } catch {
      this.#learnt = false
    }
  }

  /** Go on to the next node. Once each has been tried, pauses grow, and vary between pages. */
  async #leave(node, misses) {
    if (this.#nodes[0] === node) this.#nodes.push(this.#nodes.shift())
    const rounds = Math.floor(misses / this.#nodes.length)
    await sleep(Math.min(50 * rounds ** 2, 1000) * (0.5 + Math.random() / 2))
  }
}

/** The fields of each block of a stream. A comment is a block with none that matter. */
async function* blocks(response, connection) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader()
  for (let rest = ""; ; ) {
    const { value, done } = await unlessSilent(connection, SILENCE_MS, () => reader.read())
    if (done) return
    const texts = (rest + value).split("\n\n")
    rest = texts.pop()
    for (const text of texts) {
      yield Object.fromEntries(text.split("\n").map((line) => line.split(/: (.*)/s)))
    }
  }
}

async function unlessSilent(connection, ms, wait) {
  const timer = setTimeout(() => connection.abort(), ms)
  return wait(connection.signal).finally(() => clearTimeout(timer))
}

async function content(response) {
  const blob = await response.blob()
  if (!blob.size) return null
  return blob.type.startsWith("application/json") ? JSON.parse(await blob.text()) : blob
}

async function refusal(response) {
  const body = await response.json().catch(() => null)
  if (typeof body?.error?.code === "string") {
    return new ShoalError({ ...body.error, status: response.status })
  }
  // It is a route's own response, or a proxy's, which may have passed the request on.
  const code = [502, 503, 504].includes(response.status) ? "INTERNAL" : "HTTP_ERROR"
  const message = `the answer has status ${response.status}`
  return new ShoalError({ code, message, status: response.status, body })
}

/** A browser doesn't say whether a request that failed had been sent. */
function explain(cause, node) {
  if (cause instanceof ShoalError) return cause
  const advice = "is it up, and is this page's origin in SHOAL_CORS_ORIGINS?"
  return failure("TIMEOUT", `${node} gave no answer (${cause.message}): ${advice}`)
}

const failure = (code, message) => new ShoalError({ code, message })

const unknown = (doubt) => failure("TIMEOUT", `it may have taken effect; ${doubt.message}`)

const gap = ({ oldest }) =>
  new ShoalError({ code: "EVENT_GAP", message: `the events before ${oldest} are gone`, oldest })

const post = (value) => ({
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify(value),
})

/** A list repeats its name, and what is undefined is left out. */
function search(query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((each) => [name, each]),
  )
  return pairs.length ? `?${new URLSearchParams(pairs)}` : ""
}

// crypto.randomUUID is missing from pages that were served without TLS.
const randomKey = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("")

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))
