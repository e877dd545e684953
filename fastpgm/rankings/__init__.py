"""Models of ranked data. The public names are those that `fastpgm` exports."""
