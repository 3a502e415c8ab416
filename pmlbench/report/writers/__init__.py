"""A writer for each format. What users named stays plain text in all of them."""
