// Prints the rows of each console command that follows the URL, from a named statement and from a cursor.
import pg from "pg";
import Cursor from "pg-cursor";

const [url, ...commands] = process.argv.slice(2);
const print = (row) => console.log(Object.values(row).map(String).join("|"));
const client = new pg.Client(url);
await client.connect();
for (const text of commands) {
  (await client.query({ name: text, text })).rows.forEach(print);
  const cursor = client.query(new Cursor(text));
  for (let rows; (rows = await cursor.read(1)).length > 0;) rows.forEach(print);
}
await client.end();
