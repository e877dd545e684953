"""Models of tables. The public names are those that `fastpgm` exports."""
