// An account's passkeys, and confirming a request with one.

import { button, empty, h, row, table } from "./dom.js"
import { get, request } from "./session.js"
import { load } from "./show.js"

/** What `send` gives: at once, or when it is sent again with a passkey's assertion. */
export async function confirmed(send) {
  try {
    return await send()
  } catch (error) {
    const options = error.code === "CONFIRM_REQUIRED" && error.details.options
    if (!options) throw error
    if (!options.allowCredentials?.length) {
      throw new Error("This takes a passkey, and the account has none. Add one under Passkeys.")
    }
    return send(await ceremony("get", "parseRequestOptionsFromJSON", options, options.rpId))
  }
}

async function ceremony(step, parse, options, domain) {
  if (!`.${location.hostname}`.endsWith(`.${domain}`)) {
    throw new Error(`Passkeys here belong to ${domain} (SHOAL_RP_ID): open the console there.`)
  }
  const publicKey = PublicKeyCredential[parse](options)
  return (await navigator.credentials[step]({ publicKey })).toJSON()
}

export async function passkeysPage() {
  const [list, outcome] = [h("div"), h("div")]
  const name = h("input", { maxlength: 100, placeholder: "Name", "aria-label": "Name" })

  /** Once there is a passkey, each change needs the word of one. */
  async function change(verb, path, fields) {
    await confirmed((confirm) => request(verb, path, { json: { ...fields, confirm } }))
    await refresh()
  }

  async function add() {
    const { options } = await request("POST", "account/passkeys/options")
    const credential = await ceremony(
      "create",
      "parseCreationOptionsFromJSON",
      options,
      options.rp.id,
    )
    await change("POST", "account/passkeys", { credential, name: name.value })
    name.value = ""
  }

  function line({ id, name, created }) {
    const remove = () => load(outcome, () => change("DELETE", `account/passkeys/${id}`))
    return row(
      name || "(no name)",
      new Date(created * 1000).toLocaleString(),
      button("Remove", remove),
    )
  }

  const refresh = () =>
    load(list, async () => {
      const { passkeys } = await get("account/passkeys")
      if (!passkeys.length) return empty("This account has no passkey.")
      return table(["Passkey", "Added", ""], passkeys.map(line))
    })

  function onsubmit(event) {
    event.preventDefault()
    load(outcome, add)
  }

  return [
    h("h1", "Passkeys"),
    h(
      "p.quiet",
      "A method declared with ",
      h("code", "confirm=True"),
      " runs only when you confirm that very call with one of these.",
    ),
    h("form.bar", { onsubmit }, name, h("button.primary", "Add a passkey")),
    outcome,
    await refresh(),
  ]
}
