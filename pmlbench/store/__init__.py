"""The record of a run, and the folder of plain files that keeps records."""
