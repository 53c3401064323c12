// Uses tests/apps/forest.py through the types that openapi-typescript makes of its document.
import createClient from "openapi-fetch";
import type { components, paths } from "./forest.js";
import type { paths as nodePaths } from "./node.js";

declare const process: { argv: string[] };
const [url, name, key] = process.argv.slice(2);
const headers = { authorization: `Bearer ${key}` };
const app = createClient<paths>({ baseUrl: `${url}/apps/${name}`, headers });
const node = createClient<nodePaths>({ baseUrl: url, headers });

const tree: components["schemas"]["Tree"] = { name: "oak", height: 3, branches: [{ name: "twig" }] };
const header = { "Idempotency-Key": "first" };
const planted = await app.POST("/methods/plant", { body: { tree }, params: { header } });
const twig: string | undefined = planted.data?.result.branches?.[0].name;
const again = await app.POST("/routes/trees", { body: { tree } });
const sum = await app.POST("/methods/evaluate", {
  body: { term: { op: "add", terms: [5, { op: "negate", term: 2 }] } },
});
const sized = await app.POST("/methods/gr%C3%B6%C3%9Fe", { body: { plot: { area: 1.5 } } });
const query = { heights: [1, 3], size: JSON.stringify({ least: 2 }) };
const found = await app.GET("/routes/trees", { params: { query } });
const params = { path: { name: "oak" } };
const sign = await app.GET("/routes/trees/{name}/sign", { params, parseAs: "text" });
await app.DELETE("/routes/trees/{name}", { params });
const gone = await app.GET("/routes/trees/{name}", { params });
await app.POST("/methods/who");
const record = await node.GET("/apps/{app}", { params: { path: { app: name } } });

const seen = [twig, again.error?.error.appCode, sum.data?.result, sized.data?.result[1]];
console.log(JSON.stringify([...seen, found.data, sign.data, gone.data, record.data?.name]));

export async function mistakes() {
  // @ts-expect-error a branch needs a name
  await app.POST("/methods/plant", { body: { tree: { name: "a", branches: [{ height: 1 }] } } });
  // @ts-expect-error this is the other type named Tree
  await app.POST("/methods/plant", { body: { tree: { area: 1 } } });
  // @ts-expect-error it is not public
  await app.POST("/methods/fell", { body: { id: "oak" } });
  // @ts-expect-error the result is a number
  const text: string | undefined = sum.data?.result;
  return text;
}
