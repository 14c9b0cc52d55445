from django.contrib.postgres.operations import AddIndexConcurrently
from django.db import migrations, models


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("library", "0001_books")]
    operations = [
        migrations.AddField("Book", "shelf", models.IntegerField(default=0)),
        AddIndexConcurrently("Book", models.Index(fields=["shelf"], name="by_shelf")),
    ]
