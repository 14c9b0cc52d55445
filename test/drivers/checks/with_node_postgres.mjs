import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import copy from "pg-copy-streams";
import Cursor from "pg-cursor";
import { ROUNDS, check, collector, labelsOf, range, rejects, same, together, url } from "./checks.mjs";

const INSERT = "INSERT INTO items (owner, label) VALUES ($1, $2)";
const pool = new pg.Pool({ connectionString: url });
const column = async (client, ...query) => (await client.query(...query)).rows.flatMap(Object.values);

const eachClient = (work) => together(async (me) => {
  const client = await pool.connect();
  await work(client, me);
  client.release();
});

await {
  checkPreparingUnderOwnSettings: () => eachClient(async (client, me) => {
    await client.query(`SET search_path = home${me}`);
    for (const n of range(ROUNDS)) {
      same(await column(client, "SELECT owner FROM whose"), [me]);
      same(await column(client, "SELECT owner + $1 FROM whose", [n]), [me + n]);
      same(await column(client, { name: "whose", text: "SELECT owner + $1 FROM whose" }, [n]), [me + n]);
      same(await column(client, { name: "differs", text: `SELECT ${me} + $1` }, [n]), [me + n]);
    }
  }),

  checkStartupParameters: () => together(async (me) => {
    const client = new pg.Client({
      connectionString: url, statement_timeout: 60001 + me, options: `-c search_path=home${me}`,
    });
    await client.connect();
    for (const _ of range(ROUNDS)) {
      same(await column(client, "SELECT owner, current_setting('statement_timeout') FROM whose"),
        [me, `${60001 + me}ms`]);
    }
    await client.end();
  }),

  checkTransactionsAndCursor: () => eachClient(async (client, me) => {
    for (const label of labelsOf(me)) {
      await client.query("BEGIN");
      await client.query(INSERT, [me, label]);
      await client.query("SAVEPOINT attempt");
      await rejects(client.query(INSERT, [me, label]), { code: "23505" });
      await rejects(client.query("SELECT 1"), { code: "25P02" });
      await client.query("ROLLBACK TO attempt");
      await client.query("COMMIT");
    }
    // It pages through a portal outside any transaction block, with no Sync until it closes.
    const cursor = client.query(new Cursor("SELECT label FROM items WHERE owner = $1 ORDER BY id", [me]));
    for (const label of labelsOf(me, 5)) {
      same(await cursor.read(1), [{ label }]);
    }
    await cursor.close();
    same(await column(client, "SELECT count(*)::int FROM items WHERE owner = $1", [me]), [ROUNDS]);
  }),

  async checkMigration() {
    const shapes = (name) => ({ name, text: "SELECT * FROM shapes" });
    await eachClient(async (client) => same(await column(client, shapes("old")), [1]));
    await pool.query("ALTER TABLE shapes ADD sides int DEFAULT 3");
    await eachClient(async (client) => {
      await rejects(client.query(shapes("old")), { code: "0A000", routine: "RevalidateCachedQuery" });
      same(await column(client, shapes("new")), [1, 3]);
      await rejects(client.query(shapes("old")), { code: "0A000" });
    });
  },

  checkCopy: () => eachClient(async (client, me) => {
    const lines = labelsOf(me, 500).map((label) => `${me}\t${label}\n`);
    await pipeline(Readable.from(lines), client.query(copy.from("COPY items (owner, label) FROM STDIN")));
    const out = copy.to(`COPY (SELECT owner, label FROM items WHERE owner = ${me} ORDER BY id) TO STDOUT`);
    same(await text(client.query(out)), lines.join(""));
  }),

  checkListen: () => eachClient(async (client, me) => {
    const { all, hear } = collector(ROUNDS);
    client.on("notification", ({ payload }) => hear(payload));
    await client.query(`LISTEN news${me}`);
    for (const label of labelsOf(me)) {
      await pool.query("SELECT pg_notify($1, $2)", [`news${me}`, label]);
    }
    same(await all, labelsOf(me));
  }),
}[check]();
await pool.end();
