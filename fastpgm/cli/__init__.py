"""The `fastpgm` command."""
