"""The application that with_django.py runs."""

from django.db import models


class Book(models.Model):
    title = models.TextField(unique=True)
    shelf = models.IntegerField(default=0)
