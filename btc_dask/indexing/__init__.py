"""The indexing job: listing, the reindex plan, codebook training, extraction and publishing."""
