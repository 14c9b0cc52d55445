// What the JavaScript load programs share. See `run` and schema.sql.
export const TENANTS = 4;
export const url = process.argv[2];
export const connections = Number(process.argv[3]);
const seconds = Number(process.argv[4]);
let traces = 0;

export const traced = (sql) => sql.replace("@", () => (traces++).toString(16).padStart(32, "0"));

// `query(sql)` gives rows as objects.
export async function readRequests(query, tenant) {
  const rows = await query(`SELECT kind, sql, args, answer FROM requests WHERE tenant = ${tenant} ORDER BY position`);
  return rows.map((row) => {
    let number = 0;
    return { ...row, sql: row.sql.replaceAll("?", () => `$${++number}`) };
  });
}

// Each client has `requests`, and `send(request)`, which gives a flat array of values.
export async function drive(clients) {
  const deadline = performance.now() + seconds * 1000;
  let completed = 0;
  await Promise.all(clients.map(async ({ requests, send }, number) => {
    let next = number * 37;
    do {
      const request = requests[next++ % requests.length];
      const got = (await send(request)).join();
      if (got !== request.answer) {
        throw new Error(`${request.kind} with ${request.args} gave "${got}", not "${request.answer}"`);
      }
      completed++;
    } while (performance.now() < deadline);
  }));
  console.log(String(completed));
}
