"""Reads DOCX and XLSX files."""
