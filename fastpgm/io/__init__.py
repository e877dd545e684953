"""Readers and model files. The public names are those that `fastpgm` exports."""
