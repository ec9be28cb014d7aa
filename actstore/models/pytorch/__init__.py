"""Everything that imports PyTorch. Extraction from a cached export needs none of it."""
