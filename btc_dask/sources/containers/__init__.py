"""Files that hold many images: tar, zip and Parquet."""
