"""Ensembles of either family. The public names are those that `fastpgm` exports."""
