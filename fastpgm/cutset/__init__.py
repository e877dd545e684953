"""Models of discrete tables. The public names are those that `fastpgm` exports."""
