"""The `petkin` command: one module a command."""
