"""Readers and writers of files. Nothing here knows of the nuclei table."""
