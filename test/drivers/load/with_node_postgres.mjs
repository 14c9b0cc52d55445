import pg from "pg";
import { TENANTS, connections, drive, readRequests, traced, url } from "./load.mjs";

const clients = [];
const requests = [];
for (let number = 0; number < connections; number++) {
  const tenant = number % TENANTS;
  const connection = new pg.Client(url);
  await connection.connect();
  await connection.query(`SET app.tenant = ${tenant}`);
  const query = async (sql, args) => (await connection.query(sql, args)).rows;
  requests[tenant] ??= await readRequests(query, tenant);
  const send = async ({ sql, args }) => (await query(traced(sql), args)).flatMap(Object.values);
  clients.push({ connection, requests: requests[tenant], send });
}
await drive(clients);
await Promise.all(clients.map(({ connection }) => connection.end()));
