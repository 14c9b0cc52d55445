"""What the end-to-end tests are built from. conftest.py turns it into fixtures."""
