"""Reads e-invoices: UBL and CII, by themselves or inside a PDF."""
