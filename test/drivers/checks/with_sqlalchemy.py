import asyncio

from sqlalchemy import Column, Integer, Text, create_engine, inspect, select, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, declarative_base

from checks import CHECK, CLIENTS, ROUNDS, URL, in_threads, raises, same


class Item(declarative_base()):
    __tablename__ = "items"
    id = Column(Integer, primary_key=True)
    owner = Column(Integer)
    label = Column(Text)


def use_session(session, me):
    for n in range(ROUNDS):
        item = Item(owner=me, label=f"{me}/{n}")
        session.add(item)
        session.flush()
        with raises(IntegrityError), session.begin_nested():
            session.add(Item(owner=me, label=item.label))
        session.commit()
        same(item.label, f"{me}/{n}")  # read again, by its key
        item.owner = -1
        session.flush()
        session.rollback()
    labels = select(Item.label).filter_by(owner=me).order_by(Item.id).execution_options(yield_per=5)
    same(list(session.scalars(labels)), [f"{me}/{n}" for n in range(ROUNDS)])


def check_sessions():
    engine = create_engine(URL)

    @in_threads
    def _(me):
        with Session(engine) as session:
            use_session(session, me)


def check_sessions_over_asyncpg():
    engine = create_async_engine(URL.replace("postgresql:", "postgresql+asyncpg:"))

    async def client(me):
        async with AsyncSession(engine) as session:
            await session.run_sync(use_session, me)

    async def main():
        await asyncio.gather(*map(client, range(CLIENTS)))
        await engine.dispose()

    asyncio.run(main())


def check_settings_and_reflection():
    engine = create_engine(URL, future=True)

    @in_threads
    def _(me):
        with engine.connect() as connection:
            connection.execute(text(f"SET search_path = home{me}, public"))
            connection.commit()
            for _ in range(ROUNDS):
                same(connection.scalar(text("SELECT owner FROM whose")), me)
                connection.execute(text("SET search_path = public"))
                connection.rollback()
            columns = inspect(connection).get_columns("items")
            same([column["name"] for column in columns], ["id", "owner", "label"])


globals()[CHECK]()
