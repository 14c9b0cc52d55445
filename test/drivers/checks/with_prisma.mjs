import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClient } from "@prisma/client";
import { CLIENTS, ROUNDS, check, labelsOf, range, rejects, same, together, url } from "./checks.mjs";

const prisma = new PrismaClient({ adapter: new PrismaPg({ connectionString: url }) });
// Prisma's own limits, of a few seconds, would make these checks depend on the machine's speed.
const patient = { maxWait: 60000, timeout: 60000 };

await {
  checkModelsAndTransactions: () => together(async (owner) => {
    for (const label of labelsOf(owner)) {
      const item = await prisma.item.create({ data: { owner, label } });
      await rejects(prisma.$transaction(async (prisma) => {
        await prisma.item.update({ where: { id: item.id }, data: { owner: -1 } });
        await prisma.item.create({ data: { owner, label } });
      }, patient), { code: "P2002" });
      same(await prisma.item.findUnique({ where: { label } }), item);
    }
    const items = await prisma.item.findMany({ where: { owner }, orderBy: { id: "asc" } });
    same(items.map((item) => item.label), labelsOf(owner));
  }),

  async checkLocalSettingsAndLocks() {
    await together(async (me) => {
      for (const _ of range(ROUNDS)) {
        await prisma.$transaction(async (prisma) => {
          await prisma.$executeRaw`SELECT set_config('search_path', ${`home${me}, public`}, true)`;
          await prisma.$executeRaw`SELECT pg_advisory_xact_lock(7)`;
          const [{ owner, n }] = await prisma.$queryRaw`SELECT owner, n FROM whose, counter`;
          same(owner, me);
          await prisma.$executeRaw`UPDATE counter SET n = ${n + 1}`;
        }, { ...patient, isolationLevel: "ReadCommitted" });
        await rejects(prisma.$queryRaw`TABLE whose`, /42P01/);
      }
    });
    same(await prisma.$queryRaw`TABLE counter`, [{ n: CLIENTS * ROUNDS }]);
  },
}[check]();
await prisma.$disconnect();
