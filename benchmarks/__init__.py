"""Speed and quality, each beside its peer or its limit in the same run. See docs/benchmarks.md."""
