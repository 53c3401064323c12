// One Durable Object on SQLite, with a count for each key.
export class Counts {
  constructor(state) {
    this.sql = state.storage.sql;
    this.sql.exec("CREATE TABLE IF NOT EXISTS counts (key TEXT PRIMARY KEY, n INTEGER)");
  }

  fetch(request) {
    const [, verb, key] = new URL(request.url).pathname.split("/");
    const [query, ...values] = {
      add: ["INSERT INTO counts VALUES (?, 1) ON CONFLICT DO UPDATE SET n = n + 1 RETURNING n", key],
      read: ["SELECT total(n) AS n FROM counts WHERE key = ?", key],
      total: ["SELECT total(n) AS n FROM counts"],
    }[verb];
    return Response.json(this.sql.exec(query, ...values).one().n);
  }
}

export default {
  fetch: (request, env) => env.counts.get(env.counts.idFromName("one")).fetch(request),
};
