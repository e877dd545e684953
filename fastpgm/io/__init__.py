"""Readers and writers of users' files. The public names are those that `fastpgm` exports."""
