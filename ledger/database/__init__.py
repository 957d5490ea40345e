"""Connections, tables and migrations, alike on SQLite and PostgreSQL."""
