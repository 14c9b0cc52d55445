import time
from urllib.parse import urlsplit

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import IntegrityError, connection, transaction

from checks import CHECK, ROUNDS, URL, in_threads, raises, same

url = urlsplit(URL)
settings.configure(
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth", "library"],
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": url.path[1:],
                           "HOST": url.hostname, "PORT": url.port,
                           "USER": url.username, "PASSWORD": url.password}})
django.setup()
books = apps.get_model("library.Book").objects


def value(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0]


def check_migrations():
    @in_threads
    def _(me):
        # Every instance of an application migrates as it starts, one at a time. Blocking on the lock
        # would deadlock with CREATE INDEX CONCURRENTLY, which waits for every running query.
        while not value("SELECT pg_try_advisory_lock(7)"):
            time.sleep(0.01)
        call_command("migrate", verbosity=0)
        books.create(title=str(me), shelf=me)
        same(value("SELECT pg_advisory_unlock(7)"), True)
        same(books.get(shelf=me).title, str(me))

    call_command("migrate", "library", "zero", verbosity=0)
    same("library_book" in connection.introspection.table_names(), False)


def check_transactions_and_server_side_cursors():
    call_command("migrate", "library", verbosity=0)

    @in_threads
    def _(me):
        titles = [f"{me}/{n}" for n in range(ROUNDS)]
        for title in titles:
            with transaction.atomic():
                books.create(title=title, shelf=me)
                with raises(IntegrityError), transaction.atomic():
                    books.create(title=title)
        mine = books.filter(shelf=me).order_by("id")
        with transaction.atomic():
            same([book.title for book in mine.select_for_update().iterator(chunk_size=2)], titles)
        # Outside a transaction the cursor is WITH HOLD.
        for book, title in zip(mine.iterator(chunk_size=2), titles, strict=True):
            same(book.title, title)
            book.delete()
        same(mine.count(), 0)
        same(value("SHOW TimeZone"), settings.TIME_ZONE)


globals()[CHECK]()
