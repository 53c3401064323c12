/** One app of a cluster. Nothing is sent until it is used. */
export function connect(name: string, options?: Options): App

export interface Options {
  /** A node. By default, the one that served this module. */
  url?: string | URL
  /** The other nodes. By default they are learnt from the first, once there is a key. */
  nodes?: string[]
  /** A token, or an API key. */
  key?: string
  /** No attempt at a request starts later than this after the first. 30 by default. */
  retrySeconds?: number
  /** A node that is silent for this long is left for the next. 7 by default. */
  attemptSeconds?: number
}

export interface App {
  /** Set it after a sign-in. A stream that is open takes it up when it next connects. */
  key: string | undefined

  /** Run a method once, however often it has to be sent, and give its result. */
  call<T = unknown>(method: string, args?: object, options?: Keyed): Promise<T>

  /** As `call`, but gives the whole answer. `confirm` is a passkey's assertion for this call. */
  intent<T = unknown>(
    method: string,
    args?: object,
    options?: Keyed & { confirm?: object },
  ): Promise<{ index: number; result: T; events: AppEvent[]; receipt: object }>

  /** Run a method without keeping its changes, and give its result. */
  view<T = unknown>(
    method: string,
    args?: object,
    options?: { consistency?: "strong" | "stale"; minIndex?: number },
  ): Promise<T>

  /** One of the app's own routes, with a call's retries. An answer that isn't JSON is a Blob. */
  route<T = unknown>(verb: string, path: `/${string}`, options?: RouteOptions): Promise<T>

  /** The URL of a GET route, for an image or a download. It works for 30 s at least. */
  link(path: `/${string}`, query?: Query): Promise<string>

  /** A view's result: now, and whenever it changes. While the view fails, `onError` is told. */
  watch<T = unknown>(
    method: string,
    args: object,
    onResult: (result: T, index: number) => void,
    options?: Handled,
  ): Subscription

  /** Each event once and in order. If some were dropped unread, `onError` gets EVENT_GAP. */
  events<T = unknown>(onEvent: (event: AppEvent<T>) => void, options?: EventOptions): Subscription

  /** The whole list of who is present: now, and whenever it changes. */
  presence<T = unknown>(onPresent: (present: Present<T>[]) => void, options?: Handled): Subscription

  /** Be present until `close`. */
  announce<T = unknown>(state?: T, options?: Handled): { update(state: T): void; close(): void }
}

export interface Keyed {
  /** Give one to retry beyond `retrySeconds`, or from another page. */
  idempotencyKey?: string
}

type Scalar = string | number | boolean
export type Query = Record<string, Scalar | Scalar[] | undefined>

export interface RouteOptions extends Keyed {
  query?: Query
  json?: object
  /** In place of `json`, for a raw route. */
  body?: Blob | BufferSource | string
  headers?: Record<string, string>
}

export interface Handled {
  /** By default, errors go to the console. */
  onError?: (error: ShoalError) => void
}

export interface EventOptions extends Handled {
  /** Begin at this entry, and not from now. */
  from?: number
  /** Begin after the event at "index:seq". */
  after?: string
  kind?: string | string[]
}

/** It resumes by itself, on any node, for as long as it takes. A refusal closes it. */
export interface Subscription {
  /** Settles once the stream has opened, or is closed. */
  readonly ready: Promise<void>
  readonly closed: boolean
  close(): void
}

export interface AppEvent<T = unknown> {
  index: number
  seq: number
  kind: string
  data: T
}

export interface Present<T = unknown> {
  account: string
  state: T
}

export class ShoalError extends Error {
  /** Only after TIMEOUT may a call have taken effect. */
  readonly code: string
  /** An app's own refusal has the code APP_ERROR, and its `appCode` here. */
  readonly details: { appCode?: string; status?: number; [name: string]: unknown }
}
