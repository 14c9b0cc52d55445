// Prisma writes its own SQL, except for casts and comments, which need a raw query.
// A relation costs it a second statement, so a "join" request is two.
import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClient } from "@prisma/client";
import pg from "pg";
import { TENANTS, connections, drive, readRequests, traced, url } from "./load.mjs";

const raw = async (prisma, args, sql) => (await prisma.$queryRawUnsafe(traced(sql), ...args)).flatMap(Object.values);

const reads = {
  cast: raw,
  comment: raw,
  async key(prisma, [id]) {
    const customer = await prisma.customer.findFirst({ where: { id } });
    return [customer.id, customer.name];
  },
  async join(prisma, [id]) {
    const order = await prisma.order.findFirst({ where: { id }, include: { customer: true } });
    return [order.cents, order.customer.name];
  },
  async aggregate(prisma, [customerId]) {
    const totals = await prisma.order.aggregate({
      where: { customerId }, _count: true, _sum: { cents: true }, _max: { cents: true },
    });
    return [totals._count, totals._sum.cents, totals._max.cents];
  },
  async in(prisma, ids) {
    const orders = await prisma.order.findMany({ where: { id: { in: ids } }, orderBy: { id: "asc" } });
    return orders.map((order) => order.cents);
  },
  async view(prisma, [id]) {
    return (await prisma.receipt.findMany({ where: { id } })).flatMap(({ name, cents }) => [name, cents]);
  },
  async policy(prisma, [id]) {
    return (await prisma.note.findMany({ where: { id } })).map((note) => note.body);
  },
};

// Prisma picks any connection of its pool, so each tenant has a pool.
async function openTenant(tenant) {
  const max = Math.ceil((connections - tenant) / TENANTS);
  const pool = new pg.Pool({ connectionString: url, max, idleTimeoutMillis: 0 });
  for (const connection of await Promise.all(Array.from({ length: max }, () => pool.connect()))) {
    await connection.query(`SET app.tenant = ${tenant}`);
    connection.release();
  }
  const prisma = new PrismaClient({ adapter: new PrismaPg(pool, { disposeExternalPool: true }) });
  const requests = await readRequests((sql) => prisma.$queryRawUnsafe(sql), tenant);
  return { prisma, requests, send: ({ kind, args, sql }) => reads[kind](prisma, args, sql) };
}

const tenants = [];
while (tenants.length < Math.min(TENANTS, connections)) {
  tenants.push(await openTenant(tenants.length));
}
await drive(Array.from({ length: connections }, (_, number) => tenants[number % TENANTS]));
await Promise.all(tenants.map(({ prisma }) => prisma.$disconnect()));
