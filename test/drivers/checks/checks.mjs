// What the JavaScript checks share.
export { deepStrictEqual as same, rejects } from "node:assert";
export const url = process.argv[2];
export const check = process.argv[3];
export const CLIENTS = 6;
export const ROUNDS = 12;

export const range = (length) => Array.from({ length }, (_, n) => n);
export const labelsOf = (me, count = ROUNDS) => range(count).map((n) => `${me}/${n}`);
export const together = (client) => Promise.all(range(CLIENTS).map((me) => client(me)));

// `hear` collects payloads, and `all` resolves to the first `count` of them.
export function collector(count) {
  const heard = [];
  let done;
  const all = new Promise((resolve) => (done = resolve));
  return { all, hear: (payload) => heard.push(payload) === count && done(heard) };
}
