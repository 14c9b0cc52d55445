import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import postgres from "postgres";
import { CLIENTS, ROUNDS, check, collector, labelsOf, range, rejects, same, together, url } from "./checks.mjs";

const sql = postgres(url);
const column = async (query) => (await query).flatMap(Object.values);

const eachClient = (work) => together(async (me) => {
  const reserved = await sql.reserve();
  await work(reserved, me);
  reserved.release();
});

await {
  async checkPipelining() {
    await Promise.all(range(600).map(async (n) => {
      if (n % 7 === 0) {
        await rejects(sql`SELECT ${n}::int / 0`, { code: "22012" });
      } else if (n % 3 === 0) {
        same(await column(sql`INSERT INTO items (owner, label) VALUES (${n}, ${`#${n}`}) RETURNING owner`), [n]);
      } else {
        same(await column(sql`SELECT id + ${n} FROM shapes`), [n + 1]);
      }
    }));
  },

  checkPreparingUnderOwnSettings: () => eachClient(async (sql, me) => {
    const set = sql`SELECT set_config('search_path', ${`home${me}`}, false)`;
    const reads = range(ROUNDS).map((n) => sql`SELECT owner + ${n} FROM whose`);
    const [, ...answers] = await Promise.all([set, ...reads].map(column));
    same(answers.flat(), range(ROUNDS).map((n) => me + n));
  }),

  checkTransactionsAndCursor: () => together(async (me) => {
    for (const label of labelsOf(me)) {
      const insert = (sql) => sql`INSERT INTO items ${sql({ owner: me, label })}`;
      await sql.begin(async (sql) => {
        await insert(sql);
        await rejects(sql.savepoint(insert), { code: "23505" });
      });
      await rejects(sql.begin((sql) => [sql`DELETE FROM items WHERE owner = ${me}`, sql`SELECT 1 / 0`]),
        { code: "22012" });
    }
    const labels = [];
    for await (const rows of sql`SELECT label FROM items WHERE owner = ${me} ORDER BY id`.cursor(5)) {
      labels.push(...rows.map((row) => row.label));
    }
    same(labels, labelsOf(me));
  }),

  async checkMigration() {
    const expect = (shape) => together(async () => {
      for (const _ of range(ROUNDS)) {
        same(await column(sql`SELECT * FROM shapes WHERE id = ${1}`), shape);
      }
    });
    await expect([1]);
    await sql`ALTER TABLE shapes ADD sides int DEFAULT 3`;
    await expect([1, 3]);
    await sql`ALTER TABLE shapes ALTER sides TYPE text`;
    await expect([1, "3"]);
  },

  checkCopy: () => together(async (me) => {
    const lines = labelsOf(me, 500).map((label) => `${me}\t${label}\n`);
    await pipeline(Readable.from(lines), await sql`COPY items (owner, label) FROM STDIN`.writable());
    const out = sql.unsafe(`COPY (SELECT owner, label FROM items WHERE owner = ${me} ORDER BY id) TO STDOUT`);
    same(await text(await out.readable()), lines.join(""));
  }),

  async checkListen() {
    const { all, hear } = collector(CLIENTS);
    await sql.listen("news", hear);
    await together((me) => sql.notify("news", String(me)));
    same((await all).map(Number).sort(), range(CLIENTS));
  },

  async checkCancel() {
    const sleep = sql`SELECT pg_sleep(${60})`.execute();
    await together(async () => {
      while ((await sql`TABLE sleepers`).length === 0);
    });
    sleep.cancel();
    await rejects(sleep, { code: "57014" });
    await together(async () => same(await column(sql`TABLE sleepers`), []));
  },
}[check]();
await sql.end();
