"""Logs as plants export them become runs. Every command reads them through `reader.read_logs`."""
