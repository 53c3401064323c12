// The keys, and the requests that carry them.
//
// They last as long as the tab. A page that an app serves is sandboxed into an origin of its own,
// so it reaches neither this storage nor this channel.

import { ShoalError, connect } from "../shoal.js"

const STORED = "shoal console"
const ROOT = new URL("..", import.meta.url)
const PATIENCE_MS = 70_000 // comparing replicas may take a minute

/** `{account, key, opsKey}`, as far as they are known. */
export const session = JSON.parse(sessionStorage.getItem(STORED)) ?? {}

const tabs = new BroadcastChannel(STORED)

export const isSignedIn = () => Boolean(session.key || session.opsKey)

/** A new tab asks the open ones for their keys, and all of them sign out together. */
export function shareWithTabs(onKeys) {
  tabs.onmessage = ({ data }) => {
    if (data === "out") forget()
    else if (data === "who") isSignedIn() && tabs.postMessage(session)
    else if (!isSignedIn()) {
      keep(data)
      onKeys()
    }
  }
  if (!isSignedIn()) tabs.postMessage("who")
}

/** With a key of either kind. */
export async function signIn(key) {
  if (!/^[!-~]+$/.test(key)) throw new Error("A key is one word of ASCII: copy it again.")
  try {
    await request("GET", "ops/node", { key })
    keep({ opsKey: key })
  } catch (error) {
    if (error.code !== "UNAUTHENTICATED") throw error
    keep({ key, ...(await request("GET", "account", { key })) })
  }
}

export async function signInByLink(codes) {
  for (const code of codes) {
    await signIn((await request("POST", "console/key", { json: { code } })).key)
  }
}

export function signOut() {
  tabs.postMessage("out")
  forget()
}

function keep(keys) {
  sessionStorage.setItem(STORED, JSON.stringify(Object.assign(session, keys)))
}

function forget() {
  sessionStorage.removeItem(STORED)
  location.reload()
}

/** An app, for calls and events. The page may connect only to the node that served it. */
export const app = (name) => connect(name, { key: session.key, nodes: [], retrySeconds: 8 })

export const get = (path) => request("GET", path)

/** Any other route, tried once. */
export async function request(method, path, { json, key } = {}) {
  key ??= path.startsWith("ops/") ? session.opsKey : session.key
  const response = await fetch(new URL(path, ROOT), {
    method,
    headers: key ? { authorization: `Bearer ${key}` } : {},
    body: json && JSON.stringify(json),
    cache: "no-store",
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Error(`${ROOT.host} gave no answer. Is shoal running?`)
  })
  if (response.ok) return response.status === 204 ? null : response.json()
  const { error } = await response.json().catch(() => ({}))
  throw error ? new ShoalError(error) : new Error(`The answer has status ${response.status}.`)
}
